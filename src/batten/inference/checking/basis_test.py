"""The test of whether a smooth's basis is too small (Wood 2017, section 5.9).

The k-index is mean((rᵢ − rⱼ)²)/2 over rows i and j that are neighbours in the smooth's variables, divided
by mean(r²), for deviance residuals r. Pattern that the smooth has missed takes it below 1. Its p-value
comes from shuffling the residuals.
"""

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import Factor
from batten.design.design import Span
from batten.design.frame import Rows
from batten.fitting.fit import Fit
from batten.fitting.residuals import chunk_residuals

MOST_ROWS = 5000
SHUFFLES = 400
NEIGHBOURS = 3
"""For a smooth of several variables. Along one variable, a row's neighbour is the next in order."""


def basis_table(fit: Fit, rows: Rows | None, rng: np.random.Generator) -> pd.DataFrame:
    """`k edf k_index p_value` for each smooth. The test needs rows, and numeric variables."""
    spans = [span for span in fit.design.spans.values() if span.part is not None]
    values = np.full((len(spans), 4), np.nan)
    for row, span in zip(values, spans, strict=True):
        row[:2] = (~fit.solution.aliased[span.columns]).sum(), fit.solution.edf[span.columns].sum()
    if spans and rows is not None and len(rows.y) > NEIGHBOURS:
        values[:, 2:] = _tests(fit, spans, rows, rng)
    table = pd.DataFrame(values, [span.label for span in spans], ["k", "edf", "k_index", "p_value"])
    return table.astype({"k": int})


def _tests(fit: Fit, spans: list[Span], rows: Rows, rng: np.random.Generator) -> Array:
    results = np.full((len(spans), 2), np.nan)
    residuals = chunk_residuals(fit.family, 1.0, "deviance", rows, fit.eta(rows))
    size = float(np.mean(residuals**2))
    if not 0 < size < np.inf or (fit.family.linear and size <= 1e-24 * np.mean(np.asarray(rows.y) ** 2)):
        return results
    # The first column is the residuals in their own order.
    shuffled = np.vstack([residuals, rng.permuted(np.tile(residuals, (SHUFFLES, 1)), axis=1)]).T.copy()
    known: dict[int, tuple[float, float]] = {}
    for result, span in zip(results, spans, strict=True):
        if id(span.term) not in known and (pairs := _neighbours(fit, span, rows)) is not None:
            gaps = shuffled[pairs[0]]
            gaps -= shuffled[pairs[1]]
            index = np.einsum("ij,ij->j", gaps, gaps) / (2 * len(gaps) * size)
            known[id(span.term)] = index[0], np.mean(index <= index[0])
        result[:] = known.get(id(span.term), np.nan)
    return results


def _neighbours(fit: Fit, span: Span, rows: Rows) -> tuple[Index, Index] | None:
    assert span.part is not None
    columns = [rows.variables[label] for label in span.part.variables]
    if any(isinstance(each, Factor) for each in columns):
        return None
    points = np.column_stack([np.asarray(each) for each in columns])
    if points.shape[1] == 1:
        order = np.argsort(points[:, 0], kind="stable")
        return order[:-1], order[1:]
    from scipy.spatial import KDTree

    if span.part.basis in ("te", "ti", "t2"):
        points *= _steepness(fit, span, rows)
    own = np.arange(len(points))
    nearest = KDTree(points).query(points, NEIGHBOURS + 1)[1]
    # Among equal points, a row need not come first in its own list.
    others = np.argsort(nearest == own[:, None], axis=1, kind="stable")[:, :NEIGHBOURS]
    return own.repeat(NEIGHBOURS), np.take_along_axis(nearest, others, 1).ravel()


def _steepness(fit: Fit, span: Span, rows: Rows) -> Array:
    """A tensor product's mean absolute slope along each variable, which makes their units comparable."""
    assert span.part is not None
    without = {label for label, other in fit.design.spans.items() if other.term is not span.term}

    def surface(moved: dict) -> Array:
        return fit.design.matrix(rows.variables | moved, without).matvec(fit.solution.coef)

    level, slopes = surface({}), []
    for label in span.part.variables:
        values = np.asarray(rows.variables[label])
        step = 1e-4 * (np.ptp(values) or 1.0)
        slopes.append((np.abs(surface({label: values + step}) - level).mean() + 1e-100) / step)
    return np.array(slopes)
