"""How time is counted: its unit, and whether the rows lie on a regular grid."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data import Source
from batten.design.design import Design
from batten.design.frame import TIME, Frame, Rows
from batten.engine.likelihoods.base import Least
from batten.engine.neighbours import share_groups
from batten.learning.correlation import holds_dates
from batten.learning.series import Series, starts

OFF_GRID = 1e-4
"""The relative error that a gap may have and still be a whole number of steps."""
LEAST_SINGLE_STEPS = 0.1
"""With a smaller share of gaps that are one step long, the grid is only the precision of the clock."""
SHORTEST_MONTH = 28
"""In days. A month's date can be its first, middle or last day, which varies by 31 less this."""
MOST_GAPS = 32
"""No more distinct gaps than this are told apart."""
_UNITS = {"week": 7.0, "day": 1.0, "hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86400}


@dataclass(frozen=True)
class Timeline:
    """A number counts in its own unit. Dates count in steps of their grid, or in days if they have none."""

    dates: bool
    monthly: bool = False
    """Whether the grid is one of calendar months."""
    step: float | None = None
    """The grid's spacing, in months, days or the number's unit. None if there is no grid."""

    def ticks(self, times: Array) -> Array:
        """The times in the unit of `step`."""
        if not self.monthly:
            return times.astype(np.float64, copy=False)
        return np.where(
            np.isnan(times), np.nan, _days(np.nan_to_num(times)).astype("datetime64[M]").astype(int)
        )

    def steps(self, later: Array, earlier: Array) -> Array:
        """The gaps in steps, made whole where they are so but for rounding. With no grid, as they are."""
        gaps = self.ticks(later) - self.ticks(earlier)
        if self.step is None:
            return gaps
        if (gaps == self.step).all():
            return np.ones(gaps.shape)
        whole = np.rint(gaps := gaps / self.step)
        return np.where(np.abs(gaps - whole) <= OFF_GRID * np.abs(whole), whole, gaps)

    @property
    def units_per_step(self) -> float:
        return 1.0 if self.dates or self.step is None or abs(self.step - 1) < OFF_GRID else self.step

    def between(self, later: Array, earlier: Array) -> Array:
        """The gaps in the unit that rho is raised by."""
        return self.steps(later, earlier) * self.units_per_step

    def gaps(self, run: Rows) -> Array:
        """Each row's gap since the one before it, or 0 at the start of a series."""
        times, gaps = np.asarray(run.variables[TIME]), np.empty(len(run.y))
        gaps[1:] = self.between(times[1:], times[:-1])
        gaps[starts(run)] = 0.0
        return gaps

    @property
    def unit(self) -> str:
        """A gap of 1 in words, such as `1 month`."""
        if not self.dates:
            return "1"
        sizes, step = {"year": 12.0, "month": 1.0} if self.monthly else _UNITS, self.step or 1.0
        fitting = (
            name for name, size in sizes.items() if abs(step / size - max(round(step / size), 1)) < 1e-3
        )
        name = next(fitting, "second")
        count = f"{step / sizes[name]:.4g}"
        return f"{count} {name}{'s' * (count != '1')}"


@dataclass(frozen=True)
class Spacing:
    """The gaps between the neighbouring rows of a series, in the timeline's unit."""

    timeline: Timeline
    count: int
    shortest: float = 1.0
    typical: float = 1.0
    distinct: int | None = None
    """How many different gaps there are, if they are on a grid and few."""
    whole: bool = True
    """Whether they are all whole numbers."""


@dataclass(frozen=True)
class Timing:
    """A model's rows in order of time, and the gaps between them."""

    series: Series
    spacing: Spacing

    @classmethod
    def of(cls, source: Source[Rows], frame: Frame, kinds: dict[str, str]) -> "Timing":
        series = Series(source, frame, holds_dates(frame.order[0], kinds))
        return cls(series, spacing_of(series))

    def crosses_groups(self, design: Design) -> bool:
        """Whether a series passes from one group of the group block to another, which ties them together."""
        return bool(design.grouped) and self.series.runs().sum(partial(_crossings, design)) > 0


def _crossings(design: Design, run: Rows) -> int:
    return int((~share_groups(design.matrix(run.variables)) & ~starts(run)).sum())


def spacing_of(series: Series) -> Spacing:
    """Two passes over the times: one for the shortest gap, and one to see if the others are its multiples."""
    runs, plain = series.runs(), Timeline(series.dates)
    count, total, shortest, months, unlike, fractions = runs.sum(partial(_extent, plain))
    if not count:
        return Spacing(plain, 0)
    monthly = series.dates and not unlike
    grid = replace(plain, monthly=monthly, step=float(months if monthly else shortest))
    singles, off_grid, seen = runs.sum(partial(_multiples, grid))
    if not off_grid and singles >= LEAST_SINGLE_STEPS * count:
        size = grid.units_per_step
        return Spacing(grid, count, size, size, len(seen) if len(seen) <= MOST_GAPS else None, size % 1 == 0)
    return Spacing(plain, count, float(shortest), total / count, None, not fractions)


def _days(times: Array) -> np.ndarray:
    return np.floor(times).astype(np.int64).astype("datetime64[D]")


def _pairs(run: Rows) -> tuple[Array, Array]:
    """The times of each row that counts and has one before it, and of that one."""
    times, linked = np.asarray(run.variables[TIME]), (~starts(run) & (run.counts() != 0))[1:]
    return (times[1:], times[:-1]) if linked.all() else (times[1:][linked], times[:-1][linked])


def _extent(plain: Timeline, run: Rows) -> tuple[int, float, Least, Least, int, int]:
    """The gaps' count, sum and least; the least in months; how many are not whole months, or units."""
    later, earlier = _pairs(run)
    gaps = plain.steps(later, earlier)
    shortest, months, unlike = gaps.min(initial=np.inf), np.inf, len(gaps)
    if plain.dates and shortest > SHORTEST_MONTH - 1:
        months = replace(plain, monthly=True).steps(later, earlier).min(initial=np.inf)
        first, second = (_days(each) - _days(each).astype("datetime64[M]") for each in (later, earlier))
        unlike = int((np.abs((first - second).astype(int)) > 31 - SHORTEST_MONTH).sum())
    fractions = int(np.count_nonzero(gaps != np.rint(gaps)))
    return len(gaps), float(gaps.sum()), Least(shortest), Least(months), unlike, fractions


def _multiples(grid: Timeline, run: Rows) -> tuple[int, int, dict[float, int]]:
    """How many gaps are one step, how many are off the grid, and some of their distinct lengths."""
    steps = grid.steps(*_pairs(run))
    longer = steps[steps != 1]
    seen = dict.fromkeys([1.0, *np.unique(longer)[:MOST_GAPS].tolist()], 1)
    return len(steps) - len(longer), int(np.count_nonzero(longer % 1)), seen
