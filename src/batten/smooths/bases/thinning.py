"""A few weighted knots that stand for many distinct values."""

import numpy as np

from batten.arrays import Array, Index

SLAB = 1 << 16  # Distances computed at a time, so that they stay in the cache.
SHARES = (np.arange(12.0)[:, None] + 0.5) / 12


def thin_line(values: Array, count: int) -> tuple[Array, Array]:
    """The means and sizes of about `count` runs of the m sorted values.

    The runs are even in rank/m + x/range + 2∫√density (normalised). Ranks alone would leave a long tail
    bare, and the third term serves the stretch between the bulk and the tail. The sum is tabulated, and
    each mean is taken, at a few values only, so that the cost is O(count·log m).
    """
    size, low, span = len(values), values[0], values[-1] - values[0]
    grid = np.arange(2 * count + 1) / (2 * count)
    # The offset keeps rounding from deciding ties, as it would for equally spaced values.
    above = values.searchsorted(low + span * (grid[1:-1] + 1e-6))
    ranks = np.concatenate([(grid * (size - 1)).astype(np.intp), above, above - 1])
    ranks.sort()
    steps, sampled = ranks[1:] - ranks[:-1], values[ranks]
    gaps = (sampled[1:] - sampled[:-1]) / span
    between = np.sqrt(steps * gaps)
    lengths = steps / size + gaps + between * (2 / between.sum())
    # A gap holds no more runs than values, which leaves the rest for where the values are.
    for _ in range(3):
        lengths = np.minimum(lengths, steps * (lengths.sum() / count))
    places = np.zeros(len(ranks))
    lengths.cumsum(out=places[1:])
    edges = np.append((np.interp(grid[::2] * places[-1], places, ranks) + 0.999).astype(np.intp), size)
    sizes = edges[1:] - edges[:-1]
    starts, sizes = edges[:-1][sizes > 0], sizes[sizes > 0]
    within = (values[starts + (SHARES * sizes).astype(np.intp)] - low).sum(axis=0)
    return low + within / len(SHARES), sizes.astype(np.float64)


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
