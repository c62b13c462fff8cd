"""The outer loop: smoothing parameters, free parameters and the scale, at the optimum of their criterion.

A round expands the deviance at the current coefficients, and minimises the working model's criterion within
a trust region, which takes no pass over the rows. With the weight gradient in it, the working criterion has
the true one's value and gradient at its origin, so the rounds stop only at a true optimum. The curvature that
it lacks is learnt from the errors in its predictions. `accuracy.py` says how closely each round is worked.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.accuracy import GUESS, MOST_ONE_PASS_ROUNDS, SETTLED
from batten.engine.criteria.base import Value, WorkingModel
from batten.engine.factor import damped
from batten.engine.likelihoods.base import Wanted
from batten.engine.newton import PLATEAU, minimise, promise
from batten.engine.pirls import MOST_CANCELLATION, MOST_REFINEMENTS, Step, advance, pirls
from batten.engine.problem import Iterate, Problem
from batten.engine.start import Start

MOST_ROUNDS = 200
MOST_INDEFINITE = 5
"""After this many steps from an indefinite Hessian, a shorter move of λ is the better hope."""
RADIUS = 5.0
"""The furthest that one round may move a log smoothing parameter."""
POLE_LENGTH = 1e3
"""A step of this length for each row has run into a pole of the working criterion, and is not tried."""
POLE_RADIUS = 1e-3
"""Where a maximum is about to vanish, log|X'WX + S| falls without limit, and the region shrinks to this."""
TRUSTED_CHANGE = 1.5
"""How far the quadratic expansions in the free parameters and the log scale are trusted."""
INFINITE_EDF = 1e-3
"""A λ is as good as infinite once it leaves fewer degrees of freedom than this."""
TIE = 0.01
"""A difference in log-likelihood that is no reason to prefer one optimum to another."""
SHALLOW = 0.2
"""An optimum with less curvature than this leaves log λ a standard error of over 2.2."""
UNPENALISED = 15.0
"""This far below its start, a log λ leaves the fit almost free."""
OVERWHELMING = (30.0, 3.0)
"""A fall in the scaled deviance that chance does not give: the first, and the second for each column."""
LOG_SP_REACH = (-40.0, 16.0)
"""The bounds of log λ about the data's size. At the upper one, λ leaves under 10⁻⁷ degrees of freedom."""
GENERAL_REACH = 12.0
"""The upper bound for a penalty that is not diagonal, whose size costs digits in the other directions."""
FIELD_REACH = 7.0
"""That for a field, whose traces are differences. It leaves under 10⁻³ degrees of freedom."""
FEW_ROWS = 200
"""The curvature that a working criterion lacks shrinks with the rows. Up to this many, it is measured."""
LEAST_MEASURED_WEIGHT = 1e-9


class Search(NamedTuple):
    """Where the rounds stopped."""

    model: WorkingModel
    value: Value
    low: Array
    high: Array
    converged: bool
    rounds: int


class Round(NamedTuple):
    model: WorkingModel
    value: Value
    """The true criterion at the model's origin."""
    decrement: float
    """The length of the coefficients' next Newton step, which bounds the error in that value."""
    anchored: bool
    """Whether the model has the true gradient. A one-pass round lacks it if there was no M to predict."""


def search(problem: Problem, iterate: Iterate, start: Start) -> Search:
    """The optimum that descent reaches from the start's λ, unless one of three moves finds a lower one."""
    assert start.log_sp is not None
    count, bounds = len(start.log_sp), _bounds(problem, iterate, start.log_sp)
    hyper = np.concatenate(
        [start.log_sp, iterate.likelihood.free, [math.log(start.scale)] * problem.estimates_scale]
    )
    found = _descend(_round(problem, iterate, hyper), *bounds)
    for move in (partial(_roughened, start.log_sp), partial(_restored, start.log_sp), _straightened):
        if found.converged and (moved := move(found)) is not None:
            # The scale and the free parameters are those at which the iterate's sums were made.
            moved[count:] = found.model.origin[count:]
            again = _descend(_round(found.model.problem, found.model.iterate, moved), *bounds)
            best = again if again.converged and again.value.value < found.value.value - TIE else found
            found = best._replace(rounds=found.rounds + again.rounds)
    return found


