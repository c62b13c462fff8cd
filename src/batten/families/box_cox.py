"""The LMS distribution of growth charts (Cole and Green 1992)."""

import math
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.distribution import Distribution, Links, weighted_sd
from batten.families.elementary import log1p_over_x
from batten.families.taylor import Number, apply

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
_SCORES = 5 * _NODES
_MASS = _WEIGHTS * np.exp(-0.5 * _SCORES**2)
_MASS /= _MASS.sum()


class BoxCox(Distribution):
    """Positive, skewed measurements, by the LMS method of growth charts (Cole and Green 1992).

    z = ((y / mu)^nu − 1) / (nu·sigma) is standard normal, within the range that a positive y gives it.

    So mu is about the median, sigma about the coefficient of variation, and nu removes the skew. With nu
    below 0 the far upper tail can make the moments infinite, so they are those within 5 normal scores.
    """

    name = "box_cox"
    default_links: ClassVar[Links] = {"mu": "log", "sigma": "log", "nu": "identity"}
    support = (0.0, math.inf)
    open_support = True
    spread = "sigma"
    remedy = 'For a response of either sign, use family="shash".'

    def log_density(self, y: Array, mu: Number, sigma: Number, nu: Number) -> Number:
        log_y = np.log(y)
        log_ratio = log_y - np.log(mu)
        power = nu * log_ratio
        z = log_ratio / sigma * special.exprel(power)
        rest = np.log(sigma) + special.log_ndtr(_reach(sigma, nu)) + (log_y + 0.5 * math.log(2 * math.pi))
        return power - 0.5 * z * z - rest

    def probability(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        log_ratio, lost = np.log(y / mu), special.ndtr(-_reach(sigma, nu))
        z = log_ratio / sigma * special.exprel(nu * log_ratio)
        return np.where(y > 0, (special.ndtr(z) - lost * (nu > 0)) / (1 - lost), 0.0)

    def inverse_probability(self, p: Array | float, mu: Number, sigma: Number, nu: Number) -> Number:
        lost = special.ndtr(-_reach(sigma, nu))
        step = sigma * special.ndtri(p + lost * ((nu > 0) - p))
        return mu * np.exp(step * apply(log1p_over_x, nu * step))

    def expectation(self, *parameters: Number) -> Number:
        points = (self.inverse_probability(p, *parameters) for p in special.ndtr(_SCORES))
        return sum(mass * y for mass, y in zip(_MASS, points, strict=True))

    def dispersion(self, *parameters: Array) -> Array:
        points = np.array([self.inverse_probability(p, *parameters) for p in special.ndtr(_SCORES)])
        return _MASS @ np.square(points - _MASS @ points)

    def pilot_response(self, y: Array) -> Array:
        return y

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        sigma = weighted_sd(np.log(y / np.maximum(mu, y.min())), weights)
        return np.exp(np.average(np.log(y), weights=weights)), sigma, 0.0


def _reach(sigma: Number, nu: Number) -> Number:
    """The |z| at which y reaches 0 or infinity. Beyond 30, no probability is lost."""
    return 1 / np.maximum(sigma * np.abs(nu), 1 / 30)
