"""The shipped files for Prometheus, in the real Prometheus and promtool.

test_dashboards.py adds the values that only the guest has.
"""

import os
import re
import shutil
import subprocess
import time

import pytest
from harness import wait_for
from harness.grafana import OnPrometheus, graphs
from harness.host_root import HostRoot
from harness.servers import Prometheus, free_ports, get
from harness.writers import CONF, NO_EXPIRY, Relay, writer
from pytest import approx

FILES = CONF / "prometheus"
OURS = '{kind=~".+"}'
PAGES = 20000
MIB = 1 << 20

# The kind and the namespace of each target.
KINDS = {
    "service-web": ("service", None),
    "service-getty_tty1-0a1b2c3d": ("service", None),
    "service-" + "x" * 119: ("service", None),
    "docker-my_db": ("container", None),
    "podman-db": ("container", None),
    "containerd-db": ("container", None),
    "crio-db": ("container", None),
    "lxc-101": ("container", None),
    "nomad-api": ("container", None),
    "k8s-kube-system_coredns_dns": ("container", "kube-system"),
    "k8s-shop_web_nginx-0a1b2c3d": ("container", "shop"),
    "k8s-0123456789ab": ("container", None),
    "k8s-shop_web_POD": ("container", "shop"),
    "k8s-docker-my_cluster": ("container", None),
    "podman-user-1000_db": ("container", None),
    "docker-lxc-100": ("container", None),
    "service-user_1000-0a1b2c3d": ("service", None),
    "pod-shop_web-5d9f": ("pod", "shop"),
    "vm-win_11": ("vm", None),
    "slurm-42": ("job", None),
    "user-1000": ("user", None),
    "user-facing": ("custom", None),
    "services": ("custom", None),
    "batch_docker-7": ("custom", None),
}
RESERVED = {name: (name[1:], None) for name in ("_self", "_host", "_other")}


def promtool(*arguments):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool, from the package prometheus")
    subprocess.run(["promtool", *arguments], check=True)


@pytest.fixture
def prometheus(root, tmp_path):
    """Not yet started, so that a test can choose what the first scrape finds."""
    server = Prometheus(tmp_path / "prometheus")
    server.writer = writer("prometheus.conf", server.exporter) + NO_EXPIRY
    return server


def stored(prometheus, target):
    """Its values, by metric name and any labels beyond the common ones."""
    common = "__name__", "instance", "job", "target", "kind", "namespace"
    return {
        labels["__name__"]
        + "".join(f" {x}={y}" for x, y in labels.items() if x not in common): value
        for labels, value in prometheus.query(f'{{target="{target}"}}')
    }


def breaking(prometheus, query, **when):
    """Who meets an alert's condition, and with what value."""
    return {x["target"]: value for x, value in prometheus.query(query, **when)}


def test_promtool_accepts_the_files_and_the_rules_pass_their_tests():
    promtool("check", "config", FILES / "prometheus.yml")
    promtool("test", "rules", FILES / "alerts-test.yml")
    rules = set(re.findall(r"- alert: (\w+)", (FILES / "alerts.yml").read_text()))
    tests = (FILES / "alerts-test.yml").read_text()
    assert set(re.findall(r"alertname: (\w+)\n", tests)) == rules
    assert set(re.findall(r"alertname: (\w+),.*exp_alerts: \[\]", tests)) == rules