def _roughened(log_sp: Array, found: Search) -> Array | None:
    """`hyper` with almost no penalty, if the penalties are suppressing an overwhelming signal.

    A long tail spreads a penalty's eigenvalues so far apart that descent can stop between two of them.
    """
    value, problem = found.value, found.model.problem
    likelihood, columns = problem.likelihood, len(value.minimum.coef)
    if not len(log_sp) or value.middle.costly or likelihood.rows < 2 * columns:
        return None
    hyper = value.hyper.copy()
    hyper[: len(log_sp)] = problem.penalties.start(log_sp - UNPENALISED)
    try:
        deviance = found.model.minimum(hyper).deviance
    except np.linalg.LinAlgError:
        return None
    scale = 1.0 if likelihood.known_scale else deviance / (likelihood.rows - columns)
    least = scale * (OVERWHELMING[0] + OVERWHELMING[1] * columns)
    return hyper if value.minimum.deviance - deviance > least else None


def _restored(log_sp: Array, found: Search) -> Array | None:
    """`hyper` with each infinite λ back where it began, if descent would lead elsewhere from there.

    A λ can run off to infinity only because the others were still far from their own values.
    """
    lost = np.flatnonzero(np.abs(found.value.penalised_edf) < INFINITE_EDF)
    if not 0 < len(lost) < len(log_sp):
        return None
    hyper = found.value.hyper.copy()
    hyper[lost] = log_sp[lost]
    back = _foretold(found, hyper)
    leads = back is not None and (back.value < found.value.value - TIE or back.gradient[lost].max() > TIE)
    return hyper if leads else None


def _straightened(found: Search) -> Array | None:
    """`hyper` with one λ made infinite, if the working criterion is lower there.

    A curve that follows noise has a shallow optimum, which can lie above the criterion of its straight line.
    """
    value, lowest, best = found.value, found.value.value - TIE, None
    edf = value.penalised_edf
    shallow = (edf > PLATEAU) & (value.hessian.diagonal()[: len(edf)] < SHALLOW)
    for column in () if value.middle.costly else np.flatnonzero(shallow):
        hyper = value.hyper.copy()
        hyper[column] = found.model.problem.penalties.smoothest(found.high[: len(edf)])[column]
        if (there := _foretold(found, hyper)) is not None and there.value < lowest:
            lowest, best = there.value, hyper
    return best


def _foretold(found: Search, hyper: Array) -> Value | None:
    """The working criterion far from where it was made, if it has a value there."""
    try:
        return found.model.with_curvature(None)(hyper)
    except np.linalg.LinAlgError:
        return None


def criterion_hessian(found: Search) -> Array:
    """The Hessian to report. The curvature learnt on the way depends on the start, and so is left out.

    A working criterion has no second derivatives of the weights. With few rows they move the corrected AIC,
    so there each λ that is not on a plateau has its column from central differences of the true gradient.
    """
    model, value = found.model, found.value
    problem, hessian = model.problem, value.hessian - (0 if model.curvature is None else model.curvature)
    criterion, likelihood = problem.criterion, problem.likelihood
    assert criterion is not None
    wanted = likelihood.rows <= FEW_ROWS and criterion.is_likelihood and criterion.follows_weights(problem)
    smooth = problem.shapes is None and model.iterate.edges is None and not likelihood.reports_observed
    # In a separated fit, the gradient by a weight that has vanished is rounding.
    smooth = (
        smooth and model.iterate.expansion.least_weight > LEAST_MEASURED_WEIGHT * model.iterate.rough_scale()
    )
    # Free parameters would keep their working block, which does not go with measured columns.
    if not (wanted and smooth and found.converged) or len(likelihood.free):
        return hessian
    count, width = len(problem.penalties.chosen), 0.01
    problem = replace(problem.quiet(), accuracy=replace(problem.accuracy, one_pass=False))

    def gradient(column: int, change: float) -> Array:
        hyper = np.append(value.hyper[:count], model.origin[count:])
        hyper[column] += change
        penalty = problem.penalties.at(hyper[:count])
        descent = pirls(problem, model.iterate, penalty, _wanted(problem, value), 1e-14)
        there = _round(problem, descent.iterate, hyper, descent.step)
        return there.value.gradient if descent.converged and there.anchored else hyper * np.nan

    curved = np.flatnonzero(hessian.diagonal()[:count] > 0.01)
    kept = np.append(curved, np.arange(count, len(hessian)))
    measured = hessian.copy()
    for column in curved.tolist():
        slope = (gradient(column, width) - gradient(column, -width))[kept] / (2 * width)
        measured[column, kept] = measured[kept, column] = slope
    return measured if np.isfinite(measured).all() else hessian


