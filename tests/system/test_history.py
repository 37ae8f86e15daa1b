"""`Continuous true`, `cgperf profile show`, and from= and until=."""

import gzip
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from harness import BUILD, SOURCE, WORKLOAD, cgperf, wait_for
from harness.endpoint import Answer
from harness.processes import helper_of, named
from harness.profiling import Stacks, launch
from harness.runs import go_top
from harness.steal import undisturbed
from pytest import approx

BURN = BUILD / "tests/programs/burn"
STORED = SOURCE / "tests/system/histories/format-1"


@pytest.fixture
def kept(tmp_path):
    return tmp_path / "kept"


@pytest.fixture
def start(cgroups, collectd, endpoint, kept):
    def start(options="", blocks=None):
        options = f'Continuous true\nDirectory "{kept}"\n{options}'
        plugin = 'Collect "os"\n' + (blocks or cgroups.block())
        return collectd(plugin + endpoint.block(options))

    return start


def show(*arguments):
    """The stacks, and what it says about them."""
    result = cgperf("profile", "show", "--format", "folded", *arguments)
    return Stacks.parse(result.stdout), result.stderr


def now():
    return f"@{time.time():.3f}"


def work_until_sampled(program, target, frames):
    def sampled():
        program.step()
        return show(target)[0].under(frames)

    wait_for(sampled, "a sample")


def tags(file):
    """From each label's name to its values."""
    text = subprocess.check_output(["go", "tool", "pprof", "-tags", file], text=True)
    sections = re.findall(r"(\w+): Total.*\n((?:.+%\): .*\n)+)", text)
    return {name: set(re.findall(r"%\): (.*)", rest)) for name, rest in sections}


def test_the_stored_history_of_format_1_opens_whole(tmp_path):
    """Never write it again: it stands for what users have on their disks."""
    stacks, notes = show("--dir", STORED, "--until", "@1798576681.607", "api")
    assert stacks.total() == 142
    assert stacks.under("main;serve;split;seventy").total() == 101
    assert notes.count("gap: nothing was recorded") == 1

    show("--dir", STORED, "-o", tmp_path / "all.pb.gz", "*")
    assert tags(tmp_path / "all.pb.gz")["target"] == {"api", "web"}
    for file in STORED.glob("history/targets/*/*"):
        cpu_ms = int(file.name.split("-")[2])
        assert go_top("cpu", file)[0] // 10**6 == cpu_ms


def test_two_services_with_one_binary_are_told_apart(cgroups, start, tmp_path):
    programs = {x: launch(cgroups, x, BURN, "split", 100).ready() for x in "ab"}
    start("ContinuousFrequency 199")
    for name, program in programs.items():
        work_until_sampled(program, name, "main;serve;split")
        program.end()
        cgroups.remove(name)

    file = tmp_path / "profile.pb.gz"
    for name, program in programs.items():
        show("-o", file, name)
        labels = {"target": name, "pid": str(program.pid), "thread": "burn"}
        assert tags(file) == {key: {x} for key, x in labels.items()} | {
            "process": {"burn"}
        }
    show("-o", tmp_path / "both.svg", "a", "b")
    assert {"a", "b"} <= set(
        re.findall(r"<title>(\w)\n", (tmp_path / "both.svg").read_text())
    )


@pytest.mark.timed
def test_a_spike_that_has_ended_is_profiled(cgroups, start, endpoint, tmp_path):
    spike, later = (
        launch(cgroups, "a", BURN, mode, 2000).ready() for mode in ("split", "kernel")
    )
    start("ContinuousFrequency 499")
    began = now()
    with undisturbed():
        spike.step()
    spike.end()
    ended = now()
    show("a")  # That ends a window.
    later.step()

    stacks, notes = show("--from", began, "--until", ended, "a")
    assert stacks.total() == approx(2 * 499, rel=0.03)
    assert stacks.share("split;seventy") == approx(0.7, abs=0.04)
    assert not stacks.under("read_zeros") and "gap" not in notes

    query = f"target=a&from={began}&until={ended}"
    (tmp_path / "p.pb.gz").write_bytes(endpoint.get(f"profile?{query}").body)
    assert go_top("cpu", tmp_path / "p.pb.gz")[0] == approx(2e9, rel=0.03)
    graph = endpoint.get(f"flamegraph?{query}").body
    assert b"seventy" in graph and b"read_zeros" not in graph


@pytest.mark.timed
def test_short_jobs_in_new_cgroups_agree_with_cpu_stat(cgroups, start):
    cgroups.make("jobs")
    start("ContinuousFrequency 499", cgroups.block("jobs/*", "jobs"))
    with undisturbed():
        for i in range(10):
            job = launch(cgroups, f"jobs/{i}", BURN, "split", 200).ready()
            job.step()
            job.end()
            cgroups.remove(f"jobs/{i}")
    stacks, _ = show("jobs")
    assert stacks.total() / 499 == approx(cgroups.usage_seconds("jobs"), rel=0.04)
    assert stacks.share("main;serve;split") > 0.95


def test_scrapes_share_the_one_sampler(cgroups, start, endpoint):
    cgroups.make("a", "b")
    daemon = start("MaxRecordings 1")
    sampler = helper_of(daemon.pid, "cgperf-stacks")
    routes = [f"/target/{x}/debug/pprof/profile?seconds=1" for x in "abab"]
    for asked in [endpoint.ask(route) for route in routes]:
        answer = Answer(asked.getresponse())
        assert b"samples of cpu-clock at 19 Hz" in gzip.decompress(answer.body)
        assert named(daemon.pid, "cgperf-stacks") == [sampler]


