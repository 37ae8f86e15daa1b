"""How often `cgperf profile compare --fail-over` is right, on real programs."""

import collections
import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import COMMAND, stop, wait_for
from harness.cgroups import Cgroups
from harness.profiling import PROGRAMS, build, launch
from harness.runs import profile, report
from harness.servers import free_ports, is_listening

ROUNDS = 10  # for each program on each machine, which makes 100 pairs of each kind
FAIL_OVER = 5
REGRESSION = 0.2  # of the CPU time, all of it in one function

# It compresses, which takes both a CPU and its caches, and pauses for a random time.
HOG = """
import lzma, random, sys, time
data = open(sys.executable, "rb").read()
while True:
    end = time.monotonic() + random.uniform(0.5, 6)
    while time.monotonic() < end:
        lzma.compress(data[:500000], preset=3)
    time.sleep(random.uniform(0, 1))
"""


class Program:
    """It is its own source. A larger `checks` makes one function slower."""

    culprit = "validate"

    def __init__(self, name: str, checks: int, *command: object) -> None:
        self.name, self.checks, self.command = name, checks, command

    def run(self, runs: Path, name: str, checks: int) -> float:
        """Returns the work that it did."""
        command = "sh", "-c", 'echo $$; exec "$@" >/dev/null', "-", *self.command
        output = profile("run", "--dir", runs, name, "--", *command, checks).stdout
        Path(f"/tmp/perf-{output.split()[0]}.map").unlink(missing_ok=True)
        return 1

    def options(self, _works: list[float]) -> list[str]:
        return []


class Nginx(Program):
    """A service under wrk. It tries `checks` regular expressions on each request."""

    culprit = "ngx_http_regex_exec"

    def __init__(self, folder: Path, cgroups: Cgroups) -> None:
        super().__init__("nginx", 8)
        self.folder, self.cgroups = folder, cgroups
        (folder / "index.html").write_text("cgperf " * 200)

    def run(self, runs: Path, name: str, checks: int) -> float:
        (port,) = free_ports(1)
        places = (f"location ~ \\w+-{n}\\.(php|cgi)$ {{}}\n" for n in range(checks))
        config = self.folder / "nginx.conf"
        config.write_text(
            f"daemon off; master_process off; pid {config}.pid; events {{}}\n"
            "http { access_log off; keepalive_requests 100000000; server {\n"
            f"listen 127.0.0.1:{port}; root {self.folder}; {''.join(places)} }} }}\n"
        )
        command = "/usr/sbin/nginx", "-e", "stderr", "-c", config
        server = launch(self.cgroups, "nginx", *command)
        wait_for(lambda: is_listening(port), "nginx")
        load = "wrk", "-t1", "-c16", "-d3", f"http://127.0.0.1:{port}/index.html?a-b"
        source = f"nginx={self.cgroups.path}/nginx"
        output = profile("run", "--dir", runs, name, source, "--", *load).stdout
        stop(server)
        return int(re.search(r"(\d+) requests in", output)[1])

    def options(self, works: list[float]) -> list[str]:
        return ["--work", ",".join(map(str, works))]


def programs(folder: Path, cgroups: Cgroups) -> list[Program]:
    """Each takes about three seconds."""
    go = ["go", "build", "-o", folder / "orders-go", PROGRAMS / "orders.go"]
    subprocess.run(go, env=os.environ | {"GOCACHE": str(folder / "go")}, check=True)
    subprocess.run(["javac", "-d", folder, PROGRAMS / "Orders.java"], check=True)
    java = ["java", "-cp", folder, "-XX:CompileCommand=dontinline,Orders::validate"]
    node = ["node", "--perf-basic-prof", "--interpreted-frames-native-stack"]
    node += ["--no-turbo-inlining", "--logfile=/dev/null", "--no-logfile-per-isolate"]
    return [
        Program("C", 200, build(folder / "orders-c", "orders.c"), 2500),
        Program("Go", 500, folder / "orders-go", 900),
        Program("Java", 400, *java, "Orders", 800),
        Program("Node.js", 150, *node, PROGRAMS / "orders.js", 1100),
        Nginx(folder, cgroups),
    ]


def culprits_share(program: Program, runs: Path, name: str) -> float:
    cpu = report("analyze", "--dir", runs, name)["sources"][0]["cpu"]
    pattern = re.compile(rf"\b{program.culprit}\b")
    its = [each["cum"] for each in cpu["functions"] if pattern.search(each["name"])]
    return sum(its) / cpu["total"]


def checks_for_regression(program: Program, runs: Path) -> int:
    """Finds the number with which the function adds REGRESSION to the CPU time."""
    names = (f"{program.name}-trial-{number}" for number in itertools.count())

    def odds(checks: int) -> float:
        """Its time over that of the rest, which the machine's speed hardly changes."""
        shares = []
        for name in itertools.islice(names, 3):
            program.run(runs, name, checks)
            shares.append(culprits_share(program, runs, name))
        return median(shares) / (1 - median(shares))

    before = odds(program.checks)
    slope = (odds(3 * program.checks) - before) / (2 * program.checks)
    return round(program.checks + REGRESSION * (1 + before) / slope)