def _descend(now: Round, low: Array, high: Array) -> Search:
    """Rounds, until the step to the working criterion's minimum is negligible."""
    problem, confirmed = now.model.problem, False
    assert problem.criterion is not None
    exact = problem.likelihood.quadratic and not problem.criterion.needs_rows
    tolerance, radius = problem.accuracy.last_round, 1.0 if problem.accuracy.one_pass else RADIUS
    for count in range(1, MOST_ROUNDS + 1):
        problem, iterate = now.model.problem, now.model.iterate
        if exact:
            # The working model is the model. Another pass is made only if the deviance has cancelled.
            finest = problem.accuracy.last_step / 2 if now.value.middle.costly else 1e-13
            target, converged = minimise(now.model, now.value, low, high, finest)
            _trace(problem, target)
            if (
                count == MOST_REFINEMENTS
                or MOST_CANCELLATION * target.minimum.deviance > iterate.expansion.deviance
            ):
                break
            iterate = Iterate.at(target.minimum.coef, iterate.likelihood, _wanted(problem, target))
            now = _round(problem, iterate, target.hyper)
            continue
        _trace(problem, now.value)
        # The weight gradient is a straight line, which would lead on for ever. Without it there is no region.
        region = _region(now.value, low, high, radius if now.anchored else np.inf)
        # Early working models are rough, so their minima are not sought closely.
        target, _ = minimise(*_guide(now), *region, 1e-3 * tolerance, share=1e-2)
        by_coef, length = _lengths(now, target)
        if now.anchored and length <= tolerance:
            # A small region also makes for a short step, so the gradient has the last word. But where a
            # row meets an edge the criterion has a kink, and at a minimum there the gradient is not zero.
            kinked = radius < 1e-4 and iterate.edges is not None
            converged = radius > 1e-2 or kinked or promise(now.value, low, high) < max(1e-4, 10 * tolerance)
            unchecked = iterate.unchecked_step(problem.accuracy)
            if unchecked >= problem.accuracy.last_step or by_coef <= unchecked or not converged:
                break
            # Some row has so little weight that even this step could carry it far. The rows must confirm it.
            if confirmed:
                target = now.value
                break
            confirmed, now = True, _follow(now, target, length, unchecked) or _settle(problem, now, unchecked)
            continue
        converged = confirmed = False
        now, radius = _next(now, target, length, radius, count < MOST_ONE_PASS_ROUNDS)
        if now.decrement > GUESS and not now.model.problem.accuracy.one_pass:
            # Even the inner loop is stuck.
            break
        if radius < POLE_RADIUS and problem.likelihood.reports_observed:
            break
    if problem.likelihood.quadratic and target.minimum.deviance <= _rounding_deviance(now.model.iterate):
        return Search(now.model, _smoothest_exact_fit(now.model, target, high), low, high, True, count)
    if not (converged or exact):
        # An untried step could lead anywhere, so the answer is the last point that the rows have confirmed.
        iterate = now.model.iterate
        minimum = now.value.minimum._replace(coef=iterate.coef, deviance=iterate.expansion.deviance)
        target = now.value._replace(minimum=minimum)
    return Search(now.model, target, low, high, converged, count)


