"""Window radii in several predictors, from only the rows that are near a window's rim.

The rows are cut into tiles of equal count (Leutenegger, Lopez and Edgington 1997). The least and greatest
distances to the tiles' boxes bracket a radius, and only tiles that reach into the bracket are read.
"""

from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.jit import kernel
from batten.threads import parallel_map

_ROWS_PER_TILE = 48
_TARGETS_AT_ONCE = 16


class Tiles(NamedTuple):
    """Coordinates as tiles × axes × rows, the rows' positions, and the boxes as axes × tiles."""

    x: Array
    rows: Index
    low: Array
    high: Array

    def nearest_and_radii(self, targets: Array, count: int) -> tuple[Index, Array]:
        """Each target's nearest point, and its distance from the `count`-th nearest."""
        nearest, squares = np.empty(len(targets), np.intp), np.empty(len(targets))
        rank = (count - 1) // self.rows.shape[1]

        def some(start: int) -> None:
            own = np.array(targets[start : start + _TARGETS_AT_ONCE], order="C")
            bounds, rim = np.zeros((len(own), 2, len(self.x))), np.empty(self.rows.size)
            _box_distances(own, self.low, self.high, bounds)
            brackets, closest = np.partition(bounds, rank)[..., rank], bounds[:, 1].min(axis=1)
            for j, target in enumerate(own):
                nearest[start + j], inside, size = _read_rim(
                    self.x, self.rows, target, bounds[j], *brackets[j], closest[j], rim
                )
                rim[:size].partition(count - 1 - inside)
                squares[start + j] = rim[count - 1 - inside]

        parallel_map(some, range(0, len(targets), _TARGETS_AT_ONCE))
        return nearest, np.sqrt(squares)


def tile(points: Array) -> Tiles:
    """Tile points that are sorted by their first column. Points at infinity fill up the last tiles."""
    n, d = points.shape
    side = max(int((n / _ROWS_PER_TILE) ** (1 / d)), 1)
    columns = np.pad(points.T, ((0, 0), (0, -n % side**d)), constant_values=np.inf)
    rows = np.arange(columns.shape[1]).reshape(side, -1)
    for column in columns[1:]:
        rows = np.take_along_axis(rows, column[rows].argsort(), 1).reshape(len(rows) * side, -1)
    x = columns.take(rows, axis=1)
    return Tiles(np.ascontiguousarray(x.transpose(1, 0, 2)), rows, x.min(axis=2), x.max(axis=2))


@kernel
def _box_distances(targets: Array, low: Array, high: Array, bounds: Array) -> None:
    """Add up the least and the greatest squared distance from each target to each box."""
    for j in range(len(targets)):
        least, greatest = bounds[j, 0], bounds[j, 1]
        for axis in range(len(low)):
            target, lows, highs = targets[j, axis], low[axis], high[axis]
            for k in range(len(least)):
                below, above = lows[k] - target, target - highs[k]
                least[k] += max(below, above, 0.0) ** 2
                greatest[k] += min(below, above) ** 2


@kernel
def _read_rim(
    x: Array, rows: Index, target: Array, bounds: Array, low: float, high: float, closest: float, rim: Array
) -> tuple[int, int, int]:
    """Put in `rim` the squared distances of the rows of each tile that reaches between `low` and `high`.

    It gives the nearest row, which is within `closest`, and the numbers of rows inside the rim and in it.
    """
    width, nearest, inside, size = x.shape[2], rows.size, 0, 0
    for k in range(len(x)):
        within = bounds[1, k] < low
        on_rim = not within and bounds[0, k] <= high
        inside += width * within
        if on_rim or bounds[0, k] <= closest:
            out = rim[size : size + width]
            for i in range(width):
                out[i] = 0.0
            for axis in range(len(target)):
                at = target[axis]
                for i in range(width):
                    out[i] += (x[k, axis, i] - at) ** 2
            size += width * on_rim
            if bounds[0, k] <= closest:
                for i in range(width):
                    if out[i] < closest or (out[i] == closest and rows[k, i] < nearest):
                        closest, nearest = out[i], rows[k, i]
    return nearest, inside, size
