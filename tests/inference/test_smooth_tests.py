"""The weighted chi-squared tail, the level of the smooths' tests, and their forms for many groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import batten as bt
from batten.design import layout
from batten.inference import uncertainty
from batten.inference.summaries import variance_tests
from batten.inference.summaries.chi_squared import ratio_tail, upper_tail
from batten.inference.summaries.smooth_tests import smooth_table

RESPONSES = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: rng.binomial(1, special.expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
}


@pytest.mark.parametrize("df", [1, 2, 7.5, 300, 100_000])
@pytest.mark.parametrize("p", [0.999, 0.5, 0.05, 1e-6, 1e-30])
def test_one_weight_gives_the_chi_squared_and_f_tails(df, p):
    x, one = special.chdtri(df, p), np.array([df], float)
    assert_allclose(upper_tail(3 * x, np.array([3.0]), one), p, rtol=1e-6)
    for scale_df in (1, 20, 1e6):
        assert_allclose(
            ratio_tail(x, np.ones(1), one, scale_df), special.fdtrc(df, scale_df, x / df), rtol=1e-6
        )


@pytest.mark.parametrize("x", [1e-3, 1, 10, 200])
def test_unequal_weights_give_the_tail_of_a_sum_of_exponentials(x):
    want = (np.exp(-x / 2) - 0.01 * np.exp(-x / 0.02)) / 0.99
    assert_allclose(upper_tail(x, np.array([1.0, 0.01]), np.full(2, 2.0)), want, rtol=1e-7)


@pytest.mark.parametrize("family", RESPONSES)
def test_p_values_keep_their_level_under_the_null(family):
    rng, found = np.random.default_rng(1), []
    for _ in range(200):
        x, z, groups = *rng.random((2, 250)), rng.integers(12, size=250)
        data = {"x": x, "z": z, "g": groups, "y": RESPONSES[family](rng, np.sin(5 * x))}
        m = bt.gam('y ~ s(x, bs = "cr") + s(z, bs = "cr") + s(g, bs = "re")', data, family)
        found.append(m.summary().smooths["p_value"].iloc[1:])
    for level in (0.05, 0.25):
        rejected = (np.array(found) < level).mean(axis=0)
        assert_allclose(rejected, level, atol=3 * np.sqrt(level * (1 - level) / len(found)))


@pytest.fixture(scope="module")
def grouped():
    rng = np.random.default_rng(2)
    g, (x, z) = rng.integers(90, size=900), rng.normal(size=(2, 900))
    effects = rng.normal(size=(2, 90)) * 0.25
    y = np.sin(x) + effects[0, g] + effects[1, g] * z + rng.normal(size=900)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g.astype(str), "f": (g % 3).astype(str)})


GROUP_TERMS = pytest.mark.parametrize(
    "terms", ['s(g, bs = "re")', 's(g, bs = "re") + s(g, z, bs = "re")', 's(z, g, bs = "fs", k = 4)']
)


@GROUP_TERMS
def test_eliminating_groups_leaves_the_aic_as_it_is(grouped, terms, monkeypatch):
    eliminated = bt.gam(f"y ~ f + s(x) + {terms}", grouped)
    monkeypatch.setattr(layout, "FEWEST_RANDOM_COLUMNS", 10**6)
    whole = bt.gam(f"y ~ f + s(x) + {terms}", grouped)
    assert eliminated._fit.design.grouped
    assert_allclose(*(uncertainty.corrected_edf(m._fit) for m in (eliminated, whole)), rtol=1e-6)


@GROUP_TERMS
def test_eliminating_groups_and_matching_moments_change_nothing(grouped, terms, monkeypatch):
    formula = f"y ~ f + s(x) + {terms}"
    monkeypatch.setattr(uncertainty, "MOST_TRIANGULAR_WORK", 0)
    eliminated = bt.gam(formula, grouped)
    monkeypatch.setattr(layout, "FEWEST_RANDOM_COLUMNS", 10**6)
    whole = bt.gam(formula, grouped)
    assert eliminated._fit.design.grouped
    assert not whole._fit.design.grouped
    exact = whole.summary().smooths
    assert_allclose(eliminated.summary().smooths, exact, rtol=1e-3)
    assert_allclose(*(uncertainty.corrected_edf(m._fit) for m in (eliminated, whole)), rtol=1e-5)
    assert_allclose(*(m.predict_interval(unconditional=True)["se"] for m in (eliminated, whole)), rtol=1e-4)

    monkeypatch.setattr(variance_tests, "MOST_EIGENVALUES", 20)
    matched = smooth_table(replace(whole._fit))
    assert_allclose(smooth_table(replace(eliminated._fit)), matched, rtol=1e-3)
    assert_allclose(matched.iloc[:, :3], exact.iloc[:, :3], rtol=1e-6)
    assert_allclose(np.log(matched["p_value"]), np.log(exact["p_value"]), rtol=0.03)


@pytest.mark.parametrize("basis", ["cr", "cs"])
def test_a_shape_that_holds_a_term_flat_gives_no_evidence(basis):
    x = np.linspace(0, 1, 200)
    data = {"x": x, "y": 3 * x + np.random.default_rng(3).normal(size=200) * 0.3}
    flat, rising = (
        bt.gam(f'y ~ s(x, bs = "{basis}", shape = "{shape}")', data) for shape in ("decreasing", "increasing")
    )
    assert flat.summary().smooths["p_value"].item() == 1
    assert rising.summary().smooths["p_value"].item() < 1e-20
    assert_allclose(flat.aic, bt.lm("y ~ 1", data).aic, atol=1e-3)


def test_the_order_of_terms_does_not_change_the_correction(grouped):
    one, other = (bt.gam(formula, grouped) for formula in ("y ~ s(x) + s(z) + f", "y ~ f + s(z) + s(x)"))
    assert_allclose(*(m.predict_interval(unconditional=True)["se"] for m in (one, other)), rtol=1e-4)
