"""Relativities, lift, and actual against expected, each over bars of the exposure."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from batten.arrays import Array
from batten.data import Factor
from batten.errors import BattenError, unknown
from batten.fitting.fit import Fit
from batten.inference.business.experience import COLUMNS, mean_view
from batten.inference.business.exposure import has_exposure
from batten.inference.business.rating import Cells, Rates
from batten.inference.business.wording import cell_labels
from batten.inference.effects.axes import Axis
from batten.plots import marks, panels, style, wording

BAR_HEIGHT = 0.3
"""The share of a panel's height that its tallest bar takes."""


def _axis(name: str, labels: Iterable[object]) -> Axis:
    levels = tuple(map(str, labels))
    return Axis(name, Factor(np.arange(len(levels)), levels), discrete=True)


def _exposure_bars(ax: Axes, exposure: Array) -> None:
    """Along the foot of the panel, on a scale of their own at its right. The curves move up to make room."""
    low, high = ax.get_ylim()
    if not (most := exposure.max()) > 0:
        return
    foot = low - (high - low) * BAR_HEIGHT / (1 - BAR_HEIGHT)
    ax.set_yticks([each for each in ax.get_yticks() if low <= each <= high])
    edges = (np.arange(len(exposure))[:, None] + [-0.42, 0.42]).ravel()
    heights = np.column_stack([exposure, 0 * exposure]).ravel()[:-1] * (0.9 * BAR_HEIGHT / most)
    look: dict[str, Any] = {"color": style.tone("#D9D9D9"), "linewidth": 0, "zorder": 1}
    ax.fill_between(edges, np.append(heights, 0), step="post", transform=ax.get_xaxis_transform(), **look)
    ax.set_ylim(foot, high)
    unit = (high - foot) * 0.9 * BAR_HEIGHT / most
    there_and_back: Any = (lambda y: (y - foot) / unit, lambda e: foot + e * unit)
    scale = ax.secondary_yaxis("right", functions=there_and_back)
    scale.set_yticks([each for each in MaxNLocator(2).tick_values(0, most) if 0 < each <= most])
    scale.yaxis.set_major_formatter(EngFormatter(sep=""))
    scale.spines["right"].set_visible(False)
    muted = style.tone(style.MUTED)
    scale.tick_params(length=0, labelsize=style.small(), labelcolor=muted)
    scale.set_ylabel("exposure", loc="bottom", color=muted, fontsize=style.small())


def plot_rates(rates: Rates, tables: str | Iterable[str] | None, ax: Any, managed: bool = True) -> Figure:
    places = {cells.name: j for j, cells in enumerate(rates.cells)}
    names = list(places) if tables is None else [tables] if isinstance(tables, str) else list(tables)
    for name in names:
        if name not in places:
            raise unknown("table", name, places)
    if not names:
        raise BattenError("There is no table of relativities to draw.")
    figure, axes = panels.canvas(len(names), ax, "Name some of the tables.", managed)
    for panel, name in zip(axes, names, strict=True):
        cells, columns = rates.cells[places[name]], rates.columns[places[name]]
        along, by, order = _layout(cells)
        table = pd.DataFrame(columns).iloc[order].rename(columns={"relativity": "fit"})
        marks.curves(panel, along, _bounded(table), by)
        if len(by) < len(cells.factors) and any(e.name == along.name and e.bands for e in cells.factors):
            _join(panel, table["fit"].to_numpy().reshape(-1, len(along)))
        style.reference(panel, 1.0)
        marks.place_axis(panel, along)
        style.label(panel, y="Relativity" if rates.link.name == "log" else "Odds ratio", heading=name)
        panel.set_xlabel("" if not by else panel.get_xlabel())
        if "exposure" in table:
            _exposure_bars(panel, table["exposure"].to_numpy().reshape(-1, len(along)).sum(axis=0))
    return figure


