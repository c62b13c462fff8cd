"""Predictions after the end of a series, which carry its last residual forward.

With AR(1) residuals, the last one is expected to have shrunk by φ = rho ** gap at a later time, and a share
1 − φ² of the variance is new. That residual holds the error in the fit at its own row, so the forecast's
error is that of x − k·x_last, with k = φ times the ratio of the rows' standard deviations (Goldberger 1962).
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.data import Columns, Factor, as_factor
from batten.design.values import as_numbers, column_of
from batten.engine.matrix import Matrix
from batten.engine.symmetric import Symmetric
from batten.families import Family
from batten.fitting.fit import Fit
from batten.fitting.predict import NewRows, Replay, open_like
from batten.fitting.serial import Serial
from batten.formula import Expr, column_names

SERIES_AT_ONCE = 128


class Carry(NamedTuple):
    """For each new row, its series among the model's `Ends`, and its correlation with that one's last row."""

    series: Index
    correlation: Array
    """0 for a row that is not after the end of a known series."""


@dataclass(frozen=True)
class Carried:
    """The rows x − k·x_last, with those methods of a `Matrix` that predictions use."""

    own: Matrix
    last: Matrix
    series: Index
    multiples: Array

    @property
    def rows(self) -> int:
        return self.own.rows

    @property
    def size(self) -> int:
        return self.own.size

    def take(self, rows: Index) -> "Carried":
        return Carried(self.own.take(rows), self.last, self.series[rows], self.multiples[rows])

    def matvec(self, coef: Array) -> Array:
        return self.own.matvec(coef) - self.multiples * self.last.matvec(coef)[self.series]

    def matmul(self, right: Array) -> Array:
        return self.own.matmul(right) - self.multiples[:, None] * self.last.matmul(right)[self.series]

    def quadratic(self, middle: Symmetric) -> Array:
        k, mixed = self.multiples, np.zeros(self.rows)
        for first in range(0, self.last.rows, SERIES_AT_ONCE):
            some = np.arange(first, min(first + SERIES_AT_ONCE, self.last.rows))
            rows = np.flatnonzero((self.series >= first) & (self.series <= some[-1]) & (k != 0))
            products = self.own.take(rows).matmul(middle.dot(self.last.take(some).dense().T))
            mixed[rows] = products[np.arange(len(rows)), self.series[rows] - first]
        return self.own.quadratic(middle) - 2 * k * mixed + k * k * self.last.quadratic(middle)[self.series]


@dataclass(frozen=True, kw_only=True)
class Forecast(Replay):
    """A `Replay` whose rows give the mean of the response given its series so far."""

    serial: Serial
    order: tuple[Expr, ...]
    family: Family
    coef: Array
    weights: Expr | None
    """With none, a new row has the weight of its series' last."""

    @property
    def names(self) -> list[str]:
        exprs = self.order if self.weights is None else (*self.order, self.weights)
        return list(dict.fromkeys([*super().names, *(name for each in exprs for name in column_names(each))]))

    def clock(self, columns: Columns) -> tuple[Array, Factor | None]:
        """The rows' times and series."""
        time, *group = self.order
        times = as_numbers(column_of(time, columns), time.label, "a time")
        if not group:
            return times, None
        own = column_of(group[0], columns)
        return times, own if isinstance(own, Factor) else as_factor(own)

    @np.errstate(all="ignore")
    def carry(self, columns: Columns) -> Carry:
        serial, (times, group) = self.serial, self.clock(columns)
        series = np.zeros(len(times), np.intp) if group is None else group.recode(serial.ends.labels or ())
        known, series = series >= 0, np.maximum(series, 0)
        gaps = serial.timeline.between(times, serial.ends.times[series])
        return Carry(
            series, serial.decay.correlation(np.where(known & (gaps > 0) & (gaps < np.inf), gaps, 0.0))
        )

    def open_share(self, columns: Columns) -> Array:
        return 1 - self.carry(columns).correlation ** 2

    def eta(self, columns: Columns, coef: Array) -> Array:
        return self(columns).eta(coef)

    @np.errstate(all="ignore")
    def __call__(self, columns: Columns) -> NewRows:
        rows, (series, phi), ends, family = (
            super().__call__(columns),
            self.carry(columns),
            self.serial.ends,
            self.family,
        )
        if not phi.any():
            return rows
        weights = ends.weights[series]
        if self.weights is not None:
            given = as_numbers(column_of(self.weights, columns), self.weights.label, "a weight")
            weights = np.where(given > 0, given, weights)
        eta = rows.eta(self.coef)
        mu, (low, high) = family.link.inverse(eta), family.mean_range
        moved = mu + phi * ends.residuals[series] * np.sqrt(family.variance(mu) / weights)
        # No response is out of range, so none can carry the mean more than |φ| of the way to an edge.
        moved = np.clip(moved, *(np.where(np.isinf(e), e, mu + np.abs(phi) * (e - mu)) for e in (low, high)))
        scales = np.sqrt(weights * family.working(mu, eta).expected)
        target, multiples = family.link.link(moved), phi * ends.scales[series] / scales
        usable = (phi != 0) & np.isfinite(target + multiples)
        used, places = np.unique(series, return_inverse=True)
        last = self.design.matrix({label: column[used] for label, column in ends.variables.items()})
        matrix: Any = Carried(rows.matrix, last, places, np.where(usable, multiples, 0.0))
        return NewRows(matrix, np.where(usable, target, eta) - matrix.matvec(self.coef), rows.absent)


def forecasting(fit: Fit, replay: Replay, new: Any) -> Replay:
    """The replay as a `Forecast`, if the new rows have their times and series."""
    assert fit.serial is not None
    table = fit.training_data().table if new is None else open_like(fit, new)

    def readable(*exprs: Expr) -> bool:
        return all(name in table.names for each in exprs for name in column_names(each))

    if not readable(*fit.frame.order):
        return replay
    weights = fit.frame.selection.weights
    return Forecast(
        **{each.name: getattr(replay, each.name) for each in fields(replay)},
        serial=fit.serial,
        order=fit.frame.order,
        family=fit.family,
        coef=fit.solution.coef,
        weights=weights if weights is not None and readable(weights) else None,
    )
