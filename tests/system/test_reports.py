"""Reports, comparisons, flame graphs and uploads, from stored profiles."""

import gzip
import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from harness import COMMAND, SOURCE, cgperf
from harness.browser import boxes, text_of
from harness.runs import STORED_RUN, TICK, Stub, go_top, need, pprof, profile, report
from harness.servers import Server, free_ports

MIB = 1 << 20
NAMES = [
    "</script><img src=x onerror=document.title='hit'>",
    "]]></title></svg>&amp;",
    "operator|(a\\|b) `` [link](x) **bold**",
    "<[u8; 2] as core::fmt::Debug>::fmt",
]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_run(name, cpu=(), heap=(), label="s", first=0, seconds=3, **members):
    """A run with one profile of each list a second, from the `first` on."""
    folder = Path("profiles", name, "sources", label)
    folder.mkdir(parents=True)
    for kind, profiles in [("cpu", cpu), ("heap", heap)]:
        for second, data in enumerate(profiles, first):
            (folder / f"{kind}-{1000 * second:09}.pb.gz").write_bytes(data)
    manifest = {"format": 1, "interval": 1, "seconds": seconds, "finished": True}
    manifest["sources"] = [{"label": label, **members}]
    (folder.parents[1] / "manifest.json").write_text(json.dumps(manifest))
    return folder


def work(seconds=1, **samples):
    return pprof({("main", name): count for name, count in samples.items()}, seconds)


def memory(**mebibytes):
    return work(None, **{name: size * MIB for name, size in mebibytes.items()})


def test_a_run_of_format_1_opens():
    web, api = report("analyze", "-o", "out", STORED_RUN)["sources"]
    files = (STORED_RUN / "sources/web").glob("cpu-*")
    assert web["cpu"]["total"] == go_top("cpu", *files)[0] > 0
    assert web["counters"]["os-cpus"] == pytest.approx(0.995, abs=0.001)
    assert (api["memory"]["first"], api["memory"]["peak"]) == (9 * MIB, 12 * MIB)
    assert api["memory"]["growth"][0]["name"] == "main.leak"
    profile("compare", "--fail-over", 0, "-o", "out", STORED_RUN, STORED_RUN)


def test_the_peak_is_the_most_memory_and_all_windows_count():
    many = memory(**{f"small{n}": 1 for n in range(30)})
    make_run("r", [work(a=5), work(b=3), work(b=4)], [many, memory(x=50), memory(y=40)])
    (source,) = report("analyze", "r")["sources"]
    assert source["memory"]["peak"] == 50 * MIB
    assert source["memory"]["functions"][0]["name"] == "x"
    assert source["memory"]["growth"][0]["name"] == "y"
    assert source["cpu"]["functions"][0] == {
        "name": "b",
        "flat": 7 * TICK,
        "cum": 7 * TICK,
    }


def test_bad_profiles_are_refused_by_name_and_the_rest_are_used():
    bomb = gzip.compress(bytes(MIB)) * 65
    folder = make_run("r", [work(a=5), work(a=5)[:-9], bomb, memory(a=1), b"", b""])
    os.truncate(folder / "cpu-000004000.pb.gz", 65 * MIB)
    (folder / "cpu-000005000.pb.gz").unlink()
    os.mkfifo(folder / "cpu-000005000.pb.gz")

    result = profile("analyze", "r")
    reasons = ["cut short", "once unpacked", "inuse_space", "too large", "regular"]
    for second, reason in enumerate(reasons, 1):
        for text in result.stdout, result.stderr:
            assert re.search(f"cpu-00000{second}000.pb.gz: .*{reason}", text)
    assert "CPU: 50 ms in 1.0 s" in result.stdout


