"""A local regression of one response, ready to evaluate anywhere: exact, or interpolated to a tolerance.

Above `EXACT_ROWS`, the data is cut into boxes. In each, a quartic is fitted by least squares to exact
values at over twice as many nodes as it has terms. A box is halved until the quartic misses no node by
more than a small share of a standard error. Sparse boxes, and all outside, are fitted directly.
On many rows in several predictors, a direct fit is from `cells` wherever two sizes of cell agree on it.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.data.table import spans
from batten.smoothers.local.cells import Cells, pool_rows
from batten.smoothers.local.monomials import monomials
from batten.smoothers.local.regression import SOLVED_AT_ONCE, LocalRegression, Prepared, bounding_box
from batten.smoothers.local.windows import Response
from batten.threads import parallel_map

EXACT_ROWS = 5000
_TOLERANCE, _TOLERANCE_ON_LINE = 0.05, 0.03
_DEGREE = 4
_PILOT_ROWS = 48
# By the number of predictors. Larger boxes all but never pass, so they are not tried.
_BOXES_PER_WINDOW = (2, 8, 50, 400)
# On a line, this many exact fits cost no more than trying a box.
_FEWEST_ON_LINE = 60
_POOLED_ROWS = 15_000
# How far fits from cells and from cells twice as wide may differ. The former err far less.
_AGREEMENT = 0.04
# Sums about one centre have too few digits for a term with a smaller share of its own.
_LEAST_SHARE = 1e-7


class Patch(NamedTuple):
    """A box, and the coefficients in it of the fit, the leverage and the variance."""

    low: Array
    high: Array
    coef: Array


@dataclass(frozen=True, eq=False)
class Surface:
    regression: LocalRegression
    prepared: Prepared
    patches: tuple[Patch, ...] = ()

    @property
    def response(self) -> Response:
        return self.prepared.response

    def at(self, targets: Array) -> Array:
        """The fit, the leverage of a row of unit weight and the variance of the fit, as three rows."""
        results = np.full((3, len(targets)), np.nan)
        if self.patches and len(targets):
            parallel_map(lambda rows: self._interpolate(targets[rows], results[:, rows]), spans(len(targets)))
        if len(exact := np.flatnonzero(np.isnan(results[0]))):
            exact = exact[targets[exact, 0].argsort()]
            distinct, inverse = distinct_rows(targets[exact])
            results[:, exact] = self._direct(distinct)[:, inverse]
        return results

    @cached_property
    def _noise(self) -> float:
        """A low estimate of the residual standard deviation, from exact fits at a few rows."""
        regression, response, rows = self.regression, self.response, self._pilot_rows
        residuals = response.y[rows] - regression.at(regression.points[rows], self.prepared)[0]
        sizes = np.nan_to_num(abs(residuals)) * np.sqrt(response.weights[rows])
        return float(np.sqrt(np.mean(np.sort(sizes)[:-2] ** 2)))

    @property
    def _pilot_rows(self) -> Index:
        return np.linspace(0, len(self.response.y) - 1, _PILOT_ROWS + 2).astype(int)[1:-1]

    @cached_property
    def _cells(self) -> tuple[Cells, Cells] | None:
        """Fine and coarse cells about the densest of a few rows, if they save work."""
        regression, rows = self.regression, self.prepared.rows
        if not isinstance(rows, np.ndarray) or len(rows) < _POOLED_ROWS:
            return None
        radii = regression.windows(regression.points[self._pilot_rows]).reach
        # The cells' error goes as side⁴, and must keep pace with a standard error, which goes as 1 / √count.
        side = float(np.quantile(radii, 0.25)) / (3 * regression.count ** (1 / 8))
        if side <= 1e-9 * np.ptp(regression.box, axis=0).max():
            return None
        fine = pool_rows(rows, self._pilot_rows[radii.argmin()], side, regression.basis)
        return None if fine is None else (fine, fine.coarser())

    def _direct(self, targets: Array) -> Array:
        """The three rows of `at`, without the patches."""
        results = np.full((3, len(targets)), np.nan)
        if self._cells is not None:
            for start in range(0, len(targets), SOLVED_AT_ONCE):
                some = slice(start, start + SOLVED_AT_ONCE)
                results[:, some] = self._from_cells(targets[some], *self._cells)
        exact = np.isnan(results[0])
        results[:, exact] = self.regression.at(targets[exact], self.prepared)
        return results

    def _from_cells(self, targets: Array, fine: Cells, coarse: Cells) -> Array:
        """NaN where the cells cannot be trusted."""
        regression, basis = self.regression, self.regression.basis
        windows = regression.windows(targets)
        sums = fine.sums(windows, basis)
        results = regression.solve(windows, sums, self.response)[1]
        miss = abs(regression.solve(windows, coarse.sums(windows, basis), self.response)[1] - results)
        sound = (basis.orthonormal(sums.gram)[1] > _LEAST_SHARE).all(axis=1) & (windows.scale > 0)
        close = (miss[0] <= _AGREEMENT * self._noise * np.sqrt(results[2])) & (
            miss[1:] <= _AGREEMENT / 4 * results[1:]
        ).all(axis=0)
        return np.where(sound & close, results, np.nan)

    def _interpolate(self, targets: Array, results: Array) -> None:
        """Fill in the results for the targets that lie in a patch."""
        order = targets[:, 0].argsort() if (targets[1:, 0] < targets[:-1, 0]).any() else slice(None)
        ordered, found = targets[order], results.copy()
        basis = monomials(targets.shape[1], _DEGREE)
        for low, high, coef in self.patches:
            if low[0] <= ordered[-1, 0] and high[0] >= ordered[0, 0]:
                rows = _within(ordered, low, high)
                half = np.where(high > low, high - low, 1.0) / 2
                found[:, rows] = coef @ basis.at((ordered[rows] - (low + high) / 2) / half)
        for row, values in zip(results, found, strict=True):
            row[order] = values


def fit_surface(regression: LocalRegression, response: Response) -> Surface:
    """Smooth `response`, whose rows are in the order of the regression's points."""
    plain = Surface(regression, regression.prepare(response))
    if len(regression.points) <= EXACT_ROWS:
        return plain
    points = distinct_rows(regression.points)[0]
    nodes, design, solver = _nodes(points.shape[1])
    on_line = points.shape[1] == 1
    tolerance = _TOLERANCE_ON_LINE if on_line else _TOLERANCE
    patches: list[Patch] = []
    cells, fewest = [points], _FEWEST_ON_LINE if on_line else 2 * len(nodes)
    most = len(points) * min(regression.span, 1.0) / _BOXES_PER_WINDOW[points.shape[1] - 1]
    while cells := _small_cells(cells, most, fewest):
        boxes = [bounding_box(cell) for cell in cells]
        targets = np.concatenate([np.clip(low + nodes * (high - low), low, high) for low, high in boxes])
        values = plain._direct(targets).reshape(3, len(cells), len(nodes))
        coef = values @ solver
        (fit, _, variance), miss = values, abs(coef @ design - values)
        allowed = tolerance * plain._noise * np.sqrt(variance) + 1e-11 * abs(fit).max(axis=1, keepdims=True)
        close = ((miss[0] <= allowed) & (miss[2] <= tolerance * variance)).all(axis=1)
        patches += [Patch(*boxes[i], coef[:, i]) for i in np.flatnonzero(close)]
        cells = [half for i in np.flatnonzero(~close) for half in _halves(cells[i])]
    surface = replace(plain, patches=tuple(patches))
    # What is cached does not depend on the patches.
    vars(surface).update(vars(plain) | vars(surface))
    return surface


