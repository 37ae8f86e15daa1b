"""scripts/demo, as the README tells people to run it."""

import os
import re
import signal
import subprocess

import pytest
from harness import SOURCE, has_pmu
from harness.cgroups import find_hierarchy

pytestmark = [pytest.mark.timed, pytest.mark.usefixtures("root")]

DEMO = SOURCE / "scripts/demo"


def leftovers():
    return list(find_hierarchy()[0].glob("cgperf-demo-*"))


def test_it_shows_the_contrast_and_explains_a_fight():
    text = subprocess.check_output([DEMO], text=True)
    tables = re.findall(r"^(TARGET .*)\n(compute .*)\n(memory .*)", text, re.M)
    assert len(tables) == 6
    for titles, compute, memory in (map(str.split, table) for table in tables):
        faults = titles.index("FAULTS/S")
        assert int(memory[faults]) > 1000 > int(compute[faults])
        assert ("-", "-") not in zip(compute, memory, strict=True)
        assert ("CPI" in titles) == has_pmu()
    assert re.search(
        r"service-demo-backup had the CPU for \d+% of that, mostly in lzma_code", text
    )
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
    assert "service-demo-backup had the CPU" in text
