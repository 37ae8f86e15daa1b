"""Grafana's JSON for a view: its variables, links, rows and panels."""

from grafana.model import Panel
from grafana.stores import Store
from grafana.views import VIEWS

SOURCE = "${source}"
ENDPOINT = {
    "name": "endpoint",
    "label": "Profiles at",
    "type": "textbox",
    "query": "http://localhost:6060",
}


def uid(store: Store, view: str) -> str:
    return f"cgperf-{store.type}-{view}"


def variables(store: Store, single: set[str]) -> list[dict]:
    made = [
        {"name": "source", "label": "Source", "type": "datasource", "query": store.type}
    ]
    for name, fields in store.variables().items():
        multi = name not in single
        made.append(
            {
                "name": name,
                "label": name.capitalize(),
                "type": "query",
                "datasource": {"type": store.type, "uid": SOURCE},
                "query": fields["query"],
                "regex": "/^(?!_self$|_host$).*/" if name == "target" else "",
                "refresh": fields.get("refresh", 1),
                "sort": 1,
                "multi": multi,
                "includeAll": multi,
                "allValue": fields["allValue"] if multi else None,
                "current": {"text": "All", "value": "$__all"} if multi else {},
            }
        )
    return made


def passed_on(store: Store, here: str, there: str) -> list[str]:
    """The variables that a link keeps. "All" fits none that takes a single value."""
    too_many = VIEWS[there][0] - VIEWS[here][0]
    names = ["source", *(name for name in store.variables() if name not in too_many)]
    if profile_links(here) and profile_links(there):
        names.append(ENDPOINT["name"])
    return names


def url(store: Store, view: str, kept: list[str], *more: str) -> str:
    query = [*more, *(f"${{{name}:queryparam}}" for name in kept)]
    return f"/d/{uid(store, view)}?{'&'.join(query)}"


def line_link(store: Store, here: str, there: str) -> dict:
    """From a line to the dashboard of its host, with all targets, or its target."""
    kept = [x for x in passed_on(store, here, there) if x not in (there, "target")]
    chosen = f"var-{there}={store.line_name(there)}"
    return {
        "title": f"Open this {there}",
        "url": url(store, there, kept, chosen, "${__url_time_range}"),
    }


def view_links(store: Store, here: str) -> list[dict]:
    return [
        {
            "type": "link",
            "title": there.capitalize(),
            "url": url(store, there, passed_on(store, here, there)),
            "includeVars": False,
            "keepTime": True,
        }
        for there in VIEWS
        if there != here
    ]


def profile_links(view: str) -> list[dict]:
    """To the plugin's endpoint, whose address the user types in."""
    graph = "flamegraph?target=${target}"
    routes = {
        "host": {"Profiles": ""},
        "target": {
            "Flame graph": f"{graph}&seconds=10",
            "Memory": f"{graph}&type=heap",
        },
    }
    return [
        {
            "type": "link",
            "title": title,
            "url": f"${{endpoint:raw}}/debug/pprof/{route}",
            "targetBlank": True,
        }
        for title, route in routes.get(view, {}).items()
    ]


def draw(store: Store, view: str, panel: Panel) -> dict:
    by = panel.lines[0].by
    return {
        "type": "timeseries",
        "title": panel.title,
        "description": panel.description,
        "datasource": {"type": store.type, "uid": SOURCE},
        "interval": "10s",
        "fieldConfig": {
            "defaults": {
                "unit": panel.unit,
                "min": 0,
                "custom": {"fillOpacity": 10, "showPoints": "auto", "spanNulls": False},
                "links": [line_link(store, view, by)] if by else [],
            },
            "overrides": [],
        },
        "options": {
            "legend": {
                "displayMode": "list",
                "placement": "bottom",
                "showLegend": True,
            },
            "tooltip": {"mode": "multi", "sort": "desc"},
        },
        "targets": [
            {"refId": chr(ord("A") + i), **store.query(line)}
            for i, line in enumerate(panel.lines)
        ],
    }


def dashboard(store: Store, view: str) -> dict:
    single, rows = VIEWS[view]
    made, top = [], 0
    for title, row in rows.items():
        place = {"x": 0, "y": top, "w": 24, "h": 1}
        made.append(
            {
                "type": "row",
                "title": title,
                "collapsed": False,
                "panels": [],
                "gridPos": place,
            }
        )
        across = 3 if len(row) % 3 == 0 else 2
        width = 24 // across
        for i, panel in enumerate(row):
            y = top + 1 + 8 * (i // across)
            place = {"x": width * (i % across), "y": y, "w": width, "h": 8}
            made.append({**draw(store, view, panel), "gridPos": place})
        top = y + 8
    return {
        "uid": uid(store, view),
        "title": f"cgperf: {view} ({store.title})",
        "tags": [f"cgperf-{store.type}"],
        "schemaVersion": 36,
        "graphTooltip": 1,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "1m",
        "links": [*view_links(store, view), *profile_links(view)],
        "templating": {
            "list": variables(store, single)
            + ([ENDPOINT] if profile_links(view) else [])
        },
        "panels": [{"id": i, **panel} for i, panel in enumerate(made, 1)],
    }
