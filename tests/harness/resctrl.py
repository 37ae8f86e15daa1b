"""The resctrl filesystem, as other tools and operators use it."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from harness import wait_for

ROOT = Path("/sys/fs/resctrl")
KNOBS = Path("/sys/module/simhw/parameters")


@contextlib.contextmanager
def knob(name: str, *lines: object, reset: str = "0") -> Iterator[None]:
    """Changes how the simulated hardware behaves, until the block ends."""
    try:
        for line in lines:
            (KNOBS / name).write_text(str(line))
        yield
    finally:
        (KNOBS / name).write_text(reset)


def classes() -> list[Path]:
    return [ROOT, *(path.parent for path in ROOT.glob("*/mon_groups"))]


def groups(pattern: str = "*") -> set[Path]:
    return {path for each in classes() for path in each.glob(f"mon_groups/{pattern}")}


def ours(pid: int | str = "*") -> set[Path]:
    return groups(f"cgperf-{pid}-*")


def make(name: str) -> Path:
    """Waits, if need be, for an RMID to leave limbo."""

    def made() -> bool:
        try:
            (ROOT / name).mkdir()
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            return False
        return True

    wait_for(made, "an RMID")
    return ROOT / name


def put(group: Path, tids: set[int]) -> None:
    for tid in tids:
        (group / "tasks").write_text(str(tid))


def tasks(group: Path) -> set[int]:
    return set(map(int, (group / "tasks").read_text().split()))


def place_of(tid: int) -> tuple[str, str]:
    """A thread's class ("/" by default) and its monitoring group."""
    lines = Path(f"/proc/{tid}/cpu_resctrl_groups").read_text().splitlines()
    return lines[0].removeprefix("res:"), lines[1].removeprefix("mon:")


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """The advisory lock, as a well-behaved tool takes it."""
    root = os.open(ROOT, os.O_RDONLY)
    try:
        fcntl.flock(root, fcntl.LOCK_EX)
        yield
    finally:
        os.close(root)