@pytest.mark.parametrize(
    ("before", "after", "options", "status"),
    [
        ([work(a=900)], [work(a=900)] * 3, [], 0),
        ([work(a=900)], [work(a=900)] * 3, ["--fixed-work"], 3),
        ([work(a=900)] * 3, [work(a=1200)], [], 3),
        ([work(a=1200)], [work(a=900)], [], 0),
        ([work(a=10)], [work(a=20)], [], 0),  # noise
        ([work(10)], [work(600, a=30)], [], 0),  # likely to be missed in 10 s
        ([work(10)], [work(10, a=30)], [], 3),
        ([work(a=9000, b=100)], [work(a=9000, b=900)], [], 0),  # 9% of the total
        ([work(a=9000, b=100)], [work(a=8000, b=1100)], [], 3),
    ],
)
def test_what_counts_as_a_regression(before, after, options, status):
    make_run("a", before)
    make_run("b", after, label="renamed")
    result = report("compare", "--fail-over", 10, *options, "a", "b", status=status)
    assert result["regressed"] == (status == 3)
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
    for name, count, status in ("like", 900, 0), ("worse", 1100, 3):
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


def test_lost_samples_are_no_regression():
    make_run("a", [work(a=6000)], lost_samples=3000)
    for name, count, status in ("like", 9000, 0), ("worse", 10000, 3):
        make_run(name, [work(a=count)])
        profile("compare", "--fail-over", 5, "a", name, status=status)


def test_a_full_profile_blurs_its_functions_and_not_its_total():
    make_run("whole", [work(a=9000)])
    for name, count in ("full", 4000), ("worse", 5000):
        make_run(name, [pprof({("main", "a"): 5000, ("[profile full]",): count})])
    profile("compare", "--fail-over", 5, "whole", "full")
    profile("compare", "--fail-over", 5, "full", "whole")
    profile("compare", "--fail-over", 5, "whole", "worse", status=3)


def test_what_a_profile_cannot_tell_is_not_given():
    make_run("brief", [work(0.003, a=1)])
    assert "CPUs" not in profile("analyze", "brief").stdout

    timed = gzip.decompress(work(a=5)).replace(b"samples", b"blocked")
    # As in Go's block profile, the period's type is the first: a count.
    counted = timed.replace(b"\x5a\x04\x08\x03\x10\x04", b"\x5a\x04\x08\x01\x10\x02")
    for data, samples in [(timed, 5), (counted, None)]:
        Path("block.pprof").write_bytes(data)
        (source,) = report("analyze", "block.pprof")["sources"]
        assert source["cpu"].get("samples") == samples


def test_a_link_in_a_run_is_neither_written_through_nor_uploaded():
    make_run("r", [work(a=1)])
    Path("outside").write_text("kept")
    Path("profiles/r/compare-r.html").symlink_to("../../outside")
    assert "not a regular file" in profile("compare", "r", "r", status=1).stderr
    assert Path("outside").read_text() == "kept"
    with Stub(lambda request: request.send(b"")) as stub:
        assert "not a regular file" in upload(stub.url, "s3://b", 1).stderr
    assert stub.requests == []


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


def graphs(page):
    return re.findall(r"<svg [^>]*\"flame\".*?</svg>", Path(page).read_text(), re.S)


def test_a_name_is_well_formed_at_every_width():
    need("xmllint")
    name = "std::map<é, std::vector<T&>>::operator>>"
    stacks = {(f"caller{width}", name): width for width in range(20, 320, 7)}
    for number, part in enumerate(range(0, len(stacks), 4)):
        chosen = dict(list(stacks.items())[part : part + 4])
        chosen[(b"cut-\xd0", "\x01\uffff")] = 1180 - sum(chosen.values()) % 1180
        Path(f"{number}.pb.gz").write_bytes(pprof(chosen))
        profile("analyze", "-o", number, f"{number}.pb.gz")
        Path(f"{number}.svg").write_text(graphs(f"{number}.html")[0])

    subprocess.run(["xmllint", "--noout", *Path().glob("*.svg")], check=True)
    shown = {
        box[2].text
        for path in Path().glob("*.svg")
        for box in ET.parse(path).findall(".//{*}g/{*}g")
        if box[0].text.startswith(name)
    }
    assert {name[:length] + "…" for length in range(2, len(name) - 1)} <= shown
    assert name in shown


