"""Satterthwaite's degrees of freedom for the fixed effects of a Gaussian mixed model.

An estimated variance v is taken to be a multiple of chi-squared on 2v²/var(v) degrees of freedom. var(v) is
from the delta method and the criterion's Hessian (Kuznetsova, Brockhoff and Christensen 2017, section 2).
The smoothing parameters of curves count as known, as they do in every other interval.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from batten.arrays import Array, Index, Mask, unit_columns
from batten.design.random_terms import bars
from batten.engine.matrix import Matrix
from batten.fitting.fit import Fit, stored
from batten.inference.uncertainty import parameter_covariance

MOST_VALUES = 2e7
"""Past this many parameters times the square of the fixed columns, the fewest groups give the df."""
BATCH = 4096


class Satterthwaite(NamedTuple):
    """The covariance of the fixed effects, and how it varies with the estimated variances."""

    columns: Index
    """The engine's columns that have no random term."""
    covariance: Array
    changes: Array
    """Its change for one standard error of each of some independent combinations of the parameters."""
    least: float
    """No estimate has fewer degrees of freedom than this. Without `changes`, every one has this many."""

    @np.errstate(all="ignore")
    def df(self, rows: Array) -> Array:
        """For each row of multiples of the `columns`."""
        if not len(self.changes):
            return np.full(len(rows), self.least)
        own = np.einsum("ij,ij->i", rows @ self.covariance, rows)
        spread = sum((np.einsum("ij,ij->i", rows @ each, rows) / own) ** 2 for each in self.changes)
        return np.where(own > 0, np.maximum(2 / spread, self.least), np.inf)

    def row_df(self, matrix: Matrix) -> Array:
        """For each row of a model matrix. It is infinite for one that has a group's own effect in it."""
        # No values of a row cancel against these.
        marks, df = np.random.default_rng(0).uniform(1, 2, matrix.size), np.full(matrix.rows, np.inf)
        marks[self.columns] = 0.0
        population = np.flatnonzero(matrix.matvec(marks) == 0)
        if not len(self.changes) or not len(population):
            df[population] = self.least
            return df
        units = unit_columns(matrix.size, self.columns)
        for rows in np.array_split(population, -(-len(population) // BATCH)):
            df[rows] = self.df(matrix.take(rows).matmul(units))
        return df

    def joint_df(self, rows: Array) -> float:
        """The denominator's df for an F test of all these rows (Fai and Cornelius 1996)."""
        if not len(self.changes) or not len(rows):
            return self.least
        # Unlike that of the rows as they come, this decomposition does not depend on their units.
        block = rows @ self.covariance @ rows.T
        sizes = np.sqrt(block.diagonal())
        values, vectors = np.linalg.eigh(block / np.outer(sizes, sizes))
        df = self.df((vectors / sizes[:, None]).T[values > 1e-12] @ rows)
        if df.min() <= 2:
            return float(df.min())
        return float(2 + 1 / np.mean(1 / (df - 2)))


def applies(fit: Fit) -> bool:
    """Whether the model is Gaussian, has lme4's terms, and has their variances from a likelihood."""
    optimum = fit.solution.optimum
    return fit.family.linear and optimum is not None and optimum.scale is not None and bool(bars(fit.design))


def satterthwaite(fit: Fit) -> Satterthwaite | None:
    return of_mixed_model(fit) if applies(fit) else None


@stored("satterthwaite")
def of_mixed_model(fit: Fit) -> Satterthwaite:
    solution, design, penalties = fit.solution, fit.design, fit.penalties
    assert solution.optimum is not None
    columns = fixed_columns(fit)
    random = {
        penalty.label
        for span in design.spans.values()
        if span.part and span.part.is_random
        for penalty in span.part.penalties
    }
    varying: Mask = np.array([penalties.labels[j] in random for j in penalties.chosen], bool)
    if (varying.sum() + 1) * len(columns) ** 2 > MOST_VALUES:
        fewest = min(own.groups.size for _, own in bars(design))
        return Satterthwaite(columns, np.zeros((0, 0)), np.zeros((0, 0, 0)), fewest - 1.0)
    tall = solution.inverse.dot(unit_columns(design.size, columns))
    # The covariance is φV. Its derivatives are −φV·∂S·V, and itself by log φ.
    slopes = tall[None, columns]
    if varying.any():
        slopes = np.concatenate([-penalties.at(solution.log_sp).congruences(tall)[varying], slopes])
    used = [*np.flatnonzero(varying), -1]
    values, vectors = np.linalg.eigh(parameter_covariance(solution.optimum)[np.ix_(used, used)])
    changes = np.tensordot((vectors * np.sqrt(np.maximum(values, 0.0))).T, slopes, 1)
    return Satterthwaite(columns, fit.scale * tall[columns], fit.scale * changes, 1.0)


def fixed_columns(fit: Fit) -> Index:
    spans = [span for span in fit.design.spans.values() if not (span.part and span.part.is_random)]
    return np.sort(np.concatenate([np.arange(0), *(span.columns for span in spans)]))


def coefficient_df(fit: Fit, columns: Index) -> Array:
    """For the reported coefficients in these places, of a model to which it `applies`."""
    found, df = of_mixed_model(fit), np.full(len(columns), np.inf)
    fixed = np.isin(columns, found.columns)
    df[fixed] = found.df(_reported(fit, found, columns[fixed])) if len(found.changes) else found.least
    return np.where(fit.solution.aliased[columns], np.nan, df)


def term_df(fit: Fit, columns: Index) -> float:
    """For the test that the reported coefficients in these places are all zero."""
    found = of_mixed_model(fit)
    return found.joint_df(_reported(fit, found, columns)) if len(found.changes) else found.least


def _reported(fit: Fit, found: Satterthwaite, columns: Index) -> Array:
    """Those coefficients as multiples of the engine's."""
    return fit.design.unwhitened(unit_columns(fit.design.size, found.columns))[columns]


def quantiles(level: float, df: Array) -> Array:
    """The half-widths, in standard errors, of central intervals of Student's t."""
    return -stdtrit(np.minimum(df, 1e12), (1 - level) / 2)
