"""The plugin starts, watches and ends `cgperf serve`, which also runs alone."""

import gzip
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND, PLUGIN_DIR, cgperf, wait_for
from harness.confinement import assert_confined
from harness.endpoint import script
from harness.processes import descendants, helper_of, is_running, wait_for_samplers
from harness.servers import is_listening

OS = 'Collect "os"\n'
EXEC = 'LoadPlugin exec\n<Plugin exec>\nExec "nobody" "/bin/true"\n</Plugin>\n'


def serves(endpoint):
    try:
        return endpoint.get("heap?target=a").status == 200
    except ConnectionError:
        return False


def test_the_plugin_links_no_http_or_tls_library():
    libraries = subprocess.check_output(["ldd", PLUGIN_DIR / "cgperf.so"], text=True)
    assert "libpfm" in libraries
    for name in "microhttpd", "gnutls", "ssl", "curl", "libdw", "seccomp":
        assert name not in libraries


def test_what_parses_network_bytes_or_files_is_confined(
    cgroups, collectd, endpoint, tmp_path
):
    cgroups.make("a")
    options = f'Continuous true\nDirectory "{tmp_path}/kept"'
    daemon = collectd(OS + cgroups.block() + endpoint.block(options))
    assert serves(endpoint)
    for name in "cgperf-http", "cgperf-stacks":
        assert_confined(helper_of(daemon.pid, name))


@pytest.mark.parametrize("name", ["cgperf", "cgperf-http"])
@pytest.mark.parametrize("more", ["", EXEC], ids=["alone", "beside_exec"])
def test_a_process_that_dies_is_started_again(cgroups, collectd, endpoint, name, more):
    cgroups.make("a")
    daemon = collectd(OS + cgroups.block() + endpoint.block(), more=more)
    for _ in range(2):
        assert wait_for(lambda: serves(endpoint), "a profile")
        victim = helper_of(daemon.pid, name)
        os.kill(victim, signal.SIGKILL)
        helper_of(daemon.pid, name, other_than=victim)
    wait_for(lambda: serves(endpoint), "a profile")
    assert daemon.logged("crashed or was killed" if name == "cgperf" else "HTTP helper")
    assert daemon.fresh()[0]["_self", "plugin-errors"] == 0


@pytest.mark.slow
def test_a_service_that_hangs_is_replaced(cgroups, collectd, endpoint):
    cgroups.make("a")
    daemon = collectd(OS + cgroups.block() + endpoint.block("Timeout 1"))
    hung = helper_of(daemon.pid, "cgperf")
    os.kill(hung, signal.SIGSTOP)
    assert "in time" in endpoint.get("heap?target=a").refusal(504)
    daemon.fresh(2)
    helper_of(daemon.pid, "cgperf", other_than=hung)
    wait_for(lambda: serves(endpoint), "a profile")
    assert daemon.logged("it stopped answering") and not is_running(hung)


def test_a_command_that_fails_costs_only_the_profiles(
    cgroups, collectd, endpoint, tmp_path
):
    cgroups.make("a")
    command, draft = tmp_path / "wrapper", tmp_path / "draft"
    daemon = collectd(OS + cgroups.block() + endpoint.block("", command))
    wait_for(lambda: daemon.logged("No such file or directory; set Command"), "a log")

    script(draft, "seq 100000; echo has $(ls /proc/self/fd) >&2").rename(command)
    wait_for(lambda: daemon.logged("restarted: has 0 1 2 3"), "its last line")
    script(draft, f'exec nice {COMMAND} "$@"').rename(command)
    wait_for(lambda: serves(endpoint), "a profile")


def test_a_killed_daemon_takes_the_service_along(cgroups, collectd, endpoint):
    daemon = collectd(OS + cgroups.block() + endpoint.block())
    asked = endpoint.ask("profile?seconds=300")
    wait_for_samplers(daemon.pid, 1)
    processes = descendants(daemon.pid)
    daemon.process.send_signal(signal.SIGKILL)
    daemon.process.wait()
    wait_for(lambda: not any(map(is_running, processes)), "the service to end")
    wait_for(lambda: not is_listening(endpoint.port), "the port to close")
    assert len(processes) == 4

    asked.close()


def test_a_target_that_is_made_later_is_served(cgroups, stepped, endpoint):
    """The plugin tells the service at once, and not at its next read."""
    stepped(OS + cgroups.block() + endpoint.block())
    cgroups.make("a")
    wait_for(lambda: serves(endpoint), "the new target")


def test_it_runs_without_collectd(cgroups, endpoint):
    def find_link():
        return re.search(r"target/(cgperf-test[^/]+)", endpoint.get("").body.decode())

    with endpoint.serve(f"{cgroups.path}/*") as service:
        cgroups.start("a", "threads", 1).ready()
        name = wait_for(find_link, "the new target")[1]
        assert b"workload" in gzip.decompress(endpoint.get(f"heap?target={name}").body)
        processes = descendants(service.pid)
    assert not any(map(is_running, processes))


def test_a_heap_profile_of_many_cgroups_needs_few_descriptors(cgroups):
    names = [f"{i:04}" for i in range(1100)]
    cgroups.make(*names)
    for name in names[0], names[-1]:
        cgroups.start(name, "threads", 0).ready()
    command = [COMMAND, "profile", "record", "--type", "heap", "--format", "folded"]
    command += [f"{cgroups.path}/{name}" for name in names]
    result = subprocess.run(
        ["prlimit", "--nofile=1024", *command], capture_output=True, check=True
    )
    assert b"of 2 processes" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give --listen, --continuous or both"),
        ("--continuous", "--continuous needs a --dir"),
        ("--listen 6060", "an address and a port"),
        ("--listen [::1]:0", "from 1 to 65535"),
        ("--listen [::1]:6060", "either --token-file or --allow-anonymous"),
        ("--listen 0.0.0.0:6060 --allow-anonymous", "only for a loopback address"),
        ("--token-file /nowhere", "/nowhere: No such file"),
        ("--frequency 1000", "from 1 to 999"),
    ],
)
def test_mistakes(arguments, message):
    assert message in cgperf("serve", *arguments.split(), status=2).stderr


def test_the_service_leaves_nothing_in_run(cgroups, collectd, endpoint, tmp_path):
    socket = Path("/run/cgperf/profiles")
    options = f'Continuous true\nDirectory "{tmp_path}/kept"'
    daemon = collectd(OS + cgroups.block() + endpoint.block(options))
    assert socket.stat().st_mode & 0o777 == 0o600
    daemon.stop()
    assert not socket.parent.exists()
