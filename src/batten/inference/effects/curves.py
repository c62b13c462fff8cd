"""Tables of curves: predictions along variables, single terms, their slopes, and gaps between groups."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from batten.arrays import Array
from batten.design.design import Span
from batten.errors import BattenError, listing
from batten.fitting.fit import Fit
from batten.formula import Call, column_names
from batten.formula.expr import walk
from batten.inference.effects import axes, scales
from batten.inference.effects.averages import averaged
from batten.inference.effects.bands import Band, Linear, band_columns, sparse_rows
from batten.inference.effects.centring import mean_of_rest
from batten.inference.effects.grids import Grid, effect_grid, term_grid, term_grids


def _linear(fit: Fit, grid: Grid) -> Linear:
    rows = grid.rows(fit)
    return Linear(rows.eta(fit.solution.coef), sparse_rows(rows.matrix))


def effect_table(fit: Fit, grid: Grid, type: str, band: Band, reference: Any = None) -> pd.DataFrame:
    """The prediction at each point of the grid; or its mean over the training rows, set to that point."""
    if reference is not None or type in scales.RATIOS:
        return _against_reference(fit, grid, scales.comparison(fit, type), band, reference)
    response = scales.base_scale(type) == "response"
    linear = averaged(fit, grid, response) if grid.average else _linear(fit, grid)
    return grid.table(band_columns(fit, linear, grid.curve_size, band, response))


def predicted(fit: Fit, grid: Grid, type: str) -> Linear:
    """The values on the grid whose differences are comparisons of this type; of a ratio, its logarithm."""
    response = scales.base_scale(type) == "response"
    return scales.on_scale(fit, averaged(fit, grid, response) if grid.average else _linear(fit, grid), type)


def require_comparable(fit: Fit, name: str) -> None:
    """The linear predictor would give strata a hazard ratio of 1."""
    if any(name in column_names(each.expr) for each in fit.frame.strata):
        raise BattenError(
            f"Each stratum of `{name}` has its own baseline hazard, so there is no hazard ratio between "
            f'them. Compare their curves with `predict_survival(by="{name}")`.'
        )


def reference_of(fit: Fit, grid: Grid, reference: Any) -> axes.Axis:
    """The value of the grid's first variable that curves are compared with: by default its typical one."""
    name = grid.axes[0].name
    base = axes.typical(fit, name) if reference is None else axes.given(fit, name, reference)
    if len(base) != 1:
        raise BattenError(f"`reference` must be one value of `{name}`.")
    return base


def _against_reference(fit: Fit, grid: Grid, type: str, band: Band, reference: Any) -> pd.DataFrame:
    """Each curve less its own value at the reference, or over it."""
    require_comparable(fit, grid.axes[0].name)
    base = reference_of(fit, grid, reference)
    whole = predicted(fit, grid, type)
    start = predicted(fit, replace(grid, axes=(base, *grid.axes[1:]), kept=None), type)
    own = (np.arange(grid.size) if grid.kept is None else grid.kept) // len(grid.axes[0])
    table = gap_table(fit, grid, whole.less(start.take(own)), type, band)
    table.attrs["reference"] = base.items()[0]
    return table


def gap_table(fit: Fit, grid: Grid, gap: Linear, type: str, band: Band) -> pd.DataFrame:
    """The table of differences, or for a ratio of their exponentials."""
    if type == "ratio":
        scales.check_ratio(fit)
    columns = band_columns(fit, gap, grid.curve_size, band)
    return grid.table(scales.exponentiated(columns) if type in scales.RATIOS else columns)


def term_table(fit: Fit, grid: Grid, band: Band, with_mean: bool = True) -> pd.DataFrame:
    """One span's centred curve.

    `with_mean` takes the variance of the curve plus the mean of the rest of the model (Marra and Wood 2012,
    §4). Terms that no constraint centres, such as random effects, are left as they are.
    """
    part = fit.design.spans[str(grid.term)].part
    widened = with_mean and (part is None or part.is_centred)
    common = mean_of_rest(fit, grid.columns(fit)) if widened else -grid.centre(fit)
    return grid.table(band_columns(fit, replace(_linear(fit, grid), common=common), grid.curve_size, band))


def partial_effect(
    fit: Fit, term: str, n: int | None, at: Any, with_mean: bool, joint: bool, band: Band
) -> pd.DataFrame:
    tables = [term_table(fit, grid, band, with_mean) for grid in term_grids(fit, term, n, at, joint)]
    return pd.concat(tables, ignore_index=True)


