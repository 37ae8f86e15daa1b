"""Servers that are not here, as Debian's kernel sources describe them."""

import dataclasses
import functools
import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness import SOURCE
from harness.debian import CACHE
from harness.host_root import HostRoot

KERNELS = "6.1", "6.12"
PARTS = "tools/perf/pmu-events", "arch/x86/events", "drivers/perf", "include/linux/perf"

Json = dict[str, Any]


@functools.cache
def kernel_source(version: str) -> Path:
    """The folders that describe PMUs. They are unpacked once for each tarball."""
    tarball = Path(f"/usr/src/linux-source-{version}.tar.xz")
    folder = CACHE / f"pmu-sources-{version}"
    stamp, wanted = folder / "stamp", f"{tarball.stat().st_size} {PARTS}"
    if not stamp.exists() or stamp.read_text() != wanted:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        parts = [f"*/{part}" for part in (*PARTS, "arch/arm64/*/perf_event.[ch]")]
        command = ["tar", "-xf", tarball, "--strip-components=1", "--wildcards"]
        subprocess.run([*command, *parts], cwd=folder, check=True)
        stamp.write_text(wanted)
    return folder


def tables_folder(arch: str) -> Path:
    return kernel_source("6.12") / "tools/perf/pmu-events/arch" / arch


@functools.cache
def entries_in(folder: Path) -> list[Json]:
    files = [json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))]
    return [entry for file in files if isinstance(file, list) for entry in file]


def config_of(entry: Json) -> int:
    """The raw code of an event in perf's tables."""

    def field(key: str) -> int:
        return int(entry.get(key, "0").split(",")[0], 0)

    shifts = {"UMask": 8, "EdgeDetect": 18, "AnyThread": 21, "Invert": 23}
    shifts |= {"CounterMask": 24, "RdWrMask": 8}
    code = field("EventCode")
    if "UMask" in entry:  # AMD keeps the top of a long code in bits 32 to 35
        code = code & 0xFF | code >> 8 << 32
    return code | sum(field(key) << shift for key, shift in shifts.items())


@dataclasses.dataclass(frozen=True)
class Model:
    name: str  # as cgperf spells it
    folder: str  # of perf's tables
    imc: str = ""  # the driver's list of the memory controller's events
    topdown: str = ""  # the driver's list of the top-down events

    def __str__(self) -> str:
        return f"{self.folder.split('/')[-1]}-{self.name}"

    @property
    def arch(self) -> str:
        return "arm64" if self.name.startswith("arm") else "x86"

    def cpuinfo(self) -> str:
        if self.arch == "arm64":
            _, maker, part, major, minor = re.split("-r|-|p", self.name)
            fields = {"CPU implementer": f"0x{maker}", "CPU part": f"0x{part}"}
            fields |= {"CPU variant": major, "CPU revision": minor}
        else:
            vendor, family, model, stepping = self.name.split("-")
            fields = {"vendor_id": vendor, "cpu family": family}
            fields |= {"model": str(int(model, 16)), "stepping": str(int(stepping, 16))}
        return "".join(f"{key}\t: {value}\n" for key, value in fields.items())

    def entries(self) -> list[Json]:
        """Its events and metrics. Arm's only refer to the architecture's."""
        top = tables_folder(self.arch)
        common = {
            entry.get("EventName", entry.get("MetricName", "")).lower(): entry
            for entry in entries_in(top)
        }
        return [
            common.get(entry.get("ArchStdEvent", "").lower(), {}) | entry
            for entry in entries_in(top / self.folder)
        ]

    def events(self) -> dict[str, Json]:
        return {e["EventName"]: e for e in self.entries() if "EventName" in e}

    def variants(self, file: str = "groups.json") -> list[tuple[Json, int, Json]]:
        """Each variant of ours that suits it, with its group and its number."""
        groups = json.loads((SOURCE / "plugin-conf" / file).read_text())["groups"]
        return [
            (group, number, variant)
            for group in groups
            for number, variant in enumerate(group.get("variants", [group]))
            if re.match(f"({variant.get('cpu', '.*')})(-|$)", self.name, re.I)
        ]


INTEL = [
    Model("GenuineIntel-6-4F-1", "broadwellx", "hswep"),
    Model("GenuineIntel-6-56-3", "broadwellde", "hswep"),
    Model("GenuineIntel-6-55-4", "skylakex", "hswep"),
    Model("GenuineIntel-6-55-7", "cascadelakex", "hswep"),
    Model("GenuineIntel-6-55-B", "cascadelakex", "hswep"),
    Model("GenuineIntel-6-6A-6", "icelakex", "snr", "icl_td"),
    Model("GenuineIntel-6-6C-1", "icelakex", "snr", "icl_td"),
    Model("GenuineIntel-6-8F-8", "sapphirerapids", "spr", "(?:glc|spr)_td"),
    Model("GenuineIntel-6-CF-2", "emeraldrapids", "spr", "(?:glc|spr)_td"),
    # Granite Rapids first had the aliases of Sapphire Rapids, for half its memory.
    Model("GenuineIntel-6-AD-1", "graniterapids", "spr", "(?:glc|spr)_td"),
    Model("GenuineIntel-6-AE-1", "graniterapids", "gnr", "(?:glc|spr)_td"),
    Model("GenuineIntel-6-AF-3", "sierraforest", "spr", "cmt"),
]
AMD = [
    Model("AuthenticAMD-23-31-0", "amdzen2"),
    Model("AuthenticAMD-25-1-1", "amdzen3"),
    Model("AuthenticAMD-25-11-1", "amdzen4"),
    Model("AuthenticAMD-25-A0-2", "amdzen4"),
    Model("AuthenticAMD-26-2-1", "amdzen5"),
    Model("AuthenticAMD-26-11-0", "amdzen5"),
]
ARM = [
    Model("arm-41-d0c-r3p1", "arm/neoverse-n1"),
    Model("arm-41-d49-r0p0", "arm/neoverse-n2-v2"),
    Model("arm-41-d49-r0p3", "arm/neoverse-n2-v2"),
    Model("arm-41-d40-r1p1", "arm/neoverse-v1"),
    Model("arm-41-d4f-r0p1", "arm/neoverse-n2-v2"),
]
MODELS = INTEL + AMD + ARM


class ModelHost(HostRoot):
    """A host root with a model's cpuinfo, and PMUs that a test describes."""

    def __init__(self, path: Path, model: Model) -> None:
        super().__init__(path)
        (path / "sys/bus").unlink()
        self.write("proc/cpuinfo", model.cpuinfo())
        self.nr_pmus = 0

    def pmu(self, name: str, formats: dict[str, str], aliases: dict[str, str]) -> None:
        """The first is the core's, and the others are uncore PMUs."""
        folder = f"sys/bus/event_source/devices/{name}"
        self.write(f"{folder}/type", str(10 + self.nr_pmus if self.nr_pmus else 4))
        self.write(f"{folder}/{'cpumask' if self.nr_pmus else 'cpus'}", "0")
        self.nr_pmus += 1
        for field, bits in formats.items():
            self.write(f"{folder}/format/{field}", bits)
        for alias, terms in aliases.items():
            self.write(f"{folder}/events/{alias}", terms)
