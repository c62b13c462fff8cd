"""The terms of a polynomial in several predictors."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import sqrt

import numpy as np

from batten.arrays import Array, Index
from batten.jit import kernel

# A term is left out when the earlier ones explain all but this share of it.
_ALIASED = 1e-11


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

    def orthonormal(self, sums: Array) -> tuple[Array, Array]:
        """Gram–Schmidt on the terms, for each row of weighted sums of the monomials.

        It gives each polynomial's coefficients, which are zeros for an aliased term, and the share of each
        term that the earlier ones leave unexplained.
        """
        rows, shares = np.zeros((len(sums), self.size, self.size)), np.zeros((len(sums), self.size))
        _gram_schmidt(np.array(sums, order="C"), self.product, np.empty(self.product.shape), rows, shares)
        return rows, shares


@kernel
def _gram_schmidt(sums: Array, product: Index, left: Array, rows: Array, shares: Array) -> None:
    """`left` is room for the lower triangle of the products of what is left of the terms."""
    size = len(product)
    for t in range(len(sums)):
        for j in range(size):
            for k in range(j + 1):
                left[j, k] = sums[t, product[j, k]]
        for k in range(size):
            square = sums[t, product[k, k]]
            shares[t, k] = left[k, k] / abs(square) if square != 0 else 0.0
            inverse_norm = 1 / sqrt(left[k, k]) if shares[t, k] > _ALIASED else 0.0
            rows[t, k, k] = 1.0
            for m in range(k + 1):
                rows[t, k, m] *= inverse_norm
            for j in range(k + 1, size):
                overlap = left[j, k] = left[j, k] * inverse_norm
                for m in range(k + 1):
                    rows[t, j, m] -= overlap * rows[t, k, m]
                for m in range(k + 1, j + 1):
                    left[j, m] -= overlap * left[m, k]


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
