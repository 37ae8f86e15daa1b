"""Hardware events, on the x86 guest's simulated PMU or on a real one."""

from pathlib import Path

import pytest
from harness import cgperf, has_pmu
from harness.collectd import counted, total
from harness.hardware import (
    CYCLES_PER_SECOND,
    collecting,
    paused,
    perf_holding,
    perf_stat,
    run_for,
)
from harness.host_root import HostRoot
from pytest import approx


@pytest.mark.on("guest", "v1")
def test_two_cgroups_on_one_cpu_keep_their_own_cpi(cgroups, collectd, engine):
    cgroups.start("slow", "spin", cpu=1, cpi=2.5)
    cgroups.start("fast", "spin", cpu=1, cpi=0.8)
    cgroups.make("idle")
    daemon = collectd(collecting(engine, "core", cgroups.block()))
    reads = daemon.fresh(4)
    for read in reads:
        assert read["slow", "core-cpi"] == approx(2.5, rel=0.01)
        assert read["fast", "core-cpi"] == approx(0.8, rel=0.01)
        assert read["fast", "core-ipc"] == approx(1.25, rel=0.01)
        assert read["fast", "core-running"] == approx(100, abs=0.1)
        assert read.of("idle") == {"core-cycles": 0, "core-instructions": 0}


@pytest.mark.on("wide")
def test_reading_many_events_at_a_switch_does_not_shift_cpi(cgroups, collectd):
    cgroups.start("slow", "spin", cpu=1, cpi=2.5)
    cgroups.start("fast", "spin", cpu=1, cpi=0.8)
    daemon = collectd(collecting("bpf", "core cache branch tlb", cgroups.block()))
    reads = daemon.fresh(4)
    cycles, instructions = (
        total(reads, "slow", f"core-{e}") for e in ("cycles", "instructions")
    )
    assert cycles / instructions == approx(2.5, rel=0.01)


@pytest.mark.on("guest")
def test_rates_under_multiplexing(cgroups, collectd, engine):
    spinner = paused(cgroups, "a", cpu=1, cpi=2)
    daemon = collectd(
        collecting(engine, "core cache branch", cgroups.block()), interval=1
    )
    spinner.resume()
    reads = daemon.fresh(4)
    seconds = sum(read.seconds for read in reads)
    instructions = CYCLES_PER_SECOND * seconds / 2
    for label, count in {
        "core-cycles": 2 * instructions,
        "core-instructions": instructions,
        "cache-misses": 0.005 * instructions,
        "branch-branches": 0.2 * instructions,
    }.items():
        assert total(reads, "a", label) == approx(count, rel=0.03), label
    for read in reads:
        assert 15 < read["a", "core-running"] < 60
        assert read["a", "cache-mpki"] == approx(5, rel=0.01)
        assert read["a", "cache-miss"] == approx(25, rel=0.01)
        assert read["a", "branch-mpki"] == approx(4, rel=0.01)
        assert read["a", "branch-miss"] == approx(2, rel=0.01)


@pytest.mark.on("guest", "v1", "hybrid")
def test_nested_and_merged_targets_add_counts_before_ratios(cgroups, collectd, engine):
    spinners = [
        paused(cgroups, "pod/a", cpu=1, cpi=4),
        paused(cgroups, "pod/b", cpu=3, cpi=0.5),
    ]
    blocks = cgroups.block(), cgroups.block("pod/*"), cgroups.block("pod/*", "merged")
    daemon = collectd(collecting(engine, "core", *blocks))
    reads, (a, b) = run_for(daemon, spinners)
    for target, cycles, cpi in (
        ("a", a, 4),
        ("b", b, 0.5),
        ("pod", a + b, (a + b) / (a / 4 + b / 0.5)),
        ("merged", a + b, (a + b) / (a / 4 + b / 0.5)),
    ):
        got = counted(reads, target, "core-cycles")
        assert got == approx(CYCLES_PER_SECOND * cycles, rel=0.03), target
        assert got / counted(reads, target, "core-instructions") == approx(
            cpi, rel=0.01
        )


@pytest.mark.on("guest", "hybrid")
def test_raw_codes_and_modifiers(cgroups, collectd, engine):
    cgroups.start("a", "spin", cpu=3, cpi=2)
    group = """<Group "g">
        Event "instructions"
        Event "r1234"
        Event "cycles:k"
        Gauge "raw" "1e6 * r1234 / instructions"
        </Group>\n"""
    read = collectd(group + collecting(engine, "g", cgroups.block())).fresh()[0]
    assert read["a", "g-raw"] == approx(0x1234, rel=0.01)
    assert read["a", "g-cycles_k"] == 0


@pytest.mark.on("guest")
def test_libpfm_names_and_bad_groups_beside_them(cgroups, collectd, engine):
    cgroups.start("a", "spin", cpu=1, cpi=2)
    groups = {
        "named": 'Event "INST_RETIRED:ANY_P" "i"\nEvent "UNHALTED_CORE_CYCLES" "c"\n'
        'Gauge "cpi" "c / i"',
        "unknown": 'Event "NO_SUCH_EVENT"',
        "refused": 'Event "stalled-cycles-backend"',
        "large": "\n".join(f'Event "r{n}1"' for n in range(5)),
    }
    text = "".join(
        f'<Group "{name}">\n{body}\n</Group>\n' for name, body in groups.items()
    )
    daemon = collectd(text + collecting(engine, " ".join(groups), cgroups.block()))
    read = daemon.fresh()[0]
    assert read["a", "named-cpi"] == approx(2, rel=0.01)
    assert [read["_self", f"{name}-available"] for name in groups] == [1, 0, 0, 0]
    assert len(daemon.logged('has no event "NO_SUCH_EVENT"')) == 1
    assert len(daemon.logged('cannot count "stalled-cycles-backend"')) == 1
    assert len(daemon.logged("5 events cannot be on the PMU together")) == 1


