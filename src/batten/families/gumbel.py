"""Gumbel's distribution of maxima."""

import math
from typing import ClassVar

import numpy as np

from batten.arrays import Array
from batten.families.distribution import Distribution, Links, weighted_sd
from batten.families.taylor import Number


class Gumbel(Distribution):
    """Maxima with a light tail: P(Y ≤ y) = exp(−exp(−z)), where z = (y − mu) / sigma. So mu is the mode."""

    name = "gumbel"
    default_links: ClassVar[Links] = {"mu": "identity", "sigma": "log"}
    spread = "sigma"

    def log_density(self, y: Array, mu: Number, sigma: Number) -> Number:
        below = (mu - y) / sigma
        return below - np.exp(below) - np.log(sigma)

    def probability(self, y: Array, mu: Array, sigma: Array) -> Array:
        return np.exp(-np.exp((mu - y) / sigma))

    def inverse_probability(self, p: Array, mu: Array, sigma: Array) -> Array:
        return mu - sigma * np.log(-np.log(p))

    def expectation(self, mu: Number, sigma: Number) -> Number:
        return mu + np.euler_gamma * sigma

    def dispersion(self, mu: Array, sigma: Array) -> Array:
        return np.square(math.pi * sigma) / 6

    def pilot_response(self, y: Array) -> Array:
        return y

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        """The spread is wide enough that no low response starts far down the steep lower tail."""
        return np.average(y, weights=weights), max(weighted_sd(y - mu, weights), (mu - y).max() / 4)
