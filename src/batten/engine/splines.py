"""B-splines of any degree, evaluated as piecewise polynomials."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.engine.blocks import Block, adjacent
from batten.engine.simd import load, muladd, splat, store
from batten.jit import kernel


class _Pieces(NamedTuple):
    """The polynomial pieces, of which the first and last lie beyond the range, and a way to find x's."""

    origins: Array
    edges: Array
    """Each piece's left end, then infinities."""
    firsts: Index
    """The first spline that is not zero on each piece."""
    before: Index
    """For each of some equal buckets, the first piece that reaches into it."""
    density: float
    """Buckets per unit of x."""
    step: int
    """The first step of a bisection that can cross the fullest bucket."""
    table: Array
    """Coefficients by piece, power and spline."""


@dataclass(frozen=True)
class BSplines:
    """The B-splines on a full, non-decreasing knot sequence.

    They are complete between `knots[degree]` and `knots[-degree - 1]`. Beyond that range each one
    goes on as a straight line, goes on as its last polynomial, or repeats (x wraps into the range).
    """

    knots: Array
    degree: int = 3
    beyond: Literal["linear", "polynomial", "periodic"] = "linear"

    @property
    def size(self) -> int:
        return len(self.knots) - self.degree - 1

    def rows(self, x: Array, derivative: int = 0) -> Block:
        """The splines, or a derivative of them, at each x."""
        table = self._pieces.table
        for _ in range(derivative):
            lower = table[:, 1:] * np.arange(1.0, self.degree + 1)[:, None]
            table = np.concatenate([lower, np.zeros_like(table[:, :1])], axis=1)
        x = self._wrapped(x)
        starts, values = np.empty(len(x), np.int32), np.empty((len(x), self.degree + 1))
        _evaluate(x, *self._pieces[:-1], table, starts, values)
        return Block(starts, adjacent(self.degree + 1), values, self.size)

    def add_curve(self, x: Array, coef: Array, out: Array) -> None:
        """out += rows(x)·coef. Cubics are first added up into one for each piece, so no rows are made."""
        origins, edges, firsts, before, density, step, table = self._pieces
        if self.degree != 3 or step != 1:
            self.rows(x).matvec(coef, out)
            return
        cubics = np.einsum("ijk,ik->ij", table, coef[firsts[:, None] + np.arange(4)], order="C")
        _add_cubics(
            self._wrapped(x), origins, edges, before, density, cubics, np.empty(len(x), np.int32), out
        )

    def _wrapped(self, x: Array) -> Array:
        if self.beyond == "periodic":
            low, high = self.knots[self.degree], self.knots[self.size]
            x = np.where((x < low) | (x > high), low + (x - low) % (high - low), x)
        # Frames hand out read-only arrays. Making every x so saves compiling a second kernel.
        x = np.ascontiguousarray(x, np.float64).view()
        x.flags.writeable = False
        return x

    def matrix(self, x: Array, derivative: int = 0) -> Array:
        """`rows` as a dense matrix."""
        return self.rows(x, derivative).times(None)

    @cached_property
    def _pieces(self) -> _Pieces:
        count = self.size - self.degree + 2
        origins, edges = np.zeros(count), np.full(3 * count, np.inf)
        firsts, table = np.zeros(count, np.int32), np.zeros((count, self.degree + 1, self.degree + 1))
        last = _expand(np.array(self.knots, np.float64), origins, edges, firsts, table)
        # The right end itself belongs to the last piece within the range.
        edges[last] = math.nextafter(edges[last], math.inf)
        if self.beyond == "linear":
            table[0, 2:] = table[last, 2:] = 0.0
        before = np.zeros(16 * count, np.int32)
        density = (len(before) - 1) / float(origins[last] - origins[0])
        fullest = _fill_buckets(edges, last, density, before)
        return _Pieces(origins, edges, firsts, before, density, 1 << int(fullest).bit_length() >> 1, table)


