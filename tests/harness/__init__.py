"""What the system tests and the benchmark share. CGPERF_BUILD names the build."""

import functools
import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CGPERF_BUILD", SOURCE / "build/test")).resolve()
COMMAND = BUILD / "cgperf"
PLUGIN_DIR = BUILD / ".libs"
WORKLOAD = BUILD / "tests/workload"

# Only a failure ever waits this long.
PATIENCE = 90


def wait_for(condition: Callable[[], T], what: str, patience: float = PATIENCE) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


def stop(process: subprocess.Popen) -> None:
    """Ends a process that we started, politely if it listens."""
    process.terminate()
    try:
        process.wait(20)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def cpu_seconds(pid: int) -> float:
    """Of all threads of a process, from its CPU clock."""
    return time.clock_gettime((~pid << 3) | 2)


def cgperf(*arguments: object, status: int = 0) -> subprocess.CompletedProcess:
    """Runs the command, and checks its exit status."""
    result = subprocess.run(
        [COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


@functools.cache
def sanitizer() -> list[str]:
    """What to put before collectd if the plugin was built with ASan or TSan."""
    libraries = subprocess.check_output(["ldd", PLUGIN_DIR / "cgperf.so"], text=True)
    if not (runtime := re.search(r"/\S*lib[at]san\S*", libraries)):
        return []
    # TSan cannot find room for its shadow among randomised addresses.
    return [
        "setarch",
        "-R",
        "env",
        f"LD_PRELOAD={runtime[0]}",
        "ASAN_OPTIONS=detect_leaks=0",
    ]


def has_pmu() -> bool:
    devices = Path("/sys/bus/event_source/devices")
    return (devices / "cpu").exists() or any(devices.glob("*/cpus"))


def has_psi() -> bool:
    try:
        return bool(Path("/proc/pressure/cpu").read_text())
    except OSError:
        return False


def has_resctrl() -> bool:
    return Path("/sys/fs/resctrl/info/L3_MON").exists()
