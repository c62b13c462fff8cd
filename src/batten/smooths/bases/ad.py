"""`ad`: a P-spline whose penalty varies along x (Wood 2017, §5.3.5)."""

import numpy as np

from batten.arrays import Array
from batten.engine.splines import BSplines
from batten.smooths.bases.knots import even_splines
from batten.smooths.basis import Basis
from batten.smooths.covariates import Covariates
from batten.smooths.local import Curve

MAX_PENALTIES = 50


def construct(covariates: Covariates) -> Basis:
    """The penalty Σᵢ wᵢ(Δ²coef)ᵢ², where w is a spline in i with `m` smoothing parameters as coefficients.

    Every one of the m penalties is diagonal once the second differences are the coefficients.
    """
    splines = even_splines(covariates, 3, 40, 4)
    k = splines.size
    count, *others = covariates.margin.m or (None,)
    most = max(min(k - 3, MAX_PENALTIES), 1)
    count = min(5, most) if count is None else count
    if others or not 1 <= count <= most:
        raise covariates.error(f"needs one `m`, the number of penalties, from 1 to {most} when k is {k}.")
    left, singular, right = np.linalg.svd(np.diff(np.eye(k), 2, axis=0))
    differences = (right[:-2].T / singular) @ left.T
    norms = np.linalg.norm(differences, axis=0)
    diagonals = np.zeros((count, k))
    diagonals[:, :-2] = _weights(k - 2, count).T / norms**2
    scales = diagonals.max(axis=1)
    transform = np.hstack([differences / norms, right[-2:].T])
    local = Curve(covariates.variable, splines)
    return Basis(local, transform, diagonals / scales[:, None], tuple(scales.tolist()), transform)


def _weights(differences: int, count: int) -> Array:
    """The `count` functions of which the weight is a positive combination, at each difference."""
    places = np.arange(1.0, differences + 1)
    if count <= 2:
        return np.vander(places / (differences + 2), count, increasing=True)
    degree = min(3, count - 1)
    knots = np.arange(-degree, count + 1) * (1.002 / (count - degree)) - 0.001
    return BSplines(knots, degree).matrix((places - 1) / (differences - 1))
