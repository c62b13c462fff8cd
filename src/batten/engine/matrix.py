"""One chunk's rows of the model matrix X = [B₁T₁, B₂T₂, …, Z], which is never formed for large data."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from batten.arrays import Array, Index
from batten.engine.blocks import Block, cross, dense_block
from batten.engine.gram import Gram
from batten.engine.symmetric import Dense, Symmetric

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CACHED_PIECES = 4


@dataclass(frozen=True, slots=True)
class Piece:
    """The columns B·T, and where they lie in X. No transform means the identity."""

    block: Block
    transform: Array | None
    columns: slice

    def product(self) -> Block:
        """B·T as one block, which is dense unless T is the identity."""
        return self.block if self.transform is None else dense_block(self.block.times(self.transform))

    def inward(self, coef: Array) -> Array:
        """T·coef."""
        return coef if self.transform is None else self.transform.dot(coef)

    def outward(self, local: Array) -> Array:
        """T'·local."""
        return local if self.transform is None else self.transform.T.dot(local)


@dataclass(frozen=True, slots=True)
class Matrix:
    """Local pieces side by side, then perhaps the block Z of a grouping factor."""

    rows: int
    pieces: tuple[Piece, ...]
    group: Block | None = None
    sparse: int = 0
    """With no such block, how many of the last pieces have sparse cross-products. They have no transform."""

    @classmethod
    def of(
        cls, rows: int, parts: list[tuple[Block, Array | None]], group: Block | None = None, sparse: int = 0
    ) -> "Matrix":
        """From each B with its T, in order."""
        widths = [block.size if transform is None else transform.shape[1] for block, transform in parts]
        spans = pairwise(accumulate(widths, initial=0))
        return cls(
            rows,
            tuple(Piece(*part, slice(*span)) for part, span in zip(parts, spans, strict=True)),
            group,
            sparse,
        )

    @classmethod
    def ones(cls, rows: int) -> "Matrix":
        """That of a model with only an intercept."""
        return cls.of(rows, [(dense_block(np.ones((rows, 1))), None)])

    @property
    def width(self) -> int:
        """The number of columns before the group's."""
        return self.pieces[-1].columns.stop if self.pieces else 0

    @property
    def size(self) -> int:
        return self.width + (0 if self.group is None else self.group.size)

    @property
    def spans_groups(self) -> bool:
        """Whether a row has values for every group at once, as an average over the groups does."""
        blocks = [each.block for each in self.pieces[len(self.pieces) - self.sparse :]]
        return any(each is not None and each.is_dense for each in (*blocks, self.group))

    def ungrouped(self) -> Array:
        """The columns before the group's, as an array. It may be shared: do not change it."""
        if len(self.pieces) == 1 and self.pieces[0].transform is None and self.pieces[0].block.is_dense:
            return self.pieces[0].block.values
        out = np.zeros((self.rows, self.width))
        for piece in self.pieces:
            piece.block.times(piece.transform, out, piece.columns.start)
        return out

    def dense(self) -> Array:
        """X as an array."""
        return (
            self.ungrouped() if self.group is None else np.hstack([self.ungrouped(), self.group.times(None)])
        )

    def take(self, rows: Index) -> "Matrix":
        """These rows alone."""
        pieces = tuple(Piece(each.block.take(rows), each.transform, each.columns) for each in self.pieces)
        return Matrix(len(rows), pieces, None if self.group is None else self.group.take(rows), self.sparse)

    def merged(self) -> "Matrix":
        """The same matrix with its pieces multiplied out into one, which is faster for few rows."""
        if not self.pieces or self.sparse:
            return self
        return Matrix(
            self.rows, (Piece(dense_block(self.ungrouped()), None, slice(0, self.width)),), self.group
        )

    def with_ones_in_second(self) -> "Matrix":
        """The same matrix with one piece fewer, if the first is ones and the second's rows add up to one."""
        _, second, *others = self.pieces
        assert second.transform is not None
        transform = np.column_stack([np.ones(second.block.size), second.transform])
        pieces = (Piece(second.block, transform, slice(0, second.columns.stop)), *others)
        return Matrix(self.rows, pieces, self.group, self.sparse)

    def matvec(self, coef: Array) -> Array:
        """X·coef."""
        out = np.zeros(self.rows)
        for piece in self.pieces:
            piece.block.matvec(piece.inward(coef[piece.columns]), out)
        if self.group is not None:
            self.group.matvec(coef[self.width :], out)
        return out

    def matmul(self, right: Array) -> Array:
        """X·right, for a matrix."""
        if self.group is None and len(self.pieces) == 1 and self.pieces[0].block.is_dense:
            return self.pieces[0].block.values @ self.pieces[0].inward(right)
        out = np.zeros((self.rows, right.shape[1]))
        for piece in self.pieces:
            out += piece.block.times(piece.inward(right[piece.columns]))
        if self.group is not None:
            out += self.group.times(right[self.width :])
        return out

    def transpose_matvec(self, r: Array) -> Array:
        """X'r."""
        parts = [piece.outward(piece.block.transpose_matvec(r)) for piece in self.pieces]
        if self.group is not None:
            parts.append(self.group.transpose_matvec(r))
        return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0), *parts])

    def gram(self, weights: Array) -> Gram:
        """X'·diag(weights)·X, as T'(B'WB)T for each pair of pieces."""
        if self.sparse:
            return self._sparse_gram(weights)
        dense = np.empty((self.width, self.width))
        for a, b in self._pairs():
            lower = b.outward(a.outward(cross(a.block, b.block, weights)).T)
            dense[b.columns, a.columns] = lower
            if a is not b:
                dense[a.columns, b.columns] = lower.T
        if self.group is None:
            return Gram(dense)
        own = cross(self.group, dense_block(self.group.values), weights)
        coupling = np.empty((self.group.size, self.width))
        for piece in self.pieces:
            coupling[:, piece.columns] = cross(self.group, piece.product(), weights)
        return Gram(dense, coupling, own.reshape(-1, own.shape[1], own.shape[1]))

    def quadratic(self, middle: Symmetric) -> Array:
        """diag(X·middle·X')."""
        if isinstance(middle, Dense):
            return self._ungrouped_quadratic(middle.matrix)
        if self.spans_groups:
            return np.einsum("ij,ji->i", rows := self.dense(), middle.dot(rows.T))
        if self.group is None:
            return self._sparse_quadratic(middle)
        head, coupling, groups = middle.parts
        out = self._ungrouped_quadratic(head)
        for piece in self.pieces:
            block = piece.product()
            placed = Block(
                block.starts + np.int32(piece.columns.start), block.offsets, 2 * block.values, self.width
            )
            self.group.quadratic(placed, coupling, out)
        return self.group.quadratic(dense_block(self.group.values), groups.reshape(-1, groups.shape[1]), out)

    def _sparse_gram(self, weights: Array) -> Gram:
        head, tail = Matrix(self.rows, self.pieces[: -self.sparse]), self.pieces[-self.sparse :]
        coupling, first = np.empty((self.width - head.width, head.width)), head.width
        for piece in head.pieces:
            block = piece.product()
            coupling[:, piece.columns] = np.vstack([cross(each.block, block, weights) for each in tail])
        rows = side_by_side(tail, first)
        own = rows.T.tocsr()
        own.data *= weights[own.indices]
        return Gram(head.gram(weights).dense, coupling, own @ rows)

    def _sparse_quadratic(self, middle: Symmetric) -> Array:
        dense, coupling, _ = middle.parts
        head = Matrix(self.rows, tuple(each for each in self.pieces if each.columns.start < len(dense)))
        out, tail = head._ungrouped_quadratic(dense), self.pieces[len(head.pieces) :]
        for piece in head.pieces:
            block, across = piece.product(), 2 * coupling[:, piece.columns]
            for each in tail:
                own = slice(each.columns.start - len(dense), each.columns.stop - len(dense))
                each.block.quadratic(block, across[own], out)
        columns, values = _places(tail, 0)
        i, j = np.triu_indices(values.shape[1])
        entries = middle.entries(columns[:, i].ravel(), columns[:, j].ravel()).reshape(self.rows, len(i))
        return out + (values[:, i] * values[:, j] * entries) @ (2.0 - (i == j))

    def _ungrouped_quadratic(self, middle: Array) -> Array:
        out = np.zeros(self.rows)
        for a, b in self._pairs():
            part = middle[b.columns, a.columns]
            a.block.quadratic(b.block, a.inward(b.inward(part if a is b else 2 * part).T), out)
        return out

    def _pairs(self) -> list[tuple[Piece, Piece]]:
        """Each piece with itself and each later one, in an order that keeps a few at a time in cache."""
        pieces = self.pieces
        return [
            (a, pieces[j])
            for first in range(0, len(pieces), CACHED_PIECES)
            for j in range(first, len(pieces))
            for a in pieces[first : min(first + CACHED_PIECES, j + 1)]
        ]


def _places(pieces: tuple[Piece, ...], first: int) -> tuple[Index, Array]:
    """The columns, counted from `first`, and the values of each row of some pieces that have no transform."""
    columns = [
        each.block.starts[:, None] + (each.block.offsets + np.int32(each.columns.start - first))
        for each in pieces
    ]
    return np.hstack(columns), np.hstack([each.block.values for each in pieces])


def side_by_side(pieces: tuple[Piece, ...], first: int) -> "csr_array":
    from scipy.sparse import csr_array

    columns, values = _places(pieces, first)
    ends = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    return csr_array((values.ravel(), columns.ravel(), ends), (len(values), pieces[-1].columns.stop - first))
