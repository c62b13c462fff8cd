"""One chunk's rows of the model matrix X = [B₁T₁, B₂T₂, …, Z], which is never formed for large data."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from batten.arrays import Array, Index
from batten.engine.blocks import Block, cross, dense_block
from batten.engine.gram import Gram
from batten.engine.symmetric import Dense, Symmetric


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

    @classmethod
    def of(cls, rows: int, parts: list[tuple[Block, Array | None]], group: Block | None = None) -> "Matrix":
        """From each B with its T, in order."""
        widths = [block.size if transform is None else transform.shape[1] for block, transform in parts]
        spans = pairwise(accumulate(widths, initial=0))
        return cls(
            rows, tuple(Piece(*part, slice(*span)) for part, span in zip(parts, spans, strict=True)), group
        )

    @property
    def width(self) -> int:
        """The number of columns before the group's."""
        return self.pieces[-1].columns.stop if self.pieces else 0

    @property
    def size(self) -> int:
        return self.width + (0 if self.group is None else self.group.size)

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
        return Matrix(len(rows), pieces, None if self.group is None else self.group.take(rows))

    def merged(self) -> "Matrix":
        """The same matrix with its pieces multiplied out into one, which is faster for few rows."""
        if not self.pieces:
            return self
        return Matrix(
            self.rows, (Piece(dense_block(self.ungrouped()), None, slice(0, self.width)),), self.group
        )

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
        dense = np.empty((self.width, self.width))
        for i, a in enumerate(self.pieces):
            for b in self.pieces[i:]:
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
        assert self.group is not None
        head, coupling, groups = middle.parts
        out = self._ungrouped_quadratic(head)
        for piece in self.pieces:
            block = piece.product()
            placed = Block(
                block.starts + np.int32(piece.columns.start), block.offsets, 2 * block.values, self.width
            )
            self.group.quadratic(placed, coupling, out)
        return self.group.quadratic(dense_block(self.group.values), groups.reshape(-1, groups.shape[1]), out)

    def _ungrouped_quadratic(self, middle: Array) -> Array:
        out = np.zeros(self.rows)
        for i, a in enumerate(self.pieces):
            for b in self.pieces[i:]:
                part = middle[b.columns, a.columns]
                a.block.quadratic(b.block, a.inward(b.inward(part if a is b else 2 * part).T), out)
        return out
