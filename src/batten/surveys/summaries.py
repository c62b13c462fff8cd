"""What a survey learns of a column: its distinct numbers, its levels or its distinct points."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from batten.arrays import Array
from batten.data.levels import Levels

_NUMBER = re.compile(r"\s*[-+]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


@dataclass(frozen=True, eq=False)
class Tally:
    """The sorted distinct values of a column of numbers and, if they were counted, the rows at each.

    A `thinned` tally holds a sample of the distinct values, with the least and the greatest. Each row
    then counts for the nearest of them, and `moments` keeps the exact mean and sum of squares about it.
    """

    values: Array
    counts: Array | None = None
    thinned: bool = False
    moments: tuple[float, float] | None = None

    def _counts(self) -> Array:
        assert self.counts is not None, "the survey was not asked to count this column"
        return self.counts

    @property
    def total(self) -> float:
        return float(self._counts().sum())

    def mean(self) -> float:
        return (self.moments or moments(self.values, self._counts()))[0]

    def sd(self) -> float:
        squares, total = (self.moments or moments(self.values, self._counts()))[1], self.total
        return float(np.sqrt(squares / (total - 1))) if total > 1 else np.nan

    def quantile(self, probs: ArrayLike) -> Array:
        """Type 7 of Hyndman and Fan (1996): position (n − 1) p among the n sorted rows, interpolated."""
        if not len(self.values):
            return np.full(np.shape(probs), np.nan)
        ends = np.cumsum(self._counts())
        position = max(ends[-1] - 1, 0) * np.asarray(probs, dtype=np.float64)
        below = np.floor(position)
        low, high = self.values.take(np.searchsorted(ends, [below, below + 1], side="right"), mode="clip")
        share = position - below
        with np.errstate(invalid="ignore"):
            return np.where((share > 0) & (high > low), (1 - share) * low + share * high, low)


def moments(values: Array, counts: Array) -> tuple[float, float]:
    """The mean and the sum of squares about it."""
    with np.errstate(all="ignore"):
        mean = (values * counts).sum() / counts.sum()
        return float(mean), float((np.square(values - mean) * counts).sum())


@dataclass(frozen=True, eq=False)
class Points:
    """The sorted distinct rows of several columns (a sample, if `thinned`) and each column's range."""

    values: Array
    thinned: bool
    low: Array
    high: Array


@dataclass(frozen=True, eq=False)
class Survey:
    """The summaries of some columns. `total` counts each of the `rows` by its frequency."""

    columns: dict[str, Tally | Levels]
    points: dict[tuple[str, ...], Points]
    rows: int
    total: float


def stray_words(levels: Levels) -> tuple[str, ...]:
    """The words, commonest first, that keep a text column from being numbers; () if it is no such column.

    Such a column has more than 20 distinct numbers, and at most 5 other labels or 1 for every 10 numbers.
    """
    if levels.numbers is not None or len(levels.levels) <= 20:
        return ()
    words = [code for code, level in enumerate(levels.levels) if not _NUMBER.fullmatch(level)]
    numbers = len(levels.levels) - len(words)
    if numbers <= 20 or len(words) > max(5, numbers // 10):
        return ()
    return tuple(levels.levels[code] for code in sorted(words, key=lambda code: -levels.counts[code]))
