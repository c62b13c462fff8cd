"""Quantiles of distributions that have no closed form for them."""

from collections.abc import Callable

import numpy as np

from batten.arrays import Array

_MOST_STEPS = 1100  # Enough halvings to reach the smallest float from 1.
_TOLERANCE = 1e-12


def invert(
    cdf: Callable[[Array], Array],
    p: Array,
    mean: Array,
    spread: Array,
    support: tuple[float, float],
    whole: bool,
) -> Array:
    """The least y with cdf(y) ≥ p, row by row: widen a bracket about the mean, then bisect it."""
    least, most = support
    snap = np.floor if whole else np.asarray
    reach = np.maximum(spread, 1.0 if whole else np.finfo(float).tiny)
    for _ in range(_MOST_STEPS):
        low, high = snap(np.maximum(mean - reach, least)), snap(np.minimum(mean + reach, most))
        low_is_enough = cdf(low) >= p
        narrow = (low_is_enough & (low > least)) | ((cdf(high) < p) & (high < most))
        if not narrow.any():
            break
        reach = np.where(narrow, 4 * reach, reach)
    high = np.where(low_is_enough, low, high)  # An atom at the bottom of the support.
    for _ in range(_MOST_STEPS):
        if not (high - low > np.maximum(_TOLERANCE * np.abs(high), 1.0 if whole else 1e-300)).any():
            break
        middle = snap(0.5 * (low + high))
        enough = cdf(middle) >= p
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.where(np.isnan(p), np.nan, high)
