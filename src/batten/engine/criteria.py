"""The smoothness criteria of a working model, with their derivatives, in p × p algebra.

The working model is the quadratic expansion of the deviance at one iterate. The criteria's argument x
is log_sp, then the family's free parameters, then for REML and ML an unknown scale's logarithm. All
criteria are on the scale of a negative log-likelihood. Derivatives follow Wood (2011).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.hessian import PINNED, invert
from batten.engine.pirls import Iterate, Step, newton_step
from batten.engine.problem import Problem
from batten.engine.sums import Drift, expanded
from batten.engine.symmetric import Symmetric


class Fitted(NamedTuple):
    """The working model's minimum at one x."""

    step: Step
    coef: Array
    deviance: float
    penalty: Array
    parts: Array
    """The diagonal of λⱼSⱼ for each j."""
    pulls: Array
    """One row for each of log_sp and the family's parameters: the derivative of score − S·coef."""
    slopes: Array
    """One column for each: the derivative of coef."""
    residual: Array
    """The score that is left at the minimum."""
    parameter_slope: Array
    """The partial derivatives of the deviance by the family's parameters."""


class Value(NamedTuple):
    """A criterion at one x."""

    x: Array
    value: float
    gradient: Array
    hessian: Array
    unspent: Array
    """For each penalty, the degrees of freedom that an infinite λⱼ would take away."""
    middle: Symmetric
    weight: float
    """weight·middle is the derivative of the criterion by X'WX."""
    score: float
    """The criterion as mgcv reports it."""
    fitted: Fitted


