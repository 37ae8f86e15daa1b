"""Selection, limits, and being a good guest in collectd."""

import fcntl
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import cgperf, has_pmu, has_resctrl, servers, wait_for
from harness.collectd import total
from harness.host_root import HostRoot
from harness.notifications import unixsock
from pytest import approx

OS = 'Collect "os"\n'
OS_IDLE = {
    "os-context_switches": 0,
    "os-cpu_migrations": 0,
    "os-page_faults": 0,
    "os-cpus": 0,
    "os-cpus_system": 0,
}


def perf_descriptors(pid):
    links = {int(fd.name): fd for fd in Path(f"/proc/{pid}/fd").iterdir()}
    return [n for n, fd in links.items() if "perf_event" in os.path.realpath(fd)]


def many(cgroups, count):
    cgroups.make(*map(str, range(count)))


def test_loadplugin_alone_is_useful(cgroups, stepped):
    worker = cgroups.start("cgperf-test.service", "faults", 20000).ready()
    daemon = stepped("")
    daemon.fresh(2)
    worker.step()
    read = daemon.read()
    assert read["service-cgperf-test", "os-page_faults"] == approx(20000, rel=0.01)
    assert read["_self", "plugin-errors"] == 0
    assert read["_self", "os-available"] == 1
    assert read["_self", "core-available"] == has_pmu()
    assert read["_self", "rdt-available"] == has_resctrl()
    assert len(
        daemon.logged("core, cache are not collected: this host has no PMU")
    ) == (not has_pmu())
    assert len(daemon.logged("rdt is not collected")) == (not has_resctrl())
    assert not daemon.logged("selects nothing")


def test_a_block_that_selects_nothing_is_mentioned_once(cgroups, stepped):
    cgroups.make("a")
    daemon = stepped(OS + cgroups.block() + cgroups.block("none/*"))
    daemon.fresh(2)
    (line,) = daemon.logged("selects nothing")
    assert f"block 2 (Match {cgroups.path}/none/*)" in line


def test_blocks_of_one_name_unite_their_groups_and_values(cgroups, stepped):
    cgroups.make("a", "b")
    daemon = stepped(
        '<Group "g">\nEvent "minor-faults"\nEvent "major-faults"\n</Group>\n'
        + cgroups.block("a", "both", 'Collect "os"\nSend "os-cpu*"')
        + cgroups.block("b", "both", 'Collect "g"\nSend "*-minor_faults"')
    )
    of_a = {"os-cpus", "os-cpus_system", "os-cpu_migrations"}
    assert set(daemon.fresh()[0].of("both")) == of_a | {"g-minor_faults"}
    cgroups.remove("b")
    daemon.until(lambda read: set(read.of("both")) == of_a)


def test_skip_idle_sends_zeros_once(cgroups, stepped, engine):
    worker = cgroups.start("a", "faults", 1000).ready()
    daemon = stepped(f'{OS}Engine "{engine}"\nSkipIdle true\n{cgroups.block()}')
    for _ in range(2):
        worker.step()
        worker.wait_until_asleep()
        assert daemon.read()["a", "os-cpus"] > 0
        assert [daemon.read().of("a") for _ in range(3)] == [OS_IDLE, {}, {}]


def test_max_targets(cgroups, stepped):
    cgroups.make("late/a", "late/b", "early/z")
    daemon = stepped(
        f"{OS}MaxTargets 2\n" + cgroups.block("early/*") + cgroups.block("late/*")
    )
    assert daemon.fresh()[0].targets() == {"z", "a"}

    cgroups.make("early/y")
    read = daemon.fresh()[0]
    assert read.targets() == {"z", "a"}
    assert (
        read["_self", "plugin-targets"],
        read["_self", "plugin-targets_dropped"],
    ) == (2, 2)

    cgroups.remove("late/a")
    daemon.until(lambda read: read.targets() == {"z", "y"})
    assert len(daemon.logged("MaxTargets is 2")) == 1


