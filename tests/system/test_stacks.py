"""Stacks are whole and named, whatever the program and wherever its files are."""

import os
import re
import shutil
import struct
import subprocess

import pytest
from harness import wait_for
from harness.profiling import PROGRAMS, Recording, build, contained, launch

pytestmark = pytest.mark.timed

MAIN = "_start;.*;main;serve"

# Above 1000 Hz only the cgroup is sampled, so that others cannot fill the rings.
OURS_ONLY = "--frequency", 1001, "--stack-bytes", 16384


@pytest.fixture(scope="module")
def burn(tmp_path_factory):
    return build(tmp_path_factory.mktemp("burn") / "burn", "burn.c")


@pytest.fixture
def profile(cgroups):
    """Records one step of a command, or of a program that has been launched."""

    def run(*command, program=None, options=(), wrapper=()):
        program = program or launch(cgroups, "a", *command).ready()
        arguments = ["--frequency", 499, *options, cgroups.path]
        with Recording(*arguments, wrapper=wrapper) as recording:
            program.step()
            stacks = recording.finish()
        run.messages = recording.messages
        return stacks

    return run


def section(file, name):
    """Where its header is in the file, and where its contents are."""
    listing = subprocess.check_output(["readelf", "-SW", file], text=True)
    row = re.search(rf"\[ *(\d+)\] {re.escape(name)} +\w+ +\w+ (\w+)", listing)
    table = int(re.search(r"starting at offset (\w+)", listing)[1], 16)
    return table + 64 * int(row[1]), int(row[2], 16)


def patch(file, offset, number):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(struct.pack("<Q", number))


@pytest.mark.parametrize(
    "flags",
    [
        "-fuse-ld=bfd -fPIE -pie",
        "-fuse-ld=bfd -no-pie",
        "-fuse-ld=lld -fPIE -pie",
        "-fuse-ld=lld -no-pie",
        "-g -fno-asynchronous-unwind-tables -fno-unwind-tables",
    ],
)
def test_prologues_epilogues_and_stubs_with_any_linker(profile, tmp_path, flags):
    program = build(tmp_path / "burn", "burn.c", *flags.split())
    stacks = profile(program, "calls", 300, options=["--frequency", 1999])
    assert stacks.share(f"{MAIN};calls") >= 0.99
    assert stacks.under("calls;save_registers") and stacks.under(".*@vdso")
    assert stacks.under(".*@plt") == stacks.under("clock_gettime@plt")


@pytest.mark.parametrize("flags", ["", "-fuse-ld=lld", "-Wl,-z,ibtplt", "-Wl,-z,now"])
def test_each_stub_of_the_plt_has_its_name(profile, burn, tmp_path, flags):
    """The function does nothing, so that its stub gets a good share."""
    body = '-DBODY="push %%rdi; call getpagesize@plt; pop %%rdi"'
    library = build(tmp_path / "lib.so", "library.c", body, *flags.split())
    stacks = profile(burn, "library", 300, library, options=["--frequency", 1999])
    assert set(stacks.under(".*@plt").leaves()) >= {"getpagesize@plt"}
    assert not stacks.under(r"lib.so(@plt|\+0x\w+)")


@pytest.mark.parametrize("body", ["", "push %rbx; sub $40,%rsp"])
@pytest.mark.parametrize("size", ["", ".size by_hand,.-by_hand"])
def test_assembly_without_rules_or_size(profile, burn, tmp_path, body, size):
    """Its caller has a frame pointer, which would lead past that caller."""
    ending = "add $40,%rsp; pop %rbx" if body else ""
    (tmp_path / "hand.s").write_text(
        f".type by_hand,@function\n.globl by_hand\nby_hand: {body}\n"
        f"1: dec %rdi; jnz 1b; {ending}\nret\n{size}\n"
        '.section .note.GNU-stack,"",@progbits\n'
    )
    flags = ["-DCALLS=by_hand", "-fno-omit-frame-pointer", tmp_path / "hand.s"]
    library = build(tmp_path / "lib.so", "library.c", *flags)
    stacks = profile(burn, "library", 200, library)
    assert stacks.share("by_hand") > 0.9
    assert stacks.under("by_hand") == stacks.under(f"{MAIN};library;in_library;by_hand")


