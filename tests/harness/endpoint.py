"""A <Profile> block on a free port, and a client for it."""

import contextlib
import http.client
import signal
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import COMMAND, PATIENCE, wait_for
from harness.servers import free_ports, is_listening


def profile_block(options: str, command: Path = COMMAND) -> str:
    return f'<Profile>\nCommand "{command}"\n{options}\n</Profile>\n'


def script(path: Path, text: str) -> Path:
    """A stand-in for the command."""
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


class Answer:
    def __init__(self, response: http.client.HTTPResponse) -> None:
        self.status, self.headers = response.status, response.headers
        self.body = response.read()

    def refusal(self, status: int) -> str:
        """Checks that it is an error as Go's clients expect one."""
        assert self.status == status, self.body
        assert self.headers["Content-Type"] == "text/plain; charset=utf-8"
        assert self.headers["X-Go-Pprof"] == "1"
        assert "Content-Disposition" not in self.headers
        assert self.body.count(b"\n") == 1
        return self.body.decode().strip()


class Endpoint:
    def __init__(self) -> None:
        self.port = free_ports(1)[0]
        self.listen = f'Listen "127.0.0.1" "{self.port}"\n'
        self.root = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.root}/debug/pprof/"

    def block(self, options: str = "", command: Path = COMMAND) -> str:
        return profile_block(f"{self.listen}AllowAnonymous true\n{options}", command)

    @contextlib.contextmanager
    def serve(self, *arguments: object) -> Iterator[subprocess.Popen]:
        """Runs `cgperf serve` without collectd."""
        command = [COMMAND, "serve", "--listen", f"127.0.0.1:{self.port}"]
        command += ["--allow-anonymous", *map(str, arguments)]
        with subprocess.Popen(command) as service:
            try:
                wait_for(
                    lambda: is_listening(self.port) or service.poll() is not None,
                    "the service",
                )
                yield service
            finally:
                service.send_signal(signal.SIGINT)
        assert service.returncode in (0, -signal.SIGKILL)

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def ask(
        self, route: str, method: str = "GET", body: str | None = None, **headers: str
    ) -> http.client.HTTPConnection:
        """Does not wait. A route without a leading "/" is under /debug/pprof/."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)
        path = route if route.startswith("/") else f"/debug/pprof/{route}"
        connection.request(method, path, body, headers)
        return connection

    def get(
        self, route: str, method: str = "GET", body: str | None = None, **headers: str
    ) -> Answer:
        with contextlib.closing(self.ask(route, method, body, **headers)) as asked:
            return Answer(asked.getresponse())
