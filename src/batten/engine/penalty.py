"""The penalty S = Σ λⱼSⱼ, and what a criterion asks of it. Derivatives are by ρⱼ = log λⱼ."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.engine.symmetric import Symmetric
from batten.jit import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from batten.engine.factor import HessianFactor
    from batten.engine.gram import Gram
    from batten.engine.problem import Iterate
    from batten.engine.sparse.field import Field


class Root(NamedTuple):
    """Penalties that are not diagonal: Sⱼ = R'·diag(weights[j])·R, over some columns outside the groups'.

    No diagonal penalty touches these columns, and R has full column rank: a smooth gives its unpenalised
    functions columns of their own.
    """

    columns: Index
    matrix: Array
    """R."""
    weights: Array


class LogDeterminant(NamedTuple):
    """log|S|₊, the logarithm of the product of the positive eigenvalues, with its derivatives."""

    value: float
    gradient: Array
    """tr(S⁻·λⱼSⱼ)."""
    pairs: Array
    """tr(S⁻·λⱼSⱼ·S⁻·λₖSₖ). The Hessian is diag(gradient) less this."""


class Volume(NamedTuple):
    """log|X'WX + S| − log|S|₊, with its derivatives."""

    value: float
    gradient: Array
    hessian: Array
    penalised_edf: Array
    """For each penalty, the degrees of freedom that an infinite λⱼ would take away."""


@dataclass(frozen=True, slots=True)
class Penalty:
    """A diagonal S at one value of the smoothing parameters.

    Most smooths are parameterised to make it so. log|S|₊ is then a plain sum, exact however unequal the
    smoothing parameters are, and every trace is an elementwise product.
    """

    diagonal: Array
    parts: Array
    """The diagonal of λⱼSⱼ, for each λⱼ that is being chosen."""

    @staticmethod
    def ridge(diagonal: Array) -> "Penalty":
        """The penalty with this diagonal, and nothing to choose."""
        return Penalty(diagonal, np.zeros((0, len(diagonal))))

    @property
    def unpenalised(self) -> Mask:
        return self.diagonal == 0

    def dot(self, right: Array) -> Array:
        """S·right, for a vector or a matrix."""
        return self.diagonal * right if right.ndim == 1 else self.diagonal[:, None] * right

    def add_to(self, head: Array) -> None:
        """Add S to the C-contiguous matrix of the columns outside the group block, in place."""
        head.ravel()[:: len(head) + 1] += self.diagonal[: len(head)]

    def as_matrix(self, first: int) -> "csr_array":
        """S, where the groups' columns begin at `first`."""
        from scipy import sparse

        self.add_to(head := np.zeros((first, first)))
        matrix = sparse.block_diag([sparse.csr_array(head), sparse.diags_array(self.diagonal[first:])], "csr")
        matrix.eliminate_zeros()
        return matrix

    def slopes(self, vector: Array) -> Array:
        """λⱼSⱼ·vector, a row for each j."""
        return self.parts * vector

    def quadratic_slopes(self, coef: Array, slopes: Array, score: Array) -> Array:
        """coef'·∂S/∂ρⱼ·coef at a minimum, where S·coef is the `score`, given `slopes(coef)`."""
        return slopes.dot(coef)

    def add_bends(self, hessian: Array, slopes: Array, left: Array, right: Array) -> None:
        """Add left'·∂²S/∂ρⱼ∂ρₖ·right to a C-contiguous matrix in place, given left'·∂S/∂ρⱼ·right."""
        hessian.ravel()[: len(slopes) * (len(hessian) + 1) : len(hessian) + 1] += slopes

    def along(self, direction: Array) -> "Penalty":
        """Σ directionⱼ·λⱼSⱼ, the derivative of S in this direction of ρ."""
        return Penalty.ridge(direction.dot(self.parts))

    def congruences(self, tall: Array) -> Array:
        """tall'·λⱼSⱼ·tall for each j."""
        return np.array([(tall[rows := part > 0].T * part[rows]) @ tall[rows] for part in self.parts])

    def product_diagonal(self, matrix: Symmetric) -> Array:
        """diag(matrix·S)."""
        return self.diagonal * matrix.diagonal()

    def traces(self, matrix: Symmetric) -> Array:
        """tr(matrix·λⱼSⱼ)."""
        return self.parts.dot(matrix.diagonal())

    def pair_traces(self, left: Symmetric, right: Symmetric) -> Array:
        """tr(left·λⱼSⱼ·right·λₖSₖ)."""
        return left.traces(right, self.parts)

    def sandwich(self, matrix: Symmetric) -> Symmetric:
        """matrix·S·matrix."""
        return matrix.sandwich(self.diagonal)

    def log_determinant(self) -> LogDeterminant:
        count = len(self.parts)
        gradient, pairs = np.zeros(count), np.zeros((count, count))
        value = _log_determinant(self.diagonal, self.parts, np.empty(count, np.intp), gradient, pairs)
        return LogDeterminant(value, gradient, pairs)

    def volume(self, factor: "HessianFactor") -> Volume:
        """From the factor of X'WX + S."""
        inverse, prior = factor.inverse(), self.log_determinant()
        penalised_edf = prior.gradient - self.traces(inverse)
        hessian = prior.pairs - self.pair_traces(inverse, inverse)
        hessian.ravel()[:: len(hessian) + 1] -= penalised_edf
        return Volume(factor.logdet - prior.value, -penalised_edf, hessian, penalised_edf)

    def own_factor(self, gram: "Gram", dropped: Mask | None) -> "HessianFactor | None":
        """The factor of gram + S, if this kind of penalty has one of its own."""
        return None


