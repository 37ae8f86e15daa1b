"""carbon with graphite-web, InfluxDB and Prometheus: Debian's own, on loopback."""

import itertools
import json
import os
import socket
import struct
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from harness import SOURCE, stop, wait_for

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# Below the ports that the kernel gives to clients, so that no client can take one
# between our choice and the server's start.
_ports = itertools.count(10000 + os.getpid() % 100 * 100)


def free_ports(count: int, kind: int = socket.SOCK_STREAM) -> list[int]:
    def is_free(port: int) -> bool:
        with socket.socket(socket.AF_INET, kind) as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                return False
        return True

    return list(itertools.islice(filter(is_free, _ports), count))


def is_bound_for_udp(port: int) -> bool:
    return f":{port:04X} " in Path("/proc/net/udp").read_text()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def get(port: int, path: str, **query: object) -> bytes:
    url = f"http://127.0.0.1:{port}{path}?{urllib.parse.urlencode(query, doseq=True)}"
    with _direct.open(url, timeout=60) as answer:
        return answer.read()


class Server:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.processes: list[subprocess.Popen] = []

    def __enter__(self) -> "Server":
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            stop(process)

    def start(self) -> None:
        raise NotImplementedError

    def spawn(self, command: Sequence[object], port: int, **options: object) -> None:
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as out:
            process = subprocess.Popen(
                list(map(str, command)), stdout=out, stderr=out, **options
            )
        self.processes.append(process)
        wait_for(lambda: is_listening(port) or process.poll() is not None, command[0])
        assert process.poll() is None, log.read_text()


class Graphite(Server):
    """`port` takes lines. `rules` are more files for carbon's conf folder."""

    def __init__(self, folder: Path, rules: dict[str, str] | None = None) -> None:
        super().__init__(folder)
        self.port, self._pickle, self._cache, self.web = free_ports(4)
        self.rules = {
            "storage-schemas.conf": "[all]\npattern = .*\nretentions = 1s:10m\n",
            **(rules or {}),
        }

    def start(self) -> None:
        here = self.folder
        for name in "conf", "log", "whisper":
            (here / name).mkdir()
        for name, text in self.rules.items():
            (here / "conf" / name).write_text(text)
        (here / "conf/carbon.conf").write_text(
            f"[cache]\nSTORAGE_DIR = {here}\nLOCAL_DATA_DIR = {here}/whisper\n"
            f"CONF_DIR = {here}/conf\nLOG_DIR = {here}/log\nPID_DIR = {here}\n"
            "USER =\nMAX_CACHE_SIZE = inf\nMAX_UPDATES_PER_SECOND = inf\n"
            "MAX_CREATES_PER_MINUTE = inf\nENABLE_UDP_LISTENER = False\n"
            "ENABLE_TAGS = False\n"
            + "".join(
                f"{name}_INTERFACE = 127.0.0.1\n{name}_PORT = {port}\n"
                for name, port in (
                    ("LINE_RECEIVER", self.port),
                    ("PICKLE_RECEIVER", self._pickle),
                    ("CACHE_QUERY", self._cache),
                )
            )
        )
        settings = {
            "SECRET_KEY": "test",
            "ALLOWED_HOSTS": ["127.0.0.1"],
            "TIME_ZONE": "UTC",
            "CONF_DIR": f"{here}/conf",
            "STORAGE_DIR": f"{here}",
            "WHISPER_DIR": f"{here}/whisper",
            "LOG_DIR": f"{here}/log",
            "INDEX_FILE": f"{here}/index",
            "STATIC_ROOT": "/usr/share/graphite-web/static",
            "CARBONLINK_HOSTS": [f"127.0.0.1:{self._cache}"],
            "DATABASES": {
                "default": {
                    "ENGINE": "django.db.backends.sqlite3",
                    "NAME": f"{here}/graphite.db",
                }
            },
        }
        (here / "web_settings.py").write_text(
            "".join(f"{key} = {value!r}\n" for key, value in settings.items())
        )
        env = {
            **os.environ,
            "PATH": "/usr/bin:/bin",
            "PYTHONPATH": str(here),
            "GRAPHITE_SETTINGS_MODULE": "web_settings",
        }
        carbon = ["carbon-cache", f"--config={here}/conf/carbon.conf", "--nodaemon"]
        self.spawn([*carbon, "start"], self.port, env=env)
        migrate = ["graphite-manage", "migrate", "--run-syncdb"]
        subprocess.run(migrate, env=env, check=True, capture_output=True)
        serve = ["graphite-manage", "runserver", "--noreload", f"127.0.0.1:{self.web}"]
        self.spawn(serve, self.web, env=env)

    def wait_until_stored(self, series: str) -> None:
        """A query fails if it meets a file that carbon is still making."""
        file = self.folder / f"whisper/{series.replace('.', '/')}.wsp"

        def is_whole() -> bool:
            data = file.read_bytes() if file.exists() else b""
            # After 16 bytes, the first archive's offset, step and number of points.
            offset, _, points = struct.unpack(">3L", data[16:28].ljust(12, b"\xff"))
            return len(data) >= offset + 12 * points

        wait_for(is_whole, f"the file of {series}")

    def query(self, target: str) -> dict[str, list[float]]:
        """The values of each series that has any, oldest first."""
        answer = get(
            self.web,
            "/render",
            target=target,
            format="json",
            noNullPoints=1,
            noCache=1,
            **{"from": "-9min"},
        )
        return {
            series["target"]: [value for value, _ in series["datapoints"]]
            for series in json.loads(answer)
        }


