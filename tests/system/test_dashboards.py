"""
The dashboards' queries against real servers, carbon's rules on real files, and
the writer files against a server that has stalled.

The plugin runs twice in the x86 guest, whose PMU and resctrl are simulated. What
it sent is replayed, under two host names, through the shipped writer files.
harness/grafana.py stands in for Grafana.
"""

import contextlib
import json
import re
import socket
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest
import whisper
from harness import BUILD, PATIENCE, SOURCE, wait_for
from harness.grafana import STEP, OnGraphite, OnInfluxDB, OnPrometheus, graphs, load
from harness.host_root import HostRoot
from harness.servers import (
    Graphite,
    InfluxDB,
    Prometheus,
    free_ports,
    get,
    is_listening,
)
from harness.writers import CONF, NO_EXPIRY, PORTS, Relay, StalledCarbon, writer
from pytest import approx

STORES = "graphite", "influxdb", "prometheus"
VIEWS = "fleet", "host", "target"
HOSTS = {"alpha", "beta"}
TARGETS = {"service-web", "service-db", "service-idle"}
READS = 4
GROUPS = "os sched core cache rdt pressure memory io topdown stalls numa tlb ref"
GROUPS += " dram accesses offcore"
COLLECT = "".join(f'Collect "{name}"\n' for name in GROUPS.split())

# Made up, as an episode takes too long to stage here: see test_contention.py.
EPISODE = [
    ["service-web", "contention-slowdown", "gauge", 1.5],
    ["service-web", "contention-victim", "gauge", 1],
    ["service-web", "contention-suspect", "gauge", 0.8],
]
# Made up, as the guest has no disk and no swap. test_prometheus.py has these values
# from the plugin.
DISKS = [
    ["service-web", "io-read_bytes", "gauge", 4096],
    ["service-web", "io-write_bytes", "gauge", 65536],
    ["service-web", "io-reads", "operations_per_second", 3],
    ["service-web", "io-writes", "operations_per_second", 7],
    ["service-web", "memory-swap", "bytes", 8192],
]

# web has a CPI of 0.5 on alpha, where it is busy, and 4 on beta, where it is not.
# The workloads declare their work, as cycles, instructions and bytes of memory traffic.
IN_THE_GUEST = f"""
import json, os, pathlib, re
from harness import wait_for
from harness.cgroups import Cgroups
from harness.collectd import SteppedCollectd, write_config

# pressure-throttled is sent only if a period of the CPU limit has ended. Setting
# the limit starts one, which a task that runs so briefly may not.
def pass_a_period(cgroup):
    def periods():
        return re.search(r"nr_periods (.*)", (cgroup / "cpu.stat").read_text())[1]

    before = periods()
    (cgroup / "cpu.max").write_text("200000")
    wait_for(lambda: periods() != before, "the end of a period")

def work_and_read(workers, daemon):
    for cgroup, worker in workers.items():
        worker.step()
        worker.wait_until_asleep()
        pass_a_period(cgroup)
    read = daemon.read()
    return [[*key, daemon.types[key[1]], value] for key, value in read.items()]

# Top-down is withheld unless its counts could be true. These are for a million cycles.
for event in "0x019c 800000", "0x02c2 1200000", "0x010e 1400000", "0x010d 50000":
    pathlib.Path("/sys/module/simhw/parameters/raw_rate").write_text(event + " cycles")

out, sent = pathlib.Path(os.environ["OUT"]), {{}}
for host, web in ("alpha", (2e9, 4e9, 2e9)), ("beta", (6e8, 1.5e8, 6e8)):
    with Cgroups(".slice") as cgroups:
        workers = {{}}
        for name, work in ("web.service", web), ("db.service", (1e9, 5e8, 1e9)):
            worker = cgroups.start(name, "declare", "%d %d %d" % work)
            workers[cgroups.dir / name] = worker.ready()
        cgroups.start("idle.service", "threads", 1).ready().wait_until_asleep()
        for parent in cgroups.mount, cgroups.dir:
            (parent / "cgroup.subtree_control").write_text("+cpu +memory")
        for cgroup in workers:
            (cgroup / "cpu.max").write_text("200000")
            (cgroup / "memory.max").write_text("1G")
        text = {COLLECT!r} + cgroups.block(name="%{{name}}")
        config = write_config(out / host, text, SteppedCollectd.INTERVAL)
        with SteppedCollectd(config) as daemon:
            daemon.started()
            sent[host] = [work_and_read(workers, daemon) for _ in range({READS})]
(out / "sent.json").write_text(json.dumps(sent))
"""


