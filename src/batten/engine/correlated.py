"""The penalty of correlated random effects: the inverse of one q × q covariance Σ, for each group.

Σ is Λ·Λ' for a triangular Λ whose entries are free of bounds and of sign. A variance of zero or a correlation
of ±1 is then an ordinary stationary point, which Newton's method reaches as fast as any other (Bates et al.
2015, section 2.2). All the algebra is done along the principal axes of Σ. There the penalty is diagonal, so
that a huge one costs no digits.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.engine.axes import Axes
from batten.engine.factor import HessianFactor, factorise
from batten.engine.gram import Gram
from batten.engine.penalty import Penalties, Penalty, Volume
from batten.engine.problem import Iterate, Solution
from batten.engine.symmetric import Grouped, Symmetric

LEAST_VARIANCE = 1e-9
"""It is added along every axis, so that Σ has an inverse. It leaves a group 10⁻⁹ degrees of freedom."""
REACH = 20.0
"""The bound of a parameter. At it, the groups differ by 10⁸ times the error in one group's estimate."""
WIDE, NARROW = 100.0, 100.0
"""A variance that shrinks a group's estimates by 1%, and a precision that leaves 1% of them."""
PROBES = 16
MOST_EXACT_VALUES = 200_000
"""Up to this many of a term's columns times the model's, the Hessian takes every column, and no probes."""


class Precision(NamedTuple):
    """Σ⁻¹ along the principal axes of Σ, with its derivatives by the parameters that are being chosen."""

    columns: Index
    places: Index
    """Where those parameters lie among all that are being chosen."""
    axes: Array
    diagonal: Array
    slopes: Array
    bends: Array
    weight: float

    def products(self, left: Array, right: Array) -> Array:
        """The sum over the groups of left·right', along the axes."""
        return (left[self.columns] @ self.axes).T @ (right[self.columns] @ self.axes)


@dataclass(frozen=True)
class Covariance:
    """Σ = frame·(Λ·Λ' + `LEAST_VARIANCE`·I)·frame'/weight, as a multiple of the scale.

    The term's columns are such that Z'Z = I in the average group. So where Λ = I, the groups differ by about
    as much as the error in one group's estimate. The parameters are asinh of Λ's entries, row by row, which
    is linear near zero and a logarithm far from it.
    """

    columns: Index
    """A row of q columns for each group."""
    parameters: Index
    """Their places among the smoothing parameters, whose logarithms they stand in for."""
    frame: Array
    """An orthogonal matrix."""
    weight: float = 1.0
    """About the working weight of one row."""

    def near(self, covariance: Array) -> Array:
        """The parameters at which Σ·weight is this matrix."""
        root = np.linalg.cholesky(self.frame.T @ covariance @ self.frame)
        return np.arcsinh(root[np.tri(len(root), dtype=bool)]).clip(-REACH, REACH)

    def at(self, values: Array, chosen: Index) -> Precision:
        """`values` has every smoothing parameter's logarithm, and `chosen` lists the free ones."""
        own, root = values[self.parameters], np.zeros_like(self.frame)
        rows, columns = np.nonzero(np.tri(len(root)))
        root[rows, columns] = np.sinh(own)
        axes, sizes, right = np.linalg.svd(self.frame @ root)
        diagonal = 1 / (sizes**2 + LEAST_VARIANCE)

        free = (self.parameters[:, None] == chosen).nonzero()
        count, own = len(free[0]), own[free[0]]
        # The derivatives of Λ, and then of Σ, each along the axes.
        moves = (self.frame.T @ axes)[rows[free[0]], :, None] * right.T[columns[free[0]], None, :]
        moves *= np.cosh(own)[:, None, None]
        first = moves * sizes + (moves * sizes).mT
        # With half the second derivative of Σ, ∂²Σ⁻¹ = Σ⁻¹·(∂Σ·Σ⁻¹·∂Σ − half)·Σ⁻¹ and its transpose.
        half = moves[:, None] @ moves.mT
        half[range(count), range(count)] += np.tanh(own)[:, None, None] * first / 2
        second, outer = (first * diagonal)[:, None] @ first - half, self.weight * np.outer(diagonal, diagonal)
        slopes, bends = -outer * first, outer * (second + second.mT)
        return Precision(self.columns, free[1], axes, self.weight * diagonal, slopes, bends, self.weight)


