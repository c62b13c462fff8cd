"""The prediction over two variables, with the observations on top."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from batten.arrays import Array, Mask
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.inference.effects.bands import Band
from batten.inference.effects.curves import effect_table
from batten.inference.effects.grids import Grid
from batten.inference.effects.observed import Observed, far_from
from batten.plots import maps, panels, style, wording
from batten.plots.maps import Map

SIDE, MAP_SIDE = 80, 120
"""The points along each side of a surface, and of a map."""
NEAR = 0.1
"""The colours cover the predictions this near to the data, so that no wild corner takes them all."""
MOST_MARKERS, MOST_SITES = 4000, 1000
LABEL_ROOM = 0.1
"""The share of the panel, across or up, that must part two labels. A label with less is left out."""
# Light enough throughout for black lines and orange points to show on it.
RISK = LinearSegmentedColormap.from_list("batten_risk", ["#FAFCFE", "#C6DFF0", "#86BBDF", "#4793CB"])
NO_DATA = "#DCDAD5"
"""Shows where a surface of risks is blank, since white would look like a low risk."""


@dataclass(frozen=True)
class SurfaceLook:
    """How a surface is drawn. See `Model.plot_surface` and `Model.plot_map`."""

    type: str = "response"
    points: bool = True
    too_far: float | None = NEAR
    se: bool = False
    cmap: Any = None


def blanked(
    grid: Grid, where: Map | None, values: pd.Series, observed: Observed | None, too_far: float | None
) -> Any:
    """A table's column as a masked array: by slice, and then by y and x, or by region."""
    if too_far is not None and not (isinstance(too_far, Real) and too_far > 0):
        raise BattenError(
            f"`too_far` must be a positive share of the axes' length, or None, and is {too_far!r}."
        )
    if grid.along == 1:
        return np.ma.masked_invalid(values.to_numpy().reshape(-1, len(grid.axes[0])))
    x, y = grid.axes[:2]
    surfaces = np.ma.masked_invalid(values.to_numpy().reshape(-1, len(y), len(x)))
    if where is not None and where.shore is not None:
        from scipy.ndimage import distance_transform_edt

        # The colours run on over the shore, which then cuts them cleanly.
        land = np.ma.getmaskarray(surfaces[0])
        rows, columns = distance_transform_edt(land, return_distances=False, return_indices=True)
        surfaces = surfaces[:, rows, columns]
    if observed is not None and too_far is not None:
        across, up = (observed.column(each).numbers for each in (x, y))
        slices = observed.curves(grid.axes[2:])
        for index in range(len(surfaces)):
            own = slices == index
            surfaces[index, far_from(across[own], up[own], x.numbers, y.numbers, too_far)] = np.ma.masked
    return surfaces


def plot_map(fit: Fit, grid: Grid, look: SurfaceLook, polys: Any, ax: Any) -> Figure:
    """See `Model.plot_map`."""
    grid, where = maps.as_map(fit, grid, sure=True, polys=polys)
    if where is None:
        raise BattenError(
            f"A map needs two coordinates, or the outlines of regions. If `{grid.axes[0].name}` holds "
            "regions, pass `polys=`."
        )
    return _draw(fit, grid, where, look, ax)


def plot_surface(fit: Fit, grid: Grid, look: SurfaceLook, turn: bool, ax: Any) -> Figure:
    """See `Model.plot_surface`. With `turn`, the axes may be swapped to put north at the top."""
    return _draw(fit, *maps.as_map(fit, grid, turn=turn), look, ax)


