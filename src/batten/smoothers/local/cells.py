"""Window sums in several predictors, in which the nodes of a grid's cells stand in for their rows.

Within a cell the tricube T is replaced by its interpolant Σ T(nodeₖ) Lₖ(x), a quadratic along each axis.
Then Σ Tᵢ fᵢ = Σ T(nodeₖ) Σ Lₖ(xᵢ) fᵢ, and the inner sums serve every window. Only the weights change,
so the fit is still one of least squares, and still reproduces polynomials.
"""

from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.smoothers.local.monomials import Monomials
from batten.smoothers.local.several_predictors import (
    blocks_near,
    sums_of_terms,
    tricube_products,
    weighted_terms,
)
from batten.smoothers.local.windows import Sums, Windows
from batten.threads import parallel_map

# Gauss's three nodes in [0, 1], and the coefficients of their Lagrange polynomials L.
_NODES = 0.5 + np.sqrt(0.15) * np.array([-1.0, 0.0, 1.0])
_LAGRANGE = np.linalg.inv(np.vander(_NODES, increasing=True)).T
_ROWS_AT_ONCE, _WINDOWS_AT_ONCE = 8192, 72


class Cells(NamedTuple):
    """Nodes as axes × nodes, with the `weighted_terms` that they carry about the row `centre`."""

    nodes: Array
    terms: Array
    centre: int
    origin: Array
    side: float
    unit: float

    def sums(self, windows: Windows, basis: Monomials) -> Sums:
        def some(start: int) -> Array:
            own = windows.take(slice(start, start + _WINDOWS_AT_ONCE))
            totals = np.zeros((len(self.terms), len(own.reach)))
            for near in blocks_near(own, self.nodes):
                totals += tricube_products(own, self.nodes.take(near, 1), self.terms.take(near, 1), basis)
            return totals

        totals = np.hstack(parallel_map(some, range(0, len(windows.reach), _WINDOWS_AT_ONCE)))
        return sums_of_terms(totals, windows.scale / self.unit, self.centre, basis)

    def coarser(self) -> "Cells":
        """The same for cells twice as wide."""
        order, codes = _by_cell(self.nodes, self.origin, 2 * self.side)
        nodes, terms = _pooled(self.nodes[:, order], self.terms[:, order], codes, self.origin, 2 * self.side)
        return self._replace(nodes=nodes, terms=terms, side=2 * self.side)


def pool_rows(rows: Array, centre: int, side: float, basis: Monomials) -> Cells | None:
    """Cells for `rows` of (x..., y, weight, spread), or None if they would not halve the work."""
    columns = np.ascontiguousarray(rows.T)
    origin, unit = columns[:-3, centre].copy(), 1 / side
    order, codes = _by_cell(columns[:-3], origin, side)
    if np.minimum(np.bincount(codes), len(_NODES) ** len(origin)).sum() > len(rows) / 2:
        return None

    def some(start: int) -> tuple[Array, Array]:
        own = slice(start, start + _ROWS_AT_ONCE)
        block = columns.take(order[own], axis=1)
        return _pooled(block[:-3], weighted_terms(block, origin, unit, basis), codes[own], origin, side)

    nodes, terms = map(np.hstack, zip(*parallel_map(some, range(0, len(rows), _ROWS_AT_ONCE)), strict=True))
    return Cells(nodes, terms, centre, origin, side, unit)


def _by_cell(x: Array, origin: Array, side: float) -> tuple[Index, Index]:
    """The order that puts each cell's points together, and the number of the cell of each in that order."""
    places = np.floor((x - origin[:, None]) / side)
    # Short integers sort fastest. Cells beyond their range may be split up, which only costs time.
    order = np.lexsort(places.clip(-(2**15), 2**15 - 1).astype(np.int16))
    places = places.take(order, axis=1)
    return order, np.r_[0, (places[:, 1:] != places[:, :-1]).any(axis=0).cumsum()]


def _pooled(x: Array, terms: Array, codes: Index, origin: Array, side: float) -> tuple[Array, Array]:
    """Move the terms of points, sorted by cell, to the nodes. A cell with few points keeps them."""
    places, within = np.divmod((x - origin[:, None]) / side, 1.0)
    shares = np.ones((1, len(codes)))
    for u in within:
        shares = (shares[:, None] * (_LAGRANGE @ [np.ones_like(u), u, u * u])).reshape(-1, len(u))
    offsets = _NODES[np.indices([len(_NODES)] * len(x)).reshape(len(x), -1)]
    counts = np.bincount(codes - codes[0])
    full, stops = counts > len(shares), counts.cumsum()
    runs = [slice(stop - count, stop) for stop, count in zip(stops[full], counts[full], strict=True)]
    nodes = origin[:, None, None] + side * (places[:, stops[full] - 1, None] + offsets[:, None])
    kept = ~full.repeat(counts)
    return (
        np.hstack([x[:, kept], nodes.reshape(len(x), -1)]),
        np.hstack([terms[:, kept], *(terms[:, run] @ shares[:, run].T for run in runs)]),
    )
