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
from batten.inference.arguments import check_scale, require_choice
from batten.inference.effects import axes
from batten.inference.effects.averages import averaged
from batten.inference.effects.bands import Band, Linear, band_columns, sparse_rows
from batten.inference.effects.centring import mean_of_rest
from batten.inference.effects.grids import Grid, effect_grid, term_grid, term_spans


def _linear(fit: Fit, grid: Grid) -> Linear:
    rows = grid.rows(fit)
    return Linear(rows.eta(fit.solution.coef), sparse_rows(rows.matrix))


def effect_table(fit: Fit, grid: Grid, type: str, band: Band, reference: Any = None) -> pd.DataFrame:
    """The prediction at each point of the grid; or its mean over the training rows, set to that point."""
    if reference is not None or type == "ratio":
        return _against_reference(fit, grid, type, band, reference)
    check_scale(type)
    linear = averaged(fit, grid, type == "response") if grid.average else _linear(fit, grid)
    return grid.table(band_columns(fit, linear, grid.curve_size, band, type == "response"))


def is_ratio(fit: Fit, type: str, reference: Any) -> bool:
    """A Cox model's response is a ratio already, so against a reference it stays one."""
    return type == "ratio" or (type == "response" and reference is not None and fit.family.has_baseline)


def reference_of(fit: Fit, grid: Grid, reference: Any) -> axes.Axis:
    """The value of the grid's first variable that curves are compared with: by default its typical one."""
    name = grid.axes[0].name
    base = axes.typical(fit, name) if reference is None else axes.given(fit, name, reference)
    if len(base) != 1:
        raise BattenError(f"`reference` must be one value of `{name}`.")
    return base


def _against_reference(fit: Fit, grid: Grid, type: str, band: Band, reference: Any) -> pd.DataFrame:
    """Each curve less its own value at the reference. A ratio is exp of that on the link scale."""
    require_choice("type", type, ("response", "link", "ratio"))
    base, ratio = reference_of(fit, grid, reference), is_ratio(fit, type, reference)

    def curve(own: Grid) -> Linear:
        linear = averaged(fit, own, type != "link") if own.average else _linear(fit, own)
        return _on_scale(fit, linear, "link" if ratio else type)

    whole, start = curve(grid), curve(replace(grid, axes=(base, *grid.axes[1:]), kept=None))
    own = (np.arange(grid.size) if grid.kept is None else grid.kept) // len(grid.axes[0])
    gap = Linear(whole.values - start.values[own], whole.rows - start.rows[own])
    return against(fit, grid, gap, base, ratio, band)


def against(fit: Fit, grid: Grid, gap: Linear, base: axes.Axis, ratio: bool, band: Band) -> pd.DataFrame:
    """The table of differences from the value `base`, or of their exponentials."""
    columns = band_columns(fit, gap, grid.curve_size, band)
    if ratio:
        with np.errstate(over="ignore"):
            columns = {name: np.exp(values) for name, values in columns.items()} | {
                "se": np.exp(columns["fit"]) * columns["se"]
            }
    table = grid.table(columns)
    table.attrs["reference"] = base.items()[0]
    return table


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
    fit: Fit, term: str, n: int | None, with_mean: bool, joint: bool, band: Band
) -> pd.DataFrame:
    tables = [
        term_table(fit, term_grid(fit, span, n, joint), band, with_mean) for span in term_spans(fit, term)
    ]
    return pd.concat(tables, ignore_index=True)


def derivative(fit: Fit, term: str, order: int, n: int | None, band: Band) -> pd.DataFrame:
    """The term's derivative by its column, through any transformation of that column."""
    if isinstance(order, bool) or order not in (1, 2):
        raise BattenError(f"`order` must be 1 or 2, and is {order!r}.")
    tables = []
    for span in term_spans(fit, term):
        grid = term_grid(fit, span, n)
        numeric = [each.name for each in grid.axes if not each.discrete]
        if len(numeric) != 1:
            raise BattenError(
                f"A derivative needs a term of one numeric variable, and `{span.label}` has "
                f"{listing(numeric) or 'none'}. Use `partial_effect` or `difference`."
            )
        tables.append(grid.table(band_columns(fit, _slopes(fit, span, grid, order), grid.curve_size, band)))
    return pd.concat(tables, ignore_index=True)


def _slopes(fit: Fit, span: Span, grid: Grid, order: int) -> Linear:
    """Differentiate the parabola through x + (s − 1, s, s + 1)·h, where s = ±1 keeps the ends in range."""
    axis = grid.axes[0]
    step, side = _steps(fit, span, axis), np.zeros(len(axis))
    side[0], side[-1] = 1, -1
    weights = np.array([-0.5 - side, 2 * side, 0.5 - side] if order == 1 else [1, -2, 1])
    rows = 0
    for node, weight in zip((-1, 0, 1), weights, strict=True):
        moved = replace(axis, values=axis.numbers + (side + node) * step)
        matrix = replace(grid, axes=(moved, *grid.axes[1:])).rows(fit).matrix
        rows += sparse.diags_array(np.resize(weight / step**order, grid.size)) @ sparse_rows(matrix)
    rows = sparse.csr_array(rows)
    return Linear(rows @ fit.solution.coef, rows)


def _steps(fit: Fit, span: Span, axis: axes.Axis) -> Array:
    """Powers of two, so that x ± h is exact; smaller near zero if a function such as log may bend there."""
    x = axis.numbers
    reach = np.full(len(x), x[-1] - x[0] or 1.0)
    exprs = [each.expr for each in fit.design.variables if each.label in span.variables]
    if axis.label is None and x[0] > 0:
        calls = [node for expr in exprs for node in walk(expr) if isinstance(node, Call)]
        if any(axis.name in column_names(call) for call in calls):
            reach = np.minimum(reach, x)
    return np.exp2(np.round(np.log2(1e-4 * reach)))


def difference(
    fit: Fit,
    variable: str | Sequence[str],
    by: str,
    levels: Sequence[Any] | None,
    at: Mapping[str, Any] | None,
    n: int | None,
    type: str,
    exclude: str | Iterable[str] | None,
    band: Band,
) -> pd.DataFrame:
    """The curve at the first of `levels` less that at the second; by the delta method for the response."""
    check_scale(type)
    by = axes.predictor(fit, by)
    grid = effect_grid(fit, variable, by, at, n, exclude)
    every = grid.axes[grid.along]
    pair = every.take(slice(None, None, -1)) if levels is None else axes.given(fit, by, levels)
    if len(pair) != 2:
        raise BattenError(
            f"A difference needs two levels of `{by}`: pass `levels=(a, b)` for a minus b. "
            f"The choices are: {listing(every.items())}."
        )
    grid = replace(grid, axes=tuple(each for each in grid.axes if each is not every))
    first, second = (
        _on_scale(fit, _linear(fit, replace(grid, fixed=(*grid.fixed, pair.take(slice(i, i + 1))))), type)
        for i in range(2)
    )
    gap = Linear(first.values - second.values, first.rows - second.rows)
    table = grid.table(band_columns(fit, gap, grid.curve_size, band))
    table.attrs["levels"] = tuple(pair.items())
    return table


@np.errstate(all="ignore")
def _on_scale(fit: Fit, linear: Linear, type: str) -> Linear:
    if type == "link":
        return linear
    link = fit.family.link
    mu = link.inverse(linear.values)
    return Linear(mu, sparse.diags_array(link.derivatives(linear.values, mu, 1)[0]).tocsr() @ linear.rows)
