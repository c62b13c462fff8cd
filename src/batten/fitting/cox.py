"""Pose Cox's likelihood for a design, and hold its fit."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from batten.arrays import Array, Index
from batten.data import Columns, Factor, Source, in_memory
from batten.design.design import Design
from batten.design.frame import Frame, Rows
from batten.design.layout import lay_out
from batten.design.variables import Variable
from batten.engine.blocks import Block
from batten.engine.likelihoods.cox import CoxBatch, CoxLikelihood, Pile
from batten.engine.matrix import Matrix
from batten.engine.problem import Solution
from batten.engine.risk_sets import EventTimes, RiskCells, put_rows, time_order
from batten.engine.symmetric import Dense
from batten.errors import BattenError
from batten.families import Cox, Family, Poisson
from batten.families.lifetimes import Lifetimes
from batten.fitting.baseline import Baseline
from batten.fitting.fit import Fit, stored
from batten.fitting.goodness import Goodness, Null
from batten.learning.sample import stacked, take_rows
from batten.threads import parallel_map

MOST_RISK_SUMS = 250_000_000
"""The distinct event times multiplied by the columns. A table of so many takes 2 GB."""
FEWEST_SAMPLE_EVENTS = 500
BATCH_ROWS = 16384
MOST_MERGED_COLUMNS = 64
MOST_MERGED_BYTES = 64 * 2**20
"""Within both limits, a batch's pieces are multiplied out once and not in every pass."""


def stratum_codes(strata: tuple[Variable, ...], variables: Columns, rows: int) -> Index:
    """A number for each row's combination of the strata's levels."""
    codes = np.zeros(rows, np.int64)
    for each in strata:
        column = variables[each.label]
        assert isinstance(column, Factor)
        codes = codes * len(each.levels or ()) + column.codes
    return codes


def cox_likelihood(design: Design, frame: Frame, source: Source[Rows], family: Family) -> CoxLikelihood:
    """Rows in memory are sorted once, so that passes run along the timeline. Others stay as they come."""
    assert isinstance(family, Cox)
    if not source.in_memory:
        times, total = source.sum(partial(_event_times, frame.strata))
        timeline = _timeline(times.total(), family, design)
        batches = source.map(partial(cox_batch, design, frame.strata, timeline))
        return CoxLikelihood(batches, family, total, timeline, design.size)
    chunks = source.collect(lambda rows: rows)
    order, timeline, total, by_row = _in_time_order(design, frame, family, chunks)
    count = len(order)
    narrow = design.size <= MOST_MERGED_COLUMNS and 8 * count * design.size <= MOST_MERGED_BYTES
    whole = CoxBatch(_sorted_matrix(design, chunks, order, narrow or not design.local), *by_row)

    # A batch ends where a time does. Only cell 0, whose sums are never used, is shared.
    cells = np.maximum.accumulate(whole.exits + timeline.split[whole.exits])
    cuts = np.unique([0, *cells.searchsorted(cells[BATCH_ROWS::BATCH_ROWS]), count])
    runs = zip(pairwise(cuts), pairwise([1, *(cells[cuts[1:] - 1] + 1).tolist()]), strict=True)
    batches = in_memory([whole.take(slice(*ends), slice(*owned)) for ends, owned in runs])
    return CoxLikelihood(batches, family, total, timeline, design.size, whole.entries is None)


def _in_time_order(
    design: Design, frame: Frame, family: Cox, chunks: list[Rows]
) -> tuple[Index, RiskCells, float, list[Any]]:
    """The rows' order, their timeline and total frequency, and `_by_row` of them all in that order."""
    rows = stacked(tuple(chunks), replace(frame, variables=frame.strata))
    count, stratum = len(rows.y), stratum_codes(frame.strata, rows.variables, len(rows.y))
    order = time_order(stratum, Lifetimes.of(np.asarray(rows.y)).time)
    order = np.arange(count) if order is None else order
    spans = [order[first : first + BATCH_ROWS] for first in range(0, count, BATCH_ROWS)]
    parts = parallel_map(partial(take_rows, rows._replace(variables=_only(frame.strata, rows))), spans)
    piles, totals = zip(*parallel_map(partial(_event_times, frame.strata), parts), strict=True)
    pile = Pile(tuple(each.pieces[0] for each in piles), EventTimes.totalled)
    timeline = _timeline(pile.total(), family, design)
    by_row = zip(*parallel_map(partial(_by_row, frame.strata, timeline), parts), strict=True)
    joined = [None if each[0] is None else np.concatenate(each) for each in by_row]
    return order, timeline, sum(totals), joined


