"""The targets and _other add up to _host, and that is what the kernel says."""

import os
import time
from pathlib import Path

import pytest
from harness.mixed_host import OUTERMOST, mixed_host
from harness.steal import undisturbed
from pytest import approx


def busy_seconds():
    """Without a tick the kernel times idle CPUs exactly, and samples the rest."""
    _, *ticks = Path("/proc/stat").read_text().split("\n")[0].split()
    idle = (int(ticks[3]) + int(ticks[4])) / os.sysconf("SC_CLK_TCK")
    return os.cpu_count() * time.monotonic() - idle


def untargeted(cgroups):
    return cgroups.usage_seconds("stray") + cgroups.usage_seconds("launcher")


def test_a_hog_in_no_target_is_in_other(cgroups, stepped):
    workers = {name: cgroups.start(name, "faults", 20000).ready() for name in "ab"}
    daemon = stepped('Collect "os"\n' + cgroups.block("a", "a"))
    for worker in workers.values():
        worker.step()
    read = daemon.read()
    assert read["_other", "os-page_faults"] >= 20000
    for label in "os-cpus", "os-page_faults", "os-context_switches":
        parts = read["a", label] + read["_other", label]
        assert parts == approx(read["_host", label], abs=1e-5)


@pytest.mark.timed
def test_real_services_add_up(cgroups, stepped, engine, tmp_path):
    with mixed_host(tmp_path, cgroups) as host:
        daemon = stepped(f'{host.option}Engine "{engine}"')
        with undisturbed():
            daemon.read()
            kernel, stray = busy_seconds(), untargeted(cgroups)
            time.sleep(8)
            read = daemon.read()
            kernel, stray = (
                busy_seconds() - kernel,
                untargeted(cgroups) - stray,
            )

    cpus = {name: read[name, "os-cpus"] for name in (*OUTERMOST, "_other")}
    assert read["podman-user-1000", "os-cpus"] > 0
    assert sum(cpus.values()) == approx(read["_host", "os-cpus"], rel=0.02)
    # In a VM, the time that it takes to wake a CPU is both idle time and a task's.
    assert 0.97 < read["_host", "os-cpus"] / kernel < 1.15
    assert cpus["_other"] > 0.98 * stray
