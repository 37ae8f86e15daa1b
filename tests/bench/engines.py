"""What counting costs: the two engines, and perf."""

import contextlib
import os
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median, stdev

from harness import WORKLOAD, cpu_seconds, has_pmu, stop, wait_for
from harness.cgroups import Cgroups
from harness.collectd import CSV, Collectd, write_config
from harness.servers import free_ports, is_listening

GROUPS = '"os" "core"' if has_pmu() else '"os"'
EVENTS = "{cpu-clock,context-switches,cpu-migrations,page-faults}" + (
    ",{cycles,instructions}" if has_pmu() else ""
)
BUSY = 100

# Drops the targets' values before collectd's cache, which is not the plugin's.
ONLY_SELF = """LoadPlugin match_regex
<Chain "PreCache">
<Rule>
<Match "regex">
PluginInstance "^[0-9]"
</Match>
Target "stop"
</Rule>
</Chain>
"""


@contextlib.contextmanager
def crowd(count: int, busy: int = BUSY) -> Iterator[Cgroups]:
    """Cgroups named by number. In a busy one, a process wakes every 200 ms."""
    with Cgroups() as cgroups:
        cgroups.make(*map(str, range(count)))
        cgroups.start("0", "tour", cgroups.dir, busy).ready()
        yield cgroups


def plugin(
    folder: Path,
    cgroups: Cgroups,
    engine: str,
    interval: float = 1,
    options: str = "",
    more: str = CSV,
) -> Collectd:
    text = f'Engine "{engine}"\nCollect {GROUPS}\nMaxTargets 10000\n{options}\n'
    return Collectd(write_config(folder, text + cgroups.block(), interval, more))


@contextlib.contextmanager
def perf_stat(cgroups: Cgroups) -> Iterator[subprocess.Popen]:
    command = ["perf", "stat", "-a", "-x,", "-I", "1000", "-e", EVENTS]
    command += ["--for-each-cgroup", f"{cgroups.path[1:]}/[0-9]*$"]
    perf = subprocess.Popen(command, stderr=subprocess.PIPE)
    try:
        first = perf.stderr.readline()
        assert b"cpu-clock" in first, first + perf.stderr.read()
        threading.Thread(target=perf.stderr.read, daemon=True).start()
        yield perf
    finally:
        stop(perf)


def cpu_share(pid: int, seconds: float) -> float:
    before, start = cpu_seconds(pid), time.monotonic()
    time.sleep(seconds)
    return (cpu_seconds(pid) - before) / (time.monotonic() - start)


@contextlib.contextmanager
def graphite_sink() -> Iterator[tuple[str, list[int]]]:
    """write_graphite's configuration, and the lines of each chunk received."""
    lines: list[int] = []

    def receive() -> None:
        with listener.accept()[0] as peer:
            while chunk := peer.recv(1 << 20):
                lines.append(chunk.count(b"\n"))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=receive, daemon=True).start()
        yield (
            'LoadPlugin write_graphite\n<Plugin write_graphite>\n<Node "sink">\n'
            f'Host "127.0.0.1"\nPort "{listener.getsockname()[1]}"\n</Node>\n</Plugin>',
            lines,
        )


def daemon_against_perf(folder: Path) -> None:
    """CPU for each 1 s interval, 1,000 cgroups, with write_graphite"""
    ours, theirs = [], []
    with crowd(1000) as cgroups:
        for _ in range(3):
            with (
                graphite_sink() as (writer, lines),
                plugin(folder, cgroups, "bpf", more=writer) as daemon,
            ):
                wait_for(lambda: sum(lines) > 8000, "two intervals of values")
                ours.append(cpu_share(daemon.pid, 8))
            with perf_stat(cgroups) as perf:
                theirs.append(cpu_share(perf.pid, 8))
    print(f"  collectd {1e3 * median(ours):.1f} ms, perf {1e3 * median(theirs):.1f} ms")
    print(f"  ratio 1/{median(theirs) / median(ours):.1f} (goal: 1/5 or less)")


def read_seconds(daemon: Collectd, count: int) -> float:
    reads = daemon.started().fresh(count + 2)[2:]
    assert not any(read["_self", "plugin-targets_dropped"] for read in reads)
    return median(read["_self", "plugin-read_seconds"] for read in reads)


def one_read(folder: Path) -> None:
    """One read without dispatch, 2,000 cgroups of which 100 are busy"""
    with crowd(2000) as cgroups:
        for options in "SkipIdle false", "SkipIdle true":
            times = []
            for engine in "bpf", "fd":
                with plugin(folder, cgroups, engine, 1, options, CSV + ONLY_SELF) as d:
                    times.append(read_seconds(d, 11))
            print(
                f"  {options}: bpf {1e3 * times[0]:.3f} ms, fd {1e3 * times[1]:.2f} ms,"
                f" ratio 1/{times[1] / times[0]:.1f} (goal: 1/20 or less)"
            )


@contextlib.contextmanager
def counting(
    folder: Path, cgroups: Cgroups, tool: str, interval: int
) -> Iterator[None]:
    if tool == "none":
        yield
    elif tool == "perf":
        with perf_stat(cgroups):
            yield
    else:
        with plugin(folder, cgroups, tool, interval) as daemon:
            daemon.started()
            yield


