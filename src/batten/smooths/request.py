"""What a basis learns from: its options, and the distinct values of its variables."""

import math
from dataclasses import dataclass

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError, listing

MAX_K = 2000
MAX_ORDER = 8
LARGEST_EXPONENT = 140


@dataclass(frozen=True)
class Margin:
    """The options of one basis. A tensor product has several margins, and any other smooth has one."""

    variables: tuple[str, ...]
    basis: str
    k: int | None = None
    m: tuple[int | None, ...] = ()
    period: float | None = None
    fixed: bool = False
    default_k: int | None = None  # In place of the basis's own default.
    growth: float = 1.0  # Multiplies the default k.


@dataclass(frozen=True)
class Request:
    """`values` are sorted and distinct. With several variables, they and `knots` have a column each."""

    term: str
    margin: Margin
    values: Array
    knots: Array | None = None

    @property
    def variable(self) -> str:
        return self.margin.variables[0]

    def error(self, problem: str) -> BattenError:
        return BattenError(f"{self.term} {problem}")

    def size(self, default: int, least: int, most: int | None = None) -> int:
        """The basis dimension k: as given, or the default cut down to the data.

        `most` is the number of distinct values, unless the basis says otherwise.
        """
        distinct, names = len(self.values), listing(self.margin.variables)
        most = distinct if most is None else most
        k = self.margin.k
        if k is None:
            k = max(least, min(round((self.margin.default_k or default) * self.margin.growth), most, MAX_K))
        elif k < least:
            raise self.error(f'needs k >= {least} with bs = "{self.margin.basis}", and k is {k}. Raise it.')
        if k > most:
            remedy = f"Use k <= {most}." if most >= least else "Use a linear term or a factor instead."
            needed = k - most + distinct
            raise self.error(
                f"needs {needed} distinct values of {names}, and the data has {distinct}. {remedy}"
            )
        return k

    def size_of_knots(self, extra: int, least: int) -> int:
        """k when all the knots are given, and they are `extra` more than k."""
        assert self.knots is not None
        count, k = len(self.knots), self.margin.k
        if count - extra < least or k not in (None, count - extra):
            wanted = f"at least {least + extra}" if k is None else max(k, least) + extra
            raise self.error(
                f"needs {wanted} knots for `{self.variable}`, or 2 for its range, and `knots` has {count}."
            )
        return count - extra

    def orders(self, *defaults: int, least: int = 0) -> list[int]:
        """The values of `m`, with a default for each that is absent or NA."""
        given = self.margin.m
        if len(given) > len(defaults):
            raise self.error(
                f'has {len(given)} values of `m`, and bs = "{self.margin.basis}" takes {len(defaults)}.'
            )
        if any(each is not None and not least <= each <= MAX_ORDER for each in given):
            raise self.error(f"needs `m` from {least} to {MAX_ORDER}.")
        padded = given + (None,) * (len(defaults) - len(given))
        return [default if each is None else each for each, default in zip(padded, defaults, strict=True)]

    def check_unit(self, power: float) -> None:
        """Refuse a range so vast or so tiny that the square of this power of it could overflow."""
        values = self.values
        width = float(values[-1] - values[0] if values.ndim == 1 else np.ptp(values, axis=0).max())
        if power * abs(math.log10(width)) > LARGEST_EXPONENT:
            raise self.error(
                f"has a range of {width:.3g}, which is too far from 1 for this basis. Change the unit of "
                f"{listing(self.margin.variables)}."
            )

    def span(self) -> tuple[float, float]:
        """The range of the data, or that of the given knots, which must hold the data."""
        low, high = float(self.values[0]), float(self.values[-1])
        return (low, high) if self.knots is None else self.covering(self.knots[0], self.knots[-1])

    def covering(self, low: float, high: float) -> tuple[float, float]:
        first, last = self.values[0], self.values[-1]
        slack = 4 * math.ulp(max(abs(low), abs(high)))
        if first < low - slack or last > high + slack:
            raise self.error(
                f"has knots from {low:g} to {high:g}, and `{self.variable}` runs from {first:g} to {last:g}. "
                "Widen the knots."
            )
        return float(low), float(high)
