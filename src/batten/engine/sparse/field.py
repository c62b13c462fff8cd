"""The penalty of a Markov random field: one λ times a sparse matrix, such as a graph's Laplacian."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from batten.arrays import Array, Index, Mask
from batten.engine.gram import Gram
from batten.engine.penalty import LogDeterminant, Penalty
from batten.engine.sparse.cholesky import Cholesky
from batten.engine.sparse.factor import SparseFactor
from batten.engine.sparse.selected import SelectedInverse
from batten.engine.symmetric import Symmetric

ROUNDING = 1e-10
"""A row of the penalty sums to zero if it is within this share of its diagonal."""


class Field(NamedTuple):
    """What a term's Sⱼ has besides its diagonal, which is held with the diagonal penalties."""

    parameter: int
    """j."""
    columns: Index
    neighbours: sparse.csr_array
    """Sⱼ off its diagonal, as a p × p matrix."""
    centring: Array | None
    """The unit vector c, if the coefficients are held to c'·coef = 0."""
    rank: int
    log_excess: float
    """log|Sⱼ|₊ within that constraint, less the logarithms of its positive diagonal."""
    nullity: int
    """The dimensions that it leaves free, less its unpenalised columns. The constraint can make that −1."""

    @staticmethod
    def of(
        parameter: int,
        columns: Index,
        size: int,
        diagonal: Array,
        off: sparse.csr_array,
        totals: Array | None,
    ) -> "Field":
        """Raises `LinAlgError` unless the penalty is positive but for constants on connected parts.

        With one region of each such part left out, the determinant lacks only the parts' sizes (Kirchhoff).
        """
        matrix, parts = off + sparse.diags_array(diagonal), connected_components(off, directed=False)[1]
        free = np.bincount(parts, np.abs(matrix.sum(axis=1)) > ROUNDING * diagonal) == 0
        counts, kept = np.bincount(parts)[free], np.ones(len(columns), bool)
        kept[np.unique(parts, return_index=True)[1][free]] = False
        factor, rank, nullity = Cholesky(matrix[kept][:, kept]), int(kept.sum()), int((counts > 1).sum())
        if not factor.least_pivot > ROUNDING * diagonal.max():
            raise np.linalg.LinAlgError("The penalty leaves more than constants free.")
        logdet, centring = factor.logdet + np.log(counts).sum(), None
        if totals is not None:
            centring = np.zeros(size)
            centring[columns] = unit = totals / np.linalg.norm(totals)
            if free.any():
                logdet, nullity = (
                    logdet + np.log((np.bincount(parts, unit)[free] ** 2 / counts).sum()),
                    nullity - 1,
                )
            else:
                logdet, rank = logdet + np.log(unit @ factor.solve(unit)), rank - 1
        own = off.tocoo()
        neighbours = sparse.csr_array((own.data, (columns[own.row], columns[own.col])), (size, size))
        excess = float(logdet - np.log(diagonal[diagonal > 0]).sum())
        return Field(parameter, columns, neighbours, centring, rank, excess, nullity)


@dataclass(frozen=True, slots=True)
class FieldPenalty(Penalty):
    """Another penalty, which has the fields' diagonals, and what the fields have besides."""

    inner: Penalty
    fields: tuple[Field, ...]
    sp: Array
    """Each field's λ."""
    shares: Array
    """The derivatives of those, with a row for each λⱼ that is being chosen."""

    @staticmethod
    def of(inner: Penalty, fields: tuple[Field, ...], sp: Array, chosen: Index) -> "FieldPenalty":
        """`sp` has every smoothing parameter."""
        own = np.array([each.parameter for each in fields])
        return FieldPenalty(
            inner.diagonal, inner.parts, inner, fields, sp[own], (chosen[:, None] == own) * sp[own]
        )

    @property
    def unpenalised(self) -> Mask:
        return self._rest.unpenalised

    @property
    def centring(self) -> Array:
        rows = [each.centring for each in self.fields if each.centring is not None]
        return np.reshape(rows, (len(rows), len(self.diagonal)))

    def own_factor(self, gram: Gram, dropped: Mask | None) -> SparseFactor:
        first = gram.first
        gram = gram._replace(groups=gram.groups + self._neighbours()[first:, first:])
        return SparseFactor.lazy(gram, self._rest, dropped, self.centring).checked()

    def as_matrix(self, first: int) -> sparse.csr_array:
        return self._rest.as_matrix(first) + self._neighbours()

    def _neighbours(self) -> sparse.csr_array:
        first, *others = (sp * each.neighbours for sp, each in zip(self.sp, self.fields, strict=True))
        return sum(others, first)

    def dot(self, right: Array) -> Array:
        products = (sp * (each.neighbours @ right) for sp, each in zip(self.sp, self.fields, strict=True))
        return sum(products, self._rest.dot(right))

    def add_to(self, head: Array) -> None:
        self._rest.add_to(head)

    def slopes(self, vector: Array) -> Array:
        return self._rest.slopes(vector) + self.shares @ [each.neighbours @ vector for each in self.fields]

    def along(self, direction: Array) -> "FieldPenalty":
        rest = self._rest.along(direction)
        return FieldPenalty(
            rest.diagonal, rest.parts, rest, self.fields, direction @ self.shares, self.shares[:0]
        )

    def product_diagonal(self, matrix: Symmetric) -> Array:
        """With the degree of freedom that each centring takes, so that one less this is the edf."""
        own = self._rest.product_diagonal(matrix) + (self.centring**2).sum(axis=0)
        return own + _product_diagonal(matrix, self._neighbours())

    def traces(self, matrix: Symmetric) -> Array:
        own = [_product_diagonal(matrix, each.neighbours).sum() for each in self.fields]
        return self._rest.traces(matrix) + self.shares @ own

    def pair_traces(self, left: Symmetric, right: Symmetric) -> Array:
        assert isinstance(left, SelectedInverse)
        return left.traces(
            right, [self.along(each).as_matrix(left.factor.first) for each in np.eye(len(self.parts))]
        )

    def sandwich(self, matrix: Symmetric) -> Symmetric:
        assert isinstance(matrix, SelectedInverse)
        return matrix.sandwich(self.as_matrix(matrix.factor.first))

    def log_determinant(self) -> LogDeterminant:
        value, gradient, pairs = self._rest.log_determinant()
        lost = np.array([np.count_nonzero(self.diagonal[each.columns]) - each.rank for each in self.fields])
        value += sum(each.log_excess for each in self.fields) - lost @ np.log(self.sp)
        lost = self.shares @ (lost / self.sp)
        return LogDeterminant(value, gradient - lost, pairs - np.diag(lost))

    @property
    def _rest(self) -> Penalty:
        return (
            self.inner
            if self.inner.diagonal is self.diagonal
            else replace(self.inner, diagonal=self.diagonal)
        )


def _product_diagonal(matrix: Symmetric, other: sparse.csr_array) -> Array:
    own = other.tocoo()
    return np.bincount(own.row, own.data * matrix.entries(own.row, own.col), other.shape[0]).astype(
        np.float64
    )
