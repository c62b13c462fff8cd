"""Calls that make or read factors: `factor`, `relevel`, `interaction`, `cut` and `as.numeric`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from batten.arrays import Array
from batten.data.columns import UNSEEN, Column, Factor, as_factor, labelled
from batten.data.levels import Levels
from batten.errors import BattenError, listing, unknown
from batten.formula.arguments import LearningRows, Options
from batten.formula.constants import MAX_VECTOR
from batten.formula.deparse import Value
from batten.formula.expr import Learned
from batten.formula.values import as_tuple, is_numeric, labels, numbers, per_row, to_column

MAX_LEVELS = 1_000_000

NA_LEVEL = "\0NA"
"""Stands for the level of missing values, until it gets its name. The label NA may be Namibia's."""


class OneColumn:
    @property
    def suffixes(self) -> tuple[str, ...]:
        return ()


def _labels(value: Value) -> tuple[str, ...]:
    """A constant's values as the labels that a column of them would have."""
    factor = labels(to_column(value))
    return tuple(NA_LEVEL if code < 0 else factor.levels[code] for code in factor.codes)


def _texts(options: Options, name: str) -> tuple[str, ...]:
    texts = _labels(options.get(name))
    if NA_LEVEL in texts:
        raise options.wrong(name, "free of NA")
    return texts


@dataclass(frozen=True)
class Categories(OneColumn):
    """`levels` in a fixed order, renamed to `names` if there are any.

    Any other value is missing if `closed`, and otherwise an extra level after the rest. With `NA_LEVEL`
    among the levels, a missing value takes that level.
    """

    levels: tuple[str, ...]
    names: tuple[str, ...] = ()
    ordered: bool = False
    closed: bool = False
    values: tuple[float, ...] = ()  # The sorted numbers behind `levels`, if they came from numbers.

    @cached_property
    def grid(self) -> Array:
        return np.array(self.values)

    def apply(self, columns: list[Column]) -> Factor:
        column, names = columns[0], self.names or self.levels
        if self.values and not isinstance(column, Factor):
            # A search among known numbers spares each chunk a sort and the printing of its labels.
            places, absent = np.searchsorted(self.grid[:-1], column), np.isnan(column)
            if ((self.grid[places] == column) | absent).all():
                return labelled(np.where(absent, -1, places), names, ordered=self.ordered)
        factor = labels(column)
        codes = factor.recode(self.levels)
        unseen = codes == UNSEEN
        if unseen.any() and self.closed:
            codes = np.where(unseen, -1, codes)
        elif unseen.any():
            extra = tuple(factor.levels[code] for code in np.unique(factor.codes[unseen]))
            codes, names = factor.recode(self.levels + extra), names + extra
        if NA_LEVEL in self.levels:
            codes = np.where(factor.codes < 0, self.levels.index(NA_LEVEL), codes)
        return labelled(codes, names, ordered=self.ordered)


def _seen(training: LearningRows, index: int = 0) -> Categories:
    """The levels that occur in the training rows, in their own order."""
    summary = training.summary(index)
    if isinstance(summary, Levels):
        return Categories(summary.levels, ordered=summary.ordered)
    if summary.thinned:
        raise BattenError(f"`{training.inputs[index].label}` has too many values for a factor. Use cut().")
    levels = as_factor(summary.values).levels
    return Categories(
        levels, values=tuple(summary.values.tolist()) if len(levels) == len(summary.values) else ()
    )


