"""From where a solver stopped to the solution, with its covariance and degrees of freedom."""

import math

import numpy as np

from batten.arrays import Array
from batten.engine.hessian import PINNED, Gram, invert
from batten.engine.pirls import Descent, Iterate, Step, damped
from batten.engine.problem import Optimum, Problem, Solution
from batten.engine.shapes import constrain
from batten.engine.smoothness import Search
from batten.engine.sums import Wanted, sweep
from batten.engine.symmetric import Symmetric


def from_search(problem: Problem, found: Search) -> Solution:
    value, fitted, count = found.value, found.value.fitted, len(problem.penalties)
    optimum = Optimum(
        value.score,
        value.gradient,
        value.hessian,
        (value.x <= found.low) | (value.x >= found.high),
        fitted.slopes[:, :count],
        math.exp(value.x[-1]) if problem.estimates_scale else None,
    )
    iterate = found.model.iterate
    iterate = iterate._replace(family=iterate.family.with_free(value.x[count : len(fitted.pulls)]))
    descent = Descent(iterate, fitted.step, found.converged, found.rounds)
    return _solution(problem, descent, fitted.coef, fitted.deviance, value.x[:count], optimum)


def from_descent(
    problem: Problem, descent: Descent, log_sp: Array | None = None, optimum: Optimum | None = None
) -> Solution:
    """The last step is taken only if it is known to be good."""
    coef, family, sums = descent.iterate
    change = descent.step.change * (descent.converged or family.linear)
    deviance = max(sums.deviance - float(change.dot(2 * sums.score - sums.observed.dot(change))), 0.0)
    return _solution(
        problem, descent, coef + change, deviance, np.zeros(0) if log_sp is None else log_sp, optimum
    )


def _solution(
    problem: Problem, descent: Descent, coef: Array, deviance: float, log_sp: Array, optimum: Optimum | None
) -> Solution:
    iterate, penalty, pinned = descent.iterate, problem.penalty(log_sp), problem.fixed_penalty == PINNED
    information, inverse = _information(problem, iterate, descent.step, penalty)
    lost = np.zeros(len(coef))
    if problem.constraints is not None:
        free = iterate.coef + inverse.dot(iterate.sums.score - penalty * iterate.coef)
        _, inverse, lost = constrain(free, inverse, problem.constraints)
    return Solution(
        coef=np.where(pinned, 0.0, coef),
        family=iterate.family,
        log_sp=log_sp,
        penalty=penalty,
        aliased=pinned,
        information=information,
        inverse=inverse,
        edf=np.where(pinned, 0.0, 1 - lost - penalty * inverse.diagonal()),
        deviance=deviance,
        converged=descent.converged,
        iterations=descent.iterations,
        last_step=descent.step.change * (not iterate.family.linear),
        optimum=optimum,
    )


def _information(problem: Problem, iterate: Iterate, step: Step, penalty: Array) -> tuple[Gram, Symmetric]:
    """X'WX and (X'WX + S)⁻¹ with the expected weights. Under a canonical link the last step has made both."""
    coef, family, sums = iterate
    if family.canonical:
        return sums.observed, step.inverse
    if sums.expected is None:
        sums = sweep(problem, family, coef, Wanted(expected=True))
    try:
        return sums.information, invert(sums.information, penalty)[0]
    except np.linalg.LinAlgError:
        information = damped(sums.information, penalty)
        return information, invert(information, penalty)[0]
