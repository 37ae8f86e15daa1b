"""Recordings that a notification starts."""

import gzip
from pathlib import Path

import pytest
from harness import COMMAND, wait_for
from harness.endpoint import profile_block, script
from harness.notifications import Notifications
from harness.processes import children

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
    def start(options, command=COMMAND, more=""):
        block = f'OnNotification true\nDirectory "{kept}"\n{options}'
        plugin = 'Collect "os"\n' + cgroups.block() + profile_block(block, command)
        return collectd(plugin, more=notes.config + more, interval=0.2)

    return start


def stand_in(tmp_path, then):
    """Notes its target in `started`, and runs `then` for each output $2."""
    return script(
        tmp_path / "cgperf",
        f'for last; do :; done; echo "${{last##*/}}" >>{tmp_path}/started\n'
        f'while [ $# -gt 0 ]; do [ "$1" = -o ] && {{ {then}; }}; shift; done',
    )


def started(tmp_path):
    file = tmp_path / "started"
    return file.read_text().split() if file.exists() else []


@pytest.mark.timed
def test_a_threshold_warning_leaves_a_profile(cgroups, start, notes, kept):
    cgroups.start("leaky", "touch")
    daemon = start("RecordSeconds 1", more=RULE)
    done = notes.wait(TypeInstance="profile")

    assert (done["Severity"], done["PluginInstance"]) == ("OKAY", "leaky")
    assert done["Message"] == f"Recorded {done['svg']}"
    assert set(kept.iterdir()) == {Path(done["svg"]), Path(done["pprof"])}
    assert "main" in Path(done["svg"]).read_text()
    assert b"main" in gzip.decompress(Path(done["pprof"]).read_bytes())
    assert not daemon.logged("UNKNOWN plugin")


@pytest.mark.timed
def test_only_trouble_with_a_target_here_starts_one(cgroups, start, notes, tmp_path):
    cgroups.make("new", "gone", "okay", "remote", "foreign", "echo", "asked")
    daemon = start("", stand_in(tmp_path, "echo >$2"), more=RULE)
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
    assert started(tmp_path) == ["asked"]
    assert not daemon.logged("was not recorded")

    notes.put("stranger")
    wait_for(lambda: daemon.logged('there is no target "stranger"'), "a complaint")


@pytest.mark.timed
def test_a_missing_series_with_long_names_starts_nothing(
    cgroups, collectd, notes, kept, tmp_path
):
    cgroups.make("gone", "asked")
    block = f'OnNotification true\nDirectory "{kept}"'
    plugin = 'Collect "os"\n' + cgroups.block("gone", "g" * 127)
    plugin += cgroups.block("asked", "asked")
    plugin += profile_block(block, stand_in(tmp_path, "echo >$2"))
    more = f'Hostname "{"h" * 70}"\n{notes.config}{RULE}'
    daemon = collectd(plugin, more=more, interval=0.2)
    notes.wait(PluginInstance="g" * 127, Severity="OKAY")
    cgroups.remove("gone")
    assert "updated" not in notes.wait(Severity="FAILURE")["Message"]

    notes.put("asked")
    notes.wait(TypeInstance="profile")
    assert not daemon.logged("was not recorded")


def test_a_link_in_place_of_its_folder_is_not_followed(cgroups, start, notes, tmp_path):
    cgroups.make("a")
    other = tmp_path / "other"
    other.mkdir()
    (other / "precious").touch()
    swap = f"d=${{2%/*}}; touch $2.part; mv $d {tmp_path}/moved; ln -s {other} $d; exit"
    daemon = start("", stand_in(tmp_path, swap))
    notes.put("a")
    wait_for(lambda: daemon.logged("a was not recorded"), "a complaint")
    assert (other / "precious").exists()
    assert not list((tmp_path / "moved").iterdir())


def test_a_target_cools_down(cgroups, start, notes, tmp_path):
    cgroups.make("a", "b")
    start("CoolDown 600", stand_in(tmp_path, "echo >$2"))
    notes.put("a")
    notes.wait(TypeInstance="profile")
    for target in "aaab":
        notes.put(target)
    notes.wait(TypeInstance="profile", PluginInstance="b")
    assert started(tmp_path) == ["a", "b"]


@pytest.mark.timed
def test_the_oldest_recordings_make_room(cgroups, start, notes, kept, tmp_path):
    cgroups.make("a")
    kept.mkdir()
    (kept / "mine.svg").write_bytes(bytes(2 << 20))
    command = stand_in(tmp_path, "head -c 400000 /dev/zero >$2")
    daemon = start("CoolDown 1\nMaxDirectorySize 1", command)

    def recorded_twice():
        notes.put("a")
        daemon.fresh()
        return notes.found(TypeInstance="profile")[1:]

    second = wait_for(recorded_twice, "the cool-down to pass")[0]
    daemon.stop()
    names = sorted(file.name for file in kept.iterdir())
    assert len(names) == 3
    assert names[1] >= Path(second["svg"]).name
    assert names[2] == "mine.svg"


def test_there_is_a_cap_and_the_end_leaves_nothing(
    cgroups, start, notes, kept, tmp_path
):
    cgroups.make("a", "b", "c")
    daemon = start("MaxRecordings 2", stand_in(tmp_path, "echo >$2.part; sleep 300"))
    for target in "abc":
        notes.put(target)
    wait_for(lambda: daemon.logged("c was not recorded: MaxRecordings"), "a refusal")
    wait_for(lambda: len(list(kept.glob("*/*.part"))) == 2, "two recordings")
    running = children(daemon.pid)
    assert sorted(started(tmp_path)) == ["a", "b"]

    assert daemon.stop() == 0
    wait_for(
        lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in running),
        "the children to end",
    )
    assert not list(kept.iterdir())
