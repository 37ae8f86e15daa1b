"""Known answers read back from Graphite and InfluxDB, with the shipped snippets."""

import functools
import itertools

import pytest
from harness import SOURCE, wait_for
from harness.servers import Graphite, InfluxDB
from pytest import approx

PAGES = 50000
SERIES = "collectd.test.cgperf.service-web.operations_per_second.os-page_faults"
MEASUREMENTS = {"udp": "cgperf", "net": "cgperf_value"}


def snippet(name, usual_port, port):
    text = (SOURCE / "plugin-conf" / name).read_text()
    assert f'"{usual_port}"' in text
    return text.replace(f'"{usual_port}"', f'"{port}"')


@pytest.fixture
def influxdb(root, tmp_path):
    with InfluxDB(tmp_path / "influxdb") as server:
        server.snippets = snippet("influxdb-udp.conf", 8089, server.udp)
        server.snippets += snippet("influxdb-network.conf", 25826, server.network)
        yield server


def send_one_read(cgroups, stepped, writers):
    """Returns the page faults that the daemon has sent, once, for service-web."""
    worker = cgroups.start("web.service", "faults", PAGES).ready()
    daemon = stepped(f'<Cgroups>\nMatch "{cgroups.path}/*"\n</Cgroups>', more=writers)
    worker.step()
    faults = daemon.read()["service-web", "os-page_faults"]
    daemon.stop()  # which empties the writers' buffers
    assert faults == approx(PAGES, rel=0.01)
    return faults


def page_faults_in(influxdb, database):
    """Pairs of a time in ms and a rate."""
    series = influxdb.query(
        database,
        f"SELECT value FROM {MEASUREMENTS[database]} WHERE host = 'test' AND "
        "instance = 'service-web' AND type = 'operations_per_second' AND "
        "type_instance = 'os-page_faults'",
    )
    return series[0]["values"] if series else []


def test_a_count_comes_back_from_graphite(cgroups, stepped, tmp_path):
    with Graphite(tmp_path / "graphite") as graphite:
        writer = snippet("graphite.conf", 2003, graphite.port)
        faults = send_one_read(cgroups, stepped, writer)
        graphite.wait_until_stored(SERIES)
        assert wait_for(lambda: graphite.query(SERIES), SERIES) == {SERIES: [faults]}


def test_a_count_comes_back_from_influxdb(cgroups, stepped, influxdb):
    faults = send_one_read(cgroups, stepped, influxdb.snippets)
    for database in MEASUREMENTS:
        points = functools.partial(page_faults_in, influxdb, database)
        assert [rate for _, rate in wait_for(points, database)] == [faults]


def run_known_workload(cgroups, collectd, writers, interval):
    worker = cgroups.start("web.service", "faults", PAGES).ready()
    config = f'<Cgroups>\nMatch "{cgroups.path}/*"\n</Cgroups>'
    daemon = collectd(config, more=writers, interval=interval)
    daemon.fresh()
    worker.step()
    daemon.fresh()
    return daemon


@pytest.mark.timed
def test_graphite(cgroups, collectd, tmp_path):
    with Graphite(tmp_path / "graphite") as graphite:
        writer = snippet("graphite.conf", 2003, graphite.port)
        daemon = run_known_workload(cgroups, collectd, writer, 2)
        sent = daemon.reads[1:]
        graphite.wait_until_stored(SERIES)
        wait_for(
            lambda: len(graphite.query(SERIES).get(SERIES, [])) >= len(sent), SERIES
        )
        rates = graphite.query(SERIES)[SERIES]
        assert "collectd.test.cgperf._self.gauge.plugin-targets" in graphite.query(
            "collectd.*.cgperf._self.*.*"
        )
        daemon.stop()
    # Graphite keeps whole seconds, so the intervals are the daemon's.
    faults = sum(rate * read.seconds for rate, read in zip(rates, sent, strict=False))
    assert faults == approx(PAGES, rel=0.01)


@pytest.mark.timed
def test_influxdb(cgroups, collectd, influxdb):
    daemon = run_known_workload(cgroups, collectd, influxdb.snippets, 1)
    sent = len(daemon.reads) - 1
    for database in MEASUREMENTS:
        points = functools.partial(page_faults_in, influxdb, database)
        wait_for(lambda p=points: len(p()) >= sent, f"points in {database}")
        pairs = itertools.pairwise(points())
        faults = sum(rate * (end - start) / 1000 for (start, _), (end, rate) in pairs)
        assert faults == approx(PAGES, rel=0.01), database


@pytest.mark.timed
def test_20000_values_reach_influxdb_with_default_buffers(cgroups, collectd, influxdb):
    cgroups.make(*map(str, range(4000)))
    config = f'Collect "os"\nMaxTargets 4000\n{cgroups.block()}'
    daemon = collectd(config, more=influxdb.snippets, interval=10)
    read = daemon.until(lambda read: read.targets())
    assert sum(not target.startswith("_") for target, _ in read) == 20000
    daemon.stop()

    for database, measurement in MEASUREMENTS.items():
        query = (
            f"SELECT count(value) FROM {measurement} WHERE instance !~ /^_/ "
            f"AND time < {round(read.time) + 2}s"
        )
        wait_for(
            lambda database=database, query=query: (
                [series["values"][0][1] for series in influxdb.query(database, query)]
                == [20000]
            ),
            f"all values in {database}",
            patience=30,
        )
