"""The shipped writer files, and a way to put chosen values through them."""

import socket
import threading
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from harness import SOURCE, wait_for
from harness.collectd import Collectd, write_config
from harness.notifications import unixsock

CONF = SOURCE / "plugin-conf"
PORTS = {
    "graphite.conf": 2003,
    "influxdb-udp.conf": 8089,
    "influxdb-network.conf": 25826,
    "prometheus.conf": 9103,
}

# write_prometheus forgets a value after Timeout intervals, which are very short in
# a stepped daemon. This must follow prometheus.conf.
NO_EXPIRY = "Timeout 100000\n"


def writer(name: str, port: int) -> str:
    """A writer file, with another port."""
    text, usual = (CONF / name).read_text(), f'"{PORTS[name]}"'
    assert text.count(usual) == 1
    return text.replace(usual, f'"{port}"')


class Relay(Collectd):
    """A collectd without cgperf, which is given its values as a hub is."""

    def __init__(self, folder: Path, more: str) -> None:
        super().__init__(write_config(folder, None, 10, unixsock(folder) + more))
        self._socket = folder / "socket"

    def put(self, values: Iterable[tuple[str, float, float]]) -> None:
        """Each is an identifier, a time and a number."""
        lines = (f"PUTVAL {name} {when}:{number}\n" for name, when, number in values)
        with socket.socket(socket.AF_UNIX) as peer:
            wait_for(lambda: peer.connect_ex(str(self._socket)) == 0, "unixsock")
            with peer.makefile() as answers:
                while batch := list(islice(lines, 100)):
                    peer.sendall("".join(batch).encode())
                    for line in batch:
                        assert answers.readline().startswith("0 "), line


class StalledCarbon:
    """Accepts a connection, and reads nothing from it until it is released."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        self.port = self._listener.getsockname()[1]
        self.lines = 0
        self._reader = threading.Thread(target=self._read, daemon=True)

    def __enter__(self) -> "StalledCarbon":
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()

    def release(self) -> None:
        self._reader.start()

    def _read(self) -> None:
        with self._listener.accept()[0] as peer:
            while data := peer.recv(1 << 16):
                self.lines += data.count(b"\n")
