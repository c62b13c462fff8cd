"""Counts with extra zeros: a mixture of zero and a count (Lambert 1992)."""

from typing import ClassVar

import numpy as np

from batten.arrays import Array
from batten.families.counts import Counts, count_log_density, count_probability, count_variance
from batten.families.distribution import Links
from batten.families.taylor import Number


class ZeroInflatedPoisson(Counts):
    """y is 0 with probability `zero`, and otherwise a Poisson count with mean mu, which may be 0 too."""

    name = "zero_inflated_poisson"
    default_links: ClassVar[Links] = {"mu": "log", "zero": "logit"}

    def log_density(self, y: Array, mu: Number, zero: Number, *theta: Number) -> Number:
        counted = count_log_density(y, mu, *theta) + np.log1p(-zero)
        return np.where(y == 0, np.where(zero < 1, np.log(zero + np.exp(counted)), 0.0), counted)

    def expectation(self, mu: Number, zero: Number, *theta: Number) -> Number:
        return (1 - zero) * mu

    def dispersion(self, mu: Array, zero: Array, *theta: Array) -> Array:
        return (1 - zero) * (count_variance(mu, *theta) + zero * mu * mu)

    def probability(self, y: Array, mu: Array, zero: Array, *theta: Array) -> Array:
        return zero + (1 - zero) * count_probability(y, mu, *theta)

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        zero = np.clip(0.5 * np.average(y == 0, weights=weights), 0.02, 0.5)
        return np.average(y + 0.01, weights=weights) / (1 - zero), zero


class ZeroInflatedNegativeBinomial(ZeroInflatedPoisson):
    """As `ZeroInflatedPoisson`, for a count whose variance is mu + mu² / theta."""

    name = "zero_inflated_negative_binomial"
    default_links: ClassVar[Links] = {"mu": "log", "zero": "logit", "theta": "log"}

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        return *super().initial(y, mu, weights), 1.0
