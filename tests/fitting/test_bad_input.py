"""Bad input is refused with its cause and remedy, and awkward input gets the right answer."""

import numpy as np
import pytest

import batten as bt
from batten.engine import pirls


@pytest.mark.parametrize(
    ("formula", "columns", "options", "message"),
    [
        ("y ~ x + * z", {}, {}, r"y ~ x \+ \* z\n +\^"),
        ("y ~ sqr(x)", {}, {}, "Did you mean `sqrt`"),
        ("y ~ s(vist)", {}, {}, "Did you mean `visit`"),
        ("~ x", {}, {}, "no response"),
        ("y ~ " + "(" * 5000 + "x" + ")" * 5000, {}, {}, "50"),
        ("y ~ x", {}, {"family": "poisson"}, "poisson.*0 or more.*`y`"),
        ("count ~ x", {}, {"family": "binomial"}, "between 0 and 1.*`count`"),
        ("count ~ x", {}, {"family": "gamma"}, "gamma.*`count`"),
        ("g ~ x", {}, {}, "`g` holds the labels"),
        ("g ~ x", {}, {"family": "binomial"}, "two labels, and `g` has 4"),
        ("cbind(count, -1 - count) ~ x", {}, {"family": "binomial"}, "negative count"),
        ("cbind(y, z) ~ x", {}, {}, "has 2 columns"),
        ("y ~ x", {}, {"weights": "z"}, "weights `z` include the negative"),
        ("y ~ x", {}, {"weights": -np.ones(300)}, r"weights `\(weights\)` include the negative"),
        ("y ~ x", {}, {"frequencies": "z"}, "frequencies `z` include the negative"),
        ("y ~ x", {}, {"weights": [1, 2]}, "2 values, and the data has 300 rows"),
        ("y ~ x", {}, {"weights": "g"}, "`g` holds labels"),
        ("y ~ x", {"w": np.inf}, {"weights": "w"}, "`w` is infinite"),
        ("y ~ x", {}, {"subset": "x"}, "not true or false"),
        ("y ~ x", {}, {"subset": [0, 0]}, "distinct row positions"),
        ("y ~ x", {"y": np.inf}, {}, "`y` is infinite"),
        ("y ~ s(x)", {"x": lambda d: d.x.where(d.index != 7, -np.inf)}, {}, "`x` is infinite.* position 7"),
        ("y ~ poly(x, 2)", {"x": lambda d: d.x.where(d.index != 7, np.inf)}, {}, "`x` is infinite"),
        ("y ~ offset(log(count))", {}, {}, r"`log\(count\)` is infinite"),
        ("y ~ log(z)", {}, {}, r"`log\(z\)` is not a number"),
        ("y ~ x", {"x": lambda d: d.x * 1e200}, {}, r"`x` has a value of size.*1e\+100"),
        ("y ~ x", {"y": lambda d: d.y * 1e200}, {}, "`y` has a value of size"),
        ("y ~ x + z", {"z": np.nan}, {}, "no rows.*every value of `z` is missing"),
        ("y ~ poly(x, 2) + g", {"g": None}, {}, "no rows.*every value of `g` is missing"),
        ("y ~ x", {}, {"subset": "x > 2"}, "no rows.*outside the subset `x > 2`"),
        ("y ~ x", {}, {"weights": 0}, "no rows.*weight or frequency of zero"),
        ("y ~ x + z", {"z": 4.0}, {}, "`z` is constant"),
        ("y ~ x + g", {}, {"subset": "g == 'a'"}, "`g` is constant"),
        ("y ~ s(x)", {"x": 4.0}, {}, r"s\(x\).*constant"),
        (
            "y ~ x",
            {"x": lambda d: d.x.astype(str).where(d.index > 1, "unknown")},
            {},
            r"`unknown`.*factor\(x\)",
        ),
        ("y ~ s(x, g)", {}, {}, r"s\(x, g\) needs numbers, and `g`.*by = g"),
        ("y ~ s(poly(x, 2))", {}, {}, r"s\(poly\(x, 2\)\) needs one column"),
        ("y ~ s(x, bs = 're')", {}, {}, "needs groups"),
        ("y ~ visit + s(visit, bs = 're')", {}, {}, r"both as a number.*factor\(visit\)"),
        ("y ~ x", {}, {"weights": "w * 1e307"}, "has a value of size"),
        ("y ~ s(x) + s(x, k = 5)", {}, {}, "two smooths"),
        ("y ~ s(x)", {}, {"sp": [1, 2]}, "2 values"),
        ("y ~ s(x)", {}, {"knots": {"z": [0, 1]}}, "`z`"),
        ("y ~ s(x)", {}, {"gamma": 0}, "gamma"),
        ("y ~ s(x)", {}, {"method": "RELM"}, "Did you mean `REML`"),
        ("y ~ factor(x) * factor(z) * factor(w)", {}, {}, "too wide.*limit is 8,000"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals(data, formula, columns, options, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(formula, data.assign(**columns), **options)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ s(x) + g", "y ~ poly(x, 2)"])
def test_no_rows(data, formula):
    for empty in (data[:0], {name: [] for name in data}):
        with pytest.raises(bt.BattenError, match="no rows to fit: the data is empty"):
            bt.gam(formula, empty)


@pytest.mark.parametrize(
    "terms", [" + ".join(f"s(I(x + {j}), k = 2000)" for j in range(5)), "s(w) + factor(x):factor(z)"]
)
def test_a_model_too_wide_is_refused_before_its_smooths_are_built(data, monkeypatch, terms):
    monkeypatch.delattr("batten.learning.terms.construct_smooths")
    with pytest.raises(bt.BattenError, match="too wide"):
        bt.gam(f"y ~ {terms}", data)


def test_numbers_as_text_are_levels_for_those_who_mean_it(data):
    text = data.assign(x=(data.index % 25).astype(str).where(data.index > 5, "unknown"))
    assert len(bt.lm("y ~ factor(x)", text).coef) == 26


def test_a_fit_that_has_not_converged_says_so(data, monkeypatch):
    monkeypatch.setattr(pirls, "MOST_ITERATIONS", 1)
    with pytest.warns(bt.BattenWarning, match="not converged"):
        assert not bt.glm("count ~ x + z", data, "poisson").converged


@pytest.mark.parametrize(("fitter", "terms"), [(bt.glm, "x"), (bt.gam, "s(x)")])
def test_trace_prints_only_when_asked(data, capsys, fitter, terms):
    fitter(f"count ~ {terms}", data, "poisson")
    assert not capsys.readouterr().out
    fitter(f"count ~ {terms}", data, "poisson", trace=True)
    assert "Iteration 2: deviance" in capsys.readouterr().out


def test_one_row(data):
    model = bt.lm("y ~ 1", data[:1])
    assert model.coef.tolist() == pytest.approx([data.y[0]])
    assert model.df_residual == 0
    assert np.isnan(model.scale)
    assert "(Intercept)" in str(model.summary())


def test_more_columns_than_rows_aliases_the_last(data):
    model = bt.lm("y ~ x + z + w + cost", data[:3])
    assert model.coef.isna().tolist() == [False, False, False, True, True]
    np.testing.assert_allclose(model.fitted, data.y[:3])


@pytest.mark.parametrize(("fitter", "terms"), [(bt.lm, "x"), (bt.gam, "x"), (bt.gam, "s(x)")])
@pytest.mark.parametrize("slope", [0, 2])
def test_a_perfect_fit(data, fitter, terms, slope):
    model = fitter(f"y ~ {terms}", data.assign(y=3 + slope * data.x))
    np.testing.assert_allclose(model.predict({"x": [0.25, 0.5]}), [3 + slope / 4, 3 + slope / 2])
    assert "perfect" in str(model.summary())
    assert model.aic < -10_000


def test_a_saturated_gam_has_no_huge_aic(data):
    assert bt.gam("y ~ x", data[:2]).aic < -100


@pytest.mark.parametrize(("family", "value"), [("poisson", 0), ("binomial", 0), ("binomial", 1)])
def test_a_constant_response_on_the_edge_of_its_range(data, family, value):
    with pytest.warns(bt.BattenWarning, match="separated"):
        model = bt.glm("y ~ x", data.assign(y=value), family)
    assert model.null_deviance == pytest.approx(0, abs=1e-9)
    assert "separated" in str(model.summary())


def test_a_null_mean_that_the_link_cannot_reach(data):
    y = np.exp(-8 * data.x) * 3 - 0.5
    model = bt.glm("y ~ x", data.assign(y=y), "gaussian", "log")
    assert y.mean() < 0
    assert model.null_deviance == pytest.approx(((y - y.mean()) ** 2).sum())


@pytest.mark.parametrize("fitter", [bt.glm, bt.gam])
def test_an_intercept_alone(data, fitter):
    model = fitter("count ~ 1", data, "poisson", offset="log(w)")
    assert model.coef.tolist() == pytest.approx([np.log(data["count"].sum() / data.w.sum())])
    assert model.deviance == pytest.approx(model.null_deviance)


def test_an_offset_alone(data):
    model = bt.glm("count ~ 0 + offset(log(w))", data, "poisson")
    assert model.coef.empty
    assert model.df_residual == len(data)
    np.testing.assert_allclose(model.predict(data), data.w)
    assert model.deviance == pytest.approx(model.null_deviance)


def test_left_out_rows_have_no_model_matrix_and_no_draws():
    d = bt.datasets.load("warpbreaks")
    m = bt.lm("breaks ~ tension", d, subset="tension != 'H'")
    for values in (m.model_matrix(), m.simulate(3, seed=0)):
        assert np.isnan(np.asarray(values)).sum() * 3 == np.asarray(values).size
