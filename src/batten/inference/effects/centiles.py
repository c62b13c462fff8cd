"""The fitted quantiles of the response along one variable: the table behind a centile chart."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from batten.data import ROW
from batten.fitting.fit import Fit
from batten.inference.distributions import Fitted, probabilities, require_order
from batten.inference.effects.axes import as_columns
from batten.inference.effects.grids import Grid


def centile_table(fit: Fit, grid: Grid, p: float | Sequence[float]) -> pd.DataFrame:
    """The grid's axes, then a column for each p in rising order. The response has a prior weight of one."""
    require_order(fit, "Quantiles")
    fitted = Fitted.of(fit, grid.without)
    columns = as_columns(fit, grid.points)
    columns[ROW] = np.arange(grid.size)
    eta = fitted.eta(columns)
    table = grid.table()
    for each in sorted(probabilities(p)):
        table[each] = fitted.quantile(each, eta, np.ones(grid.size))
    return table
