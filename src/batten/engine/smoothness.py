"""Smoothing parameters, family parameters and the scale, at the exact optimum of their criterion.

Each round minimises the working model's criterion, which takes no pass over the data, and then expands
the deviance again at the new coefficients. With the drift of the weights included, the working
criterion has the true one's value and gradient, so the rounds stop only at a true optimum.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.criteria import Value, WorkingModel
from batten.engine.newton import PLATEAU, minimise, promise
from batten.engine.pirls import Iterate, rounding
from batten.engine.problem import Problem
from batten.engine.rounds import curved, expand, follow, length_to, no_higher, refreshed, secant
from batten.engine.sums import sweep, wanted_at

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


def search_linear(problem: Problem, iterate: Iterate, log_sp: Array) -> Search:
    """For least squares the working model is the model, and one pass at any coefficients is enough.

    A further pass is made only if so much of the deviance cancels that digits are lost.
    """
    low, high = bounds(problem, iterate, log_sp)
    x = origin = np.append(log_sp, 0.0) if problem.estimates_scale else log_sp
    for rounds in range(1, 4):
        model = WorkingModel(problem, iterate, origin)
        if problem.estimates_scale:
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
    # A smoothing parameter's standard error is wide, and a last step of 10⁻⁴ of it changes nothing.
    tolerance = max(tolerance, min(100 * tolerance, 1e-4))
    low, high = bounds(problem, iterate, log_sp)
    x = np.concatenate([log_sp, iterate.family.free, [math.log(scale)] * problem.estimates_scale])
    now, radius = expand(problem, iterate, x), RADIUS if problem.few_rows else 1.0
    for rounds in range(1, MOST_ROUNDS + 1):
        _trace(problem, now.value)
        # The drift is a straight line, which would lead on for ever. Without it the model can be left free.
        near = _region(now.value, low, high, radius if now.exact or problem.few_rows else np.inf)
        # Early working models are rough, so their minima are not sought closely.
        target, _ = minimise(now.model, now.value, *near, 1e-3 * tolerance, share=1e-2)
        iterate, length = now.model.iterate, length_to(problem, now, target)
        if (now.exact and length <= tolerance) or rounds == MOST_ROUNDS:
            break
        new, moved = (
            follow(problem, now, target, length),
            float(np.abs(target.x - now.value.x).max(initial=0)),
        )
        curvature = secant(now, new, target) if new is not None and length < 1 else None
        if new is not None and no_higher(new, now):
            now, radius = (
                curved(new, curvature),
                min(2 * radius if problem.few_rows else max(2 * moved, 1.0), RADIUS),
            )
        elif not problem.few_rows:
            # The weights move too much for the shortcuts.
            problem, radius = replace(problem, few_rows=True), RADIUS / 2
            now = refreshed(problem, now, min(1e-3 * length, 0.03))
        elif now.doubt > 1e-2 * length:
            now, radius = refreshed(problem, now, 1e-3 * length), radius / 2
        else:
            now, radius = curved(now, curvature), min(radius, moved) / 3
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


def bounds(problem: Problem, iterate: Iterate, log_sp: Array) -> tuple[Array, Array]:
    """Bounds on x. At the upper one a penalty leaves less than 10⁻⁷ degrees of freedom."""
    data = np.abs(iterate.sums.information.diagonal())
    ratios = np.divide(
        data, problem.penalties, out=np.zeros(problem.penalties.shape), where=problem.penalties > 0
    )
    least, most = iterate.family.free_bounds
    scale = np.full(int(problem.estimates_scale), 650.0)
    high = np.maximum(np.log(ratios.sum(1) + 1e-100) + 16, log_sp)
    return np.concatenate([log_sp - 40, least, -scale]), np.concatenate([high, most, scale])


def _trace(problem: Problem, value: Value) -> None:
    if problem.trace is not None:
        problem.trace(f"deviance {value.fitted.deviance:.10g}, {problem.method} {value.score:.10g}")
