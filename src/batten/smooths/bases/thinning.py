"""A few weighted knots that stand for many distinct values."""

import numpy as np

from batten.arrays import Array, Index
from batten.jit import kernel
from batten.smooths.bases.distances import slabs, squared_distances

SAMPLED = 12  # The values of a run from which its mean is taken.
LATTICE = 2**22  # The steps across the points' range, to which they are rounded before they are thinned.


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
    steps, sampled = (ranks[1:] - ranks[:-1]).astype(np.float64), values[ranks]
    gaps = (sampled[1:] - sampled[:-1]) / span
    between = np.sqrt(steps * gaps)
    lengths = steps / size + gaps + between * (2 / between.sum())
    # A gap holds no more runs than values, which leaves the rest for where the values are.
    for _ in range(3):
        np.minimum(lengths, steps * (lengths.sum() / count), out=lengths)
    means, sizes = np.empty(count + 1), np.empty(count + 1)
    found = _cut(values, steps, lengths, lengths.sum() / count, means, sizes)
    return means[:found], sizes[:found]


@kernel
def _cut(values: Array, steps: Array, lengths: Array, length: float, means: Array, sizes: Array) -> int:
    """Cut the values into runs of one `length`, given the lengths of stretches of `steps` values each."""
    found = start = stretch = 0
    rank = place = 0.0
    for run in range(1, len(means) + 1):
        while stretch < len(steps) and place + lengths[stretch] <= run * length:
            rank, place, stretch = rank + steps[stretch], place + lengths[stretch], stretch + 1
        share = steps[stretch] * (run * length - place) / lengths[stretch] if stretch < len(steps) else 0.0
        end = int(rank + share + 0.999) if run < len(means) else len(values)
        if end > start:
            total = 0.0
            for each in range(SAMPLED):
                total += values[start + (2 * each + 1) * (end - start) // (2 * SAMPLED)] - values[0]
            means[found], sizes[found] = values[0] + total / SAMPLED, end - start
            found, start = found + 1, end
    return found


def thin_points(points: Array, count: int) -> tuple[Array, Array]:
    """About `count` centres that cover the points, and how many points each stands for.

    Farthest-point traversal (Gonzalez 1985) reaches every corner of the data. Steps of Lloyd's (1982)
    algorithm then move each centre to its points' mean, which cancels the first-order error.
    """
    origin = points.min(axis=0)
    # On a grid many distances are equal, and the points' own rounding must not decide those ties.
    unit = np.ptp(points, axis=0).max() / LATTICE
    columns = np.ascontiguousarray(np.round((points - origin) / unit).T)
    distances = np.full(len(points), np.inf)
    chosen = [0]
    while len(chosen) < count:
        np.minimum(distances, squared_distances(columns[:, chosen[-1:]], columns)[0], out=distances)
        chosen.append(int(distances.argmax()))
    centres = columns.take(chosen, axis=1)
    for _ in range(2):
        nearest = _nearest(columns, centres)
        weights = np.bincount(nearest).astype(np.float64)
        used = weights > 0
        centres = np.array([np.bincount(nearest, each)[used] / weights[used] for each in columns])
    return centres.T * unit + origin, weights[used]


def _nearest(columns: Array, centres: Array) -> Index:
    parts = slabs(columns.shape[1], centres.shape[1])
    return np.concatenate([squared_distances(columns[:, part], centres).argmin(axis=1) for part in parts])
