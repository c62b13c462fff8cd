"""Symmetric p × p matrices such as the inverse Hessian, held whole or as block-diagonal plus low rank."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.linalg import block_diag

from batten.arrays import Array, Index
from batten.engine.gram import Gram, by_group


@dataclass(frozen=True)
class Dense:
    """A matrix M that is held whole."""

    matrix: Array

    def dot(self, right: Array) -> Array:
        """M·right, for a vector or a matrix."""
        return self.matrix.dot(right)

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def block(self, columns: Index) -> Array:
        """M[columns, columns]."""
        return self.matrix[np.ix_(columns, columns)]

    def scaled(self, factor: float) -> "Dense":
        return Dense(factor * self.matrix)

    def plus(self, factor: Array, core: Array) -> "Dense":
        """M + factor·core·factor'."""
        return Dense(self.matrix + factor @ core @ factor.T)

    def sandwich(self, middle: Array) -> "Dense":
        """M·diag(middle)·M."""
        return Dense((self.matrix * middle).dot(self.matrix))

    def traces(self, other: "Symmetric", diagonals: Array) -> Array:
        """tr(M·Dⱼ·other·Dₖ) for each pair of rows of `diagonals`, which are not negative."""
        assert isinstance(other, Dense)
        return diagonals.dot(self.matrix * other.matrix).dot(diagonals.T)

    def product_diagonal(self, gram: Gram) -> Array:
        """diag(M·gram)."""
        return np.einsum("ij,ij->i", self.matrix, gram.dense)


@dataclass(frozen=True)
class Grouped:
    """M = E + factor·core·factor', where E is zero but for a q × q block for each group at its end.

    It has the methods of `Dense`, each at a cost that is linear in the number of groups.
    """

    groups: Array
    factor: Array
    core: Array

    @property
    def first(self) -> int:
        """The first of the groups' columns."""
        return len(self.factor) - self.groups.shape[0] * self.groups.shape[1]

    def dot(self, right: Array) -> Array:
        product = self.factor @ (self.core @ (self.factor.T @ right))
        product[self.first :] += by_group(self.groups, right[self.first :])
        return product

    def diagonal(self) -> Array:
        head = self.factor[: self.first]
        own = np.einsum("gii->gi", self.groups + self._low_rank_groups)
        return np.concatenate([np.einsum("ij,ij->i", head @ self.core, head), own.ravel()])

    def block(self, columns: Index) -> Array:
        rows = self.factor[columns]
        block = rows @ self.core @ rows.T
        group, member = np.divmod(columns - self.first, self.groups.shape[1])
        i, j = np.nonzero((group[:, None] == group) & (group >= 0))
        block[i, j] += self.groups[group[i], member[i], member[j]]
        return block

    def scaled(self, factor: float) -> "Grouped":
        return Grouped(factor * self.groups, self.factor, factor * self.core)

    def plus(self, factor: Array, core: Array) -> "Grouped":
        return Grouped(self.groups, np.hstack([self.factor, factor]), block_diag(self.core, core))

    def sandwich(self, middle: Array) -> "Grouped":
        weighted = self.factor * middle[:, None]
        mixed = np.zeros_like(weighted)
        mixed[self.first :] = by_group(self.groups, weighted[self.first :])
        inner = self.core @ (self.factor.T @ weighted) @ self.core
        groups = (self.groups * middle[self.first :].reshape(len(self.groups), 1, -1)) @ self.groups
        core = np.block([[inner, self.core], [self.core, np.zeros_like(inner)]])
        return Grouped(groups, np.hstack([self.factor, mixed]), core)

    def traces(self, other: "Symmetric", diagonals: Array) -> Array:
        assert isinstance(other, Grouped)
        own = diagonals[:, self.first :]
        blocks = self.groups * (other.groups + other._low_rank_groups) + self._low_rank_groups * other.groups
        inner = np.empty((len(diagonals), len(self.core), len(other.core)))
        for j, diagonal in enumerate(diagonals):
            used = np.flatnonzero(diagonal)
            rows = slice(used[0], used[-1] + 1) if len(used) else slice(0)
            # BLAS takes half as long over a matrix times itself.
            left = self.factor[rows] * np.sqrt(diagonal[rows, None])
            inner[j] = left.T @ (
                left if other is self else other.factor[rows] * np.sqrt(diagonal[rows, None])
            )
        return own @ by_group(blocks, own.T) + np.einsum("jab,kab->jk", self.core @ inner @ other.core, inner)

    def product_diagonal(self, gram: Gram) -> Array:
        assert gram.groups is not None
        values = np.einsum("ij,ij->i", self.factor @ self.core, gram.dot(self.factor))
        values[self.first :] += np.einsum("gij,gij->gi", self.groups, gram.groups).ravel()
        return values

    @cached_property
    def parts(self) -> tuple[Array, Array, Array]:
        """The entries that a row of X can meet: before the groups, across to them, and within each."""
        mixed = self.factor @ (self.core @ self.factor[: self.first].T)
        return mixed[: self.first], mixed[self.first :], self.groups + self._low_rank_groups

    @cached_property
    def _low_rank_groups(self) -> Array:
        """The blocks of factor·core·factor' that lie where E's do."""
        rows = self.factor[self.first :]
        shape = (*self.groups.shape[:2], len(self.core))
        return np.einsum("gir,gjr->gij", (rows @ self.core).reshape(shape), rows.reshape(shape))


Symmetric: TypeAlias = Dense | Grouped
