"""
Where and when each test runs.

`@pytest.mark.on("host", "v1")` names its machines: the host, or a set-up of the
x86 guest from tests/guest/pytest, which sets CGPERF_MACHINE. Without the mark it
runs on the host.

A test that is marked `timed` or `slow` runs only in the full suite, which sets
CGPERF_TEST_ALL. As root, a skip is a failure, unless it is for hardware that the
host lacks.
"""

import contextlib
import functools
import itertools
import os
import signal

import pytest
from _pytest.runner import runtestprotocol
from harness import steal
from harness.browser import chromium
from harness.cgroups import Cgroups, find_hierarchy
from harness.collectd import CSV, Collectd, SteppedCollectd, write_config
from harness.endpoint import Endpoint

MACHINE = os.environ.get("CGPERF_MACHINE", "host")
EVERYTHING = bool(os.environ.get("CGPERF_TEST_ALL"))
PRIVILEGED = os.geteuid() == 0 and not os.environ.get("CGPERF_UNPRIVILEGED")


def pytest_sessionstart():
    """A run in the background ignores these, and so would what it starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.SIGQUIT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


def pytest_collection_modifyitems(config, items):
    def belongs(item):
        mark = item.get_closest_marker("on")
        machines = mark.args if mark else ["host"]
        in_gate = not any(map(item.get_closest_marker, ("slow", "timed")))
        return MACHINE in machines and (EVERYTHING or in_gate)

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    report.stolen = call.excinfo and call.excinfo.errisinstance(steal.StolenTimeError)
    excused = MACHINE == "host" and "hardware:" in str(report.longrepr)
    if report.skipped and PRIVILEGED and not excused:
        report.outcome = "failed"
        report.longrepr = f"as root, nothing may be skipped: {report.longrepr}"


def pytest_runtest_protocol(item, nextitem):
    """Runs a test again if the host stole time from its window, and only then."""
    place = {"nodeid": item.nodeid, "location": item.location}
    item.ihook.pytest_runtest_logstart(**place)
    for _ in range(steal.ATTEMPTS):
        reports = runtestprotocol(item, nextitem=nextitem, log=False)
        failures = [report for report in reports if report.failed]
        if not failures or not all(report.stolen for report in failures):
            break
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(**place)
    return True


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        on_v2 = find_hierarchy()[1] == 2
        metafunc.parametrize("engine", ["fd", "bpf"] if on_v2 else ["fd"])


@pytest.fixture
def root():
    if not PRIVILEGED:
        pytest.skip("needs root: run sudo scripts/test")


@pytest.fixture
def cgroups(root):
    # A slice, so that units under it are services.
    with Cgroups(".slice") as made:
        yield made


@pytest.fixture
def collectd(cgroups, tmp_path):
    """Starts daemons, waits for their first read, and checks how they end."""
    serial = itertools.count()
    daemons = []

    with contextlib.ExitStack() as stack:

        def start(
            plugin,
            *,
            interval=0.5,
            more="",
            wrapper=(),
            csv=True,
            kind=Collectd,
            **options,
        ):
            folder = tmp_path / f"collectd{next(serial)}"
            more = (CSV if csv else "") + more
            config = write_config(folder, plugin, interval, more, **options)
            daemons.append(stack.enter_context(kind(config, wrapper)))
            return daemons[-1].started() if csv else daemons[-1]

        yield start
        killed = [daemon.process.poll() == -9 for daemon in daemons]

    for daemon, was_killed in zip(daemons, killed, strict=True):
        print(*daemon.log, sep="\n")
        assert was_killed or daemon.process.returncode == 0
        assert not daemon.logged("Sanitizer") + daemon.logged("runtime error")


@pytest.fixture
def stepped(collectd):
    """The same, with daemons that read only when the test asks for it."""
    return functools.partial(
        collectd, kind=SteppedCollectd, interval=SteppedCollectd.INTERVAL
    )


@pytest.fixture
def endpoint():
    return Endpoint()


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened
