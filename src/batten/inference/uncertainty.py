"""The covariance and the degrees of freedom, corrected for the choice of the smoothing parameters.

With V = (X'WX + S)⁻¹, J = ∂coef/∂log_sp and C the covariance of log_sp, the corrected covariance is
φV + JCJ' + φ·Σₖₗ Cₖₗ·(∂R/∂ρₖ)(∂R/∂ρₗ)', where RR' = V (Wood, Pya and Säfken 2016, section 4). The last
term, which is small, depends on which root R is. It is the paper's triangular one, unless the model is
very wide, has a group block or has a shape. Then it is the root that changes least: ∂R/∂ρₖ = −V·λₖSₖ·R/2.
"""

import numpy as np
from scipy.linalg import block_diag

from batten.arrays import Array
from batten.engine.gram import by_group
from batten.engine.penalty import Penalty
from batten.engine.problem import Optimum
from batten.engine.symmetric import Dense, Grouped, Symmetric
from batten.errors import warn
from batten.fitting.fit import Fit, stored
from batten.inference.shape_bands import widened_for_shapes
from batten.inference.triangular_root import triangular_root

LOG_SP_PRIOR_VARIANCE = 10.0
"""The last term stays finite for a smoothing parameter on a plateau only if it has a prior."""
MOST_TRIANGULAR_WORK = 1e10
"""The smoothing parameters times the cube of the columns."""
FLAT = 1e-6
"""A criterion with less curvature than this says nothing about a parameter."""


def covariance(fit: Fit, unconditional: bool = False) -> Symmetric:
    """That of the engine's coefficients, with the smoothing parameters' uncertainty if `unconditional`."""
    return widened_for_shapes(fit, _given_constraints(fit, unconditional))


def _given_constraints(fit: Fit, unconditional: bool) -> Symmetric:
    if not unconditional or not len(fit.solution.log_sp):
        return fit.covariance
    if not has_posterior(fit):
        warn(
            f"{fit.request.method} gives no uncertainty for the smoothing parameters, so unconditional=True "
            'changes nothing. Fit with method="REML".'
        )
        return fit.covariance
    return corrected_covariance(fit)


def has_posterior(fit: Fit) -> bool:
    """Whether smoothing parameters were chosen by a criterion that is a likelihood for them."""
    chosen = fit.solution.optimum is not None and len(fit.solution.log_sp) > 0
    return chosen and fit.request.method in ("REML", "ML")


def corrected_edf(fit: Fit) -> float:
    """tr(corrected covariance·X'WX)/φ."""
    if not has_posterior(fit) or not fit.scale > 0:
        return fit.edf
    return float(corrected_covariance(fit).product_diagonal(fit.solution.information).sum()) / fit.scale


def parameter_covariance(optimum: Optimum, prior_precision: float = 0.0) -> Array:
    """The criterion's inverse Hessian, with zeros for parameters that are at a bound or on a plateau."""
    hessian = (optimum.hessian + optimum.hessian.T) / 2
    kept = np.flatnonzero(~optimum.at_bound & (hessian.diagonal() > FLAT) & np.isfinite(hessian).all(axis=0))
    values, vectors = np.linalg.eigh(hessian[np.ix_(kept, kept)])
    variances = np.where(values > FLAT, 1 / (np.maximum(values, FLAT) + prior_precision), 0.0)
    inverse = np.zeros_like(hessian)
    inverse[np.ix_(kept, kept)] = (vectors * variances) @ vectors.T
    return inverse


