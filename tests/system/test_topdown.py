"""Top-down from end to end, and PMUs that are small or that lie. All simulated."""

import subprocess
from pathlib import Path

import pytest
from harness import cgperf
from harness.hardware import collecting, perf_holding
from harness.resctrl import knob
from pytest import approx

SHARES = "retiring", "bad_speculation", "frontend_bound", "backend_bound"

# Per cycle, of 4 slots: 0.8 not delivered, 1.2 retired, 1.4 issued, and recovery.
SKYLAKE = {0x019C: 0.8, 0x02C2: 1.2, 0x010E: 1.4, 0x010D: 0.05}


@pytest.fixture
def per_cycle():
    knob = Path("/sys/module/simhw/parameters/raw_rate")

    def set_rates(rates):
        knob.write_text("clear")
        for config, rate in rates.items():
            knob.write_text(f"{config:#x} {round(rate * 1e6)} cycles")

    yield set_rates
    set_rates({})


def shares(read):
    return [read["a", f"topdown-{name}"] for name in SHARES]


@pytest.mark.on("skylake")
@pytest.mark.parametrize("smt", [False, True])
def test_skylake(cgroups, collectd, engine, per_cycle, tmp_path, smt):
    """With SMT it is alone a quarter of the time, and so has 2.5 slots a cycle."""
    with_smt = {config: rate * 2.5 / 4 for config, rate in SKYLAKE.items()}
    with_smt |= {0x010D: 2 * with_smt[0x010D], 0x023C: 0.01, 0x013C: 0.04}
    per_cycle(with_smt if smt else SKYLAKE)
    (tmp_path / "active").write_text(f"{smt:d}\n")
    bind = 'mount --bind "$0" /sys/devices/system/cpu/smt/active && exec "$@"'
    cgroups.start("a", "spin", cpu=1)
    daemon = collectd(
        collecting(engine, "topdown", cgroups.block()),
        wrapper=["unshare", "--mount", "sh", "-c", bind, tmp_path / "active"],
    )
    for read in daemon.fresh(2):
        assert shares(read) == approx([30, 10, 20, 40], abs=0.1)
        assert read["a", "topdown-running"] < 70
    assert daemon.logged("topdown does not fit the counters that are free")


@pytest.mark.on("wide")
def test_ice_lake_and_a_users_group_without_its_leader(
    cgroups, collectd, engine, per_cycle
):
    slots = {0x400: 5, 0x8000: 1.5, 0x8100: 0.5, 0x8200: 1.25, 0x8300: 1.75}
    per_cycle(slots | {0x100D: 0.1, 0x104010D: 0.01})
    cgroups.start("a", "spin", cpu=1)
    own = """<Group "own">
        Event "topdown-retiring" "retiring"
        Event "cycles"
        Gauge "per_cycle" "retiring / cycles"
        </Group>\n"""
    read = collectd(own + collecting(engine, "topdown own", cgroups.block())).fresh()[0]
    assert shares(read) == approx([30, 11, 23, 36], abs=0.1)
    assert read["a", "own-per_cycle"] == approx(1.5, rel=0.01)
    alone = ["perf", "stat", "-e", "{cycles,r8000}", "true"]
    assert (
        b"not supported"
        in subprocess.run(alone, capture_output=True, check=False).stderr
    )


@pytest.mark.on("wide")
def test_shares_that_only_repeat_slots_give_way_to_general_counters(
    cgroups, collectd, engine, per_cycle
):
    general = {0x01A4: 5, 0x02C2: 1.5, 0x019C: 1.25, 0x02A4: 1.75}
    per_cycle(general | {0x400: 5, 0x100D: 0.1, 0x104010D: 0.01})
    cgroups.start("a", "spin", cpu=1)
    with knob("alias_shares", 1):
        read = collectd(collecting(engine, "topdown", cgroups.block())).fresh()[0]
    assert shares(read) == approx([30, 11, 23, 36], abs=0.1)


@pytest.mark.on("skylake")
def test_shares_above_100_are_withheld(cgroups, collectd, per_cycle):
    per_cycle(SKYLAKE | {0x02C2: 6.7})
    cgroups.start("a", "spin", cpu=1)
    daemon = collectd(collecting("auto", "topdown", cgroups.block()))
    assert list(daemon.fresh()[0].of("a")) == ["topdown-running"]
    assert len(daemon.logged("cannot be true")) == 1


@pytest.mark.on("skylake")
def test_the_other_built_in_groups(cgroups, collectd, per_cycle):
    per_cycle({0x140014A3: 0.4, 0x01D3: 0.03, 0x02D3: 0.01, 0x10B0: 0.001, 0x1060: 0.2})
    cgroups.start("a", "spin", cpu=1, cpi=2)
    groups = "ref tlb stalls numa accesses offcore"
    read = collectd(collecting("auto", groups, cgroups.block())).fresh()[0]
    expected = {
        "ref-cpi": 1.5,
        "tlb-data_mpki": 28,
        "tlb-code_mpki": 24,
        "stalls-memory": 40,
        "numa-remote_share": 25,
        "offcore-miss_latency": 200,
    }
    assert {key: read["a", key] for key in expected} == approx(expected, rel=0.01)
    assert read["a", "accesses-loads"] > 0


@pytest.mark.on("guest")
def test_built_in_groups_fit_the_counters_that_are_free(cgroups, collectd, engine):
    cgroups.start("a", "spin", cpu=0)
    events = "".join(f'Event "r{n}1"\n' for n in range(5))
    large = f'<Group "large">\n{events}</Group>\n'
    with perf_holding("cycles:D,cycles:D", cpu=0):
        daemon = collectd(large + collecting(engine, "cache large", cgroups.block()))
        read = daemon.fresh()[0]
    assert read["a", "cache-mpki"] == approx(5, rel=0.01)
    assert read["a", "cache-miss"] == approx(25, rel=0.01)
    assert daemon.logged("cache does not fit the counters that are free")
    assert daemon.logged("where 2 of 4 general counters are free")


@pytest.mark.on("guest")
def test_a_pmu_that_counts_nothing_gives_no_rates(cgroups, collectd, engine, per_cycle):
    cgroups.start("a", "spin", cpu=1)
    rare = '<Group "rare">\nEvent "r0"\n</Group>\n'
    daemon = collectd(rare + collecting(engine, "core rare os", cgroups.block()))
    assert daemon.fresh()[0]["a", "rare-r0"] == 0

    per_cycle({0x3C: 1e-6, 0xC0: 1e-6})
    read = daemon.fresh(2)[1]
    hardware = {key for key in read.of("a") if not key.startswith("os-")}
    assert hardware == {"core-running", "rare-running"}
    assert (read["_self", "core-withheld"], read["_self", "os-withheld"]) == (1, 0)
    assert len(daemon.logged('"core" but counts next to nothing')) == 1
    assert "claims to run but counts next to nothing" in cgperf("check").stdout

    per_cycle({})
    assert daemon.fresh(2)[1]["a", "core-cpi"] == approx(1, rel=0.01)


@pytest.mark.on("skylake")
def test_events_that_a_hypervisor_filters_give_no_shares(cgroups, collectd, per_cycle):
    per_cycle(dict.fromkeys(SKYLAKE, 0))
    cgroups.start("a", "spin", cpu=1)
    read = collectd(collecting("auto", "topdown core", cgroups.block())).fresh()[0]
    assert [key for key in read.of("a") if "topdown" in key] == ["topdown-running"]
    assert read["a", "core-cpi"] == approx(1, rel=0.01)
