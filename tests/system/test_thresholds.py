"""plugin-conf/thresholds.conf, as shipped, in collectd's threshold plugin."""

import itertools
import re

import pytest
from harness import SOURCE, wait_for
from harness.writers import NO_EXPIRY, Relay

RULES = (SOURCE / "plugin-conf/thresholds.conf").read_text()
LOG = 'LoadPlugin logfile\n<Plugin logfile>\nFile "stderr"\n</Plugin>\n'
ALERT = re.compile(
    r"severity = (WARNING|FAILURE), host = ([^,]+), plugin = cgperf, "
    r"plugin_instance = ([^,]+), type = \w+, type_instance = ([^,]+),"
)


def alerts(daemon):
    """Each is a severity, a host, a target and a value."""
    return {match.groups() for line in daemon.log if (match := ALERT.search(line))}


def services(cgroups, more=""):
    return more + cgroups.block(name="%{name}")


@pytest.mark.timed
def test_an_excess_warns_unless_the_target_has_a_higher_limit(cgroups, collectd):
    cgroups.start("leaky.service", "touch")
    cgroups.start("backup.service", "touch")
    cgroups.start("calm.service", "threads", 1).ready()
    daemon = collectd(services(cgroups), more=LOG + RULES, interval=0.2)

    def backup_was_long_over_the_general_limit():
        rates = [
            read.get(("service-backup", "os-page_faults"), 0) for read in daemon.reads
        ]
        return len(rates) > 8 and min(rates[-8:]) > 20000

    wait_for(lambda: alerts(daemon), "an alert")
    wait_for(backup_was_long_over_the_general_limit, "the backup's faults")
    faults = {alert for alert in alerts(daemon) if alert[3] == "os-page_faults"}
    assert faults == {("WARNING", "test", "service-leaky", "os-page_faults")}


@pytest.mark.timed
@pytest.mark.on("guest")
def test_high_cpi_and_bandwidth_warn(cgroups, collectd):
    for cpu in range(3):  # 4 GB/s each
        cgroups.start("slow.service", "spin", cpu=cpu, cpi=5)
    cgroups.start("fine.service", "duty", 20, cpi=1)
    daemon = collectd(services(cgroups), more=LOG + RULES)
    wait_for(lambda: len(alerts(daemon)) >= 2, "two alerts")
    daemon.fresh(2)
    assert alerts(daemon) == {
        ("WARNING", "test", "service-slow", "core-cpi"),
        ("WARNING", "test", "service-slow", "rdt-bandwidth"),
    }


@pytest.mark.timed
@pytest.mark.on("host", "guest")
@pytest.mark.parametrize("skip_idle", ["false", "true"])
def test_idling_and_vanishing_are_quiet(cgroups, collectd, skip_idle):
    idler = cgroups.start("idler.service", "duty", 20)
    leaver = cgroups.start("leaver.service", "duty", 20)
    plugin = services(cgroups, f"SkipIdle {skip_idle}\n")
    daemon = collectd(plugin, more=LOG + RULES)
    # It shows that there was something to keep quiet about, and when.
    naive = collectd(plugin, more=LOG + RULES.replace("Interesting false", ""))
    for each in daemon, naive:
        each.until(lambda read: len(read.targets()) == 2)
        each.fresh()

    idler.pause()
    leaver.end()
    cgroups.remove("leaver.service")
    stopped = {"service-leaver"}
    if skip_idle == "true" or "core-cpi" in daemon.types:
        stopped.add("service-idler")
    wait_for(lambda: stopped <= {alert[2] for alert in alerts(naive)}, "expiry")
    daemon.fresh(4)
    assert {alert for alert in alerts(daemon) if alert[2] != "_self"} == set()


@pytest.mark.timed
def test_a_dropped_target_warns(cgroups, collectd):
    cgroups.make("a.service")
    daemon = collectd(services(cgroups, "MaxTargets 1\n"), more=LOG + RULES)
    daemon.fresh(2)
    assert not alerts(daemon)
    cgroups.make("b.service")
    assert wait_for(lambda: alerts(daemon), "an alert") == {
        ("WARNING", "test", "_self", "plugin-targets_dropped")
    }


