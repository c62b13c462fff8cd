"""A small case of each way in which a search can go astray. The CSV files hold simulated rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import batten as bt
from batten.fitting import estimate
from benchmarks.comparison import fit
from benchmarks.random_models import draw


def simulated(name):
    return pd.read_csv(Path(__file__).with_name(f"{name}.csv"))


@pytest.mark.parametrize("method", ["REML", "ML", "GCV", "LOOCV"])
def test_a_straight_line_without_noise_converges(method):
    x = np.linspace(0, 1, 50)
    m = bt.gam("y ~ s(x)", {"x": x, "y": 1e6 + 2 * x}, method=method)
    assert_allclose(m.fitted, 1e6 + 2 * x, atol=1e-7, rtol=0)
    assert method == "LOOCV" or m.edf < 2.001


def test_a_curve_that_separates_the_data_warns():
    x = np.linspace(0, 1, 40)
    with pytest.warns(bt.BattenWarning, match="separated|not converged"):
        bt.gam("y ~ s(x)", pd.DataFrame({"x": x, "y": np.abs(x - 0.5) < 0.2}), family="binomial")


def test_negative_observed_weights_do_not_stall_the_search():
    d = simulated("negative_weights")
    formula = 'y ~ s(x0, bs = "cr") + te(x1, x2, k = 3) + s(x3, bs = "cr") + g4'
    m = bt.gam(formula, d, "inverse_gaussian", "log")
    assert m.converged
    assert_allclose(m.edf, 9.4, atol=0.1)  # mgcv's, on these simulated rows


def test_gcv_finds_its_way_back_from_too_many_degrees_of_freedom():
    m = bt.gam("y ~ s(x1, bs = 'cr')", bt.datasets.load("simulated"), method="GCV", gamma=150)
    assert m.converged
    assert 150 * m.edf < m.nobs


def test_cross_validation_does_not_jump_the_nearest_optimum():
    d = bt.datasets.load("mcycle").drop([2, 4, 21, 65, 70, 73, 76, 84, 91, 102, 108, 111, 112, 114, 125])
    assert_allclose(bt.gam("accel ~ s(times, k = 20)", d, method="LOOCV").edf, 12.34029, atol=1e-3)  # mgcv's


def test_a_smoothing_parameter_that_left_early_gets_a_second_look():
    m = bt.gam(
        "y ~ s(x0, bs = 'cr') + s(x1) + s(g2, bs = 're')", simulated("left_early"), weights="w", method="GCV"
    )
    assert_allclose(m.edf, 13.627, atol=0.01)  # mgcv's


def test_a_search_without_an_optimum_ends_on_a_real_fit_and_names_the_cause():
    with pytest.warns(bt.BattenWarning, match="separated"):
        m = bt.gam("y ~ s(x0, k = 5) + s(x1)", simulated("no_optimum"), "binomial")
    assert m.deviance < 1
    assert abs(m.score) < 1000


def test_curves_that_classify_every_row_warn_even_at_an_optimum():
    x = np.linspace(0, 1, 40)
    with pytest.warns(bt.BattenWarning, match="is separated"):
        m = bt.gam("y ~ s(x)", {"x": x, "y": np.abs(x - 0.5) < 0.2}, "binomial", sp=[1e-5])
    assert 1e-4 < m.deviance < 1


@pytest.mark.parametrize("family", ["gamma", "quasipoisson"])
def test_a_constant_response_is_named(family):
    with pytest.warns(bt.BattenWarning, match="is 2 in every row"):
        m = bt.gam("y ~ s(x)", {"x": np.arange(20.0), "y": np.full(20, 2.0)}, family)
    assert_allclose(m.fitted, 2)


def long_tailed(family):
    rng = np.random.default_rng(3)
    a, c = rng.lognormal(0, 1.5, 45_000), rng.standard_t(2, 45_000)
    eta = np.tanh(np.log(a)) + np.tanh(c)
    y = rng.gamma(3, np.exp(eta))
    y = {"binomial": rng.binomial(1, expit(eta)), "gamma": y, "negative_binomial": rng.poisson(y)}[family]
    return {"a": a, "c": c, "y": y}


@pytest.mark.parametrize(
    ("family", "link", "method"),
    [("binomial", "probit", "GCV"), ("gamma", "log", "REML"), ("negative_binomial", None, "ML")],
)
def test_long_tails_take_few_rounds_to_the_same_fit(monkeypatch, family, link, method):
    fast = bt.gam("y ~ s(a) + s(c)", long_tailed(family), family, link, method=method)
    assert fast.solution.iterations <= 6
    monkeypatch.setattr(estimate, "long_tails", lambda *_: None)
    monkeypatch.setattr(estimate, "CHEAP_PASS_ROWS", np.inf)
    plain = fast.update()
    assert_allclose(fast.edf, plain.edf, atol=0.02)
    assert_allclose(fast.fitted, plain.fitted, rtol=0.01, atol=1e-3)


def test_the_search_converges_beside_a_wall_where_a_row_of_a_tail_gains_weight():
    assert bt.gam("y ~ s(a) + s(c)", long_tailed("binomial"), "binomial").converged


@pytest.mark.parametrize("seed", [206, 623], ids=["quick rounds circle", "the sample leads astray"])
def test_the_shortcuts_for_many_rows_give_way(monkeypatch, seed):
    model = draw(seed, [6000, 15_000, 45_000])
    fast = fit(model)
    monkeypatch.setattr(estimate, "CHEAP_PASS_ROWS", np.inf)
    monkeypatch.setattr(estimate, "SAMPLE_ROWS_PER_COLUMN", np.inf)
    assert_allclose(fast.edf, fit(model).edf, atol=0.02)