def carbon_rules():
    return {path.name: path.read_text() for path in (CONF / "carbon").iterdir()}


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """For each host and read, rows of target, label, type and value."""
    out = tmp_path_factory.mktemp("guest")
    subprocess.run(
        [
            *(SOURCE / "tests/guest/x86/run", "--out", out),
            *("--append", "simhw.declared=1 simhw.counters=32"),
            *("--model", "85"),  # Skylake has every value that a panel shows
            *("--env", f"CGPERF_BUILD={BUILD}", "--env", f"PYTHONPATH={SOURCE}/tests"),
            *("/usr/bin/python3", "-B", "-c", IN_THE_GUEST),
        ],
        check=True,
    )
    hosts = json.loads((out / "sent.json").read_text())
    # Where web had no wait, fault or kill, each 0 becomes a number of its own, so that
    # a panel that shows the wrong value cannot pass.
    rows = [row for reads in hosts.values() for read in reads for row in read]
    for i, row in enumerate(row for row in rows if row[0] == "service-web"):
        if row[1].startswith(("sched-", "pressure-", "memory-")):
            row[3] = row[3] or (i + 1) / 8
    made_up = EPISODE + DISKS
    return {host: [read + made_up for read in reads] for host, reads in hosts.items()}


def replay(relay, prometheus, sent, start):
    """Puts each read into a collectd, one stored step after the last."""
    count = 0
    for i in range(READS):
        values = [
            (f"{host}/cgperf-{target}/{kind}-{label}", start + STEP * i, value)
            for host, reads in sent.items()
            for target, label, kind, value in reads[i]
        ]
        relay.put(values)
        count += len(values)
        wait_for(lambda n=count: prometheus.count('{kind=~".+"}') == n, "a scrape")
    return count


@pytest.fixture(scope="module")
def stores(sent, tmp_path_factory):
    """Ways to open a dashboard, once every value has reached every store."""
    folder = tmp_path_factory.mktemp("stores")
    start = int(time.time()) // STEP * STEP - STEP * (READS + 1)

    def in_graphite():
        return sum(map(len, graphite.query("collectd.*.cgperf.*.*.*").values()))

    def in_influxdb(database):
        series = influxdb.query(database, "SELECT count(value) FROM /.*/")
        return sum(each["values"][0][1] for each in series)

    with (
        Graphite(folder / "graphite", carbon_rules()) as graphite,
        InfluxDB(folder / "influxdb") as influxdb,
        Prometheus(folder / "prometheus") as prometheus,
    ):
        writers = (
            "WriteThreads 1\n"
            + writer("graphite.conf", graphite.port)
            + writer("influxdb-udp.conf", influxdb.udp)
            + writer("influxdb-network.conf", influxdb.network)
            + writer("prometheus.conf", prometheus.exporter)
        )
        with Relay(folder, writers) as relay:
            count = replay(relay, prometheus, sent, start)
            wait_for(lambda: in_graphite() == count, "every value in Graphite")
        for database in "udp", "net":
            wait_for(lambda name=database: in_influxdb(name) == count, database)
        yield {
            "graphite": partial(OnGraphite, graphite),
            "cgperf": partial(OnInfluxDB, influxdb, "udp", start),
            "cgperf_value": partial(OnInfluxDB, influxdb, "net", start),
            "prometheus": partial(OnPrometheus, prometheus, start),
        }


