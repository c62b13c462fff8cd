"""The prediction over two variables, with the observations on top."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from batten.arrays import Array, Mask
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.inference.effects.bands import Band
from batten.inference.effects.curves import effect_table
from batten.inference.effects.grids import Grid
from batten.inference.effects.observed import Observed, far_from
from batten.plots import marks, panels, style, wording

SIDE = 80
"""The points along each side of a surface."""
NEAR = 0.1
"""The colours cover the predictions this near to the data, so that no wild corner takes them all."""
MOST_MARKERS = 4000
# Light enough throughout for black lines and orange points to show on it.
RISK = LinearSegmentedColormap.from_list("batten_risk", ["#FAFCFE", "#C6DFF0", "#86BBDF", "#4793CB"])
NO_DATA = "#DCDAD5"
"""Shows where a surface of risks is blank, since white would look like a low risk."""


def blanked(grid: Grid, table: pd.DataFrame, observed: Observed | None, too_far: float | None) -> Any:
    """The table's surfaces as a masked array: by slice, then y, then x."""
    x, y = grid.axes[:2]
    surfaces = np.ma.masked_invalid(table["fit"].to_numpy().reshape(-1, len(y), len(x)))
    if too_far is not None and not (isinstance(too_far, Real) and too_far > 0):
        raise BattenError(
            f"`too_far` must be a positive share of the axes' length, or None, and is {too_far!r}."
        )
    if observed is not None and too_far is not None:
        across, up = (observed.column(each).numbers for each in (x, y))
        slices = observed.curves(grid.axes[2:])
        for index in range(len(surfaces)):
            own = slices == index
            surfaces[index, far_from(across[own], up[own], x.numbers, y.numbers, too_far)] = np.ma.masked
    return surfaces


def plot_surface(fit: Fit, grid: Grid, type: str, points: bool, too_far: float | None, ax: Any) -> Figure:
    """See `Model.plot_surface`."""
    x, y = grid.axes[:2]
    for axis in (x, y):
        if axis.discrete or len(axis) < 2 or (np.diff(axis.numbers) <= 0).any():
            raise BattenError(
                f"A surface needs two numbers that each rise over a range, and `{axis.name}` does not. "
                "Use `plot_effect` with `by`."
            )
    table = effect_table(fit, grid, type, Band())
    observed = None if fit.data is None else Observed.of(fit)
    surfaces = blanked(grid, table, observed, too_far)
    risk = fit.family.binomial and type == "response"
    near = surfaces if risk or too_far == NEAR else blanked(grid, table, observed, NEAR)
    levels, extend = _levels(surfaces, near)
    figure, axes = panels.canvas(len(surfaces), ax, "Choose some levels with `at`.")
    if ax is None and len(axes) == 1:
        figure.set_size_inches(6.4, 4.6)
    titles = wording.combinations(grid.axes[2:], named=True)
    for index, each in enumerate(axes):
        colours = RISK if fit.family.binomial else style.SEQUENTIAL
        filled = marks.contours(each, x, y, surfaces[index], levels, colours, extend)
        if fit.family.binomial:
            each.set_facecolor(NO_DATA)
        if risk:
            _label_risks(each, grid, surfaces[index], levels, observed)
        if each is axes[-1]:
            style.colour_bar(each, filled, wording.scale_name(fit, type), _percent if risk else None)
        if points and observed is not None:
            own = observed.curves(grid.axes[2:]) == index
            _observations(each, observed, grid, own, filled if type == "response" else None, index == 0)
        if len(axes) > 1:
            style.label(each, heading=titles[index])
    unblanked = observed is None and too_far is not None
    caution = "A saved model has no rows, so parts may be far from the data" * unblanked
    panels.caption(figure, axes, ". ".join(filter(None, [wording.pattern(grid), caution])), ax is None)
    return figure


def _levels(surfaces: Any, near: Any) -> tuple[Array, str]:
    """Round values that cover the surfaces `near` the data, and at which ends the surfaces go beyond them."""
    values = (near if near.count() else surfaces).compressed()
    if not len(values):
        raise BattenError("No part of the surface is near the data. Raise `too_far`, or change `at`.")
    levels = np.asarray(MaxNLocator(11, steps=[1, 2, 2.5, 5, 10]).tick_values(values.min(), values.max()))
    below, above = surfaces.min() < levels[0], surfaces.max() > levels[-1]
    return levels, ("neither", "min", "max", "both")[int(below) + 2 * int(above)]


