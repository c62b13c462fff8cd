"""From where a solver stopped to the solution, with its covariance and degrees of freedom."""

import math

import numpy as np

from batten.arrays import Array
from batten.engine.hessian import PINNED, invert
from batten.engine.pirls import Descent, Iterate, damped
from batten.engine.problem import Optimum, Problem, Solution
from batten.engine.shapes import constrain
from batten.engine.smoothness import Search
from batten.engine.sums import Wanted, sweep
from batten.families import Family


def from_descent(
    problem: Problem, descent: Descent, log_sp: Array | None = None, optimum: Optimum | None = None
) -> Solution:
    (coef, family, sums), change = descent.iterate, descent.step.change
    taken = change if descent.converged or family.linear else 0 * change
    deviance = sums.deviance - float(taken.dot(2 * sums.score - sums.observed.dot(taken)))
    return _solution(
        problem, descent.iterate, coef + taken, family, np.zeros(0) if log_sp is None else log_sp,
        max(deviance, 0.0), descent.converged, descent.iterations, change, optimum,
    )  # fmt: skip


def from_search(problem: Problem, found: Search) -> Solution:
    value, count = found.value, len(problem.penalties)
    fitted = value.fitted
    optimum = Optimum(
        value.score,
        value.gradient,
        value.hessian,
        (value.x <= found.low) | (value.x >= found.high),
        fitted.slopes[:, :count],
        math.exp(value.x[-1]) if problem.estimates_scale else None,
    )
    family = found.model.iterate.family.with_free(value.x[count : len(fitted.pulls)])
    return _solution(
        problem, found.model.iterate, fitted.coef, family, value.x[:count], fitted.deviance,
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
