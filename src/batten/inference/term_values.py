"""Each term's part of the linear predictor at new rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.design.design import INTERCEPT
from batten.engine.symmetric import Symmetric
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay
from batten.inference.coefficients import covariance_block
from batten.inference.uncertainty import covariance

MOST_ROOT_COLUMNS = 50
"""A wider term is a factor or a smooth, whose rows are cheaper to take as they are."""


@dataclass(frozen=True)
class TermValues:
    """Turns a chunk of new rows into an array for each term. The terms and `constant` add up to eta."""

    replay: Replay
    coef: Array
    centres: dict[str, float]
    constant: float
    means: Array
    """What is subtracted from each column."""

    @classmethod
    def of(cls, fit: Fit) -> Self:
        """As in R, terms have a mean of zero over the training rows if there is an intercept.

        As in mgcv, a GAM's are left as they are.
        """
        design = fit.design
        ones = [span.columns[0] for span in design.spans.values() if span.label == span.prefix + INTERCEPT]
        ones += [0] * design.relative
        coef, centred = design.unwhitened(fit.solution.coef), bool(ones) and fit.request.kind != "gam"
        means = fit.means if centred else np.zeros(design.size)
        spans = [span for span in design.spans.values() if span.term is not None]
        centres = {span.label: float(means[span.columns] @ coef[span.columns]) for span in spans}
        constant = float(coef[ones].sum()) + sum(centres.values())
        return cls(Replay(design, whitened=False), coef, centres, constant, means)

    def __call__(self, columns: Columns) -> dict[str, Array]:
        rows, values = self.replay(columns), {}
        for label, centre in self.centres.items():
            own, places = np.zeros(len(self.coef)), self.replay.design.spans[label].columns
            own[places] = self.coef[places]
            values[label] = rows.eta(own) - centre
        return values


@dataclass(frozen=True)
class TermErrors:
    """Turns a chunk of new rows into each term's values, and then their standard errors as `se(term)`."""

    terms: TermValues
    roots: dict[str, Array]
    """For each narrow term, a square root of its coefficients' covariance."""
    covariance: Symmetric

    @classmethod
    def of(cls, fit: Fit) -> Self:
        terms, middle, roots = TermValues.of(fit), covariance(fit), {}
        for label in terms.centres:
            if len(columns := fit.design.spans[label].columns) <= MOST_ROOT_COLUMNS:
                block = np.nan_to_num(covariance_block(fit, middle, columns))
                size = np.sqrt(np.where(block.diagonal() > 0, block.diagonal(), 1.0))
                heights, directions = np.linalg.eigh(block / np.outer(size, size))
                roots[label] = size[:, None] * directions * np.sqrt(np.maximum(heights, 0.0))
        return cls(terms, roots, middle)

    @property
    def outputs(self) -> list[str]:
        return [*self.terms.centres, *(f"se({label})" for label in self.terms.centres)]

    def __call__(self, columns: Columns) -> dict[str, Array]:
        values = self.terms(columns)
        for label in self.terms.centres:
            se = np.sqrt(np.maximum(self._variance(label, columns), 0.0))
            values[f"se({label})"] = np.where(np.isnan(values[label]), np.nan, se)
        return values

    def _variance(self, label: str, columns: Columns) -> Array:
        design = self.terms.replay.design
        places, others = design.spans[label].columns, design.all_but([label])
        matrix = Replay(design, without=others, whitened=label not in self.roots)(columns).matrix
        if label in self.roots:
            # Centring comes before squaring, so that a column far from zero loses no digits.
            root = np.zeros((design.size, len(places)))
            root[places] = self.roots[label]
            centred = matrix.matmul(root) - self.terms.means @ root
            return np.einsum("ij,ij->i", centred, centred)
        mean = np.zeros(design.size)
        mean[places] = self.terms.means[places]
        mean = design.whitened_row(mean)
        cross = self.covariance.dot(mean)
        return matrix.quadratic(self.covariance) - 2 * matrix.matvec(cross) + mean @ cross
