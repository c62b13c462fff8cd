"""Algebra on many small matrices at once, one for each group. LAPACK and BLAS take far longer to call."""

import math

import numpy as np

from batten.arrays import Array, Index
from batten.jit import kernel

MOST_COMPILED_WORK = 200
"""Past this many multiplications for each product, BLAS is the faster."""


def products(left: Array, right: Array) -> Array:
    """left @ right, for two stacks of matrices."""
    count, rows, inner = left.shape
    if inner == 1:
        return left * right
    if rows * inner * right.shape[2] > MOST_COMPILED_WORK:
        return left @ right
    out = np.empty((count, rows, right.shape[2]))
    _products(np.ascontiguousarray(left), np.ascontiguousarray(right), out)
    return out


def inverse_roots(blocks: Array) -> Array:
    """L⁻¹ for each block L·L'. It has NaN where a block is not positive definite."""
    out = np.zeros(blocks.shape)
    _inverse_roots(np.ascontiguousarray(blocks), out)
    return out


@kernel
def _products(left: Array, right: Array, out: Array) -> None:
    count, rows, columns = out.shape
    # The groups are innermost, in runs that stay in the cache, as the other loops are so short.
    for first in range(0, count, 256):
        last = min(first + 256, count)
        for i in range(rows):
            for j in range(columns):
                for g in range(first, last):
                    out[g, i, j] = left[g, i, 0] * right[g, 0, j]
                for k in range(1, left.shape[2]):
                    for g in range(first, last):
                        out[g, i, j] += left[g, i, k] * right[g, k, j]


@kernel
def _inverse_roots(blocks: Array, out: Array) -> None:
    count, width, _ = blocks.shape
    root = np.empty(width)
    for g in range(count):
        for i in range(width):
            # Row i of L, by substitution with the rows of L⁻¹ so far, and then row i of L⁻¹.
            left = blocks[g, i, i]
            for j in range(i):
                total = 0.0
                for k in range(j + 1):
                    total += out[g, j, k] * blocks[g, i, k]
                root[j] = total
                left -= total * total
            pivot = 1 / math.sqrt(left) if left > 0 else math.nan
            for j in range(i):
                total = 0.0
                for k in range(j, i):
                    total += root[k] * out[g, k, j]
                out[g, i, j] = -total * pivot
            out[g, i, i] = pivot


@kernel
def turn_rows(values: Array, rows: Index, block: Array, out: Array) -> None:
    """out[rows[g]] = block'·values[rows[g]] for each g."""
    count, width = rows.shape
    for first in range(0, count, 256):
        last = min(first + 256, count)
        for j in range(values.shape[1]):
            for a in range(width):
                for g in range(first, last):
                    out[rows[g, a], j] = block[0, a] * values[rows[g, 0], j]
                for b in range(1, width):
                    for g in range(first, last):
                        out[rows[g, a], j] += block[b, a] * values[rows[g, b], j]
