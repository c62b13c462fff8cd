"""A basis between the survey that gave its knots and the one pass over the rows that completes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.engine.blocks import Block, cross
from batten.smooths.basis import Basis


class Draft(Protocol):
    """A term's basis that still needs some sums over the rows."""

    def sums(self, variables: Columns, counts: Array) -> Any:
        """One chunk's share of them, where each row counts `counts` times."""

    def finish(self, sums: Any) -> Basis: ...


class ColumnSums(NamedTuple):
    """The number of rows, B'1 and, if it was asked for, B'B."""

    rows: float
    totals: Array
    gram: Array | None

    @staticmethod
    def of(block: Block, counts: Array, gram: bool) -> "ColumnSums":
        products = cross(block, block, counts) if gram else None
        return ColumnSums(counts.sum(), block.transpose_matvec(counts), products)

    def means(self, transform: Array) -> Array:
        """The mean of each column of B·transform."""
        return self.totals.dot(transform) / self.rows

    def products(self, left: Array, right: Array) -> Array:
        """The mean product of each column of B·left with each of B·right."""
        assert self.gram is not None
        return left.T @ self.gram @ right / self.rows

    def sizes(self, transform: Array) -> Array:
        """The root mean square of each column of B·transform."""
        return np.sqrt(self.products(transform, transform).diagonal())


Adjustment = Callable[[Basis, ColumnSums], Basis]


@dataclass(frozen=True)
class BasisDraft:
    """The usual draft: a basis, and any `steps` that adjust it to the sums of its own columns."""

    basis: Basis
    steps: tuple[Adjustment, ...] = ()
    needs_gram: bool = False

    def then(self, step: Adjustment, needs_gram: bool = False) -> "BasisDraft":
        return BasisDraft(self.basis, (*self.steps, step), self.needs_gram or needs_gram)

    def projected(self) -> "BasisDraft":
        return replace(self, basis=self.basis.projected())

    def sums(self, variables: Columns, counts: Array) -> ColumnSums:
        local = self.basis.local
        if not self.needs_gram and hasattr(local, "totals"):
            return ColumnSums(counts.sum(), local.totals(variables, counts), None)
        return ColumnSums.of(local.rows(variables), counts, self.needs_gram)

    def finish(self, sums: ColumnSums) -> Basis:
        basis = replace(self.basis, totals=sums.totals)
        for step in self.steps:
            basis = step(basis, sums)
        return basis
