"""Whether ten times the input takes ten times the CPU and memory, and no more."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from harness import COMMAND
from harness.collectd import COLLECTD, write_config
from harness.host_root import HostRoot
from harness.runs import pprof

Command = list[object]


def identifier(number: int) -> str:
    return f"{number:012x}{'c' * 52}"


def podman_containers(folder: Path, count: int) -> Command:
    host = HostRoot(folder)
    host.cgroup(*(f"/machine.slice/libpod-{identifier(i)}.scope" for i in range(count)))
    entries = [
        {"id": identifier(i), "names": [f"web{i}"], "flags": "x" * 500}
        for i in range(count)
    ]
    host.write("var/lib/containers/storage/overlay-containers/containers.json", entries)
    return [COMMAND, "targets", "--host-root", folder]


def pods(folder: Path, count: int) -> Command:
    host = HostRoot(folder)
    for i in range(count):
        host.cgroup(f"/kubepods/pod{i:032x}")
        host.write(f"var/log/pods/shop_web{i}_{i:032x}/log", "")
    return [COMMAND, "targets", "--host-root", folder]


def virtual_machines(folder: Path, count: int) -> Command:
    host = HostRoot(folder)
    for i in range(count):
        host.cgroup(f"/machine/qemu-{i}-db.libvirt-qemu")
        host.write(f"run/libvirt/qemu/db{i}.xml", f"<domain type='kvm' id='{i}'>")
    return [COMMAND, "targets", "--host-root", folder]


def groups(folder: Path, count: int) -> Command:
    group = {"events": ["faults", "cs"], "gauges": {"ratio": "faults / cs"}}
    file = folder / "groups.json"
    file.write_text(
        json.dumps({"groups": [group | {"name": f"g{i}"} for i in range(count)]})
    )
    config = write_config(folder, f'GroupFile "{file}"\nEngine "fd"', more="")
    return [COLLECTD, "-T", "-C", config]


def some_stacks(count: int) -> dict[tuple[str, ...], int]:
    return {
        ("main", f"a{i % 97}", f"b{i % 1009}", f"c{i}"): 1 + i % 5 for i in range(count)
    }


def stacks(folder: Path, count: int) -> Command:
    (folder / "one.pb.gz").write_bytes(pprof(some_stacks(count)))
    return [COMMAND, "profile", "analyze", "-o", folder / "out", folder / "one.pb.gz"]


def windows(folder: Path, count: int) -> Command:
    source, window = folder / "run/sources/s", pprof(some_stacks(500))
    source.mkdir(parents=True)
    for second in range(count):
        (source / f"cpu-{1000 * second:09}.pb.gz").write_bytes(window)
    manifest = {"format": 1, "interval": 1, "seconds": count, "finished": True}
    (folder / "run/manifest.json").write_text(
        json.dumps(manifest | {"sources": [{"label": "s"}]})
    )
    return [COMMAND, "profile", "analyze", folder / "run"]


USUAL: dict[Callable[[Path, int], Command], int] = {
    podman_containers: 100,
    pods: 100,
    virtual_machines: 100,
    groups: 100,
    stacks: 10000,
    windows: 360,
}


def cost(command: Command, scratch: Path) -> tuple[float, float]:
    """The least CPU time of five runs in ms, and its peak memory in MB."""
    wrapper = ["perf", "stat", "-x,", "-e", "task-clock", "-o", scratch / "cpu"]
    wrapper += ["time", "-f", "%M", "-o", scratch / "memory"]
    runs = []
    for _ in range(5):
        subprocess.run([*wrapper, *command], check=True, capture_output=True)
        cpu = (scratch / "cpu").read_text().splitlines()[-1].split(",")[0]
        runs.append((float(cpu), int((scratch / "memory").read_text()) / 1000))
    return min(runs)


def tenfold(folder: Path) -> None:
    """CPU time and peak memory at a usual size, and at ten times that"""
    for make, usual in USUAL.items():
        costs = []
        for count in usual, 10 * usual:
            own = folder / f"{make.__name__}{count}"
            own.mkdir()
            costs.append(cost(make(own, count), folder))
        (cpu, memory), (more_cpu, more_memory) = costs
        print(
            f"  {usual} {make.__name__}: {cpu:.0f} ms, {memory:.0f} MB; "
            f"x{more_cpu / cpu:.1f} and x{more_memory / memory:.1f}"
        )
