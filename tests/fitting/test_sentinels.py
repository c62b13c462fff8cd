"""One covariate of 9999 can carry a row's linear predictor to where its mean or its hazard is lost."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import batten as bt


def ages(rows):
    rng = np.random.default_rng(0)
    return rng, pd.DataFrame({"x": rng.uniform(20, 80, rows)})


@pytest.mark.parametrize(("link", "sentinel"), [("logit", 9999), ("logit", -20_000), ("cloglog", -9999)])
def test_a_beta_mean_may_round_to_zero_or_one(link, sentinel):
    rng, d = ages(4000)
    mu = special.expit((d.x - 50) / 20)
    d["y"] = rng.beta(200 * mu, 200 * (1 - mu))
    d.loc[0, "x"] = sentinel
    m = bt.glm("y ~ I(x - 50)", d, "beta", link)

    def loglik(intercept, slope, precision):
        eta = intercept + slope * (d.x - 50)
        if link == "logit":
            logs = special.log_expit([eta, -eta])
        else:
            logs = np.array([eta + np.log(special.exprel(-np.exp(eta))), -np.exp(eta)])
        shapes = precision * np.exp(logs)
        gammas = special.gammaln(shapes + 1) - logs - np.log(precision)
        return ((shapes - 1) * np.log([d.y, 1 - d.y]) - gammas).sum() + len(d) * special.gammaln(precision)

    found = np.array([*m.coef, m.family.precision])
    assert m.converged
    assert abs(m.predict(type="link")[0]) > 300
    assert m.loglik == pytest.approx(loglik(*found), abs=1e-6)
    assert -optimize.minimize(lambda at: -loglik(*at), found, method="Nelder-Mead").fun < m.loglik + 1e-3
    assert m.deviance == pytest.approx(np.sum(m.residuals() ** 2))


def test_the_deviance_residual_of_a_chance_that_rounds_to_one_is_finite():
    rng, d = ages(20_000)
    d["y"] = rng.binomial(1, special.expit((d.x - 50) / 10))
    d.loc[0] = 9999, 0
    m = bt.glm("y ~ x", d, "binomial")
    assert m.fitted[0] == 1
    assert m.residuals()[0] == pytest.approx(-np.sqrt(2 * m.predict(type="link")[0]))


@pytest.mark.parametrize(("response", "start"), [("Surv(t, e)", 0), ("Surv(start, t, e)", 0.5)])
@pytest.mark.parametrize("fitter", [bt.glm, bt.gam])
def test_a_row_that_is_at_risk_at_no_event_plays_no_part_in_a_cox_model(fitter, response, start):
    rng, d = ages(400)
    d = d.assign(z=rng.normal(size=400), start=0.0, t=rng.exponential(np.exp((50 - d.x) / 10)), e=1)
    d.loc[0, ["x", "start", "t", "e"]] = 9999, start, start + 1e-9, 0
    formula = f"{response} ~ x" + " + s(z, k = 5)" * (fitter is bt.gam)
    m, without = fitter(formula, d, "cox"), fitter(formula, d[1:], "cox")
    assert m.converged
    assert_allclose([m.coef["x"], m.loglik], [without.coef["x"], without.loglik], rtol=1e-4)
    assert m.residuals("martingale")[0] == 0
