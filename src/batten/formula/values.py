"""Conversions between constants, numbers, logicals and labels. A constant is a column of length 1."""

import math
from collections.abc import Sequence

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor, as_factor, as_logical, labelled
from batten.errors import BattenError, listing
from batten.formula.deparse import Value, value_label


def is_numeric(column: Column) -> bool:
    """Whether it takes part in arithmetic: numbers and logicals do."""
    return not isinstance(column, Factor) or column.logical


def per_row(factor: Factor, per_level: Sequence[float] | Array) -> Array:
    """Each row's level's number, and NaN where the level is missing."""
    return np.append(per_level, np.nan)[factor.codes]


def numbers(column: Column) -> Array:
    if not isinstance(column, Factor):
        return column
    if not column.logical:
        raise needs_numbers(column.levels)
    return per_row(column, [level == "TRUE" for level in column.levels])


def needs_numbers(levels: Sequence[str]) -> BattenError:
    return BattenError(
        f"numbers are needed, and these are labels: {listing(levels, 5)}. "
        "Compare them with `==`, or convert them with as.numeric()."
    )


def labels(column: Column) -> Factor:
    return column if isinstance(column, Factor) else as_factor(column)


def as_tuple(value: Value) -> tuple[Value, ...]:
    return value if isinstance(value, tuple) else () if value is None else (value,)


def is_na(value: Value) -> bool:
    return isinstance(value, float) and math.isnan(value)


def to_column(value: Value) -> Column:
    """A constant as a column, with R's coercion of mixed vectors: logicals to numbers to text."""
    items = as_tuple(value)
    present = [each for each in items if not is_na(each)]
    if any(each is None or isinstance(each, tuple) for each in items):
        raise BattenError("a vector is needed, and this is a list. Use c().")
    if any(isinstance(each, str) for each in present):
        texts = [
            each if isinstance(each, str) else None if is_na(each) else value_label(each) for each in items
        ]
        return labelled(np.arange(len(texts)), texts, sort=True)
    values = np.array(items, dtype=np.float64)
    if all(isinstance(each, bool) for each in present):
        return as_logical(values == 1, np.isnan(values))
    return values


def to_value(column: Column) -> Value:
    """A short column as a constant. As in R, a vector of length 1 is a scalar."""
    if isinstance(column, Factor):
        levels = [level == "TRUE" if column.logical else level for level in column.levels]
        items = [math.nan if code < 0 else levels[code] for code in column.codes.tolist()]
    elif column.ndim == 1:
        items = column.tolist()
    else:
        raise BattenError("a matrix must be made of columns of the data.")
    return items[0] if len(items) == 1 else tuple(items)
