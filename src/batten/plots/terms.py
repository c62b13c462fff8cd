"""A panel for each term of a model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from batten.design.design import Span
from batten.design.random_terms import group_effects
from batten.errors import BattenError, warn
from batten.fitting.fit import Fit
from batten.formula.lags import DLAG
from batten.inference.effects.bands import Band
from batten.inference.effects.curves import term_table
from batten.inference.effects.grids import Grid, is_random, term_grid, term_spans
from batten.inference.effects.observed import Observed
from batten.inference.mixed.effects import RandomTerm
from batten.plots import maps, marks, panels, style, wording
from batten.plots.caterpillar import caterpillar, effect_tables
from batten.plots.maps import Map
from batten.plots.surfaces import SIDE, blanked, paint_errors, sites
from batten.plots.transforms import UNCHANGED, Transform

MOST_NAMED_GROUPS = 12
"""A random effect of so few groups is shown by their names, and one of more against normal quantiles."""
MOST_RANDOM_INTERVALS = 100
MOST_REGIONS = 60
MOST_CURVES = 300
"""Of more curves by group than this, an even choice is drawn."""


@dataclass(frozen=True)
class _Panel:
    """One term; or one slice of it, if it is a surface with further variables."""

    fit: Fit
    """The view that has the term."""
    span: Span
    grid: Grid
    table: pd.DataFrame
    where: Map | None
    transform: Transform
    slice: int = 0
    column: str = "fit"

    @property
    def is_surface(self) -> bool:
        return self.where is not None or _is_surface(self.grid)


def _is_surface(grid: Grid) -> bool:
    return grid.along == 2 and not grid.axes[0].discrete


def _has_many_regions(panel: _Panel) -> bool:
    """With no outlines to draw them by, and too many to name."""
    return (
        panel.span.part is not None and panel.grid.axes[0].discrete and len(panel.grid.axes[0]) > MOST_REGIONS
    )


def _same_view(a: Grid, b: Grid) -> bool:
    """Whether two terms make one curve, as `x` and `I(x^2)` do."""
    return a.term in b.partners and [each.name for each in a.axes] == [each.name for each in b.axes]


def plot_terms(
    fit: Fit,
    terms: str | Iterable[str] | None = None,
    band: Band | None = None,
    *,
    residuals: bool = False,
    rug: bool = True,
    n: int | None = None,
    with_mean: bool = True,
    too_far: float | None = 0.1,
    same_scale: bool = False,
    se: bool = False,
    cmap: Any = None,
    transform: Transform = UNCHANGED,
    ax: Any = None,
    managed: bool = True,
    parameter: str | None = None,
) -> Figure:
    """See `Model.plot`. A figure that is not `managed` is unknown to pyplot."""
    drawn: list[_Panel] = []
    cmap = maps.colours(cmap, style.DIVERGING)
    effects: list[tuple[RandomTerm, pd.DataFrame]] = []
    for view, span in chosen_spans(fit, terms, parameter):
        if group_effects(span.term) is not None:
            term = next(each for each in RandomTerm.all_of(view) if each.label == span.label)
            effects += [(term, table) for table in effect_tables(term, (band or Band()).level)]
            continue
        grid, where = maps.as_map(view, _grid(view, span, n))
        if any(_same_view(grid, each.grid) for each in drawn):
            continue
        table = term_table(view, grid, band or Band(), with_mean)
        panel = _Panel(view, span, grid, table, where, transform)
        slices = range(grid.size // grid.curve_size if panel.is_surface else 1)
        for column in ("fit", "se") if se and panel.is_surface else ("fit",):
            drawn += [replace(panel, slice=each, column=column) for each in slices]
        if len(drawn) > panels.MOST_PANELS:
            warn(f"Only the first {panels.MOST_PANELS} panels are drawn. Choose others with `terms`.")
            del drawn[panels.MOST_PANELS :]
            break
    views = {id(each.fit): each.fit for each in drawn} if residuals or fit.data is not None else {}
    rows = {key: Observed.of(view) for key, view in views.items()}
    figure, axes = panels.canvas(len(drawn) + len(effects), ax, "Choose fewer terms with `terms`.", managed)
    for (term, table), each in zip(effects, axes[len(drawn) :], strict=True):
        caterpillar(each, term, table, transform)
    del axes[len(drawn) :]
    if ax is None and not effects and drawn[0].where is not None and all(each.where for each in drawn):
        maps.fit_figure(figure, drawn[0].where)
    scales: dict[int, list[Axes]] = {}
    for panel, each in zip(drawn, axes, strict=True):
        fit, observed = panel.fit, rows.get(id(panel.fit))
        if panel.is_surface:
            # Each value of a lagged variable occurs at every lag, so its rows are no points of the surface.
            lagged = panel.span.part is not None and panel.span.part.basis == DLAG
            _surface(each, panel, None if lagged else observed, too_far, rug, cmap)
            continue
        if (is_random(panel.span) and len(panel.table) > MOST_NAMED_GROUPS) or _has_many_regions(panel):
            _quantiles(each, panel.table, transform)
        else:
            _curves(each, fit, panel, observed, residuals, rug)
        style.label(each, y=_effect_name(panel))
        scales.setdefault(0 if same_scale else id(panel.span.term), []).append(each)
    for panel, each in zip(drawn, axes, strict=True):
        _heading(each, panel.fit, panel)
    for alike in scales.values():
        panels.same_limits(alike)
    return figure


def chosen_spans(
    fit: Fit, terms: str | Iterable[str] | None, parameter: str | None
) -> list[tuple[Fit, Span]]:
    """The spans of these terms, or of all, each with the view that has it."""
    if terms is None:
        views = fit.predictor_views if parameter is None else [fit.predictor(parameter)]
        spans = [
            (view, span) for view in views for span in view.design.spans.values() if span.term is not None
        ]
    else:
        named = [
            fit.view_of_term(each, parameter)
            for each in (terms if pd.api.types.is_list_like(terms) else [terms])
        ]
        spans = [(view, span) for view, name in named for span in term_spans(view, str(name))]
    if not spans:
        raise BattenError(
            "There is no term to draw. The model, or `terms`, must have one besides the intercept."
        )
    return spans


def _grid(fit: Fit, span: Span, n: int | None) -> Grid:
    grid = term_grid(fit, span, 2 if n is None else n, joint=True)
    if n is None:
        grid = term_grid(fit, span, SIDE if _is_surface(grid) else 200 if grid.size == 2 else 100, joint=True)
    if len(grid.axes) == 2 and grid.along == 1 and not is_random(span) and len(grid.axes[1]) > MOST_CURVES:
        groups = grid.axes[1].take(np.linspace(0, len(grid.axes[1]) - 1, MOST_CURVES).astype(np.intp))
        return replace(grid, axes=(grid.axes[0], groups))
    return grid


def _heading(ax: Axes, fit: Fit, panel: _Panel) -> None:
    """The term on the left; on the right a smooth's degrees of freedom."""
    span, part, grid = panel.span, panel.span.part, panel.grid
    title = wording.span_title(span)
    if (part is None or part.level is None) and panel.is_surface and len(panel.grid.axes) > 2:
        title = f"{title}, {wording.combinations(grid.axes[2:], named=True)[panel.slice]}"
    if grid.partners:
        if grid.fixed:
            title = f"{' * '.join(span.variables)}, a{wording.pattern(grid)[1:]}"
        else:
            title = (
                " * ".join(span.variables) if len(span.variables) > 1 else " + ".join((title, *grid.partners))
            )
    room = int(120 * panels.inches(ax) * style.text_scale() / style.font_size("axes.titlesize"))
    room = max(room - 9 * (part is not None), 12)
    edf = f"edf {fit.solution.edf[span.columns].sum():.1f}"
    if panel.where is not None:
        # A map may be too narrow for a title at each side.
        style.title(ax, style.plain(f"{title}, {edf}" if panel.column == "fit" else title, room + 3))
        return
    style.title(ax, style.plain(title, room), loc="left")
    if part is not None:
        style.title(ax, edf, loc="right", fontsize=style.small(), color=style.tone(style.MUTED))


