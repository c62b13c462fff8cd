"""What the families for counts share."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.base import TINY, is_whole, row_weights
from batten.families.distribution import Distribution
from batten.families.elementary import peak_series
from batten.families.taylor import Number, apply


def tabulate(y: Array, weights: Array, frequencies: Array | None) -> tuple[Array, Array]:
    """The distinct counts and the total weight at each; every row, if a table would be no shorter."""
    mass = row_weights(weights, frequencies)
    if not len(y) or y.max() > 8 * len(y):
        return y, mass
    whole = y.astype(np.intp)
    if (whole != y).any():
        return y, mass
    table = np.bincount(whole, mass)
    seen = table.nonzero()[0]
    return seen.astype(np.float64), table[seen].astype(np.float64, copy=False)


def saturated_poisson(y: Array) -> Array:
    """y log y − y − log y!, the Poisson log density at mu = y."""
    return special.xlogy(y, y) - y - special.gammaln(y + 1)


def y_log_ratio(y: Array, log_mu: Array) -> Array:
    """y log(y / mu), which is 0 at y = 0, in a new array."""
    out = y + TINY
    np.log(out, out=out)
    out -= log_mu
    out *= y
    return out


def count_tails(at_most: Callable[[Array], Array], y: Array) -> tuple[Array, Array]:
    """P(Y < y) and P(Y ≤ y), from the distribution function at 0, 1, 2, ..."""
    below, upto = (np.where(k < 0, 0.0, at_most(np.maximum(k, 0))) for k in (np.ceil(y) - 1, np.floor(y)))
    return below, upto


def counts_warning(family: str, y: Array) -> str | None:
    """The warning for counts that are not whole."""
    if is_whole(y, 1e-7):
        return None
    return (
        f"The {family} family is for counts, and the response has values that are not whole numbers. "
        'Model a rate as a count with `offset(log(exposure))`, or use family="quasipoisson".'
    )


class Counts(Distribution):
    """A family of several parameters for counts. A prior weight multiplies a row's log-likelihood."""

    support = (0.0, math.inf)
    discrete = True

    def response_warning(self, y: Array, weights: Array) -> str | None:
        return counts_warning(self.name, y)

    def pilot_response(self, y: Array) -> Array | None:
        return y + 0.5


def count_log_density(y: Array, mu: Number, theta: Number = None) -> Number:
    """Poisson's, or with `theta` the negative binomial's, in a form that keeps its digits as theta grows."""
    shared = y * np.log(mu) - special.gammaln(y + 1)
    if theta is None:
        return shared - mu
    size = y + theta
    beyond = apply(peak_series, theta) - apply(peak_series, size) - y
    return shared + beyond + size * np.log1p((y - mu) / (mu + theta))


def count_probability(y: Array, mu: Array, theta: Array | float | None = None) -> Array:
    """P(Y ≤ y) for such a count."""
    return special.pdtr(y, mu) if theta is None else 1 - special.betainc(y + 1, theta, mu / (mu + theta))


def count_variance(mu: Array, theta: Array | None = None) -> Array:
    return mu if theta is None else mu + mu * mu / theta