def added_to_a_switch(folder: Path) -> None:
    """Time added to a switch between two tasks on one CPU, among 2,000 cgroups"""
    deep = "1/" + "/".join(["below"] * 30)
    partners = {"between cgroups": "1", "30 levels down": deep, "in one cgroup": "0"}
    times = {(p, tool): [] for p in partners for tool in ("none", "bpf", "fd")}
    with crowd(2000, busy=0) as cgroups:
        cgroups.make(deep)
        for tool in ["none", "bpf", "fd"] * 15:
            with counting(folder, cgroups, tool, 600):
                for case, partner in partners.items():
                    command = [WORKLOAD, "-c", "1", "-j", cgroups.dir / "0", "pingpong"]
                    command += [cgroups.dir / partner, "30000"]
                    times[case, tool].append(float(subprocess.check_output(command)))
    for case in partners:
        bare, bpf, fd = (median(times[case, tool]) for tool in ("none", "bpf", "fd"))
        print(
            f"  {case}: bare {bare:.0f} ns, bpf {bpf - bare:+.0f}, fd {fd - bare:+.0f}"
        )
        if case == "between cgroups":
            print(f"  ratio {(bpf - bare) / (fd - bare):.2f} (goal: 0.5 or less)")


def megabytes(file: str, *keys: str) -> float:
    text = Path(file).read_text()
    return sum(int(re.search(rf"^{key}:\s+(\d+)", text, re.M)[1]) for key in keys) / 1e3


def kernel_megabytes() -> float:
    return megabytes("/proc/meminfo", "Slab", "VmallocUsed", "Percpu")


def resident_megabytes(daemon: Collectd) -> float:
    return megabytes(f"/proc/{daemon.pid}/status", "VmRSS")


def scale(folder: Path) -> None:
    """bpf with SkipIdle at a 10 s interval, 100 cgroups busy"""
    with Collectd(write_config(folder, None, more=CSV + "LoadPlugin load")) as bare:
        wait_for(lambda: bare.logged("Initialization complete"), "collectd")
        baseline = resident_megabytes(bare)

    for count in 100, 1000, 10000:
        with crowd(count) as cgroups:
            kernel = kernel_megabytes()
            with plugin(
                folder, cgroups, "bpf", 1, "SkipIdle true", CSV + ONLY_SELF
            ) as d:
                start = cpu_seconds(d.started().pid)
                read = read_seconds(d, 7)
                own = resident_megabytes(d) - baseline
                kernel = kernel_megabytes() - kernel
                descriptors = d.reads[-1]["_self", "plugin-descriptors"]
            print(
                f"  {count:5} cgroups: {descriptors:.0f} descriptors, start "
                f"{1e3 * start:.0f} ms of CPU, read {1e3 * read:.3f} ms, plugin "
                f"{own:.1f} MB, kernel {kernel:.1f} MB"
            )
            if count == 10000:
                whole_daemon(folder, cgroups, baseline)


def whole_daemon(folder: Path, cgroups: Cgroups, baseline: float) -> None:
    with (
        graphite_sink() as (writer, lines),
        plugin(folder, cgroups, "bpf", 10, "SkipIdle true", writer) as daemon,
    ):
        wait_for(lambda: sum(lines) > 40000 + 3 * 4 * BUSY, "the zeros to expire")
        share = cpu_share(daemon.pid, 30)
        grown = resident_megabytes(daemon) - baseline
    print(
        f"  whole daemon with write_graphite: {100 * share:.3f}% of a CPU (goal: 0.2%)"
    )
    print(f"  it has grown by {grown:.1f} MB, with collectd's cache of the first zeros")


@contextlib.contextmanager
def nginx_servers(folder: Path, cgroups: Cgroups, port: int) -> Iterator[None]:
    """They share one port, so that one wrk reaches them all."""
    with contextlib.ExitStack() as stack:
        for i in range(BUSY):
            config = folder / f"nginx-{i}.conf"
            config.write_text(
                f"daemon off; master_process off; pid {config}.pid; events {{}}\n"
                "http { access_log off; keepalive_requests 1000000; server {\n"
                f"listen 127.0.0.1:{port} reuseport; return 200 ok; }} }}\n"
            )
            server = subprocess.Popen(["/usr/sbin/nginx", "-e", "stderr", "-c", config])
            stack.callback(stop, server)
            cgroups.move(server, str(i))
            wait_for(Path(f"{config}.pid").exists, "nginx")
        assert is_listening(port)
        yield


def nginx(folder: Path) -> None:
    """Requests a second of 100 nginx servers in 100 cgroups, under wrk"""
    tools, rounds = ["none", "bpf", "fd", "perf"], 12
    rates: dict[str, list[float]] = {tool: [] for tool in tools}
    (port,) = free_ports(1)
    wrk = ["wrk", f"-t{max(1, os.cpu_count() // 2)}", "-c400", "-d3s"]

    with Cgroups() as cgroups, nginx_servers(folder, cgroups, port):
        for turn in range(rounds):
            for tool in tools[turn % 4 :] + tools[: turn % 4]:
                with counting(folder, cgroups, tool, 1):
                    text = subprocess.check_output([*wrk, f"http://127.0.0.1:{port}/"])
                rates[tool].append(float(re.search(rb"Requests/sec:\s*(\S+)", text)[1]))

    bare = rates["none"]
    print(
        f"  none: {mean(bare):.0f}; noise {100 * stdev(bare) / mean(bare):.1f}% (s.d.)"
    )
    for tool in tools[1:]:
        losses = [100 * (1 - a / b) for a, b in zip(rates[tool], bare, strict=True)]
        print(
            f"  {tool}: {mean(rates[tool]):.0f}, loses {mean(losses):.1f}% "
            f"+- {2 * stdev(losses) / rounds**0.5:.1f} (two standard errors)"
        )
