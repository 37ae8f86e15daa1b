"""Python's functions, files and lines, from a program that was not prepared."""

import re
import shutil

import pytest
from harness import wait_for
from harness.processes import status_of
from harness.profiling import (
    EVERY_FAULT,
    PROGRAMS,
    Recording,
    contained,
    go_pprof,
    launch,
    line_of,
    record_step,
)
from harness.runtimes import DEBIAN_PYTHON, PYTHONS, and_debians, from_conda
from harness.steal import undisturbed

BURN = PROGRAMS / "burn.py"
MODULE = "_start;.*;Py_RunMain;.*;<module>"


@pytest.fixture(params=and_debians(PYTHONS))
def python(request):
    name = request.param
    return DEBIAN_PYTHON if name == "debian" else from_conda(name, name)


def test_a_split_of_page_faults_with_its_lines(cgroups, python, tmp_path):
    program = launch(cgroups, "a", python, BURN, "faults", 300).ready()
    program.step()
    file = tmp_path / "p.pb.gz"
    stacks, _ = record_step(program, *EVERY_FAULT, "-o", file, cgroups.path)
    whole = f"{MODULE};faults;split"
    assert stacks.share(f"{whole};seventy;touch") == pytest.approx(0.7, abs=0.03)
    assert stacks.share(f"{whole};thirty;touch") == pytest.approx(0.3, abs=0.03)
    assert stacks.share(whole) >= 0.98

    listing = go_pprof("-top", "-lines", "-cum", file)
    for name, word in ("touch", "touches"), ("seventy", "most"), ("thirty", "some"):
        assert f" {name} {BURN}:{line_of('burn.py', word)}\n" in listing
    assert re.search(r"210 +\d+: +work\(70\)", go_pprof("-list", "^seventy$", file))


@pytest.mark.timed
def test_a_split_of_time_without_a_pause(cgroups, python):
    program = launch(cgroups, "a", python, BURN, "split", 2000).ready()
    with Recording("--frequency", 499, cgroups.path) as recording, undisturbed():
        before = int(status_of(program.pid)["voluntary_ctxt_switches"])
        program.step()
        pauses = int(status_of(program.pid)["voluntary_ctxt_switches"]) - before
        stacks = recording.finish()
    assert stacks.share("split;seventy;spin") == pytest.approx(0.7, abs=0.03)
    assert stacks.share("split;thirty;spin") == pytest.approx(0.3, abs=0.03)
    assert stacks.share(f"{MODULE};split") >= 0.98
    assert pauses <= 2  # for its input


def test_between_the_frames_of_c(cgroups, python):
    program = launch(cgroups, "a", python, BURN, "winding", 100).ready()
    stacks, _ = record_step(program, *EVERY_FAULT, cgroups.path)
    through_c = "(;[^;]+)*;"
    names = ["winding", r"(Cart\.)?__init__", r"\S*<lambda>", "größe", "touch"]
    assert stacks.under(f"{MODULE};{through_c.join(names)}").total() >= 100
    if python != DEBIAN_PYTHON:  # which is stripped
        assert stacks.under(r"\S*<lambda>;(.*;)?builtin_sum.*;größe").total() >= 100


@pytest.mark.on("host", "guest", "debian")
def test_a_greenlet(cgroups):
    program = launch(cgroups, "a", DEBIAN_PYTHON, BURN, "in_greenlet", 100).ready()
    program.step()
    stacks, _ = record_step(program, *EVERY_FAULT, cgroups.path)
    ours = stacks.under("winding;.*;touch")
    assert ours.total() >= 100 and not ours.under("touch;.*_PyEval_EvalFrameDefault")


def test_a_function_at_the_address_of_a_freed_one(cgroups, python):
    program = launch(cgroups, "a", python, BURN, "generated", 9).ready()
    with Recording(*EVERY_FAULT, cgroups.path) as recording:
        for _ in range(4):
            program.step()
        stacks = recording.finish()
    assert stacks.under("made_3;touch").total() in range(40, 45)
    for number in range(3):  # which may have gone before their names were read
        assert stacks.under(f"made_{number};touch").total() < 10 * number + 15


