"""`cr`: the natural cubic spline, parameterised by its values at k knots (Wood 2017, §5.3.1)."""

import math

import numpy as np

from batten.arrays import Array
from batten.engine.splines import BSplines
from batten.jit import kernel
from batten.smooths.bases.knots import clamped, quantiles, with_ends
from batten.smooths.basis import Basis, from_root, shrunk
from batten.smooths.covariates import Covariates
from batten.smooths.local import Curve


def construct(covariates: Covariates) -> Basis:
    """Knots at evenly spaced quantiles of the distinct values, and the penalty ∫ f″²."""
    if covariates.knots is None:
        knots = quantiles(covariates.values, covariates.size(10, 3))
    elif len(covariates.knots) == 2:
        knots = quantiles(with_ends(covariates.values, *covariates.span()), covariates.size(10, 3))
    else:
        covariates.size_of_knots(0, 3)
        knots = covariates.knots
    k = len(knots)
    transform, root = np.zeros((k + 2, k)), np.zeros((k - 2, k))
    _interpolate(knots[1:] - knots[:-1], np.zeros((3, k)), transform, root)
    return from_root(Curve(covariates.variable, BSplines(clamped(knots, 3))), transform, root, k - 2)


def construct_shrinking(covariates: Covariates) -> Basis:
    """`cs`: the same with its null space lightly penalised, so that it can shrink to zero."""
    return shrunk(construct(covariates), (0.1, 0.01))


@kernel
def _interpolate(gaps: Array, scratch: Array, transform: Array, root: Array) -> None:
    """The maps from the values f at the knots to the B-spline coefficients, and to a root of the penalty.

    The second derivatives at the inner knots solve B·f″ = D·f, and the penalty is ‖L⁻¹Df‖², where B = LL' is
    tridiagonal (Green and Silverman 1994, §2.1.2). With gaps a and b beside a knot, its coefficient is
    f + (b − a)f′/3 − ab·f″/6.
    """
    last, diagonal, below, bends = len(gaps), scratch[0], scratch[1], scratch[2]
    for i in range(1, last):
        diagonal[i] = math.sqrt((gaps[i - 1] + gaps[i]) / 3 - below[i - 1] * below[i - 1])
        below[i] = gaps[i] / 6 / diagonal[i]
    for j in range(last + 1):  # f is 1 at knot j, and 0 at the others.
        solved = 0.0
        for i in range(1, last):
            kink = ((i + 1 == j) - (i == j)) / gaps[i] - ((i == j) - (i - 1 == j)) / gaps[i - 1]
            root[i - 1, j] = solved = (kink - below[i - 1] * solved) / diagonal[i]
        for i in range(last - 1, 0, -1):
            bends[i] = (root[i - 1, j] - below[i] * bends[i + 1]) / diagonal[i]
        a = slope = 0.0
        for i in range(last):
            b = gaps[i]
            slope = ((i + 1 == j) - (i == j)) / b - b * (2 * bends[i] + bends[i + 1]) / 6
            transform[i + 1, j] = (i == j) + (b - a) * slope / 3 - a * b * bends[i] / 6
            a = b
        transform[last + 1, j] = (j == last) - a * (slope + a * bends[last - 1] / 2) / 3
    transform[0, 0] = transform[last + 2, last] = 1.0
