"""plugin-conf/thresholds.conf, as shipped, in collectd's threshold plugin."""

import re

import pytest
from harness import SOURCE, wait_for

pytestmark = pytest.mark.timed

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


def test_a_dropped_target_warns(cgroups, collectd):
    cgroups.make("a.service")
    daemon = collectd(services(cgroups, "MaxTargets 1\n"), more=LOG + RULES)
    daemon.fresh(2)
    assert not alerts(daemon)
    cgroups.make("b.service")
    assert wait_for(lambda: alerts(daemon), "an alert") == {
        ("WARNING", "test", "_self", "plugin-targets_dropped")
    }
