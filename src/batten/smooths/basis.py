"""A basis with its penalties, and the changes of basis that keep them diagonal."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, Index, Mask
from batten.jit import kernel
from batten.smooths.local import Indicator, Local, Projected

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A penalised direction never gets an exact zero, which would mark it as unpenalised.
LEAST_PENALTY = 1e-30


@dataclass(frozen=True)
class Basis:
    """The columns `local.rows()`·`transform` (None is the identity), with the penalties diag(`diagonals[j]`).

    Penalty j in the units of the data is `scales[j]` times that.
    """

    local: Local
    transform: Array | None
    diagonals: Array
    scales: tuple[float, ...]
    textbook: Array | None = None
    """The map to the coefficients that the textbook gives the basis, such as its values at the knots.

    Tensor products, shrinkage, the REML score and the corrected AIC all depend on those. It is orthogonal
    for a basis that others are built from. None is the identity.
    """
    constant: int | None = None
    """The constant column of a thin plate basis, which the polynomials follow."""
    suffixes: tuple[str, ...] = ()
    """The penalties' names, if they are not numbered."""
    totals: Array | None = None
    """B'1 over the training rows, if the basis is still to be centred."""
    groups: Indicator | None = None
    """The groups, if each has a run of columns that no other group's rows touch."""
    roots: "tuple[csr_array, ...]" = ()
    """If the first penalties are not diagonal, each is root'·root, and `diagonals` has only its diagonal."""
    root_weights: tuple[Array, ...] = ()
    """If those penalties all have one root, what each multiplies the squares of its rows by."""
    neighbours: "csr_array | None" = field(default=None, kw_only=True)
    """For a field with one sparse penalty and no transform, the penalty's entries off its diagonal."""

    @property
    def size(self) -> int:
        return self.diagonals.shape[1]

    @property
    def matrix(self) -> Array:
        return np.eye(self.size) if self.transform is None else self.transform

    @property
    def to_textbook(self) -> Array:
        return np.eye(self.size) if self.textbook is None else self.textbook

    @property
    def unpenalised(self) -> Mask:
        return (self.diagonals[0] if len(self.diagonals) == 1 else self.diagonals.sum(axis=0)) == 0

    def projected(self) -> "Basis":
        """The same columns as a dense block."""
        if self.transform is None:
            return self
        return replace(self, local=Projected(self.local, self.transform), transform=None)

    def changed(self, change: Array, diagonals: Array | None = None) -> "Basis":
        """The basis in new coefficients, where old = change·new. By default the penalties stay."""
        transform, textbook = (
            change if each is None else each.dot(change) for each in (self.transform, self.textbook)
        )
        diagonals = self.diagonals if diagonals is None else diagonals
        basis = Basis(
            self.local, transform, diagonals, self.scales, textbook, None, self.suffixes, self.totals
        )
        if not self.roots:
            return basis
        from scipy.sparse import csr_array

        roots = tuple(csr_array(each @ change) for each in self.roots)
        return replace(basis, roots=roots, root_weights=self.root_weights)

    def split_null_space(self) -> "Basis":
        """With the null space turned so that only its first function has a first textbook coefficient.

        These are the eigenvectors that LAPACK finds for the penalty's repeated eigenvalue of zero.
        """
        free = self.unpenalised.nonzero()[0]
        if not (firsts := self.to_textbook[0, free]).any():
            return self
        change = np.eye(self.size)
        change[free[:, None], free] = reflection(firsts)
        return self.changed(change)

    def without_penalties(self) -> "Basis":
        return replace(self, diagonals=self.diagonals[:0], scales=(), roots=(), root_weights=())


def kron(*matrices: Array) -> Array:
    """The Kronecker product, in a fraction of the time that `np.kron` takes for small matrices."""
    total = matrices[0]
    for each in matrices[1:]:
        total = (total[:, None, :, None] * each[:, None, :]).reshape(len(total) * len(each), -1)
    return total


def from_root(local: Local, transform: Array, root: Array, rank: int) -> Basis:
    """The basis whose one penalty is ‖root·coef‖², rotated to the penalty's eigenvectors.

    The SVD of the root keeps small eigenvalues that the penalty itself would lose to rounding.
    """
    _, singular, right, _ = lapack.dgesdd(root, full_matrices=len(root) < root.shape[1])
    diagonals = np.zeros((1, len(right)))
    diagonals[0, :rank] = (singular[:rank] / singular[0]) ** 2 + LEAST_PENALTY
    return Basis(local, transform.dot(right.T), diagonals, (float(singular[0]) ** 2,), right.T)


