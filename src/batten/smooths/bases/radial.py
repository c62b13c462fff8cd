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
    columns = [
        math.prod(factors, start=np.ones(points.shape[1]))
        for degree in range(order)
        for factors in combinations_with_replacement(points, degree)
    ]
    return np.array(columns).T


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

    By Marsden's identity (de Boor 2001, ch. IX), |x − xⱼ|ᵖ has the coefficients |Πᵣ (tᵢ₊ᵣ − xⱼ)|, r = 1…p.
    Nothing is solved, so knots may nearly coincide. One more interval at each end carries the polynomial
    that the spline follows beyond its knots.
    """
    degree = 2 * order - 1
    # A polynomial that is continued from a short interval magnifies rounding; a line does not.
    reach = (knots[-1] - knots[0]) / (len(knots) if order <= 2 else 1)
    ends = np.full(degree + 1, reach)
    sequence = np.concatenate([knots[0] - ends, knots, knots[-1] + ends])
    splines = BSplines(sequence, degree, "linear" if order <= 2 else "polynomial")
    size, wiggly = splines.size, delta.shape[1]
    products, coef = np.empty((size, len(knots))), np.zeros((size, wiggly + order))
    _marsden(sequence, np.array(knots), products)
    coef[:, :wiggly] = products @ delta
    # Those of xʳ are the r-th elementary symmetric function of the same p knots, over C(p, r).
    powers = coef[:, wiggly:]
    powers[:, 0] = 1.0
    for shift in range(1, degree + 1):
        powers[:, 1:] += powers[:, :-1] * (sequence[shift : size + shift, None] - centre)
    powers /= [math.comb(degree, power) for power in range(order)]
    return splines, coef


@kernel
def _marsden(sequence: Array, knots: Array, products: Array) -> None:
    size, count = products.shape
    for i in range(size):
        first = sequence[i + 1]
        for j in range(count):
            products[i, j] = abs(first - knots[j])
        for shift in range(2, len(sequence) - size):
            place = sequence[i + shift]
            for j in range(count):
                products[i, j] *= abs(place - knots[j])
