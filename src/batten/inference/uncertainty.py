"""The covariance and the degrees of freedom, corrected for the choice of the smoothing parameters.

With V = (X'WX + S)⁻¹, J = ∂coef/∂log_sp and C the covariance of log_sp, the corrected covariance is
φV + JCJ' + φ·Σₖₗ Cₖₗ·(∂R/∂ρₖ)(∂R/∂ρₗ)', where RR' = V (Wood, Pya and Säfken 2016, section 4). The last
term depends on which root R is. It is the paper's triangular one, unless the model is
very wide, has many groups or has a shape. Then it is the root that changes least: ∂R/∂ρₖ = −V·λₖSₖ·R/2.
"""

import numpy as np

from batten.arrays import Array
from batten.engine.penalty import Penalty
from batten.engine.problem import Optimum
from batten.engine.symmetric import Dense, Symmetric, independent_changes
from batten.errors import warn
from batten.fitting.fit import Fit, stored
from batten.inference.shape_bands import widened_for_shapes
from batten.inference.triangular_root import triangular_root

LOG_SP_PRIOR_VARIANCE = 10.0
"""The last term stays finite for a smoothing parameter on a plateau only if it has a prior."""
MOST_TRIANGULAR_WORK = 1e10
"""The smoothing parameters times the cube of the columns."""
MOST_EXPANDED = 400
"""Up to this many columns, the AIC takes the triangular root even if the fit eliminated its groups."""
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
    inverse, information, size = fit.solution.inverse, fit.solution.information, len(fit.solution.coef)
    if not isinstance(inverse, Dense) and size <= MOST_EXPANDED:
        whole = _corrected(fit, Dense(inverse.block(np.arange(size))))
        return float(information.dot(whole.block(np.arange(size))).trace()) / fit.scale
    return float(corrected_covariance(fit).product_diagonal(information).sum()) / fit.scale


def parameter_covariance(optimum: Optimum, prior_precision: float = 0.0) -> Array:
    """The criterion's inverse Hessian, with zeros for parameters that are at a bound or on a plateau."""
    hessian = (optimum.exact_hessian + optimum.exact_hessian.T) / 2
    kept = np.flatnonzero(~optimum.at_bound & (hessian.diagonal() > FLAT) & np.isfinite(hessian).all(axis=0))
    values, vectors = np.linalg.eigh(hessian[np.ix_(kept, kept)])
    variances = np.where(values > FLAT, 1 / (np.maximum(values, FLAT) + prior_precision), 0.0)
    inverse = np.zeros_like(hessian)
    inverse[np.ix_(kept, kept)] = (vectors * variances) @ vectors.T
    return inverse


@stored("corrected_covariance")
def corrected_covariance(fit: Fit) -> Symmetric:
    """For a fit that `has_posterior`."""
    return _corrected(fit, fit.solution.inverse)


def _corrected(fit: Fit, inverse: Symmetric) -> Symmetric:
    solution, optimum, count = fit.solution, fit.solution.optimum, len(fit.solution.log_sp)
    assert optimum is not None
    spread = parameter_covariance(optimum, 1 / LOG_SP_PRIOR_VARIANCE)[:count, :count]
    penalty, slopes = solution.penalty, optimum.coef_slopes
    shaped = any(getattr(term, "constraints", None) is not None for term in fit.design.terms)
    if shaped:
        # The coefficients can move only where the active constraints let them.
        slopes = -inverse.dot(penalty.slopes(solution.coef).T)
    size = len(solution.coef)
    if shaped or count * size**3 > MOST_TRIANGULAR_WORK or not isinstance(inverse, Dense):
        widened = inverse.widened(penalty, spread / 4)
    else:
        matrix = inverse.matrix
        widened = Dense(matrix + _triangular_term(fit, matrix, independent_changes(penalty, spread)))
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
