"""The distinct values that a basis learns from, with those that differ only by rounding taken as one.

Knots follow the distinct values, so a value that a rolling mean has turned into thirty must not count thirty
times.
"""

from dataclasses import replace

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.surveys import Survey, Tally
from batten.threads import parallel_map

DOUBLE_ROUNDING, SINGLE_ROUNDING = 1e-12, 5e-7
"""What arithmetic leaves in each precision, as a share of the values' size."""
CROWDED, NEGLIGIBLE = 1e-3, 1e-5
"""In each precision, a gap is real above this share: of the mean gap, and of the quartiles' range."""
FEWEST_TIES, VOID = 3, 30
"""Single precision's rounding shows as at least so many tiny gaps, with all others so many times wider."""
SLAB = 2**15
"""How many gaps are looked at together, so that they stay in cache."""


def distinct_values(values: Array) -> Array:
    """One of each run of the sorted values that are equal but for rounding. The range stays as it is."""
    if (firsts := _firsts(values)) is None:
        return values
    kept = values[firsts]
    kept[-1] = values[-1]
    return kept


def merge_long_tallies(found: Survey) -> None:
    """Give each long tally its `distinct_values`, in place. A copy would be the peak of a fit's memory."""
    long = {
        label: each
        for label, each in found.columns.items()
        if isinstance(each, Tally) and each.counts is None and len(each.values) >= 16 * SLAB
    }
    found.columns.update(zip(long, parallel_map(_merged_in_place, list(long.values())), strict=True))


def _merged_in_place(tally: Tally) -> Tally:
    values, last, end = tally.values, tally.values[-1], 0
    if (firsts := _firsts(values)) is None:
        return tally
    for start in range(0, len(values), SLAB):
        kept = values[start : start + SLAB][firsts[start : start + SLAB]]
        values[end : end + len(kept)] = kept
        end += len(kept)
    values[end - 1] = last
    return replace(tally, values=values[:end])


def distinct_points(points: Array) -> Array:
    """The same for sorted rows, whose coordinates are compared one at a time."""
    merged = points
    for axis, column in enumerate(points.T):
        values = np.unique(column)
        if (firsts := _firsts(values)) is not None:
            kept, merged = values[firsts], merged.copy()
            merged[:, axis] = kept[kept.searchsorted(column, "right") - 1]
    return points if merged is points else np.unique(merged, axis=0)


def _firsts(values: Array) -> Mask | None:
    """Which of the sorted values begin a run; None if they all do."""
    if len(values) < 3:
        return None
    # Quartiles, unlike the range, are not set by a sentinel.
    low, high = float(values[len(values) // 4]), float(values[-1 - len(values) // 4])
    size = max(abs(low), abs(high))
    largest = max(size, abs(float(values[0])), abs(float(values[-1])))
    spread = high - low if high - low > DOUBLE_ROUNDING * size else float(values[-1] - values[0])
    double = min(DOUBLE_ROUNDING * largest, CROWDED * spread / len(values))
    bound = min(SINGLE_ROUNDING * size, NEGLIGIBLE * spread)
    near, ties, apart = _short_gaps(values, double, bound)
    if not (len(near) or ties):
        return None
    ends = values[near + 1]
    repeats = near[ends - values[near] <= DOUBLE_ROUNDING * np.maximum(np.abs(ends), size)]
    single = apart and ties >= FEWEST_TIES and _is_single_rounding(values, bound)
    if not (single or len(repeats)):
        return None
    firsts = np.append(True, np.diff(values) > bound) if single else np.ones(len(values), bool)
    firsts[repeats + 1] = False
    return firsts


def _short_gaps(values: Array, double: float, single: float) -> tuple[Index, int, bool]:
    """Where the gaps up to `double` are; how many are up to `single`; and whether the rest are far wider."""
    near, ties, apart = [np.zeros(0, np.intp)], 0, True
    for start in range(0, len(values) - 1, SLAB):
        slab = values[start : start + SLAB + 1]
        gaps = slab[1:] - slab[:-1]
        if (least := gaps.min()) <= double:
            near.append(start + np.flatnonzero(gaps <= double))
        if apart and least <= VOID * single:
            tied = np.count_nonzero(gaps <= single)
            ties, apart = ties + int(tied), bool(tied == np.count_nonzero(gaps <= VOID * single))
    return np.concatenate(near), ties, apart


def _is_single_rounding(values: Array, bound: float) -> bool:
    """Whether the gaps up to `bound` join the values in tight runs, given that these lie far apart.

    Real values can be as close as single precision's rounding, but then others are nearly as close, or they
    are whole numbers such as seconds.
    """
    tied = np.diff(values) <= bound
    widths = values[np.append(~tied, True)] - values[np.append(True, ~tied)]
    return bool(widths.max() <= bound and (values % 1).any())