@pytest.fixture(params=["graphite", "cgperf", "cgperf_value", "prometheus"])
def show(request, stores):
    return stores[request.param]


def totals(sent, label, hosts=HOSTS, targets=TARGETS):
    """For each read, the sum of what was sent."""
    return [
        sum(
            value
            for host in hosts
            for target, name, _, value in sent[host][i]
            if name == label and target in targets
        )
        for i in range(READS)
    ]


def ratios(sent, above, below, **where):
    pairs = zip(totals(sent, above, **where), totals(sent, below, **where), strict=True)
    return [a / b for a, b in pairs]


@pytest.mark.slow
@pytest.mark.boots
@pytest.mark.parametrize(
    ("view", "chosen"),
    [
        ("fleet", {}),
        ("fleet", {"host": ["alpha", "beta"], "target": ["service-web", "service-db"]}),
        ("host", {"host": "beta"}),
        ("target", {"target": "service-web"}),
    ],
)
def test_every_query_has_data(show, view, chosen):
    viewer = show(view, **chosen)
    assert viewer.options["host"] == HOSTS
    assert viewer.options["target"] == TARGETS | {"_other"}
    for panel in graphs(viewer.dashboard):
        links = panel["fieldConfig"]["defaults"]["links"]
        for query in panel["targets"]:
            lines = viewer.run(query)
            assert lines, (panel["title"], query)
            assert {len(points) for points in lines.values()} == {READS}, query
            for link in links:  # a line's name must be fit for the variable
                name = re.search(r"var-(\w+)=\$\{__", link["url"])[1]
                assert set(lines) <= viewer.options[name]


@pytest.mark.slow
@pytest.mark.boots
def test_cpi_is_total_cycles_over_total_instructions(show, sent):
    def cpi(**where):
        return approx(
            ratios(sent, "core-cycles", "core-instructions", **where), rel=1e-5
        )

    web = {"service-web"}
    fleet, target = show("fleet"), show("target", target="service-web")
    by_target = fleet.panel("Cycles per instruction")
    assert by_target == {  # and the idle one has none
        "service-web": cpi(targets=web),
        "service-db": cpi(targets={"service-db"}),
    }
    assert target.panel("Cycles per instruction") == {"CPI": cpi(targets=web)}
    assert target.panel("Cycles per instruction by host") == {
        "alpha": approx([0.5] * READS),
        "beta": approx([4] * READS),
    }
    # The mean of the two would be 2.25.
    assert max(by_target["service-web"]) < 1.5


@pytest.mark.slow
@pytest.mark.boots
def test_totals_shares_and_health(show, sent):
    fleet, web = show("fleet"), {"service-web"}
    misses = ratios(sent, "cache-misses", "cache-references", targets=web)
    assert fleet.panel("Cache misses")["service-web"] == approx(
        [100 * share for share in misses], rel=1e-5
    )
    assert fleet.panel("Memory bandwidth")["service-web"] == approx(
        totals(sent, "rdt-bandwidth", targets=web)
    )
    assert fleet.panel("Targets") == {"measured": [6] * READS, "dropped": [0] * READS}
    assert fleet.panel("Hosts that can measure each group")["rdt"] == [2] * READS


def points(sent, host, target, label):
    """collectd's writers round to six decimals."""
    found = [
        row[3] for read in sent[host] for row in read if row[:2] == [target, label]
    ]
    return found and approx(found, abs=1e-6)


@pytest.mark.slow
@pytest.mark.boots
def test_a_hosts_total_is_what_the_host_sent(show, sent):
    """Choosing targets does not change it, as it would change their sum."""
    fleet = show("fleet", target=["service-web", "service-idle"])
    for title, target in ("kept busy", "_host"), ("outside all targets", "_other"):
        assert fleet.panel(f"CPUs {title} by host") == {
            host: points(sent, host, target, "os-cpus") for host in HOSTS
        }
    assert show("host", host="beta").panel("CPUs of the host") == {
        "whole host": points(sent, "beta", "_host", "os-cpus"),
        "outside all targets": points(sent, "beta", "_other", "os-cpus"),
    }


