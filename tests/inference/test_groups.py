"""Prediction intervals and simulations for groups that a model has not seen."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, stdtrit

import batten as bt

RESPONSES = {
    "poisson": lambda rng, eta: rng.poisson(np.exp(2 + eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(4, np.exp(3 + eta) / 4)),
    "gamma": lambda rng, eta: rng.gamma(3, np.exp(eta) / 3),
    "beta": lambda rng, eta: rng.beta(30 * expit(eta), 30 * expit(-eta)),
}


@pytest.fixture(scope="module")
def chicks():
    return bt.datasets.load("chickweight").astype({"Chick": str})


def test_a_new_groups_interval_adds_the_variance_components(chicks):
    m = bt.gam('weight ~ Time + s(Chick, bs = "re") + s(Chick, Time, bs = "re")', chicks)
    band = m.predict_interval({"Time": [4], "Chick": ["new"]}, kind="prediction").iloc[0]
    intercept, slope, noise = m.variance_components()["std_dev"] ** 2
    parts = np.array([intercept, 16 * slope, noise + band["se"] ** 2])
    df = parts.sum() ** 2 / (parts**2 / [49, 49, m.df_residual]).sum()
    assert_allclose(band["upper"] - band["fit"], stdtrit(df, 0.975) * np.sqrt(parts.sum()), rtol=1e-4)
    excluded = m.predict_interval({"Time": [4]}, kind="prediction", exclude=["s(Chick)", "s(Chick,Time)"])
    assert_allclose(excluded.iloc[0], band)


@pytest.mark.parametrize("family", RESPONSES)
def test_a_new_groups_interval_covers(family):
    rng, g = np.random.default_rng(0), np.arange(400).repeat(5)
    data = {"g": g, "y": RESPONSES[family](rng, rng.normal(size=400)[g])}
    m = bt.gam('y ~ s(g, bs = "re")', data, family, "logit" if family == "beta" else "log")
    band = m.predict_interval({"g": [-1]}, kind="prediction").iloc[0]
    y = RESPONSES[family](rng, rng.normal(size=20_000))
    assert 0.93 < np.mean((y >= band["lower"]) & (y <= band["upper"])) < 0.98


@pytest.mark.parametrize(
    "term",
    [
        's(Time, Chick, bs = "fs", k = 4)',
        's(Chick, bs = "re", by = Diet)',
        's(Chick, bs = "re", by = Time)',
        's(Diet, Chick, bs = "re")',
        'te(Time, Chick, bs = c("cr", "re"), k = 3)',
    ],
)
def test_simulations_match_the_interval_and_share_a_groups_effect(chicks, term):
    m = bt.gam(f"weight ~ Time + {term}", chicks)
    labels = [chicks.Chick[0], "new", "new", "other", "other"]
    new = pd.DataFrame({"Time": [20, 20, 20, 20, np.nan], "Diet": chicks.Diet[0], "Chick": labels})
    band, draws = m.predict_interval(new, kind="prediction"), m.simulate(1000, new=new).T
    quarter = (band["upper"] - band["lower"]) / 4
    assert quarter[1] > 1.25 * quarter[0]
    assert_allclose(draws.std()[1:], quarter[1:], rtol=0.1)
    assert_allclose(draws.std()[0], np.sqrt(m.scale), rtol=0.1)
    assert_allclose(draws.corr().iloc[1, 2:4], [1 - m.scale / draws[1].var(), 0], atol=0.1)


def test_only_the_unseen_level_of_a_nesting_adds_its_variance():
    rng, brood = np.random.default_rng(1), np.arange(600).repeat(3)
    y = rng.normal(rng.normal(0, 2, 200)[brood // 3] + rng.normal(size=600)[brood], 0.5)
    m = bt.gam('y ~ s(place, bs = "re") + s(brood, bs = "re")', {"y": y, "brood": brood, "place": brood // 3})
    band = m.predict_interval({"place": [0, 0, -1], "brood": [0, -1, -1]}, kind="prediction")
    added = ((band["upper"] - band["fit"]) / 1.96) ** 2 - band["se"] ** 2
    assert_allclose(added, np.cumsum(m.variance_components()["std_dev"][::-1] ** 2), rtol=0.02)
