"""What profiles of Python, of waits and of allocations cost."""

import re
import subprocess
from pathlib import Path
from statistics import median

from bench.figures import estimate
from bench.profile import RECORD, run, slowdown
from harness import SOURCE
from harness.cgroups import Cgroups, Workload
from harness.processes import status_of
from harness.profiling import PROGRAMS, Recording, launch
from harness.runtimes import DEBIAN_PYTHON
from harness.services import Nginx, PostgreSQL, Redis


def watch(program: Workload, *command: object) -> tuple[float, int]:
    """The profiler's CPU seconds, and how often it has stopped the program."""
    before = int(status_of(program.pid)["voluntary_ctxt_switches"])
    cpu = run(*command)[1]
    return cpu, int(status_of(program.pid)["voluntary_ctxt_switches"]) - before


def python(folder: Path) -> None:
    """Debian's Python at 99 Hz beside py-spy: CPU seconds, start-up included"""
    fetch = ["bash", "-c", ". scripts/lib.sh && conda_tool py-spy"]
    py_spy = subprocess.check_output(fetch, cwd=SOURCE, text=True).strip()
    with Cgroups() as cgroups:
        command = DEBIAN_PYTHON, PROGRAMS / "burn.py", "split", 10**9
        program = launch(cgroups, "a", *command).ready()
        program.tell()
        for seconds in 10, 60:
            ours = [*RECORD, "--seconds", seconds, "-o", folder / "p.svg", cgroups.path]
            spy = [py_spy, "record", "-r", 99, "-d", seconds, "-p", program.pid]
            spy += ["-o", folder / "spy.svg"]
            commands = {
                "cgperf": ours,
                "py-spy": spy,
                "py-spy --native": [*spy, "--native"],
                "py-spy --nonblocking": [*spy, "--nonblocking"],
            }
            rounds = [
                {name: watch(program, *words) for name, words in commands.items()}
                for _ in range(3 if seconds == 10 else 1)
            ]
            for name in commands:
                cpu, pauses = (median(one[name][i] for one in rounds) for i in (0, 1))
                ratio = median(one["cgperf"][0] / one[name][0] for one in rounds)
                print(
                    f"  {seconds} s, {name}: {cpu:.2f} s, {pauses} pauses; "
                    f"cgperf takes {ratio:.2f} of that"
                )


def waits(_: Path) -> None:
    """The time that redis takes for a request, while its waits are recorded"""
    for clients, requests, cpus in (50, 50_000, (0, 1)), (1, 30_000, (1, 1)):
        with Cgroups() as cgroups, Redis(cgroups, "redis", cpus[0]) as redis:
            command = ["taskset", "-c", cpus[1], "redis-benchmark", "-p", redis.port]
            command += ["-c", clients, "-n", requests, "-t", "get"]

            def cost(command: list[object] = command) -> float:
                return run(*command)[0]

            before = int(status_of(redis.process.pid)["voluntary_ctxt_switches"])
            seconds = cost()
            after = int(status_of(redis.process.pid)["voluntary_ctxt_switches"])
            what = f"{clients} clients on {'its' if len(set(cpus)) == 1 else 'another'}"
            what += f" CPU, {(after - before) / seconds:.0f} waits a second"
            slowdown(what, ["--type", "offcpu", f"{cgroups.path}/redis"], 60, cost)


# It takes turns with and without calls of malloc(), so that the machine's changing
# speed cancels out, and prints the share of its time that those calls have added.
ALLOCATOR = """
import sys, time
def work(size):
    start = time.monotonic()
    for _ in range(500):
        bytes(size), sum(range(1000))
    return time.monotonic() - start
while print("ready", flush=True) or sys.stdin.readline():
    with_calls, without = map(sum, zip(*((work(600), work(6)) for _ in range(300))))
    print(100 * (with_calls - without) / (with_calls + without))
"""


def printed_and_real_slowdown(cgroups: Cgroups) -> None:
    program = launch(cgroups, "python", DEBIAN_PYTHON, "-c", ALLOCATOR).ready()
    options = "--type", "allocs", "--max-slowdown", 100, f"{cgroups.path}/python"
    printed, real = [], []
    for _ in range(9):
        alone = program.answer()
        with Recording(*options) as recording:
            real.append(program.answer() - alone)
            recording.finish(quietly=True)
        printed.append(float(re.search(r"took (.*?)%", recording.messages)[1]))
    print(f"  the probes' share of a program's time: {estimate(real, 1)}%")
    print(f"  the share that cgperf prints: {estimate(printed, 1)}%")


def allocations(folder: Path) -> None:
    """Recordings of allocations for 10 s, at the default limit"""
    with Cgroups() as cgroups:
        printed_and_real_slowdown(cgroups)
    for kind in Redis, PostgreSQL, Nginx:
        for clients in 0, 4:
            with Cgroups() as cgroups, kind(cgroups, "server", None) as service:
                service.load(clients, None)
                command = [*RECORD, "--type", "allocs", "-o", folder / "p.svg"]
                command += [f"{cgroups.path}/server"]
                said = subprocess.check_output(
                    command, stderr=subprocess.STDOUT, text=True
                )
            found = re.findall(r"took \S+%|stopped after \S+ s", said)
            load = "full" if clients else "light"
            print(f"  {kind.__name__}, {load} load: the probes {' and '.join(found)}")
