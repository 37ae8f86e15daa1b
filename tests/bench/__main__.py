"""
`make bench`: the figures of docs/performance.md, as ratios from one run.

Usage: python3 -m bench [MEASURE]...
It needs root and a quiet host. It takes about 170 minutes, and new_binaries 60.
"""

import os
import platform
import re
import sys
import tempfile
from pathlib import Path

from bench import (
    accuracy,
    engines,
    fights,
    gate,
    growth,
    history,
    incidents,
    optional,
    other_profiles,
    profile,
    rdt,
    switches,
)
from harness import has_pmu

MEASURES = {
    "accuracy": accuracy.beside_the_kernel,
    "fights": fights.staged,
    "why": incidents.staged,
    "daemon": engines.daemon_against_perf,
    "read": engines.one_read,
    "switch": switches.added_to_a_switch,
    "scale": engines.scale,
    "everything": engines.every_group,
    "by_cpu": optional.by_cpu,
    "referenced": optional.referenced,
    "growth": growth.tenfold,
    "nginx": engines.nginx,
    "rdt": rdt.system_calls,
    "profile": profile.costs,
    "python": other_profiles.python,
    "offcpu": other_profiles.waits,
    "allocs": other_profiles.allocations,
    "gate": gate.verdicts,
    "damage": gate.damaged_runs,
    "always_on": history.always_on,
    "week": history.week,
    "new_binaries": history.new_binaries,
}


def main(names: list[str]) -> None:
    if os.geteuid() != 0 or not set(names) <= set(MEASURES):
        sys.exit(f"{__doc__}Measures: {' '.join(MEASURES)}")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{os.cpu_count()} CPUs, {model[1] if model else platform.machine()}, "
        f"Linux {platform.release()}, {'with' if has_pmu() else 'no'} PMU"
    )
    for name in names or MEASURES:
        print(f"\n{MEASURES[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            MEASURES[name](Path(folder))


sys.stdout.reconfigure(line_buffering=True)
main(sys.argv[1:])
