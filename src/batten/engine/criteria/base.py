"""The working model: a criterion for the quadratic expansion of the deviance, in p × p algebra.

A criterion's argument, `hyper`, is log_sp, then the likelihood's free parameters, then for REML and ML the
logarithm of an unknown scale. Every criterion is on the scale of a negative log-likelihood. Derivatives
follow Wood (2011).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.likelihoods.base import Middle, Wanted, WeightGradient
from batten.engine.penalty import Penalty
from batten.engine.pirls import Step, newton_step
from batten.engine.problem import Iterate, Problem
from batten.engine.symmetric import Symmetric


class Minimum(NamedTuple):
    """The minimum of the working model's penalised deviance, at one value of `hyper`."""

    step: Step
    coef: Array
    deviance: float
    penalty: Penalty
    pulls: Array
    """One row for each of log_sp and the free parameters: the derivative of score − S·coef."""
    slopes: Array
    """One column for each: the derivative of coef."""
    score: Array
    """That of the deviance alone."""
    parameter_slope: Array
    """The partial derivatives of the deviance by the free parameters."""

    def through_coef(self, force: Array) -> tuple[Array, Array]:
        """The gradient and Hessian of force'·coef by log_sp and the free parameters.

        They rest on ∂²coef/∂ρⱼ∂ρₖ = δⱼₖ·∂coef/∂ρⱼ − H⁻¹(λⱼSⱼ·∂coef/∂ρₖ + λₖSₖ·∂coef/∂ρⱼ).
        """
        count, own = len(self.penalty.parts), len(self.pulls)
        gradient = force.dot(self.slopes)
        half, pushed = np.zeros((own, own)), -self.step.solve(force)
        half[:count] = self.penalty.slopes(pushed).dot(self.slopes)
        hessian = half + half.T
        self.penalty.add_bends(hessian, gradient[:count], pushed, self.coef)
        return gradient, hessian


class Value(NamedTuple):
    """A criterion at one value of `hyper`."""

    hyper: Array
    value: float
    gradient: Array
    hessian: Array
    penalised_edf: Array
    """For each penalty, the degrees of freedom that an infinite λⱼ would take away."""
    middle: Symmetric
    middle_weight: float
    """Their product is M, the derivative of the criterion by X'WX."""
    score: float
    """The criterion as mgcv reports it."""
    minimum: Minimum


@dataclass(frozen=True)
class Criterion(ABC):
    gamma: float = 1.0
    """Above 1, it acts as if there were that many times fewer rows."""

    is_likelihood: ClassVar[bool] = False
    """Whether it is a marginal likelihood, which can choose the scale and the free parameters too."""
    uses_expected: ClassVar[bool] = False
    """Whether it depends on the expected weights, and not on the observed ones."""
    needs_rows: ClassVar[bool] = False
    """Whether it needs a pass at each value of `hyper` even for least squares."""

    @abstractmethod
    def evaluate(self, model: "WorkingModel", hyper: Array, minimum: Minimum) -> Value:
        """The criterion with the weights held where they are."""

    def wanted(self, scale: float) -> Wanted:
        """The sums that it needs."""
        return Wanted(self.uses_expected, scale if self.is_likelihood else None)

    def check(self, problem: Problem) -> None:
        """Refuse a problem in which the criterion means nothing."""
        return

    def follows_weights(self, problem: Problem) -> bool:
        """Whether it has a weight gradient."""
        return not problem.likelihood.quadratic

    def middle(self, value: Value) -> Middle:
        return Middle(value.middle.scaled(value.middle_weight), self.uses_expected)

    def anchor(self, model: "WorkingModel", hyper: Array, minimum: Minimum) -> tuple["WorkingModel", Value]:
        """The model with the sums that make it true to first order at `hyper`, and its value there."""
        problem, iterate = model.problem, model.iterate
        value, gradient = self.evaluate(model, hyper, minimum), iterate.expansion.weight_gradient
        if not self.follows_weights(problem):
            return model, value
        if not problem.accuracy.one_pass:
            gradient = iterate.likelihood.weight_gradient(iterate.coef, self.middle(value))
        elif gradient is not None:
            effect = abs(gradient.coef.dot(minimum.step.change))
            if effect > 1 + minimum.step.decrement / iterate.rough_scale():
                # The weights have moved so far that the predicted M is no guide.
                gradient = None
        model = model.with_weight_gradient(gradient)
        return model, model.corrected(value)


