"""Responses whose variance is proportional to their mean."""

import math

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.base import TINY, Family
from batten.families.counts import y_log_ratio
from batten.families.links import Log
from batten.families.working import Working


class QuasiPoisson(Family):
    """Var(y) = scale × mu / weight, with no distribution assumed."""

    name = "quasipoisson"
    default_link = "log"
    canonical_link = Log
    mean_range = (0.0, math.inf)

    def _guess(self, y: Array, weights: Array) -> Array:
        return y + 0.1

    def variance(self, mu: Array) -> Array:
        return np.maximum(mu, TINY)

    def variance_slope(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def variance_curvature(self, mu: Array) -> Array:
        return np.zeros_like(mu)

    def deviance(self, y: Array, mu: Array) -> Array:
        return 2 * np.maximum(special.kl_div(y, mu), 0.0)

    def working(self, y: Array, eta: Array, slopes: bool = False) -> Working:
        if not self.canonical:
            return super().working(y, eta, slopes)
        mu = np.exp(eta)
        score = y - mu
        deviance = y_log_ratio(y, eta)
        deviance -= score
        deviance += deviance
        slope = mu if slopes else None
        return Working(mu, deviance, score, mu, mu, slope, slope)
