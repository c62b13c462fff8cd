"""Sums over the training rows that measure a fit, and the null model to measure it against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data import Source
from batten.design.frame import Rows
from batten.engine.blocks import dense_block
from batten.engine.matrix import Matrix
from batten.engine.problem import Batch, Problem
from batten.engine.solve import solve
from batten.families import Family
from batten.families.base import total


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


def prior_weights(rows: Rows) -> Array:
    return np.ones(len(rows.y)) if rows.weights is None else rows.weights


def goodness(source: Source[Rows], family: Family, predictor: Callable[[Rows], Array]) -> Goodness:
    return Goodness(*source.sum(partial(_goodness, family, predictor)).tolist())


@np.errstate(all="ignore")
def _goodness(family: Family, predictor: Callable[[Rows], Array], rows: Rows) -> Array:
    y, weights, mu = np.asarray(rows.y), prior_weights(rows), family.link.inverse(predictor(rows))
    residual = y - mu
    # A mean that has reached the edge of its range has no variance, and no residual either.
    relative = np.where(residual == 0, 0.0, residual / family.variance(mu))
    terms = (
        weights * family.deviance(y, mu),
        weights * residual * relative,
        relative * family.variance_slope(mu),
        weights * residual * residual,
        np.sqrt(weights) * residual,
        weights,
        weights * y,
    )
    return np.array([total(each, rows.frequencies) for each in terms])


def null_model(source: Source[Rows], family: Family, intercept: bool, offset: bool, fitted: Goodness) -> Null:
    """The model with nothing but the intercept, if there is one, and the offset."""
    level = None if intercept else 0.0
    # The weighted mean is the best constant only in an exponential family, and mgcv takes it for beta too.
    if intercept and (offset or family.name == "scaled_t"):
        none = np.zeros((0, 1))
        problem = Problem(
            source.map(_intercept_only), family.fixed(), fitted.weight, none, np.zeros(1), np.arange(1)
        )
        level = solve(problem).coef[0]
    return Null(*source.sum(partial(_null, family, level, fitted.mean)).tolist())


def _intercept_only(rows: Rows) -> Batch:
    matrix = Matrix.of(len(rows.y), [(dense_block(np.ones((len(rows.y), 1))), None)])
    return Batch(matrix, np.asarray(rows.y), rows.weights, rows.frequencies, rows.offset)


@np.errstate(all="ignore")
def _null(family: Family, level: float | None, mean: float, rows: Rows) -> Array:
    """With no `level` for eta, mu is the mean itself, which the link need not be able to reach."""
    y, weights = np.asarray(rows.y), prior_weights(rows)
    if level is None:
        mu = np.full(len(y), mean)
    else:
        mu = family.link.inverse(np.full(len(y), level) if rows.offset is None else level + rows.offset)
    terms = (weights * family.deviance(y, mu), weights * (y - mean) ** 2, np.sqrt(weights) * (y - mean))
    return np.array([total(each, rows.frequencies) for each in terms])


def log_likelihood(
    source: Source[Rows], family: Family, predictor: Callable[[Rows], Array], scale: float
) -> float:
    return float(source.sum(partial(_log_likelihood, family, predictor, scale)))


@np.errstate(all="ignore")
def _log_likelihood(family: Family, predictor: Callable[[Rows], Array], scale: float, rows: Rows) -> float:
    y, weights, mu = np.asarray(rows.y), prior_weights(rows), family.link.inverse(predictor(rows))
    if rows.trials is None:
        return total(family.loglik(y, mu, weights, scale), rows.frequencies)
    # Beside counts of successes and failures, weights multiply the log-likelihood.
    return total(family.loglik(y, mu, rows.trials, scale) * (weights / rows.trials), rows.frequencies)
