"""Bands of a number: where they meet, what they are called, and which one a value is in."""

from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import number_label
from batten.data.convert import from_times
from batten.errors import BattenError
from batten.fitting.profile import PROBABILITIES, round_cuts
from batten.inference.effects.axes import Axis

MOST_OWN_ROWS = 20
"""A number with no more distinct values than this has a row for each, and needs no bands."""
MISSING = "(missing)"


@dataclass(frozen=True)
class Bands:
    """Each band runs from one of the `edges` up to the next, which it leaves out. The ends may be ±∞."""

    edges: Array
    date: bool = False

    @classmethod
    def of(cls, name: str, wanted: Any, quantiles: Array, date: bool) -> Self:
        """As the user asks: so many of about equal size, or at these points, and enough to cover the data.

        `quantiles` are at `PROBABILITIES`.
        """
        if isinstance(wanted, Integral) and not isinstance(wanted, bool):
            if not 1 <= int(wanted) < len(PROBABILITIES):
                raise BattenError(
                    f"`{name}` can have 1 to {len(PROBABILITIES) - 1} bands of equal size, and {wanted} were "
                    "asked for. For more, list the points at which they meet."
                )
            cuts = np.array(round_cuts(quantiles, int(wanted), finer=1))
            return cls(np.r_[-np.inf, np.unique(np.ceil(cuts)) if date else cuts, np.inf], date)
        cuts = _points(name, wanted, date)
        first, last = [-np.inf] * bool(quantiles[0] < cuts[0]), [np.inf] * bool(quantiles[-1] >= cuts[-1])
        return cls(np.r_[first, cuts, last], date)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def locate(self, values: Array) -> Index:
        """The band of each value, or the nearest band; −1 for a missing value."""
        return np.where(np.isnan(values), -1, np.searchsorted(self.edges[1:-1], values, side="right"))

    @property
    def labels(self) -> list[str]:
        names = [label_of(each, self.date) if np.isfinite(each) else "" for each in self.edges]
        return [
            f"[{low}, {high})" if low and high else f"≥ {low}" if low else f"< {high}" if high else "all"
            for low, high in pairwise(names)
        ]


def label_of(value: float, date: bool) -> str:
    if not date:
        return number_label(value)
    return str(Axis("", np.array([value]), date=True).items()[0]).removesuffix(" 00:00:00")


def _points(name: str, given: Any, date: bool) -> Array:
    refusal = BattenError(
        f"The bands of `{name}` must be a count, or the {'dates' if date else 'numbers'} at which they meet, "
        f"in rising order. They are {given!r:.60}."
    )
    if not pd.api.types.is_list_like(given):
        raise refusal
    items = list(given)
    try:
        if date and any(map(pd.api.types.is_number, items)):
            raise refusal
        points = (
            from_times([pd.Timestamp(each) for each in items], name)[0] if date else np.array(items, float)
        )
    except (TypeError, ValueError):
        raise refusal from None
    if points.ndim != 1 or not np.isfinite(points).any() or not (points[1:] > points[:-1]).all():
        raise refusal
    return points