def test_names_stay_text_in_the_page_and_in_markdown(browser):
    data = pprof({("main", name): 100 for name in NAMES})
    make_run("r", [data], origin=NAMES[0], problem=NAMES[1], failures=1)
    markdown = profile("analyze", "r").stdout
    browser.get(Path("profiles/r/report.html").resolve().as_uri())

    cells = browser.find_elements("css selector", "td code")
    assert {cell.text for cell in cells} == set(NAMES)
    assert set(boxes(browser)) == {"all", "main", *NAMES}
    assert browser.title == "r"
    assert not browser.find_elements("css selector", "[src], [href]:not([href^=data])")
    assert browser.get_log("browser") == []

    assert "| ``` operator\\|(a\\ \\|b) `` [link](x) **bold** ``` |" in markdown
    assert not re.search(r"[<*\[]", re.sub(r"(`+).+?\1", "", markdown))


def test_the_differential_graph_shows_what_grew_and_what_vanished(browser):
    make_run("a", [work(same=100, gone=100)] * 2)
    make_run("b", [work(same=100, new=200)])
    profile("compare", "a", "b")
    browser.get(Path("profiles/b/compare-a.html").resolve().as_uri())

    drawn = boxes(browser)
    red, _, blue = zip(
        *(
            map(int, re.findall(r"\d+", drawn[name].value_of_css_property("fill")))
            for name in ("new", "same", "gone")
        ),
        strict=True,
    )
    assert red[0] > blue[0] and red[1] == blue[1] and red[2] < blue[2]
    widths = {name: float(box.get_attribute("width")) for name, box in drawn.items()}
    assert widths["gone"] == pytest.approx(widths["all"] / 4)
    drawn["new"].click()
    assert text_of(browser, ".details") == "new (0 → 2 s, +2 s)"
    assert set(boxes(browser)) == {"all", "main", "new"}


def test_search_counts_nested_matches_once(browser):
    stacks = {("main", "parse", "parse_int"): 30, ("main", "f(x)"): 50}
    make_run("r", [pprof(stacks | {("main", "f(x)", "parse_hex"): 20})])
    profile("analyze", "r")
    browser.get(Path("profiles/r/report.html").resolve().as_uri())

    field = browser.find_element("css selector", "input")
    for words, share in [("PARSE", 50), ("f(x", 70), ("_(int|oct)$", 30), ("[", 0)]:
        field.clear()
        field.send_keys(words)
        assert text_of(browser, ".matched") == f"Matched: {share}.00%"


@pytest.mark.timed
def test_a_recorded_flame_graph_zooms_and_searches(cgroups, browser):
    need("xmllint")
    for name in "one", "two":
        cgroups.start(name, "-n", name, "spin")
    profile("record", "--seconds", 1, "-o", "x.svg", "-o", "x.pb.gz", cgroups.path)
    subprocess.run(["xmllint", "--noout", "x.svg"], check=True)
    assert go_top("cpu", "x.pb.gz")[1]["main"][1] > 0
    browser.get(Path("x.svg").resolve().as_uri())
    notes = " ".join(n.text for n in browser.find_elements("css selector", ".note"))
    assert "lost" in notes and "truncated" in notes

    def width(name):
        return float(boxes(browser)[name].get_attribute("width"))

    share = 100 * width("one") / width("all")
    boxes(browser)["one"].click()
    assert text_of(browser, ".details").startswith("one (")
    assert width("one") == pytest.approx(width("all"))
    assert "two" not in boxes(browser)
    browser.find_element("css selector", ".reset").click()
    assert "two" in boxes(browser)

    from selenium.webdriver import ActionChains, Keys

    keys = ActionChains(browser).key_down(Keys.CONTROL).send_keys("f")
    keys.key_up(Keys.CONTROL).send_keys("^one$").perform()
    matched = re.fullmatch(r"Matched: (.*)%", text_of(browser, ".matched"))
    assert float(matched[1]) == pytest.approx(share, abs=0.1)
    assert len(browser.find_elements("css selector", ".match")) == 1
    assert browser.get_log("browser") == []


