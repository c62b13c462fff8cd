"""Every worked example runs, and draws the figures that the manual shows for it."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(ROOT.glob("examples/*.py"))


def figures_shown(script):
    """The figures in the section of the manual that links to `script`."""
    sections = (ROOT / "docs/examples.md").read_text(encoding="utf-8").split("\n## ")
    (section,) = (each for each in sections if f"(../examples/{script.name})" in each)
    return set(re.findall(r"\(figures/(.+?)\)", section))


@pytest.mark.parametrize("script", SCRIPTS, ids=[script.stem for script in SCRIPTS])
def test_a_script_draws_its_figures(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    try:
        runpy.run_path(str(script), run_name="__main__")
    finally:
        plt.close("all")
    drawn = {each.name for each in tmp_path.iterdir()}
    assert drawn
    assert drawn == figures_shown(script)
    assert drawn <= {each.name for each in (ROOT / "docs/figures").iterdir()}
