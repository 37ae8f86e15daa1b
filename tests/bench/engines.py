"""What counting costs: the two engines, and perf."""

import contextlib
import functools
import os
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median, stdev

from bench.figures import estimate
from harness import SOURCE, cpu_seconds, has_pmu, stop, wait_for
from harness.cgroups import Cgroups
from harness.collectd import CSV, Collectd, write_config
from harness.servers import free_ports, is_listening

GROUPS = '"os" "core"' if has_pmu() else '"os"'
EVENTS = "{cpu-clock,context-switches,cpu-migrations,page-faults}" + (
    ",{cycles,instructions}" if has_pmu() else ""
)
BUSY = 100
SAME_VALUES = """Send "os-cpus" "os-context_switches" "os-cpu_migrations"
Send "os-page_faults" "core-cycles" "core-instructions"
"""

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
    options: str = f"Collect {GROUPS}",
    more: str = CSV,
    in_block: str = "",
) -> Collectd:
    text = f'Engine "{engine}"\nMaxTargets 10000\n{options}\n'
    text += cgroups.block(more=in_block)
    return Collectd(write_config(folder, text, interval, more))


@functools.cache
def perf_with_bpf() -> str:
    script = SOURCE / "tests/bench/build-perf"
    return subprocess.check_output([script], text=True).strip()


@contextlib.contextmanager
def perf_stat(cgroups: Cgroups, bpf: bool) -> Iterator[subprocess.Popen]:
    command = [perf_with_bpf(), "stat", "--bpf-counters"] if bpf else ["perf", "stat"]
    command += ["-a", "-x,", "-I", "1000", "-e", EVENTS]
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
    """CPU for each 1 s interval, 1,000 cgroups, the same values, with write_graphite"""
    costs: dict[str, list[float]] = {"collectd": [], "perf with BPF": [], "perf": []}
    with crowd(1000) as cgroups:
        for _ in range(9):
            with (
                graphite_sink() as (writer, lines),
                plugin(
                    folder, cgroups, "bpf", more=writer, in_block=SAME_VALUES
                ) as daemon,
            ):
                wait_for(lambda: sum(lines) > 8000, "two intervals of values")
                costs["collectd"].append(1e3 * cpu_share(daemon.pid, 5))
            for name, bpf in ("perf with BPF", True), ("perf", False):
                with perf_stat(cgroups, bpf) as perf:
                    time.sleep(0.5)
                    costs[name].append(1e3 * cpu_share(perf.pid, 5))
    ours = costs.pop("collectd")
    print(f"  collectd: {estimate(ours, 1)} ms")
    for name, theirs in costs.items():
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(f"  {name}: {estimate(theirs, 1)} ms; ratio {estimate(ratios, 2)}")


def read_seconds(daemon: Collectd, count: int) -> float:
    reads = daemon.started().fresh(count + 2)[2:]
    assert not any(read["_self", "plugin-targets_dropped"] for read in reads)
    return median(read["_self", "plugin-read_seconds"] for read in reads)


def one_read(folder: Path) -> None:
    """One read without dispatch, 2,000 cgroups of which 100 are busy"""
    with crowd(2000) as cgroups:
        for options in "SkipIdle false", "SkipIdle true":
            times, text = [], f"Collect {GROUPS}\n{options}"
            for engine in "bpf", "fd":
                with plugin(folder, cgroups, engine, 1, text, CSV + ONLY_SELF) as d:
                    times.append(read_seconds(d, 11))
            print(
                f"  {options}: bpf {1e3 * times[0]:.3f} ms, fd {1e3 * times[1]:.2f} ms,"
                f" ratio 1/{times[1] / times[0]:.1f}"
            )


@contextlib.contextmanager
def counting(
    folder: Path, cgroups: Cgroups, tool: str, interval: int
) -> Iterator[None]:
    """`tool` is "none", an engine, "perf" or "perf with BPF"."""
    if tool == "none":
        yield
    elif tool.startswith("perf"):
        with perf_stat(cgroups, bpf=tool != "perf"):
            yield
    else:
        groups = f"Collect {GROUPS}" + (' "sched"' if tool == "bpf" else "")
        with plugin(folder, cgroups, tool, interval, groups) as daemon:
            daemon.started()
            yield


def megabytes(file: str, *keys: str) -> float:
    text = Path(file).read_text()
    return sum(int(re.search(rf"^{key}:\s+(\d+)", text, re.M)[1]) for key in keys) / 1e3


def kernel_megabytes() -> float:
    return megabytes("/proc/meminfo", "Slab", "VmallocUsed", "Percpu")


def resident_megabytes(daemon: Collectd) -> float:
    return megabytes(f"/proc/{daemon.pid}/status", "VmRSS")


def scale(folder: Path) -> None:
    """Memory and one read as the cgroups grow: bpf with SkipIdle, 100 of them busy"""
    options = f'Collect {GROUPS} "sched"\nSkipIdle true'
    with Collectd(write_config(folder, None, more=CSV + "LoadPlugin load")) as bare:
        wait_for(lambda: bare.logged("Initialization complete"), "collectd")
        baseline = resident_megabytes(bare)

    for count in 100, 1000, 10000:
        with crowd(count) as cgroups:
            kernel = kernel_megabytes()
            with plugin(folder, cgroups, "bpf", 1, options, CSV + ONLY_SELF) as d:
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


def every_group(folder: Path) -> None:
    """The whole daemon: 10,000 cgroups, 100 busy, the defaults and contention, 10 s"""
    options = "Contention true\nSkipIdle true"
    with crowd(10000) as cgroups:
        for i in range(10000):
            cgroups.control("memory", str(i))
        with (
            graphite_sink() as (writer, lines),
            plugin(folder, cgroups, "bpf", 10, options, writer) as daemon,
        ):
            # Every target sends its zeros once, and collectd forgets them after 20 s.
            wait_for(lambda: sum(lines) > 10000 * 15, "the first values")
            time.sleep(35)
            before = sum(lines)
            shares = [100 * cpu_share(daemon.pid, 10) for _ in range(12)]
            print(
                f"  {estimate(shares, 3)}% of a CPU, with write_graphite, for"
                f" {(sum(lines) - before) / len(shares):.0f} values an interval"
            )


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
    tools, rounds = ["none", "bpf", "fd", "perf with BPF"], 12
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
