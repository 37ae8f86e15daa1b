"""Our formulas and perf's, from Linux 6.12's tables, on the same random counts."""

import random
import re
import subprocess

import pytest
from harness import BUILD
from harness.cpu_models import MODELS, Model
from pytest import approx

SHARES = "retiring", "bad_speculation", "frontend_bound", "backend_bound"
PARTS = "heavy_operations", "light_operations", "branch_mispredicts", "machine_clears"
PARTS += "fetch_latency", "fetch_bandwidth", "memory_bound", "core_bound"

# For each of our values, the names that perf has for it and their factors.
METRICS = {
    ("topdown", name): {f"tma_{name}": 100, name: None} for name in SHARES + PARTS
} | {
    ("topdown", "frontend_stalls"): {"frontend_stalled_cycles": 1},
    ("topdown", "backend_stalls"): {"backend_stalled_cycles": 1},
    ("cache", "mpki"): {"ll_cache_read_mpki": 1},
    ("cache", "miss"): {"ll_cache_read_miss_ratio": 100},
    ("branch", "mpki"): {"branch_mpki": 1},
    ("tlb", "data_mpki"): {"dtlb_mpki": 1},
    ("tlb", "code_mpki"): {"itlb_mpki": 1},
    ("dram", "bandwidth_read"): {
        "memory_bandwidth_read": 1e6,
        "umc_mem_read_bandwidth": 1e6,
    },
    ("dram", "bandwidth_write"): {
        "memory_bandwidth_write": 1e6,
        "umc_mem_write_bandwidth": 1e6,
    },
}

# Names of one thing. The general counters stand in for the hardware's shares.
SAME = {
    "cycles": "cpu_clk_unhalted.thread cpu_clk_unhalted.core "
    "ls_not_halted_cyc cpu_cycles",
    "instructions": "inst_retired",
    "slots": "topdown.slots topdown.slots_p",
    "topdown-retiring": "uops_retired.slots",
    "topdown-fe-bound": "idq_uops_not_delivered.core",
    "topdown-be-bound": "topdown.backend_bound_slots",
    "stalled-cycles-frontend": "stall_frontend",
    "stalled-cycles-backend": "stall_backend",
    "unc_m_cas_count.rd": "uncore_imc/cas_count_read/",
    "unc_m_cas_count.wr": "uncore_imc/cas_count_write/",
}
USUAL_NAME = {other: name for name, others in SAME.items() for other in others.split()}


class Counts(dict):
    """Random counts that could be true, made up as they are asked for."""

    def __init__(self, chance):
        self.chance = chance
        self.update(dict.fromkeys(["cycles", "slots", "instructions"], 1e9))
        for name in "cpu_clk_unhalted.ref_xclk", "op_spec", "ll_cache_rd", "br_retired":
            self[name] = chance.uniform(0.4e9, 1e9)
        self["stall_slot"] = chance.uniform(2e9, 4e9)
        for name in "stall_slot_frontend", "stall_slot_backend":
            self[name] = chance.uniform(1e9, 2e9)
        for name in "br_mis_pred", "int_misc.clears_count", "int_misc.uop_dropping":
            self[name] = chance.uniform(0, 0.01e9)
        shares = "topdown-retiring", "topdown-fe-bound", "topdown-be-bound"
        self["topdown-bad-spec"] = 1e9 - sum(self[name] for name in shares)

    def __missing__(self, name):
        if name in USUAL_NAME:
            return self[USUAL_NAME[name]]
        return self.setdefault(name, self.chance.uniform(0.02e9, 0.3e9))


def metrics_of(model):
    """Linux 6.12 has none for Granite Rapids. They are those of these two."""
    folders = [model.folder]
    if model.folder == "graniterapids":
        folders = ["sierraforest", "emeraldrapids"]
    found = {}
    for folder in folders:
        entries = Model(model.name, folder).entries()
        found = {
            e["MetricName"]: e["MetricExpr"] for e in entries if "MetricExpr" in e
        } | {name: text for name, text in found.items() if name.startswith("memory_")}
    return found


def by_perf(metrics, name, counts, model, smt):
    def is_this_cpu(midr):
        _, _, part, revision = model.name.split("-")
        return int(part, 16) == midr >> 4 & 0xFFF and int(revision[-1]) >= midr & 0xF

    def look_up(match):
        word = match[0].replace("\\", "")
        if word in metrics:
            return f"({by_perf(metrics, word, counts, model, smt)!r})"
        return (
            word if word in known else known.get(word[1:], repr(counts[word.lower()]))
        )

    known = {"if": 0, "else": 0, "max": max, "min": min, "duration_time": 1}
    known |= {"d_ratio": lambda a, b: a / b, "strcmp_cpuid_str": is_this_cpu}
    # Without SMT, a thread has its whole core.
    known |= {"SMT_on": str(smt), "core_wide": str(not smt)}
    known |= {"slots": "5" if "d49" in model.name else "8"}
    text = re.sub(r"(?<![\w.])#?[A-Za-z_](?:[\w.]|\\-)*", look_up, metrics[name])
    return eval(text, dict(known))


def by_cgperf(group, number, variant, all_counts):
    def count(event, counts):
        event = event if isinstance(event, dict) else {"event": event}
        name = event.get("description", event["event"]).lower()
        return counts[name] * (64 / 2**20 if "/cas_count" in name else 1)

    lines = [
        " ".join(repr(count(event, counts)) for event in variant["events"])
        for counts in all_counts
    ]
    command = [BUILD / "tests/programs/evaluate", group, str(number)]
    text = subprocess.check_output(command, input="\n".join(lines), text=True)
    return [
        {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", line)}
        for line in text.splitlines()
    ]


def variants_to_compare(model):
    """The first of each group. In top-down, all that a host may fall back on."""
    first = {}
    for group, number, variant in model.variants():
        name, events = group["name"], str(variant.get("events"))
        if re.search("_sch0|data_read", events):  # the kernel has no such alias here
            continue
        if first.setdefault(name, variant) is variant or (
            name == "topdown" and variant.get("cpu", "") == first[name].get("cpu")
        ):
            yield name, number, variant


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_values_are_those_of_perfs_metrics(model):
    chance, metrics, compared = random.Random(model.name), metrics_of(model), set()
    for group, number, variant in variants_to_compare(model):
        pairs = [
            (ours, name, factor or (1 if model.arch == "arm64" else 100))
            for (its_group, ours), names in METRICS.items()
            for name, factor in names.items()
            if its_group == group and name in metrics
        ]
        all_counts = [Counts(chance) for _ in range(200 if pairs else 0)]
        results = by_cgperf(group, number, variant, all_counts) if pairs else []
        for counts, values in zip(all_counts, results, strict=True):
            theirs = {
                ours: factor
                * by_perf(metrics, name, counts, model, variant.get("smt", False))
                for ours, name, factor in pairs
                if values[ours] == values[ours]  # not NaN, so this variant has it
            }
            # Where perf's share is below 0, ours is 0.
            if min(theirs.values(), default=-1) >= 0:
                assert {key: values[key] for key in theirs} == approx(
                    theirs, rel=1e-9, abs=1e-9
                )
                compared |= {(group, key) for key in theirs}

    has_topdown = model.folder not in ("amdzen2", "amdzen3", "arm/neoverse-n1")
    assert {("topdown", name) for name in SHARES} <= compared or not has_topdown
    has_dram = model.arch == "x86" and has_topdown and model.folder != "broadwellde"
    assert ("dram", "bandwidth_read") in compared or not has_dram
    assert ("cache", "mpki") in compared or model.arch == "x86"