@stored("corrected_covariance")
def corrected_covariance(fit: Fit) -> Symmetric:
    """For a fit that `has_posterior`."""
    solution, optimum, count = fit.solution, fit.solution.optimum, len(fit.solution.log_sp)
    assert optimum is not None
    spread = parameter_covariance(optimum, 1 / LOG_SP_PRIOR_VARIANCE)[:count, :count]
    inverse, penalty, slopes = solution.inverse, solution.penalty, optimum.coef_slopes
    values, vectors = np.linalg.eigh(spread)
    changes = [penalty.along(direction) for direction in (vectors * np.sqrt(np.maximum(values, 0.0))).T]
    shaped = any(getattr(term, "constraints", None) is not None for term in fit.design.terms)
    if shaped:
        # The coefficients can move only where the active constraints let them.
        slopes = -inverse.dot(penalty.slopes(solution.coef).T)
    widened: Symmetric
    if isinstance(inverse, Grouped):
        widened = _widened_groups(inverse, penalty, spread / 4)
    elif shaped or count * len(solution.coef) ** 3 > MOST_TRIANGULAR_WORK:
        matrix = inverse.matrix
        middle = sum(change.dot(change.dot(matrix).T) for change in changes)
        widened = Dense(matrix + matrix @ (middle / 4) @ matrix)
    else:
        widened = Dense(inverse.matrix + _triangular_term(fit, inverse.matrix, changes))
    return widened.scaled(fit.scale).plus(slopes, parameter_covariance(optimum)[:count, :count])


def _triangular_term(fit: Fit, inverse: Array, changes: list[Penalty]) -> Array:
    """Σₖ ∂ₖR·∂ₖR' for the triangular root R and independent changes Dₖ in S, where ∂ₖR = −R·Φ(R'DₖR).

    Φ keeps the upper triangle and halves the diagonal.
    """
    if (root := triangular_root(fit, inverse)) is None:
        # Only a fit that has not converged can have so singular a covariance.
        return np.zeros_like(inverse)
    halving = np.tri(root.shape[1]).T - np.eye(root.shape[1]) / 2
    middle = np.zeros_like(halving)
    for change in changes:
        turn = root.T @ change.dot(root) * halving
        middle += turn @ turn.T
    return root @ middle @ root.T


def _widened_groups(inverse: Grouped, penalty: Penalty, spread: Array) -> Grouped:
    """V + Σₖₗ spreadₖₗ·V·Dₖ·V·Dₗ·V for V = E + UKU', where Dₖ = λₖSₖ.

    With Aₖ = E·Dₖ·U and Nₖ = U'·Dₖ·U, each product expands to
    EDₖEDₗE + (Aₖ + UKNₖ)·K·(Aₗ + UKNₗ)' + EDₖAₗKU' + UKAₖ'DₗE + UK·U'DₖAₗ·KU'.
    Aₖ is zero unless Dₖ penalises the groups, so few columns are added to U.
    """
    groups, factor, core, first = inverse.groups, inverse.factor, inverse.core, inverse.first
    parts = penalty.parts
    grouped = np.flatnonzero(parts[:, first:].any(axis=1))
    mixed = spread @ parts

    def through_groups(diagonal: Array, right: Array) -> Array:
        product = np.zeros_like(right)
        product[first:] = by_group(groups, diagonal[first:, None] * right[first:])
        return product

    own = core @ penalty.congruences(factor)
    partners = np.tensordot(spread, own, 1)
    inner = core + (own @ partners).sum(axis=0) @ core
    blocks, cross, added = groups.copy(), np.zeros_like(factor), []
    for k in grouped:
        added.append(through_groups(parts[k], factor))
        cross += (through_groups(mixed[k], added[-1]) + added[-1] @ partners[k]) @ core
        inner += core @ (factor.T * mixed[k]) @ added[-1] @ core
        left, right = (each[k, first:].reshape(len(groups), 1, -1) for each in (parts, mixed))
        blocks += (groups * left) @ (groups * right) @ groups
    identity = np.eye(len(core))
    cores = (
        np.block([[inner, identity], [identity, 0 * core]]),
        np.kron(spread[np.ix_(grouped, grouped)], core),
    )
    return Grouped(blocks, np.hstack([factor, cross, *added]), block_diag(*cores))
