"""Compiled loops over the rows of local blocks.

A block is passed as (starts, offsets, values): row i has values[i, j] in column starts[i] + offsets[j].
Its first `packed` values lie in runs of four adjacent columns, and are handled four at a time.
Where adjacent columns do not divide by four, the last four overlap those before, with the repeats masked.
The widths of a cubic B-spline and of the product of two, 4 and 16, get loops of their own, which unroll.
"""

import numpy as np

from batten.arrays import Array, Index
from batten.engine.simd import from_lane, load, muladd, splat, store, times, total
from batten.jit import kernel


@kernel
def matvec(starts: Index, offsets: Index, values: Array, packed: int, coef: Array, out: Array) -> None:
    """out += B·coef."""
    rows, width = values.shape
    for j in range(0, packed, 4):
        first = offsets[j]
        for i in range(rows):
            out[i] += total(times(load(values, width * i + j), load(coef, starts[i] + first)))
    for j in range(packed, width):
        for i in range(rows):
            out[i] += values[i, j] * coef[np.uint32(starts[i] + offsets[j])]


@kernel
def matmul(starts: Index, offsets: Index, values: Array, matrix: Array, first: int, out: Array) -> None:
    """out[:, first:first + k] = B·matrix, for a matrix of k columns."""
    rows, width = values.shape
    columns, stride = matrix.shape[1], out.shape[1]
    if width == offsets[width - 1] + 1 == 4 <= columns:
        for i in range(rows):
            a, b = splat(values[i, 0]), splat(values[i, 1])
            c, d = splat(values[i, 2]), splat(values[i, 3])
            for whole in range(0, columns, 4):
                k = min(whole, columns - 4)
                at = columns * starts[i] + k
                quad = muladd(b, load(matrix, at + columns), times(a, load(matrix, at)))
                quad = muladd(c, load(matrix, at + 2 * columns), quad)
                store(out, stride * i + first + k, muladd(d, load(matrix, at + 3 * columns), quad))
        return
    for i in range(rows):
        for whole in range(0, columns if columns >= 4 else 0, 4):
            k = min(whole, columns - 4)
            quad = splat(0.0)
            for j in range(width):
                quad = muladd(splat(values[i, j]), load(matrix, columns * (starts[i] + offsets[j]) + k), quad)
            # Setting a column twice to the same value is harmless, where adding to it twice is not.
            store(out, stride * i + first + k, quad)
        for k in range(columns if columns < 4 else 0):
            value = 0.0
            for j in range(width):
                value += values[i, j] * matrix[np.uint32(starts[i] + offsets[j]), k]
            out[i, first + k] = value


@kernel
def dense_cross(values: Array, weights: Array, out: Array) -> None:
    """out += V'·diag(weights)·V, in 4 × 4 tiles that stay in registers. V has four or more columns."""
    rows, width = values.shape
    for begin in range(0, rows, 128):
        for whole_j in range(0, width, 4):
            j = min(whole_j, width - 4)
            for whole_k in range(0, whole_j + 1, 4):
                k = min(whole_k, width - 4)
                q0 = q1 = q2 = q3 = splat(0.0)
                for i in range(np.uint32(begin), np.uint32(min(begin + 128, rows))):
                    b = times(splat(weights[i]), load(values, width * i + k))
                    q0 = muladd(splat(values[i, np.uint32(j)]), b, q0)
                    q1 = muladd(splat(values[i, np.uint32(j + 1)]), b, q1)
                    q2 = muladd(splat(values[i, np.uint32(j + 2)]), b, q2)
                    q3 = muladd(splat(values[i, np.uint32(j + 3)]), b, q3)
                mask = from_lane(splat(1.0), whole_k - k)
                for row in range(whole_j, j + 4):
                    quad = q0 if row == j else q1 if row == j + 1 else q2 if row == j + 2 else q3
                    store(out, width * row + k, muladd(quad, mask, load(out, width * row + k)))
    for j in range(width):
        for k in range(j):
            out[k, j] = out[j, k]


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
    step_a: int,
    step_b: int,
    out: Array,
) -> None:
    """out += A'·diag(weights)·B, flat: each column of A moves on by `step_a`, each start of B by `step_b`."""
    rows, width_a = values_a.shape
    width_b = values_b.shape[1]
    if width_b == packed_b == 16:
        k1, k2, k3 = offsets_b[4], offsets_b[8], offsets_b[12]
        for i in range(rows):
            b0, b1 = load(values_b, 16 * i), load(values_b, 16 * i + 4)
            b2, b3 = load(values_b, 16 * i + 8), load(values_b, 16 * i + 12)
            weight, first = weights[i], step_a * starts_a[i] + step_b * starts_b[i]
            for j in range(width_a):
                a, at = splat(weight * values_a[i, j]), first + step_a * offsets_a[j]
                store(out, at, muladd(a, b0, load(out, at)))
                store(out, at + k1, muladd(a, b1, load(out, at + k1)))
                store(out, at + k2, muladd(a, b2, load(out, at + k2)))
                store(out, at + k3, muladd(a, b3, load(out, at + k3)))
        return
    if packed_b and offsets_b[width_b - 1] == width_b - 1:
        packed_b = width_b
    adjacent_four = width_a == offsets_a[width_a - 1] + 1 == 4
    for whole in range(0, packed_b, 4):
        k = min(whole, packed_b - 4)
        first, mask = offsets_b[k], from_lane(splat(1.0), whole - k)
        for i in range(rows):
            b = times(times(splat(weights[i]), mask), load(values_b, width_b * i + k))
            at = step_a * starts_a[i] + step_b * starts_b[i] + first
            if width_a == 1:
                store(out, at, muladd(splat(values_a[i, 0]), b, load(out, at)))
            elif adjacent_four:
                for j in range(4):
                    store(out, at + step_a * j, muladd(splat(values_a[i, j]), b, load(out, at + step_a * j)))
            else:
                for j in range(width_a):
                    place = at + step_a * offsets_a[j]
                    store(out, place, muladd(splat(values_a[i, j]), b, load(out, place)))
    for j in range(width_a):
        for k in range(packed_b, width_b):
            first = step_a * offsets_a[j] + offsets_b[k]
            for i in range(rows):
                at = step_a * starts_a[i] + step_b * starts_b[i] + first
                out[np.uint64(at)] += weights[i] * values_a[i, j] * values_b[i, k]


