"""The work on one batch of a large table, wherever it runs: sums, a checksum and a sample."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.data.columns import ROW, TIMES, Column, Columns, Factor, Kind, as_logical, by_identity, missing
from batten.data.convert import Converted, Stored, widen
from batten.data.sketches import Keys, LevelCounts, scramble
from batten.data.source import add
from batten.data.table import RowFunction, cut, spans
from batten.data.zones import refuse_mixed_zones
from batten.errors import BattenError


class Pass(NamedTuple):
    """What a pass has found so far. `checksums` are kept by the names of the columns that they cover."""

    total: Any = None
    rows: int = 0
    checksums: dict[tuple[str, ...], int] | None = None


@dataclass(frozen=True)
class Batch:
    """Consecutive rows that were read together."""

    stored: dict[str, Stored]
    first_row: int
    rows: int

    def sum(self, fn: Callable[[Columns], Any] | None) -> Pass:
        found = Pass()
        for span in spans(self.rows) if self.rows else ():
            chunk = cut(self.stored, self.first_row, span)
            checksums = _checksums(chunk)
            found = add(found, Pass(fn(chunk) if fn else None, len(chunk[ROW]), checksums))
        return found

    def apply(self, fn: RowFunction, outputs: Sequence[str]) -> dict[str, Array]:
        """The named results of `fn` for every row."""
        results = [fn(cut(self.stored, self.first_row, span)) for span in spans(self.rows) if self.rows]
        return {name: np.concatenate([np.empty(0), *(each[name] for each in results)]) for name in outputs}

    def sample(self, fraction: float) -> Columns:
        rows = np.arange(self.first_row, self.first_row + self.rows)
        return cut(self.stored, self.first_row, np.flatnonzero(drawn(rows, fraction)))


def drawn(rows: Any, fraction: float) -> Any:
    """Which of these row numbers are in the sample. A smaller sample is part of every larger one."""
    return scramble((rows + 1).view(np.uint64)) <= np.uint64(min(int(fraction * 2**64), 2**64 - 1))


@by_identity
def _level_keys(levels: tuple[str, ...]) -> Keys:
    return np.array(
        [zlib.crc32(level.encode(errors="replace")) + 1 for level in levels] + [0], dtype=np.uint64
    )


def _checksums(chunk: Columns) -> dict[tuple[str, ...], int]:
    """Sums modulo 2⁶⁴, which ignore the order of rows: of each column's bits, and of a hash of each row."""
    bits = {
        name: _level_keys(column.levels).take(column.codes)
        if isinstance(column, Factor)
        else column.view(np.uint64)
        for name, column in chunk.items()
        if name != ROW
    }
    checksums: dict[tuple[str, ...], int] = {(name,): int(each.sum()) for name, each in bits.items()}
    if len(bits) > 1:
        rows = reduce(np.add, bits.values())
        rows ^= rows >> np.uint64(32)
        checksums[tuple(sorted(bits))] = int(rows @ rows)
    return checksums


def blank(kind: Kind, rows: int) -> Column:
    """A column in which every value is missing."""
    if kind == "logical":
        return as_logical(np.zeros(rows, dtype=bool), np.ones(rows, dtype=bool))
    return (
        np.full(rows, np.nan) if kind in ("number", *TIMES) else Factor(np.full(rows, -1, dtype=np.int8), ())
    )


def conform(converted: Converted, name: str, kind: Kind, place: str) -> Stored:
    """A batch's column as the kind that the table has. One with no values can be of any."""
    stored, found = converted
    if found == kind or {found, kind} == {"text", "category"}:
        return stored
    absent = missing(widen(stored))
    if len(stored) and (absent is None or not absent.all()):
        refuse_mixed_zones({f"`{name}` in {place}": found, f"`{name}` elsewhere": kind})
        raise BattenError(
            f"The column `{name}` is of type {found} in {place}, and of type {kind} elsewhere. "
            "Give it the same type throughout."
        )
    return blank(kind, len(stored))


def concatenate(chunks: Sequence[Mapping[str, Any]]) -> Columns:
    """One chunk of several, whose factors may have different levels."""
    joined: Columns = {}
    for name in chunks[0]:
        parts = [chunk[name] for chunk in chunks]
        if isinstance(parts[0], Factor):
            found = reduce(add, (LevelCounts.of(part, None) for part in parts))
            union = parts[0] if found.orders is None and found.levels == parts[0].levels else found.finish()
            codes: Index = np.concatenate([part.recode(union.levels) for part in parts])
            joined[name] = Factor(codes, union.levels, union.ordered, union.numbers)
        else:
            joined[name] = np.concatenate(parts)
    return joined
