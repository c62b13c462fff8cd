"""A few eigenvectors of a large symmetric matrix A, by Lanczos's method with full reorthogonalisation.

The source is Golub and Van Loan (2013, §10.3). An `Extension` fills rows `done` to `goal` of an orthonormal
`basis` of the Krylov space, and of its `images` under A. The first rows of `basis` come with a start.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.engine.simd import load, muladd, splat, total
from batten.jit import kernel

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
        values, vectors = greatest_eigenpairs(basis[:done] @ images[:done].T, count)
        found = basis[:done].T @ vectors
        errors = np.abs(images[:done].T @ vectors - found * values).max(axis=0)
        magnitudes = np.abs(values)
        if (errors <= TOLERANCE * magnitudes + 1e-15 * magnitudes.max()).all():
            return values, found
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


@kernel
def extend_line(
    x: Array, scales: Array, moments: Array, basis: Array, images: Array, done: int, goal: int
) -> None:
    """The extension for Aᵢⱼ = scalesᵢ·|xᵢ − xⱼ|ᵖ·scalesⱼ with sorted x. `moments` is scratch of p + 1 values.

    A product takes linear time. The sums Σⱼ vⱼ|xᵢ − xⱼ|ʳ, r = 0…p, over the points on one side of xᵢ move to
    the next point by Taylor's shift.
    """
    size, power = len(x), len(moments) - 1
    for row in range(done, goal):
        vector, image = basis[row], images[row]
        for i in range(size):
            if row:
                vector[i] = images[row - 1, i]
            image[i] = 0.0
        for step in range(2 * row):
            other = basis[step % row]
            lanes: Any = splat(0.0)  # type: ignore[call-arg]
            for i in range(0, size - 3, 4):
                lanes = muladd(load(other, i), load(vector, i), lanes)
            dot = total(lanes)
            for i in range(size - size % 4, size):
                dot += other[i] * vector[i]
            for i in range(size):
                vector[i] -= dot * other[i]
        square = 0.0
        for i in range(size):
            square += vector[i] * vector[i]
        for i in range(size):
            vector[i] *= square**-0.5
        for direction in range(-1, 2, 2):
            for r in range(power + 1):
                moments[r] = 0.0
            i = 0 if direction > 0 else size - 1
            for _ in range(size - 1):
                moments[0] += scales[i] * vector[i]
                gap = abs(x[i + direction] - x[i])
                for least in range(power):
                    for r in range(power, least, -1):
                        moments[np.uint32(r)] += gap * moments[np.uint32(r - 1)]
                i += direction
                image[i] += scales[i] * moments[power]


@lru_cache(maxsize=16)
def _start(width: int, size: int) -> Array:
    """Fixed rows with no symmetry, which could hide an eigenvector."""
    return np.sin(np.arange(1.0, width * size + 1) ** 2).reshape(width, size)
