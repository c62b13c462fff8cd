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
from batten.engine.newton import PLATEAU, minimise, promise
from batten.engine.pirls import Iterate, advance, damped, pirls, rounding, unit
from batten.engine.problem import Problem
from batten.engine.sums import Wanted, sweep, sweep_drift

MOST_ROUNDS = 200
RADIUS = 5.0
"""How far one round may move a log smoothing parameter, when rows are few and the weights move much."""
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
    return problem.method in ("REML", "ML") and not problem.family.known_scale


def wanted_at(problem: Problem, scale: float) -> Wanted:
    """The sums that the criterion needs."""
    return (
        Wanted(scale=scale) if problem.method in ("REML", "ML") else Wanted(expected=problem.method == "GCV")
    )


def search_linear(problem: Problem, iterate: Iterate, log_sp: Array) -> Search:
    """For least squares the working model is the model, and one pass at any coefficients is enough.

    A further pass is made only if so much of the deviance cancels that digits are lost.
    """
    low, high = bounds(problem, iterate, log_sp)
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
    noise = 1e-4 * rounding(iterate) + 1e-280
    exact = value.fitted.deviance <= noise
    if exact:
        # The search has only chased rounding, so the smoothest fit that is as exact takes its place.
        smoothest = model(np.concatenate([high[: len(log_sp)], value.x[len(log_sp) :]]))
        value = smoothest if smoothest.fitted.deviance <= noise else value
    return Search(iterate, value, low, high, converged or exact, rounds)


def search(problem: Problem, iterate: Iterate, log_sp: Array, scale: float, tolerance: float) -> Search:
    """From an iterate near the optimum at `log_sp`, whose sums were made at this `scale`.

    A round that raises the true criterion is tried again within a smaller region.
    """
    low, high = bounds(problem, iterate, log_sp)
    x = np.concatenate([log_sp, iterate.family.free, [math.log(scale)] * estimates_scale(problem)])
    now = _expand(problem, iterate, x, 0.03 if problem.few_rows else np.inf)
    widest = radius = RADIUS if problem.few_rows else np.inf
    for rounds in range(1, MOST_ROUNDS + 1):
        _trace(problem, now.value)
        near = _region(now.value, low, high, radius)
        # Early working models are rough, so their minima are not sought closely.
        target, _ = minimise(now.model, now.value, *near, 1e-3 * tolerance, share=1e-2)
        iterate, length = now.model.iterate, _length(problem, now, target)
        exact = iterate.sums.drift is not None or not _drifts(problem)
        if (exact and length <= tolerance) or rounds == MOST_ROUNDS:
            break
        new = _follow(problem, now, target, length)
        curvature = _secant(now, new, target) if new is not None and length < 1 else None
        if new is not None and _no_higher(new, now):
            now, radius = _curved(new, curvature), min(2 * radius, widest)
            continue
        if now.doubt > 1e-2 * length:
            now, radius = _refreshed(problem, now, 1e-3 * length), min(radius, RADIUS) / 2
        else:
            moved = float(np.abs(target.x - now.value.x).max(initial=0))
            now, radius = _curved(now, curvature), min(radius, RADIUS, moved) / 3
    # A small region also makes for a short step, so the gradient has the last word.
    converged = length <= tolerance and (
        radius > 1e-2 or promise(now.value, low, high) < max(1e-4, 10 * tolerance)
    )
    if not converged:
        # An untried step could lead anywhere, so the answer is the last point that the rows have confirmed.
        fitted = now.value.fitted
        unmoved = fitted._replace(coef=now.model.iterate.coef, deviance=now.model.iterate.sums.deviance)
        iterate, target = now.model.iterate, now.value._replace(fitted=unmoved)
    return Search(iterate, target, low, high, converged, rounds)


def _region(value: Value, low: Array, high: Array, radius: float) -> tuple[Array, Array]:
    """The bounds within `radius` of x. Distance along a λ's plateau, where nothing changes, is free."""
    count, x = len(value.unspent), value.x
    reach = np.full(len(x), min(radius, TRUSTED_CHANGE))
    reach[:count] = radius
    below, above = x - reach, x + reach
    # Negative observed weights can make `unspent` negative, far from any plateau.
    flat = np.log(PLATEAU * min(radius, 1.0) / (np.abs(value.unspent) + 1e-15))
    below[:count] -= np.maximum(flat, 0.0)
    above[:count][flat > 0] = np.inf
    return np.maximum(low, below), np.minimum(high, above)


def _length(problem: Problem, now: _Round, target: Value) -> float:
    """The squared length of the step to the target, in standard errors."""
    iterate, change = now.model.iterate, target.fitted.step.change
    by_coef = abs(float(change.dot(iterate.sums.observed.dot(change)))) / unit(problem, iterate)
    return by_coef + abs(float((target.x - now.value.x).dot(now.value.gradient + target.gradient))) / 2


def _wanted(problem: Problem, value: Value) -> Wanted:
    wanted = wanted_at(problem, math.exp(value.x[-1]) if estimates_scale(problem) else 1.0)
    if problem.few_rows or not _drifts(problem):
        return wanted
    # Predicting M saves a pass. Its error shrinks with the step, and vanishes at the optimum.
    return wanted._replace(middle=value.middle.scaled(value.weight))


