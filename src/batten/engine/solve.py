"""The engine's one entry: a problem in, its solution out."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data import single_blas
from batten.engine.firth import firth
from batten.engine.hessian import PINNED, invert
from batten.engine.loocv import cross_validate
from batten.engine.pirls import Descent, Iterate, damped, pirls, safe_step
from batten.engine.problem import Batch, Optimum, Problem, Solution
from batten.engine.shapes import constrain
from batten.engine.smoothness import Search, estimates_scale, search, search_linear, wanted_at
from batten.engine.start import balanced, cold_start, pin_aliased
from batten.engine.sums import Wanted, sweep
from batten.errors import BattenError
from batten.families import Family

THREADED_BLAS_COLUMNS = 500
"""With fewer columns than this, BLAS's own threads cost more than they save."""


class Start(NamedTuple):
    """A guess at the solution, from a sample of the rows or from a similar model."""

    coef: Array
    family: Family
    scale: float = 1.0
    log_sp: Array | None = None
    """Where to begin the search, if not at the balanced values."""


@np.errstate(all="ignore")
def solve(problem: Problem, start: Start | None = None, tolerance: float | None = None) -> Solution:
    """Fit the model. `tolerance` replaces the problem's own, for a fit that is only a guess."""
    if len(problem.order) >= THREADED_BLAS_COLUMNS:
        return _solve(problem, start, tolerance or problem.tolerance)
    with single_blas():
        return _solve(problem, start, tolerance or problem.tolerance)


def guess(sample: Problem) -> Start:
    """A start for a large problem from a sample of its rows.

    A ridge worth one row keeps the coefficients finite where the sample has few rows, or none.
    """
    ridge = sample.batches.sum(partial(_typical_weight, sample.family)) / sample.rows
    ridged = np.where(sample.penalty(np.zeros(len(sample.penalties))) == 0, ridge, sample.fixed_penalty)
    method = sample.method if sample.method == "GCV" else "REML"
    found = solve(
        replace(sample, fixed_penalty=ridged, method=method, firth=False, trace=None), tolerance=1.0
    )
    scale = found.optimum.scale if found.optimum and found.optimum.scale else 1.0
    return Start(found.coef, found.family, scale)


def _searches(problem: Problem) -> bool:
    """Whether there is a criterion to minimise or to report. A plain GLM has none."""
    return problem.method != "ML" or problem.scored or problem.penalised or bool(len(problem.family.free))


def _solve(problem: Problem, start: Start | None, tolerance: float) -> Solution:
    searches, family = _searches(problem), problem.family
    if problem.method == "GCV" and problem.gamma > 1 and not family.known_scale:
        unpenalised = np.count_nonzero(problem.penalty(np.zeros(len(problem.penalties))) == 0)
        if problem.gamma * unpenalised >= problem.rows:
            raise BattenError(f"GCV needs more than gamma × {unpenalised} rows. Lower gamma, or use REML.")
    scale = 1.0 if start is None or family.linear else start.scale
    wanted = wanted_at(problem, scale) if searches else Wanted(expected=problem.firth)
    if family.linear:
        start = Start(
            np.zeros(len(problem.fixed_penalty)), family, 1.0, None if start is None else start.log_sp
        )
    iterate = None
    if start is not None:
        sums = sweep(problem, start.family, start.coef, wanted._replace(expected=True))
        if np.isfinite(sums.deviance + sums.information.dense.sum()) or family.linear:
            problem, iterate, log_sp = _warm_start(problem, Iterate(start.coef, start.family, sums), wanted)
            log_sp = log_sp if start.log_sp is None else start.log_sp
    if iterate is None:
        problem, iterate, log_sp = cold_start(problem, wanted)
        if searches:
            iterate, scale = _settle(problem, iterate, log_sp, wanted)

    if problem.firth:
        return _from_descent(problem, firth(problem, iterate))
    if problem.method == "LOOCV":
        if family.linear:
            iterate = _least_squares(replace(problem, fixed_penalty=problem.penalty(log_sp)), iterate).iterate
        return _from_descent(problem, *cross_validate(problem, iterate, log_sp))
    if not searches:
        return _from_descent(
            problem,
            _least_squares(problem, iterate)
            if family.linear
            else pirls(problem, iterate, problem.fixed_penalty, tolerance, wanted),
        )
    if family.linear:
        return _from_search(problem, search_linear(problem, iterate, log_sp))
    # A smoothing parameter's standard error is wide, and a last step of 10⁻⁴ of it changes nothing.
    tolerance = max(tolerance, min(100 * tolerance, 1e-4))
    return _from_search(problem, search(problem, iterate, log_sp, scale, tolerance))


def _warm_start(problem: Problem, iterate: Iterate, wanted: Wanted) -> tuple[Problem, Iterate, Array]:
    """Pin the aliased columns, and hand any part that they play in the fit to the columns they depend on."""
    coef, family, sums = iterate
    gram = sums.information
    problem = pin_aliased(problem, gram)
    log_sp = balanced(problem, gram)
    stray = coef * (problem.fixed_penalty == PINNED)
    if stray.any():
        unpenalised = np.where(problem.penalty(log_sp) > 0, PINNED, 0.0)
        coef = coef - stray + invert(damped(gram, unpenalised), unpenalised)[0].dot(gram.dot(stray))
    iterate = Iterate(coef, family, sums if wanted.expected else sums._replace(expected=None))
    if not family.canonical:
        iterate, _ = safe_step(problem, iterate, problem.penalty(log_sp))
    return problem, iterate, log_sp


