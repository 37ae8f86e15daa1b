"""The same small web service in Python, Java and Go: tests/programs/shop.*."""

import signal
import subprocess
import sys

from harness import wait_for
from harness.cgroups import Cgroups
from harness.profiling import PROGRAMS
from harness.servers import free_ports, is_listening
from harness.services import Service


class Shop(Service):
    """Its load asks for `path`, which is the name of one of its functions."""

    ending = signal.SIGKILL

    def __init__(self, cgroups: Cgroups, name: str, cpu: int | None) -> None:
        self.path = "greet"
        (self.upstream,) = free_ports(1)
        super().__init__(cgroups, name, cpu)

    def arguments(self) -> list[object]:
        return [self.port, self.folder, self.upstream]

    def client(self, connections: int) -> list[object]:
        url = f"http://127.0.0.1:{self.port}/{self.path}"
        return ["wrk", "-t1", f"-c{connections}", "-d1h", "--timeout=1m", url]

    def ask(self, path: str, connections: int, cpu: int | None) -> None:
        self.path = path
        self.load(connections, cpu)

    def start_upstream(self, cpu: int | None) -> None:
        """The server behind "fetch_quote", which takes 50 ms for each answer."""
        command = sys.executable, PROGRAMS / "shop.py", self.upstream, self.folder, 0
        self.clients.append(self.cgroups.run("upstream", *command, cpu=cpu))
        wait_for(lambda: is_listening(self.upstream), "the upstream server")


class PythonShop(Shop):
    def prepare(self) -> list[object]:
        return [sys.executable, PROGRAMS / "shop.py", *self.arguments()]


class JavaShop(Shop):
    def prepare(self) -> list[object]:
        subprocess.run(["javac", "-d", self.folder, PROGRAMS / "Shop.java"], check=True)
        return ["java", "-cp", self.folder, "Shop", *self.arguments()]


class GoShop(Shop):
    def prepare(self) -> list[object]:
        program = self.folder / "shop"
        subprocess.run(["go", "build", "-o", program, PROGRAMS / "shop.go"], check=True)
        return [program, *self.arguments()]
