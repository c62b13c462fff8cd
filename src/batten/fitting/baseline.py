"""The baseline hazard of a Cox model: Breslow's (1972) estimate, with Efron's correction after his method."""

from dataclasses import dataclass

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.engine.likelihoods.cox import RiskSums
from batten.engine.risk_sets import RiskCells, last_reached
from batten.jit import kernel

POOLED_EVENTS = 2
"""The hazard's slope is kept only this many events apart. From one event to the next, its change would give
away the covariates of the row that left. In between it is interpolated, which only bands depend on."""


@dataclass(frozen=True)
class Baseline:
    """A step function for each stratum, at eta = 0. Each stratum begins with zeros at the time −∞."""

    stratum: Index
    time: Array
    hazard: Array
    """Cumulative."""
    variance: Array
    """That of the cumulative hazard if the coefficients were known (Tsiatis 1981)."""
    knots: Index
    """Some of the entries, with the first and the last of each stratum among them."""
    slopes: Array
    """At each knot, minus the cumulative hazard's gradient by the coefficients."""

    @staticmethod
    def of(timeline: RiskCells, sums: RiskSums) -> "Baseline":
        """It overwrites the table of the sums."""
        hazards, kept = sums.hazards, np.flatnonzero(~timeline.split)
        variance = hazards.diagonal + 2 * hazards.beside
        hazard, variance = (
            timeline.accumulated(each.copy())[kept] for each in (hazards.increments, variance)
        )
        events = np.diff(np.cumsum(timeline.events)[kept], prepend=0.0)
        knots = np.flatnonzero(_knots(timeline.first[kept], events))
        slopes = timeline.accumulated(timeline.times_k(hazards, sums.table))[kept[knots]]
        return Baseline(timeline.stratum[kept], timeline.time[kept], hazard, variance, knots, slopes)

    def entries(self, stratum: Index, time: Array) -> Index:
        return last_reached(self.stratum, self.time, stratum, time)

    def slopes_at(self, entries: Index) -> Array:
        """Linear in the cumulative hazard between knots."""
        after = self.knots.searchsorted(entries)
        before = np.where(self.knots[after] == entries, after, after - 1)
        low, high = self.hazard[self.knots[before]], self.hazard[self.knots[after]]
        share = np.divide(self.hazard[entries] - low, high - low, np.zeros(len(low)), where=high > low)
        return self.slopes[before] + share[:, None] * (self.slopes[after] - self.slopes[before])


@kernel
def _knots(first: Mask, events: Array) -> Mask:
    """Any events that are left over at the end of a stratum join those before them."""
    chosen, count, latest = first.copy(), 0.0, -1
    for i in range(len(first)):
        if first[i]:
            count, latest = 0.0, -1
        count += events[i]
        if count >= POOLED_EVENTS:
            chosen[i], count, latest = True, 0.0, i
        elif i + 1 == len(first) or first[i + 1]:
            chosen[i] = True
            if latest >= 0:
                chosen[latest] = False
    return chosen
