"""The memory that a target has used since the last read."""

import sys
from subprocess import PIPE

import pytest
from harness import cgperf
from harness.cgroups import Workload
from pytest import approx

MIB = 1 << 20

# On each line of input, a thread touches so many MiB of its 256.
TOUCHER = """
import ctypes, mmap, sys, threading
memory = mmap.mmap(-1, 256 << 20, mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_NOHUGEPAGE)
def serve():
    for line in sys.stdin:
        memory[: int(line) << 20 : 4096] = bytes(int(line) << 8)
        print("ready", flush=True)
threading.Thread(target=serve).start()
if sys.argv[1] == "ends":
    ctypes.CDLL(None).pthread_exit(None)
"""


def toucher(cgroups, name, first_thread="stays"):
    task = Workload(
        [sys.executable, "-c", TOUCHER, first_thread], stdin=PIPE, stdout=PIPE
    )
    cgroups.workloads.append(task)
    cgroups.move(task, name)
    return task


def touch(task, mebibytes):
    task.stdin.write(b"%d" % mebibytes)
    task.step()


def next_value(daemon, target):
    """A walk that outlasts its read is reported by a later one."""
    label = target, "referenced-bytes"
    return daemon.until(lambda read: read.get(label))[label]


@pytest.mark.timed
@pytest.mark.parametrize("first_thread", ["stays", "ends"])
def test_only_what_was_touched_counts(cgroups, stepped, engine, first_thread):
    task = toucher(cgroups, "a/below", first_thread)
    touch(task, 256)
    daemon = stepped(
        f'Engine "{engine}"\nCollect "os" "referenced"\n' + cgroups.block()
    )
    daemon.until(lambda read: read.get(("a", "referenced-bytes")) == 0)
    for size in 192, 96:
        touch(task, size)
        assert next_value(daemon, "a") == approx(size * MIB, abs=12 * MIB)


@pytest.mark.timed
def test_what_ended_processes_touched_is_not_sent_as_0(cgroups, stepped):
    task = toucher(cgroups, "a")
    touch(task, 1)
    daemon = stepped('Collect "os" "referenced"\n' + cgroups.block())
    daemon.until(lambda read: read.get(("a", "referenced-bytes")) == 0)
    touch(task, 64)
    task.end()
    assert ("a", "referenced-bytes") not in daemon.read()


def test_a_threaded_cgroup_has_no_memory_of_its_own(cgroups):
    (cgroups.make("a/threads") / "cgroup.type").write_text("threaded")
    touch(toucher(cgroups, "a/threads"), 1)
    options = "stat", "--seconds", 0.1, "--collect", "os,referenced"
    result = cgperf(*options, f"{cgroups.path}/a/threads")
    assert "referenced-bytes" not in result.stdout
    assert "a threaded cgroup" in result.stderr
    assert "referenced-bytes" in cgperf(*options, f"{cgroups.path}/a").stdout
