"""Debian's own arm64 kernel and PMU driver, on the PMU that QEMU emulates."""

import itertools
import json
import os
import shutil
import subprocess

import pytest
from harness import SOURCE
from harness.collectd import PUTVAL
from harness.profiling import Stacks, build
from pytest import approx

pytestmark = pytest.mark.slow

GUEST = SOURCE / "tests/guest/arm64"
TURNS = 50_000_000

CONFIG = """
Hostname "test"
Interval 1
BaseDir "/tmp"
WriteThreads 1
PluginDir "/mnt"
LoadPlugin cgperf
<Plugin cgperf>
  Engine "{engine}"
  Collect "core" "named"
  <Group "named">
    Event "INST_RETIRED:u" "instructions"
  </Group>
  <Cgroups>
    Match "/loop"
  </Cgroups>
</Plugin>
PluginDir "/usr/lib/collectd"
LoadPlugin csv
<Plugin csv>
  DataDir "stderr"
</Plugin>
"""

SCRIPT = f"""
reads() {{ grep -c plugin-errors /tmp/log; }}
after() {{ until [ "$(reads)" -ge "$1" ]; do sleep 0.2; done; }}
mkdir /sys/fs/cgroup/loop
: >/tmp/log
collectd -f -C collectd.conf >>/tmp/log 2>&1 &
after 1
echo | ./workload -j /sys/fs/cgroup/loop loop {TURNS}
after $(($(reads) + 2))
kill $! && wait $! && cat /tmp/log
"""

RECORD = """
mkdir /sys/fs/cgroup/a
cp burn framed cgperf /tmp
/tmp/cgperf profile record --seconds 300 --frequency 999 -o cpu.folded /a &
clock=$!
/tmp/cgperf profile record --seconds 300 --event cycles --period 2000003 \\
    -o cycles.folded /a &
for pid in $clock $!; do
    until grep -q perf_event /proc/$pid/maps; do sleep 0.1; done
done
sh -c 'echo $$ >/sys/fs/cgroup/a/cgroup.procs
    for mode in "split 500" "calls 100" "signal 100" "kernel 100"; do
        echo | /tmp/burn $mode
    done
    for program in burn framed; do
        echo | sh -c "exec /tmp/$program jit 200 /tmp/perf-\\$\\$.map"
    done'
kill $clock $! && wait $clock && wait $!
"""


@pytest.fixture(scope="module")
def sysroot():
    cache = subprocess.check_output([GUEST / "build-root"], text=True).split()[-1]
    return f"{cache}/sysroot"


@pytest.fixture(scope="module")
def cross_build(tmp_path_factory, sysroot):
    folder = tmp_path_factory.mktemp("arm64")
    env = os.environ | {
        "CC": f"aarch64-linux-gnu-gcc --sysroot={sysroot}",
        # Ahead of the cross compiler's own, which may be of another glibc.
        "CPPFLAGS": f"-isystem {sysroot}/usr/include/aarch64-linux-gnu "
        f"-isystem {sysroot}/usr/include",
        "COLLECTD_INCLUDE": f"{sysroot}/usr/include/collectd",
        "BPF_CPPFLAGS": f"-idirafter {sysroot}/usr/include/aarch64-linux-gnu",
        "PKG_CONFIG_SYSROOT_DIR": sysroot,
        "PKG_CONFIG_LIBDIR": f"{sysroot}/usr/lib/aarch64-linux-gnu/pkgconfig",
    }
    configure = [SOURCE / "configure", "--host=aarch64-linux-gnu", "--enable-werror"]
    for command in configure, ["make", "-j2"]:
        subprocess.run(command, cwd=folder, env=env, check=True)
    return folder


@pytest.mark.parametrize("chosen", ["fd", "bpf"])
def test_a_loop_of_known_length(cross_build, tmp_path, chosen):
    for file in ".libs/cgperf.so", "tests/workload":
        shutil.copy(cross_build / file, tmp_path)
    (tmp_path / "collectd.conf").write_text(CONFIG.format(engine=chosen))
    # One CPU: in QEMU, a vCPU also counts what the other one runs.
    log = subprocess.check_output(
        [GUEST / "run", tmp_path, "sh", "-c", SCRIPT],
        env=os.environ | {"GUEST_CPUS": "1"},
        text=True,
    )
    rows = [match.groups() for match in map(PUTVAL.match, log.splitlines()) if match]
    times = sorted({float(row[3]) for row in rows})
    seconds = {end: end - start for start, end in itertools.pairwise(times)}
    for label in "core-instructions", "named-instructions":
        count = sum(
            float(row[4]) * seconds[float(row[3])] for row in rows if row[2] == label
        )
        assert count == approx(2 * TURNS, rel=0.01), log


def test_check_measures_the_loop_under_both_engines(cross_build, tmp_path):
    shutil.copy(cross_build / "cgperf", tmp_path)
    script = "./cgperf check --measure --json >report.json"
    subprocess.run(
        [GUEST / "run", tmp_path, "sh", "-c", script],
        env=os.environ | {"GUEST_CPUS": "1"},
        check=False,
    )
    checks = json.loads((tmp_path / "report.json").read_text())["checks"]
    loop = {
        c["engine"]: c["result"] for c in checks if c["name"] == "core-instructions"
    }
    assert loop == {"bpf": "right", "fd": "right"}


def test_unwinding(cross_build, sysroot, tmp_path):
    shutil.copy(cross_build / "cgperf", tmp_path)
    cc = f"aarch64-linux-gnu-gcc --sysroot={sysroot} -mbranch-protection=standard"
    build(tmp_path / "burn", "burn.c", cc=cc)
    build(tmp_path / "framed", "burn.c", "-fno-omit-frame-pointer", cc=cc)
    # A CPU that signs return addresses, by a method that is quick to emulate.
    guest = {"GUEST_CPUS": "1", "GUEST_CPU": "max,pauth-impdef=on,sve=off"}
    command = [GUEST / "run", tmp_path, "sh", "-c", RECORD]
    subprocess.run(command, env=os.environ | guest, check=True)

    for event in "cpu", "cycles":
        stacks = Stacks.parse((tmp_path / f"{event}.folded").read_text())
        assert stacks.under("split").share("seventy") == approx(0.7, abs=0.03)
        for part in "split", "calls", "handler", "read_zeros":
            assert stacks.under(part).share("burn;_start;.*;main;serve") >= 0.99, part
        assert stacks.under("calls;save_registers") and stacks.under("read;.*;vfs_read")
        assert stacks.under(".*@vdso").share(r"main;.*;\w*clock_gettime;.*@vdso") > 0.9
        assert stacks.under(r"interrupted;.*;\[signal\];handler;spin")
        # Past code without rules, the way on is known only by a frame pointer.
        assert stacks.under("framed").share("_start;.*;main;serve;jit;JS:.*") > 0.9
        assert stacks.under("burn;.*JS:.*").share(r"\[truncated\];jit") == 1
