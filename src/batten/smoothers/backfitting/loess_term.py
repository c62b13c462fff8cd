"""`lo(x)` and `lo(x, z)`: local regression as a term of a backfit.

As in R's gam package, rows at one point are pooled, `span` is a share of the distinct points, and two
variables keep their own units. The local fits are computed at some targets, and a fine spline through
them stands for the curve, so that a model holds no rows.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from batten.arrays import Array, Index
from batten.data import ROW, Columns, Source, parallel_map
from batten.data.source import not_in_memory
from batten.design.frame import Rows
from batten.engine.blocks import Block, cross
from batten.engine.splines import BSplines
from batten.smoothers.backfitting.spec import Spec
from batten.smoothers.backfitting.term import Action, Directions, greville, residualised
from batten.smoothers.local.interpolation import distinct_rows
from batten.smoothers.local.regression import LocalRegression
from batten.smooths.local import Curve, Local, Product, numbers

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


@dataclass(frozen=True)
class WindowTerm:
    spec: Spec
    local: Local
    polynomials: Array
    regression: LocalRegression
    """Its points are the sites at which rows are pooled."""
    site_of: Index
    """By a row's position in the data."""
    at_sites: Block
    targets: Array
    radii: Array
    through: Array
    """From values at the targets to B-spline coefficients."""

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
        operator = residualised(self.through @ self._smoothed(tally, None), self.polynomials, masses)
        left = root * operator / root.T
        right = root * residualised(left.T / root, self.polynomials, masses)
        energy, vectors = np.linalg.eigh(left @ left.T + right @ right.T)
        kept = (energy.cumsum() > LOST_VARIANCE * energy.sum()) & (energy > 1e-12)
        return Directions(vectors[:, kept][:, ::-1] / root, np.ones(np.count_nonzero(kept)), masses)

    def action(self, directions: Directions, gram: Array, tally: Array) -> Action:
        """The smoother's effect on each curve, times gram⁻¹."""
        curves = directions.curves
        values = residualised(self.at_sites.times(curves), self.at_sites.times(self.polynomials), tally)
        effect = (curves.T * directions.masses) @ self.through @ self._smoothed(tally, values)
        # The ridge is for curves that vanish at the data, and keeps a smoother that interpolates solvable.
        ridge = 1e-8 * tally.sum() / directions.masses.sum() * np.eye(len(gram))
        return Action(np.linalg.solve(gram + ridge, effect.T).T, np.zeros(len(gram)))

    def _smoothed(self, tally: Array, values: Array | None) -> Array:
        """The local fits at the targets to columns of values at the sites, or to each of the B-splines."""
        values = self.at_sites.times(None) if values is None else values
        step = max(2**17 // len(tally), 1)

        def some(start: int) -> Array:
            rows = slice(start, start + step)
            return self.regression.operator(tally, self.targets[rows], self.radii[rows]) @ values

        return np.concatenate(parallel_map(some, range(0, len(self.targets), step)))


def window_term(spec: Spec, values: list[Array], source: Source[Rows]) -> WindowTerm:
    """The term for variables with these distinct values."""
    if not source.in_memory:
        raise not_in_memory(spec.text)
    positions, points, point_of = _distinct_points(spec, source)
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
    through = cho_solve(cho_factor(cross(block, block, weights)), block.times(None).T * weights)

    exact = LocalRegression(points, spec.span, spec.degree)
    standard = (targets - points.mean(axis=0)) / points.std(axis=0)
    sites, site_of_point = _pooled(points, values, SITES_PER_KNOT * knots if line else MOST_SITES)
    site_of = np.zeros(positions.max() + 1, np.intp)
    site_of[positions] = site_of_point[point_of]
    return WindowTerm(
        spec, local, through @ exact.basis.at(standard)[1:].T, LocalRegression(sites, spec.span, spec.degree),
        site_of, splines_at(sites), targets, exact.radii(targets), through,
    )  # fmt: skip


def _distinct_points(spec: Spec, source: Source[Rows]) -> tuple[Index, Array, Index]:
    """Rows' positions in the data, the sorted distinct points, and the point of each of those rows."""
    chunks = source.collect(lambda rows: [numbers(rows.variables, name) for name in (ROW, *spec.variables)])
    positions, *columns = (np.concatenate(each) for each in zip(*chunks, strict=True))
    order = columns[0].argsort()
    return positions[order], *distinct_rows(np.column_stack(columns)[order])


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
