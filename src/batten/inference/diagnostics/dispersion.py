"""Whether counts vary more than their family allows, when many of them are expected to be small."""

from collections.abc import Callable
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.design.frame import Rows
from batten.families import Family
from batten.fitting.fit import Fit, linear_predictor

LEAST_EXCESS = 0.25
"""Survival times alone can raise the ratio by up to 0.15, as an event cuts its own row's exposure short."""


def is_overdispersed(fit: Fit) -> bool:
    """Whether Σ r²/(v + 1) is well above its expectation Σ v/(v + 1), for residuals r of the variance v.

    Pearson's statistic divides by v alone, so one event in a row of tiny exposure outweighs thousands of
    rows, as in survival data that is split by interval. A model with no rows is judged by its deviance.
    """
    if fit.data is None:
        return fit.deviance > (1 + LEAST_EXCESS) * fit.df_residual
    predictor = partial(linear_predictor, fit.design, fit.solution.coef)
    found, expected, variance = fit.source().sum(partial(_sums, fit.family, predictor))
    expected *= fit.df_residual / fit.total
    return bool(found - expected > max(LEAST_EXCESS * expected, 3 * np.sqrt(variance)))


@np.errstate(all="ignore")
def _sums(family: Family, predictor: Callable[[Rows], Array], rows: Rows) -> Array:
    """The statistic, with the mean and variance that it has for Poisson counts."""
    mu, weights = family.link.inverse(predictor(rows)), rows.prior()
    squares, v = (weights * (np.asarray(rows.y) - mu)) ** 2, weights * family.variance(mu)
    return np.array([squares, v, (v + 2 * v**2) / (v + 1)]) @ (rows.counts() / (v + 1))
