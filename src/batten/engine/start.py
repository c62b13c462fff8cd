"""Where a fit begins: its aliased columns, first coefficients and balanced smoothing parameters."""

from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.accuracy import GUESS
from batten.engine.factor import damped, dependent, factorise
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import Expansion, Least, Middle, Regression, Wanted
from batten.engine.penalty import Penalties, Penalty
from batten.engine.pirls import descent_step, pirls
from batten.engine.problem import Iterate, Problem
from batten.errors import BattenError

ALIASED = 1e-11
"""A column is aliased if the ones before it leave less than this share of its sum of squares."""
WEAK = 1e-5
"""If they leave more than this share under any weights, it is not, and cross-products keep enough digits."""
MOST_INDEFINITE = 20
"""After this many steps from an indefinite Hessian, a start is given up."""
HEAVIER_STARTS = (30.0, 1e3, 1e5)
"""A spread that is free to bend can collapse onto one remote row. These then make the start smoother."""


class WeakColumnError(Exception):
    """A column that the problem watches is nearly a combination of those before it."""


class Start(NamedTuple):
    """A guess at the solution, from a sample of the rows or from a similar model. It may only save time."""

    coef: Array
    free: Array | None = None
    """The likelihood's free parameters."""
    scale: float = 1.0
    log_sp: Array | None = None
    """Where to begin the search, if not at the balanced values."""
    middle: Middle | None = None
    """A guess at M, so that the first pass makes the weight gradient too."""
    worst_deviance: float = np.inf
    """With a higher deviance than this over all the rows, the guess has missed something, and is not used."""


class Beginning(NamedTuple):
    problem: Problem
    """Without its aliased columns."""
    iterate: Iterate
    start: Start
    """With `log_sp`, and the scale at which the iterate's sums were made."""
    guessed: bool
    """Whether it rests on a start that was given."""


@np.errstate(all="ignore")
def begin(problem: Problem, start: Start | None = None, share: float = 1.0) -> Beginning:
    """The beginning at `start`; or from the response alone, if there is no start or it is no good."""
    if problem.likelihood.quadratic:
        # One step from anywhere is exact, and zero leaves the least rounding in it.
        iterate = Iterate.at(np.zeros(len(problem.unpenalised)), problem.likelihood, problem.wanted())
        problem = without_aliased(problem, iterate.expansion.observed)
        log_sp = balanced(problem.penalties, iterate.expansion.observed)
        log_sp = problem.penalties.closer_start(log_sp, iterate, problem.held)
        return Beginning(problem, iterate, Start(iterate.coef, log_sp=log_sp), False)
    return (start and _guessed(problem, start)) or _plain(problem, share)


def without_aliased(problem: Problem, gram: Gram) -> Problem:
    """The problem without its aliased columns, given X'WX over all the rows for any weights.

    Working weights depend on the start, and a few huge ones hide every other row. So they can only show that
    no column is aliased. If there is any doubt, a pass with the prior weights decides.
    """
    weak = dependent(gram, problem.unpenalised, problem.order, WEAK)
    if not weak.any():
        return problem
    if problem.watched is not None and weak[problem.watched].any():
        raise WeakColumnError
    if not problem.likelihood.quadratic:
        gram = problem.likelihood.cross_products()
    return problem.without(dependent(gram, problem.unpenalised, problem.order, ALIASED))


def balanced(penalties: Penalties, gram: Gram, share: float = 1.0) -> Array:
    """The log_sp at which each penalty has this share of X'WX's trace over the same columns.

    Where a criterion has several optima, the start decides which is reached. Overlapping penalties start
    lighter, at about the degrees of freedom that mgcv starts them with.
    """
    if not len(penalties.chosen):
        return np.zeros(0)
    used = penalties.sizes > 0
    data = share * np.abs(gram.diagonal()) / np.maximum(used.sum(0), 1) ** 3
    # A covariance's parameters have no size, and a start of their own.
    sizes = penalties.sizes.sum(1)
    return penalties.start(np.log(used.dot(data) / (sizes + (sizes == 0)) + 1e-100))


