"""`lo(x)` and `lo(x, z)`: local regression as a term of a backfit.

As in R's gam package, `span` is a share of the distinct values of one variable but of the rows of two,
and two variables keep their own units. The local fits are computed at some targets, and a fine spline
through them stands for the curve, so that a model holds no rows.
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from batten.arrays import Array, Index
from batten.data import ROW, Columns, Source
from batten.data.source import not_in_memory
from batten.design.frame import Rows
from batten.engine.blocks import Block, cross
from batten.engine.splines import BSplines
from batten.smoothers.backfitting.spec import Spec
from batten.smoothers.backfitting.term import Action, Directions, greville
from batten.smoothers.local.interpolation import distinct_rows
from batten.smoothers.local.one_predictor import window_radii
from batten.smoothers.local.regression import LocalRegression, window_count
from batten.smoothers.local.several_predictors import from_squared_distances, nearest_and_radii
from batten.smoothers.local.windows import Windows
from batten.smooths.local import Curve, Local, Product, numbers
from batten.threads import parallel_map

MOST_SITES = 4096
"""Beyond this many distinct points in a plane, the rows in each cell of a grid are pooled."""
SITES_PER_KNOT = 10
"""The same for a line."""
DATA_TARGETS = (600, 2000)
"""The most data points among the targets, on a line and in a plane."""
NODE_WEIGHT = 1e-3
"""That of a node of the lattice, where there may be no data, against a target that is a data point."""
LOST_VARIANCE = 1e-5
"""The share of the smoother's squared singular values that is left out."""


class Through(NamedTuple):
    """The fine spline through values at the targets, by least squares: B′W, and Cholesky's factor of B′WB."""

    weighted: Any
    factor: tuple[Array, bool]

    def coef(self, values: Array) -> Array:
        return cho_solve(self.factor, self.weighted @ values, check_finite=False)


