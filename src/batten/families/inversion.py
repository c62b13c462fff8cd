"""Quantiles of distributions that have no closed form for them."""

from collections.abc import Callable

import numpy as np
from scipy import special

from batten.arrays import Array, Index

Excess = Callable[[Array, Index], Array]
"""P(Y ≤ y) − p, for some of the rows."""
_TOLERANCES = {"xrtol": 1e-12, "xatol": 1e-300, "fatol": 0.0}


def invert(
    at_most: Callable[[Array, Index], Array],
    p: Array,
    mean: Array,
    spread: Array,
    support: tuple[float, float],
    whole: bool,
) -> Array:
    """The least y with P(Y ≤ y) ≥ p in each row. `at_most(y, rows)` is asked only about unsettled rows."""

    def excess(y: Array, rows: Index) -> Array:
        return at_most(y, rows) - p[rows]

    guess = mean + special.ndtri(p).clip(-9, 9) * spread
    low, high = _bracket(excess, guess, np.maximum(spread / 4, 1.0 if whole else 1e-300), support, whole)
    return (_bisect if whole else _solve)(excess, low, high)


def _bracket(
    excess: Excess, guess: Array, step: Array, support: tuple[float, float], whole: bool
) -> tuple[Array, Array]:
    """Stride from the guess until the excess changes sign. Both ends are the support's if it never does."""
    near = (np.floor(guess) if whole else guess).clip(*support)
    far, rows = near.copy(), np.flatnonzero(np.isfinite(guess))
    falling = np.zeros(len(guess), bool)
    falling[rows] = excess(near[rows], rows) >= 0
    step = np.where(falling, -1, 1) * (np.floor(step) if whole else step)
    end = np.where(falling, *support)
    while len(rows := rows[near[rows] != end[rows]]):
        far[rows] = (near[rows] + step[rows]).clip(*support)
        rows = rows[(excess(far[rows], rows) >= 0) == falling[rows]]
        near[rows], step[rows] = far[rows], 3 * step[rows]
    return np.minimum(near, far), np.maximum(near, far)


def _bisect(excess: Excess, low: Array, high: Array) -> Array:
    rows = np.arange(len(low))
    while len(rows := rows[high[rows] - low[rows] > np.maximum(1e-12 * np.abs(high[rows]), 1.0)]):
        middle = np.floor(0.5 * (low[rows] + high[rows]))
        enough = excess(middle, rows) >= 0
        low[rows[~enough]], high[rows[enough]] = middle[~enough], middle[enough]
    return high


def _solve(excess: Excess, low: Array, high: Array) -> Array:
    """By Chandrupatla's (1997) method, which takes a fifth of the steps of bisection."""
    from scipy.optimize import elementwise

    rows = np.flatnonzero((low < high) & np.isfinite(high - low))
    high[rows] = elementwise.find_root(
        excess, (low[rows], high[rows]), args=(rows,), tolerances=_TOLERANCES
    ).x
    return high