def patch_terms(dimension: int) -> int:
    """The number of coefficients in a patch's polynomial."""
    return monomials(dimension, _DEGREE).size


def distinct_rows(points: Array) -> tuple[Array, Index]:
    """The distinct rows of points that are sorted by their first column, and where each row is among them."""
    fresh = np.ones(len(points), dtype=bool)
    np.not_equal(points[1:, 0], points[:-1, 0], out=fresh[1:])
    if fresh.all():
        return points, np.arange(len(points))
    if points.shape[1] > 1:
        return np.unique(points, axis=0, return_inverse=True)
    return points[fresh], fresh.cumsum() - 1


@cache
def _nodes(dimension: int) -> tuple[Array, Array, Array]:
    """Nodes in the unit cube, the quartic's terms at them, and the map from values to coefficients."""
    basis = monomials(dimension, _DEGREE)
    if dimension <= 2:
        line = np.linspace(0, 1, 13 if dimension == 1 else 6)
        even = np.stack(np.meshgrid(*[line] * dimension), axis=-1).reshape(-1, dimension)
    else:
        corners = np.stack(np.meshgrid(*[[0.0, 1.0]] * dimension), axis=-1).reshape(-1, dimension)
        # Multiples of the roots of primes fill a cube evenly, where a grid would need too many nodes.
        steps = np.sqrt([2, 3, 5, 7][:dimension])
        even = np.concatenate([corners, np.arange(1, 2 * basis.size)[:, None] * steps % 1])
    # Chebyshev's spacing crowds the nodes towards the faces, where a polynomial strays most.
    z = -np.cos(np.pi * even)
    design = basis.at(z)
    return (z + 1) / 2, design, np.asarray(np.linalg.pinv(design), dtype=float)


def _small_cells(cells: list[Array], most: float, fewest: int) -> list[Array]:
    """Halve the cells that hold over `most` points, and leave out those that are cheaper done exactly."""
    small = []
    for cell in cells:
        if len(cell) > fewest:
            small += _small_cells(_halves(cell), most, fewest) if len(cell) > most else [cell]
    return small


def _halves(cell: Array) -> list[Array]:
    low, high = bounding_box(cell)
    axis = (high - low).argmax()
    middle = min((low[axis] + high[axis]) / 2, np.nextafter(high[axis], -np.inf))
    if axis == 0:
        cut = cell[:, 0].searchsorted(middle, "right")
        return [cell[:cut], cell[cut:]]
    below = cell[:, axis] <= middle
    return [cell[below], cell[~below]]


def _within(targets: Array, low: Array, high: Array) -> slice | Index:
    """The rows in a box, of targets that are sorted by their first column."""
    slab = slice(targets[:, 0].searchsorted(low[0]), targets[:, 0].searchsorted(high[0], "right"))
    if targets.shape[1] == 1:
        return slab
    return slab.start + np.flatnonzero(((targets[slab] >= low) & (targets[slab] <= high)).all(axis=1))
