"""Calls whose result is a constant: vectors that are written out, and statistics of the training rows."""

import math
from collections.abc import Callable

import numpy as np

from batten.errors import BattenError
from batten.formula.arguments import LearningRows, Options, constant_value
from batten.formula.deparse import Value
from batten.formula.values import as_tuple, to_column, to_value
from batten.surveys.summaries import Tally

MAX_VECTOR = 10_000


def _check_length(length: float) -> None:
    if length > MAX_VECTOR:
        raise BattenError(f"a vector in a formula holds at most {MAX_VECTOR:,} values. Use fewer.")


def combine(training: LearningRows, options: Options) -> Value:
    parts = [as_tuple(constant_value(each)) for each in training.inputs]
    _check_length(sum(map(len, parts)))
    return to_value(to_column(tuple(item for part in parts for item in part)))


def collect(training: LearningRows, options: Options) -> Value:
    return tuple(constant_value(each) for each in training.inputs)


def sequence(training: LearningRows, options: Options) -> Value:
    """`seq()` and `from:to`."""
    start = options.number("from", 1.0)
    if options.get("length.out") is not None:
        length = options.whole("length.out", 0, 0, MAX_VECTOR)
        if options.get("to") is None:
            return to_value(start + options.number("by", 1.0) * np.arange(length))
        if options.get("from") is None or options.get("by") is not None:
            raise BattenError("with `to` and `length.out`, give `from` and no `by`.")
        return to_value(np.linspace(start, options.number("to", 1.0), length))
    start, end = (1.0, start) if options.get("to") is None else (start, options.number("to", 1.0))
    step = options.number("by", 1.0 if start <= end else -1.0)
    if step == 0 or (end - start) / step < 0:
        raise options.wrong("by", "a step that leads from `from` to `to`")
    steps = (end - start) / step + 1e-10  # So that rounding does not lose the last value.
    _check_length(steps)
    values = start + step * np.arange(math.floor(steps) + 1)
    return to_value(np.clip(values, min(start, end), max(start, end)))


def repeat(training: LearningRows, options: Options) -> Value:
    items = as_tuple(options.get("x"))
    times, each = options.whole("times", 1, 0, MAX_VECTOR), options.whole("each", 1, 0, MAX_VECTOR)
    _check_length(len(items) * max(times, 1) * each)
    return to_value(to_column(tuple(item for item in items for _ in range(each)) * times))


def statistic(compute: Callable[[Tally], float]) -> Callable[[LearningRows, Options], Value]:
    return lambda training, options: float(compute(training.tally()))


def sd(tally: Tally) -> float:
    if tally.total <= 1:
        raise BattenError("a standard deviation needs at least two rows.")
    return tally.sd()


def quantile(training: LearningRows, options: Options) -> Value:
    probs = np.linspace(0, 1, 5) if options.get("probs") is None else options.vector("probs")
    if ((probs < 0) | (probs > 1)).any():
        raise options.wrong("probs", "from 0 to 1")
    if options.get("type") not in (None, 7):
        raise options.wrong("type", "7, which is R's default")
    return to_value(training.tally().quantile(probs))


def limits(training: LearningRows) -> tuple[float, float]:
    """The least and greatest value among all the inputs."""
    values = [training.tally(index, finite=False).values for index in range(len(training.inputs))]
    return float(min(each[0] for each in values)), float(max(each[-1] for each in values))
