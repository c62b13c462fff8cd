"""Martingale, Schoenfeld and score residuals (Therneau and Grambsch 2000, chapter 4)."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.design.design import Design
from batten.design.frame import Rows
from batten.design.variables import Variable
from batten.engine.blocks import dense_block
from batten.engine.matrix import Matrix
from batten.engine.risk_sets import RiskCells
from batten.errors import BattenError, unknown
from batten.families.censored import Censored
from batten.families.lifetimes import EVENT, Lifetimes
from batten.fitting.cox import CoxFit, cox_batch
from batten.fitting.fit import Fit
from batten.fitting.residuals import by_row, chunk_residuals, residuals

TYPES = ("deviance", "martingale", "schoenfeld")


@dataclass(frozen=True)
class RiskSets:
    """What a worker needs to compare its rows with those at risk. Residuals are in the engine's columns."""

    design: Design
    strata: tuple[Variable, ...]
    coef: Array
    timeline: RiskCells
    means: Array
    """In each cell of events, the mean row of those at risk, weighted by their risk."""
    hazard: Array
    slopes: Array
    """The running sums of the hazard's steps, and of those steps times the mean row."""

    @staticmethod
    def of(fit: CoxFit) -> "RiskSets":
        likelihood, coef = fit.partial_likelihood(), fit.solution.coef
        timeline, (table, hazards) = likelihood.timeline, likelihood.risk_sums(coef)
        means = table * hazards.increments[:, None]
        means[timeline.tied] += means[timeline.tied + 1]
        means /= np.where(timeline.weight > 0, timeline.weight, np.inf)[:, None]
        slopes = timeline.accumulated(timeline.times_k(hazards, table))
        hazard = timeline.accumulated(hazards.increments)
        return RiskSets(fit.design, fit.frame.strata, coef, timeline, means, hazard, slopes)

    def schoenfeld(self, rows: Rows) -> tuple[Index, Array]:
        """For each event, its cell, and its row less the mean of those at risk."""
        batch = cox_batch(self.design, self.strata, self.timeline, rows)
        events = np.flatnonzero(Lifetimes.of(np.asarray(rows.y)).event)
        return batch.exits[events], batch.matrix.take(events).dense() - self.means[batch.exits[events]]

    def scores(self, rows: Rows) -> Matrix:
        """Each row's share of the score, for one of its copies: its weight times its score residual."""
        batch = cox_batch(self.design, self.strata, self.timeline, rows._replace(frequencies=None))
        matrix, risk = batch.matrix.dense(), batch.risk(batch.eta(self.coef))
        expected = matrix * batch.exposed(self.hazard)[:, None] - batch.exposed(self.slopes)
        shares = batch.events[:, None] * (matrix - self.means[batch.exits]) - risk[:, None] * expected
        return Matrix.of(len(shares), [(dense_block(shares), None)])


def survival_residuals(fit: Fit, type: str, seed: int | None) -> Array | pd.DataFrame:
    """As in R, a Cox model's martingale and deviance residuals are not weighted."""
    if not isinstance(fit, CoxFit):
        return by_row(fit, partial(_martingale, fit)) if type == "martingale" else residuals(fit, type, seed)
    if type not in TYPES:
        raise unknown("residual type of a Cox model called", type, TYPES)
    if type == "schoenfeld":
        return schoenfeld_table(fit)
    counts, own = fit.independent, "response" if type == "martingale" else type

    def compute(rows: Rows) -> Array:
        return chunk_residuals(counts.family, 1.0, own, rows._replace(weights=None), counts.eta(rows))

    return by_row(counts, compute)


def _martingale(fit: Fit, rows: Rows) -> Array:
    """The event less the cumulative hazard of the time at risk."""
    family, lifetimes, eta = fit.family, Lifetimes.of(np.asarray(rows.y)), fit.eta(rows)
    assert isinstance(family, Censored)
    if (lifetimes.status > EVENT).any():
        raise BattenError('Martingale residuals are for right censoring. Use residuals("quantile").')
    before = 0.0 if lifetimes.start is None else family.cumulative_hazard(lifetimes.start, eta)[0]
    return lifetimes.event - family.cumulative_hazard(lifetimes.time, eta)[0] + before * lifetimes.delayed


def schoenfeld_table(fit: CoxFit) -> pd.DataFrame:
    """As in R: a row for each event, by stratum and then by time, which is the index."""
    sets, design = RiskSets.of(fit), fit.design
    cells, values = (
        np.concatenate(each) for each in zip(*fit.source().collect(sets.schoenfeld), strict=True)
    )
    order = np.argsort(cells, kind="stable")
    own = values[order] @ design.whitened_coef(np.eye(design.size))[:, design.order]
    return pd.DataFrame(own, pd.Index(sets.timeline.time[cells[order]], name="time"), design.names)
