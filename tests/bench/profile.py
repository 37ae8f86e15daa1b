"""What a profile costs: the workload, the wait, CPU beside perf, and memory."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median, stdev

from harness import COMMAND, cpu_seconds
from harness.cgroups import Cgroups
from harness.processes import children, status_of
from harness.profiling import Recording, build, launch, nginx, perf_record, wrk

SECONDS = 10
RECORD = [COMMAND, "profile", "record"]


def run(*command: object) -> tuple[float, float]:
    """Seconds and CPU seconds, its children included."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.monotonic()
    with subprocess.Popen(list(map(str, command)), **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    seconds = time.monotonic() - start
    return seconds, usage.ru_utime + usage.ru_stime


def slowdown(
    what: str, arguments: list[str], rounds: int, cost: Callable[[], float]
) -> None:
    """Takes turns with and without a recording, in alternating order."""
    losses, shares = [], []

    def recorded() -> float:
        with Recording(*arguments) as recording:
            cost()  # Its tables are read meanwhile.
            pids = recording.pid, *children(recording.pid)
            before, start = sum(map(cpu_seconds, pids)), time.monotonic()
            result = cost()
            used = sum(map(cpu_seconds, pids)) - before
            shares.append(100 * used / (time.monotonic() - start))
        return result

    for turn in range(rounds):
        order = [cost, recorded] if turn % 2 else [recorded, cost]
        costs = {measure: measure() for measure in order}
        losses.append(100 * (costs[recorded] / costs[cost] - 1))
    print(
        f"  {what}: {mean(losses):+.1f}% +- {2 * stdev(losses) / rounds**0.5:.1f} "
        f"(two standard errors); the recorder and its helpers take "
        f"{median(shares):.2f}% of a CPU"
    )


def slowdown_of_a_loop(cgroups: Cgroups) -> None:
    loop = cgroups.start("loop", "loop", 500_000_000)

    def cost() -> float:
        before = loop.cpu_seconds()
        loop.step()
        return loop.cpu_seconds() - before

    slowdown("CPU time of a loop", [f"{cgroups.path}/loop"], 40, cost)


def slowdown_of_nginx(cgroups: Cgroups, url: str) -> None:
    """Both on one CPU: where the scheduler puts them matters more than we do."""
    server = int((cgroups.dir / "nginx/cgroup.procs").read_text())
    os.sched_setaffinity(server, {1})

    def cost() -> float:
        command = ["wrk", "-t1", "-c16", "-d1s", "-H", "Accept-Encoding: gzip", url]
        before = cgroups.usage_seconds("nginx")
        requests = re.search(
            rb"(\d+) requests in",
            subprocess.check_output(["taskset", "-c", "1", *command]),
        )
        return (cgroups.usage_seconds("nginx") - before) / int(requests[1])

    slowdown("CPU time of nginx for a request", [f"{cgroups.path}/nginx"], 60, cost)
    os.sched_setaffinity(server, os.sched_getaffinity(0))


def against_perf(folder: Path, cgroup: str) -> None:
    data, waits, ours, theirs, plain = folder / "perf.data", [], [], [], []
    for _ in range(3):
        seconds, cpu = run(*RECORD, "--seconds", SECONDS, f"-o{data}.svg", cgroup)
        waits.append(seconds - SECONDS)
        ours.append(cpu)
        recording = run(*perf_record(cgroup, 99, data), "sleep", SECONDS)[1]
        theirs.append(recording + run("perf", "script", "-i", data)[1])
        plain.append(recording + run("perf", "script", "--no-inline", "-i", data)[1])
    print(f"  answer, start-up included: {max(waits):.2f} s late")
    print(f"  CPU for {SECONDS} s of nginx as a flame graph: {median(ours):.2f} s")
    for name, cpus in ("perf script", theirs), ("perf script --no-inline", plain):
        print(
            f"    perf record and {name}: {median(cpus):.2f} s, ratio "
            f"1/{median(cpus) / median(ours):.1f}"
        )


def peak_of(*command: object) -> tuple[float, float]:
    """Seconds, and the sum of its own and its helpers' peaks in MB."""
    peaks, start = {}, time.monotonic()
    with subprocess.Popen(
        list(map(str, command)), stderr=subprocess.DEVNULL
    ) as process:
        time.sleep(1)
        pids = process.pid, *children(process.pid)
        while process.poll() is None:
            for pid in pids:
                with contextlib.suppress(OSError, KeyError):
                    peaks[pid] = int(status_of(pid)["VmHWM"].split()[0])
            time.sleep(0.02)
    assert process.returncode == 0, command
    return time.monotonic() - start, sum(peaks.values()) / 1024


def memory(folder: Path, cgroups: Cgroups) -> None:
    """Stacks that do not repeat, at a rate that soon fills the profile."""
    burn = build(folder / "burn", "burn.c")
    launch(cgroups, "wild", burn, "wander", 1_000_000).ready().tell()
    launch(cgroups, "wild", "sh", "-c", "while :; do /bin/true; done")
    outputs = [f"-o{folder}/wild.{ending}" for ending in ("svg", "pb.gz", "folded")]
    for window in 20, 40:
        options = ["--frequency", 9999, "--seconds", window, *outputs]
        seconds, peak = peak_of(*RECORD, *options, f"{cgroups.path}/wild")
        full = "[profile full]" in (folder / "wild.folded").read_text()
        print(
            f"  {window} s of random stacks and new processes at 9999 Hz: {peak:.0f} MB"
            f", profile {'full' if full else 'not full'}, three files "
            f"{seconds - window:.2f} s late"
        )


def costs(folder: Path) -> None:
    """A profile at the default rate"""
    with Cgroups() as cgroups:
        slowdown_of_a_loop(cgroups)
        with nginx(folder, cgroups, "nginx") as url:
            slowdown_of_nginx(cgroups, url)
            with wrk(url):
                against_perf(folder, f"{cgroups.path}/nginx")
        memory(folder, cgroups)
