"""The few training rows on which columns are whitened and a large fit is started."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Index
from batten.data import ROW, Columns, Factor, Source
from batten.design.frame import Frame, Rows

SAMPLE_ROWS = (8192, 32768)
"""The least and the most rows in a sample; between them, one row in 32."""
MOST_GATHERED_ROWS = 250_000


def sample_size(rows: int) -> int:
    return min(max(rows // 32, SAMPLE_ROWS[0]), SAMPLE_ROWS[1])


def sample_of(drawn: Columns, frame: Frame, source: Source[Rows], rows: int) -> Rows:
    """The training rows among those `drawn` from the data, or, if they are too few, an even share of all."""
    sample, wanted = frame(drawn), sample_size(rows)
    if len(sample.y) >= min(wanted // 8, rows):
        return sample
    return gathered(source, partial(_every, max(rows // wanted, 1)), frame)


def gathered(source: Source[Rows], choose: Callable[[Rows], Index], frame: Frame) -> Rows:
    """The rows that `choose` picks from each chunk, as one chunk. It must pick some."""
    return stacked(source.sum(partial(_chosen, choose)).pieces, frame)


def stacked(pieces: tuple[Rows, ...], frame: Frame) -> Rows:
    labels = [ROW, *(each.label for each in frame.variables)]
    variables = {label: _joined([piece.variables[label] for piece in pieces]) for label in labels}
    return Rows(variables, *(_joined([piece[j] for piece in pieces]) for j in range(1, len(Rows._fields))))


def take_rows(rows: Rows, index: Index | slice) -> Rows:
    variables = {label: column[index] for label, column in rows.variables.items()}
    weights, frequencies, offset, trials = (None if each is None else each[index] for each in rows[2:])
    # Indexing is slow to gather the short rows of a matrix.
    wide = isinstance(index, np.ndarray) and index.dtype != bool and getattr(rows.y, "ndim", 1) > 1
    y = np.asarray(rows.y).take(index, axis=0) if wide else rows.y[index]  # type: ignore[arg-type]
    return Rows(variables, y, weights, frequencies, offset, trials)


@dataclass(frozen=True)
class _Pile:
    """Chunks whose sum is all of them, until there are too many rows."""

    pieces: tuple[Rows, ...]

    def __add__(self, other: "_Pile") -> "_Pile":
        full = sum(len(piece.y) for piece in self.pieces) > MOST_GATHERED_ROWS
        return self if full else _Pile(self.pieces + other.pieces)


def _chosen(choose: Callable[[Rows], Index], rows: Rows) -> _Pile:
    index = choose(rows)
    return _Pile((take_rows(rows, index),) if len(index) else ())


def _every(step: int, rows: Rows) -> Index:
    return np.arange(0, len(rows.y), step)


def _joined(parts: list) -> Any:
    first = parts[0]
    if isinstance(first, Factor):
        return Factor(np.concatenate([each.codes for each in parts]), first.levels, first.ordered)
    return None if first is None else np.concatenate(parts)
