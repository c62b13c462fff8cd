"""Rotations of each group's coefficients, and what they do to the engine's vectors and matrices."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from batten.arrays import Array, Index
from batten.engine.gram import Gram
from batten.engine.small_blocks import turn_rows
from batten.engine.symmetric import Dense, Grouped, Symmetric

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from batten.engine.sparse.selected import SelectedInverse


@dataclass(frozen=True, slots=True)
class Axes:
    """An orthogonal matrix R: the identity, but for one q × q block that a term repeats for each group."""

    columns: tuple[Index, ...]
    """For each term, a row of q columns for each of its groups."""
    blocks: tuple[Array, ...]

    def inverse(self) -> "Axes":
        return Axes(self.columns, tuple(each.T for each in self.blocks))

    def turn(self, values: Array, first: int = 0) -> Array:
        """R'·values, for a vector or a matrix whose rows are the coefficients from `first` on."""
        values = np.ascontiguousarray(values)
        turned = values.copy()
        for columns, block in zip(self.columns, self.blocks, strict=True):
            if first <= columns[0, 0] < first + len(values):
                shape, rows = (len(values), values.size // len(values)), columns - first if first else columns
                turn_rows(values.reshape(shape), rows, np.ascontiguousarray(block), turned.reshape(shape))
        return turned

    def turn_gram(self, gram: Gram) -> Gram:
        """R'·gram·R."""
        dense = self._both_sides(gram.dense)
        if gram.groups is None or gram.coupling is None:
            return Gram(dense)
        coupling = self.turn(gram.coupling @ self.turn(np.eye(len(dense))).T, len(dense))
        if gram.is_sparse:
            tail = self._sparse(len(dense) + len(coupling))[len(dense) :, len(dense) :]
            return Gram(dense, coupling, (tail.T @ gram.groups @ tail).tocsr())
        return Gram(dense, coupling, self._each_group(gram.groups, len(dense)))

    def turn_symmetric(self, matrix: Symmetric) -> Symmetric:
        """R'·matrix·R."""
        if isinstance(matrix, Dense):
            return Dense(self._both_sides(matrix.matrix))
        if isinstance(matrix, Grouped):
            return Grouped(
                self._each_group(matrix.groups, matrix.first), self.turn(matrix.factor), matrix.core
            )
        selected = cast("SelectedInverse", matrix)
        return selected.turned(self._sparse(selected.factor.size))

    def _sparse(self, size: int) -> "csr_array":
        from scipy.sparse import csr_array

        rest = np.setdiff1d(np.arange(size), np.concatenate([each.ravel() for each in self.columns]))
        entries: list[tuple[Any, ...]] = [(np.ones(len(rest)), rest, rest)]
        for columns, block in zip(self.columns, self.blocks, strict=True):
            entries.append(np.broadcast_arrays(block, columns[:, :, None], columns[:, None]))
        values, rows, across = (np.concatenate(each, axis=None) for each in zip(*entries, strict=True))
        return csr_array((values, (rows, across)), (size, size))

    def _both_sides(self, head: Array) -> Array:
        return self.turn(self.turn(head).T)

    def _each_group(self, groups: Array, first: int) -> Array:
        block = Axes(tuple(each[:1] for each in self.columns), self.blocks).turn(
            np.eye(groups.shape[1]), first
        )
        return (groups.reshape(len(groups), -1) @ np.kron(block, block).T).reshape(groups.shape)
