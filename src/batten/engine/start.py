"""Where a fit begins: starting coefficients, aliased columns and balanced smoothing parameters."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.hessian import PINNED, Gram, aliased, invert
from batten.engine.pirls import Iterate, damped, newton_step, pirls, safe_step
from batten.engine.problem import Batch, Problem
from batten.engine.sums import Wanted, sweep, wanted_at
from batten.engine.symmetric import Symmetric
from batten.errors import BattenError
from batten.families import Family


class Start(NamedTuple):
    """A guess at the solution, from a sample of the rows or from a similar model."""

    coef: Array
    family: Family
    scale: float = 1.0
    log_sp: Array | None = None
    """Where to begin the search, if not at the balanced values."""
    middle: Symmetric | None = None
    """A guess at M, so that the first pass makes the drift too."""


class Outset(NamedTuple):
    """What a solver begins with."""

    problem: Problem
    """With its aliased columns pinned."""
    iterate: Iterate
    log_sp: Array
    scale: float
    """That at which the iterate's sums were made."""


class _Regression(NamedTuple):
    """The sums for regressing on X the working response at means near y, a constant, and the offset."""

    gram: Gram
    response: Array
    constant: Array
    offset: Array | None
    mean: float
    weight: float


def begin(problem: Problem, start: Start | None) -> Outset:
    """The outset at `start`, or from y alone if there is no start or its means are not valid."""
    if problem.family.linear:
        # One step from anywhere is exact, and zero leaves the least rounding in it.
        zero = np.zeros(len(problem.fixed_penalty))
        start = Start(zero, problem.family, log_sp=None if start is None else start.log_sp)
    if start is not None and (outset := _warm_start(problem, start)) is not None:
        return outset
    problem, iterate, log_sp = cold_start(problem, wanted_at(problem, 1.0))
    if problem.has_criterion:
        return _settle(problem, iterate, log_sp)
    return Outset(problem, iterate, log_sp, 1.0)


def pin_aliased(problem: Problem, gram: Gram) -> Problem:
    """The problem with its aliased columns held at zero."""
    found = aliased(gram, problem.penalty(np.zeros(len(problem.penalties))), problem.order)
    return (
        replace(problem, fixed_penalty=np.where(found, PINNED, problem.fixed_penalty))
        if found.any()
        else problem
    )


def balanced(problem: Problem, gram: Gram) -> Array:
    """The log_sp at which each penalty has the trace that X'WX has over the same columns.

    Where a criterion has several optima, the start decides which is reached. Overlapping penalties start
    lighter, at about the degrees of freedom that mgcv starts them with.
    """
    if not len(problem.penalties):
        return np.zeros(0)
    used = problem.penalties > 0
    data = np.abs(gram.diagonal()) / np.maximum(used.sum(0), 1) ** 3
    return np.log(used.dot(data) / problem.penalties.sum(1) + 1e-100)


def _warm_start(problem: Problem, start: Start) -> Outset | None:
    """Pin the aliased columns, and hand any part that they play in the fit to the columns they depend on."""
    coef, family, wanted = start.coef, start.family, wanted_at(problem, start.scale)
    sums = sweep(problem, family, coef, wanted._replace(expected=True, middle=start.middle))
    gram = sums.information
    if not (family.linear or np.isfinite(sums.deviance + gram.dense.sum())):
        return None
    problem = pin_aliased(problem, gram)
    log_sp = balanced(problem, gram) if start.log_sp is None else start.log_sp
    stray = coef * (problem.fixed_penalty == PINNED)
    if stray.any():
        others = np.where(problem.unpenalised, 0.0, PINNED)
        coef = coef - stray + invert(damped(gram, others), others)[0].dot(gram.dot(stray))
    iterate = Iterate(coef, family, sums if wanted.expected else sums._replace(expected=None))
    if not family.canonical:
        iterate, _ = safe_step(problem, iterate, problem.penalty(log_sp))
    return Outset(problem, iterate, log_sp, start.scale)


