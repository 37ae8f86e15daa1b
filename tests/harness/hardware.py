"""Steady workloads for known answers, and other users of the PMU."""

import contextlib
import subprocess
from collections.abc import Iterator

from harness import wait_for
from harness.cgroups import Cgroups, Workload
from harness.collectd import Collectd, Read

CYCLES_PER_SECOND = 2e9  # in the x86 guest


def collecting(engine: str, groups: str, *blocks: str) -> str:
    names = " ".join(f'"{group}"' for group in groups.split())
    return f'Engine "{engine}"\nCollect {names}\n' + "".join(blocks)


def run_for(
    daemon: Collectd, spinners: list[Workload], seconds: float = 2
) -> tuple[list[Read], list[float]]:
    """Lets paused spinners run. Returns the reads, and the CPU time of each."""
    mark, before = daemon.mark(), [each.cpu_seconds() for each in spinners]

    def used() -> list[float]:
        return [s.cpu_seconds() - b for s, b in zip(spinners, before, strict=True)]

    for each in spinners:
        each.resume()
    wait_for(lambda: min(used()) > seconds, "CPU time")
    for each in spinners:
        each.pause()
    return daemon.since(mark), used()


def paused(cgroups: Cgroups, name: str, **options: float) -> Workload:
    spinner = cgroups.start(name, "spin", **options)
    spinner.pause()
    return spinner


@contextlib.contextmanager
def perf_stat(*options: object) -> Iterator[None]:
    """Counts until the block ends."""
    with subprocess.Popen(
        ["perf", "stat", *options, "sh", "-c", "echo; cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as perf:
        perf.stdout.readline()
        yield


def perf_holding(events: str, cpu: int) -> contextlib.AbstractContextManager:
    """Another tool, with events on one CPU."""
    return perf_stat("-C", str(cpu), "-e", events, "-o", "/dev/null")
