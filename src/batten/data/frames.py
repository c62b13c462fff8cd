"""The kinds of data in memory, each behind the same few operations."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import pandas as pd

from batten.arrays import Index
from batten.data.alignment import aligned
from batten.data.columns import Factor, as_logical, by_identity
from batten.data.convert import Converted, days, from_categories, from_list, from_numpy
from batten.errors import BattenError, unknown

_ALWAYS_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_FEW_ROWS, _FEW_COLUMNS = 1000, 50
_FLOATS = {np.dtype(np.float64)}


def convert(values: Any, name: str) -> Converted:
    """One column of any library as numbers or a factor, and its kind."""
    if type(values) is np.ndarray:
        return from_numpy(values, name)
    if isinstance(values, pd.Series | pd.Index):
        return convert(values.array, name)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return _from_pandas(values, name)
    if isinstance(values, list | tuple):
        return from_list(values, name)
    if isinstance(values, np.ma.MaskedArray):
        return from_list(values.tolist(), name)
    library = type(values).__module__.partition(".")[0]
    if library in ("polars", "pyarrow"):
        from batten.data import arrow

        return (arrow.from_polars if library == "polars" else arrow.from_arrow)(values, name)
    return from_numpy(np.asarray(values), name)


def _from_pandas(values: Any, name: str) -> Converted:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return from_categories(values.codes, dtype.categories.tolist(), bool(dtype.ordered))
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        return convert(values.__arrow_array__(), name)
    if isinstance(dtype, pd.PeriodDtype):
        return _from_pandas(values.to_timestamp(), name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return days(np.asarray(values.tz_convert(None))), "instant"
    if isinstance(dtype, pd.BooleanDtype):
        return as_logical(values.to_numpy(bool, na_value=False), values.isna()), "logical"
    if isinstance(values, pd.arrays.IntegerArray | pd.arrays.FloatingArray):
        return values.to_numpy(np.float64, na_value=np.nan), "number"
    return from_numpy(np.asarray(values), name)


class Header:
    """The names of the columns, as text. A repeated name is an error only once it is used."""

    def __init__(self, labels: Iterable[object]) -> None:
        self.names = tuple(map(str, labels))
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._repeats = len(self._positions) < len(self.names)

    def position(self, name: str) -> int:
        position = self._positions.get(name)
        if position is None:
            raise unknown("column", name, self.names)
        if self._repeats and (count := self.names.count(name)) > 1:
            raise BattenError(f"The data has {count} columns named `{name}`. Rename or drop all but one.")
        return position


class MemoryFrame(Protocol):
    header: Header
    rows: int

    def read(self, name: str) -> Converted: ...


_header = lru_cache(maxsize=8)(Header)
"""Many fits to one wide frame share its header, which would take longer to make than each of them."""


@by_identity
def _pandas_header(columns: pd.Index) -> Header:
    return Header(columns.tolist())


def _detached(converted: Converted) -> Converted:
    """A copy. Any library's frame can be a view of an array that its owner goes on to change."""
    stored, kind = converted
    return replace(stored, codes=stored.codes.copy()) if isinstance(stored, Factor) else stored.copy(), kind


class PandasFrame:
    def __init__(self, frame: pd.DataFrame, snapshot: bool) -> None:
        self.header, self.rows, self._snapshot = _pandas_header(frame.columns), len(frame), snapshot
        self.index, self._numbers = frame.index, None
        self._single = self.rows == 1 and not snapshot
        few = self.rows <= _FEW_ROWS and len(self.header.names) <= _FEW_COLUMNS and not self._single
        if few and set(frame.dtypes.values) == _FLOATS:
            # Taking each column out of pandas would be a third of a small prediction's time.
            self._numbers = np.array(frame.values.T, order="C")
        else:
            lazily = _ALWAYS_COPY_ON_WRITE or pd.options.mode.copy_on_write is True
            self._frame = frame.copy(deep=not lazily) if snapshot else frame

    def original(self, name: str) -> Any:
        position = self.header.position(name)
        if self._numbers is not None:
            return pd.Series(self._numbers[position], self.index, name=name, copy=True)
        # By name takes half the time, which counts in a small prediction.
        labels = self._frame.columns
        return self._frame[name] if labels.nlevels == 1 and name in labels else self._frame.iloc[:, position]

    def read(self, name: str) -> Converted:
        if self._numbers is not None:
            return self._numbers[self.header.position(name)].copy(), "number"
        # One row to predict is fetched several times faster by the cell than by the column.
        if self._single and type(value := self._frame.iat[0, self.header.position(name)]) is np.float64:
            return np.array([value]), "number"
        column = self.original(name)
        converted = convert(column.values if isinstance(column.dtype, np.dtype) else column.array, name)
        return _detached(converted) if self._snapshot else converted


