"""P-values adjusted for the number of tests in their family, under the names of R's `p.adjust`."""

import math

import numpy as np

from batten.arrays import Array

ADJUSTMENTS = ("holm", "tukey", "bonferroni", "sidak", "fdr", "none")


@np.errstate(divide="ignore")
def adjusted(p: Array, method: str) -> Array:
    """Holm's (1979) step-down, Benjamini and Hochberg's (1995) step-up, or one bound. NaN is no test."""
    order = np.argsort(p)[: np.count_nonzero(p == p)]
    rising, count, result = p[order], len(order), p.copy()
    if method == "holm":
        result[order] = np.maximum.accumulate(rising * np.arange(count, 0, -1))
    elif method == "fdr":
        result[order] = np.minimum.accumulate((rising * count / np.arange(1, count + 1))[::-1])[::-1]
    elif method == "bonferroni":
        result[order] = rising * count
    elif method == "sidak":
        result[order] = -np.expm1(count * np.log1p(-rising))
    return np.minimum(result, 1.0)


def tukey(p: Array, statistic: Array, df: Array, means: int) -> Array:
    """For every pair among so many means, from the studentized range (Kramer 1956).

    Its integral loses the far tail, so it is kept between its bounds: the plain `p`, and Bonferroni's.
    """
    from scipy.stats import studentized_range

    return np.clip(
        studentized_range.sf(math.sqrt(2) * np.abs(statistic), means, df), p, adjusted(p, "bonferroni")
    )
