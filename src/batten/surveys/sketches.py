"""Summaries of some rows that add up to the summary of all of them, however they are split."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batten.arrays import Array, Index
from batten.hashing import INVERSES, Keys, scramble


def keys_of(values: Array) -> Keys:
    # Adding zero turns -0.0 into 0.0.
    return scramble((values + 0.0).view(np.uint64))


def rounded(values: Array) -> Array:
    """The values without their last twelve bits, in which arithmetic leaves its rounding."""
    return ((values.view(np.uint64) + np.uint64(2**11)) & ~np.uint64(2**12 - 1)).view(np.float64)


def values_of(keys: Keys) -> Array:
    return scramble(keys, INVERSES).view(np.float64)


def distinct(values: NDArray[Any], weights: Array | None, count: bool) -> tuple[NDArray[Any], Array | None]:
    """The sorted distinct values and, if `count`, the weight at each. May sort `values` in place."""
    if count and weights is not None:
        order = values.argsort()
        values, weights = values[order], weights[order]
    else:
        values.sort()
    first = np.empty(len(values), dtype=bool)
    first[:1] = True
    np.not_equal(values[1:], values[:-1], out=first[1:])
    if np.count_nonzero(first) == len(values):
        return values, None if not count else np.ones(len(values)) if weights is None else weights
    if not count:
        return values[first], None
    starts = np.flatnonzero(first)
    if weights is None:
        return values[starts], np.diff(starts, append=len(values)).astype(np.float64)
    return values[starts], np.add.reduceat(weights, starts)


@dataclass(frozen=True)
class Smallest:
    """The `limit` smallest distinct keys: the bottom-k sketch of Cohen and Kaplan (2007).

    Each piece is sorted keys and what goes with them: nothing, a count, or a row of a matrix. Pieces
    are merged only when many have piled up, so that adding a small one is cheap. Once keys have been
    dropped, `bound` is the greatest that can still be among the smallest, and counts are given up.
    """

    limit: int
    pieces: tuple[tuple[Keys, Array | None], ...]
    size: int
    bound: np.uint64 | None = None

    @staticmethod
    def of(limit: int, keys: Keys, cargo: Array | None) -> "Smallest":
        if cargo is not None and cargo.ndim == 2:
            keys, first = np.unique(keys, return_index=True)
            cargo = cargo[first[:limit]]
        elif cargo is None:
            keys, _ = distinct(keys, None, count=False)
        else:
            keys, cargo = distinct(keys, cargo, count=True)
        if len(keys) <= limit:
            return Smallest(limit, ((keys, cargo),), len(keys))
        rows = cargo if cargo is not None and cargo.ndim == 2 else None
        return Smallest(limit, ((keys[:limit].copy(), rows),), limit, keys[limit - 1])

    def __add__(self, other: "Smallest") -> "Smallest":
        bound = min((each for each in (self.bound, other.bound) if each is not None), default=None)
        left, right = self.below(bound), other.below(bound)
        both = Smallest(self.limit, left.pieces + right.pieces, left.size + right.size, bound)
        settled = len(both.pieces[0][0])
        return both.merged() if both.size > max(2 * settled, self.limit) or len(both.pieces) > 1024 else both

    def below(self, bound: np.uint64 | None) -> "Smallest":
        """Only the keys up to `bound`."""
        if bound is None or (self.bound is not None and self.bound <= bound):
            return self
        pieces = []
        for keys, cargo in self.pieces:
            end = keys.searchsorted(bound, side="right")
            rows = cargo[:end].copy() if cargo is not None and cargo.ndim == 2 else None
            pieces.append((keys[:end].copy(), rows))
        return Smallest(self.limit, tuple(pieces), sum(len(keys) for keys, _ in pieces), bound)

    def merged(self) -> "Smallest":
        """The same keys in one piece."""
        if len(self.pieces) == 1:
            return self
        keys, cargo = zip(*self.pieces, strict=True)
        whole = Smallest.of(
            self.limit, np.concatenate(keys), None if cargo[0] is None else np.concatenate(cargo)
        )
        return replace(whole, bound=self.bound) if whole.bound is None else whole


@dataclass(frozen=True)
class Range:
    """The least and greatest value, of one column or of each of several."""

    low: Any
    high: Any

    @staticmethod
    def of(values: Array) -> "Range":
        return Range(values.min(axis=-1, initial=np.inf), values.max(axis=-1, initial=-np.inf))

    def __add__(self, other: "Range") -> "Range":
        return Range(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


@dataclass(frozen=True)
class Moments:
    """A count, a mean and a sum of squares about it, added as in Chan, Golub and LeVeque (1983)."""

    total: float
    mean: float
    squares: float

    def __add__(self, other: "Moments") -> "Moments":
        if not self.total or not other.total:
            return self if self.total else other
        total, gap = self.total + other.total, other.mean - self.mean
        share = other.total / total
        return Moments(
            total, self.mean + gap * share, self.squares + other.squares + gap * gap * self.total * share
        )


@dataclass(frozen=True)
class Histogram:
    """Weights in `size` bins, held as lists of hits until those would outgrow the bins."""

    size: int
    hits: tuple[tuple[Index, Array], ...]

    def __add__(self, other: "Histogram") -> "Histogram":
        both = Histogram(self.size, self.hits + other.hits)
        if sum(len(bins) for bins, _ in both.hits) <= 2 * self.size:
            return both
        return Histogram(self.size, ((np.arange(self.size), both.counts()),))

    def counts(self) -> Array:
        bins, weights = zip(*self.hits, strict=True)
        return np.bincount(np.concatenate(bins), np.concatenate(weights), self.size).astype(np.float64)
