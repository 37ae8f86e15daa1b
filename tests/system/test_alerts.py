"""The alerts of a run, from a real Prometheus."""

import json
from pathlib import Path

import pytest
from harness import wait_for
from harness.runs import Stub, make_run, pprof, profile, report, work
from harness.servers import Prometheus, free_ports

SNAPSHOT = pprof({("main", "keep"): 1000}, None)
QUICK = ["--mode", "heap", "--interval", 600]
RULES = """
groups:
- name: test
  interval: 100ms
  rules:
  - {alert: Trouble, expr: trouble > 0, labels: {severity: page}}
  - {alert: Pending, expr: vector(1), for: 1h}
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Service(Stub):
    """It has a heap profile, and a metric for each of its troubles."""

    def __init__(self):
        self.troubles = set()
        super().__init__(self.answer_with_troubles)

    def answer_with_troubles(self, request):
        lines = (f"trouble{{what={json.dumps(each)}}} 1\n" for each in self.troubles)
        is_scrape = request.path == "/metrics"
        request.send("".join(lines).encode() if is_scrape else SNAPSHOT)


@pytest.mark.timed
def test_a_report_has_the_alerts_of_its_run_and_a_comparison_the_new_ones(tmp_path):
    def cause(*troubles):
        def is_firing():
            found = prometheus.query('ALERTS{alertstate="firing"}')
            return {labels["what"] for labels, _ in found} == set(troubles)

        service.troubles = set(troubles)
        wait_for(is_firing, "the alerts")

    odd = "<b>|`x`"
    prometheus = Prometheus(tmp_path / "prometheus", RULES)
    with Service() as service:
        prometheus.exporter = service.server_port
        with prometheus:
            url = f"http://me:secret@127.0.0.1:{prometheus.http}/graph?g0.expr=up"
            cause("before the run")
            cause("always")
            profile("run", "a", *QUICK, "--prometheus", url, service.url, "--", "true")
            profile("start", "b", *QUICK, "--prometheus", url, service.url)
            cause("always", odd)
            cause("always")
            printed = profile("stop").stdout

    def whats(alerts):
        assert {each["name"] for each in alerts} == {"Trouble"}
        return {each["labels"]["what"] for each in alerts}

    assert whats(report("analyze", "a")["alerts"]) == {"always"}
    assert whats(report("analyze", "b")["alerts"]) == {"always", odd}
    assert whats(report("compare", "a", "b")["new_alerts"]) == {odd}
    assert report("compare", "b", "a")["new_alerts"] == []
    assert "2 alerts fired" in printed
    assert 'severity="page", what="always"}' in printed
    assert (
        "<b>" not in Path("profiles/b/compare-a.html").read_text().split("<script")[0]
    )
    assert "secret" not in printed + Path("profiles/b/manifest.json").read_text()


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (None, "Couldn't connect"),
        (lambda request: request.send(b"", 401), "HTTP 401"),
        (lambda request: request.send(b"<html>"), "not that of Prometheus's API"),
        (lambda request: request.send(b'{"data": 1}'), "not that of Prometheus's API"),
    ],
)
def test_alerts_that_cannot_be_read_are_not_taken_for_none(answer, problem):
    with Service() as service, Stub(answer) as server:
        url = server.url if answer else f"http://127.0.0.1:{free_ports(1)[0]}"
        said = profile("start", "r", *QUICK, "--prometheus", url, service.url).stderr
        printed = profile("stop").stdout
    assert problem in said
    assert problem in printed
    assert "alerts fired" not in printed
    assert "alerts" not in report("analyze", "r")


def test_a_comparison_lists_an_alert_once_and_needs_both_lists():
    def run(name, *names):
        alerts = [
            {"name": each, "labels": {"a": "1"}, "from": 1, "until": 2}
            for each in names
        ]
        members = {"prometheus": {"origin": "http://p"}, "alerts": alerts}
        make_run(name, [work(a=900)], run=members)

    run("a", "Old")
    run("b", "Old", "New")
    run("c", "New")
    make_run("without", [work(a=900)])
    printed = profile("compare", "--fail-over", 5, "a", "b,c").stdout
    assert "- 1 new alert fired, beginning with `New`." in printed
    assert '|        1 s |        2 s | `New{a="1"}` |' in printed
    assert "Old" not in printed
    assert "not known which are new" in profile("compare", "without", "b").stdout
