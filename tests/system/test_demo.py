"""scripts/demo, as the README tells people to run it."""

import os
import re
import signal
import subprocess

import pytest
from harness import SOURCE
from harness.cgroups import find_hierarchy

pytestmark = [pytest.mark.timed, pytest.mark.usefixtures("root")]

DEMO = SOURCE / "scripts/demo"


def leftovers():
    return list(find_hierarchy()[0].glob("cgperf-demo-*"))


def test_it_shows_the_contrast():
    text = subprocess.check_output([DEMO], text=True)
    faults = {
        name: [
            int(row.split()[4])
            for row in text.splitlines()
            if re.match(name + "  ", row)
        ]
        for name in ("compute", "memory")
    }
    assert len(faults["memory"]) == 6
    assert min(faults["memory"]) > 1000 > max(faults["compute"])
    assert not leftovers()


def test_ctrl_c_cleans_up():
    with subprocess.Popen(
        [DEMO],
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as demo:
        next(line for line in demo.stdout if line.startswith(b"TARGET"))
        assert leftovers()
        os.killpg(demo.pid, signal.SIGINT)
        demo.stdout.read()
    assert demo.returncode == 130
    assert not leftovers()
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)


@pytest.mark.slow
@pytest.mark.boots
def test_in_the_guest():
    text = subprocess.check_output(
        [DEMO, "--guest"], stderr=subprocess.STDOUT, text=True
    )
    assert "SIMULATED" in text
    assert re.search(
        r"^compute +[\d.]+ +0\.50 +5\.00 .* [1-9]\d* +[1-9]\d*$", text, re.M
    )
    assert re.search(r"^memory +[\d.]+ +2\.50 ", text, re.M)
