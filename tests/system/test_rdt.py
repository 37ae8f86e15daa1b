"""RDT against the kernel's resctrl, on the x86 guest's simulated silicon."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest
from harness import cgperf, has_resctrl, resctrl
from harness.collectd import preflight, total
from harness.host_root import HostRoot
from pytest import approx

pytestmark = pytest.mark.on("guest")

BYTES_PER_SECOND = 4e9  # of one busy CPU


@pytest.fixture(autouse=True)
def pristine():
    """Each test starts with an empty resctrl, and must leave no group of ours."""
    if not resctrl.KNOBS.exists():
        yield
        return
    yield
    left = resctrl.ours()
    for name, value in ("rdt_unavailable", 0), ("rdt_error", 0), ("rdt_drain", 1):
        (resctrl.KNOBS / name).write_text(str(value))
    remount()
    assert not left


def remount():
    subprocess.run(["umount", resctrl.ROOT], check=False)
    subprocess.run(["mount", "-t", "resctrl", "resctrl", resctrl.ROOT], check=True)


def rdt(*parts):
    return 'Collect "os" "rdt"\n' + "".join(f"{part}\n" for part in parts)


def covered(*targets):
    return lambda read: all(
        read.get((target, "rdt-coverage")) == 100 and (target, "rdt-bandwidth") in read
        for target in targets
    )


def monitored(read):
    return {target for target, label in read if label == "rdt-bandwidth"}


def assert_bandwidth(reads, *targets):
    """Bandwidth is 4 bytes for each ns that the target ran."""
    for target in targets:
        assert total(reads, target, "rdt-bandwidth") == approx(
            BYTES_PER_SECOND * total(reads, target, "os-cpus"), rel=0.03
        ), target


def assert_no_spike(reads, target):
    for read in reads:
        assert read.get((target, "rdt-bandwidth"), 0) < 1.2 * BYTES_PER_SECOND


@pytest.mark.on("guest", "v1")
def test_bandwidth_and_occupancy(cgroups, collectd, engine):
    spinner = cgroups.start("a/below", "spin", cpu=1)
    cgroups.start("rival", "spin", cpu=1)
    daemon = collectd(rdt(f'Engine "{engine}"', cgroups.block("a", "a")))
    daemon.until(lambda read: ("a", "rdt-llc_occupancy") in read)
    spinner.pause()
    daemon.fresh()

    mark, before = daemon.mark(), spinner.cpu_seconds()
    spinner.resume()
    read = daemon.fresh(4)[-1]
    spinner.pause()
    reads, traffic = (
        daemon.since(mark),
        BYTES_PER_SECOND * (spinner.cpu_seconds() - before),
    )
    assert total(reads, "a", "rdt-bandwidth") == approx(traffic, rel=0.03)
    assert total(reads, "a", "rdt-bandwidth_local") == approx(0.75 * traffic, rel=0.03)
    assert total(reads, "a", "rdt-bandwidth_remote") == approx(0.25 * traffic, rel=0.03)
    assert read["a", "rdt-llc_occupancy"] == approx(4 << 20, rel=0.03)
    assert read["a", "rdt-coverage"] == 100
    assert read["_self", "plugin-rmids"] == 1
    assert daemon.types["rdt-llc_occupancy"] == "bytes"


@pytest.mark.on("host")
@pytest.mark.timed
def test_on_real_hardware(cgroups, collectd):
    if not has_resctrl():
        pytest.skip("hardware: no resctrl")
    cgroups.start("a", "touch")
    daemon = collectd(rdt(cgroups.block()))
    daemon.until(lambda read: covered("a")(read) and read["a", "rdt-bandwidth"] > 0)
    daemon.stop()
    assert not resctrl.ours(daemon.pid)


def test_occupancy_waits_until_it_means_something(cgroups, collectd):
    """A sleeper's lines were filled before it had a group: 0 would be false."""
    cgroups.start("pod", "threads", 1).ready()
    cgroups.start("pod/app", "spin")
    daemon = collectd(rdt(cgroups.block(), cgroups.block("pod/*")))
    daemon.until(lambda read: ("pod", "rdt-llc_occupancy") in read)
    early = daemon.reads[4]
    assert covered("pod", "app")(early)
    assert ("app", "rdt-llc_occupancy") in early
    assert ("pod", "rdt-llc_occupancy") not in early


