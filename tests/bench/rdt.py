"""What following threads in resctrl costs."""

import collections
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from harness import BUILD, SOURCE, has_resctrl
from harness.cgroups import Cgroups
from harness.collectd import Collectd, write_config

TARGETS, PROCESSES, THREADS = 20, 100, 100
CHURN = 5  # processes that move to another target before each read


def count_calls(folder: Path, daemon: Collectd, change: Callable[[], None]) -> str:
    """Traces the reader threads through one read."""
    threads = Path(f"/proc/{daemon.pid}/task").iterdir()
    readers = [t.name for t in threads if "reader" in (t / "comm").read_text()]
    daemon.until(lambda _: True)
    command = ["strace", "-o", folder / "trace", "-p", ",".join(readers)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as strace:
        for _ in readers:
            strace.stderr.readline()
        change()
        daemon.until(lambda _: True)
        strace.terminate()

    names = re.findall(r"^\d* *(\w+)\(", (folder / "trace").read_text(), re.M)
    calls = collections.Counter(names)
    del calls["clock_gettime"]  # a system call only where there is no vDSO clock
    return f"{calls.total()} calls, of which {calls['write']} writes"


def system_calls(folder: Path) -> None:
    """System calls of one read of rdt, 10,000 threads in 20 targets"""
    if not has_resctrl():
        print("  no resctrl here, so in the x86 guest, on simulated RDT:")
        guest = [SOURCE / "tests/guest/x86/run", "--memory", "3072", "--timeout", "900"]
        guest += [
            "--env",
            f"CGPERF_BUILD={BUILD}",
            "--env",
            f"PYTHONPATH={SOURCE}/tests",
        ]
        subprocess.run([*guest, sys.executable, "-m", "bench", "rdt"], check=True)
        return

    with Cgroups() as cgroups:
        processes = [
            cgroups.start(str(i % TARGETS), "threads", THREADS - 1).ready()
            for i in range(PROCESSES)
        ]

        def churn() -> None:
            for i, process in enumerate(processes[:CHURN]):
                cgroups.move(process, str((i + 1) % TARGETS))

        config = write_config(folder, 'Collect "rdt"\n' + cgroups.block(), interval=10)
        with Collectd(config) as daemon:
            read = daemon.started().fresh()[0]
            assert all(read[str(i), "rdt-coverage"] == 100 for i in range(TARGETS))
            print(f"  settled: {count_calls(folder, daemon, lambda: None)}")
            print(f"  {CHURN * THREADS} moved: {count_calls(folder, daemon, churn)}")
