"""Window sums in several predictors, which read every row.

Neighbouring windows put their polynomials about one centre. Their sums are then one matrix product:
the tricubes of windows × rows, times the monomials of rows × terms.
"""

from collections.abc import Callable
from math import sqrt

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import parallel_map
from batten.jit import summing_kernel
from batten.smoothers.local.monomials import Monomials
from batten.smoothers.local.windows import Sums, Windows

_WINDOWS_AT_ONCE, _ROWS_AT_ONCE = 192, 512
# A centre this many standard deviations from a window's mean costs its sums up to four digits.
_FARTHEST_CENTRE = 7.0
# A term with a share of its own in this range is neither plainly aliased nor plainly not.
_DELICATE = (1e-14, 1e-6)


def from_squared_distances(summary: Callable[[Array], Array], targets: Array, points: Array) -> Array:
    """A `summary` of each row of the matrix of targets × points, which it may overwrite."""
    columns, step = np.ascontiguousarray(points.T), max(2**17 // len(points), 4)

    def some(start: int) -> Array:
        own = np.array(targets[start : start + step], order="C")
        squares = np.empty((len(own), len(points)))
        _squared_distances(own, columns, squares)
        return summary(squares)

    return np.concatenate(parallel_map(some, range(0, len(targets), step)))


def nearest_and_radii(points: Array, targets: Array, count: int) -> tuple[Index, Array]:
    """Each target's nearest point, and its distance from the `count`-th nearest."""

    def select(squares: Array) -> Array:
        nearest = squares.argmin(axis=1)
        squares.partition(count - 1, axis=1)
        return np.column_stack([nearest, squares[:, count - 1]])

    nearest, squares = from_squared_distances(select, targets, points).T
    return nearest.astype(np.intp), np.sqrt(squares)


def tricubes(windows: Windows, points: Array) -> Array:
    """T, for windows × points."""
    columns, weights = np.ascontiguousarray(points.T), np.empty((len(windows.reach), len(points)))
    _squared_distances(np.array(windows.targets, order="C"), columns, weights)
    _to_tricubes(windows.reach, windows.scale, weights)
    return weights


def window_sums(rows: Array, windows: Windows, basis: Monomials) -> Sums:
    """The sums over `rows` of (x..., y, weight, spread), about a row that is near enough to each window."""
    count, d = windows.targets.shape
    gram, scatter = np.empty((2, count, len(basis.pairs)))
    sums = Sums(gram, np.empty((count, basis.size)), scatter, windows.nearest.copy())
    columns = np.ascontiguousarray(rows.T)

    def fill(group: Index) -> None:
        centre = windows.nearest[group[len(group) // 2]]
        found = _sums_about(centre, columns, windows.take(group), basis)
        for whole, part in zip(sums, found, strict=True):
            whole[group] = part
        borrowed = windows.nearest[group] != centre
        if basis.size > 1 and borrowed.any():
            far, delicate = _doubts(found.gram, basis, d)
            for again in (
                *np.array_split(group[borrowed & far], 2),
                *group[borrowed & delicate & ~far, None],
            ):
                if len(again):
                    fill(again)

    parallel_map(fill, _neighbours(windows.targets, np.arange(count)))
    return sums


def _doubts(gram: Array, basis: Monomials, d: int) -> tuple[Mask, Mask]:
    """The windows that are far from the centre, and those so near to singular that any shift matters."""
    total, first, second = gram[:, :1], gram[:, 1 : 1 + d], gram[:, basis.product.diagonal()[1 : 1 + d]]
    far = first**2 > _FARTHEST_CENTRE**2 * (total * second - first**2)
    shares = abs(basis.orthonormal(gram)[1])
    delicate = (shares > _DELICATE[0]) & (shares < _DELICATE[1])
    return far.sum(axis=1) > 0, delicate.sum(axis=1) > 0


def _neighbours(targets: Array, group: Index) -> list[Index]:
    """The targets of `group`, in small groups that lie close together."""
    own = targets[group]
    group = group[own[:, np.ptp(own, axis=0).argmax()].argsort()]
    if len(group) <= _WINDOWS_AT_ONCE:
        return [group]
    return [each for half in np.array_split(group, 2) for each in _neighbours(targets, half)]


def _sums_about(centre: int, columns: Array, windows: Windows, basis: Monomials) -> Sums:
    """`columns` are those of the rows. Only rows in a box around all the windows are read."""
    targets, reach, monomials = windows.targets, windows.reach[:, None] * (1 + 1e-9), len(basis.pairs)
    x, origin, unit = columns[:-3], columns[:-3, centre].copy(), windows.scale.max()
    low, high = (targets - reach).min(axis=0)[:, None], (targets + reach).max(axis=0)[:, None]
    near = np.flatnonzero(((x >= low) & (x <= high)).all(axis=0))
    weighted, scatter = np.zeros((monomials + basis.size, len(targets))), np.zeros((monomials, len(targets)))
    for start in range(0, len(near), _ROWS_AT_ONCE):
        block = columns.take(near[start : start + _ROWS_AT_ONCE], axis=1)
        terms = np.empty((2 * monomials + basis.size, block.shape[1]))
        _weighted_terms(block, origin, unit, basis.pairs, terms)
        weights = tricubes(windows, block[:-3].T)
        weighted += terms[monomials:] @ weights.T
        scatter += terms[:monomials] @ np.square(weights, out=weights).T
    rescale = (windows.scale[:, None] / (unit or 1.0)) ** basis.powers
    gram, moment = weighted[:monomials].T * rescale, weighted[monomials:].T * rescale[:, : basis.size]
    return Sums(gram, moment, scatter.T * rescale, np.full(len(targets), centre))


@summing_kernel
def _squared_distances(targets: Array, columns: Array, squares: Array) -> None:
    for j in range(len(targets)):
        out = squares[j]
        for i in range(len(out)):
            out[i] = 0.0
        for axis in range(len(columns)):
            x, target = columns[axis], targets[j, axis]
            for i in range(len(out)):
                out[i] += (x[i] - target) ** 2


@summing_kernel
def _to_tricubes(reaches: Array, scales: Array, squares: Array) -> None:
    for j in range(len(squares)):
        out, reach, scale = squares[j], reaches[j], scales[j]
        for i in range(len(out)):
            distance = sqrt(out[i])
            root = 1.0 - (distance * scale) ** 3 if distance <= reach else 0.0
            out[i] = root * root * root


@summing_kernel
def _weighted_terms(block: Array, origin: Array, unit: float, pairs: Index, terms: Array) -> None:
    """Rows of spread · z, then of wz, then of wyz, for the monomials z of (x − origin) · unit."""
    d, count, size = len(origin), len(pairs), block.shape[1]
    y, weight, spread = block[d], block[d + 1], block[d + 2]
    for k in range(count):
        out, left, right = terms[k], terms[pairs[k, 0]], terms[pairs[k, 1]]
        if 0 < k <= d:
            x, centre = block[k - 1], origin[k - 1]
            for i in range(size):
                out[i] = (x[i] - centre) * unit
        else:
            for i in range(size):
                out[i] = left[i] * right[i] if k else 1.0
    for k in range(count):
        plain, weighted = terms[k], terms[count + k]
        for i in range(size):
            weighted[i] = plain[i] * weight[i]
            plain[i] *= spread[i]
    for k in range(2 * count, len(terms)):
        out, weighted = terms[k], terms[k - count]
        for i in range(size):
            out[i] = weighted[i] * y[i]
