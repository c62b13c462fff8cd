"""Survival curves, and the residuals behind the test of proportional hazards."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batten.arrays import Array
from batten.errors import BattenError
from batten.fitting.cox import CoxFit
from batten.fitting.fit import Fit
from batten.fitting.scoring import DEFAULT_RULES
from batten.inference.printing import p_value
from batten.inference.survival.curves import survival_table
from batten.inference.survival.proportional_hazards import ScaledResiduals
from batten.plots import panels, style, wording

MOST_CURVES = 28
MOST_BANDS = 4
"""More bands than this hide one another, and are left out."""


def plot_survival(fit: Fit, table: pd.DataFrame, ax: Any = None, managed: bool = True) -> Figure:
    """A curve for each value of any column before `time fit se lower upper`."""
    grouped = table.shape[1] > 5
    keys = table.iloc[:, 0] if grouped else np.zeros(len(table))
    curves = [(key, rows.iloc[:, -5:]) for key, rows in table.groupby(np.asarray(keys), sort=False)]
    if len(curves) > MOST_CURVES:
        raise BattenError(
            f"The figure would have {len(curves):,} curves, and the limit is {MOST_CURVES}. Pass fewer rows, "
            "or use average=True."
        )
    figure, (ax,) = panels.canvas(1, ax, managed=managed)
    lines = []
    for index, (_, rows) in enumerate(curves):
        time, *values = rows.sort_values("time")[["time", "fit", "lower", "upper"]].to_numpy().T
        if fit.family.has_baseline:
            time, values = time.repeat(2)[1:], [each.repeat(2)[:-1] for each in values]
        lines.append(
            style.curve(ax, time, *values[: 3 if len(curves) <= MOST_BANDS else 1], **style.series(index))
        )
    ax.set_ylim(0.0, 1.02)
    style.label(ax, wording.outcome(fit), "Probability of survival")
    if len(curves) > 1:
        style.legend(ax, lines, [wording.value_text(key) for key, _ in curves], table.columns[0])
    return figure


def plot_average(fit: Fit) -> Figure:
    """For a report."""
    return plot_survival(
        fit,
        survival_table(fit, None, None, True, None, 0.95, False, None, None, DEFAULT_RULES),
        managed=False,
    )


def plot_proportional_hazards(
    fit: CoxFit, tests: pd.DataFrame, ax: Any = None, managed: bool = True
) -> Figure:
    """Each coefficient against time. Under proportional hazards the curve follows the dashed estimate."""
    residuals, time = ScaledResiduals.of(fit), wording.outcome(fit)
    if not residuals.estimates:
        raise BattenError("The model has no term whose effect could change with time.")
    names = list(residuals.estimates)[: panels.MOST_PANELS]
    figure, axes = panels.canvas(len(names), ax, managed=managed)
    for own, name in zip(axes, names, strict=True):
        trend, term = residuals.trend(name), residuals.terms[name]
        style.scatter(own, residuals.g, residuals.table[name])
        style.curve(own, trend.g, trend.fit, trend.lower, trend.upper)
        style.reference(own, residuals.estimates[name])
        _time_ticks(own, residuals.g, residuals.table.index.to_numpy())
        what = "Multiple of the curve" if name in residuals.smooths else "Coefficient"
        p = p_value(tests["p_value"][term])
        style.label(own, time, what, f"{name} (p {p if p.startswith('<') else f'= {p}'})")
    return figure


def _time_ticks(ax: Axes, g: Array, times: Array) -> None:
    """Round times, placed where the time scale puts them."""
    marks = np.interp(np.linspace(g[0], g[-1], 11)[1::2], g, times)
    rounded = np.unique([float(f"{each:.2g}") for each in marks])
    marks = rounded if len(rounded) == len(marks) else np.unique(marks)
    ax.set_xticks(np.interp(marks, times, g), [f"{each:g}" for each in marks])
