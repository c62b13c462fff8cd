"""Distances between points, and the radial functions of them. Points are held one row a coordinate."""

import math

import numpy as np

from batten.arrays import Array
from batten.jit import kernel, summing_kernel

SLAB = 1 << 16
"""Distances computed at a time, so that they stay in the cache."""
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_TWO = math.log(2)
_ATANH_SERIES = tuple(2 / odd for odd in range(19, 0, -2))


def slabs(rows: int, width: int) -> list[slice]:
    """Runs of rows that have about `SLAB` distances each."""
    step = max(SLAB // width, 64)
    return [slice(start, start + step) for start in range(0, rows, step)]


def squared_distances(a: Array, b: Array) -> Array:
    """r² between each point of `a` and each of `b`."""
    squares = np.empty((a.shape[1], b.shape[1]))
    _fill_squares(np.array(a, order="C"), np.ascontiguousarray(b), squares)
    return squares


def radial(a: Array, b: Array, order: int) -> Array:
    """r²ᵐ⁻ᵈ between each point of `a` and each of `b`, times log r² if their dimension d is even."""
    power = 2 * order - len(a)
    squares = squared_distances(a, b)
    if power % 2:
        values = np.sqrt(squares)
    else:
        values = squares if power == 2 else squares.copy()
        _times_log(values.ravel())
    for _ in range((power - 1) // 2):
        values *= squares
    return values


def radial_factor(order: int, dimension: int) -> float:
    """The c for which f = Σ δⱼ·c·radial(x, xⱼ) has the roughness δ'(c·E)δ (Wood 2003, §2)."""
    half = dimension / 2
    common = 4**order * math.pi**half * math.factorial(order - 1)
    if dimension % 2:
        return math.gamma(half - order) / common
    return (-1) ** (order + 1 + dimension // 2) / (common * math.factorial(order - dimension // 2))


@kernel
def _fill_squares(a: Array, b: Array, squares: Array) -> None:
    for i in range(len(squares)):
        row = squares[i]
        for axis in range(len(a)):
            here, others = a[axis, i], b[axis]
            for j in range(len(row)):
                gap = here - others[j]
                row[j] = gap * gap + (row[j] if axis else 0.0)


@summing_kernel
def _times_log(values: Array) -> None:
    """Replace each x ≥ 0 by x·log x. Unlike a call to the C library's logarithm, this loop is vectorised.

    With x = m·2ᵉ and √½ ≤ m < √2, log x = e·log 2 + 2·atanh((m − 1)/(m + 1)), and ten terms of that series
    reach full precision.
    """
    for i in range(len(values)):
        bits = np.float64(values[i]).view(np.int64)
        exponent = (bits - _ROOT_HALF_BITS) >> 52
        mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
        ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
        for term in _ATANH_SERIES:
            series = series * (ratio * ratio) + term
        values[i] *= np.int32(exponent) * _LOG_TWO + ratio * series
