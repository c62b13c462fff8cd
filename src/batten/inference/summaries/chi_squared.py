"""The tail of a weighted sum of independent chi-squared variables."""

import numpy as np

from batten.arrays import Array

_STEP = 0.1
_NODES = np.arange(_STEP / 2, 28, _STEP)
_BENDS = np.array([[0.4], [0.0], [-0.4]])
_X, _Y = _BENDS * (np.cosh(_NODES) - 1), np.sinh(_NODES)
"""Three paths from the saddle point: a vertical line, and a hyperbola on each side of it."""
_VELOCITIES = _BENDS * np.sinh(_NODES) + 1j * np.cosh(_NODES)
_SPEEDS, _HEADINGS = np.abs(_VELOCITIES), np.angle(_VELOCITIES)
_GRIDS = np.outer([32.0, 1.0, 2.0**-5], np.linspace(-1, 1, 65))


@np.errstate(all="ignore")
def upper_tail(threshold: float, weights: Array, df: Array) -> float:
    """P(Σ weightsⱼ·χ²(dfⱼ) > threshold), with a small relative error however far out it is.

    It is ∫ exp(K(s) − s·threshold)/s ds/(2πi), where K(s) = −Σ dfⱼ·log(1 − 2·weightsⱼ·s)/2, along any
    path that crosses the real axis once, between 0 and the first pole (Imhof 1961; Rice 1980). The path
    goes through the saddle point, and is whichever of three hyperbolas has the least cancellation. The
    trapezoidal rule then converges geometrically. At least one weight must be positive.
    """
    largest = weights.max()
    weights, threshold = 2 * weights / largest, threshold / largest
    if threshold <= 0 and weights.min() >= 0:
        return 1.0

    def exponent(s: Array) -> Array:
        return -0.5 * np.log(1 - s[:, None] * weights) @ df - s * threshold - np.log(s)

    # The exponent is convex on (0, 1/2), so finer and finer grids of logits close in on its minimum.
    logit = 0.0
    for offsets in _GRIDS:
        points = 0.5 / (1 + np.exp(-(logit + offsets)))
        heights = exponent(points)
        lowest = heights.argmin()
        logit, saddle, peak = logit + offsets[lowest], points[lowest], heights[lowest]
    # Beside the saddle the integrand is Π (1 + rate·z)^power·exp(−threshold·width·z), for z on the path.
    rates, powers = np.append(-weights / (1 - saddle * weights), 1 / saddle), np.append(-df / 2, -1.0)
    width = (-powers @ rates**2) ** -0.5
    # Moduli and angles are taken apart, as complex logarithms are several times slower.
    real, imaginary = 1 + width * rates[:, None] * _X[:, None], width * rates[:, None] * _Y
    sizes = _SPEEDS * np.exp(powers @ np.log(real**2 + imaginary**2) / 2 - threshold * width * _X)
    best = np.fmin(sizes.sum(axis=1), np.inf).argmin()
    angles = _HEADINGS[best] + powers @ np.arctan2(imaginary, real[best]) - threshold * width * _Y
    return min(max(float(np.exp(peak) * width * _STEP / np.pi * (sizes[best] @ np.sin(angles))), 0.0), 1.0)


def ratio_tail(statistic: float, weights: Array, df: Array, scale_df: float, shift: float = 0.0) -> float:
    """P(shift + Σ weightsⱼ·χ²(dfⱼ) > statistic·χ²(scale_df)/scale_df). A known scale has infinite df."""
    if not np.isfinite(statistic):
        return 0.0 if statistic > 0 else np.nan
    if scale_df == np.inf:
        return upper_tail(statistic - shift, weights, df)
    scale_df = max(scale_df, 1.0)
    return upper_tail(-shift, np.append(weights, -statistic / scale_df), np.append(df, scale_df))
