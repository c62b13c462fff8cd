"""Firth's penalised likelihood can have several modes, and the fit is the highest."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import batten as bt


def objective(coef, x, y):
    eta = x @ coef
    weights = expit(eta) * expit(-eta)
    information = (x.T * weights) @ x
    sign, logdet = np.linalg.slogdet(information)
    if sign <= 0 or logdet < -60:
        return 1e5, 0 * coef
    leverage = weights * np.einsum("ij,ij->i", x @ np.linalg.inv(information), x)
    value = 2 * (np.logaddexp(0, eta) - y * eta).sum() - logdet
    return value, -2 * x.T @ (y - expit(eta) + leverage * (0.5 - expit(eta)))


def test_one_far_value_does_not_flatten_the_slope():
    x = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.1, 1.3, 1.6, 2, 2.5, 3, 4, 6, 9, 15, 300])
    m = bt.glm("y ~ x", {"x": x, "y": x > 1}, "binomial", firth=True)
    assert m.coef.tolist() == pytest.approx([-6.26088, 6.02007], abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_no_search_from_many_starts_finds_a_higher_mode(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.lognormal(0, 2, (2, 25))
    y = 1.0 * (rng.random(25) < expit([0.3, 2, 20][seed % 3] * (a - 1) - 0.3 * (b - 1)))
    m, x = bt.glm("y ~ a + b", {"a": a, "b": b, "y": y}, "binomial", firth=True), np.c_[np.ones(25), a, b]
    slopes = 10 ** rng.uniform(-3, 1, (10, 2)) * [1, -1]
    best = min(minimize(objective, np.r_[-each[0], each], (x, y), jac=True).fun for each in slopes)
    assert m.converged
    assert objective(m.coef.to_numpy(), x, y)[0] < best + 0.02


def test_an_offset_alone_has_nothing_to_penalise():
    d = {"x": np.linspace(-1, 1, 6), "y": [0, 1, 0, 1, 1, 1]}
    plain, firth = (bt.glm("y ~ 0 + offset(x)", d, "binomial", firth=each) for each in (False, True))
    assert firth.deviance == pytest.approx(plain.deviance)
