"""The figure and its panels: making them, or taking the user's, and laying them out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from batten.arrays import Array
from batten.errors import BattenError
from batten.plots import style

MOST_PANELS = 60
_ONE_PANEL, _EACH_PANEL = (6.0, 4.0), (3.7, 3.0)
_NARROWEST = 2.4
"""The inches that one of several panels needs for its labels."""
# The inches that labels usually take to the left of a panel, below, to the right and above.
_MARGINS = (0.65, 0.5, 0.1, 0.3)


class _Sheet(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Lay out first. Given a layout engine, Matplotlib would draw the whole figure twice."""
        engine = self.get_layout_engine()
        if not isinstance(engine, TightLayoutEngine) or rcParams["figure.constrained_layout.use"]:
            return super().savefig(*arguments, **options)
        engine.execute(self)
        self.set_layout_engine(None)
        try:
            return super().savefig(*arguments, **options)
        finally:
            self.set_layout_engine(engine)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """A notebook draws a cell's value and then every open figure, so this one closes when it is drawn."""
        from matplotlib import pyplot

        if "inline" in pyplot.get_backend():
            pyplot.close(self)
        return {}


def canvas(
    count: int, ax: Any, remedy: str = "", managed: bool = True, columns: int | None = None
) -> tuple[Figure, list[Axes]]:
    """`count` panels: the user's `ax`, one Axes or several, left in their own style; or a new figure's.

    pyplot shows a managed figure. An unmanaged one is only for saving, and is safe on any thread.
    """
    check_count(count, remedy)
    if ax is None:
        return _new_figure(count, managed, columns or column_count(count))
    axes = list(np.ravel(ax))
    if not all(isinstance(each, Axes) for each in axes):
        raise BattenError("`ax` must be a Matplotlib Axes, or a list or array of them.")
    if len(axes) < count:
        raise BattenError(
            f"The figure has {count} panels, and `ax` has {len(axes)}. Pass more Axes. {remedy}"
        )
    return axes[0].figure.figure, axes[:count]


def check_count(count: int, remedy: str) -> None:
    if count > MOST_PANELS:
        raise BattenError(f"The figure would have {count:,} panels, and the limit is {MOST_PANELS}. {remedy}")


def column_count(count: int) -> int:
    return 2 if count == 4 else min(count, 3 if count <= 12 else 4)


def _new_figure(count: int, managed: bool, columns: int) -> tuple[Figure, list[Axes]]:
    rows = -(-count // columns)
    usual = _ONE_PANEL if count == 1 else _EACH_PANEL
    width, height = _size(usual[0] * columns, usual[1] * rows, rows, columns) / (columns, rows)
    # With no `rect`, the tight layout measures the labels once. The constrained one does so twice.
    options: dict[str, Any] = {
        "figsize": (width * columns, height * rows),
        "layout": TightLayoutEngine(pad=0.5, w_pad=1.2, h_pad=1.0, rect=None),  # type: ignore[arg-type]
    }
    if managed:
        from matplotlib import pyplot

        figure = pyplot.figure(FigureClass=_Sheet, **options)
    else:
        figure = _Sheet(**options)
    # Labels are wrapped and measured before the layout, so the panels start near their final size.
    left, bottom, right, top = np.minimum(
        style.text_scale() * np.divide(_MARGINS, (width, height, width, height)), 0.3
    )
    figure.subplots_adjust(
        left / columns,
        bottom / rows,
        1 - right / columns,
        1 - top / rows,
        wspace=1 / (1 - left - right) - 1,
        hspace=1 / (1 - bottom - top) - 1,
    )
    room = min(width / usual[0] / style.text_scale(), 1.0)
    ticks = max(round((8 if count == 1 else 6) * room), 4)
    return figure, [style.restyle(figure.add_subplot(rows, columns, i + 1), ticks) for i in range(count)]


def _size(width: float, height: float, rows: int, columns: int) -> Array:
    """These inches, unless the user has a `figure.figsize`. Several panels take its width, if they fit."""
    wide, high = style.setting("figure.figsize", (width, height))
    if rows * columns == 1:
        return np.array([wide, high])
    return np.array([width, height]) * max(wide, columns * _NARROWEST * style.text_scale()) / width


def resize(figure: Figure, width: float, height: float) -> None:
    """Give our own figure another size than the usual one."""
    figure.set_size_inches(*_size(width, height, *shape(figure)))


def shape(figure: Figure) -> tuple[int, int]:
    """The rows and columns of our own figure."""
    return figure.axes[0].get_gridspec().get_geometry()  # type: ignore[union-attr]


def inches(ax: Axes) -> float:
    """About how wide the panel will be once it is laid out, at the scale at which text has 10 points."""
    return ax.bbox.width / ax.figure.dpi / style.text_scale()


def hold_aspect(ax: Axes, aspect: float) -> None:
    """The tight layout cuts off the labels of a panel of fixed shape, so our own figure takes another."""
    ax.set_aspect(aspect)
    if isinstance(ax.figure, _Sheet) and isinstance(ax.figure.get_layout_engine(), TightLayoutEngine):
        ax.figure.set_layout_engine("constrained", w_pad=0.08)


def caption(figure: Figure, axes: Sequence[Axes], text: str, own: bool, headed: bool = False) -> None:
    """A quiet line above the panels. A figure that is not our `own` keeps its title.

    A single panel takes it as its heading, unless it is `headed` already.
    """
    look: dict[str, Any] = {"fontsize": style.small(), "color": style.tone(style.MUTED)}
    if text and len(axes) == 1 and not headed:
        style.title(axes[0], style.plain(text, max(int(14 * inches(axes[0])), 20), 3), **look)
    elif text and own:
        tight = isinstance(figure.get_layout_engine(), TightLayoutEngine)
        top = 1 - 0.06 / figure.get_figheight() if tight else None
        room = min(int(15 * figure.get_figwidth() / style.text_scale()), 100)
        figure.suptitle(style.plain(text, room, 3), x=0.01, y=top, ha="left", **look, **style.LITERAL)


def same_limits(axes: Sequence[Axes]) -> None:
    limits = np.array([each.get_ylim() for each in axes])
    for each in axes:
        each.set_ylim(limits.min(), limits.max())
