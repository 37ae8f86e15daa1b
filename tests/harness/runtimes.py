"""
The Pythons and JVMs to try. The gate has Debian's. For the full suite,
scripts/test puts conda-forge's in CGPERF_RUNTIMES, as python3.9/bin/python3.9.
"""

import os
import subprocess
from pathlib import Path

import pytest

from harness.profiling import PROGRAMS

DEBIAN_PYTHON, DEBIAN_JAVA = Path("/usr/bin/python3"), Path("/usr/bin/java")
PYTHONS = [f"python3.{minor}" for minor in range(9, 15)]
JAVAS = [f"openjdk{version}" for version in (11, 17, 21, 25)]


def and_debians(names: list[str]) -> list[object]:
    return ["debian", *(pytest.param(name, marks=pytest.mark.slow) for name in names)]


def from_conda(name: str, program: str) -> Path:
    path = Path(os.environ.get("CGPERF_RUNTIMES", "/"), name, "bin", program)
    if not path.exists():
        pytest.skip(f"needs {name} from conda-forge: run scripts/test --all")
    return path


def compile_java(folder: Path) -> Path:
    command = ["javac", "--release", "11", "-d", folder, PROGRAMS / "Burn.java"]
    subprocess.run(command, check=True)
    return folder
