"""`gp`: a Gaussian process of low rank, with a linear trend (Kammann and Wand 2003)."""

import math

import numpy as np

from batten.arrays import Array
from batten.smooths.bases import tp
from batten.smooths.bases.distances import slabs, squared_distances
from batten.smooths.bases.kernels import Kernel, low_rank
from batten.smooths.basis import Basis
from batten.smooths.covariates import Covariates

COVARIANCES = {
    1: ("spherical", 0.0),
    2: ("exponential", 1.0),
    3: ("matern", 1.5),
    4: ("matern", 2.5),
    5: ("matern", 3.5),
}


def construct(covariates: Covariates) -> Basis:
    """`m` is the covariance, its range and its power. A negative first value leaves out the trend."""
    choice, reach, power = covariates.parameters(3, 0, 1)
    if abs(choice) not in COVARIANCES or not 0 < power <= 2:
        raise covariates.error(
            "needs m = c(covariance, range, power). The covariance is 1 (spherical), 2 (power exponential, "
            "with a power above 0 and up to 2), or 3 to 5 (Matérn), and negative for no linear trend."
        )
    dimension = len(covariates.margin.variables)
    free = 1 if choice < 0 else dimension + 1
    default = dimension + 1 + (10, 30, 100)[min(dimension, 3) - 1]
    k, knots, weights = tp.choose_knots(covariates, default, free + 1, tp.EXACT_POINTS)
    name, shape = COVARIANCES[abs(int(choice))]
    kernel = Kernel(name, power if abs(choice) == 2 else shape, reach if reach > 0 else _diameter(knots))
    return low_rank(covariates, kernel, 1 if choice < 0 else 2, k, knots, weights, proper=True)


def _diameter(knots: Array) -> float:
    """The greatest distance between two knots, which is Kammann and Wand's range."""
    points = np.ascontiguousarray(knots.T)
    parts = slabs(len(knots), len(knots))
    return math.sqrt(max(squared_distances(points[:, part], points).max() for part in parts))
