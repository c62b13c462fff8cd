"""Functions within a boundary, held as their values on a square mesh and along the shore."""

from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import Columns
from batten.engine.blocks import Block, dense_block
from batten.errors import BattenError
from batten.smooths.geometry import area, shapely
from batten.smooths.local import numbers

SHORE_STEP = 0.5
"""The spacing of the nodes along the boundary, in cells."""
ROUNDING = 1e-4
"""A point that is outside by less than this share of a cell lies on the boundary."""
CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
_ONE_AT_A_TIME = Lock()
"""Shapely's prepared geometries index themselves on first use, which is not safe on several threads."""


@dataclass(frozen=True)
class Mesh:
    """The nodes within some `loops`: first those at whole coordinates, and then those along each loop.

    All lengths are in cells, and the loops lie in the positive quadrant.
    """

    loops: tuple[Array, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return Mesh, (self.loops,)

    @cached_property
    def region(self) -> Any:
        return area(list(self.loops))

    @cached_property
    def numbering(self) -> Index:
        """The number of the node at each x and y, or −1 if that is outside."""
        x, y = np.indices(tuple(np.concatenate(self.loops).max(axis=0).astype(int) + 3))
        inside = shapely().contains_xy(self.region, x, y)
        return np.where(inside, inside.cumsum().reshape(inside.shape) - 1, -1)

    @cached_property
    def inner(self) -> Index:
        """The coordinates of the nodes that are not on the shore."""
        return np.argwhere(self.numbering >= 0)

    @cached_property
    def lengths(self) -> list[Array]:
        """Those of each loop's segments."""
        return [np.hypot(*np.diff(each, axis=0).T) for each in self.loops]

    @cached_property
    def shore_counts(self) -> Index:
        return np.array([max(int(each.sum() / SHORE_STEP), 8) for each in self.lengths])

    @property
    def size(self) -> int:
        return len(self.inner) + int(self.shore_counts.sum())

    @cached_property
    def _segments(self) -> tuple[Array, Any]:
        ends = np.concatenate([np.stack([each[:-1], each[1:]], axis=1) for each in self.loops])
        return ends, shapely().STRtree(shapely().linestrings(ends))

    @cached_property
    def coastal(self) -> Mask:
        """The cells, by their least corner, that the boundary may pass through."""
        geos, cells = shapely(), np.zeros(self.numbering.shape, np.bool_)
        lines = [geos.segmentize(geos.LineString(each), 0.2) for each in self.loops]
        for corner in CORNERS:
            cells[tuple((geos.get_coordinates(lines) + 0.25 * corner - 0.125).astype(int).T)] = True
        return cells

    def contains(self, points: Array) -> Mask:
        geos = shapely()
        with _ONE_AT_A_TIME:
            cells = tuple(points.clip(0, np.subtract(self.numbering.shape, 1)).astype(int).T)
            inside, doubtful = self.numbering[cells] >= 0, self.coastal[cells]
            inside[doubtful] = geos.dwithin(self.region, geos.points(points[doubtful]), ROUNDING)
        return inside

    def toward(self, starts: Array, ends: Index) -> tuple[Index, Array]:
        """The node at each end, or else where the way there first meets the shore; and the share gone.

        So no value is ever read from the far side of a spit of land, however thin that is.
        """
        geos, nodes, shares = shapely(), self.numbering[tuple(ends.T)], np.ones(len(ends))
        segments, tree = self._segments
        way, segment = tree.query(geos.linestrings(np.stack([starts, ends], axis=1)))
        step, side = (ends - starts)[way], segments[segment, 1] - segments[segment, 0]
        gap = segments[segment, 0] - starts[way]
        with np.errstate(all="ignore"):
            gone, along = _cross(gap, side) / _cross(step, side), _cross(gap, step) / _cross(step, side)
        met = np.flatnonzero(np.maximum(np.abs(gone - 0.5), np.abs(along - 0.5)) <= 0.5 + 1e-9)
        met = met[np.argsort(gone[met], kind="stable")]
        met = met[np.unique(way[met], return_index=True)[1]]
        nodes[way[met]], shares[way[met]] = self._shore_node(segment[met], along[met]), gone[met]
        # Only a start that rounding has put outside can miss the shore on its way to an outer end.
        if len(lost := np.flatnonzero(nodes < 0)):
            points = geos.points(starts[lost])
            nearest = tree.nearest(points)
            along = geos.line_locate_point(tree.geometries[nearest], points, normalized=True)
            nodes[lost] = self._shore_node(nearest, np.nan_to_num(along))
        return nodes, shares

    def _shore_node(self, segments: Index, along: Array) -> Index:
        counts, lengths = self.shore_counts, self.lengths
        loop = np.repeat(np.arange(len(lengths)), list(map(len, lengths)))[segments]
        widths = np.concatenate([each / each.sum() for each in lengths])
        around = (widths.cumsum()[segments] - (1 - along) * widths[segments] - loop) * counts[loop]
        return len(self.inner) + (counts.cumsum() - counts)[loop] + np.rint(around).astype(int) % counts[loop]

    def interpolation(self, points: Array) -> Any:
        """The sparse matrix from the nodes to points inside, which is bilinear in each cell."""
        from scipy.sparse import csr_array

        cells = points.astype(int)
        corners = cells[:, None] + CORNERS
        weights = (1 - np.abs(points[:, None] - corners)).prod(axis=2)
        nodes, near = self.numbering[corners[..., 0], corners[..., 1]], self.coastal[tuple(cells.T)]
        with _ONE_AT_A_TIME:
            found = self.toward(points[near].repeat(4, axis=0), corners[near].reshape(-1, 2))[0]
        nodes[near] = found.reshape(-1, 4)
        return csr_array(
            (weights.ravel(), nodes.ravel(), 4 * np.arange(len(points) + 1)), (len(points), self.size)
        )


def _cross(a: Array, b: Array) -> Array:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


@dataclass(frozen=True)
class Film:
    """Dense columns with the `values` at the mesh's nodes, and NaN outside it."""

    variables: tuple[str, ...]
    origin: Array
    cell: float
    mesh: Mesh
    values: Array

    @property
    def size(self) -> int:
        return self.values.shape[1]

    def points(self, variables: Columns) -> Array:
        """In the mesh's coordinates."""
        return (
            np.column_stack([numbers(variables, each) for each in self.variables]) - self.origin
        ) / self.cell

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        points = self.points(variables)
        inside = self.mesh.contains(points)
        found = self.mesh.interpolation(points[inside]) @ self.values
        if inside.all():
            return dense_block(found)
        columns = np.full((len(points), self.size), np.nan)
        columns[inside] = found
        return dense_block(columns)

    def totals(self, variables: Columns, weights: Array) -> Array:
        """The weighted sums of the columns over training rows, which must be inside."""
        points = self.points(variables)
        self.require_inside(points, "data")
        return (weights @ self.mesh.interpolation(points)) @ self.values

    def require_inside(self, points: Array, name: str) -> None:
        if (inside := self.mesh.contains(points)).all():
            return
        x, y = points[inside.argmin()] * self.cell + self.origin
        turned = ((points * self.cell + self.origin)[:, ::-1] - self.origin) / self.cell
        remedy = "Leave such points out, or widen the boundary."
        if self.mesh.contains(turned).mean() > max(inside.mean(), 0.9):
            remedy = "The two coordinates look swapped: give them in the boundary's order."
        first, second = self.variables
        raise BattenError(
            f"The soap film of `{first}` and `{second}` has {name} outside its boundary, as at "
            f"{first} = {x:.8g}, {second} = {y:.8g}. {remedy}"
        )
