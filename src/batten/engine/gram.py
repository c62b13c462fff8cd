"""X'WX, the weighted cross-products of the model matrix."""

from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index


class Gram(NamedTuple):
    """X'WX. No row is in two groups, so the groups' columns, which come last, are block-diagonal."""

    dense: Array
    coupling: Array | None = None
    """The groups' rows of the other columns."""
    groups: Array | None = None
    """A q × q block for each group."""

    def dot(self, right: Array) -> Array:
        if self.coupling is None or self.groups is None:
            return self.dense.dot(right)
        head, tail = right[: len(self.dense)], right[len(self.dense) :]
        return np.concatenate(
            [self.dense @ head + self.coupling.T @ tail, self.coupling @ head + by_group(self.groups, tail)]
        )

    def diagonal(self) -> Array:
        if self.groups is None:
            return self.dense.diagonal()
        return np.concatenate([self.dense.diagonal(), np.einsum("gii->gi", self.groups).ravel()])

    def block(self, columns: Index) -> Array:
        """X'WX for one term, which lies wholly inside the group block or wholly outside it."""
        if self.groups is None or columns[0] < len(self.dense):
            return self.dense[np.ix_(columns, columns)]
        group, member = np.divmod(columns - len(self.dense), self.groups.shape[1])
        return self.groups[group[:, None], member[:, None], member] * (group[:, None] == group)

    def ridged(self, ridge: float) -> "Gram":
        """X'WX + ridge·I."""
        groups = None if self.groups is None else self.groups + ridge * np.eye(self.groups.shape[1])
        return self._replace(dense=self.dense + ridge * np.eye(len(self.dense)), groups=groups)


def by_group(blocks: Array, right: Array) -> Array:
    """The product of a block-diagonal matrix, given as its blocks, with a vector or a matrix."""
    count, width, _ = blocks.shape
    stacked = right.reshape(count, width, right.size // (count * width))
    return (blocks * stacked if width == 1 else blocks @ stacked).reshape(right.shape)
