"""REML and ML: Laplace's approximations to the marginal likelihood (Wood 2011)."""

import math
from typing import ClassVar

import numpy as np

from batten.arrays import Array
from batten.engine.criteria.base import Criterion, Minimum, Value, WorkingModel
from batten.engine.factor import factorise
from batten.engine.problem import Problem


class REML(Criterion):
    """(Dₚ/(2φ) − lₛ)/γ + (log|X'WX + S| − log|S|₊ − Mₚ·log(2πφ/γ))/2.

    Dₚ = D + coef'·S·coef is the penalised deviance, lₛ the saturated log-likelihood, and Mₚ the number of
    unpenalised columns.
    """

    is_likelihood = True
    restricted: ClassVar[bool] = True

    def evaluate(self, model: WorkingModel, hyper: Array, minimum: Minimum) -> Value:
        problem, expansion, penalty, coef = (
            model.problem,
            model.iterate.expansion,
            minimum.penalty,
            minimum.coef,
        )
        count, own, size = len(penalty.parts), len(minimum.pulls), len(hyper)
        factor, nullity = minimum.step.factor, int(np.count_nonzero(problem.unpenalised))
        if not self.restricted:
            factor, nullity = factorise(expansion.observed, penalty, problem.penalties.unpenalised), 0
        volume = penalty.volume(factor)

        log_scale = float(hyper[own]) if size > own else 0.0
        precision = math.exp(-log_scale) / self.gamma
        misfit = 0.5 * precision * (minimum.deviance + float(penalty.dot(coef).dot(coef)))
        nullity += problem.penalties.nullity if self.restricted else max(problem.penalties.nullity, 0)
        flat = nullity * (math.log(2 * math.pi / self.gamma) + log_scale)
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        gradient[:count] = penalty.quadratic_slopes(coef, -minimum.pulls[:count], minimum.score) * (
            0.5 * precision
        )
        hessian[:own, :own] = minimum.pulls.dot(minimum.slopes) * -precision
        if expansion.parameters is not None:
            gradient[count:own] = 0.5 * precision * minimum.parameter_slope
            hessian[count:own, count:own] += 0.5 * precision * expansion.parameters.deviance2
        if size > own:
            hessian[own] = hessian[:, own] = -gradient
            gradient[own], hessian[own, own] = -misfit - 0.5 * nullity, misfit
        penalty.add_bends(hessian, gradient[:count], 0.5 * precision * coef, coef)
        gradient[:count] += 0.5 * volume.gradient
        hessian[:count, :count] += 0.5 * volume.hessian

        saturated = expansion.saturated
        assert saturated is not None
        if size > count:
            saturated = saturated.moved((hyper - model.origin)[count:])
            gradient[count:] -= saturated.gradient / self.gamma
            hessian[count:, count:] -= saturated.hessian / self.gamma
        value = misfit + 0.5 * (volume.value - flat) - saturated.value / self.gamma
        return Value(
            hyper, value, gradient, hessian, volume.penalised_edf, factor.inverse(), 0.5, value, minimum
        )


class ML(REML):
    """As REML, but the unpenalised columns are left out of log|X'WX + S|, and there is no term in Mₚ."""

    restricted = False

    def follows_weights(self, problem: Problem) -> bool:
        return problem.penalties.any and not problem.likelihood.quadratic
