"""`cc`: the cyclic cubic spline, parameterised by its values at its knots (Wood 2017, §5.3.2)."""

import numpy as np

from batten.smooths.bases.cp import periodic_splines
from batten.smooths.bases.knots import cycle, quantiles, roughness_root, with_ends
from batten.smooths.basis import Basis, from_root
from batten.smooths.local import Curve
from batten.smooths.request import Request


def learn(request: Request) -> Basis:
    """k knots at quantiles of the distinct values and the period's ends. The first is also the last."""
    low, high, values = cycle(request)
    if request.knots is not None and len(request.knots) > 2:
        request.size_of_knots(0, 4)
        knots = request.knots
    else:
        places = with_ends(values, low, high)
        # By default, no more columns than the data has places in the cycle.
        most = len(places) if request.margin.k else min(len(places), len(values) + 1)
        knots = quantiles(places, request.size(10, 4, most))
    splines, wrap = periodic_splines(knots, 3)
    transform = wrap @ np.linalg.inv(splines.matrix(knots[:-1]) @ wrap)
    root = roughness_root(splines, 2) @ transform
    return from_root(Curve(request.variable, splines), transform, root, len(knots) - 2)
