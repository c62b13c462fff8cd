"""The few training rows on which columns are whitened and a large fit is started."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from batten.data import ROW, Columns, Factor, Source
from batten.design.frame import Frame, Rows

SAMPLE_ROWS = (8192, 32768)
"""The least and the most rows in a sample; between them, one row in 32."""


def sample_size(rows: int) -> int:
    return min(max(rows // 32, SAMPLE_ROWS[0]), SAMPLE_ROWS[1])


def sample_of(drawn: Columns, frame: Frame, source: Source[Rows], rows: int) -> Rows:
    """The training rows among those `drawn` from the data, or, if they are too few, an even share of all."""
    sample, wanted = frame(drawn), sample_size(rows)
    if len(sample.y) >= min(wanted // 8, rows):
        return sample
    pieces = source.sum(partial(_thinned, max(rows // wanted, 1))).pieces
    labels = [ROW, *(each.label for each in frame.variables)]
    variables = {label: _joined([piece.variables[label] for piece in pieces]) for label in labels}
    return Rows(variables, *(_joined([piece[j] for piece in pieces]) for j in range(1, len(Rows._fields))))


@dataclass(frozen=True)
class _Pile:
    """Chunks whose sum is all of them."""

    pieces: tuple[Rows, ...]

    def __add__(self, other: "_Pile") -> "_Pile":
        return _Pile(self.pieces + other.pieces)


def _thinned(step: int, rows: Rows) -> _Pile:
    kept = np.arange(0, len(rows.y), step)
    variables = {label: column[kept] for label, column in rows.variables.items()}
    rest: list[Any] = [None if each is None else each[kept] for each in rows[1:]]
    return _Pile((Rows(variables, *rest),) if len(kept) else ())


def _joined(parts: list) -> Any:
    first = parts[0]
    if isinstance(first, Factor):
        return Factor(np.concatenate([each.codes for each in parts]), first.levels, first.ordered)
    return None if first is None else np.concatenate(parts)
