"""Compiled loops over the rows of local blocks.

A block is passed as (starts, offsets, values): row i has values[i, j] in column starts[i] + offsets[j].
Its first `packed` values lie in runs of four adjacent columns, and are handled four at a time.
Each kernel adds to `out`. The cubic B-spline's width of 4 gets a loop of its own, which unrolls.
"""

import numpy as np

from batten.arrays import Array, Index
from batten.engine.simd import load, muladd, splat, store, total
from batten.jit import kernel


@kernel
def matvec(starts: Index, offsets: Index, values: Array, packed: int, coef: Array, out: Array) -> None:
    """out += B·coef."""
    rows, width = values.shape
    zero = splat(0.0)
    if width == packed == 4:
        for i in range(rows):
            out[i] += total(muladd(load(values, 4 * i), load(coef, starts[i]), zero))
        return
    for j in range(0, packed, 4):
        for i in range(rows):
            out[i] += total(muladd(load(values, width * i + j), load(coef, starts[i] + offsets[j]), zero))
    for j in range(packed, width):
        for i in range(rows):
            out[i] += values[i, j] * coef[np.uint32(starts[i] + offsets[j])]


@kernel
def matmul(starts: Index, offsets: Index, values: Array, matrix: Array, first: int, out: Array) -> None:
    """out[:, first:first + k] += B·matrix, for a matrix of k columns."""
    rows, width = values.shape
    columns, stride = matrix.shape[1], out.shape[1]
    packed = columns - columns % 4
    for i in range(rows):
        for j in range(width):
            row = np.uint32(starts[i] + offsets[j])
            value = values[i, j]
            for k in range(0, packed, 4):
                at = stride * i + first + k
                store(out, at, muladd(splat(value), load(matrix, columns * row + k), load(out, at)))
            for k in range(packed, columns):
                out[i, np.uint32(first + k)] += value * matrix[row, k]


@kernel
def transpose_matvec(
    starts: Index, offsets: Index, values: Array, r: Array, cells: Array, out: Array
) -> None:
    """out += B'r. `cells` is zeroed scratch, one row for each start.

    Summing by start first keeps successive stores from overlapping, which would stall the processor.
    """
    rows, width = values.shape
    if width == 4:
        for i in range(rows):
            at = 4 * starts[i]
            store(cells, at, muladd(splat(r[i]), load(values, 4 * i), load(cells, at)))
    else:
        for j in range(width):
            for i in range(rows):
                cells[np.uint32(starts[i]), j] += r[i] * values[i, j]
    for start in range(len(cells)):
        for j in range(width):
            out[start + offsets[j]] += cells[start, j]


@kernel
def cross(
    starts_a: Index,
    offsets_a: Index,
    values_a: Array,
    starts_b: Index,
    offsets_b: Index,
    values_b: Array,
    packed_b: int,
    weights: Array,
    out: Array,
) -> None:
    """out += A'·diag(weights)·B."""
    rows, width_a = values_a.shape
    width_b, stride = values_b.shape[1], out.shape[1]
    zero = splat(0.0)
    if width_a == width_b == packed_b == offsets_a[width_a - 1] + 1 == 4:
        for i in range(rows):
            b = muladd(splat(weights[i]), load(values_b, 4 * i), zero)
            for j in range(4):
                at = stride * (starts_a[i] + j) + starts_b[i]
                store(out, at, muladd(splat(values_a[i, j]), b, load(out, at)))
        return
    if width_a == width_b == 1:
        for i in range(rows):
            out[np.uint32(starts_a[i]), np.uint32(starts_b[i])] += (
                weights[i] * values_a[i, 0] * values_b[i, 0]
            )
        return
    for i in range(rows):
        for j in range(width_a):
            row = np.uint32(starts_a[i] + offsets_a[j])
            a = weights[i] * values_a[i, j]
            for k in range(0, packed_b, 4):
                at = stride * row + starts_b[i] + offsets_b[k]
                store(out, at, muladd(splat(a), load(values_b, width_b * i + k), load(out, at)))
            for k in range(packed_b, width_b):
                out[row, np.uint32(starts_b[i] + offsets_b[k])] += a * values_b[i, k]


@kernel
def bilinear(
    starts_a: Index,
    offsets_a: Index,
    values_a: Array,
    starts_b: Index,
    offsets_b: Index,
    values_b: Array,
    packed_b: int,
    matrix: Array,
    out: Array,
) -> None:
    """out += diag(A·matrix·B')."""
    rows, width_a = values_a.shape
    width_b, stride = values_b.shape[1], matrix.shape[1]
    zero = splat(0.0)
    if width_a == width_b == packed_b == offsets_a[width_a - 1] + 1 == 4:
        for i in range(rows):
            left = zero
            for j in range(4):
                left = muladd(
                    splat(values_a[i, j]), load(matrix, stride * (starts_a[i] + j) + starts_b[i]), left
                )
            out[i] += total(muladd(left, load(values_b, 4 * i), zero))
        return
    for i in range(rows):
        quads, rest = zero, 0.0
        for j in range(width_a):
            row = np.uint32(starts_a[i] + offsets_a[j])
            right = zero
            for k in range(0, packed_b, 4):
                at = stride * row + starts_b[i] + offsets_b[k]
                right = muladd(load(matrix, at), load(values_b, width_b * i + k), right)
            quads = muladd(splat(values_a[i, j]), right, quads)
            for k in range(packed_b, width_b):
                rest += values_a[i, j] * matrix[row, np.uint32(starts_b[i] + offsets_b[k])] * values_b[i, k]
        out[i] += total(quads) + rest