@dataclass(frozen=True, slots=True)
class WorkingModel:
    """The problem's criterion as a function of `hyper`, which takes no pass over the rows."""

    problem: Problem
    iterate: Iterate
    origin: Array
    """The value of `hyper` at which the iterate's sums were made."""
    curvature: Array | None = None
    """An estimate of the part of the true criterion's Hessian that the working model lacks."""
    sums: Any = None
    """Any further sums that the criterion made when it was anchored."""

    def __call__(self, hyper: Array) -> Value:
        assert self.problem.criterion is not None
        return self.corrected(self.problem.criterion.evaluate(self, hyper, self.minimum(hyper)))

    def with_weight_gradient(self, gradient: WeightGradient | None) -> "WorkingModel":
        if gradient is self.iterate.expansion.weight_gradient:
            return self
        coef, likelihood, expansion, edges = self.iterate
        iterate = Iterate(coef, likelihood, expansion._replace(weight_gradient=gradient), edges)
        return WorkingModel(self.problem, iterate, self.origin, self.curvature, self.sums)

    def with_curvature(self, curvature: Array | None) -> "WorkingModel":
        return (
            self
            if curvature is self.curvature
            else WorkingModel(self.problem, self.iterate, self.origin, curvature, self.sums)
        )

    def minimum(self, hyper: Array, step: Step | None = None) -> Minimum:
        """The minimum of the penalised deviance. `step` leads there, if it is known."""
        problem, iterate, expansion = self.problem, self.iterate, self.iterate.expansion
        count = len(problem.penalties.chosen)
        penalty = problem.penalties.at(hyper[:count])
        score, deviance, own = expansion.score, expansion.deviance, expansion.parameters
        if own is not None:
            moved = (hyper - self.origin)[count : count + len(own.deviance)]
            score = score + moved.dot(own.score)
            deviance += float(moved.dot(own.deviance + 0.5 * own.deviance2.dot(moved)))
        step = step or newton_step(problem, iterate, penalty, score)
        left = score - expansion.observed.dot(step.change)
        # The floor keeps the logarithm of an exact fit's deviance clear of rounding.
        deviance -= float(step.change.dot(score + left))
        if not iterate.likelihood.known_scale:
            deviance = max(deviance, 1e-13 * expansion.deviance, 1e-290)
        coef = iterate.coef + step.change
        pulls, by_parameter = penalty.slopes(-coef), hyper[:0]
        if own is not None:
            pulls = np.vstack([pulls, own.score])
            by_parameter = own.deviance + own.deviance2.dot(moved) - 2 * own.score.dot(step.change)
        return Minimum(step, coef, deviance, penalty, pulls, step.solve(pulls.T), left, by_parameter)

    def corrected(self, value: Value) -> Value:
        """A value with the weights held, plus the change that they make as they follow the coefficients."""
        if (gradient := self.iterate.expansion.weight_gradient) is not None:
            value = self._with_weights(value, gradient)
        if self.curvature is None:
            return value
        moved = value.hyper - self.origin
        bend = self.curvature.dot(moved)
        return value._replace(
            value=value.value + 0.5 * float(moved.dot(bend)),
            gradient=value.gradient + bend,
            hessian=value.hessian + self.curvature,
        )

    def _with_weights(self, value: Value, weights: WeightGradient) -> Value:
        minimum = value.minimum
        count, own = len(minimum.penalty.parts), len(minimum.pulls)
        gradient, hessian = value.gradient.copy(), value.hessian.copy()
        slope, bend = minimum.through_coef(weights.coef)
        gradient[:own] += slope
        hessian[:own, :own] += bend
        change = float(weights.coef.dot(minimum.step.change))
        if own > count:
            gradient[count:own] += weights.parameters
            change += float(weights.parameters.dot((value.hyper - self.origin)[count:own]))
        return Value(value.hyper, value.value + change, gradient, hessian, *value[4:])