@pytest.mark.parametrize("flags", [[], ["-static"]])
@pytest.mark.parametrize("mode", ["split", "threads"])
def test_musl_has_no_rules(profile, tmp_path, flags, mode):
    program = build(tmp_path / "burn", "burn.c", *flags, cc="musl-gcc")
    stacks = profile(program, mode, 200)
    assert stacks.share("main;serve;split|in_thread") > 0.9
    assert stacks.share(r"\[truncated\]") < 0.02


@pytest.mark.parametrize("when", ["before", "during"])
def test_code_that_has_been_moved_to_get_huge_pages(cgroups, burn, when):
    command = cgroups, "a", burn, "moved", 200
    program = launch(*command).ready() if when == "before" else None
    with Recording("--frequency", 499, cgroups.path) as recording:
        (program or launch(*command).ready()).step()
        assert recording.finish().share(f"{MAIN};moved;split;(seventy|thirty)") > 0.9


def test_symbols_in_minidebuginfo(profile, burn, tmp_path):
    script = f"objcopy --only-keep-debug {burn} mini && xz mini && "
    script += f"objcopy -S --add-section .gnu_debugdata=mini.xz {burn} burn"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    assert profile(tmp_path / "burn", "split", 200).share(f"{MAIN};split") > 0.95


@pytest.mark.parametrize("packing", ["zlib", "zstd"])
def test_rules_in_a_compressed_section(profile, tmp_path, packing):
    flags = ["-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
    flags += [f"-Wl,--compress-debug-sections={packing}"]
    program = build(tmp_path / "burn", "burn.c", *flags)
    assert profile(program, "calls", 200).share(f"{MAIN};calls") > 0.95


def test_through_a_signal_handler(profile, burn):
    stacks = profile(burn, "signal", 200)
    assert stacks.share(rf"{MAIN};interrupted;.*;\[signal\];handler") > 0.95


def test_a_deep_stack_is_whole_or_else_marked_and_counted(profile, burn):
    """It has 30 frames of 4 KiB."""
    assert profile(burn, "deep", 200).share(f"{MAIN};deep(;descend){{30}};spin") > 0.8
    stacks = profile(burn, "deep", 200, options=["--stack-bytes", 32768])
    assert stacks.share(r"burn;\[truncated\](;descend){7,8};spin") > 0.8
    assert float(re.search(r"truncated \((.*?)%", profile.messages)[1]) > 95


def test_without_bpf_perf_copies_60_kib_of_a_stack(profile, burn):
    wrapper = ["setpriv", "--bounding-set=-bpf,-sys_admin"]
    stacks = profile(burn, "deep", 200, wrapper=wrapper)
    assert stacks.share(r"burn;\[truncated\](;descend){14,15};spin") > 0.8


@pytest.mark.parametrize("late", [False, True])
def test_programs_that_live_20_ms_in_a_container(cgroups, burn, late):
    loop = "for i in $(seq 20); do echo | ./burn calls 20 >/dev/null; done"
    script = f"echo ready; read x; {loop}; echo ready; read x"
    shell = contained(cgroups, burn.parent, script)
    with Recording(*OURS_ONLY, cgroups.path) as recording:
        if late:
            with recording.paused():
                shell.step()
        else:
            shell.step()
        stacks = recording.finish()
    assert stacks.under("calls").total() > 0.7 * stacks.total()
    assert stacks.under(f"burn;{MAIN};calls") == stacks.under("calls")
    assert not stacks.under("main").under(r"burn\+0x\w+")


def test_a_deleted_binary_with_another_in_its_place(cgroups, profile, burn, tmp_path):
    copy = shutil.copy(burn, tmp_path)
    program = launch(cgroups, "a", copy, "split", 200).ready()
    os.unlink(copy)
    shutil.copy("/bin/sh", copy)
    assert profile(program=program).share(f"{MAIN};split") > 0.95


def test_a_container_on_overlayfs(cgroups, profile, tmp_path):
    (tmp_path / "image").mkdir()
    build(tmp_path / "image/burn", "burn.c", "-static")
    mount = "mount -t overlay none -o lowerdir=image,upperdir=up,workdir=work root"
    script = f"mkdir up work root && {mount} && exec chroot root /burn split 200"
    program = contained(cgroups, tmp_path, script)
    assert profile(program=program).share(f"{MAIN};split") > 0.95


def test_a_root_is_let_go_when_its_last_process_ends(cgroups, tmp_path):
    """A process that is gone when we hear of it gets the last root as a guess."""
    root = tmp_path / "root"
    root.mkdir()
    build(root / "burn", "burn.c", "-static")
    brief = shutil.copy("/bin/true", tmp_path)
    with Recording(*OURS_ONLY, cgroups.path) as recording:

        def released():
            launch(cgroups, "a", brief).communicate()
            return str(root) not in recording.descriptors()

        with recording.paused():
            program = launch(cgroups, "a", "chroot", root, "/burn", "split", 0).ready()
            launch(cgroups, "a", brief).communicate()
            launch(cgroups, "a", "sh", "-c", "exec 3<&0; read -r _ <&3 &").wait()
        wait_for(lambda: str(root) in recording.descriptors(), "its root")
        program.end()
        wait_for(released, "a release")


def test_a_library_outlives_the_first_process_that_had_it(cgroups, burn, tmp_path):
    library = build(tmp_path / "lib.so", "library.c")
    first, second = (
        launch(cgroups, "a", burn, "library", 200, library).ready() for _ in range(2)
    )
    with Recording("--frequency", 499, cgroups.path) as recording:
        first.end()
        library.unlink()
        second.step()
        stacks = recording.finish()
    assert stacks.share(f"{MAIN};library;in_library;library_spin") > 0.9


def test_libraries_that_take_turns_at_one_address(profile, burn, tmp_path):
    files = [
        build(tmp_path / f"{name}.so", "library.c", f'-DSYMBOL="{name}"')
        for name in ("one", "two")
    ]
    stacks = profile(burn, "reload", 600, *files)
    assert stacks.share(f"{MAIN};reload;visit_first;in_library;one") > 0.25
    assert stacks.share(f"{MAIN};reload;visit_second;in_library;two") > 0.25
    assert not stacks.under("visit_first;in_library;two|visit_second;in_library;one")


@pytest.mark.parametrize("place", ["build-id", "link", "checksum", "stale"])
def test_separate_debug_files_in_a_container(cgroups, profile, tmp_path, place):
    build_id = "0x" + "ab" * 20 if place in ("build-id", "link") else "none"
    build(tmp_path / "burn", "burn.c", f"-Wl,--build-id={build_id}")
    script = "objcopy --only-keep-debug burn burn.debug && strip burn && "
    if place == "build-id":
        script += "mkdir -p lib/.build-id/ab && mount --bind lib /usr/lib/debug && "
        script += f"mv burn.debug lib/.build-id/ab/{'ab' * 19}.debug && "
    else:
        script += "objcopy --add-gnu-debuglink=burn.debug burn && "
        script += "echo >>burn.debug && " if place == "stale" else ""
        script += "mkdir .debug && mv burn.debug .debug && "
    stacks = profile(program=contained(cgroups, tmp_path, script + "./burn split 200"))
    if place == "stale":
        assert not stacks.under("split") and stacks.share(r"\[truncated\]") < 0.05
        # Unnamed, a function is still one frame.
        assert stacks.leaves().most_common(1)[0][1] > 0.8 * stacks.total()
    else:
        assert stacks.share(f"{MAIN};split") > 0.95


@pytest.mark.parametrize("sampled", [False, True])
def test_a_debug_file_is_found_after_an_earlier_run_was_missed(
    cgroups, burn, tmp_path, sampled
):
    script = f"objcopy --only-keep-debug {burn} burn.debug && "
    script += f"objcopy -S --add-gnu-debuglink=burn.debug {burn} burn"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    command = cgroups, "a", tmp_path / "burn"
    with Recording(*OURS_ONLY, cgroups.path) as recording:
        with recording.paused():
            missed = launch(*command, "calls", 10).ready()
            if sampled:
                missed.step()
            missed.end()
            program = launch(*command, "split", 400).ready()
        program.step()
        assert recording.finish().share(f"{MAIN};split") > 0.9


@pytest.mark.parametrize("folder", ["/usr/lib/debug", ""])
def test_of_the_host_only_its_debug_folder_is_read(
    cgroups, profile, burn, tmp_path, folder
):
    (tmp_path / "in").mkdir()
    script = f"objcopy --only-keep-debug {burn} burn.debug && "
    script += f"objcopy -S --add-gnu-debuglink=burn.debug {burn} in/burn"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    host = tmp_path / "host"
    for name in "proc", "sys", f".{folder}/tmp":
        (host / name).mkdir(parents=True)
    shutil.copy(tmp_path / "burn.debug", host / f".{folder}/tmp")
    script = f"mount --rbind /proc {host}/proc && mount --rbind /sys {host}/sys"
    stacks = profile(
        program=contained(cgroups, tmp_path / "in", "./burn split 100"),
        options=["--host-root", host],
        wrapper=["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "-"],
    )
    assert bool(stacks.under("split")) == bool(folder)
    assert bool(stacks.under(r"burn\+0x\w+")) != bool(folder)


@pytest.fixture(scope="module")
def stripped_go(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "burn"
    command = ["go", "build", "-ldflags=-s -w -linkmode=external", "-o", program]
    subprocess.run([*command, PROGRAMS / "burn.go"], check=True)
    return program


@pytest.mark.parametrize("has_text_start", [True, False])
def test_stripped_go(cgroups, profile, stripped_go, tmp_path, has_text_start):
    file = shutil.copy(stripped_go, tmp_path / "burn")
    # Run like this, its file can be changed once the runtime has checked it.
    headers = subprocess.check_output(["readelf", "-l", file], text=True)
    loader = re.search(r"interpreter: (.*)\]", headers)[1]
    program = launch(cgroups, "a", loader, file).ready()
    if not has_text_start:  # as from Go 1.26
        patch(file, section(file, ".gopclntab")[1] + 24, 0)
    whole = "runtime.goexit;runtime.main;main.main;main.middle;main.leaf"
    assert profile(program=program).share(whole) > 0.9


@pytest.mark.parametrize("mode, inner", [("clock", r"time\.now"), ("cgo", "in_c")])
def test_go_on_the_stack_of_its_thread(profile, tmp_path, mode, inner):
    program = tmp_path / "burn"
    command = ["go", "build", "-o", program, PROGRAMS / "burn.go"]
    subprocess.run(command, env=os.environ | {"CGO_CFLAGS": "-O0"}, check=True)
    stacks = profile(program, mode).under(inner)
    assert stacks.share(f"runtime.goexit;runtime.main;main.main;main.{mode}") > 0.97


def test_go_as_a_pie_from_lld(profile, tmp_path):
    flags = "-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld"
    command = ["go", "build", "-buildmode=pie", flags, "-o", tmp_path / "burn"]
    subprocess.run([*command, PROGRAMS / "burn.go"], check=True)
    assert profile(tmp_path / "burn").share("main.main;main.middle;main.leaf") > 0.9


def test_cxx(profile, burn, tmp_path):
    library = build(tmp_path / "lib.so", "library.cc", cc="clang")
    stacks = profile(burn, "library", 200, library)
    assert stacks.share("library;shop::Cart<long>::total") > 0.9


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust(profile, burn, tmp_path, flags):
    library = tmp_path / "lib.so"
    command = ["rustc", "-O", "--crate-type=cdylib", "--crate-name=shop", *flags]
    subprocess.run([*command, "-o", library, PROGRAMS / "library.rs"], check=True)
    assert profile(burn, "library", 200, library).share("shop::cart::total") > 0.9


def test_a_name_that_refers_to_itself(profile, burn, tmp_path):
    library = build(tmp_path / "lib.so", "library.c", '-DSYMBOL="_RNvB_1a"')
    assert profile(burn, "library", 200, library).share("in_library;_RNvB_1a") > 0.9


def test_a_rule_for_a_huge_register_costs_no_memory(cgroups, burn, tmp_path):
    body = '-DBODY=".cfi_undefined 20000000; nop"'
    library = build(tmp_path / "lib.so", "library.c", body)
    program = launch(cgroups, "a", burn, "library", 100, library).ready()
    with Recording(*OURS_ONLY, cgroups.path) as recording:
        with recording.paused():
            program.step()
        recording.wait_until_idle()
        assert recording.peak_megabytes() < 100
        assert recording.finish().share("library_spin") > 0.9
    assert "no room for the tables of files such as lib.so" in recording.messages


def test_a_jit_in_nested_pid_namespaces(cgroups, profile, burn):
    script = "exec ./burn jit 200 /tmp/perf-1.map"
    stacks = profile(program=contained(cgroups, burn.parent, script, depth=2))
    assert stacks.share(rf"{MAIN};jit;JS:\*hot app.js:1") > 0.9


@pytest.mark.parametrize(
    "before, argument",
    [
        ("mkfifo perf-1.map", ""),
        ("ln -s /dev/zero perf-1.map", ""),
        ("truncate -s 1T perf-1.map", ""),
        ("touch perf-1.map && chown nobody perf-1.map", "perf-1.map"),
    ],
)
def test_a_bad_perf_map_costs_only_its_names(cgroups, profile, burn, before, argument):
    script = f"chmod 755 . && {before} && exec ./burn jit 200 {argument}"
    stacks = profile(program=contained(cgroups, burn.parent, script))
    assert stacks.share(rf"{MAIN};jit;\[jit\]") > 0.9


@pytest.mark.parametrize("read_before", [False, True])
def test_a_library_is_truncated_meanwhile(cgroups, burn, tmp_path, read_before):
    library = build(tmp_path / "lib.so", "library.c")
    victim = launch(cgroups, "a", burn, "library", 200, library).ready()
    other = launch(cgroups, "a", burn, "split", 200).ready()
    with Recording(*OURS_ONLY, cgroups.path) as recording:
        if read_before:
            victim.step()
            other.step()
        with recording.paused():
            victim.step()
            os.truncate(library, 100)
        other.step()
        stacks = recording.finish()
    assert stacks.share(f"{MAIN};split") > 0.35
    assert stacks.share(r"lib.so\+0x\w+|library_spin") > 0.35
    assert read_before or "lib.so had gone or changed" in recording.messages


@pytest.mark.slow
def test_half_a_million_functions(cgroups, burn, tmp_path):
    source = tmp_path / "many.s"
    function = ".type f{0},%function\nf{0}:ret\n.size f{0},1\n"
    source.write_text("".join(map(function.format, range(500_000))))
    library = build(tmp_path / "lib.so", "library.c", source, "-fuse-ld=lld")
    program = launch(cgroups, "a", burn, "library", 1000, library).ready()
    with Recording(cgroups.path) as recording:
        program.step()
        assert recording.peak_megabytes() < 100
        stacks = recording.finish()
    assert stacks.share(f"{MAIN};library;in_library;library_spin") > 0.9


@pytest.mark.parametrize("name", [".symtab", ".eh_frame", ".shstrtab"])
def test_a_huge_table_costs_only_names(cgroups, burn, tmp_path, name):
    library = build(tmp_path / "lib.so", "library.c")
    patch(library, section(library, name)[0] + 32, 24 << 30)
    os.truncate(library, 25 << 30)
    programs = [
        launch(cgroups, "a", burn, *mode).ready()
        for mode in (["library", 200, library], ["split", 200])
    ]
    with Recording("--frequency", 499, cgroups.path) as recording:
        for program in programs:
            program.step()
        assert recording.peak_megabytes() < 100
        stacks = recording.finish()
    assert stacks.share(f"{MAIN};split") > 0.35
    assert stacks.share(r"lib.so\+0x\w+|library_spin") > 0.35
    assert re.search("some names are missing.*lib.so", recording.messages)


def test_a_kernel_that_hides_its_addresses(profile, burn, tmp_path):
    zeros = tmp_path / "kallsyms"
    zeros.write_text("0000000000000000 T _stext\n0000000000000000 T vfs_read\n")
    script = f'mount --bind {zeros} /proc/kallsyms && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", script, "-"]
    stacks = profile(burn, "kernel", 200, wrapper=wrapper)
    assert stacks.share(rf"{MAIN};read_zeros;\w*read;\[kernel\]$") > 0.8
    assert "kernel frames have no names" in profile.messages
