"""Profiles that other tools wrote, given to `analyze` and `compare`."""

import gzip
import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness.runs import MIB, TICK, need, pprof, profile, report, work

FOLDED = b"main;parse 30\nmain;render 12\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cpu_of(*files):
    return report("analyze", *files)["sources"][0]["cpu"]


def flat(*files):
    return {f["name"]: f["flat"] for f in cpu_of(*files)["functions"] if f["flat"]}


def convert(name):
    """Runs the command that the refusal gives."""
    message = profile("analyze", name, status=1).stderr
    command = re.search(r"(?:convert|split) it: (.*)", message)[1]
    subprocess.run(command.replace("FILE", name), shell=True, check=True)


def test_plain_files():
    Path("a.pprof").write_bytes(gzip.decompress(work(a=100)))
    Path("b.pb.gz").write_bytes(work(2, a=200, b=200))
    Path("c.folded").write_bytes(b"\xef\xbb\xbfmain;a 3 \r\nmain;b 4")

    (source,) = report("analyze", "a.pprof", "b.pb.gz")["sources"]
    assert source["cpu"]["total"] == 500 * TICK
    for name in "c.folded", shutil.copy("c.folded", "C.FOLDED"):
        assert report("analyze", name)["sources"][0]["cpu"]["total"] == 7
    result = profile("compare", "--fail-over", "5%", "a.pprof", "b.pb.gz", status=3)
    assert "`b` went from 0 to 2 s" in result.stdout
    assert Path("profiles/b.pb.gz-compare-a.pprof.html").exists()
    assert (
        "same label and type"
        in profile("compare", "a.pprof", "c.folded", status=1).stderr
    )
    assert "no such file" in profile("analyze", "d.pb.gz", status=1).stderr


@pytest.mark.parametrize("name", ["stacks", "out.txt", "a.collapsed", "a.pb.gz"])
def test_the_contents_say_what_a_file_is(name):
    for data in FOLDED, gzip.compress(FOLDED), FOLDED.replace(b"\n", b"\r\n"):
        Path(name).write_bytes(data)
        assert flat(name) == {"parse": 30, "render": 12}
    Path("a.folded").write_bytes(work(a=1))
    assert flat("a.folded") == {"a": TICK}


def test_counts_may_be_fractions():
    Path("a").write_text("main;a 100\nmain;b 0.25\nmain;c 1.5e2\nmain;d 2e-05\n")
    Path("b").write_text("main;a 300\nmain;c 150\n")
    assert flat("a") == {"a": 100, "b": 0.25, "c": 150, "d": 2e-05}
    assert flat("b", "a")["b"] == 0.25
    assert "250, 100.00%" in Path("profiles/a-report.html").read_text()
    line = profile("compare", "--fail-over", 5, "a", "b", status=3).stdout
    assert "`a`, called from `main`, went from 100 to 300" in line


@pytest.mark.parametrize(
    "weigh",
    [
        lambda count, _: count,
        lambda count, _: count * 10101010,
        lambda count, _: count * 10,
        lambda count, _: round(count * 10.101, 3),
        lambda count, chance: round(count * chance.uniform(2.9e7, 3.1e7)),
    ],
)
def test_weights_are_not_taken_for_numbers_of_samples(weigh):
    chance = random.Random(0)
    for name, parse in ("a", 70), ("like", 80), ("worse", 210):
        counts = {"parse": parse, "render": 81} | {f"f{n}": 1 for n in range(12)}
        lines = (f"main;{f} {weigh(count, chance)}\n" for f, count in counts.items())
        Path(name).write_text("".join(lines))
    assert cpu_of("a")["samples"] == pytest.approx(163, rel=0.07)
    profile("compare", "--fail-over", 5, "a", "like")
    profile("compare", "--fail-over", 5, "a", "worse", status=3)


