"""Tukey's bisquare, as Cleveland (1979) uses it to resist outliers."""

import numpy as np

from batten.arrays import Array


def bisquare_weights(y: Array, fit: Array) -> Array | None:
    """(1 − u²)² for u = |residual| / (6 median |residual|) below 1; None if most rows are fitted exactly."""
    u = np.abs(y - fit)
    limit = 6 * _median(u)
    # Rounding errors alone must not make outliers.
    if limit <= max(1e-7 * u.mean(), 1e-14 * max(y.max(), -y.min())):
        return None
    u /= limit
    # Cleveland's cut-offs: a weight that is all but 0 or 1 is exactly so.
    large, small = u > 0.999, u <= 0.001
    u[large], u[small] = 1.0, 0.0
    np.subtract(1.0, np.square(u, out=u), out=u)
    return np.square(u, out=u)


def pseudo_residuals(residuals: Array, robustness: Array, weights: Array) -> Array:
    """ψ(r) / mean ψ′(r): errors whose least-squares smooth varies as the robust one does.

    For the bisquare, ψ′ = (1 − u²)(1 − 5u²). See Cleveland, Grosse and Shyu (1992), section 8.4.
    """
    sizes = np.abs(residuals) * np.sqrt(weights)
    limit = 6 * _median(sizes)
    if limit == 0:
        return residuals
    slope = np.mean(np.sqrt(robustness) * (1 - 5 * np.minimum(sizes / limit, 1e6) ** 2))
    return residuals * robustness / slope if slope > 0 else residuals


def _median(values: Array) -> float:
    """One partition, where `np.median` makes three."""
    half = len(values) // 2
    parted = np.partition(values, half)
    return float(parted[half] if len(values) % 2 else (parted[half] + parted[:half].max()) / 2)
