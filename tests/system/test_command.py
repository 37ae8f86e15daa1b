"""The cgperf command, as a user runs it."""

import collections
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, COMMAND, SOURCE, cgperf, has_pmu, wait_for
from harness.host_root import HostRoot
from harness.terminal import Terminal
from pytest import approx

COMMANDS = [
    "check",
    "events",
    "targets",
    "stat",
    "top",
    "why",
    "profile",
    "serve",
    "cleanup",
]


@pytest.fixture
def host(tmp_path, cgroups):
    return HostRoot(tmp_path / "host", cgroups.dir)


def test_version_and_help():
    assert re.fullmatch(r"cgperf \d+\.\d+\.\d+\n", cgperf("--version").stdout)
    assert re.findall(r"^  (\w+)  ", cgperf("--help").stdout, re.M) == COMMANDS
    assert cgperf(status=2).stdout == ""


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_and_is_in_the_manual(command):
    text = cgperf(command, "--help").stdout
    manual = (SOURCE / "docs/cgperf.1").read_text().replace("\\-", "-")
    assert f"cgperf {command}" in text.split("Example")[1]
    assert re.search(rf"^(\.B |\\fB){command}\b", manual, re.M)
    for option in re.findall(r"--[a-z-]+", text):
        assert option in manual


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("stats", 2, 'unknown command "stats" (did you mean "stat"?)'),
        ("stat", 2, "name a TARGET"),
        ("stat --secnods 1 /", 2, '(did you mean "seconds"?)'),
        ("stat / --seconds", 2, "--seconds needs a value"),
        ("stat --seconds nan /", 2, "is not a number of seconds"),
        ("stat --collect os,cahce /", 2, '(did you mean "cache"?)'),
        ("stat -e {cycles,faults /", 2, 'has a "{" without its "}"'),
        ("stat /no/such", 1, 'there is no cgroup "/no/such"'),
        ("stat /../../../etc", 1, "there is no cgroup"),
        ("stat -e nonsense --seconds 0.1 /", 1, 'no event "nonsense"'),
        ("top --sort cpu", 2, '(did you mean "CPUS" or "CPI"?)'),
        ("cleanup extra", 2, 'unexpected argument "extra"'),
        ("targets --host-root /nowhere", 1, "cannot open the host's root"),
        ("events nonsense", 1, "no group or event matches"),
    ],
)
def test_wrong_usage(arguments, status, message):
    result = cgperf(*arguments.split(), status=status)
    assert message in result.stderr
    assert result.stdout == ""


def test_a_full_disk_is_a_failure():
    with Path("/dev/full").open("w") as full:
        assert (
            subprocess.run([COMMAND, "events"], stdout=full, check=False).returncode
            == 1
        )


def test_events():
    assert re.findall(r"^  (\S+)", cgperf("events", "BRANCH-m*").stdout, re.M) == [
        "branch-misses"
    ]
    assert "values: cycles, instructions, cpi, ipc" in cgperf("events", "core").stdout


@pytest.mark.on("guest")
def test_events_of_this_cpu():
    assert "CYCLE_ACTIVITY:STALLS_MEM_ANY" in cgperf("events", "stalls_mem").stdout


def test_check(host):
    host.cgroup("/system.slice/a.service", "/system.slice/b.service")
    lines = cgperf("check", "--host-root", host.path).stdout
    assert re.search(r"^ok  cgroups +v2 at ", lines, re.M)
    assert re.search(r"^ok  BPF ", lines, re.M)
    assert re.search(r"^no  resctrl +this host has no resctrl", lines, re.M)
    # Five values each of os and sched, and ten more with a PMU.
    series = 2 * (20 if has_pmu() else 10)
    assert re.search(
        rf"^ok  targets +2 by default, .* up to {series} series", lines, re.M
    )
    assert "\x1b" not in lines


