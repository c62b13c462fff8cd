"""The fitted distribution of new rows: parameters, mean and quantiles, and each response's z-score."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, combinations_with_replacement
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from batten.arrays import Array
from batten.data import Columns, Factor
from batten.design.joint import JointDesign
from batten.design.values import column_of
from batten.design.variables import Variable
from batten.engine.matrix import Matrix
from batten.engine.predictors import Predictors
from batten.engine.symmetric import Symmetric
from batten.errors import BattenError
from batten.families import Distribution, Family
from batten.families.distribution import mean_at, values_at
from batten.fitting.fit import Fit
from batten.fitting.joint import JointFit
from batten.fitting.predict import OWN, Replay, frame_new, map_new, open_new, replay_for, span_labels
from batten.fitting.residuals import normal_scores
from batten.fitting.scoring import Rules
from batten.formula import Expr, column_names
from batten.inference import intervals
from batten.inference.groups import NewGroups
from batten.learning.request import Data

CENTILES = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)
"""Those of a clinic's growth chart."""
NUDGE = 1e-3
"""The share of a linear predictor's standard error by which it is moved, to find a slope."""

Terms = str | Iterable[str] | None


@dataclass(frozen=True)
class Fitted:
    """Gives the linear predictor, or all K of them, for a chunk of new rows. It can be sent to workers."""

    replay: Replay
    coef: Array
    family: Family
    scale: float
    weights: Expr | None = None

    @classmethod
    def of(cls, fit: Fit, without: frozenset[str] = frozenset(), weights: Expr | None = None) -> "Fitted":
        replay = Replay(fit.design, fit.frame.offsets, without)
        return cls(replay, fit.solution.coef, fit.family, fit.noise_scale, weights)

    @property
    def names(self) -> list[str]:
        """The columns that it reads."""
        return list(
            dict.fromkeys([*self.replay.names, *(column_names(self.weights) if self.weights else ())])
        )

    def eta(self, columns: Columns) -> Array:
        return self.rows(columns)[0]

    def rows(self, columns: Columns) -> tuple[Array, list[Matrix]]:
        """With each predictor's matrix. Rows with a missing value have NaN."""
        if not isinstance(design := self.replay.design, JointDesign):
            rows = self.replay(columns)
            return rows.eta(self.coef), [rows.matrix]
        variables, offset, absent = self.replay.read(columns)
        matrices = design.matrices(variables, self.replay.without)
        eta = design.each_eta(self.coef, matrices, design.offsets(variables, offset))
        if absent is not None:
            eta[:, absent] = np.nan
        return eta, matrices

    def prior(self, columns: Columns, rows: int) -> Array:
        weights = intervals.read_weights(self.family, self.weights, columns, rows)
        return weights if self.family.known_scale else weights / self.replay.open_share(columns)

    @np.errstate(all="ignore")
    def mean(self, eta: Array) -> Array:
        known = _known(eta)
        found = mean_at(self.family, eta[..., known])
        mean = np.full((*found.shape[:-1], len(known)), np.nan)
        mean[..., known] = found
        return mean

    @np.errstate(all="ignore")
    def quantile(self, p: Array | float, eta: Array, weights: Array) -> Array:
        known = _known(eta) & ~np.isnan(weights + p)
        found, p = np.full(len(known), np.nan), np.broadcast_to(p, len(known))[known]
        found[known] = self.family.quantile(
            p, values_at(self.family, eta[..., known]), weights[known], self.scale
        )
        return found

    @np.errstate(all="ignore")
    def score(self, y: Array, eta: Array, weights: Array) -> Array:
        """The normal score of y, at the middle of any step that the distribution function takes there."""
        known = _known(eta) & ~np.isnan(weights + y)
        below, upto = self.family.cdf(
            y[known], values_at(self.family, eta[..., known]), weights[known], self.scale
        )
        found = np.full(len(known), np.nan)
        found[known] = normal_scores((below + upto) / 2)
        return found


def _known(eta: Array) -> Any:
    return ~np.isnan(np.atleast_2d(eta)).any(axis=0)


def predict_means(
    fit: JointFit, new: Any, type: str, without: frozenset[str], offset: Any, to: Any, keep: Any, rules: Rules
) -> Any:
    """The mean; or a frame of the classes' probabilities, or on the link scale of their log odds."""
    fitted, family = Fitted.of(fit, without), fit.family
    data = open_new(fit, new, fitted.names, offset)
    if not family.categorical:
        result = map_new(fit, data, fitted.names, partial(_means, fitted, ["fit"]), ["fit"], to, keep, rules)
        return result["fit"] if to is None else result
    labels = list(family.predictors if type == "link" else fit.frame.response.levels or ())
    compute = partial(_parameters if type == "link" else _means, fitted, labels)
    return frame_new(fit, data, fitted.names, compute, labels, to, keep, rules)


