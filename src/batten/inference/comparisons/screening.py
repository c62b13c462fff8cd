"""One scoring step from a GLM to each of its neighbours: a start for the fit, and a bound on its deviance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from batten.arrays import Array, Index
from batten.design.design import Design
from batten.design.parametric import Coded, Parametric
from batten.engine.likelihoods.base import Likelihood, Wanted
from batten.engine.likelihoods.mean import Batch
from batten.engine.start import Start
from batten.families import Family
from batten.fitting.estimate import likelihood_of
from batten.fitting.fit import Fit
from batten.fitting.fit_warnings import separated
from batten.learning.request import Request
from batten.learning.training import Training

MOST_COLUMNS = 3000
"""In a wider scope every model is fitted, and from nothing."""
LEAST_PIVOT = 1e-6
"""A column of which the others leave a smaller share of the sum of squares costs too many digits."""
LEAST_SHARE = 1e-4
"""So does a least squares step that leaves a smaller share of the deviance."""


class Bound(NamedTuple):
    """What is known of a model without fitting it. For least squares the deviance is exact."""

    deviance: float
    rank: int


@dataclass(frozen=True)
class Bank:
    """The largest model's columns, from which the others take theirs.

    Coefficients here are for its columns centred but not whitened, as whitening mixes the terms.
    """

    likelihood: Likelihood
    centre: Array
    unmixing: Array
    """Takes such coefficients to the engine's."""
    intercept: bool
    places: dict[frozenset[tuple[str, tuple[str, ...]]], tuple[Parametric, Index]]

    @classmethod
    def of(cls, request: Request, training: Training) -> "Bank | None":
        design = training.design
        if design.grouped or design.shifts or not 0 < design.size <= MOST_COLUMNS:
            return None
        centre, unmixing, dense = np.zeros(design.size), np.eye(design.size), len(design.whitening.centre)
        centre[:dense] = design.whitening.centre
        unmixing[:dense, :dense] = solve_triangular(design.whitening.mixing, np.eye(dense))
        places = {
            _coding(term.factors): (term, columns)
            for term, columns in zip(design.terms, design.places, strict=True)
            if isinstance(term, Parametric)
        }
        return cls(likelihood_of(request, training, design.size), centre, unmixing, design.intercept, places)

    def columns(self, terms: Sequence[object]) -> Index | None:
        """Where these terms' columns lie, or None if one is coded otherwise than in the largest model."""
        found: list[Index] = [np.arange(int(self.intercept))]
        for term in terms:
            assert isinstance(term, Parametric)
            if (entry := self.places.get(_coding(term.factors))) is None:
                return None
            held, columns = entry
            if held.variables != term.variables:
                grid = columns.reshape([len(each.suffixes) for each in held.factors], order="F")
                columns = grid.transpose([held.variables.index(v) for v in term.variables]).ravel("F")
            found.append(columns)
        return np.concatenate(found)


def _coding(factors: tuple[Coded, ...]) -> frozenset[tuple[str, tuple[str, ...]]]:
    return frozenset((each.label, each.suffixes) for each in factors)


@dataclass(frozen=True)
class Neighbourhood:
    """The deviance, its score and X'WX over a bank's columns, at the coefficients of one fit."""

    bank: Bank
    family: Family
    coef: Array
    deviance: float
    score: Array
    gram: Array

    @classmethod
    def of(cls, bank: Bank, fit: Fit, before: "Neighbourhood | None") -> "Neighbourhood | None":
        """None if no step from the fit is to be trusted. For least squares, one `before` saves a pass."""
        design = fit.design
        if (columns := bank.columns(design.terms)) is None or not fit.converged or separated(fit):
            return None
        coef, unmixing = np.zeros(len(bank.centre)), bank.unmixing
        coef[columns] = design.unwhitened(fit.solution.coef)[design.order]
        coef[0] += bank.centre @ coef
        if before is not None and fit.family.linear and fit.deviance > LEAST_SHARE * before.deviance:
            score = before.score - before.gram @ (coef - before.coef)
            return cls(bank, fit.family, coef, fit.deviance, score, before.gram)
        sums = bank.likelihood.with_free(fit.family.free).expand(unmixing @ coef, Wanted(expected=True))
        gram = unmixing.T @ sums.information.dot(unmixing)
        return cls(bank, fit.family, coef, sums.deviance, sums.score @ unmixing, gram)

    def start(self, design: Design) -> Start | None:
        """The coefficients of this design after the step."""
        if (step := self._step(design.terms)) is None:
            return None
        columns, change = step
        coef, moved = np.empty(design.size), self.coef + change
        coef[design.order] = moved[columns]
        coef[0] -= self.bank.centre @ moved
        return Start(design.whitened_coef(coef), self.family.free)

    def bounds(self, models: Sequence[Sequence[Parametric]]) -> list[Bound | None]:
        """A lower bound on the deviance of the model with each list of terms, where one can be had."""
        found: list[Bound | None] = [None] * len(models)
        if not self.family.canonical or len(self.family.free):
            return found
        steps = {j: step for j, terms in enumerate(models) if (step := self._step(terms)) is not None}
        if not steps:
            return found
        changes = np.array([change for _, change in steps.values()])
        if self.family.linear:
            deviances = self.deviance + np.einsum("ij,ij->i", changes @ self.gram - 2 * self.score, changes)
            deviances[deviances < LEAST_SHARE * self.deviance] = np.nan
        else:
            unmixing = self.bank.unmixing
            deviances = self.bank.likelihood.batches.sum(
                partial(_dual_deviances, self.family, unmixing @ self.coef, changes @ unmixing.T)
            )
        for (j, (columns, _)), deviance in zip(steps.items(), deviances, strict=True):
            if np.isfinite(deviance):
                found[j] = Bound(float(deviance), len(columns))
        return found

    def _step(self, terms: Sequence[object]) -> tuple[Index, Array] | None:
        """These terms' columns, and the change in all the coefficients, of which the others go to zero."""
        columns = self.bank.columns(terms)
        if columns is None or not len(columns):
            return None
        rows = self.gram.take(columns, 0)
        root, failed = lapack.dpotrf(gram := rows.take(columns, 1))
        if failed or not (root.diagonal() ** 2 > LEAST_PIVOT * gram.diagonal()).all():
            return None
        change = -self.coef
        change[columns] = 0.0
        change[columns] = lapack.dpotrs(root, self.score[columns] - rows @ change)[0]
        return columns, change


@np.errstate(all="ignore")
def _dual_deviances(family: Family, coef: Array, changes: Array, batch: Batch) -> Array:
    """One chunk's share of the bound for each step.

    A step's linearised means m solve its model's score equations X'w(y − m) = 0. Under a canonical link, any
    such m is feasible for the dual of the fit, so by weak duality (Boyd and Vandenberghe 2004, section 5.2)
    no coefficients give a deviance below D(y, m) + 2·Σ w·(θ(m) − θ(offset))·(y − m).
    """
    link, start, sums = family.link, batch.eta(coef), []
    mu = link.inverse(start)
    slope = link.derivatives(start, mu, 1)[0]
    for change in changes:
        eta = link.link(mu + slope * batch.matrix.matvec(change))
        found = family.working(batch.y, eta)
        linear = eta if batch.offset is None else eta - batch.offset
        sums.append(batch.weigh(found.deviance + 2 * linear * found.score).sum())
    return np.array(sums)
