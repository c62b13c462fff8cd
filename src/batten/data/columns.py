"""The two kinds of column that the rest of the package sees: numbers and factors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from batten.arrays import Array, Index, Mask
from batten.errors import BattenError

T = TypeVar("T")

Kind: TypeAlias = Literal["number", "logical", "text", "category", "date", "instant", "matrix"]
"""A `date` is a day or a time with no zone, and an `instant` is a time with one.

A `matrix` has equally many numbers in each row. With only one, or none to tell by, it is held as a vector.
"""

TIMES = ("date", "instant", "time")
"""The kinds that are days since 1970. A model file says `time` if it does not know which of the two it is."""

ROW = ""
"""The key under which every chunk holds its row numbers."""

UNSEEN = -2
"""The code that `Factor.recode` gives a label that is not among the wanted levels."""

LOGICAL_LEVELS = ("FALSE", "TRUE")
_LOGICAL_NUMBERS = np.array([0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Factor:
    """A label per row, as a code into `levels`; -1 is missing.

    `numbers` holds the number behind each level of a logical, or of a factor made from numbers.
    """

    codes: Index
    levels: tuple[str, ...]
    ordered: bool = False
    numbers: Array | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Mask | Index) -> "Factor":
        return Factor(self.codes[rows], self.levels, self.ordered, self.numbers)

    @property
    def logical(self) -> bool:
        return self.numbers is not None and self.levels == LOGICAL_LEVELS

    def labels(self) -> np.ndarray:
        """Each row's label, or None if it is missing."""
        return np.array([*self.levels, None], object)[self.codes]

    def recode(self, levels: tuple[str, ...]) -> Index:
        """The int32 codes into `levels`, matched by label: -1 if missing, -2 if not among them."""
        if self.numbers is not None and levels is not self.levels:
            ids = id_codes(self.numbers, levels)
            if ids is not None:
                return np.append(ids, np.int32(-1)).take(self.codes)
        table = None if levels is self.levels else _translation(self.levels, levels, self.numbers is not None)
        if table is None:
            return self.codes.astype(np.int32, copy=not self.codes.flags.carray)
        return table.take(self.codes)


Column: TypeAlias = Array | Factor
Columns: TypeAlias = dict[str, Column]


def by_identity(function: Callable[..., T]) -> Callable[..., T]:
    """Remember a few results by the identity of immutable arguments that are too long to hash."""
    results: dict[tuple[int, ...], tuple[tuple[Any, ...], T]] = {}

    @wraps(function)
    def remembered(*arguments: Any) -> T:
        key = tuple(map(id, arguments))
        found = results.get(key)
        if found is None:
            if len(results) >= 16:
                results.clear()
            # Holding the arguments keeps their ids from being reused.
            found = results[key] = (arguments, function(*arguments))
        return found[1]

    return remembered


@by_identity
def _positions(levels: tuple[str, ...]) -> dict[str, int]:
    return {level: code for code, level in enumerate(levels)}


@by_identity
def _translation(old: tuple[str, ...], new: tuple[str, ...], numeric: bool) -> Index | None:
    """The new code of each old level, then -1 for code -1 to find; None if nothing changes."""
    if old == new:
        return None
    positions = _positions(new)
    if numeric and not all(level in positions for level in old):
        # A reader that took the code 0800 for a number has made it 800.
        positions = {
            level.lstrip("0") or "0": code for code, level in enumerate(new) if level.isdigit()
        } | positions
    return np.array([positions.get(level, UNSEEN) for level in old] + [-1], dtype=np.int32)


def code_type(count: int) -> type[np.signedinteger[Any]]:
    """The smallest type for the codes of `count` levels, with room to add one."""
    return np.int8 if count < 2**7 else np.int16 if count < 2**15 else np.int32


def number_label(value: float) -> str:
    """A number as R labels it: 15 digits, in the shorter notation. Whole numbers keep every digit."""
    if value != value or abs(value) == np.inf:
        return "NaN" if value != value else "Inf" if value > 0 else "-Inf"
    if value == int(value) and abs(value) < 2**63:
        return str(int(value))
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    fixed, scientific = f"{value:.{max(decimals, 0)}f}", f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific


