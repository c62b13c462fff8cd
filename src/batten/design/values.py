"""The values of expressions in some rows: reading them, leaving rows out, and refusing bad ones."""

import numpy as np

from batten.arrays import Array, Mask
from batten.data import ROW, Column, Columns, Factor, missing
from batten.errors import BattenError
from batten.formula import Expr, evaluate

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


def incomplete(columns: list[Column]) -> Mask | None:
    """The rows in which any of the columns is missing, or None if there is none."""
    masks = [mask for column in columns if (mask := missing(column)) is not None]
    return np.logical_or.reduce(masks) if masks else None


def take(columns: Columns, rows: Mask) -> Columns:
    index = np.flatnonzero(rows)
    return {name: column[index] for name, column in columns.items()}


def all_finite(values: Array) -> bool:
    return np.count_nonzero(np.isfinite(values)) == values.size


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
