"""Newton's step under linear inequality constraints."""

from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.symmetric import Symmetric


class Constrained(NamedTuple):
    coef: Array
    inverse: Symmetric
    """The inverse Hessian within the subspace that the active constraints leave free."""
    lost: Array
    """By column, the degrees of freedom that the active constraints take away before any penalty."""


def constrain(coef: Array, inverse: Symmetric, constraints: Array) -> Constrained:
    """The point nearest to `coef`, in the Hessian's metric, at which constraints·coef ≥ 0.

    With V = LL' the inverse Hessian and A the constraints, it is coef + V·A'·m, where m ≥ 0 minimises
    |L'A'm + L⁻¹coef|: the dual problem is non-negative least squares (Lawson and Hanson 1974, chapter 23).
    """
    from scipy.linalg import orth, solve_triangular
    from scipy.optimize import nnls

    lost = np.zeros(len(coef))
    columns = np.flatnonzero(constraints.any(axis=0))
    limits, own = constraints[:, columns], coef[columns]
    if not (limits @ own).min() < 0:
        return Constrained(coef, inverse, lost)
    root = np.linalg.cholesky(inverse.block(columns))
    normals = (limits @ root).T
    normals /= np.linalg.norm(normals, axis=0)
    whitened = solve_triangular(root, own, lower=True)
    multipliers, _ = nnls(normals, -whitened, maxiter=50 * len(limits) + 100)
    # An orthonormal basis for the active normals copes with constraints that repeat one another.
    held = orth(normals[:, multipliers > 0], 1e-10)
    active = np.zeros((len(coef), held.shape[1]))
    active[columns] = solve_triangular(root, held, lower=True, trans="T")
    moves = inverse.dot(active)
    return Constrained(
        coef - moves @ (held.T @ whitened),
        inverse.plus(moves, -np.eye(held.shape[1])),
        np.einsum("ij,ij->i", moves, active),
    )
