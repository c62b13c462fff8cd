"""The kinds of data in memory, each behind the same few operations."""

import operator
import weakref
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import pandas as pd

from batten.arrays import Index
from batten.data.alignment import aligned
from batten.data.columns import by_identity
from batten.data.convert import Converted, convert
from batten.errors import BattenError, unknown

_ALWAYS_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_FEW_BLOCKS = 200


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


class Frame(Protocol):
    header: Header
    rows: int

    def read(self, name: str) -> Converted: ...


_header = lru_cache(maxsize=8)(Header)
"""Many fits to one wide frame share its header, which would take longer to make than each of them."""


@by_identity
def _pandas_header(columns: pd.Index) -> Header:
    return Header(columns.tolist())


_snapshots: dict[int, tuple[list[Any], pd.DataFrame]] = {}
"""By the id of each live frame of many blocks: the objects that it was last made of, and its copy."""


def _snapshot(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy that later edits do not reach."""
    if not (_ALWAYS_COPY_ON_WRITE or pd.options.mode.copy_on_write is True):
        return frame.copy()
    blocks = frame._mgr.blocks
    if len(blocks) <= _FEW_BLOCKS:
        return frame.copy(deep=False)
    # `read_csv` gives each column a block, and even a lazy copy of thousands takes as long as many fits. It
    # can be used again while the frame has the same arrays: as they are shared, an edit replaces them.
    # Text is wrapped, and an edit through `.array` replaces only what is inside.
    arrays = [getattr(block.values, "_pa_array", block.values) for block in blocks]
    key, parts = id(frame), [frame.columns, frame.index, *arrays]
    last = _snapshots.get(key)
    if last is None:
        weakref.finalize(frame, _snapshots.pop, key, None)
    if last is None or len(last[0]) != len(parts) or not all(map(operator.is_, last[0], parts)):
        last = _snapshots[key] = parts, frame.copy(deep=False)
    return last[1]


class PandasFrame:
    def __init__(self, frame: pd.DataFrame, snapshot: bool) -> None:
        self.header, self.rows = _pandas_header(frame.columns), len(frame)
        self._frame = _snapshot(frame) if snapshot else frame

    @property
    def index(self) -> pd.Index:
        return self._frame.index

    def read(self, name: str) -> Converted:
        # The public `frame[name]` builds a Series, which takes longer than the rest of a small prediction.
        return convert(self._frame._get_column_array(self.header.position(name)), name)


class PolarsFrame:
    def __init__(self, frame: Any) -> None:
        self.header, self.rows, self._frame = _header(tuple(frame.columns)), frame.height, frame.clone()

    def read(self, name: str) -> Converted:
        return convert(self._frame.to_series(self.header.position(name)), name)


class ArrowFrame:
    def __init__(self, table: Any) -> None:
        self.header, self.rows, self._table = _header(tuple(table.schema.names)), table.num_rows, table

    def read(self, name: str) -> Converted:
        from batten.data.arrow import from_field

        position = self.header.position(name)
        return from_field(self._table.column(position), self._table.field(position))


class DictFrame:
    """Columns by name. Series are matched to the first by index, and the rest by position.

    A single value stands for every row.
    """

    def __init__(self, columns: Mapping[Any, Any], snapshot: bool) -> None:
        self.header = Header(columns)
        self._columns = [_copy(values) if snapshot else values for values in columns.values()]
        self._lengths = [_length(values) for values in self._columns]
        lengths = set(self._lengths) - {None}
        if len(lengths) > 1:
            examples = dict(zip(self._lengths, self.header.names, strict=True))
            counts = ", ".join(f"`{name}` has {rows}" for rows, name in examples.items() if rows is not None)
            raise BattenError(f"The columns differ in length: {counts}. Give each one a value for every row.")
        self.rows: int = (lengths.pop() or 0) if lengths else min(len(columns), 1)
        self.index = next((each.index for each in self._columns if isinstance(each, pd.Series)), None)

    def read(self, name: str) -> Converted:
        position = self.header.position(name)
        values = self._columns[position]
        if self._lengths[position] is not None:
            return convert(aligned(name, values, self.index), name)
        stored, kind = convert([values[()] if isinstance(values, np.ndarray) else values], name)
        return (stored if self.rows == 1 else stored[np.zeros(self.rows, dtype=np.intp)]), kind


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
class TakenFrame:
    """Some rows of another frame."""

    header: Header
    rows: int
    whole: Frame
    index: Index

    def read(self, name: str) -> Converted:
        stored, kind = self.whole.read(name)
        return stored[self.index], kind
