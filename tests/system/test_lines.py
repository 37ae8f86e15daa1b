"""Lines and inlined functions, from DWARF, from Go's tables and from debuginfod."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import stop, wait_for
from harness.profiling import (
    EVERY_FAULT,
    PROGRAMS,
    Recording,
    build,
    go_pprof,
    launch,
    line_of,
    record_step,
)

INLINED = "main;work;fill;poke"
SERVER = "http://127.0.0.1:8002"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))


def cumulative(file, function, source, word):
    """What `pprof -list` shows for a line, with what that calls."""
    listing = go_pprof("-list", f"^{function}$", file)
    return int(re.search(rf"(\d+) +{line_of(source, word)}:", listing)[1])


@pytest.mark.parametrize(
    "cc, flags",
    [
        ("cc", "-g"),
        ("cc", "-gdwarf-4 -no-pie"),
        ("cc", "-g -flto -Wl,--compress-debug-sections=zstd"),
        ("clang", "-g -fuse-ld=lld"),
        ("clang", "-gline-tables-only"),
    ],
)
def test_c(cgroups, tmp_path, cc, flags):
    binary = build(tmp_path / "inlined", "inlined.c", *flags.split(), cc=cc)
    program = launch(cgroups, "a", binary).ready()
    file = tmp_path / "p.pb.gz"
    stacks, _ = record_step(program, *EVERY_FAULT, "-o", file, cgroups.path)
    assert stacks.under(INLINED).total() == 100
    for function, word in ("poke", "writes"), ("fill", "pokes"), ("work", "fills"):
        assert cumulative(file, function, "inlined.c", word) == 100
    assert cumulative(file, "main", "inlined.c", "works") >= 100


def test_stripped_go(cgroups, tmp_path):
    command = ["go", "build", "-ldflags=-s -w", "-o", tmp_path / "burn"]
    subprocess.run([*command, PROGRAMS / "burn.go"], check=True)
    program = launch(cgroups, "a", tmp_path / "burn", "faults").ready()
    file = tmp_path / "p.pb.gz"
    stacks, _ = record_step(program, *EVERY_FAULT, "-o", file, cgroups.path)
    assert stacks.under("main.main;main.faults;main.poke").total() == 100
    assert cumulative(file, "main.poke", "burn.go", "writes") == 100
    assert cumulative(file, "main.faults", "burn.go", "pokes") == 100


@pytest.fixture
def stripped(tmp_path):
    """Its debug file is in the folder "served"."""
    build(tmp_path / "inlined", "inlined.c", "-g", "-Wl,--build-id")
    script = "mkdir served && objcopy --only-keep-debug inlined served/inlined.debug"
    subprocess.run(f"{script} && strip inlined", shell=True, cwd=tmp_path, check=True)
    return tmp_path / "inlined"


@pytest.fixture
def debuginfod(stripped, tmp_path):
    """It listens on all interfaces, so it gets a network with only a loopback."""
    script = "ip link set lo up && exec debuginfod -d :memory: -p 8002 -F served"
    server = subprocess.Popen(["unshare", "--net", "sh", "-c", script], cwd=tmp_path)
    inside = ["nsenter", "--net", "--target", str(server.pid)]
    notes = subprocess.check_output(["readelf", "-n", stripped], text=True)
    url = f"{SERVER}/buildid/{re.search(r'Build ID: (.*)', notes)[1]}/debuginfo"
    curl = [*inside, "curl", "-sf", "--noproxy", "*", "-o", "/dev/null", url]

    def has_it():
        name = Path(f"/proc/{server.pid}/comm").read_text()
        return name == "debuginfod\n" and subprocess.call(curl) == 0

    try:
        wait_for(has_it, "debuginfod")
        yield ["env", "no_proxy=*", *inside]
    finally:
        stop(server)


@pytest.mark.parametrize("way", ["option", "environment", "not at all", "dead server"])
def test_a_server_is_asked_only_if_it_is_named(cgroups, stripped, debuginfod, way):
    program = launch(cgroups, "a", stripped).ready()
    wrapper = ["env", f"DEBUGINFOD_URLS={SERVER}"] if way == "environment" else []
    options = {
        "option": ["--debuginfod", f"http://127.0.0.1:1 {SERVER}"],
        "dead server": ["--debuginfod", "http://127.0.0.1:1"],
    }.get(way, [])
    arguments = *EVERY_FAULT, *options, cgroups.path
    with Recording(*arguments, wrapper=wrapper + debuginfod) as recording:
        program.step()
        stacks = recording.finish()
    is_served = way in ("option", "environment")
    assert stacks.under(INLINED).total() == (100 if is_served else 0)
    assert stacks.under(r"inlined\+0x\w+").total() >= (0 if is_served else 100)
    assert ("install its debug symbols" in recording.messages) != is_served
    downloads = list(stripped.parent.glob("cache/*/files/*/debuginfo"))
    assert any(file.stat().st_size for file in downloads) == is_served
    assert all(file.stat().st_uid != 0 for file in downloads)
