"""Confidence intervals for means and prediction intervals for new responses."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from batten.arrays import Array
from batten.data import Columns
from batten.design.values import as_numbers, column_of
from batten.engine.symmetric import Symmetric
from batten.errors import BattenError, warn
from batten.families import Family
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay
from batten.fitting.request import Data, with_options
from batten.formula import Call, Expr, column_names
from batten.inference.coefficients import scale_df

OUTPUTS = ("fit", "se", "lower", "upper")


def quantile(level: float, df: float = np.inf) -> float:
    """The half-width, in standard errors, of a central interval of Student's t."""
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
        raise BattenError(f"level is {level!r}. It must be a number between 0 and 1, such as 0.95.")
    tail = (1 - float(level)) / 2
    return -float(ndtri(tail) if df == np.inf else stdtrit(df, tail))


def critical_value(fit: Fit, level: float) -> float:
    """The half-width of a confidence interval in standard errors: t for `lm`, and otherwise normal."""
    return quantile(level, scale_df(fit) if fit.request.kind == "lm" else np.inf)


@np.errstate(all="ignore")
def response_band(family: Family, eta: Array, se: Array, critical: float | Array) -> dict[str, Array]:
    """The interval eta ± critical·se as one for the mean, with the delta method's standard error."""
    mu, half = family.link.inverse(eta), critical * se
    one, other = _means(family, eta, eta - half), _means(family, eta, eta + half)
    se = se * np.abs(family.link.derivatives(eta, mu, 1)[0])
    return _around(mu, se, np.minimum(one, other), np.maximum(one, other))


@dataclass(frozen=True)
class Confidence:
    """Turns a chunk of new rows into intervals for the mean, or with no `family` for the linear predictor."""

    replay: Replay
    coef: Array
    covariance: Symmetric
    critical: float
    family: Family | None

    @np.errstate(all="ignore")
    def __call__(self, columns: Columns) -> dict[str, Array]:
        rows = self.replay(columns)
        se = rows.blanked(np.sqrt(np.maximum(rows.matrix.quadratic(self.covariance), 0.0)))
        eta = rows.eta(self.coef)
        if self.family is not None and not self.family.linear:
            return response_band(self.family, eta, se, self.critical)
        half = self.critical * se
        return {"fit": eta, "se": se, "lower": eta - half, "upper": eta + half}


@dataclass(frozen=True)
class Prediction:
    """Turns a chunk of new rows into intervals for a new response.

    The response is a monotone function of two independent standard normal variables: the error in eta, and
    the normal score of the response given eta. Each limit is its value at the distance `critical` from the
    origin, in the direction in which it changes fastest there. That is exact for a normal response, and
    tends to the family's own quantile as the error in eta vanishes.
    """

    link_scale: Confidence
    family: Family
    scale: float
    weights: Expr | None

    @np.errstate(all="ignore")
    def __call__(self, columns: Columns) -> dict[str, Array]:
        family, critical, linear = self.family, self.link_scale.critical, self.link_scale(columns)
        eta, weights = linear["fit"], self._weights(columns, len(linear["fit"]))
        mu = family.link.inverse(eta)
        signed = linear["se"] * family.link.derivatives(eta, mu, 1)[0]
        noise = np.sqrt(self.scale * family.variance(mu) / weights)
        if family.linear:
            half = critical * np.hypot(signed, noise)
            return _around(mu, np.abs(signed), mu - half, mu + half)
        known = np.isfinite(signed + noise) & family.is_valid(eta, _inside(family, mu))
        angle, limits = np.arctan2(signed, noise)[known], np.full((2, len(mu)), np.nan)
        for limit, reach in zip(limits, (-critical, critical), strict=True):
            means = _means(family, eta[known], eta[known] + reach * np.sin(angle) * linear["se"][known])
            probability = np.clip(ndtr(reach * np.cos(angle)), 1e-15, 1 - 1e-15)
            values = family.quantile(probability, _inside(family, means), weights[known], self.scale)
            limit[known] = np.where(np.isinf(means), means, values)
        return _around(mu, np.abs(signed), *limits)

    def _weights(self, columns: Columns, rows: int) -> Array:
        """NaN where a weight is missing or zero."""
        if self.weights is None:
            return np.ones(rows)
        label = self.weights.label
        column = column_of(self.weights, columns)
        if self.family.binomial and isinstance(column, np.ndarray) and column.ndim > 1:
            column = column.sum(axis=1)
        values = as_numbers(column, label, "a weight")
        if (values < 0).any() or np.isinf(values).any():
            raise BattenError(f"The weights `{label}` must be finite and not negative.")
        return np.broadcast_to(np.where(values > 0, values, np.nan), rows)


def _around(fit: Array, se: Array, lower: Array, upper: Array) -> dict[str, Array]:
    return {"fit": fit, "se": se, "lower": np.minimum(lower, fit), "upper": np.maximum(upper, fit)}


def _means(family: Family, eta: Array, moved: Array) -> Array:
    """The means at `moved`, which stops at the bounds of the link and of the family's range."""
    low, high = family.link.bounds
    if (low, high) != (-np.inf, np.inf):
        moved = np.where((eta >= low) & (eta <= high), np.clip(moved, low, high), moved)
    return np.clip(family.link.inverse(moved), *family.mean_range)


def _inside(family: Family, mu: Array) -> Array:
    """Means at an end of the family's range are moved just inside it. Those beyond it stay."""
    low, high = family.mean_range
    return np.where(mu == low, max(low, -1e100) + 1e-100, np.where(mu == high, min(high, 1e100) - 1e-15, mu))


def new_weights(fit: Fit, data: Data, weights: Any) -> tuple[Expr | None, Data]:
    """The prior weights of new rows: those given, or else the model's own if the rows have their columns."""
    if weights is not None:
        request, data = with_options(fit.request, data, weights=weights)
        return request.weights, data
    expr, response = fit.frame.selection.weights, fit.frame.response.expr
    if isinstance(response, Call) and response.function == "cbind":
        expr = response
    if expr is None or all(name in data.extra or name in data.table.names for name in column_names(expr)):
        return expr, data
    role = "trials" if fit.family.binomial else "weights"
    warn(f"The model has {role} and the new rows have none, so each is taken to have 1. Pass `weights=`.")
    return None, data
