"""The rows of each group, and the key by which users know it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Index
from batten.data import TIMES, Column, Factor, as_factor, number_label
from batten.errors import BattenError


def split(columns: Mapping[str, Column], kinds: Mapping[str, str]) -> dict[tuple[Hashable, ...], Index]:
    """The positions of the rows at each combination of these columns' values. None of them is missing."""
    factors = [_factor(name, column) for name, column in columns.items()]
    codes = np.array([each.codes for each in factors])
    rows = np.flatnonzero(codes.min(axis=0) >= 0)
    if not len(rows):
        return {}
    rows = rows[np.lexsort(codes[::-1, rows])]
    firsts = np.flatnonzero(np.append(True, np.diff(codes[:, rows]).any(axis=0)))
    keys = [
        _keys(factor, kinds[name], own)
        for name, factor, own in zip(columns, factors, codes[:, rows[firsts]], strict=True)
    ]
    return dict(zip(zip(*keys, strict=True), np.split(rows, firsts[1:]), strict=True))


def labels(key: Sequence[Any]) -> tuple[str, ...]:
    """A key as text, by which the number 7 in one table is matched with the label `7` in another."""
    return tuple(
        str(each).upper()
        if isinstance(each, bool)
        else number_label(each)
        if isinstance(each, float)
        else str(each)
        for each in key
    )


def _factor(name: str, column: Column) -> Factor:
    if isinstance(column, Factor):
        return column
    if column.ndim > 1:
        raise BattenError(f"`{name}` is a matrix, and `by=` needs one label in each row.")
    return as_factor(column)


def _keys(factor: Factor, kind: str, codes: Index) -> list[Any]:
    if factor.numbers is None:
        return [factor.levels[code] for code in codes.tolist()]
    numbers = factor.numbers[codes]
    if factor.logical:
        return (numbers == 1).tolist()
    if kind in TIMES:
        return pd.to_datetime(numbers, unit="D", utc=kind == "instant").round("ms").tolist()
    return [int(each) if each.is_integer() else each for each in numbers.tolist()]
