"""CPU time and the wait for a CPU, beside the kernel's own figures."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND, cgperf, has_psi, wait_for
from harness.collectd import total
from harness.host_root import HostRoot
from harness.services import PostgreSQL, Redis
from pytest import approx

CPU = max(os.sched_getaffinity(0))
SCHED = 'Engine "bpf"\nCollect "os" "sched"\n'


def waited(workload):
    """The kernel's figure, in seconds."""
    return int(Path(f"/proc/{workload.pid}/schedstat").read_text().split()[1]) / 1e9


def stopped(*workloads):
    """A task that has just stopped may still be on its CPU for a moment."""
    for workload in workloads:
        workload.pause()
    return [workload.wait_until_asleep() for workload in workloads]


def run_until(workloads, condition):
    for workload in workloads:
        workload.resume()
    wait_for(condition, "the workloads to have run")
    stopped(*workloads)


@pytest.mark.on("host", "exact", "debian")
@pytest.mark.parametrize("mode", ["spin", "sleeper 20 100", "sleeper 50 3000"])
def test_cpu_time_is_that_of_cpu_stat(cgroups, stepped, engine, mode):
    task = stopped(cgroups.start("a", *mode.split()))
    daemon = stepped(f'Engine "{engine}"\nCollect "os"\n' + cgroups.block())
    before = cgroups.usage_seconds("a")
    run_until(task, lambda: cgroups.usage_seconds("a") > before + 0.01)
    used = cgroups.usage_seconds("a") - before
    read = daemon.read()
    assert read["a", "os-cpus"] == approx(used, abs=3e-6)  # both are cut to 1 us
    assert 0 <= read["a", "os-cpus_system"] <= read["a", "os-cpus"]


@pytest.mark.on("host", "exact", "debian")
@pytest.mark.parametrize("cpu", [CPU, None], ids=["pinned", "migrating"])
def test_waiting_is_that_of_schedstat(cgroups, stepped, cpu):
    count = 2 if cpu else 2 * os.cpu_count()
    hogs = [cgroups.start("hog", "sleeper", 3000, 1000, cpu=cpu) for _ in range(count)]
    # Some kernels count the sleep of a task that migrates as waiting.
    mode = ["sleeper", 2000, 500] if cpu else ["spin"]
    victim = cgroups.start("web", *mode, cpu=cpu)
    tasks = stopped(victim, *hogs)
    daemon = stepped(SCHED + cgroups.block())
    before = waited(victim)
    run_until(tasks, lambda: waited(victim) > before + 0.2)
    read = daemon.read()
    assert read["web", "sched-waiting"] == approx(waited(victim) - before, abs=2e-6)
    assert read["hog", "sched-delaying"] > 0
    assert read["web", "sched-latency_p99"] > 0


@pytest.mark.timed
@pytest.mark.parametrize("service", [Redis, PostgreSQL])
def test_cpu_time_of_a_real_service(cgroups, stepped, engine, service):
    with service(cgroups, "a", None) as server:
        server.load(4, None)
        daemon = stepped(f'Engine "{engine}"\nCollect "os"\n' + cgroups.block())
        daemon.read()
        before = cgroups.usage_seconds("a")
        wait_for(lambda: cgroups.usage_seconds("a") > before + 4, "CPU time")
        read, used = daemon.read(), cgroups.usage_seconds("a") - before
    assert read["a", "os-cpus"] == approx(used, rel=0.02)


@pytest.mark.timed
def test_system_time_is_near_that_of_cpu_stat(cgroups, stepped, engine):
    def system_seconds():
        text = (cgroups.dir / "a/cpu.stat").read_text()
        return int(re.search(r"system_usec (\d+)", text)[1]) / 1e6

    tasks = stopped(cgroups.start("a", "touch"), cgroups.start("a", "duty", 30))
    daemon = stepped(f'Engine "{engine}"\nCollect "os"\n' + cgroups.block())
    before = system_seconds()
    run_until(tasks, lambda: system_seconds() > before + 1)
    assert daemon.read()["a", "os-cpus_system"] == approx(
        system_seconds() - before, rel=0.1
    )


def start_fight(cgroups, big):
    """The victim shares its CPU with `big` spinners of one hog, and one of another."""
    names = ["web", *["big"] * big, "small"]
    return [cgroups.start(name, "spin", cpu=CPU) for name in names]


