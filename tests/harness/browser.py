"""Headless Chromium, for pages in files and on loopback."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from harness import wait_for

if TYPE_CHECKING:
    from selenium.webdriver import Chrome
    from selenium.webdriver.remote.webelement import WebElement

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--window-size=1280,1000",
]


@contextlib.contextmanager
def chromium() -> Iterator["Chrome"]:
    webdriver = pytest.importorskip("selenium.webdriver", reason="needs selenium")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("needs chromium and chromium-driver")

    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service(driver)
    with webdriver.Chrome(service=service, options=options) as browser:
        yield browser


def boxes(browser: "Chrome") -> dict[str, "WebElement"]:
    """The boxes that the first flame graph draws: their rectangles, by name."""
    return dict(
        wait_for(
            lambda: browser.execute_script(
                """return [...document.querySelector(".boxes")?.children ?? []]
                .map((box) => [box.firstChild.textContent, box.children[1]])"""
            ),
            "a flame graph",
        )
    )


def text_of(browser: "Chrome", selector: str) -> str:
    """Of the first element that fits, or "" if there is none."""
    script = "return document.querySelector(arguments[0])?.textContent ?? ''"
    return browser.execute_script(script, selector)
