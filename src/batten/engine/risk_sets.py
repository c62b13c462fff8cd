"""Sums over the rows that are at risk at each event time, as running sums along one sorted list of cells.

Each stratum has a first cell for the time before any event, and then a cell for each event time. A row lies
in the last cell that it reaches, so it is at risk in that cell and in those before it. Under Efron's method
a time with tied events has two cells: one for those events, and the next for the rows that outlive them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.engine.matrix import Matrix
from batten.jit import kernel

SAME_TIME = 1e-12
"""Times that differ by less than this share are tied, as 0.1 + 0.2 and 0.3 are meant to be."""
_EVERY = slice(None)


class EventTimes(NamedTuple):
    """Events, or totals of them, in any order."""

    stratum: Index
    time: Array
    events: Array
    """Their number, counting frequencies."""
    weight: Array
    """Their number, counting frequencies and weights."""

    def take(self, index: Index) -> "EventTimes":
        return EventTimes(self.stratum[index], self.time[index], self.events[index], self.weight[index])

    def totalled(self) -> "EventTimes":
        """One entry for each distinct stratum and time, in order."""
        order = time_order(self.stratum, self.time)
        stratum, time, events, weight = self if order is None else self.take(order)
        new = np.ones(len(time), bool)
        new[1:] = (time[1:] != time[:-1]) | (stratum[1:] != stratum[:-1])
        if new.all():
            return EventTimes(stratum, time, events, weight)
        first = np.flatnonzero(new)
        return EventTimes(stratum[first], time[first], *(np.add.reduceat(x, first) for x in (events, weight)))


def time_order(stratum: Index, time: Array) -> Index | None:
    """The order by stratum and then by time, or None if they are in it."""
    if ((stratum[1:] > stratum[:-1]) | ((stratum[1:] == stratum[:-1]) & (time[1:] >= time[:-1]))).all():
        return None
    order = _argsort(time)
    return order[_argsort(stratum[order].astype(np.float64))] if stratum.any() else order


def _argsort(values: Array) -> Index:
    """A stable order, in about half the time of `np.argsort`.

    Each value is sorted with its position in the place of its last bits. The few that this leaves tied are
    then put in order.
    """
    bits, mask = (values + 0.0).view(np.int64), (1 << len(values).bit_length()) - 1
    keys = (bits ^ ((bits >> 63) & (2**63 - 1))) & ~mask | np.arange(len(values))
    keys.sort()
    order, leading = keys & mask, keys & ~mask
    same = leading[1:] == leading[:-1]
    close = np.flatnonzero(np.append(same, False) | np.append(False, same))
    order[close] = order[close][np.argsort(values[order[close]], kind="stable")]
    return order


class Hazards(NamedTuple):
    """What the risk sums S⁰ of the cells give. Each event k of d at one time has the denominator

        Dₖ = (1 − k/d)·S⁰[cell] + (k/d)·S⁰[next cell]

    under Efron's (1977) method, and S⁰[cell] under Breslow's. Sums are over events, with their weights.
    """

    log_denominators: float
    increments: Array
    """Σ (∂Dₖ/∂S⁰)/Dₖ: the steps of the baseline hazard, for the rows at risk in each cell."""
    diagonal: Array
    beside: Array
    """The tridiagonal K = −∂increments/∂S⁰. `beside` joins each cell to the next."""


@dataclass(frozen=True)
class RiskCells:
    """The cells, by stratum and then by time."""

    stratum: Index
    time: Array
    """−∞ for the first cell of a stratum."""
    events: Array
    weight: Array
    """Both are zero in a cell that is not for events."""
    split: Mask
    """The cells of tied events whose survivors have the next cell."""

    @staticmethod
    def of(times: EventTimes, efron: bool) -> "RiskCells":
        """From totalled event times. Cell 0 also serves the rows of strata that have no event."""
        size = 1 + len(times.time) + (times.stratum[1:] != times.stratum[:-1]).sum() + 1
        size += int(np.count_nonzero(times.events >= 1.5)) + _near_ties(times.time)
        stratum, (time, events, weight) = np.zeros(size, np.int64), np.zeros((3, size))
        split = np.zeros(size, bool)
        used = _lay_cells(*times, efron, stratum, time, events, weight, split)
        return RiskCells(*(each[:used] for each in (stratum, time, events, weight, split)))

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def first(self) -> Mask:
        return self.time == -np.inf

    @cached_property
    def tied(self) -> Index:
        return np.flatnonzero(self.split)

    def cells(self, stratum: Index, time: Array, event: Mask | None = None) -> Index:
        """The cell of each row that leaves at this time, by an event or otherwise."""
        cells = last_reached(self.stratum, self.time, stratum, time)
        if event is not None and len(self.tied):
            cells -= event & self.split[cells - 1]
        return cells

    def at_risk(self, table: Array, cells: slice = _EVERY) -> Array:
        """Turn each cell's own sums (the first axis), in place, into those of the rows at risk."""
        _run_back(self.first[cells], table.reshape(-1, 1) if table.ndim == 1 else table)
        return table

    def accumulated(self, table: Array) -> Array:
        """Turn each cell's steps, in place, into their sums from the start of its stratum."""
        _run_forward(self.first, table.reshape(len(self), -1))
        return table

    def hazards(self, risk: Array) -> Hazards:
        """From S⁰, the weighted sum of exp(eta) over the rows at risk in each cell."""
        increments, diagonal, beside = np.zeros((3, len(self)))
        value = _hazards(self.events, self.weight, self.split, risk, increments, diagonal, beside)
        return Hazards(value, increments, diagonal, beside)

    def times_k(self, hazards: Hazards, table: Array) -> Array:
        """K·table, in place."""
        _tridiagonal(hazards.diagonal, hazards.beside, table)
        return table

    def curvature_slope(self, risk: Array, squares: Array, products: Array) -> Array:
        """−∂tr(K·A)/∂S⁰, for a symmetric A with this diagonal and these entries beside it."""
        out = np.zeros(len(self))
        _curvature_slope(self.events, self.weight, self.split, risk, squares, products, out)
        return out


