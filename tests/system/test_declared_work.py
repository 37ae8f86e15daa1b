"""
Hardware counters and RDT with exact answers, through Linux's own perf core, BPF
and resctrl. In the guest "exact", the simulated hardware counts nothing but the
work that a task declares, and the daemon's intervals are exactly one second.
"""

import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from harness import resctrl
from harness.cgroups import Workload
from harness.hardware import collecting
from harness.host_root import HostRoot

pytestmark = pytest.mark.on("exact")

MIB = 1 << 20


@pytest.fixture(autouse=True)
def full_caches():
    """Otherwise a sleeper's occupancy drains as time passes."""
    with resctrl.knob("rdt_drain", 0, reset="1"):
        yield
    assert not resctrl.ours()


def worker(cgroups, name, cpu, cycles=10**9, instructions=10**9, traffic=0):
    work = f"{cycles} {instructions} {traffic}"
    return cgroups.start(name, "declare", work, cpu=cpu).ready().wait_until_asleep()


def work(*workers):
    """They run at the same time, and each declares its work once."""
    for each in workers:
        each.tell()
    for each in workers:
        each.ready().wait_until_asleep()


def test_counters(cgroups, stepped, engine):
    slow = worker(cgroups, "pod/slow", 1, 5 * 10**9, 2 * 10**9)
    fast = worker(cgroups, "pod/fast", 1, 4 * 10**9, 5 * 10**9)
    far = worker(cgroups, "pod/fast", 3, 3 * 10**9, 10**9)
    stranger = worker(cgroups, "outside", 1)
    cgroups.make("pod/idle")
    blocks = cgroups.block("pod", "pod"), cgroups.block("pod/*")
    daemon = stepped(collecting(engine, "core cache branch", *blocks))

    work(slow, stranger, fast, far)
    read = daemon.read()
    assert read.of("slow") == {
        "core-running": 100,
        "core-cycles": 5e9,
        "core-instructions": 2e9,
        "core-cpi": 2.5,
        "core-ipc": 0.4,
        "cache-running": 100,
        "cache-references": 40e6,
        "cache-misses": 10e6,
        "cache-mpki": 5,
        "cache-miss": 25,
        "branch-running": 100,
        "branch-branches": 400e6,
        "branch-misses": 8e6,
        "branch-mpki": 4,
        "branch-miss": 2,
    }
    assert (read["fast", "core-cycles"], read["fast", "core-instructions"]) == (
        7e9,
        6e9,
    )
    assert (read["pod", "core-cycles"], read["pod", "core-cpi"]) == (12e9, 1.5)
    assert set(read.of("idle").values()) == {0}

    work(slow)
    work(slow)
    read = daemon.read()
    assert (read["slow", "core-cycles"], read["fast", "core-cycles"]) == (10e9, 0)
    assert read["_self", "plugin-errors"] == 0


def test_a_cpu_that_comes_back(cgroups, stepped, engine):
    online = Path("/sys/devices/system/cpu/cpu3/online")
    cgroups.make("a")
    daemon = stepped(collecting(engine, "core", cgroups.block()))
    online.write_text("0")
    online.write_text("1")
    back = worker(cgroups, "a", 3, 3 * 10**9, 10**9)
    read = daemon.read()
    assert (read.targets(), read["_self", "core-withheld"]) == (set(), 1)

    work(back)
    assert daemon.read()["a", "core-cycles"] == 3e9


def test_bandwidth_and_occupancy(cgroups, stepped):
    gold = resctrl.make("gold")
    near = worker(cgroups, "a", 0, traffic=64 * MIB)
    far = worker(cgroups, "a/below", 2, traffic=192 * MIB)
    rival = worker(cgroups, "rival", 0, traffic=1024 * MIB)
    resctrl.put(gold, {far.pid})
    text = 'Collect "rdt" "dram"\nReportByDomain true\n' + cgroups.block()
    daemon = stepped(text)

    work(near, rival, far)
    read = daemon.read()
    totals = {key: value for key, value in read.of("a").items() if "domain" not in key}
    assert totals == {
        "rdt-bandwidth": 256 * MIB,
        "rdt-bandwidth_local": 192 * MIB,
        "rdt-bandwidth_remote": 64 * MIB,
        "rdt-llc_occupancy": 8 * MIB,  # the whole cache of both sockets
        "rdt-coverage": 100,
    }
    assert read["a", "rdt-bandwidth-domain0"] == 64 * MIB
    assert read["rival", "rdt-bandwidth"] == 1024 * MIB
    assert read["_self", "plugin-rmids"] == 3
    assert resctrl.place_of(far.pid)[0] == "gold"

    # The memory controllers' rates go by the kernel's clock, but not their ratios.
    work(far)
    read = daemon.read()
    assert (read["a", "rdt-bandwidth"], read["rival", "rdt-bandwidth"]) == (
        192 * MIB,
        0,
    )
    dram = read.of("_host")
    assert dram["dram-bandwidth-socket0"] == 0
    assert dram["dram-bandwidth_read"] / dram["dram-bandwidth_write"] == pytest.approx(
        3
    )
    daemon.stop()
    gold.rmdir()