def test_a_read_arrives_with_readable_names_and_labels(cgroups, stepped, prometheus):
    cgroups.make(*KINDS)
    cpu = max(os.sched_getaffinity(0))
    worker = cgroups.start("service-web", "faults", PAGES, cpu=cpu).ready()
    plugin = (
        '<Group "my_own">\nEvent "cpu-time"\nEvent "page-faults" "all"\n'
        'Gauge "twice" "2 * all"\nPercent "half" "50 * all / all"\n</Group>\n'
        'Collect "os" "sched" "pressure" "my_own"\nReportByCPU true\n'
    )
    daemon = stepped(plugin + cgroups.block(), more=prometheus.writer)
    worker.step()
    read = daemon.read()

    with prometheus:
        wait_for(lambda: prometheus.count(OURS) == len(read), "every value")
        everything = prometheus.query(OURS)
        web, own = stored(prometheus, "service-web"), stored(prometheus, "_self")

    # No value is lost, as it would be if two got one name.
    assert sorted(value for _, value in everything) == approx(
        sorted(read.values()), abs=1e-6
    )
    assert {(x["instance"], x["job"]) for x, _ in everything} == {("test", "cgperf")}
    kinds = {x["target"]: (x["kind"], x.get("namespace")) for x, _ in everything}
    assert kinds == KINDS | RESERVED

    faults = read["service-web", "os-page_faults"]
    assert faults == approx(PAGES, rel=0.01)
    assert web["cgperf_os_page_faults_per_second"] == faults
    assert web[f"cgperf_os_page_faults_per_second_by_cpu cpu={cpu}"] == faults
    for name, label in {
        "cgperf_os_cpus": "os-cpus",
        "cgperf_sched_waiting_seconds_per_second": "sched-waiting",
        "cgperf_sched_latency_p99_seconds": "sched-latency_p99",
        "cgperf_my_own_all_per_second": "my_own-all",
        "cgperf_my_own_twice": "my_own-twice",
        "cgperf_my_own_half_percent": "my_own-half",
    }.items():
        assert web[name] == approx(read["service-web", label], abs=1e-6)
    assert own["cgperf_plugin_targets"] == len(KINDS)
    assert own["cgperf_group_available group=my_own"] == 1
    assert own["cgperf_group_withheld group=os"] == 0


def test_units_parts_and_other_plugins(prometheus, tmp_path):
    """The values that this host may lack, as a hub would get them."""
    names = {
        "gauge-core-cpi": "core_cpi",
        "gauge-io-read_bytes": "io_read_bytes_per_second",
        "operations_per_second-io-reads": "io_reads_per_second",
        "bytes-memory-swap": "memory_swap_bytes",
        "bytes-referenced-bytes": "referenced_bytes",
        "gauge-pressure-throttled_seconds": "pressure_throttled_seconds_per_second",
        "percent-pressure-throttled": "pressure_throttled_percent",
        "gauge-sched-delaying": "sched_delaying_seconds_per_second",
        "gauge-rdt-bandwidth_local": "rdt_bandwidth_local_bytes_per_second",
        "gauge-rdt-bandwidth-domain1": (
            "rdt_bandwidth_bytes_per_second_by_domain domain=1"
        ),
        "bytes-memory-resident-node12": "memory_resident_bytes_by_node numa_node=12",
        "gauge-dram-bandwidth-socket0": (
            "dram_bandwidth_bytes_per_second_by_socket socket=0"
        ),
        "gauge-mine-cpu0": "mine_cpu0",
        "gauge-mine-available": "mine_available",
    }
    now = int(time.time())
    with prometheus, Relay(tmp_path, "WriteThreads 1\n" + prometheus.writer) as relay:
        relay.put((f"far/cgperf-x/{name}", now, i) for i, name in enumerate(names))
        relay.put([("far/df-root/percent_bytes-free", now, 7)])
        other = wait_for(lambda: prometheus.query('{df="root"}'), "a scrape")
        assert stored(prometheus, "x") == {
            f"cgperf_{name}": i for i, name in enumerate(names.values())
        }
        labels = {"df": "root", "type": "free", "instance": "far", "job": "cgperf"}
        assert other == [({"__name__": "collectd_df_percent_bytes", **labels}, 7)]

        # However often a read is scraped, it is stored once, with its own time.
        scrapes = prometheus.count("up")
        wait_for(lambda: prometheus.count("up") > scrapes + 3, "more scrapes")
        (series,) = prometheus.api("query", query="cgperf_core_cpi[1h]")["result"]
        assert series["values"] == [[now, "0"]]


