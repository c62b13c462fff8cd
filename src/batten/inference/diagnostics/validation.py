"""The error of predictions for rows that a fit has not seen."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import ROW, Columns
from batten.design.frame import Frame, Rows, check
from batten.design.joint import JointDesign
from batten.design.values import take
from batten.design.variables import Variable, read
from batten.engine.matrix import Matrix
from batten.errors import BattenError, warn
from batten.families import Distribution, Family
from batten.families.distribution import mean_at, values_at
from batten.fitting.fit import Fit, linear_predictor
from batten.fitting.goodness import log_densities
from batten.fitting.predict import OFFSET, Replay, open_like, open_new, replay_for
from batten.formula import Name
from batten.inference.arguments import seeds, whole_number
from batten.inference.diagnostics.resampling import Refit, Resampler
from batten.inference.printing import Section
from batten.inference.survival.validation import fold_sums, holdout_sums
from batten.learning.request import Data, array_column
from batten.learning.sample import take_rows
from batten.learning.training import raw_source

MEASURES = ["deviance", "rmse", "mae"]


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """The result of `cross_validate`. It prints as a table of the errors."""

    errors: pd.DataFrame
    """The deviance per row, and the root mean square and mean absolute errors, with standard errors."""
    folds: pd.DataFrame
    """The number of `rows`, and the `deviance`, `rmse` and `mae`, of each fold."""
    predictions: Array
    """For each row of the data, the mean that was predicted while it was held out."""
    log_score: pd.Series
    """Minus the log density per row, with its standard error. It compares families, and is NaN if quasi."""

    def _section(self) -> Section:
        title = f"{len(self.folds)}-fold error over {self.folds['rows'].sum():,.0f} rows"
        table = pd.concat([self.errors, self.log_score.to_frame().T.dropna()])
        return Section(title, table, {"estimate": "Estimate", "std_error": "Std. Error"})

    def __repr__(self) -> str:
        return self._section().text()

    def _repr_html_(self) -> str:
        return self._section().html()


@np.errstate(all="ignore")
def _sums(family: Family, rows: Rows, eta: Array) -> Array:
    """The rows, their weight, and weighted sums of the deviance, the squared and the absolute error."""
    y, weights, mu = np.asarray(rows.y), rows.mass(), mean_at(family, eta)
    if isinstance(family, Distribution):
        # A class's errors are those of all its indicators, and a censored response has none.
        gaps = (y == np.arange(len(mu))[:, None] if family.categorical else y if y.ndim == 1 else np.nan) - mu
        errors = np.atleast_2d(gaps * gaps).sum(axis=0), np.atleast_2d(np.abs(gaps)).sum(axis=0)
        deviance = -2 * log_densities(family, rows, eta, 1.0) @ rows.counts()
        return np.array([rows.counts().sum(), weights.sum(), deviance, *(np.array(errors) @ weights)])
    losses = np.array([family.prediction_loss(y, mu), (y - mu) ** 2, np.abs(y - mu)])
    return np.array([rows.counts().sum(), weights.sum(), *(losses @ weights)])


@np.errstate(all="ignore")
def _measures(sums: Array) -> Array:
    rows, weight, deviance, squares, absolute = sums.T
    return np.array([rows, deviance / rows, np.sqrt(squares / weight), absolute / weight]).T


def held_out(fit: Fit, new: Any, weights: Any, offset: Any) -> tuple[Data, Frame]:
    """New rows that have responses, and what reads them as the training rows were read.

    Weights and frequencies that are columns are read from `new`. The fit's `subset` does not apply.
    """
    table, selection = open_like(fit, new), fit.frame.selection
    offsets = [OFFSET] * (OFFSET in selection.names)
    extra = dict(open_new(fit, table, [*offsets, *Replay(fit.design).names], offset).extra)
    arrays = {name: None for name in ("weights", "frequencies") if f"({name})" in selection.names}
    names = tuple(name for name in selection.names if name not in ("(weights)", "(frequencies)"))
    selection = replace(selection, names=names, subset=None, lags=fit.frame.lags, **arrays)
    if weights is not None:
        extra["(weights)"] = array_column("(weights)", weights, table)
        selection = replace(selection, names=(*names, "(weights)"), weights=Name("(weights)"))
    elif "weights" in arrays:
        raise BattenError(
            "The model's weights were given as an array, so pass the new rows' own to `holdout_error` "
            "as `weights=`, or fit the model with a column of weights."
        )
    return Data(table, extra), replace(fit.frame, selection=selection)


def _without_unseen(variables: tuple[Variable, ...], columns: Columns) -> Columns:
    """The rows in which each of these factors has a level that the model knows."""
    absent = read(variables, columns, strict=False)[1]
    return columns if absent is None else take(columns, ~absent)


def holdout_error(fit: Fit, new: Any, weights: Any, offset: Any, skip_unseen: bool = False) -> pd.Series:
    data, frame = held_out(fit, new, weights, offset)
    replay = replay_for(fit, data.table)
    score = partial(_holdout_sums, replay, fit.family, fit.solution.coef, frame, fit.serial is not None)
    source = raw_source(data, frame.selection)
    if skip_unseen:
        source = source.map(partial(_without_unseen, tuple(each for each in frame.variables if each.levels)))
    sums = holdout_sums(fit, source.map(frame)) if fit.family.has_baseline else source.sum(score)
    if not sums[0]:
        raise BattenError("The new data has no complete row to score. Check it for missing values.")
    return pd.Series(_measures(sums), ["rows", *MEASURES])


@np.errstate(all="ignore")
def _holdout_sums(
    replay: Replay, family: Family, coef: Array, frame: Frame, forecasts: bool, columns: Columns
) -> Array:
    rows, response = frame(columns), frame.response.label
    labelled = rows.variables[response]
    if hasattr(labelled, "levels") and (np.asarray(rows.y) < 0).any():
        raise BattenError(f"`{response}` has a label that the model was not fitted to. Use the same labels.")
    check(family, response, rows)
    if forecasts:
        eta = replay(take(columns, np.isin(np.asarray(columns[ROW]), np.asarray(rows.variables[ROW])))).eta(
            coef
        )
    else:
        eta = linear_predictor(replay.design, coef, rows)
    return _sums(family, rows, eta)


@np.errstate(all="ignore")
def cross_validate(fit: Fit, k: int, groups: Any, smoothness: str, seed: int | None) -> Validation:
    k, resampler = whole_number(k, "k", 2), Resampler.of(fit, smoothness, "Cross-validation")
    folds = _Folds.of(resampler, k, groups, np.random.default_rng(seeds(seed)))
    results = resampler.each("Cross-validation", lambda j: _fold(resampler, folds.held(j)), k)
    sums = np.array([each for each, _, _ in results])
    if not sums[:, 0].any():
        raise BattenError(
            "No held-out row can be predicted from the others. Make a term for the groups a random effect, "
            "or simplify the model."
        )
    if (left := fit.total - sums[:, 0].sum()) > 1e-9 * fit.total:
        warn(
            f"{left:,.0f} of {fit.total:,.0f} rows are left out of the error, because a refit failed or "
            "had no other row of their level. Merge rare levels, or simplify the model."
        )
    counted, scores = np.zeros(fit.training_data().table.rows or 0), np.zeros(k)
    classes = (len(fit.frame.response.levels or ()),) if fit.frame.classes else ()
    weighted = np.zeros((*classes, len(counted)))
    for j, (_, rows, eta) in enumerate(results):
        counts = np.asarray(rows.frequencies)
        if fit.family.has_baseline:
            scores[j] = sums[j, 2] / 2
        else:
            scores[j] = -log_densities(fit.family, rows, eta, fit.scale) @ counts
        weighted[..., np.asarray(rows.variables[ROW])] += counts * mean_at(fit.family, eta)
        counted[np.asarray(rows.variables[ROW])] += counts
    table = pd.DataFrame(_measures(sums), pd.RangeIndex(1, k + 1, name="fold"), ["rows", *MEASURES])
    errors = pd.DataFrame({"estimate": _measures(sums.sum(axis=0))[1:], "std_error": table[MEASURES].sem()})
    score = {"estimate": scores.sum() / sums[:, 0].sum(), "std_error": (scores / table["rows"]).sem()}
    predictions = (weighted / np.where(counted > 0, counted, np.nan)).T
    return Validation(errors, table, predictions, pd.Series(score, name="log_score"))


@dataclass(frozen=True)
class _Folds:
    """Row i's copies are dealt to the folds in turn, from the fold `first[i]` on; or are kept together."""

    k: int
    first: Any
    frequencies: Array
    dealt: bool

    @classmethod
    def of(cls, resampler: Resampler, k: int, groups: Any, rng: np.random.Generator) -> "_Folds":
        frequencies = resampler.frequencies
        dealt = groups is None and not (frequencies % 1).any()
        codes = np.arange(len(frequencies)) if groups is None else resampler.group_codes(groups)
        if groups is None and resampler.fit.serial is not None:
            # A row's neighbours would give its residual away, so each fold is a stretch of time.
            if (codes := resampler.periods(k)).max() + 1 < k:
                raise BattenError(f"k is {k}, and the rows are at too few different times. Lower k.")
            return cls(k, codes, frequencies, False)
        sizes = frequencies if dealt else np.ones(codes.max() + 1)
        if k > sizes.sum():
            units = "rows" if groups is None else "groups"
            raise BattenError(f"k is {k}, and there are only {sizes.sum():.0f} {units}. Lower k.")
        order, first = rng.permutation(len(sizes)), np.empty(len(sizes))
        first[order] = np.cumsum(sizes[order]) % k
        return cls(k, first[codes] - (sizes - 1 if dealt else 0), frequencies, dealt)

    def held(self, fold: int) -> Array:
        """How many of each row's copies are in this fold."""
        wait = (fold - self.first) % self.k
        return (
            np.ceil((self.frequencies - wait) / self.k).clip(0)
            if self.dealt
            else self.frequencies * (wait == 0)
        )


