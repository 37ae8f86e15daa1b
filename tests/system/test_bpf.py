"""What only the bpf engine does, and what happens where it cannot work."""

import ctypes
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND, SOURCE, WORKLOAD, wait_for
from harness.collectd import Collectd, counted, preflight, total, write_config
from harness.host_root import HostRoot
from harness.steal import undisturbed
from pytest import approx

pytestmark = pytest.mark.on("host", "wide", "debian")

BPF = 'Engine "bpf"\nCollect "os"\n'


def jobs(cgroups, count, pages):
    command = [WORKLOAD, "-c", "1", "jobs", cgroups.make("queue"), count, pages]
    subprocess.run(list(map(str, command)), check=True)


def test_auto_prefers_it(collectd):
    assert collectd('Collect "os"').logged("with the bpf engine")


def test_jobs_that_live_between_two_reads(cgroups, stepped):
    blocks = (
        cgroups.block(),
        cgroups.block("queue/*"),
        cgroups.block("queue/*", "merged"),
    )
    daemon = stepped(BPF + "".join(blocks))
    mark = daemon.mark()
    jobs(cgroups, 10, 10000)
    daemon.until(lambda read: read.targets() == {"queue"})
    reads = daemon.reads[mark:]
    for target, count in ("queue", 10), ("merged", 10), ("job-0", 1), ("job-9", 1):
        assert counted(reads, target, "os-page_faults") == approx(
            count * 10000, rel=0.01
        )


@pytest.mark.on("host")
@pytest.mark.timed
def test_more_busy_cgroups_than_a_table_has_rows(cgroups, collectd):
    cgroups.make("queue")
    # The count itself: a rate times csv's milliseconds is off by more than a job.
    exact = (
        '<Group "g">\nEvent "cpu-time"\nEvent "faults"\nGauge "count" "faults"\n'
        '</Group>\nCollect "g"\n'
    )
    daemon = collectd(BPF + exact + cgroups.block(), interval=10)
    mark = daemon.mark()
    jobs(cgroups, 9000, 100)
    reads = daemon.since(mark)
    assert 9000 * 100 <= sum(read["queue", "g-count"] for read in reads) < 9000 * 120
    assert not any(read["_self", "plugin-errors"] for read in reads)


@pytest.mark.on("host")
@pytest.mark.parametrize(
    ("overflow", "message"), [("table", "table filled up"), ("news", "came and went")]
)
@pytest.mark.timed
def test_a_loss_is_counted_and_withheld(cgroups, collectd, overflow, message):
    worker = cgroups.start("a", "faults", 20000).ready()
    daemon = collectd(BPF + cgroups.block("a", "a") + cgroups.block("new", "new"))
    daemon.fresh()
    daemon.process.send_signal(signal.SIGSTOP)
    mark = daemon.mark()
    if overflow == "table":
        jobs(cgroups, 8300, 1)
    else:
        for _ in range(3000):
            cgroups.make("x" * 250).rmdir()
    cgroups.make("new")
    daemon.process.send_signal(signal.SIGCONT)
    daemon.until(lambda read: read.targets() == {"a", "new"})

    (lost,) = [read for read in daemon.reads[mark:] if read["_self", "plugin-errors"]]
    assert not lost.targets()
    assert lost["_self", "os-withheld"] >= 1
    assert len(daemon.logged(message)) == 1
    mark = daemon.mark()
    worker.step()
    assert total(daemon.since(mark), "a", "os-page_faults") == approx(20000, rel=0.01)


