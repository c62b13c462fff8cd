"""Cox's partial likelihood (Therneau and Grambsch 2000, chapter 3).

With r = weight × exp(eta), let S have a row Σ r·x over those at risk in each cell of the timeline. The first
column of X is ones, so S's first column is the risk sum S⁰. Each row expects mu = r × its baseline hazard
events, and then

    score = X'(events − mu),    Hessian = X'·diag(mu)·X − S'·K·S,

where K is tridiagonal. That is one pass for S and another for the rest, and memory grows only with S.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from batten.arrays import Array, Index
from batten.data.source import parallel_sum
from batten.engine.blocks import cross, dense_block
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import (
    Expansion,
    Least,
    Likelihood,
    Middle,
    Regression,
    Wanted,
    WeightGradient,
)
from batten.engine.matrix import Matrix
from batten.engine.risk_sets import Hazards, RiskCells, add_rows
from batten.families.working import Saturated
from batten.threads import parallel_map

P = TypeVar("P", bound=tuple)

ROUNDING = 1e-12
"""A column that varies within the risk sets by less than this share of its size is constant in each."""
CELLS_AT_ONCE = 16384


@dataclass(frozen=True, slots=True)
class CoxBatch:
    """One chunk of rows, whose matrix has no group block. None stands for weights of one, or no offset."""

    matrix: Matrix
    events: Array
    """Each row's weight if it ends in an event, and otherwise 0."""
    mass: Array | None
    offset: Array | None
    exits: Index
    entries: Index | None
    """The last cell in which each row is at risk (0 before any event), and the last before it is."""
    owned: slice = field(default_factory=lambda: slice(0))
    """For sorted rows, the run of cells that they leave in."""

    def take(self, rows: slice, owned: slice) -> "CoxBatch":
        """These rows, without a copy."""

        def part(values: Any) -> Any:
            return None if values is None else values[rows]

        blocks = (
            replace(e.block, starts=part(e.block.starts), values=part(e.block.values))
            for e in self.matrix.pieces
        )
        pieces = tuple(
            replace(each, block=block) for each, block in zip(self.matrix.pieces, blocks, strict=True)
        )
        events, mass, offset, exits, entries = map(
            part, (self.events, self.mass, self.offset, self.exits, self.entries)
        )
        return CoxBatch(Matrix(len(events), pieces), events, mass, offset, exits, entries, owned)

    def eta(self, coef: Array) -> Array:
        eta = self.matrix.matvec(coef)
        return eta if self.offset is None else eta + self.offset

    def risk(self, eta: Array) -> Array:
        """r, or 0 for a row that is at risk at no event. Nothing holds such a row's eta from overflowing."""
        risk = np.exp(
            eta, out=np.zeros(len(eta)), where=self.exits > (0 if self.entries is None else self.entries)
        )
        return risk if self.mass is None else self.mass * risk

    def places(self) -> Index:
        """Each row's last cell among those that are `owned`, from 1; or 0 if its stratum has no event."""
        return np.maximum(self.exits - np.int32(self.owned.start - 1), np.int32(0))

    def exposed(self, accumulated: Array) -> Array:
        """What each row gathers of an accumulated quantity, such as the hazard, while it is at risk."""
        if self.entries is None:
            return accumulated[self.exits]
        return accumulated[self.exits] - accumulated[self.entries]


@dataclass(frozen=True)
class Pile(Generic[P]):
    """Totals by key from many chunks. They are merged whenever they have doubled, so the work is linear."""

    pieces: tuple[P, ...]
    merge: Callable[[P], P]
    """Gives each key of a piece once."""

    def __add__(self, other: "Pile[P]") -> "Pile[P]":
        pile = Pile(self.pieces + other.pieces, self.merge)
        first, *later = (len(piece[0]) for piece in pile.pieces)
        return pile if sum(later) < first else Pile((pile.total(),), self.merge)

    def total(self) -> P:
        if len(self.pieces) == 1:
            return self.pieces[0]
        columns = (np.concatenate(each) for each in zip(*self.pieces, strict=True))
        return self.merge(type(self.pieces[0])(*columns))


class _CellSums(NamedTuple):
    cells: Index
    table: Array

    def totalled(self) -> "_CellSums":
        cells, places = np.unique(self.cells, return_inverse=True)
        table = np.zeros((len(cells), self.table.shape[1]))
        rows = Matrix.of(len(places), [(dense_block(self.table), None)])
        add_rows(rows, np.ones(len(places)), places.astype(np.int32), table)
        return _CellSums(cells, table)


class RiskSums(NamedTuple):
    table: Array
    """S."""
    hazards: Hazards