def _percent(value: float, _: object = None) -> str:
    return f"{100 * value:.3g}%"


def _label_risks(ax: Axes, grid: Grid, surface: Any, levels: Array, observed: Observed | None) -> None:
    """Every other contour as a percentage, with that of even odds in bold."""
    chosen = [each for each in levels[1::2] if surface.count() and surface.min() < each < surface.max()]
    if chosen:
        widths = [1.8 if np.isclose(each, 0.5) else 0.7 for each in chosen]
        x, y = (each.numbers for each in grid.axes[:2])
        lines = ax.contour(x, y, surface, chosen, colors=style.INK, linewidths=widths)
        low, size = np.array([x[0], y[0]]), np.array([np.ptp(x), np.ptp(y)])
        rows = (
            [np.zeros(0)] * 2
            if observed is None
            else [observed.column(each).numbers for each in grid.axes[:2]]
        )
        taken, places = (np.column_stack(rows)[:500] - low) / size, []
        for path in lines.get_paths():
            # Each label goes where its line is farthest from the rows, the edges and the other labels.
            along = (np.asarray(path.vertices) - low) / size
            if len(along):
                gaps = np.linalg.norm(along[:, None] - taken, axis=2).min(axis=1, initial=np.inf)
                best = along[np.argmax(np.minimum(gaps, 0.5 - np.abs(along - 0.5).max(axis=1)))]
                taken = np.vstack([taken, best])
                places.append(low + best * size)
        ax.clabel(lines, fmt=_percent, fontsize=style.LABEL_SIZE, inline_spacing=6, manual=places)


def _observations(
    ax: Axes, observed: Observed, grid: Grid, own: Mask, filled: ContourSet | None, legend: bool
) -> None:
    """Successes and failures as two kinds of marker; other responses in the surface's own colours."""
    x, y = (observed.column(each).numbers for each in grid.axes[:2])
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    own = own & (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
    x, y, response = x[own], y[own], observed.responses(grid)[own]
    if len(x) > MOST_MARKERS:
        _density(ax, x, y, style.INK if observed.fit.family.binomial else "white")
        return
    crowding = np.log10(max(len(x), 1) * max(5.4 / panels.inches(ax), 1.0) ** 2)
    size, edge = (
        float(np.interp(crowding, [1.5, 2.7, 3.6], ends)) for ends in ([58, 16, 3], [0.9, 0.5, 0.15])
    )
    look: dict[str, Any] = {
        "s": size,
        "linewidths": edge,
        "edgecolors": style.INK,
        "zorder": 4,
        "clip_on": False,
    }
    fit = observed.fit
    if fit.family.binomial and np.isin(response, (0, 1)).all():
        failures = ax.scatter(x[response == 0], y[response == 0], color="white", **look)
        look["s"] *= 1.35
        successes = ax.scatter(x[response == 1], y[response == 1], color=style.colour(4), marker="^", **look)
        if legend:
            name = wording.outcome(fit)
            names = (
                [f"{name} = 1", f"{name} = 0"] if fit.kinds.get(name) == "number" else [name, f"not {name}"]
            )
            if labels := fit.frame.response.levels:
                names = [wording.outcome(fit, level) for level in labels[::-1]]
            style.legend(ax, [successes, failures], names).get_frame().set_alpha(0.92)
    elif filled is None:
        ax.scatter(x, y, color="white", **look)
    else:
        look |= {"cmap": filled.cmap, "norm": filled.norm, "edgecolors": "white"}
        ax.scatter(x, y, c=response, **look)


def _density(ax: Axes, x: Array, y: Array, colour: str) -> None:
    """Dashed outlines of the densest regions that hold 50%, 90% and 99% of the rows."""
    from scipy.ndimage import gaussian_filter

    counts, across, up = np.histogram2d(x, y, 60)
    density = gaussian_filter(counts, 1.5).T
    heights = np.sort(density, axis=None)[::-1]
    shares = {
        float(heights[np.searchsorted(heights.cumsum(), share * heights.sum())]): f"{share:.0%} of rows"
        for share in (0.99, 0.9, 0.5)
    }
    middles = [(edges[1:] + edges[:-1]) / 2 for edges in (across, up)]
    lines = ax.contour(*middles, density, sorted(shares), colors=colour, linestyles="--", linewidths=1.2)
    ax.clabel(lines, fmt=shares, fontsize=style.TICK_SIZE)