def test_stat_on_its_own(cgroups):
    cgroups.start("a", "spin", cpu=1)
    stat = json.loads(cgperf("stat", "--json", f"{cgroups.path}/a").stdout)
    values = stat["targets"][0]["values"]
    assert values["rdt-llc_occupancy"] == approx(4 << 20, rel=0.03)
    assert values["rdt-bandwidth"] == approx(BYTES_PER_SECOND, rel=0.1)


def test_a_tool_that_monitors_cpus_keeps_their_traffic(cgroups, collectd):
    watched = cgroups.start("a", "spin", cpu=1)
    cgroups.start("a", "spin", cpu=2)
    daemon = collectd(rdt(cgroups.block()))
    daemon.until(covered("a"))
    (resctrl.make("mon_groups/pqos") / "cpus_list").write_text("0-1")
    daemon.until(lambda read: read["a", "rdt-coverage"] == 50)
    assert resctrl.place_of(watched.pid) == ("/", "")
    assert len(daemon.logged("monitors CPUs")) == 1


@pytest.mark.on("wide")
def test_limbo_costs_no_group_that_works(cgroups, collectd):
    gold = resctrl.make("gold")
    (resctrl.KNOBS / "rdt_drain").write_text("0")
    spinners = [cgroups.start(name, "spin") for name in "aabcdef"]
    daemon = collectd(rdt("MaxRMIDs 7", cgroups.block()))
    daemon.until(covered(*"abcdef"))
    spinners[-1].end()
    daemon.until(lambda read: read["_self", "plugin-rmids"] == 5)
    before = resctrl.ours()

    resctrl.put(gold, {spinners[0].pid})
    cgroups.start("new", "spin")
    for read in daemon.fresh(6):
        assert monitored(read) == set("abcde")
        assert read["a", "rdt-coverage"] == 50
    assert resctrl.ours() == before


@pytest.mark.parametrize("limit", ["", "MaxRMIDs 1"])
def test_threads_that_move_in_and_out(cgroups, collectd, limit):
    stays = cgroups.start("a", "spin", cpu=1)
    visitor = cgroups.start("outside", "spin", cpu=2)
    daemon = collectd(rdt(limit, cgroups.block("a", "a")))
    daemon.until(covered("a"))

    mark = daemon.mark()
    cgroups.move(visitor, "a")
    daemon.fresh(2)
    assert 50 in [read["a", "rdt-coverage"] for read in daemon.reads[mark:]]
    assert resctrl.place_of(visitor.pid) == resctrl.place_of(stays.pid)
    assert_bandwidth(daemon.fresh(3), "a")

    mark = daemon.mark()
    cgroups.move(visitor, "outside")
    daemon.fresh()
    daemon.until(covered("a"))
    assert resctrl.place_of(visitor.pid) == ("/", "")
    assert any("rdt-bandwidth" not in read.of("a") for read in daemon.reads[mark:])
    assert_bandwidth(daemon.fresh(3), "a")


def test_threads_born_during_a_move_are_caught(cgroups, collectd):
    breeder = cgroups.start("a", "breed")
    many = cgroups.start("a", "threads", 300).ready()
    daemon = collectd(rdt(cgroups.block()))
    daemon.until(covered("a"))
    assert all(map(covered("a"), daemon.fresh(3)))
    (group,) = resctrl.ours()
    assert resctrl.tasks(group) >= many.tids() | {breeder.pid}


