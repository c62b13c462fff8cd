"""The likelihood of independent rows with several linear predictors (Wood, Pya and Säfken 2016).

The deviance is −2 × the log-likelihood, and the covariance comes from the observed Hessian.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.engine.blocks import indicator_block
from batten.engine.factor import damped_factor
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import (
    Expansion,
    Least,
    Likelihood,
    Middle,
    Regression,
    Wanted,
    WeightGradient,
)
from batten.engine.matrix import Matrix
from batten.engine.penalty import Penalty
from batten.engine.predictors import Predictors
from batten.errors import BattenError
from batten.families.distribution import Distribution
from batten.families.working import Saturated

TETHER = 1e-7
"""The deviance gains this times the mean of eta², for each predictor whose best value may be infinite.

With no zeros to inflate, or a separated class, the optimum is then finite and so is Laplace's criterion. It
is within about 10⁻⁶ of the limit in log-likelihood. An ordinary estimate moves by 10⁻⁷ of its variance.
"""
ROUNDING_PRECISION = 1e11
"""If a typical row has this much information times eta², a collapse may have been halted only by rounding."""
STARTING_ROWS = 2000
"""About how many rows the starting constants are worked out from."""


@dataclass(frozen=True, slots=True)
class JointBatch:
    """One chunk of rows. Weights and frequencies are positive; None stands for ones, or for no offset."""

    predictors: Predictors
    y: Array
    """One value for each row, or one row of values."""
    weights: Array | None = None
    frequencies: Array | None = None
    offsets: Sequence[Array | None] = ()
    """For the first few predictors, or for all."""

    def eta(self, coef: Array) -> Array:
        eta = self.predictors.matvec(coef)
        for row, offset in zip(eta, self.offsets, strict=False):
            if offset is not None:
                row += offset
        return eta

    def count(self, values: Array) -> Array:
        """Values by row (the last axis) times their frequencies."""
        return values if self.frequencies is None else values * self.frequencies

    def mass(self) -> Array:
        """The prior weights times the frequencies."""
        return self.count(np.ones(len(self.y)) if self.weights is None else self.weights)


@dataclass(frozen=True)
class JointLikelihood(Likelihood):
    """Its batches are `JointBatch`es, with a matrix for each of the family's `predictors`.

    An expansion's `expected` holds a positive stand-in for the expected Hessian, made of its diagonal blocks.
    """

    family: Distribution

    @property
    def canonical(self) -> bool:
        return self.family.concave

    @property
    def reports_observed(self) -> bool:
        return not self.family.concave

    def expected(self, coef: Array) -> Gram:
        return self.batches.sum(partial(_expected, self.family, self._tether(), coef))

    def expand(self, coef: Array, wanted: Wanted) -> Expansion:
        return self.batches.sum(partial(_expand, self.family, self._tether(), coef, wanted))

    def weight_gradient(self, coef: Array, middle: Middle) -> WeightGradient:
        return self.batches.sum(partial(_weight_gradient, self.family, coef, middle))

    def cross_products(self) -> Gram:
        return self.batches.sum(_cross_products)

    def deviance(self, coef: Array) -> float:
        plain, tethered = self.batches.sum(partial(_deviance, self.family, self._tether(), coef))
        return plain + tethered

    def reported_deviance(self, coef: Array, deviance: float) -> float:
        if not self.family.may_diverge:
            return deviance
        return deviance - self.batches.sum(partial(_tethered, self.family, self._tether(), coef))

    def typical_weight(self) -> Array:
        """For each column. It is less where a ridge of that size would drag a predictor far from zero."""
        sums = self._sums()
        eta, weights = _constants(self.family, sums.rows)
        return (1 / (1 / weights + eta * eta))[sums.owners.of]

    @np.errstate(all="ignore")
    def regression(self) -> Regression:
        """The first predictor follows the response, and the others are constants that suit its residuals."""
        family, sums = self.family, self._sums()
        owners, first = sums.owners.of, sums.owners.of == 0
        null, weights = _constants(family, sums.rows)
        eta, target = null, null[owners] * sums.constant - sums.offset
        if sums.response is not None:
            # A light ridge about the weighted mean gives a pilot fit, whatever is aliased or unidentified.
            level, diagonal = sums.total / sums.mass, sums.gram.diagonal()
            shift = sums.total_offset / sums.mass
            ridge = Penalty.ridge(diagonal * min(1.0, np.count_nonzero(first) / self.rows) + 1e-300)
            pull = (sums.response - sums.offset - (level - shift) * sums.constant) * first
            pilot = damped_factor(sums.gram, ridge).solve(pull)
            rows = self.batches.sum(partial(_pilot_rows, pilot, level - shift))
            eta, weights = _constants(family, rows)
            target = np.where(first, sums.response, eta[owners] * sums.constant) - sums.offset
        scale = weights[owners]
        return Regression(
            _scaled(sums.gram, scale),
            scale * target,
            scale * (null[owners] * sums.constant - sums.offset),
            scale * sums.constant * first,
            -np.inf,
        )

    @np.errstate(all="ignore")
    def refuse_runaway(self, coef: Array, information: Gram, converged: bool) -> None:
        if converged and coef.dot(information.dot(coef)) < ROUNDING_PRECISION * self.rows:
            return
        family = self.family
        ranges = {
            name: (low, -high)
            for name, (low, high) in self.batches.sum(partial(_extremes, family, coef)).items()
        }
        start = family.values(_constants(family, self._sums().rows)[0][:, None])[:, 0]
        if (
            cause := family.runaway(ranges, dict(zip(family.predictors, start, strict=True)), converged)
        ) is not None:
            raise BattenError(cause)

    def _sums(self) -> "_StartingSums":
        return self.batches.sum(partial(_starting_sums, self.family))

    def _tether(self) -> Array:
        """The weight of each predictor's square in one row's deviance."""
        family = self.family
        return np.array([name in family.may_diverge for name in family.predictors]) * (TETHER / self.rows)


def _local(family: Distribution, batch: JointBatch) -> JointBatch:
    """The batch with the predictors that each row's density meets: see `Distribution.row_constants`."""
    if (chosen := family.row_constants(batch.y)) is None:
        return batch
    (first, *others), whole = batch.predictors.matrices, batch.predictors
    parts = [[(indicator_block(each, len(others)), None)] if others else [] for each in chosen]
    matrices = (first, *(Matrix.of(whole.rows, list(each)) for each in parts))
    predictors = Predictors(matrices, (0, *[first.width] * len(chosen)), whole.width)
    return JointBatch(predictors, batch.y, batch.weights, batch.frequencies, batch.offsets[:1])


