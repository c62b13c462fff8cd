"""`tp`: the thin plate regression spline (Wood 2003)."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.errors import listing, warn
from batten.smooths.bases import cr
from batten.smooths.bases.distances import radial, radial_factor, slabs
from batten.smooths.bases.eigen import (
    BLOCK,
    extend_dense,
    extend_line,
    greatest_eigenpairs,
    leading_eigenpairs,
)
from batten.smooths.bases.radial import ThinPlate, as_splines, monomials
from batten.smooths.bases.thinning import thin_line, thin_points
from batten.smooths.basis import Basis, centred, from_root, shrunk
from batten.smooths.covariates import MAX_K, Covariates
from batten.smooths.draft import BasisDraft, ColumnSums
from batten.smooths.local import Curve, Local

EXACT_POINTS = 2000
"""As in mgcv, up to this many distinct points of a surface are all knots."""
LINE_KNOTS, SURFACE_KNOTS, KNOTS_PER_COLUMN = 200, 400, 5
"""More values are thinned to so many weighted knots: for a curve, a surface, and at least per column."""
MAX_KNOTS = 4000
EXTRAS = ("max.knots", "seed")
"""mgcv draws its knots at random. These are not drawn, so the seed changes nothing."""


def construct(covariates: Covariates) -> BasisDraft:
    """With `m = c(2, 0)`, the null space is left out."""
    margin = covariates.margin
    if covariates.alone and margin.m[1:] == (0,):
        return construct(replace(covariates, margin=replace(margin, m=margin.m[:1]))).then(
            _without_null_space
        )
    basis = _thin_plate(covariates)
    # Centring leaves a curve with one null function at most, so that no scale can change its fit.
    if (
        covariates.alone
        and covariates.centred
        and basis.constant is not None
        and basis.size - basis.constant <= 2
    ):
        return BasisDraft(basis, (_with_standard_line,))
    return _scaled_to_rows(covariates, basis)


def construct_shrinking(covariates: Covariates) -> BasisDraft:
    """`ts`: the same with its null space lightly penalised, so that it can shrink to zero."""
    return _scaled_to_rows(covariates, _thin_plate(covariates)).then(_shrunk)


def _thin_plate(covariates: Covariates) -> Basis:
    """f(x) = Σ δⱼ η(‖x − xⱼ‖) + polynomial, with T'δ = 0 and the penalty δ'Eδ, where Eᵢⱼ = η(‖xᵢ − xⱼ‖).

    δ is confined to the k leading eigenvectors of E. Where a knot stands for w values, they are those of
    √w·E·√w, and δ = √w·u. Each column is scaled to a mean square of 1 over the distinct values.
    """
    variables = covariates.margin.variables
    dimension = len(variables)
    order = covariates.orders((dimension + 1) // 2 + 1)[0] or (dimension + 1) // 2 + 1
    free = math.comb(order + dimension - 1, dimension)
    if 2 * order <= dimension or free >= MAX_K:
        raise covariates.error(
            f"cannot be a thin plate spline of {dimension} variables with m = {order}: that takes 2m > "
            f"{dimension} and k > {free:,}, up to {MAX_K:,}. Change m, or use te()."
        )
    covariates.check_unit(max(2 * order - dimension, order))
    default = free + (8, 27, 100)[min(dimension, 3) - 1]
    k, knots, weights = choose_knots(covariates, default, free + 1, EXACT_POINTS * (dimension > 1))
    shares = weights / weights.sum()
    centre = shares.dot(knots)
    points, roots = np.ascontiguousarray((knots - centre).T), np.sqrt(shares)
    polynomials = monomials(points, order).T * roots
    polynomial_norms = np.sqrt(np.vecdot(polynomials, polynomials))
    if dimension > 1 and not independent(polynomials.T, polynomial_norms):
        raise covariates.error(
            f"has collinear variables, {listing(variables)}, or too few values of one. Drop one."
        )

    values, vectors = _eigenpairs(points, roots, order, k)
    magnitudes = sorted(map(abs, values.tolist()))
    is_cubic = (dimension, order) == (1, 2)
    # A far outlier drowns the later eigenvectors in rounding.
    if magnitudes[0] < (1e-13 if is_cubic else 1e-15) * magnitudes[-1]:
        if not is_cubic:
            outcome = 'bs = "cr" stands in' if dimension == 1 else "the fit may be too smooth"
            warn(
                f"{covariates.term} has lost part of its basis to rounding, so {outcome}. "
                "Look for far outliers, lower k or m, or use te()."
            )
        if dimension == 1:
            margin = replace(covariates.margin, k=max(min(k, len(covariates.values)), 3))
            return cr.construct(replace(covariates, margin=margin, given_knots={}))
    # The eigenvectors are those of the radial functions as they are; their constant factor comes in now.
    factor = radial_factor(order, dimension)
    values, vectors = (factor * values, vectors) if factor > 0 else (factor * values[::-1], vectors[:, ::-1])
    mixing, penalty, rotation = _wiggly_columns(values, polynomials.dot(vectors).T)
    delta = vectors.dot(factor * mixing) * roots[:, None]

    local: Local
    if dimension == 1:
        splines, transform = as_splines(knots[:, 0], float(centre[0]), order, delta)
        local = Curve(covariates.variable, splines)
    else:
        local, transform = ThinPlate(variables, centre, points, order, delta), np.eye(k)
    transform[:, -free:] /= polynomial_norms
    diagonals = np.zeros((1, k))
    diagonals[0, :-free] = np.maximum(penalty / penalty[0], 1e-16)
    return Basis(local, transform, diagonals, (float(penalty[0]),), rotation, k - free)


def _scaled_to_rows(covariates: Covariates, basis: Basis) -> BasisDraft:
    """A fit that also penalises the null space, or a tensor product, depends on the columns' scales."""
    dimension = len(covariates.margin.variables)
    # Weighted knots have scaled a large surface nearly as its rows would, at a fraction of the cost.
    thinned = dimension > 1 and len(covariates.values) > EXACT_POINTS and covariates.knots is None
    # Linked terms of different variables must keep the one scale that their pooled values gave them.
    if basis.constant is None or thinned or len(covariates.pooled) > 1:
        return BasisDraft(basis)
    return BasisDraft(basis, (partial(_normalised, dimension),), needs_gram=True)


