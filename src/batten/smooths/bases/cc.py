"""`cc`: the cyclic cubic spline, parameterised by its values at its knots (Wood 2017, §5.3.2)."""

import numpy as np

from batten.smooths.bases.cp import periodic_splines
from batten.smooths.bases.knots import cycle, quantiles, roughness_root, with_ends
from batten.smooths.basis import Basis, from_root
from batten.smooths.covariates import Covariates
from batten.smooths.local import Curve


def construct(covariates: Covariates) -> Basis:
    """k knots at quantiles of the distinct values and the period's ends. The first is also the last."""
    low, high, values = cycle(covariates)
    if covariates.knots is not None and len(covariates.knots) > 2:
        covariates.size_of_knots(0, 4)
        knots = covariates.knots
    else:
        places = with_ends(values, low, high)
        # By default, no more columns than the data has places in the cycle.
        most = len(places) if covariates.margin.k else min(len(places), len(values) + 1)
        knots = quantiles(places, covariates.size(10, 4, most))
    splines, wrap = periodic_splines(knots, 3)
    transform = wrap @ np.linalg.inv(splines.matrix(knots[:-1]) @ wrap)
    root = roughness_root(splines, 2) @ transform
    return from_root(Curve(covariates.variable, splines), transform, root, len(knots) - 2)
