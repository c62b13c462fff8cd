"""Training rows in one piece, for diagnostics that cannot be sums over chunks."""

import math
from numbers import Integral

import numpy as np

from batten.arrays import Index
from batten.data import ROW
from batten.design.frame import Rows
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.formula import column_names

MOST_READ = 2_000_000
"""The rows of the data that are read to find enough of those that the model uses."""


def seeds(seed: int | None) -> np.random.SeedSequence:
    """The source of a method's random numbers. None takes fresh ones from the system."""
    if seed is not None and (isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0):
        raise BattenError(f"`seed` must be a whole number of 0 or more, or None, and is {seed!r}.")
    return np.random.SeedSequence(seed)


def sample_rows(fit: Fit, most: int) -> Rows:
    """All the training rows, or about `most` of them from all over the data."""
    data, selection = fit.training_data(), fit.frame.selection
    names = (*selection.names, *(() if selection.subset is None else column_names(selection.subset)))
    own = [name for name in dict.fromkeys(names) if name not in data.extra]
    length = data.table.rows or fit.rows
    for _ in range(2):
        count = min(math.ceil(most * length / fit.rows), MOST_READ)
        columns, fraction = data.table.sample(own, count, data.extra)
        rows = fit.frame(columns)
        if fraction >= 1 or len(rows.y) >= 0.8 * most:
            break
        length = math.ceil(len(columns[ROW]) / max(fraction, 1e-12))
    return rows


def take_rows(rows: Rows, index: Index) -> Rows:
    variables = {label: column[index] for label, column in rows.variables.items()}
    weights, frequencies, offset, trials = (None if each is None else each[index] for each in rows[2:])
    return Rows(variables, rows.y[index], weights, frequencies, offset, trials)


def repeated(rows: Rows, most: int) -> Rows:
    """Each row as often as its frequency, or in that proportion if that makes more than `most`."""
    if rows.frequencies is None:
        return rows
    ends = np.cumsum(rows.frequencies)
    count = max(min(round(ends[-1]), most), len(ends))
    index = np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count))
    return take_rows(rows, index)._replace(frequencies=None)