def test_descriptors_are_high_and_closed_on_exec(cgroups, stepped, engine):
    many(cgroups, 20)
    daemon = stepped(
        f'{OS}Collect "g"\n<Group "g">\nEvent "minor-faults"\n</Group>\n'
        f'Engine "{engine}"\n{cgroups.block()}',
        wrapper=["prlimit", "--nofile=1024:"],
    )
    count = daemon.fresh()[0]["_self", "plugin-descriptors"]
    descriptors = perf_descriptors(daemon.pid)
    assert len(descriptors) == os.cpu_count() * (100 if engine == "fd" else 1)
    assert min(descriptors) >= 1024
    for fd in descriptors:
        info = Path(f"/proc/{daemon.pid}/fdinfo/{fd}").read_text()
        assert int(re.search(r"flags:\s+(\d+)", info)[1], 8) & os.O_CLOEXEC
    soft, _ = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    assert 1024 + count <= soft <= 1024 + count + 64


@pytest.mark.parametrize("base", [0, 1024])
def test_running_out_of_descriptors(cgroups, collectd, base):
    each = 4 * os.cpu_count()
    limit = base + 10 * each + 16 if base else 1024
    port = servers.free_ports(1)[0]
    many(cgroups, 200)
    daemon = collectd(
        f'{OS}Engine "fd"\n{cgroups.block()}',
        wrapper=["prlimit", f"--nofile={limit}"],
        more=prometheus(port) + "LoadPlugin load\n",
    )
    read = daemon.fresh()[0]
    measured = read.targets()
    assert 0 < len(measured) == read["_self", "plugin-targets"] < 200
    assert read["_self", "plugin-targets_dropped"] == 200 - len(measured)
    assert all(read.of(target) == OS_IDLE for target in measured)
    wait_for_metric(port, b"collectd_load_shortterm")
    assert len(daemon.logged("out of descriptors")) == 1

    cgroups.remove(min(measured))
    daemon.until(
        lambda read: read.targets() - measured, "another to get its descriptors"
    )


def test_a_quiet_tree_costs_no_walk_and_no_open(cgroups, stepped, engine, tmp_path):
    cgroups.start("a/b", "touch")
    cgroups.make("idle")
    blocks = cgroups.block() + cgroups.block("*/*", "%{2}")
    daemon = stepped(f'{OS}Engine "{engine}"\n{blocks}')
    calls = daemon.system_calls(2, tmp_path / "trace")
    assert any("online" in call for call in calls)
    assert not [c for c in calls if "perf_event_open" in c or "getdents" in c]
    # Only fd opens anything: the CPU time of the host, of the cgroups at its top,
    # and of those that ran.
    opened = {found for c in calls for found in re.findall(r'openat.*"(.*)"', c)}
    ran = {f"{cgroups.path[1:]}/a", f"{cgroups.path[1:]}/a/b", "cpu.stat", "proc/stat"}
    ran |= {folder.name for folder in cgroups.mount.iterdir() if folder.is_dir()}
    assert opened <= {"online"} | (ran if engine == "fd" else set())


def test_values_pass_both_filter_chains_and_the_cache(cgroups, stepped, tmp_path):
    def rule(match, target):
        return f'<Rule>\n<Match "regex">\n{match}\n</Match>\n{target}\n</Rule>\n'

    rename = '<Target "set">\nPluginInstance "new"\nMetaData "key" "x"\n</Target>'
    chains = (
        'LoadPlugin match_regex\nLoadPlugin target_set\nPostCacheChain "mine"\n'
        '<Chain "PreCache">\n'
        + rule('PluginInstance "^old$"', rename)
        + rule('PluginInstance "^uncached$"', 'Target "stop"')
        + '</Chain>\n<Chain "mine">\n'
        + rule('PluginInstance "^unwritten$"', 'Target "stop"')
        + 'Target "write"\n</Chain>\n'
    )
    cgroups.make("old", "plain", "uncached", "unwritten")
    daemon = stepped(
        OS + cgroups.block(),
        more=chains + unixsock(tmp_path) + "Timeout 100000",
        hostname="a/b",
    )
    assert daemon.read().targets() == {"new", "plain"}
    with socket.socket(socket.AF_UNIX) as peer:
        wait_for(lambda: peer.connect_ex(str(tmp_path / "socket")) == 0, "unixsock")
        peer.sendall(b"LISTVAL\n")
        peer.shutdown(socket.SHUT_WR)
        cached = set(re.findall(r" a_b/cgperf-(\w+)/", peer.makefile().read()))
    assert cached - {"_host", "_other"} == {"_self", "new", "plain", "unwritten"}


