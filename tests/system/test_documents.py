"""The manual, against the tree that it describes."""

import re

from harness import SOURCE

PAGES = [SOURCE / "README.md", *SOURCE.glob("docs/*.md")]
PAGES += [SOURCE / "CONTRIBUTING.md", SOURCE / "NEWS.md"]


def source_text():
    """With adjacent string literals joined."""
    text = "".join(file.read_text() for file in SOURCE.glob("src/*/*.[ch]"))
    return re.sub(r'"\s*\\?\n\s*"', "", text)


def test_troubleshooting_quotes_real_messages():
    page = (SOURCE / "docs/troubleshooting.md").read_text()
    cells = re.findall(r"^\| (`.*?) \|", page, re.M)
    quoted = [text for cell in cells for text in re.findall("`(.*?)`", cell)]
    source = source_text()
    assert len(quoted) > 30
    assert [text for text in quoted if text not in source] == []


def test_links_lead_somewhere_and_the_readme_has_every_page():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if page.name not in readme] == []


def test_includes_point_down():
    page = (SOURCE / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| (`\w+/`.*?) \|", page, re.M)
    depth = {name: i for i, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    for file in SOURCE.glob("src/*/*.[ch]"):
        own = file.parent.name
        for other in re.findall(r'^#include "(\w+)/', file.read_text(), re.M):
            assert other == own or depth[other] > depth[own], (file, other)