def _only(variables: tuple[Variable, ...], rows: Rows) -> Columns:
    return {each.label: rows.variables[each.label] for each in variables}


def _sorted_matrix(design: Design, chunks: list[Rows], order: Index, merge: bool) -> Matrix:
    """Each chunk's rows are made as they come and then put in place, which moves whole rows and not cells."""

    def rows_of(chunk: Rows) -> Matrix:
        matrix = design.matrix(chunk.variables)
        return matrix.merged() if merge else matrix

    def room(block: Block) -> Block:
        values = np.empty((len(order), len(block.offsets)))
        return Block(np.zeros(len(order), np.int32), block.offsets, values, block.size)

    def put(task: tuple[Rows, Index]) -> None:
        for piece, own in zip(pieces, rows_of(task[0]).pieces, strict=True):
            put_rows(own.block.values, task[1], piece.block.values)
            if not own.block.is_dense:
                piece.block.starts[task[1]] = own.block.starts

    first = rows_of(take_rows(max(chunks, key=lambda chunk: len(chunk.y)), slice(1)))
    pieces, places = (
        tuple(replace(each, block=room(each.block)) for each in first.pieces),
        np.empty_like(order),
    )
    places[order] = np.arange(len(order))
    ends = np.cumsum([len(chunk.y) for chunk in chunks])
    parallel_map(put, list(zip(chunks, np.split(places, ends[:-1]), strict=True)))
    return Matrix(len(order), pieces)


def cox_batch(design: Design, strata: tuple[Variable, ...], timeline: RiskCells, rows: Rows) -> CoxBatch:
    return CoxBatch(design.matrix(rows.variables), *_by_row(strata, timeline, rows))


def _by_row(strata: tuple[Variable, ...], timeline: RiskCells, rows: Rows) -> tuple:
    """A batch's fields after its matrix."""
    mass = None if rows.weights is None and rows.frequencies is None else rows.mass()
    events = Lifetimes.of(np.asarray(rows.y)).event * (1.0 if mass is None else mass)
    exits, entries = row_cells(strata, timeline, rows)
    return events, mass, rows.offset, exits * ~timeline.first[exits], entries


def row_cells(strata: tuple[Variable, ...], timeline: RiskCells, rows: Rows) -> tuple[Index, Index | None]:
    """The last cell in which each row is at risk, and the last before it is."""
    lifetimes = Lifetimes.of(np.asarray(rows.y))
    stratum = stratum_codes(strata, rows.variables, len(rows.y))
    exits = timeline.cells(stratum, lifetimes.time, lifetimes.event)
    if lifetimes.start is None:
        return exits, None
    return exits, timeline.cells(stratum, np.where(lifetimes.delayed, lifetimes.start, -1e300))


def _event_times(strata: tuple[Variable, ...], rows: Rows) -> tuple[Pile[EventTimes], float]:
    lifetimes = Lifetimes.of(np.asarray(rows.y))
    columns = stratum_codes(strata, rows.variables, len(rows.y)), lifetimes.time, rows.counts(), rows.mass()
    times = EventTimes(*columns).take(np.flatnonzero(lifetimes.event))
    return Pile((times.totalled(),), EventTimes.totalled), float(rows.counts().sum())


def _timeline(times: EventTimes, family: Cox, design: Design) -> RiskCells:
    if len(times.time) * design.size > MOST_RISK_SUMS:
        raise BattenError(
            f"Cox's model keeps a sum for each coefficient at each event time, and {design.size - 1:,} "
            f"coefficients at {len(times.time):,} times is over the limit of {MOST_RISK_SUMS:,}. Round the "
            "times, or use `strata()` in place of a term for many groups."
        )
    return RiskCells.of(times, family.ties == "efron")


