"""Every family of several parameters: its derivatives, and its distribution against its density."""

import math
from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy import special, stats

import batten as bt
from batten.families import Distribution, ScaledT, resolve_family


class Logistic(Distribution):
    name = "logistic"
    default_links = {"mu": "identity", "sigma": "log"}  # noqa: RUF012

    def log_density(self, y, mu, sigma):
        z = (y - mu) / sigma
        return special.log_expit(z) + special.log_expit(-z) - np.log(sigma)


class Kumaraswamy(Distribution):
    default_links = {"a": "log", "b": "log"}  # noqa: RUF012
    support = (0, 1)

    def log_density(self, y, a, b):
        return np.log(a * b) + (a - 1) * np.log(y) + (b - 1) * np.log1p(-(y**a))


class Lognormal(Distribution):
    default_links = {"mu": "identity", "sigma": "log"}  # noqa: RUF012
    support = (0, math.inf)

    def log_density(self, y, mu, sigma):
        return -0.5 * ((np.log(y) - mu) / sigma) ** 2 - np.log(sigma * y * math.sqrt(2 * math.pi))


class Geometric(Distribution):
    default_links = {"p": "logit"}  # noqa: RUF012
    support = (0, math.inf)
    discrete = True

    def log_density(self, y, p):
        return np.log(p) + special.xlog1py(y, -p)


CASES = [
    ("gaussian", (3, 2)),
    ("gamma", (3, 0.4)),
    ("negative_binomial", (3, 1.5)),
    ("beta", (0.3, 7)),
    ("tweedie", (2, 1.4, 1.3)),
    ("tweedie", (40, 1.8, 0.02)),
    ("scaled_t", (1, 2, 6)),
    ("box_cox", (20, 0.3, 1.5)),
    ("box_cox", (20, 0.1, 0)),
    ("box_cox", (20, 0.05, -1.5)),
    ("shash", (1, 2, 0.5, 0.7)),
    ("shash", (1, 2, -1, 2.5)),
    ("gev", (1, 2, 0.15)),
    ("gev", (1, 2, 0)),
    ("gev", (1, 2, -0.2)),
    ("gumbel", (1, 2)),
    ("zero_inflated_poisson", (3, 0.3)),
    ("zero_inflated_negative_binomial", (3, 0.3, 2)),
    ("hurdle_poisson", (2, 0.6)),
    ("hurdle_negative_binomial", (2, 0.6, 1.2)),
    ("ziplss", (2, 0.6)),
    (ScaledT(df=5), (1, 2)),
    (Logistic, (1000, 0.01)),
    (Kumaraswamy, (2, 3)),
    (Lognormal, (1, 0.5)),
    (Geometric, (0.2,)),
]
every_case = pytest.mark.parametrize(("name", "point"), CASES, ids=str)


def family_at(name, point, rows):
    family = resolve_family(name).joint()
    values = np.repeat(np.array(point, float)[:, None], rows, axis=1)
    eta = np.array([link.link(each) for link, each in zip(family.links.values(), values, strict=True)])
    return family, values, eta


def slopes(function, eta, step=2e-5):
    """By each predictor, by five-point differences."""
    moves = step * np.eye(len(eta))[:, :, None]
    near, far = (np.array([function(eta + k * h) - function(eta - k * h) for h in moves]) for k in (1, 2))
    return (8 * near - far) / (12 * step)


@every_case
@np.errstate(all="ignore")
def test_derivatives_match_finite_differences(name, point):
    family, values, eta = family_at(name, point, 7)
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, 7)
    y = family.quantile(np.linspace(0.03, 0.97, 7), values, weights)
    pairs = list(combinations_with_replacement(range(len(eta)), 2))
    leverage = rng.normal(size=(len(pairs), 7))
    twice = np.array([[1.0 + (k != m)] for k, m in pairs])
    found = family.joint_working(y, eta, weights, leverage)
    close = {"rtol": 2e-6, "atol": 2e-6}
    np.testing.assert_allclose(found.loglik, family.loglik(y, values, weights), rtol=1e-11)
    score = slopes(lambda eta: family.loglik(y, family.values(eta), weights), eta)
    np.testing.assert_allclose(found.score, score, **close)
    hessian = slopes(lambda eta: family.joint_working(y, eta, weights).score, eta)
    np.testing.assert_allclose(found.observed, [-hessian[pair] for pair in pairs], **close)
    third = slopes(
        lambda eta: (family.joint_working(y, eta, weights).observed * leverage * twice).sum(0), eta
    )
    np.testing.assert_allclose(found.weight_slope, third, **close)
    mean = slopes(lambda eta: family.mean(family.values(eta)), eta[:, :1], 1e-3)
    np.testing.assert_allclose(family.mean_slopes(eta[:, :1]), mean, rtol=1e-4, atol=1e-5)


