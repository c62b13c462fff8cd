"""Sums of a basis over the rows, and the choices of coefficients that rest on them.

A fit by one penalty is the same whatever the coefficients are. One that also penalises the null space, or a
tensor product, is not, so these make the choices that mgcv makes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.blocks import Block, cross
from batten.smooths.basis import Basis, from_root, reflection


class Moments(NamedTuple):
    """The number of rows, B'1 and, if it was asked for, B'B."""

    rows: float
    totals: Array
    gram: Array | None

    def means(self, transform: Array) -> Array:
        """The mean of each column of B·transform."""
        return self.totals.dot(transform) / self.rows

    def products(self, left: Array, right: Array) -> Array:
        """The mean product of each column of B·left with each of B·right."""
        assert self.gram is not None
        return left.T @ self.gram @ right / self.rows

    def sizes(self, transform: Array) -> Array:
        """The root mean square of each column of B·transform."""
        return np.sqrt(self.products(transform, transform).diagonal())


def moments_of(block: Block, frequencies: Array | None, gram: bool = False) -> Moments:
    """One chunk's share."""
    weights = counts(len(block), frequencies)
    return Moments(
        weights.sum(), block.transpose_matvec(weights), cross(block, block, weights) if gram else None
    )


def counts(rows: int, frequencies: Array | None) -> Array:
    """How often each row counts."""
    return np.ones(rows) if frequencies is None else frequencies


def normalised(basis: Basis, moments: Moments, dimension: int) -> Basis:
    """A thin plate basis whose linear columns are centred, and whose textbook columns have mean square 1."""
    assert basis.constant is not None
    assert basis.rotation is not None
    count = basis.constant
    textbook, rotation = basis.matrix @ basis.rotation.T, basis.rotation.copy()
    linear = textbook[:, count + 1 : count + 1 + dimension]
    linear -= textbook[:, [count]] * moments.means(linear)
    sizes = moments.sizes(textbook)
    transform, diagonals = textbook / sizes, basis.diagonals.copy()
    root = np.sqrt(diagonals[0, :count, None]) * rotation[:count, :count].T / sizes[:count]
    wiggly = from_root(basis.local, transform[:, :count], root, count)
    transform[:, :count], rotation[:count, :count] = wiggly.matrix, wiggly.rotation
    diagonals[:, :count] = wiggly.diagonals * wiggly.scales[0]
    return replace(basis, transform=transform, diagonals=diagonals, constant=None, rotation=rotation)


def with_null_space_for_blocks(basis: Basis, moments: Moments) -> Basis:
    """A margin of t2. Its null functions are scaled to mean square 1, then rotated to be uncorrelated."""
    free, transform = basis.unpenalised, basis.split_null_space().matrix.copy()
    null = transform[:, free]
    null /= moments.sizes(null)
    means = moments.means(null)
    transform[:, free] = null @ np.linalg.eigh(moments.products(null, null) - np.outer(means, means))[1]
    return replace(basis, transform=transform, constant=None, rotation=None)


def with_null_space_for_groups(basis: Basis, moments: Moments) -> Basis:
    """A curve of fs. Its null functions are orthonormal over the rows, and orthogonal to its other columns.

    All of them but the first are also orthogonal to the first textbook column.
    """
    free, transform = basis.unpenalised, basis.matrix.copy()
    if not free.any():
        return basis
    assert basis.rotation is not None
    first, null = transform @ basis.rotation[0], transform[:, free]
    values, vectors = np.linalg.eigh(moments.products(null, null))
    null = null @ (vectors / np.sqrt(values))
    transform[:, free] = null = null @ reflection(moments.products(null, first))
    transform[:, ~free] -= null @ moments.products(null, transform[:, ~free])
    return replace(basis, transform=transform, constant=None, rotation=None)
