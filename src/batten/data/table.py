"""A table: named columns that are read as chunks of rows."""

import os
import pathlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data.columns import ROW, Column, Columns, Factor, Kind
from batten.data.convert import Converted, Stored, widen
from batten.data.frames import Header, HeldFrame, JoinedFrame, MemoryFrame, TakenFrame
from batten.data.source import Source, in_memory, not_in_memory
from batten.errors import BattenError
from batten.threads import parallel_map

CHUNK_ROWS = 32768
"""About as many rows as keep a chunk's working arrays in a core's cache."""
PLENTY_OF_CHUNKS = 16

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")

NO_EXTRA: Mapping[str, Column] = MappingProxyType({})

Path: TypeAlias = str | os.PathLike[str]
RowFunction: TypeAlias = Callable[[Columns], dict[str, Array]]
Write: TypeAlias = Callable[[dict[str, Any], dict[str, Array]], None]


class Table(ABC):
    """Data of any size. `rows` is None unless it is in memory."""

    header: Header
    rows: int | None = None
    in_memory = False
    lists_files = True
    """Whether `reads_from` knows every file that it reads."""
    from_text = False
    """Whether its unconverted columns are cells of text, whatever they mean."""
    reads_text = False
    """Whether `expecting` can change any column."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.header.names

    @property
    def index(self) -> pd.Index | None:
        """The labels of the rows, if they are in memory and come from pandas."""
        return None

    @abstractmethod
    def kind(self, name: str) -> Kind:
        """What the column held before it became numbers or a factor."""

    @abstractmethod
    def source(self, names: Iterable[str], extra: Mapping[str, Column] = NO_EXTRA) -> Source[Columns]:
        """Chunks of these columns, of the row-aligned `extra` ones, and of row numbers under `ROW`."""

    @abstractmethod
    def sample(
        self, names: Iterable[str], count: int, extra: Mapping[str, Column] = NO_EXTRA
    ) -> tuple[Columns, float]:
        """A chunk of about `count` rows from all over the data, and the fraction of rows that they are."""

    @abstractmethod
    def each_result(
        self, names: Iterable[str], fn: RowFunction, outputs: Sequence[str], keep: Sequence[str], write: Write
    ) -> None:
        """For each run of rows, `write` the columns `keep`, unconverted, and `fn`'s `outputs`."""

    def map_rows(self, names: Iterable[str], fn: RowFunction, outputs: Sequence[str]) -> Any:
        """The `outputs` that `fn` makes of each chunk as a lazy frame, for a table that has such a thing."""
        raise BattenError(
            "A result for each row of data that is read in pieces goes to a file. "
            'Name one, as in `to="predictions.parquet"`, or load the rows into a data frame.'
        )

    @property
    def ordered(self) -> bool:
        """Whether the rows come in the same order whenever they are read."""
        return True

    def expecting(self, uses: Mapping[str, str]) -> "Table":
        """The same rows, with any text in a file read for the use that a model has for each column.

        As a `number`, `01` is 1. As a `category`, `5 mg` is a label. As `text`, every cell is a label,
        and as `text with NA` even `NA` is. With no use, `01` is a label and `5 mg` is 5.
        """
        return self

    def reads_from(self, target: pathlib.Path) -> bool:
        """Whether a file at this real path is, or would become, part of the table."""
        return False

    def only(self, names: Sequence[str]) -> "Table | None":
        """The table as it may be pickled: with no values of other columns. None if that cannot be done."""
        return None

    def columns(self, names: Iterable[str]) -> Columns:
        """Whole columns."""
        raise not_in_memory("This")

    def take(self, rows: Index) -> "Table":
        """The table of these rows."""
        raise not_in_memory("Choosing rows by their number")


def is_parquet(path: pathlib.Path) -> bool:
    """By its name or by its first bytes."""
    with suppress(OSError), path.open("rb") as file:
        return path.suffix.lower() in PARQUET_SUFFIXES or file.read(5) == b"PAR1\x15"
    return False


