"""Ways to name events, cAdvisor's file, uncore, and hosts with other needs."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import SOURCE, cgperf, wait_for
from harness.collectd import counted, preflight, total
from harness.hardware import CYCLES_PER_SECOND, collecting, paused, run_for
from harness.host_root import HostRoot
from harness.steal import undisturbed
from pytest import approx

DEVICES = Path("/sys/bus/event_source/devices")


def group(name, *events, more=""):
    lines = "".join(f'Event "{event}" "{called}"\n' for called, event in events)
    return f'<Group "{name}">\n{lines}{more}\n</Group>\n'


def perf_events(pid):
    folder = Path(f"/proc/{pid}/fd")
    links = subprocess.run(["ls", "-l", folder], capture_output=True, check=False)
    return links.stdout.count(b"[perf_event]")


@pytest.mark.on("guest")
def test_perfs_spellings_without_libpfm(cgroups, collectd, engine, monkeypatch):
    monkeypatch.setenv("LIBPFM_DISABLED_PMUS", "icx,ix86arch")
    cgroups.start("a", "spin", cpu=1)
    text = group(
        "g",
        ("i", "cpu/instructions/"),
        ("terms", "cpu/event=0x34,umask=0x12,cmask=1/u"),
        ("cache", "LLC-load-misses"),
        ("kernel", "cpu/event=0x3c/k"),
    ) + group("named", ("i", "INST_RETIRED:ANY_P"))
    read = collectd(text + collecting(engine, "g named", cgroups.block())).fresh()[0]
    per_million = {k: 1e6 * v / read["a", "g-i"] for k, v in read.of("a").items()}
    assert per_million["g-terms"] == approx(0x1234, rel=0.01)
    assert per_million["g-cache"] == approx(6000, rel=0.01)
    assert per_million["g-kernel"] == 0
    assert read["_self", "named-available"] == 0


@pytest.mark.on("guest")
def test_a_tracepoint_counts_for_its_cgroup(cgroups, collectd, engine):
    cgroups.make("a", "b")
    text = group("g", ("forks", "sched:sched_process_fork"))
    daemon = collectd(text + collecting(engine, "g", cgroups.block()))
    mark = daemon.mark()
    script = f"echo $$ >{cgroups.dir}/a/cgroup.procs; " + "(:); " * 20 + ":"
    subprocess.run(["sh", "-c", script], check=True)
    reads = daemon.since(mark)
    assert total(reads, "a", "g-forks") == approx(20, rel=0.01)
    assert total(reads, "b", "g-forks") == 0


@pytest.mark.on("hybrid")
def test_each_kind_of_core_alone_and_summed(cgroups, collectd, engine):
    spinners = [paused(cgroups, "a", cpu=cpu) for cpu in (1, 3)]
    text = group("big", ("c", "cpu_core/event=0x3c/"), ("i", "instructions"))
    text += group("both", ("c", "cpu/event=0x3c/"))
    text += group("mixed", ("a", "cpu_core/cpu-cycles/"), ("b", "cpu_atom/cpu-cycles/"))
    daemon = collectd(text + collecting(engine, "big both mixed", cgroups.block()))
    reads, (big, small) = run_for(daemon, spinners, 1)
    for label, seconds in ("big-c", big), ("big-i", big), ("both-c", big + small):
        assert counted(reads, "a", label) == approx(
            CYCLES_PER_SECOND * seconds, rel=0.03
        )
    assert daemon.logged("mixed is not collected: its events are for different kinds")


@pytest.mark.on("guest")
def test_dram_bandwidth_by_socket_and_across_hotplug(cgroups, collectd, engine):
    cgroups.start("a", "spin", cpu=3)
    text = group("mixed", ("r", "uncore_imc/cas_count_read/"), ("c", "cycles"))
    text += group("own", ("mebibytes", "cas_count_read"))
    daemon = collectd(text + collecting(engine, "dram own mixed", cgroups.block()))

    def check():
        reads = daemon.fresh(3)
        seconds = sum(read.seconds for read in reads)

        def mean(label):
            return total(reads, "_host", label) / seconds

        # 4 bytes per ns for each busy CPU of the two, 3 of them reads.
        assert 0.97 * 4e9 < mean("dram-bandwidth-socket1") < 1.03 * 8e9
        assert mean("dram-bandwidth") == approx(
            mean("dram-bandwidth-socket0") + mean("dram-bandwidth-socket1"), rel=1e-3
        )
        assert mean("dram-bandwidth_read") == approx(
            3 * mean("dram-bandwidth_write"), rel=0.01
        )
        assert mean("own-mebibytes") * 2**20 == approx(
            mean("dram-bandwidth_read"), rel=0.03
        )
        assert {target for target, _ in reads[0]} == {"_host", "_self"}

    check()
    assert daemon.logged("is an uncore event, which belongs to no cgroup")
    online = Path("/sys/devices/system/cpu/cpu2/online")  # socket 1 is read there
    try:
        online.write_text("0")
        wait_for(lambda: daemon.logged("3 are online"), "the CPU to be missed")
        daemon.until(lambda read: ("_host", "dram-bandwidth") in read)
        check()
    finally:
        online.write_text("1")
    assert any(read["_self", "dram-withheld"] for read in daemon.reads)


@pytest.mark.on("guest")
def test_the_boxes_of_a_pmu_add_up(cgroups, tmp_path):
    """The one box, under a second name too."""
    cgroups.start("a", "spin")
    host = HostRoot(tmp_path, cgroups.dir)
    (tmp_path / "sys/bus").unlink()
    devices = tmp_path / "sys/bus/event_source/devices"
    devices.mkdir(parents=True)
    for name in "uncore_imc_0", "uncore_imc_1":
        (devices / name).symlink_to(DEVICES / "uncore_imc_0")
    events = "imc/cas_count_read,name=all/", "uncore_imc_1/cas_count_read,name=one/"
    groups = [{"name": "g", "events": events, "gauges": {"boxes": "units"}}]
    host.write("groups.json", {"groups": groups})
    options = "--group-file", tmp_path / "groups.json", "--collect", "g", "--json"
    result = cgperf("stat", "--host-root", tmp_path, "--seconds", 1, *options, "/a")
    values = json.loads(result.stdout)["targets"][-1]["values"]
    assert values["g-all"] == approx(2 * values["g-one"], rel=0.03)
    assert (values["g-boxes"], values["g-boxes-socket1"]) == (4, 2)


@pytest.mark.on("skylake")
def test_the_example_uncore_groups_load(cgroups, collectd):
    file = SOURCE / "plugin-conf/uncore-groups.json"
    daemon = collectd(f'GroupFile "{file}"\nCollect "upi" "pmem" "read_queue"')
    assert daemon.fresh()[0]["_host", "pmem-dram_share"] == 100
    assert daemon.logged('upi is not collected: this host has no PMU "uncore_upi"')


@pytest.mark.on("guest")
def test_no_uncore_pmu_is_read_on_an_ignored_cpu(collectd):
    daemon = collectd('IgnoreCPUs "2-3"\nCollect "os" "dram"')
    assert all(x.startswith("os-") for x in daemon.fresh()[0].of("_host"))
    assert len(daemon.logged("which is in IgnoreCPUs")) == 1


@pytest.mark.timed
def test_ignored_cpus_get_no_events(cgroups, collectd, engine, tmp_path):
    last = max(os.sched_getaffinity(0))
    spinners = [paused(cgroups, "a", cpu=0), paused(cgroups, "isolated", cpu=last)]
    trace = ["strace", "-fD", "-o", tmp_path / "calls", "-e", "perf_event_open,bpf"]
    text = f'IgnoreCPUs "{last}"\n<Group "g">\nEvent "minor-faults"\n</Group>\n'
    text += collecting(engine, "os g", cgroups.block())
    daemon = collectd(text, wrapper=[*trace, "--seccomp-bpf"])
    with undisturbed():
        reads, (used, _) = run_for(daemon, spinners, 1)
    assert total(reads, "a", "os-cpus") == approx(used, rel=0.1)
    assert total(reads, "isolated", "os-cpus") == 0
    calls = (tmp_path / "calls").read_text()
    assert ", 0, -1, PERF_FLAG" in calls
    assert f", {last}, -1, PERF_FLAG" not in calls
    assert ("cpu=0" in calls) == (engine == "bpf")
    assert f"cpu={last}" not in calls


@pytest.mark.on("host", "guest")
@pytest.mark.timed
def test_a_pause_file_releases_every_counter(cgroups, collectd, engine, tmp_path):
    file = tmp_path / "pause"
    spinner = paused(cgroups, "a")
    text = f'PauseFile "{file}"\n' + collecting(engine, "os core dram", cgroups.block())
    file.touch()
    daemon = collectd(text)
    for _ in range(2):
        file.touch()
        wait_for(lambda: perf_events(daemon.pid) == 0, "the counters to go")
        spinner.resume()
        cgroups.make("born-meanwhile")
        read = daemon.fresh()[0]
        spinner.pause()
        assert read.targets() == set()
        assert (read["_self", "plugin-paused"], read["_self", "os-withheld"]) == (1, 2)
        assert perf_events(daemon.pid) == 0

        file.unlink()
        first = daemon.until(lambda read: ("a", "os-cpus") in read)
        assert (first["a", "os-cpus"], first["_self", "plugin-paused"]) == (0, 0)
    with undisturbed():
        reads, (used,) = run_for(daemon, [spinner], 1)
    assert total(reads, "a", "os-cpus") == approx(used, rel=0.1)
    assert not any(read["_self", "plugin-errors"] for read in daemon.reads)


def test_a_pause_does_not_wait_for_a_read(cgroups, collectd, tmp_path):
    options = '<Group "g">\nEvent "minor-faults"\n</Group>\nCollect "g"\n'
    options += f'PauseFile "{tmp_path}/pause"\n'
    daemon = collectd(options + cgroups.block(), interval=600)
    assert perf_events(daemon.pid) > 0
    (tmp_path / "pause").touch()
    wait_for(lambda: perf_events(daemon.pid) == 0, "the counters to go")


CADVISOR = {
    "core": {
        "events": [["instructions", "my event", "instructions"], "no_such_event"],
        "custom_events": [{"type": 4, "config": ["0x531234"], "name": "my event"}],
    },
    "uncore": {
        "events": ["uncore_imc/cas_count_read", "uncore_imc_0/writes"],
        "custom_events": [{"config": ["0xc04"], "name": "uncore_imc_0/writes"}],
    },
    "unknown keys": "are ignored",
}


@pytest.mark.on("guest")
def test_a_cadvisor_file_as_windows_saves_it(cgroups, collectd, tmp_path):
    cgroups.start("a", "spin", cpu=1)
    file = tmp_path / "perf.json"
    file.write_text(json.dumps(CADVISOR, indent=1), "utf-8-sig", newline="\r\n")
    daemon = collectd(f'Collect "cadvisor"\nCadvisorFile "{file}"\n' + cgroups.block())
    read = daemon.fresh()[0]
    instructions = read["a", "cadvisor_1-instructions"]
    assert read["a", "cadvisor_1-my_event"] == approx(instructions * 0x1234 / 1e6, 0.01)
    assert read["a", "cadvisor_1-event3_instructions"] == approx(instructions, 0.01)
    assert read["_self", "cadvisor_2-available"] == 0
    reads = daemon.fresh(4)
    read_mebibytes = total(
        reads, "_host", "cadvisor_uncore_1-uncore_imc_cas_count_read"
    )
    written_lines = total(reads, "_host", "cadvisor_uncore_2-uncore_imc_0_writes")
    assert read_mebibytes * 2**20 == approx(3 * 64 * written_lines, rel=0.03)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"core": {\n"events": ["a",]}}', "line 3: parse error"),
        ('{"core": {"events": "a"}}', '"core" must be an object with the arrays'),
        ('{"core": {"events": ["a", [1]]}}', "core: event 2: expected a name"),
        ('{"core": {"events": [[]]}}', "core: event 1: a group needs at least one"),
        (
            '{"uncore": {"custom_events": [{"name": "a", "config": []}]}}',
            'uncore: custom event 1: "config" must be an array of 1 to 3',
        ),
        (
            '{"core": {"custom_events": [{"name": "a", "config": [1]}]}}',
            'core: custom event 1: "config" takes numbers in quotes',
        ),
    ],
)
def test_a_broken_cadvisor_file(tmp_path, content, message):
    (tmp_path / "perf.json").write_text(content)
    result = preflight(tmp_path, f'CadvisorFile "{tmp_path}/perf.json"')
    assert result.returncode == 1
    assert f"{tmp_path}/perf.json: {message}" in result.stdout


@pytest.mark.parametrize("content", ["{}", '{"core": {"events": []}}'])
def test_a_cadvisor_file_without_events_is_a_warning(tmp_path, content):
    (tmp_path / "perf.json").write_text(content)
    result = preflight(tmp_path, f'CadvisorFile "{tmp_path}/perf.json"')
    assert result.returncode == 0
    assert result.stdout.count(f"{tmp_path}/perf.json has no events") == 1