@contextlib.contextmanager
def machine(kind: str, cgroups: Cgroups) -> Iterator[None]:
    count = os.cpu_count() if kind == "busy" else 0
    hogs = [cgroups.run("hogs", "/usr/bin/python3", "-c", HOG) for _ in range(count)]
    yield
    for hog in hogs:
        hog.end()


def compare(runs: Path, *arguments: object) -> tuple[int, dict]:
    command = [COMMAND, "profile", "compare", "--json", "--dir", runs, *arguments]
    command += ["--fail-over", str(FAIL_OVER)]
    done = subprocess.run(command, capture_output=True, check=False)
    return done.returncode, json.loads(done.stdout)


def cpu_growth(result: dict) -> float:
    total = result["sources"][0]["cpu"]["total"]
    return total["after"] / total["before"] - 1


class Score:
    def __init__(self) -> None:
        self.counts = collections.Counter()
        self.growth = {"same": [], "worse": []}

    def add(self, kind: str, status: int, result: dict, culprit: str) -> None:
        self.counts[kind, status] += 1
        self.counts["named"] += (kind, status) == ("worse", 3) and (
            culprit in result["summary"].partition(" went ")[0]
        )
        self.growth[kind].append(cpu_growth(result))

    def print(self, title: str) -> None:
        same, worse = (
            "/".join(str(self.counts[kind, status]) for status in (0, 1, 3))
            for kind in ("same", "worse")
        )
        print(
            f"{title:14} unchanged, exit 0/1/3: {same:8} (CPU "
            f"{min(self.growth['same']):+.0%} to {max(self.growth['same']):+.0%})"
            f"  slower: {worse:8} named {self.counts['named']} "
            f"(median CPU {median(self.growth['worse']):+.0%})"
        )


def play(program: Program, runs: Path, prefix: str, slower: int) -> Iterator[tuple]:
    """Runs the program, the same again, and the slower one. Gives two verdicts."""
    checks = {"base": program.checks, "same": program.checks, "worse": slower}
    work = {k: program.run(runs, f"{prefix}-{k}", n) for k, n in checks.items()}
    for kind in "same", "worse":
        options = program.options([work["base"], work[kind]])
        status, result = compare(runs, *options, f"{prefix}-base", f"{prefix}-{kind}")
        if status != {"same": 0, "worse": 3}[kind]:
            print(f"  {prefix}-{kind}: {result['summary']}")
        yield kind, status, result, program.culprit


def verdicts(folder: Path) -> None:
    """One run against another, unchanged or with 20% more CPU in one function."""
    runs, whole = folder / "runs", Score()
    with Cgroups() as cgroups:
        slower = {p: checks_for_regression(p, runs) for p in programs(folder, cgroups)}
        for kind, program in itertools.product(("quiet", "busy"), slower):
            score = Score()
            with machine(kind, cgroups):
                for number in range(ROUNDS):
                    prefix = f"{program.name}-{kind}-{number}"
                    for verdict in play(program, runs, prefix, slower[program]):
                        score.add(*verdict)
                        whole.add(*verdict)
            score.print(f"{program.name}, {kind}")
    whole.print("all")


def damage(program: Program, runs: Path, name: str, harm: str) -> None:
    """Harms a run once it has stored two profiles."""
    command = [COMMAND, "profile", "run", "--interval", "0.3", "--dir", runs, name]
    command += ["--", "sh", "-c", 'echo $$; exec "$@" >/dev/null', "-"]
    command += [*program.command, program.checks]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), text=True, **quiet) as collector:
        pid, stored = int(collector.stdout.readline()), runs / name / "sources/command"
        wait_for(lambda: len(list(stored.glob("cpu-*"))) >= 2, "profiles")
        if harm == "its command is killed":
            os.kill(pid, signal.SIGKILL)
        elif harm == "its collector is killed":
            collector.kill()
        elif harm == "a profile is cut short":
            os.truncate(min(stored.glob("cpu-*")), 100)
        else:
            stored.rename(stored.with_name("away"))
            time.sleep(0.5)
            stored.with_name("away").rename(stored)
        collector.communicate()
    Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


def damaged_runs(folder: Path) -> None:
    """A damaged run against a whole one, on either side. None may exit with 0."""
    harms = ["its command is killed", "its collector is killed"]
    harms += ["a profile is cut short", "it cannot write for a while"]
    runs, statuses = folder / "runs", collections.defaultdict(collections.Counter)
    with Cgroups() as cgroups:
        for program in programs(folder, cgroups)[:-1]:
            program.run(runs, program.name, program.checks)
            for number, harm in enumerate(harms):
                name = f"{program.name}-{number}"
                damage(program, runs, name, harm)
                for pair in (program.name, name), (name, program.name):
                    statuses[harm][compare(runs, *pair)[0]] += 1
    for harm, counts in statuses.items():
        print(f"{harm:28} exit 0/1/3: {counts[0]}/{counts[1]}/{counts[3]}")