def _guessed(problem: Problem, start: Start) -> Beginning | None:
    likelihood = problem.likelihood if start.free is None else problem.likelihood.with_free(start.free)
    coef, wanted = start.coef, problem.wanted(start.scale)
    expansion = likelihood.expand(coef, wanted._replace(expected=True, middle=start.middle))
    if not (expansion.valid and expansion.deviance <= start.worst_deviance):
        return None
    gram = expansion.information
    problem = without_aliased(problem, gram)
    if problem.held is not None:
        likelihood = likelihood.without(problem.held)
        if (stray := coef * problem.held).any():
            # The part that aliased columns play in the guess goes to the columns that they depend on.
            none, others = Penalty.ridge(np.zeros(len(coef))), ~problem.unpenalised
            coef = coef - stray + factorise(damped(gram, none, others), none, others).solve(gram.dot(stray))
            expansion = likelihood.expand(coef, wanted._replace(expected=True, middle=start.middle))
            if not expansion.valid:
                return None
    log_sp = balanced(problem.penalties, gram) if start.log_sp is None else start.log_sp
    kept = wanted.expected or likelihood.reports_observed
    iterate = Iterate(coef, likelihood, expansion if kept else expansion._replace(expected=None))
    if not likelihood.canonical:
        iterate, _ = descent_step(problem, iterate, problem.penalties.at(log_sp))
    return Beginning(problem, iterate, start._replace(log_sp=log_sp), True)


def _plain(problem: Problem, share: float) -> Beginning:
    """Regress, converge roughly at the starting smoothness, and guess the free parameters and the scale."""
    regression = problem.likelihood.regression()
    problem = without_aliased(problem, regression.gram)
    log_sp, scale = balanced(problem.penalties, regression.gram, share), 1.0
    quiet, penalty = problem.quiet(), problem.penalties.at(log_sp)
    iterate = first_iterate(problem, regression, penalty, problem.wanted())
    if problem.criterion is not None:
        if len(iterate.likelihood.free) or problem.estimates_scale:
            coef, likelihood, expansion, edges = pirls(quiet, iterate, penalty, Wanted(), GUESS).iterate
            if len(likelihood.free):
                likelihood = likelihood.with_free(likelihood.guess_free(coef))
            if problem.estimates_scale:
                deviance = likelihood.deviance(coef) if len(likelihood.free) else expansion.deviance
                scale = max(deviance / likelihood.rows, 1e-250)
            iterate = Iterate.at(coef, likelihood, problem.wanted(scale), edges)
        tolerance = problem.accuracy.first_round(problem.likelihood.rows)
        if problem.likelihood.reports_observed and not problem.accuracy.one_pass:
            # A slow slide into a collapse looks like convergence at first.
            tolerance = tolerance**3
        descent = pirls(quiet, iterate, penalty, problem.wanted(scale), tolerance, MOST_INDEFINITE)
        for heavier in HEAVIER_STARTS if problem.likelihood.reports_observed and len(log_sp) else ():
            if descent.converged:
                break
            log_sp = balanced(problem.penalties, regression.gram, share * heavier)
            penalty = problem.penalties.at(log_sp)
            iterate = first_iterate(problem, regression, penalty, problem.wanted())
            descent = pirls(quiet, iterate, penalty, problem.wanted(), tolerance, MOST_INDEFINITE)
        iterate = descent.iterate
    return Beginning(problem, iterate, Start(iterate.coef, None, scale, log_sp), False)


def first_iterate(problem: Problem, regression: Regression, penalty: Penalty, wanted: Wanted) -> Iterate:
    """The coefficients that regress a working response made from y, or else those of a constant mean.

    The constant is taken if the first are worse, or give means that the family does not allow. So descent
    from here ends no worse than the null model.
    """
    likelihood, zero = problem.likelihood, np.zeros(len(regression.response))

    def regress(target: Array) -> Array:
        expansion = Expansion(0.0, target, regression.gram, Least(0), regression.gram)
        return descent_step(problem, Iterate(zero, likelihood, expansion), penalty)[1].change

    iterate = Iterate.at(regress(regression.response), likelihood, wanted)
    valid = iterate.expansion.valid
    if valid and iterate.expansion.deviance < regression.good_deviance:
        return iterate
    null, unit = regress(regression.null), regress(regression.constant)
    # An offset can carry a constant out of the link's range, so others are tried, ever further away.
    for shift in [0.0, *(sign * 2.0**power for power in range(-2, 40) for sign in (-1, 1))]:
        constant = null + shift * unit
        ceiling = likelihood.deviance(constant) + penalty.dot(constant).dot(constant)
        if np.isfinite(ceiling):
            better = valid and iterate.objective(penalty) <= ceiling
            return iterate if better else Iterate.at(constant, likelihood, wanted)
        if np.isfinite(iterate.expansion.deviance):
            return iterate
    family = likelihood.family
    raise BattenError(
        f"No coefficients were found that give valid means for the {family.name} family with the "
        f"{family.link.name} link. Add an intercept, or use the family's default link."
    )
