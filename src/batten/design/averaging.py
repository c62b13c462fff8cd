"""The model matrix of rows in which a factor is at no one level, but at the average of them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import ROW, Columns, Factor
from batten.engine.blocks import Block, dense_block


@dataclass(frozen=True, eq=False)
class Average(Factor):
    """A factor that is, in every row, a mixture of its levels. Its codes mean nothing."""

    shares: Array = field(kw_only=True)

    def __getitem__(self, rows: slice | Mask | Index) -> "Average":
        return replace(self, codes=self.codes[rows])


def averages_among(labels: Sequence[str], variables: Columns) -> dict[str, Average]:
    return {label: each for label in labels if isinstance(each := variables.get(label), Average)}


def mean_rows(build: Callable[[Columns], Block], labels: Sequence[str], variables: Columns) -> Block:
    """The rows that `build` makes of the variables `labels`, averaged over the levels of each `Average`."""
    if not (averages := averages_among(labels, variables)):
        return build(variables)
    shares = reduce(np.multiply.outer, [each.shares for each in averages.values()])
    combinations, rows = np.nonzero(shares), len(variables[ROW])
    distinct = 1 if averages.keys() == set(labels) else rows
    owners = np.arange(distinct).repeat(len(combinations[0]))
    repeated = {label: column[owners] for label, column in variables.items()}
    for (label, each), codes in zip(averages.items(), combinations, strict=True):
        repeated[label] = Factor(np.tile(codes.astype(np.int32), distinct), each.levels, each.ordered)
    block = build(repeated).scaled(np.tile(shares[combinations], distinct))
    cells = (owners * block.size + block.starts)[:, None] + block.offsets
    means = np.bincount(cells.ravel(), block.values.ravel(), distinct * block.size)
    return dense_block(means.reshape(distinct, block.size).repeat(rows // distinct, axis=0))