@pytest.mark.on("guest")
def test_check_with_hardware_and_without_privileges(root):
    assert "1 of 32 RMIDs are in use" in cgperf("check").stdout
    result = subprocess.run(
        ["setpriv", "--bounding-set=-all", COMMAND, "check"],
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert re.search(r"^no  privileges +.*run as root", result.stdout, re.M)
    assert re.search(r"^no  resctrl +.*cannot make groups", result.stdout, re.M)


@pytest.mark.timed
def test_stat_takes_names_and_paths(host, cgroups):
    cgroups.start("system.slice/web.service", "touch")
    full = f"{host.hierarchy}/system.slice/"
    arguments = "--host-root", host.path, "--seconds", 0.5, "--collect", "os"
    result = json.loads(
        cgperf("stat", *arguments, "--json", "service-web", full, "/").stdout
    )
    web, slice, everything = result["targets"]
    assert [web["name"], everything["name"]] == ["service-web", "root"]
    assert slice["cgroups"] == ["/system.slice"]
    faults = web["totals"]["os-page_faults"]
    assert faults == slice["totals"]["os-page_faults"] > 0
    assert web["values"]["os-page_faults"] == approx(
        faults / result["seconds"], rel=0.001
    )

    text = cgperf("stat", *arguments, "service-web").stdout
    assert re.search(r"^ +[1-9]\d+ +os-page_faults +[\d.]+ /s$", text, re.M)
    assert (
        '(did you mean "service-web"?)'
        in cgperf("stat", *arguments, "service-wed", status=1).stderr
    )


def test_stat_counts_until_ctrl_c(cgroups, engine):
    worker = cgroups.start("a", "faults", 20000).ready()
    command = [COMMAND, "stat", "--engine", engine, "-e", "cpu-time,faults", "--json"]
    with subprocess.Popen(
        [*command, "--seconds", "600", f"{cgroups.path}/a"], stdout=subprocess.PIPE
    ) as stat:
        wait_for(
            lambda: "poll" in Path(f"/proc/{stat.pid}/wchan").read_text(),
            "stat to count",
        )
        worker.step()
        stat.send_signal(signal.SIGINT)
        (target,) = json.load(stat.stdout)["targets"]
    assert stat.returncode == 0
    assert set(target["totals"]) == {"events-cpu_time", "events-faults"}
    assert target["totals"]["events-faults"] == approx(20000, rel=0.01)


def test_targets_are_the_running_plugins(host, cgroups, collectd):
    host.cgroup("/system.slice/web.service", "/batch/one")

    def listed():
        return cgperf("targets", "--host-root", host.path).stdout.split()

    daemon = collectd(
        host.option + '<Cgroups>\nMatch "/batch/*"\nName "jobs"\n</Cgroups>'
    )
    host.cgroup("/batch/two")
    daemon.fresh()
    assert listed() == ["jobs", "/batch/one", "jobs", "/batch/two"]
    assert (
        "jobs (/batch/one and others)"
        in cgperf("stat", "--host-root", host.path, "--seconds", 0.1, "jobs").stdout
    )
    daemon.stop()
    assert not list((host.path / "run").iterdir())
    assert listed() == ["service-web", "/system.slice/web.service"]


@pytest.fixture
def contrasting(host, cgroups):
    cgroups.start("system.slice/spin.service", "spin")
    cgroups.start("system.slice/touch.service", "touch")
    cgroups.make("system.slice/asleep-under-a-rather-long-name.service")
    return host


@pytest.mark.timed
def test_top_into_a_pipe(contrasting):
    arguments = "--interval", 0.5, "--count", 2, "--sort", "fault/s"
    text = cgperf("top", "--host-root", contrasting.path, *arguments).stdout
    tables = [table.splitlines() for table in text.strip().split("\n\n")]
    assert len(tables) == 2
    titles, first, *_ = tables[1]
    assert ("CPI" in titles.split()) == has_pmu()
    assert "LLC" not in titles
    assert first.startswith("service-touch ")
    assert "\x1b" not in text


def test_top_fails_on_a_full_disk(host):
    with Path("/dev/full").open("w") as full:
        command = [COMMAND, "top", "--host-root", host.path, "--interval", "0.1"]
        assert subprocess.run(command, stdout=full, check=False).returncode == 1


def test_top_follows_the_running_plugin(host, cgroups, collectd):
    host.cgroup("/batch/first")
    collectd(host.option + '<Cgroups>\nMatch "/batch/*"\n</Cgroups>')
    command = [
        COMMAND,
        "top",
        "--host-root",
        host.path,
        "--interval",
        "0.2",
        "--count",
        "300",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as top:
        assert any(line.startswith("batch_first ") for line in top.stdout)
        host.cgroup("/batch/second")
        assert any(line.startswith("batch_second ") for line in top.stdout)
    assert top.returncode == 0


@pytest.fixture
def terminal(tmp_path):
    with Terminal(tmp_path / "socket") as made:
        yield made


def test_top_in_a_terminal(contrasting, terminal):
    tmux, shows = terminal.tmux, terminal.shows
    top = f"{COMMAND} top --host-root {contrasting.path} --interval 0.3"
    terminal.start(f"{top}; echo ended $?; cat")
    shows(r"3 targets.*the host keeps [\d.]+ CPUs busy\n.*vCPUS")
    shows(r"vCPUS.*\n(_other .*\n)?service-spin .*\n(_other .*\n)?service-touch ")
    tmux("send-keys", "r")
    shows(r"\^CPUS.*\nservice-asleep-under-a-rather-long-name ")
    tmux("send-keys", "Left")
    shows(r"TARGETv.*\nservice-touch ")
    tmux("resize-window", "-x", "40", "-y", "5")
    tmux("send-keys", "Down", "Down")
    shows(r"TARGETv.*\nservice-spin .*\nservice-asleep-unde\+ .*\nq quit")
    tmux("send-keys", "q")
    shows("ended 0")


def test_top_opens_a_target_into_its_processes(cgroups, terminal):
    spinner = cgroups.start("web/worker", "spin")
    terminal.start(f"{COMMAND} top --interval 0.3 --sort target {cgroups.path}/web")
    terminal.shows(r"^_other .*\ncgperf-test\S+ .*\n\n")
    terminal.tmux("send-keys", "Down", "Enter")
    terminal.shows(rf"^cgperf-test\S+ .*\n  {spinner.pid} workload +\d\.\d\d .*\n\n")
    terminal.tmux("send-keys", "Down", "Enter")
    terminal.shows(r"^_other .*\ncgperf-test\S+ .*\n\n")


def test_top_lists_the_processes_of_other_too(cgroups):
    inside, outside = (cgroups.start(name, "threads", 0).ready() for name in "ab")
    arguments = "--count", 1, "--interval", 0.1, "--sort", "target", "--processes"
    text = cgperf("top", *arguments, f"{cgroups.path}/a").stdout
    other, target = re.split(r"^cgperf-test.*\n", text, flags=re.M)
    assert re.findall(r"^  (\d+) ", target, re.M) == [str(inside.pid)]
    assert f"\n  {outside.pid} workload " in other
    assert f"\n  {inside.pid} " not in other


def test_the_first_table_has_a_container_that_lacks_its_name(host):
    host.cgroup(f"/docker/{'a' * 64}")
    text = cgperf("top", "--host-root", host.path, "--count", 1, "--interval", 0.1)
    rows = {line.split()[0] for line in text.stdout.strip().splitlines()}
    assert rows == {"TARGET", "_other", "docker-aaaaaaaaaaaa"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("t", "targets top"),
        ("stat --collect c", "core cache"),
        ("top --s", "--sort"),
        ("stat -e major", "major-faults"),
    ],
)
def test_completion(line, expected):
    script = (
        f'. "$1"; COMP_WORDS=("$2" {line}); COMP_CWORD={len(line.split())}; '
        '_cgperf; echo "${COMPREPLY[*]}"'
    )
    command = ["bash", "-c", script, "-", SOURCE / "src/cli/completion/cgperf", COMMAND]
    assert subprocess.check_output(command, text=True).strip() == expected


def test_no_two_functions_have_one_name():
    """From static libraries, the linker would take the first without a word."""
    libraries = [BUILD / f".libs/{name}.a" for name in ("libcgperf", "libprofiler")]
    command = ["nm", "--extern-only", "--defined-only", "--just-symbols", *libraries]
    names = subprocess.check_output(command, text=True).split()
    counts = collections.Counter(name for name in names if not name.endswith(":"))
    assert len(counts) > 500
    assert [name for name, count in counts.items() if count > 1] == []
