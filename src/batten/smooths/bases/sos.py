"""`sos`: splines on the sphere (Wahba 1981; Wendelberger 1981), of latitude and longitude in degrees."""

import re

import numpy as np

from batten.arrays import Array
from batten.smooths.bases import tp
from batten.smooths.bases.kernels import Kernel, check_degrees, low_rank, unit_vectors
from batten.smooths.basis import Basis
from batten.smooths.covariates import Covariates


def construct(covariates: Covariates) -> Basis:
    """`m` is 0 for the second-order spline, 1 to 4 for Wahba's pseudo-splines, and −1 or −2 for Duchon's."""
    labels, (m,) = covariates.margin.variables, covariates.parameters(0)
    if len(labels) != 2:
        raise covariates.error('needs two variables for bs = "sos": latitude, then longitude.')
    if m not in range(-2, 5):
        raise covariates.error("needs a whole `m` from -2 to 4.")
    check_degrees(labels, *covariates.values.T)
    if is_longitude(labels[0]) and is_latitude(labels[1]):
        raise covariates.error(
            f"takes latitude and then longitude, and these names look swapped. Put `{labels[1]}` first."
        )
    name, shape = ("wahba", m) if m > 0 else ("duchon", 3 + m) if m else ("wendelberger", 0.0)
    order = 2 if m == -1 else 1
    k, knots, weights = tp.choose_knots(covariates, 50, 3 * order - 1, tp.EXACT_POINTS, _on_sphere)
    knots = knots / np.linalg.norm(knots, axis=1, keepdims=True)  # A mean of points lies inside.
    return low_rank(covariates, Kernel(name, shape, on_sphere=True), order, k, knots, weights, proper=False)


def _on_sphere(degrees: Array) -> Array:
    """The distinct places: a pole has every longitude, and 180° east is 180° west."""
    return np.unique(unit_vectors(*degrees.T).T.round(14) + 0.0, axis=0)


def is_latitude(label: str) -> bool:
    return bool({"lat", "latitude"} & _words(label))


def is_longitude(label: str) -> bool:
    return bool({"lon", "long", "lng", "longitude"} & _words(label))


def _words(label: str) -> set[str]:
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", label)}
