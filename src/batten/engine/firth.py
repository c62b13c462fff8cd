"""Firth's (1993) bias reduction: maximum likelihood penalised by Jeffreys' prior."""

import numpy as np

from batten.engine.hessian import invert
from batten.engine.pirls import MOST_HALVINGS, MOST_ITERATIONS, Descent, Iterate, newton_step
from batten.engine.problem import Problem
from batten.engine.sums import Wanted, sweep, sweep_drift

_MEMORY = 5


def firth(problem: Problem, iterate: Iterate, held: np.ndarray | None = None) -> Descent:
    """Minimise deviance − log|X'WX|, whose score is the usual one plus the drift for M = (X'WX)⁻¹/2.

    X'WX lacks the curvature of the penalty, so scoring alone converges slowly on sparse data. Limited-memory
    BFGS, with (X'WX)⁻¹ as its first guess, supplies the rest (Nocedal and Wright 2006, algorithm 7.4).
    `held` pins more coefficients where they are, for a profile, and leaves their columns in X'WX.
    """
    family, penalty = iterate.family, problem.fixed_penalty
    history: list[tuple[np.ndarray, np.ndarray]] = []
    before = None
    for count in range(1, MOST_ITERATIONS + 1):
        coef, _, sums = iterate
        plain = newton_step(problem, coef, sums.score, sums.information, penalty)
        score = sums.score + sweep_drift(problem, family, coef, plain.inverse.scaled(0.5)).coef
        if before is not None and (coef - before[0]).dot(before[1] - score) > 0:
            history = [*history[-_MEMORY:], (coef - before[0], before[1] - score)]
        before, change, shares = (coef, score), score, []
        for moved, turned in reversed(history):
            shares.append(moved.dot(change) / moved.dot(turned))
            change = change - shares[-1] * turned
        change = (plain.inverse if held is None else invert(sums.information, held)[0]).dot(change)
        for moved, turned in history:
            change = change + moved * (shares.pop() - turned.dot(change) / moved.dot(turned))
        step = plain._replace(change=change, decrement=float(change.dot(score)))
        if problem.trace is not None:
            problem.trace(f"deviance {sums.deviance:.10g}")
        if step.decrement <= 1e-2 * problem.tolerance:
            return Descent(iterate, step, True, count)
        moved_to = _lower(problem, iterate, change, sums.deviance - plain.logdet)
        if moved_to is None:
            break
        iterate = moved_to
    return Descent(iterate, step, False, count)


def _lower(problem: Problem, iterate: Iterate, change: np.ndarray, bound: float) -> Iterate | None:
    for halvings in range(MOST_HALVINGS):
        coef = iterate.coef + change / 2**halvings
        sums = sweep(problem, iterate.family, coef, Wanted(expected=True))
        try:
            logdet = newton_step(problem, coef, sums.score, sums.information, problem.fixed_penalty).logdet
        except np.linalg.LinAlgError:
            continue
        if sums.deviance - logdet <= bound + 1e-12 * (1 + abs(bound)):
            return Iterate(coef, iterate.family, sums)
    return None
