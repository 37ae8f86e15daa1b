"""What the search for noisy neighbours costs."""

from pathlib import Path
from statistics import median

from bench.engines import ONLY_SELF, crowd
from harness import cpu_seconds
from harness.collectd import CSV, Collectd, write_config

TARGETS, LEARNING, READS = 1000, 32, 21
READ = "plugin-read_seconds"


def medians(folder: Path, plugin: str, skipped: int, *labels: str) -> list[float]:
    """Of gauges of _self, and then the daemon's CPU for a read, in milliseconds."""
    with Collectd(write_config(folder, plugin, 0.5, CSV + ONLY_SELF)) as daemon:
        daemon.started().fresh(skipped)
        mark, before = daemon.mark(), cpu_seconds(daemon.pid)
        reads = daemon.fresh(READS)
        cpu = (cpu_seconds(daemon.pid) - before) / (daemon.mark() - mark)
    gauges = [median(read["_self", label] for read in reads) for label in labels]
    return [1e3 * seconds for seconds in (*gauges, cpu)]


def added_to_a_read(folder: Path) -> None:
    """<Contention> beside the rest of a read, 1,000 targets"""
    # MinCPUs is so low that every target that wakes is judged, at the full cost.
    block = "<Contention>\nMinCPUs 0.000001\n</Contention>\n"
    for busy in 100, TARGETS:
        with crowd(TARGETS, busy) as cgroups:
            bare, whole = medians(folder, cgroups.block(), 2, READ)
            rest, added, _ = medians(
                folder, cgroups.block() + block, LEARNING, READ, "contention-seconds"
            )
        print(
            f"  {busy} awake: analysis {added:.3f} ms, {100 * added / bare:.0f}% of a"
            f" read without the block, {bare:.2f} ms, and {100 * added / whole:.1f}% of"
            f" one with dispatch, {whole:.1f} ms of CPU (goal: under 10%)\n"
            f"    with the groups that the block adds, the read takes {rest:.2f} ms,"
            f" {rest / bare:.1f} times as long"
        )
