"""The few training rows on which columns are whitened and a large fit is started."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array, Index
from batten.data import ROW, Columns, Factor, Source, Survey, Tally
from batten.design.frame import Frame, Rows

SAMPLE_ROWS = (8192, 32768)
"""The least and the most rows in a sample; between them, one row in 32."""
OUTERMOST = 50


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


def ranges_of(found: Survey) -> dict[str, Array]:
    """The least and the greatest value of each number that was surveyed."""
    tallies = {label: each for label, each in found.columns.items() if isinstance(each, Tally)}
    return {label: each.values[[0, -1]] for label, each in tallies.items() if len(each.values)}


def anchored(sample: Rows, ranges: dict[str, Array]) -> Rows:
    """The sample, with a row like its outermost ones at each end of a range that it falls well short of.

    A logistic curve that is extrapolated into a long tail can leave the rows there with no weight and
    large residuals. Newton's steps then overshoot, and each halving costs a pass over all the data.
    """
    ends = []
    for label in (label for label in ranges if label in sample.variables):
        values = np.asarray(sample.variables[label])
        low, high = values.min(), values.max()
        for end in ranges[label]:
            if max(low - end, end - high) > (high - low) / 20:
                ends.append((label, end, np.abs(values - end).argpartition(OUTERMOST)[:OUTERMOST]))
    count = len(sample.y)
    rows = take_rows(sample, np.concatenate([np.arange(count), *(nearest[:1] for _, _, nearest in ends)]))
    for row, (label, end, nearest) in enumerate(ends, count):
        np.asarray(rows.variables[label])[row] = end
        np.asarray(rows.y)[row] = np.asarray(sample.y)[nearest].mean()
    return rows


def take_rows(rows: Rows, index: Index | slice) -> Rows:
    variables = {label: column[index] for label, column in rows.variables.items()}
    weights, frequencies, offset, trials = (None if each is None else each[index] for each in rows[2:])
    return Rows(variables, rows.y[index], weights, frequencies, offset, trials)


@dataclass(frozen=True)
class _Pile:
    """Chunks whose sum is all of them."""

    pieces: tuple[Rows, ...]

    def __add__(self, other: "_Pile") -> "_Pile":
        return _Pile(self.pieces + other.pieces)


def _thinned(step: int, rows: Rows) -> _Pile:
    return _Pile((take_rows(rows, np.arange(0, len(rows.y), step)),) if len(rows.y) else ())


def _joined(parts: list) -> Any:
    first = parts[0]
    if isinstance(first, Factor):
        return Factor(np.concatenate([each.codes for each in parts]), first.levels, first.ordered)
    return None if first is None else np.concatenate(parts)
