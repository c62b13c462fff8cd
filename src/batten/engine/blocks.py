"""The local form of a term's columns: a few values in each row, at a place that the row gives."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from batten.arrays import Array, Index
from batten.engine import kernels

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_TILED_COLUMNS = 120
"""Up to this width our own kernel, which does only one triangle, beats BLAS."""


@dataclass(frozen=True, slots=True)
class Block:
    """An n × size matrix whose row i has `values[i, j]` in column `starts[i] + offsets[j]`.

    `starts` and `offsets` are int32, the offsets rise from 0, and `values` is C-contiguous float64.
    The kernels do not check bounds, so every such column must be below `size`.
    """

    starts: Index
    offsets: Index
    values: Array
    size: int

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def is_dense(self) -> bool:
        return len(self.offsets) == self.size

    @property
    def packed(self) -> int:
        """How many leading values of a row lie in runs of four adjacent columns."""
        return _packed(self.offsets.tobytes())

    def take(self, rows: Index) -> "Block":
        return Block(self.starts[rows], self.offsets, self.values[rows], self.size)

    def sparse(self) -> "csr_array":
        """A copy as one of SciPy's matrices."""
        from scipy.sparse import csr_array

        columns = (self.starts[:, None] + self.offsets).ravel()
        ends = np.arange(len(self) + 1) * len(self.offsets)
        return csr_array((self.values.flatten(), columns, ends), shape=(len(self), self.size))

    def scaled(self, by: Array) -> "Block":
        """diag(by)·B."""
        return Block(self.starts, self.offsets, np.einsum("ij,i->ij", self.values, by), self.size)

    def matvec(self, coef: Array, out: Array | None = None) -> Array:
        """B·coef, added to `out` if that is given."""
        if out is None:
            out = np.zeros(len(self.starts))
        if self.is_dense and self.size > 1:
            out += self.values @ coef
        else:
            kernels.matvec(self.starts, self.offsets, self.values, self.packed, _plain(coef), out)
        return out

    def transpose_matvec(self, r: Array) -> Array:
        """B'r."""
        if self.is_dense:
            return r @ self.values
        cells, out = self.cells(1), np.zeros((1, self.size))
        kernels.transpose_matvec(self.starts, self.values, _plain(r), cells)
        kernels.fold(cells, adjacent(1), 0, self.offsets, out)
        return out[0]

    def cells(self, rows: int) -> Array:
        """Zeroed room for sums kept apart by start: stores that partly overlap would stall the processor."""
        return np.zeros((self.size - int(self.offsets[-1]), rows, len(self.offsets)))

    def times(self, matrix: Array | None, out: Array | None = None, first: int = 0) -> Array:
        """B·matrix as a dense array (B itself for None), put into a zeroed `out` from column `first`."""
        columns = self.size if matrix is None else matrix.shape[1]
        if out is None:
            out = np.zeros((len(self.starts), columns))
        if self.is_dense:
            out[:, first : first + columns] = self.values if matrix is None else self.values @ matrix
        elif matrix is None:
            out[np.arange(len(out))[:, None], first + self.starts[:, None] + self.offsets] = self.values
        else:
            kernels.matmul(self.starts, self.offsets, self.values, _plain(matrix), first, out)
        return out

    def quadratic(self, other: "Block", matrix: Array, out: Array | None = None) -> Array:
        """diag(B·matrix·other'), added to `out` if that is given."""
        if out is None:
            out = np.zeros(len(self.starts))
        if self.size == other.size == 1:
            out += matrix[0, 0] * self.values[:, 0] * other.values[:, 0]
        elif self.is_dense and other.is_dense:
            out += np.einsum("ij,ij->i", np.dot(self.values, matrix), other.values)
        elif self.size == 1:
            out += self.values[:, 0] * other.matvec(matrix[0])
        elif self.packed > other.packed or other.size == 1:
            other.quadratic(self, matrix.T, out)
        else:
            kernels.bilinear(*_arrays(self), *_arrays(other), other.packed, _plain(matrix), out)
        return out


def cross(a: Block, b: Block, weights: Array) -> Array:
    """A'·diag(weights)·B. The weights may be negative."""
    width = len(b.offsets)
    if len(a.offsets) > width:
        return cross(b, a, weights).T
    if a.size == 1:
        return b.transpose_matvec(a.values[:, 0] * weights)[None, :]
    out, weights, own = np.zeros((a.size, b.size)), _plain(weights), a is b
    if own and a.is_dense and 4 <= width <= MOST_TILED_COLUMNS:
        kernels.dense_cross(a.values, weights, out)
        return out
    if a.is_dense and b.is_dense:
        return np.einsum("ij,i->ij", a.values, weights).T.dot(b.values)
    if b.is_dense and len(a.offsets) == 1 and width > 4:
        kernels.group_sums(a.starts, a.values, b.values, weights, np.zeros((a.size, width + -width % 4)), out)
        return out
    if b.is_dense or width == 1 or not (own or a.size * b.size * width <= 2 * len(a)):
        kernels.cross(*_arrays(a), *_arrays(b), b.packed, weights, b.size, 1, out.ravel())
        return out
    # With itself, a block's two starts are the same, and the cells need only one of them.
    left = dense_block(a.values) if own else a
    cells, side_by_side = b.cells(left.size), (b.starts, adjacent(width), b.values, width - width % 4)
    kernels.cross(*_arrays(left), *side_by_side, weights, width, left.size * width, cells.ravel())
    kernels.fold(cells, a.offsets if own else adjacent(a.size), int(own), b.offsets, out)
    return out


def dense_block(matrix: Array) -> Block:
    """Any matrix, as a block."""
    rows, size = matrix.shape
    return Block(np.zeros(rows, np.int32), adjacent(size), _plain(matrix), size)


def indicator_block(codes: Index, size: int) -> Block:
    """A one in column `codes[i]` of row i. A negative code gives a row of zeros."""
    values = (codes >= 0).astype(np.float64)[:, None]
    return Block(np.maximum(codes, 0, dtype=np.int32), adjacent(1), values, size)


def kronecker(a: Block, b: Block) -> Block:
    """The row-wise Kronecker product, in which b's columns vary fastest."""
    offsets = (a.offsets[:, None] * np.int32(b.size) + b.offsets).ravel()
    values = np.einsum("ij,ik->ijk", a.values, b.values, order="C").reshape(len(a), len(offsets))
    return Block(a.starts * np.int32(b.size) + b.starts, offsets, values, a.size * b.size)


@lru_cache(maxsize=256)
def adjacent(width: int) -> Index:
    """The offsets of `width` adjacent columns."""
    return np.arange(width, dtype=np.int32)


@lru_cache(maxsize=256)
def _packed(offsets: bytes) -> int:
    columns = np.frombuffer(offsets, np.int32)
    count = 0
    while count + 4 <= len(columns) and columns[count + 3] == columns[count] + 3:
        count += 4
    return count


def _arrays(block: Block) -> tuple[Index, Index, Array]:
    return block.starts, block.offsets, block.values


def _plain(array: Array) -> Array:
    """`array` in the one layout that the kernels are compiled for."""
    flags = array.flags
    if flags.c_contiguous and flags.writeable and array.dtype == np.float64:
        return array
    return np.array(array, np.float64, order="C")
