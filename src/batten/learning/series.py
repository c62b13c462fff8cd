"""Rows in order of time within each series, in chunks that each begin with the rows just before their own.

Such a chunk is a *run*. The rows that it borrows have a frequency of zero, so a sum of terms that each look a
few rows back is a sum over runs, whatever the size of the data.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import ROW, Factor, Source, add, in_memory, number_label
from batten.data.large.batches import concatenate
from batten.data.table import spans
from batten.design.frame import SERIES, TIME, Frame, Rows
from batten.errors import BattenError
from batten.learning.sample import stacked, take_rows

S = TypeVar("S")

MOST_POSITION = 2**40
"""Beyond this a row's number is not its position, as in the later partitions of a Dask frame."""


class OrderError(BattenError):
    """The rows cannot be put in order of time."""


@dataclass(frozen=True)
class Series:
    """The rows of `source`, which `frame` has read with their times and series."""

    source: Source[Rows]
    frame: Frame
    dates: bool

    def runs(self, depth: int = 1) -> Source[Rows]:
        """Runs in which each row that counts has the `depth` rows before it, or all that its series has."""
        if not self.source.in_memory:
            return _StreamedRuns(self, depth)
        return in_memory(spans(len(self.ordered.y))).map(partial(_run, self.ordered, depth))

    @cached_property
    def ordered(self) -> Rows:
        """All the rows, by series and then by time. They must be in memory."""
        return self.sorted(self.joined(self.source.collect(lambda rows: rows)))

    def last(self) -> Rows:
        """The last row of each series."""
        rows = self.ordered if self.source.in_memory else _StreamedRuns(self, 1).stitch(_nothing).last
        return take_rows(rows, np.flatnonzero(np.roll(starts(rows), -1)))

    def joined(self, pieces: list[Rows]) -> Rows:
        if len(pieces) == 1:
            return pieces[0]
        rows = stacked(tuple(pieces), self.frame)
        keys = [
            {key: each.variables[key] for key in (TIME, SERIES) if key in each.variables} for each in pieces
        ]
        return rows._replace(variables=rows.variables | concatenate(keys))

    def sorted(self, rows: Rows, by_time: bool = True) -> Rows:
        """The rows by series, and `by_time` or else in the order in which they came, which must be that."""
        times, keys = np.asarray(rows.variables[TIME]), _keys(rows)
        if ((keys[1:] > keys[:-1]) | ((keys[1:] == keys[:-1]) & (times[1:] > times[:-1]))).all():
            return rows
        rows = take_rows(rows, np.lexsort((times, keys)) if by_time else np.argsort(keys, kind="stable"))
        wrong = np.flatnonzero((np.diff(np.asarray(rows.variables[TIME])) <= 0) & ~starts(rows)[1:])
        if len(wrong):
            raise self._disorder(take_rows(rows, slice(wrong[0], wrong[0] + 2)))
        return rows

    def _disorder(self, pair: Rows) -> OrderError:
        (time, *group), times = self.frame.order, np.asarray(pair.variables[TIME])
        first, second = np.asarray(pair.variables[ROW]).tolist()
        where = f"The rows at positions {first} and {second}" if second < MOST_POSITION else "Two rows"
        if group:
            own = pair.variables[SERIES]
            label = own.levels[own.codes[0]] if isinstance(own, Factor) else number_label(own[0])
            where += f", in the series where `{group[0].label}` is {label},"
        if times[0] > times[1]:
            return OrderError(
                f"Data that is read in pieces must be in time order within each series. {where} are not: "
                f"`{time.label}` goes from {self._shown(times[0])} back to {self._shown(times[1])}. "
                "Sort the data by time, or load it into a data frame."
            )
        remedy = "Give a `group` that tells them apart" if group else "Name the series with `group=`"
        return OrderError(
            f"{where} are at the same time: `{time.label}` is {self._shown(times[0])} in both. A series has "
            f"one row at each time. {remedy}, or average or drop the repeated rows."
        )

    def _shown(self, time: float) -> str:
        if not self.dates:
            return number_label(time)
        return str(np.datetime_as_string(np.datetime64(round(time * 86_400e3), "ms"), "auto"))


