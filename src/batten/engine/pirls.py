"""Penalised iteratively reweighted least squares: Newton's method for the coefficients."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.hessian import Gram, invert
from batten.engine.problem import Problem
from batten.engine.shapes import constrain
from batten.engine.sums import Sums, Wanted, sweep
from batten.engine.symmetric import Symmetric
from batten.families import Family

MOST_ITERATIONS = 200
MOST_HALVINGS = 40


class Iterate(NamedTuple):
    """Coefficients and family parameters, with the sums that were made at them."""

    coef: Array
    family: Family
    sums: Sums

    def objective(self, penalty: Array) -> float:
        """The penalised deviance."""
        return self.sums.deviance + float((penalty * self.coef).dot(self.coef))


class Step(NamedTuple):
    """The minimum of a penalised quadratic."""

    change: Array
    decrement: float
    """change'·(X'WX + S)·change, about the fall in the penalised deviance."""
    inverse: Symmetric
    logdet: float
    free_inverse: Symmetric
    """The inverse within the subspace that the active constraints leave free."""


@dataclass(frozen=True, slots=True)
class Descent:
    """Where PIRLS stopped, and the step that it would take next."""

    iterate: Iterate
    step: Step
    converged: bool
    iterations: int


def newton_step(problem: Problem, coef: Array, score: Array, gram: Gram, penalty: Array) -> Step:
    """(X'WX + S)⁻¹(score − S·coef), or the nearest step that keeps the constraints."""
    inverse, logdet = invert(gram, penalty)
    pull = score - penalty * coef
    change = inverse.dot(pull)
    if problem.constraints is None:
        return Step(change, float(change.dot(pull)), inverse, logdet, inverse)
    held = constrain(coef + change, inverse, problem.constraints)
    change = held.coef - coef
    return Step(change, float(change.dot(gram.dot(change) + penalty * change)), inverse, logdet, held.inverse)


def unit(problem: Problem, iterate: Iterate) -> float:
    """Roughly the scale parameter, which turns a decrement into squared standard errors."""
    if iterate.family.known_scale and not iterate.family.linear:
        return 1.0
    return iterate.sums.deviance / problem.rows + rounding(iterate) / problem.rows + 1e-300


def rounding(iterate: Iterate) -> float:
    """The scale below which residuals are lost in the rounding of the fitted values."""
    return 1e-16 * abs(float(iterate.coef.dot(iterate.sums.observed.dot(iterate.coef))))


def safe_step(problem: Problem, iterate: Iterate, penalty: Array) -> tuple[Iterate, Step]:
    """Newton's step; Fisher's where the observed Hessian is not positive definite; damped if neither is.

    The iterate comes back with the Hessian that was used in the place of the observed one.
    """
    coef, family, sums = iterate
    try:
        return iterate, newton_step(problem, coef, sums.score, sums.observed, penalty)
    except np.linalg.LinAlgError:
        if sums.expected is None and not family.canonical:
            sums = sums._replace(expected=sweep(problem, family, coef, Wanted(expected=True)).expected)
    gram = damped(sums.information, penalty)
    iterate = Iterate(coef, family, sums._replace(observed=gram))
    return iterate, newton_step(problem, coef, sums.score, gram, penalty)


def damped(gram: Gram, penalty: Array) -> Gram:
    """`gram`, with the least ridge that makes it invertible when weights have vanished in rounding."""
    size = np.abs(gram.diagonal()).max()
    ridged = gram
    for ridge in size * 10.0 ** np.arange(-14, 4, 2) + 1e-300:
        try:
            invert(ridged, penalty)
        except np.linalg.LinAlgError:
            groups = None if gram.groups is None else gram.groups + ridge * np.eye(gram.groups.shape[1])
            ridged = Gram(gram.dense + ridge * np.eye(len(gram.dense)), gram.coupling, groups)
        else:
            break
    return ridged


def advance(
    problem: Problem, family: Family, coef: Array, change: Array, penalty: Array, bound: float, wanted: Wanted
) -> Iterate | None:
    """The first of coef + change, coef + change/2, … whose penalised deviance is valid and within `bound`."""
    for _ in range(MOST_HALVINGS):
        moved = coef + change
        trial = Iterate(moved, family, sweep(problem, family, moved, wanted))
        objective = trial.objective(penalty)
        if objective <= bound + 1e-12 * abs(bound) and np.isfinite(
            objective + trial.sums.observed.dense.sum()
        ):
            return trial
        change = change / 2
    return None


def pirls(problem: Problem, iterate: Iterate, penalty: Array, tolerance: float, wanted: Wanted) -> Descent:
    """Iterate until the next step's squared length, in standard errors, is within `tolerance`."""
    for count in range(1, MOST_ITERATIONS + 1):
        iterate, step = safe_step(problem, iterate, penalty)
        if problem.trace is not None:
            problem.trace(f"deviance {iterate.sums.deviance:.10g}")
        length = step.decrement / unit(problem, iterate)
        if length <= tolerance or count == MOST_ITERATIONS:
            break
        # Near the optimum the fall in the deviance is lost in rounding, and only validity is checked.
        bound = np.inf if length < 1e-9 * problem.rows**0.5 else iterate.objective(penalty)
        moved = advance(problem, iterate.family, iterate.coef, step.change, penalty, bound, wanted)
        if moved is None:
            break
        iterate = moved
    return Descent(iterate, step, length <= tolerance, count)


def least_squares(problem: Problem, iterate: Iterate) -> Descent:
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
