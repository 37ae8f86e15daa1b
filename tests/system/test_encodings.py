"""The codes that we ship for CPUs that are not here, against Linux 6.12's tables."""

import re
import subprocess

import pytest
from harness import COMMAND, cgperf
from harness.cpu_models import MODELS, Model, config_of
from harness.host_root import HostRoot

CLIENTS = [
    Model("GenuineIntel-6-3D-4", "broadwell"),
    Model("GenuineIntel-6-5E-3", "skylake"),
    Model("GenuineIntel-6-7E-5", "icelake"),
]

# AMD renames its events for each CPU, so a description gives their sources.
SOURCES = {
    "from local DRAM": r"(?!.*(remote|far|rmt)).*(dram|mem_io)",
    "from remote DRAM": r"(?=.*(remote|far|rmt)).*(dram|mem_io)",
    "from local and remote DRAM": r".*(dram|mem_io)",
    "from the L3, other CCXs and DRAM": r".*(dram|mem_io|cache|ccx)",
}


def described_events(model):
    """The vendor's name and our code, of each code that we ship for a CPU."""
    for file in "groups.json", "uncore-groups.json":
        chosen = {}
        for group, _, variant in model.variants(file):
            # A later variant for the same family of CPUs is only a fallback.
            first = chosen.setdefault(group["name"], variant.get("cpu"))
            events = variant.get("events", []) if variant.get("cpu") == first else []
            for event in (e for e in events if isinstance(e, dict)):
                terms = dict(re.findall(r"(\w+)=(\w+)", event["event"]))
                if re.fullmatch("r[0-9a-f]+", event["event"]):
                    yield event["description"], int(event["event"][1:], 16)
                elif terms:
                    mask = terms.get("umask", terms.get("rdwrmask", "0"))
                    yield (
                        event["description"],
                        int(terms["event"], 0) | int(mask, 0) << 8,
                    )


def entries_for(description, table):
    name, _, sources = description.partition(", ")
    if name == "de_op_queue_empty" and name not in table:
        name = "de_dis_uop_queue_empty_di0"
    if not sources:
        return [table[name]]
    return [
        entry
        for other, entry in table.items()
        if other.startswith(f"{name}.")
        and int(entry["UMask"], 0).bit_count() == 1
        and re.match(SOURCES[sources], other.partition(".")[2])
    ]


@pytest.mark.parametrize("model", MODELS + CLIENTS, ids=str)
def test_built_in_codes_are_the_vendors_and_not_deprecated(model):
    table, events = model.events(), list(described_events(model))
    assert len(events) >= 5
    for description, config in events:
        theirs = 0
        for entry in entries_for(description, table):
            assert entry.get("Deprecated", "0") == "0", description
            theirs |= config_of(entry)
        assert hex(config) == hex(theirs), description


def encode(pmu, names, monkeypatch):
    monkeypatch.setenv("LIBPFM_FORCE_PMU", pmu)
    command = [COMMAND, "events", "--encode", *names]
    text = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    found = re.findall(r"^(\S+) .* config=(\w+)", text, re.M)
    return {name: int(config, 16) for name, config in found}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "pmu"),
    [
        ("broadwellx", "bdw_ep"),
        ("skylake", "skl"),
        ("skylakex", "skx"),
        ("cascadelakex", "clx"),
        ("icelake", "icl"),
        ("icelakex", "icx"),
        ("sapphirerapids", "spr"),
    ],
)
def test_names_from_perf_list_count_what_perf_would(monkeypatch, folder, pmu):
    table = {
        name.lower(): config_of(entry)
        for name, entry in Model("GenuineIntel", folder).events().items()
        if "Unit" not in entry
        and int(entry.get("EventCode", "0")[:4], 0)
        and not name.startswith(("OCR.", "OFFCORE_RESPONSE."))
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
        (
            "vendor_id: AuthenticAMD\ncpu family: 25\nmodel: 48\n",
            "any other CPU of AMD",
        ),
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
