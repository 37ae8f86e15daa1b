"""
Where each test runs. `@pytest.mark.on("host", "v1")` names its machines: the
host, or a set-up of the x86 guest from scripts/test, which sets CGPERF_MACHINE.
Without the mark it runs on the host. `slow` tests run only under --all, and
there a skip is a failure, unless it is for hardware that the host lacks.
"""

import contextlib
import itertools
import os
import signal

import pytest
from harness.cgroups import Cgroups, find_hierarchy
from harness.collectd import CSV, Collectd, write_config

MACHINE = os.environ.get("CGPERF_MACHINE", "host")
EVERYTHING = bool(os.environ.get("CGPERF_TEST_ALL"))


def pytest_sessionstart():
    """A run in the background ignores these, and so would what it starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.SIGQUIT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


def pytest_collection_modifyitems(config, items):
    def belongs(item):
        mark = item.get_closest_marker("on")
        slow = item.get_closest_marker("slow")
        return MACHINE in (mark.args if mark else ["host"]) and (EVERYTHING or not slow)

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    excused = MACHINE == "host" and "hardware:" in str(report.longrepr)
    if report.skipped and EVERYTHING and not excused:
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped under --all: {report.longrepr}"


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        on_v2 = find_hierarchy()[1] == 2
        metafunc.parametrize("engine", ["fd", "bpf"] if on_v2 else ["fd"])


@pytest.fixture
def root():
    if os.geteuid() != 0 or os.environ.get("CGPERF_UNPRIVILEGED"):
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

        def start(plugin, *, interval=0.5, more="", wrapper=(), csv=True, **options):
            folder = tmp_path / f"collectd{next(serial)}"
            more = (CSV if csv else "") + more
            config = write_config(folder, plugin, interval, more, **options)
            daemons.append(stack.enter_context(Collectd(config, wrapper)))
            return daemons[-1].started() if csv else daemons[-1]

        yield start
        killed = [daemon.process.poll() == -9 for daemon in daemons]

    for daemon, was_killed in zip(daemons, killed, strict=True):
        print(*daemon.log, sep="\n")
        assert was_killed or daemon.process.returncode == 0
        assert not daemon.logged("Sanitizer") + daemon.logged("runtime error")
