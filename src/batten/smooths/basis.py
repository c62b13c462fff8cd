"""A basis with diagonal penalties, and the changes of basis that keep them diagonal."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, Mask
from batten.smooths.local import Local, Projected

# A penalised direction never gets an exact zero, which would mark it as unpenalised.
LEAST_PENALTY = 1e-30


@dataclass(frozen=True)
class Basis:
    """The columns `local.rows()`·`transform` (None is the identity), with the penalties diag(`diagonals[j]`).

    The basis's textbook coefficients, on which tensor products, shrinkage and ML depend, are an orthogonal
    `rotation` of these. Penalty j in the units of the data is `scales[j]` times its diagonal.
    """

    local: Local
    transform: Array | None
    diagonals: Array
    scales: tuple[float, ...]
    constant: int | None = None  # The constant column of a thin plate basis, which the polynomials follow.
    suffixes: tuple[str, ...] = ()  # The penalties' names, if they are not numbered.
    rotation: Array | None = None  # None once it is no longer needed.

    @property
    def size(self) -> int:
        return self.diagonals.shape[1]

    @property
    def matrix(self) -> Array:
        return np.eye(self.size) if self.transform is None else self.transform

    @property
    def unpenalised(self) -> Mask:
        return self.diagonals.sum(axis=0) == 0

    def projected(self) -> "Basis":
        """The same columns as a dense block."""
        if self.transform is None:
            return self
        return replace(self, local=Projected(self.local, self.transform), transform=None)

    def columns(self, kept: Mask, transform: Array | None = None) -> "Basis":
        """Some of the columns, of a new `transform` if that is given."""
        matrix = (self.matrix if transform is None else transform).compress(kept, axis=1)
        return Basis(
            self.local, matrix, self.diagonals.compress(kept, axis=1), self.scales, None, self.suffixes
        )

    def split_null_space(self) -> "Basis":
        """With the null space turned so that only its first function has a first textbook coefficient.

        These are the eigenvectors that LAPACK finds for the penalty's repeated eigenvalue of zero.
        """
        free = self.unpenalised
        if self.rotation is None or not (firsts := self.rotation[0, free]).any():
            return self
        transform = self.matrix.copy()
        transform[:, free] = transform[:, free] @ reflection(firsts)
        return replace(self, transform=transform, rotation=None)

    def without_penalties(self) -> "Basis":
        return replace(self, diagonals=self.diagonals[:0], scales=())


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
    return Basis(local, transform.dot(right.T), diagonals, (float(singular[0]) ** 2,), rotation=right.T)


def reparameterised(basis: Basis, change: Array) -> Basis:
    """A basis of one penalty in new coefficients, where old = change·new.

    The penalty keeps its scale, so that terms which share a smoothing parameter stay comparable.
    """
    penalised = basis.diagonals[0] > 0
    root = np.sqrt(basis.diagonals[0, penalised, None]) * change[penalised]
    new = from_root(basis.local, basis.matrix @ change, root, min(root.shape))
    return Basis(new.local, new.transform, new.diagonals * new.scales[0], basis.scales)


def reflection(vector: Array) -> Array:
    """Householder's orthogonal matrix whose first column lies along `vector`."""
    normal = vector.copy()
    length, first = math.sqrt(vector.dot(vector)), float(vector[0])
    normal[0] = first + math.copysign(length, first)
    matrix = normal[:, None] * (normal / (-length * (length + abs(first))))
    matrix.ravel()[:: len(vector) + 1] += 1.0
    return matrix


def constrained(basis: Basis, totals: Array) -> Basis:
    """A basis of one penalty restricted orthogonally to Σ f(xᵢ) = 0, where `totals` is B'1."""
    return reparameterised(basis, reflection(totals @ basis.matrix)[:, 1:])


def centred(basis: Basis, totals: Array) -> Basis:
    """The basis restricted to Σ f(xᵢ) = 0, where `totals` is B'1.

    The null space is rotated so that one column has all of its sum. Subtracting that column from the
    others centres them and changes no penalty. This leaves the penalised space of Wood (2017, §5.4.1).
    """
    transform = basis.matrix.copy()
    free = basis.unpenalised.nonzero()[0]
    if basis.constant is not None:
        pivot = basis.constant
    elif len(free):
        pivot, null = free[0], transform[:, free]
        transform[:, free] = null.dot(reflection(totals.dot(null)))
    elif len(basis.scales) == 1:
        return constrained(basis, totals)
    else:
        # A product of shrinkage margins: the column that is nearest to constant is barely penalised.
        pivot = int(np.abs(totals @ transform).argmax())
    sums = totals.dot(transform)
    transform -= transform[:, pivot, None] * (sums / sums[pivot])
    return basis.columns(np.arange(basis.size) != pivot, transform)
