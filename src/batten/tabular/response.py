"""The response as the search sees it: a deviance, scores and weights, for one linear predictor or several."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from batten.arrays import Array, Index
from batten.families import Classes, Distribution, Family, Gaussian

OVERDISPERSED = 1.5
"""Counts that vary this many times more than their family allows are smoothed as their real noise asks."""


class Working(NamedTuple):
    """`score` is rows × predictors, and `weights` rows × predictors × predictors."""

    deviance: float
    score: Array
    weights: Array

    @property
    def diagonal(self) -> Array:
        return self.weights.diagonal(axis1=1, axis2=2)


@dataclass(frozen=True)
class Response:
    """With no `family`, y has a row of indicators of the classes, and the model is multinomial."""

    y: Array
    family: Family | None
    weights: Array
    frequencies: Array
    offset: Array
    exact: bool
    """False if least squares stands in for the family, so that the smoothness does not carry over."""

    @classmethod
    def of(
        cls,
        family: Family,
        y: Array,
        weights: Array | None = None,
        frequencies: Array | None = None,
        offset: Array | None = None,
    ) -> "Response":
        ones = np.ones(len(y))
        weights, frequencies = (ones if each is None else each for each in (weights, frequencies))
        offset = 0 * ones if offset is None else offset
        if isinstance(family, Classes):
            indicators = y[:, None] == np.unique(y[weights * frequencies > 0])
            return cls(indicators.astype(np.float64), None, weights, frequencies, offset, True)
        if isinstance(family, Distribution) or family.calibrated:
            return cls(y, Gaussian(), weights, frequencies, 0 * ones, False)
        return cls(y, family, weights, frequencies, offset, True)

    @property
    def predictors(self) -> int:
        return self.y.shape[1] - 1 if self.family is None else 1

    def take(self, rows: Index) -> "Response":
        by_row = {name: getattr(self, name)[rows] for name in ("y", "weights", "frequencies", "offset")}
        return replace(self, **by_row)

    def shifted(self, eta: Array) -> "Response":
        """With one linear predictor's values added to the offset."""
        return replace(self, offset=self.offset + eta[:, 0])

    def constant(self) -> Array:
        """Intercepts that about fit the mean."""
        mass = self.weights * self.frequencies
        if self.family is None:
            sizes = np.log(mass @ self.y + 1e-3 * mass.sum() / self.frequencies.sum())
            level = sizes[1:] - sizes[0]
        else:
            mean = np.average(self.y, weights=mass, keepdims=True)
            level = self.family.link.link(self.family.start(mean, mass.sum(keepdims=True)))
        return level - np.average(self.offset, weights=mass)

    @np.errstate(all="ignore")
    def working(self, eta: Array) -> Working:
        """At these linear predictors, less the offset."""
        mass, eta = self.weights * self.frequencies, eta + self.offset[:, None]
        if self.family is None:
            logs = log_softmax(np.column_stack([np.zeros(len(eta)), eta]), axis=1)
            deviance, p = -2 * (logs * self.y).sum(axis=1), np.exp(logs[:, 1:])
            score, weights = self.y[:, 1:] - p, p[:, :, None] * (np.eye(self.predictors) - p[:, None, :])
        else:
            rows = self.family.working(self.y, eta[:, 0])
            deviance, score = rows.deviance, rows.score[:, None]
            weights = np.reshape(rows.expected, (-1, 1, 1))
        return Working(float(mass @ deviance), mass[:, None] * score, mass[:, None, None] * weights)

    def scale(self, working: Working, edf: float) -> float:
        """Pearson's estimate, unless the family fixes it."""
        if self.family is None or self.family.binomial:
            return 1.0
        pearson, rows = float((working.score**2 / working.diagonal).sum()), float(self.frequencies.sum())
        if not self.family.known_scale:
            return pearson / max(rows - edf, 0.01 * rows)
        # Frequencies below 1 are exposures here, and each such row is still one count.
        dispersion = pearson / max(max(rows, len(self.y)) - edf, 1.0)
        return dispersion if dispersion > OVERDISPERSED else 1.0
