"""`cp`: the cyclic P-spline (Eilers and Marx 1996)."""

import numpy as np

from batten.arrays import Array
from batten.engine.splines import BSplines
from batten.smooths.bases.knots import cycle
from batten.smooths.bases.ps import degree_and_order
from batten.smooths.basis import Basis, from_root
from batten.smooths.covariates import Covariates
from batten.smooths.local import Curve


def construct(covariates: Covariates) -> Basis:
    """k B-splines on even knots around the cycle, with a penalty on cyclic differences."""
    degree, order = degree_and_order(covariates)
    least = max(degree, order + 1, 3)
    low, high, values = cycle(covariates)
    if covariates.knots is not None and len(covariates.knots) > 2:
        k, knots = covariates.size_of_knots(1, least), covariates.knots
    else:
        k = covariates.size(10, least, len(values))
        knots = np.linspace(low, high, k + 1)
    splines, wrap = periodic_splines(knots, degree)
    root = np.diff(np.eye(k)[np.arange(k + order) % k], order, axis=0)
    return from_root(Curve(covariates.variable, splines), wrap, root, k - (order > 0))


def periodic_splines(knots: Array, degree: int) -> tuple[BSplines, Array]:
    """B-splines on one period's knots, and the matrix that ties those which are a period apart."""
    count = len(knots) - 1
    turns, places = np.divmod(np.arange(-degree, count + degree + 1), count)
    sequence = knots[places] + turns * (knots[-1] - knots[0])
    return BSplines(sequence, degree, "periodic"), np.eye(count)[np.arange(count + degree) % count]
