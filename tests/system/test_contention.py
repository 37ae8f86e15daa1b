"""Noisy neighbours, from the kernel's counts to a notification."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, wait_for
from harness.collectd import preflight
from harness.endpoint import profile_block
from harness.notifications import Notifications

BY_PRESSURE = '<Contention>\nSignal "pressure"\nWindow 16\n</Contention>\n'


@pytest.fixture
def notes():
    with Notifications() as made:
        yield made


def reads(daemon, count):
    """Waits for that many more, of which the first has already begun."""
    last = daemon.mark() + count
    wait_for(lambda: daemon.mark() >= last, f"{count} reads")


def until_it_has_a_baseline(daemon, target):
    daemon.until(lambda read: (target, "contention-slowdown") in read, "a baseline")


@pytest.mark.timed
def test_two_cgroups_fight_for_one_cpu(cgroups, collectd, notes):
    cpu = max(os.sched_getaffinity(0))
    victim = cgroups.start("web", "-f", "spin", cpu=cpu)
    hog = cgroups.start("hog", "-f", "spin", cpu=cpu)
    hog.pause()
    plugin = 'Collect "os"\n' + cgroups.block() + BY_PRESSURE
    daemon = collectd(plugin, interval=0.1, more=notes.config)
    until_it_has_a_baseline(daemon, "web")
    reads(daemon, 10)

    hog.resume()
    warning = notes.wait(PluginInstance="web", suspect="hog")
    assert warning["Severity"] == "WARNING"
    assert (warning["signal"], warning["measure"]) == ("pressure", "os-cpus")
    assert 1.5 < float(warning["slowdown"]) < 2.5
    assert "web is slowed: CPU pressure" in warning["Message"]
    assert f"suspect hog, score {float(warning['score']):.2f}" in warning["Message"]
    read = daemon.until(lambda read: read.get(("web", "contention-victim")))
    assert read["hog", "contention-suspect"] >= 0.7

    hog.end()
    victim.end()
    assert "no longer" in notes.wait(PluginInstance="web", Severity="OKAY")["Message"]


def test_the_wait_names_a_hog_that_was_there_first(cgroups, collectd, notes):
    cpu = max(os.sched_getaffinity(0))
    hogs = [cgroups.start("hog", "spin", cpu=cpu) for _ in range(3)]
    victim = cgroups.start("web", "spin", cpu=cpu)
    plugin = 'Collect "os"\n<Contention>\nSignal "sched"\nWindow 10\n</Contention>\n'
    daemon = collectd(plugin + cgroups.block(), interval=0.05, more=notes.config)

    warning = notes.wait(PluginInstance="web", suspect="hog")
    assert (warning["Severity"], warning["signal"]) == ("WARNING", "sched")
    assert (
        warning["Message"].startswith("web is slowed: it waited ")
        and "suspect hog caused " in warning["Message"]
    )
    assert float(warning["slowdown"]) >= 1.2
    assert 0 < float(warning["score"]) <= 1
    assert float(warning["waiting"]) >= 0.01
    assert not any(label.startswith("pressure") for label in daemon.types)

    for workload in victim, *hogs:
        workload.end()
    assert "no longer" in notes.wait(PluginInstance="web", Severity="OKAY")["Message"]


@pytest.mark.on("guest")
def test_a_neighbour_is_named_and_recorded(cgroups, collectd, notes, tmp_path):
    """The guest has no contention: a process of a higher CPI stands in for it."""
    usual = cgroups.start("web", "duty", 50, cpu=0, cpi=1)
    burst = [
        cgroups.start("web", "duty", 50, cpu=0, cpi=2.5),
        cgroups.start("hog", "duty", 40, cpu=1),
    ]
    for workload in burst:
        workload.pause()
    cgroups.start("steady", "duty", 60, cpu=2)
    plugin = cgroups.block() + 'Collect "os" "core" "cache" "rdt"\nContention true\n'
    plugin += profile_block(
        f'OnNotification true\nDirectory "{tmp_path}/kept"\nRecordSeconds 2'
    )
    # Under emulation, the recorders would truly delay a target whose CPU they shared.
    apart = ["taskset", "-c", "3"]
    daemon = collectd(plugin, interval=0.3, more=notes.config, wrapper=apart)
    reads(daemon, 50)

    began = daemon.mark()
    while not daemon.logged("web is slowed"):
        assert daemon.mark() < began + 30
        for running, paused in (burst, [usual]), ([usual], burst):
            for workload in paused:
                workload.pause()
            for workload in running:
                workload.resume()
            reads(daemon, 4)

    warning = notes.wait(Severity="WARNING")
    assert (warning["PluginInstance"], warning["suspect"]) == ("web", "hog")
    assert warning["measure"] in ("rdt-bandwidth", "rdt-llc_occupancy")
    assert float(warning["baseline"]) == pytest.approx(1, rel=0.02)
    assert 1.8 < float(warning["slowdown"]) < 2.55
    recorded = notes.wait(TypeInstance="profile", PluginInstance="web")
    assert "cpi-" in Path(recorded["svg"]).read_text()
    notes.wait(TypeInstance="profile", PluginInstance="hog")
    assert len(notes.found(Severity="WARNING")) == 1
    assert "pressure-cpu_full" not in daemon.types
    assert not any(("steady", "contention-suspect") in read for read in daemon.reads)


@pytest.mark.on("guest")
def test_hitting_its_own_limit_blames_nobody(cgroups, collectd, notes):
    for folder in cgroups.mount, cgroups.dir:
        (folder / "cgroup.subtree_control").write_text("+cpu")
    cgroups.start("web", "spin", cpu=0)
    innocent = cgroups.start("innocent", "duty", 50, cpu=1)
    innocent.pause()
    plugin = 'Collect "os"\n' + cgroups.block() + BY_PRESSURE
    daemon = collectd(plugin, interval=0.25, more=notes.config)
    until_it_has_a_baseline(daemon, "web")
    reads(daemon, 6)

    # It lines up perfectly.
    (cgroups.dir / "web/cpu.max").write_text("30000 100000")
    innocent.resume()
    limited = daemon.fresh(16)
    assert sum(read["web", "pressure-cpu_full"] for read in limited) / 16 > 50
    assert not daemon.logged("is slowed")
    assert not notes.found()


def test_the_block_adds_only_what_it_needs(cgroups, stepped):
    cgroups.start("all", "duty", 10)
    cgroups.start("some", "duty", 10)
    blocks = cgroups.block("all", "all", 'Collect "os"')
    blocks += cgroups.block("some", "some", 'Send "os-page_faults"')
    read = stepped(blocks + BY_PRESSURE).fresh()[0]
    needed = {"os-cpus", "pressure-cpu_some", "pressure-cpu_full"}
    optional = {"pressure-throttled_seconds"}
    assert set(read.of("some")) - optional == needed | {"os-page_faults"}
    assert set(read.of("all")) - optional == needed | {
        "os-page_faults",
        "os-cpus_system",
        "os-context_switches",
        "os-cpu_migrations",
    }


def test_it_says_what_it_goes_by(collectd):
    daemon = collectd("Contention true")
    has_pmu = daemon.reads[0]["_self", "core-available"]
    assert bool(daemon.logged("without a PMU it goes by the wait")) != has_pmu
    daemon = collectd('Contention true\nEngine "fd"')
    assert bool(daemon.logged("without a PMU it goes by CPU pressure")) != has_pmu
    daemon = collectd('<Contention>\nSignal "cpi"\n</Contention>')
    assert bool(daemon.logged("nothing will be found")) != has_pmu
    assert ("_self", "contention-seconds") in daemon.fresh()[0]
    assert ("_self", "contention-seconds") not in collectd("Contention false").fresh()[
        0
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ('Signal "ipc"', '<Contention>: Signal "ipc": allowed: auto, cpi, pressure'),
        ("Window 9", "Window: takes a whole number from 10 to 120"),
        ("Outliers 16", "at most half of Window"),
        ("MinScore 70", "MinScore: takes a number from 0.1 to 1"),
        ("Window 20\n</Contention>\n<Contention true>", "may be given only once"),
    ],
)
def test_a_mistake_in_the_block_fails(tmp_path, options, message):
    result = preflight(tmp_path, f"<Contention>\n{options}\n</Contention>")
    assert result.returncode == 1
    assert message in result.stdout


@pytest.mark.slow
def test_accuracy_on_seeds_that_chose_no_setting():
    command = [BUILD / "tests/contention-evaluation", "1001", "80"]
    lines = subprocess.check_output(command, text=True).splitlines()[2:]
    rows = {name: list(map(float, rest)) for name, *rest in map(str.split, lines)}
    right, soon, _, false, _ = rows.pop("cgperf")
    assert right >= soon >= 90
    assert false < 1
    assert all(right > row[0] and false < row[3] for row in rows.values())
