"""Shapes, as sign constraints on the divided differences of a curve's B-spline coefficients."""

import numpy as np

from batten.arrays import Array
from batten.engine.splines import BSplines
from batten.errors import BattenError, unknown

# The derivative that each shape constrains, and its sign.
SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


def check_shape(term: str, shape: tuple[str, ...], curve: bool) -> None:
    """Only a `curve`, an s() of one number that is not cyclic, can have one."""
    for name in shape:
        if name not in SHAPES:
            raise BattenError(f"{term} has an unknown `shape`. {unknown('shape', name, SHAPES)}")
    if len({SHAPES[name][0] for name in shape}) < len(set(shape)):
        raise BattenError(f"{term} has opposite shapes. Keep one of them.")
    if not curve:
        raise BattenError(
            f"{term} cannot have a shape, which needs s() of one number and a basis that is not cyclic. "
            "Remove `shape`."
        )


def shape_constraints(term: str, shape: tuple[str, ...], splines: BSplines, transform: Array) -> Array:
    """A, with rows of unit length, such that A·coef ≥ 0 gives the shape on the whole real line.

    f′ is a spline with the coefficients p(cᵢ − cᵢ₋₁)/(tᵢ₊ₚ − tᵢ) (de Boor 2001, ch. X). It is positive if
    they are, and it rises if they do. Beyond the range f′ keeps its last value.
    """
    if splines.beyond != "linear":
        raise BattenError(f"{term} cannot have a shape, as it does not extrapolate linearly. Remove `m`.")
    knots, degree, size = splines.knots, splines.degree, splines.size
    signs = dict(SHAPES[name] for name in shape)
    slopes = np.diff(np.eye(size), axis=0) * (degree / (knots[degree + 1 : -1] - knots[1:size]))[:, None]
    # The outermost coefficients lie beyond the range, where only the slope at its end matters.
    slopes[[0, -1]] = splines.matrix(knots[[degree, size]], 1)
    if 2 not in signs:
        rows = signs[1] * slopes
    else:
        rows = signs[2] * np.diff(slopes, axis=0)
        if 1 in signs:
            # A monotone slope keeps its sign if it has it at the end where it is nearest to zero.
            rows = np.vstack([signs[1] * slopes[0 if signs[1] == signs[2] else -1], rows])
    return _distinct(rows @ transform, np.linalg.norm(np.abs(rows) @ np.abs(transform), axis=1))


def _distinct(rows: Array, magnitudes: Array) -> Array:
    """Unit rows, without those that a natural spline's end conditions make zero or equal to the next."""
    norms = np.linalg.norm(rows, axis=1)
    kept = norms > 1e-11 * magnitudes
    rows = rows[kept] / norms[kept, None]
    return rows[np.linalg.norm(np.diff(rows, axis=0, prepend=0.0), axis=1) > 1e-9]
