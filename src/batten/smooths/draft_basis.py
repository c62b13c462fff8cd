"""One basis, between the survey that gave its knots and the sums over the rows that complete it."""

from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.smooths.bases.radial import Surface
from batten.smooths.basis import Basis
from batten.smooths.moments import Moments, counts, moments_of, normalised


@dataclass(frozen=True)
class DraftBasis:
    """A thin plate basis that is to be `normalised` has a `dimension`, its number of variables."""

    basis: Basis
    shrinkage: tuple[float, ...] = ()
    dimension: int | None = None

    def projected(self) -> "DraftBasis":
        return replace(self, basis=self.basis.projected())

    @property
    def needs_gram(self) -> bool:
        return self.dimension is not None

    def sums(self, variables: Columns, frequencies: Array | None, gram: bool = False) -> Moments:
        local, gram = self.basis.local, gram or self.needs_gram
        if gram or not isinstance(local, Surface):
            return moments_of(local.rows(variables), frequencies, gram)
        weights = counts(len(variables[local.variables[0]]), frequencies)
        return Moments(weights.sum(), local.totals(variables, weights), None)

    def finish(self, moments: Moments) -> Basis:
        basis = self.basis if self.dimension is None else normalised(self.basis, moments, self.dimension)
        return _shrunk(basis, self.shrinkage) if self.shrinkage else basis


def _shrunk(basis: Basis, shares: tuple[float, ...]) -> Basis:
    """Give the null functions `shares` of the least positive eigenvalue (Marra and Wood 2011, §2.2)."""
    free, diagonals = basis.unpenalised, basis.diagonals.copy()
    diagonals[0, free] = np.multiply(shares, diagonals[0, ~free].min())
    return replace(basis.split_null_space(), diagonals=diagonals, constant=None)
