"""The dose that gives a stated mean response (Venables and Ripley 2002, section 7.2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array, Mask
from batten.data import ROW, Factor
from batten.design.values import column_of
from batten.errors import BattenError, warn
from batten.fitting.fit import Fit
from batten.fitting.predict import NewRows
from batten.formula import Expr, Name, column_names
from batten.inference.effects.axes import Axis, as_columns
from batten.inference.effects.grids import Grid, effect_grid
from batten.inference.intervals import critical_value
from batten.inference.uncertainty import covariance

POINTS = 400
"""The curve is searched for crossings at this many even steps over the data, and at its quantiles."""
_DOUBLINGS = 2.0 ** np.arange(-8, 40)


@dataclass(frozen=True)
class _Curve:
    """The linear predictor along one column, with the others held at one pattern."""

    fit: Fit
    name: str
    fixed: tuple[Axis, ...]
    without: frozenset[str]

    def grid(self, doses: Array) -> Grid:
        return Grid((Axis(self.name, doses),), 1, self.fixed, self.without)

    def rows(self, doses: Array) -> NewRows:
        return self.grid(doses).rows(self.fit)

    def eta(self, doses: Array) -> Array:
        return self.rows(doses).eta(self.fit.solution.coef)

    def value(self, expr: Expr, doses: Array) -> Any:
        columns = as_columns(self.fit, self.grid(doses).points)
        columns[ROW] = np.arange(len(doses))
        return column_of(expr, columns)

    def defined(self, doses: Array) -> Mask:
        """Where every transform of the dose, such as its logarithm, has a value."""
        valid = np.ones(len(doses), bool)
        for expr in (*(each.expr for each in self.fit.design.needed(self.without)), *self.fit.frame.offsets):
            values = self.value(expr, doses)
            finite = values.codes >= 0 if isinstance(values, Factor) else np.isfinite(values)
            valid &= finite.reshape(len(doses), -1).all(axis=1)
        return valid


@np.errstate(all="ignore")
def effective_dose(
    fit: Fit,
    variable: str,
    p: float | Sequence[float],
    at: Mapping[str, Any] | None,
    by: str | Sequence[str] | None,
    level: float,
) -> pd.DataFrame:
    """Solve eta(dose) = link(p). By the delta method, se = se(eta) / |∂eta/∂dose| there."""
    critical, shown = critical_value(fit, level), _dose_variable(fit, variable)
    grid = effect_grid(fit, column_names(shown)[0], by, at, POINTS)
    along, *groups = grid.axes
    if along.discrete or along.date:
        raise BattenError(f"A dose must be a number that the model treats as one, and `{along.name}` is not.")
    means = _means(fit, p)
    inside = np.union1d(along.numbers, np.asarray(fit.profile[along.name].quantiles))
    patterns = list(product(*([each.take(slice(i, i + 1)) for i in range(len(each))] for each in groups)))
    curves = [_Curve(fit, along.name, (*pattern, *grid.fixed), grid.without) for pattern in patterns]
    dose, se = np.hstack([_doses(curve, shown, inside, means) for curve in curves])
    index = pd.MultiIndex.from_product(
        [*(g.items() for g in groups), means], names=[*(g.name for g in groups), "p"]
    )
    columns = {"dose": dose, "se": se, "lower": dose - critical * se, "upper": dose + critical * se}
    table = pd.DataFrame(columns, index if groups else index.get_level_values(-1))
    table.attrs["at"] = grid.pattern
    return table


def _dose_variable(fit: Fit, variable: str) -> Expr:
    """A column, or a variable of the model that transforms one, such as `log(dose)`."""
    for each in fit.design.variables:
        same = each.label.replace(" ", "") == str(variable).replace(" ", "")
        if same and len(column_names(each.expr)) == 1 and not each.levels:
            return each.expr
    return Name(str(variable).strip("`"))


def _means(fit: Fit, p: float | Sequence[float]) -> Array:
    low, high = fit.family.mean_range
    means = np.ravel(np.array(p, object))
    if not len(means) or not all(
        isinstance(each, int | float | np.number) and low < each < high for each in means
    ):
        raise BattenError(f"p is {p!r}. Give mean responses strictly between {low:g} and {high:g}.")
    return means.astype(np.float64)


def _doses(curve: _Curve, shown: Expr, inside: Array, means: Array) -> Array:
    """The doses, and beneath them their standard errors."""
    fit, (low, high) = curve.fit, inside[[0, -1]]
    beyond = [low - (high - low) * _DOUBLINGS, high + (high - low) * _DOUBLINGS, high / _DOUBLINGS, [0.0]]
    points = np.union1d(inside, np.concatenate(beyond))
    points = points[curve.defined(points)]
    targets, eta = fit.family.link.link(means), curve.eta(points)
    brackets = np.array(
        [_bracket(curve, points, eta - t, (low, high), p) for t, p in zip(targets, means, strict=True)]
    )
    result, found = np.full((2, len(means)), np.nan), np.isfinite(brackets[:, 0])
    if not found.any():
        return result
    (left, right), targets = brackets[found].T, targets[found]
    step, side = 1e-4 * (right - left), np.sign(curve.eta(left) - targets)
    # Bisection, six halvings at a time, as a curve's points cost little more than one.
    for _ in range(8):
        inner = np.linspace(left, right, 65)[1:-1]
        short = np.logical_and.accumulate(
            np.sign(curve.eta(inner.ravel()).reshape(inner.shape) - targets) == side
        )
        left, right = np.where(short, inner, left).max(axis=0), np.where(short, right, inner).min(axis=0)
    middle = (left + right) / 2
    before, after = (np.where(curve.defined(each), each, middle) for each in (middle - step, middle + step))
    if np.ndim(dose := curve.value(shown, middle)) > 1:
        raise BattenError(f"`{shown.label}` has several columns. Ask for the dose of `{curve.name}`.")
    slope = (curve.eta(after) - curve.eta(before)) / (curve.value(shown, after) - curve.value(shown, before))
    se = np.sqrt(curve.rows(middle).matrix.quadratic(covariance(fit))) / np.abs(slope)
    # Where the curve jumps over the target, as it does with `cut`, the delta method has no slope to use.
    jumps = np.abs(curve.eta(middle) - targets) > 1e-6 * (1 + np.abs(targets))
    result[:, found] = dose, np.where(jumps, np.nan, se)
    return result


def _bracket(curve: _Curve, points: Array, gaps: Array, ends: tuple[float, float], p: float) -> Array:
    """The neighbouring points around the lowest crossing within the data, or else around the nearest."""
    crossings = np.flatnonzero(((gaps[:-1] < 0) != (gaps[1:] < 0)) & np.isfinite(np.diff(gaps)))
    if not len(crossings):
        warn(f"The fitted mean never reaches {p:g} along `{curve.name}`, so that dose is NaN.")
        return np.full(2, np.nan)
    middles = (points[crossings] + points[crossings + 1]) / 2
    distances = np.abs(middles - np.clip(middles, *ends))
    if (count := np.count_nonzero(distances == 0)) > 1:
        warn(f"The fitted mean is {p:g} at {count} values of `{curve.name}`. The lowest is given.")
    elif not count and curve.fit.request.kind not in ("lm", "glm"):
        warn(f"The dose for p = {p:g} is outside the range of `{curve.name}`, where a smooth says little.")
    first = crossings[distances.argmin()]
    return points[first : first + 2]