@pytest.mark.timed
@pytest.mark.on("host", "guest")
@pytest.mark.parametrize("big", [3, 15])
def test_stat_divides_the_wait_among_the_hogs(cgroups, big):
    start_fight(cgroups, big)
    arguments = "--collect", "sched", "--seconds", 4, f"{cgroups.path}/web"
    (web,) = json.loads(cgperf("stat", "--json", *arguments).stdout)["targets"]
    first, second = web["neighbours"][:2]
    assert first["name"] == f"{cgroups.path}/big"
    assert second["name"] == f"{cgroups.path}/small"
    assert first["share"] == approx(big / (big + 1), rel=0.1)
    assert web["values"]["sched-waiting"] == approx((big + 1) / (big + 2), rel=0.03)
    assert (
        f"a CPU was caused by {cgroups.path}/big\n" in cgperf("stat", *arguments).stdout
    )


@pytest.mark.timed
@pytest.mark.on("host", "guest")
@pytest.mark.parametrize("limited", ["slice/web", "slice"])
def test_a_wait_under_a_limit_blames_nobody(cgroups, stepped, limited):
    """The bystander has the CPU for all of the time that the limit takes."""
    cgroups.control("cpu", "slice/web")
    cgroups.make_light("bystander")
    victim = cgroups.start("slice/web", "spin", cpu=CPU)
    bystander = cgroups.start("bystander", "spin", cpu=CPU)
    tasks = stopped(victim, bystander)
    cgroups.limit(limited, 0.1)
    daemon = stepped(
        SCHED + cgroups.block("slice/*") + cgroups.block("bystander", "by")
    )
    before = waited(victim)
    run_until(tasks, lambda: waited(victim) > before + 3)
    read = daemon.read()
    assert read["web", "sched-waiting"] < 0.05 * (waited(victim) - before)
    assert read["by", "sched-delaying"] < 0.05 * (waited(victim) - before)


@pytest.mark.timed
def test_short_jobs_have_the_pressure_of_their_parent(cgroups, collectd, engine):
    if not has_psi():
        pytest.skip("hardware: the kernel was booted without PSI")
    cgroups.start("hog", "spin", cpu=CPU)
    cgroups.start("launcher", "jobs", cgroups.make("queue"), 10**6, 30000, cpu=CPU)
    blocks = cgroups.block("queue", "parent") + cgroups.block("queue/*", "merged")
    daemon = collectd(f'Engine "{engine}"\nCollect "pressure"\n' + blocks, interval=1)
    reads = daemon.fresh(6)[1:]
    assert total(reads, "parent", "pressure-cpu_some") > 5 * 20
    for read in reads:
        assert read["merged", "pressure-cpu_some"] == approx(
            read["parent", "pressure-cpu_some"], abs=2
        )


def test_idle_cgroups_cost_few_files(cgroups, stepped, tmp_path):
    cgroups.make(*map(str, range(500)))
    daemon = stepped('Collect "pressure"\n' + cgroups.block())
    daemon.fresh(3)
    calls = daemon.system_calls(2, tmp_path / "trace")  # of three reads
    opened = [call for call in calls if re.search(r'openat.*"io\.pressure"', call)]
    assert len(opened) == (3 * 20 if has_psi() else 0)


def test_top_names_the_neighbour_and_warns(cgroups, tmp_path):
    host = HostRoot(tmp_path / "host", cgroups.dir)
    for name in "web", "hog":
        cgroups.start(f"system.slice/{name}.service", "spin", cpu=CPU)
    command = [COMMAND, "top", "--host-root", host.path, "--interval", "0.1"]
    wanted = {
        r"^TARGET +CPUS +WAITING .* NEIGHBOUR$",
        r"^service-web .* service-hog$",
        r"service-web is slowed: it waited \d+ ms a second",
    }
    with subprocess.Popen(
        [*command, "--count", "900"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as top:
        for line in top.stdout:
            wanted = {pattern for pattern in wanted if not re.search(pattern, line)}
            if not wanted:
                break
        top.terminate()
    assert not wanted


def test_the_verifiers_reason_reaches_the_user(cgroups, tmp_path):
    """Programs that claim another licence may not read the kernel's data."""
    copy = Path(shutil.copy(COMMAND, tmp_path))
    copy.write_bytes(copy.read_bytes().replace(b"Dual MIT/GPL\0", b"Some licence\0"))
    command = [copy, "stat", "--engine", "bpf", "--collect", "os", cgroups.path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "cgperf: BPF verifier: " in result.stderr
    assert re.search("the kernel refuses the programs .*GPL", result.stderr)