def test_a_settled_host_costs_no_writes(cgroups, collectd, tmp_path):
    cgroups.start("a/b", "threads", 20).ready()
    daemon = collectd(rdt(cgroups.block(), cgroups.block("a/*")))
    daemon.until(covered("a", "b"))
    calls = [c for c in daemon.system_calls(2, tmp_path / "trace") if "resctrl" in c]
    assert any("mbm_total_bytes" in call for call in calls)
    for word in "write(", "O_WRONLY", "mkdirat(", "unlinkat(", "LOCK_EX":
        assert not [call for call in calls if word in call]


def test_allocation_is_never_touched(cgroups, collectd):
    gold, silver = resctrl.make("gold"), resctrl.make("silver")
    (gold / "schemata").write_text("L3:0=f\n")
    schemata = (gold / "schemata").read_text()
    rich, poor = (cgroups.start("a", "spin", cpu=cpu) for cpu in (1, 2))
    resctrl.put(gold, {rich.pid})

    daemon = collectd(rdt(cgroups.block()))
    assert daemon.until(covered("a"))["_self", "plugin-rmids"] == 2
    assert resctrl.place_of(rich.pid)[0] == "gold"
    assert_bandwidth(daemon.fresh(3), "a")

    resctrl.put(silver, {poor.pid})
    daemon.fresh()
    daemon.until(covered("a"))
    assert {group.parent.parent for group in resctrl.ours()} == {gold, silver}
    assert_bandwidth(daemon.fresh(3), "a")

    daemon.stop()
    assert resctrl.place_of(rich.pid) == ("gold", "")
    assert resctrl.place_of(poor.pid) == ("silver", "")
    assert (gold / "schemata").read_text() == schemata
    assert set(resctrl.classes()) == {resctrl.ROOT, gold, silver}


def test_nested_and_merged_targets_share_rmids(cgroups, collectd):
    for cpu, name in enumerate(["pod/x", "pod/y"], 1):
        cgroups.start(name, "spin", cpu=cpu)
    for name in "job1", "job2":
        cgroups.start(name, "spin", cpu=3)
    cgroups.make("pod/empty")
    blocks = (
        cgroups.block("pod", "pod"),
        cgroups.block("pod/*"),
        cgroups.block("job*", "jobs"),
    )
    daemon = collectd(rdt(*blocks))
    everyone = "pod", "x", "y", "jobs"
    assert daemon.until(covered(*everyone))["_self", "plugin-rmids"] == 3
    assert_bandwidth(daemon.fresh(3), *everyone)

    cgroups.start("pod", "spin", cpu=1)
    daemon.fresh()
    assert daemon.until(covered(*everyone))["_self", "plugin-rmids"] == 4
    assert_bandwidth(daemon.fresh(3), *everyone)
    assert all(map(resctrl.tasks, resctrl.ours()))


def test_groups_of_others_are_read_but_never_robbed(cgroups, collectd):
    whole = cgroups.start("whole", "spin", cpu=1)
    shared = cgroups.start("mixed", "spin", cpu=2)
    cgroups.start("mixed", "spin", cpu=3)
    stranger = cgroups.start("outside", "threads", 0).ready()
    runc, pqos = resctrl.make("mon_groups/runc"), resctrl.make("mon_groups/pqos")
    resctrl.put(runc, {whole.pid})
    resctrl.put(pqos, {shared.pid, stranger.pid})

    daemon = collectd(
        rdt(cgroups.block("whole", "whole"), cgroups.block("mixed", "mixed"))
    )
    daemon.until(covered("whole"))
    reads = daemon.fresh(3)
    assert_bandwidth(reads, "whole")
    assert {read["mixed", "rdt-coverage"] for read in reads} == {50}
    assert_no_spike(reads, "mixed")
    assert reads[-1]["_self", "plugin-rmids"] == 1
    daemon.stop()
    assert resctrl.tasks(runc) == {whole.pid}
    assert resctrl.tasks(pqos) == {shared.pid, stranger.pid}


