"""The partial likelihood's derivatives against finite differences."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.engine.likelihoods.base import Middle, Wanted
from batten.engine.symmetric import Dense
from batten.model.model import fit_of


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize(
    "response", ["Surv(time, event)", "Surv(time + w, event)", "Surv(start, time, event)"]
)
def test_the_score_the_hessian_and_the_weight_gradient(ties, response, monkeypatch):
    monkeypatch.setattr("batten.fitting.cox.BATCH_ROWS", 25)
    monkeypatch.setattr("batten.engine.likelihoods.cox.CELLS_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((90, 3)), columns=["x", "z", "w"])
    data = data.assign(time=rng.integers(1, 25, 90), event=rng.random(90) < 0.7, site=np.arange(90) % 3)
    data["event"] &= data.site != 1
    data["start"] = np.floor(data.time * rng.random(90))
    formula = f"{response} ~ x + s(z, k = 5) + strata(site) + offset(x * z)"
    likelihood = fit_of(bt.gam(formula, data, bt.families.Cox(ties=ties), weights="w")).partial_likelihood()
    coef, root = rng.normal(0, 0.3, 6), rng.normal(size=(6, 6))
    root[0] = 0.0
    at = likelihood.expand(coef, Wanted(middle=Middle(Dense(root @ root.T))))
    for j, step in enumerate(1e-5 * np.eye(6)):
        up, down = (likelihood.expand(coef + sign * step, Wanted()) for sign in (1, -1))
        assert_allclose((up.deviance - down.deviance) / 2e-5, -2 * at.score[j], atol=1e-6)
        assert_allclose((down.score - up.score) / 2e-5, at.observed.dense[j], atol=1e-6)
        change = np.trace(root.T @ (up.observed.dense - down.observed.dense) @ root) / 2e-5
        assert_allclose(change, at.weight_gradient.coef[j], atol=1e-5)
