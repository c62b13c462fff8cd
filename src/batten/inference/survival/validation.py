"""The partial deviance of rows under coefficients that were fitted to others."""

import numpy as np

from batten.arrays import Array
from batten.data import Source, in_memory
from batten.design.frame import Rows
from batten.design.layout import lay_out
from batten.fitting.cox import cox_likelihood
from batten.fitting.fit import Fit
from batten.learning.sample import take_rows


def holdout_sums(fit: Fit, source: Source[Rows]) -> Array:
    """The rows, twice, and their partial deviance among themselves. There are no errors to square."""
    rows = source.sum(_count)
    if not rows:
        return np.zeros(5)
    deviance = cox_likelihood(fit.design, fit.frame, source, fit.family).deviance(fit.solution.coef)
    return np.array([rows, rows, deviance, np.nan, np.nan])


def fold_sums(fit: Fit, rows: Rows, eta: Array, held: Array) -> Array:
    """The same for what the `held` copies add to the deviance of the others.

    That needs no risk sets within a fold, which may be small (Verweij and van Houwelingen 1993).
    """
    known, design = ~np.isnan(eta), lay_out((), True, [], {}, len(eta))

    def deviance(counts: Array) -> float:
        own = take_rows(rows._replace(offset=eta, frequencies=counts), np.flatnonzero(known & (counts > 0)))
        return cox_likelihood(design, fit.frame, in_memory([own]), fit.family).deviance(np.zeros(1))

    if not (count := held[known].sum()):
        return np.zeros(5)
    return np.array([count, count, deviance(rows.counts()) - deviance(rows.counts() - held), np.nan, np.nan])


def _count(rows: Rows) -> float:
    return float(rows.counts().sum())
