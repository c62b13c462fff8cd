"""Linear inequality constraints on a step: a smooth's shape, or the edge of the means that a link allows."""

from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.factor import HessianFactor

REPEATED = 1e-10
"""Active constraints whose normals are dependent to within this count as one."""


class Constraints(NamedTuple):
    """matrix·coef ≥ bound."""

    matrix: Array
    bound: Array

    def joined(self, other: "Constraints | None") -> "Constraints":
        if other is None:
            return self
        return Constraints(np.vstack([other.matrix, self.matrix]), np.append(other.bound, self.bound))

    def binding(self, coef: Array) -> bool:
        """Whether any holds with equality, but for rounding."""
        return bool((self.matrix @ coef - self.bound <= 1e-7 * (np.abs(self.matrix) @ np.abs(coef))).any())


class Active(NamedTuple):
    """The constraints that hold with equality, as combinations A with A'·H⁻¹·A = I.

    Within the subspace that they leave free, the inverse Hessian is H⁻¹ − moves·moves'.
    """

    normals: Array
    """A."""
    moves: Array
    """H⁻¹·A."""

    def lost_edf(self) -> Array:
        """By column, the degrees of freedom that they take away before any penalty."""
        return np.einsum("ij,ij->i", self.moves, self.normals)


def project(coef: Array, factor: HessianFactor, constraints: Constraints) -> tuple[Array, Active | None]:
    """The move to the point nearest to `coef`, in the Hessian's metric, that keeps the constraints.

    With H⁻¹ = LL' and the move L·u, this is the shortest u with matrix·L·u ≥ bound − matrix·coef. Its dual
    is a problem of non-negative least squares (Lawson and Hanson 1974, chapter 23).
    """
    shortfall = constraints.bound - constraints.matrix @ coef
    if not shortfall.max() > 0:
        return np.zeros(len(coef)), None
    from scipy.linalg import solve_triangular
    from scipy.optimize import nnls

    inverse = factor.inverse()
    columns = np.flatnonzero(constraints.matrix.any(axis=0) & (inverse.diagonal() > 0))
    root = np.linalg.cholesky(inverse.block(columns))
    normals = (constraints.matrix[:, columns] @ root).T
    lengths = np.linalg.norm(normals, axis=0) + 1e-300
    normals, shortfall = normals / lengths, shortfall / lengths
    dual = np.vstack([normals, shortfall / shortfall.max()])
    binding = nnls(dual, np.eye(len(dual))[-1], maxiter=50 * len(lengths) + 100)[0] > 0
    basis, sizes, mixing = np.linalg.svd(normals[:, binding], full_matrices=False)
    kept = sizes > REPEATED * sizes.max(initial=0.0)
    active = np.zeros((len(coef), np.count_nonzero(kept)))
    active[columns] = solve_triangular(root, basis[:, kept], lower=True, trans="T")
    moves = inverse.dot(active)
    move = np.zeros(len(coef))
    for _ in range(2):
        # After a very long move, the second turn mends its rounding.
        shortfall = (constraints.bound - constraints.matrix @ (coef + move)) / lengths
        move += moves @ (mixing[kept] @ shortfall[binding] / sizes[kept])
    return move, Active(active, moves)
