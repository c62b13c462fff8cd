"""An optimum on the edge of the valid means is reached."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import xlogy

import batten as bt

MEANS = {
    ("binomial", "log"): lambda x: np.exp(np.minimum(-1 + 0.6 * x, 0)),
    ("binomial", "identity"): lambda x: np.clip(0.4 + 0.3 * x, 0, 1),
    ("poisson", "identity"): lambda x: np.maximum(1 + x, 0),
    ("poisson", "sqrt"): lambda x: np.maximum(0.5 + x, 0) ** 2,
}


def rows(family, link, whole_level):
    rng = np.random.default_rng(4)
    d = pd.DataFrame(
        {"x": rng.normal(size=200), "z": rng.normal(size=200), "g": rng.choice(list("abc"), 200)}
    )
    mu = MEANS[family, link](1.3 * d.x - 0.5 * d.z)
    if whole_level:
        mu = np.where(d.g == "c", 1.0 if link == "log" else 0.0, mu)
    return d.assign(y=rng.binomial(1, mu) if family == "binomial" else rng.poisson(mu))


@pytest.mark.parametrize("whole_level", [False, True])
@pytest.mark.parametrize(("family", "link"), MEANS)
def test_a_glm_is_the_constrained_optimum(family, link, whole_level):
    d = rows(family, link, whole_level)
    with pytest.warns(bt.BattenWarning, match="on the edge"):
        m = bt.glm("y ~ x + z + g", d, family, link)
    x, y = m.model_matrix().to_numpy(), d.y.to_numpy()

    def deviance(coef):
        mu = np.maximum(m.family.link.inverse(x @ coef), 1e-300)
        if family == "poisson":
            return 2 * (xlogy(y, y / mu) - y + mu).sum()
        return -2 * (xlogy(y, mu) + xlogy(1 - y, np.maximum(1 - mu, 1e-300))).sum()

    def room(coef):
        eta = x @ coef
        return -eta if link == "log" else np.r_[eta, 1 - eta] if family == "binomial" else eta

    best = minimize(deviance, m.coef, method="SLSQP", constraints={"type": "ineq", "fun": room})
    assert m.converged
    assert 0 < room(m.coef).min() < 1e-6
    assert m.deviance == pytest.approx(deviance(m.coef), abs=1e-6)
    assert m.deviance == pytest.approx(best.fun, abs=1e-3)


@pytest.mark.parametrize(("family", "link"), MEANS)
def test_a_gam_converges_there(family, link):
    d = rows(family, link, True)
    with pytest.warns(bt.BattenWarning, match="on the edge"):
        m, line = bt.gam("y ~ s(x, k = 6) + z + g", d, family, link), bt.glm("y ~ x + z + g", d, family, link)
    assert m.converged
    assert m.deviance < line.deviance + 1e-3
