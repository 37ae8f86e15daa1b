"""`--type allocs`: what was allocated, and what of that is still in use."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BUILD, wait_for
from harness.profiling import Recording, build, launch, record_step
from harness.runs import go_top, profile, report
from harness.servers import is_listening
from harness.steal import undisturbed

LEAKS = BUILD / "tests/programs/leaks"
# The limit is out of the way, as the probes' cost depends on the machine.
ALLOCS = "--type", "allocs", "--max-slowdown", 100
SIZE = 8192  # which is above the period, so that each call is sampled
HAS_SESSIONS = [int(n) for n in re.findall(r"\d+", os.uname().release)] > [6, 13]
LINKED = {"jemalloc": "-l:libjemalloc.so.2", "tcmalloc": "-l:libtcmalloc_minimal.so.4"}


@pytest.fixture(params=["glibc", "static glibc", "musl", "static musl", *LINKED])
def with_each_allocator(request, tmp_path):
    name = request.param
    flags = ["-static"] if "static" in name else LINKED.get(name, "").split()
    cc = "musl-gcc" if "musl" in name else "cc"
    return build(tmp_path / "leaks", "leaks.c", *flags, cc=cc)


def allocated(file, function):
    return go_top("alloc_space", file)[1][function][1]


def test_a_leak_beside_a_buffer(cgroups, with_each_allocator, tmp_path):
    program = launch(cgroups, "a", with_each_allocator, "leak", 4).ready()
    program.step()  # which is before the recording, and so does not count
    file = tmp_path / "p.pb.gz"
    stacks, messages = record_step(program, *ALLOCS, "-o", file, cgroups.path)
    assert stacks.under("main;work;remember").total() == 4 * SIZE == stacks.total()
    assert allocated(file, "scratch") == 400 * SIZE
    assert "and 32 KiB of that is still in use" in messages
    assert re.search(r"slowdown: the probes took \d", messages)


@pytest.mark.slow
def test_each_function_counts_once(cgroups, with_each_allocator):
    program = launch(cgroups, "a", with_each_allocator, "each", 1).ready()
    stacks, _ = record_step(program, *ALLOCS, cgroups.path)
    functions = ["calloc", "realloc", "aligned_alloc", "posix_memalign"]
    assert stacks.leaves() == dict.fromkeys(
        ["remember", *(f"from_{name}" for name in functions)], SIZE
    )


@pytest.mark.on("guest", "debian")
def test_without_uprobe_sessions(cgroups):
    """These kernels are older than Linux 6.13."""
    program = launch(cgroups, "a", LEAKS, "leak", 4).ready()
    stacks, _ = record_step(program, *ALLOCS, cgroups.path)
    assert stacks.under("main;work;remember").total() == 4 * SIZE == stacks.total()


@pytest.mark.slow
@pytest.mark.parametrize("library", ["", *LINKED.values()])
@pytest.mark.parametrize("has_twin", [False, True])
def test_new_and_delete_and_an_exception(cgroups, tmp_path, library, has_twin):
    binary = build(tmp_path / "leaks", "leaks.cc", *library.split(), cc="c++")
    program = launch(cgroups, "a", binary).ready()
    if has_twin:
        launch(cgroups, "a", binary).ready()
    stacks, messages = record_step(program, *ALLOCS, cgroups.path)
    is_left_out = bool(library) and (has_twin or not HAS_SESSIONS)
    assert ('"new" is left out' in messages) == is_left_out
    assert stacks.under("main;remember").total() == (0 if is_left_out else 20 * SIZE)
    assert not stacks.under("scratch")


@pytest.mark.timed
def test_a_flood_of_frees_at_the_end_leaves_no_false_leak(cgroups):
    program = launch(cgroups, "a", LEAKS, "hoard", 6000).ready()
    with Recording(*ALLOCS, cgroups.path) as recording:
        program.step()
        with recording.paused():
            program.step()
            recording.send_signal(signal.SIGINT)
        assert not recording.finish(None)
    assert recording.count("samples") > 4096


@pytest.mark.timed
def test_small_blocks_are_sampled_by_their_bytes(cgroups, tmp_path):
    program = launch(cgroups, "a", LEAKS, "small", 60_000).ready()
    file = tmp_path / "p.pb.gz"
    stacks, _ = record_step(program, *ALLOCS, "-o", file, cgroups.path)
    assert stacks.share("remember") == 1
    assert stacks.total() == pytest.approx(6e6, rel=0.25)
    assert allocated(file, "scratch") == pytest.approx(6e8, rel=0.1)


@pytest.mark.timed
def test_what_a_child_had_goes_with_it(cgroups, tmp_path):
    program = launch(cgroups, "a", LEAKS, "child", 4).ready()
    file = tmp_path / "p.pb.gz"
    with Recording(*ALLOCS, "-o", file, cgroups.path) as recording:
        before = recording.descriptors().count("anon_inode:bpf_link")
        program.tell()
        wait_for(
            lambda: recording.descriptors().count("anon_inode:bpf_link") > before,
            "probes on the child",
        )
        program.step()
        assert not recording.finish().under("remember")
    assert allocated(file, "remember") == 4 * SIZE


@pytest.mark.timed
def test_it_backs_off_from_a_program_that_it_would_slow(cgroups):
    program = launch(cgroups, "a", LEAKS, "storm", 20).ready()
    before = program.cpu_seconds()
    program.step()
    alone = program.cpu_seconds() - before
    with Recording("--type", "allocs", cgroups.path) as recording, undisturbed():
        before = program.cpu_seconds()
        program.step()
        slowed = program.cpu_seconds() - before
        stacks = recording.finish(None)
    assert "cgperf backed off, and stopped after" in recording.messages
    assert slowed < 1.5 * alone + 1
    assert stacks.total() <= 1 << 20  # at most the block that it had just then


@pytest.mark.timed
def test_it_backs_off_for_a_child_that_inherits_the_probes(cgroups):
    script = "import os\nprint('ready', flush=True)\ninput()\n"
    script += "parent = os.getpid()\nif os.fork() == 0:\n"
    script += " while os.getppid() == parent: bytes(600)\nos.wait()"
    program = launch(cgroups, "a", "/usr/bin/python3", "-c", script).ready()
    with Recording("--type", "allocs", "--pid", program.pid) as recording:
        program.tell()
        recording.finish(None)
    assert "cgperf backed off" in recording.messages


def test_a_program_without_malloc_is_told_what_to_try(cgroups, tmp_path):
    binary = build(tmp_path / "leaks", "leaks.c", "-static", "-s")
    program = launch(cgroups, "a", binary, "leak", 1).ready()
    stacks, messages = record_step(program, *ALLOCS, cgroups.path)
    assert not stacks and "no process has a malloc() that cgperf can find" in messages


def test_in_a_run(cgroups, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = launch(cgroups, "a", LEAKS, "leak", 4).ready()
    profile("start", "--mode", "allocs", "r", f"app={cgroups.path}")
    program.step()
    page = profile("stop").stdout
    (source,) = report("analyze", "r")["sources"]
    first = source["allocs"]["functions"][0]
    assert (first["name"], first["flat"]) == ("remember", 4 * SIZE)
    assert "New memory still in use: 32 KiB; the most is from `remember`" in page
    assert "slowdown: the probes took" in page


@pytest.mark.timed
def test_what_a_command_has_not_freed_when_it_exits(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = f"exec {LEAKS} leak 4 <<.\n\n.\n"
    profile("run", "--mode", "allocs", "r", "--", "sh", "-c", script)
    (source,) = report("analyze", "r")["sources"]
    flat = {f["name"]: f["flat"] for f in source["allocs"]["functions"]}
    assert flat["remember"] == 4 * SIZE and "scratch" not in flat


@pytest.mark.timed
def test_from_the_service(cgroups, collectd, endpoint, tmp_path):
    program = launch(cgroups, "a", LEAKS, "leak", 1).ready()
    collectd(cgroups.block() + endpoint.block("MaxSlowdown 100"))
    wait_for(lambda: is_listening(endpoint.port), "the service")
    wait_for(lambda: endpoint.get("heap?target=a").status == 200, "the target")
    assert "it needs seconds" in endpoint.get("allocs?target=a").refusal(400)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(endpoint.get, "allocs?target=a&seconds=1")
        wait_for(lambda: program.step() or answer.done(), "the answer")
    (tmp_path / "p.pb.gz").write_bytes(answer.result().body)
    total, functions = go_top("inuse_space", tmp_path / "p.pb.gz")
    assert functions["remember"][0] > 0 and total > 0
    assert allocated(tmp_path / "p.pb.gz", "scratch") > 10 * functions["remember"][0]
