"""NumPy and Python values as stored columns."""

import datetime
import decimal
import numbers
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from batten.arrays import Array, Index
from batten.data.columns import LOGICAL_LEVELS, Column, Factor, Kind, as_logical, labelled, number_label
from batten.data.zones import refuse_mixed_zones
from batten.errors import BattenError

Stored: TypeAlias = NDArray[Any] | Factor
"""A column as it is kept: numbers have any type and stride, so that they need no copy."""

Converted: TypeAlias = tuple[Stored, Kind]

FEW_ROWS = 64
"""Up to this many labels are coded faster by plain Python than by a call to a library."""

_FLOAT = np.dtype(np.float64)
_NUMBERS = (numbers.Real, decimal.Decimal)
_BOOLEANS = (bool, np.bool_)
_DATES = (datetime.date, np.datetime64)
_DURATIONS = (datetime.timedelta, np.timedelta64)


def widen(stored: Stored) -> Column:
    """Numbers as float64 that is contiguous and writeable, the one layout that kernels are compiled for."""
    if isinstance(stored, Factor) or (stored.dtype == _FLOAT and stored.flags.carray):
        return stored
    return stored.astype(_FLOAT, order="C")


def unsupported(name: str, what: object) -> BattenError:
    return BattenError(
        f"The column `{name}` holds {what}, which a model cannot use. "
        "Convert it to numbers, text, categories, booleans or dates."
    )


def from_numpy(values: NDArray[Any], name: str) -> Converted:
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "fiub":
        return values, "matrix"
    if values.ndim != 1:
        if values.shape[1:] != (1,):
            raise BattenError(
                f"The column `{name}` has shape {values.shape}. Give a value or a row of numbers each."
            )
        values = values[:, 0]
    code = values.dtype.kind
    if code in "fiu":
        return values, "number"
    if code == "b":
        return as_logical(values), "logical"
    if code == "M" or (code == "m" and np.datetime_data(values.dtype)[0] not in ("Y", "M")):
        return days(values), "date" if code == "M" else "number"
    if code in "OUT":
        return _from_objects(values.astype(object, copy=False), name)
    raise unsupported(name, f"values of type {values.dtype}")


def from_cells(cells: Any, lengths: Any, name: str) -> Converted:
    """A matrix from the lists that a column holds, laid end to end. A length of 0 is a missing row."""
    widths = np.unique(lengths[lengths > 0])
    if len(widths) > 1:
        raise unsupported(name, f"lists of different lengths, such as {widths[0]} and {widths[-1]}")
    matrix = np.full((len(lengths), widths.max(initial=1)), np.nan)
    matrix[lengths > 0] = np.reshape(cells, (-1, matrix.shape[1]))
    return matrix if matrix.shape[1] > 1 else matrix[:, 0], "matrix"


def _from_lists(values: NDArray[Any], name: str) -> Converted:
    lists = [each if isinstance(each, list | tuple | np.ndarray) else () for each in values]
    lengths = np.array([len(each) for each in lists])
    cells = np.fromiter(chain.from_iterable(lists), dtype=object)
    others = [each for each, own in zip(values, lists, strict=True) if each is not own]
    if not all(map(pd.api.types.is_scalar, others)) or not pd.isna(others).all():
        raise unsupported(name, "containers other than lists of numbers")
    if pd.api.types.infer_dtype(cells) not in (
        "floating",
        "integer",
        "mixed-integer-float",
        "boolean",
        "empty",
    ):
        raise unsupported(name, "lists of other things than numbers")
    return from_cells(_floats(cells, name), lengths, name)


def days(values: NDArray[Any]) -> Array:
    """Times as days since 1970-01-01 and durations as days, to the same bit in every unit."""
    day = np.timedelta64(1, "D")
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "D")
    absent = np.isnat(values)
    whole, part = np.divmod(np.where(absent, day, values), day)
    return np.where(absent, np.nan, whole + part / day)


def _label(value: Any) -> str | None:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, _BOOLEANS):
        return LOGICAL_LEVELS[int(value)]
    if value is None or value != value:
        return None
    if isinstance(value, int | np.integer):
        return str(value)
    return number_label(float(value)) if isinstance(value, _NUMBERS) else str(value)


def from_categories(codes: Index, categories: Sequence[Any], ordered: bool) -> Converted:
    """A factor whose levels keep the order of `categories`."""
    types = set(map(type, categories))
    numeric = len(types) > 0 and all(issubclass(each, _NUMBERS) for each in types)
    values = np.array(categories, dtype=np.float64) if numeric else None
    labels = list(map(str if types <= {int, str} else _label, categories))
    return labelled(codes, labels, ordered=ordered, numbers=values), "category"


def from_few_labels(labels: Sequence[str | None]) -> Converted:
    """A factor from a short list of text."""
    levels = tuple(sorted({label for label in labels if label is not None}))
    codes = [-1 if label is None else levels.index(label) for label in labels]
    return Factor(np.array(codes, dtype=np.int8), levels), "text"


def _floats(values: Any, name: str) -> Array:
    try:
        return np.array(values, dtype=np.float64)
    except OverflowError:
        raise unsupported(name, "a whole number of more than 308 digits") from None


def from_list(values: Sequence[Any], name: str) -> Converted:
    types = set(map(type, values))
    if types <= {float, int}:
        return _floats(values, name), "number"
    if types == {str} and len(values) <= FEW_ROWS:
        return from_few_labels(values)
    return _from_objects(np.fromiter(values, dtype=object, count=len(values)), name)


def from_times(times: Any, name: str) -> tuple[Array, Kind]:
    """Python's, NumPy's or pandas' dates and times, which must all have a zone or all have none."""
    zoned = {getattr(each, "tzinfo", None) is not None for each in times}
    if len(zoned) > 1:
        refuse_mixed_zones({f"some values of `{name}`": "instant", "the others": "date"})
    return days(pd.to_datetime(times, utc=True).tz_convert(None).to_numpy()), "instant" if any(
        zoned
    ) else "date"


def _from_objects(values: NDArray[Any], name: str) -> Converted:
    """Python objects, by what they all are. A mix of text and anything else is text."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        return _from_lists(values, name)
    types = set(map(type, distinct))

    def all_are(*kinds: type) -> bool:
        return all(issubclass(each, kinds) for each in types)

    def spread(per_value: Array) -> Array:
        return np.append(per_value, np.nan)[codes]

    if types == {tuple}:
        return _from_lists(values, name)
    if types and all_are(*_BOOLEANS):
        return as_logical(spread(distinct.astype(np.float64)) == 1, codes < 0), "logical"
    if types and all_are(*_DURATIONS):
        return spread(days(pd.to_timedelta(distinct).to_numpy())), "number"
    if all_are(*_NUMBERS, *_BOOLEANS):
        return spread(_floats(distinct, name)), "number"
    if all_are(*_DATES):
        times, kind = from_times(distinct, name)
        return spread(times), kind
    for each in types:
        if not issubclass(each, (str, *_NUMBERS, *_BOOLEANS, *_DATES)):
            raise unsupported(name, f"objects of type {each.__name__}")
    return labelled(codes, [_label(each) for each in distinct], sort=True), "text"
