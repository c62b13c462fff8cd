"""Matrices, `pc`, further surfaces and shapes, and what R's own examples use, against R's values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import batten as bt

R = json.loads(Path(__file__).with_name("further_terms.json").read_text())
DATA = {name: np.array(values) for name, values in R["data"].items()}
SHOWN = R["shown"]
FRAME = pd.DataFrame({name: values for name, values in DATA.items() if values.ndim == 1})


@pytest.mark.parametrize("case", R["smooths"], ids=[each["formula"] for each in R["smooths"]])
def test_fits_are_mgcvs_and_survive_a_file(case, tmp_path):
    m = bt.gam(case["formula"], DATA, family=case["family"])
    table = m.predict_interval(DATA, type="link").iloc[SHOWN]
    assert m.converged
    assert m.edf == pytest.approx(case["edf"], abs=0.03)
    assert np.abs((table["fit"] - case["fit"]) / case["se"]).max() < 0.02
    np.testing.assert_allclose(table["se"], case["se"], rtol=0.01)
    if "pc =" in case["formula"]:
        assert m.coef.iloc[0] == pytest.approx(case["intercept"], abs=0.002)
    m.save(tmp_path / "m.batten")
    np.testing.assert_allclose(bt.load(tmp_path / "m.batten").predict(DATA), m.predict(DATA), rtol=1e-12)


@pytest.mark.parametrize("case", R["codings"], ids=[each["terms"] for each in R["codings"]])
def test_contrasts_and_matrices_have_rs_coefficients(case, tmp_path):
    m = bt.lm(f"y ~ {case['terms']}", DATA)
    assert m.coef.to_dict() == pytest.approx(case["coef"], rel=1e-7)
    m.save(tmp_path / "m.batten")
    assert bt.load(tmp_path / "m.batten").update(data=DATA).coef.to_dict() == pytest.approx(case["coef"])


def test_random_surfaces_score_as_mgcvs_do_in_any_order_of_the_rows():
    """Rounding chooses mgcv's null functions, so its score changes with that order."""
    first, second = (bt.gam('y ~ s(x, z, g, bs = "fs", k = 10)', each) for each in (FRAME, FRAME[::-1]))
    assert min(R["surfaces"]) < first.score < max(R["surfaces"])
    np.testing.assert_allclose(first.fitted, second.fitted[::-1], atol=1e-5)


def test_a_base_may_be_a_label_or_inside_the_call():
    expected = bt.lm("y ~ C(g, base = 2)", FRAME).coef.to_numpy()
    for term in (
        'C(g, base = "b")',
        "C(g, contr.treatment(3, base = 2))",
        'C(g, contr = "treatment", base = 2)',
    ):
        np.testing.assert_allclose(bt.lm(f"y ~ {term}", FRAME).coef, expected)


@pytest.mark.parametrize(
    ("name", "response", "family", "link"),
    [("cube", "cost", "gamma", "power(1/3)"), ("counts", "count", "poisson", None)],
)
def test_score_tests_cp_and_errors_of_terms(name, response, family, link, tmp_path):
    m, expected = bt.glm(f"{response} ~ x + g + z", FRAME, family, link), R[name]
    rao, pair = bt.anova(m, test="Rao"), bt.anova(m.update(". ~ z"), m, test="Rao")
    found = {
        "coef": m.coef,
        "rao": rao["rao"][1:],
        "p_value": rao["p_value"][1:],
        "cp": bt.anova(m, test="Cp")["cp"],
        "pair": pair.loc[2, ["rao", "p_value"]],
        "chisq": bt.anova(m, test="Chisq")["p_value"][1:],
        "se": m.predict_terms(se=True)[["se(x)", "se(g)", "se(z)"]].iloc[SHOWN],
    }
    for key, values in found.items():
        np.testing.assert_allclose(values, expected[key], rtol=1e-4, err_msg=key)
    m.save(tmp_path / "m.batten")
    pd.testing.assert_frame_equal(
        bt.load(tmp_path / "m.batten").predict_terms(FRAME, se=True), m.predict_terms(se=True)
    )


def test_errors_of_a_gams_terms():
    table = bt.gam("y ~ g + z + s(x)", FRAME).predict_terms(se=True)
    np.testing.assert_allclose(table.iloc[SHOWN, 3:], R["additive"], rtol=2e-3, atol=1e-9)


