"""Match and every subcommand take the same names, paths and patterns."""

import json
import os
import subprocess

import pytest
from harness import COMMAND, cgperf
from harness.host_root import HostRoot

ID = "c" * 64
POSTGRES = "/system.slice/system-postgresql.slice/postgresql@15-main.service"
NGINX = "/system.slice/nginx.service"
WEB = f"/system.slice/docker-{ID}.scope"

SELECTORS = [
    ("service-nginx", [NGINX]),
    ("nginx.service", [NGINX]),
    ("nginx", [NGINX]),
    ("postgresql.service", [POSTGRES]),
    ("postgresql@15-main", [POSTGRES]),
    ("web", [WEB]),
    (ID[:12], [WEB]),
    ("docker-*", [WEB]),
    ("*.service", [NGINX, POSTGRES]),
    ("/system.slice/*.service", [NGINX]),
    ("/jobs/*", ["/jobs/1", "/jobs/2"]),
    ("/jobs/1", ["/jobs/1"]),
]


@pytest.fixture
def host(tmp_path, cgroups):
    host = HostRoot(tmp_path / "host", cgroups.dir)
    host.cgroup(NGINX, POSTGRES, WEB, "/jobs/1", "/jobs/2")
    host.cgroup(f"{WEB}/system.slice/nginx.service")  # not the host's
    host.cgroup(f"{NGINX}/postgresql.service")  # nor is this
    host.write(f"var/lib/docker/containers/{ID}/config.v2.json", {"Name": "/web"})
    return host


def chosen(host, *command):
    listing = json.loads(cgperf(*command, "--json", "--host-root", host.path).stdout)
    return {target["name"]: target["cgroups"] for target in listing["targets"]}


def paths(targets):
    return sorted(path for cgroups in targets.values() for path in cgroups)


@pytest.mark.parametrize(("selector", "expected"), SELECTORS)
def test_the_plugin_and_the_commands_agree(host, stepped, selector, expected):
    listed = chosen(host, "targets", selector)
    assert paths(listed) == expected
    quick = "--collect", "os", "--engine", "fd"
    assert chosen(host, "stat", *quick, "--seconds", 0.1, selector) == listed

    top = "top", *quick, "--count", 1, "--interval", 0.1, "--host-root", host.path
    rows = cgperf(*top, selector).stdout.strip().splitlines()[1:]
    assert {row.split()[0] for row in rows} == set(listed)

    block = f'<Cgroups>\nMatch "{selector}"\n</Cgroups>'
    daemon = stepped(f'{host.option}Engine "fd"\nCollect "os"\n{block}')
    assert daemon.read().targets() == set(listed)
    assert chosen(host, "targets") == listed


def test_ignore_takes_names_too(host, stepped):
    block = '<Cgroups>\nKind "default"\nIgnore "postgresql.service" "web"\n</Cgroups>'
    daemon = stepped(f'{host.option}Collect "os"\n{block}')
    assert daemon.read().targets() == {"service-nginx"}


@pytest.mark.parametrize("spelling", ["jobs/*", "{mount}/jobs/*", "/jobs//*/"])
def test_a_command_takes_other_spellings_of_a_path(host, spelling):
    selector = spelling.format(mount=host.hierarchy)
    assert paths(chosen(host, "targets", selector)) == ["/jobs/1", "/jobs/2"]


def test_a_cgroup_at_the_top_comes_before_a_container(host):
    host.cgroup("/web")
    assert chosen(host, "targets", "web") == {"web": ["/web"]}


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("service-ngnix", 'did you mean "service-nginx"'),
        ("ngnix", 'did you mean "nginx"'),
        ("/nothing/*", 'no cgroup fits "/nothing/*"'),
        ("/***", 'the wildcards are "*" and "**"'),
        ("_other", "cgperf top --processes _other"),
    ],
)
def test_what_selects_nothing_is_an_error(host, selector, message):
    result = cgperf("targets", "--host-root", host.path, selector, status=1)
    assert message in result.stderr


def test_record_takes_a_unit_and_a_pattern(cgroups, tmp_path):
    unit = f"cgperf-test{os.getpid()}"
    cgroups.start(f"{unit}@main.service", "threads", 0).ready()
    for selector in f"{unit}.service", f"{cgroups.path}/*.service":
        output = tmp_path / "heap.folded"
        result = cgperf("profile", "record", "--type", "heap", "-o", output, selector)
        assert output.read_text().startswith("workload;"), result.stderr
        output.unlink()


def test_stat_takes_the_reserved_names(host, cgroups):
    cgroups.start(NGINX[1:], "spin")
    command = "stat", "--json", "--host-root", host.path, "--seconds", 0.3
    text = cgperf(*command, "_host", "nginx", "_other").stdout
    cpus = {t["name"]: t["values"]["os-cpus"] for t in json.loads(text)["targets"]}
    assert list(cpus) == ["_host", "service-nginx", "_other"]
    assert cpus["service-nginx"] + cpus["_other"] == pytest.approx(cpus["_host"])


def test_stat_of_the_host_shows_nothing_else(host):
    assert list(chosen(host, "stat", "--seconds", 0.1, "_host")) == ["_host"]


def test_a_path_that_is_not_utf8_comes_through_the_plugin(host, cgroups, stepped):
    name = os.fsdecode(b"caf\xe9%41")
    cgroups.start(f"jobs/{name}", "threads", 0).ready()
    block = '<Cgroups>\nMatch "/jobs/caf*"\nName "cafe"\n</Cgroups>'
    stepped(f'{host.option}Collect "os"\n{block}').read()

    def output(*command):
        return subprocess.check_output([COMMAND, *command, "--host-root", host.path])

    assert output("targets") == b"cafe  /jobs/caf\xe9%41\n"
    assert b"os-cpus" in output("stat", "--seconds", "0.1", "cafe")
    assert b"\ncafe " in output("top", "--interval", "0.1", "--count", "1")
    (target,) = json.loads(output("targets", "--json", f"/jobs/{name}"))["targets"]
    assert target["cgroups_escaped"] == ["/jobs/caf%E9%2541"]
