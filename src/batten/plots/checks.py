"""Panels of residuals, worm plots and rootograms."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from batten.families import Distribution
from batten.families.lifetimes import Lifetimes
from batten.fitting.cox import CoxFit
from batten.inference.diagnostics.checks import Diagnosis
from batten.plots import panels, style, wording


def plot_check(check: Diagnosis, ax: Any = None, managed: bool = True) -> Figure:
    if isinstance(check.fit, CoxFit):
        from batten.plots.survival import plot_proportional_hazards

        return plot_proportional_hazards(check.fit, check.proportional_hazards, ax, managed)
    sample, fit = check.sample, check.fit
    figure, axes = panels.canvas(4, ax, managed=managed)
    name = f"{sample.type.capitalize()} residual"
    joint = isinstance(fit.family, Distribution)
    if joint:
        _worm(axes[0], check.worm(), "Worm plot, with a 95% envelope")
    else:
        _qq(axes[0], check, name)
    _against_predictor(axes[1], check, name)
    if joint and sample.has_rootogram:
        _rootogram(axes[2], check, check.rootogram)
    elif check.serial.along_time is None or check.autocorrelation.empty:
        _histogram(axes[2], check, name)
    else:
        _correlogram(axes[2], check)
    (_calibration if sample.coarse else _against_fitted)(axes[3], check)
    if len(sample.eta) < round(fit.total):
        panels.caption(figure, axes, f"A sample of {len(sample.eta):,} of {fit.total:,.0f} rows", ax is None)
    return figure


def plot_worms(check: Diagnosis, by: str | None, ax: Any) -> Figure:
    table = check.worm(by)
    groups = list(table.groupby("group", sort=False)) if by else [("Worm plot, with a 95% envelope", table)]
    figure, axes = panels.canvas(len(groups), ax, "Choose a variable with fewer levels.")
    for each, (title, own) in zip(axes, groups, strict=True):
        _worm(each, own, str(title))
    panels.same_limits(axes)
    return figure


def _worm(ax: Axes, table: pd.DataFrame, title: str) -> None:
    style.curve(ax, table.expected, 0 * table.expected, table.lower, table.upper, linewidth=1.0)
    size = np.interp(len(table), [50, 500], [14, 5])
    ax.scatter(
        table.expected,
        table.deviation,
        s=size,
        color=style.tone(style.INK),
        alpha=0.7,
        linewidths=0,
        zorder=4,
    )
    style.label(ax, "Normal quantile", "Quantile residual less expected", title)


def plot_rootogram(check: Diagnosis, ax: Any) -> Figure:
    table = check.rootogram
    figure, axes = panels.canvas(1, ax)
    _rootogram(axes[0], check, table)
    return figure


def _rootogram(ax: Axes, check: Diagnosis, table: pd.DataFrame) -> None:
    observed, expected = np.sqrt(table[["observed", "expected"]].to_numpy().T)
    x, width = (table["first"] + table["last"]) / 2, 0.85 * (table["last"] - table["first"] + 1)
    ax.bar(x, observed, width, expected - observed, color=style.tone(style.BARS), linewidth=0, zorder=2)
    ax.use_sticky_edges = False
    style.curve(ax, x, expected, linewidth=1.4, marker="o", markersize=3)
    style.reference(ax).set_zorder(2.5)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    style.label(ax, wording.response_name(check.fit), "Square root of the rows", "Hanging rootogram")


def _qq(ax: Axes, check: Diagnosis, name: str) -> None:
    table = check.qq
    style.curve(ax, table.expected, table.expected, table.lower, table.upper, linewidth=1.0)
    size = np.interp(len(table), [50, 500], [14, 6])
    ax.scatter(
        table.expected, table.observed, s=size, color=style.tone(style.INK), alpha=0.7, linewidths=0, zorder=4
    )
    style.label(ax, "Expected under the model", name, "Q-Q, with a 95% envelope")


def _against_predictor(ax: Axes, check: Diagnosis, name: str) -> None:
    style.scatter(ax, check.sample.eta, check.sample.values)
    style.reference(ax)
    style.curve(ax, check.trend.eta, check.trend.residual, linewidth=1.4, marker="o", markersize=3)
    style.label(ax, "Linear predictor", name, "Residuals, with their local means")


def _histogram(ax: Axes, check: Diagnosis, name: str) -> None:
    table = check.histogram
    widths = table.right - table.left
    ax.bar(
        table.left,
        table["count"],
        widths,
        align="edge",
        color=style.tone(style.BARS),
        edgecolor=style.paper(),
        linewidth=0.5,
    )
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    style.label(ax, name, "Rows", "Distribution")


def _correlogram(ax: Axes, check: Diagnosis) -> None:
    table = check.autocorrelation
    style.reference(ax)
    ax.fill_between(table.index, -table.limit, table.limit, color=style.colour(0), alpha=0.2, linewidth=0)
    ax.vlines(table.index, 0, table.autocorrelation, color=style.tone(style.INK), linewidth=1.6, zorder=4)
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
    title = "Autocorrelation left after AR(1)" if check.fit.serial else "Autocorrelation, with 95% limits"
    style.label(ax, f"Lag {check.serial.correlogram.along}".replace("`", ""), "Correlation", title)


def _against_fitted(ax: Axes, check: Diagnosis) -> None:
    mu = check.sample.mu
    observed = Lifetimes.of(np.asarray(check.sample.rows.y))
    seen = style.scatter(ax, mu[observed.event], observed.time[observed.event])
    if not observed.event.all():
        bounds = style.scatter(ax, mu[~observed.event], observed.time[~observed.event], style.colour(1))
        style.legend(ax, [seen, bounds], ["Seen", "Censored"])
    style.curve(ax, ends := [mu.min(), mu.max()], ends, linewidth=1.0)
    style.label(ax, "Fitted", check.fit.frame.response.label, "Observed against fitted")


def _calibration(ax: Axes, check: Diagnosis) -> None:
    table = check.calibration
    style.curve(ax, ends := [0.0, 1.05 * table.fitted.max()], ends, linewidth=1.0)
    ax.vlines(table.fitted, table.lower, table.upper, color=style.tone(style.POINTS), linewidth=0.9, zorder=3)
    ax.scatter(table.fitted, table.observed, s=16, color=style.tone(style.INK), linewidths=0, zorder=4)
    what = "proportion" if check.fit.family.binomial or check.fit.frame.classes else "mean"
    style.label(ax, f"Fitted {what}", f"Observed {what}", "Calibration, with 95% intervals")
