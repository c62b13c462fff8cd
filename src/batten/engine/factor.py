"""Factors of the penalised Hessian X'WX + S: its solves, its determinant and, if asked for, its inverse."""

import math
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, Index, Mask
from batten.engine.gram import Gram, by_group
from batten.engine.penalty import Penalty
from batten.engine.small_blocks import inverse_roots, products
from batten.engine.symmetric import Dense, Grouped, Symmetric
from batten.errors import BattenError

MOST_COLUMNS = 8000
"""Of those that are held dense. X'WX and its inverse then take 0.5 GB each."""
_NOT_POSITIVE = "The penalised Hessian is not positive definite."


class HessianFactor(Protocol):
    """A factor of H = X'WX + S over the columns that are kept. The others have zeros in H⁻¹."""

    @property
    def logdet(self) -> float:
        """log|H|."""

    def solve(self, right: Array) -> Array:
        """H⁻¹·right, for a vector or a matrix."""

    def inverse(self) -> Symmetric:
        """H⁻¹, in a form that gives the entries that are asked of it."""


def factorise(gram: Gram, penalty: Penalty, dropped: Mask | None = None) -> HessianFactor:
    """The factor without the `dropped` columns. Raises `LinAlgError` unless H is positive definite."""
    if (own := penalty.own_factor(gram, dropped)) is not None:
        return own
    if gram.groups is None:
        return DenseFactor(gram.dense.copy(), penalty, dropped)
    if gram.is_sparse:
        from batten.engine.sparse.factor import SparseFactor

        return SparseFactor.lazy(gram, penalty, dropped).checked()
    return GroupedFactor(gram, penalty, dropped)


def damped(gram: Gram, penalty: Penalty, dropped: Mask | None, least: float = 1e-14) -> Gram:
    """`gram` with the least ridge that gives it a factor: none, or `least` times its size and upwards."""
    size, ridged = np.abs(gram.diagonal()).max(initial=0.0), gram
    for ridge in size * np.geomspace(least, 100.0, 9) + 1e-300:
        try:
            factorise(ridged, penalty, dropped)
        except np.linalg.LinAlgError:
            ridged = gram.ridged(ridge)
        else:
            break
    return ridged


def damped_factor(gram: Gram, penalty: Penalty, dropped: Mask | None = None) -> HessianFactor:
    """The factor of `damped`, for a Hessian that rounding may have left short of positive definite."""
    try:
        return factorise(gram, penalty, dropped)
    except np.linalg.LinAlgError:
        return factorise(damped(gram, penalty, dropped), penalty, dropped)


class DenseFactor:
    """Cholesky's factor. It is blind to the columns' scales, so a huge diagonal penalty costs no digits."""

    __slots__ = ("_dropped", "_inverse", "_root")

    def __init__(self, matrix: Array, penalty: Penalty, dropped: Mask | None) -> None:
        """`matrix` is overwritten."""
        penalty.add_to(matrix)
        if dropped is not None:
            matrix[dropped] = matrix[:, dropped] = 0.0
            matrix[dropped, dropped] = 1.0
        root, failed = lapack.dpotrf(matrix.T, overwrite_a=True) if len(matrix) else (matrix, 0)
        self._root: Array = root
        self._dropped = dropped
        self._inverse: Dense | None = None
        # A NaN anywhere reaches the last pivot.
        if failed or (len(root) and math.isnan(root[-1, -1])):
            raise np.linalg.LinAlgError(_NOT_POSITIVE)

    @property
    def logdet(self) -> float:
        return 2 * math.fsum(map(math.log, self._root.diagonal().tolist()))

    def solve(self, right: Array) -> Array:
        if not right.size:
            return right.copy()
        solved = lapack.dpotrs(self._root, right)[0]
        if self._dropped is not None:
            solved[self._dropped] = 0.0
        return solved

    def inverse(self) -> Dense:
        if self._inverse is None:
            half = lapack.dtrtri(self._root)[0] if len(self._root) else self._root
            if self._dropped is not None:
                half[self._dropped] = 0.0
            self._inverse = Dense(half.dot(half.T))
        return self._inverse


