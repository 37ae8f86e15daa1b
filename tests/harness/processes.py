"""What /proc says about the processes that a test has started, and their helpers."""

import contextlib
from pathlib import Path

from harness import wait_for


def status_of(pid: int) -> dict[str, str]:
    """The lines of /proc/PID/status."""
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {key: value.strip() for key, _, value in (x.partition(":") for x in lines)}


def is_running(pid: int) -> bool:
    return Path(f"/proc/{pid}/exe").exists()


def children(pid: int) -> list[int]:
    """Those of any thread, zombies included."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


def descendants(pid: int) -> list[int]:
    return [each for child in children(pid) for each in (child, *descendants(child))]


def named(pid: int, name: str) -> list[int]:
    """The running descendants with this name."""
    found = []
    for each in descendants(pid):
        with contextlib.suppress(OSError):
            if status_of(each)["Name"] == name and is_running(each):
                found.append(each)
    return found


def helper_of(pid: int, name: str, other_than: int = 0) -> int:
    """Waits for a running descendant with this name."""
    return wait_for(lambda: set(named(pid, name)) - {other_than}, name).pop()


def wait_for_samplers(pid: int, count: int) -> None:
    """Each sampler has one stacks helper."""
    wait_for(lambda: len(named(pid, "cgperf-stacks")) == count, f"{count} samplers")
