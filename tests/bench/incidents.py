"""Real services in staged incidents, and what `cgperf why` says of each."""

import json
import os
import re
import time
from pathlib import Path
from statistics import median

from bench.staging import (
    VICTIM,
    XZ,
    Incident,
    ask,
    large_catalog,
    limit,
    load,
    memory_limit,
    name_in,
    neighbour,
    queries,
    upstream,
)
from harness import cgperf
from harness.cgroups import Cgroups
from harness.services import Nginx, PostgreSQL, Redis
from harness.shops import GoShop, JavaShop, PythonShop

WARM_UP_SECONDS = 3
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


def diagnose(incident: Incident) -> tuple[dict, float]:
    """Returns the answer, and the seconds that the command took."""
    with Cgroups() as cgroups:
        cgroups.control("cpu", VICTIM)
        cgroups.control("memory", VICTIM)
        with incident.service(cgroups, VICTIM, incident.cpu) as service:
            for act in incident.acts:
                act(cgroups, service)
            time.sleep(WARM_UP_SECONDS)
            began = time.monotonic()
            answer = cgperf("why", "--json", f"{cgroups.path}/{VICTIM}").stdout
            took = time.monotonic() - began
    return json.loads(answer.replace(cgroups.path[1:], "test")), took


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
        if not re.search(os.environ.get("INCIDENTS", ""), name):
            continue
        answer, took = diagnose(incident)
        causes = answer["causes"]
        results.append(incident.is_right(causes))
        times.append(took)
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
            f"were told of a neighbour, a limit or a lock; it took "
            f"{median(times):.1f} s (at most {max(times):.1f} s)"
        )


def staged(_folder: Path) -> None:
    """cgperf why, on staged incidents"""
    judge("Those that the rules were written for:", KNOWN)
