"""How each column is spread over the training rows: enough for grids, typical values and rugs.

A model file holds these profiles, and what it holds is coarse. Of the values of a measurement it keeps only
the least, the median and the greatest.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from batten.arrays import Array
from batten.data import ROW, TIMES, Columns, Levels, Source, in_memory
from batten.design.design import Design
from batten.design.frame import Frame, Rows
from batten.design.variables import Variable
from batten.engine.likelihoods.base import Least
from batten.formula import column_names, column_suffixes
from batten.formula.calendar import is_cycle
from batten.formula.lags import lags_in
from batten.learning.training import Training
from batten.surveys import Tally, survey

PROBABILITIES = np.linspace(0, 1, 201)
MOST_COUNTED = 200
"""Beyond this many, the number of distinct values is not kept."""
MOST_GROUP_VALUES = 6
"""A number with more distinct values than this forms groups at `GROUP_QUANTILES`."""
GROUP_QUANTILES = (0.1, 0.5, 0.9)
MOST_BINS, ROWS_PER_BIN = 20, 10


@dataclass(frozen=True)
class Profile:
    """A factor's `levels`, or a number's histogram."""

    kind: str
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    numbers: Array | None = None
    """The number behind each level, as in `Factor`."""
    edges: Array | None = None
    """Those of the bins. The first and last are the column's range, and the others are round numbers."""
    shares: Array | None = None
    """The share of the rows in each bin."""
    median: float = math.nan
    marks: Array | None = None
    """A few round values at which to draw a curve each."""
    least_positive: float | None = None
    """Where a logarithmic axis starts. None if there is a negative value, or no positive one."""
    distinct: int | None = None
    """The number of distinct values, if they are few."""
    values: Array | None = None
    """The distinct values, if they are few or name groups."""
    names_groups: bool = False
    """Whether the values name groups. Otherwise they are measurements, which a model file leaves out."""
    commonest: int = 0
    """The position of the commonest among the levels or values."""
    exact_quantiles: Array | None = None
    """These are values of the data, so a model file leaves them out."""
    row: Array | None = None
    """For a matrix, the mean of each of its columns. All else is of its cells together."""

    @property
    def quantiles(self) -> Array:
        """At `PROBABILITIES`. For a loaded model, those of the histogram."""
        if self.exact_quantiles is not None:
            return self.exact_quantiles
        assert self.edges is not None
        assert self.shares is not None
        return np.interp(PROBABILITIES, np.append(0.0, self.shares.cumsum()), self.edges)


def profile_columns(
    source: Source[Columns],
    frame: Frame,
    kinds: dict[str, str],
    known: dict[str, Profile],
    only: str | None = None,
) -> dict[str, Profile]:
    """By the column's name; and by label, for a number such as `I(a / b)`, a lag or a place in a cycle.

    A number such as `yday(date)`, which goes round many times along its column, has one by its label too.

    Those already `known` are not made again. With `only`, no other is made.
    """
    exprs = [*(each.expr for each in frame.variables), *frame.offsets]
    compound = [
        each.label
        for each in frame.variables
        if not each.levels
        and (len(column_names(each.expr)) > 1 or is_cycle(each.expr) or lags_in([each.expr]))
        and column_suffixes(each.expr) is None
    ]
    names = list(dict.fromkeys([*(name for expr in exprs for name in column_names(expr)), *compound]))
    names = [name for name in names if only in (None, name)]
    new = [name for name in names if name not in known]
    levels, profiles = levels_by_column(frame.variables), dict(known)
    rows = source.map(partial(training_columns, frame, compound))
    profiles |= {name: _matrix_profile(rows, name) for name in new if kinds.get(name) == "matrix"}
    new = [name for name in new if name not in profiles]
    surveyed = survey(rows, new, counted=new)
    for name, found in surveyed.columns.items():
        kind = "date" if kinds.get(name) in TIMES else kinds.get(name, "number")
        if isinstance(found, Levels):
            commonest = int(found.counts.argmax()) if found.levels else 0
            profiles[name] = Profile(kind, found.levels, found.ordered, found.numbers, commonest=commonest)
        else:
            profiles[name] = _tally_profile(kind, found, surveyed.rows, levels.get(name, 0))
    return {name: profiles[name] for name in names}


def _matrix_profile(rows: Source[tuple[Columns, Array | None]], name: str) -> Profile:
    cells = survey(rows.map(partial(_cells, name)), [name], counted=[name])
    totals, counts = rows.sum(partial(_column_totals, name))
    profile = _tally_profile("number", cast(Tally, cells.columns[name]), cells.rows, 0)
    return replace(profile, row=totals / np.maximum(counts, 1e-300))


def _as_matrix(name: str, chunk: tuple[Columns, Array | None]) -> tuple[Array, Array]:
    """A chunk's matrix, and how many times each cell counts."""
    matrix, frequencies = np.atleast_2d(np.transpose(np.asarray(chunk[0][name]))).T, chunk[1]
    return matrix, np.isfinite(matrix) * (1.0 if frequencies is None else frequencies[:, None])


def _cells(name: str, chunk: tuple[Columns, Array | None]) -> tuple[Columns, Array]:
    matrix, counts = _as_matrix(name, chunk)
    return {name: matrix.ravel()}, counts.ravel()


def _column_totals(name: str, chunk: tuple[Columns, Array | None]) -> tuple[Array, Array]:
    matrix, counts = _as_matrix(name, chunk)
    return (np.where(counts > 0, matrix, 0.0) * counts).sum(axis=0), counts.sum(axis=0)


