"""How the command reads lists of events."""

import fnmatch
import json
import subprocess

import pytest
from harness import cgperf


def test_events_are_listed_as_for_perf(cgroups):
    cgroups.start("a", "touch")
    events = "{software/config=2,config1=0/u,minor-faults}"
    arguments = "--json", "--engine", "fd", "--seconds", 0.2, "-e", events
    result = cgperf("stat", *arguments, cgroups.path)
    assert len(json.loads(result.stdout)["targets"][0]["totals"]) == 2


def totals(cgroups, *options):
    result = cgperf("stat", "--json", "--seconds", 0.1, *options, cgroups.path)
    return set(json.loads(result.stdout)["targets"][0]["totals"]), result.stderr


@pytest.mark.parametrize(
    ("events", "names"),
    [
        ("{cs,faults}:u", "cs_u faults_u"),
        (
            "{cs}, { faults , migrations },minor-faults",
            "cs faults migrations minor_faults",
        ),
        ("cs/name=switches/,duration_time", "switches duration_time"),
        ("user_time,system_time,major-faults", "user_time system_time major_faults"),
    ],
)
def test_spellings_of_perf(cgroups, events, names):
    expected = {f"events-{name}" for name in names.split()}
    assert totals(cgroups, "--engine", "fd", "-e", events) == (expected, "")


def test_an_unknown_event_does_not_lose_the_others(cgroups):
    labels, log = totals(cgroups, "--engine", "fd", "-e", "cs,nonsense,faults")
    assert labels == {"events-cs", "events-faults"}
    assert log.startswith("cgperf: nonsense is not counted") and log.count("\n") == 1


def test_the_list_is_a_group_that_collect_can_name(cgroups):
    labels, _ = totals(cgroups, "--engine", "fd", "--collect", "os,events", "-e", "cs")
    assert {"os-page_faults", "events-cs"} <= labels


@pytest.mark.on("exact")
def test_a_pattern_names_the_tracepoints_that_perf_would():
    pattern = "sched:sched_wak*"
    listing = subprocess.check_output(
        ["perf", "list", "--raw-dump", "tracepoint"], text=True
    )
    ours = cgperf("events", "--encode", pattern).stdout
    names = sorted(line.split()[0] for line in ours.splitlines())
    assert names == sorted(fnmatch.filter(listing.split(), pattern)) and len(names) > 2
