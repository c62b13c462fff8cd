"""One scoring step from a GLM to each of its neighbours: a start for the fit, and a bound on its deviance."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from batten.arrays import Array, Index
from batten.design.design import Design
from batten.design.frame import Rows
from batten.design.parametric import Coded, Parametric
from batten.engine.start import Start
from batten.families import Family
from batten.fitting.fit import Fit
from batten.fitting.goodness import prior_weights
from batten.fitting.training import Training

MOST_CELLS = 10_000_000
"""Rows times columns. A larger scope is not held, and all its models are fitted from nothing."""
LEAST_PIVOT = 1e-6
"""A column of which the others leave a smaller share of the sum of squares costs too many digits."""
LEAST_WEIGHT = 1e-12
"""Working weights this far below the largest mean separation, from which no step is to be trusted."""


@dataclass(frozen=True)
class Bank:
    """The columns of every term of the largest model, built once. With an intercept they are centred."""

    rows: Rows
    intercept: bool
    matrix: Array
    """One column of the model in each row, so that a model's columns are cheap to gather."""
    centre: Array
    places: dict[frozenset[tuple[str, tuple[str, ...]]], tuple[Parametric, Index]]

    @classmethod
    def of(cls, training: Training) -> "Bank | None":
        design, rows = training.design, training.sample
        if len(rows.y) < training.rows or max(training.rows, design.size) * design.size > MOST_CELLS:
            return None
        matrix = design.matrix(rows.variables, whitened=False).dense().T.copy()
        centre = matrix.mean(axis=1) * design.intercept
        centre[:1] = 0.0
        places = {
            _coding(term.factors): (term, columns)
            for term, columns in zip(design.terms, design.places, strict=True)
            if isinstance(term, Parametric)
        }
        return cls(rows, design.intercept, matrix - centre[:, None], centre, places)

    def columns(self, terms: list[Parametric]) -> Index | None:
        """Where these terms' columns lie, or None if one is coded otherwise than in the largest model."""
        found: list[Index] = [np.arange(int(self.intercept))]
        for term in terms:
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
    """X'WX and X'Wz over a bank's columns, where W and the working response z are those of one fit."""

    bank: Bank
    family: Family
    weights: Array
    """Prior weights times frequencies."""
    eta: Array
    """Without the offset."""
    mu: Array
    mu_slope: Array
    gram: Array
    response: Array

    def start(self, design: Design, terms: list[Parametric]) -> Start | None:
        """The engine's coefficients after the step."""
        if (step := self._step(terms)) is None:
            return None
        (columns, moved), size = step, len(design.whitening.centre)
        coef = np.empty(design.size)
        coef[design.order] = moved
        coef[:1] -= moved @ self.bank.centre[columns]
        if size:
            coef[:size] = solve_triangular(design.whitening.matrix, coef[:size], check_finite=False)
        return Start(coef, self.family)

    @np.errstate(all="ignore")
    def least_deviance(self, terms: list[Parametric]) -> tuple[float, int] | None:
        """A lower bound on the deviance of the model with these terms, and its rank.

        The step's linearised means m solve that model's score equations X'w(y − m) = 0. Under a canonical
        link, any such m is feasible for the dual of the fit, so by weak duality (Boyd and Vandenberghe 2004,
        section 5.2) no coefficients give a deviance below D(y, m) + 2·Σ w·(θ(m) − θ(offset))·(y − m).
        """
        family, rows = self.family, self.bank.rows
        if not family.canonical or len(family.free) or (step := self._step(terms)) is None:
            return None
        coef = np.zeros(len(self.gram))
        coef[step[0]] = step[1]
        eta = family.link.link(self.mu + self.mu_slope * (coef @ self.bank.matrix - self.eta))
        found = family.working(np.asarray(rows.y), eta)
        linear = eta if rows.offset is None else eta - rows.offset
        bound = float(self.weights @ (found.deviance + 2 * linear * found.score))
        return (bound, len(step[0])) if np.isfinite(bound) else None

    def _step(self, terms: list[Parametric]) -> tuple[Index, Array] | None:
        columns = self.bank.columns(terms)
        if columns is None or not len(columns):
            return None
        gram = self.gram.take(columns, 0).take(columns, 1)
        root, failed = lapack.dpotrf(gram)
        if failed or not (root.diagonal() ** 2 > LEAST_PIVOT * gram.diagonal()).all():
            return None
        return columns, lapack.dpotrs(root, self.response[columns])[0]


@np.errstate(all="ignore")
def neighbourhood(bank: Bank, fit: Fit) -> Neighbourhood | None:
    rows, family = bank.rows, fit.family
    eta = fit.eta(rows)
    found = family.working(np.asarray(rows.y), eta)
    if not found.expected.min() > LEAST_WEIGHT * found.expected.max():
        return None
    mu_slope = family.link.derivatives(eta, found.mu, 1)[0]
    weights = prior_weights(rows) * (1.0 if rows.frequencies is None else rows.frequencies)
    eta = eta if rows.offset is None else eta - rows.offset
    gram = (bank.matrix * (weights * found.expected)) @ bank.matrix.T
    response = bank.matrix @ (weights * (found.expected * eta + found.score))
    return Neighbourhood(bank, family, weights, eta, found.mu, mu_slope, gram, response)
