"""The tail of a weighted sum of independent chi-squared variables."""

import numpy as np

from batten.arrays import Array

_STEP = 0.1
_NODES = np.arange(_STEP / 2, 28, _STEP)
_BENDS = np.array([[0.4], [0.0], [-0.4]])
_PATHS = 1j * np.sinh(_NODES) + _BENDS * (np.cosh(_NODES) - 1)
_VELOCITIES = 1j * np.cosh(_NODES) + _BENDS * np.sinh(_NODES)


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
        return -0.5 * np.log(1 - s[..., None] * weights) @ df - s * threshold - np.log(s)

    # The exponent is convex on (0, 1/2), so finer and finer grids of logits close in on its minimum.
    logit = 0.0
    for reach in (32.0, 2.0, 2.0**-3, 2.0**-7):
        logits = logit + reach * np.arange(-16, 17) / 16
        logit = logits[np.argmin(exponent(0.5 / (1 + np.exp(-logits))))]
    saddle = 0.5 / (1 + np.exp(-logit))
    width = (0.5 * (weights / (1 - saddle * weights)) ** 2 @ df + saddle**-2) ** -0.5
    peak = exponent(np.array(saddle))
    terms = np.exp(exponent(saddle + width * _PATHS) - peak) * _VELOCITIES
    best = np.argmin(np.nan_to_num(np.abs(terms).sum(axis=1), nan=np.inf))
    return float(np.clip(np.exp(peak) * width * _STEP / np.pi * terms[best].imag.sum(), 0.0, 1.0))


def ratio_tail(statistic: float, weights: Array, df: Array, scale_df: float, shift: float = 0.0) -> float:
    """P(shift + Σ weightsⱼ·χ²(dfⱼ) > statistic·χ²(scale_df)/scale_df). A known scale has infinite df."""
    if not np.isfinite(statistic):
        return 0.0 if statistic > 0 else np.nan
    if scale_df == np.inf:
        return upper_tail(statistic - shift, weights, df)
    scale_df = max(scale_df, 1.0)
    return upper_tail(-shift, np.append(weights, -statistic / scale_df), np.append(df, scale_df))
