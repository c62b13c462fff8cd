"""The gamma function with its leading growth taken out, so that likelihoods lose no digits to it.

    peak(x) = x log x − x − log Γ(x)

is the log density, at 1, of the gamma distribution with mean 1 and shape x. It grows only as log(x) / 2.
"""

import math

import numpy as np

from batten.arrays import Array
from batten.jit import kernel

_SERIES_FROM = 10.0
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
# B₂ₖ / (2k (2k − 1)), from k = 7 down to 1.
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


def peak(x: Array | float) -> Array:
    """peak(x) and its first three derivatives, along a new first axis. NaN unless x > 0."""
    flat = np.array(x, dtype=np.float64).ravel()
    out = np.empty((4, len(flat)))
    _fill(flat, out)
    return out.reshape(4, *np.shape(x))


@kernel
def _fill(x: Array, out: Array) -> None:
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i], out[3, i] = scalar_peak(x[i])


@kernel
def scalar_peak(x: float) -> tuple[float, float, float, float]:
    """Stirling's series (Abramowitz and Stegun, 6.1.40) at z ≥ 10, brought down by Γ(x + 1) = x Γ(x)."""
    if not x > 0:
        return math.nan, math.nan, math.nan, math.nan
    z, product, sum1, sum2, sum3 = x, 1.0, 0.0, 0.0, 0.0
    while z < _SERIES_FROM:
        r = 1 / z
        product *= z
        sum1 += r
        sum2 += r * r
        sum3 += r * r * r
        z += 1
    r, log_z = 1 / z, math.log(z)
    r2, exponent = r * r, 2.0 * len(_STIRLING) - 1
    series0 = series1 = series2 = series3 = 0.0
    for term in _STIRLING:
        series0 = series0 * r2 + term
        series1 = series1 * r2 + term * exponent
        series2 = series2 * r2 + term * exponent * (exponent + 1)
        series3 = series3 * r2 + term * exponent * (exponent + 1) * (exponent + 2)
        exponent -= 2
    value = 0.5 * log_z - _HALF_LOG_2PI - r * series0
    first = r * (0.5 + r * series1)
    second = -r2 * (0.5 + r * series2)
    third = r2 * r * (1 + r * series3)
    if z > x:
        log_x, inverse = math.log(x), 1 / x
        value += x * (log_x - 1) - z * (log_z - 1) + math.log(product)
        first += log_x - log_z + sum1
        second += inverse - r - sum2
        third += r2 - inverse * inverse + 2 * sum3
    return value, first, second, third