def factor(training: LearningRows, options: Options) -> Categories:
    """As in R, missing values are a level unless `exclude` holds NA, which by default it does."""
    names, excluded = _texts(options, "labels"), set(_labels(options.given.get("exclude", math.nan)))
    if options.get("levels") is None:
        rule = _seen(training)
        # If nothing is missing, the level is dropped later, and `labels` need have none for it.
        unnamed = bool(names) and len(names) == len(set(rule.levels) - excluded)
        if NA_LEVEL not in excluded and not unnamed:
            rule = Categories((*rule.levels, NA_LEVEL), ordered=rule.ordered)
    else:
        rule = Categories(_labels(options.get("levels")), closed=True)
        if len(set(rule.levels)) < len(rule.levels):
            raise options.wrong("levels", "distinct")
        if options.get("ordered") is None:
            summary = training.summary()
            rule = replace(rule, ordered=isinstance(summary, Levels) and summary.ordered)
    if excluded.intersection(rule.levels):
        rule = Categories(tuple(x for x in rule.levels if x not in excluded), (), rule.ordered, closed=True)
    shown = rule.levels
    if NA_LEVEL in shown:
        shown = tuple(("<NA>" if "NA" in shown else "NA") if x == NA_LEVEL else x for x in shown)
    if len(names) == 1 < len(shown):
        names = tuple(f"{names[0]}{index + 1}" for index in range(len(shown)))
    if names and len(names) != len(shown):
        raise options.wrong("labels", f"one for each of the {len(shown)} levels ({listing(shown)})")
    if not names and NA_LEVEL in rule.levels:
        names = shown
    return replace(rule, names=names, ordered=options.flag("ordered", rule.ordered))


def add_na(training: LearningRows, options: Options) -> Categories:
    return factor(training, Options({"exclude": None}))


def commonest(training: LearningRows, options: Options) -> Categories:
    """The `n` levels with the most rows, of which ties go to the earlier. Any other value is missing."""
    summary, seen = training.summary(), _seen(training)
    if not isinstance(summary, Levels):
        raise BattenError(f"`{training.inputs[0].label}` is numeric. Put it inside factor().")
    kept = np.argsort(-summary.counts, kind="stable")[: options.whole("n", 1, 1, MAX_LEVELS)]
    return Categories(tuple(seen.levels[j] for j in sorted(kept)), ordered=seen.ordered, closed=True)


def ordered(training: LearningRows, options: Options) -> Categories:
    return factor(training, Options({**options.given, "ordered": True}))


def relevel(training: LearningRows, options: Options) -> Categories:
    """The level `ref` first. As in R, a number is a level's position and text is its label."""
    if len(as_tuple(options.get("ref"))) != 1:
        raise options.wrong("ref", "one level")
    seen = _seen(training)
    if not isinstance(training.summary(), Levels):
        raise BattenError(f"`{training.inputs[0].label}` is numeric. Put it inside factor().")
    if seen.ordered:
        raise BattenError("an ordered factor has no reference level. Use factor(x, ordered = FALSE) inside.")
    if isinstance(options.get("ref"), float):
        ref = seen.levels[options.whole("ref", 1, 1, len(seen.levels)) - 1]
    elif (ref := _texts(options, "ref")[0]) not in seen.levels:
        raise unknown("level", ref, seen.levels)
    return Categories((ref, *(level for level in seen.levels if level != ref)))


@dataclass(frozen=True)
class Interaction(OneColumn):
    """One level for each combination of the parts' levels, with the first part's varying fastest."""

    parts: tuple[Categories, ...]
    separator: str

    def apply(self, columns: list[Column]) -> Factor:
        first, *rest = (part.apply([column]) for part, column in zip(self.parts, columns, strict=True))
        codes, names = first.codes.astype(np.int64), first.levels
        for part in rest:
            if len(names) * len(part.levels) > MAX_LEVELS:
                raise BattenError(f"there are more than {MAX_LEVELS:,} combinations. Cross fewer levels.")
            absent = (codes < 0) | (part.codes < 0)
            codes = np.where(absent, -1, codes + len(names) * part.codes.astype(np.int64))
            names = tuple(f"{a}{self.separator}{b}" for b in part.levels for a in names)
        return labelled(codes, names)


def interaction(training: LearningRows, options: Options) -> Interaction:
    separator = options.given.get("sep", ".")
    if not isinstance(separator, str):
        raise options.wrong("sep", "text")
    return Interaction(tuple(_seen(training, index) for index in range(len(training.inputs))), separator)


