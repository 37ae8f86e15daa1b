"""`cgperf why`. tests/unit/why has its rules, and the bench has real services."""

import concurrent.futures
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, COMMAND, PATIENCE, cgperf, wait_for
from harness.history import write_history
from harness.processes import descendants, status_of
from harness.profiling import launch
from harness.terminal import Terminal
from pytest import approx

PROGRAMS = BUILD / "tests/programs"


def why(cgroups, name, *options, seconds=2):
    done = cgperf(
        "why", "--json", "--seconds", seconds, *options, f"{cgroups.path}/{name}"
    )
    assert done.stderr == ""
    return json.loads(done.stdout)


def kinds(answer):
    return [cause["kind"] for cause in answer["causes"]]


def sleeper(cgroups, name):
    process = launch(cgroups, name, "sleep", 3600)
    wait_for(lambda: status_of(process.pid)["Name"] == "sleep", "sleep")
    return process.wait_until_asleep()


def watch(cgroups, name):
    """Returns once it is watching, which it would do for an hour."""
    command = [COMMAND, "why", "--json", "--seconds=3600", f"{cgroups.path}/{name}"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)

    def reads():
        """It sleeps once between two reads."""
        return int(status_of(process.pid)["voluntary_ctxt_switches"])

    wait_for(lambda: len(descendants(process.pid)) >= 4, "both samplers")
    before = reads()
    wait_for(lambda: reads() > before + 8, "some reads")
    return process


@pytest.mark.on("host", "v1", "debian")
def test_a_target_that_waits_for_work_has_no_cause(cgroups, engine):
    sleeper(cgroups, "idle.service")
    answer = why(cgroups, "idle.service", "--engine", engine, seconds=1)
    assert (answer["target"], answer["causes"]) == ("service-idle", [])
    assert answer["text"].startswith("Nothing ")
    unseen = "\n".join(answer["unseen"])
    assert ("Which cgroups keep it" in unseen) == (engine == "fd")
    assert "Continuous true" in unseen


@pytest.mark.on("host", "debian")
def test_blocked_threads_and_their_functions(cgroups):
    program = launch(cgroups, "a", PROGRAMS / "waits", "blocked", 0).ready()
    threads = Path(f"/proc/{program.pid}/task")

    def calls():
        return [file.read_text().split()[0] for file in threads.glob("*/syscall")]

    wait_for(lambda: len(calls()) == 8 and "running" not in calls(), "its threads")
    network, lock = why(cgroups, "a", seconds=1)["causes"]
    assert (network["kind"], lock["kind"]) == ("network", "lock")
    assert network["function"] in ("read_answer", "poll_for_answer")
    assert lock["function"] == "wait_for_mutex"
    assert (network["share"], lock["share"]) == approx((2 / 3, 1 / 3), abs=0.01)
    assert lock["confirm"].endswith(f"--type offcpu -o waits.svg {cgroups.path}/a")


def test_a_wrong_target_gets_the_nearest_names(cgroups):
    cgroups.make("whyweb1.service", "whyweb2.service", "batch")

    def refusal(target):
        return cgperf("why", target, status=1).stderr

    assert '"service-whyweb1"' in refusal("service-whyweb")
    assert '"service-whyweb2"' in refusal("service-whyweb")
    assert f'did you mean "{cgroups.path}/batch"' in refusal(f"{cgroups.path}/bach")
    assert "stands for 2 targets" in refusal("service-whyweb*")
    assert "is not one service" in refusal("_other")
    assert "name a TARGET" in cgperf("why", status=2).stderr
    assert "no history" in cgperf("why", "--dir", "/", "/", status=2).stderr


def test_a_stopped_process_is_not_waiting_for_work(cgroups):
    sleeper(cgroups, "a").pause()
    answer = why(cgroups, "a", seconds=1)
    assert answer["causes"] == [] and "Nothing" not in answer["text"]
    assert "stopped by a signal" in answer["remarks"][0]


def test_an_empty_target(cgroups):
    cgroups.make("a")
    answer = why(cgroups, "a", seconds=0.1)
    assert answer["causes"] == [] and "has no processes" in answer["text"]


@pytest.mark.timed
@pytest.mark.parametrize("ending", ["removed", "interrupted"])
def test_an_early_end_gives_what_was_seen(cgroups, ending):
    spinner = cgroups.start("a", "spin")
    with watch(cgroups, "a") as process:
        if ending == "removed":
            spinner.end()
            cgroups.remove("a")
        else:
            process.send_signal(signal.SIGINT)
        answer = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert (process.returncode, answer["ended"]) == (0, ending == "removed")
    assert answer["seconds"] > 0 and answer["measured"]["running"] > 0


def test_the_route(cgroups, endpoint):
    sleeper(cgroups, "a.service")
    with endpoint.serve(f"{cgroups.path}/*"):
        answer = json.loads(endpoint.get("why?target=service-a&seconds=1").body)
        assert (answer["target"], answer["causes"]) == ("service-a", [])
        assert "no target" in endpoint.get("why?target=b").refusal(404)
        gone = endpoint.get("why?target=service-a&saved=warning-20260131T235959Z")
        assert "no longer kept" in gone.refusal(404)


