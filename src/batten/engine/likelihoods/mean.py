"""The likelihood of independent rows with one linear predictor, for their mean (Wood 2017, section 3.1)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.engine.constraints import Constraints
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import (
    Descend,
    Expansion,
    Least,
    LeftOut,
    Likelihood,
    Middle,
    ParameterSums,
    Regression,
    Wanted,
    WeightGradient,
)
from batten.engine.matrix import Matrix
from batten.engine.symmetric import Symmetric
from batten.families import Family, Link
from batten.families.working import Working

EDGE_MARGIN = 1e-8
"""How near to the edge of the valid means a row may come, as a share of a typical linear predictor."""
LEAST_CURVATURE = 1e-7
"""Towards an edge a row's deviance can be a straight line, along which Newton's step would be infinite. So
with such a link, this share of its squared score is added to its weight."""
REMOTE_LEVERAGE = 30
"""A row is far from the others if its leverage is this many times the mean, or is over a half."""
MOST_EDGE_ROWS = 64
"""How many of the rows that are furthest over an edge one pass turns into constraints."""


@dataclass(frozen=True, slots=True)
class Batch:
    """One chunk of rows. Weights and frequencies are positive; None stands for ones, or for no offset."""

    matrix: Matrix
    y: Array
    weights: Array | None = None
    frequencies: Array | None = None
    offset: Array | None = None

    def eta(self, coef: Array) -> Array:
        # Least squares is expanded about zero.
        eta = self.matrix.matvec(coef) if np.count_nonzero(coef) else np.zeros(len(self.y))
        if self.offset is not None:
            eta += self.offset
        return eta

    def prior(self) -> Array:
        """The prior weights as an array."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def mass(self) -> Array:
        """The prior weights times the frequencies."""
        return self.weigh(np.ones(len(self.y)))

    def weigh(self, values: Array) -> Array:
        """Values by row (the last axis) times their prior weights and frequencies."""
        if self.weights is not None:
            values = values * self.weights
        return values if self.frequencies is None else values * self.frequencies


class MeanLikelihood(Likelihood):
    """Its batches are `Batch`es, and its family gives each row's deviance and working weights."""

    def expand(self, coef: Array, wanted: Wanted) -> Expansion:
        return self.batches.sum(partial(expand_batch, self.family, coef, wanted))

    def weight_gradient(self, coef: Array, middle: Middle) -> WeightGradient:
        return self.batches.sum(partial(_weight_gradient_alone, self.family, coef, middle))

    def regression(self) -> Regression:
        family = self.family
        gram, response, constant, offset, total, mass = self.batches.sum(partial(_regression, family))
        null = family.link.link(np.array([total / mass]))[0] * constant
        if offset is not None:
            response, null = response - offset, null - offset
        # With a concave likelihood and no edge, Newton's method is safe from any start of ordinary deviance.
        safe = family.canonical and family.link.bounds == (-np.inf, np.inf)
        return Regression(gram, response, null, constant, 2 * mass if safe else -np.inf)

    def cross_products(self) -> Gram:
        return self.batches.sum(_cross_products)

    def deviance(self, coef: Array) -> float:
        return self.batches.sum(partial(_deviance, self.family, coef))

    def typical_weight(self) -> float:
        return self.batches.sum(partial(_weight_at_the_mean, self.family)) / self.rows

    def edges_crossed(self, coef: Array) -> Constraints | None:
        if not (edges := _edges(self.family.link, self.family.mean_range)):
            return None
        found = self.batches.sum(partial(_crossings, self.family, edges, coef))
        return None if found is None else found.constraints

    def left_out(self, coef: Array, inverse: Symmetric) -> LeftOut:
        return self.batches.sum(partial(_left_out, self.family, coef, inverse))

    def other_starts(self, mode: Array, inverse: Symmetric, descend: Descend) -> Iterator[Array]:
        """Under heavy tails, a row far from the others in X is either fitted closely or all but ignored.

        Each is a mode. The starts are the fit without such rows, and the fit in which they count for much.
        """
        if not self.family.redescends:
            return
        limit = REMOTE_LEVERAGE * len(mode) / self.rows
        remote = partial(_is_remote, self.family, mode, inverse, min(limit, 0.5))
        if 0 < self.batches.sum(partial(_count, remote)) < self.rows / 10:
            for factor in (1e-30, self.rows):
                yield descend(
                    replace(self, batches=self.batches.map(partial(_reweighted, remote, factor))), mode
                )

    def guess_free(self, coef: Array) -> Array:
        guesses, rows = self.batches.sum(partial(_guess_free, self.family, coef))
        return guesses / rows


