"""A start for a large problem, from a few of its rows."""

from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array
from batten.data import add
from batten.engine.accuracy import GUESS, Accuracy
from batten.engine.criteria import GCV, REML
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import Expansion, Likelihood, Middle, Regression, Wanted, WeightGradient
from batten.engine.outer import search
from batten.engine.problem import Problem
from batten.engine.solve import blas_threads, solve
from batten.engine.start import Start, begin

WORST_EXCESS = 3.0
"""A start is no good if all the rows have this many times the mean deviance that the sample has."""
TAIL_ACCURACY = Accuracy(1e-3, exact=False)


@np.errstate(all="ignore")
def from_sample(sample: Problem, rows: float) -> Start:
    """A start for a problem of this many rows, from the same problem on a sample of them.

    A ridge worth one row keeps the coefficients finite where the sample has few rows, or none.
    """
    ridge = np.where(sample.unpenalised, sample.likelihood.typical_weight(), 0.0)
    gamma = 1.0 if sample.criterion is None else sample.criterion.gamma
    found = solve(
        replace(
            sample,
            penalties=sample.penalties.with_ridge(ridge),
            criterion=sample.criterion if isinstance(sample.criterion, GCV) else REML(gamma),
            accuracy=Accuracy(
                GUESS, sample.accuracy.one_pass or sample.likelihood.reports_observed, exact=False
            ),
            trace=None,
        )
    )
    scale = found.optimum.scale if found.optimum and found.optimum.scale else 1.0
    expected = found.deviance * rows / sample.likelihood.rows
    return Start(
        found.coef, found.family.free, scale, worst_deviance=expected + (WORST_EXCESS - 1) * abs(expected)
    )


@np.errstate(all="ignore")
def from_tails(problem: Problem, tails: Likelihood, without_tails: Likelihood, start: Start) -> Start:
    """A closer start for a problem that has the rows of `tails` among its own, for one pass over them all.

    In a long tail a few rows decide the curve, and eta moves so far that the deviance is nothing like a
    quadratic. The many short steps that this needs are taken here, on the tails and the rest's quadratic.
    `without_tails` has the tails' rows counted negatively, so that its sums take them out of a total.
    """
    assert start.free is not None
    family = problem.likelihood.with_free(start.free).family.fixed()
    whole, tails, without_tails = (
        replace(each, family=family) for each in (problem.likelihood, tails, without_tails)
    )
    criterion = problem.criterion if problem.criterion and not problem.criterion.needs_rows else GCV()
    wanted = criterion.wanted(start.scale)._replace(expected=True)
    rest = add(whole.expand(start.coef, wanted), without_tails.expand(start.coef, wanted))
    if not rest.valid:
        return start
    likelihood = _PartlyQuadratic(tails.batches, family, whole.rows, tails, rest, start)
    problem = replace(problem, likelihood=likelihood, criterion=criterion, accuracy=TAIL_ACCURACY, trace=None)
    with blas_threads(problem):
        found = search(*begin(problem, start._replace(free=None, worst_deviance=np.inf))[:3]).value
    log_sp = found.hyper[: len(problem.penalties.chosen)]
    return start._replace(coef=found.minimum.coef, log_sp=log_sp, middle=criterion.middle(found))


@dataclass(frozen=True)
class _PartlyQuadratic(Likelihood):
    """Some rows, and an expansion at the start that stands for all the others."""

    near: Likelihood
    rest: Expansion
    start: Start

    @property
    def canonical(self) -> bool:
        return self.near.canonical

    def expand(self, coef: Array, wanted: Wanted) -> Expansion:
        rest, change, saturated = self.rest, coef - self.start.coef, None
        score = rest.score - rest.observed.dot(change)
        if wanted.scale is not None and rest.saturated is not None:
            by_scale = np.full(len(rest.saturated.gradient), np.log(wanted.scale / self.start.scale))
            saturated = rest.saturated.moved(by_scale)
        deviance = rest.deviance - float(change.dot(rest.score + score))
        expected = rest.expected if wanted.expected else None
        moved = Expansion(deviance, score, rest.observed, rest.least_weight, expected, None, saturated)
        return add(self.near.expand(coef, wanted), moved)

    def weight_gradient(self, coef: Array, middle: Middle) -> WeightGradient:
        return self.near.weight_gradient(coef, middle)

    def regression(self) -> Regression:
        return self.near.regression()

    def cross_products(self) -> Gram:
        return self.rest.information
