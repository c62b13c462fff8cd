"""Differences and ratios between a variable's levels, averaged over the rows, with adjusted p-values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Index, Mask
from batten.data import Factor, number_label
from batten.errors import BattenError, listing, warn
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay
from batten.inference import multiplicity
from batten.inference.arguments import require_choice
from batten.inference.effects import axes, scales
from batten.inference.effects.averages import MOST_GRADIENTS, moving_parts
from batten.inference.effects.bands import Band, Linear, wald_columns
from batten.inference.effects.curves import predicted, reference_of, require_comparable
from batten.inference.effects.grids import Grid, effect_grid, named, unnamed_groups
from batten.inference.estimates.robust import Robust, robust_errors

MOST_CONTRASTS, MOST_TUKEY = 100_000, 500
"""Each of Tukey's p-values is a double integral."""
ESTIMABLE = 1e-6
"""The share of a contrast that may be left over when it is written as a combination of the data's rows."""


def contrast_grid(
    fit: Fit,
    variable: str,
    by: str | Sequence[str] | None,
    at: Mapping[str, Any] | None,
    exclude: str | Iterable[str] | None,
    average: bool,
) -> Grid:
    """That of `effect`, with a number at a few values.

    Random terms that move with the variable are zero unless their group is named. The groups' own slopes
    would make it a contrast for these groups alone, with far too small an error.
    """
    if len(named(fit, variable)) != 1:
        raise BattenError("A contrast is between the levels of one variable. Name any others in `by`.")
    grid = effect_grid(fit, variable, by, at, 2, exclude, average=average)
    require_comparable(fit, name := grid.axes[0].name)
    if name not in named(fit, list(at or ())):
        grid = replace(grid, axes=(axes.groups(fit, name), *grid.axes[1:]))
    unnamed = unnamed_groups(fit, {each.name for each in (*grid.axes, *grid.fixed)})
    return replace(grid, without=grid.without | (moving_parts(fit, {name})[0] & unnamed.keys()))


def contrast_table(
    fit: Fit, grid: Grid, type: str, reference: Any, adjust: str, band: Band, robust: Robust
) -> pd.DataFrame:
    """See `Model.contrast`. The contrasts at one combination of the other axes are one family of tests."""
    require_choice("adjustment", adjust, multiplicity.ADJUSTMENTS)
    if (type := scales.comparison(fit, type)) == "ratio":
        scales.check_ratio(fit)
    levels, later, earlier = _pairs(fit, grid, reference, adjust)
    grid = replace(grid, axes=(levels, *grid.axes[1:]))
    first = np.arange(0, grid.size, len(levels))[:, None]
    plus, minus = (first + later).ravel(), (first + earlier).ravel()
    means = predicted(fit, grid if fit.data is not None else _without_rows(fit, grid, type), type)
    gaps = means.take(plus).less(means.take(minus))
    names, sign = _names(levels), "/" if type in scales.RATIOS else "-"
    labels = np.tile(
        [f"{names[a]} {sign} {names[b]}" for a, b in zip(later, earlier, strict=True)], len(first)
    )
    lost = ~_estimable(fit, gaps)
    if lost.any() and fit.data is None:
        warn(
            "The model has aliased coefficients, and without its rows there is no telling whether the data "
            f"determines {listing(dict.fromkeys(labels[lost]))}. Fit the model again to find out."
        )
    elif lost.any():
        gaps = replace(gaps, values=np.where(lost, np.nan, gaps.values))
        warn(
            f"The data cannot tell {listing(dict.fromkeys(labels[lost]))} from other effects, so the result "
            "is NaN. Some combination of levels may have no rows: choose others with `by` or `at`."
        )
    columns = wald_columns(fit, gaps, len(later), band, robust_errors(fit, robust))
    statistic, df = columns.pop("statistic"), columns.pop("df")
    for own in np.arange(len(plus)).reshape(len(first), -1):
        p = columns["p_value"][own]
        columns["p_value"][own] = (
            multiplicity.tukey(p, statistic[own], df[own], len(levels))
            if adjust == "tukey"
            else multiplicity.adjusted(p, adjust)
        )
    table = grid.table().iloc[plus, 1:].reset_index(drop=True)
    table = table.rename(columns={"contrast": "contrast_", "p_value": "p_value_"})
    return table.assign(contrast=labels, **(scales.exponentiated(columns) if sign == "/" else columns))