@pytest.mark.slow
def test_the_key_in_top(cgroups, tmp_path):
    sleeper(cgroups, "whytop.service")
    with Terminal(tmp_path / "tmux") as terminal:
        terminal.start(f"{COMMAND} top --sort target whytop.service")
        terminal.shows(r"(?s)_other.*service-whytop.* w why")
        terminal.tmux("send-keys", "Down", "w")
        terminal.shows("^Nothing is wrong with service-whytop")
        terminal.tmux("send-keys", "Down")
        terminal.shows(r"\AIn 5")
        terminal.tmux("send-keys", "x")
        terminal.shows("TARGET")
        terminal.tmux("send-keys", "Up", "w")
        terminal.shows("_other is not a running target")


@pytest.mark.timed
def test_a_neighbour_and_the_command_that_confirms_it(cgroups, tmp_path):
    cgroups.start("web", "spin", cpu=1)
    hog = "sh", "-c", "exec xz </dev/urandom"
    cgroups.run("it's a hog", *hog, cpu=1)
    (cause,) = why(cgroups, "web")["causes"]
    assert (cause["kind"], cause["share"]) == ("neighbour", approx(0.5, abs=0.1))
    assert cause["neighbour"] == f"{cgroups.path}/it's a hog"
    assert cause["neighbour_function"] == "lzma_code"

    _, *words = shlex.split(cause["confirm"])
    subprocess.run([COMMAND, *words, "--seconds=1"], cwd=tmp_path, check=True)
    assert "lzma_code" in (tmp_path / "neighbour.svg").read_text()


@pytest.mark.timed
@pytest.mark.on("host", "debian")
def test_who_has_the_cpu(cgroups, engine):
    cgroups.control("cpu", "limited/web")
    cgroups.start("limited/web", "spin", cpu=1)
    cgroups.limit("limited", 0.2)
    (cause,) = why(cgroups, "limited/web", "--engine", engine)["causes"]
    assert (cause["kind"], cause["share"]) == ("limit", approx(0.8, abs=0.1))
    assert f"{cgroups.path}/limited may use 0.2 CPUs" in cause["evidence"][0]

    cgroups.workloads.pop().end()
    cgroups.start("crowded", "crowd", 4, cpu=1)
    assert kinds(why(cgroups, "crowded", "--engine", engine)) == ["own_threads"]


@pytest.mark.timed
def test_a_line_of_code_and_what_has_changed(cgroups, tmp_path):
    program = PROGRAMS / "burn", "split", 100000
    launch(cgroups, "a.service", *program).ready().tell()
    write_history(
        tmp_path, "service-a", [{("main", "spin"): 50, ("main", "other"): 950}] * 3
    )
    answer = why(cgroups, "a.service", "--dir", tmp_path)
    assert kinds(answer) == ["code"]
    assert re.match(
        r"spin had 5% of its CPU time \d+ seconds ago", answer["changes"][0]
    )


@pytest.mark.timed
def test_jobs_that_ended_early_are_not_averaged_with_the_silence(cgroups):
    launch(cgroups, "job", "timeout", 2, "sh", "-c", "while :; do :; done")
    answer = why(cgroups, "job", seconds=5)
    assert answer["ended"] and answer["seconds"] < 2.5
    assert kinds(answer) == ["code"] and answer["measured"]["running"] > 0.7


@pytest.mark.on("guest")
@pytest.mark.parametrize(("cpi", "kind"), [(3, "hardware"), (0.5, "code")])
def test_stalls_on_simulated_hardware(cgroups, cpi, kind):
    cgroups.start("a", "spin", cpu=1, cpi=cpi)
    answer = why(cgroups, "a", seconds=3)
    assert kinds(answer) == [kind], answer["text"]
    assert "hardware counters" not in answer["text"]
    assert (f"{cpi:.1f} cycles for each instruction" in answer["text"]) == (
        kind != "code"
    )


@pytest.mark.slow
def test_each_call_can_fail(cgroups, tmp_path):
    """An answer may then be missing or incomplete, but not wrong. See tests/faults."""
    launch(cgroups, "a.service", PROGRAMS / "waits", "blocked", 0).ready()
    cgroups.limit("a.service", 2)
    write_history(tmp_path, "service-a", [{("main",): 10}])
    command = [BUILD / "tests/faulty", "why", "--json", "--seconds=0.3"]
    command += ["--dir", tmp_path, f"{cgroups.path}/a.service"]

    def run(site):
        env = os.environ | {"CGPERF_FAULT": f"{site} 1"}
        return subprocess.run(
            command,
            env=env,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def check(site):
        done = run(site)
        assert "faults: left 0 blocks and 0 descriptors" in done.stderr, done.stderr
        if done.returncode:
            assert done.returncode in (1, 2) and "cgperf: " in done.stderr, done.stderr
        else:
            answer = json.loads(done.stdout)
            assert set(kinds(answer)) <= {"network", "lock"}, done.stderr
            assert answer["causes"] or "waits for work" not in answer["text"], (
                done.stderr
            )

    sites = re.findall(r"faults: place (\w+)", run(0).stderr)
    assert len(sites) > 200
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(check, sites[:: 1 if os.environ.get("CGPERF_SOAK") else 10]))
    print(len(sites), "call sites")
