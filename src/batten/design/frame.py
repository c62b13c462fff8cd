"""From a chunk of the user's columns to the training rows: response, variables, weights and offset."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data import ROW, Column, Columns, Factor, Levels, as_factor
from batten.design.selection import Selected, Selection
from batten.design.values import (
    LARGEST_VALUE,
    all_finite,
    any_of,
    as_numbers,
    column_of,
    gaps,
    not_finite,
    too_large,
)
from batten.design.variables import Variable, refuse_stray_words
from batten.errors import BattenError, listing
from batten.families import Family
from batten.formula import Expr, column_suffixes
from batten.formula.lags import Lag, lags_in
from batten.formula.survival import is_strata, is_surv

TIME, SERIES = "(time)", "(series)"
"""The keys of a frame's `order` among its rows' variables."""


class Rows(NamedTuple):
    """Training rows. None stands for weights of one, or for no offset."""

    variables: Columns
    """By label, with the rows' positions in the data under `ROW`."""
    y: Column
    """Numbers, but for a response of labels whose levels are not yet known."""
    weights: Array | None
    frequencies: Array | None
    offset: Array | None
    trials: Array | None
    """For `cbind(successes, failures)`, their sum, by which the weights have been multiplied."""

    def prior(self) -> Array:
        """The prior weights as an array."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def counts(self) -> Array:
        """The frequencies as an array."""
        return np.ones(len(self.y)) if self.frequencies is None else self.frequencies

    def mass(self) -> Array:
        """The prior weights times the frequencies."""
        return self.prior() if self.frequencies is None else self.prior() * self.frequencies


@dataclass(frozen=True)
class Frame:
    """Reads training rows. Until `variables` have their levels, factors keep those of each chunk."""

    selection: Selection
    response: Variable
    variables: tuple[Variable, ...]
    offsets: tuple[Expr, ...]
    binomial: bool
    grouping: tuple[str, ...] = ()
    """The labels of the variables whose whole numbers name groups."""
    classes: bool = field(default=False, kw_only=True)
    """Whether the response's values name classes, even if they are numbers."""
    order: tuple[Expr, ...] = ()
    """The time that puts the rows in order, if they are a series, and then any group that makes several."""

    @property
    def strata(self) -> tuple[Variable, ...]:
        """The factors within whose levels a Cox model compares rows."""
        return tuple(each for each in self.variables if is_strata(each.expr))

    @cached_property
    def lags(self) -> tuple[Lag, ...]:
        """What must be looked up in new rows."""
        exprs = [each.expr for each in (self.response, *self.variables)]
        return lags_in([*exprs, *self.offsets, self.selection.weights, self.selection.frequencies])

    def has_matrix(self, labels: tuple[str, ...]) -> bool:
        """Whether any of these variables has several numbers in a row."""
        return any(column_suffixes(each.expr) for each in self.variables if each.label in labels)

    def __call__(self, columns: Columns) -> Rows:
        return self.conform(self.evaluate(columns))

    def evaluate(self, columns: Columns) -> Rows:
        """The values of the selected rows in which none is missing, before levels are matched."""
        columns, weights, frequencies = self.selection(columns)
        exprs = [self.response.expr, *(each.expr for each in self.variables), *self.offsets, *self.order]
        values = {expr.label: column_of(expr, columns) for expr in exprs} | {ROW: columns[ROW]}
        absent = any_of([gaps(expr, values[expr.label], columns) for expr in exprs])
        values, weights, frequencies = complete = Selected(values, weights, frequencies).without(absent)
        self.selection.check(complete)
        y, trials = values[self.response.label], None
        if not isinstance(y, Factor) and y.ndim > 1 and not is_surv(self.response.expr):
            y, trials = self._proportions(y, values)
            weights = trials if weights is None else weights * trials
            if not trials.all():
                values, weights, frequencies = Selected(values, weights, frequencies).without(trials == 0)
                y, trials = y[trials > 0], trials[trials > 0]
        if self.order:
            values |= _places(self.order, values)
        for label in self.grouping:
            values[label] = _groups(values[label], label)
        offset = None
        for expr in self.offsets:
            part = as_numbers(values[expr.label], expr.label, "an offset")
            offset = part if offset is None else offset + part
        if self.classes:
            y = values[self.response.label] = y if isinstance(y, Factor) else as_factor(y)
        elif isinstance(y, Factor) and y.logical:
            y = y.codes.astype(np.float64)
        return Rows(values, y, weights, frequencies, offset, trials)

    def conform(self, rows: Rows) -> Rows:
        """The rows with every factor coded by its training levels."""
        values, y = rows.variables, rows.y
        factors = {each.label: each.conform(values[each.label]) for each in self.variables if each.levels}
        if isinstance(y, Factor):
            levels, label = self.response.levels, self.response.label
            y = (
                as_numbers(y, label, "the responses")
                if levels is None
                else y.recode(levels).astype(np.float64)
            )
        return Rows(values | factors, y, *rows[2:])

    def _proportions(self, counts: Array, columns: Columns) -> tuple[Array, Array]:
        label = self.response.label
        if not self.binomial or counts.shape[1] != 2:
            raise BattenError(
                f"The response `{label}` has {counts.shape[1]} columns. It must have one, or be "
                '`cbind(successes, failures)` with family="binomial".'
            )
        if not all_finite(counts):
            raise not_finite(label, counts, columns)
        if counts.size and counts.min() < 0:
            raise BattenError(
                f"`{label}` has the negative count {counts.min():g}. Give successes and failures."
            )
        trials = counts.sum(axis=1)
        return counts[:, 0] / np.where(trials > 0, trials, 1.0), trials