class PolarsFrame:
    def __init__(self, frame: Any, snapshot: bool) -> None:
        self.header, self.rows = _header(tuple(frame.columns)), frame.height
        self._frame, self._snapshot = frame.clone(), snapshot

    def original(self, name: str) -> Any:
        return self._frame.to_series(self.header.position(name))

    def read(self, name: str) -> Converted:
        converted = convert(self.original(name), name)
        return _detached(converted) if self._snapshot else converted


class ArrowFrame:
    def __init__(self, table: Any, snapshot: bool) -> None:
        self.header, self.rows = _header(tuple(table.schema.names)), table.num_rows
        self._table, self._snapshot = table, snapshot

    def original(self, name: str) -> Any:
        return self._table.column(self.header.position(name))

    def read(self, name: str) -> Converted:
        from batten.data.arrow import from_field

        converted = from_field(self.original(name), self._table.field(self.header.position(name)))
        return _detached(converted) if self._snapshot else converted


class DictFrame:
    """Columns by name. Series are matched to the first by index, and the rest by position.

    A single value stands for every row.
    """

    def __init__(self, columns: Mapping[Any, Any], snapshot: bool) -> None:
        self.header, self._snapshot = Header(columns), snapshot
        self._columns = [_copy(values) if snapshot else values for values in columns.values()]
        self._lengths = [_length(values) for values in self._columns]
        lengths = set(self._lengths) - {None}
        if len(lengths) > 1:
            examples = dict(zip(self._lengths, self.header.names, strict=True))
            counts = ", ".join(f"`{name}` has {rows}" for rows, name in examples.items() if rows is not None)
            raise BattenError(f"The columns differ in length: {counts}. Give each one a value for every row.")
        self.rows: int = (lengths.pop() or 0) if lengths else min(len(columns), 1)
        self.index = next((each.index for each in self._columns if isinstance(each, pd.Series)), None)

    def original(self, name: str) -> Any:
        position = self.header.position(name)
        values = self._columns[position]
        if self._lengths[position] is not None:
            return aligned(name, values, self.index)
        return [values[()] if isinstance(values, np.ndarray) else values] * self.rows

    def read(self, name: str) -> Converted:
        values = self.original(name)
        converted = convert(values, name)
        copied = isinstance(values, np.ndarray | list)
        return _detached(converted) if self._snapshot and not copied else converted


def _length(values: Any) -> int | None:
    """None for a single value."""
    if type(values) is list or (type(values) is np.ndarray and values.ndim):
        return len(values)
    if isinstance(values, float | str | bytes | dict | set) or not isinstance(values, Sized):
        return None
    return None if isinstance(values, np.ndarray) and not values.ndim else len(values)


def _copy(values: Any) -> Any:
    if isinstance(values, pd.Series):
        return values.copy(deep=not _ALWAYS_COPY_ON_WRITE)
    if hasattr(values, "copy"):
        return values.copy()
    return values.clone() if hasattr(values, "clone") else values


@dataclass
class HeldFrame:
    """Some columns of another frame, which is let go."""

    header: Header
    rows: int
    columns: dict[str, Converted]
    index: pd.Index | None

    def read(self, name: str) -> Converted:
        self.header.position(name)
        return self.columns[name]


@dataclass
class TakenFrame:
    """Some rows of another frame."""

    header: Header
    rows: int
    whole: MemoryFrame
    positions: Index

    @property
    def index(self) -> pd.Index | None:
        labels = getattr(self.whole, "index", None)
        return None if labels is None else labels[self.positions]

    def read(self, name: str) -> Converted:
        stored, kind = self.whole.read(name)
        return stored[self.positions], kind


class JoinedFrame:
    """Two frames side by side. Of two columns with one name, it has the right one."""

    def __init__(self, left: MemoryFrame, right: MemoryFrame) -> None:
        self._left, self._right, self._names = left, right, frozenset(right.header.names)
        own = [name for name in left.header.names if name not in self._names]
        self.header, self.rows = Header([*own, *right.header.names]), left.rows
        self.index = getattr(left, "index", None)

    def read(self, name: str) -> Converted:
        return (self._right if name in self._names else self._left).read(name)
