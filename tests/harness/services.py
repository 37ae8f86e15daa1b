"""Real services under load, each in a cgroup: redis, PostgreSQL and nginx."""

import abc
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import wait_for
from harness.cgroups import Cgroups, Workload
from harness.servers import free_ports, is_listening

# A client that sends one request, reads the answer, and pauses for a millisecond.
LIGHT_CLIENT = """
import socket, sys, time
peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
while peer.send(sys.argv[2].encode()) and peer.recv(65536):
    time.sleep(0.001)
"""


class Service(abc.ABC):
    """It listens on loopback. A `cpu` of None leaves the choice to the kernel."""

    ending = signal.SIGINT

    def __init__(self, cgroups: Cgroups, name: str, cpu: int | None) -> None:
        self.cgroups = cgroups
        self.folder = Path(tempfile.mkdtemp(prefix="cgperf-test-"))
        (self.port,) = free_ports(1)
        self.clients: list[Workload] = []
        self.process = cgroups.run(name, *self.prepare(), cpu=cpu)
        wait_for(self.is_ready, type(self).__name__)

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        failed = [client.args for client in self.clients if client.poll() is not None]
        for client in self.clients:
            client.end()
        self.process.send_signal(self.ending)
        self.process.wait()
        shutil.rmtree(self.folder)
        assert not failed, "the load ended early"

    @abc.abstractmethod
    def prepare(self) -> list[object]:
        """Returns the server's command."""

    @abc.abstractmethod
    def client(self, connections: int) -> list[object]:
        """The command of its usual benchmark, or with 0, of a light load."""

    def is_ready(self) -> bool:
        return is_listening(self.port)

    def load(self, connections: int, cpu: int | None, name: str = "client") -> None:
        self.clients.append(self.cgroups.run(name, *self.client(connections), cpu=cpu))


class Redis(Service):
    def prepare(self) -> list[object]:
        place = ["--bind", "127.0.0.1", "--port", self.port, "--dir", self.folder]
        return ["redis-server", *place, "--save", ""]

    def client(self, connections: int) -> list[object]:
        if not connections:
            return [sys.executable, "-c", LIGHT_CLIENT, self.port, "INFO\r\n"]
        return [
            "redis-benchmark",
            "-p",
            self.port,
            "-c",
            connections,
            "-l",
            "-t",
            "set,get",
        ]


class PostgreSQL(Service):
    AS_POSTGRES = ("setpriv", "--reuid=postgres", "--pdeathsig=quit")

    def program(self, name: str) -> list[object]:
        return [
            *self.AS_POSTGRES,
            max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")),
        ]

    def call(self, name: str, *arguments: object) -> bool:
        command = list(map(str, [*self.program(name), *arguments]))
        done = subprocess.run(command, cwd="/", capture_output=True, check=False)
        return done.returncode == 0

    def address(self) -> list[object]:
        return ["-h", self.folder, "-p", self.port]

    def prepare(self) -> list[object]:
        shutil.chown(self.folder, "postgres")
        assert self.call("initdb", "--no-sync", self.folder / "data")
        options = ["-D", self.folder / "data", "-k", self.folder, "-p", self.port]
        options += ["-h", "", "--fsync=off", "--log_min_messages=panic"]
        return [*self.program("postgres"), *options]

    def is_ready(self) -> bool:
        return self.call("pgbench", *self.address(), "-i")

    def client(self, connections: int) -> list[object]:
        pace = ["-c", connections] if connections else ["-R", 100]
        return [*self.program("pgbench"), *self.address(), "-nT", 3600, *pace]


class Nginx(Service):
    def prepare(self) -> list[object]:
        (self.folder / "index.html").write_text("cgperf " * 2000)
        config = self.folder / "nginx.conf"
        config.write_text(
            f"daemon off; master_process off; pid {config}.pid; events {{}}\n"
            "http { access_log off; keepalive_requests 100000000; gzip on; server {\n"
            f"listen 127.0.0.1:{self.port}; root {self.folder}; }} }}\n"
        )
        return ["/usr/sbin/nginx", "-e", "stderr", "-c", config]

    def client(self, connections: int) -> list[object]:
        if not connections:
            request = "GET / HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\n\r\n"
            return [sys.executable, "-c", LIGHT_CLIENT, self.port, request]
        return [
            "wrk",
            "-t1",
            f"-c{connections}",
            "-d1h",
            f"http://127.0.0.1:{self.port}/",
        ]
