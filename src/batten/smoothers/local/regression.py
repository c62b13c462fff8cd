"""Local polynomial regression by its definition (Cleveland and Devlin 1988), on arrays.

The fit at a target is the value there of the polynomial that minimises Σ wᵢ Tᵢ (yᵢ − p(xᵢ))², where
Tᵢ is the tricube of xᵢ's distance over that of the ⌊n · span⌋-th nearest point.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.smoothers.local.monomials import Monomials, monomials
from batten.smoothers.local.one_predictor import Line, nearest_sorted, prepare_line, window_radii
from batten.smoothers.local.several_predictors import nearest_and_radii, tricubes, window_sums
from batten.smoothers.local.tiles import Tiles, tile
from batten.smoothers.local.windows import Response, Sums, Windows

# A point this near the rim has no weight, so that rounding cannot decide whether a tie is inside.
_RIM = 1e-9
# Between the data, the degree is lowered where the fit would have this many times the variance of one row.
_WILDEST = 100.0
SOLVED_AT_ONCE = 4096
# With fewer rows than this, reading them all finds a radius sooner than tiles do.
_TILED_ROWS = 30_000


class Prepared(NamedTuple):
    """A response, with the rows laid out for summing: along a line, or as one matrix."""

    response: Response
    rows: Line | Array


@dataclass(frozen=True, eq=False)
class LocalRegression:
    """The fixed part of a local regression: `points` (n × d, sorted by the first column) and the window."""

    points: Array
    span: float
    degree: int

    @property
    def count(self) -> int:
        """The number of points in a window."""
        return window_count(len(self.points), self.span)

    @property
    def basis(self) -> Monomials:
        return monomials(self.points.shape[1], self.degree)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        return bounding_box(self.points)

    @cached_property
    def _tiles(self) -> Tiles:
        return tile(self.points)

    def prepare(self, response: Response) -> Prepared:
        """Lay out a response whose rows are in the order of the points."""
        if self.points.shape[1] == 1:
            return Prepared(response, prepare_line(self.points[:, 0], response, self.count))
        return Prepared(response, np.column_stack([self.points, *response]))

    def at(self, targets: Array, prepared: Prepared) -> Array:
        """The fit l′y, the leverage of a row of unit weight, and the variance of l′y, as three rows.

        All three are NaN for a window with no weight in it.
        """
        (response, rows), results = prepared, np.empty((3, len(targets)))
        for start in range(0, len(targets), SOLVED_AT_ONCE):
            some = slice(start, start + SOLVED_AT_ONCE)
            windows = self.windows(targets[some])
            sums = rows.sums(windows) if isinstance(rows, Line) else window_sums(rows, windows, self.basis)
            _, results[:, some] = self.solve(windows, sums, response)
        return results

    def operator(self, windows: Windows, weights: Array) -> Array:
        """The matrix L for which L y is the fit at each window's target."""
        response, basis = Response(weights, weights, weights), self.basis
        sums = window_sums(np.column_stack([self.points, *response]), windows, basis)
        coef, _ = self.solve(windows, sums, response)
        operator = tricubes(windows, self.points)
        for centre in np.unique(sums.centre):
            own = np.flatnonzero(sums.centre == centre)
            unit = windows.scale[own].max() or 1.0
            terms = weights * basis.at((self.points - self.points[centre]) * unit)
            operator[own] *= (
                coef[own] * (windows.scale[own, None] / unit) ** basis.powers[: basis.size] @ terms
            )
        return operator

    def windows(self, targets: Array, radius: Array | None = None) -> Windows:
        """The window of each target, which reaches to its `count`-th nearest point unless given a `radius`.

        One with no point strictly inside it gives equal weights to the points on its rim.
        """
        if self.points.shape[1] == 1:
            x, at = self.points[:, 0], np.ascontiguousarray(targets[:, 0])
            nearest, own = nearest_sorted(x, at), window_radii(x, at, self.count)
        elif len(self.points) >= _TILED_ROWS and self.points.shape[1] < 4:
            nearest, own = self._tiles.nearest_and_radii(targets, self.count)
        else:
            nearest, own = nearest_and_radii(self.points, targets, self.count)
        radius = (own if radius is None else radius) * np.sqrt(max(self.span, 1.0))
        hollow = np.linalg.norm(targets - self.points[nearest], axis=1) >= radius * (1 - _RIM)
        reach = radius * np.where(hollow, 1 + _RIM, 1 - _RIM)
        return Windows(targets, reach, 1 / np.where(hollow, np.inf, radius), nearest)

    def solve(self, windows: Windows, sums: Sums, response: Response) -> tuple[Array, Array]:
        """The coefficients a of each target's weights lᵢ = wᵢ Tᵢ zᵢ′a, and the three rows of `at`."""
        basis, nearest = self.basis, windows.nearest
        z = basis.at((windows.targets - self.points[sums.centre]) * windows.scale[:, None]).T
        polynomials = basis.orthonormal(sums.gram)[0]
        values = np.einsum("tjk,tk->tj", polynomials, z)
        scatter = sums.scatter[:, basis.product]
        inside = ((windows.targets >= self.box[0]) & (windows.targets <= self.box[1])).all(axis=1)
        for degree in range(self.degree, -1, -1):
            coef = np.einsum("tj,tjk->tk", values, polynomials)
            variance = np.einsum("tj,tj->t", coef, np.einsum("tjk,tk->tj", scatter, coef))
            wild = inside & (variance * response.weights[nearest] ** 2 > _WILDEST * response.spread[nearest])
            if not degree or not wild.any():
                break
            values[np.ix_(wild, basis.powers[: basis.size] == degree)] = 0.0
        fit = np.einsum("tk,tk->t", coef, sums.moment[:, : basis.size])
        results = np.array([fit, np.einsum("tj,tj->t", values, values), np.maximum(variance, 0.0)])
        return coef, np.where(sums.gram[:, 0] > 0, results, np.nan)


def window_count(points: float, span: float) -> int:
    """⌊points · span⌋, with an allowance for rounding, and from one point to all."""
    return max(int(points * min(span, 1.0) + 1e-5), 1)


def bounding_box(points: Array) -> tuple[Array, Array]:
    """The least and greatest of each coordinate, for points that are sorted by the first."""
    others = points.T[1:]
    return np.array([points[0, 0], *map(np.min, others)]), np.array([points[-1, 0], *map(np.max, others)])
