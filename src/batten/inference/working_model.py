"""The fit's working model under other penalties. It needs no rows, and is the model itself if Gaussian.

The working model is the quadratic expansion of the deviance at the fit. With H = X'WX and the fit's own
coefficients b and penalty S, the deviance at b + δ is D − 2δ'Sb + δ'Hδ.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.engine.factor import damped_factor
from batten.engine.symmetric import Symmetric
from batten.fitting.fit import Fit


class Penalised(NamedTuple):
    """The working model's minimum under one penalty, with no shape imposed."""

    coef: Array
    inverse: Symmetric
    """(H + penalty)⁻¹."""
    logdet: float
    """log|H + penalty|."""
    deviance: float
    """With the penalty, and taking the fit's own deviance to be its scale times its residual df."""


def penalised(fit: Fit, penalty: Array) -> Penalised:
    """With this in the place of the diagonal penalties. Any others stay as they are."""
    solution = fit.solution
    whole = replace(solution.penalty, diagonal=penalty)
    factor = damped_factor(solution.information, whole, solution.aliased)
    score = solution.penalty.dot(solution.coef)
    coef = factor.solve(solution.information.dot(solution.coef) + score)
    change = coef - solution.coef
    deviance = fit.scale * fit.df_residual + change @ (solution.information.dot(change) - 2 * score)
    return Penalised(coef, factor.inverse(), factor.logdet, float(deviance + coef @ whole.dot(coef)))


def chosen_penalties(fit: Fit, columns: Index) -> Array:
    """The diagonal of λⱼSⱼ within these columns, for each λⱼ that was chosen and acts on them."""
    inside = np.zeros(fit.design.size)
    inside[columns] = ~fit.solution.aliased[columns]
    diagonals = fit.solution.penalty.parts * inside
    return diagonals[diagonals.any(axis=1)]


def balanced(fit: Fit, diagonals: Array) -> Array:
    """The penalties, each scaled to be as large as the information in its columns."""
    sizes = (diagonals > 0) @ fit.solution.information.diagonal()
    return diagonals * (sizes / diagonals.sum(axis=1))[:, None]
