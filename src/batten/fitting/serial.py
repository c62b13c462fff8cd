"""What a fit with AR(1) residuals keeps of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.design.design import Design
from batten.design.frame import Rows
from batten.engine.likelihoods.autoregressive import Chain, Decay
from batten.families import Family
from batten.learning.timeline import Timeline


class Ends(NamedTuple):
    """The last row of each series, from which a forecast starts."""

    labels: tuple[str, ...] | None
    """None if there is no group, and so one series."""
    times: Array
    residuals: Array
    """Pearson's."""
    weights: Array
    """The prior weights."""
    scales: Array
    """The roots of the working weights."""
    variables: Columns
    """The model's variables. The error in the fit there is part of the residual."""


@dataclass(frozen=True)
class Serial:
    timeline: Timeline
    decay: Decay
    log_determinant: float
    """That of the residuals' covariance matrix at a scale of 1. NaN unless the model is linear."""
    ends: Ends

    @np.errstate(all="ignore")
    def log_likelihood(self, deviance: float, rows: float) -> float:
        """At the best scale, given the sum of the squared innovations."""
        return float(-0.5 * (rows * (np.log(2 * np.pi * deviance / rows) + 1) + self.log_determinant))


@np.errstate(all="ignore")
def chain_of(
    design: Design, family: Family, coef: Array, timeline: Timeline, merge: bool, run: Rows
) -> Chain:
    """The working linear model of a run at these coefficients. If the family is linear, it is the model."""
    matrix = design.compact(design.matrix(run.variables), merge)
    eta = matrix.matvec(coef) if run.offset is None else matrix.matvec(coef) + run.offset
    if family.linear:
        scales = run.prior() if run.weights is None else np.sqrt(run.weights)
        residuals = scales * (np.asarray(run.y) - eta)
    else:
        working, prior = family.working(np.asarray(run.y), eta), run.prior()
        scales = np.sqrt(np.maximum(prior * working.expected, 1e-200))
        residuals = np.where(np.isfinite(working.deviance), prior * working.score / scales, np.nan)
    return Chain(matrix, scales, residuals, timeline.gaps(run), run.counts())
