"""Recordings that a notification starts."""

import gzip
from pathlib import Path

import pytest
from harness import BUILD, wait_for
from harness.endpoint import profile_block
from harness.notifications import Notifications
from harness.processes import descendants, is_running, wait_for_samplers
from harness.profiling import launch
from harness.runs import go_top

SAVED = "svg", "pprof", "why"
RULE = """LoadPlugin threshold
<Plugin threshold>
<Plugin "cgperf">
<Type "operations_per_second">
Instance "os-page_faults"
WarningMax 1000
</Type>
</Plugin>
</Plugin>
"""


@pytest.fixture
def notes():
    with Notifications() as made:
        yield made


@pytest.fixture
def kept(tmp_path):
    return tmp_path / "kept"


@pytest.fixture
def start(cgroups, collectd, notes, kept):
    def start(options, more=""):
        block = f'OnNotification true\nDirectory "{kept}"\n{options}'
        plugin = 'Collect "os"\n' + cgroups.block() + profile_block(block)
        return collectd(plugin, more=notes.config + more, interval=0.2)

    return start


def recorded(notes):
    return [note["PluginInstance"] for note in notes.found(TypeInstance="profile")]


@pytest.mark.timed
def test_a_threshold_warning_leaves_a_profile(cgroups, start, notes, kept):
    cgroups.start("leaky", "touch")
    daemon = start("RecordSeconds 1", more=RULE)
    done = notes.wait(TypeInstance="profile")

    assert (done["Severity"], done["PluginInstance"]) == ("OKAY", "leaky")
    assert done["Message"] == f"Recorded {done['svg']}"
    assert set(kept.iterdir()) == {Path(done[key]) for key in SAVED}
    assert "main" in Path(done["svg"]).read_text()
    assert b"main" in gzip.decompress(Path(done["pprof"]).read_bytes())
    assert "the busy time of leaky was" in Path(done["why"]).read_text()
    assert not daemon.logged("UNKNOWN plugin")


@pytest.mark.timed
def test_only_trouble_with_a_target_here_starts_one(cgroups, start, notes):
    cgroups.make("new", "gone", "okay", "remote", "foreign", "echo", "asked")
    daemon = start("RecordSeconds 1", more=RULE)
    notes.wait(PluginInstance="new", Severity="OKAY")
    cgroups.remove("gone")
    assert "not been updated" in notes.wait(Severity="FAILURE")["Message"]

    notes.put("okay", "severity=okay")
    notes.put("remote", "severity=warning host=elsewhere")
    notes.put("foreign", "severity=warning plugin=cpu")
    notes.put("echo", "severity=warning type_instance=contention-victim")
    notes.put("../asked")
    notes.put("asked", "severity=failure host=test")
    notes.wait(TypeInstance="profile")
    daemon.fresh(2)
    assert recorded(notes) == ["asked"]
    assert not daemon.logged("was not recorded")

    notes.put("stranger")
    wait_for(lambda: daemon.logged('there is no target "stranger"'), "a complaint")


@pytest.mark.timed
def test_a_missing_series_with_long_names_starts_nothing(
    cgroups, collectd, notes, kept
):
    cgroups.make("gone", "asked")
    block = f'OnNotification true\nDirectory "{kept}"\nRecordSeconds 1'
    plugin = 'Collect "os"\n' + cgroups.block("gone", "g" * 127)
    plugin += cgroups.block("asked", "asked")
    plugin += profile_block(block)
    more = f'Hostname "{"h" * 70}"\n{notes.config}{RULE}'
    daemon = collectd(plugin, more=more, interval=0.2)
    notes.wait(PluginInstance="g" * 127, Severity="OKAY")
    cgroups.remove("gone")
    assert "updated" not in notes.wait(Severity="FAILURE")["Message"]

    notes.put("asked")
    notes.wait(TypeInstance="profile")
    assert not daemon.logged("was not recorded")


def test_a_target_cools_down(cgroups, start, notes):
    cgroups.make("a", "b")
    start("CoolDown 600\nRecordSeconds 1")
    notes.put("a")
    notes.wait(TypeInstance="profile")
    for target in "aaab":
        notes.put(target)
    notes.wait(TypeInstance="profile", PluginInstance="b")
    assert recorded(notes) == ["a", "b"]


def test_the_oldest_recordings_make_room(cgroups, start, notes, kept):
    cgroups.make("a")
    kept.mkdir()
    others = "mine.svg", "cgperf-a-20200102T000000Z.svg"
    for name in *others, "cgperf-b-20200101T000000Z.svg":
        (kept / name).write_bytes(bytes(1 << 19))
    start("RecordSeconds 1\nMaxDirectorySize 1")
    notes.put("a")
    done = notes.wait(TypeInstance="profile")
    new = [Path(done[key]).name for key in SAVED]
    assert {file.name for file in kept.iterdir()} == {*others, *new}


def test_one_failure_hides_no_other_cause(cgroups, start, notes, kept):
    cgroups.make("a")
    kept.write_text("not a folder")
    daemon = start("RecordSeconds 1")
    for target in "stranger", "another", "a":
        notes.put(target)
    wait_for(lambda: daemon.logged("a was not recorded: cannot"), "a complaint")
    assert len(daemon.logged("there is no target")) == 1


def test_there_is_a_cap_and_the_end_leaves_nothing(cgroups, start, notes, kept):
    cgroups.make("a", "b", "c")
    daemon = start("MaxRecordings 2\nRecordSeconds 300")
    for target in "abc":
        notes.put(target)
    wait_for(lambda: daemon.logged("c was not recorded: MaxRecordings"), "a refusal")
    wait_for_samplers(daemon.pid, 1)
    processes = descendants(daemon.pid)

    assert daemon.stop() == 0
    wait_for(lambda: not any(map(is_running, processes)), "the service to end")
    assert not kept.exists()


@pytest.mark.timed
def test_with_a_history_the_minutes_before_are_kept(cgroups, start, notes):
    spike = launch(cgroups, "a", BUILD / "tests/programs/burn", "split", 500).ready()
    start("Continuous true\nContinuousFrequency 99\nRecordSeconds 1")
    spike.step()
    spike.end()
    notes.put("a")
    done = notes.wait(TypeInstance="profile")
    assert go_top("cpu", done["pprof"])[1]["split"][1] == pytest.approx(5e8, rel=0.1)
    assert "the warning came at" in Path(done["svg"]).read_text()
