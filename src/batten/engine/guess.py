"""A start for a large problem, from a few of its rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.data import Source, add, single_blas
from batten.engine.problem import Batch, Problem
from batten.engine.smoothness import search
from batten.engine.solve import solve
from batten.engine.start import Start, begin
from batten.engine.sums import Quadratic, sweep, wanted_at
from batten.families import Family


def guess(sample: Problem) -> Start:
    """A start for a large problem from a sample of its rows.

    A ridge worth one row keeps the coefficients finite where the sample has few rows, or none.
    """
    ridge = sample.batches.sum(partial(_typical_weight, sample.family)) / sample.rows
    ridged = np.where(sample.unpenalised, ridge, sample.fixed_penalty)
    method = sample.method if sample.method == "GCV" else "REML"
    found = solve(
        replace(sample, fixed_penalty=ridged, method=method, firth=False, trace=None), tolerance=1.0
    )
    scale = found.optimum.scale if found.optimum and found.optimum.scale else 1.0
    return Start(found.coef, found.family, scale)


@np.errstate(all="ignore")
def mend(problem: Problem, tails: Source[Batch], start: Start) -> Start:
    """A closer start for a problem that has the rows of `tails` among its own, for one pass over them all.

    In a long tail a few rows decide the curve, and eta moves so far that the deviance is nothing like a
    quadratic. The many short steps that this needs are taken here, on the tails and the rest's quadratic.
    """
    family, method = start.family.fixed(), "GCV" if problem.method == "LOOCV" else problem.method
    problem = replace(problem, family=family, method=method, careful=True, trace=None)
    wanted = wanted_at(problem, start.scale)._replace(expected=True)
    whole = sweep(problem, family, start.coef, wanted)
    if not np.isfinite(whole.deviance + whole.observed.dense.sum()):
        return start
    rest = add(whole, sweep(replace(problem, batches=tails.map(_taken_away)), family, start.coef, wanted))
    problem = replace(problem, batches=tails, rest=Quadratic(start.coef, start.scale, rest))
    with single_blas():
        found = search(begin(problem, start._replace(family=family)), tolerance=1e-3).value
    log_sp, middle = found.x[: len(problem.penalties)], found.middle.scaled(found.weight)
    return Start(found.fitted.coef, start.family, start.scale, log_sp, middle)


def _taken_away(batch: Batch) -> Batch:
    """The rows counted negatively, so that adding their sums takes them out of a total."""
    return replace(
        batch, frequencies=-(np.ones(len(batch.y)) if batch.frequencies is None else batch.frequencies)
    )


@np.errstate(all="ignore")
def _typical_weight(family: Family, batch: Batch) -> float:
    """The sum of the working weights at a constant mean."""
    prior = batch.prior()
    mean = np.average(family.start(batch.y, prior), weights=prior, keepdims=True)
    return float(
        family.working(mean, family.link.link(mean)).expected[0] * batch.weigh(np.ones(len(prior))).sum()
    )
