"""What the engine is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import Source
from batten.engine.hessian import PINNED, Gram
from batten.engine.matrix import Matrix
from batten.engine.symmetric import Symmetric
from batten.families import Family

if TYPE_CHECKING:
    from batten.engine.sums import Quadratic

Method: TypeAlias = Literal["REML", "ML", "GCV", "LOOCV"]


@dataclass(frozen=True, slots=True)
class Batch:
    """One chunk of rows. Weights and frequencies are positive; None stands for ones, or for no offset."""

    matrix: Matrix
    y: Array
    weights: Array | None = None
    frequencies: Array | None = None
    offset: Array | None = None

    def eta(self, coef: Array) -> Array:
        eta = self.matrix.matvec(coef)
        if self.offset is not None:
            eta += self.offset
        return eta

    def prior(self) -> Array:
        """The prior weights as an array."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def weigh(self, values: Array) -> Array:
        """Values by row (the last axis) times their prior weights and frequencies."""
        if self.weights is not None:
            values = values * self.weights
        return values if self.frequencies is None else values * self.frequencies


@dataclass(frozen=True)
class Problem:
    """Minimise deviance + coef'·S·coef, where S = diag(fixed_penalty + Σ exp(log_spⱼ)·penalties[j]).

    Terms are parameterised so that every penalty is diagonal. That makes log|S| a plain sum, exact
    however unequal the smoothing parameters of overlapping penalties are.
    """

    batches: Source[Batch]
    family: Family
    rows: float
    """The number of rows, counting frequencies."""
    penalties: Array
    """One row for each smoothing parameter that is to be chosen."""
    fixed_penalty: Array
    order: Index
    """The columns outside the group block, those to be kept first if some are aliased."""
    method: Method = "ML"
    gamma: float = 1.0
    constraints: Array | None = None
    """A matrix over the columns outside the group block, for constraints·coef ≥ 0."""
    firth: bool = False
    careful: bool = True
    """Whether accuracy at each step is worth more passes: if they cost little, or the weights move much."""
    trace: Callable[[str], None] | None = None
    scored: bool = False
    """Whether ML's criterion and scale are wanted with no penalty too, to compare with penalised fits."""
    rest: "Quadratic | None" = None
    """Stands in for further rows that are not among the batches, in a problem that is only a guess."""

    def penalty(self, log_sp: Array) -> Array:
        """The diagonal of S."""
        return self.fixed_penalty + np.exp(log_sp).dot(self.penalties) if len(log_sp) else self.fixed_penalty

    @property
    def penalised(self) -> bool:
        """Whether there is any penalty, other than those that pin columns."""
        return bool(len(self.penalties) or self.fixed_penalty[self.fixed_penalty < PINNED].any())

    @property
    def has_criterion(self) -> bool:
        """Whether there is a criterion to minimise or to report. A plain GLM has none."""
        return self.method != "ML" or self.scored or self.penalised or bool(len(self.family.free))

    @property
    def drifts(self) -> bool:
        """Whether the criterion depends on the weights at all."""
        return self.method != "ML" or self.penalised

    @property
    def estimates_scale(self) -> bool:
        """Whether the log scale is an argument of the criterion."""
        return self.method in ("REML", "ML") and not self.family.known_scale

    @property
    def unpenalised(self) -> Mask:
        """The columns that are neither penalised nor pinned."""
        return self.penalty(np.zeros(len(self.penalties))) == 0

    def quiet(self) -> "Problem":
        """The same problem with no trace, for inner iterations."""
        return replace(self, trace=None) if self.trace else self

    @property
    def tolerance(self) -> float:
        """The squared length, in standard errors, of a step small enough to be the last.

        That step is still taken, and leaves an error of a higher order. Only X'WX lags behind by it,
        and the more rows there are, the less a standard error changes the weights.
        """
        return min(max(1e-16 * self.rows**2, 1e-10), 1e-4)


@dataclass(frozen=True)
class Optimum:
    """The record of a search over log_sp, then the family's parameters, then perhaps the log scale."""

    score: float
    """The criterion, as mgcv reports it."""
    gradient: Array
    hessian: Array
    """Like the gradient, that of the criterion on the scale of a negative log-likelihood."""
    at_bound: Mask
    coef_slopes: Array
    """∂coef/∂log_sp, one column for each smoothing parameter."""
    scale: float | None = None
    """The scale, where the criterion estimates it."""


@dataclass(frozen=True)
class Solution:
    coef: Array
    family: Family
    log_sp: Array
    penalty: Array
    """The diagonal of S, with `PINNED` at the aliased columns."""
    aliased: Mask
    information: Gram
    """X'WX, with the expected weights."""
    inverse: Symmetric
    """(X'WX + S)⁻¹, within the subspace that the active constraints leave free."""
    edf: Array
    """By column: the diagonal of inverse·information."""
    deviance: float
    converged: bool
    iterations: int
    last_step: Array
    """It stays long only for coefficients that are on their way to infinity."""
    optimum: Optimum | None = None