BY_TARGET = {
    "CPUs kept busy": "os-cpus",
    "Memory bandwidth": "rdt-bandwidth",
    "Cache occupancy": "rdt-llc_occupancy",
    "Context switches": "os-context_switches",
    "Cache misses per 1,000 instructions": "cache-mpki",
    "Page faults": "os-page_faults",
    "Waiting behind other cgroups": "sched-waiting_others",
    "Delaying other cgroups": "sched-delaying",
    "Waiting for a CPU": "sched-waiting",
    "Wait for a CPU, 99th percentile": "sched-latency_p99",
    "CPU pressure": "pressure-cpu_some",
    "Periods throttled": "pressure-throttled",
    "Working set": "memory-working_set",
    "Memory limit": "memory-limit",
    "Swap": "memory-swap",
    "Major page faults": "memory-major_faults",
    "Memory pressure": "pressure-memory_some",
    "OOM kills": "memory-oom_kills",
    "Bytes read": "io-read_bytes",
    "Bytes written": "io-write_bytes",
    "I/O pressure": "pressure-io_some",
    "Reads": "io-reads",
    "Writes": "io-writes",
    "Stopped by I/O": "pressure-io_full",
    "Back-end bound": "topdown-backend_bound",
    "Stalled on loads": "stalls-memory",
    "Loads from another node": "numa-remote_share",
    "Slowdown": "contention-slowdown",
    "Victims": "contention-victim",
    "Suspects": "contention-suspect",
}
OF_ONE_TARGET = {
    "CPU time and waiting": {
        "running": "os-cpus",
        "waiting": "sched-waiting",
        "waiting behind others": "sched-waiting_others",
        "delaying others": "sched-delaying",
    },
    "Wait for a CPU, on the worst host": {
        "mean": "sched-latency_mean",
        "p99": "sched-latency_p99",
    },
    "Memory, at its highest on any host": {
        "usage": "memory-usage",
        "working set": "memory-working_set",
        "swap": "memory-swap",
        "limit": "memory-limit",
    },
    "Disk traffic": {"read": "io-read_bytes", "written": "io-write_bytes"},
    "Disk operations": {"reads": "io-reads", "writes": "io-writes"},
}


@pytest.mark.slow
@pytest.mark.boots
def test_panels_show_what_each_target_sent(show, sent):
    host = show("host", host="beta")
    for title, label in BY_TARGET.items():
        lines = {x: points(sent, "beta", x, label) for x in TARGETS | {"_other"}}
        assert host.panel(title) == {x: y for x, y in lines.items() if y != []}, title
    target = show("target", host=["beta"], target="service-web")
    for title, lines in OF_ONE_TARGET.items():
        assert target.panel(title) == {
            name: points(sent, "beta", "service-web", label)
            for name, label in lines.items()
        }


@pytest.mark.slow
@pytest.mark.boots
def test_every_metric_of_the_alerts_is_one_that_the_plugin_sends(stores):
    prometheus = stores["prometheus"]("fleet").server
    used = set(re.findall(r"cgperf_\w+", " ".join(prometheus.alerts().values())))
    assert len(used) > 10
    assert used - set(prometheus.api("label/__name__/values")) == set()


def test_the_json_is_what_the_generator_writes(tmp_path):
    subprocess.run([SOURCE / "scripts/dashboards", tmp_path], check=True)
    fresh, kept = (
        {path.name: path.read_text() for path in folder.iterdir()}
        for folder in (tmp_path, CONF / "grafana")
    )
    assert fresh == kept, "run scripts/dashboards"


