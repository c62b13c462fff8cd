"""Smoothing parameters, family parameters and the scale, at the exact optimum of their criterion.

Each round minimises the working model's criterion, which takes no pass over the data, and then expands
the deviance again at the new coefficients. With the drift of the weights included, the working
criterion has the true one's value and gradient, so the rounds stop only at a true optimum.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.criteria import Value, WorkingModel
from batten.engine.hessian import PINNED
from batten.engine.newton import minimise
from batten.engine.pirls import Iterate, advance, pirls, unit
from batten.engine.problem import Problem
from batten.engine.sums import Wanted, sweep, sweep_drift

MOST_ROUNDS = 100
MOST_RETREATS = 12
TRUSTED_CHANGE = 1.5
"""How far the quadratic expansions in the family's parameters and the log scale are trusted."""


class Search(NamedTuple):
    """Where the rounds stopped."""

    iterate: Iterate
    value: Value
    low: Array
    high: Array
    converged: bool
    rounds: int


@dataclass(frozen=True, slots=True)
class _Round:
    model: WorkingModel
    value: Value
    """The true criterion at the model's origin."""
    doubt: float
    """How far from converged the coefficients were, which bounds the error in that value."""


def estimates_scale(problem: Problem) -> bool:
    return problem.method != "GCV" and not problem.family.known_scale


def wanted_at(problem: Problem, scale: float) -> Wanted:
    """The sums that the criterion needs."""
    return Wanted(expected=True) if problem.method == "GCV" else Wanted(scale=scale)


def search_linear(problem: Problem, iterate: Iterate, log_sp: Array) -> Search:
    """For least squares the working model is the model, and one pass at any coefficients is enough.

    A further pass is made only if so much of the deviance cancels that digits are lost.
    """
    low, high = _bounds(problem, iterate, log_sp)
    x = origin = np.append(log_sp, 0.0) if estimates_scale(problem) else log_sp
    for rounds in range(1, 4):
        model = WorkingModel(problem, iterate, origin)
        if estimates_scale(problem):
            x = np.append(x[:-1], math.log(model.fit(x).deviance / problem.rows))
        value, converged = minimise(model, model(x), low, high, 1e-13)
        _trace(problem, value)
        if value.fitted.deviance > 1e-5 * iterate.sums.deviance or rounds == 3:
            break
        x, coef = value.x, value.fitted.coef
        iterate = Iterate(coef, iterate.family, sweep(problem, iterate.family, coef, wanted_at(problem, 1.0)))
    exact = (
        value.fitted.deviance <= 1e-20 * iterate.coef.dot(iterate.sums.observed.dot(iterate.coef)) + 1e-280
    )
    return Search(iterate, value, low, high, converged or exact, rounds)


def search(problem: Problem, iterate: Iterate, log_sp: Array, scale: float, tolerance: float) -> Search:
    """From an iterate near the optimum at `log_sp`, whose sums were made at this `scale`."""
    count = len(log_sp)
    low, high = _bounds(problem, iterate, log_sp)
    x = np.concatenate([log_sp, iterate.family.free, [math.log(scale)] * estimates_scale(problem)])
    now = _expand(problem, iterate, x, np.inf if not problem.few_rows else 0.0)
    length, converged = np.inf, False
    for rounds in range(1, MOST_ROUNDS + 1):
        _trace(problem, now.value)
        near_low, near_high = low.copy(), high.copy()
        near_low[count:] = np.maximum(low[count:], now.value.x[count:] - TRUSTED_CHANGE)
        near_high[count:] = np.minimum(high[count:], now.value.x[count:] + TRUSTED_CHANGE)
        # Early working models are rough, so their minima are not sought closely.
        target, _ = minimise(now.model, now.value, near_low, near_high, 1e-3 * tolerance, share=1e-3)
        iterate, change = now.model.iterate, target.fitted.step.change
        length = abs(float(change.dot(iterate.sums.observed.dot(change)))) / unit(problem, iterate)
        length += abs(now.value.value - target.value) * (abs(target.x - now.value.x).max(initial=0) > 1e-6)
        converged = length <= tolerance
        if converged or rounds == MOST_ROUNDS:
            break
        following = _follow(problem, now, target, length)
        if following is None:
            target, converged = now.value, length < 1e-4
            break
        now = following
    return Search(iterate, target, low, high, converged, rounds)


