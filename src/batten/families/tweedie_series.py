"""The Tweedie density at its own mean, by the series of Dunn and Smyth (2005).

For 1 < p < 2, y is a sum of Poisson(λ) gamma variables of shape α = (2 − p) / (p − 1), and at mu = y,
λ = y^(2−p) / ((2 − p) scale). Then y f(y) = Σⱼ exp(tⱼ), with

    tⱼ = peak(j) − log j + peak(jα) + (1 + α) hⱼ,    hⱼ = j log(λ / j) + j − λ,

a form in which nothing large cancels. The terms make a bell about j = λ with variance λ / (1 + α).
"""

import math

import numpy as np

from batten.arrays import Array
from batten.families.elementary import peak_series
from batten.families.stirling import peak, scalar_peak
from batten.families.taylor import Number, Taylor, apply, value_of
from batten.jit import kernel

STRIDE = 0.7
"""In standard deviations. The trapezium rule's relative error on a bell is exp(−2π² / 0.7²) ≈ 3e-18."""
_TABLE_SIZE = 4096
_NEGLIGIBLE = -33.0
"""The log of a term's ratio to the largest at which the sum stops."""
_MOST_LOG_RATE = 34.0
_SADDLEPOINT_FROM = 1e4
"""Past this y^(2−p) / scale, the corrected saddlepoint approximation errs by about 1e-10 or less."""


def log_series(log_rate: Array, shape: float) -> Array:
    """F = log Σⱼ exp(tⱼ) at u = log λ and α = `shape`: the rows are F, F_u, F_α, F_uu, F_uα and F_αα."""
    out = np.empty((6, len(log_rate)))
    limit = math.log(_SADDLEPOINT_FROM * (1 + shape) / shape)
    largest = math.exp(min(log_rate.max(initial=0.0), limit))
    j = np.arange(1.0, min(largest + 10 * math.sqrt(largest) + 20, _TABLE_SIZE))
    log_j, inner = np.log(j), peak(j * shape)
    table = np.column_stack([log_j, peak(j)[0] - log_j + inner[0], j * inner[1], j * j * inner[2]])
    _sum_terms(np.minimum(log_rate, limit), shape, table, out)
    far = log_rate > limit
    if far.any():
        out[:, far] = _saddlepoint(log_rate[far], shape)
    return out


def varying_log_series(log_rate: Number, shape: Number) -> Number:
    """F for an α in each row, in Taylor arithmetic. It is NaN where λ is too large to count up to."""
    u, steep = value_of(log_rate), 1 + value_of(shape)
    valid = (u < _MOST_LOG_RATE) & (steep > 1) & (steep < np.inf)
    u, steep = np.where(valid, u, 0.0), np.where(valid, steep, 2.0)
    rate = np.exp(u)
    centre, width = np.maximum(np.rint(rate), 1), np.sqrt(rate / steep)
    stride = np.where(rate > 9 * width + 1, np.maximum(np.floor(STRIDE * width), 1), 1.0)
    below = np.minimum(np.ceil(9 * width / stride) + 1, (centre - 1) // stride)
    counts = (below + np.ceil((9 * width + 12 / steep) / stride) + 2).astype(np.intp)
    starts, rows = np.cumsum(counts) - counts, np.repeat(np.arange(len(u)), counts)
    j = centre[rows] + stride[rows] * (np.arange(len(rows)) - (starts + below)[rows])
    log_j, alpha = np.log(j), shape[rows]
    log_ratio = log_rate[rows] - log_j
    terms = apply(peak_series, j * alpha) + (1 + alpha) * (j * (log_ratio - np.expm1(log_ratio)))
    terms = terms + (peak(j)[0] - log_j)
    top = np.maximum.reduceat(value_of(terms), starts) if len(u) else u
    terms = np.exp(terms - top[rows])
    sums = terms.sums(starts) if isinstance(terms, Taylor) else np.bincount(rows, terms, len(u))
    return np.log(sums) + np.where(valid, top + np.log(stride), np.nan)


def _saddlepoint(log_rate: Array, shape: float) -> Array:
    """F ≈ log((2 − p) λ / 2π) / 2 + c / λ, where c = p (p − 3) / (24 (2 − p)) in terms of α."""
    inverse, a, b = np.exp(-log_rate), 1 / shape, 1 / (1 + shape)
    correction = -(2 + 2 * a + b) / 24 * inverse
    by_shape = (2 * a * a + b * b) / 24 * inverse
    return np.array(
        [
            0.5 * (log_rate + math.log(shape * b / (2 * math.pi))) + correction,
            0.5 - correction,
            0.5 * (a - b) + by_shape,
            correction,
            -by_shape,
            0.5 * (b * b - a * a) - (2 * a**3 + b**3) / 12 * inverse,
        ]
    )


@kernel
def _sum_terms(log_rate: Array, shape: float, table: Array, out: Array) -> None:
    """Sum outwards from the largest term. The derivatives of F are moments of those of tⱼ.

    A wide bell is summed at a stride, which bounds the number of terms whatever λ is.
    """
    steep = 1 + shape
    for i in range(len(log_rate)):
        u = log_rate[i]
        rate = math.exp(u)
        if not rate >= 0:
            for row in range(6):
                out[row, i] = math.nan
            continue
        centre = int(rate + 0.5) if rate > 1 else 1
        stride = int(STRIDE * math.sqrt(rate / steep)) if rate > 100 else 1
        step = stride = stride if stride > 1 else 1
        j, first = centre, 0.0
        mass = sum_u = sum_a = sum_uu = sum_ua = sum_aa = 0.0
        while True:
            if j <= len(table):
                log_j, level, slope, bend = table[j - 1, 0], table[j - 1, 1], table[j - 1, 2], table[j - 1, 3]
            else:
                log_j, inner = math.log(j), scalar_peak(j * shape)
                level = scalar_peak(float(j))[0] - log_j + inner[0]
                slope, bend = j * inner[1], j * j * inner[2]
            gap = j - rate
            # In a wide bell the two logarithms share most of their digits.
            h = j * (math.log1p(-gap / j) if rate > 100 else u - log_j) + gap
            log_term = level + steep * h
            if j == centre:
                first = log_term
            term, by_shape = math.exp(log_term - first), slope + h
            mass += term
            sum_u += term * gap
            sum_a += term * by_shape
            sum_uu += term * gap * gap
            sum_ua += term * gap * by_shape
            sum_aa += term * (by_shape * by_shape + bend)
            j += step
            if j < 1 or not log_term - first > _NEGLIGIBLE:
                if step < 0 or centre <= stride:
                    break
                j, step = centre - stride, -stride
        mean_u, mean_a = sum_u / mass, sum_a / mass
        out[0, i] = first + math.log(mass * stride)
        out[1, i] = steep * mean_u
        out[2, i] = mean_a
        out[3, i] = steep * (steep * (sum_uu / mass - mean_u * mean_u) - rate)
        out[4, i] = steep * (sum_ua / mass - mean_u * mean_a) + mean_u
        out[5, i] = sum_aa / mass - mean_a * mean_a
