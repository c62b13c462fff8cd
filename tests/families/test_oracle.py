"""R's values, made by oracle.R."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from batten.families import FAMILIES, Tweedie, resolve_family, resolve_link

R = json.loads(Path(__file__).with_name("oracle.json").read_text())


def at_estimates(name, fit):
    family = resolve_family(name)
    return replace(family, **dict(zip(family.parameters, fit["parameters"], strict=True)))


def unpack(name):
    fit = R["fits"][name]
    return at_estimates(name, fit), fit, *(np.array(fit[key], float) for key in ("y", "mu", "weights"))


def having(key):
    return [name for name, fit in R["fits"].items() if key in fit]


@pytest.mark.parametrize("name", R["links"])
def test_links(name):
    link, mu = resolve_link(name), np.array([0.01, 0.3, 0.9])
    assert_allclose(link.link(mu), R["links"][name], rtol=1e-12)
    assert_allclose(link.inverse(link.link(mu)), mu, rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "quantile"])
def test_deviance_variance_and_loglik(name):
    family, fit, y, mu, weights = unpack(name)
    deviance = weights @ family.deviance(y, mu)
    assert_allclose(deviance, fit["deviance"], rtol=1e-8)
    assert_allclose(family.variance(mu), fit["variance"], rtol=1e-8)
    scale = family.aic_scale(deviance, len(y), weights.sum(), fit["scale"])
    assert family.has_likelihood == (fit["loglik"] is not None)
    assert_allclose(family.loglik(y, mu, weights, scale).sum(), fit["loglik"] or np.nan, rtol=1e-8)


@pytest.mark.parametrize("name", having("saturated"))
def test_saturated_likelihood(name):
    family, fit, y, _, weights = unpack(name)
    assert_allclose(family.saturated(y, weights, None, fit["scale"]).value, fit["saturated"], rtol=1e-10)


@pytest.mark.parametrize("name", having("plain"))
def test_expected_weights_give_mgcvs_covariance(name):
    fit = R["fits"][name]
    family = at_estimates(name, fit["plain"])
    expected = family.working(
        np.array(fit["y"], float), family.link.link(np.array(fit["plain"]["mu"]))
    ).expected
    matrix = np.vander(R["x"], 2, increasing=True)
    assert_allclose(np.linalg.inv(matrix.T * expected @ matrix), fit["plain"]["vcov"], rtol=1e-6)


@pytest.mark.parametrize("name", having("cdf"))
def test_distribution(name):
    family, fit, y, mu, weights = unpack(name)
    assert_allclose(family.cdf(y, mu, weights, fit["scale"])[1], fit["cdf"], rtol=1e-9)
    assert_allclose(family.quantile(0.8, mu, weights, fit["scale"]), fit["quantile"], rtol=1e-9)


def test_tweedie_density():
    cases = R["tweedie"]
    ours = [
        Tweedie(power).loglik(np.array([y], float), np.array([y], float), np.ones(1), scale)[0]
        for y, power, scale in zip(cases["y"], cases["power"], cases["scale"], strict=True)
    ]
    assert_allclose(ours, cases["density"], rtol=1e-8, atol=1e-8)
