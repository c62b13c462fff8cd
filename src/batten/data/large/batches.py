"""The work on one batch of a large table, wherever it runs: sums, a checksum and a sample."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.data.columns import ROW, TIMES, Column, Columns, Factor, Kind, as_logical, by_identity, missing
from batten.data.convert import Converted, Stored, unsupported, widen
from batten.data.levels import LevelCounts
from batten.data.source import add
from batten.data.table import RowFunction, cut, spans
from batten.data.zones import refuse_mixed_zones
from batten.errors import BattenError
from batten.hashing import scramble

_ABSENT = 0.7390851
"""What a missing value adds to a checksum: a number that data is unlikely to hold."""


class Pass(NamedTuple):
    """What a pass has found so far. `checksums` are kept by the names of the columns that they cover."""

    total: Any = None
    rows: int = 0
    checksums: dict[tuple[str, ...], Array] | None = None


@dataclass(frozen=True)
class ReadBatch:
    """Consecutive rows that were read together."""

    stored: dict[str, Stored]
    first_row: int
    rows: int

    def sum(self, fn: Callable[[Columns], Any] | None) -> Pass:
        found = Pass()
        for span in spans(self.rows) if self.rows else ():
            chunk = cut(self.stored, self.first_row, span)
            checksums = _checksums(chunk, self.stored)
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
def _level_keys(levels: tuple[str, ...]) -> Array:
    return np.array([zlib.crc32(level.encode(errors="replace")) / 2**31 - 1 for level in levels] + [_ABSENT])


def _checksums(chunk: Columns, stored: Mapping[str, Stored]) -> dict[tuple[str, ...], Array]:
    """The sum of each column and of its product with the next, each with the change that rounding allows.

    They ignore the order of the rows, and the last digits, which a query's means owe to that order.
    """
    checksums: dict[tuple[str, ...], Array] = {}
    partners: list[tuple[tuple[str, ...], Array, float, float]] = [
        ((), np.ones(len(chunk[ROW])), float(len(chunk[ROW])), 0.0)
    ]
    for name in sorted(stored):
        column = chunk[name]
        values = _level_keys(column.levels).take(column.codes) if isinstance(column, Factor) else column
        if values.ndim > 1:
            values = np.where(np.isnan(values), _ABSENT, values.clip(-1e100, 1e100)).sum(axis=1)
        if not (squares := float(np.vdot(values, values))) < 1e200:
            values = np.where(np.isnan(values), _ABSENT, values.clip(-1e100, 1e100))
            squares = float(np.vdot(values, values))
        rounding = 1e-6 if getattr(stored[name], "dtype", None) == np.float32 else 1e-10
        for names, other, size, its_rounding in partners:
            allowed = max(rounding, its_rounding) * squares**0.5 * size**0.5
            checksums[(*names, name)] = np.array([np.vdot(values, other), allowed])
        partners[1:] = [((name,), values, squares, rounding)]
    return checksums


def blank(kind: Kind, rows: int) -> Column:
    """A column in which every value is missing."""
    if kind == "logical":
        return as_logical(np.zeros(rows, dtype=bool), np.ones(rows, dtype=bool))
    return (
        np.full(rows, np.nan)
        if kind in ("number", "matrix", *TIMES)
        else Factor(np.full(rows, -1, dtype=np.int8), ())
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
            joined[name] = np.concatenate(_equally_wide(parts, name))
    return joined


def _equally_wide(parts: list[Array], name: str) -> list[Array]:
    """A piece of a matrix that has no values does not know its width."""
    shapes = {part.shape[1:] for part in parts if part.ndim > 1 or not np.isnan(part).all()}
    if len(shapes) > 1:
        raise unsupported(name, "lists of different lengths")
    shape = max(shapes, default=())
    return [part if part.shape[1:] == shape else np.full((len(part), *shape), np.nan) for part in parts]