@dataclass(frozen=True)
class CoxLikelihood(Likelihood):
    """Its batches are `CoxBatch`es. The baseline hazard takes the place of the intercept, which is held."""

    timeline: RiskCells
    size: int
    """The number of columns."""
    disjoint: bool = False
    """Whether the batches are in memory and no two meet one cell, so that all can write into one table."""

    def expand(self, coef: Array, wanted: Wanted) -> Expansion:
        """`expected` is the Hessian less its possible rounding, which shows an aliased column to be so."""
        gradient = None
        if self.disjoint and wanted.middle is None:
            hazards, (fitted, score, squares), between = self._run_by_run(coef)
        else:
            sums = self.risk_sums(coef)
            hazards, between = sums.hazards, _between(sums)
            fitted, score, squares = self._row_sums(coef, hazards)
            if wanted.middle is not None:
                gradient = self._weight_gradient(coef, wanted.middle, sums)
        observed = squares - between
        observed[0] = observed[:, 0] = score[0] = 0.0
        return Expansion(
            2 * (hazards.log_denominators - fitted),
            score,
            Gram(observed),
            Least(1.0),
            Gram(observed - ROUNDING * np.diag(squares.diagonal())) if wanted.expected else None,
            None,
            None if wanted.scale is None else Saturated(0.0, np.zeros(0), np.zeros((0, 0))),
            gradient,
        )

    def weight_gradient(self, coef: Array, middle: Middle) -> WeightGradient:
        return self._weight_gradient(coef, middle, self.risk_sums(coef))

    def regression(self) -> Regression:
        """The start is one Newton step from zero, or else zero."""
        zero = np.zeros(self.size)
        expansion = self.expand(zero, Wanted(expected=True))
        return Regression(expansion.information, expansion.score, zero, zero, expansion.deviance)

    def cross_products(self) -> Gram:
        return self.regression().gram

    def mean_row(self) -> Array:
        """The weighted mean of the rows of X."""
        sums = self.batches.sum(_column_sums)
        return sums / sums[0]

    def weighted_hessian(self, coef: Array, sums: RiskSums, by_cell: Array) -> Array:
        """The Hessian with each event time's share multiplied by a number, which two tied cells share."""
        hazards = Hazards(0.0, *(by_cell * each for each in sums.hazards[1:]))
        return self._row_sums(coef, hazards)[2] - _between(RiskSums(sums.table, hazards))

    @np.errstate(all="ignore")
    def risk_sums(self, coef: Array) -> RiskSums:
        table = np.zeros((len(self.timeline), self.size))
        if self.disjoint:
            self.batches.sum(partial(_write_cells, coef, table))
        else:
            cells, sums = self.batches.sum(partial(_cell_sums, coef)).total()
            table[cells] = sums
        self.timeline.at_risk(table)
        return RiskSums(table, self.timeline.hazards(table[:, 0].copy()))

    @np.errstate(all="ignore")
    def _run_by_run(self, coef: Array) -> tuple[Hazards, tuple[float, Array, Array], Array]:
        """The same sums with S never whole: each batch makes its own run of it, from the row that follows."""
        timeline, risk = self.timeline, np.zeros(len(self.timeline))
        following, later = {}, np.zeros(self.size)
        for stop, head, whole in reversed(self.batches.collect(partial(_first_row, coef, timeline, risk))):
            following[stop], later = later, head + later if whole else head
        hazards = timeline.hazards(timeline.at_risk(risk))
        hazard = timeline.accumulated(hazards.increments.copy())
        return hazards, *self.batches.sum(partial(_own_run, coef, timeline, hazards, hazard, following))

    def _row_sums(self, coef: Array, hazards: Hazards) -> tuple[float, Array, Array]:
        hazard = self.timeline.accumulated(hazards.increments.copy())
        return self.batches.sum(partial(_row_sums, coef, hazard))

    @np.errstate(all="ignore")
    def _weight_gradient(self, coef: Array, middle: Middle, sums: RiskSums) -> WeightGradient:
        """The slope of Σ mu·h − tr(M·S'KS), where h = x'Mx. It overwrites the table.

        With B the running sum of KS, each row adds mu·h·x − r·h·B − 2r·(x'MB)·x for B over its time at
        risk. The rest comes from the change in K.
        """
        timeline, (table, hazards) = self.timeline, sums
        matrix, (squares, products) = middle.matrix.block(np.arange(self.size)), np.zeros((2, len(table)))

        def fill(first: int) -> None:
            some = slice(first, first + CELLS_AT_ONCE)
            mixed, tied = table[some] @ matrix, np.flatnonzero(timeline.split[some])
            squares[some] = np.einsum("ij,ij->i", mixed, table[some])
            products[first + tied] = np.einsum("ij,ij->i", mixed[tied], table[first + tied + 1])

        parallel_map(fill, range(0, len(table), CELLS_AT_ONCE))
        gradient = timeline.curvature_slope(table[:, 0].copy(), squares, products) @ table
        hazard = timeline.accumulated(hazards.increments.copy())
        timeline.accumulated(timeline.times_k(hazards, table))
        gradient += self.batches.sum(partial(_gradient_rows, coef, matrix, hazard, table))
        return WeightGradient(gradient, np.zeros(0))


