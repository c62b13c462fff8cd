"""`backfit` against R's gam package, against its definition, and on awkward data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.smoothers.local.regression import LocalRegression
from batten.smoothers.local.windows import Response

ORACLE = json.loads(Path(__file__).with_name("backfit_oracle.json").read_text())
MIXED = "y ~ g + s(x) + lo(z, span = 0.4)"


def simulated(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, rows))
    eta = np.sin(6 * x) + 4 * (z - 0.5) ** 2
    columns = {"x": x, "z": z, "g": rng.choice(list("abc"), rows), "w": rng.integers(0, 4, rows), "eta": eta}
    return pd.DataFrame(columns | {"y": eta + rng.normal(0, 0.3, rows), "count": rng.poisson(np.exp(eta))})


@pytest.fixture(scope="module")
def d():
    return simulated(300)


@pytest.mark.parametrize("case", ORACLE["gam"], ids=lambda case: f"{case['formula']}, {case['family']}")
def test_agrees_with_r(case):
    data, formula = bt.datasets.load(case["data"]), case["formula"]
    weights = 1 + np.arange(1, len(data) + 1) % 4 if case["weighted"] else None
    m = bt.backfit(formula, data, case["family"], case["link"], weights=weights)
    # R interpolates lo() over a coarse k-d tree. The tests of the definition, below, are the close ones.
    # It is worst where the points leave most of their box empty, as the earthquakes do.
    # The curves differ by up to 0.185 of their spread there, and 0.045 elsewhere. A test's statistic is a
    # sum of squares of the curve, and differs about as much.
    tolerance = 0.2 if "lo(long, lat)" in formula else 0.05 if "lo(" in formula else 1e-3
    loess = "lo(" in formula
    assert m.converged
    eta = m.predict(data.iloc[case["rows"]], type="link")
    assert_allclose(eta, case["eta"], atol=tolerance * case["spread"])
    assert m.deviance == pytest.approx(case["deviance"], rel=0.01 if loess else 2e-4)
    assert m.df_residual == pytest.approx(case["df_residual"], abs=0.25 if loess else 0.01)
    smooths = m.summary().smooths
    assert_allclose(smooths["ref_df"], case["nonlinear_df"], rtol=0.06 if loess else 2e-3)
    assert_allclose(smooths["statistic"], case["statistic"], rtol=max(tolerance, 0.07) if loess else 2e-3)


@pytest.mark.parametrize("case", ORACLE["definition"], ids=lambda case: case["formula"])
def test_lo_is_that_of_r_without_its_interpolation(case):
    data = bt.datasets.load(case["data"])
    table = bt.backfit(case["formula"], data).predict_interval(data.iloc[case["rows"]])
    assert np.sqrt(np.mean(((table["fit"] - case["fit"]) / table["se"]) ** 2)) < 0.1


def test_one_spline_is_the_smoothing_spline(d):
    m, spline = bt.backfit("y ~ s(x, df = 6)", d), bt.smooth_spline(d["x"], d["y"], df=7)
    new = pd.DataFrame({"x": np.linspace(-0.2, 1.2, 30)})
    ours, theirs = m.predict_interval(new), spline.predict_interval(new["x"])
    assert_allclose(ours["fit"], theirs["fit"], atol=2e-3)
    inside = new["x"].between(0.02, 0.98)
    assert_allclose(ours["se"][inside], theirs["se"][inside], rtol=2e-3)
    # The rough directions that are left out add a little to the variance of the slope at each end.
    assert_allclose(ours["se"], theirs["se"], rtol=0.05)


def test_is_the_limit_of_smoothing_partial_residuals_in_turn(d):
    x, z, y = (d[name].to_numpy() for name in "xzy")
    linear, first, second = np.column_stack([np.ones(len(d)), x, z]), 0 * y, 0 * y

    def nonlinear(values, along):
        return values - np.polyval(np.polyfit(along, values, 1), along)

    for _ in range(15):
        left = y - linear @ np.linalg.lstsq(linear, y - first - second)[0]
        first = nonlinear(bt.smooth_spline(x, left - second, df=5).fitted, x)
        second = nonlinear(bt.loess("r ~ z", {"r": left - first, "z": z}, 0.5, 1).fitted, z)
    assert_allclose(bt.backfit("y ~ s(x) + lo(z)", d).fitted, y - left + first + second, atol=2e-3)


@pytest.mark.parametrize(
    ("rows", "names", "span", "degree"),
    [(200, "x", 0.2, 2), (20_000, "x", 0.5, 1), (300, "xz", 0.4, 2), (5000, "xz", 0.5, 1)],
)
def test_lo_is_within_a_small_part_of_a_standard_error_of_its_definition(rows, names, span, degree):
    data = simulated(rows).assign(x=lambda d: np.exp(3 * d["x"]) / 10).sort_values("x")
    m = bt.backfit(f"y ~ lo({', '.join(names)}, span = {span}, degree = {degree})", data)
    some, ones = data.iloc[:: max(rows // 499, 1)], np.ones(rows)
    exact, points = LocalRegression(data[list(names)].to_numpy(), span, degree), some[list(names)].to_numpy()
    fit, _, variance = exact.at(points, exact.prepare(Response(data["y"].to_numpy(copy=True), ones, ones)))
    ours, se = m.predict_interval(some), np.sqrt(variance * m.scale)
    # Backfitting replaces the smooth's polynomial part by that of least squares.
    polynomials, gap = exact.basis.at(points).T, ours["fit"].to_numpy() - fit
    gap -= polynomials @ np.linalg.lstsq(polynomials, gap)[0]
    assert np.sqrt(np.mean((gap / se) ** 2)) < 0.1
    assert_allclose(ours["se"], se, rtol=0.2)


def test_intervals_cover():
    hits = []
    for seed in range(25):
        data = simulated(300, seed)
        bands = bt.backfit("y ~ s(x, df = 8) + lo(z, degree = 2)", data).predict_interval(data)
        hits.append(data["eta"].between(bands["lower"], bands["upper"]).mean())
    assert 0.92 < np.mean(hits) < 0.99


def test_straight_terms_give_the_glm(d):
    plain = bt.glm("count ~ g + x + z", d, "poisson")
    for formula in ("count ~ g + s(x, df = 1) + z", "count ~ g + x + z"):
        m = bt.backfit(formula, d, "poisson")
        assert_allclose(m.predict_interval(d), plain.predict_interval(d), rtol=1e-4)
        assert m.aic == pytest.approx(plain.aic)
        assert "Residual deviance" in str(m.summary())


@pytest.mark.parametrize("formula", [MIXED.replace("y", "count"), "count ~ lo(x, z)"])
def test_frequencies_are_repeated_rows(d, formula):
    counted = bt.backfit(formula, d, "poisson", frequencies="w")
    repeated = bt.backfit(formula, d.loc[d.index.repeat(d["w"])], "poisson")
    assert_allclose(counted.predict_interval(d), repeated.predict_interval(d), rtol=1e-5)
    assert_allclose(counted.summary().smooths, repeated.summary().smooths, rtol=1e-4, atol=1e-9)


def test_order_units_and_missing_rows_change_nothing(d):
    fitted = bt.backfit(MIXED, d).fitted
    moved = d.assign(x=1.7e9 + 1e5 * d["x"], z=1e-9 * d["z"]).iloc[::-1]
    m = bt.backfit("y ~ lo(z, span = 0.4) + s(x, 4) + g", pd.concat([d[:1].assign(x=np.nan), moved]))
    assert np.isnan(m.fitted[0])
    assert_allclose(m.fitted[:0:-1], fitted, atol=1e-5)


def test_learned_calls_are_frozen(d):
    m = bt.backfit("y ~ s(scale(x)) + lo(z - mean(z))", d)
    assert_allclose(m.predict(d[:5]), bt.backfit("y ~ s(x) + lo(z)", d).fitted[:5], atol=1e-6)


def test_a_variable_may_also_be_a_plain_term(d):
    m, alone = bt.backfit("y ~ x + s(x)", d), bt.backfit("y ~ s(x)", d)
    assert_allclose(m.fitted, alone.fitted, atol=1e-8)
    assert m.edf == pytest.approx(5)


@pytest.mark.parametrize("term", ["s(x)", "lo(x)", "lo(x, degree = 2)", "lo(x, z)"])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: np.exp(15 * x),
        lambda x: np.where(x < 0.9, 0.0, x),
        lambda x: np.floor(2 * x),
        lambda x: np.floor(3 * x),
        lambda x: np.where(x == x.max(), 1e6, x),
    ],
    ids=["skewed", "tied", "two values", "three values", "outlier"],
)
def test_awkward_predictors_give_a_sensible_curve(d, term, change):
    data = d.assign(x=change(d["x"].to_numpy()))
    m = bt.backfit(f"y ~ {term}", data)
    assert m.converged
    assert m.deviance < 1.01 * bt.lm("y ~ x", data).deviance
    bands = m.predict_interval(data)
    assert bands["fit"].abs().max() < 1.2 * d["y"].abs().max()
    assert bands["se"].between(0, 1.5 * np.sqrt(m.scale)).all()


@pytest.mark.parametrize("term", ["s(x)", "lo(x)"])
def test_separated_data_warns(d, term):
    with pytest.warns(bt.BattenWarning, match="separated|not converged"):
        bt.backfit(f"I(x > 0.5) ~ {term}", d, "binomial")


def test_splines_stream_from_a_file(tmp_path):
    data = simulated(50_000).round(3)
    data.to_parquet(path := tmp_path / "rows.parquet", row_group_size=10_000)
    streamed, held = (bt.backfit("count ~ s(x) + s(z, spar = 1)", each, "poisson") for each in (path, data))
    assert_allclose(streamed.predict(data[:50]), held.predict(data[:50]), rtol=1e-5)


def test_answers_the_calls_of_other_models(d, tmp_path):
    m = bt.backfit(MIXED, d)
    assert "Npar F" in str(m.summary())
    assert list(bt.anova(m).index) == ["g", "s(x)", "lo(z)"]
    assert bt.anova(m.update(". ~ . - lo(z, span = 0.4) + z"), m)["p_value"].iloc[1] < 1e-10
    assert (m.drop1()["p_value"].iloc[2:] < 1e-10).all()
    assert_allclose(m.residuals("response"), d["y"] - m.fitted)
    assert_allclose(m.predict_terms(d).mean(), 0, atol=1e-10)
    curve = m.partial_effect("lo(z)")
    assert np.corrcoef(curve["fit"], (curve["z"] - 0.5) ** 2)[0, 1] > 0.97
    assert m.derivative("s(x)")["fit"].min() < -3
    assert m.influence()["leverage"].between(0, 0.2).all()
    assert list(m.check().basis.index) == ["s(x)", "lo(z)"]
    assert_allclose(m.bootstrap(5, seed=1).edf, m.edf, atol=1)
    m.save(tmp_path / "model.batten")
    loaded = bt.load(tmp_path / "model.batten")
    assert str(loaded.summary()) == str(m.summary())
    assert_allclose(loaded.predict_interval(d), m.predict_interval(d))
    m.report(tmp_path / "report.html")
    assert "backfitting" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(x, k = 5)", "use gam"),
        ("te(x, z)", "belongs to gam"),
        ("s(x, z)", "too many variables"),
        ("lo(x, z, w)", "too many variables"),
        ("lo(x, x)", "repeats"),
        ("lo(x, 0.5)", "Name each option"),
        ("s(x, df = 0.5)", "at least 1"),
        ("s(x, df = 3, spar = 1)", "Give one"),
        ("s(x, spar = 9)", "-5 to 5"),
        ("s(w, df = 4)", "df <= 3"),
        ("lo(x, span = 0)", "at least 0.02"),
        ("lo(x, degree = 3)", "1 or 2"),
        ("s(g)", "is a factor"),
        ("s(0 * x)", "constant"),
        ("s(x) + s(x, df = 2)", "two smooths"),
    ],
)
def test_refusals(d, terms, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.backfit(f"y ~ {terms}", d)


def test_a_family_needs_its_parameters(d):
    with pytest.raises(bt.BattenError, match="cannot estimate"):
        bt.backfit("count ~ s(x)", d, "negative_binomial")
