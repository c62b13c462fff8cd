"""The three views of a distributed lag: the cumulative curve, lag curves at some values, and the surface."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from batten.design.design import Span
from batten.fitting.fit import Fit
from batten.inference.effects import axes as columns
from batten.inference.effects.bands import Band
from batten.inference.effects.lags import lag_grid, lag_spans, lag_table
from batten.plots import marks, panels, style, wording

POINTS = 80
EXTREMES = (0.01, 0.99)
"""The quantiles at which lag curves are drawn, unless the user chooses values."""


def plot_lags(fit: Fit, term: str | None, at: Any, reference: Any, type: str, band: Band, ax: Any) -> Figure:
    """See `Model.plot_lags`."""
    spans = lag_spans(fit, term)
    if at is None:
        values = lag_grid(fit, spans[0], None, 2).axes[1]
        digits = 1 - int(np.floor(np.log10(np.ptp(values.numbers))))
        extremes = np.round(columns.quantiles(fit, values.name, EXTREMES), digits)
        at = replace(values, values=np.unique(extremes)).items()
    # The tables come first, so that a refusal leaves no empty figure open.
    lag_table(fit, lag_grid(fit, spans[0], at, None), reference, False, type, band)
    figure, axes = panels.canvas(3 * len(spans), ax, "Use `lag_effect` for the tables.")
    for index, span in enumerate(spans):
        _draw(axes[3 * index : 3 * index + 3], fit, span, at, reference, type, band)
    return figure


def _draw(axes: list[Axes], fit: Fit, span: Span, at: Any, reference: Any, type: str, band: Band) -> None:
    whole, chosen = lag_grid(fit, span, None, POINTS), lag_grid(fit, span, at, None)
    lags, values, *level = whole.axes
    group = f", {wording.combinations(tuple(level), named=True)[0]}" if level else ""
    # The last of each value's running sums is its total, and a band of those runs along the values.
    totals = replace(whole, along=2) if band.simultaneous else whole
    total = lag_table(fit, totals, reference, True, type, band).iloc[len(lags) - 1 :: len(lags)]
    kind = "Ratio to" if type == "ratio" else "Effect against"
    scale = f"{kind} {values.name} = {wording.value_text(total.attrs['reference'])}"
    neutral = float(type == "ratio")

    first, second, third = axes
    marks.place_axis(first, values)
    marks.rug(first, fit, values, None)
    marks.curves(first, values, total, ())
    marks.place_axis(second, lags)
    marks.curves(second, lags, lag_table(fit, chosen, reference, False, type, band), chosen.axes[1:2])
    for each, heading in ((first, "Over all lags"), (second, "At each lag")):
        style.reference(each, neutral)
        style.label(each, y=scale, heading=heading + group)

    table = lag_table(fit, whole, reference, False, "link", Band())
    surface = table["fit"].to_numpy().reshape(-1, len(lags)).T
    reach = float(np.abs(surface).max()) or 1.0
    ticks = np.asarray(MaxNLocator(20, symmetric=True).tick_values(-reach, reach))
    # No effect is the middle of a colour, so that the faintest ripples draw no contours.
    levels = np.append(ticks, 2 * ticks[-1] - ticks[-2]) - (ticks[1] - ticks[0]) / 2
    filled = marks.contours(third, values, lags, surface, levels, style.DIVERGING)
    style.colour_bar(third, filled, scale, (lambda value, _: f"{np.exp(value):.3g}") if neutral else None)
    if filled.colorbar is not None:
        filled.colorbar.set_ticks(ticks[len(ticks) // 2 % 2 :: 2].tolist())
    style.label(third, heading=f"By {values.name} and lag{group}")
    if not (lags.numbers % 1).any():
        for axis in (second.xaxis, third.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