@kernel
def group_sums(starts: Index, factors: Array, values: Array, weights: Array, room: Array, out: Array) -> None:
    """out = A'·diag(weights)·V, where a row of A has one value, its factor. V has four or more columns.

    The sums are made in the zeroed `room`, whose rows are rounded up to fours, so that no two stores overlap.
    """
    (rows, width), stride = values.shape, room.shape[1]
    last = stride - 4
    for i in range(rows):
        a, at = splat(weights[i] * factors[i, 0]), stride * starts[i]
        for k in range(0, last, 4):
            store(room, at + k, muladd(a, load(values, width * i + k), load(room, at + k)))
        store(room, at + last, muladd(a, load(values, width * i + width - 4), load(room, at + last)))
    for group in range(len(out)):
        for k in range(width):
            out[group, k] = room[group, k if k < last else k + stride - width]


@kernel
def transpose_matvec(starts: Index, values: Array, r: Array, cells: Array) -> None:
    """cells[start, 0] += the sum of r·values over the rows that have this start."""
    rows, width = values.shape
    for j in range(0, width - 3, 4):
        for i in range(rows):
            at = width * starts[i] + j
            store(cells, at, muladd(splat(r[i]), load(values, width * i + j), load(cells, at)))
    for j in range(width - width % 4, width):
        for i in range(rows):
            cells[np.uint32(starts[i]), 0, j] += r[i] * values[i, j]


@kernel
def fold(cells: Array, rows: Index, shift: int, offsets: Index, out: Array) -> None:
    """Put sums that were kept apart by start into their columns, and into rows[j] + shift·start."""
    for start in range(cells.shape[0]):
        for j in range(cells.shape[1]):
            for k in range(cells.shape[2]):
                out[rows[j] + shift * start, start + offsets[k]] += cells[start, j, k]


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
            out[i] += total(times(left, load(values_b, 4 * i)))
        return
    if width_b == packed_b == 16:
        k1, k2, k3 = offsets_b[4], offsets_b[8], offsets_b[12]
        for i in range(rows):
            q0 = q1 = q2 = q3 = zero
            first = stride * starts_a[i] + starts_b[i]
            for j in range(width_a):
                a, at = splat(values_a[i, j]), first + stride * offsets_a[j]
                q0, q1 = muladd(a, load(matrix, at), q0), muladd(a, load(matrix, at + k1), q1)
                q2, q3 = muladd(a, load(matrix, at + k2), q2), muladd(a, load(matrix, at + k3), q3)
            q0 = muladd(q0, load(values_b, 16 * i), times(q1, load(values_b, 16 * i + 4)))
            out[i] += total(
                muladd(q2, load(values_b, 16 * i + 8), muladd(q3, load(values_b, 16 * i + 12), q0))
            )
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
