"""`lowess`: robust local lines, fitted at some of the points and joined up (Cleveland 1979, 1981)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.errors import checks_keywords
from batten.smoothers.base import Smoother
from batten.smoothers.local.one_predictor import prepare_line, window_radii
from batten.smoothers.local.robust import bisquare_weights, pseudo_residuals
from batten.smoothers.local.windows import Response, Windows
from batten.smoothers.sample import Sample, positive, sample_from_vectors, whole
from batten.threads import parallel_map

_ITERATIONS = 3
# Cleveland's constants: the last of a window that has weight, and the least spread of x that has a slope.
_REACH, _LEAST_SPREAD = 0.999, 0.001


class Lines(NamedTuple):
    """At each anchor, the fit and its weights lᵢ = wᵢ Tᵢ (level + slope · zᵢ), with the sum of lᵢ²."""

    fit: Array
    level: Array
    slope: Array
    variance: Array


@dataclass(frozen=True, eq=False, repr=False)
class Lowess(Smoother):
    """A fitted lowess. Its edf and standard errors are those of the smoother before any reweighting."""

    span: float
    iterations: int
    _windows: Windows
    _plain: Lines
    _heights: Array
    _sorted_fit: Array
    _robustness: Array | None

    @property
    def label(self) -> str:
        return f"Lowess, span {self.span:.3g}"

    @property
    def _anchors(self) -> Array:
        return self._windows.targets[:, 0]

    @cached_property
    def edf(self) -> float:
        """A row's leverage is its weight in the lines at the anchors on either side, interpolated."""
        x, anchors, windows = self.sample.x[self.sample.order, 0], self._anchors, self._windows
        position = np.interp(x, anchors, np.arange(len(anchors)))
        total = 0.0
        for side in (position.astype(int), position.astype(int) + 1):
            share, at = 1 - abs(position - side), np.minimum(side, len(anchors) - 1)
            z = (x - anchors[at]) * windows.scale[at]
            tricube = np.where(abs(x - anchors[at]) <= windows.reach[at], (1 - abs(z) ** 3) ** 3, 0.0)
            total += float(share @ (tricube * (self._plain.level[at] + self._plain.slope[at] * z)))
        return total

    @cached_property
    def df_residual(self) -> float:
        squares = self._fit_and_variance(self.sample.x)[1].sum()
        return max(self.nobs - 2 * self.edf + float(squares), 0.0)

    @cached_property
    def _smoothed(self) -> Array:
        return self.sample.unsorted(self._sorted_fit)

    @property
    def _errors(self) -> Array:
        errors = self.sample.y - self._smoothed
        if self._robustness is None:
            return errors
        return pseudo_residuals(errors, self.sample.unsorted(self._robustness), self.sample.weights)

    @property
    def _settings(self) -> dict[str, str]:
        return {"Robustness steps": str(self.iterations)}

    def _fit(self, points: Array) -> Array:
        return np.interp(points[:, 0], self._anchors, self._heights)

    def _fit_and_variance(self, points: Array) -> tuple[Array, Array]:
        return self._fit(points), np.interp(points[:, 0], self._anchors, np.sqrt(self._plain.variance)) ** 2


@checks_keywords
def lowess(
    x: Any, y: Any, span: float = 2 / 3, iterations: int | None = None, *, delta: float | None = None
) -> Lowess:
    """Fit a line around each point to the nearest `span` of the rows, then reweight to resist outliers.

    `iterations` is 3 by default, but 0 for a response of two values, whose rarer one would be erased.
    Points within `delta` of the last fit are interpolated; by default, 1% of the range of x.
    """
    return fit_lowess(sample_from_vectors(x, y), span, iterations, delta)


def fit_lowess(
    sample: Sample, span: float = 2 / 3, iterations: int | None = None, delta: float | None = None
) -> Lowess:
    span = positive("span", span)
    x, y = parallel_map(lambda values: values.take(sample.order), [sample.x[:, 0], sample.y])
    if iterations is None:
        iterations = 0 if _two_valued(y) else _ITERATIONS
    iterations = whole("iterations", iterations, 0, 1000)
    if delta is None:
        delta = 0.01 * (x[-1] - x[0])
    anchors = _anchors(x, 0.0 if delta == 0 else positive("delta", delta))
    count = min(max(int(len(x) * min(span, 1.0) + 1e-7), 2), len(x))
    radius = window_radii(x, x[anchors], count)
    windows = Windows(x[anchors, None], _REACH * radius, 1 / np.where(radius > 0, radius, np.inf), anchors)
    plain = _lines(x, windows, Response(y, sample.weights, sample.weights), count)
    heights, robustness = plain.fit, None
    smoothed = np.interp(x, x[anchors], heights)
    for _ in range(iterations):
        if (weights := bisquare_weights(y, smoothed)) is None:
            break
        heights, robustness = _lines(x, windows, Response(y, weights, weights), count).fit, weights
        for empty in np.flatnonzero(np.isnan(heights)).tolist():
            heights[empty] = sample.y[_own_row(x, sample.order, anchors, empty)]
        smoothed = np.interp(x, x[anchors], heights)
    return Lowess(sample, span, iterations, windows, plain, heights, smoothed, robustness)


def _two_valued(y: Array) -> bool:
    return len(np.unique(y[:16])) <= 2 and bool(((y == y.min()) | (y == y.max())).all())


def _anchors(x: Array, delta: float) -> Index:
    """From the first row on: the last row within `delta` of an anchor, or else the next greater one."""
    anchors = [0]
    while (here := x[anchors[-1]]) < x[-1]:
        beyond_ties, beyond_delta = x.searchsorted([here, here + delta], "right")
        anchors.append(max(beyond_ties, beyond_delta - 1))
    return np.array(anchors)


def _own_row(x: Array, order: Index, anchors: Index, anchor: int) -> int:
    """The input row that an anchor stands for, with ties taken in their given order."""
    at = anchors[anchor]
    first, end = x.searchsorted(x[at]), x.searchsorted(x[at], "right")
    return int(np.sort(order[first:end])[at - first])


def _lines(x: Array, windows: Windows, response: Response, count: int) -> Lines:
    """The weighted line in each window, NaN in one that has no weight."""
    gram, moment, scatter, _ = (each.T for each in prepare_line(x, response, count).sums(windows))
    total = np.where(gram[0] > 0, gram[0], np.nan)
    mean = gram[1] / total
    variance = gram[2] / total - mean**2
    sloped = variance > (_LEAST_SPREAD * (x[-1] - x[0]) * windows.scale) ** 2
    slope = -mean / np.where(sloped, variance, np.inf) / total
    level = 1 / total - slope * mean
    squares = level**2 * scatter[0] + 2 * level * slope * scatter[1] + slope**2 * scatter[2]
    return Lines(level * moment[0] + slope * moment[1], level, slope, np.maximum(squares, 0.0))
