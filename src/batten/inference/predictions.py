"""Predictions for new rows: means, intervals, each term's part, and the model matrix."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data import ROW, Columns
from batten.data.source import not_in_memory
from batten.errors import BattenError
from batten.families import Link
from batten.fitting.fit import Fit
from batten.fitting.joint import JointFit
from batten.fitting.predict import (
    Replay,
    as_own,
    frame_new,
    map_new,
    new_source,
    open_new,
    replay_for,
    span_labels,
)
from batten.fitting.scoring import DEFAULT_RULES, Rules
from batten.formula import column_names
from batten.inference import distributions, intervals
from batten.inference.arguments import check_scale, require_choice
from batten.inference.coefficients import scale_df
from batten.inference.groups import NewGroups
from batten.inference.mixed.satterthwaite import satterthwaite
from batten.inference.uncertainty import covariance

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
    parameter: object = None,
    rules: Rules = DEFAULT_RULES,
) -> Any:
    check_scale(type)
    without = span_labels(fit.design, exclude)
    if (
        isinstance(fit, JointFit)
        and parameter is None
        and (type == "response" or fit.family.formula_serves_all)
    ):
        return distributions.predict_means(fit, new, type, without, offset, to, keep, rules)
    fit = fit.view(parameter, type)
    replay = replay_for(fit, new, exclude)
    names = replay.names
    compute = partial(means_of, replay, fit.solution.coef, fit.family.link if type == "response" else None)
    result = map_new(fit, open_new(fit, new, names, offset), names, compute, ["fit"], to, keep, rules)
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
    parameter: object = None,
    rules: Rules = DEFAULT_RULES,
) -> Any:
    check_scale(type)
    require_choice("kind of interval", kind, ("confidence", "prediction"))
    without = span_labels(fit.design, exclude)
    if isinstance(fit, JointFit) and kind == "prediction":
        if parameter is not None or type == "link":
            raise BattenError(
                "A prediction interval is for a new response. Leave out `parameter=` and `type=`."
            )
        spread = covariance(fit, unconditional)
        return distributions.prediction_intervals(
            fit, new, level, spread, weights, without, offset, to, keep, rules
        )
    fit = fit.view(parameter, type)
    replay = replay_for(fit, new, exclude)
    names, family = replay.names, fit.family
    band = partial(intervals.Confidence, replay, fit.solution.coef, covariance(fit, unconditional))
    data = open_new(fit, new, names, offset)
    compute: Callable[[Columns], dict[str, Array]]
    if kind == "confidence":
        if weights is not None:
            raise BattenError('`weights=` does not change an interval for the mean. Use kind="prediction".')
        mixed = None if (found := satterthwaite(fit)) is None else (found, level)
        compute = band(intervals.critical_value(fit, level), family if type == "response" else None, mixed)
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
    return frame_new(fit, data, names, compute, intervals.OUTPUTS, to, keep, rules)


def predict_terms(
    fit: Fit,
    new: Any,
    to: Any,
    keep: str | Iterable[str] | None,
    se: bool = False,
    rules: Rules = DEFAULT_RULES,
) -> Any:
    from batten.inference.term_values import TermErrors, TermValues

    errors = TermErrors.of(fit) if se else None
    terms = TermValues.of(fit) if errors is None else errors.terms
    names, outputs = terms.replay.names, list(terms.centres) if errors is None else errors.outputs
    result = frame_new(fit, open_new(fit, new, names), names, errors or terms, outputs, to, keep, rules)
    if isinstance(result, pd.DataFrame):
        result.attrs["constant"] = terms.constant
    return result


def model_matrix(fit: Fit, new: Any) -> pd.DataFrame:
    replay, columns = Replay(fit.design, whitened=False), fit.design.order
    data = open_new(fit, new, replay.names)
    if data.table.rows is None:
        raise not_in_memory("A model matrix")
    if data.table.rows * fit.design.size > MOST_CELLS:
        raise BattenError(
            f"A model matrix of {data.table.rows:,} rows and {fit.design.size:,} columns is too large: "
            f"it may have {MOST_CELLS:,} cells. Pass fewer rows as `new`, or use `predict_terms`."
        )
    matrix = np.empty((data.table.rows, len(columns)))

    def fill(chunk: Columns) -> None:
        rows = as_own(replay, chunk) if data.own else replay(chunk)
        matrix[np.asarray(chunk[ROW])] = rows.blanked(rows.matrix.dense().take(columns, 1))

    new_source(fit, data, replay.names).collect(fill)
    return pd.DataFrame(matrix, columns=fit.design.names, copy=False)


@np.errstate(all="ignore")
def means_of(replay: Replay, coef: Array, link: Link | None, columns: Columns) -> dict[str, Array]:
    """A chunk's `fit`: its means, or with no `link` its linear predictor."""
    eta = replay.eta(columns, coef)
    return {"fit": eta if link is None else link.inverse(eta)}
