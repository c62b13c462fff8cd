"""Functions of one variable with their first three derivatives, from which densities are put together.

Each takes the values and the number of derivatives that are wanted, and may give more.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from batten.arrays import Array
from batten.families.links import Logit, Probit
from batten.families.stirling import peak

Series: TypeAlias = tuple[Array, ...]
"""f, f′, f″ and f‴."""

_NEAR_ZERO = 0.05
"""Within this of zero, g(x)/x comes from its power series. Beyond it, cancellation leaves 11 digits of f‴."""
_SERIES_TERMS = 15


def power_series(x: Array, power: Any, order: int) -> Series:
    """x to a power that does not vary."""
    if np.ndim(power) == 0 and power == -1:
        r = 1 / x
        square = r * r
        return r, -square, 2 * square * r, -6 * square * square
    found, factor = [x**power], 1.0
    for k in range(order):
        factor = factor * (power - k)
        found.append(np.where(factor == 0, 0.0, factor * x ** (power - k - 1)))
    return tuple(found)


def peak_series(x: Array, order: int) -> Series:
    """x·log(x) − x − log Γ(x)."""
    return tuple(peak(x))


def log1p_over_x(x: Array, order: int) -> Series:
    """log(1 + x)/x, which is 1 at zero."""
    return _over_x(_log1p(x, order), x, order, [(-1) ** k / (k + 1) for k in range(_SERIES_TERMS)])


def _exprel(x: Array, order: int) -> Series:
    return _over_x(_expm1(x, order), x, order, [1 / math.factorial(k + 1) for k in range(_SERIES_TERMS)])


def _over_x(above: Series, x: Array, order: int, near_zero: list[float]) -> Series:
    """f = g/x, from x·f⁽ᵏ⁾ + k·f⁽ᵏ⁻¹⁾ = g⁽ᵏ⁾."""
    near, found = np.abs(x) < _NEAR_ZERO, list[Array]()
    inverse = 1 / np.where(near, 1.0, x)
    for k in range(order + 1):
        found.append(np.array((above[k] - k * found[-1] if k else above[0]) * inverse))
        found[k][near] = polynomial.polyval(x[near], polynomial.polyder(near_zero, k))
    return tuple(found)


def _log_slopes(x: Array) -> Series:
    r = 1 / x
    square = r * r
    return r, -square, 2 * square * r


def _log1p(x: Array, order: int) -> Series:
    return np.log1p(x), *_log_slopes(1 + x)


def _expm1(x: Array, order: int) -> Series:
    return np.expm1(x), *(np.exp(x),) * 3


def _sinh(x: Array, order: int) -> Series:
    return (np.sinh(x), np.cosh(x)) * 2


def _sin(x: Array, order: int) -> Series:
    sine, cosine = np.sin(x), np.cos(x)
    return sine, cosine, -sine, -cosine, sine


def _tanh(x: Array, order: int) -> Series:
    t = np.tanh(x)
    first = 1 - t * t
    return t, first, -2 * t * first, first * (6 * t * t - 2)


def _arcsinh(x: Array, order: int) -> Series:
    square = 1 / (1 + x * x)
    first = np.sqrt(square)
    cube = first * square
    return np.arcsinh(x), first, -x * cube, (2 - 3 * square) * cube


def _arctan(x: Array, order: int) -> Series:
    first = 1 / (1 + x * x)
    return np.arctan(x), first, -2 * x * first * first, (6 - 8 * first) * first * first


def _gammaln(x: Array, order: int) -> Series:
    _, first, second, third = peak(x)
    return special.gammaln(x), np.log(x) - first, 1 / x - second, -1 / (x * x) - third


def _log_expit(x: Array, order: int) -> Series:
    p, q = special.expit(x), special.expit(-x)
    return special.log_expit(x), q, -p * q, p * q * (p - q)


def _ndtri(p: Array, order: int) -> Series:
    z = special.ndtri(p)
    first = math.sqrt(2 * math.pi) * np.exp(0.5 * z * z)
    return z, first, z * first**2, (1 + 2 * z * z) * first**3


def _inverse_of(link: Logit | Probit) -> Callable[[Array, int], Series]:
    return lambda x, order: (p := link.inverse(x), *link.derivatives(x, p, 3))


SERIES: dict[np.ufunc, Callable[[Array, int], Series]] = {
    np.log: lambda x, order: (np.log(x), *_log_slopes(x)),
    np.log1p: _log1p,
    np.expm1: _expm1,
    np.sinh: _sinh,
    np.cosh: lambda x, order: _sinh(x, order)[::-1],
    np.tanh: _tanh,
    np.arcsinh: _arcsinh,
    np.sin: _sin,
    np.cos: lambda x, order: _sin(x, order)[1:],
    np.arctan: _arctan,
    special.exprel: _exprel,
    special.gammaln: _gammaln,
    special.digamma: lambda x, order: tuple(special.polygamma(k, x) for k in range(order + 1)),
    special.expit: _inverse_of(Logit()),
    special.log_expit: _log_expit,
    special.ndtr: _inverse_of(Probit()),
    special.ndtri: _ndtri,
    special.log_ndtr: lambda x, order: Probit().log_tails(x, x, 3)[0],
}
