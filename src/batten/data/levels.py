"""A factor's levels over several chunks, which need not have the same ones."""

import heapq
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from batten.arrays import Array, Index
from batten.data.columns import LOGICAL_LEVELS, Factor, are_whole


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of a factor that occur, in order, and the rows at each."""

    levels: tuple[str, ...]
    counts: Array
    ordered: bool = False
    numbers: Array | None = None

    @property
    def logical(self) -> bool:
        return self.numbers is not None and all(level in LOGICAL_LEVELS for level in self.levels)


@dataclass(frozen=True)
class LevelCounts:
    """The rows at each level. `orders` holds the orders in which the chunks had their levels."""

    levels: tuple[str, ...]
    counts: Array
    ordered: bool
    numbers: Array | None
    orders: frozenset[tuple[str, ...]] | None = None  # None while all chunks have had the same levels

    @staticmethod
    def of(factor: Factor, weights: Array | None) -> "LevelCounts":
        codes = factor.codes
        if len(codes) and codes.min() < 0:
            codes, weights = codes[codes >= 0], None if weights is None else weights[codes >= 0]
        counts = np.bincount(codes, weights, len(factor.levels)).astype(np.float64, copy=False)
        return LevelCounts(factor.levels, counts, factor.ordered, factor.numbers)

    def _natural(self) -> list[Any]:
        """What the levels sort by: their numbers, or else their code points."""
        return list(self.levels) if self.numbers is None else self.numbers.tolist()

    def _orders(self) -> frozenset[tuple[str, ...]]:
        if self.orders is not None:
            return self.orders
        keys = self._natural()
        # A long list in natural order is text or ids, which would fill memory and change nothing.
        return frozenset() if len(keys) > 64 and keys == sorted(keys) else frozenset([self.levels])

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        if not self.levels or not other.levels:
            return self if self.levels else other
        if self.orders is other.orders is None and (
            self.levels is other.levels or self.levels == other.levels
        ):
            return LevelCounts(self.levels, self.counts + other.counts, self.ordered, self.numbers)
        levels = self.levels
        codes = self._codes(other)
        new = np.flatnonzero(codes < 0)
        if len(new):
            codes[new] = len(levels) + np.arange(len(new))
            levels += tuple(other.levels[code] for code in new.tolist())
        counts = np.append(self.counts, np.zeros(len(new)))
        counts[codes] += other.counts
        numbers = None
        if self.numbers is not None and other.numbers is not None:
            numbers = np.append(self.numbers, other.numbers[new])
        return LevelCounts(levels, counts, self.ordered, numbers, self._orders() | other._orders())

    def _codes(self, other: "LevelCounts") -> Index:
        """Those of the other's levels among these. Ids are matched by number, which is far faster."""
        own, theirs = self.numbers, other.numbers
        if own is None or theirs is None or len(theirs) <= 256 or not are_whole(np.append(own, theirs)):
            return Factor(np.arange(len(other.levels)), other.levels).recode(self.levels)
        order = own.argsort(kind="stable")
        codes = order[own[order].searchsorted(theirs).clip(max=len(own) - 1)]
        return np.where(own[codes] == theirs, codes, -1)

    def finish(self) -> Levels:
        if self.orders is None and self.counts.all():
            return Levels(self.levels, self.counts, self.ordered, self.numbers)
        order = np.arange(len(self.levels)) if self.orders is None else self._common_order(self.orders)
        order = order[self.counts[order] > 0]
        numbers = None if self.numbers is None else self.numbers[order]
        return Levels(tuple(self.levels[code] for code in order), self.counts[order], self.ordered, numbers)

    def _common_order(self, orders: frozenset[tuple[str, ...]]) -> Index:
        """The natural order, bent to agree with all `orders` (Kahn 1962) unless they conflict."""
        keys = self._natural()
        code_of = {level: code for code, level in enumerate(self.levels)}
        followers: dict[int, list[int]] = {}
        leaders = [0] * len(keys)
        for before, after in {pair for order in orders for pair in pairwise(order)}:
            followers.setdefault(code_of[before], []).append(code_of[after])
            leaders[code_of[after]] += 1
        ready = sorted((key, code) for code, key in enumerate(keys) if not leaders[code])
        placed = []
        while ready:
            placed.append(heapq.heappop(ready)[1])
            for code in followers.get(placed[-1], ()):
                leaders[code] -= 1
                if not leaders[code]:
                    heapq.heappush(ready, (keys[code], code))
        return np.array(
            placed if len(placed) == len(keys) else sorted(range(len(keys)), key=keys.__getitem__)
        )
