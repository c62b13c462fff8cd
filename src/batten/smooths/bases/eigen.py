"""A few eigenvectors of a large symmetric matrix."""

import math
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array

TOLERANCE = 1e-7


def leading_eigenpairs(matrix: Array, count: int, width: int) -> tuple[Array, Array]:
    """The `count` eigenvalues of greatest magnitude, in ascending order, and their vectors as columns.

    Block Lanczos with full reorthogonalisation (Golub and Van Loan 2013, §10.3.6). `width` is the block's
    size, and must be no less than the multiplicity of an eigenvalue.
    """
    size = len(matrix)
    goal = count + count // 2 + 6 * width
    basis, images = np.empty((2, size, size))
    block, done = _start(width, size), 0
    while 2 * goal <= size:
        while done < goal:
            basis[done : done + width] = block = _orthonormal(block, basis[:done])
            images[done : done + width] = block = block @ matrix
            done += width
        values, vectors = _greatest(basis[:done] @ images[:done].T, count)
        found = vectors.T @ basis[:done]
        errors = np.abs(vectors.T @ images[:done] - values[:, None] * found).max(axis=1)
        if (errors <= TOLERANCE * np.abs(values) + 1e-15 * np.abs(values).max()).all():
            return values, found.T
        goal = done + max(done // 4, width)
    return _greatest(matrix, count)


def _greatest(matrix: Array, count: int) -> tuple[Array, Array]:
    values, vectors, _ = lapack.dsyevd(matrix)
    chosen = np.sort(np.abs(values).argsort()[-count:])
    return values[chosen], vectors[:, chosen]


def _orthonormal(block: Array, basis: Array) -> Array:
    """Orthonormal rows for what `block` adds to `basis`. Twice is enough (Parlett 1980, §6.9)."""
    for _ in range(2):
        block = block - (block @ basis.T) @ basis
        if len(block) > 1:
            block = np.linalg.qr(block.T)[0].T
    return block if len(block) > 1 else block / math.sqrt(np.vdot(block, block))


@lru_cache(maxsize=16)
def _start(width: int, size: int) -> Array:
    """Fixed rows with no symmetry, which could hide an eigenvector."""
    return np.sin(np.arange(1.0, width * size + 1) ** 2).reshape(width, size)
