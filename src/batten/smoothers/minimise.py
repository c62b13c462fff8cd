"""Searches along one smoothing parameter."""

from collections.abc import Callable

import numpy as np

from batten.arrays import Array

_WORST = 1e300


def local_minimum(
    score: Callable[[float], float], low: float, high: float, tolerance: float
) -> tuple[float, float]:
    """The place and value of the minimum that Brent's (1973) method reaches. NaN counts as the worst."""
    from scipy.optimize import minimize_scalar

    with np.errstate(all="ignore"):
        found = minimize_scalar(
            lambda at: np.fmin(score(at), _WORST), bounds=(low, high), options={"xatol": tolerance}
        )
    return float(found.x), float(found.fun)


def grid_minimum(score: Callable[[float], float], grid: Array) -> float:
    """The best place on an increasing grid, refined between its neighbours. Ties go to the largest."""
    with np.errstate(all="ignore"):
        scores = np.fmin([score(at) for at in grid], _WORST)
    best = len(grid) - 1 - int(scores[::-1].argmin())
    low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    place, value = local_minimum(score, low, high, (high - low) / 50)
    return place if value < scores[best] else float(grid[best])
