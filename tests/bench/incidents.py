"""Real services in staged incidents, and what `cgperf why` says of each."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from bench.fights import COMPILER
from bench.staging import (
    VICTIM,
    XZ,
    Incident,
    StallingRedis,
    ask,
    client,
    gzipped_pages,
    large_catalog,
    limit,
    load,
    memory_limit,
    name_in,
    neighbour,
    queries,
    redis_benchmark,
    redis_cli,
    swap_on_ram_disks,
    upstream,
)
from harness import BUILD, SOURCE, cgperf
from harness.cgroups import IN_GUEST, Cgroups
from harness.services import Nginx, PostgreSQL, Redis
from harness.shops import GoShop, JavaShop, PythonShop

WARM_UP_SECONDS = 3
DEBIAN = "--debian", "6.12", "--cpus", "2", "--sockets", "1"
BUSY_PYTHON = sys.executable, "-c", "while True: pass"
MANY_KEYS = "for i = 1, 300000 do redis.call('set', 'key:' .. i, i) end"
COUNT = "SELECT count(*) FROM pgbench_accounts WHERE filler LIKE '%x%';"
MIGRATION = """
BEGIN;
LOCK TABLE pgbench_accounts;
\\sleep 60 s
END;
"""
HOT_ROW = """
BEGIN;
UPDATE pgbench_branches SET bbalance = bbalance + 1;
\\sleep 20 ms
END;
"""

# The rules were written with these at hand.
KNOWN = [
    Incident(
        "xz on its CPU",
        PostgreSQL,
        [load(1), neighbour("backup", *XZ)],
        {"neighbour": "backup"},
    ),
    Incident("its own limit", Redis, [load(8), limit(VICTIM, 0.2)], {"limit": ""}),
    Incident(
        "a limit on its parent", Nginx, [load(8), limit("slice", 0.2)], {"limit": ""}
    ),
    Incident(
        "eight busy workers",
        JavaShop,
        [ask("price_basket", 8)],
        {"own_threads": "priceBasket"},
    ),
    Incident(
        "a hot loop", PythonShop, [ask("price_basket", 1)], {"code": "price_basket"}
    ),
    Incident("a hot loop", GoShop, [ask("price_basket", 1)], {"code": "priceBasket"}),
    Incident(
        "a file larger than its memory",
        PythonShop,
        [large_catalog, memory_limit(48), ask("search_catalog", 1)],
        {"memory": "search_catalog"},
    ),
    Incident(
        "fsync for each request",
        PythonShop,
        [ask("save_order", 1)],
        {"disk": "save_order"},
    ),
    Incident("a hot row", PostgreSQL, [queries(HOT_ROW, 4)], {"lock": "Lock"}),
    Incident(
        "a held monitor", JavaShop, [ask("reserve_stock", 6)], {"lock": "reserveStock"}
    ),
    Incident(
        "a slow upstream",
        PythonShop,
        [upstream, ask("fetch_quote", 2)],
        {"network": "fetch_quote"},
    ),
    Incident(
        "a sleep in each request",
        PythonShop,
        [ask("back_off", 1)],
        {"sleep": "back_off"},
    ),
    Incident(
        "a limit and a neighbour",
        GoShop,
        [ask("price_basket", 1), limit(VICTIM, 0.3), neighbour("backup", *XZ)],
        {"limit": "", "neighbour": "backup"},
    ),
    Incident("idle", PostgreSQL, [], {}),
    Incident("idle", JavaShop, [], {}),
    Incident("idle", PythonShop, [], {}),
    Incident(
        "busy, and nothing is pinned",
        Redis,
        [load(8, None)],
        {},
        cpu=None,
        is_busy=True,
    ),
    Incident("busy", GoShop, [ask("greet", 4)], {}, is_busy=True),
]


# These were written once the rules were fixed.
LATER = [
    Incident(
        "a compiler's short jobs",
        Nginx,
        [load(4), neighbour("build.service", *COMPILER)],
        {"neighbour": "^service-build$"},
    ),
    Incident(
        "a light load, and a hog in no target",
        Redis,
        [load(0), neighbour("stray/hog", *BUSY_PYTHON)],
        {"neighbour": "stray/hog"},
    ),
    Incident(
        "three hogs that are not pinned",
        JavaShop,
        [
            ask("price_basket", 1, None),
            neighbour("backup.service", *XZ, cpu=None),
            neighbour("backup.service", *XZ, cpu=None),
            neighbour("backup.service", *XZ, cpu=None),
        ],
        {"neighbour": "backup"},
        cpu=None,
    ),
    Incident(
        "a sibling uses up the parent's limit",
        PostgreSQL,
        [load(2), limit("slice", 0.3), neighbour("slice/sibling", *XZ, cpu=None)],
        {"limit": ""},
    ),
    Incident(
        "its own limit",
        GoShop,
        [ask("greet", 8), limit(VICTIM, 0.25)],
        {"limit": ""},
        cpu=None,
    ),
    Incident(
        "twelve heavy queries", PostgreSQL, [queries(COUNT, 12)], {"own_threads": ""}
    ),
    Incident(
        "KEYS on many keys",
        Redis,
        [redis_cli("eval", MANY_KEYS, 0), redis_benchmark("-c", 1, "keys", "*x*y*")],
        {"code": "keysCommand|stringmatch|dictNext"},
    ),
    Incident("gzip for each request", Nginx, [gzipped_pages], {"code": "gzip|deflate"}),
    Incident("a hot loop", JavaShop, [ask("price_basket", 1)], {"code": "priceBasket"}),
    Incident(
        "stalls, on SIMULATED hardware",
        StallingRedis,
        [load(8)],
        {"hardware": ""},
        guest=("--cpus", "2", "--sockets", "1"),
    ),
    Incident(
        "it swaps, in an EMULATED guest",
        PythonShop,
        [swap_on_ram_disks, memory_limit(64), ask("touch_sessions", 1)],
        {"memory": "sessions"},
        guest=DEBIAN,
    ),
    Incident(
        "appendfsync always",
        Redis,
        [
            redis_cli("config", "set", "appendonly", "yes", "appendfsync", "always"),
            redis_benchmark("-c", 4, "-t", "set"),
        ],
        {"disk": "flushAppendOnlyFile"},
    ),
    Incident(
        "fsync for each request", GoShop, [ask("save_order", 2)], {"disk": "saveOrder"}
    ),
    Incident(
        "a held lock", PythonShop, [ask("reserve_stock", 4)], {"lock": "reserve_stock"}
    ),
    Incident(
        "a migration holds a table",
        PostgreSQL,
        [queries(MIGRATION, 1), load(3)],
        {"lock": "Lock"},
    ),
    Incident(
        "a slow upstream",
        JavaShop,
        [upstream, ask("fetch_quote", 3)],
        {"network": "fetchQuote"},
    ),
    Incident(
        "pg_sleep in a query",
        PostgreSQL,
        [queries("SELECT pg_sleep(0.2);", 2)],
        {"sleep": "pg_sleep"},
    ),
    Incident(
        "a sleep in each request", JavaShop, [ask("back_off", 3)], {"sleep": "backOff"}
    ),
    Incident(
        "a lock and a slow upstream",
        PythonShop,
        [upstream, ask("fetch_quote", 3), ask("reserve_stock", 4)],
        {"lock": "reserve_stock", "network": "fetch_quote"},
    ),
    Incident("idle", Redis, [], {}),
    Incident("idle beside a hog", Nginx, [neighbour("backup", *XZ)], {}),
    Incident("idle", GoShop, [], {}, cpu=None),
    Incident("a light load", PostgreSQL, [load(0)], {}, is_busy=True),
    Incident(
        "busy reading, and nothing is pinned",
        PostgreSQL,
        [client(lambda service: [*service.client(1), "-S"])],
        {},
        cpu=None,
        is_busy=True,
    ),
    Incident(
        "busy, and nothing is pinned",
        Nginx,
        [load(16, None)],
        {},
        cpu=None,
        is_busy=True,
    ),
    Incident("busy", JavaShop, [ask("greet", 2)], {}, is_busy=True),
    Incident("busy", PythonShop, [ask("greet", 1)], {}, is_busy=True),
]


def diagnose_in_guest(incident: Incident) -> tuple[dict, float]:
    script = "from bench.incidents import *; print(json.dumps(diagnose(LATER[%d])))"
    command = [SOURCE / "tests/guest/x86/run", *incident.guest, "--memory", "2048"]
    for setting in (
        f"CGPERF_BUILD={BUILD}",
        f"PYTHONPATH={SOURCE}/tests",
        "CGPERF_MACHINE=bench",
    ):
        command += ["--env", setting]
    command += [sys.executable, "-B", "-c", script % LATER.index(incident)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def diagnose(incident: Incident) -> tuple[dict, float]:
    """Returns the answer, and the seconds that the command took."""
    if incident.guest and not IN_GUEST:
        return diagnose_in_guest(incident)
    with Cgroups(".slice") as cgroups:
        cgroups.control("cpu", VICTIM)
        cgroups.control("memory", VICTIM)
        with incident.service(cgroups, VICTIM, incident.cpu) as service:
            for act in incident.acts:
                act(cgroups, service)
            time.sleep(WARM_UP_SECONDS)
            began = time.monotonic()
            answer = cgperf("why", "--json", f"{cgroups.path}/{VICTIM}").stdout
            took = time.monotonic() - began
    return json.loads(
        answer.replace(cgroups.path[1:].removesuffix(".slice"), "test")
    ), took


def in_short(cause: dict) -> str:
    return f"{cause['kind']} {cause['share']:.0%} {name_in(cause)}".strip()


def keep(answer: dict, path: Path) -> None:
    """The JSON file is one for tests/unit/why/evidence, once you have checked it."""
    causes = [f"{cause['kind']} {name_in(cause)}".strip() for cause in answer["causes"]]
    measured = json.loads(
        json.dumps(answer["measured"]),
        parse_float=lambda text: float(f"{float(text):.5g}"),
    )
    path.with_suffix(".txt").write_text(answer["text"])
    path.with_suffix(".json").write_text(
        json.dumps({"causes": ", ".join(causes), "measured": measured}) + "\n"
    )


def judge(title: str, incidents: list[Incident]) -> None:
    """$INCIDENTS chooses some by a pattern, and $ANSWERS is a folder to keep them."""
    print(title)
    results, times, blamed = [], [], 0
    for incident in incidents:
        name = f"{incident.service.__name__}, {incident.name}"
        if not re.search(os.environ.get("INCIDENTS", ""), f"{title} {name}"):
            continue
        answer, took = diagnose(incident)
        causes = answer["causes"]
        results.append(incident.is_right(causes))
        times += [] if incident.guest else [took]
        blamed += not incident.right and any(
            cause["kind"] in ("neighbour", "limit", "lock") for cause in causes
        )
        verdict = "right" if results[-1] else "WRONG"
        print(f"  {verdict} {name:50} {'; '.join(map(in_short, causes)) or 'nothing'}")
        if folder := os.environ.get("ANSWERS"):
            keep(answer, Path(folder) / re.sub(r"\W+", "-", name.lower()))
    if results:
        print(
            f"  {sum(results)} of {len(results)} are right; {blamed} healthy services "
            f"were told of a neighbour, a limit or a lock"
        )
    if times:
        print(f"  it took {median(times):.1f} s, and at most {max(times):.1f} s")


def staged(_folder: Path) -> None:
    """cgperf why, on staged incidents"""
    judge("Those that the rules were written for:", KNOWN)
    judge("Those that were written afterwards:", LATER)
