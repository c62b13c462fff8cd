"""The one look of every figure: quiet axes, a colour-blind-safe palette, labels that stay text.

Everything is set on the artists themselves, so the user's rcParams are never touched.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

# Okabe and Ito's colours, darkest first, without the yellow that vanishes on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
INK, MUTED, POINTS, GRID = "#262626", "#6B6B6B", "#7A7A7A", "#ECECEC"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
DENSITY = LinearSegmentedColormap.from_list("batten_density", ["#EBEBEB", "#949494"])
LABEL_SIZE, TICK_SIZE = 10, 9
MOST_POINTS = 10_000
_RUG_POSITIONS = 1000


def colour(index: int) -> str:
    """The colour of the `index`-th series."""
    return PALETTE[index % len(PALETTE)]


def series(index: int) -> dict[str, Any]:
    """Colour and dashes of the `index`-th series; the dashes change each time the colours run out."""
    return {"color": colour(index), "linestyle": DASHES[index // len(PALETTE) % len(DASHES)]}


class _ShownOnce(Figure):
    """A notebook draws a cell's value and then every open figure, so this one closes when it is drawn."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        from matplotlib import pyplot

        if "inline" in pyplot.get_backend():
            pyplot.close(self)
        return {}


def panels(count: int, columns: int | None = None, *, managed: bool = True) -> tuple[Figure, list[Axes]]:
    """A new figure with `count` styled panels.

    pyplot shows a managed figure. An unmanaged one is only for saving, and is safe on any thread.
    """
    columns = columns or (2 if count == 4 else min(count, 3 if count <= 12 else 4))
    rows = -(-count // columns)
    size = (6.0, 4.0) if count == 1 else (3.7 * columns, 3.0 * rows)
    if managed:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=size, layout="constrained", FigureClass=_ShownOnce)
    else:
        figure = Figure(figsize=size, layout="constrained")
    return figure, [restyle(figure.add_subplot(rows, columns, i + 1)) for i in range(count)]


def panel(ax: Axes | None = None) -> tuple[Figure, Axes]:
    """The user's `ax`, left in their own style, and its figure; or a new figure with one panel."""
    if ax is not None:
        return ax.figure.figure, ax
    figure, axes = panels(1)
    return figure, axes[0]


def restyle(ax: Axes) -> Axes:
    """Give `ax` two thin spines and a faint grid."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set(color=MUTED, linewidth=0.7)
    ax.tick_params(color=MUTED, labelcolor=INK, labelsize=TICK_SIZE, length=3, width=0.7)
    ax.grid(color=GRID, linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def plain(text: object, width: int = 40, lines: int = 2) -> str:
    """`text` as Matplotlib will show it literally, wrapped to `width` and cut short after `lines`."""
    wrapped = textwrap.wrap("".join(c if c.isprintable() or c == "\xa0" else " " for c in str(text)), width)
    if len(wrapped) > lines:
        wrapped[lines - 1 :] = [wrapped[lines - 1][: width - 1] + "…"]
    return "\n".join(wrapped).replace("$", r"\$")


def label(ax: Axes, x: object = None, y: object = None, title: object = None) -> None:
    """Set whichever of the axis labels and the title are given."""
    font: dict[str, Any] = {"fontsize": LABEL_SIZE, "usetex": False, "parse_math": True}
    if x is not None:
        ax.set_xlabel(plain(x), **font)
    if y is not None:
        ax.set_ylabel(
            plain(y, max(int(13 * ax.figure.bbox.height / ax.figure.dpi * ax.get_position().height), 32)),
            **font,
        )
    if title is not None:
        ax.set_title(plain(title), loc="left", **font)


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
        entry.set(text=plain(text, 36), usetex=False, parse_math=True)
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


def rug(ax: Axes, x: ArrayLike, color: str = INK) -> None:
    """Ticks along the bottom where there is data; those too close to tell apart are drawn once."""
    values = np.asarray(x, dtype=float)
    values = values[np.isfinite(values)]
    if values.size > _RUG_POSITIONS:
        counts, edges = np.histogram(values, _RUG_POSITIONS)
        values = ((edges[:-1] + edges[1:]) / 2)[counts > 0]
    ax.vlines(values, 0, 0.025, transform=ax.get_xaxis_transform(), color=color, alpha=0.45, linewidth=0.6)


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


def date_axis(ax: Axes, vertical: bool = False) -> None:
    """Show the x axis, or the `vertical` one, whose numbers are days since 1970, as dates."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator, axis = AutoDateLocator(minticks=3, maxticks=7), ax.yaxis if vertical else ax.xaxis
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))