@dataclass(frozen=True)
class CorrelatedPenalties(Penalties):
    """The Sⱼ of a model, in which those of the covariances' parameters are zero, and the covariances."""

    covariances: tuple[Covariance, ...] = ()

    def at(self, log_sp: Array) -> "CorrelatedPenalty":
        with np.errstate(divide="ignore"):
            values = np.log(self.fixed).clip(-REACH, REACH)
        values[self.chosen] = log_sp
        principal = super().at(log_sp)
        terms = tuple(each.at(values, self.chosen) for each in self.covariances)
        for term in terms:
            principal.diagonal[term.columns] = term.diagonal
        axes = Axes(tuple(each.columns for each in terms), tuple(each.axes for each in terms))
        return CorrelatedPenalty(principal.diagonal, principal.parts, principal, terms, axes)

    def start(self, log_sp: Array) -> Array:
        return self._with_variance(log_sp, 1.0)

    def closer_start(self, log_sp: Array, iterate: Iterate, held: Mask | None) -> Array:
        """Each Σ starts as the covariance of the groups' own estimates, which are hardly shrunk."""
        penalty, (deviance, score, gram, *_) = self.at(self._with_variance(log_sp, WIDE)), iterate.expansion
        try:
            coef = factorise(gram, penalty, held).solve(score)
            residual = deviance - float(coef.dot(score + penalty.dot(coef)))
            rows = iterate.likelihood.rows
            scale = max(residual, 1e-8 * deviance, 1e-290) / max(rows - len(coef), rows / 4)
            found = []
            for each in self.covariances:
                spread = coef[each.columns].T @ coef[each.columns] * (each.weight / scale / len(each.columns))
                found.append(each.near(spread + (0.1 + 1e-12 * spread.trace()) * np.eye(len(spread))))
        except np.linalg.LinAlgError:
            return log_sp
        return self._with_own(log_sp, np.concatenate(found))

    def bounds(self, low: Array, high: Array) -> tuple[Array, Array]:
        return self._with_own(low, -REACH), self._with_own(high, REACH)

    def smoothest(self, high: Array) -> Array:
        return self._with_own(high, 0.0)

    def principal(self, solution: Solution, shaped: bool) -> tuple[Axes, "CorrelatedPenalties", Solution]:
        """The axes R, with the penalties and their solution for the columns X·R."""
        penalty, optimum = solution.penalty, solution.optimum
        assert isinstance(penalty, CorrelatedPenalty)
        assert optimum is not None
        axes, information = penalty.axes, penalty.axes.turn_gram(solution.information)
        if shaped:
            # Only the solution's own inverse allows for the active constraints.
            inverse, edf = axes.turn_symmetric(solution.inverse), solution.edf
        else:
            inverse = factorise(information, penalty.principal, solution.aliased).inverse()
            edf = 1.0 - solution.aliased - penalty.principal.product_diagonal(inverse)
        solution = replace(
            solution,
            coef=axes.turn(solution.coef),
            penalty=penalty.principal,
            information=information,
            inverse=inverse,
            edf=edf,
            last_step=axes.turn(solution.last_step),
            optimum=replace(optimum, coef_slopes=axes.turn(optimum.coef_slopes)),
        )
        covariances = (
            replace(each, frame=block.T @ each.frame)
            for each, block in zip(self.covariances, axes.blocks, strict=True)
        )
        return axes, replace(self, covariances=tuple(covariances)), solution

    def _with_variance(self, log_sp: Array, variance: float) -> Array:
        own = [each.near(variance * np.eye(len(each.frame))) for each in self.covariances]
        return self._with_own(log_sp, np.concatenate(own))

    def _with_own(self, log_sp: Array, own: Array | float) -> Array:
        """These values of the chosen parameters, with others for those of the covariances."""
        values = np.zeros(len(self.labels))
        values[self.chosen] = log_sp
        values[np.concatenate([each.parameters for each in self.covariances])] = own
        return values[self.chosen]