@dataclass(frozen=True, slots=True)
class WorkingModel:
    problem: Problem
    iterate: Iterate
    origin: Array
    """The x at which the sums were made."""
    curvature: Array | None = None
    """An estimate of the part of the true criterion's Hessian that the working model lacks."""

    def __call__(self, x: Array) -> Value:
        return self.corrected(self.plain(x, self.fit(x)))

    def plain(self, x: Array, fitted: Fitted) -> Value:
        """The criterion with the weights held fixed, from the fit at x."""
        return self._prediction_error(x, fitted) if self.problem.method == "GCV" else self._laplace(x, fitted)

    def corrected(self, value: Value) -> Value:
        """A plain value plus the change that the weights make as they follow the coefficients."""
        drift = self.iterate.sums.drift
        if drift is not None:
            value = self._drifted(value, drift)
        if self.curvature is None:
            return value
        moved = value.x - self.origin
        bend = self.curvature.dot(moved)
        return value._replace(
            value=value.value + 0.5 * float(moved.dot(bend)),
            gradient=value.gradient + bend,
            hessian=value.hessian + self.curvature,
        )

    def _drifted(self, value: Value, drift: Drift) -> Value:
        count, fitted = len(self.problem.penalties), value.fitted
        own = len(fitted.pulls)
        gradient, hessian = value.gradient.copy(), value.hessian.copy()
        slope, bend = _through_coef(fitted, drift.coef)
        gradient[:own] += slope
        hessian[:own, :own] += bend
        change = float(drift.coef.dot(fitted.step.change))
        if own > count:
            gradient[count:own] += drift.parameters
            change += float(drift.parameters.dot((value.x - self.origin)[count:own]))
        return Value(value.x, value.value + change, gradient, hessian, *value[4:])

    def fit(self, x: Array, step: Step | None = None) -> Fitted:
        """The minimum of the working model's penalised deviance. `step` leads there, if known."""
        problem, (coef, _, sums) = self.problem, self.iterate
        count = len(problem.penalties)
        sp = np.exp(x[:count])
        parts = sp[:, None] * problem.penalties
        penalty = problem.fixed_penalty + sp.dot(problem.penalties)
        score, deviance, own = sums.score, sums.deviance, sums.parameters
        if own is not None:
            moved = (x - self.origin)[count : count + len(own.deviance)]
            score = score + moved.dot(own.score)
            deviance += float(moved.dot(own.deviance + 0.5 * own.deviance2.dot(moved)))
        step = step or newton_step(problem, coef, score, sums.observed, penalty)
        residual = score - sums.observed.dot(step.change)
        # The floor keeps the logarithm of an exact fit's deviance clear of rounding.
        deviance = max(deviance - float(step.change.dot(score + residual)), 1e-13 * sums.deviance, 1e-290)
        coef = coef + step.change
        pulls, by_parameter = parts * -coef, sp[:0]
        if own is not None:
            pulls = np.vstack([pulls, own.score])
            by_parameter = own.deviance + own.deviance2.dot(moved) - 2 * own.score.dot(step.change)
        slopes = step.free_inverse.dot(pulls.T)
        return Fitted(step, coef, deviance, penalty, parts, pulls, slopes, residual, by_parameter)

    def _laplace(self, x: Array, fitted: Fitted) -> Value:
        """REML: (Dₚ/(2φ) − lₛ)/γ + (log|X'WX + S| − log|S|₊ − M·log(2πφ/γ))/2, where Dₚ = D + coef'·S·coef.

        M counts the unpenalised columns. ML leaves them out of the first determinant, and has no last term.
        """
        problem, sums = self.problem, self.iterate.sums
        assert sums.saturated is not None
        count, own, size = len(fitted.parts), len(fitted.pulls), len(x)
        penalty, parts, coef = fitted.penalty, fitted.parts, fitted.coef
        null = penalty == 0
        nullity, inverse, logdet = int(np.count_nonzero(null)), fitted.step.inverse, fitted.step.logdet
        if problem.method == "ML":
            inverse, logdet = invert(sums.observed, penalty + PINNED * null)
            nullity, logdet = 0, logdet - nullity * math.log(PINNED)
        positive = penalty + null
        shares = parts / positive
        unspent = shares.sum(1) - parts.dot(inverse.diagonal())

        log_scale = float(x[own]) if size > own else 0.0
        precision = math.exp(-log_scale) / problem.gamma
        misfit = 0.5 * precision * (fitted.deviance + float((penalty * coef).dot(coef)))
        value = misfit + 0.5 * (
            logdet
            - float(np.log(positive).sum())
            - nullity * (math.log(2 * math.pi / problem.gamma) + log_scale)
        )
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        gradient[:count] = fitted.pulls[:count].dot(coef) * (-0.5 * precision)
        hessian[:own, :own] = fitted.pulls.dot(fitted.slopes) * -precision
        if sums.parameters is not None:
            gradient[count:own] = 0.5 * precision * fitted.parameter_slope
            hessian[count:own, count:own] += 0.5 * precision * sums.parameters.deviance2
        if size > own:
            hessian[own] = hessian[:, own] = -gradient
            gradient[own], hessian[own, own] = -misfit - 0.5 * nullity, misfit
        gradient[:count] -= 0.5 * unspent
        hessian[:count, :count] += 0.5 * (shares.dot(shares.T) - inverse.traces(inverse, parts))
        hessian.ravel()[: count * (size + 1) : size + 1] += gradient[:count]

        saturated = sums.saturated
        if size > count:
            saturated = expanded(saturated, (x - self.origin)[count:])
            gradient[count:] -= saturated.gradient / problem.gamma
            hessian[count:, count:] -= saturated.hessian / problem.gamma
        value -= saturated.value / problem.gamma
        return Value(x, value, gradient, hessian, unspent, inverse, 0.5, value, fitted)

    def _prediction_error(self, x: Array, fitted: Fitted) -> Value:
        """GCV = n·D/(n − γτ)², or for a known scale UBRE = D/n + 2γτ/n − 1, with τ = tr((X'WX + S)⁻¹X'WX)."""
        problem, sums = self.problem, self.iterate.sums
        penalty, parts, deviance = fitted.penalty, fitted.parts, fitted.deviance
        rows, gamma = problem.rows, problem.gamma
        inverse = fitted.step.inverse if sums.expected is None else invert(sums.expected, penalty)[0]
        middle, variances = inverse.sandwich(penalty), inverse.diagonal()
        edf = len(penalty) - float(penalty.dot(variances))
        edf_slope = parts.dot(middle.diagonal() - variances)
        edf_bend = 2 * (inverse.traces(inverse, parts) - inverse.traces(middle, parts)) + np.diag(edf_slope)
        slope, bend = _through_coef(fitted, -2 * fitted.residual)
        bend += 2 * fitted.slopes.T.dot(sums.observed.dot(fitted.slopes))
        if self.iterate.family.known_scale:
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
        unspent = parts.dot(1 / (penalty + (penalty == 0)) - variances)
        return Value(x, value, gradient, hessian, unspent, middle, by_edf, score, fitted)


def _through_coef(fitted: Fitted, force: Array) -> tuple[Array, Array]:
    """The gradient and Hessian of force'·coef by log_sp and the family's parameters.

    They rest on ∂²coef/∂ρⱼ∂ρₖ = δⱼₖ·∂coef/∂ρⱼ − H⁻¹(λⱼSⱼ·∂coef/∂ρₖ + λₖSₖ·∂coef/∂ρⱼ).
    """
    count, own = len(fitted.parts), len(fitted.pulls)
    gradient = force.dot(fitted.slopes)
    half = np.zeros((own, own))
    half[:count] = (fitted.parts * -fitted.step.free_inverse.dot(force)).dot(fitted.slopes)
    hessian = half + half.T
    hessian.ravel()[: count * (own + 1) : own + 1] += gradient[:count]
    return gradient, hessian