def _settled(problem: Problem, iterate: Iterate, value: Value, tolerance: float, wanted: Wanted) -> _Round:
    """The round at value.x, after PIRLS from `iterate`."""
    quiet = replace(problem, trace=None) if problem.trace else problem
    descent = pirls(quiet, iterate, value.fitted.penalty, tolerance, wanted)
    return _expand(problem, descent.iterate, value.x, descent.step.decrement / unit(problem, descent.iterate))


def _refreshed(problem: Problem, now: _Round, tolerance: float) -> _Round:
    """The same round, with its coefficients converged further and its learnt curvature forgotten."""
    return _settled(problem, now.model.iterate, now.value, tolerance, _wanted(problem, now.value))


def _follow(problem: Problem, now: _Round, target: Value, length: float) -> _Round | None:
    """The round at the target, or None if no coefficients near its own are valid."""
    start, penalty, wanted = now.model.iterate, target.fitted.penalty, _wanted(problem, target)
    family = start.family.with_free(target.x[len(problem.penalties) : len(target.fitted.pulls)])
    bound = np.inf if len(family.free) or length < 1e-6 else start.objective(penalty)
    drift = start.sums.drift
    if wanted.middle is not None and drift is not None and length < 1:
        # After a short step the old drift is wrong by a small part of a slope that is itself small.
        slopes = np.append(drift.coef.dot(target.fitted.slopes), drift.parameters / problem.rows**0.5)
        if length * slopes.dot(slopes) < 0.1 * problem.tolerance:
            wanted = wanted._replace(middle=None)
    iterate = advance(problem, family, start.coef, target.fitted.step.change, penalty, bound, wanted)
    if iterate is None:
        return None
    if wanted.middle is None and not problem.few_rows:
        iterate = iterate._replace(sums=iterate.sums._replace(drift=drift))
    return _settled(
        problem, iterate, target, min(1e-2 * length, 0.03) if problem.few_rows else max(length, 1.0), wanted
    )


def _no_higher(new: _Round, old: _Round) -> bool:
    """Whether the true criterion has not risen by more than the two values may be in error."""
    error = old.doubt + new.doubt + 1e-11 * (100 + abs(old.value.value))
    # A drift made with a predicted M is itself a little wrong.
    return new.value.value <= old.value.value + error + (0 if new.model.problem.few_rows else 3e-4)


def _drifts(problem: Problem) -> bool:
    """Whether the criterion depends on the weights at all."""
    return problem.method != "ML" or problem.penalised


def _expand(problem: Problem, iterate: Iterate, x: Array, doubt: float) -> _Round:
    try:
        value = (model := WorkingModel(problem, iterate, x)).plain(x)
    except np.linalg.LinAlgError:
        penalty, sums = problem.penalty(x[: len(problem.penalties)]), iterate.sums
        expected = None if sums.expected is None else damped(sums.expected, penalty)
        iterate = iterate._replace(
            sums=sums._replace(observed=damped(sums.observed, penalty), expected=expected)
        )
        value = (model := WorkingModel(problem, iterate, x)).plain(x)
    if problem.few_rows and _drifts(problem):
        drift = sweep_drift(problem, iterate.family, iterate.coef, value.middle.scaled(value.weight))
        model = WorkingModel(problem, iterate._replace(sums=iterate.sums._replace(drift=drift)), x)
    return _Round(model, model.corrected(value), doubt)


def _secant(old: _Round, new: _Round, predicted: Value) -> Array | None:
    """Learn the missing curvature from the error in the predicted gradient: a symmetric rank-one update."""
    curvature = old.model.curvature
    if (old.model.iterate.sums.drift is None) != (new.model.iterate.sums.drift is None):
        return curvature
    error, moved = new.value.gradient - predicted.gradient, new.value.x - old.value.x
    along = float(error.dot(moved))
    if not abs(along) > 0.05 * float(np.abs(error).dot(np.abs(moved))):
        return curvature
    update = error[:, None] * (error / along)
    return update if curvature is None else curvature + update


def _curved(now: _Round, curvature: Array | None) -> _Round:
    """The round with another estimate of the missing curvature."""
    hessian = now.value.hessian if now.model.curvature is None else now.value.hessian - now.model.curvature
    if curvature is not None:
        # What was learnt elsewhere must not swamp a parameter that has since gone flat, or turn it over.
        own, learnt = np.abs(hessian.diagonal()), curvature.diagonal()
        keep = (learnt < 30 * own) & (learnt > -own)
        curvature = curvature * keep * keep[:, None]
        hessian = hessian + curvature
    model = WorkingModel(now.model.problem, now.model.iterate, now.model.origin, curvature)
    return _Round(model, now.value._replace(hessian=hessian), now.doubt)


def bounds(problem: Problem, iterate: Iterate, log_sp: Array) -> tuple[Array, Array]:
    """Bounds on x. At the upper one a penalty leaves less than 10⁻⁷ degrees of freedom."""
    data = np.abs(iterate.sums.information.diagonal())
    ratios = np.divide(
        data, problem.penalties, out=np.zeros(problem.penalties.shape), where=problem.penalties > 0
    )
    least, most = iterate.family.free_bounds
    scale = np.full(int(estimates_scale(problem)), 650.0)
    high = np.maximum(np.log(ratios.sum(1) + 1e-100) + 16, log_sp)
    return np.concatenate([log_sp - 40, least, -scale]), np.concatenate([high, most, scale])


def _trace(problem: Problem, value: Value) -> None:
    if problem.trace is not None:
        problem.trace(f"deviance {value.fitted.deviance:.10g}, {problem.method} {value.score:.10g}")
