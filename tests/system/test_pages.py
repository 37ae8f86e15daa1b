"""The index, a target's page and the viewer, in Chromium."""

import re

import pytest
from harness import cgperf, wait_for
from harness.browser import boxes, text_of
from harness.history import WINDOW, write_history
from harness.profiling import launch
from harness.runs import go_top, pprof

QUIET = {("main", "serve", "parse"): 100, ("main", "serve", "reply"): 100}
SPIKE = {("main", "serve", "parse"): 100, ("main", "serve", "reply", "compress"): 700}
# As in a Go service, most calls of one function are in boxes too narrow to draw.
SCATTERED = {("main", f"caller{i}", "runtime.mallocgc"): 1 for i in range(3000)} | {
    ("main", "runtime.mallocgc", "grow", "runtime.mallocgc"): 500,
    ("main", "runtime.mallocgcTiny"): 1500,
    ("main", *(f"deep{i}" for i in range(200))): 15000,
}


@pytest.fixture
def page(browser):
    from selenium.webdriver import ActionChains, Keys

    class Page:
        keys = Keys

        def __getitem__(self, selector):
            return browser.find_element("css selector", selector)

        def wait(self, selector, text):
            wait_for(lambda: text in text_of(browser, selector), f"{selector}: {text}")

        def rows(self, selector):
            return browser.execute_script(
                """return [...document.querySelectorAll(arguments[0] + " tbody tr")]
                .filter((row) => !row.hidden)
                .map((row) => [...row.cells].map((cell) => cell.textContent.trim()))""",
                selector,
            )

        def is_on_screen(self, selector):
            return browser.execute_script(
                """const box = arguments[0].getBoundingClientRect();
                return arguments[0].contains(document.elementFromPoint(
                    box.right - 2, box.top + box.height / 2))""",
                self[selector],
            )

        def press(self, *keys):
            ActionChains(browser).send_keys(*keys).perform()

        def drag(self, start, end, shift=False):
            """Between two times on the timeline."""
            xs = browser.execute_script(
                """return arguments[0].map((time) =>
                    Math.round(timeline.xOf(time) - timeline.svg.clientWidth / 2))""",
                [start, end],
            )
            actions = ActionChains(browser)
            actions.move_to_element_with_offset(self["#timeline"], xs[0], 0)
            if shift:
                actions.key_down(Keys.SHIFT)
            actions.click_and_hold().move_by_offset(xs[1] - xs[0], 0).release()
            actions.key_up(Keys.SHIFT).perform()

    browser.set_window_size(1280, 1000)
    browser.get_log("browser")
    yield Page()
    assert [x for x in browser.get_log("browser") if x["source"] != "network"] == []
    browser.get("about:blank")


def test_the_index_has_the_loads_and_is_sorted_and_filtered(
    cgroups, collectd, endpoint, browser, page
):
    cgroups.make("api", "cache")
    cgroups.start("web", "spin")
    collectd('Collect "os"\n' + cgroups.block() + endpoint.block())

    def load_of_first():
        browser.get(endpoint.root)
        return re.fullmatch(r"web (?!0\.00)\d\.\d\d", " ".join(page.rows("")[0][:2]))

    wait_for(load_of_first, "the busiest target at the top")
    page["thead th"].click()
    assert [row[0] for row in page.rows("")] == ["_self", "api", "cache", "web"]
    page["thead th"].click()
    page["#filter"].send_keys(f"{cgroups.path}/".upper())
    assert [row[0] for row in page.rows("")] == ["web", "cache", "api"]
    assert page["#count"].text == "3 of 4 targets"

    page["tbody a"].click()
    page.wait("#cgroups", f"{cgroups.path}/web")
    assert "Continuous true" in page["#no-history"].text
    browser.back()
    assert [row[0] for row in page.rows("")] == ["web", "cache", "api"]


