"""What `cgperf profile compare` says of stored runs, and how it exits."""

import gzip
import re

import pytest
from harness.runs import MIB, STORED_RUN, make_run, memory, pprof, profile, report, work

VM = {"host": {"may_be_vm": True, "busy": 0, "stolen": 0}}
METAL = {"host": {"may_be_vm": False, "busy": 0, "stolen": 0}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counted(seconds, cpu, **sums):
    """The counters of a whole run, from its CPU seconds and other sums."""
    names = {"waited": "sched-waiting_others", "instructions": "core-instructions"}
    rates = {names[name]: value / seconds for name, value in sums.items()}
    return [{"at": seconds, "seconds": seconds, "os-cpus": cpu / seconds, **rates}]


def command_run(name, seconds, samples, status=0, machine=METAL, **sums):
    """A command that was its own source. Its counter agrees with its samples."""
    command = {"is_source": True, "status": status, "seconds": seconds}
    make_run(
        name,
        [work(seconds, **samples)],
        seconds=seconds,
        counters=counted(seconds, sum(samples.values()) / 100, **sums),
        run={"command": command, **machine},
    )


def gate(*arguments, status):
    """Gives the report's first line."""
    result = profile("compare", "--fail-over", 5, *arguments, status=status)
    return result.stdout.splitlines()[0]


@pytest.mark.parametrize(
    ("before", "after", "options", "status"),
    [
        ([work(a=900)], [work(a=900)] * 3, [], 0),
        ([work(a=900)], [work(a=900)] * 3, ["--fixed-work"], 3),
        ([work(a=900)] * 3, [work(a=1200)], [], 3),
        ([work(a=1200)], [work(a=900)], [], 0),
        ([work(a=10)], [work(a=20)], [], 1),  # too few samples
        ([work()], [work()], [], 1),
        ([work(a=150)], [work(a=170)], [], 0),  # noise
        ([work(a=150)], [work(a=195)], [], 1),  # perhaps noise
        ([work(10)], [work(600, a=30)], [], 1),  # likely to be missed in 10 s
        ([work(10)], [work(10, a=30)], [], 3),
        ([work(a=9000, b=100)], [work(a=9000, b=900)], [], 0),  # 9% of the total
        ([work(a=9000, b=100)], [work(a=8000, b=1100)], [], 3),
    ],
)
def test_what_counts_as_a_regression(before, after, options, status):
    make_run("a", before)
    make_run("b", after, label="renamed")
    result = report("compare", "--fail-over", 10, *options, "a", "b", status=status)
    assert (result["regressed"], result["incomplete"]) == (status == 3, status == 1)
    profile("compare", "a", "b")


def test_an_endpoints_dropped_window_is_no_regression_of_fixed_work():
    for name, windows in [("a", [900] * 2), ("b", [900] * 3), ("c", [1200] * 3)]:
        make_run(name, [work(a=count) for count in windows], origin="http://h")
    options = ["--fixed-work", "--fail-over", 10]
    result = profile("compare", *options, "a", "b")
    assert "the total of `s` in `a` covers only 2.0 s of 3.0 s" in result.stdout
    assert "in `b` covers" not in result.stdout
    profile("compare", *options, "a", "c", status=3)


@pytest.mark.parametrize("first", [1, 60])
def test_time_before_or_after_a_source_ran_excuses_nothing(first):
    for name, count in ("a", 900), ("b", 1200):
        windows = [work(a=count)] * 10
        make_run(name, windows, first=first, seconds=70, origin="http://h")
    result = profile("compare", "--fixed-work", "--fail-over", 10, "a", "b", status=3)
    assert "covers only 10.0 s of 11.0 s" in result.stdout


def test_a_refused_file_excuses_only_its_own_window():
    make_run("a", [work(a=900)] * 9 + [b"corrupt"], [b"corrupt"] * 9, seconds=70)
    for name, count, status in ("like", 900, 1), ("worse", 1100, 3):
        make_run(name, [work(a=count)] * 10, seconds=70)
        profile("compare", "--fixed-work", "--fail-over", 5, "a", name, status=status)


def test_a_peak_that_came_after_the_last_snapshot_is_no_regression():
    options = ["--fixed-work", "--fail-over", 5]
    for name, sizes in ("a", (10, 20)), ("like", (10, 20, 30)), ("worse", (25, 50)):
        heap = [memory(cache=size) for size in sizes]
        make_run(name, heap=heap, first=1, seconds=2.9)
    result = profile("compare", *options, "a", "like")
    assert "`s` in `a` may have grown by 18 MiB" in result.stdout
    profile("compare", *options, "a", "worse", status=3)

    for name, size in ("flat", 20), ("higher", 23):
        make_run(name, heap=[memory(cache=size)] * 2, first=1, seconds=2.9)
    profile("compare", *options, "flat", "higher", status=3)


@pytest.mark.parametrize(
    ("before", "after"),
    [([100], [300]), ([500, 1000, 100, 300], [500, 1300, 100, 300])],
)
def test_growth_that_was_not_seen_excuses_only_so_much(before, after):
    for name, sizes in ("a", before), ("b", after):
        heap = [memory(cache=size) for size in sizes]
        folder = make_run(name, heap=heap, seconds=len(sizes))
        (folder / "heap-000000000.pb.gz").rename(folder / "heap-000000005.pb.gz")
    profile("compare", "--fixed-work", "--fail-over", 5, "a", "b", status=3)


def test_an_endpoints_refused_window_counts_once():
    windows = [work(a=900)] * 10
    make_run("b", windows, seconds=70, origin="http://h")
    windows[3:6] = [b"corrupt"] * 3
    make_run("a", windows, seconds=70, origin="http://h")
    assert "only 7.0 s of 11.0 s" in profile("compare", "--fixed-work", "a", "b").stdout


def test_lost_samples_are_neither_a_regression_nor_a_pass():
    make_run("a", [work(a=6000)], lost_samples=3000)
    for name, count, status in ("like", 9000, 1), ("worse", 10000, 3):
        make_run(name, [work(a=count)])
        profile("compare", "--fail-over", 5, "a", name, status=status)


def test_a_full_profile_blurs_its_functions_and_not_its_total():
    make_run("whole", [work(a=9000)])
    for name, count in ("full", 4000), ("worse", 5000):
        make_run(name, [pprof({("main", "a"): 5000, ("[profile full]",): count})])
    profile("compare", "--fail-over", 5, "whole", "full")
    profile("compare", "--fail-over", 5, "full", "whole")
    profile("compare", "--fail-over", 5, "whole", "worse", status=3)


def test_memory_is_compared_over_the_length_of_the_shorter_run():
    growing = [memory(leak=size) for size in (10, 20, 30, 40)]
    make_run("short", heap=growing[:2])
    make_run("long", heap=growing)
    make_run("worse", heap=growing[::2])
    profile("compare", "--fail-over", 10, "short", "long")
    result = profile("compare", "--fail-over", 10, "long", "worse", status=3)
    assert "`leak` went from 20 MiB to 30 MiB" in result.stdout


def test_counters_are_compared_and_missing_profiles_do_not_pass():
    def counters(*rows):
        return [
            {"at": at, "seconds": 1, "core-instructions": count, "core-cpi": cpi}
            for at, (count, cpi) in enumerate(rows, 1)
        ]

    make_run("a", [work(a=9)], [memory(a=1)], counters=counters((300, 1), (100, 5)))
    make_run("b", [work(a=9)], counters=counters((100, 3)))
    result = profile("compare", "--fail-over", 10, "a", "b", status=1)
    assert "heap profiles of `s` in `a` have nothing to be compared" in result.stdout
    assert re.search(r" 2 \| +3 \| +\+50.0% \| `Cycles per instruction`", result.stdout)


def test_a_command_did_fixed_work_unless_we_are_told_otherwise():
    command_run("a", 3, {"parse": 300})
    command_run("b", 6, {"parse": 600})
    assert "`parse`, called from `main`, went from 3 s to 6 s" in gate(
        "a", "b", status=3
    )
    assert gate("--steady-load", "a", "b", status=0).startswith("# Passed")
    gate("--work", "1000,2000", "a", "b", status=0)
    assert "from 1.5 s to 6 s" in gate("--work", "2e3,1000", "a", "b", status=3)


def test_the_released_version_marked_a_command_by_its_cgroup():
    for name, seconds in ("a", 3), ("b", 6):
        windows = [work(seconds, a=100 * seconds)]
        make_run(
            name, windows, seconds=seconds, label="command", origin="/cgperf-run-7"
        )
    gate("a", "b", status=3)


def test_under_a_load_test_of_fixed_length_only_the_cost_of_a_request_counts():
    for name, samples in ("a", 800), ("half", 400), ("worse", 600):
        make_run(name, [work(10, a=samples)], seconds=10)
    gate("--work", "1000,500", "a", "half", status=0)
    gate("--work", "1000,500", "a", "worse", status=3)
    gate("a", "worse", status=0)


def test_memory_is_compared_after_the_same_work():
    growing = [memory(cache=size) for size in (10, 20, 30, 40, 50)]
    make_run("a", heap=growing[:3] + growing[2:3] * 2)
    make_run("b", heap=growing)
    gate("--work", "1,2", "a", "b", status=0)
    gate("--work", "2,2", "a", "b", status=3)


@pytest.mark.parametrize(
    ("waits", "busy", "status"),
    [
        ({"waited": 0}, 3, 3),
        ({"waited": 15}, 36, 0),
        ({"waited": 3}, 36, 3),
        ({}, 3, 3),
        ({}, 36, 1),  # the waits were not measured, and others ran
    ],
)
def test_wall_time_counts_unless_it_was_spent_waiting_for_a_cpu(waits, busy, status):
    command_run("a", 3, {"a": 300}, waited=0)
    host = {"host": METAL["host"] | {"busy": busy}}
    command_run("b", 18, {"a": 300}, machine=host, **waits)
    line = gate("a", "b", status=status)
    assert ("the wall time went from 3 s to 18 s" in line) == (status != 0)


@pytest.mark.parametrize(
    ("before", "after", "status", "words"),
    [
        (0, 139, 1, "the command of `b` died of SIGSEGV"),
        (139, 0, 1, "the command of `a` died of SIGSEGV"),
        (137, 137, 1, "died of SIGKILL"),
        (0, 1, 1, "the command of `b` exited with 1, unlike that of `a`"),
        (2, 0, 1, "the command of `a` exited with 2"),
        (124, 124, 3, "Failed"),  # as under timeout(1)
    ],
)
def test_a_command_that_failed_gets_no_verdict(before, after, status, words):
    command_run("a", 3, {"a": 300}, before)
    command_run("b", 6, {"a": 600}, after)
    assert words in gate("a", "b", status=status)
    result = report("compare", "--fail-over", 5, "a", "b", status=status)
    assert (result["regressed"], result["incomplete"]) == (status == 3, status == 1)
    assert result["sources"][0]["cpu"]["total"]["regressed"] == (status == 3)


@pytest.mark.parametrize(
    ("damage", "words", "status_of_two"),
    [
        ({"run": {"finished": False}}, "was cut short", 1),
        ({"failures": 1, "problem": "No space left"}, "No space left", 1),
        ({"run": {"command": {"is_source": True}}}, "before its command had ended", 1),
        ({"run": {"command": {"status": 1, "seconds": 3}}}, "exited with 1", 1),
        ({"lost_samples": 100}, "lost 100 samples", 1),
        ({"ended": 2.5}, "ended earlier in `bad`", 0),
        ({"restarts": 1}, "was restarted more often in `bad`", 0),
        (
            {"run": {"command": {"is_source": True, "status": 0, "seconds": 9}}},
            "stopped collecting after 3.0 s",
            1,
        ),
    ],
)
def test_no_damaged_run_passes(damage, words, status_of_two):
    make_run("whole", [work(a=900)])
    make_run("bad", [work(a=900)], **damage)
    assert words in gate("whole", "bad", status=1)
    assert words in gate("bad", "whole", status=1)
    assert "Warning" in profile("analyze", "bad").stdout
    gate("bad", "bad", status=status_of_two)


@pytest.mark.parametrize(
    ("before", "after"),
    [({"ended": 2.9}, {"ended": 1}), ({"restarts": 1}, {"restarts": 40})],
)
def test_damage_on_both_sides_must_be_alike(before, after):
    make_run("a", [work(a=900)], **before)
    make_run("b", [work(a=900)], **after)
    assert "in `b` than in `a`" in gate("a", "b", status=1)


@pytest.mark.parametrize(("second", "failures"), [([b"corrupt"], 0), ([], 1)])
def test_a_missing_phase_is_no_regression_of_the_other(second, failures):
    rows = counted(2, 20)
    make_run("a", [work(load=1000), work(solve=1000)], counters=rows)
    make_run("b", [work(load=1000), *second], counters=rows, failures=failures)
    gate("--fixed-work", "a", "b", status=1)
    gate("--fixed-work", "b", "a", status=1)


def test_profiles_that_have_gone_missing_do_not_pass():
    make_run("without", heap=[memory(a=9)])
    make_run("with", [work(a=900)], [memory(a=9)])
    assert "nothing to be compared with" in gate("without", "with", status=1)

    make_run("a", [work(a=900)] * 10, seconds=10, origin="http://h")
    folder = make_run("b", [work(a=1800)] * 10, seconds=10, origin="http://h")
    for path in sorted(folder.iterdir())[2:7]:
        path.unlink()
    assert "covers only 5.0 s" in gate("--fixed-work", "a", "b", status=1)


def test_the_waits_of_many_threads_and_cpus_do_not_hide_a_sleep():
    host = {"host": {"may_be_vm": False, "busy": 1000, "stolen": 20}}
    command_run("a", 2, {"a": 200}, machine=host, waited=30)
    command_run("sleeps", 6, {"a": 200}, machine=host, waited=32)
    command_run("waits", 6, {"a": 200}, machine=host, waited=94)
    assert "the wall time went" in gate("a", "sleeps", status=3)
    gate("a", "waits", status=0)


def test_the_first_line_has_the_largest_regression():
    command_run("a", 100, {"hot": 9000})
    command_run("hot", 190, {"hot": 18000, "log": 600})
    command_run("sleeps", 600, {"hot": 9000, "log": 800})
    assert gate("a", "hot", status=3).startswith("# Failed: `hot`")
    assert gate("a", "sleeps", status=3).startswith("# Failed: the wall time")


@pytest.mark.parametrize("grown", [{"a": 4000, "b": 4000}, {"a": 3250}])
def test_on_a_vm_functions_that_grew_beside_unchanged_ones_do_not_pass(grown):
    equal = dict.fromkeys("abcd", 2500)
    command_run("a", 100, equal, machine=VM)
    command_run("b", 100, equal | grown, machine=VM)
    assert gate("a", "b", status=1).startswith("# Incomplete: `a` went from 25 s")


def test_a_run_without_profiles_is_incomplete_in_json_too():
    make_run("a", [work(a=900)])
    make_run("empty")
    assert report("compare", "a", "empty", status=1)["incomplete"]


def test_counters_give_the_totals_and_lost_samples_excuse_nothing():
    make_run("a", [work(3, a=100, b=100)], counters=counted(3, 2), lost_samples=9000)
    make_run("b", [work(3, a=50, b=50)], counters=counted(3, 2.8))
    cpu = report("compare", "--fail-over", 5, "a", "b", status=3)["sources"][0]["cpu"]
    assert (cpu["total"]["before"], cpu["total"]["after"]) == (2e9, 2.8e9)
    assert [each["flat"]["after"] for each in cpu["functions"]] == [1.4e9, 1.4e9, 0]


def test_counters_with_a_gap_are_not_taken_for_the_total():
    make_run("a", [work(3, a=300)], counters=counted(1, 1))
    make_run("b", [work(3, a=300)], counters=counted(3, 3))
    options = "--fixed-work", "--fail-over", 5
    assert not report("compare", *options, "a", "b")["sources"][0]["cpu"]["counted"]


def many(each, **others):
    return {f"f{n}": each for n in range(10)} | others


@pytest.mark.parametrize(
    ("machine", "samples", "status", "words"),
    [
        (METAL, many(1040), 0, "Passed"),
        (METAL, many(1080), 1, "may be noise or a regression"),
        (METAL, many(1200), 3, "spread over many functions"),
        (VM, many(1200), 0, "(+20.0%), with noise of ±64%"),
        (VM, many(1400), 1, "may be noise or a regression"),
        (VM, many(2000), 3, "spread over many functions"),
        (VM, many(1000, f3=3000), 3, "`f3`, called from `main`, went"),
        (VM, many(1300, f3=3900), 3, "`f3`, called from `main`, went"),
        (VM, many(800, f3=2400), 3, "`f3`, called from `main`, went"),
    ],
)
def test_a_shared_machine_slows_all_functions_together(machine, samples, status, words):
    command_run("a", 100, many(1000), machine=machine)
    command_run("b", 100, samples, machine=machine)
    assert words in gate("a", "b", status=status)


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ((1000, 1010, 990), (1000, 1005, 1015), 0),
        ((1000, 1010, 990), (1150, 1160, 1140), 3),  # one pair of these would pass
        ((1000, 1300, 700), (1150, 850, 1450), 0),
        ((1000, 1100, 900), (1250, 1350, 1150), 1),
        ((1000, 1010, 990, 1005), (1700,), 3),
        ((1000, 1010, 990, 1005), (1250,), 0),  # that one may have met a slow machine
    ],
)
def test_several_runs_give_the_noise(before, after, status):
    for side, values in ("a", before), ("b", after):
        for number, value in enumerate(values):
            command_run(f"{side}{number}", 100, many(value), machine=VM)
    a, b = (
        ",".join(f"{side}{number}" for number in range(len(values)))
        for side, values in (("a", before), ("b", after))
    )
    result = report("compare", "--fail-over", 5, a, b, status=status)
    total = result["sources"][0]["cpu"]["total"]
    assert total["before"] == pytest.approx(sum(before) / len(before) * 1e8)
    assert len(result["before"]["runs"]) == len(before)