@pytest.mark.parametrize("mover", ["itself", "another"])
@pytest.mark.timed
def test_a_task_that_is_moved_while_it_runs(cgroups, collectd, mover):
    """It starts in the root, so that not even waking it is a cgroup switch."""
    target = cgroups.make("new")
    hop = ["hop", target, 700] if mover == "itself" else ["spin"]
    task = cgroups.start("old", *hop, cpu=1)
    (task.ready if mover == "itself" else task.pause)()
    (cgroups.mount / "cgroup.procs").write_text(str(task.pid))
    daemon = collectd(BPF + cgroups.block(), interval=3)
    mark = daemon.mark()
    with undisturbed():
        if mover == "itself":
            task.step()
        else:
            task.resume()
            wait_for(lambda: task.cpu_seconds() > 0.7, "CPU time in the root")
            cgroups.move(task, "new")
            wait_for(lambda: task.cpu_seconds() > 1.4, "CPU time in the new cgroup")
            task.pause()
    # cpu.stat itself is a tick coarse about a move.
    assert total(daemon.since(mark), "new", "os-cpus") == approx(
        cgroups.usage_seconds("new"), abs=0.1
    )


@pytest.mark.on("wide")
def test_a_move_that_takes_the_task_off_its_cpu(cgroups, collectd):
    """That switch comes before the kernel tells of the move."""
    for folder in cgroups.mount, cgroups.dir:
        (folder / "cgroup.subtree_control").write_text("+cpuset")
    for name, cpu in ("old", "3"), ("new", "2"):
        (cgroups.make(name) / "cpuset.cpus").write_text(cpu)
    task = cgroups.start("old", "spin")
    task.pause()
    daemon = collectd(BPF + cgroups.block(), interval=3)
    mark, before = daemon.mark(), task.cpu_seconds()
    task.resume()
    wait_for(lambda: task.cpu_seconds() > before + 0.5, "CPU time")
    cgroups.move(task, "new")
    task.pause()
    reads = daemon.since(mark)
    assert not any(read["_self", "plugin-switches_missed"] for read in reads)
    assert total(reads, "new", "os-cpus") == approx(
        cgroups.usage_seconds("new"), abs=0.1
    )


@pytest.mark.on("host")
def test_os_and_sched_open_no_perf_event(cgroups, tmp_path):
    cgroups.start("a", "touch")
    command = ["strace", "-f", "-o", tmp_path / "trace", COMMAND, "stat"]
    command += ["--collect", "os,sched", "--seconds", "0.1", cgroups.path]
    assert "os-cpus_system" in subprocess.check_output(command, text=True)
    calls = (tmp_path / "trace").read_text()
    assert "bpf(" in calls and "perf_event_open" not in calls


@pytest.mark.on("host", "debian")
def test_a_perf_count_is_right_unless_a_skipped_switch_withholds_it(cgroups, stepped):
    worker = cgroups.start("a", "faults", 20000).ready()
    group = '<Group "g">\nEvent "minor-faults"\n</Group>\nCollect "g"\n'
    daemon = stepped(BPF + group + cgroups.block())

    def is_sent():
        worker.step()
        worker.wait_until_asleep()
        read = daemon.read()
        if ("a", "g-minor_faults") not in read:
            assert read["_self", "plugin-switches_missed"] > 0
            return False
        assert read["a", "g-minor_faults"] == approx(20000, rel=0.02)
        return True

    wait_for(is_sent, "a count")


@pytest.mark.on("host")
@pytest.mark.timed
def test_a_failed_flush_gives_no_spike_afterwards(cgroups, tmp_path):
    cgroups.start("a", "spin", cpu=1)
    config = write_config(tmp_path, BPF + cgroups.block(), 0.3, counted=True)

    def run(fault):
        with Collectd(config, ["env", f"CGPERF_FAULT={fault}"]) as daemon:
            daemon.started().fresh(5)
        return daemon

    places = re.findall(r"place (\w+) (\d+) bpf_prog_test_run", "".join(run("0 1").log))
    place, _ = max(places, key=lambda found: int(found[1]))
    daemon = run(f"{place} {2 * os.cpu_count() + 2}")  # CPU 1 in the third read
    assert sum(read["_self", "plugin-errors"] for read in daemon.reads) == 1
    assert [bool(read.targets()) for read in daemon.reads[1:5]] == [1, 0, 0, 1]