@kernel
def _log_determinant(diagonal: Array, parts: Array, touching: Index, gradient: Array, pairs: Array) -> float:
    """Few penalties touch any one column, and the columns of a random effect are all alike."""
    total, first = 0.0, 0
    for column in range(len(diagonal)):
        alike = column + 1 < len(diagonal) and diagonal[column + 1] == diagonal[column]
        count = 0
        for j in range(len(parts)):
            alike = alike and parts[j, column + 1] == parts[j, column]
            touching[count] = j
            count += parts[j, column] != 0.0
        if alike:
            continue
        run, size, first = column + 1 - first, diagonal[column] or 1.0, column + 1
        total += run * math.log(size)
        for a in range(count):
            share = run * (parts[touching[a], column] / size)
            gradient[touching[a]] += share
            for b in range(count):
                pairs[touching[a], touching[b]] += share * (parts[touching[b], column] / size)
    return total


@dataclass(frozen=True, slots=True)
class GeneralPenalty(Penalty):
    """S = diag(diagonal) + R'·diag(total)·R: a penalty that is diagonal in the combinations R·coef."""

    root: Root
    """Its weights are those of each λⱼSⱼ that is being chosen."""
    total: Array

    @property
    def unpenalised(self) -> Mask:
        found = self.diagonal == 0
        found[self.root.columns] = self.total.dot(np.abs(self.root.matrix)) == 0
        return found

    def dot(self, right: Array) -> Array:
        columns, matrix, _ = self.root
        product = Penalty.dot(self, right)
        product[columns] = matrix.T @ (self.total * (matrix @ right[columns]).T).T
        return product

    def add_to(self, head: Array) -> None:
        columns, matrix, _ = self.root
        Penalty.add_to(self, head)
        head[np.ix_(columns, columns)] += (matrix.T * self.total) @ matrix

    def slopes(self, vector: Array) -> Array:
        columns, matrix, weights = self.root
        slopes = Penalty.slopes(self, vector)
        slopes[:, columns] = (weights * (matrix @ vector[columns])) @ matrix
        return slopes

    def along(self, direction: Array) -> "GeneralPenalty":
        root = self.root._replace(weights=self.root.weights[:0])
        return GeneralPenalty(direction.dot(self.parts), self.parts[:0], root, direction @ self.root.weights)

    def congruences(self, tall: Array) -> Array:
        combined = self.root.matrix @ tall[self.root.columns]
        return Penalty.congruences(self, tall) + [
            (combined.T * each) @ combined for each in self.root.weights
        ]

    def product_diagonal(self, matrix: Symmetric) -> Array:
        columns, root, _ = self.root
        values = Penalty.product_diagonal(self, matrix)
        values[columns] = self.total @ (root @ matrix.block(columns) * root)
        return values

    def traces(self, matrix: Symmetric) -> Array:
        columns, root, weights = self.root
        return Penalty.traces(self, matrix) + weights @ (root @ matrix.block(columns) * root).sum(1)

    def pair_traces(self, left: Symmetric, right: Symmetric) -> Array:
        columns, root, weights = self.root
        first, second = self._times_root(left), self._times_root(right)
        across = self.parts @ (first * second) @ weights.T
        within = weights @ ((root @ first[columns]) * (root @ second[columns])) @ weights.T
        return Penalty.pair_traces(self, left, right) + across + across.T + within

    def sandwich(self, matrix: Symmetric) -> Symmetric:
        return Penalty.sandwich(self, matrix).plus(self._times_root(matrix), np.diag(self.total))

    def log_determinant(self) -> LogDeterminant:
        """From the QR factors of √total·R, whose Q gives the projection in every trace.

        With the largest rows first and the columns pivoted, Householder's method is accurate row by row
        however unequal the smoothing parameters are (Cox and Higham 1998).
        """
        from scipy.linalg import qr

        _, root, weights = self.root
        scaled = root * np.sqrt(self.total)[:, None]
        order = np.argsort(-np.abs(scaled).max(axis=1))
        basis, triangle, _ = qr(scaled[order], mode="economic", pivoting=True)
        # A smoothing parameter that is fixed at zero can lower the rank.
        pivots = np.abs(triangle.diagonal())
        kept = pivots > 1e-14 * pivots[0]
        projection = basis[:, kept] @ basis[:, kept].T
        shares = (weights / (self.total + (self.total == 0)))[:, order]
        value, gradient, pairs = Penalty.log_determinant(self)
        return LogDeterminant(
            value + 2 * float(np.log(pivots[kept]).sum()),
            gradient + shares @ projection.diagonal(),
            pairs + shares @ projection**2 @ shares.T,
        )

    def _times_root(self, matrix: Symmetric) -> Array:
        """matrix·R'."""
        padded = np.zeros((len(self.diagonal), len(self.total)))
        padded[self.root.columns] = self.root.matrix.T
        return matrix.dot(padded)


