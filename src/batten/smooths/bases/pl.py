"""`pl`: a piecewise linear curve for a raw column, which can shrink to zero and is level beyond the data.

Its prior is Brownian motion along the values' ranks. Its columns are that prior's principal components over
the rows (the Karhunen-Loève expansion), each scaled by its standard deviation, so its penalties are ridges.
"""

import heapq
from typing import cast

import numpy as np

from batten.arrays import Array
from batten.engine.splines import BSplines
from batten.smooths.basis import Basis
from batten.smooths.covariates import Covariates
from batten.smooths.local import Curve
from batten.surveys import Tally

BLEND = (0.45, 0.35, 0.2)
"""The shares in a value's position of its rank among the rows, that among the distinct values, and itself.

The first puts knots where the rows are, the second keeps some beside a spike, and the third some in a tail.
"""
BENDS = 3
"""How many components after the first share a smoothing parameter. All the finer ones share another."""


def construct(covariates: Covariates) -> Basis:
    """k knots among the values, or one at each if they are fewer."""
    distinct = len(covariates.values)
    tally = cast(Tally, covariates.survey.columns[covariates.variable])
    if covariates.knots is not None and len(covariates.knots) > 2:
        covariates.size_of_knots(0, 2)
        knots = covariates.knots
    else:
        knots = spread_knots(tally, covariates.size(17, 2, max(distinct, covariates.margin.k or 0)))
    return broken_line(covariates.variable, tally, knots, covariates.alone)


def positions(tally: Tally) -> Array:
    """Where each distinct value lies, from 0 to 1, on the scale along which the curve is equally rough."""
    assert tally.counts is not None
    scales = tally.counts.cumsum() - tally.counts / 2, np.arange(len(tally.values)), tally.values
    return np.dot(BLEND, [(each - each[0]) / (each[-1] - each[0]) for each in scales])


def spread_knots(tally: Tally, count: int) -> Array:
    """At most `count` of the values: the two ends, and then always the middle one of the widest gap."""
    # Rounded, so that equal gaps are taken in one order, whatever the unit.
    places = positions(tally).round(10)
    chosen = [0, len(places) - 1]
    gaps = [(-1.0, 0, len(places) - 1)]
    while gaps and len(chosen) < count:
        _, left, right = heapq.heappop(gaps)
        if right - left > 1:
            distances = np.abs(2 * places[left + 1 : right] - places[left] - places[right])
            chosen.append(middle := left + 1 + int(distances.argmin()))
            for start, end in (left, middle), (middle, right):
                heapq.heappush(gaps, (round(places[start] - places[end], 8), start, end))
    return tally.values[sorted(chosen)]


def broken_line(variable: str, tally: Tally, knots: Array, alone: bool) -> Basis:
    """A constant and then the components, of which the first has a variance of 1 over the rows.

    A curve that stands `alone` also has the straight line, in the variable's own scale. The line, the first
    component, the next few and the rest then have a penalty each.
    """
    assert tally.counts is not None
    count, width = len(knots), knots[-1] - knots[0]
    # One more knot at each end, with the value of its neighbour, makes the curve level from there on.
    beyond = np.array([width, 2 * width])
    splines = BSplines(np.concatenate([knots[0] - beyond[::-1], knots, knots[-1] + beyond]), 1)
    padded = np.eye(count).take(np.arange(-1, count + 1), axis=0, mode="clip")
    shares = splines.rows(tally.values).transpose_matvec(tally.counts / tally.total) @ padded

    steps = np.tri(count, count - 1, -1) * np.sqrt(np.diff(np.interp(knots, tally.values, positions(tally))))
    steps -= shares @ steps
    _, sizes, axes = np.linalg.svd(steps * np.sqrt(shares)[:, None], full_matrices=False)
    columns, bands = steps @ axes.T / sizes[0], np.zeros(count - 1, int)
    if alone and count > 2:
        line = (knots - shares @ knots) / width
        columns = np.column_stack([line / np.sqrt(shares @ line**2), columns])
        bands = np.digitize(np.arange(count), [1, 2, 2 + BENDS])
    diagonals = (np.append(-1, bands) == np.arange(bands[-1] + 1)[:, None]).astype(np.float64)
    transform = padded @ np.column_stack([np.ones(count), columns])
    return Basis(Curve(variable, splines), transform, diagonals, (1.0,) * len(diagonals))
