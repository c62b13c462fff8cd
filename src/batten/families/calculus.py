"""Derivatives of compositions, and numerical ones for functions that a user supplies."""

from collections.abc import Callable

import numpy as np

from batten.arrays import Array


def log_derivatives(value: Array, slopes: tuple[Array, ...]) -> tuple[Array, ...]:
    """The derivatives of log|f|, from f and its first two or three derivatives."""
    first = slopes[0] / value
    second = slopes[1] / value - first * first
    if len(slopes) == 2:
        return first, second
    return first, second, slopes[2] / value - first * (3 * second + first * first)


def differences(
    function: Callable[[Array], Array], x: Array, domain: tuple[float, float], size: Array
) -> tuple[Array, Array, Array]:
    """The first three derivatives by five-point central differences (Abramowitz and Stegun, 25.3).

    The step is a fraction of `size` or of the distance to the edge of `domain`, whichever is less.
    """
    step = 1e-3 * np.minimum(size, np.minimum(x - domain[0], domain[1] - x))
    far_left, left, middle, right, far_right = (function(x + k * step) for k in range(-2, 3))
    near, far = right - left, far_right - far_left
    return (
        (8 * near - far) / (12 * step),
        (16 * (left + right - 2 * middle) - (far_left + far_right - 2 * middle)) / (12 * step * step),
        (far - 2 * near) / (2 * step * step * step),
    )
