"""`ps`: the P-spline (Eilers and Marx 1996)."""

import numpy as np

from batten.smooths.bases.knots import even_splines
from batten.smooths.basis import Basis, from_root
from batten.smooths.covariates import Covariates
from batten.smooths.local import Curve


def construct(covariates: Covariates) -> Basis:
    """k B-splines on even knots, with a penalty on the differences of their coefficients."""
    degree, order = degree_and_order(covariates)
    splines = even_splines(covariates, degree, 10, order + 1)
    identity = np.eye(splines.size)
    root = np.diff(identity, order, axis=0)
    return from_root(Curve(covariates.variable, splines), identity, root, len(root))


def degree_and_order(covariates: Covariates) -> tuple[int, int]:
    """`m = c(degree − 1, order of the differences)`. A single value serves for both."""
    first, order = covariates.orders(2, 2)
    return first + 1, first if len(covariates.margin.m) == 1 else order
