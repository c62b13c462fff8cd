"""Window sums along one sorted predictor, in time that grows as the root of the window's size.

On either side of its target, every summand is a polynomial in x times a row's weight. So a run of rows
that lies wholly on one side can be replaced by 16 Chebyshev nodes, with weights that give the same sum
for any polynomial up to degree 15. The fit's sums have degree 13, so they do not change; the variance's
have degree 22, and change by far less than a millionth unless one run spans most of the window.
"""

from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.jit import kernel, summing_kernel
from batten.smoothers.local.windows import Response, Sums, Windows
from batten.threads import parallel_map

_NODES = 16
_ANGLES = np.pi * (np.arange(_NODES) + 0.5) / _NODES
# From a run's Chebyshev moments to the weights at the nodes.
_TO_NODES = np.cos(np.arange(_NODES)[:, None] * _ANGLES) * np.r_[1, [2] * (_NODES - 1)][:, None] / _NODES


class Line(NamedTuple):
    """(x, w, wy, spread) for the sorted rows, and for the nodes that stand for each `run` of them."""

    rows: tuple[Array, Array, Array, Array]
    nodes: tuple[Array, ...]
    run: int

    def sums(self, windows: Windows) -> Sums:
        """Those of a quadratic, about each window's nearest row."""
        step = max(2**19 // (2 * self.run + len(self.nodes[0]) if self.nodes else len(self.rows[0])), 1)
        parts = parallel_map(
            lambda start: self._sums(windows.take(slice(start, start + step))),
            range(0, len(windows.reach), step),
        )
        sums = np.concatenate(parts)
        return Sums(sums[:, :5], sums[:, 5:8], sums[:, 8:], windows.nearest)

    def _sums(self, windows: Windows) -> Array:
        x, at, reach = self.rows[0], windows.targets[:, 0], windows.reach
        table = np.column_stack([at, reach, windows.scale, x[windows.nearest]])
        cuts = [x.searchsorted(at - reach), x.searchsorted(at + reach, "right")]
        sums = np.zeros((len(at), 13))
        if self.nodes:
            # The runs that lie strictly inside the window, to the left of the target and to its right.
            middle = np.clip(x.searchsorted(at), *cuts)
            sides = (x.searchsorted(at - reach, "right"), middle), (middle, x.searchsorted(at + reach))
            inner = []
            for low, high in sides:
                first, last = -(-low // self.run) * self.run, high // self.run * self.run
                inner += [np.where(first < last, first, middle), np.where(first < last, last, middle)]
            _add_sums(*self.nodes, table, np.column_stack(inner) // self.run * _NODES, sums)
            cuts[1:1] = inner
        _add_sums(*self.rows, table, np.column_stack(cuts), sums)
        return sums


def prepare_line(x: Array, response: Response, count: int) -> Line:
    """Make the sorted rows ready for windows of `count` of them."""
    rows = (x, response.weights, response.weights * response.y, response.spread)
    if count < 1000:
        return Line(rows, (), 0)
    run = min(_NODES * int((count / 32) ** 0.5), 1024)
    moments = np.empty((3, len(x) // run, _NODES))
    step = 2**17 // run
    parallel_map(
        lambda first: _chebyshev_moments(
            *rows, first, min(first + step, len(x) // run), np.empty((3, run)), moments
        ),
        range(0, len(x) // run, step),
    )
    low, high = x[: len(x) - run + 1 : run, None], x[run - 1 :: run, None]
    places = np.clip(low + (high - low) * (1 + np.cos(_ANGLES)) / 2, low, high)
    return Line(rows, (places.ravel(), *(moments @ _TO_NODES).reshape(3, -1)), run)


def nearest_sorted(x: Array, targets: Array) -> Index:
    """The position of the value of the sorted `x` that is nearest to each target."""
    right = np.minimum(x.searchsorted(targets), len(x) - 1)
    left = np.maximum(right - 1, 0)
    return np.where(targets - x[left] < x[right] - targets, left, right)


def window_radii(x: Array, targets: Array, count: int) -> Array:
    """The distance from each target to its `count`-th nearest value of the sorted `x`."""
    radius = np.empty(len(targets))
    _radii(x, targets, count, radius)
    return radius


@kernel
def _radii(x: Array, targets: Array, count: int, radius: Array) -> None:
    for j in range(len(targets)):
        target, low, high = targets[j], 0, len(x) - count
        while low < high:
            middle = (low + high) // 2
            if target - x[middle] > x[middle + count] - target:
                low = middle + 1
            else:
                high = middle
        radius[j] = max(target - x[low], x[low + count - 1] - target)


@summing_kernel
def _chebyshev_moments(
    x: Array, a: Array, b: Array, c: Array, first: int, last: int, work: Array, moments: Array
) -> None:
    """The sums of a, b and c times each Chebyshev polynomial, over each run from `first` to `last`."""
    run = work.shape[1]
    t, now, before = work[0], work[1], work[2]
    for j in range(first, last):
        start, stop = j * run, (j + 1) * run
        xs, sa, sb, sc = x[start:stop], a[start:stop], b[start:stop], c[start:stop]
        low, width = xs[0], xs[run - 1] - xs[0]
        stretch = 2.0 / width if width > 1e-300 else 0.0
        for i in range(run):
            t[i] = before[i] = (xs[i] - low) * stretch - 1.0
            now[i] = 1.0
        for k in range(moments.shape[2]):
            ma = mb = mc = 0.0
            for i in range(run):
                value = now[i]
                ma, mb, mc = ma + value * sa[i], mb + value * sb[i], mc + value * sc[i]
                before[i] = 2.0 * t[i] * value - before[i]
            moments[0, j, k], moments[1, j, k], moments[2, j, k] = ma, mb, mc
            now, before = before, now


@summing_kernel
def _add_sums(x: Array, w: Array, wy: Array, spread: Array, windows: Array, cuts: Index, sums: Array) -> None:
    """A row of `windows` is (target, reach, scale, centre); one of `cuts` is pairs of (start, stop)."""
    for j in range(len(windows)):
        target, reach, scale, centre = windows[j, 0], windows[j, 1], windows[j, 2], windows[j, 3]
        g0 = g1 = g2 = g3 = g4 = m0 = m1 = m2 = s0 = s1 = s2 = s3 = s4 = 0.0
        for piece in range(0, cuts.shape[1], 2):
            # Signed indices are tested for wrapping round, which keeps a loop from being vectorised.
            for i in range(np.uint64(cuts[j, piece]), np.uint64(cuts[j, piece + 1])):
                distance = abs(x[i] - target)
                u = distance * scale
                root = 1.0 - u * u * u
                tricube = root * root * root * (distance <= reach)
                z = (x[i] - centre) * scale
                zz = z * z
                g, m, s = tricube * w[i], tricube * wy[i], tricube * tricube * spread[i]
                gzz, szz, zzz = g * zz, s * zz, z * zz
                g0, g1, g2, g3, g4 = g0 + g, g1 + g * z, g2 + gzz, g3 + g * zzz, g4 + gzz * zz
                m0, m1, m2 = m0 + m, m1 + m * z, m2 + m * zz
                s0, s1, s2, s3, s4 = s0 + s, s1 + s * z, s2 + szz, s3 + s * zzz, s4 + szz * zz
        for k, total in enumerate((g0, g1, g2, g3, g4, m0, m1, m2, s0, s1, s2, s3, s4)):
            sums[j, k] += total