@np.errstate(all="ignore")
def _fold(resampler: Resampler, held: Array) -> tuple[Array, Rows, Array]:
    """The sums of the errors in the held rows that can be predicted, those rows, and their eta."""
    index, family = np.flatnonzero(held), resampler.fit.family
    rows = take_rows(resampler.rows, index)._replace(frequencies=held[index])
    refit = resampler.without(held)
    eta = np.nan * resampler.fit.eta(rows) if refit is None else _eta(refit, rows)
    known = np.flatnonzero(~np.isnan(np.atleast_2d(values_at(family, eta))).any(axis=0))
    rows = take_rows(rows, known)
    if family.has_baseline:
        every = np.full(len(held), np.nan) if refit is None else _eta(refit, resampler.rows)
        return fold_sums(resampler.fit, resampler.rows, every, held), rows, eta[known]
    return _sums(family, rows, eta[..., known]), rows, eta[..., known]


def _product(matrix: Matrix, columns: Index, coef: Array) -> Array:
    return matrix.matmul(coef[columns])


def _eta(refit: Refit, rows: Rows) -> Array:
    fit, eta = refit.fit, np.full(len(rows.y), np.nan)
    if isinstance(design := fit.design, JointDesign):
        pairs = zip(design.matrices(rows.variables), design.columns, strict=True)
        return fit.eta(rows) + [refit.values(partial(_product, *each)) for each in pairs]
    seen = np.ones(len(eta), bool)
    for variable in fit.design.variables:
        column: Any = rows.variables[variable.label]
        if variable.levels and not variable.open:
            seen &= column.recode(variable.levels) >= 0
    own = fit.frame.conform(take_rows(rows, np.flatnonzero(seen)))
    eta[seen] = fit.eta(own) + refit.values(fit.design.matrix(own.variables).matmul)
    return eta
