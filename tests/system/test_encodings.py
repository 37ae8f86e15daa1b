"""Encodings for CPUs that are not here, against the kernel's tables and libpfm's."""

import json
import re
import subprocess

import pytest
from harness import COMMAND, SOURCE, cgperf
from harness.debian import CACHE
from harness.host_root import HostRoot

TARBALL = "/usr/src/linux-source-6.1.tar.xz"

# The model as cgperf spells it, the kernel's folder, and libpfm's name.
INTEL = [
    ("GenuineIntel-6-4F-1", "broadwellx", "bdw_ep"),
    ("GenuineIntel-6-5E-3", "skylake", "skl"),
    ("GenuineIntel-6-55-4", "skylakex", "skx"),
    ("GenuineIntel-6-55-7", "cascadelakex", "clx"),
    ("GenuineIntel-6-7E-5", "icelake", "icl"),
    ("GenuineIntel-6-6A-6", "icelakex", "icx"),
    ("GenuineIntel-6-8F-8", "sapphirerapids", "spr"),
]


@pytest.fixture(scope="module")
def tables():
    folder = CACHE / "pmu-events-6.1"
    if not (folder / "whole").exists():
        folder.mkdir(parents=True, exist_ok=True)
        unpack = ["tar", "-xf", TARBALL, "--strip-components=5", "--wildcards"]
        subprocess.run([*unpack, "*/perf/pmu-events/arch"], cwd=folder, check=True)
        (folder / "whole").touch()

    def load(pattern):
        events = [e for f in folder.glob(pattern) for e in json.loads(f.read_text())]
        return {e["EventName"]: e for e in events if "EventName" in e}

    return load


def config_of(entry):
    def field(key):
        return int(entry.get(key, "0").split(",")[0], 0)

    shifts = {"EventCode": 0, "UMask": 8, "EdgeDetect": 18, "AnyThread": 21}
    shifts |= {"Invert": 23, "CounterMask": 24}
    return sum(field(key) << shift for key, shift in shifts.items())


def described_events(model):
    """The vendor's name and our config, of each event that we ship for a CPU."""
    for name in "groups.json", "uncore-groups.json":
        for group in json.loads((SOURCE / "plugin-conf" / name).read_text())["groups"]:
            for variant in group.get("variants", [group]):
                if not re.match(f"({variant.get('cpu', '.*')})(-|$)", model):
                    continue
                for event in variant.get("events", []):
                    if isinstance(event, str):
                        continue
                    text = event["event"]
                    if re.fullmatch("r[0-9a-f]+", text):
                        yield event["description"], int(text[1:], 16)
                    elif "description" in event:
                        terms = dict(re.findall(r"(\w+)=(\w+)", text))
                        event_code, umask = terms["event"], terms.get("umask", "0")
                        config = int(event_code, 0) | int(umask, 0) << 8
                        yield event["description"], config


def encode(pmu, names, monkeypatch):
    monkeypatch.setenv("LIBPFM_FORCE_PMU", pmu)
    command = [COMMAND, "events", "--encode", *names]
    text = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    found = re.findall(r"^(\S+) .* config=(\w+)", text, re.M)
    return {name: int(config, 16) for name, config in found}


@pytest.mark.slow
@pytest.mark.parametrize(("model", "folder", "_"), INTEL)
def test_built_in_codes_on_intel(tables, model, folder, _):
    table, events = tables(f"x86/{folder}/*.json"), list(described_events(model))
    assert len(events) >= 3
    for name, config in events:
        name, _, terms = name.partition(",")
        more = {"": 0, "cmask=1,edge": 1 << 24 | 1 << 18}[terms]
        assert hex(config) == hex(config_of(table[name]) | more), name


@pytest.mark.slow
@pytest.mark.parametrize("model", ["arm-41-d40-r1p1", "arm-41-d49-r0p0", "arm-41-d4f"])
def test_built_in_codes_on_neoverse(tables, model):
    table, events = tables("arm64/common-*.json"), dict(described_events(model))
    assert len(events) == 9
    assert events == {name: config_of(table[name]) for name in events}


@pytest.mark.slow
@pytest.mark.parametrize("model", ["AuthenticAMD-25-11-1", "AuthenticAMD-26-2-1"])
def test_built_in_codes_on_zen(tables, monkeypatch, model):
    """Linux 6.1 stops at Zen 3, and libpfm at Zen 4. Zen 5 has the same codes."""
    table, events = tables("x86/amdzen3/*.json"), dict(described_events(model))
    theirs = encode("amd64_fam19h_zen4", events, monkeypatch)
    theirs |= {name: config_of(table[name]) for name in events if name in table}
    assert len(events) == 7
    assert events == theirs


@pytest.mark.slow
@pytest.mark.parametrize(("_", "folder", "pmu"), INTEL)
def test_names_from_perf_list_count_what_perf_would(
    tables, monkeypatch, _, folder, pmu
):
    table = {
        name.lower(): config_of(entry)
        for name, entry in tables(f"x86/{folder}/*.json").items()
        if "Unit" not in entry and int(entry.get("EventCode", "0")[:4], 0)
    }
    ours = encode(pmu, table, monkeypatch)
    assert len(ours) > 150
    assert {n: (hex(c), hex(table[n])) for n, c in ours.items() if c != table[n]} == {}


def test_libpfms_wrong_topdown_codes_are_corrected(monkeypatch):
    right = {
        "TOPDOWN:SLOTS": 0x400,
        "TOPDOWN:SLOTS_P": 0x1A4,
        "TOPDOWN:BACKEND_BOUND_SLOTS": 0x2A4,
        "topdown.bad_spec_slots": 0x4A4,
        "TOPDOWN:BR_MISPREDICT_SLOTS:u": 0x8A4,
        "spr::TOPDOWN:MEMORY_BOUND_SLOTS": 0x10A4,
    }
    assert encode("spr", right, monkeypatch) == right


@pytest.mark.parametrize(
    ("cpuinfo", "chosen"),
    [
        ("vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 85\n", "Skylake"),
        (
            "vendor_id: AuthenticAMD\ncpu family: 26\nmodel name: 7\nmodel: 2\n",
            "Zen 5",
        ),
        (
            "CPU implementer\t: 0x41\nCPU variant\t: 0x0\nCPU part\t: 0xd49\n"
            "CPU revision\t: 3\n",
            "Neoverse N2:",
        ),
        ("vendor_id: AuthenticAMD\ncpu family: 25\nmodel: 48\n", "any other CPU"),
        ("vendor_id: AuthenticAMD\ncpu family: 25\nmodel: 144\n", "Zen 4"),
        ("", "any other CPU"),
    ],
)
def test_the_variant_follows_the_model(tmp_path, cpuinfo, chosen):
    host = HostRoot(tmp_path)
    host.write("proc/cpuinfo", "processor\t: 0\n" + cpuinfo)
    assert (
        f"for {chosen}" in cgperf("events", "--host-root", tmp_path, "topdown").stdout
    )
