"""Reports and flame graphs, from stored profiles."""

import gzip
import os
import re
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from harness import COMMAND, SOURCE, cgperf
from harness.browser import boxes, text_of
from harness.runs import (
    MIB,
    STORED_RUN,
    TICK,
    go_top,
    make_run,
    memory,
    need,
    pprof,
    profile,
    report,
    work,
)

NAMES = [
    "</script><img src=x onerror=document.title='hit'>",
    "]]></title></svg>&amp;",
    "operator|(a\\|b) `` [link](x) **bold**",
    "<[u8; 2] as core::fmt::Debug>::fmt",
]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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


def test_a_row_beyond_the_noise_stands_out(browser):
    make_run("a", [work(grew=500, same=500, shrank=500)])
    make_run("b", [work(grew=900, same=510, shrank=100)])
    markdown = profile("compare", "a", "b").stdout
    browser.get(Path("profiles/b/compare-a.html").resolve().as_uri())

    cells = browser.find_elements("css selector", "td code")
    weights = {cell.text: cell.value_of_css_property("font-weight") for cell in cells}
    assert weights == {"grew": "700", "same": "400", "shrank": "700"}
    assert re.findall(r"\*\*`(\w+)`\*\*", markdown) == ["grew", "shrank"]


def test_only_a_long_report_has_contents_and_each_link_finds_its_heading(browser):
    make_run("short", [work(a=1)], [memory(a=1)])
    assert "Contents" not in profile("analyze", "short").stdout

    markdown = profile("analyze", "-o", "long", STORED_RUN).stdout
    assert (
        markdown.index("CPU: ") < markdown.index("Contents") < markdown.index("\n## ")
    )
    assert "- [`api`](#api): [Heap in use](#heap-in-use), " in markdown
    browser.get(Path("long.html").resolve().as_uri())
    links = browser.find_elements("css selector", "li a")
    headings = browser.find_elements("css selector", "body > h2, body > h3")
    assert [(a.text, a.get_dom_attribute("href")) for a in links] == [
        (heading.text, "#" + heading.get_dom_attribute("id")) for heading in headings
    ]
    assert len({a.get_dom_attribute("href") for a in links}) == len(links) > 6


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
