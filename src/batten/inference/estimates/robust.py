"""Sandwich covariances, which hold when the variance is wrong or rows are dependent (Zeileis 2006)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from batten.arrays import Array
from batten.data import ROW, Columns, Factor, missing
from batten.design.design import Design
from batten.design.frame import Frame, Rows
from batten.design.joint import JointDesign
from batten.engine.blocks import cross, indicator_block
from batten.engine.gram import Gram
from batten.engine.matrix import Matrix
from batten.engine.symmetric import Dense, Symmetric
from batten.errors import BattenError, unknown, warn
from batten.families import Family
from batten.fitting.cox import CoxFit
from batten.fitting.fit import Fit
from batten.fitting.residuals import joint_scores
from batten.inference.arguments import require_choice
from batten.inference.coefficients import estimates, scale_df, variances
from batten.inference.diagnostics.influence import FULL_LEVERAGE
from batten.inference.effects.bands import Errors
from batten.inference.estimates.newey_west import newey_west_meat
from batten.inference.intervals import quantile
from batten.inference.survival.residuals import RiskSets
from batten.learning.request import Data, array_column, refuse_matrix
from batten.learning.training import raw_source

TYPES = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
"""The power of 1 − leverage that divides each squared score."""
MOST_COLUMNS = 5000
CLUSTER = "(cluster)"

Robust = bool | str | Mapping[str, Any] | None


@dataclass(frozen=True)
class _Scores:
    """What a worker needs to find the scores of its rows."""

    design: Design
    family: Family
    coef: Array

    @np.errstate(all="ignore")
    def __call__(self, rows: Rows) -> tuple[Matrix, Array, Array]:
        """The rows' matrix, their scores by eta, and their working weights."""
        if isinstance(self.design, JointDesign):
            scores = joint_scores(
                self.family.joint(), rows, self.design.eta(self.coef, rows.variables, rows.offset)
            )
            ones = np.ones(len(rows.y))
            return self.design.combination(self.design.matrices(rows.variables), scores), ones, ones
        matrix, weights = self.design.matrix(rows.variables), rows.prior()
        eta = matrix.matvec(self.coef) + (0.0 if rows.offset is None else rows.offset)
        found = self.family.working(np.asarray(rows.y), eta)
        return matrix, weights * found.score, weights * found.expected


@dataclass(frozen=True)
class _CoxScores(_Scores):
    """A row's score is no multiple of the row, so the scores take the matrix's place (Lin and Wei 1989)."""

    sets: RiskSets

    def __call__(self, rows: Rows) -> tuple[Matrix, Array, Array]:
        return self.sets.scores(rows), np.ones(len(rows.y)), np.zeros(len(rows.y))


@dataclass(frozen=True)
class _Totals:
    """The sum of the scores in each cluster, by label. A cluster may lie in many chunks."""

    table: pd.DataFrame

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(self.table.add(other.table, fill_value=0.0))


class Lagged(NamedTuple):
    """The options of Newey–West errors."""

    time: str | None = None
    group: str | None = None
    lags: int | None = None


def sandwich(
    fit: Fit, type: str | None, cluster: Any, lagged: Lagged | None = None
) -> tuple[Dense, int | None]:
    """The engine's coefficients' covariance V·meat·V, where V = (X'WX + S)⁻¹, and the number of clusters.

    The meat of a GAM includes scale·S, so that its intervals still allow for the bias of smoothing.
    """
    lagged = lagged or Lagged()
    if isinstance(fit.design, JointDesign):
        type = type or ("HC0" if all(each is None for each in lagged) else "HAC")
        require_choice("type of robust covariance for several linear predictors", type, ("HC0", "HC1", "HAC"))
    in_time = fit.serial is not None or any(each is not None for each in lagged)
    partial_likelihood = isinstance(fit, CoxFit)
    if partial_likelihood and (type := type or "HC0") not in ("HC0", "HC1"):
        raise BattenError(f'A Cox model takes type="HC0" or "HC1", and not {type!r}.')
    type = (
        type
        or ("HAC" if in_time else None)
        or ("HC3" if cluster is None else "HC1" if fit.request.kind == "lm" else "HC0")
    )
    require_choice("type of robust covariance", type, [*TYPES, "HAC"])
    if (in_time or type == "HAC") and (type != "HAC" or cluster is not None):
        raise BattenError(
            'Rows in order of time take Newey–West errors: type="HAC", with no `cluster=`. '
            "`group=` keeps several series apart."
        )
    solution, size = fit.solution, fit.design.size
    if size > MOST_COLUMNS:
        raise BattenError(
            f"A robust covariance is built for at most {MOST_COLUMNS:,} coefficients, and the model has "
            f"{size:,}. In place of a term for many groups, give them as `cluster=`."
        )
    scores, count = _Scores(fit.design, fit.family, solution.coef), None
    if isinstance(fit, CoxFit):
        scores = _CoxScores(fit.design, fit.family, solution.coef, RiskSets.of(fit))
    left = np.nan if fit.saturated else fit.df_residual
    if type == "HAC":
        meat = newey_west_meat(fit, *lagged)
    elif cluster is None:
        gram, exact = fit.source().sum(partial(_meat, scores, solution.inverse, TYPES[type]))
        meat = gram.dot(np.eye(size)) * (fit.total / left if type == "HC1" else 1.0)
        if exact:
            warn(f"{exact:,} rows have leverage 1, so errors that rest on them are too small.")
    elif TYPES[type]:
        raise BattenError(f'{type} is for independent rows. With `cluster=`, use type="HC0" or "HC1".')
    else:
        totals = _cluster_totals(fit, scores, cluster)
        if (count := len(totals)) < 2:
            raise BattenError("All the rows are in one cluster. Cluster-robust errors need many.")
        # R's `coxph` makes no allowance for few clusters.
        few = 1.0 if partial_likelihood and type == "HC0" else count / (count - 1)
        meat = totals.T @ totals * few * ((fit.total - 1) / left if type == "HC1" else 1.0)
    if fit.penalised:
        meat += fit.scale * solution.penalty.dot(np.eye(size))
    return Dense(solution.inverse.dot(solution.inverse.dot(meat).T)), count


