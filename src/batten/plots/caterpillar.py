"""Each group's random effects in order, with their intervals."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from batten.fitting.fit import Fit
from batten.inference.mixed.effects import RandomTerm, terms_of
from batten.plots import panels, style
from batten.plots.transforms import Transform

MOST_NAMES = 30
"""More groups than this are numbered by their rank."""
MOST_INTERVALS = 400
"""Of more groups than this, an even choice by rank is drawn."""


def effect_tables(term: RandomTerm, level: float) -> list[pd.DataFrame]:
    """A table for each of the term's effects, with the groups in the order of the first."""
    table, count = term.table(level), len(term.columns)
    order = np.argsort(table["estimate"].to_numpy()[:count], kind="stable")
    return [table.iloc[first + order] for first in range(0, len(table), count)]


def plot_random_effects(fit: Fit, group: str | None, level: float, transform: Transform, ax: Any) -> Figure:
    """See `Model.plot_random_effects`."""
    terms = RandomTerm.all_of(fit) if group is None else []
    drawn = [(term, table) for term in terms or terms_of(fit, group) for table in effect_tables(term, level)]
    figure, axes = panels.canvas(len(drawn), ax, "Name one grouping.")
    for (term, table), each in zip(drawn, axes, strict=True):
        caterpillar(each, term, table, transform)
    return figure


def caterpillar(ax: Axes, term: RandomTerm, table: pd.DataFrame, transform: Transform) -> None:
    """One effect. Groups that are too many to name are put in its own order."""
    count, colour = len(table), style.colour(0)
    named = count <= MOST_NAMES
    table = table if named else table.sort_values("estimate")
    ranks = np.unique(np.linspace(0, count - 1, min(count, MOST_INTERVALS)).round().astype(np.intp))
    estimate, lower, upper = (
        transform.table(table, "estimate")[["estimate", "lower", "upper"]].to_numpy()[ranks].T
    )
    ax.axvline(transform(0.0), color=style.tone(style.MUTED), linewidth=0.7, linestyle=(0, (4, 3)), zorder=1)
    ax.hlines(
        ranks + 1, lower, upper, color=colour, alpha=0.6 if named else 0.25, linewidth=1.2 if named else 0.8
    )
    ax.plot(estimate, ranks + 1, "o", color=colour, markersize=4 if named else 2, markeredgewidth=0)
    group = term.effects.group_name
    if named:
        names = [style.plain(each, 16, 1) for each in table["level"]]
        size = min(style.small("ytick.labelsize"), 150 / count + 1)
        ax.set_yticks(ranks + 1, names, fontsize=size, **style.LITERAL)
        ax.set_ylim(0.3, count + 0.7)
    effect = table["effect"].iloc[0]
    style.label(
        ax,
        x=transform.label(f"Random effect: {effect}"),
        y=group if named else f"{group}, by rank",
        heading=term.label,
    )
