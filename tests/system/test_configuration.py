"""What `collectd -T` says of mistakes, and of the files that we ship."""

import json
import re

import pytest
from harness import SOURCE
from harness.collectd import Collectd, preflight, write_config

GROUP = '<Group "g">\nEvent "cycles"\n{}\n</Group>'
CGROUPS = '<Cgroups>\nMatch "/a"\n</Cgroups>\n<Cgroups>\n{}\n</Cgroups>'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'Colect "os"',
            'unknown option "Colect" (did you mean "Collect"?); allowed: Engine,',
        ),
        ('Collect "os" "cor"', 'Collect: unknown group "cor" (did you mean "core"?)'),
        ("Collect 3", "Collect: takes one or more strings in quotes"),
        ('Engine "ebpf"', 'unknown engine "ebpf"; allowed: auto, fd, bpf'),
        ('Engine "fd" "bpf"', "Engine: takes one string in quotes"),
        ('Engine "fd"\nEngine "bpf"', "may be given only once"),
        ("MaxTargets 0", "MaxTargets: takes a whole number from 1 to 1000000"),
        ("MaxTargets 1.5", "MaxTargets: takes a whole number"),
        ('MaxRMIDs "8"', "without quotes"),
        ("SkipIdle 1", "SkipIdle: takes true or false"),
        ('IgnoreCPUs "3-1"', 'IgnoreCPUs "3-1": takes a list of CPUs below 8192'),
        ('IgnoreCPUs "0-8191"', "every CPU is ignored, by IgnoreCPUs"),
        ('PauseFile "pause"', 'PauseFile "pause": takes an absolute path'),
        ('PauseFile "/run/pause "', "the path ends with a space"),
        (CGROUPS.format('Ignore "/a\t"'), "the pattern ends with a space"),
        (CGROUPS.format('Ignore "/host/sys/fs/cgroup/a"'), "leave out the mount point"),
        pytest.param(
            CGROUPS.format('Match "/a"\n' * 1025),
            "at most 1024 patterns",
            id="patterns",
        ),
        pytest.param(
            (CGROUPS.format('Match "/a"') + "\n") * 513,
            "more than 1024 <Cgroups>",
            id="blocks",
        ),
        ('Collect "cadvisor"', 'Collect "cadvisor": needs a CadvisorFile'),
        ('HostRoot "host"', 'HostRoot "host": takes an absolute path'),
        ('HostRoot "/nowhere"', 'cannot open the host\'s root "/nowhere"'),
        ('HostRoot "/usr"', "found neither cgroup v2 nor"),
        ('GroupFile "/nowhere"', "GroupFile: /nowhere: No such file"),
        ('<Engine>\nName "fd"\n</Engine>', "is an option, not a block"),
        ('<Group "G">\nEvent "cycles"\n</Group>', 'the name "G" must match [a-z]'),
        ('<Group "g">\n</Group>', '<Group "g">: a group needs at least one event'),
        (GROUP.format("") + "\n" + GROUP.format(""), "already defined"),
        (GROUP.format('Event "cycles"'), '"cycles" is used twice'),
        (GROUP.format('Event "faults" "running"'), '"running" is reserved'),
        (GROUP.format('Gauge "seconds" "1"'), '"seconds" is reserved for formulas'),
        (GROUP.format('Gauge "x"'), 'Gauge "x": takes a name and a formula'),
        (
            GROUP.format('Gauge "x" "cycle / 2"'),
            '<Plugin cgperf>: <Group "g">: Gauge "x": formula "cycle / 2": '
            'unknown name "cycle"; allowed: cycles, seconds, units, min, max',
        ),
        (
            CGROUPS.format('Match "a/b"'),
            '<Cgroups> block 2: Match "a/b": a path starts with',
        ),
        (CGROUPS.format('Match "/sys/fs/cgroup/a"'), "leave out the mount point"),
        (CGROUPS.format('Kind "docker"'), "allowed: service, container, pod, vm, job"),
        (
            CGROUPS.format('Name "%{host}"'),
            'unknown placeholder "%{host}"; allowed: %{base}',
        ),
        (CGROUPS.format('Name "a.b"'), "a name may have only"),
        (CGROUPS.format('Match "/*"\nName "%{2}"'), "no Match has that many wildcards"),
        (
            CGROUPS.format('Send "core-cip"'),
            'fits no value (did you mean "core-cpi" or "core-ipc"?)',
        ),
        (
            CGROUPS.format('Send "branch-*"'),
            "block 2: Send fits no value of the groups",
        ),
        (
            CGROUPS.format('Event "cycles"'),
            "allowed: Match, Ignore, Kind, Name, Collect",
        ),
    ],
)
def test_a_mistake_fails_with_its_place(tmp_path, text, message):
    result = preflight(tmp_path, text)
    assert result.returncode == 1
    assert message in result.stdout