def _effect_name(panel: _Panel) -> str:
    units = "".join(f" per {each.name}" for each in panel.grid.fixed if each.label)
    return panel.transform.label(f"Effect on {wording.effect_scale(panel.fit)}{units}")


def _curves(ax: Axes, fit: Fit, panel: _Panel, observed: Observed | None, residuals: bool, rug: bool) -> None:
    grid, part = panel.grid, panel.span.part
    axis, by = grid.axes[0], grid.axes[1:]
    count = grid.size // len(axis)
    first = int(by[-1].numbers[0]) if part is not None and part.level is not None and count == 1 else 0
    style.reference(ax, panel.transform(0.0))
    marks.place_axis(ax, axis)
    values = None
    if observed is not None:
        curve = observed.curves(by)
        values = observed.column(axis).numbers[curve >= 0]
        # With a numeric `by` the curve is a coefficient, and residuals are not on its scale.
        if residuals and not any(each.label for each in grid.fixed) and observed.has_partial_residuals(grid):
            y = panel.transform(observed.partial_residuals(grid)[curve >= 0])
            marks.points(ax, axis, values, y, curve[curve >= 0], count)
    if rug and not axis.discrete:
        marks.rug(ax, fit, axis, values)
    table = panel.transform.table(panel.table)
    marks.curves(ax, axis, table, by, legend=count > 1, first=first % style.colour_count())
    ax.margins(y=0.08)