def _draw(fit: Fit, grid: Grid, where: Map | None, look: SurfaceLook, ax: Any) -> Figure:
    """A panel for each slice, and with `se` one more for each."""
    of_regions = where is not None and where.regions is not None
    for axis in () if of_regions else grid.axes[:2]:
        if axis.discrete or len(axis) < 2 or (np.diff(axis.numbers) <= 0).any():
            raise BattenError(
                f"A surface needs two numbers that each rise over a range, and `{axis.name}` does not. "
                "Use `plot_effect` with `by`, or `plot_map` for regions."
            )
    ours = RISK if fit.family.binomial and where is None else "viridis"
    cmap = maps.colours(look.cmap, style.setting("image.cmap", ours))
    table = effect_table(fit, grid, look.type, Band())
    observed = None if fit.data is None or of_regions else Observed.of(fit)
    surfaces = blanked(grid, where, table["fit"], observed, look.too_far)
    risk = fit.family.binomial and look.type == "response"
    near = surfaces if risk or look.too_far == NEAR else blanked(grid, where, table["fit"], observed, NEAR)
    levels, extend = _levels(surfaces, near)
    count = len(surfaces)
    columns = count if look.se and 1 < count <= 4 else None
    figure, axes = panels.canvas(count * (1 + look.se), ax, "Choose some levels with `at`.", columns=columns)
    if ax is None and where is not None:
        maps.fit_figure(figure, where)
    elif ax is None and len(axes) == 1:
        panels.resize(figure, 6.4, 4.6)
    titles = wording.combinations(grid.axes[grid.along :], named=True)
    for index, each in enumerate(axes[:count]):
        filled = maps.paint(each, grid, where, surfaces[index], levels, cmap, extend)
        if fit.family.binomial and where is None:
            each.set_facecolor(NO_DATA)
        if risk and where is None:
            _label_risks(each, grid, surfaces[index], levels, observed)
        if index == count - 1:
            style.colour_bar(each, filled, wording.scale_name(fit, look.type), _percent if risk else None)
        if look.points and observed is not None:
            own = observed.curves(grid.axes[2:]) == index
            if where is None and own.sum() <= MOST_MARKERS:
                _observations(
                    each, observed, grid, own, filled if look.type == "response" else None, not index
                )
            else:
                sites(each, observed, grid, own)
    if look.se:
        errors = blanked(grid, where, table["se"], observed, look.too_far)
        for index, each in enumerate(axes[count:]):
            paint_errors(each, grid, where, errors, index, _percent if risk else None)
    for index, each in enumerate(axes if count > 1 else ()):
        style.label(each, heading=titles[index % count])
    unblanked = fit.data is None and look.too_far is not None and not of_regions
    caution = "A saved model has no rows, so parts may be far from the data" * unblanked
    panels.caption(figure, axes, ". ".join(filter(None, [wording.pattern(grid), caution])), ax is None)
    return figure


def paint_errors(
    ax: Axes, grid: Grid, where: Map | None, errors: Any, index: int, format: Any = None
) -> None:
    """One slice of the standard errors, in colours that all the slices share. The last has the key."""
    levels, _ = _levels(errors, errors)
    filled = maps.paint(ax, grid, where, errors[index], levels, style.UNCERTAINTY)
    if index == len(errors) - 1:
        style.colour_bar(ax, filled, "Standard error", format)


def sites(ax: Axes, observed: Observed, grid: Grid, own: Mask) -> None:
    """Where the rows lie, as specks that leave the colours readable: of many places, a fixed sample."""
    across, up = (observed.column(each).numbers[own] for each in grid.axes[:2])
    places = np.random.default_rng(0).permutation(np.unique(across + 1j * up))[:MOST_SITES]
    size = np.interp(len(places), [100, MOST_SITES], [4, 1.2])
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    ax.scatter(places.real, places.imag, s=size, color=style.INK, alpha=0.45, linewidths=0, zorder=3)
    ax.set(**limits)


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
        taken, places = (np.column_stack(rows)[:500] - low) / size, list[Array]()
        for path in lines.get_paths():
            # Each label goes where its line is farthest from the rows, the edges and the other labels.
            along = (np.asarray(path.vertices) - low) / size
            if len(along):
                gaps = np.linalg.norm(along[:, None] - taken, axis=2).min(axis=1, initial=np.inf)
                best = along[np.argmax(np.minimum(gaps, 0.5 - np.abs(along - 0.5).max(axis=1)))]
                if all((np.abs(best - (each - low) / size) > LABEL_ROOM).any() for each in places):
                    taken = np.vstack([taken, best])
                    places.append(low + best * size)
        ax.clabel(lines, fmt=_percent, fontsize=style.font_size(), inline_spacing=6, manual=places)


def _observations(
    ax: Axes, observed: Observed, grid: Grid, own: Mask, filled: ScalarMappable | None, legend: bool
) -> None:
    """Successes and failures as two kinds of marker; other responses in the surface's own colours."""
    x, y = (observed.column(each).numbers for each in grid.axes[:2])
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    own = own & (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
    x, y, response = x[own], y[own], observed.responses(grid)[own]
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
        successes = ax.scatter(x[response == 1], y[response == 1], color=style.PALETTE[4], marker="^", **look)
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