def _settle(problem: Problem, iterate: Iterate, log_sp: Array) -> Outset:
    """Converge roughly at the starting smoothness, and guess the family's parameters and the scale there."""
    quiet, penalty, scale = problem.quiet(), problem.penalty(log_sp), 1.0
    if len(iterate.family.free) or problem.estimates_scale:
        coef, family, sums = pirls(quiet, iterate, penalty, 1.0, Wanted()).iterate
        if len(family.free):
            guesses, rows = problem.batches.sum(partial(_guess_parameters, family, coef))
            family = family.with_free(guesses / rows)
            sums = sweep(problem, family, coef, Wanted())
        if problem.estimates_scale:
            scale = max(sums.deviance / problem.rows, 1e-250)
        iterate = Iterate(coef, family, sweep(problem, family, coef, wanted_at(problem, scale)))
    tolerance = 0.03 if problem.careful else 0.01 * problem.rows
    iterate = pirls(quiet, iterate, penalty, tolerance, wanted_at(problem, scale)).iterate
    return Outset(problem, iterate, log_sp, scale)


def cold_start(problem: Problem, wanted: Wanted) -> tuple[Problem, Iterate, Array]:
    """The problem with aliased columns pinned, a first iterate, and balanced log_sp.

    The first coefficients regress a working response made from y. Where they give means that the family
    does not allow, as with a bounded link, or fit worse than a constant mean, that takes their place.
    """
    family = problem.family
    sums = problem.batches.sum(partial(_regression, family))
    problem = pin_aliased(problem, sums.gram)
    log_sp = balanced(problem, sums.gram)
    penalty, zero = problem.penalty(log_sp), np.zeros(len(sums.response))

    def regress(target: Array) -> Array:
        try:
            return newton_step(problem, zero, target, sums.gram, penalty).change
        except np.linalg.LinAlgError:
            return newton_step(problem, zero, target, damped(sums.gram, penalty), penalty).change

    coef = regress(sums.response)
    iterate = Iterate(coef, family, sweep(problem, family, coef, wanted))
    if (
        family.canonical
        and family.link.bounds == (-np.inf, np.inf)
        and iterate.sums.deviance < 2 * sums.weight
    ):
        return problem, iterate, log_sp
    level = family.link.link(np.array([sums.mean / sums.weight]))[0]
    flat = regress(level * sums.constant - (0 if sums.offset is None else sums.offset))
    unit = regress(sums.constant)
    # An offset can carry a constant out of the link's range, so others are tried, ever further away.
    for shift in [0.0, *(sign * 2.0**power for power in range(-2, 40) for sign in (-1, 1))]:
        safe = flat + shift * unit
        bound = problem.batches.sum(partial(_deviance, family, safe)) + (penalty * safe).dot(safe)
        if iterate.objective(penalty) <= bound < np.inf:
            return problem, iterate, log_sp
        if np.isfinite(bound):
            return problem, Iterate(safe, family, sweep(problem, family, safe, wanted)), log_sp
        if np.isfinite(iterate.sums.deviance):
            return problem, iterate, log_sp
    raise BattenError(
        f"No coefficients were found that give valid means for the {family.name} family with the "
        f"{family.link.name} link. Add an intercept, or use the family's default link."
    )


@np.errstate(all="ignore")
def _regression(family: Family, batch: Batch) -> _Regression:
    mu = family.start(batch.y, batch.prior())
    eta = family.link.link(mu)
    rows, project = family.working(batch.y, eta), batch.matrix.transpose_matvec
    weights, ones = batch.weigh(rows.expected), batch.weigh(np.ones(len(mu)))
    response = project(weights * eta + batch.weigh(rows.score))
    offset = None if batch.offset is None else project(weights * batch.offset)
    return _Regression(
        batch.matrix.gram(weights),
        response if offset is None else response - offset,
        project(weights),
        offset,
        float(ones.dot(mu)),
        float(ones.sum()),
    )


@np.errstate(all="ignore")
def _deviance(family: Family, coef: Array, batch: Batch) -> float:
    return float(batch.weigh(family.working(batch.y, batch.eta(coef)).deviance).sum())


@np.errstate(all="ignore")
def _guess_parameters(family: Family, coef: Array, batch: Batch) -> tuple[Array, int]:
    if not len(batch.y):
        return 0 * family.free, 0
    mu = family.link.inverse(batch.eta(coef))
    return len(mu) * family.started(batch.y, mu, batch.weigh(np.ones(len(mu)))).free, len(mu)
