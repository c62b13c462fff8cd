"""The columns of a thin plate spline: as they are in several variables, and as B-splines in one."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from batten.arrays import Array, Index
from batten.data import Columns
from batten.engine.blocks import Block, dense_block
from batten.engine.splines import BSplines
from batten.jit import kernel
from batten.smooths.bases.distances import radial, slabs
from batten.smooths.local import numbers


def monomials(points: Array, order: int) -> Array:
    """A column for each monomial of degree below `order`, the constant first."""
    powers = [each for degree in range(order) for each in combinations_with_replacement(points, degree)]
    columns = np.ones((len(powers), points.shape[1]))
    for column, factors in zip(columns, powers, strict=True):
        for each in factors:
            column *= each
    return columns.T


@dataclass(frozen=True)
class ThinPlate:
    """The dense columns [radial(x, knots)·delta, monomials(x)], with the origin at `centre`."""

    variables: tuple[str, ...]
    centre: Array
    knots: Array
    order: int
    delta: Array

    @property
    def size(self) -> int:
        return self.delta.shape[1] + math.comb(self.order + len(self.knots) - 1, len(self.knots))

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        points, repeats = _distinct(self._points(variables))
        count, wiggly = self.delta.shape
        values = np.empty((points.shape[1], self.size))
        for part in slabs(len(values), count):
            np.matmul(self._radial(points[:, part]), self.delta, out=values[part, :wiggly])
        values[:, wiggly:] = monomials(points, self.order)
        return dense_block(values if repeats is None else values[repeats])

    def totals(self, variables: Columns, weights: Array) -> Array:
        """The weighted sums of the columns, which need only one product with `delta`."""
        points, repeats = _distinct(self._points(variables))
        weights = weights if repeats is None else np.bincount(repeats, weights).astype(np.float64)
        sums = np.zeros(len(self.delta))
        for part in slabs(len(weights), len(sums)):
            sums += weights[part] @ self._radial(points[:, part])
        return np.concatenate([sums @ self.delta, weights @ monomials(points, self.order)])

    def _radial(self, points: Array) -> Array:
        return radial(points, self.knots, self.order)

    def _points(self, variables: Columns) -> Array:
        return np.array([numbers(variables, label) for label in self.variables]) - self.centre[:, None]


def _distinct(points: Array) -> tuple[Array, Index | None]:
    """The distinct points and the place of each point among them, if many repeat, as fixed sites do."""
    count = points.shape[1]
    if count < 1000 or 2 * len(np.unique(points[0])) > count:
        return points, None
    order = np.lexsort(points)
    ordered, repeats = points[:, order], np.empty(count, np.intp)
    is_first = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    repeats[order] = is_first.cumsum() - 1
    return ordered[:, is_first], repeats


def as_splines(knots: Array, centre: float, order: int, delta: Array) -> tuple[BSplines, Array]:
    """B-splines of degree p = 2·order − 1, and the coefficients of the columns of a 1-D `ThinPlate`.

    f⁽ᵖ⁾ is a step function, and a spline's integral has running sums as its coefficients (de Boor 2001,
    ch. X). Nothing is solved, so knots may nearly coincide. One more interval at each end carries the
    polynomial that the spline follows beyond its knots.
    """
    degree, (count, wiggly) = 2 * order - 1, delta.shape
    # A polynomial that is continued from a short interval magnifies rounding; a line does not.
    reach = (knots[-1] - knots[0]) / (count if order <= 2 else 1)
    ends = np.full(degree + 1, reach)
    sequence = np.concatenate([knots[0] - ends, knots, knots[-1] + ends])
    left = float(sequence[0])
    coef = np.zeros((count + degree + 1, wiggly + order))
    for r, power in combinations_with_replacement(range(order), 2):
        coef[r, wiggly + power] = math.comb(power, r) / math.comb(degree, r) * (left - centre) ** (power - r)
    _integrate(sequence, delta, coef)
    return BSplines(sequence, degree, "linear" if order <= 2 else "polynomial"), coef


@kernel
def _integrate(sequence: Array, delta: Array, coef: Array) -> None:
    """Row r ≤ p starts as f⁽ʳ⁾·(p − r)!/p! at the left end, and the other rows as the steps of f⁽ᵖ⁾/p!."""
    size, width = coef.shape
    degree = size - len(delta) - 1
    for i in range(degree + 1, size):
        steps, power = delta[i - degree - 1], 1.0
        for j in range(len(steps)):
            coef[i, j] = 2 * steps[j]
        for r in range(degree, -1, -1):
            for j in range(len(steps)):
                coef[r, j] -= power * steps[j]
            power *= sequence[0] - sequence[i]
    for r in range(degree, -1, -1):
        for i in range(r + 1, size):
            gap = sequence[i + degree - r] - sequence[i] if r < degree else 1.0
            for j in range(width):
                coef[i, j] = coef[i - 1, j] + gap * coef[i, j]