def spans(rows: int) -> list[slice]:
    """Even slices of about `CHUNK_ROWS` rows. There is always one.

    Where the threads have plenty to share, they grow by up to a third, which spreads their fixed costs.
    """
    count = max(1, round(rows / CHUNK_ROWS))
    count = max(min(count, PLENTY_OF_CHUNKS), 3 * count // 4)
    # An even count gives two threads equal shares.
    count += count > 1 and count % 2
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def cut(stored: Mapping[str, Stored], first_row: int, rows: slice | Index) -> Columns:
    """The chunk of these rows."""
    chunk: dict[str, Any] = {name: widen(column[rows]) for name, column in stored.items()}
    if isinstance(rows, slice):
        chunk[ROW] = np.arange(first_row + rows.start, first_row + rows.stop)
    else:
        chunk[ROW] = first_row + rows
    return chunk


class MemoryTable(Table):
    """A frame in memory, each of whose columns is converted when it is first used."""

    rows: int
    in_memory = True

    def __init__(self, frame: MemoryFrame) -> None:
        self.header, self.rows, self._frame = frame.header, frame.rows, frame
        self._converted: dict[str, Converted] = {}

    @property
    def index(self) -> pd.Index | None:
        return getattr(self._frame, "index", None)

    @property
    def row_labels(self) -> pd.Index:
        """The index, or else the rows' positions."""
        return pd.RangeIndex(self.rows) if self.index is None else self.index

    def original(self, name: str) -> Any:
        """The column as the frame or file has it, or else as it was read."""
        frame: Any = self._frame
        if hasattr(frame, "original"):
            return frame.original(name)
        stored, kind = self.read(name)
        if isinstance(stored, Factor):
            return pd.Categorical.from_codes(stored.codes, stored.levels)
        return stored if kind == "number" else pd.to_datetime(stored, unit="D").round("ms")

    def read(self, name: str) -> Converted:
        converted = self._converted.get(name)
        if converted is None:
            converted = self._converted[name] = self._frame.read(name)
        return converted

    def stored(self, names: Iterable[str], extra: Mapping[str, Column] = NO_EXTRA) -> dict[str, Stored]:
        """The columns as they are kept, before they are cut and widened."""
        if self.rows > 4 * CHUNK_ROWS:
            names = tuple(names)
            parallel_map(self.read, [name for name in names if name not in self._converted])
        stored = {name: self.read(name)[0] for name in names}
        for name, column in extra.items():
            if len(column) != self.rows:
                raise BattenError(
                    f"`{name}` has {len(column)} values, and the data has {self.rows} rows. Give one per row."
                )
            stored[name] = column
        return stored

    def kind(self, name: str) -> Kind:
        return self.read(name)[1]

    def columns(self, names: Iterable[str]) -> Columns:
        return {name: widen(column) for name, column in self.stored(names).items()}

    def source(self, names: Iterable[str], extra: Mapping[str, Column] = NO_EXTRA) -> Source[Columns]:
        stored = self.stored(names, extra)
        if self.rows > CHUNK_ROWS:
            return in_memory(spans(self.rows)).map(partial(cut, stored, 0))
        chunk: dict[str, Any] = {name: widen(column) for name, column in stored.items()}
        chunk[ROW] = np.arange(self.rows)
        return in_memory([chunk])

    def take(self, rows: Index) -> Table:
        index = np.flatnonzero(rows) if rows.dtype.kind == "b" else rows.copy()
        return MemoryTable(TakenFrame(self.header, len(index), self, index))

    def sample(
        self, names: Iterable[str], count: int, extra: Mapping[str, Column] = NO_EXTRA
    ) -> tuple[Columns, float]:
        stored = self.stored(names, extra)
        if count >= self.rows:
            return cut(stored, 0, slice(0, self.rows)), 1.0
        # One row at random from each of `count` runs of rows: even, yet blind to any period in the data.
        edges = np.arange(count + 1) * self.rows // count
        offsets = np.random.default_rng(0).random(count) * np.diff(edges)
        return cut(stored, 0, edges[:-1] + offsets.astype(np.int64)), count / self.rows

    def each_result(
        self, names: Iterable[str], fn: RowFunction, outputs: Sequence[str], keep: Sequence[str], write: Write
    ) -> None:
        results = self.source(names).collect(fn)
        columns = {name: np.concatenate([each[name] for each in results]) for name in outputs}
        write({name: self.original(name) for name in keep}, columns)

    def only(self, names: Sequence[str]) -> Table:
        return self.held(names, None, self.index)

    def held(self, names: Sequence[str], rows: Index | None, index: pd.Index | None = None) -> Table:
        """These columns alone, at these rows or else at all, with `index` as their labels."""
        columns = {name: self.read(name) for name in names}
        if rows is not None:
            columns = {name: (stored[rows], kind) for name, (stored, kind) in columns.items()}
        return MemoryTable(
            HeldFrame(Header(columns), self.rows if rows is None else len(rows), columns, index)
        )

    def joined(self, other: "MemoryTable") -> Table:
        """With the columns of another table that has as many rows."""
        return MemoryTable(JoinedFrame(self, other))