def test_a_group_removed_from_outside_is_made_again(cgroups, collectd):
    cgroups.start("a", "spin", cpu=1)
    daemon = collectd(rdt(cgroups.block()))
    daemon.until(covered("a"))
    mark = daemon.mark()
    resctrl.ours().pop().rmdir()
    daemon.fresh()
    daemon.until(covered("a"))
    assert_no_spike(daemon.reads, "a")
    assert any(read["_self", "rdt-withheld"] for read in daemon.reads[mark:])
    assert_bandwidth(daemon.fresh(3), "a")


@pytest.mark.on("wide")
def test_the_default_budget_leaves_rmids_free(cgroups, collectd):
    for i in range(20):
        cgroups.start(str(i), "threads", 0).ready()
    daemon = collectd(rdt(cgroups.block()))
    read = daemon.fresh()[0]
    assert read["_self", "plugin-rmids"] == len(monitored(read)) == 5  # of 8
    assert read["_self", "rdt-withheld"] == 15
    assert {name for name, label in read if label == "rdt-coverage"} == monitored(read)
    assert len(daemon.logged("too few RMIDs")) == 1
    resctrl.make("mon_groups/one")
    resctrl.make("mon_groups/two")


def test_parents_get_rmids_before_children(cgroups, collectd):
    for name in "p/a", "p/b", "p/c", "q/d", "q/e":
        cgroups.start(name, "threads", 0).ready()
    blocks = [cgroups.block("*/*", "%{2}"), cgroups.block("*")]
    daemon = collectd(rdt("MaxRMIDs 2", *blocks))
    read = daemon.fresh()[0]
    assert monitored(read) == {"p", "q"}
    assert covered("p", "q")(read)
    daemon.stop()

    daemon = collectd(rdt("MaxRMIDs 1", *blocks, cgroups.block("*", "sum")))
    assert monitored(daemon.fresh()[0]) == {"sum"}


@pytest.mark.on("guest", "v1")
def test_a_busy_target_takes_an_rmid_from_an_idle_one_only(cgroups, collectd):
    cgroups.start("a-busy", "spin", cpu=1)
    cgroups.start("b-idle", "threads", 0).ready()
    daemon = collectd(rdt("MaxRMIDs 2", cgroups.block()))
    daemon.until(covered("a-busy", "b-idle"))

    mark = daemon.mark()
    cgroups.start("c-busy", "spin", cpu=2)
    daemon.until(covered("c-busy"))
    assert daemon.mark() - mark <= 10

    cgroups.start("d-busy", "spin", cpu=3)
    for read in daemon.fresh(12):
        assert monitored(read) == {"a-busy", "c-busy"}
        assert read["_self", "plugin-rmids"] == 2


@pytest.mark.on("wide")
def test_no_space_and_limbo_are_retried(cgroups, collectd):
    spinner = cgroups.start("a", "spin", cpu=1)
    hoard = [resctrl.make(f"mon_groups/{i}") for i in range(7)]
    (resctrl.ROOT / "info/L3_MON/max_threshold_occupancy").write_text("65536")
    (resctrl.KNOBS / "rdt_drain").write_text("0")
    dirty = cgroups.start("outside", "spin", cpu=2)
    resctrl.put(hoard[0], {dirty.pid})

    daemon = collectd(rdt("MaxRMIDs 4", cgroups.block("a", "a")))
    reads = daemon.fresh(2)
    hoard[0].rmdir()
    reads += daemon.fresh(4)
    for read in reads:
        assert (read["_self", "rdt-withheld"], read["_self", "plugin-errors"]) == (1, 0)
    (resctrl.KNOBS / "rdt_drain").write_text("1")
    daemon.until(covered("a"))
    assert resctrl.place_of(spinner.pid)[1].startswith("cgperf-")


