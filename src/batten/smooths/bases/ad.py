"""`ad`: a P-spline of one or two variables, whose penalty varies from place to place (Wood 2017, §5.3.5)."""

import math
from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.engine.splines import BSplines
from batten.smooths.bases.knots import even_splines
from batten.smooths.basis import Basis, kron
from batten.smooths.covariates import Covariates
from batten.smooths.local import Curve, Product

MAX_PENALTIES = 50
MAX_SURFACE = 900
"""The columns of a surface. Each step of its fit factors a root with three times as many rows."""


def construct(covariates: Covariates) -> Basis:
    """The penalty Σᵢ wᵢ(Δ²coef)ᵢ², where w is a spline in i with `m` smoothing parameters as coefficients.

    Every one of the m penalties is diagonal once the second differences are the coefficients.
    """
    if len(covariates.margin.further_k) >= len(covariates.margin.variables):
        raise covariates.error("needs one `k`, or one for each variable.")
    if len(covariates.margin.variables) == 2:
        return _surface(covariates)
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
    return _even_weights(differences, count, min(3, count - 1))


def _even_weights(places: int, count: int, degree: int) -> Array:
    """`count` B-splines on even knots, at evenly spaced places."""
    knots = np.arange(-degree, count + 1) * (1.002 / (count - degree)) - 0.001
    return BSplines(knots, degree).matrix(np.linspace(0, 1, places))


def _surface(covariates: Covariates) -> Basis:
    """The penalty Σ w·(f_xx² + f_zz² + 2f_xz²) in central differences of a grid of coefficients.

    w is a product of quadratic splines, with m × m smoothing parameters as its coefficients. These penalties
    cannot be diagonal together, so they weigh the rows of one root. Only planes are free of them all.
    """
    from scipy.sparse import csr_array

    curves = [_side(covariates, index) for index in range(2)]
    sizes, orders = [each.size for each in curves], covariates.margin.m or (None,)
    counts = [3 if each is None else each for each in orders * (3 - len(orders))]
    if len(counts) != 2 or min(counts) < 1 or math.prod(counts) > MAX_PENALTIES:
        raise covariates.error(
            f"needs an `m` for both variables or each, with a product of 1 to {MAX_PENALTIES}."
        )
    if any(count > size - 2 for count, size in zip(counts, sizes, strict=True)):
        raise covariates.error("needs each k to exceed its `m` by 2 or more. Raise k, or lower m.")
    if math.prod(sizes) > MAX_SURFACE:
        raise covariates.error(f"is too large: k × k may be {MAX_SURFACE:,}. Lower k.")
    weights = [_even_weights(k, m, min(2, m - 1)) for k, m in zip(sizes, counts, strict=True)]
    bends = [np.diff(np.eye(k), 2, axis=0) for k in sizes]
    slopes = [(np.eye(k)[2:] - np.eye(k)[:-2]) / 2 for k in sizes]
    differences = np.vstack(
        [kron(bends[0], np.eye(sizes[1])), kron(np.eye(sizes[0]), bends[1]), math.sqrt(2) * kron(*slopes)]
    )
    x, z = weights
    shares = np.vstack([kron(x[1:-1], z), kron(x, z[1:-1]), kron(x[1:-1], z[1:-1])])
    transform = np.linalg.svd(differences)[2].T
    differences = differences @ transform
    differences[:, -3:] = 0.0
    diagonals = shares.T @ differences**2
    scales = diagonals.max(axis=1)
    return Basis(
        Product(tuple(curves)),
        transform,
        diagonals / scales[:, None],
        tuple(scales.tolist()),
        transform,
        roots=(csr_array(differences),) * len(scales),
        root_weights=tuple(shares.T / scales[:, None]),
    )


def _side(covariates: Covariates, index: int) -> Curve:
    margin = covariates.margin
    own = replace(margin, variables=(margin.variables[index],), k=(margin.k, *margin.further_k)[-index])
    pooled = tuple(dict.fromkeys((each[index],) for each in covariates.pooled))
    return Curve(own.variables[0], even_splines(replace(covariates, margin=own, pooled=pooled), 3, 15, 4))
