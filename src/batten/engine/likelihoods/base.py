"""What the fitter asks of a likelihood. Each method is one pass over the rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from batten.arrays import Array, Mask
from batten.data import Source
from batten.engine.constraints import Constraints
from batten.engine.gram import Gram
from batten.engine.symmetric import Symmetric
from batten.errors import BattenError
from batten.families import Family
from batten.families.working import Saturated


class Wanted(NamedTuple):
    """Which of an expansion's optional sums a pass is to make."""

    expected: bool = False
    """Asks for `expected`."""
    scale: float | None = None
    """Asks for `parameters`, and for `saturated` at this scale."""
    middle: "Middle | None" = None
    """Asks for `weight_gradient`."""


class Middle(NamedTuple):
    """M, the derivative of a criterion by X'WX."""

    matrix: Symmetric
    expected: bool = False
    """Whether that W holds the expected weights, and not the observed ones."""


class WeightGradient(NamedTuple):
    """The slope of tr(M·X'WX) with M held: how a criterion changes because the weights follow the fit."""

    coef: Array
    """By the coefficients. With one linear predictor it is X'(∂w/∂eta ⊙ diag(X·M·X'))."""
    parameters: Array
    """By the likelihood's free parameters."""


class ParameterSums(NamedTuple):
    """Derivatives of the deviance and the score by the likelihood's free parameters."""

    deviance: Array
    deviance2: Array
    score: Array


class LeftOut(NamedTuple):
    """The sum of each row's deviance under the fit to all the others, with its derivatives."""

    deviance: float
    by_coef: Array
    """With each row's leverage h = x'(X'WX + S)⁻¹x held."""
    by_leverage: Gram
    """X'·diag(∂deviance/∂h)·X."""


class Least(float):
    """A number whose sum over chunks is their least."""

    def __add__(self, other: float) -> "Least":
        return Least(min(self, other))


class Expansion(NamedTuple):
    """The quadratic expansion of the deviance: D(coef + δ) ≈ deviance − 2·score'δ + δ'·observed·δ.

    The log-likelihood is saturated − deviance/(2·scale). The deviance is not finite outside the valid means.
    """

    deviance: float
    score: Array
    observed: Gram
    least_weight: Least
    """The least expected weight of any row. It bounds how far a short step can move a linear predictor."""
    expected: Gram | None = None
    """Only if asked for, and if it differs."""
    parameters: ParameterSums | None = None
    saturated: Saturated | None = None
    weight_gradient: WeightGradient | None = None

    @property
    def information(self) -> Gram:
        return self.observed if self.expected is None else self.expected

    @property
    def valid(self) -> bool:
        return math.isfinite(self.deviance + self.observed.dense.sum())


class Regression(NamedTuple):
    """The sums X'WX and X'Wz for regressing on X some guesses z at the linear predictor."""

    gram: Gram
    response: Array
    """For a z that is made from each row's response."""
    null: Array
    """For the z of a constant mean, less the offset."""
    constant: Array
    """For z = 1."""
    good_deviance: float
    """With a deviance below this, the first is a good start, and need not be compared with the second."""


@dataclass(frozen=True)
class Likelihood(ABC):
    """The log-likelihood of some rows as a function of the coefficients, at one value of its parameters."""

    batches: Source[Any]
    family: Family
    rows: float
    """The number of rows, counting frequencies."""

    exact_hessian: ClassVar[bool] = True
    """False if `observed` leaves out curvature, which the inner loop then learns from its steps."""

    @abstractmethod
    def expand(self, coef: Array, wanted: Wanted) -> Expansion:
        """The deviance and its derivatives."""

    @abstractmethod
    def weight_gradient(self, coef: Array, middle: Middle) -> WeightGradient:
        """That part of an expansion alone, for an M that was not known when the rest was summed."""

    @abstractmethod
    def regression(self) -> Regression:
        """The sums for a start that needs no coefficients."""

    @abstractmethod
    def cross_products(self) -> Gram:
        """X'WX with the prior weights alone. It decides which columns are aliased."""

    def deviance(self, coef: Array) -> float:
        return self.expand(coef, Wanted()).deviance

    def expected(self, coef: Array) -> Gram | None:
        """That part of an expansion alone."""
        return self.expand(coef, Wanted(expected=True)).expected

    def information(self, coef: Array, expected: Gram | None) -> Gram:
        """The X'WX to report where that is not the observed one, given the expected one if it is known."""
        return self.expand(coef, Wanted(expected=True)).information if expected is None else expected

    def reported_deviance(self, coef: Array, deviance: float) -> float:
        """The deviance to report for a fit, given the one that was minimised."""
        return deviance

    def typical_weight(self) -> float | Array:
        """About how much information one row has on a linear predictor; or on that of each column."""
        return 1.0

    def edges_crossed(self, coef: Array) -> Constraints | None:
        """Constraints that `coef` breaks, for rows that are fitted best at the edge of the valid means."""
        return None

    def left_out(self, coef: Array, inverse: Symmetric) -> LeftOut:
        raise BattenError(f'LOOCV is not available for this {self.family.name} model. Use method="REML".')

    def other_starts(self, mode: Array, inverse: Symmetric, descend: "Descend") -> Iterator[Array]:
        """Starts that may lead to a higher mode than this one, at which `inverse` is (X'WX + S)⁻¹."""
        return iter(())

    def refuse_runaway(self, coef: Array, information: Gram, converged: bool) -> None:
        """Name the cause, if a fit that stopped here has no maximum to converge to."""
        return

    def without(self, aliased: Mask) -> Self:
        """This likelihood once these columns are known to be aliased."""
        return self

    @property
    def quadratic(self) -> bool:
        """Whether the expansion is exact, as it is for least squares."""
        return self.family.linear

    @property
    def canonical(self) -> bool:
        """Whether the observed Hessian is the one to report, and is never indefinite."""
        return self.family.canonical

    @property
    def reports_observed(self) -> bool:
        """Whether the observed Hessian is the one to report, although it can be indefinite.

        `expected` is then only a positive matrix of about the same size.
        """
        return False

    @property
    def known_scale(self) -> bool:
        return self.family.known_scale

    @property
    def free(self) -> Array:
        """The parameters that are chosen along with the smoothness, on an unconstrained scale."""
        return self.family.free

    @property
    def free_bounds(self) -> tuple[Array, Array]:
        return self.family.free_bounds

    def with_free(self, values: Array) -> Self:
        return replace(self, family=self.family.with_free(values)) if len(values) else self

    def guess_free(self, coef: Array) -> Array:
        """Rough values of `free` for these coefficients."""
        return self.free


Descend: TypeAlias = Callable[[Likelihood, Array], Array]
"""Gives the mode of a likelihood that is nearest to some coefficients."""