def _pairs(fit: Fit, grid: Grid, reference: Any, adjust: str) -> tuple[axes.Axis, Index, Index]:
    """The levels, with the reference among them, and the places of each contrast's two."""
    levels = grid.axes[0]
    values = levels.items()
    if reference is not None:
        values.append(base := reference_of(fit, grid, reference).items()[0])
    values = list(dict.fromkeys(values))
    if len(values) < 2:
        raise BattenError(f"A contrast needs at least two values of `{levels.name}`. Give more in `at`.")
    count = grid.size // len(levels) * (len(values) - 1) * (len(values) / 2 if reference is None else 1)
    most = MOST_TUKEY if adjust == "tukey" else min(MOST_CONTRASTS, MOST_GRADIENTS // fit.design.size)
    if count > most:
        raise BattenError(
            f"That is {count:,.0f} contrasts, and the limit with this model and adjustment is {most:,}. "
            "Choose some levels with `at`, or compare each with one `reference`."
        )
    if reference is None:
        later, earlier = np.tril_indices(len(values), -1)
    elif adjust == "tukey":
        raise BattenError('Tukey\'s adjustment is for all pairs. With a `reference`, use adjust="holm".')
    else:
        later = np.delete(np.arange(len(values)), values.index(base))
        earlier = np.full(len(later), values.index(base))
    return axes.given(fit, levels.name, values), later, earlier


def _names(levels: axes.Axis) -> list[str]:
    """In brackets, if one could be read as a difference or a ratio itself."""
    if isinstance(levels.values, Factor) or levels.date:
        names = [str(each).removesuffix(" 00:00:00") for each in levels.items()]
    else:
        names = [number_label(each) for each in levels.numbers]
    return [f"({each})" if "-" in each or "/" in each else each for each in names]


def _without_rows(fit: Fit, grid: Grid, type: str) -> Grid:
    """A loaded model has no rows to average over, and needs none if the contrast is the same in each."""
    if not grid.average:
        return grid
    spans, offsets = moving_parts(fit, {grid.axes[0].name})
    read = Replay(fit.design, offsets, grid.without | fit.design.all_but(spans)).names
    known = {each.name for each in (*grid.axes, *grid.fixed)}
    additive = scales.base_scale(type) == "link" or (type, fit.family.link.name) == ("response", "identity")
    if not (additive and fit.design.additive and known >= set(read)):
        raise BattenError(
            "This contrast is an average over the training rows, and a saved model has none. Pass "
            "average=False to hold the other variables at typical values, or fit the model again."
        )
    others = [name for name in Replay(fit.design, fit.frame.offsets, grid.without).names if name not in known]
    return replace(grid, fixed=(*grid.fixed, *(axes.typical(fit, name) for name in others)), average=False)


def _estimable(fit: Fit, gaps: Linear) -> Mask:
    """Whether each row r is a combination of the data's rows, so that r = r·H⁻¹·X'WX in aliased columns too.

    Otherwise its value depends on which columns were dropped. A loaded model has no X'WX, and can vouch only
    for rows that are zero in those columns.
    """
    solution, rows = fit.solution, gaps.rows
    aliased = np.flatnonzero(solution.aliased)[int(fit.family.has_baseline) :]
    if not len(aliased):
        return np.ones(len(gaps.values), bool)
    rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
    left = rows[:, aliased]
    if fit.data is not None:
        left = left - solution.information.dot(solution.inverse.dot(rows.T))[aliased].T
    return ~(np.abs(left).max(axis=1) > ESTIMABLE * np.abs(rows).max(axis=1))