@pytest.mark.parametrize("store", STORES)
def test_links_fit_the_variables_of_the_dashboards_they_lead_to(store):
    dashboards = {f"cgperf-{store}-{view}": load(store, view) for view in VIEWS}
    takes_many = {
        each["uid"]: {x["name"]: x.get("multi") for x in each["templating"]["list"]}
        for each in dashboards.values()
    }
    for here, dashboard in dashboards.items():
        # That would pass on every variable, and so "All".
        assert not any(link.get("includeVars") for link in dashboard["links"])
        links = [link for link in dashboard["links"] if link["url"].startswith("/d/")]
        assert len(links) == 2
        for panel in graphs(dashboard):
            links += panel["fieldConfig"]["defaults"]["links"]
        reached = set()
        for link in links:
            reached.add(there := re.match(r"/d/([\w-]+)\?", link["url"])[1])
            assert set(re.findall(r"var-(\w+)", link["url"])) <= set(takes_many[there])
            for name in re.findall(r"(\w+):queryparam", link["url"]):
                source, destination = takes_many[here][name], takes_many[there][name]
                assert destination or not source, link
        assert reached == set(dashboards) - {here}


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("view", VIEWS)
def test_rows_are_open(store, view):
    rows = [panel for panel in load(store, view)["panels"] if panel["type"] == "row"]
    assert {(row["collapsed"], len(row["panels"])) for row in rows} == {(False, 0)}


@pytest.mark.slow
def test_carbon_keeps_sparse_series_when_it_rolls_up(tmp_path):
    """Two points in a step of 5 minutes, which has room for 30."""
    expected = {
        "job.operations_per_second.core-cycles": (30 + 90) / 30,
        "job.gauge.os-cpus": (30 + 90) / 30,
        "job.gauge.os-cpus_system": (30 + 90) / 30,
        "job.gauge.sched-waiting_others": (30 + 90) / 30,
        "job.gauge.sched-delaying": (30 + 90) / 30,
        "job.gauge.rdt-bandwidth_local-domain0": (30 + 90) / 30,
        "job.gauge.io-read_bytes": (30 + 90) / 30,
        "job.gauge.io-write_bytes": (30 + 90) / 30,
        "job.operations_per_second.io-writes": (30 + 90) / 30,
        "job.operations_per_second.memory-oom_kills": (30 + 90) / 30,
        "_host.gauge.os-cpus": (30 + 90) / 30,
        "_other.gauge.sched-waiting": (30 + 90) / 30,
        "job.bytes.memory-swap": 60,
        "job.gauge.sched-latency_p99": 60,
        "job.gauge.core-cpi": 60,
        "job.percent.cache-miss": 60,
        "job.bytes.rdt-llc_occupancy": 60,
        "_self.gauge.core-available": 30,
        "_self.gauge.core-withheld": 90,
        "_self.gauge.plugin-errors": 90,
    }
    start = int(time.time()) // 300 * 300 - 600

    def file(name):
        return tmp_path / f"whisper/collectd/h/cgperf/{name.replace('.', '/')}.wsp"

    def kept(name, archive):
        if not file(name).exists() or file(name).stat().st_size < 312532:
            return []
        _, points = whisper.fetch(file(name), start - 3600, archiveToSelect=archive)
        return [point for point in points if point is not None]

    with Graphite(tmp_path, carbon_rules()) as graphite:
        with socket.create_connection(("127.0.0.1", graphite.port)) as lines:
            for name in expected:
                for offset, value in (10, 30), (20, 90):
                    line = f"collectd.h.cgperf.{name} {value} {start + offset}\n"
                    lines.sendall(line.encode())
        wait_for(lambda: all(kept(x, "10s") == [30, 90] for x in expected), "the files")

    assert {name: kept(name, "5m") for name in expected} == {
        name: [value] for name, value in expected.items()
    }
    assert kept("job.operations_per_second.core-cycles", "1h") == [approx(120 / 360)]
    assert kept("job.gauge.core-cpi", "1h") == [60]
    assert file("job.gauge.core-cpi").stat().st_size == 312532