@every_case
def test_the_distribution_is_that_of_the_density(name, point):
    family, values, _ = family_at(name, point, 1)
    p = np.array([1e-12, 1e-7, 1e-3, 0.1, 0.5, 0.9, 0.999, 1 - 1e-7, 1 - 1e-12])
    if family.discrete:
        y = np.arange(200.0)
        mass = np.exp(family.loglik(y, values.repeat(200, 1), np.ones(200)))
        below, upto = family.cdf(y, values, np.ones(1))
        np.testing.assert_allclose([below, upto], [mass.cumsum() - mass, mass.cumsum()], atol=1e-12)
        assert (family.quantile(p[:-1], values, np.ones(1)) == np.searchsorted(mass.cumsum(), p[:-1])).all()
    else:
        edges = family.quantile(p, values, np.ones(1))
        nodes, weights = special.roots_legendre(60)
        half = np.diff(edges)[:, None] / 2
        y = (edges[:-1, None] + half * (1 + nodes)).ravel()
        mass = np.exp(family.loglik(y, values.repeat(len(y), 1), np.ones(len(y)))) * (half * weights).ravel()
        upto = family.cdf(edges, values, np.ones(1))[1]
        np.testing.assert_allclose(upto, np.maximum(p, upto[0]), atol=1e-8)
        np.testing.assert_allclose(mass.reshape(len(half), -1).sum(1), np.diff(upto), atol=1e-6)
        y, mass = np.append(y, edges[0]), np.append(mass, upto[0])
    mean = mass @ y
    assert family.mean(values)[0] == pytest.approx(mean, rel=1e-5)
    assert family.variance(values)[0] == pytest.approx(mass @ (y - mean) ** 2, rel=1e-3)


@every_case
def test_samples_follow_the_distribution(name, point):
    family, values, _ = family_at(name, point, 500)
    rng = np.random.default_rng(4)
    weights = rng.uniform(0.5, 2, 500)
    below, upto = family.cdf(family.sample(rng, values, weights), values, weights)
    assert stats.kstest(rng.uniform(below, upto), "uniform").pvalue > 0.005


@pytest.mark.parametrize("name", ["gamma", "negative_binomial", "beta", "tweedie", "scaled_t", "gaussian"])
def test_a_constant_parameter_gives_the_density_of_the_plain_family(name):
    plain, point = resolve_family(name), next(point for each, point in CASES if each == name)
    family, values, _ = family_at(name, point, 9)
    named, ones = dict(zip(family.predictors, point, strict=True)), np.ones(9)
    plain = type(plain)(**{each: named[each] for each in plain.parameters})
    scale = named["sigma"] ** 2 if name == "gaussian" else named.get("scale", 1.0)
    y = family.quantile(np.linspace(0.001, 0.999, 9), values, ones)
    np.testing.assert_allclose(family.loglik(y, values, ones), plain.loglik(y, values[0], ones, scale))


@pytest.mark.parametrize(
    ("name", "link"), [("multinomial", None), *(("ordinal", each) for each in ("logit", "probit", "cloglog"))]
)
def test_classes_have_probabilities_that_match_their_density(name, link):
    family = resolve_family(name, link).with_classes("abcd", [1] * 4, "y")
    eta, y = np.array([[0.3], [0.8], [1.7]]).repeat(4, 1), np.arange(4.0)
    chances = family.mean(eta)[:, 0]
    assert chances.sum() == pytest.approx(1)
    np.testing.assert_allclose(np.exp(family.loglik(y, eta, np.ones(4))), chances)
    np.testing.assert_allclose(family.cdf(y, eta, np.ones(4))[1], chances.cumsum())
    assert (family.quantile(chances.cumsum() - 1e-9, eta, np.ones(4)) == y).all()
    np.testing.assert_allclose(family.mean_slopes(eta), slopes(family.mean, eta), atol=1e-9)


def test_an_ordinal_class_far_in_a_tail_keeps_its_digits():
    family = resolve_family("ordinal", "probit").with_classes("abc", [1] * 3, "y")
    found = family.loglik(np.array([2.0, 0.0]), np.array([[-11.0, 12.0], [1.0, 1.0]]), np.ones(2))
    np.testing.assert_allclose(found, special.log_ndtr(-12.0))


@pytest.mark.parametrize(
    ("labels", "counts", "message"),
    [("abc", [3, 0, 2], "class `b`"), (range(31), [1] * 31, "at most 30"), ("a", [5], "two classes")],
)
def test_classes_that_cannot_be_fitted_are_refused(labels, counts, message):
    with pytest.raises(bt.BattenError, match=message):
        resolve_family("multinomial").with_classes(list(labels), counts, "y")


def test_links_are_chosen_by_parameter():
    family = resolve_family("gaussian", {"mu": "log", "sigma": "identity"})
    assert {name: link.name for name, link in family.links.items()} == {"mu": "log", "sigma": "identity"}
    with pytest.raises(bt.BattenError, match="`mu`, `sigma`"):
        resolve_family("gaussian", {"nu": "log"})
