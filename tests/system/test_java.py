"""Whole Java stacks, from a JVM that was started with no flag for them."""

import os
import shutil

import pytest
from harness import wait_for
from harness.profiling import (
    EVERY_FAULT,
    Recording,
    contained,
    go_pprof,
    launch,
    line_of,
    record_step,
)
from harness.runtimes import (
    DEBIAN_JAVA,
    JAVAS,
    and_debians,
    compile_java,
    from_conda,
)
from harness.steal import undisturbed

MAIN = "start_thread;.*;JavaMain;.*;call_stub;shop.Burn.main"
THROUGH_LAMBDA = r"shop\.Burn\$\$Lambda[^;]*\.accept"

# Each makes one kind of frame certain. -Xbatch waits for the compiler.
TIERS = {
    "interpreted": ["-Xint"],
    "c1": ["-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:CompileThresholdScaling=0.1"],
    "c2": ["-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=100"],
}


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return compile_java(tmp_path_factory.mktemp("classes"))


@pytest.fixture(params=and_debians(JAVAS))
def java(request):
    name = request.param
    return DEBIAN_JAVA if name == "debian" else from_conda(name, "java")


@pytest.fixture
def burn(cgroups, java, classes):
    def start(mode, amount, *flags):
        command = [java, *flags, "-cp", classes, "shop.Burn", mode, amount]
        return launch(cgroups, "a", *command).ready()

    return start


@pytest.mark.parametrize("tier", TIERS)
def test_a_split_of_page_faults_with_its_lines(cgroups, burn, tier, tmp_path):
    """The heap is touched beforehand, so that nearly all faults are ours."""
    program = burn("faults", 300, "-Xmx16m", "-XX:+AlwaysPreTouch", *TIERS[tier])
    for _ in range(100):
        program.step()
    file = tmp_path / "p.pb.gz"
    stacks, _ = record_step(program, *EVERY_FAULT, "-o", file, cgroups.path)
    ours = stacks.under("shop.Burn.touch")
    assert ours.total() >= 300
    assert ours.share(f"{MAIN};shop.Burn.split") >= 0.98
    for name, share in ("seventy", 0.7), ("thirty", 0.3):
        frames = f"shop.Burn.{name};{THROUGH_LAMBDA};shop.Burn.touch"
        assert ours.share(frames) == pytest.approx(share, abs=0.03)

    listing = go_pprof("-top", "-lines", "-cum", file)
    for name, word in ("seventy", "most"), ("thirty", "some"):
        assert f"Burn.{name} shop/Burn.java:{line_of('Burn.java', word)}" in listing
    assert ("(inline)" in listing) == (tier != "interpreted")


@pytest.mark.timed
def test_a_split_of_time(cgroups, burn):
    program = burn("split", 2000)
    program.step()
    with undisturbed():
        stacks, _ = record_step(program, "--frequency", 499, cgroups.path)
    for name, share in ("seventy", 0.7), ("thirty", 0.3):
        frames = f"{MAIN};shop.Burn.split;shop.Burn.{name};.*;shop.Burn.spin"
        assert stacks.share(frames) == pytest.approx(share, abs=0.03)
    assert stacks.share(r"\[(truncated|jit|java)\]") <= 0.02


@pytest.mark.timed
@pytest.mark.parametrize("flags", [[], ["-Xint"], ["-XX:+UseSerialGC"]], ids=str)
def test_prologues_epilogues_and_collectors(cgroups, burn, flags):
    program = burn("calls", 1500, *flags)
    stacks, _ = record_step(program, "--frequency", 999, cgroups.path)
    assert stacks.share(r"\[(truncated|jit|java)\]") <= 0.02
    ours = stacks.under("shop.Burn.calls")
    whole_or_marked = rf"{MAIN};shop.Burn.calls|\[truncated\]"
    assert ours.under(whole_or_marked) == ours


def test_in_a_container(cgroups, java, classes):
    program = contained(cgroups, classes, f"exec {java} -Xint shop.Burn faults 100")
    stacks, _ = record_step(program, *EVERY_FAULT, cgroups.path)
    assert stacks.under(f"{MAIN};.*;shop.Burn.touch").total() >= 100


@pytest.mark.timed
def test_what_its_threads_wait_for(cgroups, burn):
    program = burn("blocked", 0)

    def waits():
        with Recording("--type", "offcpu", cgroups.path) as recording:
            recording.wait_until_idle()
            stacks = recording.finish()
        return stacks.under("shop.Burn.waitForLock") and stacks

    stacks = wait_for(waits, "its threads")
    for kind, method in (
        ("sleep", "shop.Burn.nap"),
        ("lock", "shop.Burn.waitForLock"),
        ("lock", "shop.Burn.waitForMonitor"),
        ("idle", ".*ThreadPoolExecutor.getTask"),
    ):
        assert stacks.under(method).share(rf"\[{kind}\]") > 0.9
    # The JVM's own threads are idle too.
    assert stacks.under(r"\[(lock|sleep)\]").share("shop.Burn..*") > 0.9
    program.end()


def test_an_unknown_version_gives_native_frames_and_a_note(cgroups, classes, tmp_path):
    """Its table lacks the field with the version here."""
    home = DEBIAN_JAVA.resolve().parents[1]
    shutil.copytree(home, tmp_path / "jdk", symlinks=True, copy_function=os.symlink)
    for name in "bin/java", "lib/libjli.so", "lib/server/libjvm.so":
        contents = (home / name).read_bytes()
        file = tmp_path / "jdk" / name
        file.unlink()
        file.write_bytes(contents.replace(b"_vm_major_version", b"_vm_other_version"))
        file.chmod(0o755)
    command = [tmp_path / "jdk/bin/java", "-cp", classes, "shop.Burn", "faults", 100]
    program = launch(cgroups, "a", *command).ready()
    stacks, messages = record_step(program, *EVERY_FAULT, cgroups.path)
    assert stacks.under(r"\[jit\]").total() >= 100
    assert not stacks.under("shop.*")
    assert "Java's methods are missing: cgperf does not know this version" in messages