class InfluxDB(Server):
    """`udp` fills the database "udp", and `network` the database "net"."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.http, self._rpc = free_ports(2)
        self.udp, self.network = free_ports(2, socket.SOCK_DGRAM)

    def start(self) -> None:
        here = self.folder
        (here / "influxdb.conf").write_text(
            "reporting-enabled = false\nreporting-disabled = true\n"
            f'bind-address = "127.0.0.1:{self._rpc}"\n[meta]\ndir = "{here}/meta"\n'
            f'[data]\ndir = "{here}/data"\nwal-dir = "{here}/wal"\n'
            "[monitor]\nstore-enabled = false\n"
            f'[http]\nbind-address = "127.0.0.1:{self.http}"\n'
            "[[collectd]]\nenabled = true\n"
            f'bind-address = "127.0.0.1:{self.network}"\ndatabase = "net"\n'
            'typesdb = "/usr/share/collectd/types.db"\nbatch-timeout = "1s"\n'
            f'[[udp]]\nenabled = true\nbind-address = "127.0.0.1:{self.udp}"\n'
            'database = "udp"\nprecision = "ms"\n'
        )
        self.spawn(["influxd", "run", "-config", here / "influxdb.conf"], self.http)
        wait_for(
            lambda: all(map(is_bound_for_udp, (self.udp, self.network))),
            "InfluxDB's UDP ports",
        )

    def query(self, database: str, text: str) -> list[dict]:
        """The series of an InfluxQL query; none while there is no database."""
        answer = get(self.http, "/query", db=database, q=text, epoch="ms")
        result = json.loads(answer)["results"][0]
        assert "not found" in result.get("error", "not found"), result
        return result.get("series", [])


class Prometheus(Server):
    """Scrapes the port `exporter` with the shipped files, but ten times a second."""

    def __init__(self, folder: Path, rules: str = "") -> None:
        """`rules` take the place of the shipped alerts."""
        super().__init__(folder)
        self.rules = rules
        self.http, self.exporter = free_ports(2)

    def start(self) -> None:
        here, shipped = self.folder, SOURCE / "plugin-conf/prometheus"
        text = (shipped / "prometheus.yml").read_text()
        for old, new in (":9103", f":{self.exporter}"), ("l: 5s", "l: 100ms"):
            assert text.count(old) == 1
            text = text.replace(old, new)
        (here / "prometheus.yml").write_text(text)
        (here / "alerts.yml").write_text(
            self.rules or (shipped / "alerts.yml").read_text()
        )
        command = [
            "prometheus",
            f"--config.file={here}/prometheus.yml",
            f"--storage.tsdb.path={here}/data",
            f"--web.listen-address=127.0.0.1:{self.http}",
        ]
        self.spawn(command, self.http)
        wait_for(self._is_ready, "Prometheus to be ready")

    def _is_ready(self) -> bool:
        try:
            return bool(get(self.http, "/-/ready"))
        except urllib.error.HTTPError:
            return False

    def api(self, path: str, **query: object) -> dict | list:
        return json.loads(get(self.http, f"/api/v1/{path}", **query))["data"]

    def query(self, text: str, **more: object) -> list[tuple[dict[str, str], float]]:
        """The labels and the value of each series."""
        found = self.api("query", query=text, **more)["result"]
        return [(each["metric"], float(each["value"][1])) for each in found]

    def count(self, selector: str) -> int:
        """The samples that it has stored in the last hour."""
        found = self.api("query", query=f"{selector}[1h]")["result"]
        return sum(len(each["values"]) for each in found)

    def alerts(self) -> dict[str, str]:
        """The query of each alert rule that it has loaded."""
        groups = self.api("rules")["groups"]
        return {rule["name"]: rule["query"] for x in groups for rule in x["rules"]}
