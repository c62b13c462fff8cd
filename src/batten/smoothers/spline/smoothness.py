"""Choosing a smoothing spline's `lam`: for a given edf, or by a criterion."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from batten.arrays import Array
from batten.smoothers.minimise import local_minimum
from batten.smoothers.spline.basis import tie_starts
from batten.smoothers.spline.problem import SplineFit, SplineProblem

Criterion: TypeAlias = Callable[[SplineFit], float]

# The range of spar that R searches. On a skewed x its upper end is still far from a straight line.
_ROUGHEST, _SMOOTHEST = -1.5, 1.5
_TOLERANCE = 1e-4


def gcv(problem: SplineProblem, fit: SplineFit) -> float:
    """(rss / n) / (1 − edf / n)² (Craven and Wahba 1979)."""
    free = 1 - fit.edf / problem.count
    return fit.rss / problem.count / free**2 if free > 0 else np.inf


def reml(problem: SplineProblem, fit: SplineFit) -> float:
    """Minus the log restricted likelihood with σ² profiled out, up to a constant (Wahba 1985).

    Twice it is (n − 2) log(rss + lam ∫ f″²) + log |B′WB + lam · penalty| − (size − 2) log lam.
    """
    log_rss = np.log(max(fit.penalised_rss, np.finfo(float).tiny))
    return float((problem.count - 2) * log_rss + fit.log_det - (len(fit.coef) - 2) * np.log(fit.lam)) / 2


def leave_one_out(problem: SplineProblem, x: Array, y: Array, weights: Array) -> Criterion:
    """The mean squared error when all the rows at one x are left out together.

    The error of their mean ȳ is then (ȳ − f) / (1 − leverage), and their scatter about it stays.
    """
    order = x.argsort()
    starts = tie_starts(x[order])
    totals = np.add.reduceat(weights[order], starts)
    means = np.add.reduceat((weights * y)[order], starts) / totals
    within = weights[order] @ (y[order] - means.repeat(np.diff(starts, append=len(x)))) ** 2
    rows = problem.basis.rows(x[order[starts]])

    def criterion(fit: SplineFit) -> float:
        free = 1 - totals * fit.variance(rows)
        if free.min() <= 0:
            return np.inf
        return float(within + totals @ ((means - rows.matvec(fit.coef)) / free) ** 2) / problem.total_weight

    return criterion


def criterion_for(method: str, problem: SplineProblem, x: Array, y: Array, weights: Array) -> Criterion:
    if method == "LOOCV":
        return leave_one_out(problem, x, y, weights)
    return partial(reml if method == "REML" else gcv, problem)


def fit_by_criterion(problem: SplineProblem, criterion: Criterion) -> SplineFit:
    """The minimum that Brent's method reaches in R's range of spar, unless a smoother fit does better."""
    straight = _straight_spar(problem)
    line = problem.solve(problem.lam(straight))
    # When the line leaves only rounding error, a criterion has nothing to go on.
    if problem.basis.distinct == 2 or line.rss <= 1e-26 * problem.count * np.median(line.coef**2):
        return line
    straight = max(min(straight, problem.spar(problem.stiffest.min())), _SMOOTHEST)

    def score(spar: float) -> float:
        return criterion(problem.solve(problem.lam(spar)))

    spar, best = local_minimum(score, _ROUGHEST, _SMOOTHEST, _TOLERANCE)
    if problem.solve(problem.lam(_SMOOTHEST)).edf > 2.01:
        beyond, value = local_minimum(score, _SMOOTHEST, straight, 10 * _TOLERANCE)
        spar = beyond if value < best else spar
    return problem.solve(problem.lam(spar))


def fit_by_edf(problem: SplineProblem, edf: float) -> SplineFit:
    """The fit whose smoother matrix has trace `edf`, or the nearest to it that the knots allow."""
    from scipy.optimize import brentq

    def excess(spar: float) -> float:
        return problem.solve(problem.lam(spar)).edf - edf

    straight = _straight_spar(problem)
    if edf <= 2 or excess(straight) >= 0:
        spar = straight
    elif excess(_ROUGHEST) <= 0:
        spar = _ROUGHEST
    else:
        spar = brentq(excess, _ROUGHEST, straight, xtol=1e-9)
    return problem.solve(problem.lam(spar))


def _straight_spar(problem: SplineProblem) -> float:
    """On [0, 1], edf − 2 is below Σw / (100 lam), so this leaves a straight line to seven digits."""
    return max(problem.spar(1e5 * problem.total_weight), _SMOOTHEST)