def labelled(
    codes: Index,
    labels: Sequence[str | None],
    *,
    sort: bool = False,
    ordered: bool = False,
    numbers: Array | None = None,
) -> Factor:
    """The factor whose row i has `labels[codes[i]]`. Equal labels are merged, and None is missing."""
    distinct = [label for label in dict.fromkeys(labels) if label is not None]
    levels = tuple(sorted(distinct) if sort else distinct)
    if levels == tuple(labels):
        return Factor(codes.astype(code_type(len(levels)), copy=False), levels, ordered, numbers)
    position: dict[str | None, int] = {level: code for code, level in enumerate(levels)}
    table = np.array([position.get(label, -1) for label in labels] + [-1], dtype=code_type(len(levels)))
    if numbers is not None:
        found, first = np.unique(table[:-1], return_index=True)
        numbers = numbers[first[found >= 0]]
    return Factor(table[codes], levels, ordered, numbers)


def as_logical(values: Mask, absent: Mask | None = None) -> Factor:
    """The factor with levels FALSE and TRUE, missing where `absent`."""
    codes = values.view(np.int8)
    if absent is not None:
        codes = np.where(absent, np.int8(-1), codes)
    return Factor(codes, LOGICAL_LEVELS, False, _LOGICAL_NUMBERS)


def as_factor(values: Array) -> Factor:
    """A level for each distinct number, in numeric order, with the same label in every chunk."""
    low, high = (values.min(), values.max()) if len(values) > 256 else (np.nan, np.nan)
    if -(2.0**53) < low <= high < min(low + 4 * len(values), 2.0**53) and (np.rint(values) == values).all():
        # Whole numbers in a narrow range, as most ids are, need no sort.
        offsets = (values - low).astype(np.intp)
        present = np.bincount(offsets) > 0
        numbers, codes = np.flatnonzero(present) + low, (np.cumsum(present) - 1)[offsets]
    else:
        numbers, codes = np.unique(values, return_inverse=True)
        rounded = numbers[(abs(numbers) >= 2.0**53) & (abs(numbers) < 2.0**64)]
        if len(rounded):
            raise BattenError(
                f"Numbers as long as {rounded[0]:.0f} lose their last digits, so different ones could "
                "become one level. Convert such ids to text or to categories."
            )
    if are_whole(numbers):
        levels = tuple(map(str, numbers.astype(np.int64).tolist()))
        return Factor(codes.astype(code_type(len(levels)), copy=False), levels, False, numbers)
    labels = [number_label(number) if number == number else None for number in numbers.tolist()]
    return labelled(codes, labels, numbers=numbers)


def are_whole(numbers: Array) -> bool:
    """Whether they are all integers that a float holds exactly, so that each has a label of its own."""
    return bool(((np.rint(numbers) == numbers) & (np.abs(numbers) < 2.0**53)).all())


def id_codes(values: Array, levels: tuple[str, ...]) -> Index | None:
    """The codes of many ids among `levels`, found faster by number than by label. None if any is absent."""
    if len(values) <= 256 or (ids := _ids(levels)) is None:
        return None
    codes = ids.get_indexer(values).astype(np.int32)
    return codes if codes.min() >= 0 else None


@by_identity
def _ids(levels: tuple[str, ...]) -> "pd.Index | None":
    try:
        numbers = np.array(list(map(int, levels)), np.float64)
    except (ValueError, OverflowError):
        return None
    plain = are_whole(numbers) and tuple(map(str, numbers.astype(np.int64).tolist())) == levels
    # Asking builds the index's table now, before threads share it.
    return (
        ids if plain and (ids := pd.Index(numbers)).is_unique and len(ids.get_indexer(numbers[:1])) else None
    )


def missing(column: Column) -> Mask | None:
    """The rows that have a missing value, or None if none has."""
    if isinstance(column, Factor):
        return column.codes < 0 if len(column) and column.codes.min() < 0 else None
    # Either is NaN if any value is, and needs no temporary array. The first is quicker to call.
    if (probe := np.vdot(column, column) if column.size < 4096 else column.min()) == probe:
        return None
    return np.isnan(column) if column.ndim == 1 else np.asarray(np.isnan(column).any(axis=1))
