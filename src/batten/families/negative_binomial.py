"""The negative binomial distribution."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.base import OMITTED, TINY
from batten.families.counts import (
    Counts,
    count_log_density,
    count_probability,
    count_tails,
    count_variance,
    counts_warning,
    saturated_poisson,
    tabulate,
    y_log_ratio,
)
from batten.families.distribution import Distribution, Links
from batten.families.links import Log
from batten.families.parametric import Parameter, ParametricFamily
from batten.families.stirling import peak
from batten.families.taylor import Number
from batten.families.working import ParameterWorking, Saturated, Working, one_parameter

_THETA = Parameter("theta", 1.0, allowed=(0.0, math.inf), searched=(1e-6, 1e10))


@dataclass(frozen=True)
class NegativeBinomial(ParametricFamily):
    """Counts that vary more than Poisson's: Var(y) = mu + mu² / theta.

    `theta` is estimated unless you give it. A prior weight multiplies a row's log-likelihood.

    The deviance is 2 [y log(y / mu) − (y + θ) log(1 + r)], where r = (y − mu) / (mu + θ). Working with r
    keeps every digit as θ grows and the distribution becomes Poisson's.
    """

    theta: float = OMITTED

    name = "negative_binomial"
    default_link = "log"
    known_scale = True
    discrete = True
    mean_range = (0.0, math.inf)

    def _parameters(self) -> tuple[Parameter, ...]:
        return (_THETA,)

    def joint(self) -> Distribution:
        return JointNegativeBinomial(self._fixed("theta"), link=self.link)

    def response_warning(self, y: Array, weights: Array) -> str | None:
        return counts_warning(self.name, y)

    def _guess(self, y: Array, weights: Array) -> Array:
        return np.maximum(y, 1 / 6)

    def _first_guess(self, y: Array, mu: Array, weights: Array) -> dict[str, float]:
        """From E[(y − mu)² − y] = mu² / θ, weighted so that the largest means do not decide it alone."""
        share = weights / np.square(1 + mu)
        excess = (share @ (np.square(y - mu) - y)) / (share @ np.square(mu))
        return {"theta": 1 / float(np.clip(excess, 0.02, 20.0))}

    def variance(self, mu: Array) -> Array:
        return np.maximum(mu + mu * mu / self.theta, TINY)

    def variance_slope(self, mu: Array) -> Array:
        return 1 + 2 * mu / self.theta

    def variance_curvature(self, mu: Array) -> Array:
        return np.full_like(mu, 2 / self.theta)

    def deviance(self, y: Array, mu: Array) -> Array:
        half = special.rel_entr(y, mu) - (y + self.theta) * self._log_ratio(y, mu)
        return 2 * np.maximum(half, 0.0)

    def _log_ratio(self, y: Array, mu: Array) -> Array:
        """log(1 + r), as ±log1p of a positive number: 1 + r itself rounds to 0 where mu dwarfs y + θ."""
        residual, size = y - mu, np.minimum(y, mu)
        size += self.theta
        np.abs(np.divide(residual, size, out=size), out=size)
        return np.copysign(np.log1p(size, out=size), residual, out=size)

    def working(self, y: Array, eta: Array, slopes: bool = False) -> Working:
        if type(self.link) is not Log:
            return super().working(y, eta, slopes)
        mu = np.exp(eta)
        ratio, share, expected, observed = self._on_log_scale(y, mu)
        deviance = y_log_ratio(y, eta)
        deviance -= (y + self.theta) * self._log_ratio(y, mu)
        deviance += deviance
        ratio *= self.theta
        if not slopes:
            return Working(mu, deviance, ratio, observed, expected)
        return Working(
            mu, deviance, ratio, observed, expected, observed * (1 - 2 * share), expected * (1 - share)
        )

    def _on_log_scale(self, y: Array, mu: Array) -> tuple[Array, Array, Array, Array]:
        """r, mu / (mu + θ), and the expected and observed weights by log(mu)."""
        inverse = 1 / (mu + self.theta)
        share = mu * inverse
        expected = self.theta * share
        return (y - mu) * inverse, share, expected, expected * (y + self.theta) * inverse

    def _parameter_working(self, y: Array, eta: Array) -> ParameterWorking:
        mu = self.link.inverse(eta)
        ratio, share, _, observed = self._on_log_scale(y, mu)
        score, inverse = self.theta * ratio, 1 / (y + self.theta)
        first = 2 * self.theta * (ratio - self._log_ratio(y, mu))
        second = first - 2 * score * score * inverse
        rows = one_parameter(first, second, score * share, observed * (2 * share - y * inverse))
        return self._from_log_mean(rows, eta, mu)

    def loglik(self, y: Array, mu: Array, weights: Array, scale: float) -> Array:
        return weights * (saturated_poisson(y) + self._beyond_poisson(y)[0] - 0.5 * self.deviance(y, mu))

    def _beyond_poisson(self, y: Array) -> Array:
        """The saturated log density less Poisson's, peak(θ) − peak(y + θ), and its derivatives by θ."""
        return peak(self.theta)[:, None] - peak(y + self.theta)

    def _saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        counts, mass = tabulate(y, weights, frequencies)
        value, first, second, _ = self._beyond_poisson(counts) @ mass
        slope = self.theta * first
        curvature = slope + self.theta * self.theta * second
        return Saturated(value + saturated_poisson(counts) @ mass, np.array([slope]), np.array([[curvature]]))

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        return count_tails(lambda count: count_probability(count, mu, self.theta), y)

    def sample(self, rng: np.random.Generator, mu: Array, weights: Array, scale: float) -> Array:
        return np.asarray(rng.poisson(rng.gamma(self.theta, mu / self.theta)), dtype=np.float64)


@dataclass(frozen=True)
class JointNegativeBinomial(Counts):
    """With a predictor for theta."""

    theta: float | None = None

    name = "negative_binomial"
    default_links: ClassVar[Links] = {"mu": "log", "theta": "log"}

    def log_density(self, y: Array, mu: Number, theta: Number) -> Number:
        return count_log_density(y, mu, theta)

    def expectation(self, mu: Number, theta: Number) -> Number:
        return mu

    def dispersion(self, mu: Array, theta: Array) -> Array:
        return count_variance(mu, theta)

    def probability(self, y: Array, mu: Array, theta: Array) -> Array:
        return count_probability(y, mu, theta)

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        return np.average(y + 0.01, weights=weights), NegativeBinomial().started(y, mu, weights).theta
