"""
What each server ends up counting. Generic events and sysfs aliases get their
codes from the kernel's drivers, so the hosts are built from those sources.
"""

import re

import pytest
from harness import cgperf
from harness.cpu_models import KERNELS, MODELS, ModelHost, config_of, kernel_source

# In the order of enum perf_hw_id.
GENERIC = "CPU_CYCLES INSTRUCTIONS CACHE_REFERENCES CACHE_MISSES BRANCH_INSTRUCTIONS"
GENERIC += " BRANCH_MISSES BUS_CYCLES STALLED_CYCLES_FRONTEND STALLED_CYCLES_BACKEND"

X86_FORMAT = {"event": "config:0-7", "umask": "config:8-15"}


def read(kernel, *patterns):
    top = kernel_source(kernel)
    return "".join(file.read_text() for each in patterns for file in top.glob(each))


def initializer(text, *names):
    """The body of the first of these arrays that the source has, or ""."""
    found = (
        re.search(rf"\b{name}\[\w*\][^=;]*=\s*{{(.*?)\n}};", text, re.S)
        for name in names
    )
    return next((match[1] for match in found if match), "")


def generic_codes(kernel, model):
    if model.arch == "arm64":
        text = read(kernel, "**/arm_pmuv3.[ch]", "arch/arm64/**/perf_event.[ch]")
        names = ["armv8_pmuv3_perf_map"]
    elif "AMD" in model.name:
        text = read(kernel, "arch/x86/events/amd/core.c")
        zen = 2 if model.folder in ("amdzen2", "amdzen3") else 4
        names = [f"amd_zen{zen}_perfmon_event_map", "amd_f17h_perfmon_event_map"]
    else:
        text = read(kernel, "arch/x86/events/intel/core.c")
        names = ["intel_perfmon_event_map"]
    constants = dict(re.findall(r"#define\s+(ARMV8\w+)\s+(0x\w+)", text))
    codes = re.findall(
        r"\[PERF_COUNT_HW_(\w+)\]\s*=\s*(\w+)", initializer(text, *names)
    )
    return {name: int(constants.get(code, code), 0) for name, code in codes}


def build_host(path, kernel, model):
    host = ModelHost(path, model)
    if model.arch == "arm64":
        host.pmu("armv8_pmuv3_0", {"event": "config:0-15"}, {})
    elif "AMD" in model.name:
        host.pmu("cpu", X86_FORMAT, {})
        if "amd_umc" in read(kernel, "arch/x86/events/amd/uncore.c"):
            host.pmu("amd_umc_0", {"event": "config:0-7", "rdwrmask": "config:8-9"}, {})
    else:
        text = read(kernel, "arch/x86/events/intel/core.c")
        listed = re.findall(
            r"EVENT_PTR\((\w+)\)", initializer(text, f"{model.topdown}_events_attrs")
        )
        aliases = re.findall(r'EVENT_ATTR_STR\(([\w-]+),\s*(\w+),\s*"(.*?)"\)', text)
        host.pmu(
            "cpu", X86_FORMAT, {a: terms for a, its, terms in aliases if its in listed}
        )
        text = read(kernel, "arch/x86/events/intel/uncore_snbep.c")
        body = initializer(
            text, f"{model.imc}_uncore_imc_events", "spr_uncore_imc_events"
        )
        aliases = re.findall(r'EVENT_DESC\(([\w.]+),\s*"(.*?)"\)', body)
        host.pmu("uncore_imc_0", X86_FORMAT, dict(aliases))
    return host


def final_codes(host, generic, group):
    """What the PMU is programmed with; None if the host has no such group."""
    listing = cgperf(
        "events", "--host-root", host.path, f"[{group[0]}]{group[1:]}"
    ).stdout
    if not (events := re.search("events: (.*)", listing)):
        return None
    text = cgperf("events", "--host-root", host.path, "--encode", events[1]).stdout
    return [
        generic[GENERIC.split()[int(config, 0)]] if kind == "0" else int(config, 0)
        for kind, config in re.findall(r"type=(\d+) config=(\w+)", text)
    ]


def expected_names(model):
    """For each group, the vendor's events that it must count, in order."""
    if model.arch == "arm64":
        names = {
            "core": "CPU_CYCLES INST_RETIRED",
            "cache": "LL_CACHE_MISS_RD INST_RETIRED LL_CACHE_RD",
            "branch": "BR_MIS_PRED_RETIRED INST_RETIRED BR_RETIRED",
            "topdown": "CPU_CYCLES OP_RETIRED OP_SPEC STALL_SLOT STALL_SLOT_FRONTEND "
            "STALL_SLOT_BACKEND BR_MIS_PRED",
        }
        if "n1" in model.folder:
            names["topdown"] = "CPU_CYCLES STALL_FRONTEND STALL_BACKEND"
    elif "AMD" in model.name:
        names = {
            "core": "ls_not_halted_cyc ex_ret_instr",
            "branch": "ex_ret_brn_misp ex_ret_instr ex_ret_brn",
            "topdown": "ls_not_halted_cyc de_dis_uop_queue_empty_di0",
        }
        if model.folder in ("amdzen4", "amdzen5"):
            names["dram"] = "umc_cas_cmd.rd umc_cas_cmd.wr"
            names["topdown"] = (
                "ls_not_halted_cyc ex_ret_ops de_src_op_disp.all "
                "de_no_dispatch_per_slot.no_ops_from_frontend "
                "de_no_dispatch_per_slot.backend_stalls"
            )
    else:
        names = {
            "core": "CPU_CLK_UNHALTED.THREAD_P INST_RETIRED.ANY_P",
            "cache": "LONGEST_LAT_CACHE.MISS INST_RETIRED.ANY_P "
            "LONGEST_LAT_CACHE.REFERENCE",
            "branch": "BR_MISP_RETIRED.ALL_BRANCHES INST_RETIRED.ANY_P "
            "BR_INST_RETIRED.ALL_BRANCHES",
            "dram": "UNC_M_CAS_COUNT.RD UNC_M_CAS_COUNT.WR",
        }
        if model.folder in ("graniterapids", "sierraforest"):
            names["dram"] = " ".join(
                f"UNC_M_CAS_COUNT_SCH{n}.{way}" for way in ("RD", "WR") for n in (0, 1)
            )
    return names


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_final_codes(tmp_path, model, kernel):
    host, generic = build_host(tmp_path, kernel, model), generic_codes(kernel, model)
    table = model.events()
    for group, names in expected_names(model).items():
        theirs = [config_of(table[name]) for name in names.split()]
        if group == "dram" and "AMD" in model.name and kernel == "6.1":
            theirs = None  # the driver came with Linux 6.7
        assert final_codes(host, generic, group) == theirs, group

    if "AMD" in model.name:
        misses = final_codes(host, generic, "cache")[0]
        assert misses == (0x4843 if model.folder == "amdzen2" else 0x4844)
    if "_td" in model.topdown:
        shares = [0x8000 + (n << 8) for n in range(4 if "icl" in model.topdown else 8)]
        assert final_codes(host, generic, "topdown")[: 1 + len(shares)] == [
            0x400,
            *shares,
        ]
