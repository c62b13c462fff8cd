"""What a basis is constructed from: its kind, its options, and the survey of its variables."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from batten.arrays import Array
from batten.data import Levels
from batten.errors import BattenError, OneLevelError, listing
from batten.formula import NamedList
from batten.smooths.basis import Basis
from batten.smooths.distinct import distinct_points, distinct_values
from batten.smooths.draft import BasisDraft, Draft
from batten.smooths.local import Indicator
from batten.surveys import Survey, Tally, stray_words

T = TypeVar("T")

MAX_K = 2000
MAX_ORDER = 8
LARGEST_EXPONENT = 140
NO_EXTRAS = NamedList()


@dataclass(frozen=True)
class BasisType:
    """A line in the table of bases: how one is constructed, and what others may ask of it."""

    name: str
    construct: Callable[["Covariates"], Basis | Draft]
    isotropic: bool = False
    """It takes any number of numeric variables."""
    surface: str = "tp"
    """If not, this basis stands in for it in a margin of several variables."""
    pairs: bool = False
    """It takes two numeric variables too."""
    cyclic: bool = False
    by_values: bool = False
    """Its textbook coefficients are the function's values at its knots, or serve a tensor product as well."""
    one_penalty: bool = True
    """Only then can other terms be built from it."""
    of_levels: bool = False
    """It is a function of a factor's levels. If it has one variable, whole numbers are levels too."""
    ordered_levels: bool = False
    """Those levels have an order, along which it can have a shape."""
    of_curves: bool = False
    """It has a curve for each level of some factors, whose basis `xt` names."""
    random: bool = False
    """Its groups come from a population, and one that was not seen predicts that population."""
    centred: bool = True
    """It holds a constant, and so needs a constraint beside the intercept."""
    extras: tuple[str, ...] = ()
    """The names that it reads in `xt = list(...)`."""
    whole_m: bool = True
    """Its `m` holds orders. If not, it holds any numbers, which are the margin's `parameters`."""
    several_k: bool = False
    """It has parts, each of which may be given its own k."""
    companion: bool = False
    """A model may have it beside another basis of the same variables."""
    splines: bool = True
    """In one variable it is made of B-splines, and so can have a shape."""
    counted: bool = False
    """It needs the number of rows at each value."""
    all_levels: Callable[[str, "Margin", Levels], Levels] | None = None
    """For a term, its factor's levels with any that it knows beyond the data's."""

    @property
    def numeric(self) -> bool:
        """Whether it is a curve or a surface, of numbers alone."""
        return not (self.of_levels or self.of_curves)


@dataclass(frozen=True)
class Margin:
    """The options of one basis. A tensor product has several margins, and any other smooth has one."""

    variables: tuple[str, ...]
    kind: BasisType
    k: int | None = None
    m: tuple[int | None, ...] = ()
    period: float | None = None
    fixed: bool = False
    default_k: int | None = None  # In place of the basis's own default.
    growth: float = 1.0  # Multiplies the default k.
    curve: BasisType | None = None  # The basis of each curve, which the other options then belong to.
    parameters: tuple[float | None, ...] = ()
    xt: NamedList = NO_EXTRAS
    surface: tuple[str, ...] = ()  # If each group has a surface, the variables that are numbers.
    further_k: tuple[int, ...] = ()


