"""Window sums in several predictors, which read every row."""

import numpy as np

from batten.arrays import Array, Index
from batten.jit import summing_kernel
from batten.smoothers.local.monomials import Monomials
from batten.smoothers.local.windows import Windows

# Rows of a window that are worked on at once: few enough to stay in the first cache.
_BLOCK = 224


def distances_between(targets: Array, points: Array) -> Array:
    from scipy.spatial.distance import cdist

    return cdist(targets, points)


def sums_in_space(rows: Array, distances: Array, windows: Windows, basis: Monomials) -> Array:
    """Σ wT, Σ wTy and Σ spread · T², times each monomial, for `rows` of (x..., y, weight, spread)."""
    d = windows.targets.shape[1]
    table = np.column_stack([windows.reach, windows.scale, rows[windows.nearest, :d]])
    sums = np.zeros((len(table), 3, len(basis.pairs)))
    _add_sums(rows, distances, table, basis.pairs, np.ones((max(basis.size, 1 + d) + 3, _BLOCK)), sums)
    return sums


@summing_kernel
def _add_sums(rows: Array, distances: Array, windows: Array, pairs: Index, work: Array, sums: Array) -> None:
    """The sum of each monomial, weighted by wT, by wTy and by spread · T².

    A row of `rows` is (x..., y, weight, spread), and one of `windows` is (reach, scale, centre...).
    Monomial k is the product of the earlier two that `pairs[k]` names. `work` starts as ones, and holds
    a block of the window: a row for each monomial that is a factor of others, and three for the weights.
    """
    n, d = rows.shape[0], rows.shape[1] - 3
    stored, inside = work.shape[0] - 3, np.empty(work.shape[1], np.uint64)
    for j in range(len(windows)):
        reach, scale = windows[j, 0], windows[j, 1]
        i = 0
        while i < n:
            size = 0
            while i < n and size < len(inside):
                inside[size] = i
                size += distances[j, i] <= reach
                i += 1
            weight, y, spread = work[stored], work[stored + 1], work[stored + 2]
            for r in range(size):
                u = distances[j, inside[r]] * scale
                root = 1.0 - u * u * u
                tricube = root * root * root
                weight[r] = tricube * rows[inside[r], d + 1]
                y[r] = weight[r] * rows[inside[r], d]
                spread[r] = tricube * tricube * rows[inside[r], d + 2]
            for axis in range(d):
                out, centre = work[1 + axis], windows[j, 2 + axis]
                for r in range(size):
                    out[r] = (rows[inside[r], axis] - centre) * scale
            for k in range(1 + d, stored):
                left, right, out = work[pairs[k, 0]], work[pairs[k, 1]], work[k]
                for r in range(size):
                    out[r] = left[r] * right[r]
            for k in range(len(pairs)):
                left, right = work[pairs[k, 0]], work[pairs[k, 1]]
                gram = moment = scatter = 0.0
                for r in range(size):
                    z = left[r] * right[r]
                    gram += z * weight[r]
                    moment += z * y[r]
                    scatter += z * spread[r]
                sums[j, 0, k] += gram
                sums[j, 1, k] += moment
                sums[j, 2, k] += scatter