def robust_errors(fit: Fit, robust: Robust) -> Errors | None:
    """From `robust=`: True, a type, or the arguments of `robust_vcov` by name. None for the model's own."""
    if robust is None or robust is False:
        return None
    options: Any = {} if robust is True else {"type": robust} if isinstance(robust, str) else robust
    if not isinstance(options, Mapping):
        raise BattenError('`robust` must be True, a type such as "HC1", or a dict such as {"cluster": "id"}.')
    for name in options:
        require_choice("option of `robust` called", name, ("type", "cluster", *Lagged._fields))
    lagged = Lagged(**{name: options[name] for name in Lagged._fields if name in options})
    return _errors(fit, options.get("type"), options.get("cluster"), lagged)


def _errors(fit: Fit, type: str | None, cluster: Any, lagged: Lagged | None) -> Errors:
    """Tests are normal for a known scale, and otherwise t, on the residual df or on clusters − 1."""
    covariance, clusters = sandwich(fit, type, cluster, lagged)
    return Errors(covariance, scale_df(fit) if clusters is None or fit.family.known_scale else clusters - 1)


def robust_table(
    fit: Fit, type: str | None, cluster: Any, level: float, lagged: Lagged | None = None
) -> pd.DataFrame:
    covariance, df = _errors(fit, type, cluster, lagged)
    coef, order = estimates(fit), fit.design.order
    with np.errstate(all="ignore"):
        se = np.sqrt(variances(fit, covariance))
        statistic, margin = coef / se, quantile(level, df) * se
    columns = {
        "estimate": coef,
        "std_error": se,
        "statistic": statistic,
        "p_value": 2 * special.stdtr(df, -np.abs(statistic)),
        "lower": coef - margin,
        "upper": coef + margin,
    }
    return pd.DataFrame({name: values[order] for name, values in columns.items()}, fit.design.names)


def _meat(scores: _Scores, inverse: Symmetric, power: int, rows: Rows) -> tuple[Gram, int]:
    matrix, score, weights = scores(rows)
    squares, exact = score * score * rows.counts(), 0
    if power:
        leverage = weights * matrix.quadratic(inverse)
        full = leverage >= FULL_LEVERAGE
        squares, exact = squares / np.where(full, np.inf, 1 - leverage) ** power, int(full.sum())
    return matrix.gram(squares), exact


def _cluster_totals(fit: Fit, scores: _Scores, cluster: Any) -> Array:
    data, selection = fit.training_data(), fit.frame.selection
    if not isinstance(cluster, str):
        if data.table.rows is None:
            raise BattenError("For data that is read in pieces, give `cluster=` as a column's name.")
        column = array_column(CLUSTER, cluster, data.table)
        data, cluster = Data(data.table, data.extra | {CLUSTER: column}), CLUSTER
    elif cluster not in data.table.names:
        raise unknown("column", cluster, data.table.names)
    else:
        refuse_matrix(data.table, cluster)
    source = raw_source(data, replace(selection, names=(*selection.names, cluster)))
    return source.sum(partial(_totals, scores, fit.frame, cluster)).table.to_numpy()


def _totals(scores: _Scores, frame: Frame, cluster: str, columns: Columns) -> _Totals:
    rows = frame(columns)
    groups = columns[cluster][np.isin(np.asarray(columns[ROW]), np.asarray(rows.variables[ROW]))]
    if missing(groups) is not None:
        raise BattenError(
            f"`{cluster}` is missing in rows that the model uses. Fill it in, or refit without them."
        )
    labels, codes = np.unique(groups.codes if isinstance(groups, Factor) else groups, return_inverse=True)
    index = [groups.levels[code] for code in labels] if isinstance(groups, Factor) else labels
    matrix, score, _ = scores(rows)
    if not len(score) or not matrix.size:
        return _Totals(pd.DataFrame(np.zeros((len(index), matrix.size)), index))
    members = indicator_block(codes, len(labels))
    score = score * rows.counts()
    parts = [piece.outward(cross(piece.block, members, score)) for piece in matrix.pieces]
    parts += [] if matrix.group is None else [cross(matrix.group, members, score)]
    return _Totals(pd.DataFrame(np.vstack(parts).T, index))
