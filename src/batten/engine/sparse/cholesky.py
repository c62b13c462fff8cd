"""A sparse matrix as L·D·L', with a dense tail: its solves, and selected entries of its inverse."""

import threading

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular
from scipy.sparse import csr_array

from batten.arrays import Array, Index
from batten.engine.sparse.ordering import pattern_of
from batten.jit import kernel, summing_kernel

_selecting = threading.Lock()


class Cholesky:
    """Raises `LinAlgError` unless the matrix is positive definite."""

    def __init__(self, matrix: csr_array) -> None:
        self.pattern = pattern = pattern_of(matrix)
        size = pattern.tail
        self._lower, self._pivots = np.empty(len(pattern.rows)), np.empty(len(pattern.ends) - 1)
        # The tail's root is the upper triangle of one view, and its inverse the lower triangle of the other.
        room = np.zeros((size + 1, size))
        self._root, self._tail_inverse = room[:-1], room[1:]
        self._selected: tuple[Array, Array] | None = None
        entries = matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32), matrix.data
        _eliminate(*entries, *pattern, self._lower, self._pivots, self._root)
        if not (self._pivots > 0).all() or (
            size and lapack.dpotrf(self._root.T, lower=True, clean=False, overwrite_a=True)[1]
        ):
            raise np.linalg.LinAlgError("The sparse matrix is not positive definite.")
        self.logdet = float(np.log(self._pivots).sum() + 2 * np.log(self._root.diagonal()).sum())

    @property
    def least_pivot(self) -> float:
        return float(np.concatenate([self._pivots, self._root.diagonal() ** 2]).min(initial=np.inf))

    def solve(self, right: Array) -> Array:
        """matrix⁻¹·right, for a vector or a matrix."""
        if not right.size:
            return right.copy()
        pattern, count = self.pattern, len(self._pivots)
        work = np.ascontiguousarray(right.take(pattern.order, 0).reshape(len(right), -1), np.float64)
        _forward(pattern.ends, pattern.rows, self._lower, self._pivots, work)
        if pattern.tail and work.shape[1] <= 3:
            # LAPACK would spend longer in packing the root than in using it.
            for column in work[count:].T:
                half = blas.dtrsv(self._root.T, column, lower=True)
                column[:] = blas.dtrsv(self._root.T, half, lower=True, trans=True)
        elif pattern.tail:
            work[count:] = lapack.dpotrs(self._root.T, work[count:], lower=True)[0]
        return self._finished(work).reshape(right.shape)

    def correlated(self, normal: Array) -> Array:
        """R·normal, where RR' is the inverse."""
        work, count = np.array(normal, order="C"), len(self._pivots)
        work[:count] /= np.sqrt(self._pivots)[:, None]
        if self.pattern.tail:
            work[count:] = solve_triangular(
                self._root.T, work[count:], lower=True, trans="T", check_finite=False
            )
        return self._finished(work)

    def entries(self, rows: Index, columns: Index) -> Array:
        """Those of the inverse. They are quickest where the matrix or its factor has an entry."""
        pattern, out = self.pattern, np.empty(len(rows))
        factor = pattern.ends, pattern.rows, self._lower, self._pivots, self._tail_inverse
        _entries(*factor, *self._select(), pattern.ranks[rows], pattern.ranks[columns], out)
        return out

    def _finished(self, work: Array) -> Array:
        _backward(self.pattern.ends, self.pattern.rows, self._lower, work)
        return work.take(self.pattern.ranks, 0)

    def _select(self) -> tuple[Array, Array]:
        """The inverse at the entries of L, and on the diagonal."""
        with _selecting:
            if self._selected is None:
                if self.pattern.tail:
                    _transpose(self._root, self._tail_inverse)
                    lapack.dpotri(self._tail_inverse.T, overwrite_c=True)
                found = np.empty_like(self._lower), np.empty_like(self._pivots)
                factor = self.pattern.ends, self.pattern.rows, self._lower, self._pivots
                _takahashi(*factor, self._tail_inverse, *found)
                self._selected = found
        return self._selected


@kernel
def _eliminate(
    indptr: Index, indices: Index, data: Array, order: Index, ranks: Index, ends: Index, rows: Index,
    row_ends: Index, row_columns: Index, row_entries: Index, lower: Array, pivots: Array, tail: Array,
) -> None:  # fmt: skip
    """Column by column, less the columns before it that it meets. The tail gets their Schur complement."""
    count, work = len(pivots), np.zeros(len(order))
    for j in range(len(order)):
        for at in range(indptr[order[j]], indptr[order[j] + 1]):
            if ranks[indices[at]] >= j:
                work[ranks[indices[at]]] += data[at]
        for each in range(row_ends[j], row_ends[j + 1]):
            column, first = row_columns[each], row_entries[each]
            multiple = lower[first] * pivots[column]
            for entry in range(first, ends[column + 1]):
                work[rows[entry]] -= multiple * lower[entry]
        if j < count:
            pivots[j] = work[j]
            for entry in range(ends[j], ends[j + 1]):
                lower[entry] = work[rows[entry]] / work[j]
                work[rows[entry]] = 0.0
        else:
            source, target = work[j:], tail[j - count, j - count :]
            for i in range(len(source)):
                target[i], source[i] = source[i], 0.0