@pytest.mark.on("wide")
def test_a_parent_stays_whole_while_limbo_keeps_its_children_waiting(cgroups, collectd):
    hoard = [resctrl.make(f"mon_groups/{i}") for i in range(6)]
    dirty = cgroups.start("outside", "spin", cpu=3)
    resctrl.put(hoard[0], {dirty.pid})
    for cpu, name in enumerate(["pod/c", "pod/d"], 1):
        cgroups.start(name, "spin", cpu=cpu)
    daemon = collectd(
        rdt("MaxRMIDs 4", cgroups.block("pod", "pod"), cgroups.block("pod/*"))
    )
    daemon.until(covered("pod"))
    # Only now: the last free RMID may have been in limbo since an earlier test.
    (resctrl.KNOBS / "rdt_drain").write_text("0")
    hoard[0].rmdir()
    assert all(map(covered("pod"), daemon.fresh(3)))
    hoard[1].rmdir()
    assert all(map(covered("pod"), daemon.fresh(8)))
    (resctrl.KNOBS / "rdt_drain").write_text("1")
    daemon.until(covered("pod", "c", "d"))


@pytest.mark.parametrize("knob", ["rdt_unavailable", "rdt_error"])
def test_a_bad_domain_affects_only_itself(cgroups, collectd, knob):
    cgroups.start("a", "spin", cpu=1)
    cgroups.start("a", "spin", cpu=3)
    daemon = collectd(rdt("ReportByDomain true", cgroups.block()))
    read = daemon.until(covered("a"))
    assert read["a", "rdt-bandwidth"] == approx(
        read["a", "rdt-bandwidth-domain0"] + read["a", "rdt-bandwidth-domain1"]
    )

    (resctrl.KNOBS / knob).write_text("1")
    values = daemon.fresh()[0].of("a")
    assert values["rdt-bandwidth-domain1"] > 0
    assert not {"rdt-bandwidth", "rdt-bandwidth-domain0", "rdt-llc_occupancy"} & set(
        values
    )
    (resctrl.KNOBS / knob).write_text("0")
    daemon.until(covered("a"))
    for read in daemon.reads:
        assert 0 < read.get(("a", "rdt-bandwidth-domain0"), 1) < 1.2 * BYTES_PER_SECOND


def test_a_domain_that_goes_offline(cgroups, collectd):
    switches = [Path(f"/sys/devices/system/cpu/cpu{cpu}/online") for cpu in (2, 3)]
    cgroups.start("a", "spin", cpu=1)
    daemon = collectd(rdt("ReportByDomain true", cgroups.block()))
    daemon.until(covered("a"))
    try:
        for switch in switches:
            switch.write_text("0")
        values = daemon.fresh(2)[-1].of("a")
    finally:
        for switch in switches:
            switch.write_text("1")
    assert values["rdt-bandwidth"] == values["rdt-bandwidth-domain0"] > 0
    assert "rdt-bandwidth-domain1" not in values
    assert daemon.fresh(2)[-1]["a", "rdt-bandwidth-domain1"] == 0
    assert_no_spike(daemon.reads, "a")


def test_the_lock_never_blocks_a_read(cgroups, collectd):
    cgroups.start("a", "spin", cpu=1)
    daemon = collectd(rdt(cgroups.block()))
    daemon.until(covered("a"))
    with resctrl.locked():
        cgroups.start("b", "spin", cpu=2)
        assert [monitored(read) for read in daemon.fresh(4)] == [{"a"}] * 4
    assert len(daemon.logged("locked")) == 1
    daemon.until(covered("a", "b"))


def test_mounting_and_unmounting_are_noticed(cgroups, collectd):
    def unmount(_):
        return subprocess.run(["umount", resctrl.ROOT], check=False).returncode == 0

    cgroups.start("a", "spin", cpu=1)
    assert unmount(None)
    daemon = collectd(rdt(cgroups.block()))
    assert daemon.fresh(2)[-1]["_self", "rdt-available"] == 0
    assert len(daemon.logged("mount -t resctrl resctrl /sys/fs/resctrl")) == 1
    remount()
    assert daemon.until(covered("a"))["_self", "rdt-available"] == 1
    assert unmount(None) or unmount(daemon.fresh())  # a read may have had it open
    read = daemon.fresh()[0]
    assert (read["_self", "rdt-available"], monitored(read)) == (0, set())
    remount()
    daemon.until(covered("a"))
    assert_no_spike(daemon.reads, "a")


