"""Firth's (1993) bias reduction: a likelihood penalised by Jeffreys' prior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from batten.arrays import Array, Mask
from batten.engine.factor import HessianFactor, damped_factor, factorise
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import Descend, Expansion, Middle, Wanted
from batten.engine.likelihoods.mean import Batch, MeanLikelihood
from batten.engine.penalty import Penalty
from batten.engine.symmetric import Symmetric

REMOTE = 3.0
"""A row is remote if its linear predictor has a standard error above this."""
SAME_MODE = 0.05
"""A plain maximum within this many standard errors in every coefficient lies under the mode that is known."""
MOST_REMOTE_ROWS = 12
RETURNS = (-2.0, 2.0)
"""The linear predictors, about the mean of all rows', at which a remote row is tried."""


@dataclass(frozen=True)
class Firth(MeanLikelihood):
    """The deviance less log|X'WX|. Its score is the plain one plus the weight gradient for M = (X'WX)⁻¹/2."""

    aliased: Mask | None = None

    exact_hessian = False

    @property
    def canonical(self) -> bool:
        return True

    @property
    def plain(self) -> MeanLikelihood:
        return MeanLikelihood(self.batches, self.family, self.rows)

    def without(self, aliased: Mask) -> Self:
        return replace(self, aliased=aliased)

    def expand(self, coef: Array, wanted: Wanted) -> Expansion:
        plain = super().expand(coef, Wanted(expected=True))
        try:
            factor = factorise(plain.information, Penalty.ridge(np.zeros(len(coef))), self.aliased)
        except np.linalg.LinAlgError:
            return plain._replace(deviance=np.inf)
        slope = self.weight_gradient(coef, Middle(factor.inverse().scaled(0.5), expected=True)).coef
        return Expansion(
            plain.deviance - factor.logdet, plain.score + slope, plain.information, plain.least_weight
        )

    def deviance(self, coef: Array) -> float:
        return self.expand(coef, Wanted()).deviance

    def reported_deviance(self, coef: Array, deviance: float) -> float:
        return super().deviance(coef)

    def other_starts(self, mode: Array, inverse: Symmetric, descend: Descend) -> Iterator[Array]:
        """The prior rewards a fit in which a row far from the others keeps its weight.

        So there can be a mode for each such row, beside the one near the plain likelihood's maximum, in
        which they all have lost theirs. The starts are that maximum, and the nearest point at which each row
        has weight.
        """
        plain = descend(self.plain, mode)
        # Under separation the maximum is infinitely far, and the way there is what counts.
        apart = not ((plain - mode) ** 2 <= SAME_MODE**2 * inverse.diagonal()).all()
        on_the_way = [mode + (plain - mode) / 2**halvings for halvings in range(7 if apart else 0)]
        heights = np.nan_to_num([self.deviance(each) for each in on_the_way], nan=np.inf, posinf=np.inf)
        for j in range(len(heights)):
            if np.isfinite(heights[j]) and heights[j] <= heights[max(j - 1, 0) : j + 2].min():
                yield (found := descend(self, on_the_way[j]))
                yield from self._with_remote_rows(found)
        yield from self._with_remote_rows(mode)

    def _with_remote_rows(self, coef: Array) -> Iterator[Array]:
        factor = self._factor(MeanLikelihood.expand(self, coef, Wanted(expected=True)).information)
        remote, total = self.batches.sum(partial(_remote_rows, coef, factor.inverse()))
        for _, eta, row in remote.rows:
            direction = factor.solve(row)
            for target in RETURNS:
                yield coef + direction * ((total[0] / total[1] + target - eta) / row.dot(direction))

    def _factor(self, gram: Gram) -> HessianFactor:
        zero = Penalty.ridge(np.zeros(len(gram.diagonal())))
        return damped_factor(gram, zero, self.aliased)


@dataclass(frozen=True)
class _Remote:
    """The variance, linear predictor and columns of some rows. A sum over chunks keeps the remotest."""

    rows: list[tuple[float, float, Array]]

    def __add__(self, other: "_Remote") -> "_Remote":
        return _Remote(sorted(self.rows + other.rows, key=lambda row: -row[0])[:MOST_REMOTE_ROWS])


def _remote_rows(coef: Array, inverse: Symmetric, batch: Batch) -> tuple[_Remote, Array]:
    """The remote rows; and over the others, the sum of the linear predictor and their number."""
    eta, variance = batch.eta(coef), batch.matrix.quadratic(inverse)
    far = variance > REMOTE**2
    rows = np.flatnonzero(far)[np.unique(variance[far], return_index=True)[1][-MOST_REMOTE_ROWS:]]
    found = zip(variance[rows].tolist(), eta[rows].tolist(), batch.matrix.take(rows).dense(), strict=True)
    return _Remote(list(found)), np.array([eta[~far].sum(), np.count_nonzero(~far) + 1e-300])