@summing_kernel
def _forward(ends: Index, rows: Index, lower: Array, pivots: Array, work: Array) -> None:
    """work = D⁻¹·L⁻¹·work, with D = L = I in the tail."""
    for j in range(len(pivots)):
        for entry in range(ends[j], ends[j + 1]):
            row, value = rows[entry], lower[entry]
            for k in range(work.shape[1]):
                work[row, k] -= value * work[j, k]
        for k in range(work.shape[1]):
            work[j, k] /= pivots[j]


@summing_kernel
def _backward(ends: Index, rows: Index, lower: Array, work: Array) -> None:
    """work = L'⁻¹·work, with L = I in the tail."""
    for j in range(len(ends) - 2, -1, -1):
        for entry in range(ends[j], ends[j + 1]):
            row, value = rows[entry], lower[entry]
            for k in range(work.shape[1]):
                work[j, k] -= value * work[row, k]


@kernel
def _transpose(upper: Array, lower: Array) -> None:
    """Copy one triangle, in strips that stay in the cache."""
    for first in range(0, len(upper), 32):
        for i in range(first, len(upper)):
            for j in range(first, min(first + 32, i + 1)):
                lower[i, j] = upper[j, i]


@summing_kernel
def _takahashi(
    ends: Index, rows: Index, lower: Array, pivots: Array, tail: Array, below: Array, diagonal: Array
) -> None:
    """The inverse Z at L's entries, from the last column back (Takahashi, Fagan and Chen 1973).

    If column j has the entries l in the rows R, then Z[R, j] = −Z[R, R]·l and Z[j, j] = 1/d − l'·Z[R, j].
    """
    count = len(pivots)
    column, product = np.zeros(count + len(tail)), np.zeros(count + len(tail))
    for j in range(count - 1, -1, -1):
        first = ends[j]
        for entry in range(ends[j], ends[j + 1]):
            column[rows[entry]], product[rows[entry]] = lower[entry], 0.0
        for entry in range(ends[j], ends[j + 1]):
            row, value = rows[entry], lower[entry]
            if row < count:
                first, total = np.uint32(entry + 1), diagonal[row] * value
                for other in range(ends[row], ends[row + 1]):
                    total += below[other] * column[rows[other]]
                    product[rows[other]] += below[other] * value
            else:
                inverse = tail[row - count]
                total = inverse[row - count] * value
                for other in range(first, entry):
                    known = inverse[np.uint32(rows[other] - count)]
                    total += known * lower[other]
                    product[rows[other]] += known * value
            product[row] += total
        diagonal[j] = 1 / pivots[j]
        for entry in range(ends[j], ends[j + 1]):
            below[entry], column[rows[entry]] = -product[rows[entry]], 0.0
            diagonal[j] -= lower[entry] * below[entry]


@kernel
def _entries(
    ends: Index, rows: Index, lower: Array, pivots: Array, tail: Array, below: Array, diagonal: Array,
    firsts: Index, seconds: Index, out: Array,
) -> None:  # fmt: skip
    """An entry that is not selected is (L⁻¹eₐ)'·D⁻¹·(L⁻¹e_b), with the tail's inverse as the end of D⁻¹."""
    count = len(pivots)
    left, right = np.zeros(count + len(tail)), np.zeros(count + len(tail))
    left_places, right_places = np.empty(len(left), np.int64), np.empty(len(left), np.int64)
    for i in range(len(out)):
        a, b = np.int64(min(firsts[i], seconds[i])), np.int64(max(firsts[i], seconds[i]))
        if a >= count:
            out[i] = tail[b - count, a - count]
            continue
        if a == b:
            out[i] = diagonal[a]
            continue
        low, high = np.int64(ends[a]), np.int64(ends[a + 1])
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if rows[middle] < b else (low, middle)
        if low < ends[a + 1] and rows[low] == b:
            out[i] = below[low]
            continue
        these = left_places[: _unit_solve(ends, rows, lower, a, left, left_places)]
        those = right_places[: _unit_solve(ends, rows, lower, b, right, right_places)]
        total = 0.0
        for j in these:
            if j < count:
                total += left[j] * right[j] / pivots[j]
            else:
                for k in those:
                    if k >= count:
                        total += left[j] * right[k] * tail[max(j, k) - count, min(j, k) - count]
            left[j] = 0.0
        for k in those:
            right[k] = 0.0
        out[i] = total


@kernel
def _unit_solve(ends: Index, rows: Index, lower: Array, j: int, out: Array, places: Index) -> int:
    """out = L⁻¹eⱼ, and the number of its `places`: a path up the elimination tree, then some of the tail."""
    out[j], places[0], length = 1.0, j, 1
    while j < len(ends) - 1 and ends[j] < ends[j + 1]:
        last = j
        for entry in range(ends[j], ends[j + 1]):
            out[rows[entry]] -= lower[entry] * out[j]
        j = np.int64(rows[ends[j]])  # type: ignore[assignment]
        for entry in range(ends[last], ends[last] + np.uint32(1) if j < len(ends) - 1 else ends[last + 1]):
            places[length] = rows[entry]
            length += 1
    return length
