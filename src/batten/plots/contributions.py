"""Bars for the terms' importance, and a waterfall from the baseline to one row's prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batten.arrays import Array
from batten.fitting.fit import Fit
from batten.fitting.predict import OFFSET
from batten.inference.arguments import whole_number
from batten.inference.contributions import CARRIED, is_multinomial
from batten.plots import panels, style, wording

BAR = 0.62
"""A bar's share of its line."""


def plot_importance(
    fit: Fit, table: pd.DataFrame, parameter: object, most: int, color: Any, ax: Any
) -> Figure:
    """See `Model.plot_importance`."""
    shown = table[: whole_number(most, "most", 1)]
    figure, axes = _canvas(list(shown.index), ax)
    with style.coloured(color):
        axes.barh(np.arange(len(shown)), shown["importance"], BAR, color=style.colour(0))
    _annotate(axes, shown["importance"].to_numpy(), [f"{each:.0%}" for each in shown["share"]])
    axes.set_xlim(0, 1.12 * np.max(shown["importance"].to_numpy(), initial=0) or 1)
    every = parameter is None and is_multinomial(fit)
    scale = "log odds between two classes" if every else wording.scale_name(fit.predictor(parameter), "link")
    style.label(axes, x=f"Mean absolute contribution to {scale}")
    rest = f"The first {len(shown)} of {len(table)}, with" if len(shown) < len(table) else "With"
    _caption(axes, f"{rest} each one's share of the total")
    return figure


def plot_contributions(
    fit: Fit, table: pd.DataFrame, parameter: object, most: int, color: Any, ax: Any
) -> Figure:
    """See `Model.plot_contributions`."""
    terms, given = (
        table[1:].drop([OFFSET, CARRIED], errors="ignore"),
        table[table.index.isin([OFFSET, CARRIED])],
    )
    shown, rest = terms[: whole_number(most, "most", 1)], terms[most:]
    if len(rest):
        shown = pd.concat(
            [
                shown,
                pd.DataFrame(
                    {"value": "", "contribution": rest["contribution"].sum()}, [f"{len(rest)} more"]
                ),
            ]
        )
    shown = pd.concat([shown, given])
    names = [_name(str(name), value) for name, value in shown["value"].items()]
    figure, axes = _canvas(["Baseline", *names, "Prediction"], ax)

    steps = shown["contribution"].to_numpy()
    totals, lines = np.cumsum([table["total"].iloc[0], *steps]), np.arange(len(steps) + 2)
    with style.coloured(color):
        colours = [style.colour(int(each > 0)) for each in steps]
    axes.use_sticky_edges = False
    axes.barh(lines[1:-1], steps, BAR, totals[:-1], color=colours, zorder=2)
    axes.vlines(totals, lines[:-1], lines[1:], color=style.tone(style.MUTED), linewidth=0.7, zorder=1)
    axes.plot(totals[[0, -1]], lines[[0, -1]], "o", color=style.tone(style.INK), markersize=5)
    ends = np.array([totals[0], *np.maximum(totals[:-1], totals[1:]), totals[-1]])
    changes = [("+" if each >= 0 else "") + _number(float(f"{each:.3g}")) for each in steps]
    _annotate(axes, ends, [_number(totals[0]), *changes, _number(totals[-1])])
    width = float(np.ptp(totals)) or 1.0
    axes.set_xlim(totals.min() - 0.05 * width, totals.max() + 0.22 * width)

    if classes := table.attrs.get("classes"):
        link = "log odds of {} against {}".format(*classes)
        response = "Probability of {0}, given {0} or {1}".format(*classes)
    else:
        link, response = (wording.scale_name(fit.predictor(parameter), each) for each in ("link", "response"))
    style.label(axes, x=link)
    first, last = map(_number, table["prediction"].iloc[[0, -1]])
    _caption(axes, f"{response}: from {first} to {last}")
    return figure


def _number(value: float) -> str:
    return wording.value_text(float(value)).replace("-", "−")


def _name(term: str, value: str) -> str:
    """A line's label. The values say it all where the term is only their columns."""
    bare = " × ".join(each.partition(" = ")[0] for each in value.split(", "))
    return value if bare == term else f"{term}: {value}" if value else term


def _canvas(names: Sequence[str], ax: Any) -> tuple[Figure, Axes]:
    """A panel with a named line for each bar, from the top down."""
    figure, (axes,) = panels.canvas(1, ax)
    labels = [style.plain(each, 34, 2) for each in names]
    if ax is None:
        line = 0.38 if any("\n" in each for each in labels) else 0.3
        figure.set_figheight(style.text_scale() * (1.2 + line * max(len(names), 3)))
        axes.grid(False, axis="y")
        axes.tick_params(axis="y", length=0)
        axes.locator_params(axis="x", nbins=5)
    axes.set_yticks(np.arange(len(names)), labels, **style.LITERAL)
    axes.set_ylim(len(names) - 0.4, -0.6)
    return figure, axes


def _caption(axes: Axes, text: str) -> None:
    """Wrapped narrowly, since long names can take half of the figure's width."""
    style.title(axes, style.plain(text, 48, 3), fontsize=style.small(), color=style.tone(style.MUTED))


def _annotate(axes: Axes, ends: Array, texts: Sequence[str]) -> None:
    look: dict[str, Any] = {"va": "center", "fontsize": style.small(), "color": style.tone(style.MUTED)}
    for line, (end, text) in enumerate(zip(ends, texts, strict=True)):
        axes.annotate(text, (end, line), (5, 0), textcoords="offset points", **look, **style.LITERAL)