@pytest.mark.on("guest")
def test_a_starved_group_sends_only_running(cgroups, collectd, engine):
    starved = paused(cgroups, "starved", cpu=1)
    half = [cgroups.start("half", "spin", cpu=cpu) for cpu in (1, 2)]
    daemon = collectd(collecting(engine, "os core", cgroups.block()))
    with perf_holding("cycles:D,cycles:D,cycles:D", cpu=1):
        starved.resume()
        reads = daemon.fresh(5)
    read = reads[-1]
    assert all(spinner.poll() is None for spinner in half)
    core = {k: v for k, v in read.of("starved").items() if k.startswith("core")}
    assert core == {"core-running": 0}
    assert read["_self", "core-withheld"] == 1
    assert (
        len(daemon.logged('"running" is sent: another tool has probably pinned')) == 1
    )
    # Its time on the starved CPU is estimated from the other.
    assert read["half", "core-running"] < 90
    assert total(reads, "half", "core-cycles") == approx(
        CYCLES_PER_SECOND * total(reads, "half", "os-cpus"), rel=0.03
    )


@pytest.mark.on("guest")
def test_the_nmi_watchdog_is_named_as_a_cause(cgroups, collectd, tmp_path):
    host = HostRoot(tmp_path / "host", cgroups.dir)
    host.write("proc/sys/kernel/nmi_watchdog", "1\n")
    starved = paused(cgroups, "starved", cpu=1)
    daemon = collectd(f'{host.option}Collect "core"\n<Cgroups>\nMatch "/*"\n</Cgroups>')
    with perf_holding("cycles:D,cycles:D,cycles:D", cpu=1):
        starved.resume()
        daemon.fresh(3)
    assert len(daemon.logged("the NMI watchdog holds a counter")) == 1


@pytest.mark.on("guest")
def test_check_counts_the_free_counters(root):
    assert "4 of 4 general counters are free" in cgperf("check").stdout
    with perf_holding("cycles:D", cpu=0):
        assert "3 of 4 general counters are free" in cgperf("check").stdout


@pytest.mark.on("guest")
@pytest.mark.parametrize("stays_offline", [True, False])
def test_hotplug_is_neither_a_spike_nor_a_silent_loss(
    cgroups, collectd, engine, stays_offline
):
    online = Path("/sys/devices/system/cpu/cpu3/online")
    cgroups.start("a", "spin", cpu=1)
    daemon = collectd(collecting(engine, "core", cgroups.block()), interval=1)
    mark = daemon.mark()
    try:
        online.write_text("0")
        if stays_offline:
            daemon.until(
                lambda read: ("a", "core-cycles") in read and daemon.logged("3 are")
            )
    finally:
        online.write_text("1")
    reads = daemon.since(mark)
    assert any(
        r["_self", "plugin-errors"] and r["_self", "core-withheld"] for r in reads
    )
    assert all(r.get(("a", "core-cycles"), 0) < 1.1 * CYCLES_PER_SECOND for r in reads)

    reads, (used,) = run_for(daemon, [paused_after(daemon, cgroups, "b", cpu=3)], 1)
    assert counted(reads, "b", "core-cycles") == approx(
        CYCLES_PER_SECOND * used, rel=0.03
    )


def paused_after(daemon, cgroups, name, **options):
    spinner = paused(cgroups, name, **options)
    daemon.fresh()
    return spinner


@pytest.mark.on("wide", "host")
@pytest.mark.timed
def test_agrees_with_perf_stat(cgroups, collectd, engine, tmp_path):
    if not has_pmu():
        pytest.skip("hardware: no PMU")
    spinner = paused(cgroups, "a", cpu=1, cpi=1.7)
    daemon = collectd(collecting(engine, "core", cgroups.block()))
    events = "-e", "{cycles,instructions}", "-G", f"{cgroups.path[1:]}/a"
    with perf_stat("-a", "-x,", "-o", tmp_path / "stat", *events):
        reads, _ = run_for(daemon, [spinner])
    rows = [line.split(",") for line in (tmp_path / "stat").read_text().splitlines()]
    for event in "cycles", "instructions":
        theirs = sum(int(r[0]) for r in rows if r[0].isdigit() and event in r[2])
        assert counted(reads, "a", f"core-{event}") == approx(theirs, rel=0.01)


@pytest.mark.on("wide")
def test_the_engines_agree_side_by_side(cgroups, collectd):
    spinner = paused(cgroups, "a", cpu=1, cpi=1.5)
    daemons = [
        collectd(collecting(e, "os core", cgroups.block())) for e in ("fd", "bpf")
    ]
    mark = daemons[1].mark()
    by_fd, _ = run_for(daemons[0], [spinner])
    by_bpf = daemons[1].since(mark)
    for label in "os-cpus", "core-cycles", "core-instructions":
        assert counted(by_bpf, "a", label) == approx(
            counted(by_fd, "a", label), rel=0.01
        )
