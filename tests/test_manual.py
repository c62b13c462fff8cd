"""What a strict build of the site does not notice."""

import inspect
import re
import tomllib
from pathlib import Path

import pytest

import batten as bt

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT / "docs").as_posix(): page.read_text(encoding="utf-8")
    for page in ROOT.glob("docs/**/*.md")
}


def test_every_page_is_in_the_menu():
    menu = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))["project"]["nav"]
    assert {page for section in menu for pages in section.values() for page in pages} == set(PAGES)


def test_every_public_name_is_in_the_reference():
    listed = set(re.findall(r"^::: batten\.(\w+)", "\n".join(PAGES.values()), re.MULTILINE))
    assert set(bt.__all__) - listed == set()


def test_every_public_name_has_a_docstring():
    """The reference leaves out a member that has none."""
    named = {name: getattr(bt, name) for name in bt.__all__}
    for owner in (bt.Model, bt.Fits):
        named |= {f"{owner.__name__}.{name}": each for name, each in vars(owner).items() if name[0] != "_"}
    assert [name for name, each in named.items() if not inspect.getdoc(each)] == []


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_the_links_of_pages_outside_the_site(name):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", (ROOT / name).read_text(encoding="utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_a_bar_in_a_table_is_not_in_backticks():
    r"""The site would show its backslash. Write <code>(1 \| g)</code>, which GitHub reads too."""
    rows = [row for text in PAGES.values() for row in text.splitlines() if row.startswith("|")]
    assert [code for row in rows for code in re.findall("`[^`]+`", row) if r"\|" in code] == []
