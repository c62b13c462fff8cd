"""A small case of each way in which a search can go astray.

The CSV files hold simulated rows, but for one_plane.csv: the flights of one aircraft out of New York in 2013,
from the US Bureau of Transportation Statistics by way of the R package nycflights13 (CC0).
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import batten as bt
from batten.engine import outer
from batten.engine.likelihoods.base import Wanted
from batten.engine.pirls import pirls
from batten.engine.solve import finish, solve
from batten.engine.start import Start, begin
from batten.fitting import estimate
from benchmarks.agreement.comparison import fit
from benchmarks.agreement.hostile import draw_hostile
from benchmarks.agreement.mixed import draw_mixed
from benchmarks.agreement.random_models import draw


def case(name):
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
    d = case("negative_weights")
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
        "y ~ s(x0, bs = 'cr') + s(x1) + s(g2, bs = 're')", case("left_early"), weights="w", method="GCV"
    )
    assert_allclose(m.edf, 13.627, atol=0.01)  # mgcv's


def test_a_search_without_an_optimum_ends_on_a_real_fit_and_names_the_cause():
    with pytest.warns(bt.BattenWarning, match="separated"):
        m = bt.gam("y ~ s(x0, k = 5) + s(x1)", case("no_optimum"), "binomial")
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
    assert fast._fit.solution.iterations <= 6
    monkeypatch.setattr(estimate, "long_tails", lambda *_: None)
    monkeypatch.setattr(estimate, "CHEAP_PASS_ROWS", np.inf)
    plain = fast.update()
    assert_allclose(fast.edf, plain.edf, atol=0.02)
    assert_allclose(fast.fitted, plain.fitted, rtol=0.01, atol=1e-3)


def test_the_search_converges_beside_a_wall_where_a_row_of_a_tail_gains_weight():
    assert bt.gam("y ~ s(a) + s(c)", long_tailed("binomial"), "binomial").converged


def test_one_pass_rounds_that_circle_give_way_to_full_ones(monkeypatch):
    model, changes, settle = draw(206, [6000, 15_000, 45_000]), [], outer._settle

    def watched(problem, now, tolerance):
        changes.append(now.model.problem.accuracy.one_pass and not problem.accuracy.one_pass)
        return settle(problem, now, tolerance)

    monkeypatch.setattr(outer, "_settle", watched)
    fast = fit(model)
    assert any(changes)
    monkeypatch.setattr(estimate, "CHEAP_PASS_ROWS", np.inf)
    assert_allclose(fast.edf, fit(model).edf, atol=0.02)


def far_value(rows=3000):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, rows).astype(float)
    y = rng.poisson(np.exp(-2 + 0.04 * age))
    age[rows // 3] = 9999
    return {"age": age, "y": y}


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_a_far_value_that_the_sample_misses_is_not_aliased(family):
    d = far_value(100_000)
    m = bt.glm("y ~ age", d, family)
    columns = np.c_[np.ones(100_000), d["age"]]
    assert m.converged
    assert m.deviance < m.null_deviance
    assert (np.abs((d["y"] - m.fitted) @ columns) < 1e-3 * np.sqrt(m.fitted @ columns**2)).all()


@np.errstate(all="ignore")
def test_a_start_that_does_not_converge_gives_way_to_a_plain_one():
    m = bt.glm("y ~ age", far_value(), "poisson")
    problem = estimate.problem_of(m._fit)
    # The far row's linear predictor is over 300, and Newton's method lowers it by 1 at a time.
    beginning = begin(problem, Start(np.array([0.0, 6.0])))
    assert beginning.guessed
    assert not pirls(problem, beginning.iterate, m._fit.solution.penalty, Wanted()).converged
    assert_allclose(finish(beginning).coef, m._fit.solution.coef, rtol=1e-6)


def test_a_guess_that_ends_worse_than_the_null_model_is_dropped(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    d = {"x": x, "y": np.where(rng.random(400) < 0.8, 0.0, 50.0) + rng.normal(size=400)}
    family = bt.families.ScaledT(df=3, sigma=1)
    plain = bt.glm("y ~ x", d, family)
    astray = Start(np.array([50.0, 0.0]))
    assert solve(estimate.problem_of(plain._fit), astray).coef[0] > 45
    monkeypatch.setattr(estimate, "_guess", lambda *_: astray)
    assert_allclose(bt.glm("y ~ x", d, family).coef, plain.coef, atol=1e-6)


def test_a_shallow_minimum_at_the_edge_of_a_plateau_is_reached():
    assert bt.gam("arr_delay ~ s(dep_delay) + s(hour)", case("one_plane")).converged


@pytest.mark.parametrize("family", ["scaled_t", bt.families.ScaledT(df=4, sigma=0.3)])
@pytest.mark.parametrize("far", [9999, 1e9])
def test_heavy_tails_ignore_a_far_row_that_is_off_the_line_and_fit_one_that_is_on_it(family, far):
    rng = np.random.default_rng(0)
    x = rng.uniform(18, 90, 300)
    y = 0.03 * x + 0.3 * rng.standard_t(4, 300)
    x[0] = far
    assert bt.glm("y ~ x", {"x": x, "y": y}, family).coef["x"] == pytest.approx(0.03, abs=0.003)
    y[0] = 0.03 * far
    assert bt.glm("y ~ x", {"x": x, "y": y}, family).coef["x"] == pytest.approx(0.03, abs=1e-4)


def test_a_weak_frailty_converges_where_the_working_curvature_vanishes():
    rng = np.random.default_rng(1)
    g, x = rng.integers(0, 100, 400), rng.random(400)
    life, limit = rng.exponential(np.exp(np.sin(4 * x) + rng.normal(0, 0.2, 100)[g])), rng.exponential(5, 400)
    d = {"x": x, "g": g, "time": np.minimum(life, limit), "event": life < limit}
    assert bt.gam("Surv(time, event) ~ s(x, k = 6) + (1 | g)", d, "weibull").converged


# The values are mgcv's, from `python -m benchmarks.agreement --kind ordinary --seed 3428 3637`.
@pytest.mark.parametrize(("seed", "edf"), [(3428, 33.209), (3637, 4.896)])
def test_a_shallow_optimum_gives_way_to_a_straight_line_that_is_better(seed, edf):
    assert fit(draw(seed)).summary().smooths["edf"].sum() == pytest.approx(edf, abs=0.01)


def test_rounding_in_a_separated_level_does_not_reach_the_aic():
    model = draw_hostile(409)
    with pytest.warns(bt.BattenWarning, match="separated"):
        moved, plain = fit(model), fit(replace(model, origins={}))
    assert model.origins
    assert moved.aic == pytest.approx(plain.aic, abs=0.01)


# The scores are mgcv's, for a curve of a long tail, and lme4's, for slopes that can pass for intercepts.
@pytest.mark.parametrize(("model", "score"), [(draw_hostile(5069), 132.079), (draw_mixed(5073), 54.107)])
def test_an_optimum_that_smooths_away_an_overwhelming_signal_is_left(model, score):
    assert fit(model).score == pytest.approx(score, abs=0.01)
