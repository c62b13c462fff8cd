"""Everything that a fit needs from the data, as sums over rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data import add
from batten.engine.hessian import Gram
from batten.engine.problem import Batch, Problem
from batten.engine.symmetric import Symmetric
from batten.families import Family
from batten.families.working import Saturated, Working


class ParameterSums(NamedTuple):
    """Derivatives by the family's free parameters."""

    deviance: Array
    deviance2: Array
    score: Array


class Drift(NamedTuple):
    """The slope of a criterion through the weights alone, by the coefficients and the family's parameters.

    With M = ∂criterion/∂(X'WX), the first is X'(∂w/∂eta ⊙ diag(X·M·X')).
    """

    coef: Array
    parameters: Array


class Sums(NamedTuple):
    """The quadratic expansion of the deviance: D(coef + δ) ≈ deviance − 2·score'δ + δ'·observed·δ."""

    deviance: float
    score: Array
    observed: Gram
    expected: Gram | None = None
    """Only if asked for, and if it differs."""
    parameters: ParameterSums | None = None
    saturated: Saturated | None = None
    drift: Drift | None = None

    @property
    def information(self) -> Gram:
        return self.observed if self.expected is None else self.expected


class Wanted(NamedTuple):
    """Which of the optional sums a pass is to make."""

    expected: bool = False
    scale: float | None = None
    """Asks for `parameters`, and for `saturated` at this scale."""
    middle: Symmetric | None = None
    """Asks for `drift`, with this M."""


class Quadratic(NamedTuple):
    """Some rows' sums at one point, which stand for those rows nearby. The family's parameters are fixed."""

    coef: Array
    scale: float
    sums: Sums

    def at(self, coef: Array, wanted: Wanted) -> Sums:
        sums, change = self.sums, coef - self.coef
        score, saturated = sums.score - sums.observed.dot(change), None
        if wanted.scale is not None and sums.saturated is not None:
            moved = np.full(len(sums.saturated.gradient), np.log(wanted.scale / self.scale))
            saturated = expanded(sums.saturated, moved)
        deviance = sums.deviance - float(change.dot(sums.score + score))
        return Sums(
            deviance, score, sums.observed, sums.expected if wanted.expected else None, None, saturated
        )


def expanded(saturated: Saturated, moved: Array) -> Saturated:
    """Its second-order expansion, after a move in the family's parameters and the log scale."""
    value, slope, bend = saturated
    turned = bend.dot(moved)
    return Saturated(value + float(moved.dot(slope + 0.5 * turned)), slope + turned, bend)


def wanted_at(problem: Problem, scale: float) -> Wanted:
    """The sums that the problem's criterion needs, if it has one."""
    if problem.has_criterion and problem.method in ("REML", "ML"):
        return Wanted(scale=scale)
    return Wanted(expected=_traces_expected(problem))


def sweep(problem: Problem, family: Family, coef: Array, wanted: Wanted) -> Sums:
    """One pass over the rows at these coefficients."""
    sums = problem.batches.sum(partial(_sums, family, coef, wanted, _traces_expected(problem)))
    return sums if problem.rest is None else add(sums, problem.rest.at(coef, wanted))


def sweep_drift(problem: Problem, family: Family, coef: Array, middle: Symmetric) -> Drift:
    """A pass for the drift alone."""
    return problem.batches.sum(partial(_drift_alone, family, coef, middle, _traces_expected(problem)))


def _traces_expected(problem: Problem) -> bool:
    """Whether the criterion depends on the expected weights, and not on the observed ones."""
    return problem.method == "GCV" or problem.firth


@np.errstate(all="ignore")
def _sums(family: Family, coef: Array, wanted: Wanted, by_expected: bool, batch: Batch) -> Sums:
    matrix, eta = batch.matrix, batch.eta(coef)
    rows = family.working(batch.y, eta, wanted.middle is not None)
    expected = parameters = saturated = drift = by_parameter = None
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
        drift = _drift(batch, rows, by_parameter, wanted.middle, by_expected)
    return Sums(
        float(batch.weigh(rows.deviance).sum()),
        matrix.transpose_matvec(batch.weigh(rows.score)),
        matrix.gram(batch.weigh(rows.observed)),
        expected,
        parameters,
        saturated,
        drift,
    )


@np.errstate(all="ignore")
def _drift_alone(family: Family, coef: Array, middle: Symmetric, by_expected: bool, batch: Batch) -> Drift:
    eta = batch.eta(coef)
    by_parameter = family.parameter_working(batch.y, eta).observed if len(family.free) else None
    return _drift(batch, family.working(batch.y, eta, True), by_parameter, middle, by_expected)


def _drift(
    batch: Batch, rows: Working, by_parameter: Array | None, middle: Symmetric, by_expected: bool
) -> Drift:
    leverage = batch.weigh(batch.matrix.quadratic(middle))
    slope = rows.expected_slope if by_expected else rows.observed_slope
    assert slope is not None
    return Drift(
        batch.matrix.transpose_matvec(slope * leverage),
        np.zeros(0) if by_parameter is None else by_parameter @ leverage,
    )
