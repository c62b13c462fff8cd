"""What the figures of effects are made of: curves by group, rugs, contours and their axes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.contour import ContourSet
from matplotlib.legend import Legend
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from batten.arrays import Array, Index
from batten.fitting.fit import Fit
from batten.fitting.profile import PROBABILITIES
from batten.inference.effects.axes import Axis
from batten.plots import panels, style, wording

MOST_BANDS, MOST_NAMED = 6, 14
"""More curves than the first lose their bands, and more than the second their colours and legend."""
MOST_TICKS = 30
MOST_RUG_ROWS = 2000


def positions(axis: Axis) -> Array:
    return np.arange(len(axis), dtype=float) if axis.discrete else axis.numbers


def dodge(index: Any, count: int) -> Any:
    """How far to move the `index`-th of `count` series aside, so that their intervals do not overlap."""
    return (index - (count - 1) / 2) * min(0.18, 0.7 / count)


def series(
    ax: Axes, axis: Axis, table: pd.DataFrame, look: dict[str, Any], band: bool, shift: float
) -> Artist:
    """One curve with its band; over groups, points with intervals."""
    x = positions(axis)
    order = np.argsort(x, kind="stable")
    x, (fit, lower, upper) = x[order], table[["fit", "lower", "upper"]].to_numpy()[order].T
    if not axis.discrete and len(x) > 1:
        return style.curve(ax, x, fit, *((lower, upper) if band else ()), **look)
    crowded, x = len(x) > MOST_TICKS, x + shift * axis.discrete
    if band:
        ax.vlines(x, lower, upper, color=look["color"], linewidth=0.6 if crowded else 1.6, zorder=3)
    return ax.plot(
        x, fit, style.marker(look), color=look["color"], markersize=2.5 if crowded else 6, zorder=4
    )[0]


def curves(
    ax: Axes,
    axis: Axis,
    table: pd.DataFrame,
    by: tuple[Axis, ...],
    *,
    legend: bool = True,
    first: int = 0,
    width: float = style.LINE_WIDTH,
) -> None:
    """The table's curves along `axis`, one for each combination of `by`, from the `first` colour on."""
    size, count = len(axis), len(table) // len(axis)
    if count > MOST_NAMED:
        points = np.stack(
            np.broadcast_arrays(positions(axis), table["fit"].to_numpy().reshape(count, size)), -1
        )
        alpha = float(np.interp(np.log10(count), [1, 3], [0.6, 0.1]))
        ax.add_collection(LineCollection(list(points), color=style.colour(0), alpha=alpha, linewidth=0.9))
        ax.autoscale_view()
        return
    band = axis.discrete or count <= MOST_BANDS
    looks = [style.series(first + i) | {"linewidth": width} for i in range(count)]
    handles = [
        series(ax, axis, table.iloc[i * size : (i + 1) * size], look, band, dodge(i, count))
        for i, look in enumerate(looks)
    ]
    if legend and by:
        names, title = wording.combinations(by), ", ".join(each.name for each in by)
        box = style.legend(ax, handles, names, title)
        if axis.discrete or count > 3:
            outside(box)
            for entry, name in zip(box.get_texts(), names, strict=True):
                entry.set_text(style.plain(name, 16))


def outside(legend: Legend) -> None:
    """Move a legend to the right of its panel, where no corner is likely to be free."""
    legend.set_loc("upper left")
    legend.set_bbox_to_anchor((1.0, 1.0))
    legend.set_in_layout(True)


def place_axis(ax: Axes, axis: Axis, *, vertical: bool = False, log: bool = False) -> None:
    """Name an axis of the figure, and tick it with levels, dates or numbers."""
    style.label(ax, **{"y" if vertical else "x": axis.name})
    if axis.date and not axis.discrete:
        style.date_axis(ax, vertical)
    elif axis.discrete:
        _level_ticks(ax, axis)
    elif log:
        ax.set_xscale("log")
        _log_ticks(ax.xaxis, np.ptp(np.log10(axis.numbers)))


def ratio_axes(axes: list[Axes]) -> None:
    """Logarithmic vertical axes, on which a half and a double are as far from 1."""
    for each in axes:
        each.set_yscale("log")
    decades = np.ptp(np.log10([each.get_ylim() for each in axes]))
    for each in axes:
        _log_ticks(each.yaxis, decades)
        if decades <= 0.9:
            each.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        each.minorticks_off()


