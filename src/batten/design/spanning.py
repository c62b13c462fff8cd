"""Whether a model's parametric terms already give each level of a factor a mean of its own."""

from functools import partial
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.data import Column, Columns, Factor, Source
from batten.design.frame import Rows
from batten.design.layout import MOST_COLUMNS
from batten.design.parametric import Parametric
from batten.design.variables import Variable


class Overlap(NamedTuple):
    spanned: bool
    """Whether the factor's indicators would add nothing to the terms."""
    within: list[Parametric]
    """The terms that are constant within each level, and so add nothing to the factor."""


def overlap(
    factor: Variable,
    terms: list[Parametric],
    intercept: bool,
    variables: dict[str, Variable],
    source: Source[Rows],
) -> Overlap:
    """How the factor and the terms overlap, from one pass over all the rows.

    The terms span it if each cell of some term lies within one level, as subjects do within arms; or if those
    that are constant within its levels have full rank over them, as `a * b` has over the cells of a and b.
    """
    if not terms:
        return Overlap(False, [])
    labels = list(dict.fromkeys(label for term in terms for label in term.variables))
    crossed = [term.variables for term in terms if all(variables[each].levels for each in term.variables)]
    by_level, by_cell = source.sum(partial(_dependences, factor.label, labels, crossed))
    constant = {label: found for label, found in zip(labels, by_level, strict=True) if found.holds}
    within = [each for each in terms if constant.keys() >= set(each.variables) and each.size <= MOST_COLUMNS]
    if any(each.holds for each in by_cell):
        return Overlap(True, within)
    count = len(factor.levels or ())
    if intercept + sum(term.size for term in within) < count:
        return Overlap(False, within)
    at_levels: Columns = {label: found.column(variables[label]) for label, found in constant.items()}
    matrix = np.hstack(
        [np.full((count, 1), float(intercept)), *(t.block(at_levels).times(None) for t in within)]
    )
    rank = np.linalg.matrix_rank(matrix / np.maximum(np.abs(matrix).max(axis=0), np.finfo(float).tiny))
    return Overlap(bool(rank == count), within)


class _Dependence(NamedTuple):
    """What some rows say of whether one thing is a function of another. These add up over chunks."""

    pairs: dict[tuple[tuple[float, ...], tuple[float, ...]], int]
    """Each argument with its value, unless a chunk has already shown a conflict."""
    conflicts: int

    @classmethod
    def of(cls, arguments: list[Column], value: Column) -> "_Dependence":
        keys, values = np.hstack([_matrix(each) for each in arguments]), _matrix(value)
        order = np.lexsort(keys.T)
        keys, values = keys[order], values[order]
        repeated = np.zeros(len(keys), bool)
        repeated[1:] = (keys[1:] == keys[:-1]).all(axis=1)
        if (values[1:] != values[:-1])[repeated[1:]].any():
            return cls({}, 1)
        pairs = zip(map(tuple, keys[~repeated].tolist()), map(tuple, values[~repeated].tolist()), strict=True)
        return cls(dict.fromkeys(pairs, 1), 0)

    @property
    def holds(self) -> bool:
        return not self.conflicts and len({key for key, _ in self.pairs}) == len(self.pairs)

    def column(self, variable: Variable) -> Column:
        """The variable's values, in the order of their arguments."""
        values = np.array([value for _, value in sorted(self.pairs)])
        return values if variable.levels is None else Factor(values[:, 0].astype(np.int32), variable.levels)


def _matrix(column: Column) -> Array | Index:
    values = column.codes if isinstance(column, Factor) else column
    return values[:, None] if values.ndim == 1 else values


def _dependences(
    factor: str, labels: list[str], crossed: list[tuple[str, ...]], rows: Rows
) -> tuple[list[_Dependence], list[_Dependence]]:
    """Of each variable on the factor, and of the factor on the cells of each term that has only factors."""
    columns = rows.variables
    return (
        [_Dependence.of([columns[factor]], columns[label]) for label in labels],
        [_Dependence.of([columns[label] for label in term], columns[factor]) for term in crossed],
    )
