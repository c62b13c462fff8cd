"""X'WX, the weighted cross-products of the model matrix."""

from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.engine.small_blocks import products


class Gram(NamedTuple):
    """X'WX. The columns of large grouping factors come last, and are not held as a dense matrix."""

    dense: Array
    coupling: Array | None = None
    """The groups' rows of the other columns."""
    groups: Any = None
    """A q × q block for each group of one factor, as no row is in two. For several factors, a CSR matrix."""

    @property
    def first(self) -> int:
        """The number of columns before the groups'."""
        return len(self.dense)

    @property
    def is_sparse(self) -> bool:
        return self.groups is not None and self.groups.ndim == 2

    def dot(self, right: Array) -> Array:
        if self.coupling is None or self.groups is None:
            return self.dense.dot(right)
        head, tail = right[: len(self.dense)], right[len(self.dense) :]
        own = self.groups @ tail if self.is_sparse else by_group(self.groups, tail)
        return np.concatenate([self.dense @ head + self.coupling.T @ tail, self.coupling @ head + own])

    def diagonal(self) -> Array:
        if self.groups is None:
            return self.dense.diagonal()
        own = self.groups.diagonal() if self.is_sparse else np.einsum("gii->gi", self.groups).ravel()
        return np.concatenate([self.dense.diagonal(), own])

    def is_dense_in(self, columns: Index) -> bool:
        """Whether one term's columns are held as a dense matrix."""
        return self.groups is None or bool(columns[0] < len(self.dense))

    def block(self, columns: Index) -> Array:
        """X'WX for one term, which lies wholly inside the group block or wholly outside it."""
        if self.is_dense_in(columns):
            return self.dense[np.ix_(columns, columns)]
        return self._among_groups(columns[:, None], columns)

    def rank(self, columns: Index, width: int, others: Index) -> int:
        """That of a term with `width` columns a group, less the dimensions that it shares with `others`."""
        assert self.coupling is not None
        members, others = columns.reshape(-1, width), others[others < len(self.dense)]
        values, vectors = np.linalg.eigh(self._among_groups(members[:, :, None], members[:, None, :]))
        kept = values > 1e-12 * values[:, -1:]
        whitener = (vectors * np.where(kept, values, np.inf)[:, None, :] ** -0.5).mT
        shared = by_group(whitener, self.coupling[np.ix_(columns - len(self.dense), others)])
        sizes = np.sqrt(self.dense.diagonal()[others])
        left = (self.dense[np.ix_(others, others)] - shared.T @ shared) / sizes / sizes[:, None]
        return int(np.count_nonzero(kept) - np.count_nonzero(np.linalg.eigvalsh(left) < 1e-9))

    def scaled(self, factor: float) -> "Gram":
        return Gram(factor * self.dense, *(None if each is None else factor * each for each in self[1:]))

    def ridged(self, ridge: float) -> "Gram":
        """X'WX + ridge·I."""
        groups = self.groups
        if self.is_sparse:
            from scipy.sparse import eye_array

            groups = groups + ridge * eye_array(groups.shape[1], format="csr")
        elif groups is not None:
            groups = groups + ridge * np.eye(groups.shape[1])
        return self._replace(dense=self.dense + ridge * np.eye(len(self.dense)), groups=groups)

    def _among_groups(self, rows: Index, columns: Index) -> Array:
        rows, columns = np.broadcast_arrays(rows - len(self.dense), columns - len(self.dense))
        if self.is_sparse:
            return self.groups[rows.ravel(), columns.ravel()].reshape(rows.shape)
        return block_entries(self.groups, rows, columns)


def block_entries(blocks: Array, rows: Index, columns: Index) -> Array:
    """Entries of a block-diagonal matrix, given as its blocks."""
    (group, row), (other, column) = (np.divmod(each, blocks.shape[1]) for each in (rows, columns))
    return blocks[group, row, column] * (group == other)


def by_group(blocks: Array, right: Array) -> Array:
    """The product of a block-diagonal matrix, given as its blocks, with a vector or a matrix."""
    count, width, _ = blocks.shape
    stacked = right.reshape(count, width, right.size // (count * width))
    return products(blocks, stacked).reshape(right.shape)
