"""The panels of each dashboard."""

from grafana.model import RATE, Line, Panel, Ratio, Value

CPI = Ratio("core-cycles", "core-instructions")
CPUS = Value("os-cpus")

# Title, unit, description, and what is drawn.
MAIN = [
    ("CPUs kept busy", "short", "CPU seconds per second.", CPUS),
    (
        "Cycles per instruction",
        "short",
        "Total cycles over total instructions. Lower is better. Needs a PMU.",
        CPI,
    ),
    (
        "Cache misses",
        "percent",
        "Total misses over total references, mostly of the last level. Needs a PMU.",
        Ratio("cache-misses", "cache-references", 100),
    ),
    (
        "Memory bandwidth",
        "Bps",
        "Between the last-level cache and memory. Needs resctrl.",
        Value("rdt-bandwidth"),
    ),
    (
        "Cache occupancy",
        "bytes",
        "Last-level cache in use. Needs resctrl.",
        Value("rdt-llc_occupancy", "bytes"),
    ),
    (
        "Context switches",
        "ops",
        "Counted by the kernel.",
        Value("os-context_switches", RATE),
    ),
]
MPKI = (
    "Cache misses per 1,000 instructions",
    "short",
    "As each host sends it. Needs a PMU.",
    Value("cache-mpki", across="max"),
)
FAULTS = ("Page faults", "ops", "Minor and major.", Value("os-page_faults", RATE))


def worst(label: str, kind: str = "percent") -> Value:
    return Value(label, kind, "max", "max")


NEIGHBOURS = (
    "Waiting behind other cgroups",
    "short",
    "Seconds per second that its tasks waited for a CPU that another cgroup had.",
    Value("sched-waiting_others"),
)
CPU_PRESSURE = (
    "CPU pressure",
    "percent",
    "The share of time in which some of its tasks waited for a CPU.",
    worst("pressure-cpu_some"),
)
WAITS = [
    NEIGHBOURS,
    (
        "Delaying other cgroups",
        "short",
        "Seconds per second that it kept the tasks of other cgroups waiting.",
        Value("sched-delaying"),
    ),
    (
        "Waiting for a CPU",
        "short",
        "Seconds per second, for any reason but a CPU limit, summed over its tasks.",
        Value("sched-waiting"),
    ),
    (
        "Wait for a CPU, 99th percentile",
        "s",
        "From being ready to running, on the worst host.",
        worst("sched-latency_p99", "gauge"),
    ),
    CPU_PRESSURE,
    (
        "Periods throttled",
        "percent",
        "By a CPU limit. A target without a limit has no line.",
        worst("pressure-throttled"),
    ),
]
MEMORY_PRESSURE = (
    "Memory pressure",
    "percent",
    "The share of time in which some of its tasks waited for memory.",
    worst("pressure-memory_some"),
)
OOM_KILLS = (
    "OOM kills",
    "ops",
    "Processes killed for lack of memory. One kill in an interval of 10 s is 0.1.",
    Value("memory-oom_kills", RATE, over_time="max"),
)
MEMORY = [
    (
        "Working set",
        "bytes",
        "Memory in use, less the page cache that is inactive.",
        Value("memory-working_set", "bytes"),
    ),
    (
        "Memory limit",
        "bytes",
        "A target without a limit has no line.",
        Value("memory-limit", "bytes"),
    ),
    ("Swap", "bytes", "Memory that is swapped out.", Value("memory-swap", "bytes")),
    (
        "Major page faults",
        "ops",
        "Faults that had to wait for a disk.",
        Value("memory-major_faults", RATE),
    ),
    MEMORY_PRESSURE,
    OOM_KILLS,
]
IO_PRESSURE = (
    "I/O pressure",
    "percent",
    "The share of time in which some of its tasks waited for a disk.",
    worst("pressure-io_some"),
)
DISKS = [
    ("Bytes read", "Bps", "From block devices.", Value("io-read_bytes")),
    ("Bytes written", "Bps", "To block devices.", Value("io-write_bytes")),
    IO_PRESSURE,
    ("Reads", "iops", "From block devices.", Value("io-reads", RATE)),
    ("Writes", "iops", "To block devices.", Value("io-writes", RATE)),
    (
        "Stopped by I/O",
        "percent",
        "The share of time in which all of its active tasks waited for a disk.",
        worst("pressure-io_full"),
    ),
]
# These need groups that are not collected by default.
CAUSES = [
    (
        "Back-end bound",
        "percent",
        "Slots lost to memory and to busy units. Needs the group topdown.",
        worst("topdown-backend_bound"),
    ),
    (
        "Stalled on loads",
        "percent",
        "A share of cycles. Needs the group stalls.",
        worst("stalls-memory"),
    ),
    (
        "Loads from another node",
        "percent",
        "Of all loads from DRAM. Needs the group numa.",
        worst("numa-remote_share"),
    ),
]
CONTENTION = [
    (
        "Slowdown",
        "short",
        "Against the target's own baseline, which is 1. Needs <Contention>.",
        worst("contention-slowdown", "gauge"),
    ),
    (
        "Victims",
        "short",
        "1 during an episode, so empty is good.",
        worst("contention-victim", "gauge"),
    ),
    (
        "Suspects",
        "short",
        "How well a neighbour lines up, to 1: a lead, not proof.",
        worst("contention-suspect", "gauge"),
    ),
]
DRAM = (
    "DRAM bandwidth",
    "Bps",
    "At the memory controllers. Needs the group dram.",
    Value("dram-bandwidth", of="_host"),
)

