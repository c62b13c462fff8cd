"""Smoothing parameters, family parameters and the scale, at the exact optimum of their criterion.

Each round minimises the working model's criterion, which takes no pass over the data, and then expands
the deviance again at the new coefficients. With the drift of the weights included, the working
criterion has the true one's value and gradient, so the rounds stop only at a true optimum.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.engine.criteria import Value, WorkingModel
from batten.engine.newton import PLATEAU, minimise, promise
from batten.engine.pirls import Iterate, rounding
from batten.engine.problem import Problem
from batten.engine.rounds import Round, curved, expand, follow, length_to, no_higher, refreshed, secant
from batten.engine.start import Outset
from batten.engine.sums import sweep, wanted_at

MOST_ROUNDS = 200
MOST_QUICK_ROUNDS = 8
"""Rounds that are not careful know the criterion only roughly, and could go in a circle."""
RADIUS = 5.0
"""How far one round may move a log smoothing parameter, once the criterion has its drift."""
TRUSTED_CHANGE = 1.5
"""How far the quadratic expansions in the family's parameters and the log scale are trusted."""
INFINITE_UNSPENT = 1e-3
"""A λ is as good as infinite once it leaves fewer degrees of freedom than this."""
TIE = 0.01
"""A difference in log-likelihood that is no reason to prefer one optimum to another."""


class Search(NamedTuple):
    """Where the rounds stopped."""

    model: WorkingModel
    value: Value
    low: Array
    high: Array
    converged: bool
    rounds: int


def search(outset: Outset, tolerance: float) -> Search:
    """The optimum that descent reaches from the outset's λ.

    A λ can run off to infinity only because the others were still far from their own values. So it is put
    back where it began once they have arrived, and if descent then leads elsewhere the lower optimum is kept.
    """
    problem, iterate, log_sp, scale = outset
    descend = _descend_linear if problem.family.linear else partial(_descend, tolerance=tolerance)
    low, high = bounds(problem, iterate, log_sp)
    x = np.concatenate([log_sp, iterate.family.free, [math.log(scale)] * problem.estimates_scale])
    found = descend(WorkingModel(problem, iterate, x), low, high)
    lost = np.flatnonzero(np.abs(found.value.unspent) < INFINITE_UNSPENT)
    if not (found.converged and 0 < len(lost) < len(log_sp)):
        return found
    x = found.value.x.copy()
    x[lost] = log_sp[lost]
    if not _leads_elsewhere(found, x, lost):
        return found
    # A model's origin has the scale and the family's parameters at which its sums were made.
    origin = np.concatenate([x[: len(log_sp)], found.model.origin[len(log_sp) :]])
    again = descend(replace(found.model, origin=origin), low, high)
    best = again if again.converged and again.value.value < found.value.value - TIE else found
    return best._replace(rounds=found.rounds + again.rounds)


def _leads_elsewhere(found: Search, x: Array, lost: Index) -> bool:
    """Whether at x the working criterion is lower, or descends towards a smaller value of a lost λ."""
    try:
        back = replace(found.model, curvature=None)(x)
    except np.linalg.LinAlgError:
        return False
    return back.value < found.value.value - TIE or back.gradient[lost].max() > TIE


def _descend_linear(model: WorkingModel, low: Array, high: Array) -> Search:
    """For least squares the working model is the model, and one pass at any coefficients is enough.

    A further pass is made only if so much of the deviance cancels that digits are lost.
    """
    problem, family, x = model.problem, model.iterate.family, model.origin
    for rounds in range(1, 4):
        fitted = model.fit(x)
        if problem.estimates_scale:
            x = np.append(x[:-1], math.log(fitted.deviance / problem.rows))
        value, converged = minimise(model, model.plain(x, fitted), low, high, 1e-13)
        _trace(problem, value)
        if value.fitted.deviance > 1e-5 * model.iterate.sums.deviance or rounds == 3:
            break
        x, coef = value.x, value.fitted.coef
        model = replace(
            model, iterate=Iterate(coef, family, sweep(problem, family, coef, wanted_at(problem, 1.0)))
        )
    noise = 1e-4 * rounding(model.iterate) + 1e-280
    exact = value.fitted.deviance <= noise
    if exact:
        # The search has only chased rounding, so the smoothest fit that is as exact takes its place.
        count = len(problem.penalties)
        smoothest = model(np.concatenate([high[:count], value.x[count:]]))
        value = smoothest if smoothest.fitted.deviance <= noise else value
    return Search(model, value, low, high, converged or exact, rounds)


def _descend(first: WorkingModel, low: Array, high: Array, tolerance: float) -> Search:
    """Rounds from the model's origin, until the step to the working criterion's minimum is negligible."""
    # A smoothing parameter's standard error is wide, and a last step of 10⁻⁴ of it changes nothing.
    problem, tolerance = first.problem, max(tolerance, min(100 * tolerance, 1e-4))
    now, radius = expand(problem, first.iterate, first.origin), RADIUS if problem.careful else 1.0
    for rounds in range(1, MOST_ROUNDS + 1):
        problem = now.model.problem
        _trace(problem, now.value)
        # The drift is a straight line, which would lead on for ever. Without it the model can be left free.
        near = _region(now.value, low, high, radius if now.exact or problem.careful else np.inf)
        # Early working models are rough, so their minima are not sought closely.
        target, _ = minimise(now.model, now.value, *near, 1e-3 * tolerance, share=1e-2)
        length = length_to(now, target)
        if (now.exact and length <= tolerance) or rounds == MOST_ROUNDS:
            break
        now, radius = _next(now, target, length, radius, rounds < MOST_QUICK_ROUNDS)
        if now.doubt > 1 and now.model.problem.careful:
            # Even PIRLS is stuck, as when the best coefficients lie beyond the means that are valid.
            break
    # A small region also makes for a short step, so the gradient has the last word.
    converged = length <= tolerance and (
        radius > 1e-2 or promise(now.value, low, high) < max(1e-4, 10 * tolerance)
    )
    if not converged:
        # An untried step could lead anywhere, so the answer is the last point that the rows have confirmed.
        coef, _, sums = now.model.iterate
        target = now.value._replace(fitted=now.value.fitted._replace(coef=coef, deviance=sums.deviance))
    return Search(now.model, target, low, high, converged, rounds)


def _next(now: Round, target: Value, length: float, radius: float, early: bool) -> tuple[Round, float]:
    """Try the step to the target, and give the next round with the radius of its region."""
    problem, moved = now.model.problem, float(np.abs(target.x - now.value.x).max(initial=0))
    new = follow(now, target, length)
    curvature = secant(now, new, target) if new is not None and length < 1 else None
    if new is not None and no_higher(new, now):
        now = curved(new, curvature)
        if problem.careful or early:
            return now, min(2 * (radius if problem.careful else max(moved, 0.5)), RADIUS)
    if not problem.careful:
        # The weights move too much for the shortcuts.
        return refreshed(replace(problem, careful=True), now, min(1e-3 * length, 0.03)), RADIUS / 2
    if now.doubt > 1e-2 * length:
        return refreshed(problem, now, 1e-3 * length), radius / 2
    return curved(now, curvature), min(radius, moved) / 3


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