@dataclass(frozen=True)
class Covariates:
    """One margin of the `term`, with what the survey and `gam(knots=)` say of its variables, by label."""

    term: str
    margin: Margin
    survey: Survey
    given_knots: Mapping[str, Array]
    pooled: tuple[tuple[str, ...], ...]
    """The variables in this place in every term with the same `id`. Their values are pooled."""
    alone: bool
    """Whether the basis is the whole term."""
    centred: bool
    """Whether the term is to be centred, which one that a number multiplies is not."""
    shares_sp: bool
    """Whether the term has an `id`."""
    one_sp: bool
    """Whether the term gives a single `sp`."""

    def draft(self) -> Draft:
        if self.margin.kind.numeric:
            self.check_unit(1.5)  # That of the root of a cubic spline's penalty.
        made = self.margin.kind.construct(self)
        return BasisDraft(made) if isinstance(made, Basis) else made

    def error(self, problem: str) -> BattenError:
        return BattenError(f"{self.term} {problem}")

    @property
    def variable(self) -> str:
        return self.margin.variables[0]

    @property
    def factors(self) -> tuple[str, ...]:
        return tuple(each for each in self.margin.variables if isinstance(self.survey.columns[each], Levels))

    @property
    def numeric(self) -> tuple[str, ...]:
        return tuple(each for each in self.margin.variables if isinstance(self.survey.columns[each], Tally))

    def indicator(self) -> Indicator:
        """A column for each combination of the levels of the `factors`."""
        counts = tuple(len(cast(Levels, self.survey.columns[each]).levels) for each in self.factors)
        for label, count in zip(self.factors, counts, strict=True):
            if count < 2:
                raise OneLevelError(
                    f"{self.term} needs two or more levels of `{label}`, and the data has one. "
                    "Remove the term.",
                    label,
                )
        return Indicator(self.factors, counts)

    def groups_and_curve(self) -> tuple[Indicator, BasisDraft]:
        """For a term with a curve for each group."""
        if not self.factors or not self.numeric:
            raise self.error(
                "needs a numeric variable and a factor. If the groups are numbers, use factor()."
            )
        assert self.margin.curve is not None
        if len(self.numeric) > 1 and not self.margin.curve.isotropic:
            raise self.error(f'has several numbers, and xt = "{self.margin.curve.name}" takes one. Use "tp".')
        places = [self.margin.variables.index(each) for each in self.numeric]
        margin = replace(self.margin, variables=self.numeric, kind=self.margin.curve)
        pooled = tuple(dict.fromkeys(tuple(each[place] for place in places) for each in self.pooled))
        return self.indicator(), cast(
            BasisDraft, replace(self, margin=margin, pooled=pooled, alone=False).draft()
        )

    @cached_property
    def values(self) -> Array:
        """The sorted distinct values. With several variables, they and the `knots` have a column each."""
        for label in self.margin.variables:
            low, high = self._numbers(label)[0], self._numbers(label)[-1]
            if high - low <= 1e-14 * abs(low):
                raise self.error(f"needs `{label}` to vary, and it is constant at {low:g}. Remove the term.")
        several = len(self.margin.variables) > 1
        found = [self.survey.points[each].values if several else self._numbers(*each) for each in self.pooled]
        values = found[0] if len(found) == 1 else np.unique(np.concatenate(found), axis=0)
        return distinct_points(values) if several else distinct_values(values)

    def _numbers(self, label: str) -> Array:
        summary = self.survey.columns[label]
        if isinstance(summary, Tally):
            return summary.values
        words = stray_words(summary)
        remedy = (
            f"Replace {listing(words)} by numbers or missing values."
            if words
            else f'Use it as a plain term, as `by = {label}`, or with bs = "re".'
        )
        raise self.error(f"needs numbers, and `{label}` is text or a factor. {remedy}")

    @cached_property
    def knots(self) -> Array | None:
        """Those that the user gave."""
        labels = self.pooled[0]
        given = [
            np.asarray(self.given_knots[each], np.float64) for each in labels if each in self.given_knots
        ]
        if not given:
            return None
        if len(given) < len(labels) or len({each.shape for each in given}) > 1:
            raise self.error(f"needs as many knots for each of {listing(labels)}, or none for any.")
        if given[0].ndim != 1 or not 2 <= len(given[0]) <= 2 * MAX_K or not np.isfinite(given).all():
            raise self.error(f"needs 2 to {2 * MAX_K:,} finite numbers as the knots of {listing(labels)}.")
        if len(given) > 1:
            return np.column_stack(given)
        knots = np.unique(given[0])
        if len(knots) < len(given[0]):
            raise self.error(f"has a repeated knot for `{labels[0]}`. Give each once.")
        return knots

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
            raise self.error(
                f'needs k >= {least} with bs = "{self.margin.kind.name}", and k is {k}. Raise it.'
            )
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
        filled = self._filled(self.margin.m, defaults)
        if any(each is not None and not least <= each <= MAX_ORDER for each in self.margin.m):
            raise self.error(f"needs `m` from {least} to {MAX_ORDER}.")
        return filled

    def parameters(self, *defaults: float) -> list[float]:
        """The same for an `m` that need not be whole."""
        return self._filled(self.margin.parameters, defaults)

    def _filled(self, given: tuple[T | None, ...], defaults: tuple[T, ...]) -> list[T]:
        if len(given) > len(defaults):
            raise self.error(
                f'has {len(given)} values of `m`, and bs = "{self.margin.kind.name}" takes {len(defaults)}.'
            )
        padded = given + (None,) * (len(defaults) - len(given))
        return [default if each is None else each for each, default in zip(padded, defaults, strict=True)]

    def count(self, name: str, least: int) -> int | None:
        """The whole number that `xt` has under this name, if any."""
        value = self.margin.xt.get(name)
        if value is not None and not (isinstance(value, float) and value.is_integer() and value >= least):
            raise self.error(f"needs a whole number of at least {least:,} as `{name}` in `xt`.")
        return None if value is None else int(value)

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


def magnitude(term: str, label: str, tally: Tally) -> float:
    """The greatest absolute value of a variable that multiplies the term."""
    if not (tally.values[0] or tally.values[-1]):
        raise BattenError(f"{term} is zero, because `{label}` is zero in every row. Remove the term.")
    return float(max(-tally.values[0], tally.values[-1]))
