"""The training rows as they appear beside a curve: points, partial residuals and observed proportions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from batten.arrays import Array, Index, Mask
from batten.data import Columns, Factor, as_factor
from batten.design.frame import Rows
from batten.fitting.fit import Fit
from batten.fitting.profile import training_columns
from batten.fitting.residuals import chunk_residuals
from batten.fitting.training import sample_columns
from batten.inference.effects.axes import MOST_GROUP_VALUES, Axis
from batten.inference.effects.grids import Grid
from batten.inference.row_weights import row_counts, row_weights

MOST_ROWS = 100_000
"""Of more rows than this, a sample is shown."""
BINS, MOST_DOSES = 10, 40
"""Means are taken at each value if there are no more values than bins; or than doses, for grouped trials."""


@dataclass(frozen=True)
class Observed:
    """The training rows, or an even sample, both as the user's `columns` and as the model's `rows`."""

    fit: Fit
    columns: Columns
    rows: Rows

    @classmethod
    def of(cls, fit: Fit) -> "Observed":
        columns = sample_columns(fit.training_data(), fit.frame.selection, MOST_ROWS)
        return cls(fit, training_columns(fit.frame, [], columns)[0], fit.frame(columns))

    @property
    def weights(self) -> Array:
        return row_weights(self.rows)

    def column(self, axis: Axis) -> Axis:
        """Every row's value of the axis' column, coded as the axis is."""
        column = self.columns[axis.name] if axis.label is None else self.rows.variables[axis.label]
        if isinstance(axis.values, Factor):
            codes = (column if isinstance(column, Factor) else as_factor(column)).recode(axis.values.levels)
            column = replace(axis.values, codes=codes)
        return replace(axis, values=column)

    def places(self, axis: Axis) -> Index:
        """Each row's place on the axis: the nearest value, or for groups the equal one, or else −1."""
        values = self.column(axis).numbers
        nearest = axis.nearest(values)
        if not axis.discrete:
            listed = self.fit.profile[axis.label or axis.name].values
            if listed is None or len(listed) > MOST_GROUP_VALUES:
                return nearest
        return np.where(axis.numbers[nearest] == values, nearest, -1)

    def curves(self, axes: tuple[Axis, ...]) -> Index:
        """Each row's place among the combinations of the axes, the first varying fastest; or −1."""
        combined = np.zeros(len(self.rows.y), np.intp)
        for axis in reversed(axes):
            own = self.places(axis)
            combined = np.where((own < 0) | (combined < 0), -1, combined * len(axis) + own)
        return combined

    def partial_residuals(self, grid: Grid) -> Array:
        """The value of the grid's term at each row, plus the working residual."""
        everywhere = np.zeros(len(self.rows.y), np.intp)
        points = [*map(self.column, grid.axes), *(each.take(everywhere) for each in grid.fixed)]
        return grid.rows(self.fit, points).eta(self.fit.solution.coef) + self._working

    @cached_property
    def _working(self) -> Array:
        return chunk_residuals(self.fit.family, 1.0, "working", self.rows, self.fit.eta(self.rows))

    @np.errstate(all="ignore")
    def responses(self, grid: Grid) -> Array:
        """The response; under a log link with an offset, rescaled to the grid's, so that rates compare."""
        y, offset = np.asarray(self.rows.y), self.rows.offset
        if offset is None or grid.average or self.fit.family.link.name not in ("log", "identity"):
            return y
        held = np.asarray(grid.rows(self.fit).offset)
        if np.ptp(held):
            return y
        return y * np.exp(held[0] - offset) if self.fit.family.link.name == "log" else y + held[0] - offset

    def means(self, grid: Grid) -> tuple[Index, Axis, Array, Array]:
        """The curve, position, mean response and total weight of each group of rows along the first axis."""
        axis, curves = grid.axes[0], self.curves(grid.axes[1:])
        x, weights = self.column(axis), self.weights
        distinct = np.unique(x.numbers)
        exact = axis.discrete or len(distinct) <= (BINS if self.rows.weights is None else MOST_DOSES)
        edges, tenths = distinct, np.arange(1, BINS + 1) / BINS
        if not exact:
            edges = np.unique(
                np.quantile(x.numbers, tenths, method="inverted_cdf", weights=row_counts(self.rows))
            )
        kept = np.flatnonzero((curves >= 0) & (self.places(axis) >= 0 if axis.discrete else True))
        cells = curves[kept] * len(edges) + np.searchsorted(edges, x.numbers[kept])
        _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
        total, along, y = (
            np.bincount(cell, (weights * each)[kept]) for each in (1.0, x.numbers, self.responses(grid))
        )
        position = x.take(kept[first]) if exact else Axis(axis.name, along / total, axis.date)
        return curves[kept[first]], position, y / total, total.astype(np.float64)


def observed_table(fit: Fit, grid: Grid) -> pd.DataFrame:
    curves, position, means, weights = Observed.of(fit).means(grid)
    table = grid.table().iloc[curves * len(grid.axes[0])].reset_index(drop=True)
    table[table.columns[0]] = position.shown()
    return table.assign(observed=means, weight=weights)


def partial_residual_table(fit: Fit, grids: list[Grid]) -> pd.DataFrame:
    observed, tables = Observed.of(fit), []
    for grid in grids:
        table = pd.DataFrame({each.name: observed.column(each).shown() for each in grid.axes})
        table["partial_residual"] = observed.partial_residuals(grid)
        tables.append(table[observed.curves(grid.axes[grid.along :]) >= 0])
    return pd.concat(tables, ignore_index=True)


def far_from(x: Array, y: Array, across: Array, up: Array, distance: float) -> Mask:
    """Which points of the grid `up` × `across` have no (x, y) within `distance`, on the unit square."""
    from scipy.spatial import KDTree

    def unit(first: Array, second: Array) -> Array:
        pairs = ((first, across), (second, up))
        return np.stack([(each - side.min()) / (np.ptp(side) or 1.0) for each, side in pairs], axis=-1)

    # Points closer than the eye can tell are searched as one.
    cells = np.unique(np.rint(unit(x, y) * 250) @ np.array([1, 1j]))
    nearest = KDTree(np.column_stack([cells.real, cells.imag]) / 250).query(unit(*np.meshgrid(across, up)))[0]
    return nearest > distance
