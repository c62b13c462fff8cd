"""The long tails of smoothed variables, whose few rows a sample misses and a large fit's start needs."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.design.frame import Frame, Rows
from batten.learning.sample import stacked, take_rows
from batten.surveys import Survey, Tally

OUTERMOST = 31
"""A long tail begins at this many of the sample's rows from its end."""
MOST_TAIL_ROWS = 30_000


@dataclass(frozen=True)
class Tails:
    """The rows in which some variable is outside its limits."""

    limits: dict[str, tuple[float, float]]

    def positions(self, rows: Rows) -> Index:
        return np.flatnonzero(self._beyond(rows))

    def joined(self, sample: Rows, tail_rows: Rows, share: float, frame: Frame) -> Rows:
        """A sample of this share of the data with the tails whole, weighted to stand for the data still."""
        inner = take_rows(sample, np.flatnonzero(~self._beyond(sample)))
        return stacked((counted(inner, 1.0), counted(tail_rows, share)), frame)

    def _beyond(self, rows: Rows) -> Mask:
        found = np.zeros(len(rows.y), bool)
        for label, (low, high) in self.limits.items():
            values = np.asarray(rows.variables[label])
            found |= (values < low) | (values > high)
        return found


def ranges_of(found: Survey) -> dict[str, Array]:
    """The least and the greatest value of each number that was surveyed."""
    tallies = {label: each for label, each in found.columns.items() if isinstance(each, Tally)}
    return {label: each.values.take((0, -1)) for label, each in tallies.items() if len(each.values)}


def long_tails(sample: Rows, share: float, ranges: dict[str, Array]) -> Tails | None:
    """A tail is long if it reaches over half as far again as the rest of the sample is wide."""
    outermost, limits = max(min(OUTERMOST, int(MOST_TAIL_ROWS * share)), 1), {}
    for label in (label for label in ranges if getattr(sample.variables.get(label), "ndim", 0) == 1):
        low, high = np.sort(np.asarray(sample.variables[label]))[[outermost, -outermost - 1]]
        least, most = ranges[label]
        reach = (high - low) / 2
        if max(low - least, most - high) > reach:
            limits[label] = (low if low - least > reach else least, high if most - high > reach else most)
    return Tails(limits) if limits else None


def counted(rows: Rows, times: float) -> Rows:
    """The rows with their frequencies multiplied."""
    frequencies = rows.counts()
    return rows._replace(frequencies=times * frequencies)
