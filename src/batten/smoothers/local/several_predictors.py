"""Window sums in several predictors, which read every row.

Neighbouring windows put their polynomials about one centre. Their sums are then one matrix product:
the tricubes of windows × rows, times the monomials of rows × terms. A window that is all but singular
is summed alone, about its own nearest row.
"""

from collections.abc import Callable
from math import sqrt

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.jit import summing_kernel
from batten.smoothers.local.monomials import Monomials
from batten.smoothers.local.windows import Sums, Windows
from batten.threads import parallel_map

_WINDOWS_AT_ONCE, _ROWS_AT_ONCE = 192, 512
# Few enough rows of one window to stay in the first cache.
_ROWS_ALONE = 224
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

    def store(group: Index, found: Sums) -> None:
        for whole, part in zip(sums, found, strict=True):
            whole[group] = part

    def fill(group: Index) -> None:
        centre = windows.nearest[group[len(group) // 2]]
        found = _sums_about(centre, columns, windows.take(group), basis)
        store(group, found)
        borrowed = windows.nearest[group] != centre
        if basis.size > 1 and borrowed.any():
            far, delicate = _doubts(found.gram, basis, d)
            if len(alone := group[borrowed & delicate]):
                store(alone, _sums_alone(columns, windows.take(alone), basis))
            for half in np.array_split(group[borrowed & far & ~delicate], 2):
                if len(half):
                    fill(half)

    groups = _neighbours(windows.targets, np.arange(count))
    # Where most of a few windows are delicate, as with collinear predictors, sharing would be wasted.
    few = windows.take(np.array([group[0] for group in groups[:: 1 + len(groups) // 8]]))
    if len(groups) > 1 and _doubts(_sums_alone(columns, few, basis).gram, basis, d)[1].mean() > 0.5:
        parallel_map(lambda group: store(group, _sums_alone(columns, windows.take(group), basis)), groups)
    else:
        parallel_map(fill, groups)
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
    """`columns` are those of the rows."""
    origin, unit = columns[:-3, centre].copy(), windows.scale.max()
    totals = np.zeros((2 * len(basis.pairs) + basis.size, len(windows.reach)))
    for rows in blocks_near(windows, columns[:-3]):
        block = columns.take(rows, axis=1)
        totals += tricube_products(windows, block[:-3], weighted_terms(block, origin, unit, basis), basis)
    return sums_of_terms(totals, windows.scale / (unit or 1.0), centre, basis)


def _sums_alone(columns: Array, windows: Windows, basis: Monomials) -> Sums:
    """Each window's sums about its own nearest row."""
    sums = np.zeros((3, len(windows.reach), len(basis.pairs)))
    work = np.ones((max(basis.size, len(columns) - 2) + 3, _ROWS_ALONE))
    squares, inside = np.empty(columns.shape[1]), np.empty(columns.shape[1], np.uint64)
    targets = np.array(windows.targets, order="C")
    _add_alone(columns, targets, *windows[1:], basis.pairs, squares, inside, work, sums)
    return Sums(sums[0], sums[1, :, : basis.size], sums[2], windows.nearest)


def blocks_near(windows: Windows, x: Array) -> list[Index]:
    """The columns of x that lie in a box around all the windows, a few at a time."""
    targets, reach = windows.targets, windows.reach[:, None] * (1 + 1e-9)
    low, high = (targets - reach).min(axis=0)[:, None], (targets + reach).max(axis=0)[:, None]
    near = np.flatnonzero(((x >= low) & (x <= high)).all(axis=0))
    return [near[start : start + _ROWS_AT_ONCE] for start in range(0, len(near), _ROWS_AT_ONCE)]


def weighted_terms(block: Array, origin: Array, unit: float, basis: Monomials) -> Array:
    """Rows of spread · z, then of wz, then of wyz, for the monomials z of (x − origin) · unit."""
    terms = np.empty((2 * len(basis.pairs) + basis.size, block.shape[1]))
    _weighted_terms(block, origin, unit, basis.pairs, terms)
    return terms


def tricube_products(windows: Windows, x: Array, terms: Array, basis: Monomials) -> Array:
    """The totals of `weighted_terms` at x in each window: with T² for the spread's, and T for the rest."""
    weights, count = tricubes(windows, x.T), len(basis.pairs)
    weighted = terms[count:] @ weights.T
    return np.vstack([terms[:count] @ np.square(weights, out=weights).T, weighted])


def sums_of_terms(totals: Array, scale: Array, centre: int, basis: Monomials) -> Sums:
    """The sums from `tricube_products`, given each window's scale in the terms' unit."""
    scatter, gram, moment = np.split(totals.T, [len(basis.pairs), 2 * len(basis.pairs)], axis=1)
    factor = scale[:, None] ** basis.powers
    return Sums(
        gram * factor, moment * factor[:, : basis.size], scatter * factor, np.full(len(scale), centre)
    )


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


@summing_kernel
def _add_alone(
    columns: Array, targets: Array, reaches: Array, scales: Array, centres: Index, pairs: Index,
    squares: Array, inside: Index, work: Array, sums: Array,
) -> None:  # fmt: skip
    """`work` starts as ones, and holds the monomials that are factors, then wT, wTy and spread · T²."""
    d, factors = targets.shape[1], len(work) - 3
    weight, y, spread = work[factors], work[factors + 1], work[factors + 2]
    for j in range(len(targets)):
        _squared_distances(targets[j : j + 1], columns[:d], squares.reshape(1, -1))
        count, limit, scale = 0, reaches[j] ** 2, scales[j]
        for i in range(len(squares)):
            inside[count] = i
            count += squares[i] <= limit
        for start in range(0, count, len(y)):
            rows = inside[start : min(start + len(y), count)]
            for i in range(len(rows)):
                weight[i] = squares[rows[i]]
            for i in range(len(rows)):
                root = 1.0 - (sqrt(weight[i]) * scale) ** 3
                weight[i] = root * root * root
            for i in range(len(rows)):
                spread[i] = weight[i] ** 2 * columns[d + 2, rows[i]]
                weight[i] *= columns[d + 1, rows[i]]
                y[i] = weight[i] * columns[d, rows[i]]
            for axis in range(d):
                x, centre = columns[axis], columns[axis, centres[j]]
                for i in range(len(rows)):
                    work[1 + axis, i] = (x[rows[i]] - centre) * scale
            for k in range(1 + d, factors):
                left, right, out = work[pairs[k, 0]], work[pairs[k, 1]], work[k]
                for i in range(len(rows)):
                    out[i] = left[i] * right[i]
            for k in range(len(pairs)):
                left, right = work[pairs[k, 0]], work[pairs[k, 1]]
                gram = moment = scatter = 0.0
                for i in range(len(rows)):
                    z = left[i] * right[i]
                    gram, moment, scatter = gram + z * weight[i], moment + z * y[i], scatter + z * spread[i]
                sums[0, j, k] += gram
                sums[1, j, k] += moment
                sums[2, j, k] += scatter
