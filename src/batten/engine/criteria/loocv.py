"""Ordinary cross-validation: the deviance of each row under the fit to all the others."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.criteria.base import Criterion, Minimum, Value, WorkingModel
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import Middle
from batten.engine.symmetric import Dense, Symmetric


class _Tangent(NamedTuple):
    """The left-out deviance near one fit: constant + force'δ + δ'·X'WX·δ + tr(G·V), for δ = coef − `coef`."""

    coef: Array
    constant: float
    force: Array
    by_leverage: Gram
    """G."""


class LOOCV(Criterion):
    """(n/2)·log(mean left-out deviance).

    It has no p × p form. But it depends on the smoothness only through the coefficients and through
    V = (X'WX + S)⁻¹, and its working model is its tangent in those.
    """

    needs_rows = True

    def follows_weights(self, problem: object) -> bool:
        """The tangent's force has the weight gradient in it already."""
        return False

    def anchor(self, model: WorkingModel, hyper: Array, minimum: Minimum) -> tuple[WorkingModel, Value]:
        likelihood, inverse = model.iterate.likelihood, minimum.step.factor.inverse()
        coef = minimum.coef if likelihood.quadratic else model.iterate.coef
        deviance, force, by_leverage = likelihood.left_out(coef, inverse)
        if not likelihood.quadratic:
            force = force - likelihood.weight_gradient(coef, Middle(_sandwich(inverse, by_leverage))).coef
        constant = deviance - float(inverse.product_diagonal(by_leverage).sum())
        model = replace(model, sums=_Tangent(coef, constant, force, by_leverage))
        return model, self.evaluate(model, hyper, minimum)

    def evaluate(self, model: WorkingModel, hyper: Array, minimum: Minimum) -> Value:
        tangent, gram, rows = model.sums, model.iterate.expansion.observed, model.problem.likelihood.rows
        penalty, inverse, moved = minimum.penalty, minimum.step.factor.inverse(), minimum.coef - tangent.coef
        middle, pull = _sandwich(inverse, tangent.by_leverage), gram.dot(moved)
        total = tangent.constant + float(moved.dot(tangent.force + pull))
        total += float(inverse.product_diagonal(tangent.by_leverage).sum())
        # Far from where it was made, a tangent can fall below what any left-out deviance could be.
        total = max(total, 0.5 * minimum.deviance, 1e-290)
        slope, bend = minimum.through_coef(tangent.force + 2 * pull)
        by_leverage = -penalty.traces(middle)
        slope += by_leverage
        bend += 2 * (minimum.slopes.T.dot(gram.dot(minimum.slopes)) + penalty.pair_traces(inverse, middle))
        bend += np.diag(by_leverage)
        weight = rows / (2 * total)
        return Value(
            hyper,
            rows / 2 * math.log(total / rows),
            weight * slope,
            weight * (bend - np.outer(slope, slope / total)),
            penalty.log_determinant().gradient - penalty.traces(inverse),
            middle,
            -weight,
            total / rows,
            minimum,
        )


def _sandwich(inverse: Symmetric, gram: Gram) -> Dense:
    """V·G·V."""
    return Dense(inverse.dot(inverse.dot(gram.dense).T))
