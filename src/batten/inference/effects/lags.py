"""Tables of a distributed lag: the effect of a value at each lag, against that of a reference value."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from batten.design.design import Span
from batten.errors import BattenError, listing
from batten.fitting.fit import Fit
from batten.formula.lags import DLAG
from batten.inference.arguments import require_choice
from batten.inference.effects import axes
from batten.inference.effects.bands import Band, Linear, sparse_rows
from batten.inference.effects.curves import gap_table, reference_of
from batten.inference.effects.grids import Grid, term_grid, term_spans


def lag_spans(fit: Fit, term: str | None) -> list[Span]:
    """The `dlag` term with this label or of this column, or else the only one: a span for each level."""
    spans = [span for span in fit.design.spans.values() if span.part and span.part.basis == DLAG]
    if not spans:
        raise BattenError("The model has no distributed lag. Add one, as in dlag(x, lags = 0:7, time = day).")
    found = spans
    if term is not None:
        found = [span for span in spans if term_grid(fit, span, 2).axes[0].name == term]
        found = found or [span for span in term_spans(fit, term) if span.part and span.part.basis == DLAG]
    if len({id(span.term) for span in found}) != 1:
        raise BattenError(f"Name one of the distributed lags: {listing(span.label for span in spans)}.")
    return found


def lag_grid(fit: Fit, span: Span, at: Any, n: int | None) -> Grid:
    """The lags, varying fastest, at the values `at` or across the variable's range."""
    grid = term_grid(fit, span, n)
    values, lags, *level = grid.axes
    values = values if at is None else axes.given(fit, values.name, at)
    return replace(grid, axes=(lags, values, *level), along=1)


def lag_table(fit: Fit, grid: Grid, reference: Any, cumulative: bool, type: str, band: Band) -> pd.DataFrame:
    """f(x, lag) − f(reference, lag), or its sum over the lags so far (Gasparrini et al. 2017)."""
    require_choice("type", type, ("link", "ratio"))
    lags, values, *level = grid.axes
    base = reference_of(fit, replace(grid, axes=(values,)), reference)
    held = replace(grid, axes=(lags, base.take(np.zeros(len(values), np.intp)), *level))
    rows = sparse_rows(grid.rows(fit).matrix) - sparse_rows(held.rows(fit).matrix)
    if cumulative:
        rows = sparse.csr_array(sparse.kron(sparse.eye_array(len(values)), np.tri(len(lags))) @ rows)
    table = gap_table(fit, grid, Linear(rows @ fit.solution.coef, rows), type, band)
    table.attrs["reference"] = base.items()[0]
    return table


def lag_effect(
    fit: Fit,
    term: str | None,
    at: Any,
    reference: Any,
    cumulative: bool,
    type: str,
    n: int | None,
    band: Band,
) -> pd.DataFrame:
    grids = [lag_grid(fit, span, at, n) for span in lag_spans(fit, term)]
    tables = [lag_table(fit, grid, reference, cumulative, type, band) for grid in grids]
    return pd.concat(tables, ignore_index=True)
