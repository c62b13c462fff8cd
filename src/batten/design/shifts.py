"""Measure a number from the middle of each group's own values, where it goes with many indicators.

A timestamp times a group's indicator is nearly a multiple of that indicator, and cross-products cannot tell
the two apart. Whitening would, but it makes the columns dense. A shift keeps them local. It subtracts
from each column a combination of the columns of the term's margins, so the model stays the same, and
`Shift.multiples` gives that combination.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from batten.arrays import Array
from batten.data import ROW, Columns, Factor
from batten.design.parametric import Parametric
from batten.smooths.local import Indicator

if TYPE_CHECKING:
    from scipy.sparse import csc_array


@dataclass(frozen=True, eq=False)
class Shift:
    """In the design's term at the position `term`, `number` is measured from its cell's entry of `centres`.

    The cells are the combinations of the levels of some factors, which include all those of the term.
    """

    term: int
    number: str
    cells: Indicator
    centres: Array

    def apply(self, variables: Columns) -> Columns:
        values = cast(Array, variables[self.number]).reshape(-1)
        return variables | {self.number: values - self.centres[self.cells.combinations(variables)]}

    def margins(self, terms: dict[int, Parametric]) -> list[int]:
        """The keys of the terms that together give each cell its own multiple of this term's other numbers.

        There are none if the model lacks some such multiple, as `y ~ g:x` has no mean for each level.
        """
        factors = set(self.cells.factors)
        numbers = set(terms[self.term].variables) - factors - {self.number}
        found = [key for key, each in terms.items() if set(each.variables) - factors == numbers]
        return found if sum(terms[key].size for key in found) == self.cells.size else []

    def multiples(self, terms: dict[int, Parametric]) -> "csc_array":
        """The A for which the shifted term is the term less [the margins' columns]·A.

        On a grid with a row for each cell, the margins' columns are a square matrix M, and M·A is the term
        with the centres in the number's place.
        """
        from scipy import sparse
        from scipy.sparse.linalg import spsolve

        size, term = self.cells.size, terms[self.term]
        grid: Columns = {ROW: np.arange(size, dtype=np.float64)}
        grid |= dict.fromkeys(term.variables, np.ones(size)) | {self.number: self.centres}
        codes = np.unravel_index(np.arange(size), self.cells.counts, order="F")
        grid |= {
            label: Factor(own.astype(np.int32), ())
            for label, own in zip(self.cells.factors, codes, strict=True)
        }

        def on_grid(each: Parametric) -> "csc_array":
            block = each.block(grid)
            places = (
                np.arange(size).repeat(len(block.offsets)),
                (block.starts[:, None] + block.offsets).ravel(),
            )
            return sparse.csc_array((block.values.ravel(), places), (size, block.size))

        solved = spsolve(
            sparse.hstack([on_grid(terms[key]) for key in self.margins(terms)], "csc"), on_grid(term)
        )
        return sparse.csc_array(solved.reshape(size, term.size))
