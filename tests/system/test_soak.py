"""
A long life, shortened, and a host that misbehaves.

CGPERF_SOAK is the number of cgroups to make and remove; `make soak` sets it.
"""

import concurrent.futures
import json
import math
import operator
import os
import re
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
from harness import BUILD, COMMAND, WORKLOAD, has_resctrl, resctrl, sanitizer, wait_for
from harness.cgroups import find_hierarchy
from harness.hardware import CYCLES_PER_SECOND, collecting
from harness.host_root import HostRoot
from harness.notifications import put_notification, unixsock
from harness.processes import descendants
from harness.servers import free_ports

IN_GUEST = "CGPERF_MACHINE" in os.environ
CGROUPS = int(os.environ.get("CGPERF_SOAK") or 4000) // (20 if IN_GUEST else 1)
ROUNDS = 4  # in each of two lives
LAZY_ALLOCATIONS = 10  # arrays that a later round may be the first to need
GROUPS = "os core cache rdt dram pressure memory"


def holdings(daemon):
    """What it has, once the dead are buried."""
    read = daemon.fresh(3)[-1]
    process = Path(f"/proc/{daemon.pid}")
    kept = [file for file in (process / "fdinfo").iterdir() if int(file.name) >= 1024]
    infos = "".join(file.read_text() for file in kept)
    return {
        "descriptors": len(kept),
        "watches of no cgroup": infos.count("inotify wd") - count_cgroups(),
        "BPF memory": sum(map(int, re.findall(r"memlock:\s*(\d+)", infos))),
        "targets": read["_self", "plugin-targets"],
        "errors, as from full BPF tables": read["_self", "plugin-errors"],
        "allocations": live_allocations(process),
        "threads": len(list((process / "task").iterdir())),
        "RMIDs": len(resctrl.ours()) if has_resctrl() else 0,
    }


def live_allocations(process):
    """tests/faults/ counts them; the plain plugin has none to show."""
    plugin = BUILD / "tests/.libs/cgperf.so"
    base = re.search(rf"^(\w+)-.* {plugin}$", (process / "maps").read_text(), re.M)
    if not base:
        return 0
    symbols = subprocess.check_output(["nm", plugin], text=True)
    with open(process / "mem", "rb", buffering=0) as memory:
        memory.seek(
            int(base[1], 16) + int(re.search(r"(\w+) b nr_blocks", symbols)[1], 16)
        )
        return int.from_bytes(memory.read(8), "little")


def anonymous_kib(daemon):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1])


def check_possible(daemon):
    cpus = os.cpu_count() * 1.25  # a read takes time, which short intervals feel
    most = {"os-cpus": cpus, "core-cycles": cpus * 3 * CYCLES_PER_SECOND}
    for read in daemon.reads:
        for (target, label), value in read.items():
            ceiling = 100 if daemon.types[label] == "percent" else most.get(label, 1e15)
            assert math.isfinite(value) and 0 <= value <= ceiling, (target, label)


def record_on_alarm(daemon, folder, target):
    """Insists, as the target may still be cooling down."""
    before = set(folder.glob("kept/*.svg"))

    def answered():
        put_notification(folder, target)
        daemon.fresh()
        return set(folder.glob("kept/*.svg")) - before

    wait_for(answered, "a recording")


