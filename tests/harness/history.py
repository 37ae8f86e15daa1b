"""A history of profiles with known contents."""

import time
from pathlib import Path

from harness.runs import TICK, pprof

WINDOW = 10_000


def write_history(folder: Path, target: str, windows: list[dict | None]) -> int:
    """Windows of 10 s that end about now; None is a gap. Returns their beginning."""
    history = folder / "history"
    for name in "recorded", f"targets/{target}":
        (history / name).mkdir(parents=True, exist_ok=True)
    (history / "format").write_text("1\n")
    start = (int(time.time() * 1000) // WINDOW - len(windows)) * WINDOW
    for i, stacks in enumerate(windows):
        if stacks:
            span = f"{start + i * WINDOW}-{start + (i + 1) * WINDOW}"
            cpu_ms = sum(stacks.values()) * TICK // 10**6
            (history / "recorded" / span).touch()
            file = history / f"targets/{target}/{span}-{cpu_ms}-{i + 1}.pb.gz"
            file.write_bytes(pprof(stacks, 10))
    return start
