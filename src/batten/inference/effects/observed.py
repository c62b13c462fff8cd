"""The training rows as they appear beside a curve: points and partial residuals."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from batten.arrays import Array, Index, Mask
from batten.data import Columns, Factor, as_factor
from batten.design.frame import Rows
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.fitting.profile import training_columns
from batten.fitting.residuals import chunk_residuals, view_residuals
from batten.formula import column_names
from batten.formula.lags import lags_in
from batten.formula.survival import is_surv
from batten.inference.effects.axes import MOST_GROUP_VALUES, Axis
from batten.inference.effects.grids import Grid
from batten.learning.training import sample_columns

MOST_ROWS = 100_000
"""Of more rows than this, a sample is shown."""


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
        return self.rows.mass()

    def column(self, axis: Axis) -> Axis:
        return row_values(self.columns, self.rows, axis)

    def curves(self, axes: tuple[Axis, ...]) -> Index:
        return Placing.of(self.fit, axes)(self.columns, self.rows)

    def has_partial_residuals(self, grid: Grid) -> bool:
        """A term of a matrix gives a row no one place on its curve."""
        design = self.fit.design
        span = design.spans[str(grid.term)]
        exprs = [each.expr for each in design.variables if each.label in span.variables]
        of_matrix = any(self.fit.kinds.get(each.name) == "matrix" for each in grid.axes)
        of_lags = any(len(each.steps) > 1 for each in lags_in(exprs))
        return not (of_matrix or of_lags or (span.part and self.fit.frame.has_matrix(span.variables)))

    def partial_residuals(self, grid: Grid) -> Array:
        """The value of the grid's term at each row, plus the working residual."""
        if not self.has_partial_residuals(grid):
            raise BattenError(
                f"`{grid.term}` sums over several values in a row, and has no partial residuals."
            )
        everywhere = np.zeros(len(self.rows.y), np.intp)
        points = [*map(self.column, grid.axes), *(each.take(everywhere) for each in grid.fixed)]
        return grid.rows(self.fit, points).eta(self.fit.solution.coef) + self._working

    @cached_property
    def _working(self) -> Array:
        if self.fit.family.has_baseline:
            # As in R, a Cox model's partial residuals are made of its martingale residuals.
            counts = self.fit.independent
            rows = counts.frame.conform(self.rows)
            return chunk_residuals(counts.family, 1.0, "response", rows, counts.eta(rows))
        whole = self.fit.whole
        return view_residuals(
            self.fit, "working", self.rows if whole is self.fit else whole.frame(self.columns)
        )

    @np.errstate(all="ignore")
    def responses(self, grid: Grid) -> Array:
        """The response; under a log or identity link, moved from its own offset to the grid's."""
        require_response(self.fit)
        y, offset, held = np.asarray(self.rows.y), self.rows.offset, self.held_offset(grid)
        link = self.fit.family.link.name
        if offset is None or held is None or link not in ("log", "identity"):
            return y
        return y * np.exp(held - offset) if link == "log" else y + held - offset

    def held_offset(self, grid: Grid) -> float | None:
        """The offset that the grid's curves have, or None if they have none or it varies along them."""
        offset = self.rows.offset
        if offset is None:
            return None
        if not grid.average:
            held = np.asarray(grid.rows(self.fit.whole.predictor_views[0]).offset)
            return None if np.ptp(held) else float(held[0])
        read = {name for expr in self.fit.frame.offsets for name in column_names(expr)}
        if any(each.name in read for each in grid.points):
            return None
        mean = partial(np.average, weights=self.rows.counts())
        return float(np.log(mean(np.exp(offset))) if self.fit.family.link.name == "log" else mean(offset))

    @property
    def are_ratios(self) -> bool:
        """Whether the rows are proportions, or events per unit of exposure. One such row says little."""
        require_response(self.fit)
        family, rows = self.fit.family, self.rows
        weighted_rates = rows.weights is not None and bool((np.asarray(rows.y) == 0).any())
        return family.binomial or (family.link.name == "log" and (rows.offset is not None or weighted_rates))


def require_response(fit: Fit) -> None:
    """Refuse to show the responses beside curves that are on another scale, or if they are censored."""
    if is_surv(fit.frame.response.expr):
        raise BattenError(
            "A censored response has no observed value to set beside a curve. Use `plot_survival(by=...)`, "
            "or `plot(residuals=True)`."
        )
    if not fit.shows_response:
        raise BattenError(
            "The observed responses are not on the scale of this parameter. Show them beside the mean, with "
            'no `parameter=` and with type="response".'
        )


def row_values(columns: Columns, rows: Rows, axis: Axis) -> Axis:
    """Every row's value of the axis' column, coded as the axis is. Rows take a matrix's columns in turn."""
    column = columns[axis.name] if axis.label is None else rows.variables[axis.label]
    if not isinstance(column, Factor) and column.ndim > 1:
        column = column[np.arange(len(column)), np.arange(len(column)) % column.shape[1]]
    if isinstance(axis.values, Factor):
        codes = (column if isinstance(column, Factor) else as_factor(column)).recode(axis.values.levels)
        column = replace(axis.values, codes=codes)
    elif axis.period is not None:
        column = axis.values[0] + (column - axis.values[0]) % axis.period
    return replace(axis, values=column)


@dataclass(frozen=True)
class Placing:
    """Gives each row's place among the combinations of the axes, the first varying fastest; or −1."""

    axes: tuple[Axis, ...]
    exact: tuple[bool, ...]
    """For each axis, whether a row must have one of its values. If not, the row takes the nearest."""

    @classmethod
    def of(cls, fit: Fit, axes: tuple[Axis, ...]) -> "Placing":
        def has_few_values(axis: Axis) -> bool:
            listed = fit.profile[axis.label or axis.name].values
            return listed is not None and len(listed) <= MOST_GROUP_VALUES

        return cls(axes, tuple(each.discrete or has_few_values(each) for each in axes))

    def __call__(self, columns: Columns, rows: Rows) -> Index:
        combined = np.zeros(len(rows.y), np.intp)
        for axis, exact in zip(self.axes[::-1], self.exact[::-1], strict=True):
            values = row_values(columns, rows, axis).numbers
            own = axis.nearest(values)
            placed = (combined >= 0) & (axis.numbers[own] == values if exact else ~np.isnan(values))
            combined = np.where(placed, combined * len(axis) + own, -1)
        return combined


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
    cells = np.unique(np.rint(unit(x, y)[~np.isnan(x + y)] * 250) @ np.array([1, 1j]))
    nearest = KDTree(np.column_stack([cells.real, cells.imag]) / 250).query(unit(*np.meshgrid(across, up)))[0]
    return nearest > distance
