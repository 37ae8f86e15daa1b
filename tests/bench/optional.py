"""What the options cost that are off by default: ReportByCPU and referenced."""

import os
import subprocess
import sys
from pathlib import Path

from bench.engines import cpu_share, crowd, graphite_sink, plugin
from bench.figures import estimate
from harness import wait_for
from harness.cgroups import Cgroups
from harness.services import PostgreSQL, Redis

ROUNDS = 7
MIB = 1 << 20

# Touches its memory over and over, and calls mmap() after each MiB. On a line of
# input it prints the passes that it has made, and its slowest mmap() in seconds.
WALKER = """
import mmap, select, sys, time
size = int(sys.argv[1]) << 20
memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
memory.madvise(getattr(mmap, sys.argv[2]))
at, slowest = 0, 0
while True:
    memory[at % size : at % size + (1 << 20) : 4096] = bytes(256)
    at += 1 << 20
    began = time.perf_counter()
    mmap.mmap(-1, 4096, mmap.MAP_PRIVATE).close()
    slowest = max(slowest, time.perf_counter() - began)
    if at >= size and select.select([sys.stdin], [], [], 0)[0]:
        sys.stdin.readline()
        print(at / size, slowest, flush=True)
        at, slowest = size, 0
"""


def by_cpu(folder: Path) -> None:
    """ReportByCPU: 1,000 cgroups, os, every second, with write_graphite"""
    with crowd(1000) as cgroups:
        for engine in "bpf", "fd":
            costs: dict[str, list[float]] = {"false": [], "true": []}
            series = {}
            for on in [*costs] * ROUNDS:
                options = f'Collect "os"\nReportByCPU {on}'
                with (
                    graphite_sink() as (writer, lines),
                    plugin(folder, cgroups, engine, 1, options, writer) as daemon,
                ):
                    wait_for(lambda: sum(lines) > 12000, "values")
                    before = sum(lines)
                    costs[on].append(1e3 * cpu_share(daemon.pid, 4))
                    series[on] = (sum(lines) - before) / 4
            ratios = [b / a for a, b in zip(*costs.values(), strict=True)]
            for on, each in costs.items():
                print(
                    f"  {engine}, {on}: {series[on]:.0f} values, {estimate(each, 1)} ms"
                )
            print(f"  {engine}: ratio {estimate(ratios, 2)}")


def walker(folder: Path, mebibytes: int, advice: str) -> None:
    figures: dict[str, list[tuple[float, ...]]] = {'"os"': [], '"os" "referenced"': []}
    seen = []
    command = [sys.executable, "-c", WALKER, str(mebibytes), advice]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with Cgroups() as cgroups, subprocess.Popen(command, text=True, **pipes) as task:

        def report() -> list[float]:
            print(file=task.stdin, flush=True)
            return [float(word) for word in task.stdout.readline().split()]

        cgroups.move(task, "a")
        os.sched_setaffinity(task.pid, {max(os.sched_getaffinity(0))})
        for groups in [*figures] * ROUNDS:
            with plugin(folder, cgroups, "bpf", 1, f"Collect {groups}") as daemon:
                daemon.started().fresh()
                report()
                mark, cpu = daemon.mark(), cpu_share(daemon.pid, 3)
                passes, slowest = report()
                figures[groups].append((passes - 1, 1e3 * slowest, 1e3 * cpu))
                seen += [r.get(("a", "referenced-bytes")) for r in daemon.reads[mark:]]
        task.kill()
    without, with_it = (list(zip(*each, strict=True)) for each in figures.values())
    speed = [b / a for a, b in zip(without[0], with_it[0], strict=True)]
    sizes = [size / MIB for size in seen if size]
    print(
        f"  {mebibytes} MiB, {advice}: reads as {estimate(sizes, 0)} MiB;"
        f" speed x{estimate(speed, 2)}; slowest mmap() {estimate(without[1], 1)} ->"
        f" {estimate(with_it[1], 1)} ms; collectd {estimate(without[2], 1)} ->"
        f" {estimate(with_it[2], 1)} ms a read"
    )


def referenced(folder: Path) -> None:
    """referenced, every second: a loop over its memory, and two real services"""
    for advice in "MADV_NOHUGEPAGE", "MADV_HUGEPAGE":
        walker(folder, 1024, advice)
    for service in Redis, PostgreSQL:
        with Cgroups() as cgroups, service(cgroups, "a", None) as server:
            server.load(8, None, "client")
            options = 'Collect "referenced"'
            with plugin(
                folder, cgroups, "bpf", 1, options, in_block='Ignore "/*/client"'
            ) as daemon:
                daemon.started().fresh(2)
                cpu, reads = cpu_share(daemon.pid, 5), daemon.fresh(5)
            sizes = [read["a", "referenced-bytes"] / MIB for read in reads]
            print(
                f"  {service.__name__}: {estimate(sizes, 0)} MiB;"
                f" collectd {1e3 * cpu:.1f} ms a read"
            )
