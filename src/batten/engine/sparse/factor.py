"""The factor of a penalised Hessian whose last columns are sparse."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from batten.arrays import Array, Index, Mask
from batten.engine.factor import DenseFactor
from batten.engine.gram import Gram
from batten.engine.penalty import Penalty
from batten.engine.sparse.cholesky import Cholesky
from batten.engine.sparse.ordering import pattern_of
from batten.engine.symmetric import Normal, low_rank_entries

if TYPE_CHECKING:
    from batten.engine.sparse.selected import SelectedInverse

COSTLY_TAIL = 400
"""With a longer tail, a factor costs as much as dozens of solves."""


class _Parts(NamedTuple):
    cholesky: Cholesky
    moves: Array
    """M, with E⁻¹ − MM' the inverse of E within the constraints."""
    solved: Array
    """That inverse times C."""
    rest: DenseFactor
    logdet: float


class SparseFactor:
    """The sparse columns are eliminated first. Nothing is computed until it is asked for.

    With their block E and coupling C, H⁻¹ = E⁻¹ + U·K·U', where U = [I; −E⁻¹C] and K = (A − C'E⁻¹C)⁻¹. Each
    orthonormal row c of `centring` restricts the coefficients to c'·coef = 0 (Rue and Held 2005, 2.3.3).
    """

    def __init__(self, hessian: Gram, dropped: Mask | None = None, centring: Array | None = None) -> None:
        self.hessian, self.dropped, self.centring = hessian, dropped, centring
        self.first, self.size = len(hessian.dense), len(hessian.dense) + hessian.groups.shape[0]
        self._kept = None if dropped is None or not dropped[self.first :].any() else ~dropped[self.first :]

    @staticmethod
    def lazy(
        gram: Gram, penalty: Penalty, dropped: Mask | None, centring: Array | None = None
    ) -> "SparseFactor":
        """That of X'WX + S, for an S that is diagonal in the sparse columns."""
        first, dense = len(gram.dense), gram.dense.copy()
        penalty.add_to(dense)
        own = sparse.diags_array(penalty.diagonal[first:], format="csr")
        return SparseFactor(Gram(dense, gram.coupling, gram.groups + own), dropped, centring)

    def checked(self) -> "SparseFactor":
        """Raises `LinAlgError` unless H is positive definite."""
        if not np.isfinite(self.logdet):
            raise np.linalg.LinAlgError("The penalised Hessian is not finite.")
        return self

    def plus(self, change: sparse.csr_array) -> "SparseFactor":
        """The factor with a change to the penalty."""
        (dense, coupling, own), first = self.hessian, self.first
        hessian = Gram(dense + change[:first, :first].toarray(), coupling, own + change[first:, first:])
        return SparseFactor(hessian, self.dropped, self.centring)

    @property
    def logdet(self) -> float:
        return self._parts.logdet

    @cached_property
    def tail(self) -> int:
        """How many of the sparse columns fill in."""
        return pattern_of(self.hessian.groups).tail

    @property
    def costly(self) -> bool:
        """Whether estimates are worth making to spare it. A field has too few edf for them to be any good."""
        return self.centring is None and self.tail > COSTLY_TAIL

    def solve(self, right: Array) -> Array:
        (cholesky, moves, solved, rest, _), own = self._parts, self._masked(right[self.first :])
        head = rest.solve(right[: self.first] - solved.T @ own)
        return np.concatenate([head, cholesky.solve(own) - moves @ (moves.T @ own) - solved @ head])

    def inverse(self) -> "SelectedInverse":
        from batten.engine.sparse.selected import SelectedInverse

        return SelectedInverse(self)

    def entries(self, rows: Index, columns: Index) -> Array:
        """Those of H⁻¹."""
        found, first = low_rank_entries(*self._low_rank, rows, columns), self.first
        own = np.flatnonzero((rows >= first) & (columns >= first))
        if self._kept is not None:
            own = own[self._kept[rows[own] - first]]
        found[own] += self._parts.cholesky.entries(rows[own] - first, columns[own] - first)
        return found

    @cached_property
    def head(self) -> Array:
        """The columns of H⁻¹ before the sparse ones."""
        inverse = self._parts.rest.inverse().matrix
        return np.vstack([inverse, -self._parts.solved @ inverse])

    def draw(self, normal: Normal) -> Array:
        """Draws from N(0, H⁻¹)."""
        cholesky, moves, solved, rest, _ = self._parts
        head, own = rest.inverse().draw(normal), self._masked(cholesky.correlated(normal(len(solved))))
        own -= moves @ ((self.hessian.groups @ moves).T @ own)
        return np.vstack([head, own - solved @ head])

    @cached_property
    def _low_rank(self) -> tuple[Array, Array]:
        _, moves, solved, rest, _ = self._parts
        factor = np.block([[np.eye(self.first, self.first + moves.shape[1])], [-solved, moves]])
        return factor, block_diag(rest.inverse().matrix, -np.eye(moves.shape[1]))

    @cached_property
    def _parts(self) -> _Parts:
        (dense, coupling, own), first, kept = self.hessian, self.first, self._kept
        assert coupling is not None
        if kept is not None:
            mask = sparse.diags_array(1.0 * kept, format="csr")
            own = mask @ own @ mask + sparse.diags_array(1.0 - kept, format="csr")
        cholesky, coupling = Cholesky(own), self._masked(coupling)
        solved, moves, logdet = cholesky.solve(coupling), np.zeros((len(coupling), 0)), cholesky.logdet
        if self.centring is not None:
            sums = self._masked(self.centring[:, first:].T)
            sums = sums[:, sums.any(axis=0)]
            moves = cholesky.solve(sums)
            root = np.linalg.cholesky(sums.T @ moves)
            moves, logdet = np.linalg.solve(root, moves.T).T, logdet + 2 * np.log(root.diagonal()).sum()
            solved -= moves @ (moves.T @ coupling)
        dropped = None if self.dropped is None else self.dropped[:first]
        rest = DenseFactor(dense - coupling.T @ solved, Penalty.ridge(np.zeros(first)), dropped)
        return _Parts(cholesky, moves, solved, rest, float(logdet + rest.logdet))

    def _masked(self, values: Array) -> Array:
        return values if self._kept is None else (values.T * self._kept).T
