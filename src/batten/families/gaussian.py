"""The normal distribution."""

import math
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.base import Family, total
from batten.families.censored import CensoredGaussian
from batten.families.distribution import Distribution, Links, weighted_sd
from batten.families.links import Identity
from batten.families.taylor import Number
from batten.families.working import Saturated, Working


class Gaussian(Family):
    """Measurements with normal errors: y ~ N(mu, scale / weight)."""

    name = "gaussian"
    canonical_link = Identity

    @property
    def linear(self) -> bool:
        return self.canonical

    def joint(self) -> Distribution:
        return JointGaussian(link=self.link)

    def for_censored(self) -> Family:
        return CensoredGaussian(link=self.link)

    def scale_parameter(self, scale: float) -> dict[str, float]:
        return {"sigma": math.sqrt(scale)}

    def variance(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def variance_slope(self, mu: Array) -> Array:
        return np.zeros_like(mu)

    variance_curvature = variance_slope

    def deviance(self, y: Array, mu: Array) -> Array:
        return np.square(y - mu)

    def working(self, y: Array, eta: Array, slopes: bool = False) -> Working:
        if not self.canonical:
            return super().working(y, eta, slopes)
        residual, one = y - eta, np.ones(eta.shape)
        zero = np.zeros(eta.shape) if slopes else None
        return Working(eta, residual * residual, residual, one, one, zero, zero)

    def loglik(self, y: Array, mu: Array, weights: Array, scale: float) -> Array:
        if scale == 0:  # A perfect fit.
            return np.full(np.shape(y), np.inf)
        return -0.5 * (weights * self.deviance(y, mu) / scale + np.log(2 * math.pi * scale / weights))

    def aic_scale(self, deviance: float, rows: float, weight_sum: float, scale: float) -> float:
        return deviance / rows

    def saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        quasi = super().saturated(y, weights, frequencies, scale)
        rows = total(np.ones(len(y)), frequencies)
        return quasi._replace(value=quasi.value - 0.5 * rows * math.log(2 * math.pi))

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        below = special.ndtr((y - mu) / np.sqrt(scale / weights))
        return below, below

    def quantile(self, p: Array | float, mu: Array, weights: Array, scale: float) -> Array:
        return mu + special.ndtri(p) * np.sqrt(scale / weights)

    def sample(self, rng: np.random.Generator, mu: Array, weights: Array, scale: float) -> Array:
        return rng.normal(mu, np.sqrt(scale / weights))


class JointGaussian(Distribution):
    """y ~ N(mu, sigma² / weight)."""

    name = "gaussian"
    default_links: ClassVar[Links] = {"mu": "identity", "sigma": "log"}
    spread = "sigma"

    def log_density(self, y: Array, mu: Number, sigma: Number) -> Number:
        return np.square(y - mu) * sigma**-2 * -0.5 - np.log(sigma) - 0.5 * math.log(2 * math.pi)

    def for_censored(self) -> Family:
        return CensoredGaussian(link=self.link, further_links=self.further_links)

    def with_precision(self, weights: Array, mu: Number, sigma: Number) -> tuple[Number, ...]:
        return mu, sigma / np.sqrt(weights)

    def expectation(self, mu: Number, sigma: Number) -> Number:
        return mu

    def dispersion(self, mu: Array, sigma: Array) -> Array:
        return sigma * sigma

    def probability(self, y: Array, mu: Array, sigma: Array) -> Array:
        return special.ndtr((y - mu) / sigma)

    def inverse_probability(self, p: Array, mu: Array, sigma: Array) -> Array:
        return mu + sigma * special.ndtri(p)

    def pilot_response(self, y: Array) -> Array:
        return y

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        return np.average(y, weights=weights), weighted_sd(y - mu, weights)
