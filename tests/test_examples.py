"""The worked examples and the tour give the figures and the numbers that the manual shows for them."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest

import batten as bt

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(ROOT.glob("examples/*.py"))


def p_value(*models, digits=2):
    return f"(p = {bt.anova(*models)['p_value'].iloc[1]:.{digits}f})"


def splines(run):
    assert abs(run.smooth.fitted - run.cubic.fitted).max() < 0.5
    yield f"add nothing to a cubic {p_value(run.cubic, run.truncated)}"


def logistic(run):
    curved = run.nested.update(". ~ . + sex/I((ldose - 3)^2)")
    yield f"curvature {p_value(run.nested, curved)}"
    yield f"different slopes {p_value(run.parallel, run.nested)}"
    dose = 2 ** run.doses["dose"]
    yield f"{dose['M', 0.5]:.1f} µg for males and {dose['F', 0.5]:.1f} µg for females"
    yield "adds `{}` and `{}`, and drops `{}`".format(*run.chosen.path["step"].str[2:][1:])
    yield f"no better than lines {p_value(run.lines, run.curves)}"


def glm_or_gam(run):
    assert not run.check.problems
    assert run.monotone.aic <= run.additive.aic
    assert run.monotone.edf < run.additive.edf
    yield f"the GAM finds {p_value(run.exponential, run.smooth, digits=4)}"
    curve = run.additive.effect("Fibrinogen")
    falling = run.plasma["Fibrinogen"] < curve["Fibrinogen"][curve["fit"].idxmin()]
    high = run.plasma["ESR"] == max(run.plasma["ESR"])
    yield f"on the strength of {(falling & high).sum()} of the {len(run.plasma)} people"


def risk_and_bands(run):
    yield f"{run.risk.nobs:,} men"
    yield f"{run.risk.odds_ratios()['odds_ratio'].item():.2f} times the odds"
    a, b = (
        run.risk.predict(
            {"dibpat": [each] * 2, "age": [40, 55], "sbp": [120, 160], "bmi": [run.heart["bmi"].median()] * 2}
        )
        for each in "AB"
    )
    young, old = 100 * (a - b)
    yield f"from {young:.0f} points at age 40 and a systolic pressure of 120"
    yield f"to {old:.0f} points at 55 and 160"


def held_out(run):
    assert max(run.errors.max(axis=None), run.error(run.smooth)) < 1.04 * run.errors.min(axis=None)
    polynomial, b_spline, natural, gam = (f"{error:.3f}" for error in run.validated.values())
    assert b_spline == natural
    yield f"its error is {polynomial}, against {natural} for the splines and {gam} for the GAM"
    for name, score in run.scores.items():
        yield f"| {name} | {score['df']:.3g} | {score['rmse']:.2f} |"


QUOTED = {each.__name__: each for each in (splines, logistic, glm_or_gam, risk_and_bands, held_out)}


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("script", SCRIPTS, ids=[script.stem for script in SCRIPTS])
def test_a_script_gives_its_section(script, tmp_path):
    sections = (ROOT / "docs/examples.md").read_text(encoding="utf-8").split("\n## ")
    (section,) = (" ".join(each.split()) for each in sections if f"`examples/{script.name}`" in each)
    assert f'--8<-- "examples/{script.name}"' in section
    run = SimpleNamespace(**runpy.run_path(str(script), run_name="__main__"))
    drawn = {each.name for each in tmp_path.iterdir()}
    assert drawn
    assert drawn == set(re.findall(r"\(figures/(.+?)\)", section))
    assert drawn <= {each.name for each in (ROOT / "docs/figures").iterdir()}
    for phrase in QUOTED[script.stem](run):
        assert phrase in section


def test_the_tour_shows_what_its_code_gives():
    page, names = (ROOT / "docs/tour.md").read_text(encoding="utf-8"), {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    m = names["m"]
    assert f"{m.nobs} cars" in page
    assert f"```text\n{m.summary()}\n```" in page
    assert not m.check().problems
    assert m.check().basis["p_value"].idxmin() == "s(year)"
    assert bt.anova(names["lines"], m)["p_value"].iloc[1] < 1e-10
    assert (m.concurvity()["worst"][["s(horsepower)", "s(weight)"]] > 0.8).all()
