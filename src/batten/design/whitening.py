"""Centre and decorrelate the dense parametric columns: cross-products square their condition number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, Mask

DEPENDENT = 1e-7
"""As in R, a column of which the ones before it leave less than this share of the length is aliased."""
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
        """The whole map, which also takes the engine's coefficients to the reported ones."""
        matrix = self.mixing.copy()
        matrix[:1] -= self.centre.dot(self.mixing)
        return matrix

    def apply(self, columns: Array) -> Array:
        return (columns - columns[:, :1] * self.centre).dot(self.mixing)


def whiten(sample: Array, intercept: bool, aliased: Mask | None = None) -> Whitening:
    """Make the columns of `sample` orthogonal, with a mean square of 1.

    A column that depends on earlier ones here, or is known to be `aliased`, is only scaled, and no other
    is mixed with it. Whether it is aliased in the whole data is for the engine to find.
    """
    rows, size = sample.shape
    centre = sample.sum(axis=0) / rows if intercept else np.zeros(size)
    centre[:1] = 0.0
    centred = sample - centre
    gram = centred.T.dot(centred) / rows
    spread = np.sqrt(gram.diagonal())
    root, failed = lapack.dpotrf(gram)
    if aliased is None and not failed and (root.diagonal() > WELL_APART * (spread + np.abs(centre))).all():
        return Whitening(centre, lapack.dtrtri(root)[0] if size else gram, False)
    return _whiten_delicately(centred, centre, spread, aliased)


def _whiten_delicately(centred: Array, centre: Array, spread: Array, aliased: Mask | None) -> Whitening:
    """By Gram and Schmidt's method, twice over, on the columns of the sample's triangular factor."""
    (rows, size), level = centred.shape, np.abs(centre)
    # What centring leaves of a constant is rounding.
    constant = spread <= 1e-14 * level
    centre[constant], centred[:, constant] = 0.0, 0.0
    lengths = np.where(constant, level, spread)
    factor = np.asarray(np.linalg.qr(centred / np.sqrt(rows), mode="r"))
    basis, mixing = np.zeros_like(factor), np.diag(1 / np.where(lengths > 0, lengths, 1.0))
    independent = np.zeros_like(mixing)
    for j in range(size):
        left, recipe = factor[:, j], np.eye(1, size, j)[0]
        for _ in range(2):
            shares = left @ basis[:, :j]
            left, recipe = left - basis[:, :j] @ shares, recipe - independent[:, :j] @ shares
        length = np.linalg.norm(left)
        if length > max(DEPENDENT * spread[j], 1e-15 * level[j]) and (aliased is None or not aliased[j]):
            basis[:, j] = left / length
            mixing[:, j] = independent[:, j] = recipe / length
    return Whitening(centre, mixing, True)