def bpf_objects(pid, kind):
    infos = (path.read_text() for path in Path(f"/proc/{pid}/fdinfo").glob("1???"))
    return {found for info in infos for found in re.findall(rf"{kind}:\s+(\d+)", info)}


def program_exists(number):
    """bpf(BPF_PROG_GET_FD_BY_ID)"""
    request = ctypes.create_string_buffer(int(number).to_bytes(4, "little"), 16)
    call = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
    fd = ctypes.CDLL(None).syscall(call, 13, request, 16)
    if fd >= 0:
        os.close(fd)
    return fd >= 0


def test_nothing_stays_after_sigkill(collectd, cgroups, tmp_path):
    daemon = collectd(HostRoot(tmp_path / "host", cgroups.dir).option + BPF)
    programs = bpf_objects(daemon.pid, "prog_id")
    assert len(programs) == 7
    assert all(map(program_exists, programs))
    daemon.process.kill()
    daemon.process.wait()
    wait_for(lambda: not any(map(program_exists, programs)), "the programs to go")


@pytest.mark.on("host")
def test_descriptors_do_not_depend_on_the_cgroups(cgroups, stepped):
    daemon = stepped(BPF + cgroups.block())
    before = daemon.fresh()[0]["_self", "plugin-descriptors"]
    cgroups.make(*map(str, range(200)))
    read = daemon.until(lambda read: len(read.targets()) == 200)
    assert read["_self", "plugin-descriptors"] == before


def falls_back(cgroups, collectd, tmp_path, why, wrapper=()):
    cgroups.start("a", "touch")
    daemon = collectd('Collect "os"\n' + cgroups.block(), wrapper=wrapper)
    assert daemon.fresh()[0]["a", "os-page_faults"] > 0
    (line,) = daemon.logged("using the fd engine")
    assert why in line

    forced = preflight(tmp_path, BPF, wrapper=wrapper)
    assert forced.returncode == 1
    assert f"the bpf engine cannot work: {why}" in forced.stdout


@pytest.mark.on("v1")
def test_on_cgroup_v1(cgroups, collectd, tmp_path):
    falls_back(cgroups, collectd, tmp_path, "perf_event is on cgroup v1")


@pytest.mark.on("v1")
def test_with_cgroup_v2_beside_a_v1_perf_event(cgroups, collectd, tmp_path):
    subprocess.run(["mount", "-m", "-t", "cgroup2", "x", tmp_path / "v2"], check=True)
    try:
        falls_back(cgroups, collectd, tmp_path, "perf_event is on cgroup v1")
    finally:
        subprocess.run(["umount", tmp_path / "v2"], check=True)


@pytest.mark.on("wide")
def test_without_the_privilege(cgroups, collectd, tmp_path):
    wrapper = ["setpriv", "--bounding-set=-bpf,-sys_admin"]
    falls_back(cgroups, collectd, tmp_path, "not allowed to load BPF", wrapper)


@pytest.mark.on("wide")
def test_on_a_kernel_without_btf(cgroups, collectd, tmp_path):
    hide = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", hide, "sh"]
    falls_back(cgroups, collectd, tmp_path, "the kernel refuses", wrapper)


@pytest.mark.slow
@pytest.mark.on("host")
def test_built_without_bpf(cgroups, collectd, tmp_path, monkeypatch):
    build = tmp_path / "build"
    build.mkdir()
    configure = [SOURCE / "configure", "--without-bpf", "--enable-werror", "CFLAGS=-O0"]
    for command in [*configure, "CLANG=false"], ["make", "-j2"]:
        subprocess.run(command, cwd=build, check=True, stdout=subprocess.DEVNULL)
    monkeypatch.setattr("harness.collectd.PLUGIN_DIR", build / ".libs")
    falls_back(cgroups, collectd, tmp_path, "cgperf was built --without-bpf")
