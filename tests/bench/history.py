"""What `Continuous true` costs in CPU, memory and disk, and how fast it answers."""

import contextlib
import ctypes
import os
import platform
import re
import shutil
import signal
import struct
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.accuracy import SERVICES, at_work
from bench.figures import estimate
from bench.profile import run
from harness import BUILD, COMMAND, SOURCE, cgperf
from harness.cgroups import Cgroups
from harness.processes import descendants, helper_of, status_of
from harness.profiling import Stacks, launch

FREQUENCY = 19
SECONDS = 60
COMPILE = f"cc -O2 -D_GNU_SOURCE -c -o /dev/null {SOURCE}/tests/programs/burn.c"
LONGEST_WINDOW = 6 * 3600


class Service:
    """`cgperf serve --continuous` for all cgroups under the parent, itself aside."""

    def __init__(
        self, folder: Path, cgroups: Cgroups, frequency: int = FREQUENCY
    ) -> None:
        self.folder, self.own = folder, Cgroups()
        self.options = ["--dir", folder, "--frequency", frequency, f"{cgroups.path}/*"]

    def __enter__(self) -> "Service":
        command = [COMMAND, "serve", "--continuous", *self.options]
        self.process = launch(
            self.own.__enter__(), "a", *command, stderr=subprocess.DEVNULL
        )
        helper_of(self.process.pid, "cgperf-stacks")
        time.sleep(1)
        return self

    def __exit__(self, *error: object) -> None:
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        self.own.__exit__(*error)

    def pids(self) -> list[int]:
        return [self.process.pid, *descendants(self.process.pid)]

    def megabytes(self, figure: str) -> float:
        """A ring that two of its processes share counts twice."""
        return sum(int(status_of(x)[figure].split()[0]) for x in self.pids()) / 1024

    def copier(self) -> tuple[float, int]:
        """The seconds that its BPF program has run, and how often."""
        for pid in self.pids():
            for file in Path(f"/proc/{pid}/fdinfo").iterdir():
                with contextlib.suppress(OSError):
                    pattern = r"prog_type:\s7\n.*run_time_ns:\s(\d+)\nrun_cnt:\s(\d+)"
                    if found := re.search(pattern, file.read_text(), re.S):
                        return int(found[1]) / 1e9, int(found[2])
        raise LookupError("the sampler does not use BPF here")


@contextlib.contextmanager
def bpf_timed() -> Iterator[None]:
    """The kernel times BPF programs while the descriptor is open."""
    bpf, enable_stats = {"x86_64": 321, "aarch64": 280}[platform.machine()], 32
    fd = ctypes.CDLL(None).syscall(bpf, enable_stats, struct.pack("I", 0), 4)
    assert fd >= 0
    try:
        yield
    finally:
        os.close(fd)


def cost_of_an_interrupt(folder: Path) -> float:
    """At 999 Hz it stands out from the other interrupts of a spinner."""
    costs = []
    with Cgroups() as cgroups:
        spinner = cgroups.start("a", "interrupted", 1000, cpu=1).ready()
        for _ in range(11):
            without = spinner.answer()
            with Service(folder / "interrupts", cgroups, 999):
                costs.append((spinner.answer() - without) / 999 / 1000)
    print(f"  an interrupt for a sample takes {estimate(costs, 1)} us")
    return median(costs) / 1e6


def cost_of_an_exec(folder: Path) -> float:
    """The kernel tells the sampler of each new process and its mappings."""
    costs, count = [], 2000
    loop = f"for i in $(seq {count}); do /bin/true; done"
    with Cgroups() as cgroups:

        def taken() -> float:
            before = cgroups.usage_seconds("a")
            cgroups.run("a", "sh", "-c", loop, cpu=1).wait()
            return cgroups.usage_seconds("a") - before

        cgroups.make("a")
        for _ in range(21):
            before = taken()
            with Service(folder / "execs", cgroups):
                watched = taken()
            costs.append((watched - (before + taken()) / 2) / count * 1e6)
    print(f"  a new process takes {estimate(costs, 1)} us longer")
    return max(median(costs), 0) / 1e6


@contextlib.contextmanager
def busy(cgroups: Cgroups, case: str) -> Iterator[None]:
    if case in SERVICES:
        with at_work(cgroups, case):
            yield
    else:
        for _ in range(os.cpu_count()):
            cgroups.run("a", "sh", "-c", f"while :; do {COMPILE}; done")
        yield


def forks() -> int:
    return int(re.search(r"processes (\d+)", Path("/proc/stat").read_text())[1])


