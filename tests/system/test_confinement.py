"""What reads a workload's files is confined, and its failure costs only names.

These tests sample page faults, so that their counts do not depend on time.
"""

import contextlib
import os
import shutil
import signal
import subprocess

import pytest
from harness import BUILD, stop, wait_for
from harness.confinement import assert_confined
from harness.processes import children, helper_of, is_running, status_of
from harness.profiling import PROGRAMS, Recording, build, launch
from pytest import approx

BURN = BUILD / "tests/programs/burn"
PAGES = 2000
FAULTS = "--type", "faults", "--period", 50
WHOLE = "_start;.*;main;serve;faults"


def faulter(cgroups, program=BURN):
    return launch(cgroups, "a", program, "faults", PAGES).ready()


def test_the_parser_can_neither_open_a_file_nor_start_a_program(cgroups):
    program = faulter(cgroups)
    with Recording(*FAULTS, cgroups.path) as recording:
        assert_confined(helper_of(recording.pid, "cgperf-stacks"))
        program.step()
        assert recording.finish().share(WHOLE) > 0.9


def test_without_the_right_to_change_its_user_it_is_still_confined(cgroups):
    wrapper = ["setpriv", "--bounding-set=-setuid,-setgid"]
    with Recording(cgroups.path, wrapper=wrapper) as recording:
        status = status_of(helper_of(recording.pid, "cgperf-stacks"))
        assert (int(status["CapPrm"], 16), status["Seccomp"]) == (0, "2")


@pytest.mark.parametrize("name", ["cgperf-stacks", "cgperf-opener"])
def test_a_helper_that_crashes_is_replaced(cgroups, name):
    program = faulter(cgroups)
    with Recording(*FAULTS, cgroups.path) as recording:
        program.step()
        recording.wait_until_idle()
        helper = helper_of(recording.pid, name)
        os.kill(helper, signal.SIGSEGV)
        program.step()
        helper_of(recording.pid, name, other_than=helper)
        stacks = recording.finish()
    assert recording.count("samples") == approx(2 * PAGES / 50, abs=4)
    assert stacks.share(WHOLE) > 0.9
    assert "crashed or blocked a helper" in recording.messages


@pytest.mark.slow
def test_a_helper_that_is_stopped_is_replaced(cgroups):
    program = faulter(cgroups)
    with Recording(*FAULTS, cgroups.path) as recording:
        helper = helper_of(recording.pid, "cgperf-stacks")
        os.kill(helper, signal.SIGSTOP)
        program.step()
        helper_of(recording.pid, "cgperf-stacks", other_than=helper)
        assert recording.finish().share(WHOLE) > 0.9


def test_the_helpers_end_with_a_recorder_that_is_killed(cgroups):
    with Recording(cgroups.path) as recording:
        helpers = children(recording.pid)
    assert len(helpers) == 2
    wait_for(lambda: not any(map(is_running, helpers)), "the helpers to end")


@pytest.mark.timed
def test_a_name_that_never_demangles_costs_only_its_demangling(cgroups, tmp_path):
    endless = "_RNvC1a1bYFGzzzzzzzzzz_EuC1a"
    library = build(tmp_path / "lib.so", "library.c", f'-DSYMBOL="{endless}"')
    program = launch(cgroups, "a", BURN, "library", 300, library).ready()
    with Recording("--frequency", 499, cgroups.path) as recording:
        program.step()
        stacks = recording.finish()
    assert stacks.share(f"main;serve;library;in_library;{endless}") > 0.9
    assert recording.count("lost") == 0


@contextlib.contextmanager
def stalling_mount(folder):
    """Gives a mount with a copy of the program, and the file that stalls it."""
    source, mount, flag = (folder / name for name in ("source", "mount", "flag"))
    source.mkdir()
    mount.mkdir()
    shutil.copy(BURN, source / "remote")
    script = PROGRAMS / "stalling_mount.py"
    server = subprocess.Popen(["/usr/bin/python3", script, source, mount, flag])
    try:
        wait_for((mount / "remote").exists, "the mount")
        yield mount, flag
    finally:
        flag.unlink(missing_ok=True)
        subprocess.run(["umount", "--lazy", mount], check=False)
        stop(server)


@pytest.mark.timed
@pytest.mark.parametrize("dies", ["before", "after_opening"])
def test_a_dead_mount_costs_only_the_names_of_its_files(cgroups, tmp_path, dies):
    with stalling_mount(tmp_path) as (mount, flag):
        remote, local = faulter(cgroups, mount / "remote"), faulter(cgroups)
        remote.step()  # Its code is in memory from now on.
        if dies == "before":
            flag.touch()
        with Recording(*FAULTS, cgroups.path) as recording:
            if dies == "after_opening":
                recording.wait_until_idle()
                flag.touch()
            remote.step()
            local.step()
            stacks = recording.finish()
        flag.unlink()
        remote.end()
    assert recording.count("samples") == approx(2 * PAGES / 50, abs=4)
    assert stacks.share(f"burn;{WHOLE}") == approx(0.5, abs=0.05)
    assert stacks.share("remote") == approx(0.5, abs=0.05)
    assert "a dead mount" in recording.messages


@pytest.fixture(params=["plain", "chroot"])
def mounted_program(request, cgroups, tmp_path):
    """It runs from a filesystem of its own, which is mounted on tmp_path."""
    subprocess.run(["mount", "-t", "tmpfs", "none", tmp_path], check=True)
    try:
        burn = build(tmp_path / "burn", "burn.c", "-static")
        command = [burn] if request.param == "plain" else ["chroot", tmp_path, "/burn"]
        yield launch(cgroups, "a", *command, "faults", PAGES).ready()
    finally:
        subprocess.run(["umount", "--quiet", "--lazy", tmp_path], check=False)


def test_a_filesystem_can_be_unmounted_once_its_program_has_ended(
    cgroups, tmp_path, mounted_program
):
    with Recording(*FAULTS, cgroups.path) as recording:
        mounted_program.step()
        recording.wait_until_idle()
        with recording.paused():  # So the helpers keep what they have open.
            mounted_program.end()
            subprocess.run(["umount", tmp_path], check=True)
        assert recording.finish().share(WHOLE) > 0.9


@pytest.mark.timed
def test_a_filesystem_of_another_mount_namespace_is_let_go(
    cgroups, tmp_path, mounted_program
):
    def unmount():
        return subprocess.run(["umount", "--quiet", tmp_path]).returncode == 0

    with Recording(*FAULTS, cgroups.path, wrapper=["unshare", "--mount"]) as recording:
        mounted_program.step()
        recording.wait_until_idle()
        mounted_program.end()
        wait_for(unmount, "the helpers to close the program")
        assert recording.finish().share(WHOLE) > 0.9
