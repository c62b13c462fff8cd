"""Symmetric p × p matrices such as the inverse Hessian, held in the form that their factor gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
from scipy.linalg import block_diag

from batten.arrays import Array, Index
from batten.engine.gram import Gram, block_entries, by_group
from batten.engine.small_blocks import products

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from batten.engine.penalty import Penalty

Normal: TypeAlias = Callable[[int], Array]
"""Gives this many new rows of independent standard normal variables, with a column for each draw."""
MOST_GATHERED = 2**20
"""How many numbers `low_rank_entries` gathers at a time."""


class Symmetric(ABC):
    """A matrix M, which is `Dense`, `Grouped` or `SelectedInverse`. This is all that may be asked of one."""

    @abstractmethod
    def dot(self, right: Array) -> Array:
        """M·right, for a vector or a matrix."""

    @abstractmethod
    def diagonal(self) -> Array: ...

    @abstractmethod
    def entries(self, rows: Index, columns: Index) -> Array:
        """M[rows[i], columns[i]] for each i."""

    @abstractmethod
    def block(self, columns: Index) -> Array:
        """M[columns, columns], as a square."""

    @abstractmethod
    def scaled(self, factor: float) -> "Symmetric": ...

    @abstractmethod
    def plus(self, factor: Array, core: Array) -> "Symmetric":
        """M + factor·core·factor'."""

    @abstractmethod
    def sandwich(self, middle: Array) -> "Symmetric":
        """M·diag(middle)·M."""

    @abstractmethod
    def widened(self, penalty: "Penalty", spread: Array) -> "Symmetric":
        """M + Σₖₗ spreadₖₗ·M·λₖSₖ·M·λₗSₗ·M."""

    @abstractmethod
    def traces(self, other: "Symmetric", diagonals: Array) -> Array:
        """tr(M·Dⱼ·other·Dₖ) for each pair of rows of `diagonals`, which are not negative."""

    @abstractmethod
    def product_diagonal(self, gram: Gram) -> Array:
        """diag(M·gram)."""

    @abstractmethod
    def draw(self, normal: Normal) -> Array:
        """Draws from N(0, M), which may be singular. They are linear in what `normal` gives."""

    @property
    @abstractmethod
    def parts(self) -> tuple[Array, Array, Array]:
        """The entries that a row of X can meet: before the groups, across to them, and within each."""

    def influence_moments(self, columns: Index, penalty: "csr_array") -> Array:
        """tr(F), tr(F²) and tr(F³) for F = I − M·S in one term's columns, where S is its p × p penalty."""
        influence = np.eye(len(columns)) - penalty[columns][:, columns] @ self.block(columns)
        return np.array([np.linalg.matrix_power(influence, k).trace() for k in (1, 2, 3)])

    @property
    def costly(self) -> bool:
        """Whether it takes so long to make that a search should spare it. Its `traces` are then estimates."""
        return False

    def exactly(self) -> Self:
        """The same matrix, with `traces` that are exact whatever they cost."""
        return self


def independent_changes(penalty: "Penalty", spread: Array) -> "list[Penalty]":
    """The independent changes in S that a covariance of the log smoothing parameters gives."""
    values, vectors = np.linalg.eigh(spread)
    return [penalty.along(direction) for direction in (vectors * np.sqrt(np.maximum(values, 0.0))).T]


def low_rank_entries(factor: Array, core: Array, rows: Index, columns: Index) -> Array:
    """Entries of factor·core·factor'."""
    found, step = np.empty(len(rows)), MOST_GATHERED // (len(core) + 1)
    mixed = factor @ core if len(rows) >= len(factor) else None
    for part in (slice(first, first + step) for first in range(0, len(rows), step)):
        left = factor.take(rows[part], 0) @ core if mixed is None else mixed.take(rows[part], 0)
        found[part] = np.einsum("ij,ij->i", left, factor.take(columns[part], 0))
    return found


def moments_with_low_rank(
    moments: Array, times: Callable[[Array], Array], left: Array, right: Array
) -> Array:
    """The traces of the first three powers of D + left·right', given those of D and a product with D."""
    plain, once, twice = right.T @ left, right.T @ (left := times(left)), right.T @ times(left)
    square = plain @ plain
    return moments + np.trace([plain, 2 * once + square, 3 * twice + (3 * once + square) @ plain], 0, 1, 2)


@dataclass(frozen=True)
class Dense(Symmetric):
    """Held whole."""

    matrix: Array

    def dot(self, right: Array) -> Array:
        return self.matrix.dot(right)

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def entries(self, rows: Index, columns: Index) -> Array:
        return self.matrix[rows, columns]

    def block(self, columns: Index) -> Array:
        return self.matrix[np.ix_(columns, columns)]

    def scaled(self, factor: float) -> "Dense":
        return Dense(factor * self.matrix)

    def plus(self, factor: Array, core: Array) -> "Dense":
        return Dense(self.matrix + factor @ core @ factor.T)

    def sandwich(self, middle: Array) -> "Dense":
        return Dense((self.matrix * middle).dot(self.matrix))

    def widened(self, penalty: "Penalty", spread: Array) -> "Dense":
        middle = sum(change.dot(change.dot(self.matrix).T) for change in independent_changes(penalty, spread))
        return Dense(self.matrix + self.matrix @ middle @ self.matrix)

    def traces(self, other: "Symmetric", diagonals: Array) -> Array:
        assert isinstance(other, Dense)
        return diagonals.dot(self.matrix * other.matrix).dot(diagonals.T)

    def product_diagonal(self, gram: Gram) -> Array:
        return np.einsum("ij,ij->i", self.matrix, gram.dense)

    def draw(self, normal: Normal) -> Array:
        size = np.sqrt(np.maximum(self.diagonal(), 1e-200))
        heights, axes = np.linalg.eigh(self.matrix / np.outer(size, size))
        return size[:, None] * (axes * np.sqrt(np.maximum(heights, 0.0)) @ (axes.T @ normal(len(size))))

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        return self.matrix, self.matrix[:0], np.zeros((0, 0, 0))


