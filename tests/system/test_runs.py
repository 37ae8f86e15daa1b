"""Collecting runs: start, stop and run, on real programs and cgroups."""

import contextlib
import itertools
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BUILD, COMMAND, resctrl, stop, wait_for
from harness.cgroups import find_hierarchy
from harness.endpoint import profile_block
from harness.hardware import paused
from harness.profiling import PROGRAMS, build, launch
from harness.runs import Stub, go_top, need, pprof, profile, report
from harness.servers import free_ports, is_listening
from harness.steal import undisturbed

SNAPSHOT = pprof({("main", "keep"): 1000}, None)
QUICK = ["--mode", "heap", "--interval", 0.1]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for control in tmp_path.glob("profiles/*/control"):
        subprocess.run([COMMAND, "profile", "stop", control.parent], check=False)


@pytest.fixture(scope="module")
def paced(tmp_path_factory):
    return build(tmp_path_factory.mktemp("c") / "paced", "paced.c")


@pytest.fixture(scope="module")
def leaky_program(tmp_path_factory):
    need("go")
    folder = tmp_path_factory.mktemp("go")
    environment = os.environ | {"GOCACHE": str(folder), "GOPROXY": "off"}
    command = ["go", "build", "-o", folder / "leaky", PROGRAMS / "leaky.go"]
    subprocess.run(command, env=environment, check=True)
    return folder / "leaky"


@pytest.fixture
def leaky(leaky_program):
    with contextlib.ExitStack() as stack:

        def start(port):
            process = subprocess.Popen([leaky_program, str(port)])
            stack.callback(stop, process)
            wait_for(lambda: is_listening(port), "the Go program")
            return process

        yield start


def files(label, kind="*", run="r"):
    return sorted(Path("profiles", run, "sources", label).glob(f"{kind}-*"))


def wait_for_more(count, label, kind):
    goal = len(files(label, kind)) + count
    wait_for(lambda: len(files(label, kind)) >= goal, f"{kind} profiles of {label}")


def manifest():
    return json.loads(Path("profiles/r/manifest.json").read_text())


def wait_for_the_end():
    wait_for(lambda: not Path("profiles/r/control").exists(), "the collector's end")


def our_processes():
    """Those that work in this test's own folder."""
    found = set()
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if link.readlink() == Path.cwd():
                found.add(int(link.parent.name))
    return found - {os.getpid()}


def table(functions):
    return {each["name"]: (each["flat"], each["cum"]) for each in functions}


@pytest.mark.timed
def test_a_go_leak_heads_the_report_and_the_numbers_are_pprofs(leaky):
    (port,) = free_ports(1)
    profile("start", "r", "--interval", 1, f"api=http://127.0.0.1:{port}")
    leaky(port)
    wait_for_more(4, "api", "cpu")
    (source,) = report("stop")["sources"]

    headline = next(
        line
        for line in Path("profiles/r/report.md").read_text().splitlines()
        if line.startswith("- ")
    )
    assert "the most growth is in `main.rememberSession`" in headline
    assert source["failures"] == 0
    cpu, memory, heaps = source["cpu"], source["memory"], files("api", "heap")
    assert (cpu["total"], table(cpu["functions"])) == go_top(
        "cpu", *files("api", "cpu")
    )
    assert cpu["functions"][0]["name"] == "main.checksum"
    tops = [go_top("inuse_space", each) for each in heaps]
    assert (memory["first"], memory["last"]) == (tops[0][0], tops[-1][0])
    assert (memory["peak"], table(memory["functions"])) == max(
        tops, key=lambda top: top[0]
    )
    assert table(memory["allocated"]) == go_top("alloc_space", heaps[-1])[1]