def test_a_function_that_varies_from_run_to_run_has_that_noise():
    for name, gc in zip("abcdef", (100, 900, 200, 1000, 300, 1100), strict=True):
        command_run(name, 100, {"gc": gc, "rest": 5000 - gc})
    gate("a", "d", status=3)
    gate("a,b,c", "d,e,f", status=0)


def test_each_run_can_have_its_own_work_and_one_damaged_run_spoils_a_side():
    for name, size in ("a", 1), ("b", 2), ("c", 3), ("d", 4):
        command_run(name, size, {"a": 300 * size})
    gate("--work", "1,2,3,4", "a,b", "c,d,", status=0)
    gate("--work", "1,2,2,2.6", "a,b", "c,d", status=3)
    command_run("crashed", 1, {"a": 300}, 139)
    assert "SIGSEGV" in gate("--work", "1,2,3,1", "a,b", "c,crashed", status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--work 5 a b", "a number above 0 for each side"),
        ("--work 5,0 a b", "a number above 0 for each side"),
        ("--work 1,000,2,000 a b", "a number above 0 for each side"),
        ("--work 1,2k a b", "a number above 0 for each side"),
        ("--work 1,2 --fixed-work a b", "give only one of"),
        ("--steady-load --fixed-work a b", "give only one of"),
        ("--work 1,1e9 a b", "in the same unit"),
        ("a,a b", "named twice"),
        (", b", "names no run"),
    ],
)
def test_wrong_usage(arguments, message):
    assert message in profile("compare", *arguments.split(), status=2).stderr