def _guide(now: Round) -> tuple[WorkingModel, Value]:
    """The working model that chooses a round's step, with its value at the origin.

    A step with no region can be long. An indefinite Hessian gives the criterion poles along the way, so the
    positive stand-in for it guides such a step.
    """
    coef, likelihood, expansion, _ = iterate = now.model.iterate
    if now.anchored or not likelihood.reports_observed:
        return now.model, now.value
    if expansion.expected is None:
        expansion = expansion._replace(expected=likelihood.expected(coef))
    iterate = iterate._replace(expansion=expansion._replace(observed=expansion.information))
    return _round(now.model.problem, iterate, now.value.hyper)[:2]


def _next(now: Round, target: Value, length: float, radius: float, early: bool) -> tuple[Round, float]:
    """Try the step to the target, and give the next round with the radius of its region."""
    problem, moved = now.model.problem, float(np.abs(target.hyper - now.value.hyper).max(initial=0))
    accuracy = problem.accuracy
    new = _follow(now, target, length, accuracy.after(length))
    # A long step's error is of a higher order, and says little about curvature.
    curvature = _secant(now, new, target) if new is not None and length < 1 else None
    if new is not None:
        error = now.decrement + new.decrement + accuracy.noise(now.value.value)
        if new.value.value <= now.value.value + error:
            now = _with_curvature(new, curvature)
            if not accuracy.one_pass:
                return now, min(2 * radius, RADIUS)
            if early:
                return now, min(2 * max(moved, 0.5), RADIUS)
    if accuracy.one_pass:
        problem = replace(problem, accuracy=replace(accuracy, one_pass=False))
        return _settle(problem, now, min(1e-3 * length, SETTLED)), RADIUS / 2
    if now.decrement > 1e-2 * length:
        # The step may have failed only because the criterion was not known well enough.
        return _settle(problem, now, 1e-3 * length), radius / 2
    return _with_curvature(now, curvature), min(radius, moved) / 3


def _round(problem: Problem, iterate: Iterate, hyper: Array, step: Step | None = None) -> Round:
    """The round at `hyper`, from an iterate whose sums were made there, and its Newton step if known."""
    try:
        return _anchored(WorkingModel(problem, iterate, hyper), step)
    except np.linalg.LinAlgError:
        penalty, expansion = problem.penalties.at(hyper[: len(problem.penalties.chosen)]), iterate.expansion
        expansion = expansion._replace(
            observed=damped(expansion.observed, penalty, problem.held),
            expected=expansion.expected and damped(expansion.expected, penalty, problem.held),
        )
        return _anchored(WorkingModel(problem, iterate._replace(expansion=expansion), hyper), None)


def _anchored(model: WorkingModel, step: Step | None) -> Round:
    problem, iterate, hyper = model.problem, model.iterate, model.origin
    criterion, minimum = problem.criterion, model.minimum(hyper, step)
    assert criterion is not None
    decrement = 0.0 if iterate.likelihood.quadratic else minimum.step.decrement / iterate.rough_scale()
    if iterate.likelihood.quadratic and problem.estimates_scale:
        # These sums hold for any scale, so the search may as well begin near the best.
        total = minimum.deviance + float(minimum.penalty.dot(minimum.coef).dot(minimum.coef))
        hyper = np.append(hyper[:-1], math.log(total / iterate.likelihood.rows))
    model, value = criterion.anchor(model, hyper, minimum)
    anchored = model.iterate.expansion.weight_gradient is not None or not criterion.follows_weights(problem)
    return Round(model, value, decrement, anchored)


