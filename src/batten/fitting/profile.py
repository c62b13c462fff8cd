"""How each column is spread over the training rows: enough for grids, typical values and rugs."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data import ROW, Columns, Levels, Source, survey
from batten.design.design import Design
from batten.design.frame import Frame, Rows
from batten.formula import column_names, column_suffixes

PROBABILITIES = np.linspace(0, 1, 201)
MOST_LISTED = 200


@dataclass(frozen=True)
class Profile:
    """A number's `quantiles` at `PROBABILITIES`, or a factor's `levels`."""

    kind: str
    quantiles: Array | None = None
    values: Array | None = None
    """A number's distinct values, if they are few or name groups."""
    levels: tuple[str, ...] | None = None
    counts: Array | None = None
    """The rows at each of the values or levels."""
    ordered: bool = False
    numbers: Array | None = None
    """The number behind each level, as in `Factor`."""


def profile_columns(
    source: Source[Columns],
    frame: Frame,
    kinds: dict[str, str],
    known: dict[str, Profile],
    only: str | None = None,
) -> dict[str, Profile]:
    """By the column's name; and by label, for a number such as `I(a / b)` that is made of several columns.

    Those already `known` are not made again. With `only`, no other is made.
    """
    exprs = [*(each.expr for each in frame.variables), *frame.offsets]
    compound = [
        each.label
        for each in frame.variables
        if not each.levels and len(column_names(each.expr)) > 1 and column_suffixes(each.expr) is None
    ]
    names = list(dict.fromkeys([*(name for expr in exprs for name in column_names(expr)), *compound]))
    names = [name for name in names if only in (None, name)]
    new = [name for name in names if name not in known]
    groups = {name for each in frame.variables if each.levels for name in column_names(each.expr)}
    profiles = dict(known)
    for name, found in survey(
        source.map(partial(training_columns, frame, compound)), new, counted=new
    ).columns.items():
        kind = kinds.get(name, "number")
        if isinstance(found, Levels):
            profiles[name] = Profile(
                kind, None, None, found.levels, found.counts, found.ordered, found.numbers
            )
        elif len(found.values) <= MOST_LISTED or (name in groups and (found.values % 1 == 0).all()):
            profiles[name] = Profile(kind, found.quantile(PROBABILITIES), found.values, counts=found.counts)
        else:
            profiles[name] = Profile(kind, found.quantile(PROBABILITIES))
    return {name: profiles[name] for name in names}


def training_columns(frame: Frame, compound: list[str], columns: Columns) -> tuple[Columns, Array | None]:
    """The chunk's training rows as the user's columns and the `compound` variables, and their frequencies."""
    rows = frame.evaluate(columns)
    if len(rows.y) < len(columns[ROW]):
        kept = np.isin(np.asarray(columns[ROW]), np.asarray(rows.variables[ROW]))
        columns = {name: column[kept] for name, column in columns.items()}
    return {label: rows.variables[label] for label in compound} | columns, rows.frequencies


def column_means(source: Source[Rows], design: Design, total: float) -> Array:
    """The mean row of the model matrix: in the engine's order, but not whitened."""
    centred = [
        span.label
        for span in design.spans.values()
        if span.part is not None and span.part.by is None and span.part.basis not in ("re", "fs", "sz")
    ]
    if len(centred) + design.intercept == len(design.spans):
        return np.eye(1, design.size)[0] * design.intercept
    return source.sum(partial(_column_sums, design, centred)) / total


def _column_sums(design: Design, without: list[str], rows: Rows) -> Array:
    counts = np.ones(len(rows.y)) if rows.frequencies is None else rows.frequencies
    return design.matrix(rows.variables, without, whitened=False).transpose_matvec(counts)
