"""`cr`: the natural cubic spline, parameterised by its values at k knots (Wood 2017, §5.3.1)."""

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.engine.splines import BSplines
from batten.smooths.bases.knots import clamped, quantiles, with_ends
from batten.smooths.basis import Basis, from_root, identity
from batten.smooths.local import Curve
from batten.smooths.request import Request


def learn(request: Request) -> Basis:
    """Knots at evenly spaced quantiles of the distinct values, and the penalty ∫ f″²."""
    if request.knots is None:
        knots = quantiles(request.values, request.size(10, 3))
    elif len(request.knots) == 2:
        knots = quantiles(with_ends(request.values, *request.span()), request.size(10, 3))
    else:
        request.size_of_knots(0, 3)
        knots = request.knots
    transform, root = _interpolant(knots)
    return from_root(Curve(request.variable, BSplines(clamped(knots, 3))), transform, root, len(root))


def _interpolant(knots: Array) -> tuple[Array, Array]:
    """The maps from the values at the knots to the B-spline coefficients, and to a root of the penalty.

    The second derivatives at the inner knots solve B·f″ = D·f, and the penalty is f'D'B⁻¹Df (Green and
    Silverman 1994, §2.1.2). With gaps a and b beside a knot, its coefficient is f + (b − a)f′/3 − ab·f″/6.
    """
    k = len(knots)
    gaps, values = knots[1:] - knots[:-1], identity(k)
    chords = (values[1:] - values[:-1]) / gaps[:, None]
    band = np.empty((2, k - 2))
    band[0], band[1] = (gaps[:-1] + gaps[1:]) / 3, gaps[1:] / 6
    factor = lapack.dpbtrf(band, lower=1)[0]
    root = lapack.dtbtrs(factor, chords[1:] - chords[:-1], uplo="L")[0]
    bends = np.zeros((k, k))
    bends[1:-1] = lapack.dtbtrs(factor, root, uplo="L", trans="T")[0]
    after = gaps[:, None] / 3
    slopes = chords - after * (bends[:-1] + 0.5 * bends[1:])
    before = np.zeros((k - 1, 1))
    before[1:] = after[:-1]
    coef = clamped(values, 1)
    coef[1:-2] += (after - before) * slopes - (1.5 * before * after) * bends[:-1]
    coef[-2] -= after[-1] * (chords[-1] + 0.5 * after[-1] * bends[-2])
    return coef, root