def test_a_broken_group_file_gets_its_line(tmp_path):
    file = tmp_path / "groups.json"
    file.write_bytes(b'\xef\xbb\xbf{\r\n"groups": [\r\n{"name" "x"}]}')
    result = preflight(tmp_path, f'GroupFile "{file}"')
    assert result.returncode == 1
    assert f"{file}: line 3: parse error" in result.stdout


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \t\n"),
        lambda text: "\ufeffLoadPlugin csv\n" + text,
        lambda text: text.replace("Match", "MATCH").replace("Cgroups", "cgroups"),
        lambda text: text.replace('/*"', '/*/"').replace('/pause"', '/pause/"'),
    ],
    ids=["CRLF", "spaces", "byte order mark", "case", "slashes"],
)
def test_collectd_conf_as_people_save_it(cgroups, tmp_path, save):
    """collectd itself refuses a last line without an end."""
    cgroups.make("a")
    (tmp_path / "pause").touch()
    config = write_config(tmp_path, f'PauseFile "{tmp_path}/pause"\n' + cgroups.block())
    config.write_text(save(config.read_text()))
    with Collectd(config) as daemon:
        own = daemon.started().reads[0].of("_self")
    assert (own["plugin-targets"], own["plugin-paused"]) == (1, 1)


def test_the_sample_works_with_everything_turned_on(root, tmp_path):
    sample = (SOURCE / "plugin-conf/cgperf.conf").read_text()
    inside = sample.split("#<Plugin cgperf>")[1].split("#</Plugin>")[0]
    inside = re.sub("^#", "", inside, flags=re.M)
    # test_endpoint.py runs that block, which needs a token and a port.
    inside = re.sub("<Profile>.*</Profile>", "", inside, flags=re.S)
    inside = inside.replace("/etc/collectd", str(SOURCE / "plugin-conf"))
    (tmp_path / "e.json").write_text('[{"EventName": "A", "EventCode": "1"}]')
    inside = inside.replace("/usr/local/share/perfmon", f"{tmp_path}/e.json")
    result = preflight(tmp_path, inside)
    assert result.returncode == 0, result.stdout


def test_every_option_is_in_the_manual_and_in_the_sample():
    tables = "".join(file.read_text() for file in SOURCE.glob("src/plugin/config*.c"))
    options = re.findall(r'\{"(\w+)",\s+\.', tables)
    manual = (SOURCE / "docs/collectd-cgperf.5").read_text()
    sample = (SOURCE / "plugin-conf/cgperf.conf").read_text()
    assert len(options) > 35
    for option in options:
        assert re.search(rf"^(\\fB|\.SS <){option}\b", manual, re.M), option
        assert re.search(rf"^# +<?{option}\b", sample, re.M), option


@pytest.mark.on("guest")
def test_every_value_is_in_the_manual(cgroups, collectd):
    groups = json.loads((SOURCE / "plugin-conf/groups.json").read_text())["groups"]
    cgroups.start("a", "spin")
    for parent in cgroups.mount, cgroups.dir:
        (parent / "cgroup.subtree_control").write_text("+cpu +memory")
    daemon = collectd(
        'Collect "os" "core" "rdt" "pressure" "memory"\n' + cgroups.block()
    )
    daemon.until(lambda read: ("a", "rdt-llc_occupancy") in read)
    values = {
        re.sub(r"-node\d", "", value): kind
        for value, kind in daemon.types.items()
        if not value.endswith(("available", "withheld"))
    }
    for group in groups:
        for part in group, *group.get("variants", []):
            for kind in "gauge", "percent":
                values |= {
                    f"{group['name']}-{n}": kind for n in part.get(kind + "s", [])
                }
            for event in part.get("events", []):
                if isinstance(event, dict) and event.get("send", True):
                    values[f"{group['name']}-{event['name']}"] = "operations_per_second"
    assert len(values) > 70

    manual = (SOURCE / "docs/collectd-cgperf.5").read_text().replace("\\-", "-")
    sections = {part.split("\n")[0]: part for part in manual.split("\n.SS ")}
    for value, kind in values.items():
        section = sections["The target _self" if value.startswith("plugin-") else kind]
        assert re.search(rf"^\.B .*\b{value}\b", section, re.M), value


def test_plugin_blocks_add_up_and_a_users_group_shadows_a_built_in(cgroups, collectd):
    cgroups.make("a")
    second = '<Group "os">\nEvent "major-faults"\n</Group>\n' + cgroups.block()
    daemon = collectd(f'Collect "os"\n</Plugin>\n<Plugin cgperf>\n{second}')
    assert daemon.fresh()[0].of("a") == {"os-major_faults": 0}