@dataclass(frozen=True)
class Penalties:
    """The Sⱼ of a model, one for each smoothing parameter. Penalties that share an `id` share an entry."""

    labels: tuple[str, ...]
    diagonals: Array
    fixed: Array
    """The smoothing parameter, or NaN where it is to be chosen."""
    root: Root | None = None
    fields: "tuple[Field, ...]" = field(default=(), kw_only=True)

    @staticmethod
    def none(size: int) -> "Penalties":
        return Penalties((), np.zeros((0, size)), np.zeros(0))

    @cached_property
    def chosen(self) -> Index:
        """Which smoothing parameters are to be chosen."""
        return np.isnan(self.fixed).nonzero()[0]

    @cached_property
    def any(self) -> bool:
        """Whether S is other than zero."""
        return bool((self.fixed != 0).any())

    @cached_property
    def unpenalised(self) -> Mask:
        return self.at(np.zeros(len(self.chosen))).unpenalised

    @cached_property
    def sizes(self) -> Array:
        """The diagonal of each Sⱼ whose λⱼ is to be chosen."""
        sizes = self.diagonals.take(self.chosen, 0)
        if self.root is not None:
            sizes[:, self.root.columns] = self.root.weights[self.chosen] @ self.root.matrix**2
        return sizes

    @cached_property
    def _split(self) -> tuple[Array, Array]:
        return np.fmax(self.fixed, 0.0).dot(self.diagonals), self.diagonals.take(self.chosen, 0)

    def sp(self, log_sp: Array) -> Array:
        """Every smoothing parameter, given the chosen ones."""
        values = self.fixed.copy()
        values[self.chosen] = np.exp(log_sp)
        return values

    def at(self, log_sp: Array) -> Penalty:
        """S, given the chosen smoothing parameters."""
        (fixed, free), sp = self._split, np.exp(log_sp)
        diagonal, parts = fixed + sp.dot(free), sp[:, None] * free
        if self.root is None:
            penalty = Penalty(diagonal, parts)
        else:
            root = self.root._replace(weights=sp[:, None] * self.root.weights[self.chosen])
            penalty = GeneralPenalty(diagonal, parts, root, self.sp(log_sp) @ self.root.weights)
        if not self.fields:
            return penalty
        from batten.engine.sparse.field import FieldPenalty

        return FieldPenalty.of(penalty, self.fields, self.sp(log_sp), self.chosen)

    @cached_property
    def nullity(self) -> int:
        """The dimensions that S leaves free, besides the `unpenalised` columns."""
        return sum(each.nullity for each in self.fields)

    def start(self, log_sp: Array) -> Array:
        """Where a search begins, given where it would if every parameter were a λ."""
        return log_sp

    def closer_start(self, log_sp: Array, iterate: "Iterate", held: Mask | None) -> Array:
        """A start nearer to the optimum, if the sums of least squares at zero readily give one."""
        return log_sp

    def bounds(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The bounds of a search, given those of each parameter as a λ."""
        return low, high

    def smoothest(self, high: Array) -> Array:
        """The parameters that penalise most, given their upper bounds."""
        return high

    def held_at(self, log_sp: Array) -> "Penalties":
        """These penalties with no smoothing parameter left to choose."""
        return replace(self, fixed=self.sp(log_sp))

    def with_ridge(self, diagonal: Array) -> "Penalties":
        """These penalties and a fixed diagonal one."""
        root = self.root and self.root._replace(weights=np.pad(self.root.weights, ((0, 1), (0, 0))))
        diagonals, fixed = np.vstack([self.diagonals, diagonal]), np.append(self.fixed, 1.0)
        return replace(self, labels=(*self.labels, "ridge"), diagonals=diagonals, fixed=fixed, root=root)
