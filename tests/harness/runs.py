"""For tests of profiles and runs: pprof files, endpoints, and Go's own tool."""

import gzip
import http.server
import json
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pytest

from harness import SOURCE, cgperf

STORED_RUN = SOURCE / "tests/system/runs/format-1"
HEAP = [("alloc_space", "bytes"), ("inuse_space", "bytes")]
TICK = 10_000_000
MIB = 1 << 20

Stacks = Mapping[tuple[str | bytes, ...], int]


def need(program: str) -> None:
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


def _varint(number: int) -> bytes:
    low, rest = number & 127, number >> 7
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])


def _message(*fields: tuple[int, int | bytes]) -> bytes:
    return b"".join(
        _varint(tag << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(tag << 3 | 2) + _varint(len(value)) + value
        for tag, value in fields
    )


def pprof(
    stacks: Stacks, seconds: float | None = 1, unit: str = "nanoseconds"
) -> bytes:
    """Samples of CPU time by stack, the root first. Without seconds: heap bytes."""
    strings: dict[str | bytes, int] = {"": 0}

    def text(value: str | bytes) -> int:
        return strings.setdefault(value, len(strings))

    types = [
        _message((1, text(name)), (2, text(its_unit)))
        for name, its_unit in (
            [("samples", "count"), ("cpu", unit)] if seconds else HEAP
        )
    ]
    fields = [(1, kind) for kind in types] + [(11, types[1])]
    if seconds:
        fields += [(10, round(seconds * 1e9)), (12, TICK)]
    for stack, count in stacks.items():
        frames = [(1, text(name)) for name in reversed(stack)]
        values = [(2, count), (2, count * TICK if seconds else count)]
        fields.append((2, _message(*frames, *values)))
    for at in {text(name) for stack in stacks for name in stack}:
        fields.append((4, _message((1, at), (4, _message((1, at))))))
        fields.append((5, _message((1, at), (2, at))))
    fields += [(6, s if isinstance(s, bytes) else s.encode()) for s in strings]
    return gzip.compress(_message(*fields))


def work(seconds: float | None = 1, **samples: int) -> bytes:
    """A CPU profile in which main calls each of these functions."""
    return pprof({("main", name): count for name, count in samples.items()}, seconds)


def memory(**mebibytes: int) -> bytes:
    return work(None, **{name: size * MIB for name, size in mebibytes.items()})


def make_run(
    name: str, cpu: Sequence[bytes] = (), heap: Sequence[bytes] = (), **members: object
) -> Path:
    """A run of one source, with one profile of each list a second.

    `first` is the second of the first profile, `seconds` the run's length, and `run`
    has more members for the manifest. The other members are the source's.
    """
    source = {"label": "s", **members}
    folder = Path("profiles", name, "sources", source["label"])
    folder.mkdir(parents=True)
    first, seconds = source.pop("first", 0), source.pop("seconds", 3)
    for kind, profiles in [("cpu", cpu), ("heap", heap)]:
        for second, data in enumerate(profiles, first):
            (folder / f"{kind}-{1000 * second:09}.pb.gz").write_bytes(data)
    manifest = {"format": 1, "interval": 1, "seconds": seconds, "finished": True}
    manifest |= source.pop("run", {}) | {"sources": [source]}
    (folder.parents[1] / "manifest.json").write_text(json.dumps(manifest))
    return folder


def go_top(kind: str, *files: Path) -> tuple[int, dict[str, tuple[int, int]]]:
    """The total, and each function's flat and cumulative value."""
    need("go")
    unit = "ns" if kind == "cpu" else "B"
    options = ["-top", "-nodefraction=0", "-symbolize=none", f"-unit={unit}"]
    command = ["go", "tool", "pprof", *options, f"-sample_index={kind}", *files]
    text = subprocess.check_output(command, text=True)
    rows = re.findall(
        rf"^ *(\d+)(?:{unit})? +\S+% +\S+% +(\d+){unit} +\S+% +(.*?)"
        r"(?: \((?:partial-)?inline\))?$",
        text,
        re.M,
    )
    total = int(re.search(rf"of (\d+)(?:{unit})? total", text)[1])
    return total, {name: (int(flat), int(cum)) for flat, cum, name in rows}


def profile(*arguments: object, status: int = 0) -> subprocess.CompletedProcess:
    return cgperf("profile", *arguments, status=status)


def report(*arguments: object, status: int = 0) -> dict:
    """What a subcommand prints with --json."""
    return json.loads(
        profile(arguments[0], "--json", *arguments[1:], status=status).stdout
    )


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.server.requests.append(self)
        self.server.answer(self)

    def do_PUT(self) -> None:
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def send(self, body: bytes, code: int = 200, **headers: object) -> None:
        self.send_response(code)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Stub(http.server.ThreadingHTTPServer):
    """A server on loopback, for the answers that no real one gives on demand."""

    def __init__(self, answer: Callable[[Handler], None]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.requests: list[Handler] = []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A client may hang up."""