def test_a_range_of_the_timeline_and_its_difference_from_another(
    cgroups, endpoint, browser, page, tmp_path
):
    windows = [QUIET] * 6 + [None] * 3 + [SPIKE] * 3 + [QUIET] * 2
    start = write_history(tmp_path, "api", windows)
    with endpoint.serve("--dir", tmp_path, cgroups.path):
        browser.get(f"{endpoint.root}/target/api/")
        page.wait(".viewer", "gap: nothing was recorded")
        assert "has stopped" in page["#stopped"].text
        marks = text_of(browser, "#timeline")
        assert (marks.count("0.20 CPUs,"), marks.count("0.80 CPUs,")) == (8, 3)
        assert re.search(r"Not recorded: [^N]*\(30 s\)", marks)

        page.drag(start + 9.5 * WINDOW, start + 11.5 * WINDOW)
        page.wait(".viewer", "2400 samples")
        assert "CPU time of api" in browser.title and "(30 s)" in browser.title
        first = ["21 s (87.50%)", "21 s (87.50%)", "compress"]
        assert page.rows(".function")[0] == first
        page[".function th:nth-child(2) button"].click()
        assert page.rows(".function")[0][:2] == ["0 (0.00%)", "24 s (100.00%)"]

        download = endpoint.get(
            page["#pprof"].get_attribute("href")[len(endpoint.root) :]
        )
        (tmp_path / "p.pb.gz").write_bytes(download.body)
        assert go_top("cpu", tmp_path / "p.pb.gz")[1]["compress"] == (21e9, 21e9)

        # The other range is twice as long, so it is scaled.
        page.drag(start + 0.5 * WINDOW, start + 5.5 * WINDOW, shift=True)
        page.wait(".viewer", "Compared with")
        rows = {row[-1]: row[:-1] for row in page.rows(".function")}
        assert rows["compress"] == ["+21 s", "+21 s", "0", "21 s"]
        assert rows["reply"] == ["-3 s", "+18 s", "3 s", "21 s"]
        assert rows["parse"] == ["0", "0", "3 s", "3 s"]

        address = browser.current_url
        browser.back()
        wait_for(lambda: page.rows(".function")[:1] == [first], "the range before")
        browser.get("about:blank")
        browser.get(address)
        page.wait(".viewer", "Compared with")


@pytest.fixture(params=["page", "svg", "html"])
def scattered(request, cgroups, endpoint, browser, tmp_path):
    """The same profile in the service's page, and in each kind of saved file."""
    write_history(tmp_path, "api", [SCATTERED])
    file = tmp_path / f"saved.{request.param}"
    if request.param == "page":
        with endpoint.serve("--dir", tmp_path, cgroups.path):
            browser.get(f"{endpoint.root}/target/api/")
            boxes(browser)
            yield
    else:
        cgperf("profile", "show", "--dir", tmp_path, "-o", file, "api")
        browser.get(file.as_uri())
        yield


def test_a_search_agrees_with_pprof_and_says_what_it_counts(
    page, scattered, browser, tmp_path
):
    total, functions = go_top("cpu", *tmp_path.glob("history/targets/api/*"))
    assert "caller7" not in boxes(browser) and "CPU time of api, 20" in browser.title
    page.press("/", "runtime.mallocgc")
    share = 100 * functions["runtime.mallocgc"][1] / total
    assert page[".matched"].text == f"Matched: {share:.2f}%" == "Matched: 17.50%"
    callers = [["5 s (2.50%)", "grow"], ["5 s (2.50%)", "main"]]
    assert sorted(page.rows(".callers")[:2]) == callers

    assert page[".how"].text == "under exactly this name. Also count 1 longer name"
    page[".scope"].click()
    assert page[".matched"].text == "Matched: 25.00%"
    assert page[".how"].text.startswith("in 2 functions with this in the name")