def test_errors_of_a_wide_term_and_of_one_far_from_zero():
    frame = FRAME.assign(site=(FRAME["day"] % 60).astype(str), far=FRAME["x"] + 1e7)
    m = bt.lm("y ~ site + far", frame)
    table, matrix = m.predict_terms(se=True), m.model_matrix()
    for term in ("site", "far"):
        own = matrix.filter(like=term) - matrix.filter(like=term).mean()
        expected = np.sqrt(((own @ m.vcov.loc[own.columns, own.columns]) * own).sum(axis=1))
        np.testing.assert_allclose(table[f"se({term})"], expected, rtol=1e-4)


def test_power_links_that_have_names():
    assert [bt.families.power(each).name for each in (0, 0.5, 1, -1)] == [
        "log",
        "sqrt",
        "identity",
        "inverse",
    ]


def test_a_smooth_is_zero_at_its_point():
    m = bt.gam("y ~ s(x, pc = 0.3) + s(z)", FRAME)
    at_point = m.predict_terms({"x": [0.3], "z": [0.5]}, se=True)
    assert at_point[["s(x)", "se(s(x))"]].abs().max(axis=None) < 1e-9
    assert m.partial_effect("x", n=1001)["se"].min() < 0.005


@pytest.mark.parametrize("options", ["", ', bs = "ps"', ", k = 4", ", by = g"])
def test_a_margin_keeps_its_shape_throughout_the_other(options):
    m = bt.gam(f'y ~ te(x, z, shape = c("decreasing", NA){options})', FRAME)
    surfaces = m.effect(["x", "z"], by="g" if "g" in options else None)["fit"].to_numpy().reshape(-1, 40, 40)
    assert m.converged
    assert np.diff(surfaces, axis=2).max() < 1e-7
    assert np.diff(surfaces, axis=1).min() < -1e-3 < 1e-3 < np.diff(surfaces, axis=1).max()


def test_a_shape_that_the_surface_has_changes_nothing():
    frame = FRAME.assign(y=FRAME["y"] + 60 * FRAME["z"])
    shaped = bt.gam('y ~ te(x, z, shape = list(NA, "increasing"))', frame)
    np.testing.assert_allclose(shaped.fitted, bt.gam("y ~ te(x, z)", frame).fitted, atol=1e-3)


def test_an_unpenalised_shape_on_levels_is_isotonic_regression(tmp_path):
    from scipy.optimize import isotonic_regression

    frame = FRAME.assign(grade=pd.cut(FRAME["x"], 8, labels=list("hgfedcba")))
    groups = frame.groupby("grade", observed=True)["y"]
    expected = isotonic_regression(groups.mean(), weights=groups.size(), increasing=False).x
    m = bt.gam('y ~ s(grade, shape = "decreasing", fx = TRUE)', frame)
    m.save(tmp_path / "m.batten")
    assert len(set(expected)) < 8
    np.testing.assert_allclose(bt.load(tmp_path / "m.batten").effect("grade")["fit"], expected, atol=1e-6)
    surface = bt.gam('count ~ te(grade, z, shape = c("decreasing", NA))', frame, "poisson").effect(
        "grade", by="z"
    )
    assert np.diff(surface["fit"].to_numpy().reshape(-1, 8)).max() < 1e-7


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ('s(g, shape = "increasing")', "needs to know the order"),
        ('ti(x, z, shape = "increasing")', "averages zero"),
        ('te(x, z, shape = c("increasing", NA, NA))', "one for each margin"),
        ("s(x, pc = c(1, 2))", "a number for each of `x`"),
        ("te(x, z, pc = c(x = 1, w = 2))", "a number for each of"),
        ('s(g, bs = "re", pc = 1)', "cannot have `pc`"),
        ('s(x, z, heat, bs = "ad")', "one or two"),
        ('s(x, z, g, bs = "fs", xt = "cr")', "takes one"),
        ("C(g, contr.summ)", "Did you mean `contr.sum`"),
        ("C(g, sum, base = 2)", "belongs to contr.treatment"),
        ("C(g, base = 4)", "from 1 to 3"),
        ("te(X, cbind(x, z))", "same number of columns"),
        ("s(X, x)", "to be matrices, or none"),
        ('s(X, g, bs = "fs")', "cannot sum over"),
        ("s(poly(x, 2))", "needs one column"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(f"y ~ {terms}", DATA)
