"""Newton's method for a working model's criterion, within bounds. It makes no pass over the rows."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.engine.criteria.base import Value

MOST_STEPS = 200
LONGEST_STEP = 5.0
PLATEAU = 0.2
"""A penalty that leaves fewer degrees of freedom than this has all but finished its work."""
SHORTER_LEAPS = (0.0, 2.0, 4.0)


def minimise(
    criterion: Callable[[Array], Value],
    value: Value,
    low: Array,
    high: Array,
    tolerance: float,
    share: float = 0.0,
) -> tuple[Value, bool]:
    """Descend from `value`, and say whether it converged.

    It has when a step promises less than `tolerance`, or less than `share` of what has been gained.
    """
    first = value.value
    for _ in range(MOST_STEPS):
        step, leaps = direction(value, low, high)
        fall = -0.5 * float(step.dot(value.gradient))
        if fall <= max(tolerance, share * min(first - value.value, 1.0)) and not leaps:
            return value, True
        better = _leap(criterion, value, step, leaps, low, high)
        if better is None and fall > tolerance:
            better = _halve(criterion, value, step, low, high)
        if better is None:
            return value, fall < 1e-6 + 1e-10 * abs(value.value)
        value = better
    return value, fall < 1e-8


def promise(value: Value, low: Array, high: Array) -> float:
    """The fall in the criterion that Newton's step promises."""
    return -0.5 * float(direction(value, low, high)[0].dot(value.gradient))


def direction(value: Value, low: Array, high: Array) -> tuple[Array, dict[int, float]]:
    """Newton's step, with negative curvature reversed, and longer steps for any λ on its plateau.

    As λ → ∞ a criterion tends to a + b/λ. Newton's method would crawl along that by 1 in log λ at a
    time, so a λ goes straight to its bound if b > 0, and straight back off the plateau if b < 0.
    """
    # These vectors are short, and plain floats are several times faster than arrays.
    x, gradient, bends = value.hyper.tolist(), value.gradient.tolist(), value.hessian.diagonal().tolist()
    penalised_edf, free, leaps = value.penalised_edf.tolist(), [], {}
    for j, (at, slope, bend, least, most) in enumerate(
        zip(x, gradient, bends, low.tolist(), high.tolist(), strict=True)
    ):
        if (at >= most if slope < 0 else at <= least) or abs(slope) + abs(bend) < 1e-10:
            continue
        free.append(j)
        if (
            j < len(penalised_edf)
            and 1e-12 < penalised_edf[j] < PLATEAU
            and abs(bend + slope) < 0.7 * abs(slope)
        ):
            leap = math.log(penalised_edf[j] / (1e-9 if slope < 0 else PLATEAU))
            if leap * slope < 0 and abs(leap) > 1.5 and abs(slope) > 1e-10:
                leaps[j] = leap
    step = np.zeros(len(x))
    if len(free) == len(x):
        step = _solve(value.hessian, value.gradient)
    elif free:
        step[free] = _solve(value.hessian.take(free, 0).take(free, 1), value.gradient.take(free))
    longest = max(map(abs, step.tolist()), default=0.0)
    return step * (LONGEST_STEP / longest) if longest > LONGEST_STEP else step, leaps


def _solve(hessian: Array, gradient: Array) -> Array:
    if not len(gradient):
        return gradient
    _, step, failed = lapack.dposv(hessian, -gradient)
    if not failed:
        return step
    sizes, axes, _ = lapack.dsyev(hessian)
    # The floor is at rounding. A higher one would make a λ crawl where its plateau curves downwards.
    sizes = np.abs(sizes)
    return -axes.dot(gradient.dot(axes) / np.maximum(sizes, 1e-14 * sizes.max() + 1e-100))


def _leap(
    criterion: Callable[[Array], Value],
    value: Value,
    step: Array,
    leaps: dict[int, float],
    low: Array,
    high: Array,
) -> Value | None:
    """A leap back off a plateau can pass a shallow minimum at its edge, and then a shorter one is tried."""
    if not leaps:
        return None
    step = step.copy()
    for shorter in SHORTER_LEAPS:
        if shorter and min(leaps.values()) >= -shorter - LONGEST_STEP:
            break
        for j, length in leaps.items():
            step[j] = min(length + shorter, 0.0) if length < 0 else length
        if (better := _try(criterion, value, step, low, high)) is not None:
            return better
    return None


def _halve(
    criterion: Callable[[Array], Value], value: Value, step: Array, low: Array, high: Array
) -> Value | None:
    for _ in range(25):
        better = _try(criterion, value, step, low, high)
        if better is not None:
            return better
        step = step / 2
    return None


def _try(
    criterion: Callable[[Array], Value], value: Value, step: Array, low: Array, high: Array
) -> Value | None:
    """The criterion after `step`, if it is lower there."""
    try:
        trial = criterion(np.minimum(np.maximum(value.hyper + step, low), high))
    except np.linalg.LinAlgError:
        return None
    rise = trial.value - value.value
    if abs(rise) < 1e-11 * (1 + abs(value.value)):
        # Rounding hides so small a change, and the trapezium rule on the gradients shows it.
        rise = float((trial.hyper - value.hyper).dot(trial.gradient + value.gradient))
    return trial if rise < 0 else None
