"""Find the columns of whole numbers that name groups, as a customer's or a shop's number does."""

import numpy as np

from batten.arrays import Array, Index
from batten.data import Columns, as_factor
from batten.tabular.ridge import Ridge

FEWEST_GROUPS = 34
"""A curve can have a knot at each of fewer values."""
LEAST_EVIDENCE = 5.0
"""In standard errors."""
MOST_COLUMNS = 2


def numbered_groups(columns: Columns, rows: Index, fit: Ridge, frequencies: Array) -> Columns:
    """As factors, the columns whose residuals jump from one value to the next. The fit is to `rows`."""
    evidence = {}
    for name, column in columns.items():
        if isinstance(column, np.ndarray) and not np.isinf(column).any():
            filled = np.nan_to_num(column[rows], nan=-1.0)
            values, codes = np.unique(filled, return_inverse=True)
            if FEWEST_GROUPS <= len(values) <= frequencies.sum() / 2 and (values == np.rint(values)).all():
                evidence[name] = _jumps(codes, fit, frequencies)
    likeliest = sorted(evidence, key=lambda name: -evidence[name])[:MOST_COLUMNS]
    return {
        name: as_factor(np.asarray(columns[name])) for name in likeliest if evidence[name] > LEAST_EVIDENCE
    }


def _jumps(codes: Index, fit: Ridge, frequencies: Array) -> float:
    """How far the squared differences of neighbours' standardised residuals are above their expectation.

    Differences are blind to a curve that is not yet bent enough. With no groups, the mean of L of them has
    an expectation of 1 and a variance of 3/L (von Neumann 1941).
    """
    ratios = []
    for score, weight in zip(fit.working.score.T, fit.working.diagonal.T, strict=True):
        variances = np.bincount(codes, (fit.scale * weight + score**2 / frequencies) / 2)
        ratios.append(np.diff(np.bincount(codes, score) / np.sqrt(variances)) ** 2 / 2)
    return float((np.mean(ratios) - 1) * np.sqrt(len(ratios[0]) / 3))