@pytest.mark.timed
def test_a_source_is_restarted_and_then_killed_for_good(leaky):
    (port,) = free_ports(1)
    service = leaky(port)
    profile("start", "r", "--interval", 1, f"api=http://127.0.0.1:{port}")
    wait_for_more(1, "api", "cpu")
    stop(service)
    service = leaky(port)
    wait_for_more(1, "api", "cpu")
    service.kill()

    wait_for_the_end()
    assert manifest()["finished"]
    assert "gave up on `api`" in profile("stop").stdout
    analysis = report("analyze", "r")
    assert analysis["refused"] == []
    assert analysis["sources"][0]["cpu"]["profiles"] >= 2
    assert "no run is collecting" in profile("stop", status=1).stderr


@pytest.mark.timed
def test_cgroups_come_restart_and_go(cgroups):
    spinner = cgroups.start("web-1", "spin")
    sources = [f"web={cgroups.path}/web-*", f"db={cgroups.path}/db"]
    profile("start", "r", "--interval", 0.7, *sources)
    first = cgroups.start("db", "spin")
    wait_for_more(1, "db", "cpu")
    first.kill()
    cgroups.remove("db")
    second = cgroups.start("db", "spin")
    wait_for_more(3, "db", "cpu")
    assert go_top("cpu", files("db", "cpu")[-1])[0] > 0

    for name, process in [("db", second), ("web-1", spinner)]:
        process.kill()
        cgroups.remove(name)
    wait_for_the_end()
    web, db = report("stop")["sources"]
    assert (web["state"], db["state"]) == ("given_up", "given_up")
    assert db["memory"]["peak"] > 0
    assert (web["cpu"]["total"], table(web["cpu"]["functions"])) == go_top(
        "cpu", *files("web", "cpu")
    )
    assert "CPUs</text>" in Path("profiles/r/report.html").read_text()


@pytest.mark.timed
def test_a_runs_samples_and_counters_agree_with_cpu_stat(cgroups):
    """Meanwhile another source appears, for which the counters are reopened."""
    spinner = paused(cgroups, "web-1", cpu=1)
    sources = [f"web={cgroups.path}/web-*", f"db={cgroups.path}/db"]
    profile("start", "r", "--interval", 0.7, *sources)
    wait_for_more(2, "web", "cpu")
    before = cgroups.usage_seconds("web-1")
    with undisturbed():
        spinner.resume()
        wait_for_more(1, "web", "cpu")
        cgroups.make("db")
        wait_for_more(1, "db", "cpu")
        wait_for(lambda: cgroups.usage_seconds("web-1") > before + 5, "CPU time")
        spinner.end()
    used = cgroups.usage_seconds("web-1") - before
    for name in "web-1", "db":
        cgroups.remove(name)
    wait_for_the_end()

    web, _ = report("stop")["sources"]
    rows = manifest()["sources"][0]["counters"]
    counted = sum(row["seconds"] * row["os-cpus"] for row in rows)
    assert counted == pytest.approx(used, rel=0.03)
    assert web["cpu"]["total"] / 1e9 == pytest.approx(used, rel=0.03)


