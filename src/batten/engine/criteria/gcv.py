"""Generalised cross-validation and, for a known scale, the unbiased risk estimate (Wood 2017, 6.2)."""

import math

import numpy as np

from batten.arrays import Array
from batten.engine.criteria.base import Criterion, Minimum, Value, WorkingModel
from batten.engine.factor import factorise
from batten.engine.problem import Problem
from batten.errors import BattenError


class GCV(Criterion):
    """GCV = n·D/(n − γτ)², or UBRE = D/n + 2γτ/n − 1, with τ = tr((X'WX + S)⁻¹X'WX)."""

    uses_expected = True

    def check(self, problem: Problem) -> None:
        least, likelihood = np.count_nonzero(problem.unpenalised), problem.likelihood
        if self.gamma > 1 and not likelihood.known_scale and self.gamma * least >= likelihood.rows:
            raise BattenError(f"GCV needs more than gamma × {least} rows. Lower gamma, or use REML.")

    def evaluate(self, model: WorkingModel, hyper: Array, minimum: Minimum) -> Value:
        problem, expansion, penalty = model.problem, model.iterate.expansion, minimum.penalty
        rows, gamma, deviance, factor = (
            problem.likelihood.rows,
            self.gamma,
            minimum.deviance,
            minimum.step.factor,
        )
        if expansion.expected is not None:
            factor = factorise(expansion.expected, penalty, problem.held)
        inverse = factor.inverse()
        middle, traces = penalty.sandwich(inverse), penalty.traces(inverse)
        rank = len(minimum.coef) - (0 if problem.held is None else np.count_nonzero(problem.held))
        edf = rank - float(penalty.product_diagonal(inverse).sum())
        edf_slope = penalty.traces(middle) - traces
        edf_bend = 2 * (penalty.pair_traces(inverse, inverse) - penalty.pair_traces(inverse, middle))
        edf_bend += np.diag(edf_slope)
        slope, bend = minimum.through_coef(-2 * minimum.score)
        bend += 2 * minimum.slopes.T.dot(expansion.observed.dot(minimum.slopes))
        if problem.likelihood.known_scale:
            value, by_deviance, by_edf = deviance / 2 + gamma * edf, 0.5, gamma
            score, hessian = 2 * value / rows - 1, 0.5 * bend + gamma * edf_bend
        else:
            # Where γτ passes n, GCV would fall again. A straight wall takes its place, and leads back.
            left = max(rows - gamma * edf, 1e-3)
            beyond = left - (rows - gamma * edf)
            score, by_deviance, by_edf = rows * deviance / left**2, rows / (2 * deviance), rows * gamma / left
            value = rows / 2 * math.log(score) + rows * beyond / left
            hessian = by_deviance * (bend - np.outer(slope, slope / deviance))
            hessian += by_edf * (edf_bend + np.outer(edf_slope, edf_slope * (gamma / left) * (not beyond)))
        gradient = by_deviance * slope + by_edf * edf_slope
        penalised_edf = penalty.log_determinant().gradient - traces
        return Value(hyper, value, gradient, hessian, penalised_edf, middle, by_edf, score, minimum)