@np.errstate(all="ignore")
def expand_batch(family: Family, coef: Array, wanted: Wanted, batch: Batch) -> Expansion:
    """One chunk's share of the expansion."""
    matrix, eta = batch.matrix, batch.eta(coef)
    rows = family.working(batch.y, eta, wanted.middle is not None)
    expected = parameters = saturated = gradient = by_parameter = None
    if wanted.expected and not family.canonical:
        expected = matrix.gram(batch.weigh(rows.expected))
    if wanted.scale is not None:
        saturated = family.saturated(batch.y, batch.prior(), batch.frequencies, wanted.scale)
        if len(family.free):
            slopes = family.parameter_working(batch.y, eta)
            by_parameter = slopes.observed
            parameters = ParameterSums(
                batch.weigh(slopes.deviance).sum(-1),
                batch.weigh(slopes.deviance2).sum(-1),
                np.array([matrix.transpose_matvec(each) for each in batch.weigh(slopes.score)]),
            )
    if wanted.middle is not None:
        gradient = _weight_gradient(batch, rows, by_parameter, wanted.middle)
    observed = rows.observed
    if not family.canonical and _edges(family.link, family.mean_range):
        observed = observed + LEAST_CURVATURE * rows.score**2
    return Expansion(
        float(batch.weigh(rows.deviance).sum()),
        matrix.transpose_matvec(batch.weigh(rows.score)),
        matrix.gram(batch.weigh(observed)),
        Least(rows.expected.min(initial=np.inf)),
        expected,
        parameters,
        saturated,
        gradient,
    )


@np.errstate(all="ignore")
def _weight_gradient_alone(family: Family, coef: Array, middle: Middle, batch: Batch) -> WeightGradient:
    eta = batch.eta(coef)
    by_parameter = family.parameter_working(batch.y, eta).observed if len(family.free) else None
    return _weight_gradient(batch, family.working(batch.y, eta, True), by_parameter, middle)


def _weight_gradient(
    batch: Batch, rows: Working, by_parameter: Array | None, middle: Middle
) -> WeightGradient:
    leverage = batch.weigh(batch.matrix.quadratic(middle.matrix))
    slope = rows.expected_slope if middle.expected else rows.observed_slope
    assert slope is not None
    return WeightGradient(
        batch.matrix.transpose_matvec(slope * leverage),
        np.zeros(0) if by_parameter is None else by_parameter @ leverage,
    )


@np.errstate(all="ignore")
def _regression(family: Family, batch: Batch) -> tuple[Gram, Array, Array, Array | None, float, float]:
    """X'WX, X'Wz, X'W1 and X'W·offset at means near y; then the sum of those means, and of the weights."""
    mu = family.start(batch.y, batch.prior())
    eta = family.link.link(mu)
    rows, project = family.working(batch.y, eta), batch.matrix.transpose_matvec
    weights, mass = batch.weigh(rows.expected), batch.mass()
    return (
        batch.matrix.gram(weights),
        project(weights * eta + batch.weigh(rows.score)),
        project(weights),
        None if batch.offset is None else project(weights * batch.offset),
        float(mass.dot(mu)),
        float(mass.sum()),
    )


def _cross_products(batch: Batch) -> Gram:
    return batch.matrix.gram(batch.mass())


@np.errstate(all="ignore")
def _deviance(family: Family, coef: Array, batch: Batch) -> float:
    return float(batch.weigh(family.working(batch.y, batch.eta(coef)).deviance).sum())


@np.errstate(all="ignore")
def _weight_at_the_mean(family: Family, batch: Batch) -> float:
    prior = batch.prior()
    mean = np.average(family.start(batch.y, prior), weights=prior, keepdims=True)
    return float(family.working(mean, family.link.link(mean)).expected[0] * batch.mass().sum())


@np.errstate(all="ignore")
def _guess_free(family: Family, coef: Array, batch: Batch) -> tuple[Array, int]:
    if not len(batch.y):
        return 0 * family.free, 0
    mu = family.link.inverse(batch.eta(coef))
    return len(mu) * family.started(batch.y, mu, batch.mass()).free, len(mu)


