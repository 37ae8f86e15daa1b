"""io, swap and major faults on real block devices, with Debian's kernel."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import COMMAND, wait_for
from harness.collectd import total
from pytest import approx

pytestmark = pytest.mark.on("debian")

MIB = 1 << 20
READ_THROUGH_MMAP = f"import mmap; mmap.mmap(0, 0, prot=mmap.PROT_READ)[:{2 * MIB}]"


def run(*command):
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def run_in(folder, script):
    """Runs a shell script in the cgroup with this folder."""
    run("sh", "-ec", f"echo $$ >{folder}/cgroup.procs; {script}")


@pytest.fixture(scope="module")
def disk():
    """A filesystem on the device mapper, on a RAM disk."""
    table = f"0 {run('blockdev', '--getsz', '/dev/ram0')} linear /dev/ram0 0"
    run("dmsetup", "create", "--noudevsync", "upper", "--table", table)
    run("mkfs.ext4", "-q", "-b4096", "-O", "^has_journal", "/dev/dm-0")
    run("mount", "-m", "/dev/dm-0", "/mnt/disk")
    return Path("/mnt/disk")


@pytest.fixture
def folder(cgroups):
    cgroups.control("memory", "a")
    return cgroups.control("io", "a")


def raw_bytes(folder, key):
    """The kernel's count for each device."""
    words = (folder / "io.stat").read_text().split()
    return [int(word.split("=")[1]) for word in words if word.startswith(key)]


def test_stacked_devices_count_once(cgroups, stepped, engine, disk, folder):
    daemon = stepped(f'Engine "{engine}"\nCollect "io"\n' + cgroups.block())
    dd = "dd bs=64k count=128 status=none"
    run_in(folder, f"{dd} if=/dev/zero of={disk}/direct oflag=direct")
    run_in(folder, f"{dd} if={disk}/direct of=/dev/null iflag=direct")
    values = daemon.read().of("a")
    (disk / "direct").unlink()
    assert sum(raw_bytes(folder, "wbytes")) >= 16 * MIB
    for label in "io-write_bytes", "io-read_bytes":
        assert values[label] == approx(8 * MIB, rel=0.01)
    assert values["io-writes"] == approx(128, abs=3)


def test_writeback_after_the_writer_has_ended(cgroups, stepped, disk, folder):
    # Among so many, it is not read just because its turn has come.
    for i in range(100):
        cgroups.make(f"idle{i}")
    daemon = stepped('Collect "io"\nSkipIdle true\n' + cgroups.block())
    mark = daemon.mark()
    run_in(folder, f"head -c {8 * MIB} /dev/zero >{disk}/cached")
    daemon.fresh(4)
    run("sync")
    reads = [read for read in daemon.since(mark) if "a" in read.targets()]
    (disk / "cached").unlink()
    assert total(reads, "a", "io-write_bytes") == approx(8 * MIB, rel=0.01)


def test_a_loop_device_and_its_file_count_once(cgroups, stepped, disk, folder):
    run_in(folder, f"fallocate -l {8 * MIB} {disk}/image")
    loop = run("losetup", "--find", "--show", disk / "image")
    run("sync")
    daemon = stepped('Collect "io"\n' + cgroups.block())
    mark = daemon.mark()
    run_in(
        folder, f"dd if=/dev/zero of={loop} bs=64k count=128 oflag=direct status=none"
    )
    daemon.read()
    run("sync")
    written = total(daemon.since(mark), "a", "io-write_bytes")
    run("losetup", "--detach", loop)
    (disk / "image").unlink()
    assert sum(raw_bytes(folder, "wbytes")) >= 24 * MIB
    assert written == approx(8 * MIB, rel=0.01)


def test_swap_and_major_faults_are_the_kernels(cgroups, stepped, folder):
    run("mkswap", "-q", "/dev/ram1")
    run("swapon", "/dev/ram1")
    daemon = stepped('Collect "memory"\n' + cgroups.block())
    held = Path("/dev/shm/held")
    run_in(folder, f"head -c {8 * MIB} /dev/urandom >{held}")
    (folder / "memory.max").write_text(str(4 * MIB))
    wait_for(lambda: int((folder / "memory.swap.current").read_text()) > MIB, "swap")
    (folder / "memory.max").write_text("max")
    run_in(folder, f"{sys.executable} -SIc '{READ_THROUGH_MMAP}' <{held}")
    values = daemon.read().of("a")
    stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
    assert values["memory-swap"] == int((folder / "memory.swap.current").read_text())
    assert values["memory-major_faults"] == int(stat["pgmajfault"])
    assert values["memory-major_faults"] > 32
    held.unlink()
    run("swapoff", "/dev/ram1")


def test_check_measures_io(cgroups, disk, folder):
    program = shutil.copy(COMMAND, disk)
    run("sync")
    output = subprocess.run(
        [program, "check", "--measure", "--json"], stdout=subprocess.PIPE, check=False
    )
    checks = json.loads(output.stdout)["checks"]
    assert [c["result"] for c in checks if c["name"] == "io-read_bytes"] == [
        "right"
    ] * 2
