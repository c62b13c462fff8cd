"""What every family owes the fitter, with every link."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from batten.families import (
    FAMILIES,
    LINKS,
    Beta,
    Family,
    Link,
    NegativeBinomial,
    ScaledT,
    Tweedie,
    resolve_family,
)

MU = np.linspace(0.15, 0.85, 8)
WEIGHTS = np.array([1.0, 2, 4, 4, 2, 8, 4, 1])
LIKELIHOODS = [name for name, family in FAMILIES.items() if family().has_likelihood]


class Wedderburn(Family):
    """A user's family: only a variance and a deviance."""

    mean_range = (0.0, 1.0)

    def variance(self, mu):
        return (mu * (1 - mu)) ** 2

    def deviance(self, y, mu):
        return 2 * ((2 * y - 1) * np.log(y * (1 - mu) / (mu * (1 - y))) + y / mu + (1 - y) / (1 - mu) - 2)


@dataclass(frozen=True)
class Softplus(Link):
    """A user's link: only the map and its inverse."""

    sharpness: float = 2.0

    def link(self, mu):
        return np.log(np.expm1(self.sharpness * mu)) / self.sharpness

    def inverse(self, eta):
        return np.logaddexp(0, self.sharpness * eta) / self.sharpness


def build(family, link=None):
    """The family away from its initial parameters, and a response for it."""
    family = resolve_family(family, link)
    family = family.with_free(family.free + 0.7)
    if family.binomial:
        return family, np.array([0, 0.5, 0.25, 1, 0, 0.875, 0.5, 1])
    if family.mean_range[0] == 0 and not family.open_support and not isinstance(family, Wedderburn):
        return family, np.array([0.0, 1, 3, 0, 14, 1, 2, 0])
    return family, np.array([0.05, 0.4, 0.2, 0.9, 0.55, 0.3, 0.97, 0.6])


def slope(function, at, step=3e-4):
    near, far = (function(at + k * step) - function(at - k * step) for k in (1, 2))
    return (8 * near - far) / (12 * step)


def gradient(function, at):
    return np.array([slope(lambda t, axis=axis: function(at + t * axis), 0.0) for axis in np.eye(len(at))])


def agree(ours, numerical):
    assert_allclose(ours, numerical, rtol=1e-5, atol=2e-6 * max(np.abs(numerical).max(initial=0), 1))


@pytest.mark.parametrize("link", [*LINKS, Softplus()], ids=str)
@pytest.mark.parametrize("name", [*FAMILIES, Wedderburn])
def test_derivatives_match_finite_differences(name, link):
    family, y = build(name, link)
    eta = family.link.link(MU)
    before = y.copy(), eta.copy()
    rows = family.working(y, eta, slopes=True)
    assert_array_equal((y, eta), before)
    assert_allclose(rows.mu, MU)
    assert (rows.observed is rows.expected) == family.canonical
    assert_array_equal(family.working(y, eta)[:5], rows[:5])

    by_eta = slope(lambda at: np.array(family.working(y, at)[1:5]), eta)
    for ours, numerical in zip((-2 * rows.score, -rows.observed, *rows[5:]), by_eta, strict=True):
        agree(ours, numerical)
    agree(family.variance_slope(MU), slope(family.variance, MU))
    agree(-2 * rows.score, slope(lambda at: family.deviance(y, family.link.inverse(at)), eta))
    if not isinstance(family, Beta):
        assert_allclose(rows.deviance, family.deviance(y, MU), atol=1e-12)

    if len(family.free):
        ours = family.parameter_working(y, eta)
        for field in ("deviance", "score", "observed"):
            by_free = gradient(
                lambda at, f=field: getattr(family.with_free(at).working(y, eta), f), family.free
            )
            agree(getattr(ours, field), by_free)
        agree(
            ours.deviance2,
            gradient(lambda at: family.with_free(at).parameter_working(y, eta)[0], family.free),
        )


