"""The few training rows on which columns are whitened and a large fit is started."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import ROW, Columns, Factor, Source, Survey, Tally
from batten.design.frame import Frame, Rows

SAMPLE_ROWS = (8192, 32768)
"""The least and the most rows in a sample; between them, one row in 32."""
OUTERMOST = 31
"""A long tail begins at this many of the sample's rows from its end."""
MOST_TAIL_ROWS = 30_000


def sample_size(rows: int) -> int:
    return min(max(rows // 32, SAMPLE_ROWS[0]), SAMPLE_ROWS[1])


def sample_of(drawn: Columns, frame: Frame, source: Source[Rows], rows: int) -> Rows:
    """The training rows among those `drawn` from the data, or, if they are too few, an even share of all."""
    sample, wanted = frame(drawn), sample_size(rows)
    if len(sample.y) >= min(wanted // 8, rows):
        return sample
    pieces = source.sum(partial(_thinned, max(rows // wanted, 1))).pieces
    return _stacked(pieces, [ROW, *(each.label for each in frame.variables)])


def ranges_of(found: Survey) -> dict[str, Array]:
    """The least and the greatest value of each number that was surveyed."""
    tallies = {label: each for label, each in found.columns.items() if isinstance(each, Tally)}
    return {label: each.values[[0, -1]] for label, each in tallies.items() if len(each.values)}


def with_tails(
    sample: Rows, ranges: dict[str, Array], source: Source[Rows], rows: int, labels: list[str]
) -> Rows:
    """The sample with all the rows of each long tail, weighted so that it still stands for the data.

    A curve that is extrapolated into a long tail can leave the rows there with no weight and large
    residuals. Newton's steps then overshoot, and each halving costs a pass over all the data.
    """
    share = len(sample.y) / rows
    outermost, limits = max(min(OUTERMOST, int(MOST_TAIL_ROWS * share)), 1), {}
    for label in (label for label in ranges if label in sample.variables):
        low, high = np.sort(np.asarray(sample.variables[label]))[[outermost, -outermost - 1]]
        least, most = ranges[label]
        reach = (high - low) / 2
        if max(low - least, most - high) > reach:
            limits[label] = (low if low - least > reach else least, high if most - high > reach else most)
    if not limits:
        return sample
    tails = source.sum(partial(_tail_rows, limits, share))
    inner = take_rows(sample, np.flatnonzero(~_beyond(limits, sample)))
    return _stacked((_counted(inner, 1.0), *tails.pieces), labels)


def _beyond(limits: dict[str, tuple[float, float]], rows: Rows) -> Mask:
    found = np.zeros(len(rows.y), bool)
    for label, (low, high) in limits.items():
        values = np.asarray(rows.variables[label])
        found |= (values < low) | (values > high)
    return found


def _tail_rows(limits: dict[str, tuple[float, float]], share: float, rows: Rows) -> "_Pile":
    index = np.flatnonzero(_beyond(limits, rows))
    return _Pile((_counted(take_rows(rows, index), share),) if len(index) else ())


def _counted(rows: Rows, times: float) -> Rows:
    frequencies = np.ones(len(rows.y)) if rows.frequencies is None else rows.frequencies
    return rows._replace(frequencies=times * frequencies)


def _stacked(pieces: tuple[Rows, ...], labels: Iterable[str]) -> Rows:
    variables = {label: _joined([piece.variables[label] for piece in pieces]) for label in labels}
    return Rows(variables, *(_joined([piece[j] for piece in pieces]) for j in range(1, len(Rows._fields))))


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
