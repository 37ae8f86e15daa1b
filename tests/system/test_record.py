"""`cgperf profile record`: what it measures, its scope, its output and its endings."""

import gzip
import mmap
import os
import pty
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, COMMAND, cgperf, has_pmu, wait_for
from harness.profiling import (
    Recording,
    Stacks,
    launch,
    nginx,
    perf_record,
    wrk,
)
from harness.services import Redis
from harness.steal import undisturbed
from pytest import approx


@pytest.fixture
def burn():
    return BUILD / "tests/programs/burn"


def record(*arguments, status=0):
    return cgperf("profile", "record", *arguments, status=status)


def pprof(*arguments):
    command = ["go", "tool", "pprof", "-symbolize=none", *arguments]
    return subprocess.check_output(command, text=True)


@pytest.mark.timed
def test_a_known_split(cgroups, burn):
    program = launch(cgroups, "a/b", burn, "split", 3000).ready()
    launch(cgroups, "other", burn, "kernel", 1000).ready().tell()
    with Recording("--frequency", 997, f"{cgroups.path}/a") as recording:
        with undisturbed():
            program.step()
        stacks = recording.finish()
    assert stacks.share("split;seventy") == approx(0.7, abs=0.03)
    assert stacks.share("split;thirty") == approx(0.3, abs=0.03)
    assert stacks.share("burn;_start;.*;main") >= 0.99
    assert not stacks.under("read_zeros")
    assert "of cpu-clock at 997 Hz" in recording.messages


@pytest.mark.timed
def test_pprof_has_the_cpu_time_and_no_kernel_address(cgroups, burn, tmp_path):
    files = [tmp_path / f"p.{ending}" for ending in ("pb.gz", "svg", "folded")]
    program = launch(cgroups, "a", burn, "kernel", 1500).ready()
    outputs = [word for file in files for word in ("-o", file)]
    with Recording(
        "--title", "Zeros", "--frequency", 499, *outputs, cgroups.path
    ) as recording:
        with undisturbed():
            program.step()
        stacks = recording.finish()
    assert stacks.share("main;serve;read_zeros;.*read;.*;vfs_read") > 0.8
    assert Stacks.parse(files[2].read_text()) == stacks
    assert ">Zeros<" in files[1].read_text()

    top = pprof("-top", "-unit=ms", files[0])
    assert "File: burn" in top
    assert float(re.search(r"of ([\d.]+)ms total", top)[1]) == approx(1500, rel=0.1)
    for text in pprof("-raw", files[0]), files[1].read_text(), files[2].read_text():
        assert not re.search(r"ffff[0-9a-f]{12}", text)


@pytest.mark.on("host", "v1")
@pytest.mark.timed
def test_nested_and_repeated_cgroups_count_once(cgroups, burn):
    names = "a/deep", "b", "c"
    programs = [launch(cgroups, name, burn, "faults", 4000).ready() for name in names]
    paths = [f"{cgroups.path}/{name}" for name in ("a/deep", "a", "b", "gone")]
    paths.append(cgroups.dir / "b")
    with Recording("--type", "faults", "--period", 50, *paths) as recording:
        for program in programs:
            program.step()
        stacks = recording.finish()
    assert recording.count("samples") == approx(8000 / 50, abs=4)
    assert stacks.share("touch") > 0.97
    assert f"no such cgroup: {cgroups.path}/gone" in recording.messages


@pytest.mark.timed
def test_a_server_in_step_with_its_client_loses_no_time(cgroups):
    """With both CPUs sampled at the same moment, a third of it was missing."""
    with Redis(cgroups, "a", None) as redis:
        redis.load(4, None)
        with Recording("--frequency", 499, f"{cgroups.path}/a") as recording:
            with undisturbed():
                before = cgroups.usage_seconds("a")
                time.sleep(5)
                used = cgroups.usage_seconds("a") - before
            stacks = recording.finish()
    assert stacks.total() / 499 == approx(used, rel=0.1)