def test_what_a_killed_instance_left_is_removed(cgroups, collectd):
    cgroups.start("a", "spin", cpu=1)
    doomed = cgroups.start("b", "threads", 0).ready()
    killed = collectd(rdt(cgroups.block()))
    killed.until(covered("a", "b"))
    killed.process.kill()
    killed.process.wait()
    doomed.end()
    cgroups.remove("b")
    assert len(resctrl.ours(killed.pid)) == 2

    heir = collectd(rdt(cgroups.block()))
    heir.until(covered("a"))
    assert resctrl.ours() == resctrl.ours(heir.pid)
    assert cgperf("cleanup").stdout == ""
    heir.process.kill()
    heir.process.wait()
    assert cgperf("cleanup").stdout == "resctrl groups removed: 1\n"


def test_it_is_removed_by_one_that_only_reads_too(cgroups, collectd):
    cgroups.start("a", "spin", cpu=1)
    killed = collectd(rdt(cgroups.block()))
    killed.until(covered("a"))
    killed.process.kill()
    killed.process.wait()
    collectd(rdt("MaxRMIDs 0", cgroups.block())).fresh()
    assert not resctrl.ours()


@pytest.mark.on("host")
def test_skip_idle_goes_by_the_counters_where_there_is_no_bandwidth(
    cgroups, stepped, tmp_path
):
    worker = cgroups.start("a", "faults", 1000).ready()
    host = HostRoot(tmp_path / "host", cgroups.dir)
    with open(host.path / "proc/self/mountinfo", "a") as mounts:
        mounts.write("2 0 0:2 / /sys/fs/resctrl rw - resctrl x rw\n")
    for file, text in {
        "info/L3_MON/num_rmids": 32,
        "info/L3_MON/mon_features": "llc_occupancy",
        "tasks": worker.pid,
        "mon_data/mon_L3_00/llc_occupancy": 4096,
        "mon_groups/runc/tasks": worker.pid,
        "mon_groups/runc/mon_data/mon_L3_00/llc_occupancy": 4096,
    }.items():
        host.write(f"sys/fs/resctrl/{file}", f"{text}\n")
    options = (
        f'{host.option}SkipIdle true\nMaxRMIDs 0\n<Cgroups>\nMatch "/a"\n</Cgroups>'
    )

    alone = stepped(f'Collect "rdt"\n{options}')
    alone.until(lambda read: ("a", "rdt-llc_occupancy") in read)
    assert all(read["a", "rdt-llc_occupancy"] == 4096 for read in alone.fresh(3))

    daemon = stepped(rdt(options))
    daemon.fresh(12)
    mark = daemon.mark()
    worker.step()
    worker.wait_until_asleep()
    assert any(("a", "rdt-llc_occupancy") in read for read in daemon.since(mark))
    assert not daemon.fresh(3)[-1].targets()


def test_other_instances_take_nothing_from_the_daemon(cgroups, collectd, tmp_path):
    cgroups.start("a", "spin", cpu=1)
    config = rdt(cgroups.block())
    daemon = collectd(config)
    daemon.until(covered("a"))
    mark, before = daemon.mark(), resctrl.ours()

    assert preflight(tmp_path, config).returncode == 0
    assert "GiB" in cgperf("top", "--count", 1, "--interval", 0.5).stdout
    stat = json.loads(cgperf("stat", "--json", "--seconds", 1, "a").stdout)
    assert stat["targets"][0]["values"]["rdt-coverage"] == 100
    second = collectd(config)
    assert second.until(covered("a"))["_self", "plugin-rmids"] == 0
    second.stop()

    assert resctrl.ours() == before
    assert all(map(covered("a"), daemon.since(mark)))