def test_an_interpreter_under_another_name_gets_a_note(cgroups, tmp_path):
    python = shutil.copy(DEBIAN_PYTHON, tmp_path / "app")
    program = launch(cgroups, "a", python, BURN, "faults", 100).ready()
    assert (
        "or uwsgi, and this is app"
        in record_step(program, *EVERY_FAULT, cgroups.path)[1]
    )


def test_a_deep_stack(cgroups, python):
    program = launch(cgroups, "a", python, BURN, "descend", 20).ready()
    program.step()
    stacks, _ = record_step(program, *EVERY_FAULT, cgroups.path)
    assert stacks.under(f"{MODULE}(;descend){{300}};touch").total() >= 20


def test_threads_in_a_container(cgroups, python, tmp_path):
    shutil.copy(BURN, tmp_path)
    program = contained(cgroups, tmp_path, f"exec {python} burn.py threads 0")
    stacks, _ = record_step(program, *EVERY_FAULT, cgroups.path)
    thread = r"start_thread;.*;(Thread\.)?_bootstrap;.*;(Thread\.)?run"
    assert stacks.under(f"{thread};seventy;touch").total() in range(70, 75)
    assert stacks.under(f"{thread};thirty;touch").total() in range(30, 35)


@pytest.mark.timed
def test_one_that_starts_during_the_recording(cgroups, python):
    with Recording("--frequency", 499, cgroups.path) as recording:
        program = launch(cgroups, "a", python, BURN, "split", 500).ready()
        program.step()
        program.end()
        stacks = recording.finish()
    assert stacks.share(f"{MODULE};split;(seventy|thirty);spin") > 0.8


@pytest.mark.timed
def test_what_its_threads_wait_for(cgroups, python):
    program = launch(cgroups, "a", python, BURN, "blocked", 0).ready()
    program.step()
    wait_for(lambda: len(program.tids()) == 4, "its threads")
    with Recording("--type", "offcpu", cgroups.path) as recording:
        recording.wait_until_idle()
        stacks = recording.finish()
    for kind, function in (
        ("sleep", "nap"),
        ("lock", "wait_for_lock"),
        ("idle", "wait_for_work"),
    ):
        assert stacks.under(function).share(rf"\[{kind}\]") > 0.9


def test_an_unknown_version_gives_native_frames_and_a_note(cgroups, tmp_path):
    """Its Py_Version says 3.15 here."""
    python = shutil.copy(DEBIAN_PYTHON, tmp_path / "python3")
    call = "import sys; print(sys.hexversion)"
    version = int(launch(cgroups, "a", python, "-c", call).communicate()[0])
    was, now = (v.to_bytes(8, "little") for v in (version, 0x030F00F0))
    python.write_bytes(python.read_bytes().replace(was, now))
    program = launch(cgroups, "a", python, BURN, "faults", 100).ready()
    stacks, messages = record_step(program, *EVERY_FAULT, cgroups.path)
    assert stacks.share("Py_RunMain;.*;_PyEval_EvalFrameDefault") > 0.98
    assert not stacks.under("touch|<module>")
    assert "cgperf does not know this version" in messages


def test_without_bpf_it_says_why_the_functions_are_missing(cgroups):
    program = launch(cgroups, "a", DEBIAN_PYTHON, BURN, "faults", 100).ready()
    wrapper = ["setpriv", "--bounding-set=-bpf,-sys_admin"]
    options = ["--type", "faults", "--period", 10, cgroups.path]
    with Recording(*options, wrapper=wrapper) as recording:
        program.step()
        assert recording.finish().under("_PyEval_EvalFrameDefault")
    assert "Python's functions are missing: they need BPF" in recording.messages
