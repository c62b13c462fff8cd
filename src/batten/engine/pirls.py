"""The inner loop: Newton's method for the coefficients, or penalised iteratively reweighted least squares."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Mask
from batten.data import add
from batten.engine.accuracy import FINEST, GUESS
from batten.engine.constraints import Active, Constraints, project
from batten.engine.factor import HessianFactor, damped, factorise
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import Likelihood, Wanted
from batten.engine.penalty import Penalty
from batten.engine.problem import Iterate, Problem

MOST_ITERATIONS = 200
MOST_HALVINGS = 40
MOST_CUTS = 12
"""How often one step is solved again, with constraints for more rows that it took out of the valid means."""
MOST_REFINEMENTS = 3
MOST_CANCELLATION = 1e5
"""Least squares takes another step if cancellation has multiplied rounding errors by more than this."""
EDGE_DAMPING = 1e-6
"""The least ridge at an edge. With less, a step is so long that its projection is lost in rounding."""
SHIFTS = (1e-3, 0.01, 0.04, 0.15, 0.5)
"""The multiples of a positive matrix that are tried as additions to an indefinite Hessian."""
SECANTS = 6
"""How many past steps correct a Hessian that is not exact."""


class Step(NamedTuple):
    """The way to the minimum of a penalised quadratic."""

    change: Array
    decrement: float
    """change'·(X'WX + S)·change, about the fall in the penalised deviance."""
    factor: HessianFactor
    active: Active | None = None

    def solve(self, right: Array) -> Array:
        """(X'WX + S)⁻¹·right, within the subspace that the active constraints leave free."""
        solved = self.factor.solve(right)
        return solved if self.active is None else solved - self.active.moves @ (self.active.moves.T @ right)


@dataclass(frozen=True, slots=True)
class Descent:
    """Where the inner loop stopped, and the step that it would take next."""

    iterate: Iterate
    step: Step
    converged: bool
    iterations: int


def pirls(
    problem: Problem,
    iterate: Iterate,
    penalty: Penalty,
    wanted: Wanted,
    tolerance: float | None = None,
    most_indefinite: int = MOST_ITERATIONS,
) -> Descent:
    """Iterate until the next step's length is within `tolerance`: by default, until it can be the last."""
    likelihood, history, indefinite = iterate.likelihood, list[Iterate](), 0
    for count in range(1, MOST_ITERATIONS + 1):
        observed = iterate.expansion.observed
        iterate, step = descent_step(problem, iterate, penalty)
        length = step.decrement / iterate.rough_scale()
        if likelihood.quadratic:
            converged = count == MOST_REFINEMENTS or not _cancels(iterate, step)
        elif likelihood.exact_hessian:
            converged = length <= (
                iterate.unchecked_step(problem.accuracy) if tolerance is None else tolerance
            )
        else:
            history = [*history[-SECANTS:], iterate]
            step = _with_secants(step, history)
            # The last step does not square the error, as Newton's does.
            converged = 100 * step.decrement <= (
                problem.accuracy.last_step if tolerance is None else tolerance
            )
        if likelihood.reports_observed and iterate.expansion.observed is not observed:
            # Where the Hessian is indefinite, a short step is good enough for a start, but shows no maximum.
            converged = converged and ((tolerance or 0.0) > GUESS or length <= FINEST**2)
            indefinite += 1
        if problem.trace is not None:
            problem.trace(
                f"deviance {iterate.expansion.deviance - step.decrement * likelihood.quadratic:.10g}"
            )
        if converged or count == MOST_ITERATIONS or indefinite == most_indefinite:
            break
        # Near the optimum the fall in the deviance is lost in rounding.
        slack = np.inf if likelihood.quadratic else 1e-9 * likelihood.rows**0.5 * iterate.rough_scale()
        ceiling = iterate.objective(penalty) + (slack if step.decrement < slack else 0.0)
        if (moved := advance(problem, iterate, likelihood, step.change, penalty, ceiling, wanted)) is None:
            break
        iterate = moved
    return Descent(iterate, step, converged, count)


def newton_step(problem: Problem, iterate: Iterate, penalty: Penalty, score: Array | None = None) -> Step:
    """(X'WX + S)⁻¹(score − S·coef), or the nearest step that keeps the constraints."""
    coef, _, expansion, edges = iterate
    factor = factorise(expansion.observed, penalty, problem.held)
    pull = (expansion.score if score is None else score) - penalty.dot(coef)
    change = factor.solve(pull)
    constraints = problem.shapes if edges is None else edges.joined(problem.shapes)
    if constraints is None:
        return Step(change, float(change.dot(pull)), factor)
    correction, active = project(coef + change, factor, constraints)
    change += correction
    return Step(
        change, float(change.dot(expansion.observed.dot(change) + penalty.dot(change))), factor, active
    )


def descent_step(problem: Problem, iterate: Iterate, penalty: Penalty) -> tuple[Iterate, Step]:
    """Newton's step; Fisher's where the observed Hessian is not positive definite; damped if neither is.

    The iterate comes back with the Hessian that was used in the place of the observed one.
    """
    coef, likelihood, expansion, edges = iterate
    try:
        return iterate, newton_step(problem, iterate, penalty)
    except np.linalg.LinAlgError:
        if edges is not None:
            # At an edge the expected weights are infinite, and Fisher's steps could never leave it.
            gram = damped(expansion.observed, penalty, problem.held, EDGE_DAMPING)
        else:
            if expansion.expected is None and not likelihood.canonical:
                expansion = expansion._replace(expected=likelihood.expected(coef))
            gram = expansion.information
            if likelihood.reports_observed:
                gram = _shifted(expansion.observed, gram, penalty, problem.held)
            gram = damped(gram, penalty, problem.held)
    iterate = iterate._replace(expansion=expansion._replace(observed=gram))
    return iterate, newton_step(problem, iterate, penalty)


def _shifted(observed: Gram, positive: Gram, penalty: Penalty, held: Mask | None) -> Gram:
    """`observed` plus a few times the least multiple of `positive` that gives it a factor (Marquardt 1963).

    Unlike a ridge, this does not depend on the units of the predictors.
    """

    def plus(multiple: float) -> Gram:
        return add(observed, [None if each is None else multiple * each for each in positive])

    for multiple in SHIFTS:
        with suppress(np.linalg.LinAlgError):
            factorise(plus(multiple), penalty, held)
            return plus(2 * multiple)
    return positive


def advance(
    problem: Problem,
    start: Iterate,
    likelihood: Likelihood,
    change: Array,
    penalty: Penalty,
    ceiling: float,
    wanted: Wanted,
) -> Iterate | None:
    """The first of coef + change, coef + change/2, … with a valid penalised deviance below `ceiling`.

    Halving never reaches an optimum on the edge of the valid means. So the rows that a step takes over an
    edge become constraints, and the step is solved again along it.
    """
    cuts, ceiling, halved = MOST_CUTS, ceiling + 1e-12 * abs(ceiling), False
    for _ in range(MOST_HALVINGS + MOST_CUTS):
        coef = start.coef + change
        # Once a step has failed, more halvings are likely, and the deviance alone is far cheaper to sum.
        if halved and not likelihood.deviance(coef) + penalty.dot(coef).dot(coef) <= ceiling:
            change = change / 2
            continue
        trial = Iterate.at(coef, likelihood, wanted, start.edges)
        valid = trial.expansion.valid
        if valid and trial.objective(penalty) <= ceiling:
            return trial
        if not valid and cuts and (crossed := likelihood.edges_crossed(trial.coef)) is not None:
            # The start stays feasible, even if it is already nearer to the edge than the bound.
            crossed = Constraints(crossed.matrix, np.minimum(crossed.bound, crossed.matrix @ start.coef))
            start, step = descent_step(problem, start._replace(edges=crossed.joined(start.edges)), penalty)
            change, cuts = step.change, cuts - 1
        else:
            change, cuts, halved = change / 2, 0, True
    return None


def _cancels(iterate: Iterate, step: Step) -> bool:
    """Whether a step of least squares loses many digits, to collinear columns or to a nearly perfect fit."""
    expansion = iterate.expansion
    inflation = (step.factor.inverse().diagonal() * expansion.observed.diagonal()).max(initial=1.0)
    return not step.decrement * inflation < MOST_CANCELLATION * (expansion.deviance - step.decrement)


def _with_secants(step: Step, history: list[Iterate]) -> Step:
    """The limited-memory BFGS step, with the factor as its first guess (Nocedal and Wright 2006, 7.4)."""
    score, pairs, shares = history[-1].expansion.score, [], []
    for old, new in pairwise(history):
        moved, turned = new.coef - old.coef, old.expansion.score - new.expansion.score
        if moved.dot(turned) > 0:
            pairs.append((moved, turned))
    if not pairs or step.active is not None:
        return step
    change = score
    for moved, turned in reversed(pairs):
        shares.append(moved.dot(change) / moved.dot(turned))
        change = change - shares[-1] * turned
    change = step.factor.solve(change)
    for moved, turned in pairs:
        change = change + moved * (shares.pop() - turned.dot(change) / moved.dot(turned))
    return step._replace(change=change, decrement=float(change.dot(score)))
