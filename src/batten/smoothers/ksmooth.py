"""`ksmooth`: the kernel-weighted mean of Nadaraya (1964) and Watson (1964)."""

from dataclasses import dataclass
from functools import cached_property
from math import exp, isinf, ulp
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.errors import checks_keywords, unknown
from batten.jit import kernel as compiled
from batten.smoothers.base import Smoother
from batten.smoothers.local.one_predictor import nearest_sorted
from batten.smoothers.minimise import grid_minimum
from batten.smoothers.sample import Sample, positive, sample_from_vectors
from batten.threads import parallel_map

# R's scaling puts a kernel's quartiles at ±bandwidth / 4, and cuts the normal one off at four deviations.
_DEVIATION = 0.3706506
_REACH = {"normal": 4 * _DEVIATION, "box": 0.5}
EXACT_VALUES = 2000
_BINS_PER_DEVIATION = 16


class Masses(NamedTuple):
    """Sorted places, with the number of rows at each and the sum of their y."""

    x: Array
    counts: Array
    totals: Array

    def merged(self, starts: Index) -> "Masses":
        """Each run from one start to the next, put at its centre of mass."""
        offsets = self.x - self.x[starts].repeat(np.diff(starts, append=len(self.x)))
        moments, counts, totals = (
            np.add.reduceat(each, starts) for each in (offsets * self.counts, *self[1:])
        )
        return Masses(self.x[starts] + moments / counts, counts, totals)


@compiled
def _normal_sums(
    x: Array, counts: Array, totals: Array, targets: Array, bounds: Index, sd: float, sums: Array
) -> None:
    for j in range(len(targets)):
        mass = total = squares = 0.0
        for i in range(bounds[j, 0], bounds[j, 1]):
            weight = exp(-0.5 * ((x[i] - targets[j]) / sd) ** 2)
            mass += weight * counts[i]
            total += weight * totals[i]
            squares += weight * weight * counts[i]
        sums[0, j], sums[1, j], sums[2, j] = mass, total, squares


@dataclass(frozen=True, eq=False)
class KernelAverage:
    """Σ K(x − xᵢ) yᵢ / Σ K(x − xᵢ). Where no row is within reach, the mean at the nearest x."""

    masses: Masses
    kernel: str
    bandwidth: float

    def at(self, targets: Array) -> Array:
        """The fit, the leverage of a row at the target, and the variance of the fit, as three rows."""
        if self._bins is None:
            return self._summed(targets)
        edges, values = self._bins[0], self._at_edges
        position = np.interp(targets, edges, np.arange(len(edges)), left=-0.5, right=-0.5)
        below = position.astype(np.intp)
        share, steps = position - below, np.diff(values, append=0.0)
        results = values.take(below, axis=1) + share * steps.take(below, axis=1)
        # A bin runs from an even edge to the next, and a target that is in none is done in full.
        between = (share < 0) | ((share > 0) & (below % 2 == 1))
        results[:, between] = self._summed(targets[between])
        return results

    @cached_property
    def _bins(self) -> tuple[Array, Masses] | None:
        """For many values and the normal kernel: the first and last x in each narrow bin, and its mass."""
        x = self.masses.x
        density = _BINS_PER_DEVIATION / _DEVIATION / self.bandwidth
        if self.kernel == "box" or len(x) <= EXACT_VALUES or isinf(density * float(x[-1] - x[0])):
            return None
        starts = _run_starts(np.floor((x - x[0]) * density))
        edges = np.column_stack([x[starts], x[np.append(starts[1:], len(x)) - 1]]).ravel()
        return edges, self.masses.merged(starts)

    @cached_property
    def _at_edges(self) -> Array:
        assert self._bins is not None
        return self._summed(self._bins[0])

    def _summed(self, targets: Array) -> Array:
        masses = self.masses if self._bins is None else self._bins[1]
        reach = _REACH[self.kernel] * self.bandwidth
        low, high = masses.x.searchsorted(targets - reach), masses.x.searchsorted(targets + reach, "right")
        if self.kernel == "box":
            counts, totals = (np.concatenate([[0.0], each.cumsum()]) for each in masses[1:])
            mass, total = counts[high] - counts[low], totals[high] - totals[low]
            squares = mass.copy()
        else:
            bounds, sd = np.column_stack([low, high]), max(_DEVIATION * self.bandwidth, ulp(0.0))

            def some(start: int) -> Array:
                rows = slice(start, start + 512)
                sums = np.empty((3, len(targets[rows])))
                _normal_sums(*masses, targets[rows].copy(), bounds[rows], sd, sums)
                return sums

            mass, total, squares = np.hstack(parallel_map(some, range(0, max(len(targets), 1), 512)))
        empty = low == high
        nearest = nearest_sorted(masses.x, targets[empty])
        mass[empty] = squares[empty] = masses.counts[nearest]
        total[empty] = masses.totals[nearest]
        return np.array([total / mass, 1 / mass, squares / mass**2])


