"""Shapes, as sign constraints on the divided differences of B-spline coefficients, or of levels' values."""

import math

import numpy as np

from batten.arrays import Array
from batten.engine.splines import BSplines
from batten.errors import BattenError, unknown
from batten.smooths.basis import kron
from batten.smooths.local import Curve, Indicator, Local, Product, Projected

# The derivative that each shape constrains, and its sign.
SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
MAX_CONSTRAINTS = 5000
"""Each step of the fit solves a least-squares problem with a column for each."""


def check_shape(term: str, shape: tuple[str, ...], curve: bool) -> None:
    """Only a `curve`, which is a margin of one number or ordered factor and is not cyclic, can have one."""
    for name in shape:
        if name not in SHAPES:
            raise BattenError(f"{term} has an unknown `shape`. {unknown('shape', name, SHAPES)}")
    if len({SHAPES[name][0] for name in shape}) < len(set(shape)):
        raise BattenError(f"{term} has opposite shapes. Keep one of them.")
    if not curve:
        raise BattenError(
            f"{term} cannot have a shape, which needs one number or ordered factor, and a basis that is not "
            "cyclic. Remove `shape`, or give it to one margin of te()."
        )


def shape_constraints(
    term: str, shapes: tuple[tuple[str, ...], ...], local: Local, transform: Array
) -> Array:
    """A, with rows of unit length, such that A·coef ≥ 0 gives each margin its shapes.

    B-splines are not negative. So a surface has a shape along one margin, throughout the others' ranges, if
    the curve that multiplies each of their B-splines has it (Pya and Wood 2015, §2.2).
    """
    margins = [_positive(term, each) for each in (local.factors if isinstance(local, Product) else (local,))]
    blocks = []
    for index, shape in enumerate(shapes):
        if shape:
            factors = [matrix for _, matrix in margins]
            factors[index] = _along(term, shape, margins[index][0]) @ factors[index]
            if math.prod(map(len, factors)) > MAX_CONSTRAINTS:
                raise BattenError(
                    f"{term} needs over {MAX_CONSTRAINTS:,} constraints for its shape. Use a smaller k, "
                    'with bs = "cr" or "ps".'
                )
            blocks.append(kron(*factors))
    rows = np.vstack(blocks)
    return _distinct(rows @ transform, np.linalg.norm(np.abs(rows) @ np.abs(transform), axis=1))


def _positive(term: str, margin: Local) -> tuple[Curve | Indicator, Array]:
    """The functions, none negative, of which a margin is made; and the matrix that makes its columns."""
    inner, matrix = (margin.inner, margin.matrix) if isinstance(margin, Projected) else (margin, None)
    if not isinstance(inner, Curve | Indicator):
        raise BattenError(
            f'{term} can have a shape only if each margin is a spline of one variable, as "cr" is.'
        )
    return inner, np.eye(inner.size) if matrix is None else matrix


def _along(term: str, shape: tuple[str, ...], margin: Curve | Indicator) -> Array:
    """The combinations of one margin's coefficients that must not be negative."""
    signs = dict(SHAPES[name] for name in shape)
    slopes = (
        _slopes(term, margin.splines) if isinstance(margin, Curve) else np.diff(np.eye(margin.size), axis=0)
    )
    if 2 not in signs:
        return signs[1] * slopes
    if len(slopes) < 2:
        raise BattenError(f"{term} needs three or more levels to be convex or concave.")
    rows = signs[2] * np.diff(slopes, axis=0)
    # A monotone slope keeps its sign if it has it at the end where it is nearest to zero.
    return np.vstack([signs[1] * slopes[0 if signs[1] == signs[2] else -1], rows]) if 1 in signs else rows


def _slopes(term: str, splines: BSplines) -> Array:
    """The map to the coefficients of f′, which settle the shape on the whole real line.

    f′ is a spline with the coefficients p(cᵢ − cᵢ₋₁)/(tᵢ₊ₚ − tᵢ) (de Boor 2001, ch. X). It is positive if
    they are, and it rises if they do. Beyond the range f′ keeps its last value.
    """
    if splines.beyond != "linear":
        raise BattenError(f"{term} cannot have a shape, as it does not extrapolate linearly. Remove `m`.")
    knots, degree, size = splines.knots, splines.degree, splines.size
    slopes = np.diff(np.eye(size), axis=0) * (degree / (knots[degree + 1 : -1] - knots[1:size]))[:, None]
    # The outermost coefficients lie beyond the range, where only the slope at its end matters.
    slopes[[0, -1]] = splines.matrix(knots[[degree, size]], 1)
    return slopes


def _distinct(rows: Array, magnitudes: Array) -> Array:
    """Unit rows, without those that a natural spline's end conditions make zero or equal to the next."""
    norms = np.linalg.norm(rows, axis=1)
    kept = norms > 1e-11 * magnitudes
    rows = rows[kept] / norms[kept, None]
    return rows[np.linalg.norm(np.diff(rows, axis=0, prepend=0.0), axis=1) > 1e-9]