@np.errstate(all="ignore")
def _is_remote(family: Family, coef: Array, inverse: Symmetric, least: float, batch: Batch) -> Mask:
    """Whether each row's leverage, under the expected weights, is above `least`."""
    return (
        batch.prior() * family.working(batch.y, batch.eta(coef)).expected * batch.matrix.quadratic(inverse)
        > least
    )


def _count(chosen: Callable[[Batch], Mask], batch: Batch) -> int:
    return int(np.count_nonzero(chosen(batch)))


def _reweighted(chosen: Callable[[Batch], Mask], factor: float, batch: Batch) -> Batch:
    return replace(batch, weights=batch.prior() * np.where(chosen(batch), factor, 1.0))


@np.errstate(all="ignore")
def _left_out(family: Family, coef: Array, inverse: Symmetric, batch: Batch) -> LeftOut:
    """Leaving a row out moves its linear predictor by −u·h/(1 − w·h), where u is its score and w its weight.

    That is exact for least squares, and one Newton step otherwise. With a frequency, one of the row's
    copies is left out at a time.
    """
    eta, prior, leverage = batch.eta(coef), batch.prior(), batch.matrix.quadratic(inverse)
    rows = family.working(batch.y, eta, True)
    assert rows.observed_slope is not None
    score, gain = prior * rows.score, 1 / np.maximum(1 - prior * rows.observed * leverage, 1e-6)
    out = family.working(batch.y, eta - score * leverage * gain)
    slope = batch.weigh(-2 * out.score)
    by_eta = gain - score * (leverage * gain) ** 2 * prior * rows.observed_slope
    return LeftOut(
        float(batch.weigh(out.deviance).sum()),
        batch.matrix.transpose_matvec(slope * by_eta),
        batch.matrix.gram(-slope * score * gain**2),
    )


@lru_cache(maxsize=64)
@np.errstate(all="ignore")
def _edges(link: Link, means: tuple[float, float]) -> list[tuple[float, float]]:
    """Each finite end of the valid linear predictors, with the sign of the way inwards."""
    ends, edges = np.unique([*link.bounds, *link.link(np.array(means)[np.isfinite(means)])]), []
    for end in ends[np.isfinite(ends)].tolist():
        eta = end + np.array([-1e-3, 1e-3])
        mu = link.inverse(eta)
        below, above = (link.bounds[0] < eta) & (eta < link.bounds[1]) & (means[0] < mu) & (mu < means[1])
        if below != above:
            edges.append((end, 1.0 if above else -1.0))
    return edges


@dataclass(frozen=True)
class _Crossings:
    """Constraints with how far each is broken. A sum over chunks keeps the worst."""

    constraints: Constraints
    excess: Array

    def __add__(self, other: "_Crossings") -> "_Crossings":
        (matrix, bound), excess = other.constraints.joined(self.constraints), np.r_[self.excess, other.excess]
        worst = _worst(excess)
        return _Crossings(Constraints(matrix[worst], bound[worst]), excess[worst])


def _worst(excess: Array) -> Index:
    """The positions of the greatest distinct values. Rows that are equally far over are taken to be alike."""
    return np.unique(excess, return_index=True)[1][-MOST_EDGE_ROWS:]


@np.errstate(all="ignore")
def _crossings(
    family: Family, edges: list[tuple[float, float]], coef: Array, batch: Batch
) -> _Crossings | None:
    """A row whose score points inwards at an edge is kept from it by its own likelihood, and is left out."""
    eta, found = batch.eta(coef), None
    for end, inwards in edges:
        over = np.flatnonzero(inwards * (end - eta) >= 0)
        if not len(over):
            continue
        typical = np.abs(family.link.link(family.start(batch.y, batch.prior()))).mean()
        limit = end + inwards * EDGE_MARGIN * max(typical, abs(end))
        over = over[inwards * family.working(batch.y[over], np.full(len(over), limit)).score <= 0]
        over = over[_worst(inwards * (end - eta[over]))]
        if len(over):
            bound = limit - (np.zeros(len(over)) if batch.offset is None else batch.offset[over])
            constraints = Constraints(inwards * batch.matrix.take(over).dense(), inwards * bound)
            crossings = _Crossings(constraints, inwards * (end - eta[over]))
            found = crossings if found is None else found + crossings
    return found
