"""Centre and decorrelate the dense parametric columns: cross-products square their condition number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, Mask

DEPENDENT = 1e-7
"""As in R, a column of which the ones before it leave less than this share of the length is aliased."""
DOUBTFUL = 1e-5
"""If they leave less than this share in a sample, only all the rows can say whether it is aliased."""
WELL_APART = 1e-2
"""If they leave more than this share of every column, cross-products lose few digits."""


@dataclass(frozen=True)
class Whitening:
    """The engine's columns are (N − N₀·centre')·mixing, where N₀ is the intercept's column.

    `mixing` is upper triangular, so the first j columns span what they did, for every j.
    """

    centre: Array
    mixing: Array
    delicate: bool
    """Whether it must be applied to the rows: after summing them, too many digits would be gone."""

    @cached_property
    def matrix(self) -> Array:
        """The whole map, from the whitened columns' coefficients to those of N."""
        matrix = self.mixing.copy()
        matrix[:1] -= self.centre.dot(self.mixing)
        return matrix

    def apply(self, columns: Array) -> Array:
        return (columns - columns[:, :1] * self.centre).dot(self.mixing)


@dataclass(frozen=True)
class Triangle:
    """The R of the QR factorisation of some weighted rows, whose weights add up to `weight`.

    The sum of two is that of the rows of both (Demmel et al. 2012). Unlike a cross-product, it keeps the
    condition number of the columns as it is.
    """

    factor: Array
    weight: float

    @staticmethod
    def of(columns: Array, weights: Array) -> "Triangle":
        return Triangle(_upper(columns * np.sqrt(weights)[:, None]), float(weights.sum()))

    def __add__(self, other: "Triangle") -> "Triangle":
        return Triangle(_upper(np.vstack([self.factor, other.factor])), self.weight + other.weight)


def _upper(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def whiten_sample(sample: Array, intercept: bool) -> Whitening:
    """Make the columns of `sample` orthogonal, with a mean square of 1, as far as that is safe."""
    rows, size = sample.shape
    centre = sample.sum(axis=0) / rows if intercept else np.zeros(size)
    centre[:1] = 0.0
    centred = sample - centre
    gram = centred.T.dot(centred) / rows
    spread = np.sqrt(gram.diagonal())
    root, failed = lapack.dpotrf(gram)
    if not failed and (root.diagonal() > WELL_APART * (spread + np.abs(centre))).all():
        return Whitening(centre, lapack.dtrtri(root)[0] if size else gram, False)
    return whiten(Triangle.of(centred, np.ones(rows)), centre, intercept, np.zeros(size, bool), DOUBTFUL)


def whiten(
    triangle: Triangle, origin: Array, intercept: bool, aliased: Mask, tolerance: float = DEPENDENT
) -> Whitening:
    """Whiten columns, given the triangle of their differences from `origin`.

    A column that depends on earlier ones, or is known to be `aliased`, is only scaled and no other is mixed
    with it, so the engine finds it dependent too. Gram and Schmidt's method, twice over, skips such columns.
    """
    factor, centre, size = triangle.factor / np.sqrt(triangle.weight), origin.copy(), len(origin)
    if intercept:
        centre[1:] += factor[0, 1:] / factor[0, 0]
        factor[0, 1:] = 0.0
    spread, level = np.linalg.norm(factor, axis=0), np.abs(centre)
    # What centring leaves of a constant is rounding.
    constant = spread <= 1e-14 * level
    centre[constant], factor[:, constant] = 0.0, 0.0
    least = np.maximum(tolerance * spread, 1e-15 * level)
    if len(factor) == size > 0 and not aliased.any() and (np.abs(factor.diagonal()) > least).all():
        return Whitening(centre, lapack.dtrtri(factor * np.sign(factor.diagonal())[:, None])[0], True)
    lengths = np.where(constant, level, spread)
    basis, mixing = np.zeros_like(factor), np.diag(1 / np.where(lengths > 0, lengths, 1.0))
    independent = np.zeros_like(mixing)
    for j in np.flatnonzero(~aliased).tolist():
        left, recipe = factor[:, j], np.eye(1, size, j)[0]
        for _ in range(2):
            shares = left @ basis[:, :j]
            left, recipe = left - basis[:, :j] @ shares, recipe - independent[:, :j] @ shares
        length = np.linalg.norm(left)
        if length > least[j]:
            basis[:, j] = left / length
            mixing[:, j] = independent[:, j] = recipe / length
    return Whitening(centre, mixing, True)
