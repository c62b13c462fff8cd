"""Least squares on rows of four adjacent values, by Gentleman's (1973) rotations without square roots.

A factor is a table with a line (d, u₁, u₂, u₃, θ) for each row of the unit triangle U, so that the sum of
squares is Σ d (θ − U·coef)² plus a remainder. Rotations do not square the condition number, which for a
spline penalty on the knots of a skewed x is far beyond what normal equations can bear.
"""

from batten.arrays import Array, Index
from batten.jit import kernel


@kernel
def absorb(starts: Index, values: Array, y: Array, weights: Array, factor: Array) -> float:
    """Rotate each row into the four lines of `factor` from its start, and return the remainder.

    Rows must come in order of their starts, unless different starts share no line.
    """
    remainder = 0.0
    for i in range(len(y)):
        a, b, c, e = values[i, 0], values[i, 1], values[i, 2], values[i, 3]
        target, weight = y[i], weights[i]
        for line in range(starts[i], starts[i] + 4):
            pull = weight * a
            total = factor[line, 0] + pull * a
            if total > 1e-290:
                inverse = 1.0 / total
                keep, take = factor[line, 0] * inverse, pull * inverse
                u1, u2, u3, theta = factor[line, 1], factor[line, 2], factor[line, 3], factor[line, 4]
                factor[line, 0] = total
                factor[line, 1] = keep * u1 + take * b
                factor[line, 2] = keep * u2 + take * c
                factor[line, 3] = keep * u3 + take * e
                factor[line, 4] = keep * theta + take * target
                b, c, e, target = b - a * u1, c - a * u2, e - a * u3, target - a * theta
                weight *= keep
            a, b, c, e = b, c, e, 0.0
        remainder += weight * target * target
    return remainder


@kernel
def back_substitute(factor: Array, right: Array) -> None:
    """Overwrite the matrix `right` with U⁻¹ right."""
    size = len(right)
    for i in range(size - 2, -1, -1):
        row = right[i]
        for step in range(1, min(4, size - i)):
            u, below = factor[i, step], right[i + step]
            for j in range(len(row)):
                row[j] -= u * below[j]