@dataclass(frozen=True)
class Grouped(Symmetric):
    """M = E + factor·core·factor', where E is zero but for a q × q block for each group at its end.

    Each method has a cost that is linear in the number of groups.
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

    def entries(self, rows: Index, columns: Index) -> Array:
        found, own = (
            low_rank_entries(self.factor, self.core, rows, columns),
            np.minimum(rows, columns) >= self.first,
        )
        found[own] += block_entries(self.groups, rows[own] - self.first, columns[own] - self.first)
        return found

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

    def widened(self, penalty: "Penalty", spread: Array) -> "Grouped":
        """Few columns are added to U, where V = E + UKU' and Dₖ = λₖSₖ.

        With Aₖ = E·Dₖ·U and Nₖ = U'·Dₖ·U, each product expands to
        EDₖEDₗE + (Aₖ + UKNₖ)·K·(Aₗ + UKNₗ)' + EDₖAₗKU' + UKAₖ'DₗE + UK·U'DₖAₗ·KU'.
        Aₖ is zero unless Dₖ penalises the groups.
        """
        groups, factor, core, first = self.groups, self.factor, self.core, self.first
        parts = penalty.parts
        grouped = np.flatnonzero(parts[:, first:].any(axis=1))
        mixed = spread @ parts

        def through_groups(diagonal: Array, right: Array) -> Array:
            product = np.zeros_like(right)
            product[first:] = by_group(groups, diagonal[first:, None] * right[first:])
            return product

        own = core @ penalty.congruences(factor)
        partners = np.tensordot(spread, own, 1)
        inner = core + (own @ partners).sum(axis=0) @ core
        blocks, cross, added = groups.copy(), np.zeros_like(factor), []
        for k in grouped:
            added.append(through_groups(parts[k], factor))
            cross += (through_groups(mixed[k], added[-1]) + added[-1] @ partners[k]) @ core
            inner += core @ (factor.T * mixed[k]) @ added[-1] @ core
            left, right = (each[k, first:].reshape(len(groups), 1, -1) for each in (parts, mixed))
            blocks += (groups * left) @ (groups * right) @ groups
        identity = np.eye(len(core))
        cores = (
            np.block([[inner, identity], [identity, 0 * core]]),
            np.kron(spread[np.ix_(grouped, grouped)], core),
        )
        return Grouped(blocks, np.hstack([factor, cross, *added]), block_diag(*cores))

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

    def influence_moments(self, columns: Index, penalty: "csr_array") -> Array:
        from scipy import sparse

        count, own, factor = len(self.groups), columns - self.first, self.factor[columns]
        blocks = sparse.bsr_array((self.groups, np.arange(count), np.arange(count + 1))).tocsr()[own][:, own]
        penalty = penalty[columns][:, columns]
        plain = sparse.eye_array(len(own), format="csr") - penalty @ blocks
        square = plain @ plain
        moments = np.array([plain.trace(), square.trace(), square.multiply(plain.T).sum()])
        return moments_with_low_rank(moments, plain.dot, -(penalty @ factor) @ self.core, factor)

    def draw(self, normal: Normal) -> Array:
        """Write M = L(I + QΛQ')L', with L block-diagonal and Q orthonormal.

        A root is then L(I + Q(√(1 + Λ) − 1)Q'). The low-rank part need not be positive. L has the standard
        deviations for the columns before the groups', and the low-rank part takes that away again.
        """
        first, width, values = self.first, self.groups.shape[1], normal(len(self.factor))
        size = np.sqrt(np.maximum(self.diagonal()[:first], 1e-200))
        roots = np.linalg.cholesky(self.groups + 1e-200 * np.eye(width)).astype(np.float64, copy=False)
        inverses = np.linalg.inv(roots).astype(np.float64, copy=False)
        factor = np.vstack([self.factor[:first] / size[:, None], by_group(inverses, self.factor[first:])])
        basis, triangle = np.linalg.qr(np.hstack([factor, np.eye(len(factor), first)]))
        heights, axes = np.linalg.eigh(triangle @ block_diag(self.core, -np.eye(first)) @ triangle.T)
        basis = basis @ axes
        mixed = values + basis @ ((np.sqrt(np.maximum(1 + heights, 0.0)) - 1)[:, None] * (basis.T @ values))
        return np.vstack([size[:, None] * mixed[:first], by_group(roots, mixed[first:])])

    @cached_property
    def parts(self) -> tuple[Array, Array, Array]:
        mixed = self.factor @ (self.core @ self.factor[: self.first].T)
        return mixed[: self.first], mixed[self.first :], self.groups + self._low_rank_groups

    @cached_property
    def _low_rank_groups(self) -> Array:
        """The blocks of factor·core·factor' that lie where E's do."""
        rows = self.factor[self.first :]
        shape = (*self.groups.shape[:2], len(self.core))
        return products((rows @ self.core).reshape(shape), rows.reshape(shape).mT)
