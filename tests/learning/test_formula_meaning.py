"""Formulas that could be taken for another model, or refused although R fits them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten as bt


@pytest.mark.parametrize(
    "term",
    ["(x | visit)", "(x || visit)", "(x + z | visit)", "(flag | visit/g)", "(x > 0 | visit)", "x | visit"],
)
def test_a_bar_is_not_taken_for_a_logical_or(data, term):
    with pytest.raises(bt.BattenError, match="random term"):
        bt.lm(f"y ~ z + {term}", data)


def test_a_bar_between_conditions_is_a_logical_or(data):
    want = bt.lm("y ~ either", data.assign(either=(data.x > 0.5) | (data.z > 0))).fitted
    for term in ("(x > 0.5 | z > 0)", "I(x > 0.5 | z > 0)"):
        assert_allclose(bt.lm(f"y ~ {term}", data).fitted, want)


@pytest.fixture
def cells(data):
    a, b = data.g.isin(["a", "b"]), data.g.isin(["a", "c"])
    return data.assign(a=a, b=b, dose=pd.factorize(data.g)[0], subject=data.g + data.visit.astype(str))


@pytest.mark.parametrize(
    ("terms", "by"),
    [
        ("a * b", "g"),
        ("a * b", "interaction(a, b)"),
        ("0 + a:b", "g"),
        ("relevel(g, 'b') + z", "g"),
        ("g", "ordered(g)"),
        ("poly(dose, 3)", "g"),
        ("as.numeric(a)", "a"),
        ("subject", "g"),
    ],
)
def test_a_by_factor_that_is_already_spanned_is_not_added(cells, terms, by):
    formula = f"y ~ {terms} + s(x, by = {by}, k = 4)"
    for source in (cells, pl.from_pandas(cells).lazy()):
        coefficients = bt.gam(formula, source).summary().coefficients["estimate"]
        assert list(coefficients.index) == list(bt.lm(f"y ~ {terms}", cells).coef.index)
        assert coefficients.notna().all()


@pytest.mark.parametrize("terms", ["z", "a + b", "flag", "dose"])
def test_a_by_factor_is_added_if_a_level_lacks_its_mean(cells, terms):
    m, want = (bt.gam(f"y ~ {terms}{more} + s(x, by = g, k = 4)", cells) for more in ("", " + g"))
    assert_allclose(m.fitted, want.fitted, atol=1e-6)


def test_an_added_by_factor_leaves_the_users_interaction_its_estimate(cells):
    m = bt.gam("y ~ a * flag + s(x, by = cell, k = 3)", cells.assign(cell=cells.g + cells.flag.astype(str)))
    assert np.isfinite(m.coef["aTRUE:flagTRUE"])
    assert_allclose(m.fitted, m.update("y ~ cell + s(x, by = cell, k = 3)").fitted, atol=1e-4)


@pytest.mark.parametrize("function", ["ns", "bs"])
@pytest.mark.parametrize("knots", ["-0.2, 0.5", "-0.2, -0.2, 0.5", "0.5, 2"])
def test_a_knot_on_the_boundary_adds_an_aliased_column(data, function, knots):
    data["z"] = data.z.clip(-0.2, 2)
    m, want = (bt.lm(f"y ~ {function}(z, knots = c({each}))", data) for each in (knots, 0.5))
    assert m.coef.isna().sum() == knots.count(",")
    new = {"z": [-1, -0.2, 1, 2, 3]}
    assert_allclose(m.predict(new), want.predict(new))


def _proportions(precision, rows=400):
    rng = np.random.default_rng(5)
    x = rng.uniform(-2, 2, rows)
    mu = 1 / (1 + np.exp(-x))
    return x, rng.beta(mu * precision, (1 - mu) * precision)


@pytest.mark.parametrize(
    ("precision", "stored"),
    [
        (0.5, lambda y: y),
        (0.5, lambda y: 1 - (1 - y)),
        (1.2, lambda y: y.astype(np.float32)),
        (1.5, lambda y: y.round(6)),
    ],
)
def test_a_beta_response_may_round_to_an_end(precision, stored):
    x, y = _proportions(precision)
    y = stored(y)
    assert np.isin(y, (0, 1)).any()
    m = bt.glm("y ~ x", {"x": x, "y": y}, "beta")
    assert_allclose(m.coef, [0, 1], atol=0.12)
    assert_allclose(m.family.precision, precision, rtol=0.15)
    assert_allclose(bt.glm("y ~ x", pl.LazyFrame({"x": x, "y": y}), "beta").coef, m.coef, atol=1e-5)


@pytest.mark.parametrize("end", [0.0, 1.0])
@pytest.mark.parametrize(
    ("precision", "count", "digits"), [(10, 1, 99), (3, 1, 2), (1, 100, 99), (2, 100, 6)]
)
def test_true_zeros_and_ones_are_refused(end, precision, count, digits):
    x, y = _proportions(precision)
    y = y.round(digits)
    y[:count] = end
    with pytest.raises(bt.BattenError, match="strictly between 0 and 1"):
        bt.glm("y ~ x", {"x": x, "y": y}, "beta")


def test_a_zero_is_true_if_far_smaller_values_could_have_been_stored():
    x, y = _proportions(0.5)
    y[0] = 0
    with pytest.raises(bt.BattenError, match="has the value 0"):
        bt.glm("y ~ x", {"x": x, "y": y}, "beta")