@pytest.mark.parametrize(
    ("counts", "samples"),
    [
        ([1010000, 970000, 520000], 250),
        ([9000, 1000], 10000),
        (range(10000, 10100), 1004950),
        ([*range(1000, 1100), 0.5], 104950.5),
    ],
)
def test_large_counts_are_weights_only_with_good_reason(counts, samples):
    Path("a").write_text("# total 5\n" + "".join(f"f{n} {n}\n" for n in counts))
    analysis = report("analyze", "a")
    assert analysis["sources"][0]["cpu"]["samples"] == samples
    assert bool(analysis["warnings"]) == (samples != sum(counts))


def test_a_file_with_two_counts_is_refused_and_can_be_split():
    Path("diff").write_text("main 274 280\nmain;operator new 30 50\n")
    assert "two counts on each line" in profile("analyze", "diff", status=1).stderr
    convert("diff")
    assert flat("a.folded") == {"main": 274, "operator new": 30}
    assert flat("b.folded") == {"main": 280, "operator new": 50}

    Path("threads").write_text("Thread 1 5\nThread 1;main 7\n")
    assert flat("threads") == {"Thread 1": 5, "main": 7}


@pytest.mark.parametrize(
    ("unit", "factor"), [("microseconds", 1e3), ("ms", 1e6), ("Seconds", 1e9)]
)
def test_time_in_any_unit_is_time(unit, factor):
    Path("a").write_bytes(pprof({("main",): 3}, unit=unit))
    cpu = cpu_of("a")
    assert (cpu["unit"], cpu["total"]) == ("nanoseconds", 3 * TICK * factor)


def test_two_hundred_thousand_functions():
    Path("a").write_text("".join(f"m;f{n} {n % 9 + 1}\n" for n in range(200_000)))
    assert len(cpu_of("a")["functions"]) == 200_001
    result = profile("compare", "--fail-over", 5, "a", "a")
    assert "profile full" not in result.stdout


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"PERFILE2" + bytes(99), "perf.data; convert it: perf script"),
        (b"app 7 1.5: 9 cpu-clock: \n\t1f main (/a)\n", "stackcollapse-perf.pl"),
        (b"FLR\0\0\2\0\1", "jfrconv"),
        (b"# callgrind format\nversion: 1\nevents: Ir\n", "Callgrind"),
        (b'<?xml version="1.0"?>\n<svg>', "a flame graph"),
        (gzip.compress(b'{"meta": {}}'), "this is JSON"),
        (b"\x28\xb5\x2f\xfd\0", "unzstd"),
        (b"Dear reader,\n", "line 1: expected frames, a space and a count"),
        (b" \n# only a note\n", "empty"),
    ],
)
def test_a_format_that_we_do_not_read_is_named(data, words):
    Path("a").write_bytes(data)
    assert words in profile("analyze", "a", status=1).stderr


def test_a_large_perf_data_is_named_too():
    Path("a").write_bytes(b"PERFILE2")
    os.truncate("a", 65 * MIB)
    assert "perf script" in profile("analyze", "a", status=1).stderr


def frame(name):
    return {"functionName": name}


SPEEDSCOPE = {
    "$schema": "https://www.speedscope.app/file-format-schema.json",
    "shared": {"frames": [{"name": "main"}, {"name": "parse"}]},
    "profiles": [{"samples": [[0, 1], [0], [0, 1]], "weights": [1, 1, 1]}],
}
CPUPROFILE = {
    "nodes": [
        {"id": 1, "callFrame": frame("main"), "children": [2]},
        {"id": 2, "callFrame": frame("parse")},
    ],
    "samples": [2, 1, 2],
}


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(SPEEDSCOPE).encode(),
        json.dumps(CPUPROFILE).encode(),
        "main;parse 2\r\nmain 1\r\n".encode("utf-16"),
    ],
)
def test_the_command_that_we_give_converts_the_file(data):
    need("jq")
    Path("a").write_bytes(data)
    convert("a")
    assert flat("a.folded") == {"parse": 2, "main": 1}
    assert cpu_of("a.folded")["functions"][1] == {"name": "main", "flat": 1, "cum": 3}
