"""The manual's links lead somewhere, and the README leads to every page."""

import re

import pytest
from docs.pages import PAGES
from shim.harness import REPO

OTHER_PAGES = sorted(REPO.glob("tests/*/README.md"))


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)" ]+)[)"]', prose_of(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: str(page.relative_to(REPO)))
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), f"{target.name} has no #{anchor}"


def test_the_readme_links_to_every_page():
    readme = REPO / "README.md"
    assert set(PAGES) - {target for target, _ in links_of(readme)} == {readme}
