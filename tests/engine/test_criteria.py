"""Each criterion's derivatives match finite differences, and each search ends at the true optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.engine.criteria.base import WorkingModel
from batten.engine.likelihoods.base import Middle
from batten.engine.problem import Iterate
from batten.fitting.estimate import pose
from batten.learning.training import train

DATA = bt.datasets.load("simulated").assign(group=np.arange(600) % 70)
MODELS = [
    ("y ~ s(x1) + te(x2, x3, k = 4)", "gaussian", None),
    ("event ~ s(x1) + s(x2)", "binomial", "probit"),
    ("count ~ s(x1) + s(group, bs = 're')", "poisson", None),
    ("positive ~ s(x1) + s(x2)", "gamma", "log"),
]
EXTENDED = [("over ~ s(x1) + s(x2)", "negative_binomial", None), ("amount ~ s(x1)", "tweedie", None)]
CASES = [(*model, method) for model in MODELS for method in ("REML", "ML", "GCV", "LOOCV")]
CASES += [(*model, "REML") for model in EXTENDED]


@pytest.mark.parametrize(("formula", "family", "link", "method"), CASES)
def test_derivatives_of_the_working_criterion(formula, family, link, method):
    m = bt.gam(formula, DATA, family, link, method=method)
    problem, coef = (
        pose(m._fit.request, train(m._fit.request, m._fit.data), m._fit.penalties),
        m._fit.solution.coef,
    )
    origin = np.r_[np.minimum(m._fit.solution.log_sp, 3), m.family.free, [0.0] * problem.estimates_scale]
    wanted = problem.wanted()._replace(middle=Middle(m._fit.solution.inverse))
    model = WorkingModel(
        problem, Iterate.at(coef, problem.likelihood.with_free(m.family.free), wanted), origin
    )
    if method == "LOOCV":
        model, _ = problem.criterion.anchor(model, origin, model.minimum(origin))
    x = origin + 0.2
    pairs = [(model(x + step), model(x - step)) for step in 1e-4 * np.eye(len(x))]
    assert_allclose([(a.value - b.value) / 2e-4 for a, b in pairs], model(x).gradient, rtol=1e-5, atol=1e-5)
    hessian = [(a.gradient - b.gradient) / 2e-4 for a, b in pairs]
    assert_allclose(hessian, model(x).hessian, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("formula", "family", "link", "method"), CASES)
def test_no_nearby_smoothness_scores_better(formula, family, link, method):
    m = bt.gam(formula, DATA, family, link, method=method)
    for step in np.vstack([np.eye(len(m.sp)), -np.eye(len(m.sp))]):
        nearby = bt.gam(formula, DATA, family, link, method=method, sp=m.sp * np.exp(0.02 * step))
        assert nearby.score > m.score - 1e-8 * abs(m.score)


def test_leaving_one_out_is_exact_for_least_squares():
    d = bt.datasets.load("cars").assign(w=np.arange(50) % 3 + 1.0)
    m = bt.gam("dist ~ s(speed)", d, weights="w", method="LOOCV")
    x, y, w = m.model_matrix().to_numpy(), d.dist.to_numpy(), d.w.to_numpy()
    errors = []
    for i in range(len(d)):
        rest = w * (np.arange(len(d)) != i)
        coef = np.linalg.solve((x.T * rest) @ x + np.diag(m._fit.solution.penalty.diagonal), x.T @ (rest * y))
        errors.append(w[i] * (y[i] - x[i] @ coef) ** 2)
    assert_allclose(m.score, np.mean(errors), rtol=1e-9)


@pytest.mark.parametrize(
    ("response", "family"),
    [("y", "gaussian"), ("event", "binomial"), ("over", "negative_binomial"), ("amount", "tweedie")],
)
@pytest.mark.parametrize(
    ("shape", "order", "sign"),
    [("increasing", 1, 1), ("decreasing", 1, -1), ("convex", 2, 1), ("concave", 2, -1)],
)
def test_a_shape_holds_within_and_beyond_the_data(response, family, shape, order, sign):
    m = bt.gam(f"{response} ~ s(x1, shape = '{shape}') + s(x2)", DATA, family)
    eta = m.predict({"x1": np.linspace(-1, 2, 900), "x2": 0.5}, type="link")
    assert (sign * np.diff(eta, order)).min() > -1e-9
    assert -1e-6 < m.summary().smooths["edf"].iloc[0] < 9