def test_dashboards_and_alerts_on_a_read(cgroups, stepped, prometheus):
    """Two targets hold the same worker, and MaxTargets leaves out a fourth."""
    outer, inner, idle = "user-1000", "k8s-shop_web_nginx", "service-idle"
    worker = cgroups.start(f"{outer}/{inner}", "faults", PAGES).ready()
    cgroups.make(idle, "late/comer")
    plugin = 'Collect "os" "sched"\nMaxTargets 3\n'
    plugin += "".join(cgroups.block(x, "%{base}") for x in (outer, f"{outer}/*", idle))
    daemon = stepped(plugin + cgroups.block("late/*"), more=prometheus.writer)
    worker.step()
    read = daemon.read()

    def sent(target, label="os-cpus"):
        return [approx(read[target, label], abs=1e-6)]

    with prometheus:
        wait_for(lambda: prometheus.count(OURS) == len(read), "every value")
        fleet = OnPrometheus(prometheus, read.time, "fleet")
        host = OnPrometheus(prometheus, read.time, "host")
        target = OnPrometheus(prometheus, read.time, "target", target=inner)
        for viewer in fleet, host, target:
            for panel in graphs(viewer.dashboard):
                # One read is one point: it is not drawn for five more minutes.
                lines = viewer.panel(panel["title"]).values()
                assert all(len(line) == 1 for line in lines), panel["title"]

        assert fleet.options == {
            "host": {"test"},
            "kind": {"user", "container", "service", "other"},
            "namespace": {"shop"},
            "target": {outer, inner, idle, "_other"},
        }
        assert fleet.panel("CPUs kept busy by host") == {"test": sent("_host")}
        assert host.panel("CPUs kept busy") == {
            name: sent(name) for name in fleet.options["target"]
        }
        assert target.panel("Page faults by host") == {
            "test": sent(inner, "os-page_faults")
        }
        assert host.panel("Targets") == {"measured": [3], "dropped": [1]}
        for chosen in {"kind": ["container", "vm"]}, {"namespace": ["shop"]}:
            narrowed = OnPrometheus(prometheus, read.time, "fleet", **chosen)
            assert narrowed.options["target"] == {inner}
            assert narrowed.panel("CPUs kept busy") == {inner: sent(inner)}

        alerts = prometheus.alerts()
        unreachable = alerts.pop("CgperfUnreachable")  # any slow scrape meets it
        found = {name: breaking(prometheus, query) for name, query in alerts.items()}
        del found["CgperfWaitingForNeighbours"]  # depends on the host's load
        assert {name: who for name, who in found.items() if who} == {
            "CgperfTargetsDropped": {"_self": 1}
        }
        later = read.time + 360
        assert breaking(prometheus, alerts["CgperfSilent"], time=later) == {"_self": 1}

        daemon.stop()
        wait_for(lambda: prometheus.query(unreachable), "a failure")