def _diagonal_pairs(count: int) -> list[int]:
    """Where the pairs (k, k) lie among all the pairs."""
    return [k * count - k * (k - 1) // 2 for k in range(count)]


def _tether_of(tether: Array, eta: Array) -> Array:
    """The tether of the local predictors. Row constants all have that of the last predictor."""
    return tether if len(tether) == len(eta) else np.append(tether[0], np.full(len(eta) - 1, tether[-1]))


@np.errstate(all="ignore")
def _expand(family: Distribution, tether: Array, coef: Array, wanted: Wanted, batch: JointBatch) -> Expansion:
    batch = _local(family, batch)
    predictors, eta = batch.predictors, batch.eta(coef)
    leverage = None if wanted.middle is None else predictors.quadratic(wanted.middle.matrix)
    loglik, score, observed, slope = family.joint_working(batch.y, eta, batch.weights, leverage)
    own, deviance = _diagonal_pairs(len(eta)), -2 * loglik
    for k, weight in enumerate(_tether_of(tether, eta)):
        if weight:
            pull = weight * eta[k]
            deviance += pull * eta[k]
            score[k] -= pull
            observed[own[k]] += weight
    expected = gradient = None
    if wanted.expected and not family.concave:
        expected = predictors.block_diagonal(batch.count(_positive_weights(score, observed[own])))
    if slope is not None:
        gradient = WeightGradient(predictors.transpose_matvec(batch.count(slope)), np.zeros(0))
    return Expansion(
        float(batch.count(deviance).sum()),
        predictors.transpose_matvec(batch.count(score)),
        predictors.gram(batch.count(observed)),
        Least(_positive_weights(score, observed[own]).min(initial=np.inf)),
        expected,
        None,
        None if wanted.scale is None else Saturated(0.0, np.zeros(0), np.zeros((0, 0))),
        gradient,
    )


@np.errstate(all="ignore")
def _expected(family: Distribution, tether: Array, coef: Array, batch: JointBatch) -> Gram:
    batch = _local(family, batch)
    eta = batch.eta(coef)
    rows = family.joint_working(batch.y, eta, batch.weights)
    own = rows.observed[_diagonal_pairs(len(eta))] + _tether_of(tether, eta)[:, None]
    return batch.predictors.block_diagonal(batch.count(_positive_weights(rows.score, own)))


def _positive_weights(score: Array, observed: Array) -> Array:
    """A stand-in for each predictor's expected weight. The squared score has that mean too."""
    return 0.9 * np.abs(observed) + 0.1 * score * score


@np.errstate(all="ignore")
def _weight_gradient(family: Distribution, coef: Array, middle: Middle, batch: JointBatch) -> WeightGradient:
    batch = _local(family, batch)
    leverage = batch.predictors.quadratic(middle.matrix)
    slope = family.joint_working(batch.y, batch.eta(coef), batch.weights, leverage).weight_slope
    assert slope is not None
    return WeightGradient(batch.predictors.transpose_matvec(batch.count(slope)), np.zeros(0))


def _cross_products(batch: JointBatch) -> Gram:
    return batch.predictors.block_diagonal([batch.mass()] * len(batch.predictors.matrices))


@np.errstate(all="ignore")
def _deviance(family: Distribution, tether: Array, coef: Array, batch: JointBatch) -> tuple[float, float]:
    weights = np.ones(len(batch.y)) if batch.weights is None else batch.weights
    loglik = family.loglik(batch.y, family.values(batch.eta(coef)), weights)
    return -2 * float(batch.count(loglik).sum()), _tethered(family, tether, coef, batch)


def _tethered(family: Distribution, tether: Array, coef: Array, batch: JointBatch) -> float:
    batch = _local(family, batch)
    eta = batch.eta(coef)
    return float(_tether_of(tether, eta).dot(batch.count(eta * eta).sum(axis=1)))


@np.errstate(all="ignore")
def _extremes(family: Distribution, coef: Array, batch: JointBatch) -> dict[str, list[Least]]:
    """The least of each parameter, and of its negative."""
    values = zip(family.predictors, family.values(batch.eta(coef)), strict=True)
    return {name: [Least((sign * each).min(initial=np.inf)) for sign in (1, -1)] for name, each in values}


# Starting values


@dataclass(frozen=True)
class _Rows:
    """Evenly spaced rows that stand for all. A sum over chunks stays small."""

    y: Array
    mass: Array
    pilot: Array
    """The first linear predictor of a pilot fit; NaN before there is one."""
    stride: int = 1

    def thinned(self, stride: int) -> "_Rows":
        """With this stride, a power of two, or a longer one if there would be too many rows."""
        while len(self.y) * self.stride > 2 * STARTING_ROWS * stride:
            stride *= 2
        step = stride // self.stride
        return _Rows(self.y[::step], self.mass[::step], self.pilot[::step], stride)

    def __add__(self, other: "_Rows") -> "_Rows":
        stride = max(self.stride, other.stride)
        a, b = self.thinned(stride), other.thinned(stride)
        both = (np.concatenate(each) for each in ((a.y, b.y), (a.mass, b.mass), (a.pilot, b.pilot)))
        return _Rows(next(both), next(both), next(both), stride).thinned(stride)


@dataclass(frozen=True)
class _Owners:
    """The predictor of each column, which every chunk gives alike."""

    of: Index

    def __add__(self, other: "_Owners") -> "_Owners":
        return self


class _StartingSums(NamedTuple):
    """Sums under the prior weights, where z is the first predictor as guessed from each row's response."""

    gram: Gram
    constant: Array
    """X'W1."""
    offset: Array
    response: Array | None
    """X'Wz."""
    total: float
    total_offset: float
    mass: float
    rows: _Rows
    owners: _Owners


@np.errstate(all="ignore")
def _starting_sums(family: Distribution, batch: JointBatch) -> _StartingSums:
    predictors, mass = batch.predictors, batch.mass()
    offsets, owners = batch.eta(np.zeros(predictors.size)), np.zeros(predictors.size, int)
    for k in range(len(offsets)):
        owners[predictors.columns(k)] = k
    response, total = None, 0.0
    if (guess := family.pilot_response(batch.y)) is not None:
        z = np.zeros_like(offsets)
        z[0] = family.links[family.predictors[0]].link(guess)
        # A response that the link cannot take is as low as any that it can.
        finite = np.isfinite(z[0])
        z[0, ~finite] = z[0, finite].min() if finite.any() else 0.0
        response, total = predictors.transpose_matvec(z * mass), float(z[0].dot(mass))
    return _StartingSums(
        _cross_products(batch),
        predictors.transpose_matvec(np.tile(mass, (len(offsets), 1))),
        predictors.transpose_matvec(offsets * mass),
        response,
        total,
        float(offsets[0].dot(mass)),
        float(mass.sum()),
        _Rows(batch.y, mass, np.full(len(mass), np.nan)).thinned(1),
        _Owners(owners),
    )


def _pilot_rows(coef: Array, level: float, batch: JointBatch) -> _Rows:
    return _Rows(batch.y, batch.mass(), batch.eta(coef)[0] + level).thinned(1)


@np.errstate(all="ignore")
def _constants(family: Distribution, rows: _Rows) -> tuple[Array, Array]:
    """A starting value for each linear predictor, and about how much information one row has on it."""
    links, piloted = list(family.links.values()), not np.isnan(rows.pilot).all()
    guess = family.pilot_response(rows.y)
    level = np.nan if guess is None else np.average(guess, weights=rows.mass)
    mu = links[0].inverse(rows.pilot) if piloted else np.full(len(rows.y), level)
    values = family.initial(rows.y, mu, rows.mass)
    if fixed := family.parameters:
        values = tuple(
            each for name, each in zip(family.default_links, values, strict=True) if name not in fixed
        )
    eta = np.array([link.link(np.array([each]))[0] for link, each in zip(links, values, strict=True)])
    eta[~np.isfinite(eta)] = 0.0
    every = np.repeat(eta[:, None], len(rows.y), axis=1)
    if piloted:
        every[0] = rows.pilot
    if (chosen := family.row_constants(rows.y)) is not None:
        every = np.array([every[0], *(np.append(eta[1:], 0.0)[each] for each in chosen)])
    found = family.joint_working(rows.y, every)
    weights = _positive_weights(found.score, found.observed[_diagonal_pairs(len(every))])
    weights = np.where(np.isfinite(weights), weights, 0.0).dot(rows.mass) / rows.mass.sum()
    if chosen is not None:
        weights = np.full(len(eta), weights[0])
    return eta, np.where(weights > 0, weights, 1.0)


def _scaled(gram: Gram, scale: Array) -> Gram:
    """Block-diagonal cross-products with each predictor's block times its own number, given by column."""
    dense = gram.dense * scale[: len(gram.dense)]
    if gram.coupling is None or gram.groups is None:
        return Gram(dense)
    return Gram(dense, gram.coupling * scale[-1], gram.groups * scale[-1])
