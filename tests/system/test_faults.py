"""
Each allocation and system call fails once, in a real collectd: see tests/faults/.

By default the first call from each place fails. With CGPERF_SOAK, later calls do too,
and so do those that only a PMU and resctrl bring.
"""

import concurrent.futures
import contextlib
import math
import os
import queue
import re
import urllib.request

import pytest
from harness import COMMAND, SOURCE, has_resctrl, resctrl, wait_for
from harness.cgroups import Cgroups
from harness.collectd import CSV, Collectd, write_config
from harness.notifications import put_notification, unixsock
from harness.servers import free_ports

PAGES = 2000
# The kernel's cgroup events drop one fault in some 10,000 bursts: a plain counter
# beside ours is then short too, and one for the task is not.
KERNEL_LOSS = 1
REFUSED = "plugin init callbacks failed"
BESIDE = 4  # most of a run is waiting
SOAK = bool(os.environ.get("CGPERF_SOAK"))
EXPECTED = {"a": PAGES, "b": PAGES, "both": 2 * PAGES}
TOKEN = "0123456789abcdef0123"
CONTAINER = f"docker-{'0123456789ab':0<64}.scope"

OWN = """<Group "own">
    Event "cpu-time"
    Event "faults"
    Gauge "count" "faults"
    </Group>
    <Group "perf">
    Event "minor-faults"
    </Group>
    Collect "own" "perf"
"""
FEATURES = f"""Collect "pressure" "memory"
    CadvisorFile "{SOURCE}/plugin-conf/cadvisor-perf.json"
    PauseFile "{{folder}}/pause"
    IgnoreCPUs "8000"
    Contention true
    <Profile>
    Listen "127.0.0.1" "{{port}}"
    TokenFile "{{folder}}/token"
    OnNotification true
    Directory "{{folder}}/kept"
    CoolDown 1
    RecordSeconds 1
    Command "{{command}}"
    </Profile>
"""
HARDWARE = 'Collect "core" "topdown" "dram" "rdt"\nMaxRMIDs 4\n'


def groups_in(read):
    return {
        (target, label.split("-")[0]) for target, label in read if target != "_self"
    }


