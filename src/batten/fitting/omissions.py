"""How many rows a fit left out for missing values."""

import numpy as np

from batten.data import ROW, Columns
from batten.design.frame import Frame
from batten.design.selection import column_of, incomplete


def count_missing(frame: Frame, columns: Columns) -> int:
    """One chunk's count. It omits rows outside the subset, and complete ones of no weight or no trials."""
    chosen = frame.selection.in_subset(columns)
    absent = incomplete([chosen[name] for name in frame.selection.names])
    selected, rows = frame.selection(columns).columns, frame.evaluate(columns)
    # A call such as cut() can make a missing value of a complete row.
    count = len(selected[ROW]) - len(rows.y)
    if rows.trials is not None:
        count -= int(np.count_nonzero(np.asarray(column_of(frame.response.expr, selected)).sum(axis=1) == 0))
    return count + (0 if absent is None else int(absent.sum()))