def reparameterised(basis: Basis, change: Array) -> Basis:
    """A basis of one penalty in new coefficients, where old = change·new.

    Those become its textbook coefficients. The penalty keeps its scale, so that terms which share a
    smoothing parameter stay comparable.
    """
    penalised = basis.diagonals[0] > 0
    root = np.sqrt(basis.diagonals[0, penalised, None]) * change[penalised]
    new = from_root(basis.local, basis.matrix @ change, root, min(root.shape))
    return Basis(new.local, new.transform, new.diagonals * new.scales[0], basis.scales, new.textbook)


def reflection(vector: Array) -> Array:
    """Householder's orthogonal matrix whose first column lies along `vector`."""
    matrix = np.zeros((len(vector), len(vector)))
    _reflect(np.array(vector, np.float64), np.arange(len(vector)), matrix)
    return matrix


@kernel
def _reflect(vector: Array, places: Index, matrix: Array) -> None:
    """Put the `reflection` of `vector[places]` into those rows and columns of `matrix`."""
    length, first = 0.0, vector[places[0]]
    for i in places:
        length += vector[i] * vector[i]
    length = math.sqrt(length)
    shift, size = math.copysign(length, first), length * (length + abs(first))
    for i in places:
        for j in places:
            left, right = vector[i] + shift * (i == places[0]), vector[j] + shift * (j == places[0])
            matrix[i, j] = (i == j) - left * (right / size)


def shrunk(basis: Basis, shares: tuple[float, ...]) -> Basis:
    """Give the null functions `shares` of the least positive eigenvalue (Marra and Wood 2011, §2.2)."""
    free, diagonals = basis.unpenalised, basis.diagonals.copy()
    diagonals[0, free] = np.multiply(shares, diagonals[0, ~free].min())
    return replace(basis.split_null_space(), diagonals=diagonals, constant=None)


def constrained(basis: Basis, totals: Array) -> Basis:
    """A basis of one penalty restricted to Σ f(xᵢ) = 0, where `totals` is B'1.

    Householder's reflection of the textbook's coefficients absorbs the constraint (Wood 2017, §1.8.1).
    """
    textbook = basis.to_textbook
    return reparameterised(basis, textbook.T @ reflection(textbook @ (totals @ basis.matrix))[:, 1:])


def centred(basis: Basis) -> Basis:
    """The basis restricted to Σ f(xᵢ) = 0.

    The null space is rotated so that one column has all of its sum. Subtracting that column from the
    others centres them and changes no penalty. This leaves the penalised space of Wood (2017, §5.4.1).
    """
    assert basis.totals is not None
    sums, free = basis.totals.dot(basis.matrix), basis.unpenalised.nonzero()[0]
    if basis.constant is not None:
        pivot, free = basis.constant, free[:0]
    elif len(free):
        pivot = free[0]
    elif len(basis.scales) == 1:
        return constrained(basis, basis.totals)
    else:
        # A product of shrinkage margins has no null space. Its column that is nearest to constant serves.
        pivot = np.abs(sums).argmax()
    size, kept = len(sums), _all_but(len(sums), int(pivot))
    change = np.zeros((size, size))
    _centre(sums, free, int(pivot), change)
    change = change.take(kept, 1)
    if basis.constant is not None or len(free):
        return basis.changed(change, basis.diagonals.take(kept, 1))
    from scipy.sparse import csr_array

    # Each column then takes on some of that one's penalty, so the penalties are no longer diagonal.
    roots, diagonals = (csr_array(change),) * len(basis.scales), basis.diagonals @ change**2
    return replace(basis.changed(change, diagonals), roots=roots, root_weights=tuple(basis.diagonals))


@lru_cache(maxsize=64)
def _all_but(count: int, position: int) -> Index:
    return np.delete(np.arange(count), position)


@kernel
def _centre(sums: Array, free: Index, pivot: int, change: Array) -> None:
    """Rotate the `free` columns, and take from each column but the pivot the multiple that has its sum."""
    size, whole = len(sums), 0.0
    for i in range(size):
        change[i, i] = 1.0
    if len(free):
        _reflect(sums, free, change)
    for i in range(size):
        whole += sums[i] * change[i, pivot]
    for j in range(size):
        share = 0.0
        for i in range(size if j != pivot else 0):
            share += sums[i] * change[i, j]
        for i in range(size):
            change[i, j] -= change[i, pivot] * (share / whole)
