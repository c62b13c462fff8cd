"""What makes a surface a map: true shapes, a shoreline, and regions in place of contours."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import BoundaryNorm, Colormap
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from batten.arrays import Array
from batten.errors import BattenError, listing
from batten.fitting.fit import Fit
from batten.formula import column_names, label_of
from batten.formula.objects import plain
from batten.inference.effects.axes import Axis
from batten.inference.effects.grids import Grid
from batten.inference.effects.places import coordinates, fields, film_of, on_sphere
from batten.plots import marks, panels, style
from batten.smooths.bases.sos import is_latitude, is_longitude
from batten.smooths.geometry import Rings, outlines
from batten.smooths.graphs import as_levels

MOST_ELONGATED = 6
"""Variables whose ranges differ by more are not taken for coordinates, unless their basis says so."""
_PAIRS = ({"x", "y"}, {"easting", "northing"}, {"east", "north"})


@dataclass(frozen=True)
class Map:
    """`aspect` is the length of a unit up over that of a unit across."""

    low: Array
    high: Array
    aspect: float = 1.0
    shore: Path | None = None
    regions: list[Path] | None = None
    """One for each value of the grid's first axis."""

    @property
    def tallness(self) -> float:
        width, height = self.high - self.low
        return float(self.aspect * height / width)


def colours(cmap: Any, default: Any) -> Colormap:
    try:
        return colormaps.get_cmap(default if cmap is None else cmap)
    except (ValueError, TypeError, KeyError):
        raise BattenError(
            f'`cmap` must be a Matplotlib colour map, or a name such as "magma", and is {cmap!r:.60}.'
        ) from None


def as_map(
    fit: Fit, grid: Grid, sure: bool = False, polys: Any = None, turn: bool = True
) -> tuple[Grid, Map | None]:
    """The grid to draw, and its map if it runs over regions with outlines or over coordinates.

    With `sure`, any two numbers are coordinates. With `turn`, latitude is moved to the vertical axis.
    """
    if grid.along == 1 or grid.axes[0].discrete:
        return _of_regions(fit, grid, polys) if grid.along == 1 else (grid, None)
    x, y, *others = grid.axes
    if x.date or y.date or y.discrete or not (np.ptp(x.numbers) and np.ptp(y.numbers)):
        return grid, None
    names, shore = (x.name, y.name), None
    if film := film_of(fit, names):
        order = slice(None, None, 1 if film[0] == names else -1)
        shore = _path([(each * film[1].cell + film[1].origin)[:, order] for each in film[1].mesh.loops])
        x, y = (
            _to_shore(fit, axis, ends)
            for axis, ends in zip((x, y), np.transpose(shore.vertices), strict=True)
        )
    sphere = on_sphere(fit, names)
    if (sphere == names if sphere else is_latitude(x.name) and is_longitude(y.name)) and turn:
        x, y, shore = y, x, None if shore is None else Path(np.asarray(shore.vertices)[:, ::-1], shore.codes)
    low, high = (np.array([end(x.numbers), end(y.numbers)]) for end in (np.min, np.max))
    found, in_degrees = Map(low, high, shore=shore), False
    for place, (north, east) in enumerate(((x, y), (y, x))):
        named = is_latitude(north.name) and is_longitude(east.name) and np.abs(north.numbers).max() <= 90
        if named or sphere == (north.name, east.name):
            in_degrees, stretch = True, _stretch(low[place], high[place])
            found = replace(found, aspect=stretch if place else 1 / stretch)
    likely = {each.lower() for each in names} in _PAIRS or {*names} in map(set, coordinates(fit))
    if sure or film or in_degrees or (likely and 1 / MOST_ELONGATED < found.tallness < MOST_ELONGATED):
        return replace(grid, axes=(x, y, *others)), found
    return grid, None


def _stretch(south: float, north: float) -> float:
    """How much longer a degree of latitude is than one of longitude, in the middle of the map."""
    return 1 / max(math.cos(math.radians((south + north) / 2)), 0.2)


def _to_shore(fit: Fit, axis: Axis, shore: Array) -> Axis:
    """An axis that spans the data spans the boundary instead. One that the user chose stays."""
    edges = fit.profile_of(axis.name).edges
    if edges is None or (axis.numbers[0], axis.numbers[-1]) != (edges[0], edges[-1]):
        return axis
    return replace(axis, values=np.linspace(shore.min(), shore.max(), len(axis)))