class GroupedFactor:
    """The groups are eliminated first, at a cost that is linear in their number.

    With their block E and coupling C, H⁻¹ = E⁻¹ + U·K·U', where U = [I; −E⁻¹C] and K = (A − C'E⁻¹C)⁻¹.
    """

    __slots__ = ("_groups", "_inverse", "_rest", "_solved", "logdet")

    def __init__(self, gram: Gram, penalty: Penalty, dropped: Mask | None) -> None:
        first = len(gram.dense)
        self._groups, self._solved, complement, logdet = _eliminate(gram, penalty.diagonal, dropped)
        self._rest = DenseFactor(complement, penalty, None if dropped is None else dropped[:first])
        self.logdet = logdet + self._rest.logdet
        self._inverse: Grouped | None = None

    def solve(self, right: Array) -> Array:
        first = self._solved.shape[1]
        head = self._rest.solve(right[:first] - self._solved.T @ right[first:])
        return np.concatenate([head, by_group(self._groups, right[first:]) - self._solved @ head])

    def inverse(self) -> Grouped:
        if self._inverse is None:
            factor = np.vstack([np.eye(self._solved.shape[1]), -self._solved])
            self._inverse = Grouped(self._groups, factor, self._rest.inverse().matrix)
        return self._inverse


def _eliminate(gram: Gram, diagonal: Array, dropped: Mask | None) -> tuple[Array, Array, Array, float]:
    """E⁻¹, E⁻¹C, the Schur complement A − C'E⁻¹C and log|E|, where E has the penalty's `diagonal`."""
    assert gram.groups is not None
    assert gram.coupling is not None
    (count, width, _), first = gram.groups.shape, len(gram.dense)
    blocks = gram.groups.copy()
    blocks.reshape(count, -1)[:, :: width + 1] += diagonal[first:].reshape(count, width)
    kept = None if dropped is None or not dropped[first:].any() else ~dropped[first:].reshape(count, width, 1)
    if kept is not None:
        blocks = np.where(kept & kept.mT, blocks, np.eye(width))
    halves = inverse_roots(blocks)
    logdet = -2 * float(np.log(np.einsum("gii->gi", halves)).sum())
    if logdet != logdet:
        raise np.linalg.LinAlgError(_NOT_POSITIVE)
    if kept is not None:
        halves = halves * kept
    inverse, half_solved = products(halves.mT, halves), by_group(halves, gram.coupling)
    return inverse, by_group(inverse, gram.coupling), gram.dense - half_solved.T @ half_solved, logdet


def _sparse_dependent(gram: Gram, candidates: Mask, order: Index, tolerance: float) -> Mask:
    """With the candidates among the sparse columns held dense."""
    assert gram.coupling is not None
    own, found = np.flatnonzero(candidates[gram.first :]), np.zeros(len(candidates), bool)
    if len(own) > MOST_COLUMNS:
        raise BattenError(
            f"{len(own):,} coefficients of groups or regions have no penalty, and the limit is "
            f"{MOST_COLUMNS:,}. Give a positive `sp`, or let it be chosen."
        )
    coupling, used = gram.coupling[own], np.concatenate([np.arange(gram.first), gram.first + own])
    whole = Gram(np.block([[gram.dense, coupling.T], [coupling, gram.groups[own][:, own].toarray()]]))
    found[used] = dependent(whole, candidates[used], used.searchsorted(order[candidates[order]]), tolerance)
    return found


def dependent(gram: Gram, candidates: Mask, order: Index, tolerance: float) -> Mask:
    """The candidates of which those before them leave less than this share of their sum of squares.

    `order` lists the columns outside the group block. The groups' count as coming first, and one of those
    is dependent only if it is empty.
    """
    found, matrix, first = np.zeros(len(candidates), bool), gram.dense, len(gram.dense)
    if gram.is_sparse and candidates[first:].any():
        return _sparse_dependent(gram, candidates, order, tolerance)
    if gram.groups is not None and candidates[first:].any():
        found[first:] = candidates[first:] & ~(gram.diagonal()[first:] > 0)
        matrix = _eliminate(gram, np.zeros(len(found)), found | ~candidates)[2]
    columns = order[candidates[order]]
    if not len(columns):
        return found
    matrix, least = matrix.take(columns, 0).take(columns, 1), tolerance * gram.dense.diagonal()[columns]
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
