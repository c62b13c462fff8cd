"""The penalty of a covariance: its derivatives with each kind of factor, and its boundary."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.engine.criteria.base import WorkingModel
from batten.engine.likelihoods.base import Middle
from batten.engine.problem import Iterate
from batten.engine.small_blocks import inverse_roots, products
from batten.fitting.estimate import pose
from batten.learning.training import train

DATA = bt.datasets.load("simulated")
DATA = DATA.assign(few=np.arange(600) % 9, many=np.arange(600) % 70, other=np.arange(600) // 15)


@pytest.mark.parametrize("method", ["REML", "ML"])
@pytest.mark.parametrize(
    ("formula", "family", "kind"),
    [
        ("y ~ s(x1, k = 5) + (x2 + x3 | few)", "gaussian", "Dense"),
        ("y ~ s(x1, k = 5) + (x2 | many) + (0 + x3 | many) + (x3 | few)", "gaussian", "Grouped"),
        ("count ~ s(x1, k = 5) + (x2 | many)", "poisson", "Grouped"),
        ("y ~ s(x1, k = 5) + (x2 | many) + (x3 | other)", "gaussian", "SelectedInverse"),
    ],
)
def test_derivatives_of_the_criterion(formula, family, kind, method, monkeypatch):
    if kind == "SelectedInverse":
        monkeypatch.setattr("batten.design.layout.LEAST_SPARSE_WORK", 0)
    fit = bt.gam(formula, DATA, family, method=method)._fit
    assert type(fit.solution.inverse).__name__ == kind
    problem = pose(fit.request, train(fit.request, fit.data))
    origin = np.r_[np.linspace(0.3, 1.2, len(fit.solution.log_sp)), [0.0] * problem.estimates_scale]
    wanted = problem.wanted()._replace(middle=Middle(fit.solution.inverse))
    model = WorkingModel(problem, Iterate.at(fit.solution.coef, problem.likelihood, wanted), origin)
    x = origin + 0.2
    pairs = [(model(x + step), model(x - step)) for step in 1e-4 * np.eye(len(x))]
    assert_allclose([(a.value - b.value) / 2e-4 for a, b in pairs], model(x).gradient, rtol=1e-5, atol=1e-5)
    hessian = [(a.gradient - b.gradient) / 2e-4 for a, b in pairs]
    assert_allclose(hessian, model(x).hessian, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("groups", [12, 80])
@pytest.mark.parametrize("size", [0.5, 30, 1000])
def test_a_correlation_of_one_is_reached_however_large_the_effects(groups, size):
    """Each group's own least-squares line is exactly on a ray, so the optimum is singular."""
    rng, x = np.random.default_rng(1), np.linspace(0, 1, 8)
    design, noise = np.column_stack([np.ones(8), x]), rng.normal(size=(8, groups))
    noise -= design @ np.linalg.lstsq(design, noise)[0]
    y = noise + size * np.outer(1 + 2 * x, rng.normal(size=groups))
    d = pd.DataFrame({"y": y.T.ravel(), "x": np.tile(x, groups), "g": np.repeat(np.arange(groups), 8)})
    m = bt.gam("y ~ x + (x | g)", d)
    (intercept, both), (_, slope) = m.random_covariance().to_numpy()
    assert m.converged
    assert_allclose([both / intercept, slope / intercept], [2, 4], rtol=1e-4)
    assert "a correlation of +1" in m.summary().notes[0]


@pytest.mark.parametrize(("intercept", "slope"), [(0, 0), (3, 0), (1, 2)])
def test_a_response_on_one_exact_line_has_no_group_effects(intercept, slope):
    m = bt.gam("y ~ x1 + (x1 | few)", DATA.assign(y=intercept + slope * DATA.x1))
    assert m.converged
    assert_allclose(m.coef.iloc[:2], [intercept, slope], atol=1e-9)
    assert_allclose(m.random_covariance(), 0, atol=1e-20)


@pytest.mark.parametrize("term", ["(1 | few)", "(x1 | few)", "s(factor(few), bs = 're')"])
def test_a_response_that_is_constant_within_groups_gets_a_warning(term):
    with pytest.warns(bt.BattenWarning, match="fit the response exactly"):
        bt.gam(f"y ~ x1 + {term}", DATA.assign(y=np.sin(DATA.few)))


@pytest.mark.parametrize("width", [1, 2, 3, 9])
def test_small_blocks_agree_with_numpy(width):
    left = np.random.default_rng(0).normal(size=(300, width, width + 2))
    blocks = products(left, left.mT)
    assert_allclose(blocks, left @ left.mT)
    assert_allclose(inverse_roots(blocks), np.linalg.inv(np.linalg.cholesky(blocks)), atol=1e-10)
    assert np.isnan(inverse_roots(-blocks)[:, 0, 0]).all()