def _log_ticks(side: Any, decades: float) -> None:
    steps = (1.0,) if decades > 3 else (1.0, 2.0, 5.0) if decades > 0.9 else tuple(range(1, 10))
    side.set_major_locator(LogLocator(subs=steps))
    side.set_major_formatter(FuncFormatter(lambda value, _: wording.value_text(float(value))))
    side.set_minor_formatter(NullFormatter())


def _level_ticks(ax: Axes, axis: Axis) -> None:
    shown = np.arange(0, len(axis), 1 if len(axis) <= MOST_TICKS else -(-len(axis) // 12))
    names = wording.labels(axis.take(shown))
    width = panels.inches(ax)
    room = max(int(13.5 * width / len(shown)) - 1, 1)
    fits = all(len(each) <= 2 * room and max(map(len, each.split()), default=0) <= room for each in names)
    slant: dict[str, Any] = {} if fits else {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    if len(shown) > 4.5 * width and not fits:
        slant = {"rotation": 90, "fontsize": style.small("xtick.labelsize") * 7 / 9}
    texts = [style.plain(each, room, 3) if fits else style.plain(each, 22, 1) for each in names]
    ax.set_xticks(shown, texts, **style.LITERAL, **slant)
    ax.set_xlim(-0.6, len(axis) - 0.4)
    ax.grid(False, axis="x")


def points(ax: Axes, axis: Axis, x: Array, y: Array, curve: Index, count: int) -> None:
    """Rows beside `count` curves, in the colour of their own."""
    if axis.discrete:
        x = (
            axis.nearest(x)
            + dodge(curve, count)
            + np.random.default_rng(0).uniform(-0.2, 0.2, len(x)) / count**1.5
        )
    if not 1 < count <= MOST_NAMED or len(x) > style.MOST_POINTS:
        style.scatter(ax, x, y)
        return
    for index in range(count):
        style.scatter(ax, x[curve == index], y[curve == index], style.colour(index)).set_alpha(0.35)


def rug(ax: Axes, fit: Fit, axis: Axis, values: Array | None) -> None:
    """Ticks at the rows' values, or their density if they are many. With no rows, the model's histogram."""
    profile = fit.profile[axis.label or axis.name]
    low, high = axis.numbers.min(), axis.numbers.max()
    values = profile.values if values is None else values
    if values is None:
        edges = np.asarray(profile.edges)
        widths = np.diff(np.log(np.maximum(edges, low / 2)) if ax.get_xscale() == "log" else edges)
        _density(ax, edges.clip(low, high), np.asarray(profile.shares) / np.where(widths > 0, widths, np.inf))
        return
    shown = values[(values >= low) & (values <= high)]
    if len(shown) <= MOST_RUG_ROWS or profile.distinct is not None or ax.get_xscale() == "log":
        style.rug(ax, np.unique(shown) if len(shown) <= MOST_RUG_ROWS else _thinned(shown))
        return
    counts, edges = np.histogram(shown, 80, (low, high))
    _density(ax, edges, counts)


def _density(ax: Axes, edges: Array, heights: Any) -> None:
    heights = np.append(heights, 0) * 0.07 / (heights.max() or 1.0)
    look: dict[str, Any] = {"color": style.tone(style.INK), "alpha": 0.25, "linewidth": 0, "step": "post"}
    ax.fill_between(edges, 0, heights, transform=ax.get_xaxis_transform(), **look)


def _thinned(values: Array) -> Array:
    return np.unique(np.quantile(values, PROBABILITIES, method="nearest"))


def contours(
    ax: Axes, x: Axis, y: Axis, z: Any, levels: Array, cmap: Any, extend: str = "neither"
) -> ContourSet:
    """Filled contours of `z`, which may be masked, with fine lines between the colours."""
    filled = ax.contourf(x.numbers, y.numbers, z, levels, cmap=cmap, extend=extend, zorder=0.6)
    ax.contour(x.numbers, y.numbers, z, levels, colors=style.INK, linewidths=0.3, linestyles="-", alpha=0.35)
    ax.grid(False)
    place_axis(ax, x)
    place_axis(ax, y, vertical=True)
    return filled
