"""The variables that a raw table offers: its columns with their gaps filled, and what can be made of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeAlias, cast

import numpy as np
from scipy.sparse import csr_array

from batten.arrays import Array, Index
from batten.data import ROW, TIMES, Column, Columns, Factor, Levels, in_memory
from batten.engine.blocks import indicator_block
from batten.errors import BattenError
from batten.formula import Name, evaluate, freeze, parse_expression
from batten.formula.elementwise import as_date
from batten.smooths.bases.pl import broken_line, spread_knots
from batten.surveys import Tally, stray_words, survey

MOST_LEVELS = 150
"""So many of a factor's levels are dense columns in the search. The rarer ones are its tail."""
LEAST_SHARED = 0.1
"""Text is an identifier unless this share of the rows have a label that another row has too."""
ROUNDING = 1e-12
"""Numbers that differ by less than this share of their size are one constant."""


class Expanded(NamedTuple):
    """A term's columns, whose coefficients have a ridge penalty, and the number of each one's penalty."""

    columns: Array
    bands: Index


@dataclass(frozen=True, eq=False)
class Number:
    """`tally` is of all the rows, and `values` of those that the search uses."""

    label: str
    tally: Tally
    values: Array
    _made: dict[tuple[int, bool], Expanded] = field(default_factory=dict)

    basis: ClassVar[str] = "pl"

    def knots(self, k: int) -> int:
        return min(k, len(self.tally.values))

    def width(self, k: int) -> int:
        return self.knots(k) - 1

    def expanded(self, k: int, alone: bool = False) -> Expanded:
        if (key := (self.knots(k), alone)) not in self._made:
            basis = broken_line(self.label, self.tally, spread_knots(self.tally, k), alone)
            columns = basis.local.rows({self.label: self.values}).times(basis.matrix[:, 1:])
            self._made[key] = Expanded(columns, basis.diagonals[:, 1:].argmax(axis=0))
        return self._made[key]


@dataclass(frozen=True, eq=False)
class Category:
    """`codes` number the levels from the commonest, in the rows that the search uses."""

    label: str
    levels: int
    codes: Index

    basis: ClassVar[str] = "re"

    def width(self, k: int) -> int:
        return min(self.levels, MOST_LEVELS)

    def expanded(self, k: int, alone: bool = False) -> Expanded:
        width = self.width(k)
        columns = indicator_block(np.where(self.codes < width, self.codes, -1), width).times(None)
        return Expanded(columns, np.zeros(width, np.intp))

    def tail(self) -> csr_array:
        """A column of zeros, in the place of an intercept, and then an indicator of each rarer level."""
        rows = np.flatnonzero(self.codes >= MOST_LEVELS)
        places = rows, self.codes[rows] - MOST_LEVELS + 1
        return csr_array((np.ones(len(rows)), places), (len(self.codes), self.levels - MOST_LEVELS + 1))


Feature: TypeAlias = Number | Category


def features_of(
    columns: Columns, kinds: dict[str, str], counts: Array | None, rows: Index, most_levels: tuple[int, int]
) -> list[Feature]:
    """Those that vary and repeat no earlier one. `counts` are frequencies, and the search uses `rows`.

    `most_levels` are for the first factor that needs so many, and for the rest. Rarer levels are pooled.
    """
    most, most_of_rest = most_levels
    found: dict[bytes, Feature] = {}
    for name, column in columns.items():
        for label, values in _readings(name, column, kinds[name], counts, most):
            if (feature := _feature(label, values, counts, rows)) is not None:
                if isinstance(feature, Category) and feature.levels > most_of_rest:
                    most = most_of_rest
                same = feature.values if isinstance(feature, Number) else _pattern(feature.codes)
                found.setdefault(same.tobytes(), feature)
    return list(found.values())


def _readings(
    name: str, column: Column, kind: str, counts: Array | None, most_levels: int
) -> Iterator[tuple[str, Column]]:
    """Each expression that may serve as a variable, with its values."""

    def read(text: str) -> Column:
        return cast(Column, evaluate(freeze(parse_expression(text), {label: summary}), {name: column}))

    label, is_time = Name(name).label, kind in TIMES
    if kind == "matrix":
        raise BattenError(f"`{name}` has several numbers in a row. Split it into columns, or give a formula.")
    text = label
    if isinstance(column, Factor):
        summary = cast(Levels, _summary(column, counts))
        if is_time := kind == "text" and _are_dates(column):
            text = f"as.Date({label})"
        elif kind == "text" and stray_words(summary):
            text = f"as.numeric({label})"
        else:
            if summary.counts[summary.counts > 1].sum() >= LEAST_SHARED * summary.counts.sum():
                if len(summary.levels) > most_levels:
                    text = f"commonest({label}, {most_levels - 1})"
                    column = read(text)
                    summary = cast(Levels, _summary(column, counts))
                yield f"addNA({text})", read(f"addNA({label})")
            return
    values = cast(Array, read(text) if isinstance(column, Factor) else column)
    finite = values[np.isfinite(values)]
    if not len(finite):
        return
    if np.isinf(values).any():
        low, high = float(finite.min()), float(finite.max())
        text, values = f"pmin(pmax({text}, {low!r}), {high!r})", values.clip(low, high)
    yield text, values
    for part in ("yday", "wday", "hour") if is_time else ():
        cyclic = evaluate(parse_expression(f"{part}(days)"), {"days": values})
        # Within one year, the day of the year says no more than the date does.
        if part != "yday" or np.ptp(finite) > 365:
            yield f"{part}({text})", cast(Array, cyclic)
    if (gaps := np.isnan(values)).any():
        yield f"is.na({text})", Factor(gaps.astype(np.int32), ("FALSE", "TRUE"))


def _feature(label: str, column: Column, counts: Array | None, rows: Index) -> Feature | None:
    """None if it is constant."""
    if isinstance(column, Factor):
        sizes = np.bincount(column.codes, counts)
        places, levels = np.argsort(np.argsort(-sizes, kind="stable")), int(np.count_nonzero(sizes))
        return Category(label, levels, places[column.codes[rows]]) if levels > 1 else None
    tally = cast(Tally, _summary(column, counts))
    if np.ptp(tally.values) <= ROUNDING * abs(tally.values[0]):
        return None
    if (gaps := np.isnan(column)).any():
        column = np.where(gaps, tally.quantile(0.5), column)
        tally = cast(Tally, _summary(column, counts))
    return Number(f"impute({label})", tally, column[rows])


def _summary(column: Column, counts: Array | None) -> Tally | Levels:
    chunk: Columns = {"x": column, ROW: np.zeros(len(column))}
    return survey(in_memory([(chunk, counts)]), ["x"], counted=["x"]).columns["x"]


def _pattern(codes: Index) -> Index:
    """The first row with each row's level, which is the same for factors that differ only in their labels."""
    _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    return firsts[places]


def _are_dates(column: Factor) -> bool:
    """Whether every label is a date with a full year, as 2024-01-31 is and the code 1-2-3 is not."""
    try:
        as_date(column)
    except BattenError:
        return False
    return all(level[:4].isdigit() for level in column.levels)
