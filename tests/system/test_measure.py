"""cgperf check --measure, on hardware that is honest, lies, or is missing."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND, has_pmu, resctrl
from harness.cgroups import find_hierarchy

MILLION = 10**6

# The codes of the guest's Ice Lake. Those of the TLBs are the simulator's own.
CODES = {"branches": 0xC4, "branch_misses": 0xC5, "loads": 0x81D0, "stalls": 0x140014A3}
CODES |= {"cache_misses": 0x412E, "cache_references": 0x4F2E}
CODES |= {"slots": 0x1A4, "retired": 0x2C2, "frontend": 0x19C, "backend": 0x2A4}
CODES |= {"data_walks": 1 << 63 | 0x10003, "code_walks": 1 << 63 | 0x10004}

# What a real CPU might count, in millions, beyond the guest's usual ratios.
HONEST = {
    "loop": {"instructions": 400, "cycles": 400, "branches": 120}
    | {"slots": 2000, "retired": 400},
    "branches": {"instructions": 100, "cycles": 100, "branch_misses": 10}
    | {"slots": 500, "retired": 100, "frontend": 100, "backend": 50},
    "chase": {"instructions": 10, "cycles": 100, "loads": 100, "stalls": 90}
    | {"cache_misses": 1, "cache_references": 1, "data_walks": 1}
    | {"slots": 500, "retired": 10, "frontend": 10, "backend": 460},
    "code": {"instructions": 10, "cycles": 100, "code_walks": 10}
    | {"slots": 500, "retired": 20, "frontend": 450, "backend": 10},
    "copy": {"bytes": 3400},
    "hold": {"bytes": 100},
}

# Each is wrong in another way, and none contradicts the other counts.
LIES = {
    "loop": {"instructions": 380, "branches": 0},
    "branches": {"branch_misses": 0, "backend": 290},
    "chase": {"stalls": 0, "data_walks": 0, "backend": 100},
    "code": {"code_walks": 0, "frontend": 10},
    "copy": {"bytes": 500},
    "hold": {},  # see one_cache_way
}

CHECKED = [
    "core-instructions",
    "branch-branches",
    "branch-mpki",
    "cache-mpki",
    "cache-events",
    "tlb-data_mpki",
    "tlb-code_mpki",
    "stalls-memory",
    "topdown-bad_speculation",
    "topdown-backend_bound",
    "topdown-frontend_bound",
    "rdt-llc_occupancy",
    "rdt-bandwidth",
    "dram-bandwidth_read",
    "dram-bandwidth_write",
]


def measure():
    """The report, and the exit status."""
    command = [COMMAND, "check", "--measure", "--json"]
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    assert not list(find_hierarchy()[0].glob("cgperf-check-*"))
    return json.loads(result.stdout), result.returncode


def results(report, name):
    return {c["engine"]: c["result"] for c in report["checks"] if c["name"] == name}


def under_both(result):
    return {"bpf": result, "fd": result}


def scripted(script):
    lines = [
        f"check-{workload} {CODES.get(what, what)} {round(count * MILLION)}"
        for workload, counts in script.items()
        for what, count in counts.items()
    ]
    return resctrl.knob("script", *lines, reset="clear")


@pytest.mark.timed
@pytest.mark.on("host", "debian")
def test_what_needs_no_pmu_is_right_and_the_rest_is_absent(root):
    report, status = measure()
    assert report["cpu"] and report["kernel"]
    assert results(report, "os-cpus") == under_both("right")
    assert report["groups"]["sched"] == report["groups"]["referenced"] == "right"
    assert report["groups"]["core"] == ("right" if has_pmu() else "absent")
    assert {cost["engine"] for cost in report["switch_costs"]} == {"bpf", "fd"}
    assert status == 0


@pytest.mark.slow
@pytest.mark.on("exact")
def test_honest_counters_are_right():
    with scripted(HONEST):
        report, _ = measure()
    for name in *CHECKED, "accesses-loads":
        assert results(report, name) == under_both("right"), name


@pytest.fixture
def one_cache_way():
    """Keeps occupancy too low. A few bytes would drain before they were read."""
    schemata = Path("/sys/fs/resctrl/schemata")
    before = schemata.read_text()
    schemata.write_text("L3:0=1;1=1\n")
    yield
    schemata.write_text(before)


@pytest.mark.slow
@pytest.mark.on("exact")
def test_counters_that_lie_are_wrong(one_cache_way):
    script = {workload: HONEST[workload] | LIES[workload] for workload in HONEST}
    with scripted(script), resctrl.knob("filtered", CODES["cache_misses"]):
        report, status = measure()
    for name in CHECKED:
        assert results(report, name) == under_both("wrong"), name
    notes = {check["name"]: check["note"] for check in report["checks"]}
    assert "cache-misses never moved" in notes["cache-events"]
    assert status == 1