def test_the_keyboard_zooms_and_the_controls_stay_on_a_small_screen(
    page, scattered, browser
):
    browser.set_window_size(960, 600)
    browser.execute_script("arguments[0].focus()", page[".graph"])
    page.press(page.keys.DOWN * 152, page.keys.ENTER)
    assert text_of(browser, ".details") == "deep150 (150 s, 75.00%)"
    assert "runtime.mallocgcTiny" not in boxes(browser)
    page.press("/", "deep199")
    assert all(map(page.is_on_screen, [".viewer input", ".reset", ".matched"]))

    wait_for(lambda: "search=deep199" in browser.current_url, "the address")
    browser.refresh()
    assert "runtime.mallocgcTiny" not in boxes(browser)
    assert page[".matched"].text == "Matched: 75.00%"
    page.press(page.keys.ESCAPE)
    assert "runtime.mallocgcTiny" in boxes(browser)


def test_a_recording_shows_its_progress_and_is_not_made_again(
    cgroups, collectd, endpoint, browser, page, tmp_path
):
    cgroups.start("a", "threads", 0).ready()
    kept = tmp_path / "kept"
    collectd('Collect "os"\n' + cgroups.block() + endpoint.block(f'Directory "{kept}"'))
    browser.get(f"{endpoint.root}/target/a/")
    wait_for(page["#record"].is_displayed, "the form")

    def start(kind, seconds=None):
        page[f"option[value={kind}]"].click()
        if seconds:
            page["#seconds"].clear()
            page["#seconds"].send_keys(seconds)
        page["#record button"].click()

    start("cpu", "300")
    assert re.match(r"Recording: \d+ of 300 s", page["#progress"].text)
    page["#progress button"].click()
    wait_for(page["#record button"].is_enabled, "the cancellation")

    start("heap")
    page.wait(".viewer h2", "Resident memory of a")
    start("faults", "1")
    page.wait(".viewer h2", "Page faults of a")
    start("cpu", "1")
    page.wait(".viewer h2", "CPU time of a")
    assert "it was idle" in page[".viewer"].text
    title, files = browser.title, set(kept.glob("requested/*"))

    browser.back()
    page.wait(".viewer h2", "Page faults of a")
    browser.forward()
    page.wait(".viewer h2", "CPU time of a")
    browser.refresh()
    page.wait(".viewer h2", "CPU time of a")
    assert browser.title == title and len(files) == 3
    assert set(kept.glob("requested/*")) == files


def test_a_link_to_a_target_that_has_gone_leads_back(
    cgroups, collectd, endpoint, browser, page
):
    cgroups.make("web1", "web2")
    collectd('Collect "os"\n' + cgroups.block() + endpoint.block())
    cgroups.remove("web1")
    wait_for(lambda: b"web1" not in endpoint.get("").body, "the next list")
    for link in (
        "/target/web1/",
        "/flamegraph?target=web1",
        "/target/web3/",
        "/flamegraph?target=web3",
    ):
        browser.get(endpoint.root + link)
        page.wait("[role=alert]", "has stopped")
        assert "web2" not in page["body"].text
        browser.find_element("link text", "All targets").click()
        assert [row[0] for row in page.rows("")] == ["web2", "_self"]


def test_the_button_says_why_and_a_warning_shows_what_it_saved(
    cgroups, endpoint, browser, page, tmp_path
):
    launch(cgroups, "a.service", "sleep", 3600).wait_until_asleep()
    saved = tmp_path / "cgperf-service-a-20260131T235959Z"
    saved.with_suffix(".pb.gz").write_bytes(pprof(QUIET, 10))
    saved.with_suffix(".txt").write_text("It waited for <b>hog</b>.")
    with endpoint.serve("--dir", tmp_path, f"{cgroups.path}/*"):
        browser.get(f"{endpoint.root}/target/service-a/?saved=warning-20260131T235959Z")
        page.wait("#answer", "It waited for <b>hog</b>.")
        page["#why"].click()
        page.wait("#answer", "Nothing is wrong with service-a")
