"""Accuracy far out: separation, the edges of a range, and parameters at their limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from batten.families import Beta, Binomial, NegativeBinomial, Poisson, ScaledT, Tweedie, resolve_family
from batten.families.stirling import peak

ONE = np.ones(1)


def working(family, y, eta):
    eta = np.array(eta, float)
    with np.errstate(all="ignore"):
        return family.working(np.full_like(eta, y), eta, slopes=True)


@pytest.mark.parametrize(
    ("link", "distribution"),
    [
        ("logit", stats.logistic),
        ("probit", stats.norm),
        ("cloglog", stats.gumbel_l),
        ("cauchit", stats.cauchy),
    ],
)
@pytest.mark.parametrize("y", [0, 1])
def test_separation_loses_no_digits(link, distribution, y):
    family, eta = Binomial(link=link), np.array([-700, -40, -25, -3, -0.0, 0.0, 3, 25, 40, 700])
    rows = working(family, y, eta)
    with np.errstate(all="ignore"):
        log_tail = distribution.logcdf(eta) if y else distribution.logsf(eta)
        score = (2 * y - 1) * np.exp(distribution.logpdf(eta) - log_tail)
    assert_allclose(rows.deviance, -2 * log_tail, rtol=1e-11)
    usable = log_tail > -1e6  # Beyond this the reference subtracts two huge logarithms.
    assert_allclose(rows.score[usable], score[usable], rtol=1e-9)
    assert np.isfinite(rows).all()
    assert np.isfinite(working(family, y, [-1e4, 1e4])).all()


@pytest.mark.parametrize(
    ("name", "link", "y", "eta"),
    [
        ("binomial", "log", 1, 0.1),
        ("binomial", "identity", 0, -0.1),
        ("binomial", "sqrt", 0, -0.5),
        ("poisson", "identity", 0, -1),
        ("poisson", "sqrt", 2, -1),
        ("gaussian", "sqrt", 2, -1),
        ("gamma", "inverse", 2, -1),
        ("gamma", "identity", 2, -1),
        ("inverse_gaussian", "identity", 2, -1),
        ("inverse_gaussian", "inverse_squared", 2, -1),
        ("negative_binomial", "identity", 0, -0.1),
        ("negative_binomial", "log", 0, 800),
        ("tweedie", "identity", 0, -0.1),
        ("beta", "log", 0.5, 0.1),
    ],
)
def test_out_of_range_has_no_deviance(name, link, y, eta):
    assert not np.isfinite(working(resolve_family(name, link), y, [eta]).deviance[0])


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "tweedie"])
def test_a_group_of_zeros_can_run_off(name):
    rows = working(resolve_family(name), 0, [-30, -700, -5000])
    assert np.isfinite(rows).all()
    assert_allclose(rows.deviance, 0, atol=1e-5)


def test_peak_matches_the_gamma_function():
    x = np.geomspace(1e-8, 300, 60)
    exact = [
        x * np.log(x) - x - special.gammaln(x),
        np.log(x) - special.digamma(x),
        1 / x - special.polygamma(1, x),
        -1 / x**2 - special.polygamma(2, x),
    ]
    assert_allclose(peak(x), exact, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("theta", [1e8, 1e10])
def test_negative_binomial_reaches_the_poisson_limit(theta):
    y, mu, ones = np.array([0.0, 1, 7, 40]), np.array([2.0, 0.5, 9, 55]), np.ones(4)
    family = NegativeBinomial().with_free(np.log([theta]))
    excess = ((y - mu) ** 2 - y).sum() / (2 * theta)  # The first term of the expansion in 1 / theta.
    gain = family.loglik(y, mu, ones, 1.0).sum() - Poisson().loglik(y, mu, ones, 1.0).sum()
    assert_allclose(gain, excess, rtol=1e-4)
    _, first, second = family.saturated(y, ones, None, 1.0)
    rows = family.parameter_working(y, np.log(mu))
    assert_allclose(first - rows.deviance.sum() / 2, -excess, rtol=1e-4)
    assert_allclose(second - rows.deviance2.sum() / 2, excess, rtol=1e-4)


def test_negative_binomial_with_a_mean_far_above_the_count():
    assert_allclose(working(NegativeBinomial(2), 0, [60]).deviance, 4 * (60 - np.log(2)))


def test_scaled_t_reaches_the_normal_limit():
    y = np.array([-2.0, 0.3])
    assert_allclose(
        ScaledT(1e12, 2).loglik(y, 0 * y, np.ones(2), 1.0), stats.norm(0, 2).logpdf(y), rtol=1e-10
    )


@pytest.mark.parametrize("precision", [1e-3, 0.5, 4, 300, 1e6])
@pytest.mark.parametrize("y", [1e-200, 1e-8, 0.03, 0.5, 0.8, 1 - 1e-12])
def test_beta_deviance_is_measured_from_the_best_mean(precision, y):
    def loss(log_odds):
        return -2 * stats.beta.logpdf(y, *precision * special.expit([log_odds, -log_odds]))

    best = optimize.minimize_scalar(loss, bounds=(-30, 30), options={"xatol": 1e-9}).fun
    family, mu = Beta(precision), special.expit(0.4 * ONE)
    assert_allclose(family.deviance(y * ONE, mu), loss(0.4) - best, rtol=1e-8, atol=1e-9)
    assert working(family, y, np.linspace(-20, 20, 81)).deviance.min() >= 0


@pytest.mark.parametrize(("power", "scale"), [(1.1, 1), (1.5, 2), (1.5, 1e-3), (1.95, 3e-4), (1.3, 1e-9)])
def test_tweedie_cdf_integrates_its_density(power, scale):
    family = Tweedie(power)
    ends = np.array([max(2 - np.sqrt(scale * 2**power), 0.1), 2 + np.sqrt(scale * 2**power)])
    area, _ = integrate.fixed_quad(lambda y: np.exp(family.loglik(y, 2 * ONE, ONE, scale)), *ends, n=200)
    assert_allclose(np.diff(family.cdf(ends, 2 * ONE, ONE, scale)[1]), area, rtol=1e-6)


@pytest.mark.parametrize("power", [1.011, 1.5, 1.989])
def test_tweedie_series_meets_the_saddlepoint(power):
    family = Tweedie().with_free(special.logit([(power - 1.01) / 0.98]))
    series, saddlepoint = (family.saturated(ONE, ONE, None, 1e-4 * (1 + nudge)) for nudge in (1e-10, -1e-10))
    for ours, theirs in zip(series, saddlepoint, strict=True):
        assert_allclose(ours, theirs, atol=1e-6)
    huge = family.saturated(np.array([1e-300, 1e300]), np.ones(2), None, 1e-5)
    assert all(np.isfinite(part).all() for part in huge)


@pytest.mark.parametrize(
    ("family", "known"),
    [
        (Poisson(), stats.poisson),
        (NegativeBinomial(0.2), lambda mu: stats.nbinom(0.2, 0.2 / (0.2 + mu))),
        (resolve_family("inverse_gaussian"), stats.invgauss),
    ],
)
def test_quantiles_are_found_far_from_the_normal_guess(family, known):
    p, mu = np.meshgrid([1e-9, 0.025, 0.5, 0.975, 1 - 1e-6, np.nan], [1e-3, 0.4, 3.0, 500.0])
    assert_allclose(family.quantile(p, mu, ONE, 1.0), known(mu).ppf(p), rtol=1e-7)
