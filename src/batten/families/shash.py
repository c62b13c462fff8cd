"""The sinh-arcsinh distribution (Jones and Pewsey 2009)."""

import math
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.distribution import Distribution, Links, weighted_sd
from batten.families.elementary import Series
from batten.families.taylor import Number, apply

_STEPS = np.arange(0.0, 4.0, 0.16)
_MASS = np.cosh(_STEPS) * np.exp(-0.5 * np.sinh(_STEPS) ** 2) * np.where(_STEPS > 0, 2, 1)
_MASS /= _MASS.sum()


class Shash(Distribution):
    """The sinh-arcsinh distribution, for measurements with skew or unusual tails (Jones and Pewsey 2009).

    sinh(tail·asinh(z) − skew) is standard normal, where z = (y − mu) / (sigma·tail), as in mgcv.

    It is the normal distribution at skew 0 and tail 1. A `tail` below 1 makes the tails heavier.
    """

    name = "shash"
    default_links: ClassVar[Links] = {"mu": "identity", "sigma": "log", "skew": "identity", "tail": "log"}
    spread = "sigma"

    @property
    def may_diverge(self) -> tuple[str, ...]:
        return (*super().may_diverge, "skew")

    def log_density(self, y: Array, mu: Number, sigma: Number, skew: Number, tail: Number) -> Number:
        log_sigma = np.log(sigma)
        z = (y - mu) * np.exp(-log_sigma - np.log(tail))
        return apply(_log_bell, tail * np.arcsinh(z) - skew) + (apply(_log_stretch, z) - log_sigma)

    def probability(self, y: Array, mu: Array, sigma: Array, skew: Array, tail: Array) -> Array:
        return special.ndtr(np.sinh(tail * np.arcsinh((y - mu) / (sigma * tail)) - skew))

    def inverse_probability(self, p: Array, mu: Array, sigma: Array, skew: Array, tail: Array) -> Array:
        return mu + sigma * tail * np.sinh((np.arcsinh(special.ndtri(p)) + skew) / tail)

    def expectation(self, mu: Number, sigma: Number, skew: Number, tail: Number) -> Number:
        return mu + sigma * tail * np.sinh(skew / tail) * (1 + _excess(1 / tail))

    def dispersion(self, mu: Array, sigma: Array, skew: Array, tail: Array) -> Array:
        shift, once, twice = np.sinh(skew / tail) ** 2, _excess(1 / tail), _excess(2 / tail)
        return np.square(sigma * tail) * (twice / 2 + shift * (twice - once * (2 + once)))

    def pilot_response(self, y: Array) -> Array:
        return y

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        return np.average(y, weights=weights), weighted_sd(y - mu, weights), 0.0, 1.0


def _excess(q: Number) -> Number:
    """E cosh(q·asinh(Z)) − 1 for a standard normal Z, by the trapezium rule in asinh(Z)."""
    return sum(2 * mass * np.sinh(q * (step / 2)) ** 2 for mass, step in zip(_MASS, _STEPS, strict=True))


def _log_bell(w: Array, order: int) -> Series:
    """The log density of asinh(Z): log cosh(w) − sinh²(w)/2 − log(2π)/2."""
    sinh = np.sinh(w)
    square = sinh * sinh
    cosh2 = 1 + square
    tanh, sech2 = sinh / np.sqrt(cosh2), 1 / cosh2
    value = 0.5 * (np.log(cosh2) - square - math.log(2 * math.pi))
    return value, -tanh * square, sech2 - cosh2 - square, -tanh * (2 * sech2 + 4 * cosh2)


def _log_stretch(z: Array, order: int) -> Series:
    """The logarithm of the slope of asinh(z)."""
    inverse = 1 / (1 + z * z)
    first = -z * inverse
    return 0.5 * np.log(inverse), first, inverse * (1 - 2 * inverse), first * inverse * (2 - 8 * inverse)
