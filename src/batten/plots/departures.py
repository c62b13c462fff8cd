"""Derivatives and differences, with the stretches marked where the band excludes no change."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batten.arrays import Array
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.inference.effects import scales
from batten.inference.effects.axes import Axis
from batten.inference.effects.bands import Band
from batten.inference.effects.curves import difference_table, level_pair, slope_table
from batten.inference.effects.grids import Grid, term_grid
from batten.inference.groups import grouping_factors
from batten.plots import marks, panels, style, wording
from batten.plots.terms import chosen_spans
from batten.plots.transforms import Transform

POINTS = 300
"""Enough for a marked stretch to end where the band crosses the line."""


def plot_derivative(
    fit: Fit,
    terms: str | Iterable[str] | None,
    order: int,
    n: int | None,
    parameter: str | None,
    band: Band,
    transform: Transform,
    ax: Any,
) -> Figure:
    """See `Model.plot_derivative`."""
    spans = chosen_spans(fit, terms, parameter)
    if terms is None:
        spans = [(view, span) for view, span in spans if not grouping_factors(view.design, span)]
        spans = [(view, span) for view, span in spans if _has_one_number(term_grid(view, span, 2))]
        spans = [(view, span) for view, span in spans if span.part is not None] or spans
    if not spans:
        raise BattenError("A derivative needs a term of one numeric variable, and the model has none.")
    grids = [(view, term_grid(view, span, POINTS if n is None else n)) for view, span in spans]
    tables = [slope_table(view, grid, order, band) for view, grid in grids]
    shown = [transform.table(table) for table in tables]
    figure, axes = panels.canvas(len(grids), ax, "Choose fewer terms with `terms`.")
    for each, (view, grid), table, drawn in zip(axes, grids, tables, shown, strict=True):
        _draw(each, view, grid, drawn, _excludes(table, 0.0), transform(0.0))
        name = f"{'Slope' if order == 1 else 'Curvature'} of {wording.effect_scale(view)}"
        name += " per day" * grid.axes[0].date
        style.label(
            each, y=transform.label(name), heading=wording.span_title(view.design.spans[str(grid.term)])
        )
    panels.caption(figure, axes, _key(band, 0.0), ax is None, headed=True)
    return figure


def plot_difference(
    fit: Fit,
    grid: Grid,
    every: Axis,
    levels: Sequence[Any] | None,
    type: str,
    band: Band,
    transform: Transform,
    ax: Any,
) -> Figure:
    """See `Model.plot_difference`. `every` has the levels of its `by`."""
    if grid.along > 1:
        raise BattenError("A difference is drawn along one variable. Set the other with `at`.")
    type, remedy = scales.comparison(fit, type), "Choose two with `levels`, or some with `at`."
    if levels is None and len(every) > 2:
        panels.check_count(len(every) * (len(every) - 1) // 2, remedy)
        pairs = [every.take(each) for each in np.transpose(np.tril_indices(len(every), -1))]
    else:
        pairs = [level_pair(fit, every, levels)]
    tables = [difference_table(fit, grid, pair, type, band) for pair in pairs]
    shown, neutral = [transform.table(table) for table in tables], float(type in scales.RATIOS)
    figure, axes = panels.canvas(len(pairs), ax, remedy)
    for each, pair, table, drawn in zip(axes, pairs, tables, shown, strict=True):
        _draw(each, fit, grid, drawn, _excludes(table, neutral), transform(neutral))
        heading = f"{every.name}: {(' over ' if neutral else ' less ').join(wording.labels(pair))}"
        style.label(each, y=transform.label(wording.comparison_name(fit, type)), heading=heading)
    if neutral and transform.function is None:
        marks.ratio_axes(axes)
    panels.same_limits(axes)
    text = ". ".join(filter(None, [wording.pattern(grid), _key(band, neutral)]))
    panels.caption(figure, axes, text, ax is None, headed=True)
    return figure


def _has_one_number(grid: Grid) -> bool:
    return sum(not each.discrete for each in grid.axes) == 1


def _excludes(table: pd.DataFrame, neutral: float) -> Array:
    """1 where the band is above the line, −1 where it is below, and otherwise 0."""
    return 1.0 * (table["lower"].to_numpy() > neutral) - (table["upper"].to_numpy() < neutral)


def _key(band: Band, neutral: float) -> str:
    return (
        f"Bold where the {100 * band.level:g}% {'simultaneous ' * band.simultaneous}band excludes {neutral:g}"
    )


def _draw(ax: Axes, fit: Fit, grid: Grid, table: pd.DataFrame, sides: Array, neutral: float) -> None:
    axis, by = grid.axes[0], grid.axes[1:]
    count, order = len(table) // len(axis), np.argsort(marks.positions(axis), kind="stable")
    style.reference(ax, neutral)
    marks.place_axis(ax, axis)
    if not axis.discrete:
        marks.rug(ax, fit, axis, None)
    marks.curves(ax, axis, table, by, legend=count > 1, width=1.0)
    for index in range(count if count <= marks.MOST_NAMED else 0):
        rows, x, colour = index * len(axis) + order, marks.positions(axis)[order], style.colour(index)
        value, lower, upper = table[["fit", "lower", "upper"]].to_numpy()[rows].T
        for marked in (sides[rows] > 0, sides[rows] < 0):
            if axis.discrete or len(axis) == 1:
                x_marked = x[marked] + marks.dodge(index, count) * axis.discrete
                ax.vlines(x_marked, lower[marked], upper[marked], color=colour, linewidth=4, zorder=3)
            elif marked.any():
                style.curve(ax, x, np.where(marked, value, np.nan), color=colour, linewidth=3.0)
                ax.fill_between(x, lower, upper, marked, color=colour, alpha=0.22, linewidth=0, zorder=2)
    ax.margins(y=0.08)
