"""Names from perf's and Intel's tables of events."""

import json
import re
import subprocess
import sys

import pytest
from harness import cgperf
from harness.collectd import preflight
from harness.cpu_models import MODELS, Model, ModelHost, tables_folder

GRANITE_RAPIDS = Model("GenuineIntel-6-AD-1", "graniterapids")

CORE = {"event": "config:0-7,32-39", "umask": "config:8-15", "edge": "config:18"}
CORE |= {"any": "config:21", "inv": "config:23", "cmask": "config:24-31"}
CORE |= dict.fromkeys(["offcore_rsp", "ldlat", "frontend"], "config1:0-63")

# The second is a member of the kind that only Intel's own files have.
INTELS = {
    "Header": {"Info": "an example"},
    "Events": [
        {"EventName": "A.ONE", "EventCode": "0x2A, 0x2B", "UMask": "0x01"}
        | {"MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001", "CounterMask": "0"},
        {"EventName": "UNC_B", "Unit": "CHA", "EventCode": "0x35", "UMask": "0x01"}
        | {"UMaskExt": "0x00C817FE", "PortMask": "0x00", "Filter": "na"},
    ],
}


def encodings(host, *arguments):
    text = cgperf("events", "--host-root", host.path, "--encode", *arguments).stdout
    return [re.sub(r"^\S+ | scale=.*", "", line) for line in text.splitlines()]


@pytest.fixture
def host(tmp_path):
    host = ModelHost(tmp_path, GRANITE_RAPIDS)
    host.pmu("cpu", CORE, {})
    host.pmu("uncore_cha_0", {"event": "config:0-7", "umask": "config:8-15,32-63"}, {})
    return host


def test_intels_files_and_map_as_windows_saves_them(host):
    host.write(
        "perfmon/GNR/core.json",
        "\ufeff" + json.dumps(INTELS, indent=1).replace("\n", "\r\n"),
    )
    host.write(
        "perfmon/mapfile.csv",
        "\ufeffFamily-model,Version,Filename,EventType,Core Type\r\n"
        "GenuineIntel-6-A,V1,/other.json,core,\r\n"
        "GenuineIntel-6-AD,V1,/GNR/core.json,core,\r\n"
        "GenuineIntel-6-AD,V1,/GNR/metrics.json,metrics,\r\n",
    )
    for path in "perfmon", "perfmon/GNR", "perfmon/GNR/core.json":
        assert encodings(host, "--event-file", host.path / path, "a.one,unc_b") == [
            "pmu=cpu type=4 config=0x12a config1=0x10001 config2=0x0",
            "pmu=uncore_cha type=11 config=0xc817fe00000135",
        ]


def test_a_map_keeps_another_cpus_codes_away(host):
    rows = "GenuineIntel-6-8F", "G" + "+" * 40  # the second would exhaust memory
    host.write("tables/mapfile.csv", "".join(f"{r},v1,a.json,core\n" for r in rows))
    host.write("tables/a.json", INTELS)
    options = "--host-root", host.path, "--event-file", host.path / "tables"
    result = cgperf("events", *options, "--encode", "a.one", status=1)
    assert "has no events for this CPU (GenuineIntel-6-AD-1)" in result.stderr


def test_an_arm_cpu_gets_only_the_architectures_events_that_it_has(tmp_path):
    host = ModelHost(tmp_path, Model("arm-41-d0c-r3p1", "arm/neoverse-n1"))
    host.pmu("armv8_pmuv3_0", {"event": "config:0-15"}, {})
    table = "--event-file", tables_folder("arm64")
    assert "config=0x37" in encodings(host, *table, "ll_cache_miss_rd")[0]
    cgperf(
        "events", "--host-root", host.path, *table, "--encode", "stall_slot", status=1
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"EventName": "A",}]', "line 2: parse error"),
        ('[{"MetricName": "m"}]', "has no event with a name and a code"),
        ('[{"EventName": "A", "EventCode": "x"}]', 'event "A": "EventCode" must be a'),
    ],
)
def test_a_broken_file(tmp_path, content, message):
    (tmp_path / "e.json").write_text(content)
    result = preflight(tmp_path, f'EventFile "{tmp_path}/e.json"')
    assert result.returncode == 1
    assert f"EventFile: {tmp_path}/e.json: {message}" in result.stdout


def terms_by_perf(model):
    """Each event's name, PMU and terms, from the program that builds perf's tables."""
    script = """import json, sys, jevents
entries = [jevents.JsonEvent(entry) for entry in json.load(sys.stdin)]
json.dump([(e.name, e.pmu, e.event) for e in entries], sys.stdout)"""
    entries = [
        {key: value for key, value in entry.items() if key != "ArchStdEvent"}
        for entry in model.events().values()
    ]
    text = subprocess.check_output(
        [sys.executable, "-B", "-c", script],
        cwd=tables_folder("..").resolve(),
        input=json.dumps(entries),
        text=True,
    )
    return [
        (name, pmu.replace("default_core", "cpu"), terms)
        for name, pmu, terms in json.loads(text)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("model", {m.folder: m for m in MODELS}.values(), ids=str)
def test_each_name_means_what_it_does_to_perf(tmp_path, model):
    events, host = terms_by_perf(model), ModelHost(tmp_path, model)
    host.pmu("cpu", CORE, {})
    for pmu in {pmu for _, pmu, _ in events} - {"cpu"}:
        fields = {
            f
            for _, its, terms in events
            if its == pmu
            for f in re.findall(r"(\w+)=", terms)
        }
        others = sorted(fields - {"event", "umask", "config1"})
        # Where a field lies does not matter, as long as it has bits of its own.
        formats = {f: f"config2:{16 * (i % 4)}-63" for i, f in enumerate(others)}
        host.pmu(pmu, formats | {"event": "config:0-15", "umask": "config:16-63"}, {})
    # We spell the first three as generic events, and the last as the first.
    fixed = "inst_retired.any", "cpu_clk_unhalted.thread", "cpu_clk_unhalted.ref_tsc"
    events = [e for e in events if e[0] not in (*fixed, "inst_retired.prec_dist")]

    assert len(events) > 90
    for start in range(0, len(events), 1000):
        part = events[start : start + 1000]
        ours = encodings(
            host,
            "--event-file",
            tables_folder(model.arch),
            *(f"{pmu}/{name}/" for name, pmu, _ in part),
        )
        theirs = encodings(host, *(f"{pmu}/{terms}/" for _, pmu, terms in part))
        assert [
            (e, a, b) for e, a, b in zip(part, ours, theirs, strict=True) if a != b
        ] == []
