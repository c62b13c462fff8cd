"""`cr`: the natural cubic spline, parameterised by its values at k knots (Wood 2017, §5.3.1)."""

import numpy as np
from scipy.linalg import lapack

from batten.engine.splines import BSplines
from batten.smooths.bases.knots import clamped, quantiles, roughness_root, with_ends
from batten.smooths.basis import Basis, from_root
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
    k = len(knots)
    splines = BSplines(clamped(knots, 3))
    conditions = np.zeros((k + 2, k + 2))
    conditions[:k] = splines.matrix(knots)
    # f″ vanishes at an end where the first three coefficients lie on a line.
    near, far = knots[1] - knots[0], knots[2] - knots[0]
    conditions[k, :3] = 1.0, -1 - near / far, near / far
    near, far = knots[-1] - knots[-2], knots[-1] - knots[-3]
    conditions[k + 1, -3:] = near / far, -1 - near / far, 1.0
    transform = lapack.dgesv(conditions, np.eye(k + 2, k))[2]
    root = roughness_root(splines, 2) @ transform
    return from_root(Curve(request.variable, splines), transform, root, k - 2)
