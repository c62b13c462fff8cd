"""The test of whether a smooth's basis is too small (Wood 2017, section 5.9).

The k-index is mean((rᵢ − rⱼ)²)/2 over rows i and j that are neighbours in the smooth's variables, divided
by mean(r²), for deviance residuals r. Pattern that the smooth has missed takes it below 1. Its p-value
comes from shuffling the residuals. If they are AR(1), their innovations take their place.
"""

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import ROW, Factor
from batten.design.design import Span
from batten.design.frame import Rows
from batten.fitting.autocorrelation import innovations_at
from batten.fitting.fit import Fit
from batten.fitting.residuals import view_residuals

MOST_ROWS = 5000
SHUFFLES = 400
NEIGHBOURS = 3
"""For a smooth of several variables. Along one variable, a row's neighbour is the next in order."""
COLUMNS = ["k", "edf", "k_index", "p_value", "mixed_index", "mixed_p_value"]
_PAIRS_AT_ONCE = 256


def basis_table(fit: Fit, rows: Rows | None, rng: np.random.Generator) -> pd.DataFrame:
    """`k edf k_index p_value` for each smooth. The test needs rows, and numeric variables.

    As in mgcv, rows with equal values are neighbours in their own order. The columns `mixed_index` and
    `mixed_p_value` have the test with such rows in a random order instead.
    """
    spans = [span for span in fit.design.spans.values() if span.part is not None]
    values = np.full((len(spans), len(COLUMNS)), np.nan)
    for row, span in zip(values, spans, strict=True):
        row[:2] = (~fit.solution.aliased[span.columns]).sum(), fit.solution.edf[span.columns].sum()
    if spans and rows is not None and len(rows.y) > NEIGHBOURS:
        own = [
            (view, [each for each in view.design.spans.values() if each.part]) for view in fit.predictor_views
        ]
        values[:, 2:] = np.vstack([_tests(view, each, rows, rng) for view, each in own if each])
    return pd.DataFrame(values, [span.label for span in spans], COLUMNS).astype({"k": int})


def _tests(fit: Fit, spans: list[Span], rows: Rows, rng: np.random.Generator) -> Array:
    results = np.full((len(spans), 4), np.nan)
    if fit.serial is None:
        residuals = view_residuals(fit, "deviance", rows)
    else:
        residuals = innovations_at(fit, np.asarray(rows.variables[ROW], np.intp))
    size = float(np.mean(residuals**2))
    if not 0 < size < np.inf or (fit.family.linear and size <= 1e-24 * np.mean(np.asarray(rows.y) ** 2)):
        return results
    # Sorted first, so that the random order is the same however the rows came.
    mixed = rng.permutation(np.argsort(residuals))
    shuffled = rng.permuted(np.tile(residuals[mixed], (SHUFFLES, 1)), axis=1).T.copy()
    known: dict[int, list[float]] = {}
    for result, span in zip(results, spans, strict=True):
        if id(span.term) not in known and (points := _points(fit, span, rows)) is not None:
            own, (first, second) = _neighbours(points), _neighbours(points[mixed])
            null, known[id(span.term)] = _mean_square(shuffled, first, second), []
            for pairs in (own, (mixed[first], mixed[second])):
                (found,) = _mean_square(residuals[:, None], *pairs)
                known[id(span.term)] += [found / (2 * size), (1 + (null <= found).sum()) / (1 + SHUFFLES)]
        result[:] = known.get(id(span.term), np.nan)
    return results


def _mean_square(residuals: Array, first: Index, second: Index) -> Array:
    """mean((rᵢ − rⱼ)²) over the pairs, for each column."""
    total = np.zeros(residuals.shape[1])
    for start in range(0, len(first), _PAIRS_AT_ONCE):
        some = slice(start, start + _PAIRS_AT_ONCE)
        gaps = residuals[first[some]] - residuals[second[some]]
        total += np.einsum("ij,ij->j", gaps, gaps)
    return total / len(first)


def _points(fit: Fit, span: Span, rows: Rows) -> Array | None:
    assert span.part is not None
    columns = [rows.variables[label] for label in span.part.variables]
    if any(isinstance(each, Factor) for each in columns) or fit.frame.has_matrix(span.variables):
        return None
    points = np.column_stack([np.asarray(each) for each in columns])
    tensor = len(columns) > 1 and span.part.is_tensor
    return points * _steepness(fit, span, rows) if tensor else points


def _neighbours(points: Array) -> tuple[Index, Index]:
    if points.shape[1] == 1:
        order = np.argsort(points[:, 0], kind="stable")
        return order[:-1], order[1:]
    from scipy.spatial import KDTree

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
