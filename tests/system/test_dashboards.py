"""
The dashboards' queries against real servers, and carbon's rules on real files.

The plugin runs twice in the x86 guest, whose PMU and resctrl are simulated. What
it sent is replayed, under two host names, through the shipped writer files.
This file stands in for Grafana: it fills in the variables as Grafana does.
"""

import json
import re
import socket
import subprocess
import time

import pytest
import whisper
from harness import BUILD, SOURCE, wait_for
from harness.collectd import Collectd, write_config
from harness.servers import Graphite, InfluxDB, get
from pytest import approx

CONF = SOURCE / "plugin-conf"
VIEWS = "fleet", "host", "target"
HOSTS = {"alpha", "beta"}
TARGETS = {"service-web", "service-db", "service-idle"}
STEP = 10
READS = 4
GROUPS = "os core cache rdt pressure memory topdown stalls numa tlb ref dram"
GROUPS += " accesses offcore"
COLLECT = "".join(f'Collect "{name}"\n' for name in GROUPS.split())

# Made up, as an episode takes too long to stage here: see test_contention.py.
EPISODE = [
    ["service-web", "contention-slowdown", "gauge", 1.5],
    ["service-web", "contention-victim", "gauge", 1],
    ["service-web", "contention-suspect", "gauge", 0.8],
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


def load(store, view):
    return json.loads((CONF / f"grafana/{store}-{view}.json").read_text())


def graphs(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def carbon_rules():
    return {path.name: path.read_text() for path in (CONF / "carbon").iterdir()}


def writer(name, old_port, port):
    text = (CONF / name).read_text()
    assert f'"{old_port}"' in text
    return text.replace(f'"{old_port}"', f'"{port}"')


class Viewer:
    """One dashboard on one store, with some variables chosen."""

    def __init__(self, view, **chosen):
        self.dashboard = load(self.store, view)
        self.values, self.options = {}, {}
        for variable in self.dashboard["templating"]["list"]:
            if variable["type"] != "query":
                continue
            name, keep = variable["name"], variable["regex"].strip("/")
            found = self.find(self.fill(variable["query"]))
            self.options[name] = {each for each in found if re.match(keep, each)}
            if isinstance(choice := chosen.get(name), list):
                assert variable["multi"]
                self.values[name] = self.join(choice)
            else:
                self.values[name] = choice or variable["allValue"] or found[0]

    def fill(self, text):
        return re.sub(r"\$(\w+)", lambda match: self.values[match[1]], text)

    def panel(self, title):
        (panel,) = (each for each in graphs(self.dashboard) if each["title"] == title)
        return {
            name: points
            for query in panel["targets"]
            for name, points in self.run(query).items()
        }


class OnGraphite(Viewer):
    store = "graphite"

    def __init__(self, server, view, **chosen):
        self.server = server
        super().__init__(view, **chosen)

    def join(self, names):
        return "{" + ",".join(names) + "}"

    def find(self, query):
        answer = get(self.server.web, "/metrics/find", query=query)
        return [node["text"] for node in json.loads(answer)]

    def run(self, query):
        return self.server.query(self.fill(query["target"]))


class OnInfluxDB(Viewer):
    store = "influxdb"

    def __init__(self, server, database, start, view, **chosen):
        self.server, self.database = server, database
        self.span = f"time >= {start - 60}s and time <= {start + 100}s"
        super().__init__(view, **chosen)

    def join(self, names):
        return "(" + "|".join(names) + ")"

    def find(self, query):
        series = self.server.query(self.database, query)
        return [row[-1] for each in series for row in each["values"]]

    def run(self, query):
        self.values |= {"timeFilter": self.span, "__interval": f"{STEP}s"}
        lines = {}
        for series in self.server.query(self.database, self.fill(query["query"])):
            tag = query["alias"].removeprefix("$tag_")
            name = series["tags"][tag] if tag != query["alias"] else tag
            assert name not in lines
            lines[name] = [value for _, value in series["values"] if value is not None]
        return {name: points for name, points in lines.items() if points}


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
    return {host: [read + EPISODE for read in reads] for host, reads in hosts.items()}


def replay(folder, writers, sent, start):
    """Puts each read into a collectd, one stored step after the last."""
    path = folder / "socket"
    more = f'LoadPlugin unixsock\n<Plugin unixsock>\nSocketFile "{path}"\n</Plugin>\n'
    daemon = Collectd(write_config(folder, None, STEP, more + writers))
    with socket.socket(socket.AF_UNIX) as client:
        wait_for(lambda: client.connect_ex(str(path)) == 0, "collectd's socket")
        with client.makefile("rw") as stream:
            for host, reads in sent.items():
                for i, read in enumerate(reads):
                    for target, label, kind, value in read:
                        name = f"{host}/cgperf-{target}/{kind}-{label}"
                        stream.write(f"PUTVAL {name} {start + STEP * i}:{value}\n")
                        stream.flush()
                        assert stream.readline().startswith("0 ")
    return daemon


@pytest.fixture(scope="module")
def stores(sent, tmp_path_factory):
    """Ways to open a dashboard, once every value has reached every store."""
    folder = tmp_path_factory.mktemp("stores")
    start = int(time.time()) // STEP * STEP - STEP * (READS + 1)
    count = sum(len(read) for reads in sent.values() for read in reads)

    def in_graphite():
        return sum(map(len, graphite.query("collectd.*.cgperf.*.*.*").values()))

    def in_influxdb(database):
        series = influxdb.query(database, "SELECT count(value) FROM /.*/")
        return sum(each["values"][0][1] for each in series)

    with (
        Graphite(folder / "graphite", carbon_rules()) as graphite,
        InfluxDB(folder / "influxdb") as influxdb,
    ):
        writers = (
            "WriteThreads 1\n"
            + writer("graphite.conf", 2003, graphite.port)
            + writer("influxdb-udp.conf", 8089, influxdb.udp)
            + writer("influxdb-network.conf", 25826, influxdb.network)
        )
        with replay(folder, writers, sent, start):
            wait_for(lambda: in_graphite() == count, "every value in Graphite")
        for database in "udp", "net":
            wait_for(lambda name=database: in_influxdb(name) == count, database)
        yield {
            "graphite": lambda *a, **k: OnGraphite(graphite, *a, **k),
            "cgperf": lambda *a, **k: OnInfluxDB(influxdb, "udp", start, *a, **k),
            "cgperf_value": lambda *a, **k: OnInfluxDB(influxdb, "net", start, *a, **k),
        }


@pytest.fixture(params=["graphite", "cgperf", "cgperf_value"])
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
    assert viewer.options["target"] == TARGETS
    for panel in graphs(viewer.dashboard):
        links = panel["fieldConfig"]["defaults"]["links"]
        for query in panel["targets"]:
            lines = viewer.run(query)
            assert lines, (panel["title"], query)
            assert {len(points) for points in lines.values()} == {READS}, query
            for link in links:  # a line's name must be fit for the variable
                name = re.search(r"var-(\w+)=\$\{__series.name", link["url"])[1]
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
    assert fleet.panel("Cycles per instruction by host") == {
        host: cpi(hosts={host}) for host in HOSTS
    }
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
    assert show("host", host="beta").panel("CPUs kept busy") == {
        name: approx(totals(sent, "os-cpus", {"beta"}, {name}), abs=1e-5)
        for name in TARGETS
    }
    assert fleet.panel("Targets") == {"measured": [6] * READS, "dropped": [0] * READS}
    assert fleet.panel("Hosts that can measure each group")["rdt"] == [2] * READS


def test_the_json_is_what_the_generator_writes(tmp_path):
    subprocess.run([SOURCE / "scripts/dashboards", tmp_path], check=True)
    fresh, kept = (
        {path.name: path.read_text() for path in folder.iterdir()}
        for folder in (tmp_path, CONF / "grafana")
    )
    assert fresh == kept, "run scripts/dashboards"


@pytest.mark.parametrize("store", ["graphite", "influxdb"])
def test_links_lead_to_dashboards_and_their_variables(store):
    dashboards = [load(store, view) for view in VIEWS]
    variables = {
        each["uid"]: {variable["name"] for variable in each["templating"]["list"]}
        for each in dashboards
    }
    reached = set()
    for dashboard in dashboards:
        assert dashboard["links"][0]["tags"] == dashboards[0]["tags"]
        for panel in graphs(dashboard):
            for link in panel["fieldConfig"]["defaults"]["links"]:
                uid = re.match(r"/d/([\w-]+)\?", link["url"])[1]
                used = re.findall(r"var-(\w+)|(\w+):queryparam", link["url"])
                assert {"".join(name) for name in used} <= variables[uid]
                reached.add(uid)
    assert reached == {each["uid"] for each in dashboards[1:]}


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
