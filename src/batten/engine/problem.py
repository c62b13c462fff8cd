"""What the fitter is asked, where it stands, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.engine.accuracy import Accuracy
from batten.engine.constraints import Constraints
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import Expansion, Likelihood, Wanted
from batten.engine.penalty import Penalties, Penalty
from batten.engine.symmetric import Symmetric
from batten.families import Family

if TYPE_CHECKING:
    from batten.engine.criteria.base import Criterion


@dataclass(frozen=True)
class Problem:
    """Minimise deviance + coef'·S·coef, with the smoothing parameters in S chosen by the criterion."""

    likelihood: Likelihood
    penalties: Penalties
    criterion: "Criterion | None"
    """None if there is nothing to choose and no score to report, as in a plain GLM."""
    order: Index
    """The columns outside the group block, those to be kept first if some are aliased."""
    accuracy: Accuracy
    shapes: Constraints | None = None
    held: Mask | None = None
    """Unpenalised coefficients that no step moves. Held at zero, their columns are out of the model."""
    trace: Callable[[str], None] | None = None
    watched: Mask | None = None
    """If one of these columns is weak, `begin` raises `WeakColumnError`, as the caller can hold it better."""

    @property
    def estimates_scale(self) -> bool:
        """Whether the log scale is an argument of the criterion."""
        return self.criterion is not None and self.criterion.is_likelihood and not self.likelihood.known_scale

    @cached_property
    def unpenalised(self) -> Mask:
        """The columns that are neither penalised nor held."""
        return self.penalties.unpenalised if self.held is None else self.penalties.unpenalised & ~self.held

    @cached_property
    def nullity(self) -> int:
        """Mₚ, the dimensions of the model that no penalty touches."""
        return int(np.count_nonzero(self.unpenalised)) + self.penalties.nullity

    def wanted(self, scale: float = 1.0) -> Wanted:
        """The sums that the criterion needs, if there is one."""
        return Wanted() if self.criterion is None else self.criterion.wanted(scale)

    def holding(self, columns: Mask) -> "Problem":
        """The problem with these coefficients held too."""
        return replace(self, held=columns if self.held is None else self.held | columns)

    def without(self, columns: Mask) -> "Problem":
        """The problem with these unpenalised columns out of the model."""
        if not columns.any():
            return self
        problem = self.holding(columns)
        assert problem.held is not None
        return replace(problem, likelihood=self.likelihood.without(problem.held))

    def quiet(self) -> "Problem":
        """The same problem with no trace, for inner iterations."""
        return replace(self, trace=None) if self.trace else self


class Iterate(NamedTuple):
    """Coefficients, the likelihood at its current parameters, and its expansion there."""

    coef: Array
    likelihood: Likelihood
    expansion: Expansion
    edges: Constraints | None = None
    """The rows that some step has tried to carry out of the valid means."""

    @staticmethod
    def at(
        coef: Array, likelihood: Likelihood, wanted: Wanted, edges: Constraints | None = None
    ) -> "Iterate":
        """The iterate at these coefficients, for one pass."""
        return Iterate(coef, likelihood, likelihood.expand(coef, wanted), edges)

    def objective(self, penalty: Penalty) -> float:
        """The penalised deviance."""
        return self.expansion.deviance + float(penalty.dot(self.coef).dot(self.coef))

    def rounding(self) -> float:
        """The deviance below which residuals are lost in the rounding of the fitted values."""
        return 1e-16 * abs(float(self.coef.dot(self.expansion.observed.dot(self.coef))))

    def rough_scale(self) -> float:
        """About the scale parameter, which turns a fall in the deviance into squared standard errors."""
        if self.likelihood.known_scale and not self.likelihood.quadratic:
            return 1.0
        return (self.expansion.deviance + self.rounding()) / self.likelihood.rows + 1e-300

    def unchecked_step(self, accuracy: Accuracy) -> float:
        return accuracy.unchecked_step(self.expansion.least_weight / self.rough_scale())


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
    estimated: tuple[Penalty, Symmetric] | None = None
    """S and V, if a likelihood's `hessian` has only an estimate of its term in tr(V·λⱼSⱼ·V·λₖSₖ)."""

    @cached_property
    def exact_hessian(self) -> Array:
        """`hessian` with no estimate in it, which may take a further factor for each smoothing parameter."""
        if self.estimated is None:
            return self.hessian
        penalty, inverse = self.estimated
        rough, exact = (penalty.pair_traces(each, each) for each in (inverse, inverse.exactly()))
        return self.hessian + np.pad(rough - exact, (0, len(self.hessian) - len(exact))) / 2


@dataclass(frozen=True)
class Solution:
    coef: Array
    family: Family
    log_sp: Array
    penalty: Penalty
    aliased: Mask
    information: Gram
    """X'WX, with the expected weights."""
    inverse: Symmetric
    """(X'WX + S)⁻¹, within the subspace that active shapes leave free. Aliased columns have zeros."""
    edf: Array
    """By column: the diagonal of inverse·information."""
    deviance: float
    converged: bool
    iterations: int
    last_step: Array
    """It stays long only for coefficients that are on their way to infinity."""
    optimum: Optimum | None = None
    on_edge: bool = False
    """Whether some fitted means are at the edge of those that the link allows."""
    free: Array = field(default_factory=lambda: np.zeros(0))
    """The likelihood's free parameters. A model file keeps them under their own names."""