def _layout(cells: Cells) -> tuple[Axis, tuple[Axis, ...], Any]:
    """The longest factor runs along the panel, and the others tell curves apart. The cells in that order."""
    if len(cells) < math.prod(cells.shape):
        return _axis(cells.name, cell_labels(cells)), (), np.arange(len(cells))
    places = sorted(range(len(cells.factors)), key=lambda j: (not cells.factors[j].bands, -cells.shape[j]))
    along, *by = (_axis(cells.factors[j].name, cells.factors[j].labels) for j in places)
    return along, tuple(by), np.lexsort([cells.classes[j] for j in places])


def _bounded(table: pd.DataFrame) -> pd.DataFrame:
    """A class with no claims has limits without end, which must not flatten the others."""
    return table.assign(upper=table["upper"].clip(upper=3 * table["fit"].max()))


def _join(ax: Axes, curves: Array) -> None:
    """Thin lines between the points of successive bands."""
    for j, values in enumerate(curves if len(curves) <= marks.MOST_NAMED else ()):
        x = np.arange(len(values)) + marks.dodge(j, len(curves))
        style.curve(ax, x, values, linewidth=0.9, **style.series(j))


def rate_name(fit: Fit, exposure: object, parameter: object = None) -> str:
    """What the actual and the expected rates are."""
    view = mean_view(fit, parameter)
    if exposure is not None or has_exposure(fit):
        return f"{wording.outcome(view)} per unit of exposure"
    return f"{'Share with' if view.family.binomial else 'Mean'} {wording.outcome(view)}"


def _actual_and_expected(ax: Axes, along: Axis, table: pd.DataFrame, rate: str, legend: bool) -> None:
    x = marks.positions(along)
    expected = style.curve(ax, x, table["expected_rate"], marker="_", markersize=11, **style.series(1))
    actual = marks.series(ax, along, table.rename(columns={"actual_rate": "fit"}), style.series(0), True, 0)
    marks.place_axis(ax, along)
    style.label(ax, y=rate)
    _exposure_bars(ax, table["exposure"].to_numpy())
    if legend:
        style.legend(ax, [actual, expected], ["Actual", "Expected"])


def plot_lift(table: pd.DataFrame, rate: str, ax: Any, managed: bool = True) -> Figure:
    """The lift chart, and the Lorenz curve through the ends of its bins."""
    figure, (chart, lorenz) = panels.canvas(2, ax, managed=managed)
    _actual_and_expected(chart, _axis("Bin of predicted rate", table["bin"]), table, rate, True)
    style.label(chart, heading="Lift")
    shares = (table[["exposure", "actual"]].cumsum() / table[["exposure", "actual"]].sum()).to_numpy()
    style.curve(lorenz, [0, 1], [0, 1], color=style.tone(style.MUTED), linewidth=0.7, linestyle=(0, (4, 3)))
    style.curve(lorenz, *np.vstack([[0, 0], shares]).T)
    for axis in (lorenz.xaxis, lorenz.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    heading = f"Gini index {table.attrs['gini']:.3f}"
    style.label(lorenz, "Exposure, lowest predicted rate first", "Share of the actual total", heading)
    return figure


def plot_actual_expected(tables: Sequence[pd.DataFrame], rate: str, ax: Any, managed: bool = True) -> Figure:
    """A panel for each table, along its first column; or one for each combination of its further columns."""
    shown: list[tuple[str | None, pd.DataFrame]] = []
    for table in tables:
        if not (keys := [name for name in table if name not in COLUMNS]):
            raise BattenError("The figure needs a column to run along. Name one with `by=`.")
        if len(keys) == 1:
            shown.append((None, table))
            continue
        for labels, part in table.groupby(keys[1:], observed=True):
            heading = ", ".join(f"{name} = {label}" for name, label in zip(keys[1:], labels, strict=True))
            shown.append((heading, part))
    figure, axes = panels.canvas(len(shown), ax, "Use fewer columns or `bands`.", managed)
    for panel, (title, table) in zip(axes, shown, strict=True):
        along = _axis(table.columns[0], table.iloc[:, 0])
        _actual_and_expected(panel, along, table, rate, panel is axes[0])
        style.label(panel, heading=title)
    return figure
