"""Stands in for Grafana: fills in a dashboard's variables, and runs its queries."""

import json
import re

from harness.servers import Graphite, InfluxDB, Prometheus, get
from harness.writers import CONF

STEP = 10

Choice = str | list[str]
Lines = dict[str, list[float]]


def load(store: str, view: str) -> dict:
    return json.loads((CONF / f"grafana/{store}-{view}.json").read_text())


def graphs(dashboard: dict) -> list[dict]:
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


class Viewer:
    """One dashboard on one store, with some variables chosen."""

    store: str

    def __init__(self, view: str, **chosen: Choice) -> None:
        self.dashboard = load(self.store, view)
        self.values = {"__interval": f"{STEP}s"}
        self.options: dict[str, set[str]] = {}
        for variable in self.dashboard["templating"]["list"]:
            if variable["type"] != "query":
                continue
            name, keep = variable["name"], variable["regex"].strip("/")
            found = self.find(self.fill(variable["query"]))
            self.options[name] = {each for each in found if re.match(keep, each)}
            if isinstance(choice := chosen.get(name), list):
                assert variable["multi"]
                self.values[name] = self.join(choice)
            else:
                self.values[name] = choice or variable["allValue"] or found[0]

    def join(self, names: list[str]) -> str:
        return "(" + "|".join(names) + ")"

    def find(self, query: str) -> list[str]:
        """The options of a variable."""
        raise NotImplementedError

    def run(self, query: dict) -> Lines:
        """The points of each line that has any."""
        raise NotImplementedError

    def fill(self, text: str) -> str:
        return re.sub(r"\$(\w+)", lambda match: self.values[match[1]], text)

    def panel(self, title: str) -> Lines:
        (panel,) = (each for each in graphs(self.dashboard) if each["title"] == title)
        return {
            name: points
            for query in panel["targets"]
            for name, points in self.run(query).items()
        }


class OnGraphite(Viewer):
    store = "graphite"

    def __init__(self, server: Graphite, view: str, **chosen: Choice) -> None:
        self.server = server
        super().__init__(view, **chosen)

    def join(self, names: list[str]) -> str:
        return "{" + ",".join(names) + "}"

    def find(self, query: str) -> list[str]:
        answer = get(self.server.web, "/metrics/find", query=query)
        return [node["text"] for node in json.loads(answer)]

    def run(self, query: dict) -> Lines:
        return self.server.query(self.fill(query["target"]))


class OnInfluxDB(Viewer):
    store = "influxdb"

    def __init__(
        self, server: InfluxDB, database: str, start: int, view: str, **chosen: Choice
    ) -> None:
        self.server, self.database = server, database
        super().__init__(view, **chosen)
        span = f"time >= {start - 60}s and time <= {start + 100}s"
        self.values["timeFilter"] = span

    def find(self, query: str) -> list[str]:
        series = self.server.query(self.database, query)
        return [row[-1] for each in series for row in each["values"]]

    def run(self, query: dict) -> Lines:
        lines = {}
        for series in self.server.query(self.database, self.fill(query["query"])):
            tag = query["alias"].removeprefix("$tag_")
            name = series["tags"][tag] if tag != query["alias"] else tag
            assert name not in lines
            lines[name] = [value for _, value in series["values"] if value is not None]
        return {name: points for name, points in lines.items() if points}


class OnPrometheus(Viewer):
    store = "prometheus"

    def __init__(
        self, server: Prometheus, start: float, view: str, **chosen: Choice
    ) -> None:
        self.server = server
        # A range includes both of its ends, so the steps fall between the reads.
        self.span = {"start": start - 55, "end": start + 105, "step": STEP}
        super().__init__(view, **chosen)

    def find(self, query: str) -> list[str]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        return self.server.api(f"label/{label}/values", **{"match[]": selector})

    def run(self, query: dict) -> Lines:
        text, lines = self.fill(query["expr"]), {}
        for series in self.server.api("query_range", query=text, **self.span)["result"]:
            legend = query["legendFormat"].replace("{{", "{").replace("}}", "}")
            name = legend.format(**series["metric"])
            assert name not in lines
            lines[name] = [float(value) for _, value in series["values"]]
        return lines