def test_instructions_can_decide_in_place_of_cpu_time():
    command_run("a", 9, {"a": 450, "b": 450}, machine=VM, instructions=1e9)
    command_run("slow", 9, {"a": 900, "b": 900}, machine=VM, instructions=1.01e9)
    command_run("more", 9, {"a": 530, "b": 450}, machine=VM, instructions=1.08e9)
    command_run("none", 9, {"a": 450, "b": 450}, machine=VM)
    gate("a", "slow", status=3)
    gate("--instructions", "a", "slow", status=0)
    gate("a", "more", status=1)
    line = gate("--instructions", "a", "more", status=3)
    assert "from 1 G to 1.08 G (+8.0%), mostly in `a`" in line
    assert "not counted throughout `none`" in gate(
        "--instructions", "a", "none", status=1
    )


@pytest.mark.parametrize("copy", ["memcpy", "__memmove_avx_unaligned_erms"])
def test_the_first_line_names_the_caller_that_copies_more(copy):
    for name, calls in ("a", 100), ("b", 800):
        stacks = {("main", "render", copy): calls, ("main", "render"): 50}
        stacks |= {("main", "load", copy): 900, ("main", "parse"): 2000}
        make_run(name, [pprof(stacks)])
    assert gate("a", "b", status=3).startswith(
        "# Failed: `render`, called from `main`, went from 1.5 s to 8.5 s "
        f"(+23.0% of the total), mostly in `{copy}`"
    )