@dataclass(frozen=True)
class Intervals(OneColumn):
    """The interval that holds each value, or missing if none does. With no `names`, its number."""

    breaks: tuple[float, ...]
    right: bool
    include_end: bool
    names: tuple[str, ...]
    ordered: bool

    def apply(self, columns: list[Column]) -> Column:
        x, count = numbers(columns[0]), len(self.breaks) - 1
        codes = np.searchsorted(self.breaks, x, side="left" if self.right else "right").astype(np.int32) - 1
        if self.include_end:
            codes[x == self.breaks[0]], codes[x == self.breaks[-1]] = 0, count - 1
        codes[codes == count] = -1
        if not self.names:
            return np.where(codes < 0, np.nan, codes + 1.0)
        return labelled(codes, self.names, ordered=self.ordered)


def cut(training: LearningRows, options: Options) -> Intervals:
    right, include_end = options.flag("right", True), options.flag("include.lowest")
    digits, breaks = options.whole("dig.lab", 3, 1, 22), np.sort(options.vector("breaks", finite=False))
    if len(breaks) == 1:
        count = options.whole("breaks", 2, 2, MAX_VECTOR)
        low, high = training.tally().values[[0, -1]]
        if low == high:
            raise BattenError(f"`{training.inputs[0].label}` is constant. Leave it out of the model.")
        breaks = np.linspace(low, high, count + 1)
        breaks[[0, -1]] = low - (high - low) / 1000, high + (high - low) / 1000
    if len(breaks) == 0 or not (breaks[1:] > breaks[:-1]).all():
        raise options.wrong("breaks", "a number of intervals, or distinct cut points")
    if options.get("labels") is None:
        names = _interval_names(breaks, digits, right, include_end)
    elif options.get("labels") is False:
        names = ()
    elif len(names := _texts(options, "labels")) != len(breaks) - 1:
        raise options.wrong("labels", f"one for each of the {len(breaks) - 1} intervals")
    return Intervals(tuple(breaks.tolist()), right, include_end, names, options.flag("ordered_result"))


def _interval_names(breaks: Array, digits: int, right: bool, include_end: bool) -> tuple[str, ...]:
    """`(0,0.3]` and so on, with as many more digits as it takes to tell the breaks apart."""
    for shown in range(digits, max(digits, 12) + 1):
        ends = [f"{each + 0.0:.{shown}g}".replace("inf", "Inf") for each in breaks]
        if len(set(ends)) == len(ends):
            break
    else:
        return tuple(f"Range_{index}" for index in range(1, len(breaks)))
    if (ends[0], ends[-1]) == ("-Inf", "Inf"):
        ends[-1] = " Inf"  # R pads the two to one width.
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if include_end:
        index = 0 if right else -1
        names[index] = f"[{names[index][1:-1]}]"
    return tuple(names)


@dataclass(frozen=True)
class Numeric(OneColumn):
    """Numbers as they are, and labels by their position in `levels` or, with none, as they read."""

    levels: tuple[str, ...]
    truncate: bool

    def apply(self, columns: list[Column]) -> Column:
        column = columns[0]
        if self.levels:
            factor = labels(column)
            codes = factor.recode(self.levels)
            if (codes == UNSEEN).any():
                raise unknown("level", factor.levels[factor.codes[codes == UNSEEN][0]], self.levels)
            return np.where(codes < 0, np.nan, codes + 1.0)
        if isinstance(column, Factor) and not is_numeric(column):
            column = per_row(column, [_read(level) for level in column.levels])
        return np.trunc(numbers(column)) if self.truncate else numbers(column)


def _read(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text)  # Python alone reads 1_2 as 12.
    except ValueError:
        return math.nan


def as_numeric(training: LearningRows, options: Options, truncate: bool = False) -> Numeric:
    summary, source = training.summary(), training.inputs[0]
    if not isinstance(summary, Levels):
        return Numeric((), truncate)
    if isinstance(source, Learned):  # A level that no row has still holds its position.
        levels = source.rule.apply([np.empty(0)] * len(source.args))
        if isinstance(levels, Factor):
            return Numeric(levels.levels, truncate)
    readable = summary.logical or not all(math.isnan(_read(level)) for level in summary.levels)
    return Numeric(() if readable and not summary.ordered else summary.levels, truncate)