def _near_ties(time: Array) -> int:
    return int(np.count_nonzero(np.abs(np.diff(time)) <= 2 * SAME_TIME * np.abs(time[1:])))


def last_reached(strata: Index, times: Array, stratum: Index, time: Array) -> Index:
    """For each query, the last of the sorted entries of its stratum that is not later; 0 if there is none."""
    out = np.empty(len(time), np.int32)
    _search(strata, times, stratum.astype(np.int64), np.array(time, np.float64), out)
    return out


def add_rows(matrix: Matrix, weights: Array, cells: Index, table: Array) -> None:
    """Add each row of the matrix, times its weight, to its cell's row of the table."""
    for piece in matrix.pieces:
        block = piece.product()
        _scatter(block.starts, block.offsets, block.values, weights, cells, piece.columns.start, table)


@kernel
def put_rows(rows: Array, places: Index, out: Array) -> None:
    """out[places] = rows."""
    for i in range(len(places)):
        for j in range(rows.shape[1]):
            out[np.uint64(places[i]), j] = rows[i, j]


@kernel
def _lay_cells(
    strata: Index,
    times: Array,
    counts: Array,
    weights: Array,
    efron: bool,
    stratum: Index,
    time: Array,
    events: Array,
    weight: Array,
    split: Mask,
) -> int:
    stratum[0], time[0] = -1, -math.inf
    cell, i = 1, 0
    while i < len(times):
        if strata[i] != stratum[cell - 1]:
            stratum[cell], time[cell] = strata[i], -math.inf
            cell += 1
        stratum[cell], time[cell] = strata[i], times[i]
        reach = times[i] + SAME_TIME * abs(times[i])
        while i < len(times) and strata[i] == stratum[cell] and times[i] - SAME_TIME * abs(times[i]) <= reach:
            events[cell] += counts[i]
            weight[cell] += weights[i]
            i += 1
        if efron and events[cell] >= 1.5:
            split[cell], stratum[cell + 1], time[cell + 1] = True, stratum[cell], time[cell]
            cell += 1
        cell += 1
    return cell