def test_reads_wait_for_a_writer_that_stalls(cgroups, stepped, tmp_path):
    host = HostRoot(tmp_path / "host", cgroups.dir)
    many(cgroups, 500)  # their values do not fit into the pipe
    daemon = stepped(host.option + OS + '<Cgroups>\nMatch "/*"\n</Cgroups>')
    roster = host.path / "run/cgperf/targets.json"
    with daemon.stalled():
        for i in range(5):
            cgroups.make(f"new{i}")
            daemon.move_clock(10)
            wait_for(lambda i=i: f"new{i}" in roster.read_text(), "another read")
    wait_for(lambda: len(daemon.reads) == 6, "the reads that waited")
    assert [len(read.targets()) for read in daemon.reads[1:]] == [*range(501, 506)]
    assert len(daemon.logged("values are sent late")) == 1


def prometheus(port):
    return (
        "LoadPlugin write_prometheus\n<Plugin write_prometheus>\n"
        f'Host "127.0.0.1"\nPort "{port}"\n</Plugin>\n'
    )


def wait_for_metric(port, name):
    wait_for(lambda: name in servers.get(port, "/metrics"), name.decode())


def test_prometheus_answers_beside_5000_descriptors(cgroups, collectd):
    port = servers.free_ports(1)[0]
    many(cgroups, 5000 // (4 * os.cpu_count()) + 1)
    daemon = collectd(
        f'{OS}Engine "fd"\n' + cgroups.block(more='Send "os-cpus"'),
        wrapper=["prlimit", "--nofile=1024:"],
        more=prometheus(port),
    )
    daemon.fresh()
    assert len(perf_descriptors(daemon.pid)) > 5000
    wait_for_metric(port, b'collectd_cgperf_gauge{cgperf="0",type="os-cpus"')


@pytest.mark.timed
def test_sigterm_does_not_wait_for_the_sender(cgroups, collectd):
    """Sending 20,000 values takes 8 s, and the end must not wait for that."""
    many(cgroups, 5000)
    daemon = collectd(f"{OS}MaxTargets 5000\n{cgroups.block()}", interval=10)
    wait_for(lambda: "os-cpus" in daemon.types, "the sender to begin")
    start = time.monotonic()
    daemon.process.terminate()
    assert daemon.process.wait() == 0
    assert time.monotonic() - start < 1
    assert len(daemon.reads) == 1


def test_changes_missed_in_a_full_queue_are_found(cgroups, stepped):
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    cgroups.make("gone")
    daemon = stepped(f'{OS}Engine "fd"\n' + cgroups.block("*", "%{base}"))
    daemon.process.send_signal(signal.SIGSTOP)
    for _ in range(queue // 2 + 1):
        cgroups.make("churn").rmdir()
    cgroups.make("new")
    cgroups.remove("gone")
    daemon.process.send_signal(signal.SIGCONT)
    daemon.until(lambda read: read.targets() == {"new"})


def watches(pid):
    script = f"cat /proc/{pid}/fdinfo/* 2>/dev/null || true"
    return subprocess.check_output(script, shell=True).count(b"inotify wd")


@pytest.mark.on("guest")
def test_without_inotify_watches_the_tree_is_listed(cgroups, collectd):
    limit = Path("/proc/sys/fs/inotify/max_user_watches")
    before = limit.read_text()
    others = watches("[0-9]*")
    cgroups.make(*(f"old{i}" for i in range(others + 2)))
    limit.write_text(str(2 * (others + 2)))
    try:
        cgroups.make("old0/a", "old0/b", f"old{others + 1}/a")
        blocks = cgroups.block("old*/new") + cgroups.block("old*/*", "all")
        daemon = collectd(f'{OS}Engine "fd"\n{blocks}')
        assert daemon.fresh()[0].targets() == {"all"}
        cgroups.make(*(f"old{i}/new" for i in range(others + 2)))
        daemon.until(lambda read: len(read.targets()) == 1 + others + 2)
        assert watches(daemon.pid) == others + 2
        assert not any(read["_self", "plugin-targets_dropped"] for read in daemon.reads)
    finally:
        limit.write_text(before)
    assert len(daemon.logged("max_user_watches")) == 1


@pytest.mark.parametrize("made", ["before", "after"])
@pytest.mark.slow
def test_a_bottomless_chain_costs_only_its_own_values(cgroups, collectd, engine, made):
    digger = cgroups.start("pit", "faults", 20000).ready()
    bystander = cgroups.start("bystander", "faults", 20000).ready()
    config = f'{OS}Engine "{engine}"\n{cgroups.block()}'
    daemon = collectd(config) if made == "after" else None
    cgroups.bury(digger, "pit", ["\x1b" * 200] * 1000)
    daemon = daemon or collectd(config)
    daemon.fresh()

    mark = daemon.mark()
    digger.step()
    bystander.step()
    reads = daemon.since(mark)
    assert total(reads, "bystander", "os-page_faults") == approx(20000, rel=0.01)
    if engine == "fd":
        assert total(reads, "pit", "os-page_faults") == approx(20000, rel=0.01)
    else:
        assert any(read["_self", "os-withheld"] == 1 for read in reads)
    (line,) = daemon.logged("is too deep")
    assert "\x1b" not in line


def test_a_readers_lock_keeps_no_daemon_from_publishing(cgroups, collectd, tmp_path):
    host = HostRoot(tmp_path / "host", cgroups.dir)
    cgroups.make("a")
    killed = collectd(f'{host.option}{OS}<Cgroups>\nMatch "/*"\nName "old"\n</Cgroups>')
    killed.process.kill()
    killed.process.wait()
    with open(host.path / "run/cgperf/lock") as lock:
        fcntl.lockf(lock, fcntl.LOCK_SH)
        assert "old" not in cgperf("targets", "--host-root", host.path).stdout
        collectd(f'{host.option}{OS}<Cgroups>\nMatch "/*"\nName "new"\n</Cgroups>')
        assert "new" in cgperf("targets", "--host-root", host.path).stdout


def test_a_daemon_whose_list_is_removed_makes_it_again(cgroups, collectd, tmp_path):
    host = HostRoot(tmp_path / "host", cgroups.dir)
    collectd(f'{host.option}{OS}<Cgroups>\nMatch "/*"\nName "own"\n</Cgroups>')
    shutil.rmtree(host.path / "run/cgperf")
    cgroups.make("a")
    wait_for(
        lambda: "own" in cgperf("targets", "--host-root", host.path).stdout, "the list"
    )


@pytest.mark.on("v1")
def test_a_renamed_cgroup(cgroups, collectd):
    worker = cgroups.start("old", "faults", 20000).ready()
    daemon = collectd(OS + cgroups.block())
    (cgroups.dir / "old").rename(cgroups.dir / "new")
    daemon.until(lambda read: read.targets() == {"new"})
    mark = daemon.mark()
    worker.step()
    assert total(daemon.since(mark), "new", "os-page_faults") == approx(20000, rel=0.01)


@pytest.mark.on("guest")
@pytest.mark.parametrize("length", [300, 4095])
def test_names_beyond_name_max(cgroups, collectd, engine, length):
    """cgroupfs takes them, and these two differ only in their last byte."""
    workers = [cgroups.start("top", "faults", 5000).ready() for _ in "ab"]
    cgroups.start("other", "spin")
    config = f'Collect "os" "rdt"\nEngine "{engine}"\n{cgroups.block()}'
    before = collectd(config)
    for worker, last in zip(workers, "ab", strict=True):
        cgroups.bury(worker, "top", ["x" * (length - 1) + last])
    before.fresh()
    marks = {daemon: daemon.mark() for daemon in (collectd(config), before)}
    for worker in workers:
        worker.step()
    for daemon, mark in marks.items():
        faults = total(daemon.since(mark), "top", "os-page_faults")
        assert faults == approx(10000, rel=0.01)
    assert before.fresh(2)[-1]["other", "rdt-bandwidth"] > 0


@pytest.mark.timed
def test_a_frozen_daemon_resumes_without_a_sliver_of_an_interval(cgroups, collectd):
    spinner = cgroups.start("a", "spin")
    daemon = collectd(OS + cgroups.block())
    daemon.process.send_signal(signal.SIGSTOP)
    before = spinner.cpu_seconds()
    wait_for(lambda: spinner.cpu_seconds() > before + 1.5, "three intervals to pass")
    daemon.process.send_signal(signal.SIGCONT)
    daemon.fresh(2)
    assert min(read.seconds for read in daemon.reads[1:]) > 0.1