def watch(folder: Path, case: str, interrupt: float, new_process: float) -> None:
    with Cgroups() as cgroups, busy(cgroups, case), Service(folder, cgroups) as service:

        def read() -> list[float]:
            seconds = [cgroups.usage_seconds(x) for x in ("", "a")]
            own = service.own.usage_seconds("a")
            return [time.time(), *seconds, own, *service.copier(), forks()]

        def read_between_windows() -> list[float]:
            time.sleep(10 - time.time() % 10)
            return read()

        time.sleep(10)  # It reads its tables meanwhile.
        before = read_between_windows()
        time.sleep(SECONDS - 5)
        after = read_between_windows()
        peak = service.megabytes("VmHWM")

    _, watched, own_of_a, own, copying, samples, processes = (
        y - x for x, y in zip(before, after, strict=True)
    )
    kernel = copying + samples * interrupt + processes * new_process
    span = [f"--from=@{before[0] + 5:.0f}", f"--until=@{after[0] - 5:.0f}"]
    shown = cgperf("profile", "show", "--dir", folder, "--format=folded", *span, "*_a")
    stacks = Stacks.parse(shown.stdout)
    print(
        f"  {case:10} at {watched / SECONDS:.2f} CPUs: {(own + kernel) / watched:.3%},"
        f" of which the kernel {kernel / watched:.3%}; {peak:.0f} MB; samples over"
        f" cpu.stat {stacks.total() / FREQUENCY / own_of_a:.3f},"
        f" {stacks.share(r'.truncated.'):.1%} truncated"
    )


def always_on(folder: Path) -> None:
    """The CPU time of `Continuous true`, over that of the cgroups that it watches"""
    costs = cost_of_an_interrupt(folder), cost_of_an_exec(folder)
    with bpf_timed():
        for case in [*SERVICES, "compilers"]:
            watch(folder / case, case, *costs)


def record_variety(cgroups: Cgroups, file: Path) -> None:
    """As many real samples as the longest window has."""
    seconds = LONGEST_WINDOW * FREQUENCY / 9999
    before = cgroups.usage_seconds("a")
    options = ["--frequency=9999", "--seconds=300", f"-o{file}", f"{cgroups.path}/a"]
    command = [COMMAND, "profile", "record", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as recording:
        while cgroups.usage_seconds("a") - before < 1.05 * seconds:
            time.sleep(1)
        recording.send_signal(signal.SIGINT)


def week(folder: Path) -> None:
    """A simulated week of a target that keeps one CPU busy, from real stacks"""
    for case in SERVICES:
        pool, kept = folder / "pool.pb.gz", folder / case
        with Cgroups() as cgroups, at_work(cgroups, case):
            record_variety(cgroups, pool)
        command = [BUILD / "tests/programs/week", pool, kept, "a"]
        size, end = map(int, subprocess.check_output(command).split())
        show = [COMMAND, "profile", "show", "--dir", kept, f"-o{folder}/a.html", "a"]
        whole = cgperf("profile", "show", "--dir", kept, "--format=folded", "a")
        full = Stacks.parse(whole.stdout).share(r"\[profile full\]")
        hours = [
            run(*show, f"--from=@{until - 3600}", f"--until=@{until}")[0]
            for until in (end - age * 3600 for age in (0, 2, 12, 72))
        ]
        print(
            f"  {case:10} {size / 2**20:.1f} MiB, so {50 * size / 2**20:.0f} for 50;"
            f" an hour as a flame graph in {max(hours):.2f} s at most,"
            f" the week in {run(*show)[0]:.1f} s; {full:.2%} in [profile full]"
        )


def new_binaries(folder: Path) -> None:
    """Memory through an hour in which a new 4 MB program runs each second"""
    perl = shutil.which("perl")
    notes = subprocess.check_output(["readelf", "-n", perl], text=True)
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])
    content, start = Path(perl).read_bytes(), time.monotonic()
    with Cgroups() as cgroups, Service(folder / "kept", cgroups) as service:
        for second in range(1, 3601):
            program = folder / f"job{second}"
            program.write_bytes(content.replace(build_id, os.urandom(len(build_id))))
            program.chmod(0o755)
            cgroups.run("a", program, "-e", "1 while (times)[0] < 0.06").wait()
            cgroups.workloads.pop().end()
            program.unlink()
            time.sleep(max(0, start + second - time.monotonic()))
            if second % 300 == 0:
                print(f"  minute {second // 60}: {service.megabytes('VmRSS'):.0f} MB")
        last = ["--dir", folder / "kept", "--from=5m", "--format=folded", "*_a"]
        stacks = Stacks.parse(cgperf("profile", "show", *last).stdout)
        print(f"  samples of the last 5 minutes under main: {stacks.share('main'):.1%}")
