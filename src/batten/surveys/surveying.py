"""One pass that learns what knots, levels and learned transforms need to know of the data.

The answer is the same however the rows are split or ordered. Missing values and rows of frequency
zero are left out.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from batten.arrays import Array
from batten.data.columns import ROW, Column, Columns, Factor, missing
from batten.data.levels import LevelCounts, Levels
from batten.data.source import Source, add, in_memory
from batten.errors import BattenError
from batten.hashing import Keys, scramble
from batten.surveys.sketches import Histogram, Moments, Range, Smallest, distinct, keys_of, rounded, values_of
from batten.surveys.summaries import Points, Survey, Tally, moments
from batten.threads import parallel_map

MOST_VALUES = 2**20
MOST_POINTS = 2**15

Chunk: TypeAlias = tuple[Columns, Array | None]
Names: TypeAlias = tuple[str, ...]


class _Selected(NamedTuple):
    """The wanted columns of a chunk's rows that count."""

    columns: dict[str, Any]
    frequencies: Array | None
    rows: int

    @property
    def total(self) -> float:
        return float(self.rows if self.frequencies is None else self.frequencies.sum())


class _Numbers(NamedTuple):
    """The sketches of a column of numbers."""

    smallest: Smallest
    extent: Range
    moments: Moments | None


def survey(
    source: Source[Chunk],
    names: Iterable[str],
    *,
    counted: Collection[str] = (),
    points: Iterable[tuple[str, ...]] = (),
) -> Survey:
    """Summarise chunks of (columns, frequencies).

    Each of `names` gets a `Tally` or `Levels`, by its type; the tallies of those in `counted` have
    counts. Each tuple of names in `points` gets its `Points`.
    """
    names, points = tuple(dict.fromkeys((*names, *counted))), tuple(points)
    wanted = {*names, *(name for each in points for name in each)}
    selected = source.map(partial(_select, wanted))
    summarise = _in_memory if source.in_memory else _in_passes
    return summarise(selected, names, frozenset(counted), points)


def _in_memory(
    source: Source[_Selected], names: Names, counted: Collection[str], points: Sequence[Names]
) -> Survey:
    chunks = source.collect(lambda chunk: chunk)
    rows, total = sum(chunk.rows for chunk in chunks), sum(chunk.total for chunk in chunks)
    summarise = partial(_whole_column, chunks, counted)
    summaries = parallel_map(summarise, names) if rows > 2**15 else map(summarise, names)
    sketches = in_memory(chunks).sum(partial(_sketch_points, points)) if points else {}
    return Survey(dict(zip(names, summaries, strict=True)), _finish_points(sketches), rows, total)


def _in_passes(
    source: Source[_Selected], names: Names, counted: Collection[str], points: Sequence[Names]
) -> Survey:
    """One pass of sketches, and another to count the rows of any column that had to be thinned."""
    # Of many rows on a cluster, only the smallest keys need be sent. The margin allows for ties and gaps,
    # and if it is not enough the pass is made again with no bound.
    share = 4 * MOST_VALUES / max(source.remote_rows() if names else 0, 1)
    for bound in [_key_at(share), None] if share < 1 else [None]:
        sketches, of_points, rows, total = source.sum(partial(_sketch, names, counted, points, bound))
        finished: list[Any] = parallel_map(_finish_column, [sketches[name] for name in names])
        if None not in finished:
            break
    columns = dict(zip(names, finished, strict=True))
    kept = {
        name: each.values for name in counted if isinstance(each := columns[name], Tally) and each.thinned
    }
    if kept:
        borders = {name: _borders(values) for name, values in kept.items()}
        for name, histogram in source.sum(partial(_count_nearest, borders)).items():
            exact = sketches[name].moments
            columns[name] = Tally(kept[name], histogram.counts(), True, (exact.mean, exact.squares))
    return Survey(columns, _finish_points(of_points), rows, total)


def _select(names: Collection[str], chunk: Chunk) -> _Selected:
    columns, frequencies = chunk
    selected = {name: columns[name] for name in names}
    for name, column in selected.items():
        if not isinstance(column, Factor) and column.ndim > 1:
            if column.shape[1] > 1:
                raise BattenError(
                    f"`{name}` has {column.shape[1]} columns. Only one column can be used here."
                )
            selected[name] = column[:, 0]
    if frequencies is None:
        rows = columns[ROW] if ROW in columns else next(iter(columns.values()), ())
        return _Selected(selected, None, len(rows))
    if not (present := frequencies > 0).all():
        selected, frequencies = {name: each[present] for name, each in selected.items()}, frequencies[present]
    return _Selected(selected, frequencies, len(frequencies))


def _known(values: Array, frequencies: Array | None) -> tuple[Array, Array | None]:
    absent = missing(values)
    if absent is None:
        return values, frequencies
    return values[~absent], None if frequencies is None else frequencies[~absent]


