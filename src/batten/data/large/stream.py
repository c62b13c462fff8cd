"""Tables that are too large for memory, and are read again on every pass."""

import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from batten.data.columns import ROW, Column, Columns
from batten.data.convert import Stored
from batten.data.frames import Header
from batten.data.large.batches import Pass, ReadBatch, blank, concatenate, drawn
from batten.data.source import Source, add
from batten.data.table import CHUNK_ROWS, NO_EXTRA, RowFunction, Table, Write
from batten.errors import BattenError, listing
from batten.progress import PATIENCE, progress
from batten.threads import parallel_each

S = TypeVar("S")
Names = tuple[str, ...]

BATCH_ROWS = 4 * CHUNK_ROWS
"""Rows that are read at once."""

RESERVE_ROWS = 2**17
"""The largest sample that needs no pass of its own."""


class LargeTable(Table):
    """A table read in passes, each of which must find the same data as those before it."""

    def __init__(self, header: Header, counted_rows: int | None = None) -> None:
        self.header, self.counted_rows = header, counted_rows
        self.passes = 0
        self._checksums: dict[Names, Any] = {}

    @abstractmethod
    def _pass(self, names: Names, fn: Callable[[Columns], Any] | None) -> Pass:
        """Sum `fn` over the chunks."""

    @abstractmethod
    def _draw(self, names: Names, count: int) -> list[Columns]:
        """Pieces that hold the rows `drawn` for a sample of `count`, and perhaps more."""

    def remote_rows(self) -> int:
        """As in `Source`."""
        return 0

    def _changed_part(self) -> str:
        return "The data"

    def _checked(self, names: Iterable[str], extra: Mapping[str, Column] = NO_EXTRA) -> Names:
        if extra:
            raise BattenError(
                f"An array ({listing(extra)}) cannot be matched to the rows of data that is read in pieces. "
                "Put it in the data, and give the name of its column."
            )
        names = tuple(dict.fromkeys(names))
        for name in names:
            self.kind(name)
        return names

    def _empty(self, names: Names) -> Columns:
        chunk: dict[str, Any] = {name: blank(self.kind(name), 0) for name in names}
        chunk[ROW] = np.arange(0)
        return chunk

    def _verify(self, found: Pass) -> None:
        rows = self.counted_rows = found.rows if self.counted_rows is None else self.counted_rows
        altered = [
            names
            for names, (total, allowed) in (found.checksums or {}).items()
            if abs(self._checksums.setdefault(names, total) - total) > allowed
        ]
        if rows != found.rows or altered:
            how = (
                f"there were {rows} rows, and now there are {found.rows}"
                if rows != found.rows
                else f"the values of {listing(sorted(altered, key=len)[0])} are not those read before"
            )
            raise BattenError(
                f"{self._changed_part()} changed between passes: {how}. Fit again, on data that stays "
                "the same: finish writing it first, and give any random step in its query a seed."
            )

    def sum(self, names: Names, fn: Callable[[Columns], S]) -> S:
        found = self._pass(names, fn)
        self._verify(found)
        return found.total if found.rows else fn(self._empty(names))

    def source(self, names: Iterable[str], extra: Mapping[str, Column] = NO_EXTRA) -> Source[Columns]:
        return _Passes(self, self._checked(names, extra))

    def sample(
        self, names: Iterable[str], count: int, extra: Mapping[str, Column] = NO_EXTRA
    ) -> tuple[Columns, float]:
        names = self._checked(names, extra)
        pieces = self._draw(names, count)
        if not self.counted_rows:
            return self._empty(names), 1.0
        masks = [drawn(piece[ROW], count / self.counted_rows) for piece in pieces]
        kept = [
            {name: piece[name][mask] for name in (*names, ROW)}
            for piece, mask in zip(pieces, masks, strict=True)
        ]
        chunk = concatenate(kept)
        return chunk, len(chunk[ROW]) / self.counted_rows


@dataclass
class _Passes(Source[Columns]):
    table: LargeTable
    names: Names

    def sum(self, fn: Callable[[Columns], S]) -> S:
        return self.table.sum(self.names, fn)

    def remote_rows(self) -> int:
        return self.table.remote_rows()


class Read(NamedTuple):
    """A batch as its library gave it. It is decoded later, while another thread reads the next."""

    rows: int
    decode: Callable[[], dict[str, Stored]]
    kept: dict[str, Any]
    """Further columns, which are not decoded."""


class _Reserve(NamedTuple):
    names: frozenset[str]
    size: int
    pieces: list[Columns]


class StreamedTable(LargeTable):
    """A large table that this process reads from start to end, its threads taking a batch each."""

    _reserve: _Reserve | None = None
    _seconds = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_reserve": None}

    @abstractmethod
    def _read(self, names: Names, keep: Names) -> Generator[Read, None, None]:
        """The batches of these columns, in order."""

    def _scan(
        self,
        names: Names,
        work: Callable[[ReadBatch], S],
        consume: Callable[[dict[str, Any], S], object],
        keep: Names = (),
    ) -> None:
        def numbered(reads: Iterable[Read]) -> Iterable[tuple[int, Read]]:
            first_row = 0
            for read in reads:
                yield first_row, read
                first_row += read.rows

        def run(item: tuple[int, Read]) -> tuple[Read, S]:
            first_row, read = item
            return read, work(ReadBatch(read.decode(), first_row, read.rows))

        def finish(result: tuple[Read, S]) -> None:
            consume(result[0].kept, result[1])
            advance(result[0].rows)

        self.passes += 1
        start = time.monotonic()
        reads = self._read(names, keep)
        with progress(f"Pass {self.passes}", self.counted_rows, "rows", PATIENCE - self._seconds) as advance:
            try:
                parallel_each(run, numbered(reads), finish)
            finally:
                # A traceback would keep the reader open. It cannot be closed while a thread is inside it.
                with suppress(ValueError):
                    reads.close()
        self._seconds += time.monotonic() - start

    def _in_reserve(self, names: Names, count: int) -> bool:
        return self._reserve is not None and self._reserve.names >= set(names) and self._reserve.size >= count

    def _pass(self, names: Names, fn: Callable[[Columns], Any] | None, size: int = RESERVE_ROWS) -> Pass:
        """The first pass over some columns also sets aside a sample of them."""
        drawing = not self._in_reserve(names, size)
        found, pieces = Pass(), []

        def work(batch: ReadBatch) -> tuple[Pass, list[Columns]]:
            # Until the rows are counted, those up to here give a fraction that is too large, never too small.
            rows = self.counted_rows or batch.first_row + batch.rows or 1
            return batch.sum(fn), [batch.sample(size / rows)] if drawing else []

        def consume(_: object, result: tuple[Pass, list[Columns]]) -> None:
            nonlocal found
            found = add(found, result[0])
            pieces.extend(result[1])

        self._scan(names, work, consume)
        if drawing:
            self._reserve = _Reserve(frozenset(names), size, pieces)
        return found

    def _draw(self, names: Names, count: int) -> list[Columns]:
        if not self._in_reserve(names, count):
            self._verify(self._pass(names, None, max(count, RESERVE_ROWS)))
        assert self._reserve is not None
        return self._reserve.pieces

    def each_result(
        self, names: Iterable[str], fn: RowFunction, outputs: Sequence[str], keep: Sequence[str], write: Write
    ) -> None:
        self._scan(self._checked(names), partial(ReadBatch.apply, fn=fn, outputs=outputs), write, tuple(keep))