# Targets can overlap, so no panel adds them up. A host's total comes from _host.
HOST_CPUS = Value("os-cpus", of="_host")
OTHER_CPUS = Value("os-cpus", of="_other")
HOSTS = [
    ("CPUs kept busy", "short", "By everything on the host.", HOST_CPUS),
    ("CPUs outside all targets", "short", "By what ran in no target.", OTHER_CPUS),
    DRAM,
    *(
        (title, unit, f"The worst of the chosen targets. {text}", what)
        for title, unit, text, what in (CPU_PRESSURE, MEMORY_PRESSURE, IO_PRESSURE)
    ),
]


def panels(by: str, *rows: tuple, suffix: str = "") -> list[Panel]:
    return [
        Panel(title + suffix, unit, description, [Line(what, by)])
        for title, unit, description, what in rows
    ]


def named(title: str, unit: str, description: str, **lines: Value | Ratio) -> Panel:
    drawn = [Line(what, name=name.replace("_", " ")) for name, what in lines.items()]
    return Panel(title, unit, description, drawn)


def health() -> list[Panel]:
    def own(label: str, across: str = "sum", over_time: str = "max") -> Value:
        return Value(label, "gauge", across, over_time, of="_self")

    groups = "os", "sched", "core", "cache", "rdt", "pressure", "memory", "io"
    return [
        named(
            "Targets",
            "short",
            "Dropped targets were left out by MaxTargets, or for want of descriptors.",
            measured=own("plugin-targets", over_time="mean"),
            dropped=own("plugin-targets_dropped"),
        ),
        named(
            "Hosts that can measure each group",
            "short",
            "Run cgperf check on a host to learn what it lacks.",
            **{name: own(f"{name}-available", over_time="min") for name in groups},
        ),
        named(
            "Targets without values",
            "short",
            "They should have had values of the group. collectd's log says why not."
            " For io, this counts each target without the io controller.",
            **{name: own(f"{name}-withheld") for name in groups},
        ),
        named(
            "Errors",
            "short",
            "Failures and losses in one read.",
            errors=own("plugin-errors"),
        ),
        named(
            "Slowest read",
            "s",
            "Without dispatch.",
            read=own("plugin-read_seconds", "max"),
        ),
        named(
            "Most held by one host",
            "short",
            "Open descriptors, and resctrl monitoring groups.",
            descriptors=own("plugin-descriptors", "max"),
            RMIDs=own("plugin-rmids", "max"),
        ),
    ]


def depth() -> list[Panel]:
    def least(label: str) -> Value:
        return Value(label, "percent", "min", "min")

    return [
        named(*MAIN[1][:3], CPI=CPI),
        named(
            "Cycles and instructions",
            "ops",
            "Needs a PMU.",
            cycles=Value("core-cycles", RATE),
            instructions=Value("core-instructions", RATE),
        ),
        named(
            "Cache references and misses",
            "ops",
            "Needs a PMU.",
            references=Value("cache-references", RATE),
            misses=Value("cache-misses", RATE),
        ),
        named(
            "Local and remote bandwidth",
            "Bps",
            "Remote traffic goes to another NUMA node. Needs resctrl.",
            local=Value("rdt-bandwidth_local"),
            remote=Value("rdt-bandwidth_remote"),
        ),
        named(
            "Scheduling",
            "ops",
            "Counted by the kernel.",
            switches=Value("os-context_switches", RATE),
            migrations=Value("os-cpu_migrations", RATE),
        ),
        named(
            "Share measured, on the worst host",
            "percent",
            "Below 100, counts are scaled up, and rdt leaves threads out.",
            core_on_the_PMU=least("core-running"),
            cache_on_the_PMU=least("cache-running"),
            threads_in_rdt=least("rdt-coverage"),
        ),
    ]