def _means(fitted: Fitted, labels: list[str], columns: Columns) -> dict[str, Array]:
    return dict(zip(labels, np.atleast_2d(fitted.mean(fitted.eta(columns))), strict=True))


def predict_parameters(
    fit: Fit, new: Any, exclude: Terms, offset: Any, to: Any, keep: Any, rules: Rules
) -> Any:
    """A parameter with no linear predictor has its one value in every row."""
    fitted = replace(Fitted.of(fit), replay=replay_for(fit, new, exclude))
    count = len(fit.design.predictors) if isinstance(fit, JointFit) else 1
    labels = list(parameters_of(fitted, np.zeros((count, 1))))
    data = open_new(fit, new, fitted.names, offset)
    return frame_new(fit, data, fitted.names, partial(_parameters, fitted, labels), labels, to, keep, rules)


def _parameters(fitted: Fitted, labels: list[str], columns: Columns) -> dict[str, Array]:
    found = parameters_of(fitted, np.atleast_2d(fitted.eta(columns)))
    return {label: found[label] for label in labels}


@np.errstate(all="ignore")
def parameters_of(fitted: Fitted, eta: Array) -> dict[str, Array]:
    """Every parameter by name, at K × n linear predictors."""
    family, design = fitted.family, fitted.replay.design
    blank = np.where(_known(eta), 0.0, np.nan)
    constants = {name: blank + value for name, value in family.parameters.items()}
    if not isinstance(family, Distribution):
        if not family.known_scale:
            constants |= {name: blank + value for name, value in family.scale_parameter(fitted.scale).items()}
        return {"mu": family.link.inverse(eta[0])} | constants
    if family.cut_names:
        intercept = -design.unwhitened(fitted.coef)[0]
        return dict(
            zip(["eta", *family.cut_names], np.array([eta[0], blank, *eta[1:]]) - intercept, strict=True)
        )
    found = dict(zip(family.predictors, family.values(eta), strict=True)) | constants
    return {name: found[name] for name in family.default_links or family.predictors}


def probabilities(p: Any) -> list[float]:
    given = list(p) if pd.api.types.is_list_like(p) else [p]
    if not given or not all(isinstance(each, Real) and 0 < float(each) < 1 for each in given):
        raise BattenError(f"p is {p!r}. Give probabilities between 0 and 1, such as [0.03, 0.5, 0.97].")
    return list(dict.fromkeys(map(float, given)))


def require_order(fit: Fit, what: str) -> None:
    """Refuse a family with no distribution, or with classes in no order. A worker would say so too late."""
    family = fit.family
    if not isinstance(family, Distribution):
        family.cdf(np.zeros(0), np.zeros(0), np.zeros(0), 1.0)
    elif family.categorical and not family.cut_names:
        raise BattenError(
            f"{what} need responses that are in order, and the classes of the {family.name} family are not. "
            "`predict` gives each class's probability."
        )


def _opened(fit: Fit, new: Any, weights: Any, without: frozenset[str], offset: Any) -> tuple[Fitted, Data]:
    replay = replay_for(fit, new, without)
    data = open_new(fit, new, replay.names, offset)
    expr, data = intervals.new_weights(fit, data, weights)
    return replace(Fitted.of(fit, without, expr), replay=replay), data


def predict_quantiles(
    fit: Fit,
    new: Any,
    p: float | Sequence[float],
    weights: Any,
    exclude: Terms,
    offset: Any,
    to: Any,
    keep: Any,
    rules: Rules,
) -> Any:
    """The columns are labelled by p, and in a file or a Dask frame by its text."""
    require_order(fit, "Quantiles")
    levels = {repr(each): each for each in probabilities(p)}
    fitted, data = _opened(fit, new, weights, span_labels(fit.design, exclude), offset)
    result = frame_new(
        fit, data, fitted.names, partial(_quantiles, fitted, levels), list(levels), to, keep, rules
    )
    if not isinstance(result, pd.DataFrame):
        return result
    return as_classes(fit, result).rename(columns=levels)


