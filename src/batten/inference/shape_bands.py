"""The covariance from which a curve with a shape gets its band.

The covariance given the active constraints is too small twice over. Another sample would have made other
constraints active. And a curve that is known to have a shape is often gentle, so that the criterion makes it
straight, and leaves no variance for a bend. So the band is that of the same model without the constraints,
and with each of the curve's variance components, 1/λ, raised by its standard error.
"""

from typing import NamedTuple

import numpy as np

from batten.arrays import Array, unit_columns
from batten.engine.symmetric import Symmetric
from batten.fitting.fit import Fit
from batten.inference.working_model import chosen_penalties, penalised
from batten.smooths import Smooth


class Widening(NamedTuple):
    """What is added to the covariance: factor·core·factor'."""

    factor: Array
    core: Array


def widened_for_shapes(fit: Fit, covariance: Symmetric) -> Symmetric:
    widening = shape_widening(fit)
    return covariance if widening is None else covariance.plus(*widening)


def shape_widening(fit: Fit) -> Widening | None:
    """What the covariance given the constraints lacks, or None for a model with no shape."""
    fit = fit.whole
    if "shape_widening" in fit.results:
        return fit.results["shape_widening"]
    design, solution = fit.design, fit.solution
    shaped = [
        columns[~solution.aliased[columns]]
        for term, columns in zip(design.terms, design.places, strict=True)
        if isinstance(term, Smooth) and term.constraints is not None
    ]
    if not shaped:
        return None
    columns, penalty = np.concatenate(shaped), solution.penalty.diagonal.copy()
    chosen = unit_columns(design.size, columns)
    influence = solution.information.dot(penalised(fit, penalty).inverse.dot(chosen))[columns]
    for part in chosen_penalties(fit, columns):
        # The information about log λ is tr((F·S⁻¹·Sⱼ)²)/2, where F = (X'WX + S)⁻¹·X'WX.
        own = (
            influence
            * np.divide(part, solution.penalty.diagonal, out=np.zeros(len(part)), where=part > 0)[columns]
        )
        error = np.sqrt(2 / max(np.vdot(own, own.T), 1e-200))
        penalty = np.maximum(penalty - part, 0.0) + part / (1 + error)
    # The other coefficients follow the curves' by a regression that no penalty or constraint on those alters.
    tall = penalised(fit, penalty).inverse.dot(chosen)
    regression = np.linalg.solve(tall[columns], tall.T).T
    return Widening(regression, fit.scale * (tall[columns] - solution.inverse.block(columns)))
