"""The inverse Gaussian distribution."""

import math

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.base import TINY, Family, total
from batten.families.links import InverseSquared
from batten.families.working import Saturated


class InverseGaussian(Family):
    """Positive responses with Var(y) = scale × mu³ / weight."""

    name = "inverse_gaussian"
    default_link = "inverse_squared"
    canonical_link = InverseSquared
    mean_range = (0.0, math.inf)
    open_support = True
    remedy = 'For a positive response with exact zeros, use family="tweedie".'

    def variance(self, mu: Array) -> Array:
        return mu * mu * mu

    def variance_slope(self, mu: Array) -> Array:
        return 3 * mu * mu

    def variance_curvature(self, mu: Array) -> Array:
        return 6 * mu

    def deviance(self, y: Array, mu: Array) -> Array:
        return np.square((y - mu) / mu) / y

    def loglik(self, y: Array, mu: Array, weights: Array, scale: float) -> Array:
        """R's AIC multiplies the log density by the weight, although `saturated` takes it as a precision."""
        if scale == 0:  # A perfect fit.
            return np.full(np.shape(y), np.inf)
        return -0.5 * weights * (self.deviance(y, mu) / scale + np.log(scale) + _log_norm(y))

    def saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        quasi = super().saturated(y, weights, frequencies, scale)
        return quasi._replace(value=quasi.value - 0.5 * total(_log_norm(y), frequencies))

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        """Φ(a) + exp(2λ/mu) Φ(−b), where a, b = √(λ/y) (y/mu ∓ 1) and λ = weight / scale (Shuster 1968).

        The second term equals erfcx(b/√2) exp(−a²/2) / 2, which cannot overflow.
        """
        root = np.sqrt(weights / scale) / np.sqrt(np.maximum(y, TINY))
        a, b = root * (y / mu - 1), root * (y / mu + 1)
        below = special.ndtr(a) + 0.5 * special.erfcx(b * math.sqrt(0.5)) * np.exp(-0.5 * a * a)
        return below, below

    def sample(self, rng: np.random.Generator, mu: Array, weights: Array, scale: float) -> Array:
        return rng.wald(mu, weights / scale)


def _log_norm(y: Array) -> Array:
    return math.log(2 * math.pi) + 3 * np.log(y)