def derivative(fit: Fit, term: str, order: int, n: int | None, at: Any, band: Band) -> pd.DataFrame:
    tables = [slope_table(fit, grid, order, band) for grid in term_grids(fit, term, n, at)]
    return pd.concat(tables, ignore_index=True)


def slope_table(fit: Fit, grid: Grid, order: int, band: Band) -> pd.DataFrame:
    """One span's derivative by its column, through any transformation of that column."""
    if isinstance(order, bool) or order not in (1, 2):
        raise BattenError(f"`order` must be 1 or 2, and is {order!r}.")
    numeric = [each.name for each in grid.axes if not each.discrete]
    if len(numeric) != 1:
        raise BattenError(
            f"A derivative needs a term of one numeric variable, and `{grid.term}` has "
            f"{listing(numeric) or 'none'}. Use `partial_effect` or `difference`."
        )
    return grid.table(band_columns(fit, _slopes(fit, grid, order), grid.curve_size, band))


def _slopes(fit: Fit, grid: Grid, order: int) -> Linear:
    """Differentiate the parabola through x + (s − 1, s, s + 1)·h, where s = ±1 keeps the ends in range."""
    axis, span = grid.axes[0], fit.design.spans[str(grid.term)]
    x, (low, high) = axis.numbers, term_grid(fit, span, 2).axes[0].numbers
    step = _steps(fit, span, axis, high - low)
    side = 1.0 * ((low <= x) & (x < low + step)) - ((high - step < x) & (x <= high))
    weights = np.array([-0.5 - side, 2 * side, 0.5 - side] if order == 1 else [1, -2, 1])
    rows = 0
    for node, weight in zip((-1, 0, 1), weights, strict=True):
        moved = replace(axis, values=x + (side + node) * step)
        matrix = replace(grid, axes=(moved, *grid.axes[1:])).rows(fit).matrix
        rows += sparse.diags_array(np.resize(weight / step**order, grid.size)) @ sparse_rows(matrix)
    rows = sparse.csr_array(rows)
    return Linear(rows @ fit.solution.coef, rows)


def _steps(fit: Fit, span: Span, axis: axes.Axis, extent: float) -> Array:
    """Powers of two, so that x ± h is exact; smaller near zero if a function such as log may bend there."""
    x = axis.numbers
    reach = np.full(len(x), extent or 1.0)
    exprs = [each.expr for each in fit.design.variables if each.label in span.variables]
    if axis.label is None and x.min() > 0:
        calls = [node for expr in exprs for node in walk(expr) if isinstance(node, Call)]
        if any(axis.name in column_names(call) for call in calls):
            reach = np.minimum(reach, x)
    return np.exp2(np.round(np.log2(1e-4 * reach)))


def difference_grid(
    fit: Fit,
    variable: str | Sequence[str],
    by: str,
    at: Mapping[str, Any] | None,
    n: int | None,
    exclude: str | Iterable[str] | None,
) -> tuple[Grid, axes.Axis]:
    """The grid of `effect` without its axis `by`, and that axis."""
    grid = effect_grid(fit, variable, axes.predictor(fit, by), at, n, exclude)
    every = grid.axes[grid.along]
    require_comparable(fit, every.name)
    return replace(grid, axes=tuple(each for each in grid.axes if each is not every)), every


def level_pair(fit: Fit, every: axes.Axis, levels: Sequence[Any] | None) -> axes.Axis:
    """The user's two levels; or if there are just two, the second and the first."""
    pair = every.take(slice(None, None, -1)) if levels is None else axes.given(fit, every.name, levels)
    if len(pair) != 2:
        raise BattenError(
            f"A difference needs two levels of `{every.name}`: pass `levels=(a, b)` for a minus b. "
            f"The choices are: {listing(every.items())}."
        )
    return pair


def difference_table(fit: Fit, grid: Grid, pair: axes.Axis, type: str, band: Band) -> pd.DataFrame:
    """The curve at the first of the levels less that at the second; by the delta method for the response."""
    type = scales.comparison(fit, type)
    first, second = (
        predicted(fit, replace(grid, fixed=(*grid.fixed, pair.take(slice(i, i + 1)))), type) for i in range(2)
    )
    table = gap_table(fit, grid, first.less(second), type, band)
    table.attrs["levels"] = tuple(pair.items())
    return table
