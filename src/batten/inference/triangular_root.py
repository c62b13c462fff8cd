"""The triangular root of a covariance, in the coefficients that the textbook gives each smooth.

The correction for the choice of smoothness depends on which root is taken, and so on how each basis is
written. The engine rotates a basis to make its penalty diagonal, and here that is undone.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array, Index
from batten.data import Factor
from batten.design.design import Span
from batten.engine.splines import BSplines
from batten.fitting.fit import Fit
from batten.smooths import Smooth
from batten.smooths.local import Curve, Local, Product, Projected, Scaled

BY_KNOTS = ("cr", "cs", "cc")
"""These are written by their values at their knots (Wood 2017, section 5.3)."""
BY_GRID = ("te", "ti")
"""These are written by their values on a grid: of their margins' knots, or of even steps (section 5.6)."""
BY_SPLINES = ("ps", "cp", "bs", "ad")
"""These are written by the coefficients of their B-splines."""


def triangular_root(fit: Fit, matrix: Array) -> Array | None:
    """R with RR' = `matrix` that is upper triangular in the textbook's coefficients; None if it is singular.

    Terms are taken in the order of their labels, so that their order in the formula does not matter.
    """
    aliased = fit.solution.aliased
    spans = sorted(fit.design.spans.values(), key=lambda span: (span.part is not None, span.label))
    places = [own[~aliased[own]] for own in (_ordered(span, fit.solution.penalty.diagonal) for span in spans)]
    backwards = np.concatenate(places)[::-1]
    lower, failed = lapack.dpotrf(matrix[np.ix_(backwards, backwards)], lower=True)
    if failed:
        return None
    root, first = np.zeros((len(matrix), len(lower))), 0
    root[backwards] = lower[:, ::-1]
    for span, kept in zip(spans, places, strict=True):
        own, first = slice(first, first + len(kept)), first + len(kept)
        if len(kept) and (textbook := _textbook(fit, span)) is not None:
            # An RQ factorisation. If side conditions leave more rows than columns, the first go unused.
            rotation = np.linalg.qr((_centred(textbook) @ root[span.columns, own])[::-1].T)[0]
            if rotation.shape[1] == len(kept):
                root[:, own] = root[:, own] @ rotation[:, ::-1]
    return root


def _ordered(span: Span, penalty: Array) -> Index:
    """A thin plate spline's columns go from the smoothest to the roughest, and then its null space."""
    if span.part is None or span.part.basis != "tp":
        return span.columns
    own = penalty[span.columns]
    return span.columns[np.argsort(np.where(own == 0, np.inf, own), kind="stable")]


def _textbook(fit: Fit, span: Span) -> Array | None:
    """The map from the span's coefficients to the textbook's, if those are others."""
    part, term = span.part, span.term
    if part is None or part.basis not in BY_KNOTS + BY_GRID + BY_SPLINES:
        return None
    assert isinstance(term, Smooth)
    curves = dict(_curves(term.local))
    if curves.keys() != set(part.variables):
        return None
    levels = next((each.levels for each in fit.design.variables if each.label == part.by), None)

    def at(*sides: Array) -> Array:
        """The span's columns on the grid of these values of its variables."""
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


def _centred(textbook: Array) -> Array:
    """Centring leaves one coefficient too many, and Householder's reflection absorbs it (section 1.8.1)."""
    if len(textbook) != textbook.shape[1] + 1:
        return textbook
    constraint = np.linalg.qr(textbook, mode="complete")[0][:, -1:]
    return np.linalg.qr(constraint, mode="complete")[0][:, 1:].T @ textbook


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
