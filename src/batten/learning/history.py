"""The series that lags are looked up in: each lagged column by group and time, from every row of a table.

A row is found by its time and never by its position. So the order of the rows does not matter, a missing day
gives a missing lag, and a row that the fit leaves out still serves as the past of others. Of data that is
read in pieces, only these series are held.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import TIMES, Column, Columns, Factor, Table, as_factor, number_label
from batten.data.large.batches import concatenate
from batten.design.values import as_numbers, column_of, incomplete, take
from batten.errors import BattenError
from batten.formula import Expr, column_names, parse_expression
from batten.formula.lags import Lag
from batten.formula.values import numbers
from batten.jit import kernel

MOST_STREAMED_ROWS = 20_000_000
"""Of data that is read in pieces. The series of so many rows take about 1 GB to sort."""
SAME_TIME = 1e-3
"""Two times are one if they differ by less than this share of the least step: by rounding, that is."""


@dataclass(frozen=True)
class Clock:
    """Places a row in its series."""

    time: Expr
    groups: tuple[str, ...]

    @classmethod
    def of(cls, lag: Lag) -> "Clock":
        return cls(parse_expression(lag.time), lag.groups)

    @property
    def names(self) -> tuple[str, ...]:
        return (*column_names(self.time), *self.groups)

    def times(self, columns: Columns) -> Array:
        return as_numbers(column_of(self.time, columns), self.time.label, "the times of a lag, unless dates,")

    def factors(self, columns: Columns) -> list[Factor]:
        found = (columns[name] for name in self.groups)
        return [each if isinstance(each, Factor) else as_factor(each.ravel()) for each in found]


@dataclass(frozen=True)
class History:
    """One column's `values`, sorted by the number of their series and then by time."""

    lag: Lag
    clock: Clock
    levels: tuple[tuple[str, ...], ...]
    series: Index
    times: Array
    values: Column
    """With one missing value after the rest, which the place −1 finds."""
    tolerance: float

    def __call__(self, columns: Columns) -> Column:
        """The lagged values for some of the table's rows."""
        times = np.array(self.clock.times(columns))
        series = _series(self.clock.factors(columns), self.levels, len(times))
        steps = np.array(self.lag.steps)
        places = np.empty((len(times), len(steps)), np.intp)
        _locate(self.series, self.times, series, times, steps, self.tolerance, places)
        return self.values[places[:, 0] if len(steps) == 1 else places]