def test_after_kill_9_every_window_opens_and_the_gap_is_shown(cgroups, start, kept):
    program = launch(cgroups, "a", BURN, "split", 100).ready()
    daemon = start("ContinuousFrequency 199")
    work_until_sampled(program, "a", "split")
    before = show("a")[0].total()
    service = helper_of(daemon.pid, "cgperf")
    os.kill(service, signal.SIGSTOP)
    daemon.fresh(2)  # This time is lost with the window that it has not finished.
    os.kill(service, signal.SIGKILL)
    daemon.process.send_signal(signal.SIGKILL)
    daemon.process.wait()

    assert show("--dir", kept, "a")[0].total() >= before
    start()
    stacks, notes = show("a")
    assert stacks.total() >= before and notes.count("gap: nothing was recorded") == 1
    for file in kept.glob("history/targets/a/*"):
        assert go_top("cpu", file)[0] > 0


def test_a_full_disk_leaves_a_gap_and_the_history_goes_on(cgroups, start, kept):
    program = launch(cgroups, "a", BURN, "split", 300).ready()
    kept.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", kept], check=True)
    try:
        daemon = start("ContinuousFrequency 199")
        work_until_sampled(program, "a", "split")
        with pytest.raises(OSError, match="No space"):
            (kept / "filler").write_bytes(bytes(2 << 20))
        before = show("a")[0].total()

        def has_gap():
            program.step()
            return "gap: nothing was recorded" in show("a")[1]

        wait_for(has_gap, "a gap")
        assert show("a")[0].total() == before
        (kept / "filler").unlink()
        wait_for(lambda: has_gap() and show("a")[0].total() > before, "new samples")
        daemon.stop()
        assert len(daemon.logged("No space left on device")) == 1
        assert daemon.logged("is being written again")
    finally:
        subprocess.run(["umount", "--lazy", kept], check=True)


@pytest.mark.slow
def test_a_history_that_is_removed_begins_again(cgroups, start, kept):
    cgroups.start("a", "spin")
    start()
    shutil.rmtree((kept / "history").rename(kept / "old"))
    wait_for(lambda: list(kept.glob("history/targets/a/*.pb.gz")), "a new history")


@pytest.mark.timed
def test_requests_cannot_fill_the_history_with_short_windows(
    cgroups, start, endpoint, kept
):
    cgroups.start("a", "spin")
    start("ContinuousFrequency 199")
    files = []
    while len(files) < 4:
        endpoint.get("profile?target=a&from=1m")
        files = list(kept.glob("history/targets/a/*.pb.gz"))
    spans = [map(int, file.name.split("-")[:2]) for file in files]
    # The first window, and one that ends at a multiple of 10 s, may be short.
    assert sorted(until - since for since, until in spans)[2] > 900


def test_the_last_window_is_stored_when_collectd_ends(cgroups, start, kept):
    daemon = start()
    stopping = time.time()
    daemon.stop()
    (span,) = (kept / "history/recorded").iterdir()
    assert int(span.name.split("-")[1]) >= int(1000 * stopping)


def test_an_idle_target_and_an_unknown_one(cgroups, start, endpoint):
    cgroups.make("idle")
    start()
    stacks, notes = show("idle")
    assert not stacks and "it was idle" in notes
    assert show(f"{cgroups.path}/idle")[0] == stacks
    assert "no target" in cgperf("profile", "show", "idel", status=1).stderr
    assert "no target" in endpoint.get("profile?target=idel&from=1m").refusal(404)
    refusal = endpoint.get("profile?target=idle&from=2h&until=1h").refusal(404)
    assert "nothing was recorded" in refusal and "the history reaches" in refusal


@pytest.mark.timed
def test_two_thousand_busy_threads_lose_no_samples(cgroups, start):
    cgroups.make("a")
    start()
    with undisturbed():
        crowd = cgroups.run("a", WORKLOAD, "crowd", 2000)
        wait_for(lambda: cgroups.usage_seconds("a") > 10, "CPU time")
        crowd.end()
    stacks, notes = show("a")
    assert stacks.total() / 19 == approx(cgroups.usage_seconds("a"), rel=0.03)
    assert "lost" not in notes and stacks.share(r"\[truncated\]") < 0.03


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "name a TARGET"),
        ("--from yesterday api", 2, '"yesterday" is not a time'),
        ("--from 5m --until 10m api", 2, "must begin before it ends"),
        ("-o x.png api", 2, ".svg"),
        ("--dir /nowhere api", 1, "there is no history in /nowhere"),
        (f"--dir {STORED} apu", 1, 'no target "apu" (did you mean "api"?)'),
        (f"--dir {STORED} --until @1 api", 1, "nothing was recorded before"),
    ],
)
def test_mistakes(arguments, status, message):
    result = cgperf("profile", "show", *arguments.split(), status=status)
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_a_newer_format_is_refused(tmp_path):
    shutil.copytree(STORED, tmp_path / "copy")
    (tmp_path / "copy/history/format").write_text("2\n")
    result = cgperf("profile", "show", "--dir", tmp_path / "copy", "api", status=1)
    assert "has format 2, and this cgperf reads format 1" in result.stderr
