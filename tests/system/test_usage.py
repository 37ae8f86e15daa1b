"""The groups that come from a cgroup's own files."""

import signal
import subprocess
from pathlib import Path

import pytest
from harness import has_psi
from harness.collectd import total
from harness.hardware import paused, run_for
from harness.host_root import HostRoot
from harness.steal import undisturbed
from pytest import approx

MIB = 1 << 20


@pytest.mark.on("host", "guest")
@pytest.mark.timed
def test_stall_shares_give_the_kernels_total_back(cgroups, collectd):
    if not has_psi():
        pytest.skip("hardware: the kernel was booted without PSI")

    def waited():
        text = (cgroups.dir / "a/cpu.pressure").read_text()
        return int(text.split("\n")[0].split("total=")[1]) / 1e6

    spinners = [paused(cgroups, name, cpu=0) for name in ("a", "b")]
    cgroups.make("idle")
    daemon = collectd('Collect "pressure"\n' + cgroups.block())
    before = waited()
    with undisturbed():
        reads, _ = run_for(daemon, spinners, 1)
    assert waited() - before > 0.8
    assert total(reads, "a", "pressure-cpu_some") / 100 == approx(
        waited() - before, rel=0.03
    )
    assert set(reads[-1].of("idle").values()) == {0}
    assert reads[-1]["a", "pressure-memory_full"] == 0


@pytest.mark.on("guest", "v1")
def test_throttling(cgroups, collectd):
    folder = cgroups.control("cpu", "a")
    (folder / ("cpu.max" if cgroups.version == 2 else "cpu.cfs_quota_us")).write_text(
        "20000"
    )
    (folder / "cgroup.procs").write_text(str(cgroups.start("a", "spin", cpu=1).pid))
    reads = collectd('Collect "pressure"\n' + cgroups.block(), interval=1).fresh(3)
    seconds = sum(read.seconds for read in reads)
    assert total(reads, "a", "pressure-throttled") / seconds > 80
    assert total(reads, "a", "pressure-throttled_seconds") / seconds == approx(
        0.8, abs=0.1
    )


@pytest.mark.on("guest", "v1")
def test_memory_with_its_limit_and_its_node(cgroups, collectd):
    folder = cgroups.control("memory", "a")
    cgroups.make("a")
    limit = "memory.max" if cgroups.version == 2 else "memory.limit_in_bytes"
    (folder / limit).write_text(str(256 * MIB))
    script = f"echo $$ >{folder}/cgroup.procs; head -c {64 * MIB} /dev/zero >$0"
    held = Path("/dev/shm/cgperf-test")
    subprocess.run(["taskset", "-c", "3", "sh", "-c", script, held], check=True)
    try:
        values = collectd('Collect "memory"\n' + cgroups.block()).fresh()[0].of("a")
    finally:
        held.unlink()
    assert values["memory-limit"] == 256 * MIB
    for label in "usage", "working_set", "resident", "resident-node1":
        assert values[f"memory-{label}"] == approx(64 * MIB, rel=0.05), label
    assert values["memory-resident-node0"] < 2 * MIB


@pytest.mark.on("guest", "v1")
def test_the_limits_of_a_slice_are_those_of_its_services(cgroups, collectd):
    cgroups.control("cpu", "slice/idle")
    cgroups.control("cpu", "slice/busy")
    cgroups.limit("slice", 0.2)
    folder = cgroups.control("memory", "slice/busy").parent
    limit = "memory.max" if cgroups.version == 2 else "memory.limit_in_bytes"
    (folder / limit).write_text(str(256 * MIB))
    cgroups.start("slice/busy", "spin", cpu=1)
    plugin = 'Collect "pressure" "memory"\n' + cgroups.block("slice/*")
    reads = collectd(plugin, interval=1).fresh(3)
    seconds = sum(read.seconds for read in reads)
    throttled = total(reads, "busy", "pressure-throttled_seconds")
    assert throttled / seconds == approx(0.8, abs=0.1)
    assert total(reads, "idle", "pressure-throttled_seconds") == 0
    assert reads[-1]["busy", "memory-limit"] == 256 * MIB


@pytest.mark.on("exact", "debian")
def test_an_oom_kill_is_counted_although_it_removes_the_cgroup(
    cgroups, stepped, engine
):
    for name in "stays", "goes", "bystander":
        (cgroups.control("memory", name) / "memory.max").write_text(str(8 * MIB))
    daemon = stepped(f'Engine "{engine}"\nCollect "memory"\n' + cgroups.block())
    for name in "stays", "goes":
        assert cgroups.run(name, "tail", "/dev/zero").wait() == -signal.SIGKILL
    cgroups.remove("goes")
    read = daemon.read()
    kills = {name: read[name, "memory-oom_kills"] for name in read.targets()}
    assert kills == {"stays": 1, "goes": 1, "bystander": 0}
    assert daemon.read()["stays", "memory-oom_kills"] == 0


def test_merged_targets_and_missing_files(stepped, tmp_path):
    host = HostRoot(tmp_path / "host")
    host.write("proc/pressure/cpu", "")
    host.write("sys/fs/cgroup/cgroup.controllers", "cpu memory\n")

    def stall(name, some):
        file = host.hierarchy / name / "cpu.pressure"
        file.with_name("next").write_text(f"some avg10=0.00 total={some}\n")
        file.with_name("next").rename(file)

    for name, limit in ("a", "4096"), ("b", "max"):
        for file, text in {
            "current": "1000",
            "max": limit,
            "stat": "file 700\ninactive_file 300",
            "numa_stat": "anon N0=100 N2=200\nfile N0=700 N2=0\nshmem N0=700 N2=0",
        }.items():
            host.write(f"sys/fs/cgroup/{name}/memory.{file}", text + "\n")
        stall(name, 5_000_000)
    host.cgroup("bare")
    blocks = {"%{1}": '"/*"', "both": '"/a" "/b"', "with-bare": '"/a" "/bare"'}
    daemon = stepped(
        host.option
        + 'Collect "pressure" "memory"\n'
        + "".join(
            f'<Cgroups>\nMatch {match}\nName "{name}"\n</Cgroups>\n'
            for name, match in blocks.items()
        )
    )
    read = daemon.fresh()[0]
    assert read["a", "memory-limit"] == 4096
    assert read.of("both") == {
        "pressure-cpu_some": 0,
        "memory-usage": 2000,
        "memory-working_set": 1400,
        "memory-resident": 2000,
        "memory-resident-node0": 1600,
        "memory-resident-node2": 400,
    }
    assert read.targets() == {"a", "b", "both"}
    assert read["_self", "memory-withheld"] == read["_self", "pressure-withheld"] == 2
    assert len(daemon.logged("without the memory controller")) == 1
    assert len(daemon.logged("without pressure files")) == 1

    stall("a", 5_100_000)
    assert daemon.read()["both", "pressure-cpu_some"] == 10
    stall("a", 0)
    assert ("a", "pressure-cpu_some") not in daemon.read()