@dataclass(frozen=True, slots=True)
class CorrelatedPenalty(Penalty):
    """S = R·principal·R', for the axes R. `diagonal` and `parts` are the principal penalty's.

    It has what the inner loop, REML and ML ask for. Inference sees only the principal penalty.
    """

    principal: Penalty
    terms: tuple[Precision, ...]
    axes: Axes

    @property
    def unpenalised(self) -> Mask:
        return self.principal.unpenalised

    def own_factor(self, gram: Gram, dropped: Mask | None) -> "TurnedFactor":
        return TurnedFactor(factorise(self.axes.turn_gram(gram), self.principal, dropped), self.axes)

    def dot(self, right: Array) -> Array:
        return self.axes.inverse().turn(self.principal.dot(self.axes.turn(right)))

    def slopes(self, vector: Array) -> Array:
        slopes = self.principal.slopes(vector)
        for term in self.terms:
            own = vector[term.columns] @ term.axes
            for place, slope in zip(term.places, term.slopes @ term.axes.T, strict=True):
                slopes[place][term.columns] = own @ slope
        return slopes

    def congruences(self, tall: Array) -> Array:
        found = self.principal.congruences(tall)
        for term in self.terms:
            own = np.tensordot(term.axes.T, tall[term.columns.T], 1)
            found[term.places] = np.tensordot(term.slopes, own.mT[:, None] @ own, 2)
        return found

    def product_diagonal(self, matrix: Symmetric) -> Array:
        """Along the axes, which leaves each term's sum as it is."""
        return self.principal.product_diagonal(self.axes.turn_symmetric(matrix))

    def quadratic_slopes(self, coef: Array, slopes: Array, score: Array) -> Array:
        """Along a vanishing axis the coefficients are lost in the others' rounding. The score has them."""
        found = slopes.dot(coef)
        for term in self.terms:
            own, narrow = coef[term.columns] @ term.axes, term.diagonal > NARROW * term.weight
            if narrow.any():
                own[:, narrow] = score[term.columns] @ (term.axes / term.diagonal)[:, narrow]
            found[term.places] = np.tensordot(term.slopes, own.T @ own)
        return found

    def add_bends(self, hessian: Array, slopes: Array, left: Array, right: Array) -> None:
        slopes = slopes.copy()
        for term in self.terms:
            slopes[term.places] = 0.0
            hessian[np.ix_(term.places, term.places)] += np.tensordot(term.bends, term.products(left, right))
        self.principal.add_bends(hessian, slopes, left, right)

    def volume(self, factor: HessianFactor) -> Volume:
        assert isinstance(factor, TurnedFactor)
        inverse, places = factor.principal.inverse(), np.concatenate([term.places for term in self.terms])
        if (size := len(places)) < len(self.parts):
            value, gradient, hessian, penalised_edf = self.principal.volume(factor.principal)
        else:
            value = factor.logdet - self.principal.log_determinant().value
            gradient, hessian, penalised_edf = np.zeros(size), np.zeros((size, size)), np.zeros(size)
        if isinstance(inverse, Grouped):
            traces = _grouped_traces(inverse, self.parts, self.terms)
        else:
            traces = _probed_traces(inverse, self.parts, self.terms)
        traces[:, places] /= 2
        hessian -= traces + traces.T
        for term in self.terms:
            count, own = len(term.columns), np.ix_(term.places, term.places)
            excess = group_blocks(inverse, term.columns).sum(axis=0) - np.diag(count / term.diagonal)
            shares = term.slopes / term.diagonal
            gradient[term.places] = np.tensordot(term.slopes, excess)
            hessian[own] += np.tensordot(term.bends, excess) + count * np.einsum("jab,kba", shares, shares)
            # These parameters have no plateau.
            penalised_edf[term.places] = 1.0
        return Volume(value, gradient, hessian, penalised_edf)


class TurnedFactor:
    """The factor of H, from that of R'·H·R."""

    __slots__ = ("_axes", "logdet", "principal")

    def __init__(self, principal: HessianFactor, axes: Axes) -> None:
        self.principal, self._axes, self.logdet = principal, axes, principal.logdet

    def solve(self, right: Array) -> Array:
        return self._axes.inverse().turn(self.principal.solve(self._axes.turn(right)))

    def inverse(self) -> Symmetric:
        return self._axes.inverse().turn_symmetric(self.principal.inverse())