@pytest.mark.slow
@pytest.mark.on("host", "guest")
def test_nothing_grows_and_nothing_is_impossible(cgroups, collectd, engine, tmp_path):
    port = free_ports(1)[0]
    cgroups.start("steady", "duty", 10)
    churn = [WORKLOAD, "jobs", cgroups.make("queue"), str(CGROUPS // ROUNDS // 2), "10"]
    blocks = cgroups.block(), cgroups.block("queue/*", "jobs")
    text = collecting(engine, GROUPS, *blocks) + (
        f'Contention true\n<Profile>\nListen "127.0.0.1" "{port}"\n'
        f'AllowAnonymous true\nCommand "{COMMAND}"\nOnNotification true\n'
        f'Directory "{tmp_path}/kept"\nRecordSeconds 1\nCoolDown 1\n</Profile>'
    )
    url = f"http://127.0.0.1:{port}/debug/pprof/heap?target=steady"
    cpu = Path("/sys/devices/system/cpu/cpu3/online")

    for ending in "kill", "stop":
        daemon = collectd(
            text,
            interval=0.5 if IN_GUEST else 0.2,
            more=unixsock(tmp_path),
            counted=ending == "stop",
        )
        memory, held = [], None
        for _ in range(ROUNDS if not IN_GUEST or CGROUPS > 200 else 2):
            with subprocess.Popen(churn) as jobs:
                assert urllib.request.urlopen(url).read(2) == b"\x1f\x8b"
                record_on_alarm(daemon, tmp_path, "steady")
                for state in "01" if IN_GUEST else "":
                    cpu.write_text(state)
            assert jobs.returncode == 0
            held = held or holdings(daemon)
            same = held | {"targets": 2, "RMIDs": int(has_resctrl())}
            same["watches of no cgroup"] = same["errors, as from full BPF tables"] = 0
            same["allocations"] += LAZY_ALLOCATIONS
            wait_for(lambda d=daemon, s=same: within(holdings(d), s), f"only {same}")
            memory.append(anonymous_kib(daemon))
        print(engine, held, memory)
        assert held["allocations"] or ending == "kill"
        assert sanitizer() or memory[-1] - memory[len(memory) // 2 - 1] < 2048, memory
        check_possible(daemon)
        assert (
            sum(("steady", "os-cpus") in read for read in daemon.reads)
            > len(daemon.reads) / 2
        )
        if ending == "kill":
            daemon.process.kill()
            daemon.process.wait()
        daemon.stop()
    assert not has_resctrl() or not resctrl.ours()
    assert daemon.logged("left 0 blocks and 0 descriptors")


@pytest.mark.slow
def test_the_service_keeps_nothing_of_a_diagnosis(cgroups, endpoint):
    cgroups.start("steady.service", "duty", 10)
    churn = [WORKLOAD, "jobs", cgroups.make("jobs.service"), str(CGROUPS // 4), "10"]
    targets = ["service-steady", "service-jobs"] * max(10, CGROUPS // 1000)
    memory = []

    def holdings_of(process):
        folder = Path(f"/proc/{process.pid}")
        counts = [len(list((folder / name).iterdir())) for name in ("fd", "task")]
        return *counts, len(descendants(process.pid))

    def ask(target):
        return json.loads(endpoint.get(f"why?seconds=1&target={target}").body)["target"]

    with (
        endpoint.serve(f"{cgroups.path}/*") as service,
        subprocess.Popen(churn),
        concurrent.futures.ThreadPoolExecutor(3) as pool,
    ):
        assert endpoint.get("").status == 200
        held = holdings_of(service)
        for half in targets[: len(targets) // 2], targets[len(targets) // 2 :]:
            assert list(pool.map(ask, half)) == half
            wait_for(
                lambda: all(map(operator.le, holdings_of(service), held)),
                f"only {held}",
            )
            memory.append(anonymous_kib(service))
    print(held, memory)
    assert sanitizer() or memory[1] - memory[0] < 4096


def within(now, limits):
    return all(now[key] <= limit for key, limit in limits.items())


def count_cgroups():
    return sum(1 for _ in os.walk(find_hierarchy()[0]))


@pytest.mark.on("guest")
def test_a_clock_that_steps_bends_no_rate(cgroups, collectd, engine):
    cgroups.start("a", "spin", cpu=1)
    daemon = collectd(collecting(engine, "os", cgroups.block()))
    for step in 3600, -2:
        daemon.fresh()
        time.clock_settime(time.CLOCK_REALTIME, time.time() + step)
        mark = daemon.mark()
        wait_for(lambda m=mark: len(daemon.reads) > m + 2, "reads after the step")
    time.clock_settime(time.CLOCK_REALTIME, time.time() - 3598)
    for read in daemon.reads[1:]:
        assert 0.7 < read["a", "os-cpus"] < 1.3


@pytest.mark.on("guest")
def test_a_full_disk_costs_only_the_list_of_targets(cgroups, collectd, tmp_path):
    host = HostRoot(tmp_path / "host", cgroups.dir)
    run = host.path / "run"
    cgroups.make("a")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", run], check=True)
    try:
        (run / "filler").write_bytes(bytes(4096))
        daemon = collectd(host.option + '<Cgroups>\nMatch "/*"\n</Cgroups>')
        assert daemon.fresh()[0]["a", "os-cpus"] == 0
        assert not (run / "cgperf/targets.json").exists()
        (run / "filler").unlink()
        wait_for((run / "cgperf/targets.json").exists, "the list")
        daemon.stop()
    finally:
        subprocess.run(["umount", "--lazy", run], check=True)
