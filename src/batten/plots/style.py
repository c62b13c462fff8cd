"""The look of every figure: quiet axes, a colour-blind-safe palette, labels that stay text.

Each part of it gives way to the user's rcParams, where those differ from Matplotlib's defaults. Everything is
set on the artists themselves, so the rcParams are never touched.
"""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from matplotlib import rcParams, rcParamsDefault
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, is_color_like, to_hex, to_rgb, to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import ScalarFormatter
from numpy.typing import ArrayLike

from batten.errors import BattenError

# Okabe and Ito's colours, darkest first, without the yellow that vanishes on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES, MARKERS = ("-", "--", "-.", ":"), "os^D"
INK, MUTED, POINTS, BARS, GRID = "#262626", "#6B6B6B", "#7A7A7A", "#B5B5B5", "#ECECEC"
"""Greys for white paper, which `tone` adapts. Over a colour map they are used as they are."""
DIVERGING = "RdBu_r"
UNCERTAINTY = LinearSegmentedColormap.from_list("batten_uncertainty", ["#E9E4F2", "#9E8FC7", "#3F1F70"])
LITERAL: dict[str, Any] = {"usetex": False, "parse_math": True}
"""Under these settings, and whatever the user's are, the text of `plain` is shown as it was written."""
LINE_WIDTH = 1.8
MOST_POINTS = 10_000
_RUG_POSITIONS = 1000
_FRAME = (
    *("axes.facecolor", "axes.edgecolor", "axes.linewidth", "axes.grid"),
    *(f"axes.spines.{side}" for side in ("left", "right", "top", "bottom")),
    *("xtick.top", "ytick.right"),
    *(f"{axis}tick.{part}" for axis in "xy" for part in ("color", "direction", "major.size", "major.width")),
)
"""A user who sets any of these gets Matplotlib's frame, since a style also means what it leaves unset."""

_chosen: ContextVar[list[str] | None] = ContextVar("colours", default=None)


def is_set(key: Any) -> bool:
    return bool(rcParams[key] != rcParamsDefault[key])


def setting(key: Any, ours: Any) -> Any:
    """The user's value of this rcParam, or ours if they have left it alone."""
    return rcParams[key] if is_set(key) else ours


def has_own_frame() -> bool:
    """Whether the spines, the ticks and the grid are ours to style."""
    return not any(map(is_set, _FRAME))


def paper() -> str:
    """The colour behind a panel."""
    layers = (to_rgba(rcParams["axes.facecolor"]), to_rgba(rcParams["figure.facecolor"]))
    return next((to_hex(each) for each in layers if each[3]), "#ffffff")


def tone(grey: str) -> str:
    """The colour that is as far from the user's text towards their paper as `grey` is from black to white."""
    text = np.array(to_rgb(rcParams["text.color"]))
    return to_hex(tuple(text + to_rgb(grey)[0] * (to_rgb(paper()) - text)))


def font_size(key: str | None = None, share: float = 1.0) -> float:
    """In points: the user's size for this kind of text, or else a share of `font.size`."""
    ours = share * rcParams["font.size"]
    return FontProperties(size=ours if key is None else setting(key, ours)).get_size_in_points()


def small(key: str | None = None) -> float:
    """The size of tick labels, legends and captions."""
    return font_size(key, 0.9)


def text_scale() -> float:
    """How many times more room text takes than at 10 points, for which our margins and widths are given."""
    return max(font_size("axes.labelsize"), small("xtick.labelsize") / 0.9) / 10


@contextmanager
def coloured(color: Any) -> Iterator[None]:
    """Within this, series take the user's `color=`: None, one colour or a list."""
    listed = [color] if is_color_like(color) or not np.iterable(color) else list(color)
    if color is not None and not (listed and all(map(is_color_like, listed))):
        raise BattenError(f"`color` must be a Matplotlib colour or a list of them, and is {color!r:.60}.")
    token = _chosen.set(None if color is None else [to_hex(each, keep_alpha=True) for each in listed])
    try:
        yield
    finally:
        _chosen.reset(token)


def _cycle() -> list[dict[str, Any]]:
    if (chosen := _chosen.get()) is not None:
        return [{"color": each} for each in chosen]
    if not is_set("axes.prop_cycle"):
        return [{"color": each} for each in PALETTE]
    own = [{"color": tone(INK), **each} for each in rcParams["axes.prop_cycle"]]
    return [each | {"color": to_hex(each["color"], keep_alpha=True)} for each in own]


def colour_count() -> int:
    return len(_cycle())


def colour(index: int) -> str:
    """The colour of the `index`-th series."""
    return series(index)["color"]