def centred(solution: Solution, likelihood: CoxLikelihood) -> Solution:
    """With the intercept, which the likelihood leaves open, set to make the mean of eta zero.

    Predictions and their errors are then those of a row's hazard relative to the average row's.
    """
    shift, optimum = partial(_levelled, likelihood.mean_row()), solution.optimum
    inverse = Dense(shift(shift(solution.inverse.block(np.arange(likelihood.size))).T))
    optimum = optimum and replace(optimum, coef_slopes=shift(optimum.coef_slopes))
    return replace(solution, coef=shift(solution.coef), inverse=inverse, optimum=optimum)


def _levelled(mean_row: Array, coef: Array) -> Array:
    coef = coef.copy()
    coef[0] = -mean_row[1:] @ coef[1:]
    return coef


def few_events(sample: Rows) -> bool:
    """Whether a fit to these rows would be too wild to start from."""
    return int(np.count_nonzero(Lifetimes.of(np.asarray(sample.y)).event)) < FEWEST_SAMPLE_EVENTS


@dataclass(frozen=True, eq=False, repr=False)
class CoxFit(Fit):
    """Its deviance is −2 × the log partial likelihood, and exp(eta) is the hazard over the average row's."""

    def partial_likelihood(self) -> CoxLikelihood:
        return cox_likelihood(self.design, self.frame, self.source(), self.family)

    def levelled(self, coef: Array) -> Array:
        return _levelled(self._mean_row, coef)

    @cached_property
    def _mean_row(self) -> Array:
        return self.partial_likelihood().mean_row()

    @property
    def deviance(self) -> float:
        return self.solution.deviance

    @property
    def likelihood(self) -> float:  # type: ignore[override]
        return -self.solution.deviance / 2

    @property
    def informative_rows(self) -> float:
        return self.goodness.residual

    @cached_property
    @stored("goodness")
    def goodness(self) -> Goodness:
        """`response` is the sum of the times, and `residual` the number of events. Others are left out."""
        events, weight, times = self.responses().sum(_totals).tolist()
        return Goodness(self.deviance, np.nan, np.nan, np.nan, events, weight, times)

    @cached_property
    @stored("null")
    def null(self) -> Null:
        """With only the strata and the offset. Its `squares` are the events, which tell responses apart."""
        design = lay_out((), True, [], {}, self.rows)
        likelihood = cox_likelihood(design, self.frame, self.source(), self.family)
        return Null(likelihood.deviance(np.zeros(1)), self.goodness.residual, np.nan)

    @cached_property
    def independent(self) -> Fit:  # type: ignore[override]
        """Given the baseline, each row's event is a Poisson count with its cumulative hazard as exposure."""
        likelihood = self.partial_likelihood()
        timeline, hazards = likelihood.timeline, likelihood.risk_sums(self.solution.coef).hazards
        hazard = timeline.accumulated(hazards.increments)
        frame = _Exposures(**_fields(self.frame), timeline=timeline, hazard=hazard)
        return replace(Fit(**_fields(self)), frame=frame, solution=replace(self.solution, family=Poisson()))


@stored("baseline")
def baseline_of(fit: Fit) -> Baseline:
    assert isinstance(fit, CoxFit)
    likelihood = fit.partial_likelihood()
    return Baseline.of(likelihood.timeline, likelihood.risk_sums(fit.solution.coef))


def _fields(record: Fit | Frame) -> dict:
    return {each.name: getattr(record, each.name) for each in fields(record)}


def _totals(rows: Rows) -> Array:
    lifetimes, mass = Lifetimes.of(np.asarray(rows.y)), rows.mass()
    return np.array([rows.counts() @ lifetimes.event, mass.sum(), mass @ lifetimes.time])


@dataclass(frozen=True)
class _Exposures(Frame):
    """Reads each row as its event, with the log of its baseline cumulative hazard in the offset."""

    timeline: RiskCells = field(kw_only=True)
    hazard: Array = field(kw_only=True)

    def conform(self, rows: Rows) -> Rows:
        rows = super().conform(rows)
        exits, entries = row_cells(self.strata, self.timeline, rows)
        exposure = self.hazard[exits] - (0.0 if entries is None else self.hazard[entries])
        # A row that is at risk at no event expects none, however great its eta.
        offset = np.log(exposure, out=np.full(len(exposure), -1e100), where=exposure > 0)
        offset += 0.0 if rows.offset is None else rows.offset
        return rows._replace(y=Lifetimes.of(np.asarray(rows.y)).event.astype(np.float64), offset=offset)