def _quantiles(ax: Axes, table: pd.DataFrame, transform: Transform) -> None:
    """The predicted effects against normal quantiles, with the line through their quartiles."""
    fit, lower, upper = transform.table(table.sort_values("fit"))[["fit", "lower", "upper"]].to_numpy().T
    normal = ndtri((np.arange(len(fit)) + 0.5) / len(fit))
    low, high = np.quantile(table["fit"], [0.25, 0.75])
    along = np.linspace(normal[0], normal[-1], 50)
    ax.plot(
        along,
        transform((low + high + along * (high - low) / ndtri(0.75)) / 2),
        color=style.tone(style.MUTED),
        linewidth=0.8,
    )
    few = len(fit) <= MOST_RANDOM_INTERVALS
    if few:
        ax.vlines(normal, lower, upper, color=style.colour(0), alpha=0.3, linewidth=1)
    size = 4 if few else 2
    ax.plot(normal, fit, "o", color=style.colour(0), markersize=size, markeredgewidth=0, rasterized=not few)
    style.label(ax, x="Normal quantile")


def _surface(
    ax: Axes, panel: _Panel, observed: Observed | None, too_far: float | None, rug: bool, cmap: Any
) -> None:
    grid, where = panel.grid, panel.where
    surfaces = blanked(grid, where, panel.table[panel.column], observed, too_far)
    if panel.column == "se":
        paint_errors(ax, grid, where, surfaces, panel.slice)
        return
    reach = float(np.ma.filled(np.abs(surfaces), 0.0).max()) or 1.0
    levels = np.asarray(MaxNLocator(14, symmetric=True).tick_values(-reach, reach))
    filled = maps.paint(ax, grid, where, surfaces[panel.slice], levels, cmap)
    if panel.slice == len(surfaces) - 1:
        ticks = None if panel.transform.function is None else panel.transform.tick
        style.colour_bar(ax, filled, _effect_name(panel), ticks)
    if rug and observed is not None and grid.along == 2:
        sites(ax, observed, grid, observed.curves(grid.axes[2:]) == panel.slice)
