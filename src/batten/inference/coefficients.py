"""Coefficients and their covariance as they are reported: for the terms' own columns, in R's order."""

import numpy as np
import pandas as pd
from scipy.special import stdtr

from batten.arrays import Array, Index, unit_columns
from batten.engine.symmetric import Symmetric
from batten.errors import BattenError
from batten.fitting.fit import Fit, stored
from batten.inference import uncertainty
from batten.inference.mixed import satterthwaite

COLUMNS = pd.Index(["estimate", "std_error", "statistic", "p_value"])
MOST_COVARIANCE_COLUMNS = 10_000
"""A dense covariance of this many coefficients takes 0.8 GB."""


def estimates(fit: Fit) -> Array:
    """The reported coefficients in the engine's places, with NaN for aliased ones."""
    return np.where(fit.solution.aliased, np.nan, fit.design.unwhitened(fit.solution.coef))


def coefficients(fit: Fit) -> pd.Series:
    return pd.Series(estimates(fit)[fit.design.order], fit.design.names, name="coef")


def variances(fit: Fit, covariance: Symmetric) -> Array:
    """The variances of `estimates`, given the covariance of the engine's coefficients."""
    design, values = fit.design, covariance.diagonal().copy()
    mixed = design.mixed
    if not design.mixes_only_head:
        # A reported coefficient is a combination of the mixed ones, plus its own if it is not one of them.
        shares, across = design.reporting[:, mixed], covariance.dot(unit_columns(design.size, mixed))
        inner = shares @ across[mixed]
        values[mixed], across[mixed] = 0.0, 0.0
        values += shares.multiply(2 * across + inner).sum(axis=1)
    else:
        matrix = design.whitening.matrix
        values[mixed] = np.einsum("ij,ij->i", matrix @ covariance.block(mixed), matrix)
    # Rounding can take the variance of a coefficient that a shape holds fixed below zero.
    return np.where(fit.solution.aliased, np.nan, np.maximum(values, 0.0))


def scale_df(fit: Fit) -> float:
    """The degrees of freedom of the scale's estimate: infinite if the scale is known."""
    return np.inf if fit.family.known_scale else fit.df_residual


def coefficient_table(fit: Fit) -> pd.DataFrame:
    names = [name for span in fit.design.spans.values() if span.part is None for name in span.names]
    table = pd.DataFrame(coefficient_tests(fit), names, COLUMNS, copy=True)
    if satterthwaite.applies(fit):
        table.insert(2, "df", satterthwaite.coefficient_df(fit, _parametric_columns(fit)))
    return table


def _parametric_columns(fit: Fit) -> Index:
    spans = [span for span in fit.design.spans.values() if span.part is None]
    return np.concatenate([np.arange(0), *(span.columns for span in spans)])


@stored("coefficient_tests")
@np.errstate(all="ignore")
def coefficient_tests(fit: Fit) -> Array:
    """Wald tests of the parametric coefficients, as `COLUMNS`: z for a known scale, and otherwise t."""
    columns = _parametric_columns(fit)
    df = satterthwaite.coefficient_df(fit, columns) if satterthwaite.applies(fit) else scale_df(fit)
    estimate, error = estimates(fit)[columns], np.sqrt(variances(fit, uncertainty.covariance(fit))[columns])
    statistic = estimate / error
    return np.column_stack([estimate, error, statistic, 2 * stdtr(df, -np.abs(statistic))])


def covariance_block(fit: Fit, covariance: Symmetric, columns: Index) -> Array:
    """The covariance of the `estimates` in these places. Aliased ones have zeros."""
    design, kept = fit.design, ~fit.solution.aliased[columns]
    wanted = np.union1d(design.mixed, columns)
    block = covariance.block(wanted)
    if not design.mixes_only_head:
        shares = design.reporting[:, wanted][columns]
        return shares @ (shares @ block).T * kept * kept[:, None]
    at = np.searchsorted(wanted, columns)
    return design.unwhitened(design.unwhitened(block).T)[np.ix_(at, at)] * kept * kept[:, None]


def covariance_table(fit: Fit, covariance: Symmetric) -> pd.DataFrame:
    design = fit.design
    if design.size > MOST_COVARIANCE_COLUMNS:
        raise BattenError(
            f"The model has {design.size:,} coefficients, and a whole covariance matrix is built for at most "
            f"{MOST_COVARIANCE_COLUMNS:,}. Standard errors are in `summary()` and `predict_interval()`."
        )
    matrix, aliased = covariance_block(fit, covariance, design.order), fit.solution.aliased[design.order]
    matrix[aliased] = matrix[:, aliased] = np.nan
    return pd.DataFrame(matrix, design.names, design.names)