def test_the_cpus_add_up_to_the_total(cgroups, stepped, engine):
    near = worker(cgroups, "a", 1, 5 * 10**9, 2 * 10**9)
    far = worker(cgroups, "a/below", 3, 3 * 10**9, 10**9)
    daemon = stepped(collecting(engine, "core", "ReportByCPU true\n", cgroups.block()))
    work(near, far)
    values = daemon.read().of("a")
    by_cpu = [values[f"core-cycles-cpu{cpu}"] for cpu in range(4)]
    assert (by_cpu, values["core-cycles"]) == ([0, 5e9, 0, 3e9], 8e9)


def test_a_filtered_event_is_withheld_until_it_moves(cgroups, stepped, engine):
    task = worker(cgroups, "a", 1)
    with resctrl.knob("filtered", "0x412e"):
        daemon = stepped(collecting(engine, "core cache", cgroups.block()))
        work(task)
        values = daemon.read().of("a")
    assert (values["core-cpi"], values["cache-references"]) == (1, 20e6)
    assert not {"cache-misses", "cache-mpki", "cache-miss"} & set(values)
    work(task)
    assert daemon.read()["a", "cache-mpki"] == 5


def test_on_a_mediated_pmu_guests_are_left_out(cgroups, stepped, engine, tmp_path):
    task = worker(cgroups, "a", 1)
    host = HostRoot(tmp_path / "host", cgroups.mount)
    host.write("sys/module/kvm_intel/parameters/enable_mediated_pmu", "Y\n")
    with resctrl.knob("mediated", 1):
        daemon = stepped(collecting(engine, "core", host.option, cgroups.block()))
        work(task)
        assert daemon.read()["a", "core-cycles"] == 1e9


def test_a_cache_where_it_has_not_run_adds_nothing(cgroups, stepped, engine):
    task = worker(cgroups, "a", 0, traffic=64 * MIB)
    with resctrl.knob("rdt_tracked", 8):
        daemon = stepped(collecting(engine, "os rdt", cgroups.block()))
        work(task)
        assert daemon.read()["a", "rdt-bandwidth"] == 64 * MIB
        counter = "mon_data/mon_L3_01/mbm_total_bytes"
        assert [(g / counter).read_text() for g in resctrl.ours()] == ["Unavailable\n"]


# On each line of input, it starts a job in a cgroup, and waits for its end.
LAUNCHER = """
import ctypes, os, struct, sys, time
cgroup, way = sys.argv[1:]
while print("ready", flush=True) or sys.stdin.readline():
    if way == "clone3":  # with CLONE_INTO_CGROUP and SIGCHLD
        fields = 1 << 33, 0, 0, 0, 17, 0, 0, 0, 0, 0, os.open(cgroup, os.O_RDONLY)
        pid = ctypes.CDLL(None).syscall(435, struct.pack("11Q", *fields), 88)
    elif (pid := os.fork()) == 0:
        os.write(os.open(f"{cgroup}/cgroup.procs", os.O_WRONLY), b"0")
    if pid == 0:
        os.write(os.open("/sys/module/simhw/parameters/work", os.O_WRONLY), b"1 1 4096")
        time.sleep(1)
        os._exit(0)
    os.waitpid(pid, 0)
"""


@pytest.mark.timed
@pytest.mark.parametrize(
    ("chosen", "way"), [("fd", "move"), ("bpf", "move"), ("bpf", "clone3")]
)
def test_a_job_is_not_charged_to_its_launcher(cgroups, stepped, chosen, way):
    resident = worker(cgroups, "jobs", 0, traffic=64 * MIB)
    command = [sys.executable, "-c", LAUNCHER, cgroups.make("jobs"), way]
    launcher = Workload(command, stdin=PIPE, stdout=PIPE).ready()
    cgroups.workloads.append(launcher)
    cgroups.move(launcher, "launcher")
    daemon = stepped(collecting(chosen, "os rdt", cgroups.block()))
    work(launcher, resident)
    read = daemon.read()
    assert (read["jobs", "rdt-bandwidth"], read["jobs", "rdt-coverage"]) == (
        64 * MIB,
        50,
    )
    assert ("launcher", "rdt-bandwidth") not in read
