"""The meat of a sandwich covariance for rows that are correlated in time (Newey and West 1987)."""

import math
from functools import partial

import numpy as np
from scipy import sparse

from batten.arrays import Array
from batten.design.frame import Rows
from batten.errors import BattenError
from batten.fitting.autocorrelation import Standardised, series_along
from batten.fitting.correlogram import ROW_ORDER, Correlogram, lagged_pairs
from batten.fitting.fit import Fit
from batten.fitting.serial import chain_of
from batten.inference.arguments import whole_number
from batten.learning.correlation import parse_order
from batten.learning.timeline import Timeline

MOST_LAGS = 1000


def newey_west_meat(fit: Fit, time: str | None, group: str | None, lags: int | None) -> Array:
    """Σᵢⱼ (1 − lag/(lags + 1))·gᵢgⱼ' over the rows' scores g, for rows of one series within `lags` steps."""
    if fit.frame.selection.frequencies is not None:
        raise BattenError("Newey–West errors need one row at each time, and the model has `frequencies`.")
    if fit.serial is not None and (time is not None or group is not None):
        raise BattenError("The model has its own time and series. Leave out `time=` and `group=`.")
    if time is None and group is not None:
        raise BattenError("`group=` needs `time=`, which puts each group's rows in order.")
    order = ROW_ORDER if time is None else parse_order(time, group, fit.training_data().table)
    series, residuals = series_along(fit, None if fit.serial else order), Standardised.of(fit)
    if series.source.sum(_count) < fit.rows:
        raise BattenError("The time or group is missing in rows that the model uses. Refit without them.")
    found = Correlogram.of(series, residuals, 1)
    lags = _bandwidth(found) if lags is None else whole_number(lags, "lags", 0)
    if lags > MOST_LAGS:
        raise BattenError(f"`lags` is {lags:,}, and the limit is {MOST_LAGS:,}.")
    return series.runs(lags + 1).sum(partial(_meat, residuals, found.timeline, lags))


def _count(rows: Rows) -> int:
    return len(rows.y)


def _bandwidth(found: Correlogram) -> int:
    """Andrews's (1991) for AR(1) residuals, and at least Newey and West's (1994) rule of thumb."""
    rows, rho = found.pairs[0] + 1, float(np.clip(np.nan_to_num(found.values[0]), -0.99, 0.99))
    best = 1.1447 * (rows * (2 * rho / (1 - rho * rho)) ** 2) ** (1 / 3)
    return min(math.floor(max(best, 4 * (rows / 100) ** (2 / 9))), MOST_LAGS)


def _meat(model: Standardised, timeline: Timeline, lags: int, run: Rows) -> Array:
    chain = chain_of(model.design, model.family, model.coef, timeline, False, run)
    rows, residuals = chain.matrix.dense() * chain.scales[:, None], chain.residuals
    if model.decay is not None:
        rows, residuals = (model.decay.whitened(each, chain.gaps) for each in (rows, residuals))
    scores = rows * residuals[:, None]
    earlier_scores, size = scores / 2, (len(scores), len(scores))
    for later, earlier, lag in lagged_pairs(timeline, run, lags):
        earlier_scores += sparse.csr_array((1 - lag / (lags + 1), (later, earlier)), size) @ scores
    half = (scores * chain.counts[:, None]).T @ earlier_scores
    return half + half.T