# Each rule, with a target that it covers and a value that breaks it.
FOR_EVERY_TARGET = {
    "gauge-core-cpi": 3.1,
    "gauge-rdt-bandwidth": 2e10,
    "operations_per_second-os-page_faults": 20001,
}
WITH_HITS = {f"web/{name}": bad for name, bad in FOR_EVERY_TARGET.items()} | {
    "service-backup/operations_per_second-os-page_faults": 6e6,
    "_self/gauge-plugin-errors": 1,
}


def put_and_check(relay, values):
    """Returns once the threshold plugin has seen them all, in order."""
    mark = f"mark{len(relay.log)}"
    relay.put([*values, (f"{mark}/cgperf-_self/gauge-plugin-targets_dropped", 1, 0)])
    wait_for(lambda: relay.logged(f"host = {mark},") or relay.has_ended(), "the mark")


@pytest.mark.parametrize(("name", "bad"), WITH_HITS.items())
def test_the_third_bad_value_in_a_row_warns(tmp_path, name, bad):
    counts = []
    with Relay(tmp_path, f"WriteThreads 1\n{LOG}{NO_EXPIRY}{RULES}") as relay:
        for when, value in enumerate([bad, bad, 0, bad, bad, bad, bad], 1):
            put_and_check(relay, [(f"h/cgperf-{name}", when, value)])
            counts.append(len(relay.logged("severity = WARNING")))
    assert counts == [0, 0, 0, 0, 0, 1, 1]


def test_sums_over_many_cgroups_are_exempt(tmp_path):
    name = "h/cgperf-{}/operations_per_second-os-page_faults"
    targets = "_host", "_other", "web"
    values = [(name.format(x), when, 1e6) for when in (1, 2, 3) for x in targets]
    with Relay(tmp_path, f"WriteThreads 1\n{LOG}{NO_EXPIRY}{RULES}") as relay:
        put_and_check(relay, values)
    assert alerts(relay) == {("WARNING", "h", "web", "os-page_faults")}


def test_no_length_of_names_overruns_the_message(tmp_path):
    lengths = 1, 38, 39, 44, 45, 64, 65, 101, 102, 107, 108, 126, 127
    pairs = list(itertools.product(lengths, lengths))
    rules = {x: bad for x, bad in WITH_HITS.items() if not x.startswith("web/")}
    sent = {
        f"{'h' * host}/cgperf-{'t' * target}/{name}": bad
        for host, target in pairs
        for name, bad in FOR_EVERY_TARGET.items()
    } | {f"{'h' * 127}/cgperf-{name}": bad for name, bad in rules.items()}
    with Relay(tmp_path, f"WriteThreads 1\n{LOG}{NO_EXPIRY}{RULES}") as relay:
        put_and_check(relay, [(x, i, sent[x]) for i in (1, 2, 3) for x in sent])
    assert relay.process.returncode == 0

    # These have up to 171 bytes. An overrun would write into the notification's host.
    safe = [(h, t) for h, t in pairs if h <= 38 or t <= 38 or (h <= 64 and t <= 101)]
    assert alerts(relay) == {
        ("WARNING", "h" * host, "t" * target, name.partition("-")[2])
        for host, target in safe
        for name in FOR_EVERY_TARGET
    } | {
        ("WARNING", "h" * 127, "service-backup", "os-page_faults"),
        ("WARNING", "h" * 127, "_self", "plugin-errors"),
    }


def test_the_plugins_longest_name_is_stored_and_not_checked(cgroups, stepped):
    long, short = "t" * 127, "t" * 38
    workers = [cgroups.start(name, "faults", 30000).ready() for name in (long, short)]
    plugin = 'Collect "os"\n' + cgroups.block()
    daemon = stepped(plugin, more=LOG + NO_EXPIRY + RULES, hostname="h" * 127)
    for _ in range(3):
        for worker in workers:
            worker.step()
        read = daemon.read()
    assert read[long, "os-page_faults_unchecked"] >= 30000
    assert read[short, "os-page_faults"] >= 30000
    assert {alert for alert in alerts(daemon) if alert[2][0] == "t"} == {
        ("WARNING", "h" * 127, short, "os-page_faults")
    }
