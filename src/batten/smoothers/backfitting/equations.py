"""The backfitting equations of one weighted additive model, on the sums X'WX and X'W(z − eta).

At the limit of backfitting the residuals are orthogonal to the linear columns, and each term's nonlinear
part g is the smooth of its partial residuals: g = K·(score + G·g), where K is the smoother's action and
G the term's own Gram matrix (Buja, Hastie and Tibshirani 1989). Together these are one linear system.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, Index, Mask
from batten.smoothers.backfitting.term import Action


class ScoringSums(NamedTuple):
    """The deviance at some coefficients, with the sums of Fisher's scoring."""

    deviance: float
    score: Array
    gram: Array
    constant: Array
    """X'w."""
    weight: float

    def nonlinear_gram(self, linear: Index, curves: Index) -> Array:
        """Φ'WΦ for the columns `curves`, less their weighted regression on a constant and on `linear`."""
        columns = np.concatenate([linear, curves])
        sums = self.constant[columns]
        centred = self.gram[np.ix_(columns, columns)] - np.outer(sums, sums / self.weight)
        return _eliminated(centred, np.arange(len(linear)), np.arange(len(linear), len(columns)))


class Smoothing(NamedTuple):
    """One term's nonlinear columns, their Gram matrix, and the smoother's action on them."""

    columns: Index
    gram: Array
    action: Action


@dataclass(frozen=True)
class Equations:
    """K·score = Q·coef, where K = I and Q = 0 for the linear columns, and Q = I − K·G for a term's others."""

    expansion: ScoringSums
    smoothings: list[Smoothing]
    aliased: Mask

    def step(self, coef: Array) -> Array:
        """The change that solves the equations, from the coefficients at which the sums were made."""
        smoothers, held = self._matrices
        return self._solve((smoothers @ self.expansion.score - held @ coef)[:, None])[:, 0]

    def covariance(self) -> Array:
        """M·(X'WX + S)·M' over the scale, where coef = M·X'Wz and S is the splines' penalty.

        For splines alone that is the Bayesian (X'WX + S)⁻¹, and for local regression the sampling variance.
        """
        middle = self.expansion.gram.copy()
        for columns, _, action in self.smoothings:
            middle[columns, columns] += action.penalty
        estimator = self._solve(self._matrices[0])
        product = estimator @ middle @ estimator.T
        return (product + product.T) / 2

    def edf(self) -> Array:
        """By column. A term's share is the trace of its own smoother, as if it were the only one."""
        edf = 1 - self._matrices[1].diagonal()
        for columns, _, _ in self.smoothings:
            # Further digits are the error of the search for df, and would leave a saturated fit a scale.
            total = edf[columns].sum()
            edf[columns] *= round(total, 5) / total if total else 0.0
        return edf

    def rises(self, coef: Array, score: Array) -> Array:
        """For each term, the rise in the weighted residual sum of squares without its nonlinear part.

        The linear columns are fitted again, and the other curves are not (Hastie 1992, section 7.4.5).
        """
        linear = ~self.aliased
        for each in self.smoothings:
            linear[each.columns] = False
        rises = []
        for columns, _, _ in self.smoothings:
            gram, own = _eliminated(self.expansion.gram, np.flatnonzero(linear), columns), coef[columns]
            rises.append(own @ (2 * score[columns] + gram @ own))
        return np.maximum(rises, 0.0)

    @cached_property
    def _matrices(self) -> tuple[Array, Array]:
        """K and Q. An aliased column has the equation coef = 0."""
        smoothers, held = np.diag(~self.aliased).astype(float), np.diag(self.aliased).astype(float)
        for columns, gram, action in self.smoothings:
            own = np.ix_(columns, columns)
            smoothers[own], held[own] = action.matrix, np.eye(len(columns)) - action.matrix @ gram
        return smoothers, held

    def _solve(self, right: Array) -> Array:
        """(K·X'WX + Q)⁻¹·right. The rows and columns are in unlike units, so LAPACK equilibrates them."""
        smoothers, held = self._matrices
        system = smoothers @ self.expansion.gram + held
        rows, columns, *_, failed = lapack.dgeequ(system)
        if failed:
            raise np.linalg.LinAlgError("The backfitting equations are singular.")
        solved = columns[:, None] * np.linalg.solve(system * columns * rows[:, None], right * rows[:, None])
        return np.where(self.aliased[:, None], 0.0, solved)


def _eliminated(gram: Array, known: Index, wanted: Index) -> Array:
    """The Gram matrix of the `wanted` columns after regression on the `known`, which may be dependent."""
    lengths = np.sqrt(np.abs(gram.diagonal()[known])) + 1e-150
    coupling = gram[np.ix_(known, wanted)] / lengths[:, None]
    own = gram[np.ix_(known, known)] / lengths / lengths[:, None]
    return gram[np.ix_(wanted, wanted)] - coupling.T @ np.linalg.lstsq(own, coupling, 1e-12)[0]