class World:
    """Random changes, and what they should leave behind."""

    CGROUPS = ("p", "p/a", "p/b", "p/b/deep", "q", "q/a", "r", "out/side")

    def __init__(self, cgroups, seed):
        self.cgroups, self.random = cgroups, random.Random(seed)
        self.classes = {"/": resctrl.ROOT} | {
            n: resctrl.make(n) for n in ("gold", "tin")
        }
        self.spinners = [cgroups.start("r", "spin", cpu=cpu) for cpu in (1, 2)]
        self.home = dict.fromkeys(self.spinners, "r")
        self.klass = dict.fromkeys(self.spinners, "/")
        self.foreign = {}  # process -> the other tool's group
        self.serial = 0

    def step(self):
        process = self.random.choice(list(self.home))
        cgroup = self.random.choice(self.CGROUPS)
        action = self.random.choice(
            [
                "start",
                "end",
                "thread",
                "move",
                "move",
                "class",
                "claim",
                "free",
                "rmdir",
            ]
        )
        if action == "start" and len(self.home) < 9:
            process = self.cgroups.start(cgroup, "threads", 1).ready()
            self.home[process], self.klass[process] = cgroup, "/"
        elif action == "end" and process not in self.spinners:
            self.release(process)
            process.end()
            del self.home[process]
        elif action == "thread" and process not in self.spinners:
            process.step()
        elif action == "move":
            self.cgroups.move(process, cgroup)
            self.home[process] = cgroup
        elif action == "class":
            self.release(process)
            self.klass[process] = self.random.choice(list(self.classes))
            resctrl.put(self.classes[self.klass[process]], process.tids())
        elif (
            action == "claim" and process not in self.foreign and len(self.foreign) < 3
        ):
            self.serial += 1
            prefix = self.klass[process].strip("/") or "."
            self.foreign[process] = resctrl.make(f"{prefix}/mon_groups/f{self.serial}")
            with resctrl.locked():
                resctrl.put(self.foreign[process], process.tids())
        elif action == "free":
            self.release(process)
        elif action == "rmdir" and (self.cgroups.dir / cgroup).exists():
            if not any(
                f"{home}/".startswith(f"{cgroup}/") for home in self.home.values()
            ):
                self.cgroups.remove(cgroup)

    def release(self, process):
        if process in self.foreign:
            self.foreign.pop(process).rmdir()

    def targets_of(self, process):
        parts = self.home[process].split("/")
        return set() if parts[0] == "out" else set(parts[:2])

    def check(self, daemon):
        targets = set().union(*map(self.targets_of, self.home))
        daemon.fresh()
        daemon.until(covered(*targets), "the world to settle")
        read = daemon.fresh()[0]
        for process in self.home:
            places = {resctrl.place_of(tid) for tid in process.tids()}
            assert {klass for klass, _ in places} == {self.klass[process]}
            if process in self.foreign:
                assert resctrl.tasks(self.foreign[process]) == process.tids()
            elif not self.targets_of(process):
                assert {group for _, group in places} == {""}
        for target in targets:
            busy = any(target in self.targets_of(each) for each in self.spinners)
            cpus = read[target, "os-cpus"]
            assert (cpus > 0) == busy, target
            assert read[target, "rdt-bandwidth"] == approx(
                cpus * BYTES_PER_SECOND, rel=0.15
            ), target
        assert all(map(resctrl.tasks, resctrl.ours()))


def test_random_changes(cgroups, collectd):
    world = World(cgroups, seed=int(os.environ.get("CGPERF_SEED", 1)))
    ignore = f'Ignore "{cgroups.path}/out" "{cgroups.path}/out/*"'
    blocks = cgroups.block("*", more=ignore), cgroups.block("*/*", "%{2}", ignore)
    daemon = collectd(rdt(*blocks), interval=0.4)
    for _ in range(25):
        for _ in range(12):
            world.step()
        world.check(daemon)
    assert not any(read["_self", "plugin-errors"] for read in daemon.reads)
