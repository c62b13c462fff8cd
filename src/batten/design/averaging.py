"""The model matrix of rows in which a factor is at no one level, but at the average of them all."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import ROW, Columns, Factor
from batten.engine.blocks import Block, dense_block
from batten.engine.matrix import Matrix, Piece

if TYPE_CHECKING:
    from batten.design.design import Design


@dataclass(frozen=True, eq=False)
class Average(Factor):
    """A factor that is, in every row, a mixture of its levels. Its codes mean nothing."""

    shares: Array = field(kw_only=True)

    def __getitem__(self, rows: slice | Mask | Index) -> "Average":
        return replace(self, codes=self.codes[rows])


def averaged_matrix(design: "Design", variables: Columns, without: Collection[str], whitened: bool) -> Matrix:
    """The rows at any one level, with the mean over the levels in place of each term that has the factor."""
    averages = {label: each for label, each in variables.items() if isinstance(each, Average)}
    plain = variables | {label: Factor(e.codes, e.levels, e.ordered) for label, e in averages.items()}
    means = {}
    for index, term in enumerate(design.terms):
        labels = {label for span in design.spans.values() if span.term is term for label in span.variables}
        labels.update(*(each.cells.factors for each in design.shifts if whitened and each.term == index))
        if own := {label: each for label, each in averages.items() if label in labels}:
            build = partial(design.term_block, index, without, whitened)
            means[index] = _mean_rows(build, plain, own, alike=own.keys() == labels)
    matrix = design.matrix(plain, without, whitened)
    pieces, group = list(matrix.pieces), matrix.group
    if means.keys() & design.dense:
        columns = design.dense_columns(plain, without, whitened)
        for index in means.keys() & design.dense:
            columns[:, design.places[index]] = means[index]
        columns = design.whitening.apply(columns) if whitened else columns
        pieces[0] = Piece(dense_block(columns), None, pieces[0].columns)
    for place, index in enumerate(design.local, len(pieces) - len(design.local)):
        if index in means:
            pieces[place] = Piece(dense_block(means[index]), None, pieces[place].columns)
    if group is not None and means.keys() & design.grouped:
        columns = group.times(None)
        for index in means.keys() & design.grouped:
            columns[:, design.places[index] - matrix.width] = means[index]
        group = dense_block(columns)
    return replace(matrix, pieces=tuple(pieces), group=group)


def _mean_rows(
    build: Callable[[Columns], Block], variables: Columns, averages: dict[str, Average], alike: bool
) -> Array:
    """The rows that `build` makes, averaged over these factors' levels. If they are `alike`, one serves."""
    shares = reduce(np.multiply.outer, [each.shares for each in averages.values()])
    combinations, rows = np.nonzero(shares), len(variables[ROW])
    distinct = 1 if alike else rows
    owners = np.arange(distinct).repeat(len(combinations[0]))
    repeated = {label: column[owners] for label, column in variables.items()}
    for (label, each), codes in zip(averages.items(), combinations, strict=True):
        repeated[label] = Factor(np.tile(codes.astype(np.int32), distinct), each.levels, each.ordered)
    block = build(repeated).scaled(np.tile(shares[combinations], distinct))
    cells = (owners * block.size + block.starts)[:, None] + block.offsets
    means = np.bincount(cells.ravel(), block.values.ravel(), distinct * block.size).astype(np.float64)
    return means.reshape(distinct, block.size).repeat(rows // distinct, axis=0)
