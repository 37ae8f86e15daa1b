"""Recordings by `cgperf profile record`, and programs to record."""

import collections
import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import COMMAND, PATIENCE, SOURCE, stop, wait_for
from harness.cgroups import Cgroups, Workload
from harness.processes import children, helper_of, status_of
from harness.servers import free_ports, is_listening

PROGRAMS = SOURCE / "tests/programs"

# A sample for each page fault. Unlike samples of time, their number is exact.
EVERY_FAULT = "--type", "faults", "--period", 1


def build(output: Path, source: str, *flags: object, cc: str = "cc") -> Path:
    """Compiles one of tests/programs, optimized and without frame pointers."""
    command = [*cc.split(), "-O2", "-fomit-frame-pointer", "-D_GNU_SOURCE", "-pthread"]
    if source.startswith("library"):
        command += ["-shared", "-fPIC"]
    subprocess.run([*command, "-o", output, PROGRAMS / source, *flags], check=True)
    return output


def launch(cgroups: Cgroups, name: str, *command: object, **more: object) -> Workload:
    """Starts a command in a cgroup, which will end it."""
    script = 'echo $$ >"$0/cgroup.procs" && exec "$@"'
    words = map(str, ["sh", "-c", script, cgroups.make(name), *command])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    cgroups.workloads.append(Workload(list(words), **pipes, **more))
    return cgroups.workloads[-1]


def line_of(source: str, word: str) -> int:
    """The line of one of tests/programs whose comment is this word."""
    lines = (PROGRAMS / source).read_text().splitlines()
    ending = re.compile(rf"(#|//|/\*) {word}( \*/)?$")
    return next(i for i, line in enumerate(lines, 1) if ending.search(line))


def go_pprof(*arguments: object) -> str:
    command = ["go", "tool", "pprof", "-symbolize=none", *map(str, arguments)]
    return subprocess.check_output(command, text=True)


def contained(cgroups: Cgroups, folder: Path, script: str, depth: int = 1) -> Workload:
    """Runs a script in PID namespaces, with a /tmp of its own: a copy of a folder."""
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"] * depth
    script = f"mount -t tmpfs none /tmp && cp -r . /tmp && cd /tmp && {script}"
    return launch(cgroups, "a", *unshare, "sh", "-c", script, cwd=folder).ready()


class Stacks(collections.Counter[str]):
    """Folded text: from "process;root;...;leaf" to its value."""

    @classmethod
    def parse(cls, text: str) -> "Stacks":
        lines = (line.rpartition(" ") for line in text.splitlines())
        return cls({stack: int(value) for stack, _, value in lines})

    def under(self, frames: str) -> "Stacks":
        """Those with these frames in a row, as a regular expression."""
        pattern = re.compile(f"(^|;)({frames})(;|$)")
        return Stacks({s: n for s, n in self.items() if pattern.search(s)})

    def share(self, frames: str) -> float:
        return self.under(frames).total() / self.total()

    def leaves(self) -> collections.Counter[str]:
        result = collections.Counter()
        for stack, value in self.items():
            result[stack.rpartition(";")[2]] += value
        return result


class Recording(subprocess.Popen):
    """It is sampling once made, and goes on until finish()."""

    def __init__(self, *arguments: object, wrapper: Sequence[object] = ()) -> None:
        command = [*wrapper, COMMAND, "profile", "record", "--seconds", 10 * PATIENCE]
        command += ["--format", "folded", "-o", "-", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        super().__init__(list(map(str, command)), text=True, **pipes)
        self.messages = ""
        wait_for(self._is_waiting, "the recording to begin")

    def __exit__(self, *error: object) -> None:
        self.kill()
        super().__exit__(*error)

    def wait_until_idle(self) -> None:
        """Returns once its stacks helper has waited for samples a few more times."""

        def waits() -> int:
            helper = helper_of(self.pid, "cgperf-stacks")
            return int(status_of(helper)["voluntary_ctxt_switches"])

        before = waits()
        wait_for(lambda: waits() > before + 2, "the samples to be read")

    def _is_waiting(self) -> bool:
        assert self.poll() is None, self.stderr.read()
        call = Path(f"/proc/{self.pid}/syscall").read_text().split()[0]
        ppoll = {"x86_64": "271", "aarch64": "73"}[os.uname().machine]
        return call == ppoll and bool(self.events())

    def descriptors(self) -> list[str]:
        """What it and its helpers have open."""
        found = []
        for pid in self.pid, *children(self.pid):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    found.append(os.readlink(link))
        return found

    def events(self) -> int:
        return self.descriptors().count("anon_inode:[perf_event]")

    def peak_megabytes(self) -> float:
        """Of it and its helpers together."""
        pids = self.pid, *children(self.pid)
        return sum(int(status_of(pid)["VmHWM"].split()[0]) for pid in pids) / 1024

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """It learns of what happens meanwhile only afterwards, from its rings."""
        self.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)
        yield
        self.send_signal(signal.SIGCONT)

    def finish(
        self, number: int | None = signal.SIGINT, quietly: bool = False
    ) -> Stacks:
        if number:
            self.send_signal(number)
        text, self.messages = self.communicate(timeout=PATIENCE)
        assert self.returncode == 0, self.messages
        if not quietly:
            print(self.messages, text[:20000])
        return Stacks.parse(text)

    def count(self, word: str) -> int:
        """From its summary: "samples", "truncated" or "lost"."""
        return int(re.search(rf"(\d+) {word}", self.messages)[1])


def record_step(program: Workload, *arguments: object) -> tuple[Stacks, str]:
    """Records one step of a program, and gives the stacks and the messages."""
    with Recording(*arguments) as recording:
        program.step()
        return recording.finish(), recording.messages


@contextlib.contextmanager
def nginx(folder: Path, cgroups: Cgroups, name: str) -> Iterator[str]:
    """A server of one process, and the URL of a file that it compresses."""
    (port,) = free_ports(1)
    (folder / "index.html").write_bytes((SOURCE / "LICENSE").read_bytes() * 2)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        "http { access_log off; gzip on; keepalive_requests 1000000; server {\n"
        f"listen 127.0.0.1:{port}; root {folder}; }} }}\n"
    )
    command = ["/usr/sbin/nginx", "-e", "stderr", "-c", folder / "nginx.conf"]
    server = launch(cgroups, name, *command)
    try:
        wait_for(lambda: is_listening(port), "nginx")
        yield f"http://127.0.0.1:{port}/index.html"
    finally:
        stop(server)


@contextlib.contextmanager
def wrk(url: str) -> Iterator[None]:
    command = ["wrk", "-t1", "-c16", "-d1h", "-H", "Accept-Encoding: gzip", url]
    client = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        stop(client)


def perf_record(cgroup: str, frequency: int, output: Path) -> list[str]:
    """The command for perf's equal of our recording; add one that it waits for."""
    command = ["perf", "record", "-q", "-N", "-a", "-e", "cpu-clock", "-G", cgroup[1:]]
    return [*command, f"-F{frequency}", "--call-graph", "dwarf", f"-o{output}", "--"]