def levels_by_column(variables: Iterable[Variable]) -> dict[str, int]:
    """The most levels that any factor has that is made from the column alone."""
    levels: dict[str, int] = {}
    for each in variables:
        if each.levels and len(names := column_names(each.expr)) == 1:
            levels[names[0]] = max(levels.get(names[0], 0), len(each.levels))
    return levels


def _tally_profile(kind: str, tally: Tally, rows: int, levels: int) -> Profile:
    """Values name groups if each is one of the model's `levels`, or if they are few and repeat."""
    profile, count = number_profile(kind, tally.quantile(PROBABILITIES), rows), len(tally.values)
    if count <= MOST_COUNTED:
        profile = replace(profile, distinct=count)
    if 0 < count <= max(levels, 2, min(MOST_GROUP_VALUES, rows // 2)):
        commonest = int(np.argmax(np.asarray(tally.counts)))
        return replace(profile, values=tally.values, names_groups=True, commonest=commonest)
    # Fewer values would be taken for groups.
    return replace(profile, values=tally.values) if MOST_GROUP_VALUES < count <= MOST_COUNTED else profile


def number_profile(kind: str, quantiles: Array, rows: int) -> Profile:
    """From the exact quantiles at `PROBABILITIES`."""
    low, high, last = float(quantiles[0]), float(quantiles[-1]), len(quantiles) - 1
    inner = round_cuts(quantiles, min(max(rows // ROWS_PER_BIN, 1), MOST_BINS))
    shares = np.diff([0, *quantiles.searchsorted(inner), len(quantiles)]) / len(quantiles)
    least = None
    if low >= 0 and high > 0:
        least = low or float(f"{quantiles[quantiles > 0][0]:.0e}")
    return Profile(
        kind, edges=np.array([low, *inner, high]), shares=shares, median=float(quantiles[last // 2]),
        marks=_marks(kind, quantiles), least_positive=None if least is None else min(least, high),
        exact_quantiles=quantiles,
    )  # fmt: skip


def round_cuts(quantiles: Array, bins: int, finer: int = 0) -> list[float]:
    """Where bins of about equal size meet, with `finer` more digits than keep each from its neighbours."""
    cuts = sorted(set(quantiles[np.arange(bins + 1) * (len(quantiles) - 1) // bins].tolist()))
    rounded = {
        round(b, finer + _digits(min(b - a, c - b)))
        for a, b, c in zip(cuts, cuts[1:], cuts[2:], strict=False)
    }
    return sorted(each for each in rounded if cuts[0] < each < cuts[-1])


def _marks(kind: str, quantiles: Array) -> Array:
    """Rounded to about a hundredth of their spread, as they are to be read in a legend."""
    values = np.interp(GROUP_QUANTILES, PROBABILITIES, quantiles)
    if not values[0] < values[-1]:
        return quantiles[[0, -1]]
    digits = 1 + _digits(float(values[-1] - values[0]))
    return np.unique(np.round(values, max(digits, 0) if kind == "date" else digits))


def _digits(gap: float) -> int:
    """The decimal places of the first digit of a positive number."""
    return -math.floor(math.log10(gap)) if 0 < gap < math.inf else 0


def training_columns(frame: Frame, compound: list[str], columns: Columns) -> tuple[Columns, Array | None]:
    """The chunk's training rows as the user's columns and the `compound` variables, and their frequencies."""
    rows = frame.evaluate(columns)
    if len(rows.y) < len(columns[ROW]):
        kept = np.isin(np.asarray(columns[ROW]), np.asarray(rows.variables[ROW]))
        columns = {name: column[kept] for name, column in columns.items()}
    return {label: rows.variables[label] for label in compound} | columns, rows.frequencies


def column_ranges(source: Source[Columns], frame: Frame | None) -> dict[str, tuple[float, float]]:
    """Those of the columns of numbers, over the rows that the `frame` keeps or else over all."""
    ends = source.sum(partial(_column_ends, frame))
    return {name: (float(low), -float(high)) for name, (low, high) in ends.items() if low <= -high}


def sampled_ranges(training: Training) -> dict[str, tuple[float, float]] | None:
    """For data that is read in pieces, those of the rows that were drawn from it."""
    return None if training.drawn is None else column_ranges(in_memory([training.drawn]), training.frame)


def _column_ends(frame: Frame | None, columns: Columns) -> dict[str, tuple[Least, Least]]:
    """The least value, and the greatest with its sign changed."""
    kept = columns if frame is None else training_columns(frame, [], columns)[0]
    return {
        name: (
            Least(np.fmin.reduce(e, None, initial=np.inf)),
            Least(-np.fmax.reduce(e, None, initial=-np.inf)),
        )
        for name, e in kept.items()
        if name != ROW and isinstance(e, np.ndarray)
    }


def column_means(source: Source[Rows], design: Design, total: float) -> Array:
    """The mean row of the model matrix: in the engine's order, but not whitened."""
    centred = [
        span.label
        for span in design.spans.values()
        if span.part is not None and span.part.by is None and span.part.is_centred
    ]
    if all(span.term is None or span.label in centred for span in design.spans.values()):
        return np.eye(1, design.size)[0] * design.intercept
    return source.sum(partial(_column_sums, design, centred)) / total


def _column_sums(design: Design, without: list[str], rows: Rows) -> Array:
    counts = rows.counts()
    return design.matrix(rows.variables, without, whitened=False).transpose_matvec(counts)