def _of_regions(fit: Fit, grid: Grid, polys: Any) -> tuple[Grid, Map | None]:
    axis = grid.axes[0]
    own = [drawn for each, drawn in fields(fit) if axis.name in (each.label, *column_names(each.expr))]
    given = next((each for each in own if each is not None), None)
    if not axis.discrete or (polys is None and given is None):
        return grid, None
    labels = [label_of(each) for each in axis.items()]
    try:
        shapes = outlines(given if polys is None else plain(polys), axis.name)
    except BattenError as error:
        raise BattenError(f"`polys` {str(error).rstrip('.')}.") from None
    shapes = dict(zip(as_levels(list(shapes), labels), shapes.values(), strict=True))
    if absent := [each for each in labels if each not in shapes]:
        raise BattenError(
            f"`polys` has no outline for {listing(absent, 5)} of `{axis.name}`. Add each region."
        )
    regions = [_path(shapes[each]) for each in labels]
    points = np.concatenate([each.vertices for each in regions])
    return grid, Map(points.min(axis=0), points.max(axis=0), regions=regions)


def _path(loops: Rings) -> Path:
    """Matplotlib leaves a hole only where a loop runs against the one around it."""
    paths = [Path(each, closed=True) for each in loops]
    turned = []
    for loop, path in zip(loops, paths, strict=True):
        probes = loop[:: max(len(loop) // 5, 1)]
        depth = sum(other is not path and other.contains_points(probes).mean() > 0.5 for other in paths)
        x, y = (loop - loop[0]).T
        clockwise = x[:-1] @ y[1:] < x[1:] @ y[:-1]
        turned.append(path if clockwise == depth % 2 else Path(loop[::-1], closed=True))
    return Path.make_compound_path(*turned)


def paint(
    ax: Axes,
    grid: Grid,
    where: Map | None,
    values: Any,
    levels: Array,
    cmap: Colormap,
    extend: str = "neither",
) -> ScalarMappable:
    """One slice's masked values: as contours, cut to any shore, or as a choropleth."""
    filled: Any
    if where is not None and where.regions is not None:
        edges = float(np.interp(np.log10(len(where.regions)), [1.5, 3, 3.7], [0.6, 0.2, 0.0]))
        filled = PathCollection(
            where.regions,
            array=values,
            cmap=cmap.with_extremes(bad=style.tone(style.GRID)),
            norm=BoundaryNorm(levels, cmap.N),
            edgecolors=style.MUTED,
            linewidths=edges,
            antialiaseds=edges > 0,
        )
        ax.add_collection(filled, autolim=False)
        ax.set_axis_off()
    else:
        before = len(ax.collections)
        filled = marks.contours(ax, grid.axes[0], grid.axes[1], values, levels, cmap, extend)
        if where is not None and where.shore is not None:
            outline = ax.add_patch(
                PathPatch(where.shore, fill=False, edgecolor=style.tone(style.INK), linewidth=0.9)
            )
            for each in ax.collections[before:]:
                each.set_clip_path(outline)
    if where is not None:
        _frame(ax, where)
    return filled


def _frame(ax: Axes, where: Map) -> None:
    """True shapes, and no more ticks than there is then room for."""
    margin = 0.015 * (where.high - where.low) * (where.shore is not None or where.regions is not None)
    (left, bottom), (right, top) = where.low - margin, where.high + margin
    ax.set(xlim=(left, right), ylim=(bottom, top))
    width = min(0.8 * panels.inches(ax), ax.bbox.height / ax.figure.dpi / where.tallness)
    panels.hold_aspect(ax, where.aspect)
    digits = len(f"{max(abs(left), abs(right)):.0f}") + max(0, 2 - math.floor(math.log10(right - left)))
    ax.locator_params(
        "x", nbins=int(np.clip(width / (0.1 * digits + 0.2), 1, 7)), min_n_ticks=1 + (width > 1.2)
    )
    ax.locator_params("y", nbins=int(np.clip(width * where.tallness / 0.4, 1, 7)), min_n_ticks=1)
    ax.xaxis.set_major_formatter(style.InFull())


def fit_figure(figure: Figure, where: Map) -> None:
    """Size a figure of maps to their shape, so that no gaps open between them."""
    rows, columns = panels.shape(figure)
    side = 4.4 if rows * columns == 1 else 3.4
    width = float(np.clip(side / math.sqrt(where.tallness), 0.6 * side, 1.3 * side))
    height = float(np.clip(width * where.tallness, 1.4, 1.4 * side))
    across, up = (1.1, 0.6) if where.regions else (1.7, 1.0)
    figure.set_layout_engine("compressed", w_pad=0.08)
    panels.resize(figure, columns * (width + across), rows * (height + up))
