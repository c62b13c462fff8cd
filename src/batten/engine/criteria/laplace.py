"""REML and ML: Laplace's approximations to the marginal likelihood (Wood 2011)."""

import math
from typing import ClassVar

import numpy as np

from batten.arrays import Array
from batten.engine.criteria.base import Criterion, Minimum, Value, WorkingModel
from batten.engine.factor import factorise
from batten.engine.problem import Problem
from batten.jit import kernel


class REML(Criterion):
    """(Dₚ/(2φ) − lₛ)/γ + (log|X'WX + S| − log|S|₊ − Mₚ·log(2πφ/γ))/2.

    Dₚ = D + coef'·S·coef is the penalised deviance, lₛ the saturated log-likelihood, and Mₚ the number of
    unpenalised columns.
    """

    is_likelihood = True
    restricted: ClassVar[bool] = True

    def evaluate(self, model: WorkingModel, hyper: Array, minimum: Minimum) -> Value:
        problem, expansion = model.problem, model.iterate.expansion
        penalty, coef, pulls, factor = minimum.penalty, minimum.coef, minimum.pulls, minimum.step.factor
        count, nullity = len(penalty.parts), problem.nullity
        if not self.restricted:
            factor = factorise(expansion.observed, penalty, problem.penalties.unpenalised)
            nullity = max(problem.penalties.nullity, 0)
        volume, saturated = penalty.volume(factor), expansion.saturated
        assert saturated is not None

        # Dₚ, with its derivatives by log_sp and the free parameters.
        misfit = minimum.deviance + float(penalty.dot(coef).dot(coef))
        slope = penalty.quadratic_slopes(coef, -pulls[:count], minimum.score)
        bend = pulls.dot(minimum.slopes) * -2.0
        penalty.add_bends(bend, slope, coef, coef)
        if expansion.parameters is not None:
            slope = np.append(slope, minimum.parameter_slope)
            bend[count:, count:] += expansion.parameters.deviance2

        gradient, hessian = np.zeros(len(hyper)), np.zeros((len(hyper), len(hyper)))
        parts = misfit, slope, bend, *volume[:3], *saturated
        value = _laplace(hyper, model.origin, self.gamma, nullity, *parts, gradient, hessian)
        return Value(
            hyper, value, gradient, hessian, volume.penalised_edf, factor.inverse(), 0.5, value, minimum
        )


@kernel
def _laplace(
    hyper: Array,
    origin: Array,
    gamma: float,
    nullity: int,
    misfit: float,
    misfit_slope: Array,
    misfit_bend: Array,
    volume: float,
    volume_slope: Array,
    volume_bend: Array,
    saturated: float,
    saturated_slope: Array,
    saturated_bend: Array,
    gradient: Array,
    hessian: Array,
) -> float:
    """The criterion and its derivatives, from those of its three parts. lₛ is expanded about `origin`."""
    count, own, size = len(volume_slope), len(misfit_slope), len(hyper)
    log_scale = hyper[own] if size > own else 0.0
    weight = 0.5 * math.exp(-log_scale) / gamma
    for j in range(own):
        gradient[j] = weight * misfit_slope[j] + (0.5 * volume_slope[j] if j < count else 0.0)
        for k in range(own):
            hessian[j, k] = weight * misfit_bend[j, k] + (0.5 * volume_bend[j, k] if j < count > k else 0.0)
        if size > own:
            hessian[j, own] = hessian[own, j] = -weight * misfit_slope[j]
    if size > own:
        gradient[own], hessian[own, own] = -weight * misfit - 0.5 * nullity, weight * misfit
    for j in range(count, size):
        slope = saturated_slope[j - count]
        for k in range(count, size):
            slope += saturated_bend[j - count, k - count] * (hyper[k] - origin[k])
            hessian[j, k] -= saturated_bend[j - count, k - count] / gamma
        gradient[j] -= slope / gamma
        saturated += 0.5 * (saturated_slope[j - count] + slope) * (hyper[j] - origin[j])
    flat = nullity * (math.log(2 * math.pi / gamma) + log_scale)
    return weight * misfit + 0.5 * (volume - flat) - saturated / gamma


class ML(REML):
    """As REML, but the unpenalised columns are left out of log|X'WX + S|, and there is no term in Mₚ."""

    restricted = False

    def follows_weights(self, problem: Problem) -> bool:
        moves = len(problem.penalties.chosen) + len(problem.likelihood.free) > 0
        return problem.penalties.any and moves and not problem.likelihood.quadratic