def test_the_first_line_names_a_caller_whose_callees_each_grew_a_little():
    for name, calls in ("a", 20), ("b", 120):
        stacks = {("main", "serve", "retry", f"step{n}"): calls for n in range(8)}
        stacks |= {("main", "serve", "once", f"step{n}"): 400 for n in range(8)}
        make_run(name, [pprof(stacks)])
    assert gate("a", "b", status=3).startswith("# Failed: `retry`, called from `serve`")


@pytest.mark.parametrize(
    "after",
    [
        {("main", "serve"): 1000},  # inlined
        {("main", "serve"): 500, ("main", "serve", "parse_request"): 500},
        {("main", "serve", "split_out"): 500, ("main", "serve", "parse"): 500},
    ],
)
def test_code_that_only_moved_is_not_slower(after):
    make_run("a", [pprof({("main", "serve"): 500, ("main", "serve", "parse"): 500})])
    make_run("b", [pprof(after)])
    gate("--fixed-work", "a", "b", status=0)


def test_a_function_is_the_same_whatever_its_build_appends():
    make_run("a", [work(**{"parse.isra.0": 500, "JS:*draw /a/x.js:3:9": 500})])
    make_run("b", [work(**{"parse.part.7": 500, "JS:~draw /b/x.js:4:9": 500})])
    functions = report("compare", "--fail-over", 5, "a", "b")["sources"][0]["cpu"]
    names = {each["name"] for each in functions["functions"]}
    assert names == {"main", "parse", "draw x.js"}


def test_a_garbage_collectors_memory_varies_more_than_a_c_programs():
    def resident(library, size):
        data = pprof({("app", "[anonymous]"): size * MIB, ("app", library): MIB}, None)
        return gzip.decompress(data).replace(b"\x0binuse_space", b"\x03pss")

    for library, status in ("libjvm.so", 0), ("libc.so.6", 3):
        make_run(f"a-{library}", heap=[resident(library, 280)])
        make_run(f"b-{library}", heap=[resident(library, 350)])
        gate(f"a-{library}", f"b-{library}", status=status)


def test_a_stored_run_of_format_1_is_compared_by_its_counters():
    result = report("compare", "--fail-over", 0, "-o", "out", STORED_RUN, STORED_RUN)
    web, api = result["sources"]
    assert (web["cpu"]["counted"], api["cpu"]["counted"]) == (True, False)
    assert web["cpu"]["total"]["after"] == pytest.approx(2.4969e9, rel=0.0001)
