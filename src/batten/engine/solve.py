"""The fitter's one entry: a problem in, its solution out."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from batten.arrays import Array
from batten.engine.accuracy import SETTLED
from batten.engine.constraints import project
from batten.engine.factor import HessianFactor, damped, factorise
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import Likelihood, Wanted
from batten.engine.outer import TIE, criterion_hessian, search
from batten.engine.penalty import Penalty
from batten.engine.pirls import Descent, pirls
from batten.engine.problem import Iterate, Optimum, Problem, Solution
from batten.engine.start import HEAVIER_STARTS, Beginning, Start, begin
from batten.threads import single_blas

THREADED_BLAS_COLUMNS = 2000
"""With fewer columns than this, BLAS's own threads cost more than they save."""


def solve(problem: Problem, start: Start | None = None) -> Solution:
    """Fit the model. A start may save time, and changes nothing else."""
    with blas_threads(problem):
        return finish(begin(problem, start))


def blas_threads(problem: Problem) -> AbstractContextManager:
    dense = len(problem.order) - sum(len(each.columns) for each in problem.penalties.fields)
    return single_blas() if dense < THREADED_BLAS_COLUMNS else nullcontext()


@np.errstate(all="ignore")
def finish(beginning: Beginning) -> Solution:
    """The solution from a beginning.

    It has converged only if a pass over all the rows has shown the gradient to be zero. If a given start does
    not lead there, the fit is made again from a plain one. A likelihood that can have several modes
    suggests further starts, and the best optimum is kept.
    """
    problem, iterate, start, guessed = beginning
    best, objective = _descend(problem, iterate, start)
    if not best.converged and guessed:
        return finish(begin(problem))
    if not best.converged and problem.likelihood.reports_observed and len(best.log_sp):
        careful = replace(problem, accuracy=replace(problem.accuracy, one_pass=False))
        if (smoother := _descend(*begin(careful, None, HEAVIER_STARTS[1])[:3])[0]).converged:
            return smoother
    quiet, mode = problem.quiet(), best
    start = start._replace(log_sp=best.log_sp, scale=(best.optimum and best.optimum.scale) or 1.0)
    likelihood = iterate.likelihood

    def nearest_mode(likelihood: Likelihood, coef: Array) -> Array:
        iterate = Iterate.at(coef, likelihood, Wanted())
        return (
            pirls(quiet, iterate, mode.penalty, Wanted(), SETTLED**2).iterate.coef
            if iterate.expansion.valid
            else coef
        )

    for coef in likelihood.other_starts(mode.coef, mode.inverse, nearest_mode):
        if (iterate := Iterate.at(coef, likelihood, problem.wanted(start.scale))).expansion.valid:
            other, height = _descend(quiet, iterate, start)
            if other.converged and (height < objective - TIE or not best.converged):
                best, objective = other, height
    if problem.accuracy.exact:
        # A sample may have one row of a rare level, and so no maximum, where all the rows have one.
        problem.likelihood.refuse_runaway(best.coef, best.information, best.converged)
    return best


def _descend(problem: Problem, iterate: Iterate, start: Start) -> tuple[Solution, float]:
    """The nearest optimum, and what is minimised there: the criterion, or with none, the deviance."""
    return (
        _without_criterion(problem, iterate)
        if problem.criterion is None
        else _search(problem, iterate, start)
    )


def _without_criterion(problem: Problem, iterate: Iterate) -> tuple[Solution, float]:
    penalty = problem.penalties.at(np.zeros(0))
    best = pirls(problem, iterate, penalty, Wanted())
    # The last step is taken only if it is known to be good.
    expansion, change = best.iterate.expansion, best.step.change * best.converged
    deviance = expansion.deviance - float(change.dot(2 * expansion.score - expansion.observed.dot(change)))
    return _solution(
        problem, best, best.iterate.coef + change, deviance, np.zeros(0), penalty, None
    ), deviance


def _search(problem: Problem, iterate: Iterate, start: Start) -> tuple[Solution, float]:
    assert problem.criterion is not None
    problem.criterion.check(problem)
    if iterate.expansion.observed.is_sparse:
        from batten.engine.sparse.start import rough_start

        iterate, start = rough_start(problem, iterate, start)
    penalties, likelihood = problem.penalties, iterate.likelihood
    given = penalties.any and not (len(penalties.chosen) or len(likelihood.free))
    if given and likelihood.canonical and not likelihood.quadratic:
        # With every λ given, a round is only a step of the inner loop, at several times the cost.
        iterate = pirls(problem, iterate, penalties.at(np.zeros(0)), problem.wanted(start.scale)).iterate
    found = search(problem, iterate, start)
    value, minimum, count = found.value, found.value.minimum, len(problem.penalties.chosen)
    optimum = Optimum(
        value.score,
        value.gradient,
        criterion_hessian(found),
        (value.hyper <= found.low) | (value.hyper >= found.high),
        minimum.slopes[:, :count],
        math.exp(value.hyper[-1]) if problem.estimates_scale else None,
        (minimum.penalty, value.middle) if problem.criterion.is_likelihood and value.middle.costly else None,
    )
    iterate = found.model.iterate
    iterate = iterate._replace(
        likelihood=iterate.likelihood.with_free(value.hyper[count : len(minimum.pulls)])
    )
    descent = Descent(iterate, minimum.step, found.converged, found.rounds)
    log_sp = value.hyper[:count]
    return _solution(
        problem, descent, minimum.coef, minimum.deviance, log_sp, minimum.penalty, optimum
    ), value.value


def _solution(
    problem: Problem,
    descent: Descent,
    coef: Array,
    deviance: float,
    log_sp: Array,
    penalty: Penalty,
    optimum: Optimum | None,
) -> Solution:
    """The solution at `coef`, which the descent's last step reaches, with its covariance and edf."""
    iterate, likelihood = descent.iterate, descent.iterate.likelihood
    information, factor = _information(problem, descent, penalty)
    inverse, aliased = factor.inverse(), np.zeros(len(coef), bool) if problem.held is None else problem.held
    edf = 1.0 - aliased
    if problem.shapes is not None:
        unconstrained = iterate.coef + factor.solve(iterate.expansion.score - penalty.dot(iterate.coef))
        if (active := project(unconstrained, factor, problem.shapes)[1]) is not None:
            inverse, edf = inverse.plus(active.moves, -np.eye(active.moves.shape[1])), edf - active.lost_edf()
    return Solution(
        coef=coef,
        family=likelihood.family,
        log_sp=log_sp,
        penalty=penalty,
        aliased=aliased,
        information=information,
        inverse=inverse,
        edf=edf - penalty.product_diagonal(inverse),
        deviance=likelihood.reported_deviance(coef, deviance),
        converged=descent.converged,
        iterations=descent.iterations,
        last_step=descent.step.change * (not likelihood.quadratic),
        optimum=optimum,
        on_edge=iterate.edges is not None and iterate.edges.binding(coef),
        free=likelihood.free,
    )


def _information(problem: Problem, descent: Descent, penalty: Penalty) -> tuple[Gram, HessianFactor]:
    """X'WX with the expected weights, and its factor. Under a canonical link the last step has made both."""
    coef, likelihood, expansion, _ = descent.iterate
    if likelihood.canonical or likelihood.reports_observed:
        return expansion.observed, descent.step.factor
    information = likelihood.information(coef, expansion.expected)
    try:
        return information, factorise(information, penalty, problem.held)
    except np.linalg.LinAlgError:
        information = damped(information, penalty, problem.held)
        return information, factorise(information, penalty, problem.held)
