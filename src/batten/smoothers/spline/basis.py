"""The knots of a smoothing spline, its B-splines and its penalty ∫ f″²."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.engine.blocks import Block
from batten.engine.splines import BSplines


class SplineRows(NamedTuple):
    """Weighted least-squares rows, each with four adjacent values from its start."""

    starts: Index
    values: Array
    y: Array
    weights: Array

    def diagonal(self, size: int) -> Array:
        """The diagonal of the rows' cross-product."""
        columns = self.starts[:, None] + np.arange(4)
        squares = self.weights[:, None] * self.values**2
        return np.bincount(columns.ravel(), squares.ravel(), size)[:size].astype(float)


@dataclass(frozen=True, eq=False)
class SplineBasis:
    """Cubic B-splines in t = (x − low) / width, continued as straight lines. x has `distinct` values."""

    splines: BSplines
    low: float
    width: float
    distinct: int

    def rows(self, x: Array, derivative: int = 0) -> Block:
        """The basis at `x`, or its derivative with respect to t."""
        return self.splines.rows((x - self.low) / self.width, derivative)

    @cached_property
    def penalty(self) -> SplineRows:
        """Rows whose sum of squares is ∫ f″². Two Gauss points in an interval are exact, as f″ is linear."""
        knots = self.splines.knots[3:-3]
        half = np.diff(knots)[:, None] / 2
        block = self.splines.rows((knots[:-1, None] + half * (1 + np.array([-1, 1]) / np.sqrt(3))).ravel(), 2)
        return SplineRows(block.starts, block.values, np.zeros(2 * len(half)), half.repeat(2))


def knot_count(distinct: int) -> int:
    """All of up to 50 values, then a number that grows ever more slowly, as in R's `smooth.spline`."""
    if distinct >= 3200:
        return int(200 + (distinct - 3200) ** 0.2)
    growing = 2 ** np.interp(distinct, [50, 200, 800, 3200], np.log2([50, 100, 140, 200]))
    return min(distinct, int(growing))


def tie_starts(ordered: Array) -> Index:
    """Where each run of ties starts in sorted values. Those within 10⁻⁶ of the quartile range are ties."""
    share, below = np.modf(np.array([0.25, 0.75]) * (len(ordered) - 1))
    at = below.astype(int)
    lower, upper = ordered[at] + share * (ordered.take(at + 1, mode="clip") - ordered[at])
    # The floor keeps knots apart once they are scaled to [0, 1], however narrow the quartile range.
    tolerance = max(1e-6 * (upper - lower), 1e-12 * (ordered[-1] - ordered[0])) or 1.0
    steps = ordered - ordered.mean()
    np.rint(np.divide(steps, tolerance, out=steps), out=steps)
    return np.flatnonzero(np.concatenate([[True], steps[1:] != steps[:-1]]))


def spline_basis(x: Array) -> SplineBasis:
    """Knots evenly spaced in the rank of the distinct values of `x`, which must not be constant."""
    ordered = np.sort(x)
    starts = tie_starts(ordered)
    low, width = ordered[0], ordered[-1] - ordered[0]
    ranks = np.linspace(1, len(starts), knot_count(len(starts))).astype(int) - 1
    inner = (ordered[starts[ranks[1:-1]]] - low) / width
    knots = np.concatenate([np.zeros(4), inner, np.ones(4)])
    return SplineBasis(BSplines(knots), float(low), float(width), len(starts))