def _follow(problem: Problem, now: _Round, target: Value, length: float) -> _Round | None:
    """The round at the target, or at the first point back towards `now` where the true criterion is lower."""
    quiet = replace(problem, trace=None) if problem.trace else problem
    count, start = len(problem.penalties), now.model.iterate
    for _ in range(MOST_RETREATS):
        x, penalty = target.x, target.fitted.penalty
        family = start.family.with_free(x[count : len(target.fitted.pulls)])
        wanted = wanted_at(problem, math.exp(x[-1]) if estimates_scale(problem) else 1.0)
        if not problem.few_rows and _drifts(problem):
            # Predicting M saves a pass. Its error shrinks with the step, and vanishes at the optimum.
            wanted = wanted._replace(middle=target.middle.scaled(target.weight))
        bound = np.inf if len(family.free) or length < 1e-6 else start.objective(penalty)
        iterate = advance(problem, family, start.coef, target.fitted.step.change, penalty, bound, wanted)
        if iterate is not None:
            descent = pirls(
                quiet, iterate, penalty, min(1e-2 * length, 0.1 if problem.few_rows else np.inf), wanted
            )
            doubt = descent.step.decrement / unit(problem, descent.iterate)
            new = _expand(problem, descent.iterate, x, doubt)
            slack = now.doubt + doubt + 1e-10 * (1 + abs(now.value.value)) + 1e-3 * (not problem.few_rows)
            if new.value.value <= now.value.value + slack:
                return _with_secant(now, new, target) if problem.few_rows and length < 1 else new
        try:
            target = now.model((now.value.x + x) / 2)
        except np.linalg.LinAlgError:
            return None
    return None


def _drifts(problem: Problem) -> bool:
    """Whether the criterion depends on the weights at all."""
    if len(problem.penalties) or problem.method != "ML":
        return True
    return bool(((problem.fixed_penalty > 0) & (problem.fixed_penalty < PINNED)).any())


def _expand(problem: Problem, iterate: Iterate, x: Array, doubt: float) -> _Round:
    model = WorkingModel(problem, iterate, x)
    value = model.plain(x)
    if problem.few_rows and _drifts(problem):
        drift = sweep_drift(problem, iterate.family, iterate.coef, value.middle.scaled(value.weight))
        model = WorkingModel(problem, iterate._replace(sums=iterate.sums._replace(drift=drift)), x)
    return _Round(model, model.corrected(value), doubt)


def _with_secant(old: _Round, new: _Round, predicted: Value) -> _Round:
    """Learn the missing curvature from the error in the predicted gradient: a symmetric rank-one update."""
    error, moved = new.value.gradient - predicted.gradient, new.value.x - old.value.x
    curvature = old.model.curvature
    along = float(error.dot(moved))
    if abs(along) > 0.05 * float(np.abs(error).dot(np.abs(moved))):
        update = np.outer(error, error / along)
        curvature = update if curvature is None else curvature + update
    if curvature is None:
        return new
    # Curvature learnt elsewhere must not swamp that of a parameter which has since gone flat.
    keep = np.abs(curvature.diagonal()) < 2 * np.abs(new.value.hessian.diagonal())
    curvature = curvature * keep * keep[:, None]
    model = replace(new.model, curvature=curvature)
    return _Round(model, new.value._replace(hessian=new.value.hessian + curvature), new.doubt)


def _bounds(problem: Problem, iterate: Iterate, log_sp: Array) -> tuple[Array, Array]:
    """Bounds on x. At the upper one a penalty leaves less than 10⁻⁷ degrees of freedom."""
    data = np.abs(iterate.sums.information.diagonal())
    ratios = np.divide(
        data, problem.penalties, out=np.zeros(problem.penalties.shape), where=problem.penalties > 0
    )
    least, most = iterate.family.free_bounds
    scale = np.full(int(estimates_scale(problem)), 650.0)
    high = np.maximum(np.log(ratios.sum(1)) + 16, log_sp)
    return np.concatenate([log_sp - 25, least, -scale]), np.concatenate([high, most, scale])


def _trace(problem: Problem, value: Value) -> None:
    if problem.trace is not None:
        problem.trace(f"deviance {value.fitted.deviance:.10g}, {problem.method} {value.score:.10g}")
