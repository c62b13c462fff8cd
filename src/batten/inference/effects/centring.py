"""The mean row of the model matrix, by which a term's curve is centred and its band is widened."""

import numpy as np

from batten.arrays import Array, Index
from batten.design.design import Span
from batten.fitting.fit import Fit, stored
from batten.fitting.fit_warnings import separated
from batten.fitting.joint import JointFit

MOST_INFLATION = 100.0
"""A plain mean with more than this many times the variance of the weighted one is as good as unknown."""


def mean_row(fit: Fit, columns: Index) -> Array:
    """The engine's row that has the training means in these of the terms' own columns, and zero in others."""
    means = np.zeros(fit.design.size)
    means[columns] = fit.means[columns]
    return fit.design.whitened_row(means)


def mean_of_rest(fit: Fit, columns: Index) -> Array:
    """The engine's row for the mean of the model without these columns (Marra and Wood 2012, §4)."""
    means = finite_means(fit).copy()
    means[columns] = 0.0
    return fit.design.whitened_row(means)


@stored("finite_means")
def finite_means(fit: Fit) -> Array:
    """The means of the terms' own columns, such that the mean of eta is finite.

    A level without events has an eta of −∞, and so has the plain mean over the rows. Its rows have no
    working weight, so factors then take their weighted means. So does any other term that needs to.
    """
    plain = fit.means
    if fit.family.linear or isinstance(fit, JointFit) or (weighted := _weighted_means(fit)) is None:
        return plain
    most = MOST_INFLATION * _variance(fit, weighted)
    if _variance(fit, plain) <= most and not separated(fit):
        return plain
    factors, means = {each.label for each in fit.design.variables if each.levels}, weighted
    for span in fit.design.spans.values():
        if factors.isdisjoint(span.variables):
            trial = means.copy()
            trial[span.columns] = plain[span.columns]
            if _variance(fit, trial) <= most:
                means = trial
    return means


def _weighted_means(fit: Fit) -> Array | None:
    """X'W1/1'W1, which is in X'WX if some columns add up to 1: the intercept, or else a factor's."""
    constant = next((span for span in fit.design.spans.values() if _is_constant(fit, span)), None)
    if constant is None:
        return None
    ones = np.zeros(fit.design.size)
    ones[constant.columns] = 1.0
    ones = fit.design.whitened_coef(ones)
    sums = fit.solution.information.dot(ones)
    total = sums @ ones
    return fit.design.unwhitened_row(sums) / total if total > 0 else None


def _is_constant(fit: Fit, span: Span) -> bool:
    numeric = any(not each.levels for each in fit.design.variables if each.label in span.variables)
    return span.part is None and not numeric and abs(fit.means[span.columns].sum() - 1) < 1e-12


def _variance(fit: Fit, means: Array) -> float:
    row = fit.design.whitened_row(means)
    return float(row @ fit.solution.inverse.dot(row))