@kernel
def _search(strata: Index, times: Array, stratum: Index, time: Array, out: Index) -> None:
    """By bisection, unless the answer is at or just after the last one, as it is for sorted queries."""
    size, low = len(times), 0
    for i in range(len(time)):
        own, reach = stratum[i], time[i] + SAME_TIME * abs(time[i])
        high = min(low + 4, size)
        if strata[low] > own or (strata[low] == own and times[low] > reach):
            low, high = 0, low
        elif high < size and (strata[high] < own or (strata[high] == own and times[high] <= reach)):
            low, high = high, size
        while high - low > 1:
            middle = (low + high) // 2
            if strata[middle] < own or (strata[middle] == own and times[middle] <= reach):
                low = middle
            else:
                high = middle
        out[i] = low if strata[low] == own else 0


@kernel
def _run_back(first: Mask, table: Array) -> None:
    """A stratum's first cell has no event, and is cleared."""
    for cell in range(len(first) - 1, -1, -1):
        if first[cell]:
            table[cell] = 0.0
        elif cell + 1 < len(first):
            for j in range(table.shape[1]):
                table[cell, j] += table[cell + 1, j]


@kernel
def _run_forward(first: Mask, table: Array) -> None:
    for cell in range(1, len(first)):
        if not first[cell]:
            for j in range(table.shape[1]):
                table[cell, j] += table[cell - 1, j]


@kernel
def _hazards(
    events: Array, weight: Array, split: Mask, risk: Array, increments: Array, diagonal: Array, beside: Array
) -> float:
    total = 0.0
    for cell in range(len(events)):
        if split[cell]:
            count = round(events[cell])
            share = weight[cell] / count
            for k in range(count):
                late = k / count
                denominator = (1 - late) * risk[cell] + late * risk[cell + 1]
                u, v = (1 - late) / denominator, late / denominator
                total += share * np.log(denominator)
                increments[cell] += share * u
                increments[cell + 1] += share * v
                diagonal[cell] += share * u * u
                diagonal[cell + 1] += share * v * v
                beside[cell] += share * u * v
        elif weight[cell] > 0:
            u = 1 / risk[cell]
            total += weight[cell] * np.log(risk[cell])
            increments[cell], diagonal[cell] = weight[cell] * u, weight[cell] * u * u
    return total


@kernel
def _curvature_slope(
    events: Array, weight: Array, split: Mask, risk: Array, squares: Array, products: Array, out: Array
) -> None:
    for cell in range(len(events)):
        if split[cell]:
            count = round(events[cell])
            for k in range(count):
                late = k / count
                denominator = (1 - late) * risk[cell] + late * risk[cell + 1]
                u, v = (1 - late) / denominator, late / denominator
                form = u * u * squares[cell] + 2 * u * v * products[cell] + v * v * squares[cell + 1]
                out[cell] += 2 * weight[cell] / count * form * u
                out[cell + 1] += 2 * weight[cell] / count * form * v
        elif weight[cell] > 0:
            u = 1 / risk[cell]
            out[cell] = 2 * weight[cell] * squares[cell] * u * u * u


@kernel
def _tridiagonal(diagonal: Array, beside: Array, table: Array) -> None:
    for cell in range(len(diagonal)):
        if beside[cell] != 0:
            for j in range(table.shape[1]):
                own, later = table[cell, j], table[cell + 1, j]
                table[cell, j] = diagonal[cell] * own + beside[cell] * later
                table[cell + 1, j] = beside[cell] * own + diagonal[cell + 1] * later
        elif cell == 0 or beside[cell - 1] == 0:
            for j in range(table.shape[1]):
                table[cell, j] *= diagonal[cell]


@kernel
def _scatter(
    starts: Index, offsets: Index, values: Array, weights: Array, cells: Index, first: int, table: Array
) -> None:
    for i in range(len(cells)):
        cell, start, weight = np.uint32(cells[i]), first + starts[i], weights[i]
        for j in range(len(offsets)):
            table[cell, np.uint32(start + offsets[j])] += weight * values[i, j]