def series(index: int) -> dict[str, Any]:
    """Colour and dashes of the `index`-th series; the dashes change each time the colours run out."""
    cycle = _cycle()
    own, dashes = cycle[index % len(cycle)], DASHES[index // len(cycle) % len(DASHES)]
    return {"color": own["color"], "linestyle": own.get("linestyle", dashes)}


def marker(look: dict[str, Any]) -> str:
    """Points take a shape where lines would take dashes."""
    return dict(zip(DASHES, MARKERS, strict=True)).get(str(look["linestyle"]), MARKERS[0])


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
    # The tick labels reach further than the spines, which are slow to measure.
    ax.spines[["left", "bottom"]].set(in_layout=False)
    ax.locator_params(nbins=ticks, steps=[1, 2, 5, 10])
    ax.yaxis.set_major_formatter(InFull())
    _ticks(ax, 3)
    if has_own_frame():
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set(color=tone(MUTED), linewidth=0.7)
        ax.grid(True, color=setting("grid.color", tone(GRID)), linewidth=setting("grid.linewidth", 0.6))
    ax.set_axisbelow(setting("axes.axisbelow", True))
    return ax


def _ticks(ax: Axes, length: float) -> None:
    for name, axis in (("xtick", ax.xaxis), ("ytick", ax.yaxis)):
        axis.set_tick_params(labelsize=small(f"{name}.labelsize"))
        if has_own_frame():
            text = setting(f"{name}.labelcolor", tone(INK))
            axis.set_tick_params(color=tone(MUTED), labelcolor=text, width=0.7, length=length)


def plain(text: object, width: int = 40, lines: int = 2) -> str:
    """`text` as Matplotlib will show it literally, wrapped to `width` and cut short after `lines`."""
    wrapped = textwrap.wrap("".join(c if c.isprintable() or c == "\xa0" else " " for c in str(text)), width)
    if len(wrapped) > lines:
        wrapped[lines - 1 :] = [wrapped[lines - 1][: width - 1] + "…"]
    return "\n".join(wrapped).replace("$", r"\$")


def label(ax: Axes, x: object = None, y: object = None, heading: object = None) -> None:
    """Set whichever of the axis labels and the heading are given."""
    if x is not None:
        ax.set_xlabel(plain(x, _room(ax.bbox.width / ax.figure.dpi, 40)), **LITERAL)
    if y is not None:
        ax.set_ylabel(plain(y, _room(ax.bbox.height / ax.figure.dpi, 60), 3), **LITERAL)
    if heading is not None:
        title(ax, plain(heading, _room(ax.bbox.width / ax.figure.dpi, 70, "axes.titlesize")))


def _room(inches: float, most: int, key: str = "axes.labelsize") -> int:
    """The characters on a line of a label along a side of this length."""
    return int(np.clip(146 * inches / font_size(key), 16, most))


def title(ax: Axes, text: str, **look: Any) -> None:
    """Text from `plain`, above the panel."""
    # With no height given, Matplotlib measures every tick label on each draw, to clear a power of ten.
    height = setting("axes.titley", 1.0 if isinstance(ax.yaxis.get_major_formatter(), InFull) else None)
    place = {"loc": setting("axes.titlelocation", "left"), "y": height}
    ax.set_title(text, **{**place, "fontsize": font_size("axes.titlesize"), **LITERAL, **look})


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[object], title: object = None) -> Legend:
    """A legend, by default in the emptiest corner."""
    box = ax.legend(
        handles,
        [" "] * len(labels),
        title=None if title is None else plain(title, 28),
        alignment="left",
        fontsize=small("legend.fontsize"),
        title_fontsize=setting("legend.title_fontsize", small("legend.fontsize")),
        edgecolor=setting("legend.edgecolor", "none"),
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
    look = {"color": colour(0), "linewidth": LINE_WIDTH, "zorder": 3, **line}
    look["linewidth"] *= setting("lines.linewidth", LINE_WIDTH) / LINE_WIDTH
    (drawn,) = ax.plot(x, fit, **look)
    if lower is not None and upper is not None:
        ax.fill_between(x, lower, upper, color=drawn.get_color(), alpha=0.2, linewidth=0, zorder=2)
    return drawn


def reference(ax: Axes, y: float = 0.0) -> Line2D:
    """A quiet horizontal line to read the curves against."""
    return ax.axhline(y, color=tone(MUTED), linewidth=0.7, linestyle=(0, (4, 3)), zorder=1)


def rug(ax: Axes, x: ArrayLike) -> None:
    """Ticks along the bottom where there is data; those too close to tell apart are drawn once."""
    values = np.asarray(x, dtype=float)
    values = values[np.isfinite(values)]
    if values.size > _RUG_POSITIONS:
        counts, edges = np.histogram(values, _RUG_POSITIONS)
        values = ((edges[:-1] + edges[1:]) / 2)[counts > 0]
    ticks = np.stack(np.broadcast_arrays(values[:, None], [0, 0.025]), axis=-1)
    look: dict[str, Any] = {"color": tone(INK), "alpha": 0.45, "linewidth": 0.6}
    ax.add_collection(LineCollection(list(ticks), transform=ax.get_xaxis_transform(), **look), autolim=False)


def scatter(ax: Axes, x: ArrayLike, y: ArrayLike, color: str | None = None) -> Artist:
    """The points, fainter as they grow many; above `MOST_POINTS`, their density in grey hexagons."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    if x.size > MOST_POINTS:
        greys = LinearSegmentedColormap.from_list("batten_density", [tone("#EBEBEB"), tone("#949494")])
        look: dict[str, Any] = {"cmap": greys, "norm": LogNorm(), "linewidths": 0.1, "zorder": 1}
        return ax.hexbin(
            x, y, gridsize=70, mincnt=1, xscale="log" if ax.get_xscale() == "log" else "linear", **look
        )
    crowding = np.log10(max(x.size, 1))
    size, alpha = np.interp(crowding, [2, 4], [16, 4]), np.interp(crowding, [2, 4], [0.65, 0.25])
    return ax.scatter(x, y, s=size, color=color or tone(POINTS), alpha=float(alpha), linewidths=0, zorder=1)


def colour_bar(ax: Axes, filled: ScalarMappable, name: str, format: Any = None) -> None:
    """A slim key to the colours, just right of the panel."""
    bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0.0, 0.04, 1.0)), format=format or InFull())
    bar.minorticks_off()
    bar.outline.set_visible(False)
    _ticks(bar.ax, 2)
    label(bar.ax, y=name)


def date_axis(ax: Axes, vertical: bool = False) -> None:
    """Show the x axis, or the `vertical` one, whose numbers are days since 1970, as dates."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator, axis = AutoDateLocator(minticks=3, maxticks=7), ax.yaxis if vertical else ax.xaxis
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))