@pytest.mark.timed
def test_the_plugins_endpoint_is_a_source(cgroups, collectd, endpoint):
    need("openssl")
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-noenc", "-subj", "/CN=t"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", "key", "-out", "cert"]
    subprocess.run([*command, "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    Path("token").write_text(token := "0123456789abcdef0123")
    Path("token").chmod(0o600)

    options = "".join(
        f'{name}File "{Path.cwd() / name.lower()}"\n'
        for name in ("Token", "Cert", "Key")
    )
    cgroups.start("early", "duty", 30)
    collectd(
        'Collect "os"\n' + cgroups.block() + profile_block(endpoint.listen + options)
    )

    url = f"https://127.0.0.1:{endpoint.port}?target="
    profile("start", "untrusted", *QUICK, "--token-file", "token", url + "early")
    profile(
        *["start", "r", "--interval", 1, "--token-file", "token", "--ca-file", "cert"],
        "basic=" + url.replace("//", f"//me:{token}@") + "early",
        f"bearer={url}late",
    )
    cgroups.start("late", "duty", 30)
    for label in "basic", "bearer":
        wait_for_more(1, label, "cpu")
    for source in report("stop", "r")["sources"]:
        assert source["failures"] == 0
        assert table(source["cpu"]["functions"])["main"][1] > 0
        assert source["memory"]["type"] == "pss"
    assert "certificate" in profile("stop", "untrusted", status=1).stderr


@pytest.mark.on("guest")
def test_the_hardware_counters_are_in_the_report(cgroups):
    cgroups.start("a", "spin", cpu=1, cpi=1.7)
    profile("start", "r", "--mode", "heap", "--interval", 1, f"a={cgroups.path}/a")
    wait_for_more(3, "a", "heap")
    counters = report("stop")["sources"][0]["counters"]
    assert counters["core-cpi"] == pytest.approx(1.7, rel=0.01)
    assert counters["cache-misses"] > 0
    assert counters["rdt-bandwidth"] > 0
    assert (
        "Memory bandwidth a second</text>" in Path("profiles/r/report.html").read_text()
    )
    assert not resctrl.ours()


@pytest.mark.timed
def test_compare_names_a_planted_slowdown(root, paced):
    with undisturbed():
        profile("run", "a", "--interval", 1, "--", paced, 50, 4)
        profile("run", "b", "--interval", 1, "--", paced, 50, 8)

    result = profile("compare", "--fail-over", 10, "a", "b", status=3)
    findings = [line for line in result.stdout.splitlines() if "Regression" in line]
    assert result.stdout.startswith("# Failed: `parse`, called from `main`, went")
    assert "CPU: `parse` went from" in findings[0]
    assert "respond" not in "".join(findings)
    assert Path("profiles/b/compare-a.md").read_text() == result.stdout


@pytest.mark.timed
def test_twenty_pairs_of_like_runs_raise_no_alarm(root, paced):
    def run(number):
        # Several intervals, so that a late collector still gets a snapshot of memory.
        options = ["--no-counters", "--interval", 0.4]
        profile("run", number, *options, "--", paced, 48 + number % 3 * 4, 4)

    with undisturbed(), ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(40)))
    over_the_limit = 0
    for pair in range(20):
        command = [COMMAND, "profile", "compare", "--json", "--steady-load"]
        command += ["--fail-over", "1", str(2 * pair), str(2 * pair + 1)]
        result = json.loads(
            subprocess.run(command, capture_output=True, check=False).stdout
        )
        assert not result["regressed"], result["summary"]
        cpu = result["sources"][0]["cpu"]
        flat = cpu["functions"][0]["flat"]
        over_the_limit += flat["after"] - flat["before"] > cpu["total"]["before"] / 100
    assert over_the_limit > 0, "so it was the allowance for noise that held"


def test_run_passes_on_a_failure_and_leaves_no_cgroup(root):
    script = "sleep 600 >&- 2>&- & echo $! >pid; cat /proc/self/cgroup >cgroup; exit 7"
    profile("run", "r", "--", "sh", "-c", script, status=7)

    survivor = int(Path("pid").read_text())
    now_in = Path(f"/proc/{survivor}/cgroup").read_text()
    os.kill(survivor, signal.SIGKILL)
    cgroup = manifest()["sources"][0]["origin"]
    assert cgroup in Path("cgroup").read_text()
    assert now_in == Path("/proc/self/cgroup").read_text()
    assert not (find_hierarchy()[0] / cgroup[1:]).exists()
    assert Path("profiles/r/report.html").exists()


def test_a_run_with_nothing_in_it_does_not_block_its_name(root):
    assert "cannot run" in profile("run", "r", "--", "./absent", status=127).stderr
    assert not Path("profiles/r").exists()

    profile("start", "r", "/no-such-cgroup")
    assert "never overwritten" in profile("run", "r", "--", "true", status=1).stderr
    profile("stop", status=1)
    Path("profiles/r/notes").write_text("kept")
    profile("run", "r", "--delay", 600, "--", "true", status=1)
    profile("run", "r", "--", "true")
    assert [path.name for path in Path("profiles/r/sources").iterdir()] == ["command"]
    assert Path("profiles/r/notes").read_text() == "kept"
    assert "never overwritten" in profile("run", "r", "--", "true", status=1).stderr