def check(family: Family, label: str, rows: Rows) -> None:
    """Refuse values that are too large or not finite, and a response that the family cannot produce."""
    for name, column in rows.variables.items():
        if name == ROW or isinstance(column, Factor) or np.vdot(column, column) < LARGEST_VALUE**2:
            continue
        if not all_finite(column):
            raise not_finite(name, column, rows.variables)
        if (size := np.abs(column).max()) > LARGEST_VALUE:
            raise too_large(name, size)
    if not isinstance(rows.y, Factor):
        family.check_response(rows.y, rows.prior(), label)


def labelled_response(expr: Expr, levels: Levels, family: Family) -> Variable:
    """A response of two labels, of which the second is success."""
    refuse_stray_words(expr, levels)
    if not family.binomial:
        raise BattenError(
            f"The response `{expr.label}` holds the labels {listing(levels.levels, 5)}, and the "
            f'{family.name} family needs numbers. Convert it, or use family="binomial" for two labels, and '
            '"multinomial" or "ordinal" for more.'
        )
    if len(levels.levels) != 2:
        raise BattenError(
            f"A binomial response needs two labels, and `{expr.label}` has {len(levels.levels)}: "
            f"{listing(levels.levels)}. Say which is success, as in "
            f'`I({expr.label} == "{levels.levels[-1]}")`.'
        )
    return Variable(expr, levels.levels)


def _places(order: tuple[Expr, ...], values: Columns) -> Columns:
    time, *group = (values[each.label] for each in order)
    if isinstance(time, Factor) and len(time):
        raise BattenError(
            f"The time `{order[0].label}` holds labels such as `{time.levels[-1]}`, and must be numbers or "
            f"dates. Convert it, or for text such as 2024-01-31, write `as.Date({order[0].label})`."
        )
    time = as_numbers(np.zeros(0) if isinstance(time, Factor) else time, order[0].label, "a time")
    if not all_finite(time):
        raise not_finite(order[0].label, time, values)
    if group and not isinstance(group[0], Factor):
        as_numbers(group[0], order[1].label, "a group")
    return dict(zip((TIME, SERIES), (time, *group), strict=False))


def _groups(column: Column, label: str) -> Column:
    if isinstance(column, Factor):
        return column
    if column.ndim > 1 or (column != np.rint(column)).any():
        raise BattenError(
            f"A random effect needs groups, and `{label}` has values that are not whole numbers. Write "
            f"`factor({label})` to make each value a group, or "
            f'`s(group, {label}, bs = "re")` for random slopes.'
        )
    return as_factor(column)
