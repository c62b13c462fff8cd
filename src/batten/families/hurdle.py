"""Counts whose zeros have a model of their own (Mullahy 1986)."""

from typing import ClassVar

import numpy as np

from batten.arrays import Array
from batten.families.counts import Counts, count_log_density, count_probability, count_variance
from batten.families.distribution import Links
from batten.families.taylor import Number


class HurdlePoisson(Counts):
    """With probability `presence`, y is a Poisson(mu) count that is known not to be 0. Otherwise it is 0."""

    name = "hurdle_poisson"
    default_links: ClassVar[Links] = {"mu": "log", "presence": "logit"}

    def log_density(self, y: Array, mu: Number, presence: Number, *theta: Number) -> Number:
        counted = count_log_density(y, mu, *theta) - np.log(_positive(mu, *theta))
        return np.where(y == 0, np.log1p(-presence), counted + np.log(presence))

    def expectation(self, mu: Number, presence: Number, *theta: Number) -> Number:
        return presence * mu / _positive(mu, *theta)

    def dispersion(self, mu: Array, presence: Array, *theta: Array) -> Array:
        share = presence / _positive(mu, *theta)
        return share * (count_variance(mu, *theta) + (1 - share) * mu * mu)

    def probability(self, y: Array, mu: Array, presence: Array, *theta: Array) -> Array:
        above = (1 - count_probability(y, mu, *theta)) / _positive(mu, *theta)
        return 1 - presence * np.where(y == 0, 1.0, above)

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        presence = np.clip(np.average(y > 0, weights=weights), 0.01, 0.99)
        return max(np.average(y, weights=weights) / presence - 0.5, 0.5), presence

    def pilot_response(self, y: Array) -> None:
        """A zero says nothing about mu."""


class HurdleNegativeBinomial(HurdlePoisson):
    """As `HurdlePoisson`, for a count whose variance is mu + mu² / theta."""

    name = "hurdle_negative_binomial"
    default_links: ClassVar[Links] = {"mu": "log", "presence": "logit", "theta": "log"}

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        return *super().initial(y, mu, weights), 1.0


def _positive(mu: Number, theta: Number = None) -> Number:
    """The chance that the count is not zero."""
    return -np.expm1(-mu if theta is None else -theta * np.log1p(mu / theta))
