"""The residuals' correlation with those before them in time, and how it is told from a missed curve."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array, Index
from batten.data import ROW, TIMES, Factor
from batten.design.frame import TIME, Rows
from batten.fitting.autocorrelation import Standardised, series_along
from batten.fitting.fit import Fit
from batten.formula import Expr, Name
from batten.learning.series import OrderError, Series, starts
from batten.learning.timeline import OFF_GRID, Timeline, spacing_of

LAGS = 30
ROW_ORDER = (Name(ROW),)
"""The order of the rows in the data, as a time."""
FEWEST_PAIRS = 20
"""With fewer at a lag, its autocorrelation is too rough to judge by."""
SERIAL = 2.5
"""In standard errors, the least rise in the variogram that is believed."""
CONVEX = {2: 2.5, 4: 1.8}
"""By lag h, a limit on (γ₂ₕ − γₕ)/(γₕ − γ₁) for the variogram γ. For AR(1) residuals that is under 2 and 1.33
at these lags, and for a smooth curve about 4 and 3.2."""
SWING = 0.6
"""An autocorrelation that turns this far negative, as a share of its first value, is that of a wave."""
MOST_WAVES = 100
"""Residuals that rise and fall more often than this are beyond any basis of an ordinary size."""


def lagged_pairs(timeline: Timeline, run: Rows, most: int) -> Iterator[tuple[Index, Index, Index]]:
    """Rows that count, rows up to `most` steps before them, and those lags. With no grid, a row is a step."""
    ticks, place = timeline.ticks(np.asarray(run.variables[TIME])), np.arange(len(run.y))
    before = (place - np.maximum.accumulate(place * starts(run))) * (run.counts() != 0)
    clock = place if timeline.step is None else np.r_[0, np.rint(np.diff(ticks) / timeline.step)].cumsum()
    for back in range(1, min(most, before.max(initial=0)) + 1):
        lags = clock[back:] - clock[:-back]
        earlier = np.flatnonzero((before[back:] >= back) & (lags <= most))
        yield earlier + back, earlier, lags[earlier].astype(np.intp)


@dataclass(frozen=True)
class Correlogram:
    """From lag 1 on: the mean product of residuals that far apart, over their mean square."""

    order: tuple[Expr, ...]
    timeline: Timeline
    values: Array
    pairs: Array

    @classmethod
    def of(cls, series: Series, residuals: Standardised, lags: int = LAGS) -> "Correlogram":
        order = series.frame.order
        timeline = Timeline(False) if order == ROW_ORDER else spacing_of(series).timeline
        sums, pairs = series.runs(lags + 1).sum(partial(_products, residuals, timeline, lags))
        with np.errstate(all="ignore"):
            return cls(order, timeline, sums[1:] / pairs[1:] * pairs[0] / sums[0], pairs[1:])

    def is_correlated(self, z: float) -> bool:
        """Whether the first value is that many standard errors from zero."""
        return bool(self.pairs[0] >= FEWEST_PAIRS and abs(self.values[0]) * self.pairs[0] ** 0.5 > z)

    @np.errstate(all="ignore")
    def is_serial(self, z: float) -> bool:
        """Whether it is that of residuals that depend on each other, and not of a curve that the fit missed.

        A missed curve hardly changes from row to row, so its variogram γ = 1 − autocorrelation starts flat,
        and then curves upwards. That of AR(1) residuals rises at once, with γ₂/γ₁ = 1 + rho, and levels off.
        """
        first = self.values[0]
        if not (first > 0 and self.is_correlated(z)) or self.pairs[1] < FEWEST_PAIRS:
            return False
        faded = np.flatnonzero(self.values < first / 2)
        # A wave's autocorrelation halves in a sixth of its length.
        if len(faded) and self.pairs[0] / (6 * (faded[0] + 1)) > MOST_WAVES:
            return True
        if self.values[self.pairs >= self.pairs[0] / 2].min() < -SWING * first:
            return False
        # Independent noise on top, as counts have, hides the first step, and longer ones are tried too.
        variogram = 1 - self.values
        return any(
            variogram[lag - 1] / variogram[0] - 1 > z * (2 / self.pairs[lag - 1]) ** 0.5
            and not variogram[2 * lag - 1] - variogram[lag - 1] > most * (variogram[lag - 1] - variogram[0])
            for lag, most in CONVEX.items()
        )

    @property
    def along(self) -> str:
        """The time in words."""
        if self.order == ROW_ORDER:
            return "in the order of the rows"
        return " within ".join([f"along `{self.order[0].label}`", *(f"`{e.label}`" for e in self.order[1:])])

    @property
    def remedy(self) -> str:
        """The argument that would allow for it."""
        if self.order == ROW_ORDER:
            return "correlation=batten.AR1(time, group)"
        time, *group = (repr(getattr(each, "name", each.label)) for each in self.order)
        return f"correlation=batten.AR1({', group='.join([time, *group])})"


def _products(residuals: Standardised, timeline: Timeline, lags: int, run: Rows) -> Array:
    u, counts, sums = residuals(run), run.counts(), np.zeros((2, lags + 1))
    sums[:, 0] = counts.dot(u * u), counts.sum()
    for later, earlier, lag in lagged_pairs(timeline, run, lags):
        sums += [np.bincount(lag, each, lags + 1) for each in (u[later] * u[earlier], None)]
    return sums


def along_likely_time(fit: Fit, sample: Callable[[], Rows]) -> Correlogram | None:
    """The correlogram along a variable that looks like a time, for a model that names none."""
    for order in _likely_orders(fit, sample):
        with suppress(OrderError):
            return Correlogram.of(series_along(fit, order), Standardised.of(fit))
    return None


def along_rows(fit: Fit) -> Correlogram:
    return Correlogram.of(series_along(fit, ROW_ORDER), Standardised.of(fit))


def _likely_orders(fit: Fit, draw: Callable[[], Rows]) -> Iterator[tuple[Expr, ...]]:
    """Dates, then smoothed columns on a grid: alone or within a factor, wherever they do not repeat."""
    smoothed = {each for span in fit.design.spans.values() if span.part for each in span.part.variables}
    dates = [Name(name) for name in fit.frame.selection.names if fit.kinds.get(name) in TIMES]
    numbers = [
        each.expr
        for each in fit.frame.variables
        if each.label in smoothed
        and isinstance(each.expr, Name)
        and not each.levels
        and each.expr not in dates
    ]
    factors = [each for each in fit.frame.variables if each.levels and isinstance(each.expr, Name)]
    if not (dates or numbers):
        return
    sample = draw()
    for time in (*dates, *numbers):
        times = sample.variables.get(time.label)
        if not isinstance(times, np.ndarray):
            yield from [(time,), *((time, each.expr) for each in factors)]
            continue
        distinct, codes = np.unique(times, return_inverse=True)
        if times.ndim > 1 or (time not in dates and not _on_grid(distinct)):
            continue
        if len(distinct) == len(times):
            yield (time,)
        for factor in factors if len(distinct) < len(times) else ():
            column = sample.variables[factor.label]
            assert isinstance(column, Factor)
            if len(np.unique(codes + len(distinct) * column.codes.astype(np.int64))) == len(times):
                yield time, factor.expr


def _on_grid(distinct: Array) -> bool:
    """Whether sorted values are whole numbers of steps apart, and not merely rounded."""
    if len(distinct) < 3:
        return False
    steps = np.diff(distinct) / np.diff(distinct).min()
    return bool(np.median(steps) < 1 / OFF_GRID**0.5 and np.allclose(steps, np.rint(steps), rtol=OFF_GRID))