def group_blocks(matrix: Symmetric, columns: Index) -> Array:
    """The q × q block of the matrix for each row of `columns`."""
    if isinstance(matrix, Grouped) and (members := columns[0] - matrix.first)[0] >= 0:
        own = slice(members[0], members[-1] + 1)
        return matrix.parts[2][:, own, own]
    rows, across = np.broadcast_arrays(columns[:, :, None], columns[:, None])
    return matrix.entries(rows.ravel(), across.ravel()).reshape(rows.shape)


def _block_traces(left: Array, right: Array, slopes: Array) -> Array:
    """The sum over the groups of tr(slopes[j]·left·slopes[k]·right)."""
    count, width, _ = left.shape
    sums = (left.reshape(count, -1).T @ right.reshape(count, -1)).reshape((width,) * 4)
    return np.einsum("kad,jda->jk", np.tensordot(slopes, sums, ([1, 2], [1, 2])), slopes)


def _grouped_traces(inverse: Grouped, diagonals: Array, terms: tuple[Precision, ...]) -> Array:
    """tr(V·∂ⱼS·V·∂ₖS) for each j of the terms and every k. The other parameters' ∂ₖS are `diagonals`.

    For V = E + U·K·U', it is tr(K·U'∂ⱼS·U·K·U'∂ₖS·U), and a sum over the blocks of E.
    """
    blocks, tall, first, count = inverse.groups, inverse.factor, inverse.first, len(diagonals)
    mixed, others = tall @ inverse.core, 2 * inverse.parts[2] - blocks
    inner, slopes = np.zeros((count, *inverse.core.shape)), np.zeros((count, *blocks.shape[1:]))
    for term in terms:
        left, right = mixed.take(term.columns.T, 0), tall.take(term.columns.T, 0)
        inner[term.places] = np.tensordot(term.slopes, left.mT[:, None] @ right, 2)
        if (members := term.columns[0] - first)[0] >= 0:
            slopes[np.ix_(term.places, members, members)] = term.slopes
    traces = np.einsum("jab,kba", inner, inner) + _block_traces(blocks, others, slopes)
    for j in np.concatenate([term.places for term in terms]) if diagonals.any() else ():
        own = np.einsum("ij,ij->i", tall @ inner[j], mixed)
        own[first:] += np.einsum("gia,gia->gi", blocks @ slopes[j], others).ravel()
        traces[j] += diagonals @ own
    return traces


def _probed_traces(inverse: Symmetric, diagonals: Array, terms: tuple[Precision, ...]) -> Array:
    """The same from products with V. The groups' own blocks give nearly all of it, and are taken exactly.

    For a term of many columns, the rest is a mean over random signs (Hutchinson 1989).
    """
    size, traces = diagonals.shape[1], np.zeros((len(diagonals),) * 2)
    for term in terms:
        blocks, count = group_blocks(inverse, term.columns), term.columns.size
        if count <= max(4 * PROBES, MOST_EXACT_VALUES // size):
            probes = np.eye(count).reshape(*term.columns.shape, count)
        else:
            probes = np.random.default_rng(0).choice([-1.0, 1.0], (*term.columns.shape, PROBES)) / PROBES**0.5
        # In these units, the entries of V between groups are alike along a wide axis and a vanishing one.
        units = np.sqrt(term.diagonal * (term.diagonal + term.weight))[:, None]
        left = _between_groups(inverse, term.columns, blocks, probes * units, size)
        for place, slope in zip(term.places, term.slopes, strict=True):
            right = _between_groups(inverse, term.columns, blocks, slope @ (probes / units), size)
            traces[place] = diagonals @ np.einsum("ij,ij->i", left, right)
            for other in terms:
                sums = np.tensordot(left[other.columns], right[other.columns], ([0, 2], [0, 2]))
                traces[place, other.places] = np.tensordot(other.slopes, sums)
        traces[np.ix_(term.places, term.places)] += _block_traces(blocks, blocks, term.slopes)
    return traces


def _between_groups(inverse: Symmetric, columns: Index, blocks: Array, values: Array, size: int) -> Array:
    """V less the groups' own `blocks`, times a matrix that has these `values` in the term's columns."""
    right = np.zeros((size, values.shape[-1]))
    right[columns] = values
    product = inverse.dot(right)
    product[columns] -= blocks @ values
    return product
