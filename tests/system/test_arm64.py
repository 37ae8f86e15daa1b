"""Debian's own arm64 kernel and PMU driver, on the PMU that QEMU emulates."""

import itertools
import os
import shutil
import subprocess

import pytest
from harness import SOURCE
from harness.collectd import PUTVAL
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


@pytest.fixture(scope="module")
def cross_build(tmp_path_factory):
    cache = subprocess.check_output([GUEST / "build-root"], text=True).split()[-1]
    sysroot, build = f"{cache}/sysroot", tmp_path_factory.mktemp("arm64")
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
        subprocess.run(command, cwd=build, env=env, check=True)
    return build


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