class Bench:
    """The cgroups and workloads for one daemon at a time."""

    def __init__(self, cgroups, folder, engine, more="", interval=0.05):
        folder.mkdir()
        (folder / "token").touch(0o600)
        (folder / "token").write_text(TOKEN)
        self.folder, self.cgroups, self.usual = folder, cgroups, set()
        self.workers = [cgroups.start(x, "faults", PAGES).ready() for x in "ab"]
        for worker in self.workers:
            worker.step()
        text = f'Engine "{engine}"\n{OWN}' + cgroups.block(
            "*", "%{name}", 'Kind "container"'
        )
        text += "".join(cgroups.block(x, x) + cgroups.block(x, "both") for x in "ab")
        self.port = free_ports(1)[0] if "{port}" in more else None
        text += more.format(folder=folder, port=self.port, command=COMMAND)
        self.config = write_config(
            folder, text, interval, CSV + unixsock(folder), counted=True
        )

    def fetch(self):
        url = f"http://127.0.0.1:{self.port}/debug/pprof/heap?target=a"
        request = urllib.request.Request(
            url, None, {"Authorization": f"Bearer {TOKEN}"}
        )
        try:
            return urllib.request.urlopen(request, timeout=30).read(2)
        except OSError:
            return None

    def trigger(self, daemon):
        """A warning may be lost to the fault, so it is repeated."""
        kept = self.folder / "kept"
        for file in kept.glob("*.pb.gz"):
            file.unlink()

        def recorded():
            put_notification(self.folder, "a")
            daemon.fresh()
            return list(kept.glob("*.pb.gz"))

        wait_for(recorded, "a recording", 30)

    def step(self, daemon):
        """Returns the targets whose counts all arrived."""
        mark = daemon.mark()
        for worker in self.workers:
            worker.step()
        reads, whole = daemon.since(mark), set()

        def dropped():
            """Such a read takes its counts along. The log may tell a little later."""
            return daemon.fresh() and daemon.logged("a read was dropped")

        for target, expected in EXPECTED.items():
            counts = [read.get((target, "own-count")) for read in reads]
            counted = sum(filter(None, counts))
            if expected - KERNEL_LOSS <= counted <= 1.01 * expected:
                whole.add(target)
            else:
                assert counted < expected, (target, reads)
                assert None in counts or dropped(), (target, reads)
        for read in reads:
            a, b, both = (read.get((t, "own-count")) for t in ("a", "b", "both"))
            assert None in (a, b, both) or both == a + b
        return whole

    def live(self, daemon):
        """What the log declares missing at start-up stays so until a restart."""
        daemon.fresh()
        self.cgroups.make(CONTAINER)
        self.step(daemon)
        if self.port and not daemon.logged("cannot start the profile service"):
            wait_for(lambda: self.fetch() == b"\x1f\x8b", "a profile", 30)
            self.trigger(daemon)
        self.cgroups.remove(CONTAINER)
        daemon.fresh(2)
        if not daemon.logged("own is not collected"):
            wait_for(lambda: self.step(daemon) == set(EXPECTED), "recovery", 30)
        wait_for(lambda: not self.lacks(daemon), "every group", 30)

    def lacks(self, daemon):
        """The groups that a run without a fault sends, less those declared missing."""
        read = daemon.fresh()[0]
        return {
            (target, group)
            for target, group in self.usual - groups_in(read)
            if read["_self", f"{group}-available"]
            and not (group == "pressure" and daemon.logged("gives no stall times"))
        }

    def survey(self):
        """Runs without a fault. Returns the places, with their numbers of calls."""
        daemon = self.run()
        assert any(CONTAINER[:19] in read.targets() for read in daemon.reads)
        self.usual = groups_in(daemon.reads[-1])
        places = re.findall(r"place (\w+) (\d+)", "\n".join(daemon.log))
        return {place: int(calls) for place, calls in places}

    def run(self, fault="0 1"):
        with Collectd(self.config, ["env", f"CGPERF_FAULT={fault}"]) as daemon:
            try:
                wait_for(
                    lambda: (
                        daemon.reads or daemon.has_ended() or daemon.logged(REFUSED)
                    ),
                    "a start",
                    30,
                )
                if started := bool(daemon.reads):
                    self.live(daemon)
            except (AssertionError, TimeoutError) as error:
                raise AssertionError(f"{fault}: {error}\n{daemon.log}") from error
            finally:
                with contextlib.suppress(FileNotFoundError):
                    (self.cgroups.dir / CONTAINER).rmdir()

        assert daemon.process.returncode == (0 if started else 1), (fault, daemon.log)
        assert started or daemon.logged("cgperf plugin: "), (fault, daemon.log)
        # collectd leaves at once, without a shutdown, if it does not like its file.
        if not daemon.logged("Parsing the config file failed"):
            assert daemon.logged("left 0 blocks and 0 desc"), (fault, daemon.log)
        for read in daemon.reads:
            assert all(0 <= value < math.inf for value in read.values()), (fault, read)
        return daemon


def inject(benches, faults):
    """Each in a daemon of its own. Timing decides whether some places are reached."""
    free = queue.Queue()
    for bench in benches:
        bench.usual = benches[0].usual
        free.put(bench)

    def attempt(fault):
        bench = free.get()
        try:
            return bool(bench.run(fault).logged("faults: failing"))
        finally:
            free.put(bench)

    with concurrent.futures.ThreadPoolExecutor(len(benches)) as pool:
        attempts = [pool.submit(attempt, fault) for fault in faults]
    failures = [each.exception() for each in attempts if each.exception()]
    assert not failures, "\n\n".join(map(str, failures))
    injected = sum(each.result() for each in attempts)
    print(f"{injected} of {len(faults)} faults were injected")
    assert injected > max(100, 0.7 * len(faults))


@pytest.mark.slow
def test_one_fault_at_a_time(root, tmp_path, engine):
    """What does not depend on the engine is tried with one of them."""
    more = FEATURES + HARDWARE * (not has_resctrl()) if engine == "fd" else ""
    with contextlib.ExitStack() as stack:
        benches = [
            Bench(stack.enter_context(Cgroups()), tmp_path / str(i), engine, more)
            for i in range(BESIDE)
        ]
        faults = [
            f"{place} {call + 1}"
            for place, calls in benches[0].survey().items()
            for call in range(calls if SOAK else 1)
        ]
        inject(benches, faults)


@pytest.mark.on(*["wide"] * SOAK)
def test_one_fault_at_a_time_with_a_pmu_and_resctrl(root, tmp_path):
    with Cgroups() as cgroups:
        without = Bench(cgroups, tmp_path / "without", "fd", "", 0.2).survey()
    with Cgroups() as cgroups:
        bench = Bench(cgroups, tmp_path / "with", "fd", HARDWARE, 0.2)
        places = bench.survey().keys() - without
        assert {("a", "core"), ("a", "rdt"), ("_host", "dram")} <= bench.usual
        inject([bench], [f"{place} 1" for place in sorted(places)])
        bench.run()  # it removes what a failed removal has left
    assert not resctrl.ours()
