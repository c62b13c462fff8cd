"""The one look of every figure: quiet axes, a colour-blind-safe palette, labels that stay text.

Everything is set on the artists themselves, so the user's rcParams are never touched.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import ScalarFormatter
from numpy.typing import ArrayLike

# Okabe and Ito's colours, darkest first, without the yellow that vanishes on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
INK, MUTED, POINTS, GRID = "#262626", "#6B6B6B", "#7A7A7A", "#ECECEC"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
UNCERTAINTY = LinearSegmentedColormap.from_list("batten_uncertainty", ["#E9E4F2", "#9E8FC7", "#3F1F70"])
DENSITY = LinearSegmentedColormap.from_list("batten_density", ["#EBEBEB", "#949494"])
LABEL_SIZE, TICK_SIZE = 10, 9
TICKS: dict[str, Any] = {"color": MUTED, "labelcolor": INK, "labelsize": TICK_SIZE, "width": 0.7}
LITERAL: dict[str, Any] = {"usetex": False, "parse_math": True}
"""Under these settings, and whatever the user's are, the text of `plain` is shown as it was written."""
MOST_POINTS = 10_000
_RUG_POSITIONS = 1000


def colour(index: int) -> str:
    """The colour of the `index`-th series."""
    return PALETTE[index % len(PALETTE)]


