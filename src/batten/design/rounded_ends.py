"""Telling a proportion that has only been rounded to 0 or 1 from one that is truly there.

Near either end a beta density is a power of the distance, so the counts of values in successive powers of
ten fall geometrically. Continued past the last digit that the numbers can hold, that series says how many
values must have been rounded onto the end.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data import Columns, Factor, Source
from batten.design.frame import Frame
from batten.design.values import column_of
from batten.formula import Call, Constant, Expr

DECADES = 330
"""More powers of ten than lie between 1 and the least positive number."""
_FORMS: tuple[tuple[Callable[[Array], Array], tuple[int, int]], ...] = (
    (lambda y: y, (100, 8)),
    (lambda y: y.astype(np.float32), (20, 5)),
    (lambda y: 1 - (1 - y), (8, 8)),
    (lambda y: y.round(15), (8, 8)),
    (lambda y: y.round(9), (5, 5)),
)
"""The ways to lose digits. With each, the d for which some value must lie within 10⁻ᵈ of 0, and of 1."""


def moved_inside(frame: Frame, source: Source[Columns]) -> Frame:
    """The frame with a response whose zeros or ones, if they are due to rounding, lie just inside (0, 1)."""
    response = frame.response.expr
    on_end, near_end, changed = source.sum(partial(_count_near_ends, frame))
    least = np.array([depths for _, depths in _FORMS])[changed == 0].min(axis=0)
    moved = response
    for end in (0, 1):
        if on_end[end] and (gap := _rounding_gap(on_end[end], near_end[end], least[end])):
            inside = 1 - max(gap, np.finfo(float).epsneg) if end else max(gap, np.finfo(float).tiny)
            moved = _replaced(moved, float(end), float(inside))
    return frame if moved is response else replace(frame, response=replace(frame.response, expr=moved))


def _count_near_ends(frame: Frame, columns: Columns) -> tuple[Array, Array, Array]:
    """At each end, the values on it and those in each power of ten from it.

    Also the values that each of `_FORMS` would change: none, if it has been applied.
    """
    y = column_of(frame.response.expr, frame.selection(columns).columns)
    if isinstance(y, Factor) or y.ndim > 1:
        y = np.zeros(0)
    inside = y[(y > 0) & (y < 1)]
    # The margin keeps 1 − 0.999999, which is a little over 10⁻⁶, with 10⁻⁶ itself.
    decades = [(1e-6 - np.log10(gaps)).astype(np.intp) for gaps in (inside, 1 - inside)]
    return (
        np.array([np.sum(y == 0), np.sum(y == 1)]),
        np.array([np.bincount(each, minlength=DECADES) for each in decades]),
        np.array([np.sum(inside != form(inside)) for form, _ in _FORMS]),
    )


def _rounding_gap(on_end: float, counts: Array, least: int) -> float | None:
    """How far from the end the values on it may have been, or None if rounding does not explain them."""
    last = int(np.flatnonzero(counts).max(initial=0))
    if last < least:
        return None
    # Rounding cuts into the last power of ten, so the series is taken from those before it.
    width = (last + 1) // 3
    further, nearer = counts[last - 2 * width : last].reshape(2, width).sum(axis=1)
    if not further:
        return None
    # The margins are for chance, and for means that differ, which make the series fall more slowly.
    most = nearer + 1 + np.sqrt(nearer)
    ratio = min(most / further, 0.95)
    return 10.0 ** -(last + 1) if on_end <= 4 * most * ratio / (1 - ratio) + 1 else None


def _replaced(expr: Expr, old: float, new: float) -> Expr:
    test = Call("==", (expr, Constant(old)), operators=("==",))
    return Call("ifelse", (test, Constant(new), expr), label=expr.label)