def each(group: str, kind: str, *names: str) -> dict[str, Value]:
    return {name: Value(f"{group}-{name}", kind, "max") for name in names}


def resources() -> list[Panel]:
    waits = "cpu_some", "memory_some", "memory_full", "io_some", "io_full", "throttled"
    return [
        named(
            "CPU time and waiting",
            "short",
            "Seconds per second, summed over its tasks.",
            running=CPUS,
            waiting=Value("sched-waiting"),
            waiting_behind_others=NEIGHBOURS[3],
            delaying_others=Value("sched-delaying"),
        ),
        named(
            "Wait for a CPU, on the worst host",
            "s",
            "From being ready to running.",
            mean=worst("sched-latency_mean", "gauge"),
            p99=worst("sched-latency_p99", "gauge"),
        ),
        named(
            "Pressure, on the worst host",
            "percent",
            "The share of time in which some, or all, of its active tasks waited.",
            **each("pressure", "percent", *waits),
        ),
        named(
            "Memory, at its highest on any host",
            "bytes",
            "The working set is the usage less the page cache that is inactive.",
            **each("memory", "bytes", "usage", "working_set", "swap", "limit"),
        ),
        named(
            "Disk traffic",
            "Bps",
            "From and to block devices.",
            read=Value("io-read_bytes"),
            written=Value("io-write_bytes"),
        ),
        named(
            "Disk operations",
            "iops",
            "From and to block devices.",
            reads=Value("io-reads", RATE),
            writes=Value("io-writes", RATE),
        ),
    ]


def pipeline() -> list[Panel]:
    shares = "retiring", "bad_speculation", "frontend_bound", "backend_bound"
    return [
        named(
            "Top-down",
            "percent",
            "Where the pipeline's slots go. Needs the group topdown.",
            **each("topdown", "percent", *shares),
        ),
        named(
            "TLB misses per 1,000 instructions",
            "short",
            "Needs the group tlb.",
            **each("tlb", "gauge", "data_mpki", "code_mpki"),
        ),
        named(
            "CPI in reference cycles",
            "short",
            "Needs the group ref.",
            **each("ref", "gauge", "cpi"),
        ),
        named(
            "Loads",
            "percent",
            "Needs the groups stalls and numa.",
            cycles_stalled=worst("stalls-memory"),
            from_another_node=worst("numa-remote_share"),
        ),
        named(
            "Loads and stores",
            "ops",
            "Needs the group accesses.",
            **each("accesses", RATE, "loads", "stores"),
        ),
        named(
            "Cycles for a cache miss",
            "short",
            "Rises when the memory bus is full. Needs the group offcore.",
            **each("offcore", "gauge", "miss_latency"),
        ),
    ]


BY_TARGET = {
    "Waiting for a CPU": panels("target", *WAITS),
    "Memory": panels("target", *MEMORY),
    "Disks": panels("target", *DISKS),
    "Causes": panels("target", *CAUSES),
    "Contention": panels("target", *CONTENTION),
}
WHOLE_HOST = [
    named(
        "CPUs of the host",
        "short",
        "CPU seconds per second. Targets can overlap, so their sum may be higher.",
        whole_host=HOST_CPUS,
        outside_all_targets=OTHER_CPUS,
    ),
    named(*DRAM[:3], host=DRAM[3]),
]
ON_EACH_HOST = *MAIN, MPKI, FAULTS, NEIGHBOURS, MEMORY[0], MEMORY[3], OOM_KILLS

# For each view: the variables that take a single value, and the rows.
VIEWS = {
    "fleet": (
        {"measurement"},
        {
            "By host": panels("host", *HOSTS, suffix=" by host"),
            "By target, over all hosts": panels("target", *MAIN),
            **BY_TARGET,
            "The plugin": health(),
        },
    ),
    "host": (
        {"measurement", "host"},
        {
            "The whole host": WHOLE_HOST,
            "By target": panels("target", *MAIN, MPKI, FAULTS),
            **BY_TARGET,
            "The plugin": health(),
        },
    ),
    "target": (
        {"measurement", "target"},
        {
            "Over all hosts": resources(),
            "Counters, over all hosts": depth(),
            "Causes, at their highest on any host": pipeline(),
            "Contention": panels("host", *CONTENTION),
            "By host": panels("host", *ON_EACH_HOST, suffix=" by host"),
        },
    ),
}
