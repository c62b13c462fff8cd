"""Products of each row of the model matrix with the row before it."""

from dataclasses import replace
from typing import Any

import numpy as np

from batten.arrays import Array, Mask
from batten.data import add
from batten.engine.blocks import Block, dense_block
from batten.engine.gram import Gram
from batten.engine.matrix import Matrix, Piece, side_by_side
from batten.engine.predictors import ungrouped_cross


def neighbour_gram(matrix: Matrix, weights: Array) -> Gram:
    """Σ weightᵢ·(xᵢxᵢ₋₁' + xᵢ₋₁xᵢ'). Where a weight is not 0, the two rows must `share_groups`."""
    if matrix.group is None:
        return _ungrouped(_sliced(matrix, slice(1, None)), _sliced(matrix, slice(-1)), weights[1:])
    # xy' + yx' = xx' + yy' − (x − y)(x − y)', and each of these has the form of the group block.
    differences = _less_previous(matrix, (weights != 0) * 1.0)
    return add(matrix.gram(weights + np.roll(weights, -1)), differences.gram(-weights))


def _ungrouped(later: Matrix, earlier: Matrix, weights: Array) -> Gram:
    count = len(later.pieces) - later.sparse
    heads = [Matrix(each.rows, each.pieces[:count]) for each in (later, earlier)]
    half = ungrouped_cross(heads[0], heads[1], weights)
    if not later.sparse:
        return Gram(half + half.T)
    left, right = (side_by_side(each.pieces[count:], len(half)) for each in (later, earlier))
    left = left.T.multiply(weights).tocsr()
    coupling = left @ heads[1].ungrouped() + right.T @ (weights[:, None] * heads[0].ungrouped())
    own = left @ right
    return Gram(half + half.T, coupling, (own + own.T).tocsr())


def _less_previous(matrix: Matrix, multiples: Array) -> Matrix:
    """The rows xᵢ − multipleᵢ·xᵢ₋₁. Where a multiple is not 0, the two rows must `share_groups`."""

    def reduced(block: Block) -> Block:
        return replace(block, values=block.values - multiples[:, None] * np.roll(block.values, 1, axis=0))

    head = Piece(reduced(dense_block(matrix.ungrouped())), None, slice(0, matrix.width))
    return Matrix(matrix.rows, (head,) * bool(matrix.width), matrix.group and reduced(matrix.group))


def share_groups(matrix: Matrix) -> Mask:
    """Whether each row has its values in the same columns of the group block as the row before it."""
    if matrix.group is None:
        return np.ones(matrix.rows, bool)
    return matrix.group.starts == np.roll(matrix.group.starts, 1)


def _sliced(matrix: Matrix, rows: Any) -> Matrix:
    """All the rows but one, by a slice, with no copy."""
    pieces = tuple(replace(each, block=each.block.take(rows)) for each in matrix.pieces)
    return Matrix(matrix.rows - 1, pieces, None, matrix.sparse)