def test_the_command_keeps_its_limit_on_descriptors(root):
    command = ["prlimit", "--nofile=200:4000", COMMAND, "profile", "run", "r", "--"]
    printed = subprocess.check_output([*command, "sh", "-c", "ulimit -Sn"], text=True)
    assert printed.splitlines()[0] == "200"


def test_a_crash_is_on_record_and_fails_the_comparison(root):
    profile("run", "a", "--", "true")
    crash = profile(
        "run", "b", "--", "sh", "-c", "ulimit -c 0; kill -SEGV $$", status=139
    )
    assert "the command of `b` died of SIGSEGV" in crash.stdout
    result = report("compare", "--fail-over", 5, "a", "b", status=1)
    assert "SIGSEGV" in result["summary"]


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_service_that_dies_just_before_the_end_is_warned_of(cgroups, is_removed):
    cgroups.start("lives", "threads", 0).ready()
    service = cgroups.start("dies", "threads", 0).ready()
    cgroups.make("jobs")
    names = "lives", "dies", "jobs"
    profile("start", "r", *(f"{name}={cgroups.path}/{name}" for name in names))
    service.end()
    if is_removed:
        cgroups.remove("dies")
    (warning,) = report("stop")["warnings"]
    assert "dies died or was stopped before the end" in warning


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_restart_is_warned_of(cgroups, is_removed):
    service = cgroups.start("a", "threads", 0).ready()
    profile("start", "r", f"a={cgroups.path}/a")
    service.end()
    if is_removed:
        cgroups.remove("a")
    cgroups.start("a", "threads", 0).ready()
    assert report("stop")["warnings"] == ["in r, a was restarted 1 time"]


def test_a_service_that_came_up_late_and_restarts_is_warned_of(cgroups):
    profile("start", "r", *QUICK, f"a={cgroups.path}/a")
    service = cgroups.start("a", "threads", 0).ready()
    wait_for_more(4, "a", "heap")
    service.end()
    cgroups.start("a", "threads", 0).ready()
    assert report("stop")["warnings"] == ["in r, a was restarted 1 time"]


