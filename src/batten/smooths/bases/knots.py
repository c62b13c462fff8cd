"""Knot sequences, and the roughness of the splines on them."""

from functools import lru_cache

import numpy as np

from batten.arrays import Array, Index
from batten.engine.splines import BSplines
from batten.smooths.covariates import Covariates


def quantiles(values: Array, count: int) -> Array:
    """`count` evenly spaced quantiles of sorted values, from the least to the greatest."""
    below, above, share = _ranks(len(values), count)
    left = values[below]
    return left + (values[above] - left) * share


@lru_cache(maxsize=64)
def _ranks(size: int, count: int) -> tuple[Index, Index, Array]:
    below, rest = np.divmod(np.arange(count) * (size - 1), count - 1)
    return below, below + (rest > 0), rest / (count - 1)


def with_ends(values: Array, low: float, high: float) -> Array:
    """The sorted values between two ends, and the ends."""
    inside = values[np.searchsorted(values, low, "right") : np.searchsorted(values, high)]
    return np.concatenate([[low], inside, [high]])


def clamped(knots: Array, degree: int) -> Array:
    """The knots with `degree` more copies of each end."""
    return knots.take(np.arange(-degree, len(knots) + degree), axis=0, mode="clip")


def even_splines(covariates: Covariates, degree: int, default: int, least: int) -> BSplines:
    """k B-splines on the given knots, or on even ones over the range widened by 0.1% at each end."""
    least = max(least, degree + 1)
    if covariates.knots is not None and len(covariates.knots) > 2:
        k = covariates.size_of_knots(degree + 1, least)
        covariates.covering(covariates.knots[degree], covariates.knots[k])
        return BSplines(covariates.knots, degree)
    distinct = len(covariates.values)
    k = covariates.size(default, least, max(distinct, least) if distinct > 2 else distinct)
    low, high = covariates.span()
    margin = 0.001 * (high - low)
    step = (high - low + 2 * margin) / (k - degree)
    return BSplines(low - margin + step * np.arange(-degree, k + 1), degree)


def cycle(covariates: Covariates) -> tuple[float, float, Array]:
    """The two ends of one period, and the distinct values wrapped between them.

    Equally spaced values, such as months, are one step short of a period. A period is centred on the data.
    """
    values, period = covariates.values, covariates.margin.period
    low, high = float(values[0]), float(values[-1])
    if covariates.knots is not None:
        start, end = float(covariates.knots[0]), float(covariates.knots[-1])
        if period is not None and abs(end - start - period) > 1e-8 * period:
            raise covariates.error(
                f"has period = {period:g}, and knots that span {end - start:g}. Give only one."
            )
        inside = start <= low and high <= end
        return start, end, values if inside else _wrapped(values, start, end - start)
    if period is None:
        step = (high - low) / (len(values) - 1)
        if abs(values[1] - low - step) > 1e-3 * step or np.abs(np.diff(values) - step).max() > 1e-3 * step:
            return low, high, values
        period = high - low + step
    if abs(high - low - period) <= 1e-9 * period:
        return low, high, values
    if high - low > period:
        values = _wrapped(values, low, period)
    margin = (period - float(values[-1] - values[0])) / 2
    return float(values[0]) - margin, float(values[-1]) + margin, values


def _wrapped(values: Array, start: float, period: float) -> Array:
    # Whole periods apart, two values differ by rounding alone.
    return start + period * np.unique(np.round((values - start) / period % 1, 9) % 1)


def roughness_root(splines: BSplines, order: int) -> Array:
    """R with ‖R·coef‖² = ∫ f⁽ᵒʳᵈᵉʳ⁾(x)² dx over the splines' range, exactly, by Gauss's quadrature."""
    breaks = splines.knots[splines.degree : splines.size + 1, None]
    widths = breaks[1:] - breaks[:-1]
    nodes, weights = _quadrature(splines.degree - order + 1)
    derivatives = splines.matrix((breaks[:-1] + widths * nodes).ravel(), order)
    return derivatives * np.sqrt(widths * weights).reshape(-1, 1)


@lru_cache
def _quadrature(count: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2
