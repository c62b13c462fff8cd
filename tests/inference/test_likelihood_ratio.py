"""The test of a random term that others overlap: its exact value, its size, and when it is used."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import chdtrc

import batten as bt
from batten.inference.summaries import variance_tests

NESTED = 'y ~ s(place, bs = "re") + s(brood, bs = "re")'


def broods(rng, places, between, each=3, chicks=4):
    brood = np.arange(places * each).repeat(chicks)
    eta = rng.normal(0, between, places)[brood // each] + rng.normal(size=places * each)[brood]
    return {"place": brood // each, "brood": brood, "y": rng.normal(eta, 0.6)}


@pytest.mark.parametrize("unit", [1.0, 1e-6])
@pytest.mark.parametrize(("places", "between"), [(4, 5.0), (12, 1.0), (90, 0.5)])
def test_a_balanced_design_gives_the_ratio_that_its_mean_squares_imply(places, between, unit):
    data = broods(np.random.default_rng(places), places, between)
    means = data["y"].reshape(places, 3, 4).mean(axis=2)
    f = 3 * means.mean(axis=1).var(ddof=1) / means.var(axis=1, ddof=1).mean()
    outer, inner = places - 1, 2 * places
    ratio = (outer + inner) * np.log((outer * f + inner) / (outer + inner)) - outer * np.log(f)
    found = bt.gam(NESTED, data | {"y": unit * data["y"]}).summary().smooths["p_value"]["s(place)"]
    assert f > 1
    assert_allclose(found, chdtrc(1, ratio) / 2, rtol=1e-3)


def null_slopes(rng):
    g, x = np.arange(18).repeat(6), np.tile(np.arange(2.0, 8), 18)
    data = {"g": g.astype(str), "x": x, "y": rng.normal(rng.normal(size=18)[g])}
    return bt.gam('y ~ x + s(g, x, bs = "re") + s(g, bs = "re")', data)


def null_places(rng):
    return bt.gam(NESTED, broods(rng, 20, 0.0, each=2, chicks=2))


@pytest.mark.parametrize("null_model", [null_places, null_slopes])
def test_it_holds_its_size_beside_nested_and_correlated_terms(null_model):
    rng = np.random.default_rng(0)
    p = np.array([null_model(rng).summary().smooths["p_value"].iloc[0] for _ in range(300)])
    assert 0.015 < np.mean(p < 0.05) < 0.07
    assert np.mean(p < 0.01) <= 0.02


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_the_working_model_stands_in_well_for_a_refit(family):
    rng = np.random.default_rng(1)
    data = broods(rng, 30, 0.6)
    mu = np.exp(2 + data["y"].reshape(-1, 4).mean(axis=1).repeat(4) / 2)
    data["y"] = rng.poisson(mu) if family == "poisson" else rng.gamma(5, mu / 5)
    full, null = (bt.gam(each, data, family, "log") for each in (NESTED, 'y ~ s(brood, bs = "re")'))
    found = full.summary().smooths["p_value"]["s(place)"]
    assert_allclose(np.log(found), np.log(chdtrc(1, 2 * (null.score - full.score)) / 2), rtol=0.1)


def test_crossed_terms_keep_woods_test(monkeypatch):
    rng = np.random.default_rng(2)
    a, b = np.divmod(np.arange(300) % 150, 10)
    y = rng.normal(rng.normal(0, 0.2, 15)[a] + rng.normal(0, 0.2, 10)[b])
    m = bt.gam('y ~ s(a, bs = "re") + s(b, bs = "re")', {"a": a, "b": b, "y": y})
    found = m.summary().smooths
    monkeypatch.setattr(variance_tests, "LEAST_OVERLAP", np.inf)
    assert found.equals(m.update().summary().smooths)


def test_a_saved_model_gives_the_same_test(tmp_path):
    m = bt.gam(NESTED, broods(np.random.default_rng(3), 30, 0.5))
    m.save(tmp_path / "m.batten")
    assert_allclose(bt.load(tmp_path / "m.batten").summary().smooths, m.summary().smooths)
