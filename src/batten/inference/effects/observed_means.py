"""The mean response in bins along a curve, from every training row."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import Columns
from batten.design.frame import Frame, Rows
from batten.errors import BattenError
from batten.families import Link
from batten.fitting.fit import Fit
from batten.fitting.profile import training_columns
from batten.inference.effects import axes
from batten.inference.effects.axes import Axis
from batten.inference.effects.grids import Grid
from batten.inference.effects.observed import Observed, Placing, require_response, row_values
from batten.learning.training import raw_source

BINS, MOST_DOSES = 10, 40
"""Means are taken at each value if there are no more values than bins; or than doses, for grouped trials."""
MOST_PASSES, SETTLED = 30, 1e-8
"""The passes that may go to move means to one offset, and the relative step in eta at which they stop."""


class Means(NamedTuple):
    """An entry for each bin that has rows."""

    curves: Index
    position: Axis
    values: Array
    weights: Array
    """The total weight; under a log link with an offset, the total exposure."""


@dataclass(frozen=True)
class _Bins:
    """Adds up a chunk's rows in each bin of each curve. It holds no data, so it can be sent to workers."""

    frame: Frame
    link: Link
    curves: Placing
    axis: Axis
    edges: Array | None
    """Where the bins meet, if there is not one for each value of the axis."""
    held: float | None

    @property
    def count(self) -> int:
        """The bins on each curve."""
        return len(self.axis) if self.edges is None else len(self.edges) + 1

    @property
    def size(self) -> int:
        return self.count * math.prod(map(len, self.curves.axes))

    def __call__(self, levels: Array, columns: Columns) -> Array:
        return self.sums(levels, training_columns(self.frame, [], columns)[0], self.frame(columns))

    @np.errstate(all="ignore")
    def sums(self, levels: Array, columns: Columns, rows: Rows) -> Array:
        """Σw, Σw·x, Σw·y and Σw·g⁻¹(level + offset − held) for each bin, given its entry in `levels`."""
        x, curves = row_values(columns, rows, self.axis).numbers, self.curves(columns, rows)
        if self.edges is None:
            bins = Placing((self.axis,), (True,))(columns, rows)
        else:
            bins = np.searchsorted(self.edges, x)
        kept = (curves >= 0) & (bins >= 0) & ~np.isnan(x)
        cells, weights = (curves * self.count + bins)[kept], rows.mass()[kept]
        expected: Array | float = 0.0
        if self.held is not None and rows.offset is not None:
            expected = self.link.inverse(levels[cells] + rows.offset[kept] - self.held)
        values = (1.0, x[kept], np.asarray(rows.y)[kept], expected)
        return np.array([np.bincount(cells, weights * each, self.size) for each in values], np.float64)


@np.errstate(all="ignore")
def binned_means(sample: Observed, grid: Grid) -> Means:
    """The means along the grid's first axis, at the offset that its curves have.

    Each bin gets the level of eta at which, with its rows' own offsets, the expected total is the observed
    one. Under a log link that makes the mean the total response over the total exposure.
    """
    require_response(fit := sample.fit)
    if fit.kinds.get(name := grid.axes[0].name) == "matrix":
        raise BattenError(f"`{name}` is a matrix, so a row has no one value at which to be observed.")
    link = fit.family.link
    held = sample.held_offset(grid) if link.bounds == (-np.inf, np.inf) else None
    bins = _Bins(fit.frame, link, Placing.of(fit, grid.axes[1:]), *_cut(sample, grid.axes[0]), held)

    def sums(levels: Array) -> Array:
        if len(sample.rows.y) == fit.rows:
            return bins.sums(levels, sample.columns, sample.rows)
        return raw_source(fit.training_data(), fit.frame.selection).sum(partial(bins, levels))

    total, along, observed, expected = sums(np.zeros(bins.size))
    cells, means, weights = np.flatnonzero(total), observed / total, total
    if held is not None and link.name == "log":
        means, weights = observed / expected, expected * np.exp(held)
    elif held is not None:
        target = link.link(means)
        levels = _levels(lambda levels: link.link(sums(levels)[-1] / total), target)
        means = np.where(np.isfinite(target), link.inverse(levels), means)
    curves, places = np.divmod(cells, bins.count)
    position = (
        bins.axis.take(places) if bins.edges is None else replace(bins.axis, values=(along / total)[cells])
    )
    return Means(curves, position, means[cells], weights[cells])


def _levels(averaged: Callable[[Array], Array], target: Array) -> Array:
    """Where `averaged` meets the target in each bin, by the secant method. NaN where it has not."""
    wanted = np.isfinite(target)
    levels, slope, before = np.where(wanted, target, 0.0), np.ones(len(target)), None
    for _ in range(MOST_PASSES):
        short = np.where(wanted, target - averaged(levels), 0.0)
        if before is not None:
            secant = (before[1] - short) / (levels - before[0])
            slope = np.where(secant > 0, secant, slope)
        before, step = (levels, short), short / slope
        levels = levels + step
        if not (moving := np.abs(step) > SETTLED * (1 + np.abs(levels))).any():
            break
    return np.where(moving, np.nan, levels)


def _cut(sample: Observed, axis: Axis) -> tuple[Axis, Array | None]:
    """The values that each get a bin; or else the axis, and its column's deciles."""
    if axis.discrete:
        return axis, None
    distinct = sample.fit.profile_of(axis.name).values
    if distinct is not None and len(distinct) <= (BINS if sample.rows.weights is None else MOST_DOSES):
        return replace(axis, values=distinct), None
    return axis, np.unique(axes.quantiles(sample.fit, axis.name, np.arange(1, BINS) / BINS))


def observed_table(fit: Fit, grid: Grid) -> pd.DataFrame:
    curves, position, means, weights = binned_means(Observed.of(fit), grid)
    table = grid.table().iloc[curves * len(grid.axes[0])].reset_index(drop=True)
    table[table.columns[0]] = position.shown()
    return table.assign(observed=means, weight=weights)
