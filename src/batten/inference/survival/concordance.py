"""Harrell's concordance: how often, of two rows at risk together, the one that fails has the higher risk."""

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.engine.risk_sets import EventTimes, RiskCells
from batten.families.lifetimes import EVENT, Lifetimes
from batten.fitting.cox import row_cells, stratum_codes
from batten.fitting.fit import Fit, stored
from batten.inference.diagnostics.sampling import sample_rows
from batten.jit import kernel

MOST_ROWS = 500_000
"""Of data that is read in pieces, a sample of this many rows is ranked."""
SAME_RISK = 1e-11
"""Linear predictors that differ by less than this share of the largest differ only by rounding."""


@stored("concordance")
def concordance(fit: Fit) -> float:
    """Pairs are within strata, and count by the product of their weights. Equal risks count as a half.

    A row that is censored at the time of an event outlives it, and tied events are not compared. It is NaN
    unless the response is censored only on the right.
    """
    table = fit.training_data().table
    rows = sample_rows(fit, fit.rows if table.in_memory else MOST_ROWS)
    lifetimes, eta = Lifetimes.of(np.asarray(rows.y)), fit.eta(rows)
    if (lifetimes.status > EVENT).any() or not lifetimes.event.any():
        return np.nan
    stratum, event = stratum_codes(fit.frame.strata, rows.variables, len(rows.y)), lifetimes.event
    # Counting every event as tied gives each event time a cell to itself.
    twice = np.full(np.count_nonzero(event), 2.0)
    timeline = RiskCells.of(EventTimes(stratum[event], lifetimes.time[event], twice, twice).totalled(), True)
    cells, entries = row_cells(fit.frame.strata, timeline, rows)
    entries = timeline.cells(stratum, np.full(len(cells), -1e300)) if entries is None else entries
    ranks = _ranks(eta if fit.family.has_baseline else -eta[0])
    pairs = _count_pairs(cells, np.argsort(cells), entries, np.argsort(entries), ranks, rows.mass(), event)
    return (pairs[0] + pairs[1] / 2) / pairs[2] if pairs[2] > 0 else np.nan


def _ranks(values: Array) -> Index:
    """From 1 up, with no gaps."""
    order, ranks = np.argsort(values), np.empty(len(values), np.int64)
    rises = np.diff(values[order], prepend=-np.inf) > SAME_RISK * np.abs(values).max()
    ranks[order] = np.cumsum(rises)
    return ranks


@kernel
def _add(tree: Array, rank: int, weight: float) -> None:
    while rank < len(tree):
        tree[rank] += weight
        rank += rank & -rank


@kernel
def _up_to(tree: Array, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


@kernel
def _count_pairs(
    exits: Index, by_exit: Index, entries: Index, by_entry: Index, ranks: Index, weights: Array, event: Mask
) -> tuple[float, float, float]:
    """The concordant pairs, the tied ones and all, going back in time with Fenwick's (1994) tree of ranks."""
    tree = np.zeros(ranks.max() + 1)
    concordant = tied = pairs = 0.0
    joined = left = len(exits) - 1
    for place in range(len(exits) - 1, -1, -1):
        i = by_exit[place]
        if not event[i]:
            continue
        while joined >= 0 and exits[by_exit[joined]] > exits[i]:
            _add(tree, ranks[by_exit[joined]], weights[by_exit[joined]])
            joined -= 1
        while left >= 0 and entries[by_entry[left]] > exits[i]:
            _add(tree, ranks[by_entry[left]], -weights[by_entry[left]])
            left -= 1
        below = _up_to(tree, ranks[i] - 1)
        concordant += weights[i] * below
        tied += weights[i] * (_up_to(tree, ranks[i]) - below)
        pairs += weights[i] * _up_to(tree, len(tree) - 1)
    return concordant, tied, pairs
