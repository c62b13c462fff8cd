"""A few weighted knots that stand for many distinct values."""

import numpy as np

from batten.arrays import Array, Index

SLAB = 1 << 16  # Distances computed at a time, so that they stay in the cache.


def thin_line(values: Array, count: int) -> tuple[Array, Array]:
    """About `count` of the m sorted values, even in rank/m + x/range, and how many are nearest to each.

    Ranks alone would leave a long tail bare. The sum is tabulated at a few values only, so that the
    cost is O(count·log m).
    """
    last, low, span = len(values) - 1, values[0], values[-1] - values[0]
    grid = np.arange(count + 1) / count
    # The offset keeps rounding from deciding ties, as it would for equally spaced values.
    above = np.searchsorted(values, low + span * (grid[1:-1] + 1e-6))
    ranks = np.sort(np.concatenate([(grid * last).astype(np.intp), above, above - 1]))
    places = ranks / last + (values[ranks] - low) / span
    chosen = np.interp(np.arange(count) * (2 / (count - 1)), places, ranks)
    ranks = (chosen + 0.501).astype(np.intp)
    knots = values[np.append(0, ranks[1:][ranks[1:] > ranks[:-1]])]
    edges = np.full(len(knots) + 1, last + 1.0)
    edges[0], edges[1:-1] = (
        0.0,
        values.searchsorted(knots[:-1] + 0.500001 * (knots[1:] - knots[:-1]), "right"),
    )
    return knots, edges[1:] - edges[:-1]


def thin_points(points: Array, count: int) -> tuple[Array, Array]:
    """About `count` centres that cover the points, and how many points each stands for.

    Farthest-point traversal (Gonzalez 1985) reaches every corner of the data. Steps of Lloyd's (1982)
    algorithm then move each centre to its points' mean, which cancels the first-order error.
    """
    origin = points.mean(axis=0)
    columns = np.ascontiguousarray((points - origin).T)
    distances = np.full(len(points), np.inf)
    chosen = [0]
    while len(chosen) < count:
        np.minimum(distances, squared_distances(columns[:, chosen[-1:]], columns)[0], out=distances)
        chosen.append(int(distances.argmax()))
    centres = columns[:, chosen]
    for _ in range(2):
        nearest = _nearest(columns, centres)
        weights = np.bincount(nearest).astype(np.float64)
        used = weights > 0
        centres = np.array([np.bincount(nearest, each)[used] / weights[used] for each in columns])
    return centres.T + origin, weights[used]


def squared_distances(a: Array, b: Array) -> Array:
    """Between each point of `a` and each of `b`. Both hold one row a coordinate."""
    total = a[0][:, None] - b[0]
    total *= total
    for left, right in zip(a[1:], b[1:], strict=True):
        gaps = left[:, None] - right
        gaps *= gaps
        total += gaps
    return total


def slabs(rows: int, width: int) -> list[slice]:
    step = max(SLAB // width, 1)
    return [slice(start, start + step) for start in range(0, rows, step)]


def _nearest(columns: Array, centres: Array) -> Index:
    half_norms = (centres**2).sum(axis=0) / 2
    parts = slabs(columns.shape[1], centres.shape[1])
    return np.concatenate([(columns[:, part].T @ centres - half_norms).argmax(axis=1) for part in parts])