def _follow(now: Round, target: Value, length: float, tolerance: float) -> Round | None:
    """The round at the target, or None if no coefficients could be found there."""
    problem, gradient = now.model.problem, now.model.iterate.expansion.weight_gradient
    if problem.likelihood.reports_observed and length > POLE_LENGTH * problem.likelihood.rows:
        return None
    wanted = _wanted(problem, target)
    if wanted.middle is not None and gradient is not None and length < 1:
        # After a short step the old weight gradient is wrong by a small part of a slope that is itself small.
        slopes = gradient.coef.dot(target.minimum.slopes), gradient.parameters / problem.likelihood.rows**0.5
        if length * sum(each.dot(each) for each in slopes) < 0.1 * problem.accuracy.last_step:
            wanted = wanted._replace(middle=None)
    if (iterate := _step_towards(now, target, length, wanted)) is None:
        return None
    if wanted.middle is None and problem.accuracy.one_pass:
        iterate = iterate._replace(expansion=iterate.expansion._replace(weight_gradient=gradient))
    if problem.likelihood.reports_observed:
        tolerance = min(tolerance, GUESS)
    descent = pirls(problem.quiet(), iterate, target.minimum.penalty, wanted, tolerance, MOST_INDEFINITE)
    if problem.likelihood.reports_observed and not descent.converged:
        return None
    new = _round(problem, descent.iterate, target.hyper, descent.step)
    return new if new.decrement <= max(tolerance, GUESS) else None


def _step_towards(now: Round, target: Value, length: float, wanted: Wanted) -> Iterate | None:
    """The target's coefficients, or as much of the way to them as lowers its penalised deviance."""
    problem, start, minimum = now.model.problem, now.model.iterate, target.minimum
    free = target.hyper[len(minimum.penalty.parts) : len(minimum.pulls)]
    likelihood = start.likelihood.with_free(free)

    def towards(ceiling: float) -> Iterate | None:
        return advance(problem, start, likelihood, minimum.step.change, minimum.penalty, ceiling, wanted)

    if not len(free):
        # The fall from a very short step is lost in rounding.
        return towards(start.objective(minimum.penalty) + (length < 1e-6) * SETTLED * start.rough_scale())
    # The deviance to beat, that at the new free parameters, costs a pass. A step as foretold needs none.
    whole, before = towards(np.inf), start.expansion.deviance
    if whole is None or whole.expansion.deviance < minimum.deviance + abs(minimum.deviance - before) + 1:
        return whole
    ceiling = start.objective(minimum.penalty) - before + likelihood.deviance(start.coef)
    return whole if whole.objective(minimum.penalty) <= ceiling else towards(ceiling)


def _settle(problem: Problem, now: Round, tolerance: float) -> Round:
    """The same round, with its coefficients converged further and its learnt curvature forgotten."""
    value = now.value
    descent = pirls(
        problem.quiet(),
        now.model.iterate,
        value.minimum.penalty,
        _wanted(problem, value),
        tolerance,
        4 * MOST_INDEFINITE,
    )
    if problem.likelihood.reports_observed and not descent.converged:
        return now._replace(model=replace(now.model, problem=problem), decrement=np.inf)
    return _round(problem, descent.iterate, value.hyper, descent.step)


def _wanted(problem: Problem, value: Value) -> Wanted:
    """The sums to make at this value. In a one-pass round they include the weight gradient for its M."""
    wanted, criterion = (
        problem.wanted(math.exp(value.hyper[-1]) if problem.estimates_scale else 1.0),
        problem.criterion,
    )
    assert criterion is not None
    if problem.accuracy.one_pass and criterion.follows_weights(problem):
        return wanted._replace(middle=criterion.middle(value))
    return wanted


def _lengths(now: Round, target: Value) -> tuple[float, float]:
    """The length of the step to the target: in the coefficients, and in them and `hyper` together."""
    iterate, change = now.model.iterate, target.minimum.step.change
    if iterate.likelihood.quadratic:
        change = change - now.value.minimum.step.change
    by_coef = abs(float(change.dot(iterate.expansion.observed.dot(change)))) / iterate.rough_scale()
    by_hyper = abs(float((target.hyper - now.value.hyper).dot(now.value.gradient + target.gradient))) / 2
    return by_coef, by_coef + by_hyper


def _secant(old: Round, new: Round, predicted: Value) -> Array | None:
    """Learn the missing curvature from the error in the predicted gradient: a symmetric rank-one update.

    It is skipped if the error is nearly orthogonal to the step (Nocedal and Wright 2006, section 6.2).
    """
    curvature = old.model.curvature
    if old.anchored != new.anchored:
        return curvature
    error, moved = new.value.gradient - predicted.gradient, new.value.hyper - old.value.hyper
    along = float(error.dot(moved))
    if not abs(along) > 0.05 * float(np.abs(error).dot(np.abs(moved))):
        return curvature
    update = error[:, None] * (error / along)
    return update if curvature is None else curvature + update


