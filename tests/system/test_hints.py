"""A poor profile says why it is poor, and what to do."""

import pytest
from harness import BUILD
from harness.profiling import EVERY_FAULT, Recording, build, launch, record_step

pytestmark = pytest.mark.timed

SPIN_JS = """
function spin(n = 0) { for (let i = 0; i < 3e8; i++) n = (n * 31 + i) | 0; return n; }
console.log("ready");
process.stdin.on("data", () => { globalThis.n = spin(); console.log("ready"); });
"""
SPIN_PERL = "$| = 1; do { $n++ for 1 .. 1e7; print qq(ready\\n) } while <STDIN>"


@pytest.fixture
def hints(cgroups):
    def of(*command, options=(), **more):
        program = launch(cgroups, "a", *command, **more).ready()
        return record_step(program, *options, cgroups.path)[1]

    return of


@pytest.fixture(scope="module")
def burn(tmp_path_factory):
    return build(tmp_path_factory.mktemp("burn") / "burn", "burn.c")


def test_a_good_profile_gets_none(hints, burn):
    assert len(hints(burn, "split", 300).splitlines()) == 1


def test_node_is_told_its_flag(hints):
    assert "Node.js names its code if you start it with --perf-basic-prof" in hints(
        "node", "-e", SPIN_JS
    )


def test_an_unknown_jit(hints, burn):
    assert "have its runtime write /tmp/perf-PID.map" in hints(burn, "jit", 300)


def test_an_interpreter_that_cannot_be_read(hints):
    assert "cannot read Perl's subroutines" in hints("perl", "-e", SPIN_PERL)


def test_a_stripped_program_is_told_its_debug_package(hints):
    script = "while echo ready && read x; do seq 3000000 | gzip -9 >/dev/null; done"
    assert "which are in the package gzip-dbgsym" in hints("sh", "-c", script)


def test_truncated_stacks(hints, burn):
    messages = hints(burn, "deep", 300, options=["--stack-bytes", 8192])
    assert "they are deeper than --stack-bytes" in messages


def test_page_faults_point_to_allocs(hints, burn):
    assert "--type allocs shows a leak" in hints(
        burn, "faults", 100, options=EVERY_FAULT
    )


def test_a_program_that_waits_is_told_of_offcpu(cgroups, tmp_path):
    program = launch(cgroups, "a", BUILD / "tests/programs/waits", "split", 1500)
    with Recording(cgroups.path) as recording:
        program.ready().answer()
        recording.finish()
    assert "--type offcpu shows where" in recording.messages
