"""`--type offcpu`: where threads are blocked, what for, and for how long."""

import gzip
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, stop, wait_for
from harness.processes import status_of
from harness.profiling import Recording, Stacks, go_pprof, launch
from harness.runs import profile, report
from harness.servers import is_listening
from harness.services import PostgreSQL, Redis
from harness.steal import undisturbed

WAITS = BUILD / "tests/programs/waits"
OFFCPU = "--type", "offcpu"
KINDS = {
    "sleep_under_mutex": "sleep",
    "wait_for_mutex": "lock",
    "read_answer": "network",
    "poll_for_answer": "network",
    "poll_for_client": "idle",
    "wait_for_events": "idle",
    "wait_for_work": "idle",
}


@pytest.fixture
def blocked(cgroups):
    """All its threads have come to rest before anything records them."""
    program = launch(cgroups, "a", WAITS, "blocked", 0).ready()

    def calls():
        files = Path(f"/proc/{program.pid}/task").glob("*/syscall")
        return [file.read_text().split()[0] for file in files]

    wait_for(lambda: len(calls()) == 8 and "running" not in calls(), "its threads")
    return program


@pytest.mark.on("host", "guest", "debian")
def test_threads_that_are_blocked_all_the_time(cgroups, blocked, tmp_path):
    svg, pprof = tmp_path / "p.svg", tmp_path / "p.pb.gz"
    with Recording(*OFFCPU, "-o", svg, "-o", pprof, cgroups.path) as recording:
        stacks = recording.finish()
    for function, kind in KINDS.items():
        assert stacks.under(function).share(rf"waits;\[{kind}\];.*start_thread") == 1
        assert (function in svg.read_text()) == (kind != "idle")
    assert len({stacks.under(function).total() for function in KINDS}) == 1
    assert "time blocked, of all threads: lock" in recording.messages


def test_its_values_in_pprof(cgroups, blocked, tmp_path):
    file = tmp_path / "p.pb.gz"
    profile("record", *OFFCPU, "--seconds", 0.2, "-o", file, "--pid", blocked.pid)
    assert "samples/count delay/nanoseconds" in go_pprof("-raw", file)
    only_locks = go_pprof("-top", "-tagfocus", "wait=lock", file)
    assert "wait_for_mutex" in only_locks and "read_answer" not in only_locks


def test_another_cgroup_is_left_out(cgroups, blocked):
    other = launch(cgroups, "b", "sleep", 3600).wait_until_asleep()
    wait_for(lambda: status_of(other.pid)["Name"] == "sleep", "sleep")
    with Recording(*OFFCPU, f"{cgroups.path}/b") as recording:
        assert not recording.finish().under("waits")


@pytest.mark.timed
@pytest.mark.parametrize("mode", ["split", "mixed"])
def test_two_waits_and_their_sum(cgroups, mode):
    program = launch(cgroups, "a", WAITS, mode, 3000).ready()
    with Recording(*OFFCPU, cgroups.path) as recording, undisturbed():
        seconds = program.answer()
        stacks = recording.finish().under(r"\[sleep\]")
    print(stacks.share("seventy"), stacks.total() / 1e9 / seconds)
    assert stacks.share("main;seventy") == pytest.approx(0.7, abs=0.03)
    assert stacks.share("main;thirty") == pytest.approx(0.3, abs=0.03)
    assert stacks.total() / 1e9 == pytest.approx(seconds, rel=0.05)


@pytest.mark.timed
def test_a_disk(cgroups, tmp_path):
    program = launch(cgroups, "a", WAITS, "disk", 1000, tmp_path / "file").ready()
    with Recording(*OFFCPU, cgroups.path) as recording, undisturbed():
        seconds = program.answer()
        stacks = recording.finish().under("save")
    print(stacks.total() / 1e9 / seconds)
    assert stacks.share(r"\[disk\];.*;save;fsync") > 0.9
    assert stacks.total() / 1e9 == pytest.approx(seconds, rel=0.1)


@pytest.mark.timed
def test_a_busy_redis_gives_few_samples_and_loses_none(cgroups):
    with Redis(cgroups, "redis", None) as redis:
        redis.load(1, None)

        def switches():
            return int(status_of(redis.process.pid)["voluntary_ctxt_switches"])

        with Recording(*OFFCPU, f"{cgroups.path}/redis") as recording:
            before = switches()
            wait_for(lambda: switches() > before + 50_000, "its switches")
            stacks = recording.finish()
    assert recording.count("samples") < 10_000 and recording.count("lost") == 0
    assert stacks.share(r"\[idle\]") > 0.95


@pytest.mark.timed
def test_a_row_lock_in_postgresql(cgroups):
    with PostgreSQL(cgroups, "db", None) as server:
        psql = list(map(str, [*server.program("psql"), *server.address(), "-Atq"]))
        update = "BEGIN; UPDATE pgbench_branches SET bbalance = 1; SELECT 1;\n"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(psql, cwd="/", bufsize=1, **pipes) as holder:
            holder.stdin.write(update)
            holder.stdout.readline()
            server.load(3, None)
            query = [*psql, "-c", "SELECT count(*) FROM pg_locks WHERE NOT granted"]
            wait_for(lambda: subprocess.check_output(query, cwd="/") == b"3\n", "locks")
            with Recording(*OFFCPU, f"{cgroups.path}/db") as recording:
                recording.wait_until_idle()
                stacks = recording.finish()
            stop(holder)
    busy = Stacks(stacks - stacks.under(r"\[idle\]"))
    assert busy.share(r"\[lock\];.*;heap_update;.*;ProcSleep") > 0.95
    assert busy.under("heap_update;XactLockTableWait")


def test_in_a_run(cgroups, blocked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = "--mode", "cpu,offcpu", "r", f"app={cgroups.path}", "--", "true"
    page = profile("run", *arguments).stdout
    (source,) = report("analyze", "r")["sources"]
    flat = {f["name"] for f in source["offcpu"]["functions"] if f["flat"]}
    assert flat == {"main", *(name for name in KINDS if KINDS[name] != "idle")}
    assert "Time blocked" in page and "`wait_for_mutex`" in page and "cpu" in source


@pytest.mark.timed
def test_a_command_in_a_run_of_many_intervals(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    profile("run", "--mode", "offcpu", "--interval", 0.2, "r", "--", "sleep", 1.5)
    (source,) = report("analyze", "r")["sources"]
    asleep = {f["name"]: f["cum"] for f in source["offcpu"]["functions"]}["[sleep]"]
    assert asleep == pytest.approx(1.5e9, rel=0.05)
    assert source["state"] == "up" and not source["failures"]


@pytest.mark.slow
def test_from_the_service(cgroups, blocked, collectd, endpoint):
    collectd(cgroups.block() + endpoint.block())
    wait_for(lambda: is_listening(endpoint.port), "the service")
    wait_for(lambda: endpoint.get("heap?target=a").status == 200, "the target")
    answer = endpoint.get("offcpu?target=a&seconds=1")
    assert all(name.encode() in gzip.decompress(answer.body) for name in KINDS)
    picture = endpoint.get("flamegraph?target=a&type=offcpu&seconds=1").body
    assert b"wait_for_mutex" in picture and b"wait_for_work" not in picture
