"""The terms of a polynomial in several predictors."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from batten.arrays import Array, Index


@dataclass(frozen=True, eq=False)
class Monomials:
    """The monomials of a polynomial in order of degree, followed by the rest of those in its square.

    Monomial k has degree `powers[k]`. It is the product of the two earlier ones `pairs[k]`,
    and `product[j, k]` is the position of the product of terms j and k.
    """

    powers: Index
    pairs: Index
    product: Index

    @property
    def size(self) -> int:
        return len(self.product)

    def at(self, z: Array) -> Array:
        """The polynomial's terms, along a new first axis, at the coordinates along the last of `z`."""
        terms = np.ones((self.size, *z.shape[:-1]))
        for k in range(1, self.size):
            left, right = self.pairs[k]
            terms[k] = z[..., k - 1] if k <= z.shape[-1] else terms[left] * terms[right]
        return terms


@cache
def monomials(dimension: int, degree: int) -> Monomials:
    axes = range(dimension)
    every = [each for total in range(2 * degree + 1) for each in combinations_with_replacement(axes, total)]
    position = {each: k for k, each in enumerate(every)}
    terms = [each for each in every if len(each) <= degree]
    return Monomials(
        np.array([len(each) for each in every]),
        np.array([(position[each[: len(each) // 2]], position[each[len(each) // 2 :]]) for each in every]),
        np.array([[position[tuple(sorted(a + b))] for b in terms] for a in terms]),
    )