@dataclass(frozen=True)
class LoessTerm:
    spec: Spec
    local: Local
    polynomials: Array
    regression: LocalRegression
    """Its points are the sites at which rows are pooled."""
    site_of: Index
    """By a row's position in the data."""
    at_sites: Block
    windows: Windows
    """Those of the targets, with the radii that they have before any pooling."""
    through: Through

    follows_tally = True

    def tally(self, variables: Columns, weights: Array) -> Array:
        """The weight at each site."""
        return np.bincount(self.site_of[np.asarray(variables[ROW])], weights, len(self.at_sites)).astype(
            float
        )

    def directions(self, tally: Array) -> Directions:
        """The leading singular vectors, both left and right, of the smoother without its polynomials."""
        masses = self.at_sites.transpose_matvec(tally)
        # The curve is also wanted between the data.
        masses += 0.01 * masses.mean()
        root = np.sqrt(masses)[:, None]
        operator = _residualised(self._smoothed(tally, self.at_sites.sparse()), self.polynomials, masses)
        left = root * operator / root.T
        right = root * _residualised(left.T / root, self.polynomials, masses)
        energy, vectors = np.linalg.eigh(left @ left.T + right @ right.T)
        kept = (energy.cumsum() > LOST_VARIANCE * energy.sum()) & (energy > 1e-12)
        return Directions(vectors[:, kept][:, ::-1] / root, np.ones(np.count_nonzero(kept)), masses)

    def action(self, directions: Directions, gram: Array, tally: Array) -> Action:
        """The smoother's effect on each curve, times gram⁻¹."""
        curves = directions.curves
        values = _residualised(self.at_sites.times(curves), self.at_sites.times(self.polynomials), tally)
        effect = (curves.T * directions.masses) @ self._smoothed(tally, values)
        # The ridge is for curves that vanish at the data, and keeps a smoother that interpolates solvable.
        ridge = 1e-8 * tally.sum() / directions.masses.sum() * np.eye(len(gram))
        return Action(np.linalg.solve(gram + ridge, effect.T).T, np.zeros(len(gram)))

    def _smoothed(self, tally: Array, values: Any) -> Array:
        """The B-spline coefficients of the smooth of each column of values at the sites."""
        step = max(2**19 // len(tally), 1)

        def some(start: int) -> Array:
            windows = self.windows.take(slice(start, start + step))
            return self.regression.operator(windows, tally) @ values

        return self.through.coef(
            np.concatenate(parallel_map(some, range(0, len(self.windows.targets), step)))
        )


def loess_term(spec: Spec, values: list[Array], source: Source[Rows]) -> LoessTerm:
    """The term for variables with these distinct values."""
    if not source.in_memory:
        raise not_in_memory(spec.text)
    positions, rows, frequencies = _sorted_rows(spec, source)
    points, point_of = distinct_rows(rows)
    line = len(values) == 1
    knots = _knot_count(spec, len(points))
    axes = [BSplines(np.pad(_marks(each, knots), 3, "edge")) for each in values]
    curves = tuple(map(Curve, spec.variables, axes))
    local: Local = curves[0] if line else Product(curves)

    def splines_at(places: Array) -> Block:
        return local.rows(dict(zip(spec.variables, places.T, strict=True)))

    nodes = np.stack(np.meshgrid(*map(greville, axes), indexing="ij"), axis=-1).reshape(-1, len(axes))
    chosen = (
        np.linspace(0, len(points) - 1, min(len(points), DATA_TARGETS[len(axes) - 1])).round().astype(int)
    )
    targets = np.concatenate([nodes, points[chosen]])
    weights = np.repeat([NODE_WEIGHT, 1.0], [len(nodes), len(chosen)])
    block = splines_at(targets)
    through = Through(block.scaled(weights).sparse().T, cho_factor(cross(block, block, weights)))

    standard = (targets - points.mean(axis=0)) / points.std(axis=0)
    sites, site_of_point = _pooled(points, values, SITES_PER_KNOT * knots if line else MOST_SITES)
    site_of = np.zeros(positions.max() + 1, np.intp)
    site_of[positions] = site_of_point[point_of]
    regression = LocalRegression(sites, spec.span, spec.degree)
    radii = _radii(spec, targets, points) if line else _radii(spec, targets, rows, frequencies)
    return LoessTerm(
        spec, local, through.coef(regression.basis.at(standard)[1:].T), regression, site_of,
        splines_at(sites), regression.windows(targets, radii), through,
    )  # fmt: skip


def _sorted_rows(spec: Spec, source: Source[Rows]) -> tuple[Index, Array, Array]:
    """The rows' positions in the data, their variables and their frequencies, by the first variable."""
    chunks = source.collect(
        lambda rows: [
            rows.counts(),
            *(numbers(rows.variables, name) for name in (ROW, *spec.variables)),
        ]
    )
    frequencies, positions, *columns = (np.concatenate(each) for each in zip(*chunks, strict=True))
    order = columns[0].argsort()
    return positions[order], np.column_stack(columns)[order], frequencies[order]


def _radii(spec: Spec, targets: Array, points: Array, frequencies: Array | None = None) -> Array:
    """The distance from each target within which the share `span` of the points lies."""
    total = len(points) if frequencies is None else frequencies.sum()
    count = window_count(total, spec.span)
    if points.shape[1] == 1:
        return window_radii(points[:, 0], targets[:, 0], count)
    if frequencies is None or (frequencies == 1).all():
        return nearest_and_radii(points, targets, count)[1]
    share = min((count - 1e-6) / total, 1.0)
    quantile = partial(np.quantile, q=share, axis=1, method="inverted_cdf", weights=frequencies)
    return np.sqrt(from_squared_distances(quantile, targets, points))


def _knot_count(spec: Spec, points: int) -> int:
    """For each variable. Narrow windows need more, and so do the small standard errors of many points."""
    if len(spec.variables) == 1:
        return int(np.clip(16 / spec.span, 100, 400))
    return int(np.clip(14 / spec.span**0.5, 20 if points <= MOST_SITES else 30, 32))


def _marks(values: Array, count: int) -> Array:
    """Places from the least value to the greatest, about as dense as the root of the values' density.

    A quarter go by rank, so that one far outlier cannot take them all.
    """
    distance = np.append(0.0, np.sqrt(np.diff(values)).cumsum())
    progress = np.linspace(0, 1, len(values)) + 3 * distance / distance[-1]
    return np.unique(np.interp(np.linspace(0, 4, count), progress, values))


def _pooled(points: Array, values: list[Array], most: int) -> tuple[Array, Index]:
    """At most `most` sites, sorted by their first coordinate, and the site of each point."""
    if len(points) <= most:
        return points, np.arange(len(points))
    count = round(most ** (1 / len(values)))
    cells = [
        _marks(each, count + 1)[1:-1].searchsorted(column)
        for each, column in zip(values, points.T, strict=True)
    ]
    _, codes, sizes = np.unique(
        reduce(lambda slow, fast: slow * count + fast, cells), return_inverse=True, return_counts=True
    )
    sites = np.column_stack([np.bincount(codes, column) / sizes for column in points.T])
    order = sites[:, 0].argsort()
    return sites[order], order.argsort()[codes]


def _residualised(columns: Array, known: Array, weights: Array) -> Array:
    """`columns` less their weighted regression on a constant and the `known` columns."""
    known, root = np.column_stack([np.ones(len(known)), known]), np.sqrt(weights)[:, None]
    return columns - known @ np.linalg.lstsq(known * root, columns * root)[0]
