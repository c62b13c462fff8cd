"""`bs`: B-splines with a penalty on a derivative (Wood 2017, Statistics and Computing 27)."""

import numpy as np

from batten.engine.splines import BSplines
from batten.smooths.bases.knots import even_splines, roughness_root
from batten.smooths.basis import Basis, from_root
from batten.smooths.covariates import Covariates
from batten.smooths.local import Curve


def construct(covariates: Covariates) -> Basis:
    """k B-splines with the penalty ∫ f⁽ᵒʳᵈᵉʳ⁾², where `m = c(degree, order)`."""
    degree = covariates.orders(3, 2)[0]
    order = covariates.orders(3, max(degree - 1, 0))[1]
    if degree < max(order, 1):
        raise covariates.error(
            "needs m = c(degree, order) with a degree of 1 or more, and no less than the order."
        )
    covariates.check_unit(degree)
    if covariates.knots is not None and len(covariates.knots) == 4:
        splines = _extended(covariates, degree)
    else:
        splines = even_splines(covariates, degree, 10, degree + 1)
    k = splines.size
    return from_root(
        Curve(covariates.variable, splines), np.eye(k), roughness_root(splines, order), k - order
    )


def _extended(covariates: Covariates, degree: int) -> BSplines:
    """Even knots between the middle two of four, and one interval from there to each of the outer two."""
    assert covariates.knots is not None
    low, start, end, high = covariates.knots
    covariates.covering(low, high)
    inner = np.linspace(start, end, covariates.size(10, degree + 3) - degree - 1)
    steps = np.arange(degree + 1) * (inner[1] - inner[0])
    return BSplines(np.concatenate([low - steps[::-1], inner, high + steps]), degree)