@dataclass(frozen=True, eq=False, repr=False)
class KernelSmooth(Smoother):
    """A fitted kernel smoother. `criterion` names what chose the bandwidth, if anything did."""

    criterion: str | None
    _average: KernelAverage
    # The average is of y less its mean, so that running sums keep their digits.
    _centre: float

    @property
    def kernel(self) -> str:
        return self._average.kernel

    @property
    def bandwidth(self) -> float:
        return self._average.bandwidth

    @property
    def label(self) -> str:
        return f"{self.kernel.capitalize()} kernel, bandwidth {self.bandwidth:.3g}"

    @cached_property
    def _at_data(self) -> Array:
        return self._average.at(self._average.masses.x)

    @cached_property
    def edf(self) -> float:
        return float(self._average.masses.counts @ self._at_data[1])

    @cached_property
    def df_residual(self) -> float:
        return max(self.nobs - 2 * self.edf + float(self._average.masses.counts @ self._at_data[2]), 0.0)

    @cached_property
    def _smoothed(self) -> Array:
        return self.sample.unsorted(
            self._centre + self._at_data[0].repeat(self._average.masses.counts.astype(int))
        )

    @property
    def _settings(self) -> dict[str, str]:
        return {"Bandwidth chosen by": self.criterion} if self.criterion else {}

    def _fit_and_variance(self, points: Array) -> tuple[Array, Array]:
        fit, _, variance = self._average.at(points[:, 0])
        return self._centre + fit, variance


@checks_keywords
def ksmooth(x: Any, y: Any, kernel: str = "normal", bandwidth: float | None = None) -> KernelSmooth:
    """The mean of y near each x, weighted by a `"normal"` or `"box"` kernel.

    The kernel's quartiles are at ±`bandwidth` / 4. With no bandwidth, leave-one-out cross-validation
    chooses it.
    """
    return fit_ksmooth(sample_from_vectors(x, y), kernel, bandwidth)


def fit_ksmooth(sample: Sample, kernel: str = "normal", bandwidth: float | None = None) -> KernelSmooth:
    if kernel not in tuple(_REACH):
        raise unknown("kernel", kernel, _REACH)
    centre = float(sample.y.mean())
    x, y = sample.x[sample.order, 0], sample.y[sample.order] - centre
    masses, criterion = Masses(x, sample.weights, y).merged(_run_starts(x)), None
    if bandwidth is None:
        bandwidth, criterion = _cross_validated(masses, y, kernel), "LOOCV"
    bandwidth = positive("bandwidth", bandwidth)
    return KernelSmooth(sample, criterion, KernelAverage(masses, kernel, bandwidth), centre)


def _run_starts(ordered: Array) -> Index:
    return np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))


def _cross_validated(masses: Masses, y: Array, kernel: str) -> float:
    """The bandwidth that minimises Σ ((y − fit) / (1 − leverage))², for y in the order of x."""
    x, means, counts = masses.x, masses.totals / masses.counts, masses.counts.astype(int)
    if len(x) == 1:
        return 1.0
    within = np.add.reduceat((y - means.repeat(counts)) ** 2, counts.cumsum() - counts)
    gaps = np.diff(x, prepend=-np.inf, append=np.inf)
    # Left out, a row that is alone in its window is predicted by the nearest other x.
    alone = (means - means[np.arange(len(x)) + np.where(gaps[:-1] < gaps[1:], -1, 1)]) ** 2

    def score(log_bandwidth: float) -> float:
        fit, leverage, _ = KernelAverage(masses, kernel, exp(log_bandwidth)).at(x)
        errors = (within + masses.counts * (means - fit) ** 2) / (1 - leverage) ** 2
        return float(np.where(leverage > 1 - 1e-9, alone, errors).sum())

    quartile_range = x[-1 - (len(x) - 1) // 4] - x[(len(x) - 1) // 4]
    low, high = np.log(quartile_range / min(len(x), 500)), np.log(4 * (x[-1] - x[0]))
    return exp(grid_minimum(score, np.linspace(low, high, min(int(2.5 * (high - low)) + 2, 50))))
