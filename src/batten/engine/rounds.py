"""One round of the search for smoothness: the rows' sums at one x, as a working model of the criterion."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.engine.criteria import Value, WorkingModel
from batten.engine.pirls import Iterate, Step, advance, damped, pirls, unit
from batten.engine.problem import Problem
from batten.engine.sums import Wanted, sweep, sweep_drift, wanted_at


@dataclass(frozen=True, slots=True)
class Round:
    model: WorkingModel
    value: Value
    """The true criterion at the model's origin."""
    doubt: float
    """How far from converged the coefficients were, which bounds the error in that value."""

    @property
    def exact(self) -> bool:
        """Whether the model has the true criterion's gradient."""
        return self.model.iterate.sums.drift is not None or not self.model.problem.drifts


def expand(problem: Problem, iterate: Iterate, x: Array, step: Step | None = None) -> Round:
    """The round at x, from an iterate whose sums were made there, and its Newton step if that is known."""
    try:
        model = WorkingModel(problem, iterate, x)
        value = model.plain(x, model.fit(x, step))
    except np.linalg.LinAlgError:
        penalty, sums = problem.penalty(x[: len(problem.penalties)]), iterate.sums
        expected = None if sums.expected is None else damped(sums.expected, penalty)
        iterate = iterate._replace(
            sums=sums._replace(observed=damped(sums.observed, penalty), expected=expected)
        )
        model = WorkingModel(problem, iterate, x)
        value = model.plain(x, model.fit(x))
    step, drift = value.fitted.step, iterate.sums.drift
    doubt = step.decrement / unit(problem, iterate)
    if problem.careful and problem.drifts:
        drift = sweep_drift(problem, iterate.family, iterate.coef, value.middle.scaled(value.weight))
    elif drift is not None and abs(drift.coef.dot(step.change)) > 1 + doubt:
        # The weights have moved so far that the predicted M is no guide.
        drift = None
    if drift is not iterate.sums.drift:
        model = WorkingModel(problem, iterate._replace(sums=iterate.sums._replace(drift=drift)), x)
    return Round(model, model.corrected(value), doubt)


def follow(now: Round, target: Value, length: float) -> Round | None:
    """The round at the target, or None if no coefficients could be found there."""
    problem, drift = now.model.problem, now.model.iterate.sums.drift
    wanted = _wanted(problem, target)
    if wanted.middle is not None and drift is not None and length < 1:
        # After a short step the old drift is wrong by a small part of a slope that is itself small.
        slopes = np.append(drift.coef.dot(target.fitted.slopes), drift.parameters / problem.rows**0.5)
        if length * slopes.dot(slopes) < 0.1 * problem.tolerance:
            wanted = wanted._replace(middle=None)
    iterate = _step(now, target, length, wanted)
    if iterate is None:
        return None
    if wanted.middle is None and not problem.careful:
        iterate = iterate._replace(sums=iterate.sums._replace(drift=drift))
    tolerance = min(1e-2 * length, 0.03) if problem.careful else max(length, 1.0)
    new = _settled(problem, iterate, target, tolerance, wanted)
    return new if new.doubt <= max(tolerance, 1.0) else None


def _step(now: Round, target: Value, length: float, wanted: Wanted) -> Iterate | None:
    """The target's coefficients, or as much of the way to them as lowers its penalised deviance."""
    problem, start, penalty = now.model.problem, now.model.iterate, target.fitted.penalty
    family = start.family.with_free(target.x[len(problem.penalties) : len(target.fitted.pulls)])
    towards = partial(advance, problem, family, start.coef, target.fitted.step.change, penalty, wanted=wanted)
    if length < 1e-6:
        return towards(np.inf)
    if not len(family.free):
        return towards(start.objective(penalty))
    # The deviance to beat, that at the family's new parameters, costs a pass. A step as foretold needs none.
    whole, foretold = towards(np.inf), target.fitted.deviance
    if whole is None or whole.sums.deviance < foretold + abs(foretold - start.sums.deviance) + 1:
        return whole
    bound = Iterate(start.coef, family, sweep(problem, family, start.coef, Wanted())).objective(penalty)
    return whole if whole.objective(penalty) <= bound else towards(bound)


def refreshed(problem: Problem, now: Round, tolerance: float) -> Round:
    """The same round, with its coefficients converged further and its learnt curvature forgotten."""
    return _settled(problem, now.model.iterate, now.value, tolerance, _wanted(problem, now.value))


def length_to(now: Round, target: Value) -> float:
    """The squared length of the step to the target, in standard errors."""
    iterate, change = now.model.iterate, target.fitted.step.change
    by_coef = abs(float(change.dot(iterate.sums.observed.dot(change)))) / unit(now.model.problem, iterate)
    return by_coef + abs(float((target.x - now.value.x).dot(now.value.gradient + target.gradient))) / 2


def no_higher(new: Round, old: Round) -> bool:
    """Whether the true criterion has not risen by more than the two values may be in error."""
    error = old.doubt + new.doubt + 1e-11 * (100 + abs(old.value.value))
    # A drift made with a predicted M is itself a little wrong.
    return new.value.value <= old.value.value + error + (0 if new.model.problem.careful else 3e-4)


def secant(old: Round, new: Round, predicted: Value) -> Array | None:
    """Learn the missing curvature from the error in the predicted gradient: a symmetric rank-one update."""
    curvature = old.model.curvature
    if old.exact != new.exact:
        return curvature
    error, moved = new.value.gradient - predicted.gradient, new.value.x - old.value.x
    along = float(error.dot(moved))
    if not abs(along) > 0.05 * float(np.abs(error).dot(np.abs(moved))):
        return curvature
    update = error[:, None] * (error / along)
    return update if curvature is None else curvature + update


def curved(now: Round, curvature: Array | None) -> Round:
    """The round with another estimate of the missing curvature."""
    hessian = now.value.hessian if now.model.curvature is None else now.value.hessian - now.model.curvature
    if curvature is not None:
        # What was learnt elsewhere must not swamp a parameter that has since gone flat, or turn it over.
        own, learnt = np.abs(hessian.diagonal()), curvature.diagonal()
        keep = ((learnt < 30 * own) | (own > 0.02)) & (learnt > -own)
        curvature = curvature * keep * keep[:, None]
        hessian = hessian + curvature
    model = WorkingModel(now.model.problem, now.model.iterate, now.model.origin, curvature)
    return Round(model, now.value._replace(hessian=hessian), now.doubt)


def _wanted(problem: Problem, value: Value) -> Wanted:
    wanted = wanted_at(problem, math.exp(value.x[-1]) if problem.estimates_scale else 1.0)
    if problem.careful or not problem.drifts:
        return wanted
    # Predicting M saves a pass. Its error shrinks with the step, and vanishes at the optimum.
    return wanted._replace(middle=value.middle.scaled(value.weight))


def _settled(problem: Problem, iterate: Iterate, value: Value, tolerance: float, wanted: Wanted) -> Round:
    """The round at value.x, after PIRLS from `iterate`."""
    descent = pirls(problem.quiet(), iterate, value.fitted.penalty, tolerance, wanted)
    return expand(problem, descent.iterate, value.x, descent.step)
