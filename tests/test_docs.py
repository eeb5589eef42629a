"""The generated pages are fresh, and every link in the manual leads somewhere."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tools import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """The relative ones, each as a file and an anchor."""
    for child in (child for token in tokens(page) for child in token.children or ()):
        target = child.attrs.get("href") or child.attrs.get("src")
        if target and not re.match(r"\w+:", target):
            file, _, anchor = target.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    found = tokens(page)
    return {reference.anchor(found[n + 1].content) for n, token in enumerate(found) if token.type == "heading_open"}


def test_the_references_are_fresh():
    stale = [path.name for path, text in reference.pages().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = set(links(page))
    assert not [file for file, _ in targets if not file.exists()]
    known = {file: anchors(file) for file in {file for file, anchor in targets if anchor}}
    assert not [f"{file.name}#{anchor}" for file, anchor in targets if anchor and anchor not in known[file]]


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links(ROOT / "README.md")}


def test_the_picture_loads_nothing():
    assert "url(" not in re.sub(r"url\(#", "", (ROOT / "docs" / "rollback.svg").read_text(encoding="utf-8"))
