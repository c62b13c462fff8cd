"""Local polynomial regression by its definition (Cleveland and Devlin 1988), on arrays.

The fit at a target is the value there of the polynomial that minimises Σ wᵢ Tᵢ (yᵢ − p(xᵢ))², where
Tᵢ is the tricube of xᵢ's distance over that of the ⌊n · span⌋-th nearest point.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.data import parallel_map
from batten.smoothers.local.monomials import Monomials, monomials
from batten.smoothers.local.one_predictor import Line, nearest_sorted, prepare_line, window_radii
from batten.smoothers.local.several_predictors import distances_between, sums_in_space
from batten.smoothers.local.windows import Response, Windows

# A point this near the rim has no weight, so that rounding cannot decide whether a tie is inside.
_RIM = 1e-9
# A term is left out when the earlier ones explain all but this share of it.
_ALIASED = 1e-11
# Between the data, the degree is lowered where the fit would have this many times the variance of one row.
_WILDEST = 100.0
_SOLVED_AT_ONCE = 4096


class Sums(NamedTuple):
    """For each window and monomial z: Σ wTz, Σ wTzy and Σ spread · T²z."""

    gram: Array
    moment: Array
    scatter: Array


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
        n = len(self.points)
        return min(max(int(n * min(self.span, 1.0) + 1e-5), 1), n)

    @property
    def basis(self) -> Monomials:
        return monomials(self.points.shape[1], self.degree)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        return bounding_box(self.points)

    def prepare(self, response: Response) -> Prepared:
        """Lay out a response whose rows are in the order of the points."""
        if self.points.shape[1] == 1:
            return Prepared(response, prepare_line(self.points[:, 0], response, self.count))
        return Prepared(response, np.column_stack([self.points, *response]))

    def at(self, targets: Array, prepared: Prepared) -> Array:
        """The fit l′y, the leverage of a row of unit weight, and the variance of l′y, as three rows.

        All three are NaN for a window with no weight in it.
        """
        response, rows = prepared
        batch = 2**19 // rows.cost(self.count) if isinstance(rows, Line) else 2**18 // len(rows)
        batch = min(max(batch, 1), _SOLVED_AT_ONCE)

        def summed(start: int) -> tuple[Any, ...]:
            some = targets[start : start + batch]
            if isinstance(rows, Line):
                windows, sums = self._line(some, rows)
            else:
                windows, sums = self._space(some, rows, distances_between(some, self.points))
            return *windows, *sums

        # Summing is shared among threads in small batches, and solving is vectorised over many.
        results, stride = np.empty((3, len(targets))), batch * (_SOLVED_AT_ONCE // batch)
        for first in range(0, len(targets), stride):
            parts = parallel_map(summed, range(first, min(first + stride, len(targets)), batch))
            joined = [np.concatenate(each) for each in zip(*parts, strict=True)]
            _, results[:, first : first + stride] = self._solve(
                Windows(*joined[:4]), Sums(*joined[4:]), response
            )
        return results

    def operator(self, weights: Array, targets: Array | None = None, radii: Array | None = None) -> Array:
        """The matrix L of fitted = L y, at the points or at `targets`. `radii` replace the windows' own."""
        targets, response = self.points if targets is None else targets, Response(weights, weights, weights)
        distance = distances_between(targets, self.points)
        windows, sums = self._space(targets, np.column_stack([self.points, *response]), distance, radii)
        coef, _ = self._solve(windows, sums, response)
        u = distance * windows.scale[:, None]
        root = (1 - u * u * u) * (distance <= windows.reach[:, None])
        z = (self.points - self.points[windows.nearest, None]) * windows.scale[:, None, None]
        return weights * root * root * root * np.einsum("ktn,tk->tn", self.basis.at(z), coef)

    def radii(self, targets: Array) -> Array:
        """The distance from each target to the last point of its window."""
        if self.points.shape[1] == 1:
            return window_radii(self.points[:, 0], np.ascontiguousarray(targets[:, 0]), self.count)
        batches = np.array_split(targets, min(1 + len(targets) * len(self.points) // 2**18, len(targets)))
        return np.concatenate(
            parallel_map(lambda some: self._radii(distances_between(some, self.points)), batches)
        )

    def _radii(self, distances: Array) -> Array:
        return np.partition(distances, self.count - 1, axis=1)[:, self.count - 1].copy()

    def _windows(self, targets: Array, radius: Array, nearest: Index, closest: Array) -> Windows:
        """A window with no point strictly inside it gives equal weights to the points on its rim."""
        radius = radius * np.sqrt(max(self.span, 1.0))
        hollow = closest >= radius * (1 - _RIM)
        reach = radius * np.where(hollow, 1 + _RIM, 1 - _RIM)
        return Windows(targets, reach, 1 / np.where(hollow, np.inf, radius), nearest)

    def _line(self, targets: Array, line: Line) -> tuple[Windows, Sums]:
        x, at = self.points[:, 0], np.ascontiguousarray(targets[:, 0])
        nearest = nearest_sorted(x, at)
        windows = self._windows(targets, window_radii(x, at, self.count), nearest, abs(x[nearest] - at))
        sums = line.sums(windows)
        return windows, Sums(sums[:, :5], sums[:, 5:8], sums[:, 8:])

    def _space(
        self, targets: Array, rows: Array, distances: Array, radii: Array | None = None
    ) -> tuple[Windows, Sums]:
        radius = self._radii(distances) if radii is None else radii
        nearest = distances.argmin(axis=1)
        windows = self._windows(targets, radius, nearest, distances[np.arange(len(targets)), nearest])
        sums = sums_in_space(rows, distances, windows, self.basis)
        return windows, Sums(sums[:, 0], sums[:, 1], sums[:, 2])

    def _solve(self, windows: Windows, sums: Sums, response: Response) -> tuple[Array, Array]:
        """The coefficients a of each target's weights lᵢ = wᵢ Tᵢ zᵢ′a, and the three rows of `at`."""
        basis, nearest = self.basis, windows.nearest
        z = basis.at((windows.targets - self.points[nearest]) * windows.scale[:, None]).T
        polynomials = _orthonormal(sums.gram[:, basis.product])
        values = np.einsum("tjk,tk->tj", polynomials, z)
        scatter = sums.scatter[:, basis.product]
        inside = ((windows.targets >= self.box[0]) & (windows.targets <= self.box[1])).all(axis=1)
        for degree in range(self.degree, -1, -1):
            coef = np.einsum("tj,tjk->tk", values, polynomials)
            variance = np.einsum("tj,tj->t", coef, np.einsum("tjk,tk->tj", scatter, coef))
            wild = inside & (variance * response.weights[nearest] ** 2 > _WILDEST * response.spread[nearest])
            if not degree or not wild.any():
                break
            values[np.ix_(wild, basis.powers == degree)] = 0.0
        fit = np.einsum("tk,tk->t", coef, sums.moment[:, : basis.size])
        results = np.array([fit, np.einsum("tj,tj->t", values, values), np.maximum(variance, 0.0)])
        return coef, np.where(sums.gram[:, 0] > 0, results, np.nan)


def _orthonormal(gram: Array) -> Array:
    """For each Gram matrix, the rows of coefficients that Gram–Schmidt gives; zeros for an aliased term."""
    size = gram.shape[1]
    left = gram.transpose(1, 2, 0).copy()
    rows = np.zeros_like(left)
    for k in range(size):
        kept = left[k, k] > _ALIASED * abs(gram[:, k, k])
        inverse_norm = 1 / np.sqrt(np.where(kept, left[k, k], np.inf))
        rows[k, k] = 1.0
        rows[k, : k + 1] *= inverse_norm
        overlap = left[k + 1 :, k] * inverse_norm
        rows[k + 1 :, : k + 1] -= overlap[:, None] * rows[k, : k + 1]
        left[k + 1 :, k + 1 :] -= overlap[:, None] * overlap
    return rows.transpose(2, 0, 1)


def bounding_box(points: Array) -> tuple[Array, Array]:
    """The least and greatest of each coordinate, for points that are sorted by the first."""
    others = points.T[1:]
    return np.array([points[0, 0], *map(np.min, others)]), np.array([points[-1, 0], *map(np.max, others)])