def _column_sums(batch: CoxBatch) -> Array:
    return batch.matrix.transpose_matvec(np.ones(batch.matrix.rows) if batch.mass is None else batch.mass)


@np.errstate(all="ignore")
def _write_cells(coef: Array, table: Array, batch: CoxBatch) -> None:
    add_rows(batch.matrix, batch.risk(batch.eta(coef)), batch.exits, table)


@np.errstate(all="ignore")
def _first_row(coef: Array, timeline: RiskCells, totals: Array, batch: CoxBatch) -> tuple[int, Array, bool]:
    """Write the cells' own risks into `totals`, and give the batch's share of the first row of its run of S.

    With it come the end of the run, and whether one stratum goes right through it.
    """
    risk, owned = batch.risk(batch.eta(coef)), batch.owned
    totals[owned] = np.bincount(batch.places(), risk, owned.stop - owned.start + 1)[1:]
    starts = np.flatnonzero(timeline.first[owned])
    if len(starts) or not batch.exits.all():
        risk = np.where((batch.exits > 0) & (batch.places() <= starts.min(initial=len(totals))), risk, 0.0)
    return owned.stop, batch.matrix.transpose_matvec(risk), not len(starts)


@np.errstate(all="ignore")
def _own_run(
    coef: Array,
    timeline: RiskCells,
    hazards: Hazards,
    hazard: Array,
    following: dict[int, Array],
    batch: CoxBatch,
) -> tuple[tuple[float, Array, Array], Array]:
    owned, eta = batch.owned, batch.eta(coef)
    risk, table = batch.risk(eta), np.zeros((owned.stop - owned.start + 1, len(coef)))
    add_rows(batch.matrix, risk, batch.places(), table)
    table[-1] += following[owned.stop]
    own = Hazards(0.0, *(each[owned] for each in hazards[1:]))
    between = _between(RiskSums(timeline.at_risk(table[1:], owned), own))
    return _sums_at(batch, eta, risk * batch.exposed(hazard)), between


@np.errstate(all="ignore")
def _cell_sums(coef: Array, batch: CoxBatch) -> Pile[_CellSums]:
    """A row that enters late is taken out again in the cell before its entry."""
    ends = [batch.exits] if batch.entries is None else [batch.exits, batch.entries]
    cells, places = np.unique(np.concatenate(ends), return_inverse=True)
    risk, table = batch.risk(batch.eta(coef)), np.zeros((len(cells), len(coef)))
    for sign, own in zip((1.0, -1.0), np.split(places.astype(np.int32), len(ends)), strict=False):
        add_rows(batch.matrix, sign * risk, own, table)
    return Pile((_CellSums(cells, table),), _CellSums.totalled)


@np.errstate(all="ignore")
def _row_sums(coef: Array, hazard: Array, batch: CoxBatch) -> tuple[float, Array, Array]:
    eta = batch.eta(coef)
    return _sums_at(batch, eta, batch.risk(eta) * batch.exposed(hazard))


def _sums_at(batch: CoxBatch, eta: Array, mu: Array) -> tuple[float, Array, Array]:
    """Σ events·eta, the score, and X'·diag(mu)·X."""
    matrix = batch.matrix
    return float(batch.events @ eta), matrix.transpose_matvec(batch.events - mu), matrix.gram(mu).dense


def _between(sums: RiskSums) -> Array:
    """S'·K·S."""
    table, hazards = sums

    @np.errstate(all="ignore")
    def share(first: int) -> Array:
        some = slice(first, first + CELLS_AT_ONCE)
        block, tied = dense_block(table[some]), first + np.flatnonzero(hazards.beside[some])
        across = (table[tied].T * hazards.beside[tied]) @ table[tied + 1]
        return cross(block, block, hazards.diagonal[some]) + across + across.T

    return (
        share(0) if len(table) <= CELLS_AT_ONCE else parallel_sum(share, range(0, len(table), CELLS_AT_ONCE))
    )


@np.errstate(all="ignore")
def _gradient_rows(coef: Array, middle: Array, hazard: Array, means: Array, batch: CoxBatch) -> Array:
    matrix, risk, gathered = batch.matrix, batch.risk(batch.eta(coef)), batch.exposed(means)
    mixed = matrix.matmul(middle)
    leverage, across = (np.einsum("ij,ij->i", mixed, each) for each in (matrix.ungrouped(), gathered))
    own = matrix.transpose_matvec(risk * (leverage * batch.exposed(hazard) - 2 * across))
    return own - (risk * leverage) @ gathered
