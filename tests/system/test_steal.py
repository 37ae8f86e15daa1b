"""The harness measures a window again if the host stole time from it."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import SOURCE, steal

TEST = """
import itertools
from harness import steal

attempts = itertools.count(1)

def test(monkeypatch):
    attempt = next(attempts)
    open("attempts", "w").write(str(attempt))
    readings = iter([0, 1000 if attempt <= {disturbed} else 0])
    monkeypatch.setattr(steal, "stolen_seconds", lambda: next(readings))
    with steal.undisturbed():
        pass
    assert {result}
"""


@pytest.mark.parametrize(
    ("disturbed", "result", "attempts", "status"),
    [(2, True, 3, 0), (99, True, steal.ATTEMPTS, 1), (0, False, 1, 1)],
)
def test_only_stolen_time_runs_a_test_again(
    tmp_path, disturbed, result, attempts, status
):
    shutil.copy(SOURCE / "tests/system/conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text(TEST.format(**locals()))
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(SOURCE / "tests")},
        check=False,
    )
    assert (run.returncode, (tmp_path / "attempts").read_text()) == (
        status,
        str(attempts),
    )