def starts(rows: Rows) -> Mask:
    """Which of these sorted rows are the first of their series."""
    first, keys = np.ones(len(rows.y), bool), _keys(rows)
    first[1:] = keys[1:] != keys[:-1]
    return first


def _keys(rows: Rows) -> Array | Index:
    own = rows.variables.get(SERIES)
    return np.zeros(len(rows.y), np.int8) if own is None else own.codes if isinstance(own, Factor) else own


def _run(rows: Rows, depth: int, own: slice) -> Rows:
    borrowed = min(depth, own.start)
    run = take_rows(rows, slice(own.start - borrowed, own.stop))
    if not borrowed:
        return run
    counts = np.ones(len(run.y)) if run.frequencies is None else run.frequencies.copy()
    counts[:borrowed] = 0.0
    return run._replace(frequencies=counts)


def _counting(rows: Rows, counted: Mask) -> Rows:
    return rows._replace(frequencies=rows.counts() * counted)


def _near(edges: Mask, depth: int) -> Mask:
    """The rows that are at most `depth` − 1 after a marked one."""
    place = np.arange(len(edges))
    return place - np.maximum.accumulate(np.where(edges, place, -depth)) < depth


def _nothing(rows: Rows) -> None:
    return None


class _Work(NamedTuple):
    """What a worker needs to add up runs. Its series has no source."""

    series: Series
    depth: int
    fn: Callable[[Rows], Any]

    def __call__(self, rows: Rows) -> "_Stretch | None":
        if not len(rows.y):
            return None
        rows = self.series.sorted(rows._replace(frequencies=rows.counts()), by_time=False)
        early = _near(starts(rows), self.depth)
        total = None if early.all() else self.fn(_counting(rows, ~early))
        return _Stretch(self, total, take_rows(rows, np.flatnonzero(early)), self.ends(rows))

    def ends(self, rows: Rows) -> Rows:
        return take_rows(rows, np.flatnonzero(_near(np.roll(starts(rows), -1)[::-1], self.depth)[::-1]))

    def merged(self, earlier: Rows, later: Rows) -> Rows:
        return self.series.sorted(self.series.joined([earlier, later]), by_time=False)


@dataclass(frozen=True)
class _Stretch:
    """The sum over consecutive chunks, but for each series' `first` rows, which wait for earlier ones."""

    work: _Work
    total: Any
    first: Rows
    last: Rows

    def __add__(self, other: "_Stretch") -> "_Stretch":
        work, total = self.work, add(self.total, other.total)
        seam = work.merged(_counting(self.last, np.zeros(len(self.last.y), bool)), other.first)
        ready = ~_near(starts(seam), work.depth) & (seam.counts() != 0)
        if ready.any():
            needed = np.flatnonzero(_near(ready[::-1], work.depth + 1)[::-1])
            total = add(total, work.fn(take_rows(_counting(seam, ready), needed)))
        first = work.merged(self.first, other.first)
        first = take_rows(first, np.flatnonzero(_near(starts(first), work.depth)))
        return _Stretch(work, total, first, work.ends(work.merged(self.last, other.last)))


@dataclass(frozen=True)
class _StreamedRuns(Source[Rows]):
    """Each series' rows come in time order. The series may follow each other, or be interleaved."""

    series: Series
    depth: int

    def stitch(self, fn: Callable[[Rows], Any]) -> _Stretch:
        work = _Work(replace(self.series, source=in_memory([])), self.depth, fn)
        found: _Stretch | None = self.series.source.sum(work.__call__)
        assert found is not None
        return found

    def sum(self, fn: Callable[[Rows], S]) -> S:
        found = self.stitch(fn)
        return add(found.total, fn(found.first))

    def remote_rows(self) -> int:
        return self.series.source.remote_rows()