_HISTORIES: WeakKeyDictionary[Table, dict[Lag, History]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Lookup:
    """Adds lagged columns to the chunks of one table. It can be sent to workers."""

    histories: tuple[History, ...]
    names: list[str]
    """The columns that a chunk must have."""

    @classmethod
    def of(cls, table: Table, lags: Iterable[Lag], names: Collection[str]) -> "Lookup":
        """For those of the `lags` whose column is among `names`."""
        known, wanted = _HISTORIES.setdefault(table, {}), [each for each in lags if each.column in names]
        for lag in wanted:
            if lag not in known:
                known[lag] = _history(table, lag)
        return cls(tuple(known[each] for each in wanted), cls.reading(wanted, names))

    @staticmethod
    def reading(lags: Iterable[Lag], names: Collection[str]) -> list[str]:
        """The columns, and the times and groups of those that are lagged."""
        return list(dict.fromkeys([*names, *clock_names(each for each in lags if each.column in names)]))

    def __call__(self, columns: Columns) -> Columns:
        return columns | {each.lag.key: each(columns) for each in self.histories}


def looking_up(
    table: Table, lags: Sequence[Lag], names: list[str], fn: Callable[[Columns], Any]
) -> tuple[list[str], Callable[[Columns], Any]]:
    """The columns to read, and `fn` for chunks of them, so that it finds its lags."""
    if not lags:
        return names, fn
    lookup = Lookup.of(table, lags, names)
    return lookup.names, partial(_after, lookup, fn)


def _after(lookup: Lookup, fn: Callable[[Columns], Any], columns: Columns) -> Any:
    return fn(lookup(columns))


def clock_names(lags: Iterable[Lag]) -> list[str]:
    """The columns that give the lags their times and groups."""
    return [name for lag in lags for name in Clock.of(lag).names]


@dataclass(frozen=True)
class _Pieces:
    """Chunks whose sum is all of them, up to a number of rows."""

    chunks: tuple[Columns, ...]
    rows: int
    most: float

    def __add__(self, other: "_Pieces") -> "_Pieces":
        if self.rows + other.rows > self.most:
            raise BattenError(
                f"Lags are looked up in at most {MOST_STREAMED_ROWS:,} rows of data that is read in pieces. "
                "Store the lagged values as a column, or as a column of equal lists."
            )
        return _Pieces(self.chunks + other.chunks, self.rows + other.rows, self.most)


def _known_rows(names: list[str], most: float, columns: Columns) -> _Pieces:
    own = {name: columns[name] for name in names}
    absent = incomplete(own.values())
    own = own if absent is None else take(own, ~absent)
    return _Pieces((own,), len(own[names[0]]), most)


def _history(table: Table, lag: Lag) -> History:
    clock = Clock.of(lag)
    names = list(dict.fromkeys((lag.column, *clock.names)))
    for name in names:
        if table.kind(name) == "matrix":
            raise BattenError(f"A lag needs one value of `{name}` in each row, and it is a matrix.")
    most = np.inf if table.in_memory else MOST_STREAMED_ROWS
    columns = concatenate(table.source(names).sum(partial(_known_rows, names, most)).chunks)
    times, factors, values = clock.times(columns), clock.factors(columns), columns[lag.column]
    levels = tuple(each.levels for each in factors)
    series = _series(factors, levels, len(times))
    order = np.lexsort((times, series))
    order = order[np.isfinite(times[order])]
    series, times = series[order], times[order]
    if isinstance(values, Factor) and len(lag.steps) > 1:
        values = numbers(values)
    raw = (values.codes if isinstance(values, Factor) else values)[order]

    tolerance = _tolerance(lag.steps, times)
    repeated = (series[1:] == series[:-1]) & (np.diff(times) <= tolerance)
    if (clashes := np.flatnonzero(repeated & (raw[1:] != raw[:-1]))).size:
        row = order[clashes[0]]
        place = "".join(
            f", {name} = {f.levels[f.codes[row]]}" for name, f in zip(lag.groups, factors, strict=True)
        )
        dated = lag.time in names and table.kind(lag.time) in TIMES
        when = pd.Timestamp(times[clashes[0]], unit="D").round("s") if dated else None
        raise BattenError(
            f"`{lag.column}` has different values at {lag.time} = {when or number_label(times[clashes[0]])}"
            f"{place}, so its lag is ambiguous. Name the column that tells the series apart, as in "
            "`group = city`, or remove the repeated rows."
        )
    first = np.append(True, ~repeated)[: len(times)]
    padded: Column
    if isinstance(values, Factor):
        padded = Factor(np.append(raw[first], -1), values.levels, values.ordered, values.numbers)
    else:
        padded = np.append(raw[first], np.nan)
    return History(lag, clock, levels, series[first], times[first], padded, tolerance)


def _tolerance(steps: tuple[float, ...], times: Array) -> float:
    """Far less than a step between the lags or a usual one between the rows."""
    between_rows, between_lags = np.diff(times), np.diff(np.unique([0.0, *steps]))
    usual = np.median(between_rows[between_rows > 0]) if (between_rows > 0).any() else 1.0
    return SAME_TIME * float(between_lags.min(initial=usual))


def _series(factors: list[Factor], levels: tuple[tuple[str, ...], ...], rows: int) -> Index:
    """A number for each row's combination of levels, or −1 if one is missing or unknown."""
    series = np.zeros(rows, np.int64)
    for factor, own in zip(factors, levels, strict=True):
        codes = factor.recode(own)
        series = np.where((codes < 0) | (series < 0), -1, series * len(own) + codes)
    return series


@kernel
def _locate(
    known_series: Index,
    known_times: Array,
    series: Index,
    times: Array,
    steps: Array,
    tolerance: float,
    places: Index,
) -> None:
    """Find each row's series at each step before its time, or −1. The next earlier entry is tried first."""
    count = len(known_times)
    for i in range(len(times)):
        place = 0
        for j in range(len(steps)):
            wanted, place = times[i] - steps[j], place - 1
            if place < 0 or known_series[place] != series[i] or abs(known_times[place] - wanted) > tolerance:
                place, end = 0, count
                while place < end:
                    middle = (place + end) // 2
                    if known_series[middle] < series[i] or (
                        known_series[middle] == series[i] and known_times[middle] < wanted - tolerance
                    ):
                        place = middle + 1
                    else:
                        end = middle
            found = place < count and known_series[place] == series[i]
            places[i, j] = place if found and abs(known_times[place] - wanted) <= tolerance else -1
