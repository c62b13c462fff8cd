"""The generalised extreme value distribution (Coles 2001, chapter 3)."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.distribution import Distribution, Links, Ranges
from batten.families.elementary import log1p_over_x
from batten.families.gumbel import Gumbel
from batten.families.taylor import Number, apply

_NEARLY_GUMBEL = 1e-4
"""Within this of xi = 0, the moments come from the series of log Γ(1 − xi)."""
_ZETA_2, _ZETA_3 = math.pi**2 / 6, 1.2020569031595942


class GEV(Distribution):
    """The generalised extreme value distribution, for the greatest value of each year or batch.

    P(Y ≤ y) = exp(−(1 + xi·z)^(−1/xi)), where z = (y − mu) / sigma.

    A positive xi gives a heavy upper tail, a negative one an upper limit, and zero Gumbel's distribution.
    """

    name = "gev"
    default_links: ClassVar[Links] = {"mu": "identity", "sigma": "log", "xi": "identity"}
    spread = "sigma"

    def log_density(self, y: Array, mu: Number, sigma: Number, xi: Number) -> Number:
        """Below xi = −1 the density is infinite at the upper limit, so no such xi is valid."""
        t = _reduced((y - mu) / sigma, xi)
        return (-1 - xi) * t - np.exp(-t) - np.log(sigma) + np.where(xi > -1, 0.0, np.nan)

    def probability(self, y: Array, mu: Array, sigma: Array, xi: Array) -> Array:
        z = (y - mu) / sigma
        return np.where(xi * z <= -1, xi < 0, np.exp(-np.exp(-_reduced(z, xi))))

    def inverse_probability(self, p: Array, mu: Array, sigma: Array, xi: Array) -> Array:
        t = -np.log(-np.log(p))
        return mu + sigma * t * special.exprel(xi * t)

    def expectation(self, mu: Number, sigma: Number, xi: Number) -> Number:
        series = np.euler_gamma + xi * (_ZETA_2 / 2 + xi * _ZETA_3 / 3)
        rate = np.where(np.abs(xi) < _NEARLY_GUMBEL, series, special.gammaln(1 - xi) / xi)
        return np.where(xi >= 1, np.inf, mu + sigma * rate * special.exprel(xi * rate))

    def dispersion(self, mu: Array, sigma: Array, xi: Array) -> Array:
        once = special.gammaln(1 - xi)
        excess = np.expm1(special.gammaln(1 - 2 * xi) - 2 * once) / (xi * xi)
        excess = np.where(np.abs(xi) < _NEARLY_GUMBEL, _ZETA_2 + 2 * _ZETA_3 * xi, excess)
        return np.where(xi >= 0.5, np.inf, sigma * sigma * np.exp(2 * once) * excess)

    def pilot_response(self, y: Array) -> Array:
        return y

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        return *Gumbel().initial(y, mu, weights), 0.0

    def runaway(self, ranges: Ranges, start: Mapping[str, float], converged: bool) -> str | None:
        if converged or ranges["xi"][0] > -0.9:
            return super().runaway(ranges, start, converged)
        return (
            "The fit has no maximum: `xi` falls to −1, where the greatest responses lie on the "
            'upper limit. Give `xi` and `sigma` simpler formulas, or use family="gumbel" or "shash".'
        )


def _reduced(z: Number, xi: Number) -> Number:
    """log(1 + xi·z) / xi, which has Gumbel's distribution."""
    return z * apply(log1p_over_x, xi * z)