@pytest.mark.slow
def test_nginx_agrees_with_perf(cgroups, tmp_path):
    data = tmp_path / "perf.data"
    with (
        nginx(tmp_path, cgroups, "nginx") as url,
        wrk(url),
        Recording("--frequency", 997, cgroups.path) as recording,
    ):
        command = [*perf_record(cgroups.path, 1009, data), "cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE):
            wait_for(lambda: data.exists() and data.stat().st_size > 20e6, "samples")
        ours = recording.finish()

    script = ["perf", "script", "-i", data, "--no-inline", "-F", "ip,sym,dso"]
    theirs, in_libc = Stacks(), set()
    for sample in subprocess.check_output(script, text=True).strip().split("\n\n"):
        frames = re.findall(r"^\s*\w+ (.+?) \((.*)\)$", sample, re.M)
        in_libc |= {name for name, file in frames if "/libc.so" in file}
        theirs[";".join(name for name, _ in reversed(frames))] += 1

    assert ours.share("main") >= 0.99
    # Each picks its own among libc's aliases, and perf has no name for a static.
    leaves = [name for name, _ in theirs.leaves().most_common()]
    leaves = [name for name in leaves if name[0] != "[" and name not in in_libc]
    assert len(leaves) >= 5
    for name in leaves[:5]:
        shares = [s.leaves()[name] / s.total() for s in (ours, theirs)]
        assert 0 < shares[0] == approx(shares[1], abs=0.05), name
    for name in "deflate", "ngx_http_output_filter", "do_syscall_64", "tcp_sendmsg":
        assert 0 < ours.share(name) == approx(theirs.share(name), abs=0.06), name


def test_faults_go_to_the_code_that_touches(cgroups, burn, tmp_path):
    program = launch(cgroups, "a", burn, "faults", 24000).ready()
    output = tmp_path / "faults.pb.gz"
    # With short stacks, all of its samples fit into one ring on any host.
    options = "--type", "faults", "--stack-bytes", 1024, "-o", output
    with Recording(*options, cgroups.path) as recording:
        program.step()
        recording.wait_until_idle()
        stacks = recording.finish()
    assert stacks.share("main;serve;faults;touch_most") == approx(0.75, abs=0.03)
    assert recording.count("events") == approx(24000, rel=0.005)
    top = pprof("-top", output)
    assert "Type: faults" in top
    assert int(re.search(r"of (\d+) total", top)[1]) == approx(24000, rel=0.03)


@pytest.mark.parametrize("rate", [["--period", 100], ["--frequency", 200]])
@pytest.mark.timed
def test_another_event(cgroups, burn, tmp_path, rate):
    program = launch(cgroups, "a", burn, "faults", 20000).ready()
    output = tmp_path / "p.pb.gz"
    event = ["--event", "minor-faults", "--stack-bytes", 12000, *rate]
    with Recording(*event, "-o", output, cgroups.path) as recording:
        program.step()
        assert recording.finish().share("main;serve;faults") > 0.9
    assert "samples of minor-faults" in recording.messages
    assert "Type: minor-faults" in pprof("-top", output)


@pytest.mark.on("host", "v1")
def test_heap_counts_shared_pages_once(cgroups, burn, tmp_path):
    shared = tmp_path / "shared"
    shared.write_bytes(b"x" * 1000 * mmap.PAGESIZE)
    programs = [launch(cgroups, n, burn, "hold", 3000, shared) for n in ("a", "a/b")]
    for program in programs:
        program.ready().step()

    def snapshot(*scope):
        return Stacks.parse(
            record("--type", "heap", "--format", "folded", *scope).stdout
        )

    both = snapshot(cgroups.path, f"{cgroups.path}/a")
    assert both[f"burn;{shared}"] == 1000 * mmap.PAGESIZE
    assert both["burn;[anonymous]"] == approx(6000 * mmap.PAGESIZE, rel=0.01)
    one = snapshot("--pid", programs[0].pid)
    assert one[f"burn;{shared}"] == 500 * mmap.PAGESIZE


@pytest.mark.timed
def test_a_deep_cgroup_spoils_no_recording(cgroups, burn):
    found, lost = (launch(cgroups, "a", burn, "split", 200).ready() for _ in "ab")
    cgroups.bury(found, "a", ["long" * 50] * 40)
    cgroups.bury(lost, "a", ["deep"] * 300)
    heap = record("--type", "heap", "--format", "folded", cgroups.path)
    assert "of 1 process" in heap.stderr
    with Recording("--frequency", 499, cgroups.path) as recording:
        found.step()
        assert recording.finish().share("main;serve;split") > 0.9
    assert "too deep" in heap.stderr and "too deep" in recording.messages


@pytest.mark.timed
def test_a_process_with_new_threads_and_no_first_one(cgroups, burn):
    program = launch(cgroups, "a", burn, "threads", 400).ready()
    wait_for(lambda: ") Z" in Path(f"/proc/{program.pid}/stat").read_text(), "an exit")
    launch(cgroups, "a", burn, "split", 400).ready().tell()
    heap = record("--type", "heap", "--format", "folded", "--pid", program.pid)
    assert f"burn;{burn} " in heap.stdout
    with Recording("--frequency", 499, "--pid", program.pid) as recording:
        program.step()
        program.stdin.close()
        stacks = recording.finish(None)  # It ends with the process.
    assert stacks.share("start_thread;in_thread") > 0.9
    assert not stacks.under("split")


@pytest.mark.parametrize("frequency", [499, 1999])
@pytest.mark.timed
def test_a_restarted_service_is_followed(cgroups, burn, frequency):
    cgroups.make("a")
    with Recording("--frequency", frequency, f"{cgroups.path}/a") as recording:
        cgroups.remove("a")
        launch(cgroups, "a", burn, "split", 300).ready().step()
        stacks = recording.finish()
    assert stacks.share("main;serve;split") > 0.9
    assert stacks.total() > 0.9 * 0.3 * frequency


@pytest.mark.on("host", "v1")
@pytest.mark.timed
def test_a_job_in_a_cgroup_that_is_gone_when_we_look(cgroups, burn):
    cgroups.make("a")
    with Recording(f"{cgroups.path}/a") as recording:
        with recording.paused():
            for name, mode in ("a/job", "split"), ("ab", "kernel"):
                job = launch(cgroups, name, burn, mode, 200).ready()
                job.step()
                job.end()
                cgroups.remove(name)
        stacks = recording.finish()
    assert stacks.under("main;serve;split") and not stacks.under("read_zeros")


def test_the_files_of_other_cgroups_are_left_alone(cgroups, burn, tmp_path):
    ours, theirs = (shutil.copy(burn, tmp_path / name) for name in "ab")
    cgroups.make("a")
    with Recording(f"{cgroups.path}/a") as recording:
        launch(cgroups, "b", theirs, "split", 100).ready().step()
        launch(cgroups, "a", ours, "split", 100).ready()
        wait_for(lambda: str(ours) in recording.descriptors(), "the program's file")
        assert str(theirs) not in recording.descriptors()


@pytest.mark.timed
def test_lost_samples_are_counted(cgroups, burn):
    program = launch(cgroups, "a", burn, "split", 1000).ready()
    with Recording("--frequency", 4000, cgroups.path) as recording:
        os.sched_setaffinity(program.pid, [min(os.sched_getaffinity(0))])
        with undisturbed():
            with recording.paused():
                program.step()
            program.step()
        recording.finish()
    assert recording.count("lost") > 1000
    assert recording.count("samples") + recording.count("lost") == approx(8000, rel=0.1)


def test_an_idle_cgroup_gives_a_valid_profile(cgroups, tmp_path):
    output = tmp_path / "idle.pb.gz"
    result = record("--seconds", 0.1, "-o", output, cgroups.path)
    assert "0 samples" in result.stderr
    assert "cpu/nanoseconds" in pprof("-raw", output)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.timed
def test_a_file_appears_whole_or_not_at_all(cgroups, burn, tmp_path, number):
    program = launch(cgroups, "a", burn, "split", 300).ready()
    limit = ["env", "--default-signal=HUP", "prlimit", f"--as={2 << 30}"]
    with Recording("-o", tmp_path / "p.pb.gz", cgroups.path, wrapper=limit) as child:
        program.step()
        assert not list(tmp_path.iterdir())
        child.send_signal(number)
        child.communicate()
    if number == signal.SIGKILL:
        assert not list(tmp_path.iterdir())
    else:
        assert child.returncode == 0
        assert b"seventy" in gzip.decompress((tmp_path / "p.pb.gz").read_bytes())


def test_a_file_over_the_size_limit_costs_only_itself(cgroups, tmp_path):
    cgroups.start("a", "threads", 0).ready()
    files = "-o", tmp_path / "p.svg", "-o", tmp_path / "p.folded"
    command = [COMMAND, "profile", "record", "--type", "heap", *files, cgroups.path]
    result = subprocess.run(
        ["prlimit", "--fsize=2000", *command], capture_output=True, check=False
    )
    assert result.returncode == 1
    assert b"File too large" in result.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["p.folded"]


def test_ignored_cpus_are_not_sampled(cgroups):
    last = max(os.sched_getaffinity(0))
    isolated = cgroups.start("a", "spin", cpu=last)
    with Recording("--ignore-cpus", last, cgroups.path) as recording:
        before = isolated.cpu_seconds()
        wait_for(lambda: isolated.cpu_seconds() > before + 0.2, "CPU time")
        assert not recording.finish()
    assert "ignored CPUs were not sampled" in recording.messages
    for cpus, status, cause in ("3-1", 2, "a list of"), ("0-8191", 1, "every CPU"):
        assert cause in record("--ignore-cpus", cpus, "/", status=status).stderr


def test_nohup_is_respected(cgroups):
    with Recording(cgroups.path, wrapper=["nohup"]) as recording:
        recording.send_signal(signal.SIGHUP)
        recording.wait_until_idle()
        assert recording.poll() is None
        recording.finish()


def test_progress_is_for_terminals(cgroups, tmp_path):
    command = [COMMAND, "profile", "record", "--seconds", "0.1", cgroups.path]
    assert b"recording" not in subprocess.check_output(
        command, cwd=tmp_path, stderr=subprocess.STDOUT
    )
    assert (tmp_path / "profile.svg").exists()
    ours, theirs = pty.openpty()
    subprocess.run(command, cwd=tmp_path, stderr=theirs, check=True)
    assert b"recording: 0 of 0.1 s, 0 samples" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
@pytest.mark.parametrize("samplers, windows", [(1, 200), (20, 10)])
def test_many_recordings_leak_nothing(cgroups, samplers, windows):
    launch(cgroups, "a", "sh", "-c", "while :; do /bin/true; done")
    command = [BUILD / "tests/programs/windows", cgroups.path, samplers, windows]
    text = subprocess.check_output(list(map(str, command)), text=True)
    rows = [list(map(int, line.split())) for line in text.splitlines()]
    samples, pages, descriptors = zip(*rows, strict=True)
    assert len(rows) == 200 and sum(samples) > 100
    assert (max(pages[150:]) - max(pages[:100])) * mmap.PAGESIZE < 4e6
    assert max(descriptors[150:]) <= max(descriptors[:100]) + 2


def test_without_a_pmu_only_hardware_events_are_refused(cgroups):
    arguments = ["--seconds", 0.1, "--format", "folded", cgroups.path]
    assert "of cpu-clock at 99 Hz" in record(*arguments).stderr
    result = record("--event", "cycles", *arguments, status=0 if has_pmu() else 1)
    assert ("samples of cycles" if has_pmu() else "no PMU") in result.stderr


@pytest.mark.on("guest", "debian")
def test_older_kernels_let_bpf_copy_a_stack_of_120_kib(cgroups, burn):
    program = launch(cgroups, "a", burn, "deep", 500).ready()
    with Recording(cgroups.path) as recording:
        program.step()
        assert recording.finish().share("main;serve;deep(;descend){30}") > 0.8


@pytest.mark.on("guest")
def test_a_cpu_that_comes_back_is_sampled(cgroups, burn):
    online = Path("/sys/devices/system/cpu/cpu1/online")
    program = launch(cgroups, "a", burn, "split", 500).ready()
    online.write_text("0")
    try:
        with Recording(cgroups.path) as recording:
            before = recording.events()
            online.write_text("1")
            wait_for(lambda: recording.events() == before + 2, "its events")
            os.sched_setaffinity(program.pid, [1])
            program.step()
            assert recording.finish().share("main;serve;split") > 0.9
    finally:
        online.write_text("1")


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("", 2, "name a TARGET or give --pid"),
        ("--pid 1 /", 2, "not both"),
        ("--pid 0", 2, "--pid takes a whole number"),
        ("--type wall /", 2, "--type is cpu, offcpu, allocs, faults or heap"),
        ("--type offcpu --frequency 9 /", 2, "leave out --frequency"),
        ("--max-slowdown 5 /", 2, "goes with --type allocs only"),
        ("--debuginfod example.org /", 2, "begins with http:// or https://"),
        ("--type heap --event cycles /", 2, "--event goes with --type cpu"),
        ("--frequency 10001 /", 2, "from 1 to 10000"),
        ("--frequency 9 --period 9 /", 2, "not both"),
        ("--stack-bytes 262145 /", 2, "from 1 to 262144"),
        ("-o - /", 2, "-o - needs --format"),
        ("-o x.png /", 2, ".svg"),
        ("-o /no/such/x.svg /", 1, "/no/such/x.svg"),
        ("--format svg /no-such /nor-this", 1, "there is no cgroup"),
        ("--format svg --pid 2147483647", 1, "there is no process"),
        ("--format svg --event cycels /", 1, "cycels"),
        ("--format svg --period 5 /", 1, "in nanoseconds"),
    ],
)
def test_mistakes(arguments, status, message):
    result = record(*arguments.split(), status=status)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1 and not result.stdout


@pytest.mark.parametrize(
    "wrapper, kind, message",
    [
        ("setpriv --bounding-set=-all", "cpu", "CAP_PERFMON"),
        ("setpriv --bounding-set=-all", "heap", "CAP_SYS_PTRACE"),
        ("unshare --pid --fork", "cpu", "PID namespace"),
    ],
)
def test_refusals(cgroups, wrapper, kind, message):
    cgroups.start("a", "threads", 1).ready()
    command = [*wrapper.split(), COMMAND, "profile", "record", "--type", kind]
    command += ["--format", "folded", cgroups.path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and message in result.stderr
