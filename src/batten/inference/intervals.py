"""Confidence intervals for means and prediction intervals for new responses."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from batten.arrays import Array, Mask
from batten.data import Columns
from batten.design.values import as_numbers, column_of
from batten.engine.symmetric import Symmetric
from batten.errors import BattenError, warn
from batten.families import Family
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay
from batten.formula import Call, Expr, column_names
from batten.inference.coefficients import scale_df
from batten.inference.groups import NewGroups
from batten.inference.mixed.satterthwaite import Satterthwaite, quantiles
from batten.learning.request import Data, with_options

OUTPUTS = ("fit", "se", "lower", "upper")
DIRECTIONS = np.linspace(0, np.pi / 2, 13)
"""The angles at which a new group's limits are sought. None misses a normal response's by over 0.25%."""


def quantile(level: float, df: float = np.inf) -> float:
    """The half-width, in standard errors, of a central interval of Student's t."""
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
        raise BattenError(f"level is {level!r}. It must be a number between 0 and 1, such as 0.95.")
    tail = (1 - float(level)) / 2
    return -float(ndtri(tail) if df == np.inf else stdtrit(df, tail))


def interval_df(fit: Fit) -> float:
    """Intervals are Student's for `lm`, and otherwise normal."""
    return scale_df(fit) if fit.request.kind == "lm" else np.inf


def critical_value(fit: Fit, level: float) -> float:
    """The half-width of a confidence interval in standard errors."""
    return quantile(level, interval_df(fit))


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
    mixed: tuple[Satterthwaite, float] | None = None
    """For a Gaussian mixed model, what gives each row its own critical value, and the level."""

    @np.errstate(all="ignore")
    def __call__(self, columns: Columns) -> dict[str, Array]:
        rows = self.replay(columns)
        se = rows.blanked(np.sqrt(np.maximum(rows.matrix.quadratic(self.covariance), 0.0)))
        eta = rows.eta(self.coef)
        if self.family is not None and not self.family.linear:
            return response_band(self.family, eta, se, self.critical)
        critical: Array | float = self.critical
        if self.mixed is not None:
            critical = quantiles(self.mixed[1], self.mixed[0].row_df(rows.matrix))
        half = critical * se
        return {"fit": eta, "se": se, "lower": eta - half, "upper": eta + half}


@dataclass(frozen=True)
class Prediction:
    """Turns a chunk of new rows into intervals for a new response.

    The response is a monotone function of two independent standard normal variables: the error in eta, and
    the normal score of the response given eta. Each limit is its value at the distance `critical` from the
    origin, in the direction in which it changes fastest there. That is exact for a normal response, and
    tends to the family's own quantile as the error in eta vanishes.

    For a new group, the error in eta includes the group's effects. It is then too large for the direction
    at the origin to serve, so each limit is the farthest over all directions (Hasofer and Lind 1974).
    """

    link_scale: Confidence
    family: Family
    scale: float
    weights: Expr | None
    groups: tuple[NewGroups, ...]
    level: float
    scale_df: float

    @np.errstate(all="ignore")
    def __call__(self, columns: Columns) -> dict[str, Array]:
        family, linear = self.family, self.link_scale(columns)
        eta, weights = linear["fit"], read_weights(family, self.weights, columns, len(linear["fit"]))
        if not family.known_scale:
            weights = weights / self.link_scale.replay.open_share(columns)
        mu = family.link.inverse(eta)
        slope = family.link.derivatives(eta, mu, 1)[0]
        noise = np.sqrt(self.scale * family.variance(mu) / weights)
        spread, critical = linear["se"], np.full(len(mu), self.link_scale.critical)
        se, new = np.abs(spread * slope), np.zeros(len(mu), bool)
        if self.groups:
            variances = np.array([np.sum(each(columns).values ** 2, axis=1) for each in self.groups])
            spread, new = np.sqrt(spread**2 + variances.sum(axis=0)), variances.sum(axis=0) != 0
            critical[new] = self._critical((variances / (spread**2 + (noise / slope) ** 2))[:, new])
        if family.linear:
            half = critical * np.hypot(spread, noise)
            return _around(mu, se, mu - half, mu + half)
        known = np.isfinite(spread * slope + noise) & family.is_valid(eta, _inside(family, mu))
        limits, signed = np.full((2, len(mu)), np.nan), np.copysign(spread, slope)

        def at(rows: Mask, reach: Array, angle: Array) -> Array:
            means = _means(family, eta[rows], eta[rows] + reach[rows] * np.sin(angle) * signed[rows])
            probability = np.clip(ndtr(reach[rows] * np.cos(angle)), 1e-15, 1 - 1e-15)
            values = family.quantile(probability, _inside(family, means), weights[rows], self.scale)
            return np.where(np.isinf(means), means, values)

        new &= known
        for limit, reach, farthest in zip(limits, (-critical, critical), (np.fmin, np.fmax), strict=True):
            limit[known] = at(known, reach, np.arctan2(np.abs(spread * slope), noise)[known])
            for angle in DIRECTIONS if new.any() else ():
                limit[new] = farthest(limit[new], at(new, reach, angle))
        return _around(mu, se, *limits)

    def _critical(self, shares: Array) -> Array:
        """Student's t with Satterthwaite's (1946) df, given each random term's share of the variance.

        A variance between groups is known only as well as the number of groups allows.
        """
        shares, df = np.nan_to_num(shares), np.array([max(each.count - 1, 1) for each in self.groups])
        inverse_df = (1 / df) @ shares**2 + (1 - shares.sum(axis=0)) ** 2 / self.scale_df
        return -stdtrit(1 / np.maximum(inverse_df, 1e-12), (1 - self.level) / 2)


def read_weights(family: Family, weights: Expr | None, columns: Columns, rows: int) -> Array:
    """The prior weights of new rows, with NaN where one is missing or zero."""
    if weights is None:
        return np.ones(rows)
    column = column_of(weights, columns)
    if family.binomial and isinstance(column, np.ndarray) and column.ndim > 1:
        column = column.sum(axis=1)
    values = as_numbers(column, weights.label, "a weight")
    if (values < 0).any() or np.isinf(values).any():
        raise BattenError(f"The weights `{weights.label}` must be finite and not negative.")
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
