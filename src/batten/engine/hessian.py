"""X'WX, and the inverse of the penalised Hessian X'WX + S."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, Index, Mask
from batten.engine.symmetric import Dense, Grouped, Symmetric, by_group

PINNED = 1e60
"""The penalty that holds a coefficient at zero, which is how a column is left out of a model."""

ALIAS_TOLERANCE = 1e-11
"""A column is aliased if the ones before it leave less than this share of its sum of squares."""


class Gram(NamedTuple):
    """X'WX. No row is in two groups, so the groups' columns, which come last, are block-diagonal."""

    dense: Array
    coupling: Array | None = None
    """The groups' rows of the other columns."""
    groups: Array | None = None
    """A q × q block for each group."""

    def dot(self, right: Array) -> Array:
        if self.coupling is None or self.groups is None:
            return self.dense.dot(right)
        head, tail = right[: len(self.dense)], right[len(self.dense) :]
        return np.concatenate(
            [self.dense @ head + self.coupling.T @ tail, self.coupling @ head + by_group(self.groups, tail)]
        )

    def diagonal(self) -> Array:
        if self.groups is None:
            return self.dense.diagonal()
        return np.concatenate([self.dense.diagonal(), np.einsum("gii->gi", self.groups).ravel()])


def invert(gram: Gram, penalty: Array) -> tuple[Symmetric, float]:
    """(X'WX + diag(penalty))⁻¹ and the log-determinant of what was inverted.

    Cholesky's method is blind to the scaling of columns, so a diagonal penalty of any size costs no
    accuracy. Groups are eliminated first: with their block E and coupling C, the inverse is
    E⁻¹ + U·K·U', where U = [I; −E⁻¹C] and K = (A − C'E⁻¹C)⁻¹. Raises `LinAlgError` unless positive definite.
    """
    if gram.groups is None:
        inverse, logdet = _invert_dense(gram.dense, penalty)
        return Dense(inverse), logdet
    first = len(gram.dense)
    groups, solved, rest, group_logdet = _eliminate(gram, penalty)
    core, logdet = _invert_dense(rest, penalty[:first])
    return Grouped(groups, np.vstack([np.eye(first), -solved]), core), logdet + group_logdet


def _invert_dense(matrix: Array, penalty: Array) -> tuple[Array, float]:
    size = len(matrix)
    if not size:
        return matrix, 0.0
    hessian = matrix.copy()
    hessian.ravel()[:: size + 1] += penalty
    root, failed = lapack.dpotrf(hessian.T, overwrite_a=True)
    logdet = 2 * float(np.log(root.diagonal()).sum())
    if failed or logdet != logdet:
        raise np.linalg.LinAlgError("The penalised Hessian is not positive definite.")
    root, _ = lapack.dtrtri(root, overwrite_c=True)
    return root.dot(root.T), logdet


def _eliminate(gram: Gram, penalty: Array) -> tuple[Array, Array, Array, float]:
    """E⁻¹, E⁻¹C, the Schur complement A − C'E⁻¹C and log|E|."""
    assert gram.groups is not None
    assert gram.coupling is not None
    count, width, _ = gram.groups.shape
    blocks = gram.groups + penalty[len(gram.dense) :].reshape(count, width, 1) * np.eye(width)
    if width > 1:
        halves = np.linalg.inv(np.linalg.cholesky(blocks))
    elif blocks.min() > 0:
        halves = 1 / np.sqrt(blocks)
    else:
        raise np.linalg.LinAlgError("The penalised Hessian is not positive definite.")
    half_solved, logdet = (
        by_group(halves, gram.coupling),
        -2 * float(np.log(np.einsum("gii->gi", halves)).sum()),
    )
    inverse = halves.mT @ halves if width > 1 else 1 / blocks
    return inverse, by_group(inverse, gram.coupling), gram.dense - half_solved.T @ half_solved, logdet


def aliased(gram: Gram, penalty: Array, order: Index) -> Mask:
    """The unpenalised columns that depend on those before them in `order`, which lists the dense columns.

    Unpenalised groups count as coming first. A penalised column is never aliased.
    """
    found = np.zeros(len(penalty), bool)
    columns = order[penalty[order] == 0]
    if not len(columns):
        return found
    matrix = gram.dense
    if gram.groups is not None and not penalty[len(matrix) :].all():
        matrix = _eliminate(gram, np.where(penalty > 0, PINNED, 0.0))[2]
    matrix = matrix.take(columns, 0).take(columns, 1)
    least = ALIAS_TOLERANCE * gram.dense.diagonal()[columns]
    root, failed = lapack.dpotrf(matrix)
    if not failed and (root.diagonal() ** 2 > least).all():
        return found
    root = np.zeros_like(matrix)
    for j, column in enumerate(columns):
        left = matrix[j:, j] - root[j:, :j] @ root[j, :j]
        if left[0] > least[j]:
            root[j:, j] = left / np.sqrt(left[0])
        else:
            found[column] = True
    return found