def megabytes(daemon):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024 / 1e6


def test_all_writer_files_work_together_and_have_one_limit(tmp_path):
    limits = {
        tuple(re.findall(r"^WriteQueueLimit(High|Low) (\d+)$", writer(name, 1), re.M))
        for name in PORTS
    }
    assert limits == {(("High", "100000"), ("Low", "100000"))}

    with contextlib.ExitStack() as stack:
        carbon = stack.enter_context(StalledCarbon())
        ports = {"graphite.conf": carbon.port, "prometheus.conf": free_ports(1)[0]}
        receivers = []
        for name in "influxdb-udp.conf", "influxdb-network.conf":
            receivers.append(stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)))
            receivers[-1].bind(("127.0.0.1", 0))
            receivers[-1].settimeout(PATIENCE)
            ports[name] = receivers[-1].getsockname()[1]
        for name, port in ports.items():
            (tmp_path / name).write_text(writer(name, port))
        includes = "".join(f'Include "{tmp_path / name}"\n' for name in ports)
        carbon.release()
        with Relay(tmp_path, includes) as relay:
            relay.put([("h/cgperf-web/gauge-os-cpus", int(time.time()), 1)])
            page = ports["prometheus.conf"]
            wait_for(lambda: is_listening(page) and b"os-cpus" in get(page, "/"), "it")
        assert relay.process.returncode == 0
        wait_for(lambda: carbon.lines == 1, "a line")
        assert all(b"os-cpus" in receiver.recv(2000) for receiver in receivers)


@pytest.mark.parametrize("limited", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_stalled_graphite_fills_collectds_queue_to_its_limit(tmp_path, limited):
    """Long names, so that few of the values fit into the kernel's buffers."""
    count, name = 300_000, f"{'h' * 100}/other-{'i' * 100}/gauge"
    with contextlib.ExitStack() as stack:
        carbon = StalledCarbon()
        config = writer("graphite.conf", carbon.port)
        if not limited:
            config = config.replace("\nWriteQueueLimit", "\n#")
        relay = stack.enter_context(Relay(tmp_path, config))
        stack.enter_context(carbon)  # closed first, or collectd could not end
        relay.put([(name, 1, 0)])
        before = megabytes(relay)
        relay.put((f"{name}-{i % 1000}", 2 + i, 0) for i in range(count))
        grown = megabytes(relay) - before
        print(f"grew by {grown:.0f} MB")
        assert grown < 90 if limited else grown > 180
        carbon.release()
        wait_for(lambda: carbon.lines > (100_000 if limited else count), "the queue")
    assert bool(relay.logged("Dropping 100% of metrics")) == limited


@pytest.mark.slow
@pytest.mark.parametrize("limited", [True, False])
def test_a_stalled_graphite_fills_the_plugins_own_queue_to_its_limit(
    cgroups, stepped, tmp_path, limited
):
    """Seven million values, which do not pass through collectd's queue."""
    host = HostRoot(tmp_path / "host", cgroups.dir)
    cgroups.make(*map(str, range(2000)))
    roster = host.path / "run/cgperf/targets.json"
    plugin = 'Collect "os"\nMaxTargets 9000\n<Cgroups>\nMatch "/*"\n</Cgroups>'
    with StalledCarbon() as carbon:
        config = NO_EXPIRY + writer("graphite.conf", carbon.port)
        if not limited:
            config = config.replace("\nWriteQueueLimit", "\n#")
        daemon = stepped(host.option + plugin, more=config)
        before = megabytes(daemon)
        for i in range(600):
            cgroups.make(f"new{i}")
            daemon.move_clock(100)
            wait_for(lambda i=i: f'"new{i}"' in roster.read_text(), "another read")
        grown = megabytes(daemon) - before
        print(f"grew by {grown:.0f} MB")
        assert 50 < grown < 100
        assert len(daemon.logged("values are sent late")) == 1
        assert not daemon.logged("Dropping")
