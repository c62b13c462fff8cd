"""The values of expressions in some rows: reading them, leaving rows out, and refusing bad ones."""

from collections.abc import Iterable

import numpy as np

from batten.arrays import Array, Mask
from batten.data import ROW, Column, Columns, Factor, missing
from batten.errors import BattenError
from batten.formula import Constant, Expr, Learned, Name, evaluate
from batten.formula.expr import walk
from batten.formula.lags import lags_in

LARGEST_VALUE = 1e100
"""Sums of squares of numbers up to this size cannot overflow."""


def column_of(expr: Expr, columns: Columns) -> Column:
    """The expression's value in each row, even if it is a constant."""
    value = evaluate(expr, columns)
    return np.full(len(columns[ROW]), value) if isinstance(value, float) else value


def as_numbers(column: Column, label: str, role: str) -> Array:
    """The column as one number per row. True and false count as 1 and 0."""
    if not isinstance(column, Factor):
        if column.ndim > 1:
            raise BattenError(
                f"`{label}` has {column.shape[1]} columns, and {role} must be one number per row."
            )
        return column
    if column.logical or not column.levels:
        return np.where(column.codes < 0, np.nan, column.codes)
    raise BattenError(f"`{label}` holds labels such as `{column.levels[-1]}`, and {role} must be numbers.")


def incomplete(columns: Iterable[Column]) -> Mask | None:
    """The rows in which any of the columns is missing, or None if there is none."""
    return any_of([missing(column) for column in columns])


def any_of(masks: Iterable[Mask | None]) -> Mask | None:
    """The rows that are in any of the masks, where None stands for no row."""
    found = [mask for mask in masks if mask is not None]
    return np.logical_or.reduce(found) if found else None


def gaps(expr: Expr, value: Column, columns: Columns) -> Mask | None:
    """The rows in which the expression's `value` is missing, or None if there is none.

    A gap comes from one in the data, from `NA`, or from a call such as `cut`. The NaN of `log(-1)` is no gap:
    it stays in its row, to be refused.
    """
    absent = missing(value)
    if absent is None or isinstance(expr, Name) or isinstance(value, Factor):
        return absent
    nodes = walk(expr)
    if any(isinstance(node, Constant) and node.value != node.value for node in nodes):
        return absent
    sources = [
        each
        for each in nodes
        if isinstance(each, Name) or (isinstance(each, Learned) and _makes_gaps(each, columns))
    ]
    sources += [Name(each.key) for each in lags_in([expr]) if each.key in columns]
    explained = incomplete(column_of(each, columns) for each in sources)
    return None if explained is None else absent & explained


def _makes_gaps(call: Learned, columns: Columns) -> bool:
    """Whether it sorts values into levels or reads labels, some of which may have no place."""
    return call.function in ("cut", "factor", "ordered") or isinstance(
        column_of(call.args[0], columns), Factor
    )


def take(columns: Columns, rows: Mask) -> Columns:
    index = np.flatnonzero(rows)
    return {name: column[index] for name, column in columns.items()}


def all_finite(values: Array) -> bool:
    # The sum of squares is the quicker test, but it can overflow.
    return bool(np.vdot(values, values) < np.inf or np.isfinite(values).all())


def not_finite(label: str, values: Array, columns: Columns) -> BattenError:
    """The error for a variable that is infinite, or not a number although its inputs are there."""
    flat = values.reshape(len(values), -1)
    infinite = np.isinf(flat).any(axis=1)
    bad = infinite if infinite.any() else np.isnan(flat).any(axis=1)
    return BattenError(
        f"`{label}` is {'infinite' if infinite.any() else 'not a number'} in the row at position "
        f"{int(np.asarray(columns[ROW])[bad][0])}. Correct the data, change the transform, or leave "
        "such rows out with `subset=`."
    )


def too_large(label: str, size: float) -> BattenError:
    return BattenError(
        f"`{label}` has a value of size {size:.3g}, and the limit is {LARGEST_VALUE:g}. Change its "
        "units, or mark the value as missing if that is what it stands for."
    )
