"""Training rows in one piece, for diagnostics that cannot be sums over chunks."""

import math

import numpy as np

from batten.data import ROW
from batten.design.frame import Rows
from batten.fitting.fit import Fit
from batten.learning.sample import take_rows
from batten.learning.training import sample_columns

MOST_READ = 2_000_000
"""The rows of the data that are read to find enough of those that the model uses."""


def sample_rows(fit: Fit, most: int) -> Rows:
    """All the training rows, or about `most` of them from all over the data."""
    data, selection = fit.training_data(), fit.frame.selection
    wanted = math.ceil(most * (data.table.rows or fit.rows) / fit.rows)
    columns = sample_columns(data, selection, min(wanted, MOST_READ))
    rows = fit.frame(columns)
    if data.table.rows is None and len(rows.y) < 0.8 * min(most, fit.rows):
        # Only now is it known what share of the data's rows the model uses.
        wanted = math.ceil(1.1 * most * len(columns[ROW]) / max(len(rows.y), 1))
        rows = fit.frame(sample_columns(data, selection, min(wanted, MOST_READ)))
    return rows


def repeated(rows: Rows, most: int) -> Rows:
    """Each row as often as its frequency, or in that proportion if that makes more than `most`."""
    if rows.frequencies is None:
        return rows
    ends = np.cumsum(rows.frequencies)
    count = max(min(round(ends[-1]), most), len(ends))
    index = np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count))
    return take_rows(rows, index)._replace(frequencies=None)
