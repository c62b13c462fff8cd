"""The terms of a polynomial in several predictors."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from batten.arrays import Array, Index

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
        left = sums.T[self.product]
        squares = left.diagonal().T.copy()
        rows, shares = np.zeros_like(left), np.zeros_like(squares)
        for k in range(self.size):
            np.divide(left[k, k], abs(squares[k]), out=shares[k], where=squares[k] != 0)
            inverse_norm = 1 / np.sqrt(np.where(shares[k] > _ALIASED, left[k, k], np.inf))
            rows[k, k] = 1.0
            rows[k, : k + 1] *= inverse_norm
            overlap = left[k + 1 :, k] * inverse_norm
            rows[k + 1 :, : k + 1] -= overlap[:, None] * rows[k, : k + 1]
            left[k + 1 :, k + 1 :] -= overlap[:, None] * overlap
        return rows.transpose(2, 0, 1), shares.T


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