def _normalised(dimension: int, basis: Basis, sums: ColumnSums) -> Basis:
    """As in mgcv, the linear columns are centred, and the textbook columns have a mean square of 1."""
    assert basis.constant is not None
    count, rotation = basis.constant, basis.to_textbook.copy()
    columns = basis.matrix @ rotation.T
    linear = columns[:, count + 1 : count + 1 + dimension]
    linear -= columns[:, [count]] * sums.means(linear)
    sizes = sums.sizes(columns)
    transform, diagonals = columns / sizes, basis.diagonals.copy()
    root = np.sqrt(diagonals[0, :count, None]) * rotation[:count, :count].T / sizes[:count]
    wiggly = from_root(basis.local, transform[:, :count], root, count)
    transform[:, :count], rotation[:count, :count] = wiggly.matrix, wiggly.textbook
    diagonals[:, :count] = wiggly.diagonals * wiggly.scales[0]
    return replace(basis, transform=transform, diagonals=diagonals, constant=None, textbook=rotation)


def _with_standard_line(basis: Basis, sums: ColumnSums) -> Basis:
    """The textbook's line has mean 0 and variance 1 over the rows, which moves only the REML score.

    That needs no B'B. The line's square is a cubic spline too, whose coefficients are the mean products of
    the line's values at three knots (Marsden's identity; de Boor 2001, ch. IX).
    """
    if basis.constant != basis.size - 2:
        return basis
    line, knots = basis.matrix[:, -1], cast(Curve, basis.local).splines.knots
    heights = line[0] + (knots - knots[0]) * ((line[-1] - line[0]) / (knots[-1] - knots[0]))
    first, second, third = heights[1:-3], heights[2:-2], heights[3:-1]
    mean, square = sums.means(line), sums.means(first * second + (first + second) * third) / 3
    textbook = basis.to_textbook.copy()
    textbook[-2:, -1] = mean, math.sqrt(max(float(square - mean**2), 1e-16))
    return replace(basis, textbook=textbook)