def series(index: int) -> dict[str, Any]:
    """Colour and dashes of the `index`-th series; the dashes change each time the colours run out."""
    return {"color": colour(index), "linestyle": DASHES[index // len(PALETTE) % len(DASHES)]}


class InFull(ScalarFormatter):
    """Tick labels that each carry their power of ten, which Matplotlib would put where the title is."""

    def __init__(self) -> None:
        super().__init__(useOffset=False, useMathText=False)

    def __call__(self, x: float, pos: int | None = None) -> str:
        text = super().__call__(x, pos)
        power = super().get_offset().removeprefix("1")
        return text + power if text.strip("0.") or not power else "0"

    def get_offset(self) -> str:
        return ""


def restyle(ax: Axes, ticks: int) -> Axes:
    """Give `ax` two thin spines, and a faint grid of up to `ticks` intervals each way."""
    ax.spines[["top", "right"]].set_visible(False)
    # The tick labels reach further than the spines, which are slow to measure.
    ax.spines[["left", "bottom"]].set(color=MUTED, linewidth=0.7, in_layout=False)
    ax.locator_params(nbins=ticks, steps=[1, 2, 5, 10])
    ax.yaxis.set_major_formatter(InFull())
    ax.tick_params(**TICKS, length=3, grid_color=GRID, grid_linewidth=0.6)
    ax.grid(True)
    ax.set_axisbelow(True)
    return ax


def plain(text: object, width: int = 40, lines: int = 2) -> str:
    """`text` as Matplotlib will show it literally, wrapped to `width` and cut short after `lines`."""
    wrapped = textwrap.wrap("".join(c if c.isprintable() or c == "\xa0" else " " for c in str(text)), width)
    if len(wrapped) > lines:
        wrapped[lines - 1 :] = [wrapped[lines - 1][: width - 1] + "…"]
    return "\n".join(wrapped).replace("$", r"\$")


def label(ax: Axes, x: object = None, y: object = None, heading: object = None) -> None:
    """Set whichever of the axis labels and the heading are given."""
    if x is not None:
        ax.set_xlabel(plain(x), fontsize=LABEL_SIZE, **LITERAL)
    if y is not None:
        room = max(int(13 * ax.bbox.height / ax.figure.dpi), 32)
        ax.set_ylabel(plain(y, room), fontsize=LABEL_SIZE, **LITERAL)
    if heading is not None:
        title(ax, plain(heading))


def title(ax: Axes, text: str, **look: Any) -> None:
    """Text from `plain`, above the panel."""
    # With no height given, Matplotlib measures every tick label on each draw, to clear a power of ten.
    height = 1.0 if isinstance(ax.yaxis.get_major_formatter(), InFull) else None
    ax.set_title(text, **{"loc": "left", "y": height, "fontsize": LABEL_SIZE, **LITERAL, **look})


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[object], title: object = None) -> Legend:
    """A legend in the emptiest corner."""
    box = ax.legend(
        handles,
        [" "] * len(labels),
        title=None if title is None else plain(title, 28),
        loc="best",
        alignment="left",
        fontsize=TICK_SIZE,
        title_fontsize=TICK_SIZE,
        edgecolor="none",
        framealpha=0.8,
    )
    # Set afterwards, because Matplotlib drops an entry whose label starts with an underscore.
    for entry, text in zip(box.get_texts(), labels, strict=True):
        entry.set(text=plain(text, 36), **LITERAL)
    # Inside the panel it needs no room, and its corner is then sought only once.
    box.set_in_layout(False)
    return box


def curve(
    ax: Axes,
    x: ArrayLike,
    fit: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    **line: Any,
) -> Line2D:
    """A line, over a pale band of its colour if `lower` and `upper` are given."""
    (drawn,) = ax.plot(x, fit, **{"color": PALETTE[0], "linewidth": 1.8, "zorder": 3, **line})
    if lower is not None and upper is not None:
        ax.fill_between(x, lower, upper, color=drawn.get_color(), alpha=0.2, linewidth=0, zorder=2)
    return drawn


def reference(ax: Axes, y: float = 0.0) -> Line2D:
    """A quiet horizontal line to read the curves against."""
    return ax.axhline(y, color=MUTED, linewidth=0.7, linestyle=(0, (4, 3)), zorder=1)


def rug(ax: Axes, x: ArrayLike) -> None:
    """Ticks along the bottom where there is data; those too close to tell apart are drawn once."""
    values = np.asarray(x, dtype=float)
    values = values[np.isfinite(values)]
    if values.size > _RUG_POSITIONS:
        counts, edges = np.histogram(values, _RUG_POSITIONS)
        values = ((edges[:-1] + edges[1:]) / 2)[counts > 0]
    ticks = np.stack(np.broadcast_arrays(values[:, None], [0, 0.025]), axis=-1)
    look: dict[str, Any] = {"color": INK, "alpha": 0.45, "linewidth": 0.6}
    ax.add_collection(LineCollection(list(ticks), transform=ax.get_xaxis_transform(), **look), autolim=False)


def scatter(ax: Axes, x: ArrayLike, y: ArrayLike, color: str = POINTS) -> Artist:
    """The points, fainter as they grow many; above `MOST_POINTS`, their density in grey hexagons."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    if x.size > MOST_POINTS:
        look: dict[str, Any] = {"cmap": DENSITY, "norm": LogNorm(), "linewidths": 0.1, "zorder": 1}
        return ax.hexbin(
            x, y, gridsize=70, mincnt=1, xscale="log" if ax.get_xscale() == "log" else "linear", **look
        )
    crowding = np.log10(max(x.size, 1))
    size, alpha = np.interp(crowding, [2, 4], [16, 4]), np.interp(crowding, [2, 4], [0.65, 0.25])
    return ax.scatter(x, y, s=size, color=color, alpha=float(alpha), linewidths=0, zorder=1)


def colour_bar(ax: Axes, filled: ScalarMappable, name: str, format: Any = None) -> None:
    """A slim key to the colours, just right of the panel."""
    bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0.0, 0.04, 1.0)), format=format or InFull())
    bar.minorticks_off()
    bar.outline.set_visible(False)
    bar.ax.tick_params(**TICKS, length=2)
    label(bar.ax, y=name)


def date_axis(ax: Axes, vertical: bool = False) -> None:
    """Show the x axis, or the `vertical` one, whose numbers are days since 1970, as dates."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator, axis = AutoDateLocator(minticks=3, maxticks=7), ax.yaxis if vertical else ax.xaxis
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))
