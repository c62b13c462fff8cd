"""A few eigenvectors of a large symmetric matrix A, by Lanczos's method with full reorthogonalisation.

The source is Golub and Van Loan (2013, §10.3). An `Extension` fills rows `done` to `goal` of an orthonormal
`basis` of the Krylov space, and of its `images` under A. The first rows of `basis` come with a start.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.jit import summing_kernel

Extension = Callable[[Array, Array, int, int], None]
TOLERANCE = 1e-7
# More than the multiplicity of an eigenvalue on a symmetric grid, which a single vector could miss.
BLOCK = 8


def leading_eigenpairs(extend: Extension, size: int, count: int, width: int) -> tuple[Array, Array] | None:
    """What `greatest_eigenpairs` gives, or None if that is the cheaper way. `width` is the block's size."""
    goal = width * ((count + count // 2) // width + 6)
    basis, images = np.empty((2, size // 2 + width, size))
    basis[:width], done = _start(width, size), 0
    while 2 * goal <= size:
        extend(basis, images, done, goal)
        done = goal
        projected = images[:done].dot(basis[:done].T)
        values, vectors = greatest_eigenpairs(projected.T, count)
        # Only the last block's images reach outside the space, so only they leave a residual.
        outside = images[done - width : done] - projected[-width:].dot(basis[:done])
        errors, magnitudes = np.abs(vectors[-width:]).T.dot(np.abs(outside).max(axis=1)), np.abs(values)
        if (errors <= TOLERANCE * magnitudes + 1e-15 * magnitudes.max()).all():
            return values, basis[:done].T.dot(vectors)
        goal += width * (done // (4 * width) + 1)
    return None


def greatest_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The `count` eigenvalues of greatest magnitude, in ascending order, and their vectors as columns."""
    values, vectors, _ = lapack.dsyevd(matrix)
    chosen = np.sort(np.abs(values).argsort()[-count:])
    return values[chosen], vectors[:, chosen]


def extend_dense(matrix: Array, basis: Array, images: Array, done: int, goal: int) -> None:
    """The extension for any matrix, `BLOCK` rows at a time."""
    for start in range(done, goal, BLOCK):
        block = images[start - BLOCK : start] if start else basis[:BLOCK]
        for _ in range(2):  # Twice is enough (Parlett 1980, §6.9).
            block = np.linalg.qr((block - (block @ basis[:start].T) @ basis[:start]).T)[0].T
        basis[start : start + BLOCK], images[start : start + BLOCK] = block, block @ matrix


@summing_kernel
def extend_line(
    x: Array, scales: Array, power: int, basis: Array, images: Array, done: int, goal: int
) -> None:
    """The extension for Aᵢⱼ = scalesᵢ·|xᵢ − xⱼ|ᵖ·scalesⱼ, with sorted x and a power p of 1 or 3.

    A product takes linear time. The sums mᵣ = Σⱼ vⱼ|xᵢ − xⱼ|ʳ over the points on one side of xᵢ move to the
    next point by the binomial theorem.
    """
    size = len(x)
    for row in range(done, goal):
        vector, image = basis[row], images[row]
        for i in range(size):
            if row:
                vector[i] = images[row - 1, i]
            image[i] = 0.0
        # The last two rows hold all that is not rounding, so they go first, and then every row.
        for step in range(-2 if row > 1 else -row, row):
            other, dot = basis[step % row], 0.0
            for i in range(size):
                dot += other[i] * vector[i]
            for i in range(size):
                vector[i] -= dot * other[i]
        square = 0.0
        for i in range(size):
            square += vector[i] * vector[i]
        for i in range(size):
            vector[i] *= square**-0.5
        for direction in range(-1, 2, 2):
            m0 = m1 = m2 = m3 = 0.0
            i = 0 if direction > 0 else size - 1
            for _ in range(size - 1):
                here, there = np.uint32(i), np.uint32(i + direction)
                gap = abs(x[there] - x[here])
                m0 += scales[here] * vector[here]
                m3 += gap * (3 * m2 + gap * (3 * m1 + gap * m0))
                m2 += gap * (2 * m1 + gap * m0)
                m1 += gap * m0
                image[there] += scales[there] * (m3 if power == 3 else m1)
                i += direction


@lru_cache(maxsize=16)
def _start(width: int, size: int) -> Array:
    """Fixed rows with no symmetry, which could hide an eigenvector."""
    return np.sin(np.arange(1.0, width * size + 1) ** 2).reshape(width, size)
