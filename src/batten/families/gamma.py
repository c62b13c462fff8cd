"""The gamma distribution."""

import math

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.base import Family, total
from batten.families.links import Inverse, Log
from batten.families.stirling import peak
from batten.families.working import Saturated, Working, power_working


class Gamma(Family):
    """Positive responses with Var(y) = scale × mu² / weight."""

    name = "gamma"
    default_link = "inverse"
    canonical_link = Inverse
    mean_range = (0.0, math.inf)
    open_support = True
    remedy = 'For a positive response with exact zeros, use family="tweedie".'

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


def _deviance(ratio: Array) -> Array:
    """2 (r − 1 − log r), for r = y / mu."""
    return 2 * (ratio - 1 - np.log(ratio))
