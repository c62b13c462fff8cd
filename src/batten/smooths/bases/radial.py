"""The functions of a thin plate spline: radial ones, and the polynomials that its penalty ignores."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.engine.blocks import Block, dense_block
from batten.engine.splines import BSplines
from batten.jit import kernel
from batten.smooths.bases.thinning import slabs, squared_distances
from batten.smooths.local import numbers


def radial(a: Array, b: Array, order: int) -> Array:
    """r²ᵐ⁻ᵈ between the points of `a` and of `b` (one row a coordinate), times log r² if d is even."""
    power = 2 * order - len(a)
    squares = squared_distances(a, b)
    if power % 2:
        values = np.sqrt(squares)
    else:
        values = squares + 1e-300  # 0·log 0 = 0.
        np.log(values, out=values)
    for _ in range(power // 2):
        values *= squares
    return values


def radial_factor(order: int, dimension: int) -> float:
    """The c for which f = Σ δⱼ·c·radial(x, xⱼ) has the roughness δ'(c·E)δ (Wood 2003, §2)."""
    half = dimension / 2
    common = 4**order * math.pi**half * math.factorial(order - 1)
    if dimension % 2:
        return math.gamma(half - order) / common
    return (-1) ** (order + 1 + dimension // 2) / (common * math.factorial(order - dimension // 2))


def monomials(points: Array, order: int) -> Array:
    """A column for each monomial of degree below `order`, the constant first."""
    powers = [each for degree in range(order) for each in combinations_with_replacement(points, degree)]
    columns = np.ones((len(powers), points.shape[1]))
    for column, factors in zip(columns, powers, strict=True):
        for each in factors:
            column *= each
    return columns.T


@dataclass(frozen=True)
class Surface:
    """The dense columns [radial(x, knots)·delta, monomials(x)], with the origin at `centre`."""

    variables: tuple[str, ...]
    centre: Array
    knots: Array
    order: int
    delta: Array

    @property
    def size(self) -> int:
        return self.delta.shape[1] + math.comb(self.order + len(self.variables) - 1, len(self.variables))

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        points = np.array([numbers(variables, label) for label in self.variables]) - self.centre[:, None]
        count, wiggly = self.delta.shape
        values = np.empty((points.shape[1], self.size))
        for part in slabs(len(values), count):
            values[part, :wiggly] = radial(points[:, part], self.knots, self.order) @ self.delta
        values[:, wiggly:] = monomials(points, self.order)
        return dense_block(values)


def as_splines(knots: Array, centre: float, order: int, delta: Array) -> tuple[BSplines, Array]:
    """B-splines of degree p = 2·order − 1, and the coefficients of the columns of a 1-D `Surface`.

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
