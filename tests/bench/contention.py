"""What the search for noisy neighbours costs."""

from pathlib import Path
from statistics import median

from bench.engines import ONLY_SELF, crowd
from harness.collectd import CSV, Collectd, write_config

TARGETS, LEARNING, READS = 1000, 32, 21


def added_to_a_read(folder: Path) -> None:
    """<Contention> beside the rest of a read without dispatch, 1,000 targets"""
    # MinCPUs is so low that every target that wakes is judged, at the full cost.
    block = "<Contention>\nMinCPUs 0.000001\n</Contention>\n"
    for busy in 100, TARGETS:
        with crowd(TARGETS, busy) as cgroups:
            config = write_config(folder, cgroups.block() + block, 0.5, CSV + ONLY_SELF)
            with Collectd(config) as daemon:
                reads = daemon.started().fresh(LEARNING + READS)[LEARNING:]
        rest, added = (
            median(read["_self", label] for read in reads)
            for label in ("plugin-read_seconds", "contention-seconds")
        )
        print(
            f"  {busy} awake: read {1e3 * rest:.2f} ms, analysis {1e3 * added:.3f} ms,"
            f" {100 * added / rest:.1f}% (goal: under 10%)"
        )
