"""Each store's variables, and its query for a line.

"All" in the variable Target is a wildcard. It also matches _host, which is the
total and not one of the targets, so the queries leave that out.
"""

import re

from grafana.model import RATE, Line, Ratio, Value


class Graphite:
    type = "graphite"
    title = "Graphite"

    @staticmethod
    def path(
        kind: str, label: str, target: str = "$target", host: str = "$host"
    ) -> str:
        return f"collectd.{host}.cgperf.{target}.{kind}.{label}"

    def line_name(self, _: str) -> str:
        return "${__series.name}"

    def variables(self) -> dict[str, dict]:
        return {
            "host": {"query": "collectd.*", "allValue": "*"},
            "target": {"query": "collectd.$host.cgperf.*", "allValue": "*"},
        }

    def divide(self, ratio: Ratio, **place: str) -> str:
        above, below = (self.path(RATE, x, **place) for x in (ratio.above, ratio.below))
        text = f"divideSeries(sumSeries({above}), sumSeries({below}))"
        return text if ratio.scale == 1 else f"scale({text}, {ratio.scale})"

    def query(self, line: Line) -> dict:
        what, node = line.what, {"host": 1, "target": 3}.get(line.by)
        if isinstance(what, Value):
            path = self.path(what.type, what.label, what.of or "$target")
            if not what.of:
                path = f"exclude({path}, '[.]_host[.]')"
            if node:
                text = f"groupByNode({path}, {node}, '{what.across}')"
            else:
                text = f"alias({what.across}Series({path}), '{line.name}')"
        elif node:
            # By name: two lists paired by position slip when a series is missing.
            names = f"groupByNode({self.path(RATE, what.below)}, {node}, 'sum')"
            each = self.divide(what, **{line.by: "%"})
            text = f"applyByNode({names}, 0, '{each}', '%')"
        else:
            text = f"alias({self.divide(what)}, '{line.name}')"
        return {"target": f"removeEmptySeries({text})", "textEditor": True}


class InfluxDB:
    type = "influxdb"
    title = "InfluxDB"
    HOSTS = '"host" =~ /^$host$/'

    def line_name(self, _: str) -> str:
        return "${__series.name}"

    def variables(self) -> dict[str, dict]:
        tags = 'SHOW TAG VALUES FROM "$measurement" WITH KEY = '
        return {
            "measurement": {
                "query": "SHOW MEASUREMENTS WITH MEASUREMENT =~ /^cgperf(_value)?$/"
            },
            "host": {"query": f'{tags}"host"', "allValue": ".*"},
            "target": {
                "query": f'{tags}"instance" WHERE {self.HOSTS}',
                "allValue": ".*",
            },
        }

    def source(self, label: str, of: str = "") -> str:
        chosen = """!= '_host' AND "instance" =~ /^$target$/"""
        targets = f"= '{of}'" if of else chosen
        return (
            f"""FROM "$measurement" WHERE "type_instance" = '{label}' """
            f'AND {self.HOSTS} AND "instance" {targets} AND $timeFilter'
        )

    def query(self, line: Line) -> dict:
        what, tag = line.what, {"host": "host", "target": "instance"}.get(line.by)
        steps = "GROUP BY time($__interval)"
        lines = f'{steps}, "{tag}"' if tag else steps
        if isinstance(what, Value):
            text = (
                f'SELECT {what.across}("each") FROM '
                f'(SELECT {what.over_time}("value") AS "each" '
                f"{self.source(what.label, what.of)} "
                f'{steps}, "host", "instance" fill(none))'
            )
        else:
            above, below = (
                f'(SELECT sum("value") AS "{name}" {self.source(label)} '
                f"{lines} fill(none))"
                for name, label in (("above", what.above), ("below", what.below))
            )
            scale = f"{what.scale} * " if what.scale != 1 else ""
            # InfluxQL makes 0 of a division by zero, and an idle target has no ratio.
            below = below.replace(
                " AND $timeFilter", ' AND "value" > 0 AND $timeFilter'
            )
            text = f'SELECT {scale}sum("above") / sum("below") FROM {above}, {below}'
        return {
            "query": f"{text} WHERE $timeFilter {lines} fill(null)",
            "rawQuery": True,
            "resultFormat": "time_series",
            "alias": f"$tag_{tag}" if tag else line.name,
        }


class Prometheus:
    type = "prometheus"
    title = "Prometheus"
    HOSTS = 'instance=~"$host"'
    KINDS = 'kind=~"$kind",namespace=~"$namespace"'

    def label(self, by: str) -> str:
        return "instance" if by == "host" else by

    def line_name(self, by: str) -> str:
        return f"${{__field.labels.{self.label(by)}}}"

    def variables(self) -> dict[str, dict]:
        ours = f'__name__=~"cgperf_.+",kind!~"self|host",{self.HOSTS}'
        queries = {
            "host": "cgperf_plugin_targets, instance",
            "kind": f"{{{ours}}}, kind",
            "namespace": f"{{{ours}}}, namespace",
            "target": f"{{{ours},{self.KINDS}}}, target",
        }
        return {
            # The answers depend on the time range, so they are refreshed with it.
            name: {"query": f"label_values({query})", "allValue": ".*", "refresh": 2}
            for name, query in queries.items()
        }

    def metric(self, value: Value) -> str:
        """The name that plugin-conf/prometheus/prometheus.yml gives it."""
        units = {
            "(io|rdt|dram)-": "_bytes_per_second",
            "sched-(waiting|delaying)": "_seconds_per_second",
            "sched-latency": "_seconds",
        }
        name = "cgperf_" + value.label.replace("-", "_")
        if value.type != "gauge":
            return name + ("_per_second" if value.type == RATE else f"_{value.type}")
        for start, unit in units.items():
            if re.match(start, value.label):
                return name.removesuffix("_bytes") + unit
        return name

    def combine(self, value: Value, by: str) -> str:
        """Over a range: a bare name would show an ended target for 5 more minutes."""
        name = self.metric(value)
        targets = f'target=~"$target",target!="_host",{self.KINDS}'
        if value.of:
            targets = f'target="{value.of}"'
        if health := re.fullmatch(r"(\w+)-(available|withheld)", value.label):
            name, targets = f"cgperf_group_{health[2]}", f'group="{health[1]}"'
        over_time = "avg" if value.over_time == "mean" else value.over_time
        each = f"{over_time}_over_time({name}{{{self.HOSTS},{targets}}}[$__interval])"
        lines = f" by ({self.label(by)}) " if by else ""
        return f"{value.across}{lines}({each})"

    def query(self, line: Line) -> dict:
        what = line.what
        if isinstance(what, Value):
            text = self.combine(what, line.by)
        else:
            above, below = (
                self.combine(Value(label, RATE, over_time="sum"), line.by)
                for label in (what.above, what.below)
            )
            scale = f"{what.scale} * " if what.scale != 1 else ""
            text = f"{scale}{above} / ({below} > 0)"
        name = "{{" + self.label(line.by) + "}}" if line.by else line.name
        return {"expr": text, "legendFormat": name, "range": True}


Store = Graphite | InfluxDB | Prometheus
STORES = Graphite(), InfluxDB(), Prometheus()