@pytest.mark.parametrize(
    "name", [*FAMILIES, Wedderburn, ScaledT(df=2), ScaledT(sigma=2), Tweedie(1.3)], ids=str
)
@pytest.mark.parametrize("scale", [3.0, 1e-2, 1e-7])
def test_saturated_derivatives_and_frequencies(name, scale):
    family, y = build(name)
    count, frequencies = len(family.free), np.array([1, 2, 1, 3, 1, 1, 2, 1])

    def saturated(at):
        at_scale = 1.0 if family.known_scale else np.exp(at[-1])
        return family.with_free(at[:count]).saturated(y, WEIGHTS, frequencies * 1.0, at_scale)

    at = np.append(family.free, [] if family.known_scale else [np.log(scale)])
    value, first, second = saturated(at)
    agree(first, gradient(lambda at: saturated(at).value, at))
    agree(second, gradient(lambda at: saturated(at).gradient, at).reshape(len(at), len(at)))
    repeated = family.saturated(y.repeat(frequencies), WEIGHTS.repeat(frequencies), None, scale)
    assert_allclose(repeated.value, value)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_saturated_and_deviance_add_up_to_the_likelihood(name):
    family, y = build(name)
    scale = 1.0 if family.known_scale else 0.6
    weights = np.ones(8) if name in ("gamma", "inverse_gaussian") else WEIGHTS  # R weights these two ways.
    deviance = weights @ family.working(y, family.link.link(MU)).deviance
    whole = family.saturated(y, weights, None, scale).value - deviance / (2 * scale)
    assert_allclose(whole, family.loglik(y, MU, weights, scale).sum())


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_samples_have_the_stated_distribution(name):
    family, _ = build(name)
    scale, rows = 1.0 if family.known_scale else 0.6, 20_000
    weight = 3.0 if family.binomial or not family.known_scale else 1.0
    rng, mu, weights = np.random.default_rng(1), np.full(rows, 0.6), np.full(rows, weight)
    y = family.sample(rng, mu, weights, scale)
    family.check_response(y, weights, "y")
    assert_allclose([y.mean(), y.var()], [0.6, scale * family.variance(mu)[0] / weight], rtol=0.06)
    working = family.working(y, family.link.link(mu))
    assert_allclose(weight * np.mean(working.score**2) / scale, working.expected[0], rtol=0.06)

    below, upto = family.cdf(y, mu, weights, scale)
    p = below + (upto - below) * rng.random(rows)
    assert np.abs(np.sort(p) - np.linspace(0, 1, rows)).max() < 0.015
    assert_allclose(family.quantile(p[:200], mu[:200], weights[:200], scale), y[:200], rtol=1e-7)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("name", FAMILIES)
def test_the_start_is_valid_whatever_the_response(name, link):
    family = resolve_family(name, link)
    y, (low, high) = np.array([-3, 0, 1e-9, 0.5, 1, 250]), family.mean_range
    y = y[(y > low) & (y < high)] if family.open_support else y[(y >= low) & (y <= high)]
    for rows in (y, y[:1], y[-1:]):
        with np.errstate(all="ignore"):
            working = family.working(rows, family.link.link(family.start(rows, np.ones(len(rows)))))
        assert np.isfinite(working[:5]).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_no_rows(name):
    family, none = resolve_family(name), np.zeros(0)
    family.check_response(none, none, "y")
    assert family.response_warning(none, none) is None
    assert family.working(none, family.start(none, none), True).deviance.shape == (0,)
    assert family.parameter_working(none, none).score.shape == (len(family.free), 0)
    assert family.saturated(none, none, None, 1.0).value == 0


@pytest.mark.parametrize("family", [NegativeBinomial(2), Beta(30), ScaledT(8, 1e-4)], ids=str)
def test_started_is_near_the_truth(family):
    rng, ones = np.random.default_rng(2), np.ones(5000)
    mu = rng.uniform(0.3, 0.9, 5000)
    started = type(family)().started(family.sample(rng, mu, ones, 1.0), mu, ones)
    assert started.parameters == pytest.approx(family.parameters, rel=0.25)
    low, high = started.free_bounds
    degenerate = started.started(ones / 2, ones / 2, ones)
    assert ((low <= degenerate.free) & (degenerate.free <= high)).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_pickles(name):
    family, _ = build(name, "sqrt")
    assert pickle.loads(pickle.dumps(family)) == family
