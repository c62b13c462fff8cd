"""A response that may be censored, as `Surv(...)` gives it: a matrix of time, status and perhaps a start."""

from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Mask

RIGHT, EVENT, LEFT, BETWEEN = 0.0, 1.0, 2.0, 3.0
"""The true value is above the time, equal to it, below it, or between the start and the time."""


class Lifetimes(NamedTuple):
    time: Array
    status: Array
    start: Array | None = None
    """Where it is below the time: the lower end for the status `BETWEEN`, and otherwise a delayed entry."""

    @staticmethod
    def of(y: Array) -> "Lifetimes":
        """Plain numbers are all seen exactly."""
        return Lifetimes(y, np.full(len(y), EVENT)) if y.ndim == 1 else Lifetimes(*y.T)

    @property
    def event(self) -> Mask:
        return self.status == EVENT

    @property
    def delayed(self) -> Mask:
        """The rows that were watched only from their start."""
        if self.start is None:
            return np.zeros(len(self.time), bool)
        return (self.start < self.time) & (self.status != BETWEEN)