def _whole_column(chunks: Sequence[_Selected], counted: Collection[str], name: str) -> Tally | Levels:
    """The summary of a column in memory, where one sort is faster than merging sketches."""
    if isinstance(chunks[0].columns[name], Factor):
        return reduce(
            add, (LevelCounts.of(columns[name], weights) for columns, weights, _ in chunks)
        ).finish()
    parts = [columns[name] for columns, _, _ in chunks]
    if name not in counted and (thinned := _thinned_unsorted(parts)):
        return thinned
    values = np.concatenate(parts, dtype=np.float64)
    weights = None
    if name in counted and any(each is not None for _, each, _ in chunks):
        weights = np.concatenate([np.ones(rows) if each is None else each for _, each, rows in chunks])
    values, counts = distinct(*_known(values, weights), count=name in counted)
    if len(values) <= MOST_VALUES:
        return Tally(values, counts)
    keys = np.concatenate([keys_of(values[start : start + 2**15]) for start in range(0, len(values), 2**15)])
    keys.partition(MOST_VALUES)
    kept = _kept_values(keys[:MOST_VALUES], Range(values[0], values[-1]))
    if counts is None:
        return Tally(kept, None, True)
    nearest = np.bincount(_borders(kept).searchsorted(values), counts, len(kept))
    return Tally(kept, nearest.astype(np.float64), True, moments(values, counts))


def _thinned_unsorted(parts: Sequence[Array]) -> Tally | None:
    """The tally of a long column from the few keys that can be among the smallest, if ties leave enough."""
    fraction = 1.25 * MOST_VALUES / max(sum(map(len, parts)), 1)
    if fraction > 0.75 or len(np.unique(parts[0])) < 0.9 * len(parts[0]):
        return None
    bound, extent, small = _key_at(fraction), None, []
    for part in parts:
        values, _ = _known(part, None)
        keys = keys_of(values)
        small.append(keys.compress(keys <= bound))
        extent = add(extent, Range.of(values))
    keys, _ = distinct(np.concatenate(small), None, count=False)
    if extent is None or len(keys) <= MOST_VALUES:
        return None
    return Tally(_kept_values(keys[:MOST_VALUES], extent), None, True)


def _key_at(share: float) -> np.uint64:
    """The key below which this share of all keys lie."""
    return np.uint64(share * 2**64)


def _kept_values(keys: Keys, extent: Range) -> Array:
    return distinct(np.append(values_of(keys), [extent.low, extent.high]), None, count=False)[0]


def _borders(values: Array) -> Array:
    """The points halfway between neighbours."""
    return values[:-1] / 2 + values[1:] / 2


def _sketch(
    names: Names, counted: Collection[str], points: Sequence[Names], bound: np.uint64 | None, chunk: _Selected
) -> tuple[Any, ...]:
    columns, frequencies, rows = chunk
    by_name = {name: _sketch_column(columns[name], frequencies, name in counted, bound) for name in names}
    return by_name, _sketch_points(points, chunk), rows, chunk.total


def _sketch_column(
    column: Column, frequencies: Array | None, count: bool, bound: np.uint64 | None
) -> LevelCounts | _Numbers:
    if isinstance(column, Factor):
        return LevelCounts.of(column, frequencies)
    values, weights = _known(column, frequencies)
    counts = exact = None
    if count:
        counts = np.ones(len(values)) if weights is None else weights
        exact = Moments(float(counts.sum()), *moments(values, counts))
    smallest = Smallest.of(MOST_VALUES, keys_of(values), counts)
    # Only a long chunk with hardly a tie suggests enough distinct values to fill the sketch below the bound.
    untied = smallest.size >= 0.99 * min(len(values), MOST_VALUES) > MOST_VALUES / 256
    if bound is not None and untied:
        smallest = smallest.below(bound)
    return _Numbers(smallest, Range.of(values), exact)


def _finish_column(sketch: LevelCounts | _Numbers) -> Tally | Levels | None:
    """None if a guessed bound on the keys has left too few."""
    if isinstance(sketch, LevelCounts):
        return sketch.finish()
    smallest = sketch.smallest.merged()
    keys, counts = smallest.pieces[0]
    if smallest.bound is None:
        return Tally(*distinct(values_of(keys), counts, count=counts is not None))
    return Tally(_kept_values(keys, sketch.extent), None, True) if len(keys) == MOST_VALUES else None


def _count_nearest(borders: dict[str, Array], chunk: _Selected) -> dict[str, Histogram]:
    columns, frequencies, _ = chunk
    histograms = {}
    for name, edges in borders.items():
        values, weights = _known(columns[name], frequencies)
        # Searching in sorted order is several times faster.
        values, counts = distinct(values.copy(), weights, count=True)
        assert counts is not None
        histograms[name] = Histogram(len(edges) + 1, ((edges.searchsorted(values), counts),))
    return histograms


def _sketch_points(points: Sequence[tuple[str, ...]], chunk: _Selected) -> dict[tuple[str, ...], Any]:
    sketches = {}
    for names in points:
        for name in names:
            if isinstance(chunk.columns[name], Factor):
                raise BattenError(f"`{name}` is a factor, and a smooth of several variables needs numbers.")
        values, _ = _known(np.array([chunk.columns[name] for name in names]).T, None)
        # Otherwise the last digits would multiply the points, and decide which of them are kept.
        kept = rounded(values)
        keys = reduce(lambda left, right: scramble(left) + right, map(keys_of, kept.T))
        sketches[names] = Smallest.of(MOST_POINTS, keys, kept), Range.of(values.T)
    return sketches


def _finish_points(sketches: dict[tuple[str, ...], Any]) -> dict[tuple[str, ...], Points]:
    points = {}
    for names, (smallest, extent) in sketches.items():
        smallest = smallest.merged()
        values = smallest.pieces[0][1]
        points[names] = Points(
            values[np.lexsort(values.T[::-1])], smallest.bound is not None, extent.low, extent.high
        )
    return points
