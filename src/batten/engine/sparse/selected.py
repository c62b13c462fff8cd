"""The inverse V of a sparse Hessian H, and products with it, of which only selected entries are ever formed.

A product with a vector is a solve. The entries of V·D·V and V·D·V·D·V are derivatives of those of
(H + tD)⁻¹ by t. They are taken as differences, for one or two more factors, and are good to five digits.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from batten.arrays import Array, Index
from batten.engine.gram import Gram
from batten.engine.sparse.factor import SparseFactor
from batten.engine.symmetric import Normal, Symmetric, low_rank_entries

if TYPE_CHECKING:
    from batten.engine.penalty import Penalty

FIRST_STEP, SECOND_STEP = 1e-5, 2e-3
"""The t of a first and of a second difference, for a D no larger than the penalty."""
PROBES = 8
"""Random vectors that estimate a costly Hessian to about 1%. That changes the steps, not the optimum."""
MOST_KEPT_TAIL = 3000
"""The further factors are kept for later use while each is under about 70 MB."""
MOST_SOLVED_VALUES = 2**23
"""How many numbers one batch of solves may hold."""


@dataclass(frozen=True)
class InverseProduct:
    """V·D·V, or if `twice` V·D·V·D·V."""

    factor: SparseFactor
    change: sparse.csr_array
    """D."""
    twice: bool = False
    _kept: dict[float, SparseFactor] = field(default_factory=dict)

    def after(self, solved: Array) -> Array:
        """The product with `right`, given V·right."""
        once = self.factor.solve(self.change @ solved)
        return self.factor.solve(self.change @ once) if self.twice else once

    def entries(self, rows: Index, columns: Index, plain: Array) -> Array:
        """Given the same entries of V."""
        if not self.twice:
            return (plain - self._at(FIRST_STEP).entries(rows, columns)) / FIRST_STEP
        above, below = (self._at(t).entries(rows, columns) - plain for t in (SECOND_STEP, -SECOND_STEP))
        return (above + below) / (2 * SECOND_STEP**2)

    def _at(self, t: float) -> SparseFactor:
        factor = self._kept.get(t) or self.factor.plus(t * self.change)
        if self.factor.tail <= MOST_KEPT_TAIL:
            self._kept[t] = factor
        return factor


@dataclass(frozen=True)
class SelectedInverse(Symmetric):
    """weight·V, plus some weighted products, plus tall·core·tall'."""

    factor: SparseFactor
    weight: float = 1.0
    products: tuple[tuple[float, InverseProduct], ...] = ()
    low_rank: tuple[Array, Array] | None = None
    exact: bool = False
    """Whether `traces` is to be exact even where that is costly."""

    def dot(self, right: Array) -> Array:
        product = self._after(self.factor.solve(right))
        if self.low_rank is not None:
            tall, core = self.low_rank
            product += tall @ (core @ (tall.T @ right))
        return product

    def diagonal(self) -> Array:
        return self._diagonal

    def entries(self, rows: Index, columns: Index) -> Array:
        plain = self.factor.entries(rows, columns)
        found = self.weight * plain
        for weight, product in self.products:
            found += weight * product.entries(rows, columns, plain)
        return found if self.low_rank is None else found + low_rank_entries(*self.low_rank, rows, columns)

    def block(self, columns: Index) -> Array:
        if columns.max(initial=-1) < self.factor.first:
            return self._head[np.ix_(columns, columns)]
        return np.hstack([self.dot(units)[columns] for units in self._units(columns)])

    def scaled(self, factor: float) -> "SelectedInverse":
        return replace(
            self,
            weight=factor * self.weight,
            products=tuple((factor * weight, product) for weight, product in self.products),
            low_rank=self.low_rank and (self.low_rank[0], factor * self.low_rank[1]),
        )

    def plus(self, factor: Array, core: Array) -> "SelectedInverse":
        if self.low_rank is not None:
            factor, core = np.hstack([self.low_rank[0], factor]), block_diag(self.low_rank[1], core)
        return replace(self, low_rank=(factor, core))

    def sandwich(self, middle: Array | sparse.csr_array) -> "SelectedInverse":
        assert not self.products
        change = _matrix(middle)
        found = SelectedInverse(self.factor, 0.0, ((self.weight**2, InverseProduct(self.factor, change)),))
        if self.low_rank is None:
            return found
        tall, core = self.low_rank
        inner, mixed = (
            core @ (tall.T @ (change @ tall)) @ core,
            self.weight * self.factor.solve(change @ tall),
        )
        return found.plus(np.hstack([tall, mixed]), np.block([[inner, core], [core, 0 * core]]))

    def widened(self, penalty: "Penalty", spread: Array) -> "SelectedInverse":
        """A triangular root of `spread` gives as few changes as can be that touch the sparse columns.

        What shapes take from V is left out of the added term, which is small.
        """
        first, widened = self.factor.first, self
        narrow = [not penalty.along(each).as_matrix(first)[first:].nnz for each in np.eye(len(spread))]
        order, (values, vectors) = np.argsort(narrow, kind="stable"), np.linalg.eigh(spread)
        root = (vectors * np.sqrt(np.maximum(values, 0.0))).T
        root[:, order] = np.linalg.qr(root[:, order]).R
        middle, head = np.zeros((first, first)), self._head
        for direction in root[root.any(axis=1)]:
            size = float(np.abs(direction).max())
            change = penalty.along(direction / size).as_matrix(first)
            if change[first:].nnz:
                product = size**2, InverseProduct(self.factor, change, twice=True)
                widened = replace(widened, products=(*widened.products, product))
            else:
                middle += size**2 * (change[:first, :first] @ head[:first] @ change[:first, :first])
        used = middle.any(axis=0)
        return widened.plus(head[:, used], middle[np.ix_(used, used)])

    def turned(self, turn: sparse.csr_array) -> "SelectedInverse":
        """R'·M·R for an orthogonal R that keeps the sparse columns apart from the others."""
        assert not self.products
        old, first = self.factor, self.factor.first
        (dense, coupling, own), head, tail = old.hessian, turn[:first, :first], turn[first:, first:]
        hessian = Gram(head.T @ dense @ head, tail.T @ coupling @ head, (tail.T @ own @ tail).tocsr())
        low_rank = self.low_rank and (turn.T @ self.low_rank[0], self.low_rank[1])
        return replace(self, factor=SparseFactor(hessian, old.dropped, old.centring), low_rank=low_rank)

    def exactly(self) -> "SelectedInverse":
        return replace(self, exact=True)

    def traces(self, other: Symmetric, diagonals: Array | list[sparse.csr_array]) -> Array:
        """Between penalties on sparse columns they may be estimates. See `exactly`."""
        assert isinstance(other, SelectedInverse)
        parts, first = [_matrix(each) for each in diagonals], self.factor.first
        wide = np.array([part.indptr[-1] > part.indptr[first] for part in parts], bool)
        plain = other is self and self.weight == 1 and not self.products and self.low_rank is None
        found = np.zeros((len(parts), len(parts)))
        if plain and wide.any() and (self.exact or not self.costly):
            found[np.ix_(wide, wide)] = self._differenced([parts[j] for j in np.flatnonzero(wide)])
        else:
            for k in np.flatnonzero(wide).tolist():
                found[:, k] = self._probed(other, parts, k, plain)
        found = (found + found.T) / 2
        for k in np.flatnonzero(~wide).tolist():
            used = np.unique(parts[k].indices)
            left, right = self._head[:, used], other._head[:, used] @ parts[k][used][:, used].toarray()
            found[k] = found[:, k] = [np.vdot(left, part @ right) for part in parts]
        return found

    def product_diagonal(self, gram: Gram) -> Array:
        assert gram.coupling is not None
        first, own = self.factor.first, gram.groups.tocoo()
        head, across = self._head[:first] * gram.dense, self._head[first:] * gram.coupling
        within = np.bincount(own.row, own.data * self.entries(own.row + first, own.col + first), len(across))
        return np.concatenate([head.sum(1) + across.sum(0), across.sum(1) + within])

    def influence_moments(self, columns: Index, penalty: sparse.csr_array) -> Array:
        """With F's eigenvalues f, log|H + tS| − log|H| − r·log(1 + t) = Σ log(1 − u·f), for u = t/(1 + t).

        Its odd and even parts in u give the moments. As f ≤ min(1, Σf), u can be long where F is small.
        """
        own, factor, rank = penalty.tocoo(), self.factor, len(columns)
        if factor.centring is not None:
            rank -= int(factor.centring[:, columns].any(axis=1).sum())
        total = rank - float(own.data @ self.entries(own.row, own.col))
        if total < 1e-3:
            # Rounding would swamp the higher moments, and the test has nothing to find.
            return total * (total / rank) ** np.arange(3)
        u = min(0.02 / min(total, 1.0), 0.5)
        above, below = (
            factor.plus(each / (1 - each) * penalty).logdet - factor.logdet + rank * np.log1p(-each)
            for each in (u, -u)
        )
        second = np.clip(-(above + below) / u**2, total**2 / rank, total**2)
        third = np.clip(3 * ((below - above) / 2 - u * total) / u**3, second**2 / total, second**1.5)
        return np.array([total, second, third])

    def draw(self, normal: Normal) -> Array:
        """For x from N(0, V) and an orthonormal Q = H^½·T, x + T(√(1 + Λ) − 1)T'H·x adds TΛT' to V."""
        draws = self.factor.draw(normal)
        if self.low_rank is not None and self.weight > 0:
            tall, core = self.low_rank
            sizes = np.sqrt(np.abs(np.einsum("ij,ij->j", tall, self.factor.hessian.dot(tall)))) + 1e-150
            tall, core = tall / sizes, core * sizes * sizes[:, None] / self.weight
            values, vectors = np.linalg.eigh(tall.T @ self.factor.hessian.dot(tall))
            values, vectors = values[values > 1e-12], vectors[:, values > 1e-12]
            heights, axes = np.linalg.eigh((vectors * values**0.5).T @ core @ (vectors * values**0.5))
            tall = tall @ (vectors / values**0.5 @ axes)
            draws += (
                tall * (np.sqrt(np.maximum(1 + heights, 0.0)) - 1) @ (self.factor.hessian.dot(tall).T @ draws)
            )
        draws *= np.sqrt(self.weight)
        for weight, product in self.products:
            assert product.twice
            draws += np.sqrt(weight) * self.factor.solve(product.change @ self.factor.draw(normal))
        return draws

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        return self._head[: self.factor.first], self._head[self.factor.first :], np.zeros((0, 0, 0))

    @property
    def costly(self) -> bool:
        return self.factor.costly

    @cached_property
    def _diagonal(self) -> Array:
        return self.entries(every := np.arange(self.factor.size), every)

    @cached_property
    def _head(self) -> Array:
        """The columns before the sparse ones."""
        head = self._after(self.factor.head)
        if self.low_rank is not None:
            tall, core = self.low_rank
            head += tall @ (core @ tall[: self.factor.first].T)
        return head

    def _after(self, solved: Array) -> Array:
        return sum((weight * each.after(solved) for weight, each in self.products), self.weight * solved)

    def _units(self, columns: Index) -> Iterator[Array]:
        size = self.factor.size
        for batch in np.array_split(columns, -(-len(columns) * size // MOST_SOLVED_VALUES)):
            units = np.zeros((size, len(batch)))
            units[batch, np.arange(len(batch))] = 1.0
            yield units

    def _differenced(self, parts: list[sparse.csr_array]) -> Array:
        """tr(V·Dⱼ·V·Dₖ). The secant is in 1/λ, in which V is straight where the penalty swamps the data."""
        own = sum(map(abs, parts[1:]), abs(parts[0])).tocoo()
        rows, columns, plain = own.row, own.col, self.entries(own.row, own.col)
        changes = [InverseProduct(self.factor, part).entries(rows, columns, plain) for part in parts]
        return np.array([part[rows, columns] for part in parts]) @ np.transpose(changes) * (1 + FIRST_STEP)

    def _probed(self, other: "SelectedInverse", parts: list[sparse.csr_array], k: int, plain: bool) -> Array:
        """tr(M·Dⱼ·other·Dₖ) for each j, as a mean over random signs (Hutchinson 1989)."""
        own = parts[k].tocoo()
        used, probes = np.flatnonzero(np.diff(parts[k].indptr)), np.zeros((self.factor.size, PROBES))
        probes[used] = np.random.default_rng(0).choice([-1.0, 1.0], (len(used), PROBES)) / PROBES**0.5
        if other is self:
            left, right = np.hsplit(self.dot(np.hstack([probes, parts[k] @ probes])), 2)
        else:
            left, right = self.dot(probes), other.dot(parts[k] @ probes)
        found = np.array([np.vdot(left, part @ right) for part in parts])
        if plain:
            # tr(V·Dₖ) is known. Where V·Dₖ is near I, the probes' error in it is half of that in its square.
            found[k] -= 2 * (np.vdot(probes, right) - own.data @ self.entries(own.row, own.col))
        return found


def _matrix(part: Array | sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(part, format="csr") if isinstance(part, np.ndarray) else part