def as_classes(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """A table of responses, with labels for positions if the response is a class."""
    if not fit.frame.classes:
        return table
    dtype = pd.CategoricalDtype(list(fit.frame.response.levels or ()), bool(fit.family.joint().cut_names))
    codes = table.fillna(-1).astype(int)
    return pd.DataFrame(
        {name: pd.Categorical.from_codes(codes[name], dtype=dtype) for name in table}, table.index
    )


def _quantiles(fitted: Fitted, levels: dict[str, float], columns: Columns) -> dict[str, Array]:
    eta = fitted.eta(columns)
    weights = fitted.prior(columns, eta.shape[-1])
    return {label: fitted.quantile(p, eta, weights) for label, p in levels.items()}


def z_scores(
    fit: Fit, new: Any, weights: Any, exclude: Terms, offset: Any, to: Any, keep: Any, rules: Rules
) -> Any:
    require_order(fit, "Z-scores")
    if fit.family.censored:
        raise BattenError("A censored response has no one value, and so no z-score. Use `predict_survival`.")
    response = fit.frame.response
    fitted, data = _opened(fit, new, weights, span_labels(fit.design, exclude), offset)
    names = list(dict.fromkeys([*fitted.names, *column_names(response.expr)]))
    result = map_new(fit, data, names, partial(_z_scores, fitted, response), ["z_score"], to, keep, rules)
    return result["z_score"] if to is None else result


@np.errstate(all="ignore")
def _z_scores(fitted: Fitted, response: Variable, columns: Columns) -> dict[str, Array]:
    y = column_of(response.expr, columns)
    if not (response.levels is None and isinstance(y, Factor) and y.logical):
        y = response.conform(y, OWN not in columns)
    if isinstance(y, Factor):
        y = np.where(y.codes < 0, np.nan, y.codes)
    elif y.ndim > 1:
        if not fitted.family.binomial:
            raise BattenError(
                f"A z-score needs a response of one number, and `{response.label}` has several."
            )
        y = y[:, 0] / y.sum(axis=1)
    return {"z_score": fitted.score(y, fitted.eta(columns), fitted.prior(columns, len(y)))}


def prediction_intervals(
    fit: JointFit,
    new: Any,
    level: float,
    covariance: Symmetric,
    weights: Any,
    without: frozenset[str],
    offset: Any,
    to: Any,
    keep: Any,
    rules: Rules,
) -> Any:
    if fit.family.categorical:
        raise BattenError(
            "A new response is a class, which has no interval. `predict` gives each class's probability, "
            "and `predict_interval(parameter=)` gives an interval for one of those."
        )
    fitted, data = _opened(fit, new, weights, without, offset)
    groups = tuple(NewGroups.of(view, without) for view in fit.predictor_views)
    names = list(dict.fromkeys(chain(fitted.names, *(each.names for own in groups for each in own))))
    compute = _NewResponse(fitted, covariance, groups, intervals.quantile(level))
    return frame_new(fit, data, names, compute, intervals.OUTPUTS, to, keep, rules)


@dataclass(frozen=True)
class _NewResponse:
    """Turns a chunk of new rows into intervals for a new response, under several linear predictors.

    At a fixed y, errors in the predictors give its normal score z a variance v, by the delta method. So the
    response is below y with about the probability Φ(z/√(1 + v)), and each limit is the fitted quantile at
    which z = ±critical·√(1 + v). That is exact for a normal response whose spread is known.
    """

    fitted: Fitted
    covariance: Symmetric
    groups: tuple[tuple[NewGroups, ...], ...]
    """For each predictor. The effects of unseen groups are part of its error."""
    critical: float

    @np.errstate(all="ignore")
    def __call__(self, columns: Columns) -> dict[str, Array]:
        fitted, (eta, matrices) = self.fitted, self.fitted.rows(columns)
        count, weights = len(eta), fitted.prior(columns, eta.shape[1])
        spread = np.empty((count, *eta.shape))
        pairs = combinations_with_replacement(range(count), 2)
        for (k, m), each in zip(pairs, Predictors.of(matrices).quadratic(self.covariance), strict=True):
            spread[k, m] = spread[m, k] = each
        slopes, known = np.full(eta.shape, np.nan), _known(eta)
        slopes[:, known] = fitted.family.joint().mean_slopes(eta[:, known])
        se = np.sqrt(np.einsum("ki,kli,li->i", slopes, spread, slopes).clip(0.0))
        for k, own in enumerate(self.groups):
            spread[k, k] += sum(np.sum(each(columns).values ** 2, axis=1) for each in own)
        lower, upper = (self._limit(side * self.critical, eta, weights, spread) for side in (-1, 1))
        return {"fit": fitted.mean(eta), "se": se, "lower": lower, "upper": upper}

    def _limit(self, score: float, eta: Array, weights: Array, spread: Array) -> Array:
        fitted, slopes = self.fitted, np.zeros(eta.shape)
        y = fitted.quantile(float(ndtr(score)), eta, weights)
        base = fitted.score(y, eta, weights)
        for k, unit in enumerate(np.eye(len(eta))):
            step = NUDGE * np.sqrt(spread[k, k])
            slopes[k] = np.nan_to_num((fitted.score(y, eta + np.outer(unit, step), weights) - base) / step)
        variance = np.einsum("ki,kli,li->i", slopes, spread, slopes).clip(0.0)
        return fitted.quantile(ndtr(score * np.sqrt(1 + variance)).clip(1e-15, 1 - 1e-15), eta, weights)
