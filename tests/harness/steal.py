"""
Time that a hypervisor steals makes a measurement of CPU time invalid: perf's
cpu-clock runs on meanwhile, and the scheduler's accounts do not.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

MAX_SHARE = 0.01  # of a window's length
# Steal comes in bursts of a minute or so. conftest.py runs a test at most this often.
ATTEMPTS = 12


class StolenTimeError(Exception):
    pass


def stolen_seconds() -> float:
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Put this around a measurement, and check the result after it.

    Only the stolen time decides whether the test runs again, never its result.
    """
    began, before = time.monotonic(), stolen_seconds()
    yield
    length, stolen = time.monotonic() - began, stolen_seconds() - before
    if stolen > MAX_SHARE * length:
        raise StolenTimeError(f"the host stole {stolen:.2f} s of {length:.2f} s")
