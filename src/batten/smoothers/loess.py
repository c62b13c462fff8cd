"""`loess`: local regression on one to four predictors (Cleveland, Grosse and Shyu 1992)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError, checks_keywords, unknown
from batten.smoothers.base import Smoother
from batten.smoothers.local.interpolation import Surface, fit_surface
from batten.smoothers.local.monomials import monomials
from batten.smoothers.local.regression import LocalRegression
from batten.smoothers.local.robust import bisquare_weights, pseudo_residuals
from batten.smoothers.local.windows import Response
from batten.smoothers.minimise import grid_minimum
from batten.smoothers.sample import Sample, positive, sample_from_formula, whole

_FAMILIES = ("gaussian", "symmetric")
_CRITERIA = ("GCV", "AICc")
_ROBUST_REFITS = 3
# The t distribution's df needs the whole n × n operator. Past this, δ₁ gives all but the same quantile.
_OPERATOR_ROWS = 400


@dataclass(frozen=True, eq=False, repr=False)
class Loess(Smoother):
    """A fitted loess. `criterion` names what chose the span, if anything did."""

    family: str
    criterion: str | None
    _units: Array
    _plain: Surface
    _robust: Surface | None
    # The plain surface's three rows, and the final fit, at the sorted data.
    _at_data: Array
    _sorted_fit: Array

    @property
    def span(self) -> float:
        return self._plain.regression.span

    @property
    def degree(self) -> int:
        return self._plain.regression.degree

    @property
    def label(self) -> str:
        return f"{'Loess' if self.family == 'gaussian' else 'Robust loess'}, span {self.span:.3g}"

    @cached_property
    def edf(self) -> float:
        return float(self._plain.response.weights @ self._at_data[1])

    @cached_property
    def df_residual(self) -> float:
        """δ₁ = tr (I − L)(I − L)′."""
        regression, (y, weights, _) = self._plain.regression, self._plain.response
        squares = self._at_data[2]
        if self.sample.weighted:
            squares = fit_surface(regression, Response(y, weights, weights**2)).at(regression.points)[2]
        return max(self.nobs - 2 * self.edf + float(squares.sum()), 0.0)

    @cached_property
    def _interval_df(self) -> float:
        """δ₁² / δ₂, where δ₂ = tr [(I − L)(I − L)′]²."""
        if self.nobs > _OPERATOR_ROWS or np.isnan(self.scale):
            return self.df_residual
        regression, weights = self._plain.regression, self._plain.response.weights
        residual_maker = np.eye(self.nobs) - regression.operator(
            regression.windows(regression.points), weights
        )
        return self.df_residual**2 / float(np.sum((residual_maker @ residual_maker.T) ** 2))

    @cached_property
    def _smoothed(self) -> Array:
        return self.sample.unsorted(self._sorted_fit)

    @property
    def _errors(self) -> Array:
        """For a robust fit, the residuals of the plain smooth of its pseudo-values."""
        regression, (y, weights, _) = self._plain.regression, self._plain.response
        errors = y - self._sorted_fit
        if self._robust is not None:
            pseudo = self._sorted_fit + pseudo_residuals(
                errors, self._robust.response.weights / weights, weights
            )
            errors = (
                pseudo - fit_surface(regression, Response(pseudo, weights, weights)).at(regression.points)[0]
            )
        return self.sample.unsorted(errors)

    @property
    def _settings(self) -> dict[str, str]:
        settings = {"Degree": str(self.degree)}
        if self.criterion:
            settings["Span chosen by"] = self.criterion
        return settings | {"Surface": "interpolated" if self._plain.patches else "exact"}

    def _fit_and_variance(self, points: Array) -> tuple[Array, Array]:
        scaled = points / self._units
        fit, _, variance = (
            self._plain.at(scaled) if self._robust is None else _robust_at(self._robust, self._plain, scaled)
        )
        return fit, variance


@checks_keywords
def loess(
    formula: str,
    data: Any,
    span: float | str = 0.75,
    degree: int = 2,
    family: str = "gaussian",
    *,
    weights: Any = None,
    normalize: bool = True,
) -> Loess:
    """Fit a polynomial of `degree` 0, 1 or 2 around each point, to the nearest `span` of the rows.

    `span="GCV"` or `"AICc"` chooses the span. `family="symmetric"` resists outliers. `weights` are
    precisions: a vector, a column's name or an expression. Several predictors are put on a common
    scale, unless `normalize=False`.
    """
    return fit_loess(sample_from_formula(formula, data, weights), span, degree, family, normalize)


def fit_loess(
    sample: Sample,
    span: float | str = 0.75,
    degree: int = 2,
    family: str = "gaussian",
    normalize: bool = True,
) -> Loess:
    degree = whole("degree", degree, 0, 2)
    if family not in _FAMILIES:
        raise unknown("loess family", family, _FAMILIES)
    units = predictor_units(sample.x) if normalize else np.ones(sample.x.shape[1])
    order = sample.order
    points, y = sample.x.take(order, axis=0) / units, sample.y[order]
    weights = sample.weights[order] if sample.weighted else sample.weights

    def fit(span: float) -> Loess:
        plain = fit_surface(LocalRegression(points, span, degree), Response(y, weights, weights))
        at_data = plain.at(points)
        smoothed, robust = at_data[0], None
        for _ in range(_ROBUST_REFITS if family == "symmetric" else 0):
            if (robustness := bisquare_weights(y, smoothed)) is None:
                break
            robust = fit_surface(plain.regression, Response(y, weights * robustness, weights * robustness**2))
            smoothed = _robust_at(robust, plain, points)[0]
        return Loess(sample, family, None, units, plain, robust, at_data, smoothed)

    if not isinstance(span, str):
        return fit(positive("span", span))
    if span not in _CRITERIA:
        raise unknown("criterion for the span", span, _CRITERIA)
    fewest = 2 * monomials(points.shape[1], degree).size + 2
    if len(y) <= fewest:
        raise BattenError(
            f"Choosing the span needs more than {fewest} rows, and there are {len(y)}. Give a span."
        )
    grid = np.linspace(np.log(max(fewest / len(y), 0.01)), 0.0, 16)
    best = grid_minimum(lambda log_span: _score(fit(np.exp(log_span)), span), grid)
    return replace(fit(float(np.exp(best))), criterion=span)


def predictor_units(x: Array) -> Array:
    """What each of several predictors is divided by: its standard deviation without the outer tenths.

    A column that is constant after trimming has its whole standard deviation, or else 1.
    """
    n, d = x.shape
    if d == 1 or n < 4:
        return np.ones(d)
    trim = -(-n // 10)
    ordered = np.sort(x, axis=0)
    units = np.ones(d)
    for rows in (ordered, ordered[trim : n - trim]):
        units = np.where(rows[-1] > rows[0], rows.std(axis=0, ddof=1), units)
    return units


def _robust_at(robust: Surface, plain: Surface, points: Array) -> Array:
    """The robust surface, or the plain one where every row of a window was rejected."""
    results = robust.at(points)
    empty = np.isnan(results[0])
    results[:, empty] = plain.at(points[empty])
    return results


def _score(model: Loess, criterion: str) -> float:
    """log σ̂² plus the penalty of GCV, or of AICc (Hurvich, Simonoff and Tsai 1998)."""
    n, edf = model.nobs, model.edf
    if edf >= n - 2:
        return np.inf
    penalty = -2 * np.log(1 - edf / n) if criterion == "GCV" else 1 + 2 * (edf + 1) / (n - edf - 2)
    return float(np.log(model.sample.weights @ model._errors**2 / n + np.finfo(float).tiny) + penalty)