@kernel
def _fill_buckets(edges: Array, last: int, density: float, before: Index) -> int:
    """Count the inner edges that lie before each bucket. Returns the most that any one holds."""
    for piece in range(1, last + 1):
        before[_bucket(edges[piece], edges[0], density, len(before) - 1.0)] += 1
    total = fullest = 0
    for bucket in range(len(before)):
        held, before[bucket] = before[bucket], total
        total, fullest = total + held, max(fullest, held)
    return fullest


@kernel
def _expand(knots: Array, origins: Array, edges: Array, firsts: Index, table: Array) -> int:
    """Cox and de Boor's recursion on polynomials in x − origin. Returns the index of the last piece."""
    degree = table.shape[1] - 1
    low, high = knots[degree], knots[len(knots) - degree - 1]
    piece = 0
    for span in range(degree, len(knots) - degree - 1):
        if knots[span] == knots[span + 1]:
            continue
        # The spans at the two ends also serve, from the boundary, for the pieces beyond them.
        copies = 1 + (knots[span] == low) + (knots[span + 1] == high)
        for copy in range(copies):
            origin = high if knots[span + 1] == high and copy == copies - 1 else knots[span]
            origins[piece] = edges[piece] = origin
            firsts[piece] = span - degree
            table[piece, 0, 0] = 1.0
            for order in range(1, degree + 1):
                for j in range(order - 1, -1, -1):
                    left, right = knots[span + 1 + j - order], knots[span + 1 + j]
                    for power in range(order - 1, -1, -1):
                        share = table[piece, power, j] / (right - left)
                        table[piece, power, j + 1] += (origin - left) * share
                        table[piece, power + 1, j + 1] += share
                        table[piece, power, j] = (right - origin) * share
                        table[piece, power + 1, j] -= share
            piece += 1
    return piece - 1


@kernel
def _bucket(x: float, low: float, density: float, top: float) -> np.int32:
    place = (x - low) * density
    place = place if place > 0.0 else 0.0
    return np.int32(place if place < top else top)


@kernel
def _evaluate(
    x: Array,
    origins: Array,
    edges: Array,
    firsts: Index,
    before: Index,
    density: float,
    step: int,
    table: Array,
    starts: Index,
    values: Array,
) -> None:
    """Find each x's piece by its bucket and then by bisection, and apply Horner's rule."""
    rows, width = values.shape
    low, top = origins[0], len(before) - 1.0
    for i in range(rows):
        starts[i] = before[np.uint32(_bucket(x[i], low, density, top))]
    while step:
        # One step for all rows at a time, and no branch, so that the rows' searches overlap.
        for i in range(rows):
            starts[i] += step * (x[i] >= edges[np.uint32(starts[i] + step)])
        step //= 2
    for i in range(rows):
        piece = np.uint32(starts[i] if starts[i] < len(origins) else 0)
        starts[i] = firsts[piece]
        t = x[i] - origins[piece]
        if width == 4:
            quad = load(table, 16 * piece + 12)
            for power in range(2, -1, -1):
                quad = muladd(quad, splat(t), load(table, 16 * piece + 4 * power))
            store(values, 4 * i, quad)
        else:
            for j in range(width):
                value = 0.0
                for power in range(width - 1, -1, -1):
                    value = value * t + table[piece, power, j]
                values[i, j] = value


@kernel
def _add_cubics(
    x: Array,
    origins: Array,
    edges: Array,
    before: Index,
    density: float,
    cubics: Array,
    buckets: Index,
    out: Array,
) -> None:
    """No bucket may have two edges, so that one comparison finds x's piece."""
    low, top = origins[0], len(before) - 1.0
    for i in range(len(x)):
        buckets[i] = _bucket(x[i], low, density, top)
    for i in range(len(x)):
        piece = np.uint64(before[np.uint32(buckets[i])])
        piece += np.uint64((x[i] >= edges[piece + np.uint64(1)]) & (x[i] < np.inf))
        t = x[i] - origins[piece]
        out[i] += ((cubics[piece, 3] * t + cubics[piece, 2]) * t + cubics[piece, 1]) * t + cubics[piece, 0]
