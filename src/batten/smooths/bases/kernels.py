"""Low-rank splines from any function of distance (Wood 2003): what `gp`, `ds` and `sos` share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.polynomial.polynomial import polyval

from batten.arrays import Array
from batten.data import Columns
from batten.errors import BattenError, listing
from batten.smooths.bases import tp
from batten.smooths.bases.distances import slabs, squared_distances
from batten.smooths.bases.eigen import BLOCK, extend_dense, greatest_eigenpairs, leading_eigenpairs
from batten.smooths.bases.radial import ThinPlate, monomials
from batten.smooths.basis import Basis
from batten.smooths.covariates import Covariates
from batten.smooths.local import numbers

LEAST_EIGENVALUE = 1e-15
"""As a share of the greatest. Below it an eigenvalue is rounding, and may even have the wrong sign."""
_MATERN = {1: (1, 1), 2: (1, 1, 1 / 3), 3: (1, 1, 2 / 5, 1 / 15)}


def _spherical(r: Array, _: float) -> Array:
    r = np.minimum(r, 1.0)
    return 1 + r * (0.5 * r * r - 1.5)


def _matern(r: Array, kappa: float) -> Array:
    return np.exp(-r) * polyval(r, _MATERN[int(kappa)])


def _duchon(r: Array, power: float) -> Array:
    """±rᵖ, times log r if p is even, with the sign that makes the penalty positive (Duchon 1977)."""
    values = (-1.0) ** (power // 2 + 1) * r ** int(power)
    return values if power % 2 else values * np.log(r + (r == 0))


def _wendelberger(chord: Array, _: float) -> Array:
    """Σₗ (2l + 1)/(l(l + 1))²·Pₗ(z)/4π, for the cosine z of the angle. `spence(1 − x)` is the dilogarithm."""
    from scipy.special import spence

    return (1 - math.pi**2 / 6 + spence(chord * chord / 4)) / (4 * math.pi)


def _wahba(chord: Array, order: float) -> Array:
    """(q/m! − 1/(m + 1)!)/2π, with q = ∫₀¹ (1 − h)ᵐ/√(1 − 2hz + h²) dh (Wahba 1981, §3).

    The integrals Iⱼ of hʲ in place of (1 − h)ᵐ obey j·Iⱼ = chord + (2j − 1)·z·Iⱼ₋₁ − (j − 1)·Iⱼ₋₂.
    """
    m, z = int(order), 1 - chord * chord / 2
    before = np.log1p(2 / np.maximum(chord, 1e-15))
    last = chord - 1 + z * before
    q = before - m * last
    for j in range(2, m + 1):
        before, last = last, (chord + (2 * j - 1) * z * last - (j - 1) * before) / j
        q += (-1) ** j * math.comb(m, j) * last
    return (q / math.factorial(m) - 1 / math.factorial(m + 1)) / (2 * math.pi)


KERNELS: dict[str, Callable[[Array, float], Array]] = {
    "spherical": _spherical,
    "exponential": lambda r, power: np.exp(-(r**power)),
    "matern": _matern,
    "duchon": _duchon,
    "wendelberger": _wendelberger,
    "wahba": _wahba,
}


@dataclass(frozen=True)
class Kernel:
    """One of the `KERNELS`, of the distance over `range`. On a sphere, the distance is the chord."""

    name: str
    shape: float = 0.0
    range: float = 1.0
    on_sphere: bool = False

    @property
    def is_valid(self) -> bool:
        shapes = {"matern": (1.5, 2.5, 3.5), "wahba": (1, 2, 3, 4)}.get(self.name)
        return self.range > 0 and (self.shape in shapes if shapes else 0 <= self.shape <= 100)

    def __call__(self, a: Array, b: Array) -> Array:
        return KERNELS[self.name](np.sqrt(squared_distances(a, b)) / self.range, self.shape)


def unit_vectors(latitude: Array, longitude: Array) -> Array:
    """Points on the sphere, one row a coordinate, from degrees."""
    north, east = np.radians(latitude), np.radians(longitude)
    return np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])


@dataclass(frozen=True)
class KernelSpline(ThinPlate):
    """The dense columns [kernel(x, knots)·delta, monomials(x)]."""

    kernel: Kernel

    def _radial(self, points: Array) -> Array:
        return self.kernel(points, self.knots)

    def _points(self, variables: Columns) -> Array:
        if not self.kernel.on_sphere:
            return super()._points(variables)
        latitude, longitude = (numbers(variables, label) for label in self.variables)
        check_degrees(self.variables, latitude, longitude)
        return unit_vectors(latitude, longitude)


def check_degrees(labels: tuple[str, ...], latitude: Array, longitude: Array) -> None:
    north, east = (float(np.abs(each).max(initial=0.0)) for each in (latitude, longitude))
    if north > 90 or east > 360:
        label, size, most = (labels[0], north, 90) if north > 90 else (labels[1], east, 360)
        swapped = east <= 90 and north <= 360
        raise BattenError(
            f"A smooth on the sphere takes latitude and then longitude, in degrees, and `{label}` reaches "
            f"{size:g} in size, past {most}. "
            + (f"They look swapped: put `{labels[1]}` first." if swapped else "Convert them to degrees.")
        )


def low_rank(
    covariates: Covariates, kernel: Kernel, order: int, k: int, knots: Array, weights: Array, proper: bool
) -> Basis:
    """f(x) = Σ δⱼ·kernel(x, xⱼ) + a polynomial of degree below `order`, with the penalty δ'Eδ.

    δ is confined to the leading eigenvectors of E, as for `tp`. Unless the kernel is a `proper` covariance,
    δ is also orthogonal to the polynomials.
    """
    variables, shares = covariates.margin.variables, weights / weights.sum()
    centre = np.zeros(3) if kernel.on_sphere else shares @ knots
    points = np.ascontiguousarray((knots - centre).T)
    polynomials = monomials(points, order) * np.sqrt(shares)[:, None]
    norms = np.linalg.norm(polynomials, axis=0)
    if not tp.independent(polynomials, norms):
        raise covariates.error(
            f"has collinear variables, {listing(variables)}, or too few values of one. Drop one."
        )
    free, roots = len(norms), np.sqrt(shares * min(weights.sum(), tp.EXACT_POINTS))
    matrix = np.empty((len(knots), len(knots)))
    for part in slabs(len(knots), len(knots)):
        matrix[part] = kernel(points[:, part], points) * roots[part, None] * roots
    count = k - free * proper
    found = leading_eigenpairs(partial(extend_dense, matrix), len(knots), count, BLOCK)
    values, vectors = found or greatest_eigenpairs(matrix, count)
    values, vectors = values[(falling := np.argsort(-np.abs(values)))], vectors[:, falling]

    allowed = np.eye(count)
    if not proper:
        # A power of the distance has the data's unit, so these columns are scaled to a variance of 1.
        allowed = tp.null_space(vectors.T @ polynomials)
        columns = (vectors * values) @ allowed / roots[:, None]
        allowed /= np.sqrt(shares @ (columns - shares @ columns) ** 2 * len(knots) / (len(knots) - 1))
    penalty, rotation = np.linalg.eigh(allowed.T @ (values[:, None] * allowed))
    diagonals, textbook = np.zeros((1, k)), np.eye(k)
    diagonals[0, :-free] = np.maximum(penalty / penalty[-1], LEAST_EIGENVALUE)
    textbook[:-free, :-free] = rotation
    delta = roots[:, None] * (vectors @ allowed @ rotation)
    transform = np.diag(np.append(np.ones(k - free), 1 / norms))
    local = KernelSpline(variables, centre, points, order, delta, kernel)
    basis = Basis(local, transform, diagonals, (float(penalty[-1]),), textbook)
    return replace(basis, textbook=textbook @ transform) if covariates.alone else basis
