"""Separation, Firth's remedy and the Poisson limit, against implementations written here."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import batten as bt

CUTOFF = stats.chi2.ppf(0.95, 1)


def rows(n=120, seed=2):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "g": rng.choice(list("abc"), n)})
    return d.assign(
        h=rng.choice(list("pq"), n), y=1.0 * (rng.random(n) < special.expit(d.z)), count=rng.poisson(3, n)
    )


def least(m, y, held=None, firth=False):
    """The least −2·loglik, less log|X'WX| for Firth's, with `held` = (column, value), by BFGS."""
    x = m.model_matrix().to_numpy()

    def objective(free):
        eta = x @ (free if held is None else np.insert(free, *held))
        if m.family.name == "poisson":
            value, weights = 2 * (np.exp(eta) - y * eta).sum(), np.exp(eta)
        else:
            value, weights = (
                2 * (np.logaddexp(0, eta) - y * eta).sum(),
                special.expit(eta) * special.expit(-eta),
            )
        return value - np.linalg.slogdet(x.T * weights @ x)[1] if firth else value

    with np.errstate(all="ignore"):
        return optimize.minimize(
            objective, np.zeros(x.shape[1] - (held is not None)), jac="3-point", tol=1e-9
        )


def assert_profile(m, y, firth=False):
    limits, floor = m.confint().to_numpy(), least(m, y, firth=firth).fun
    for column, side in np.argwhere(~np.isinf(limits)):
        assert_allclose(least(m, y, (column, limits[column, side]), firth).fun - floor, CUTOFF, atol=2e-3)
    return limits


SHAPES = {
    "a level of failures": ("g + z", lambda d: d.y * (d.g != "c"), {"gc"}),
    "a level of successes": ("g + z", lambda d: np.maximum(d.y, d.g == "b"), {"gb"}),
    "the first level": ("g + z", lambda d: d.y * (d.g != "a"), {"(Intercept)", "gb", "gc"}),
    "one cell": ("g * h", lambda d: d.y * ((d.g != "c") | (d.h != "q")), {"gc:hq"}),
    "a threshold with ties": (
        "round(x) + z",
        lambda d: np.where(d.x.round() == 0, d.y, d.x > 0),
        {"round(x)"},
    ),
    "complete": ("x", lambda d: 1.0 * (d.x > 0.5), {"(Intercept)", "x"}),
    "complete in two": ("x + z - 1", lambda d: 1.0 * (d.x > d.z), {"x", "z"}),
}


def named(call):
    with pytest.warns(bt.BattenWarning, match="separated") as caught:
        m = call()
    return m, set(str(caught[0].message).split("`")[1::2])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("n", [120, 5000])
@pytest.mark.parametrize("shape", SHAPES)
def test_separation_is_named(shape, n, link):
    formula, response, wanted = SHAPES[shape]
    assert named(lambda: bt.glm(f"y ~ {formula}", rows(n).assign(y=response), "binomial", link))[1] == wanted


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negative_binomial"])
def test_a_level_of_zero_counts_is_named(family):
    d = rows().assign(count=lambda d: d["count"] * (d.g != "b"))
    assert named(lambda: bt.glm("count ~ g + x", d, family))[1] == {"gb"}


@pytest.mark.parametrize("seed", range(8))
def test_strong_effects_and_rare_events_are_not_separation(seed):
    d = rows(2000, seed)
    d["strong"] = np.random.default_rng(seed).random(len(d)) < special.expit(25 * d.x)
    d["rare"] = d.groupby("g").cumcount() == 0
    assert bt.glm("strong ~ I(x / 1e6) + z", d, "binomial").converged
    assert bt.glm("rare ~ g", d, "binomial").converged
    assert bt.glm("as.numeric(rare) ~ g + z", d, "poisson").converged


@pytest.mark.parametrize("shape", SHAPES)
def test_limits_under_separation(shape):
    formula, response, wanted = SHAPES[shape]
    d = rows().assign(y=response)
    m, _ = named(lambda: bt.glm(f"y ~ {formula}", d, "binomial"))
    limits = assert_profile(m, d.y.to_numpy())
    running = m.coef.index.isin(wanted)
    assert (np.isinf(limits) == np.c_[running & (m.coef < 0), running & (m.coef > 0)]).all()


def test_complete_separation_leaves_other_coefficients_unbounded():
    d = rows().assign(y=lambda d: 1.0 * (d.x.round() > 0))
    m, _ = named(lambda: bt.glm("y ~ round(x) + z", d, "binomial"))
    assert list(m.confint().loc["z"]) == [-np.inf, np.inf]


@pytest.mark.parametrize("shape", SHAPES)
def test_firth_maximises_the_penalised_likelihood(shape):
    formula, response, _ = SHAPES[shape]
    d = rows(60).assign(y=response)
    m = bt.glm(f"y ~ {formula}", d, "binomial", firth=True)
    assert_allclose(m.coef, least(m, d.y.to_numpy(), firth=True).x, rtol=1e-4, atol=1e-4)
    assert np.isfinite(assert_profile(m, d.y.to_numpy(), firth=True)).all()


def test_firth_for_counts():
    d = rows().assign(count=lambda d: d["count"] * (d.g != "b"))
    m = bt.glm("count ~ g + x", d, "poisson", firth=True)
    assert_allclose(m.coef, least(m, d["count"].to_numpy(), firth=True).x, atol=1e-4)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    m = bt.glm("cbind(s, f) ~ x", {"x": [0, 1], "s": [0, 7], "f": [9, 3]}, "binomial", firth=True)
    assert_allclose(m.odds_ratios()["odds_ratio"], (7.5 / 3.5) / (0.5 / 9.5), rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_negative_binomial_reaches_the_poisson_limit_quietly(seed):
    d = rows(300, seed)
    d["count"] = np.random.default_rng(seed).binomial(8, special.expit(d.x / 2 - 1))
    m, poisson = (bt.glm("count ~ x + g", d, family) for family in ("negative_binomial", "poisson"))
    assert m.converged
    assert m.family.theta > 1e5
    assert_allclose(m.coef, poisson.coef, atol=1e-5)
    assert_allclose(m.confint(), poisson.confint(), atol=1e-4)
    assert bt.anova(poisson, m)["p_value"].iloc[1] > 0.49