def _settle(problem: Problem, iterate: Iterate, log_sp: Array, wanted: Wanted) -> tuple[Iterate, float]:
    """Converge roughly at the starting smoothness, and guess the family's parameters and the scale there."""
    quiet, penalty, scale = replace(problem, trace=None), problem.penalty(log_sp), 1.0
    if len(iterate.family.free) or estimates_scale(problem):
        coef, family, sums = pirls(quiet, iterate, penalty, 1.0, Wanted()).iterate
        if len(family.free):
            guesses, rows = problem.batches.sum(partial(_guess_parameters, family, coef))
            family = family.with_free(guesses / rows)
            sums = sweep(problem, family, coef, Wanted())
        if estimates_scale(problem):
            scale = max(sums.deviance / problem.rows, 1e-250)
        wanted = wanted_at(problem, scale)
        iterate = Iterate(coef, family, sweep(problem, family, coef, wanted))
    return pirls(
        quiet, iterate, penalty, 0.03 if problem.few_rows else 0.01 * problem.rows, wanted
    ).iterate, scale


def _least_squares(problem: Problem, iterate: Iterate) -> Descent:
    """One step is exact, but for rounding. It is refined where the columns or the fit cost many digits."""
    for count in range(1, 4):
        iterate, step = safe_step(problem, iterate, problem.fixed_penalty)
        if problem.trace is not None:
            problem.trace(f"deviance {iterate.sums.deviance - step.decrement:.10g}")
        inflation = (step.inverse.diagonal() * iterate.sums.observed.diagonal()).max(initial=1.0)
        if step.decrement * inflation < 1e5 * (iterate.sums.deviance - step.decrement) or count == 3:
            break
        coef = iterate.coef + step.change
        iterate = Iterate(coef, iterate.family, sweep(problem, iterate.family, coef, Wanted()))
    return Descent(iterate, step, True, count)


def _from_descent(
    problem: Problem, descent: Descent, log_sp: Array | None = None, optimum: Optimum | None = None
) -> Solution:
    (coef, family, sums), change = descent.iterate, descent.step.change
    taken = change if descent.converged or family.linear else 0 * change
    deviance = sums.deviance - float(taken.dot(2 * sums.score - sums.observed.dot(taken)))
    return _solution(
        problem, descent.iterate, coef + taken, family, np.zeros(0) if log_sp is None else log_sp,
        max(deviance, 0.0), descent.converged, descent.iterations, change, optimum,
    )  # fmt: skip


def _from_search(problem: Problem, found: Search) -> Solution:
    value, count = found.value, len(problem.penalties)
    fitted = value.fitted
    optimum = Optimum(
        value.score,
        value.gradient,
        value.hessian,
        (value.x <= found.low) | (value.x >= found.high),
        fitted.slopes[:, :count],
        math.exp(value.x[-1]) if estimates_scale(problem) else None,
    )
    family = found.iterate.family.with_free(value.x[count : len(fitted.pulls)])
    return _solution(
        problem, found.iterate, fitted.coef, family, value.x[:count], fitted.deviance,
        found.converged, found.rounds, fitted.step.change, optimum,
    )  # fmt: skip


def _solution(
    problem: Problem,
    iterate: Iterate,
    coef: Array,
    family: Family,
    log_sp: Array,
    deviance: float,
    converged: bool,
    iterations: int,
    last_step: Array,
    optimum: Optimum | None,
) -> Solution:
    """Add the covariance and the degrees of freedom, which use the expected weights."""
    sums, penalty, pinned = iterate.sums, problem.penalty(log_sp), problem.fixed_penalty == PINNED
    if sums.expected is None and not family.canonical:
        sums = sweep(problem, family, iterate.coef, Wanted(expected=True))
    information, lost = sums.information, np.zeros(len(coef))
    try:
        inverse, _ = invert(information, penalty)
    except np.linalg.LinAlgError:
        inverse, _ = invert(information := damped(information, penalty), penalty)
    if problem.constraints is not None:
        free = iterate.coef + inverse.dot(sums.score - penalty * iterate.coef)
        _, inverse, lost = constrain(free, inverse, problem.constraints)
    edf = np.where(pinned, 0.0, 1 - lost - penalty * inverse.diagonal())
    return Solution(
        np.where(pinned, 0.0, coef), family, log_sp, penalty, pinned, information, inverse, edf,
        deviance, converged, iterations, last_step * (not family.linear), optimum,
    )  # fmt: skip


@np.errstate(all="ignore")
def _typical_weight(family: Family, batch: Batch) -> float:
    """The sum of the working weights at a constant mean."""
    prior = batch.prior()
    mean = np.average(family.start(batch.y, prior), weights=prior, keepdims=True)
    return float(
        family.working(mean, family.link.link(mean)).expected[0] * batch.weigh(np.ones(len(prior))).sum()
    )


@np.errstate(all="ignore")
def _guess_parameters(family: Family, coef: Array, batch: Batch) -> tuple[Array, int]:
    if not len(batch.y):
        return 0 * family.free, 0
    mu = family.link.inverse(batch.eta(coef))
    return len(mu) * family.started(batch.y, mu, batch.weigh(np.ones(len(mu)))).free, len(mu)
