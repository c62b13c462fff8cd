"""Each smooth's map to its textbook coefficients, for a file of format 1, which does not hold it.

The corrected AIC depends on that map. The releases that wrote format 1 found it by evaluating the smooth's
columns, and so does this, so that a saved model keeps its AIC.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data import Factor
from batten.design.variables import Variable
from batten.engine.splines import BSplines
from batten.smooths import Part, Smooth
from batten.smooths.local import Curve, Local, Product, Projected, Scaled

BY_KNOTS = ("cr", "cs", "cc")
"""These are written by their values at their knots (Wood 2017, section 5.3)."""
BY_GRID = ("te", "ti")
"""These are written by their values on a grid: of their margins' knots, or of even steps (section 5.6)."""
BY_SPLINES = ("ps", "cp", "bs", "ad")
"""These are written by the coefficients of their B-splines."""


def with_textbook(term: Smooth, penalty: Array, variables: tuple[Variable, ...]) -> Smooth:
    """The term with a map for each part. `penalty` is the diagonal of the fit's, over the term's columns."""
    parts = (replace(each, textbook=_textbook(term, each, penalty, variables)) for each in term.parts)
    return replace(term, parts=tuple(parts))


def _textbook(term: Smooth, part: Part, penalty: Array, known: tuple[Variable, ...]) -> Array | None:
    if part.basis == "tp":
        # Its columns went from the smoothest to the roughest, and then its null space.
        own = penalty[part.columns]
        return np.eye(len(own))[np.argsort(np.where(own == 0, np.inf, own), kind="stable")]
    if part.basis not in BY_KNOTS + BY_GRID + BY_SPLINES:
        return None
    curves = dict(_curves(term.local))
    if curves.keys() != set(part.variables):
        return None
    levels = next((each.levels for each in known if each.label == part.by), None)

    def at(*sides: Array) -> Array:
        """The part's columns on the grid of these values of its variables."""
        grid = [each.ravel() for each in np.meshgrid(*sides, indexing="ij")]
        by: Any = np.ones(len(grid[0]))
        if levels:
            by = Factor(np.full(len(by), levels.index(str(part.level)), np.int32), levels)
        variables = {str(part.by): by} | dict(zip(curves, grid, strict=True))
        return term.rows(variables).times(term.transform)[:, part.columns]

    if part.basis in BY_KNOTS:
        return at(*map(_knots, curves.values()))
    if part.basis in BY_SPLINES:
        (splines,) = curves.values()
        points = _steps(splines, (splines.degree + 1) * len(_knots(splines)))
        return np.linalg.lstsq(splines.matrix(points), at(points))[0].astype(np.float64)
    sides, inside = [], [_steps(each, 8)[3:4] for each in curves.values()]
    for axis, splines in enumerate(curves.values()):
        # Along a line, the columns span as many functions as this margin has.
        knots = _knots(splines)
        line = at(*inside[:axis], _steps(splines, 4 * len(knots)), *inside[axis + 1 :])
        size = int(np.linalg.matrix_rank(line, rtol=1e-9))
        sides.append(knots[-size:] if len(knots) - size in (0, 1) else np.linspace(knots[0], knots[-1], size))
    return at(*sides)


def _curves(local: Local) -> Iterator[tuple[str, BSplines]]:
    if isinstance(local, Curve):
        yield local.variable, local.splines
    elif isinstance(local, Product):
        for each in local.factors:
            yield from _curves(each)
    elif isinstance(local, Projected | Scaled):
        yield from _curves(local.inner)


def _knots(splines: BSplines) -> Array:
    """Those within the range. In a cycle, the last is the first."""
    return splines.knots[splines.degree : splines.size + (splines.beyond != "periodic")]


def _steps(splines: BSplines, count: int) -> Array:
    """Points over the range, as many between each pair of knots."""
    knots = splines.knots[splines.degree : splines.size + 1]
    return np.interp(np.linspace(0, len(knots) - 1, count), np.arange(len(knots)), knots)
