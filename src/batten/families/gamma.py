"""The gamma distribution."""

import math
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.base import Family, total
from batten.families.distribution import Distribution, Links
from batten.families.elementary import peak_series
from batten.families.links import Inverse, Log
from batten.families.stirling import peak
from batten.families.taylor import Number, apply
from batten.families.working import Saturated, Working, power_working


class Gamma(Family):
    """Positive responses with Var(y) = scale × mu² / weight."""

    name = "gamma"
    default_link = "inverse"
    canonical_link = Inverse
    mean_range = (0.0, math.inf)
    open_support = True
    remedy = 'For a positive response with exact zeros, use family="tweedie".'

    def joint(self) -> Distribution:
        return JointGamma(link=self.link)

    def variance(self, mu: Array) -> Array:
        return mu * mu

    def variance_slope(self, mu: Array) -> Array:
        return 2 * mu

    def variance_curvature(self, mu: Array) -> Array:
        return np.full_like(mu, 2.0)

    def deviance(self, y: Array, mu: Array) -> Array:
        return _deviance(y / mu)

    def working(self, y: Array, eta: Array, slopes: bool = False) -> Working:
        if self.canonical:
            mu = 1 / eta
            weight = mu * mu
            slope = -2 * weight * mu if slopes else None
            return Working(mu, _deviance(y * eta), mu - y, weight, weight, slope, slope)
        if type(self.link) is Log:
            mu = np.exp(eta)
            ratio = y / mu
            return power_working(mu, _deviance(ratio), ratio, np.ones(eta.shape), 2.0, slopes)
        return super().working(y, eta, slopes)

    def loglik(self, y: Array, mu: Array, weights: Array, scale: float) -> Array:
        """R's AIC multiplies the log density by the weight, although `saturated` takes it as a precision."""
        if scale == 0:  # A perfect fit.
            return np.full(np.shape(y), np.inf)
        return weights * (peak(1 / scale)[0] - np.log(y) - self.deviance(y, mu) / (2 * scale))

    def saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        """Σ peak(shape) − log y, with shape = weight / scale."""
        shape = weights / scale
        value, first, second, _ = peak(shape)
        slope = total(shape * first, frequencies)
        curvature = slope + total(shape * shape * second, frequencies)
        return Saturated(total(value - np.log(y), frequencies), np.array([-slope]), np.array([[curvature]]))

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        shape = weights / scale
        below = special.gammainc(shape, shape * y / mu)
        return below, below

    def quantile(self, p: Array | float, mu: Array, weights: Array, scale: float) -> Array:
        shape = weights / scale
        return special.gammaincinv(shape, p) * mu / shape

    def sample(self, rng: np.random.Generator, mu: Array, weights: Array, scale: float) -> Array:
        shape = weights / scale
        return rng.gamma(shape, mu / shape)


class JointGamma(Distribution):
    """With a predictor for the scale. A prior weight divides it."""

    name = "gamma"
    default_links: ClassVar[Links] = {"mu": "inverse", "scale": "log"}
    support = Gamma.mean_range
    open_support = True
    remedy = Gamma.remedy
    spread = "scale"

    def log_density(self, y: Array, mu: Number, scale: Number) -> Number:
        shape = scale**-1.0
        return apply(peak_series, shape) - np.log(y) - 0.5 * shape * _deviance(y / mu)

    def with_precision(self, weights: Array, mu: Number, scale: Number) -> tuple[Number, ...]:
        return mu, scale / weights

    def expectation(self, mu: Number, scale: Number) -> Number:
        return mu

    def dispersion(self, mu: Array, scale: Array) -> Array:
        return scale * mu * mu

    def probability(self, y: Array, mu: Array, scale: Array) -> Array:
        return special.gammainc(1 / scale, y / (mu * scale))

    def inverse_probability(self, p: Array, mu: Array, scale: Array) -> Array:
        return special.gammaincinv(1 / scale, p) * mu * scale

    def pilot_response(self, y: Array) -> Array:
        return y

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        scale = np.average(_deviance(y / mu.clip(y.min(), y.max())), weights=weights)
        return np.average(y, weights=weights), min(scale, 5.0)


def _deviance(ratio: Array) -> Array:
    """2 (r − 1 − log r), for r = y / mu."""
    return 2 * (ratio - 1 - np.log(ratio))
