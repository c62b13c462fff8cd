"""Every Python example in the README and the manual runs."""

import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def examples(page):
    """Each block's code, padded so that a traceback gives the line of the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, found.start(1)) + textwrap.dedent(found[1])
        for found in BLOCK.finditer(text)
    ]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if examples(page)]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working folder, and figures that open no window."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("page", PAGES, ids=[page.relative_to(ROOT).as_posix() for page in PAGES])
def test_the_examples_run(page):
    namespace = {"__name__": "__main__"}
    for code in examples(page):
        exec(compile(code, str(page), "exec"), namespace)
