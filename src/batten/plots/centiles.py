"""A centile chart: the response's fitted quantiles along one variable, over the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AutoMinorLocator

from batten.arrays import Array
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.inference.effects.centiles import centile_table
from batten.inference.effects.grids import Grid
from batten.inference.effects.observed import Observed
from batten.plots import marks, panels, style, wording

CHART = (7.0, 5.5)
"""The inches of a chart with one panel. Values are read off it, so it is larger than other figures."""
LINE_SPACING = 11 / 9
"""The least distance between the centiles' labels, as a multiple of their size."""


def plot_centiles(
    fit: Fit, grid: Grid, p: float | Sequence[float], observed: bool, same_scale: bool, ax: Any
) -> Figure:
    """See `Model.plot_quantiles`. The grid's axes after the first make the panels."""
    axis, titles = grid.axes[0], wording.combinations(grid.axes[1:], named=True)
    if axis.discrete:
        raise BattenError(
            f"A centile chart runs along a number, and `{axis.name}` has levels. Name it in `by`, or use "
            "`predict_quantiles`."
        )
    table = centile_table(fit, grid, p).iloc[:, len(grid.axes) :]
    rows = Observed.of(fit) if observed and fit.data is not None and fit.shows_response else None
    figure, axes = panels.canvas(len(titles), ax, "Choose some levels with `at`.")
    if ax is None:
        panels.resize(figure, *(CHART if len(axes) == 1 else figure.get_size_inches() * 1.3))
    for index, each in enumerate(axes):
        marks.place_axis(each, axis)
        if rows is not None:
            x = rows.column(axis).numbers
            own = (
                (rows.curves(grid.axes[1:]) == index) & (x >= axis.numbers.min()) & (x <= axis.numbers.max())
            )
            style.scatter(each, x[own], rows.responses(grid)[own], color=style.tone("#A0A0A0"))
        _centiles(
            each, axis.numbers, table.iloc[index * len(axis) : (index + 1) * len(axis)], fit.family.discrete
        )
        if fit.frame.classes:
            classes = fit.frame.response.levels or ()
            each.set_yticks(range(len(classes)), [style.plain(name, 16) for name in classes], **style.LITERAL)
        elif ax is None and style.has_own_frame():
            _fine_grid(each, axis.date)
        each.margins(x=0.0, y=0.04)
        style.label(each, y=wording.response_name(fit), heading=titles[index] if len(axes) > 1 else None)
    if same_scale:
        panels.same_limits(axes)
    for index, each in enumerate(axes):
        _name_centiles(each, table.iloc[index * len(axis) + int(axis.numbers.argmax())])
    panels.caption(figure, axes, wording.pattern(grid), ax is None)
    return figure


def _centiles(ax: Axes, x: Array, table: pd.DataFrame, steps: bool) -> None:
    """The median is heavy, the outermost pair is dashed, and the shading deepens towards the middle."""
    order, colour = np.argsort(x), style.colour(0)
    x, curves = x[order], table.to_numpy()[order].T
    for j in range(len(curves) // 2):
        look: dict[str, Any] = {
            "color": colour,
            "alpha": 0.07,
            "linewidth": 0,
            "step": "mid" if steps else None,
        }
        ax.fill_between(x, curves[j], curves[-1 - j], zorder=0.8, **look)
    for j, (p, y) in enumerate(zip(table.columns, curves, strict=True)):
        outer = len(curves) > 3 and j in (0, len(curves) - 1)
        width, dashes = 2.0 if p == 0.5 else 1.0, (0, (5, 2)) if outer else "-"
        style.curve(
            ax, x, y, linewidth=width, linestyle=dashes, drawstyle="steps-mid" if steps else "default"
        )


def _fine_grid(ax: Axes, dates: bool) -> None:
    for each in (ax.yaxis,) if dates else (ax.xaxis, ax.yaxis):
        each.set_minor_locator(AutoMinorLocator())
    ax.tick_params(which="minor", length=1.5, color=style.tone(style.MUTED), width=0.5)
    ax.grid(True, which="major", color=style.setting("grid.color", style.tone("#D9D9D9")))
    ax.grid(True, which="minor", color=style.tone("#F0F0F0"), linewidth=0.4)


def _name_centiles(ax: Axes, ends: pd.Series) -> None:
    """Each curve's name at its right end, moved apart from any that it would touch."""
    ends, (low, high) = ends[np.isfinite(ends)], ax.get_ylim()
    inches = LINE_SPACING * style.small() / 72
    gaps = np.arange(len(ends)) * inches * (high - low) * ax.figure.dpi / ax.bbox.height
    lowered = ends.to_numpy() - gaps
    heights = (np.maximum.accumulate(lowered) + np.minimum.accumulate(lowered[::-1])[::-1]) / 2 + gaps
    for p, height in zip(ends.index, heights, strict=True):
        ax.annotate(
            centile_name(p), (1.0, height), (4, 0), ax.get_yaxis_transform(), "offset points", va="center",
            color=style.colour(0), fontsize=style.small(), fontweight="bold" if p == 0.5 else "normal",
            annotation_clip=False, usetex=False,
        )  # fmt: skip


def centile_name(p: float) -> str:
    """Such as 3rd, 50th or 99.6th."""
    text = f"{100 * p:.6g}"
    return text + ("th" if text[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(text[-1], "th"))
