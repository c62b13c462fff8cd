"""Sums over the training rows that measure a fit, and the null model to measure it against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data import Source
from batten.design.frame import Rows
from batten.engine.accuracy import Accuracy
from batten.engine.blocks import dense_block
from batten.engine.likelihoods.mean import Batch, MeanLikelihood
from batten.engine.matrix import Matrix
from batten.engine.penalty import Penalties
from batten.engine.problem import Problem, Solution
from batten.engine.solve import solve
from batten.families import Distribution, Family
from batten.families.base import is_whole, row_weights, total


@dataclass(frozen=True)
class Goodness:
    """Sums with frequencies. w is the prior weight, r = y − mu, and V the variance function."""

    deviance: float
    pearson: float
    """Σ w·r²/V."""
    skew: float
    """Σ r·V′/V, for Fletcher's estimate of the scale."""
    squares: float
    """Σ w·r²."""
    residual: float
    """Σ √w·r."""
    weight: float
    """Σ w."""
    response: float
    """Σ w·y."""

    @property
    def mean(self) -> float:
        return self.response / self.weight


@dataclass(frozen=True)
class Null:
    deviance: float
    squares: float
    """Σ w·(y − mean)², whatever the null model."""
    residual: float
    """Σ √w·(y − mean)."""


def goodness(source: Source[Rows], family: Family, predictor: Callable[[Rows], Array]) -> Goodness:
    return Goodness(*source.sum(partial(_goodness, family, predictor)).tolist())


@np.errstate(all="ignore")
def _goodness(family: Family, predictor: Callable[[Rows], Array], rows: Rows) -> Array:
    y, eta = np.asarray(rows.y), predictor(rows)
    mu = family.link.inverse(eta)
    residual = y - mu
    # A mean that has reached the edge of its range has no variance, and no residual either.
    relative = residual / family.variance(mu)
    relative[residual == 0] = 0.0
    return np.array(
        [
            _weighted_sum(family.deviance_at(y, eta), rows),
            _weighted_sum(residual * relative, rows),
            total(relative * family.variance_slope(mu), rows.frequencies),
            *_residual_sums(residual, rows),
            total(rows.prior(), rows.frequencies),
            _weighted_sum(y, rows),
        ]
    )


def _weighted_sum(values: Array, rows: Rows) -> float:
    return total(values if rows.weights is None else rows.weights * values, rows.frequencies)


def _residual_sums(residual: Array, rows: Rows) -> tuple[float, float]:
    """Σ w·r² and Σ √w·r."""
    scaled = residual if rows.weights is None else np.sqrt(rows.weights) * residual
    return total(scaled * scaled, rows.frequencies), total(scaled, rows.frequencies)


def null_model(source: Source[Rows], family: Family, intercept: bool, offset: bool, mean: float) -> Null:
    """The model with nothing but the intercept, if there is one, and the offset."""
    level = None if intercept else 0.0
    if intercept and (offset or not family.null_is_mean):
        level = _best_constant(source, family).coef[0]
    return Null(*source.sum(partial(_null, family, level, mean)).tolist())


@np.errstate(all="ignore")
def null_objective(source: Source[Rows], family: Family, intercept: bool, offset: bool) -> float:
    """The null model's deviance as the engine measures it, which is not always the reported one."""
    weight, response = source.sum(_totals)
    if intercept and (offset or not family.null_is_mean):
        return _best_constant(source, family).deviance
    level = family.link.link(np.array([response / weight])) if intercept else np.zeros(1)
    return MeanLikelihood(source.map(_intercept_only), family, weight).deviance(level)


def _best_constant(source: Source[Rows], family: Family) -> Solution:
    weight = source.sum(_totals)[0]
    likelihood = MeanLikelihood(source.map(_intercept_only), family.fixed(), weight)
    return solve(Problem(likelihood, Penalties.none(1), None, np.arange(1), Accuracy.of(weight)))


def _totals(rows: Rows) -> tuple[float, float]:
    return total(rows.prior(), rows.frequencies), _weighted_sum(np.asarray(rows.y), rows)


def _intercept_only(rows: Rows) -> Batch:
    matrix = Matrix.of(len(rows.y), [(dense_block(np.ones((len(rows.y), 1))), None)])
    return Batch(matrix, np.asarray(rows.y), rows.weights, rows.frequencies, rows.offset)


@np.errstate(all="ignore")
def _null(family: Family, level: float | None, mean: float, rows: Rows) -> Array:
    """With no `level` for eta, mu is the mean itself, which the link need not be able to reach."""
    y = np.asarray(rows.y)
    if level is None:
        mu = np.full(len(y), mean)
    else:
        mu = family.link.inverse(np.full(len(y), level) if rows.offset is None else level + rows.offset)
    return np.array([_weighted_sum(family.deviance(y, mu), rows), *_residual_sums(y - mean, rows)])


def saturated_likelihood(source: Source[Rows], family: Family, scale: float) -> float:
    """The log-likelihood at mu = y, which is deviance / (2 scale) above that of any fit.

    It is NaN for binomial counts that are not whole, which the likelihood rounds and the deviance does not.
    """
    return float(source.sum(partial(_saturated_likelihood, family, scale)))


@np.errstate(all="ignore")
def _saturated_likelihood(family: Family, scale: float, rows: Rows) -> float:
    y, weights, repeats = np.asarray(rows.y), rows.prior(), rows.frequencies
    if not len(y):
        return 0.0
    if rows.trials is not None:
        weights, repeats = rows.trials, row_weights(weights / rows.trials, repeats)
    if family.binomial and not (is_whole(weights, 1e-10) and is_whole(weights * y, 1e-10)):
        return np.nan
    return family.saturated(y, weights, repeats, scale).value


def log_likelihood(
    source: Source[Rows], family: Family, predictor: Callable[[Rows], Array], scale: float
) -> float:
    return float(source.sum(partial(_log_likelihood, family, predictor, scale)))


def _log_likelihood(family: Family, predictor: Callable[[Rows], Array], scale: float, rows: Rows) -> float:
    return total(log_densities(family, rows, predictor(rows), scale), rows.frequencies)


@np.errstate(all="ignore")
def log_densities(family: Family, rows: Rows, eta: Array, scale: float) -> Array:
    """Each row's part of the log-likelihood, before its frequency."""
    y, weights = np.asarray(rows.y), rows.prior()
    if isinstance(family, Distribution):
        # A new response can lie beyond the limit of its fitted distribution, where the density is zero.
        return np.nan_to_num(family.loglik(y, family.values(eta), weights), nan=-np.inf, neginf=-np.inf)
    if rows.trials is None:
        return family.loglik_at(y, eta, weights, scale)
    # Beside counts of successes and failures, weights multiply the log-likelihood.
    return family.loglik_at(y, eta, rows.trials, scale) * (weights / rows.trials)
