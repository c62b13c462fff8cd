"""Curves with their bootstrap bands."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batten.errors import BattenError
from batten.inference.diagnostics.bootstrap import Resamples
from batten.inference.effects.grids import Grid, is_random, term_grid, term_spans
from batten.inference.effects.observed import Observed
from batten.plots import marks, panels, style, wording


def plot_terms(
    resamples: Resamples, terms: str | Iterable[str] | None, level: float, simultaneous: bool, ax: Any
) -> Figure:
    """A panel for each term that is a curve or a set of levels."""
    fit = resamples.fit
    if terms is None:
        spans = [
            (view, span)
            for view in fit.predictor_views
            for span in view.design.spans.values()
            if span.variables and not is_random(span) and span.label not in resamples.renamed
        ]
    else:
        named = [fit.view_of_term(name) for name in ([terms] if isinstance(terms, str) else terms)]
        spans = [(view, span) for view, name in named for span in term_spans(view, name)]
    grids = [(view, term_grid(view, span)) for view, span in spans]
    curves = [(view, grid) for view, grid in grids if _is_curve(grid)]
    if not curves or (terms is not None and len(curves) < len(grids)):
        raise BattenError("Bands need a term that is a curve. For a surface, use `plot_effect` with `by=`.")
    tables = [resamples.seen_as(view).band(grid, "link", level, simultaneous) for view, grid in curves]
    figure, axes = panels.canvas(len(curves), ax, "Choose fewer terms with `terms`.")
    observed = Observed.of(fit)
    for each, (view, grid), table in zip(axes, curves, tables, strict=True):
        style.reference(each)
        _draw(each, observed, grid, table)
        style.label(each, y=f"Effect on {wording.scale_name(view, 'link')}", heading=grid.term)
    if len(axes) > 1:
        panels.caption(figure, axes, _caption(resamples, level, simultaneous), ax is None)
    return figure


def plot_effect(
    resamples: Resamples, grid: Grid, type: str, level: float, simultaneous: bool, ax: Any
) -> Figure:
    if not _is_curve(grid):
        raise BattenError("A band is drawn along one variable. Name the other in `by`.")
    table = resamples.band(grid, type, level, simultaneous)
    figure, axes = panels.canvas(1, ax)
    _draw(axes[0], Observed.of(resamples.fit), grid, table)
    style.label(axes[0], y=wording.scale_name(resamples.fit, type))
    text = ". ".join(filter(None, [wording.pattern(grid), _caption(resamples, level, simultaneous)]))
    panels.caption(figure, axes, text, ax is None)
    return figure


def _is_curve(grid: Grid) -> bool:
    return bool(grid.axes) and (grid.along == 1 or grid.axes[0].discrete)


def _draw(ax: Axes, observed: Observed, grid: Grid, table: Any) -> None:
    axis, by = grid.axes[0], grid.axes[1:]
    marks.place_axis(ax, axis)
    if not axis.discrete:
        shown = observed.curves(by) >= 0
        marks.rug(ax, observed.fit, axis, observed.column(axis).numbers[shown])
    marks.curves(ax, axis, table, by, legend=len(table) > len(axis))
    ax.margins(y=0.08)


def _caption(resamples: Resamples, level: float, simultaneous: bool) -> str:
    return f"{100 * level:g}% {'simultaneous ' * simultaneous}bands from {resamples.description}"