class S3(Server):
    def start(self):
        rclone = os.environ.get("CGPERF_RCLONE") or shutil.which("rclone")
        if not rclone:
            pytest.skip("needs rclone 1.65 or later, as an S3 server: CGPERF_RCLONE")
        (port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        self.bucket = self.folder / "store/bucket"
        self.bucket.mkdir(parents=True)
        command = [rclone, "serve", "s3", "--config", self.folder / "none"]
        options = [
            "--addr",
            f"127.0.0.1:{port}",
            "--auth-key",
            "made-up-id,made:up/secret",
        ]
        self.spawn(
            [*command, *options, self.bucket.parent],
            port,
            env={"HOME": str(self.folder)},
        )


def upload(endpoint, place, status=0, **more):
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "made-up-id",
        "AWS_SECRET_ACCESS_KEY": "made:up/secret",
        "AWS_SESSION_TOKEN": "made-up-token",
    }
    result = subprocess.run(
        [COMMAND, "profile", "upload", "r", place],
        env=environment | more,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == status, result.stderr
    assert "made" not in result.stdout + result.stderr
    return result


@pytest.mark.slow
def test_an_upload_is_signed_and_arrives_whole(tmp_path):
    make_run("a", [work(a=1)])
    make_run("r", [work(**{f"function{n}": 10 for n in range(40000)})])
    profile("compare", "a", "r")
    with S3(tmp_path / "s3") as s3:
        refused = upload(s3.url, "s3://bucket", 1, AWS_SECRET_ACCESS_KEY="made-wrong")
        assert "HTTP 403 SignatureDoesNotMatch" in refused.stderr
        assert list(s3.bucket.iterdir()) == []
        result = upload(s3.url + "/", "s3://bucket/ci/a b+é:@/", AWS_REGION="eu-west-1")

    link = f"{s3.url}/bucket/ci/a%20b%2B%C3%A9%3A%40/r/report.html\n"
    assert result.stdout == link
    stored = {p.name: p.read_bytes() for p in (s3.bucket / "ci/a b+é:@/r").iterdir()}
    assert len(stored["report.html"]) > MIB
    assert stored == {
        f"{name}.{ending}": Path(f"profiles/r/{name}.{ending}").read_bytes()
        for name in ("report", "compare-a")
        for ending in ("md", "html")
    }


def test_an_upload_tries_again_and_quotes_no_credential():
    make_run("r", [work(a=1)])

    def refuse(request):
        code = 503 if len(stub.requests) == 1 else 403
        body = f"<Error><Code>ExpiredToken</Code>{request.headers}</Error>"
        request.send(body.encode(), code)

    with Stub(refuse) as stub:
        assert "HTTP 403 ExpiredToken" in upload(stub.url, "s3://b", 1).stderr
        assert "set AWS_" in upload(stub.url, "s3://b", 1, AWS_ACCESS_KEY_ID="").stderr
        upload(f"http://me:made-up@{stub.host}", "s3://b", 1)
        upload(stub.url, "s3://b/../other", 2)
    first, second = stub.requests
    assert first.body == second.body == Path("profiles/r/report.html").read_bytes()
    assert second.headers["Content-Type"].startswith("text/html")
    assert "x-amz-security-token, Signature=" in second.headers["Authorization"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("profile st", "start stop"),
        ("profile compare --f", "--fail-over --fixed-work"),
        ("profile run --mode h", "heap"),
        ("profile record --type f", "faults"),
        ("profile compare main n", "nightly"),
        ("profile analyze --dir elsewhere m", "moved"),
    ],
)
def test_completion(line, expected):
    make_run("nightly")
    make_run("moved")
    Path("elsewhere").mkdir()
    Path("profiles/moved").rename("elsewhere/moved")
    script = (
        f'. "$1"; COMP_WORDS=("$2" {line}); COMP_CWORD={len(line.split())}; '
        '_cgperf; echo "${COMPREPLY[*]}"'
    )
    command = ["bash", "-c", script, "-", SOURCE / "src/cli/completion/cgperf", COMMAND]
    assert subprocess.check_output(command, text=True).strip() == expected


def test_every_option_is_in_the_manual():
    manual = (SOURCE / "docs/cgperf-profile.1").read_text().replace("\\-", "-")
    commands = re.findall(r"^  ([a-z]+)  ", cgperf("profile", "--help").stdout, re.M)
    assert len(commands) == 8
    for command in commands:
        for option in re.findall(r"--[a-z][a-z-]+", profile(command, "--help").stdout):
            assert option in manual