def _shrunk(basis: Basis, sums: ColumnSums) -> Basis:
    return shrunk(basis, (0.1,))


def _without_null_space(basis: Basis, sums: ColumnSums) -> Basis:
    basis = centred(basis)
    kept = ~basis.unpenalised
    return replace(basis.changed(np.eye(basis.size)[:, kept], basis.diagonals[:, kept]), totals=None)


def _wiggly_columns(values: Array, constraints: Array) -> tuple[Array, Array, Array]:
    """The combinations of E's eigenvectors with T'δ = 0, their falling penalties, and the textbook map."""
    allowed = null_space(constraints)
    columns = values[:, None] * allowed
    norms = np.sqrt(np.vecdot(columns.T, columns.T))
    allowed /= norms
    penalty, vectors, _ = lapack.dsyevd(allowed.T.dot(columns / norms))
    # mgcv numbers the columns the other way round.
    rotation = np.eye(len(values))
    rotation[: len(vectors), : len(vectors)] = vectors[::-1, ::-1]
    return allowed.dot(vectors[:, ::-1]), penalty[::-1], rotation


def choose_knots(
    covariates: Covariates, default: int, least: int, exact: int, place: Callable[[Array], Array] = np.asarray
) -> tuple[int, Array, Array]:
    """k, the knots (one row each) and the number of distinct values that each stands for.

    Up to `exact` values are all knots. `place` takes them to the space in which distance is measured.
    """
    knots = place(covariates.values)
    dimension = knots.size // len(knots)
    k = covariates.size(default, least)
    # A thin plate spline has no range to set, so two knots change nothing.
    if covariates.knots is not None and len(covariates.knots) > 2:
        knots = place(np.unique(covariates.knots, axis=0))
        needed = covariates.margin.k or least
        if not needed <= len(knots) <= MAX_KNOTS:
            raise covariates.error(
                f"needs {needed} to {MAX_KNOTS:,} distinct knots, and `knots` has {len(knots):,}."
            )
        k = min(k, len(knots))
        return k, knots.reshape(-1, dimension), np.ones(len(knots))
    count = min(max(SURFACE_KNOTS if exact else LINE_KNOTS, KNOTS_PER_COLUMN * k), MAX_KNOTS)
    exact = max(count, exact)
    if asked := covariates.count("max.knots", k):
        count = exact = min(asked, MAX_KNOTS)
    if len(knots) <= exact:
        weights = np.ones(len(knots))
    else:
        knots, weights = thin_line(knots, count) if dimension == 1 else thin_points(knots, count)
    return min(k, len(knots)), knots.reshape(-1, dimension), weights


def _eigenpairs(points: Array, roots: Array, order: int, k: int) -> tuple[Array, Array]:
    """The k leading eigenvalues and vectors of diag(roots)·radial·diag(roots)."""
    dimension, size = points.shape
    on_a_line = dimension == 1 and order <= 2
    if on_a_line:
        extend = partial(extend_line, points[0], roots, 2 * order - 1)
        if found := leading_eigenpairs(extend, size, k, 1):
            return found
    matrix = np.empty((size, size))
    for part in slabs(size, size):
        matrix[part] = radial(points[:, part], points, order) * roots[part, None] * roots
    if not on_a_line and (found := leading_eigenpairs(partial(extend_dense, matrix), size, k, BLOCK)):
        return found
    return greatest_eigenpairs(matrix, k)


def independent(columns: Array, norms: Array) -> bool:
    return bool(norms.all() and np.linalg.svd(columns / norms, compute_uv=False)[-1] > 1e-7)


def null_space(constraints: Array) -> Array:
    """Orthonormal columns that are orthogonal to those of `constraints`, by Householder's reflections."""
    size, count = constraints.shape
    packed, tau, _, _ = lapack.dgeqrf(constraints)
    return lapack.dormqr("L", "N", packed, tau, np.eye(size, size - count, -count), 64 * size)[0]