def test_a_run_that_is_stopped_before_its_command_is_not_whole(root):
    command = [COMMAND, "profile", "run", "r", "--interval", "0.1", "--", "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        wait_for(lambda: files("command", "cpu"), "a profile")
        assert "before its command had ended" in profile("stop").stdout


def test_an_endpoint_that_dies_just_before_the_end_is_warned_of():
    with Stub(lambda request: request.send(SNAPSHOT)) as stub:
        profile("start", "r", "--mode", "heap", "--interval", 600, f"s={stub.url}")
        wait_for(lambda: files("s"), "a profile")
    (warning,) = report("stop")["warnings"]
    assert "s died or was stopped before the end" in warning


@pytest.mark.timed
@pytest.mark.parametrize(("seconds", "count"), [(1.5, 3), (0.03, 80)])
def test_jobs_that_each_have_a_new_cgroup_are_counted_whole(cgroups, seconds, count):
    script = """
        for n in $(seq $2); do
            mkdir "$0/$n"
            timeout $1 sh -c 'echo $$ >"$0/cgroup.procs"; while :; do :; done' "$0/$n"
            rmdir "$0/$n"
        done
    """
    command = "sh", "-c", script, cgroups.make("jobs"), seconds, count
    with undisturbed():
        source = f"jobs={cgroups.path}/jobs/*"
        analysis = report("run", "r", "--interval", 1, source, "--", *command)
    cpu, used = analysis["sources"][0]["cpu"], cgroups.usage_seconds("jobs")
    assert cpu["total"] / 1e9 == pytest.approx(used, rel=0.01)
    assert cpu["samples"] / 499 == pytest.approx(used, rel=0.05)
    assert analysis["warnings"] == []


@pytest.mark.timed
def test_a_service_that_starts_late_is_not_diluted_by_the_wait(cgroups):
    profile("start", "r", f"a={cgroups.path}/a")
    time.sleep(2)
    with undisturbed():
        cgroups.start("a", "spin")
        wait_for(lambda: cgroups.usage_seconds("a") > 2, "CPU time")
        (source,) = report("stop")["sources"]
    assert source["cpu"]["seconds"] == pytest.approx(2, abs=0.3)
    assert source["counters"]["os-cpus"] == pytest.approx(1, abs=0.1)


SHARERS = """
import mmap, os, sys, time
shared = mmap.mmap(-1, 1 << 30, mmap.MAP_SHARED | mmap.MAP_POPULATE)
for _ in range(600):
    done, tell = os.pipe()
    if os.fork() == 0:
        shared.madvise(22)  # MADV_POPULATE_READ
        os.write(tell, b"x")
        sys.stdin.read()
        os._exit(0)
    os.read(done, 1)
    os.close(done), os.close(tell)
print("ready", flush=True)
while True:
    pass
"""


@pytest.mark.timed
def test_processes_that_share_much_memory_do_not_hold_up_the_run(cgroups):
    launch(cgroups, "db", sys.executable, "-c", SHARERS).ready()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with undisturbed():
        began = time.monotonic()
        analysis = report("run", "r", f"db={cgroups.path}/db", "--", "sleep", 15)
        took = time.monotonic() - began
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    cpu = analysis["sources"][0]["cpu"]
    print(f"took {took:.1f} s and {cost:.1f} s of CPU:", analysis["warnings"])
    assert cpu["seconds"] == pytest.approx(15, abs=0.3)
    assert cpu["total"] / 1e9 / cpu["seconds"] == pytest.approx(1, abs=0.1)
    assert took < 19
    assert cost < 4
    assert "snapshots of memory" in analysis["warnings"][0]


@pytest.mark.timed
def test_twice_the_cpu_time_or_a_sleep_fails_and_the_same_passes(root, paced):
    with undisturbed():
        for name, arguments in ("a", "20 40"), ("same", "20 40"), ("cpu", "20 84"):
            profile("run", name, "--", paced, *arguments.split())
        profile("run", "sleep", "--", "sh", "-c", '"$0" 20 40; sleep 5', paced)
    profile("compare", "--fail-over", 5, "a", "same")
    for name, cause in ("cpu", "parse, called from"), ("sleep", "the wall time went"):
        result = report("compare", "--fail-over", 5, "a", name, status=3)
        assert result["summary"].startswith(f"Failed: {cause}")


@pytest.mark.timed
def test_a_disk_that_was_full_for_a_while_fails_the_comparison(root, paced):
    script = """
        mkdir profiles && mount -t tmpfs -o size=4m none profiles
        "$0" profile run a --interval 0.5 -- "$1" 60 20
        "$0" profile run b --interval 0.5 -- "$1" 60 20 2>said &
        until ls profiles/b/sources/command/cpu-*; do sleep 0.05; done
        ! cat /dev/zero >profiles/filler
        until grep "No space" said; do sleep 0.05; done
        rm profiles/filler
        wait $!
        "$0" profile compare --json --fail-over 5 a b >json || echo $? >status
    """
    command = ["unshare", "--mount", "sh", "-ec", script, COMMAND, paced]
    subprocess.run(command, check=True, timeout=90)
    result = json.loads(Path("json").read_text())
    assert (Path("status").read_text(), result["incomplete"]) == ("1\n", True)
    assert "No space left on device" in result["summary"]


@pytest.mark.on("guest")
def test_instructions_from_the_pmu_can_be_the_gate(cgroups):
    for name, cpi in ("a", 2), ("same", 2), ("more", 1):
        spinner = cgroups.start(name, "spin", cpu=1, cpi=cpi)
        profile(
            "start", name, "--mode", "heap", "--interval", 1, f"s={cgroups.path}/{name}"
        )
        wait_for(lambda name=name: len(files("s", "heap", name)) > 3, "profiles")
        profile("stop", name)
        spinner.end()
    options = "--instructions", "--fail-over", 20
    profile("compare", *options, "a", "same")
    counts = report("compare", *options, "a", "more", status=3)["sources"][0][
        "instructions"
    ]
    assert counts["after"] / counts["before"] == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.timed
def test_a_signal_leaves_a_usable_run_and_no_process(root, paced, number):
    script = (
        f"{paced} 9999 4; true" if number == signal.SIGKILL else f"exec {paced} 9999 4"
    )
    command = [COMMAND, "profile", "run", "r", "--interval", "0.2", "--"]
    process = subprocess.Popen([*command, "sh", "-c", script])
    try:
        wait_for_more(3, "command", "cpu")
    finally:
        process.send_signal(number)
    assert process.wait() == (130 if number == signal.SIGINT else -9)

    wait_for(lambda: not our_processes(), "the last process")
    assert not (find_hierarchy()[0] / manifest()["sources"][0]["origin"][1:]).exists()
    analysis = report("stop", "r")
    assert analysis["finished"] == (number == signal.SIGINT)
    assert analysis["refused"] == []
    assert analysis["sources"][0]["cpu"]["profiles"] == len(files("command", "cpu"))
    assert not Path("profiles/r/control").exists()


def test_stop_signals_nobody_and_a_run_is_never_overwritten():
    need("strace")
    with Stub(lambda request: request.send(SNAPSHOT)) as stub:
        profile("start", "r", *QUICK, f"s={stub.url}")
        profile("start", "other", *QUICK, stub.url)
        wait_for_more(2, "s", "heap")
        assert "never overwritten" in profile("start", "r", stub.url, status=1).stderr
        assert "name the run" in profile("stop", status=1).stderr

        calls = "trace=kill,tkill,tgkill,pidfd_send_signal"
        command = ["strace", "-qq", "-e", calls, "-o", "calls", COMMAND, "profile"]
        subprocess.run([*command, "stop", "other"], check=True)
        assert Path("calls").read_text() == ""
        wait_for_more(2, "s", "heap")
        assert report("stop")["name"] == "r"
    wait_for(lambda: not our_processes(), "the collectors to exit")


@pytest.mark.timed
def test_a_second_ctrl_c_does_not_wait_for_a_download():
    release = threading.Event()

    def answer(request):
        if "heap" not in request.path:
            release.wait()
        request.send(SNAPSHOT)

    with Stub(answer) as stub:
        options = ["--timeout", "600", stub.url, "--", "sleep", "600"]
        process = subprocess.Popen([COMMAND, "profile", "run", "r", *options])
        wait_for(lambda: len(stub.requests) == 2, "the request for a CPU profile")
        wait_for(
            lambda: process.send_signal(signal.SIGINT) or process.poll(), "its end"
        )
        release.set()
    assert report("stop")["sources"][0]["memory"]["peak"] == 1000


def endless(request):
    request.send(b"", Content_Length=1 << 40)
    while True:
        request.wfile.write(bytes(1 << 20))


def stalled(request):
    request.send(SNAPSHOT[:10], Content_Length=len(SNAPSHOT))
    request.rfile.read(1)


@pytest.mark.parametrize(
    ("answer", "timeout", "problem"),
    [
        (endless, 60, "too large: over 64 MiB"),
        (stalled, 0.3, "no whole answer within 0.3 s"),
        (lambda r: r.send(SNAPSHOT[:10], Content_Length=99), 60, "partial file"),
        (lambda r: r.send(b""), 60, "empty"),
        (lambda r: r.send(b"<html>"), 60, "not a pprof profile"),
        (lambda r: r.send(b"", 302, Location="/"), 60, "HTTP 302"),
        (lambda r: r.send(b"in use\n", 500, X_Go_Pprof=1), 60, "HTTP 500: in use"),
    ],
)
@pytest.mark.timed
def test_three_bad_downloads_end_a_source(answer, timeout, problem):
    with Stub(answer) as stub:
        profile("start", "r", *QUICK, "--timeout", timeout, f"s={stub.url}")
        wait_for_the_end()
    assert manifest()["sources"][0]["failures"] == 3
    assert list(Path("profiles/r/sources/s").iterdir()) == []
    assert problem in profile("stop", status=1).stderr


@pytest.mark.timed
def test_only_failures_in_a_row_count_and_a_stalled_source_delays_no_other():
    codes = itertools.cycle([200, 500, 500])
    release = threading.Event()
    with (
        Stub(lambda request: request.send(SNAPSHOT, next(codes))) as shaky,
        Stub(lambda _: release.wait()) as slow,
    ):
        profile("start", "r", *QUICK, "--timeout", 600, slow.url, f"s={shaky.url}")
        wait_for_more(3, "s", "heap")
        assert len(slow.requests) == 1
        release.set()
        output = profile("stop").stdout
    assert "has gaps in `s`" in output
    assert f"never reached `127.0.0.1_{slow.server_port}`" in output


@pytest.mark.timed
def test_waiting_has_an_end_and_the_delay_is_kept():
    (port,) = free_ports(1)
    profile("start", "r", *QUICK, "--wait", 0.2, f"http://127.0.0.1:{port}")
    wait_for_the_end()
    assert "Couldn't connect" in profile("stop", status=1).stderr

    times = []
    with Stub(lambda request: times.append(time.monotonic())) as stub:
        began = time.monotonic()
        profile("start", "late", *QUICK, "--delay", 1, stub.url)
        wait_for(lambda: times, "a request")
        profile("stop", status=1)
    assert times[0] - began >= 1


@pytest.mark.timed
def test_the_delay_leaves_out_a_commands_warm_up(root):
    script = """
        echo | timeout 0.3 "$0" kernel 200
        until ls "profiles/$1"/sources/command/cpu-*; do sleep 0.05; done
        echo | "$0" split 200
    """

    def sampled(run, *delay):
        command = "sh", "-c", script, BUILD / "tests/programs/burn", run
        profile("run", run, "--mode", "cpu", "--interval", 0.3, *delay, "--", *command)
        assert not files("command", "heap", run)
        functions = report("analyze", run)["sources"][0]["cpu"]["functions"]
        return table(functions).keys() & {"read_zeros", "split"}

    assert sampled("whole") == {"read_zeros", "split"}
    assert sampled("late", "--delay", 2) == {"split"}


def test_a_run_that_ends_within_its_delay_fails(root):
    within = profile("run", "none", "--delay", 600, "--", "true", status=1)
    assert "the run ended within its --delay" in within.stderr
    assert not files("command", run="none")


@pytest.mark.timed
def test_a_source_may_be_a_targets_name(cgroups):
    name = f"service-web{os.getpid()}"
    cgroups.start(f"web{os.getpid()}.service", "spin")
    profile("start", "r", "--interval", 0.3, name)
    wait_for_more(2, name, "cpu")
    assert report("stop")["sources"][0]["cpu"]["total"] > 0


def test_a_run_in_the_background_finds_a_unit_and_a_pattern(cgroups):
    unit = f"web{os.getpid()}.service"
    cgroups.start(unit, "threads", 0).ready()
    sources = f"unit={unit}", f"pattern={cgroups.path}/*"
    profile(
        "start", "r", "--mode", "heap", "--no-counters", "--interval", 0.1, *sources
    )
    wait_for(lambda: files("unit", "heap") and files("pattern", "heap"), "profiles")
    assert len(report("stop")["sources"]) == 2


def test_an_endpoint_is_asked_to_sample_for_the_whole_interval():
    with Stub(lambda request: request.send(pprof({("main",): 1}))) as stub:
        profile("start", "r", "--mode", "cpu", "--interval", 600, f"s={stub.url}")
        wait_for(lambda: files("s", "cpu"), "a profile")
        profile("stop")
    assert [r.path for r in stub.requests] == ["/debug/pprof/profile?seconds=600"]


@pytest.mark.timed
def test_credentials_are_sent_and_never_stored():
    Path("token").write_bytes(b"\xef\xbb\xbfsecret-token \r\n")
    with Stub(lambda request: request.send(SNAPSHOT)) as stub:
        query = "seconds=9&target=web&key=secret-key"
        result = profile(
            *["run", "r", *QUICK, "--token-file", "token"],
            f"http://me:secret-password@{stub.host}/x/pprof/profile?{query}",
            *[stub.url, "--", "true"],
        )
    assert {(r.path, r.headers["Authorization"]) for r in stub.requests} == {
        ("/debug/pprof/heap?gc=1", "Bearer secret-token"),
        (
            "/x/pprof/heap?gc=1&target=web&key=secret-key",
            "Basic bWU6c2VjcmV0LXBhc3N3b3Jk",
        ),
    }
    assert "secret" not in result.stdout + result.stderr
    for path in Path("profiles").rglob("*"):
        assert "secret" not in str(path)
        assert path.is_dir() or b"secret" not in path.read_bytes()


@pytest.mark.timed
def test_a_full_disk_leaves_only_whole_profiles(root):
    script = """
        mkdir profiles && mount -t tmpfs -o size=40k none profiles
        "$0" profile start r --mode heap --interval 0.1 "s=$1"
        while [ -p profiles/r/control ]; do sleep 0.05; done
        ! "$0" profile stop >printed 2>said
        cp -r profiles/r kept
    """
    with Stub(lambda request: request.send(SNAPSHOT)) as stub:
        command = ["unshare", "--mount", "sh", "-ec", script, COMMAND, stub.url]
        subprocess.run(command, check=True, timeout=90)
    assert "No space left on device" in Path("said").read_text()
    assert "`keep`" in Path("printed").read_text()
    assert {path.read_bytes() for path in Path("kept/sources/s").iterdir()} == {
        SNAPSHOT
    }
    assert report("analyze", "kept")["sources"][0]["memory"]["peak"] == 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("start r", "give a NAME and a SOURCE"),
        ("start ../r /a", "the name of a run has"),
        ("start r ..=/a", "a label has"),
        ("start r /a /a", 'the label "a" is taken'),
        ("start r localhost:6060", "a URL begins with http://"),
        ("start r me:secret@localhost", "a URL begins with http://"),
        ("start r --delay 600 http://me:1/secret@localhost", "in a password as %2F"),
        ("start r ftp://me:secret@127.0.0.1", "source 1: not an http"),
        ("start r /a/***", "the wildcards are"),
        ("start r --mode all /a", "cpu, heap, offcpu or allocs"),
        ("start r --mode cpu, /a", "cpu, heap, offcpu or allocs"),
        ("start r --mode offcpu http://localhost:1", "need a target on this host"),
        ("start r --prometheus localhost:9090 /a", "--prometheus: not an http"),
        ("start r --frequency 5000 /a", "from 1 to 1000"),
        ("run r /a", 'after "--", a COMMAND'),
        ("compare a b --fail-over many", "not a percentage"),
    ],
)
def test_wrong_usage_makes_no_run(arguments, message):
    result = profile(*arguments.split(), status=2)
    assert message in result.stderr
    assert "secret" not in result.stderr
    assert not Path("profiles").exists()


@pytest.mark.timed
def test_the_make_targets_wrap_a_command(cgroups, tmp_path):
    cgroups.start("a", "spin")
    make = ["make", "-s", "-C", BUILD, "-o", "all", f"PROFILE_DIR={tmp_path}/profiles"]
    settings = [
        "PROFILE_NAME=r",
        "PROFILE_OPTIONS=--interval 0.5",
        f"PROFILE_FROM=a={cgroups.path}",
    ]
    subprocess.run([*make, *settings, "start-profiling"], check=True)
    wait_for_more(1, "a", "cpu")
    printed = subprocess.check_output([*make, "stop-profiling"], text=True)
    assert "- `a`, CPU: " in printed
