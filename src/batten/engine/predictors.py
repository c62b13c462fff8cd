"""One chunk's model matrices X₁, …, X_K for K linear predictors, over one vector of coefficients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, combinations_with_replacement

import numpy as np

from batten.arrays import Array, Index
from batten.engine.blocks import Block, cross
from batten.engine.factor import MOST_COLUMNS
from batten.engine.gram import Gram
from batten.engine.matrix import Matrix, Piece
from batten.engine.symmetric import Dense, Symmetric
from batten.errors import BattenError


def places(sizes: Sequence[int], grouped: Sequence[int]) -> list[Index]:
    """Where each predictor's columns lie among all, from its size and that of its group block.

    The predictors follow one another. The largest group block is moved to the end, as the only one that the
    factor eliminates first.
    """
    owner = int(np.argmax(grouped))
    widths = [size - grouped[k] * (k == owner) for k, size in enumerate(sizes)]
    found: list[Index] = [
        np.arange(end - width, end) for width, end in zip(widths, accumulate(widths), strict=True)
    ]
    found[owner] = np.concatenate([found[owner], np.arange(sum(widths), sum(sizes))])
    return found


@dataclass(frozen=True, slots=True)
class Predictors:
    """Whatever belongs to a pair of predictors k ≤ l comes in the order (0, 0), (0, 1), …, (1, 1), …"""

    matrices: tuple[Matrix, ...]
    """At most one has a group block. The same object may serve several predictors, which saves work."""
    firsts: tuple[int, ...]
    """Where the columns of each begin. Predictors may share columns."""
    width: int
    """The number of columns before the group block."""

    @classmethod
    def of(cls, matrices: Sequence[Matrix]) -> "Predictors":
        """With their columns where `places` puts them."""
        if any(each.sparse for each in matrices):
            if (width := sum(each.width for each in matrices)) > MOST_COLUMNS:
                raise BattenError(
                    f"A model with several predictors and several large random terms may have "
                    f"{MOST_COLUMNS:,} columns, and this one has {width:,}. Merge levels or drop a term."
                )
            matrices = [replace(each, sparse=0) for each in matrices]
        owner = int(np.argmax([each.size - each.width for each in matrices]))
        matrices = [each if k == owner else _without_group(each) for k, each in enumerate(matrices)]
        *firsts, width = accumulate((each.width for each in matrices), initial=0)
        return cls(tuple(matrices), tuple(firsts), width)

    @property
    def rows(self) -> int:
        return self.matrices[0].rows

    @property
    def size(self) -> int:
        return self.width + sum(each.size - each.width for each in self.matrices)

    def columns(self, k: int) -> slice | Index:
        """The columns of one predictor."""
        matrix, head = self.matrices[k], self._head(k)
        return head if matrix.group is None else np.r_[head, self.width : self.size]

    def take(self, rows: Index) -> "Predictors":
        """These rows alone."""
        return replace(self, matrices=tuple(each.take(rows) for each in self.matrices))

    def matvec(self, coef: Array) -> Array:
        """The K × n linear predictors."""
        return np.array([each.matvec(coef[self.columns(k)]) for k, each in enumerate(self.matrices)])

    def transpose_matvec(self, r: Array) -> Array:
        """Σₖ Xₖ'rₖ."""
        out = np.zeros(self.size)
        for k, matrix in enumerate(self.matrices):
            out[self.columns(k)] += matrix.transpose_matvec(r[k])
        return out

    def block_diagonal(self, weights: Sequence[Array] | Array) -> Gram:
        """Σₖ Xₖ'·diag(weightsₖ)·Xₖ."""
        dense, coupling, groups = np.zeros((self.width, self.width)), None, None
        for k, matrix in enumerate(self.matrices):
            own, head = matrix.gram(weights[k]), self._head(k)
            dense[head, head] += own.dense
            if own.coupling is not None:
                coupling, groups = np.zeros((len(own.coupling), self.width)), own.groups
                coupling[:, head] = own.coupling
        return Gram(dense, coupling, groups)

    def gram(self, weights: Array) -> Gram:
        """Σₖₗ Xₖ'·diag(weightsₖₗ)·Xₗ, from a row of weights for each pair."""
        pairs = list(zip(self._pairs(), weights, strict=True))
        gram = self.block_diagonal([each for (k, m), each in pairs if k == m])
        for (k, m), each in pairs:
            if k == m:
                continue
            block = ungrouped_cross(self.matrices[k], self.matrices[m], each)
            gram.dense[self._head(k), self._head(m)] += block
            gram.dense[self._head(m), self._head(k)] += block.T
            for group, other in self._across_group(k, m):
                assert gram.coupling is not None
                for piece in self.matrices[other].pieces:
                    gram.coupling[:, self._head(other)][:, piece.columns] += cross(
                        group, piece.product(), each
                    )
        return gram

    def quadratic(self, middle: Symmetric) -> Array:
        """diag(Xₖ·middle·Xₗ'), a row for each pair."""
        pairs = list(self._pairs())
        if any(each.spans_groups for each in self.matrices):
            rows = np.zeros((len(self.matrices), self.rows, self.size))
            for k, each in enumerate(self.matrices):
                rows[k][:, self.columns(k)] = each.dense()
            return np.array([np.einsum("ij,ji->i", rows[k], middle.dot(rows[m].T)) for k, m in pairs])
        head = middle.parts[0]
        out = np.zeros((len(pairs), self.rows))
        for (k, m), row in zip(pairs, out, strict=True):
            a, b, block = self.matrices[k], self.matrices[m], head[self._head(k), self._head(m)]
            if a is b and a.group is None:
                row += a.quadratic(Dense(block if k == m else (block + block.T) / 2))
            elif k == m:
                row += self._placed(k).quadratic(middle)
            else:
                _bilinear(a, b, block, row)
                for group, other in self._across_group(k, m):
                    coupling = middle.parts[1][:, self._head(other)]
                    for piece in self.matrices[other].pieces:
                        group.quadratic(piece.product(), coupling[:, piece.columns], row)
        return out

    def _head(self, k: int) -> slice:
        return slice(self.firsts[k], self.firsts[k] + self.matrices[k].width)

    def _pairs(self) -> Iterator[tuple[int, int]]:
        return combinations_with_replacement(range(len(self.matrices)), 2)

    def _across_group(self, k: int, m: int) -> Iterator[tuple[Block, int]]:
        """The group block, if one of these two predictors has it, with the other of them."""
        for own, other in ((k, m), (m, k)):
            if (group := self.matrices[own].group) is not None:
                yield group, other

    def _placed(self, k: int) -> Matrix:
        """One predictor's matrix over all the columns, with zeros in those of the others."""
        matrix, first = self.matrices[k], self.firsts[k]
        pieces = [
            replace(each, columns=slice(first + each.columns.start, first + each.columns.stop))
            for each in matrix.pieces
        ]
        if first + matrix.width < self.width:
            zeros = Block(np.zeros(self.rows, np.int32), np.zeros(1, np.int32), np.zeros((self.rows, 1)), 1)
            pieces.append(Piece(zeros, None, slice(self.width - 1, self.width)))
        return replace(matrix, pieces=tuple(pieces))


def _without_group(matrix: Matrix) -> Matrix:
    """The same matrix, with its group block as an ordinary piece."""
    if matrix.group is None:
        return matrix
    return Matrix(matrix.rows, (*matrix.pieces, Piece(matrix.group, None, slice(matrix.width, matrix.size))))


def ungrouped_cross(a: Matrix, b: Matrix, weights: Array) -> Array:
    """A'·diag(weights)·B, over the columns before any group block."""
    if a is b:
        return a.gram(weights).dense
    out = np.empty((a.width, b.width))
    for left in a.pieces:
        for right in b.pieces:
            local = left.outward(cross(left.block, right.block, weights))
            out[left.columns, right.columns] = right.outward(local.T).T
    return out


def _bilinear(a: Matrix, b: Matrix, middle: Array, out: Array) -> None:
    """out += diag(A·middle·B'), over the columns before any group block."""
    for left in a.pieces:
        for right in b.pieces:
            local = left.inward(right.inward(middle[left.columns, right.columns].T).T)
            left.block.quadratic(right.block, local, out)
