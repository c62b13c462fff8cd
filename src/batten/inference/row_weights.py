"""What a training row counts for in a sum."""

import numpy as np

from batten.arrays import Array
from batten.design.frame import Rows
from batten.fitting.goodness import prior_weights


def row_counts(rows: Rows) -> Array:
    """The frequencies as an array."""
    return np.ones(len(rows.y)) if rows.frequencies is None else rows.frequencies


def row_weights(rows: Rows) -> Array:
    """Prior weights, such as binomial trials, times frequencies."""
    return prior_weights(rows) * row_counts(rows)
