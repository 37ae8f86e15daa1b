"""cpu-clock runs on while a hypervisor has the CPU, and cpu.stat does not."""

import os
from pathlib import Path

from pytest import approx


def stolen_seconds() -> float:
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


class Steal:
    """What has been stolen since this was made."""

    def __init__(self) -> None:
        self.before = stolen_seconds()

    def added_to(self, seconds: float, margin: float) -> object:
        """Equals the seconds plus any part of it, give or take the margin."""
        half = (stolen_seconds() - self.before) / 2
        return approx(seconds + half, abs=margin + half)