def test_disks_memory_and_pressure_from_a_cgroups_files(stepped, prometheus, tmp_path):
    """Plain files stand in for the kernel's, so that every value is known."""
    host = HostRoot(tmp_path / "host")
    host.write("proc/pressure/cpu", "")
    host.write("sys/fs/cgroup/cgroup.controllers", "cpu memory io\n")

    def stalls(some, full):
        return f"some avg10=0.00 total={some}\nfull avg10=0.00 total={full}"

    def write_files(n):
        for name, text in {
            "io.stat": f"8:0 rbytes={512 * n} wbytes={4096 * n} rios={n} wios={2 * n}",
            "io.pressure": stalls(500_000 * n, 400_000 * n),
            "memory.pressure": stalls(300_000 * n, 200_000 * n),
            "cpu.pressure": stalls(0, 0),
            "memory.current": "990",
            "memory.max": "1000",
            "memory.swap.current": "70",
            "memory.stat": f"anon 900\ninactive_file 40\npgmajfault {5 * n}",
            "memory.events": f"oom_kill {3 * n}",
            "memory.events.local": f"oom_kill {3 * n}",
        }.items():
            host.write(f"sys/fs/cgroup/db/{name}", text + "\n")

    write_files(0)
    plugin = 'Collect "pressure" "memory" "io"\n<Cgroups>\nMatch "/*"\n</Cgroups>'
    daemon = stepped(host.option + plugin, more=prometheus.writer)
    write_files(1)
    read = daemon.read()

    panels = {
        "Bytes read": 512,
        "Bytes written": 4096,
        "Reads": 1,
        "Writes": 2,
        "I/O pressure": 50,
        "Stopped by I/O": 40,
        "Memory pressure": 30,
        "Working set": 950,
        "Memory limit": 1000,
        "Swap": 70,
        "Major page faults": 5,
        "OOM kills": 3,
    }
    with prometheus:
        wait_for(lambda: prometheus.count(OURS) == len(read), "every value")
        viewer = OnPrometheus(prometheus, read.time, "host")
        assert {title: viewer.panel(title) for title in panels} == {
            title: {"db": [approx(value)]} for title, value in panels.items()
        }
        alerts = prometheus.alerts()
        del alerts["CgperfUnreachable"]  # any slow scrape meets it
        found = {name: breaking(prometheus, query) for name, query in alerts.items()}
    assert {name: who for name, who in found.items() if who} == {
        "CgperfOutOfMemoryKill": {"db": 3},
        "CgperfMemoryNearLimit": {"db": 95},
        "CgperfMemoryPressure": {"db": approx(20)},
        "CgperfIOPressure": {"db": approx(40)},
    }


@pytest.mark.timed
def test_a_series_outlasts_a_gap_and_is_forgotten_in_the_end(cgroups, collectd):
    (port,) = free_ports(1)
    cgroups.make("leaver")
    plugin = 'Collect "os"\n' + cgroups.block()
    daemon = collectd(plugin, more=writer("prometheus.conf", port), interval=0.2)
    daemon.until(lambda read: "leaver" in read.targets())
    cgroups.remove("leaver")
    daemon.until(lambda read: "leaver" not in read.targets())
    daemon.fresh(8)
    assert b'"leaver"' in get(port, "/metrics")
    wait_for(lambda: b'"leaver"' not in get(port, "/metrics"), "it to be forgotten")


@pytest.mark.timed
def test_real_trouble_meets_the_alerts_conditions(cgroups, collectd, prometheus):
    def with_memory(name, limit, script):
        folder = cgroups.control("memory", name)
        file = "memory.limit_in_bytes" if "memory" in cgroups.twins else "memory.max"
        (folder / file).write_text(str(limit * MIB))
        join = f"echo $$ >{folder}/cgroup.procs"
        command = f'{join}; exec /usr/bin/python3 -c "{script}"'
        return cgroups.run(name, "sh", "-c", command)

    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    cgroups.limit("limited", 0.1)
    cgroups.start("limited", "spin", cpu=first)
    for name in "crowded", "hog":
        cgroups.start(name, "spin", cpu=last)
    hold = "import sys; sys.stdin.readline(); held = b'x' * ({} << 20); input()"
    memory = {"full": 470, "roomy": 100, "killed": 1000}
    holders = [with_memory(x, 500, hold.format(size)) for x, size in memory.items()]
    for holder in holders[:2]:
        holder.tell()
    daemon = collectd(cgroups.block(), more=prometheus.writer, interval=1)

    def culprits(name):
        return set(breaking(prometheus, prometheus.alerts()[name]))

    daemon.until(lambda read: read.get(("full", "memory-usage"), 0) > 470 * MIB)
    with prometheus:
        wait_for(lambda: prometheus.count("cgperf_os_cpus"), "a scrape")
        assert culprits("CgperfOutOfMemoryKill") == set()
        assert culprits("CgperfMemoryNearLimit") == {"full"}
        holders[2].tell()
        assert wait_for(lambda: culprits("CgperfOutOfMemoryKill"), "a kill") == {
            "killed"
        }
        assert culprits("CgperfThrottled") == {"limited"}
        waiting = culprits("CgperfWaitingForNeighbours")
        assert {"crowded", "hog"} <= waiting
        assert not {"full", "roomy"} & waiting
