"""Predictions for new rows: means, intervals, each term's part, and the model matrix."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data import ROW, Columns
from batten.data.source import not_in_memory
from batten.data.table import MemoryTable, RowFunction
from batten.errors import BattenError
from batten.families import Link
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay, as_own, map_new, open_new, replay_for
from batten.formula import column_names
from batten.inference import intervals
from batten.inference.arguments import check_scale, require_choice
from batten.inference.coefficients import scale_df
from batten.inference.groups import NewGroups
from batten.inference.uncertainty import covariance
from batten.learning.request import Data

MOST_CELLS = 2_000_000_000
"""A model matrix of this many takes 16 GB."""


def predict(
    fit: Fit,
    new: Any,
    type: str,
    exclude: str | Iterable[str] | None,
    offset: Any,
    to: Any,
    keep: str | Iterable[str] | None,
) -> Any:
    check_scale(type)
    replay = replay_for(fit, new, exclude)
    names = replay.names
    compute = partial(_predict, replay, fit.solution.coef, fit.family.link if type == "response" else None)
    result = map_new(fit, open_new(fit, new, names, offset), names, compute, ["fit"], to, keep)
    return result["fit"] if to is None else result


def predict_interval(
    fit: Fit,
    new: Any,
    type: str,
    kind: str,
    level: float,
    unconditional: bool,
    weights: Any,
    exclude: str | Iterable[str] | None,
    offset: Any,
    to: Any,
    keep: str | Iterable[str] | None,
) -> Any:
    check_scale(type)
    require_choice("kind of interval", kind, ("confidence", "prediction"))
    replay = replay_for(fit, new, exclude)
    names, family = replay.names, fit.family
    band = partial(intervals.Confidence, replay, fit.solution.coef, covariance(fit, unconditional))
    data = open_new(fit, new, names, offset)
    compute: Callable[[Columns], dict[str, Array]]
    if kind == "confidence":
        if weights is not None:
            raise BattenError('`weights=` does not change an interval for the mean. Use kind="prediction".')
        compute = band(intervals.critical_value(fit, level), family if type == "response" else None)
    else:
        if type == "link" and family.link.name != "identity":
            raise BattenError('A new response has no interval on the link scale. Use type="response".')
        # A family without a distribution says so here, and not later in a worker.
        family.cdf(np.zeros(0), np.zeros(0), np.zeros(0), 1.0)
        expr, data = intervals.new_weights(fit, data, weights)
        groups = NewGroups.of(fit, replay.without)
        further = [() if expr is None else column_names(expr), *(each.names for each in groups)]
        names = list(dict.fromkeys(chain(names, *further)))
        link_scale = band(intervals.quantile(level, scale_df(fit)), None)
        compute = intervals.Prediction(
            link_scale, family, fit.noise_scale, expr, groups, level, scale_df(fit)
        )
    return _frame(fit, data, names, compute, intervals.OUTPUTS, to, keep)


def predict_terms(fit: Fit, new: Any, to: Any, keep: str | Iterable[str] | None) -> Any:
    from batten.inference.term_values import TermValues

    terms = TermValues.of(fit)
    names = terms.replay.names
    result = _frame(fit, open_new(fit, new, names), names, terms, list(terms.centres), to, keep)
    if isinstance(result, pd.DataFrame):
        result.attrs["constant"] = terms.constant
    return result


def model_matrix(fit: Fit, new: Any) -> pd.DataFrame:
    replay = Replay(fit.design, whitened=False)
    data = open_new(fit, new, replay.names)
    if data.table.rows is None:
        raise not_in_memory("A model matrix")
    if data.table.rows * fit.design.size > MOST_CELLS:
        raise BattenError(
            f"A model matrix of {data.table.rows:,} rows and {fit.design.size:,} columns is too large: "
            f"it may have {MOST_CELLS:,} cells. Pass fewer rows as `new`, or use `predict_terms`."
        )
    matrix = np.empty((data.table.rows, fit.design.size))

    def fill(columns: Columns) -> None:
        rows = as_own(replay, columns) if data.own else replay(columns)
        matrix[np.asarray(columns[ROW])] = rows.blanked(rows.matrix.dense().take(fit.design.order, 1))

    data.table.source(replay.names).collect(fill)
    return pd.DataFrame(matrix, columns=fit.design.names, copy=False)


@np.errstate(all="ignore")
def _predict(replay: Replay, coef: Array, link: Link | None, columns: Columns) -> dict[str, Array]:
    eta = replay(columns).eta(coef)
    return {"fit": eta if link is None else link.inverse(eta)}


def _frame(
    fit: Fit, data: Data, names: list[str], fn: RowFunction, outputs: Sequence[str], to: Any, keep: Any
) -> Any:
    """What `map_new` gives, but for data in memory a frame that lines up with it."""
    result = map_new(fit, data, names, fn, outputs, to, keep)
    if not isinstance(result, dict):
        return result
    assert isinstance(data.table, MemoryTable)
    return pd.DataFrame(result, data.table.row_labels, copy=False)