def _with_curvature(now: Round, curvature: Array | None) -> Round:
    """The round with another estimate of the missing curvature."""
    hessian = now.value.hessian if now.model.curvature is None else now.value.hessian - now.model.curvature
    if curvature is not None:
        # What was learnt elsewhere must not swamp a parameter that has since gone flat, or turn it over.
        own, learnt = np.abs(hessian.diagonal()), curvature.diagonal()
        # The working curvature can also pass through zero far from any plateau.
        live = own > 0.02
        live[: len(now.value.penalised_edf)] |= now.value.penalised_edf > 1
        keep = ((learnt < 30 * own) | live) & (learnt > -own)
        curvature = curvature * keep * keep[:, None]
        hessian = hessian + curvature
    return Round(now.model.with_curvature(curvature), now.value._replace(hessian=hessian), *now[2:])


def _region(value: Value, low: Array, high: Array, radius: float) -> tuple[Array, Array]:
    """The bounds within `radius` of the value. Distance along a λ's flat plateau is free."""
    reaches = [(min(radius, TRUSTED_CHANGE),) * 2] * len(value.hyper)
    for j, edf in enumerate(value.penalised_edf.tolist()):
        # Negative observed weights can make `penalised_edf` negative, far from any plateau.
        flat = PLATEAU * min(radius, 1.0) / (abs(edf) + 1e-15)
        reaches[j] = (radius + math.log(flat), math.inf) if flat > 1 else (radius, radius)
    below, above = np.array(reaches).reshape(-1, 2).T
    return np.maximum(low, value.hyper - below), np.minimum(high, value.hyper + above)


def _bounds(problem: Problem, iterate: Iterate, log_sp: Array) -> tuple[Array, Array]:
    """The least and the greatest values of `hyper` that are worth trying."""
    penalties, data = problem.penalties, np.abs(iterate.expansion.information.diagonal())
    ratios = np.divide(data, penalties.sizes, out=np.zeros(penalties.sizes.shape), where=penalties.sizes > 0)
    below, above = LOG_SP_REACH
    high = np.log(ratios.sum(1) + 1e-100) + above
    if (root := penalties.root) is not None:
        # Each row of the root is set against the data along it. Its tiny entries would ask for far too much.
        squares = root.matrix**2
        sums = root.weights[penalties.chosen] @ (squares @ data[root.columns] / squares.sum(1) ** 2)
        high[sums > 0] = np.log(sums[sums > 0]) + GENERAL_REACH
    if penalties.fields:
        high[np.isin(penalties.chosen, [each.parameter for each in penalties.fields])] += FIELD_REACH - above
    least, most = iterate.likelihood.free_bounds
    # Beyond this the scale would overflow.
    scale = np.full(int(problem.estimates_scale), 650.0)
    low, high = penalties.bounds(log_sp + below, np.maximum(high, log_sp))
    return np.concatenate([low, least, -scale]), np.concatenate([high, most, scale])


def _rounding_deviance(iterate: Iterate) -> float:
    return 1e-4 * iterate.rounding() + 1e-280


def _smoothest_exact_fit(model: WorkingModel, value: Value, high: Array) -> Value:
    """With no residuals a search only chases rounding, so the smoothest exact fit takes its place."""
    count = len(value.penalised_edf)
    smoothest = model(np.concatenate([model.problem.penalties.smoothest(high[:count]), value.hyper[count:]]))
    return smoothest if smoothest.minimum.deviance <= _rounding_deviance(model.iterate) else value


def _trace(problem: Problem, value: Value) -> None:
    if problem.trace is not None:
        name = type(problem.criterion).__name__
        problem.trace(f"deviance {value.minimum.deviance:.10g}, {name} {value.score:.10g}")
