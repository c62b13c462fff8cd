"""Smooths of matrices, by mgcv's summation convention: row i has Σⱼ byᵢⱼ·f(xᵢⱼ) (Wood 2017, §7.4).

The basis of f is that of an ordinary smooth of all the cells. Only the rows differ: each is a sum of local
rows, and so is dense.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array, Index
from batten.data import ROW, Columns, Factor, Source, add
from batten.engine.blocks import Block, cross, dense_block
from batten.engine.simd import load, muladd, splat, store
from batten.errors import BattenError, listing
from batten.jit import kernel
from batten.smooths.basis import Basis
from batten.smooths.draft import Draft
from batten.smooths.local import Local, Product, Scaled, numbers
from batten.smooths.spec import SmoothSpec

SLAB_CELLS = 16384
"""So many cells are evaluated at once: few enough to stay in a core's cache, however wide the matrices."""
CANCELLED = 1e-13
"""A function whose sums have less than this share of the greatest column's squares is only rounding."""


def row_sums_label(label: str) -> str:
    """Where the survey has the row sums of a matrix `by`. If they are constant, the smooth is centred."""
    return f"rowSums({label})"


def check_matrices(spec: SmoothSpec) -> None:
    """Refuse a term whose matrices cannot be summed together."""
    if len(set(spec.matrices.values())) > 1:
        widths = ", ".join(f"`{label}` has {width}" for label, width in spec.matrices.items())
        raise BattenError(f"{spec.text} needs matrices with the same number of columns, and {widths}.")
    if not (spec.form.product or spec.is_numeric):
        raise BattenError(
            f"{spec.text} cannot sum over the matrix {listing(spec.matrices)}, as its basis has groups. "
            "For a curve in each group, use `by`."
        )
    for labels in spec.point_sets:
        if 0 < len(spec.matrices.keys() & labels) < len(labels):
            raise BattenError(
                f"{spec.text} needs all of {listing(labels)} to be matrices, or none. Use te()."
            )


def _slabs(variables: Columns, labels: tuple[str, ...], width: int) -> Iterator[tuple[slice, Columns]]:
    """Runs of rows, with a row for each of their cells. A vector has its value in every cell of a row."""
    count, step = len(variables[labels[0]]), max(SLAB_CELLS // width, 1)
    for first in range(0, max(count, 1), step):
        rows = slice(first, min(first + step, count))
        owners = np.arange(rows.start, rows.stop).repeat(width)
        cells: dict[str, Any] = {ROW: owners}
        for label in labels:
            column = variables[label]
            vector = isinstance(column, Factor) or column.ndim == 1
            cells[label] = column[owners] if vector else np.ravel(numbers(variables, label)[rows])
        yield rows, cells


@dataclass(frozen=True)
class Summed:
    """The sum of `inner`'s rows over the cells of its `variables`. If none is a matrix, f itself."""

    inner: Local
    variables: tuple[str, ...]

    @property
    def size(self) -> int:
        return self.inner.size

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        columns = [variables[label] for label in self.variables]
        widths = {each.shape[1] for each in columns if not isinstance(each, Factor) and each.ndim > 1}
        if len(widths) > 1:
            raise BattenError(f"{listing(self.variables)} must have the same number of columns.")
        width, out = max(widths, default=1), np.zeros((len(columns[0]), self.size))
        for rows, cells in _slabs(variables, self.variables, width):
            a, b = _factors(self.inner, cells, derivative)
            _add_products(a.starts, a.offsets, a.values, b.starts, b.offsets, b.values, b.size, out[rows])
        return dense_block(out)


def _factors(local: Local, cells: Columns, derivative: int) -> tuple[Block, Block]:
    """Two blocks whose row-wise Kronecker product is the local rows, which then need never be formed."""
    if isinstance(local, Scaled):
        a, b = _factors(local.inner, cells, derivative)
        return a.scaled(numbers(cells, local.by)), b
    if isinstance(local, Product) and len(local.factors) > 1:
        return Product(local.factors[:-1]).rows(cells, derivative), local.factors[-1].rows(cells, derivative)
    return dense_block(np.ones((len(cells[ROW]), 1))), local.rows(cells, derivative)


@kernel
def _add_products(
    starts_a: Index,
    offsets_a: Index,
    values_a: Array,
    starts_b: Index,
    offsets_b: Index,
    values_b: Array,
    size_b: int,
    out: Array,
) -> None:
    """Add aᵢ ⊗ bᵢ to the row of `out` that cell i belongs to. Each row has as many cells, side by side."""
    width_a, width_b = values_a.shape[1], values_b.shape[1]
    adjacent_four = width_b == offsets_b[width_b - 1] + 1 == 4
    width = len(starts_a) // max(len(out), 1)
    # Rows are taken in turn for each cell, so that no sum waits for the one before it to be stored.
    for first in range(0, len(out), 8):
        for cell in range(width):
            for row in range(first, min(first + 8, len(out))):
                i = row * width + cell
                for j in range(width_a):
                    at = row * out.shape[1] + (starts_a[i] + offsets_a[j]) * size_b + starts_b[i]
                    if adjacent_four:
                        store(out, at, muladd(splat(values_a[i, j]), load(values_b, 4 * i), load(out, at)))
                    else:
                        for k in range(width_b):
                            out[row, at - row * out.shape[1] + offsets_b[k]] += (
                                values_a[i, j] * values_b[i, k]
                            )


@dataclass(frozen=True)
class OverCells:
    """A draft whose sums are over every cell of the term's matrices."""

    draft: Draft
    spec: SmoothSpec

    def sums(self, variables: Columns, counts: Array) -> Any:
        total, width = None, max(self.spec.matrices.values())
        for rows, cells in _slabs(variables, self.spec.labels, width):
            total = add(total, self.draft.sums(cells, counts[rows].repeat(width)))
        return total

    def finish(self, sums: Any) -> Basis:
        return self.draft.finish(sums)


def summed(basis: Basis, labels: tuple[str, ...], rows: Source[tuple[Columns, Array | None]]) -> Basis:
    """The basis summed over each row's cells, less the unpenalised functions that the sum cancels.

    If every row of L is the same, any function of L alone adds the same to each row, and so te(X, L) cannot
    tell such functions apart. Their columns are zero but for rounding, which no later test could recognise.
    """
    local = Summed(basis.local, labels)
    basis, free = replace(basis, local=local), basis.unpenalised
    if not free.any():
        return basis
    gram, transform = rows.sum(partial(_gram, local)), basis.matrix
    greatest = np.einsum("ij,ij->j", np.abs(gram) @ np.abs(transform), np.abs(transform)).max()
    squares, directions = np.linalg.eigh(transform[:, free].T @ gram @ transform[:, free])
    if (seen := squares > CANCELLED * greatest).all():
        return basis
    change, kept = np.eye(basis.size), ~free
    change[np.ix_(free, free)], kept[free] = directions, seen
    return basis.changed(change[:, kept], basis.diagonals[:, kept])


def _gram(local: Summed, chunk: tuple[Columns, Array | None]) -> Array:
    block = local.rows(chunk[0])
    return cross(block, block, np.ones(len(block)))
