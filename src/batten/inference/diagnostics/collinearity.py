"""How far the parametric columns of a model repeat one another."""

from functools import partial

import numpy as np
import pandas as pd

from batten.arrays import Array, Index, Mask, unit_columns
from batten.design.design import Design, Span
from batten.design.frame import Rows
from batten.design.parametric import Parametric
from batten.engine.gram import Gram
from batten.errors import BattenError
from batten.fitting.fit import Fit, stored
from batten.inference.coefficients import covariance_block

MOST_COLUMNS = 5000


def correlation(fit: Fit) -> pd.DataFrame:
    """Pearson's correlations over the training rows, with their weights. A constant column has NaN."""
    spans = _parametric_spans(fit)
    gram, sums, weight = fit.source().sum(partial(_moments, fit.design))
    products = _centred(fit.design, gram, sums, weight, np.concatenate([span.columns for span in spans]))
    spread = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), np.nan))
    names = [name for span in spans for name in span.names]
    return pd.DataFrame(np.clip(products / np.outer(spread, spread), -1, 1), names, names)


def vif(fit: Fit) -> pd.DataFrame:
    """Generalised variance inflation factors (Fox and Monette 1992).

    For a term, it is the determinant of its coefficients' covariance over what that would be if the term
    were orthogonal to all others but the intercept. `se_factor` is its 2·df-th root.
    """
    rows = {}
    if fit is not fit.whole:
        return plain_vif(fit)
    if not fit.design.intercept:
        raise BattenError(
            "Variance inflation is measured against an intercept. Add one: `update('~ . + 1')`."
        )
    for span, alone in zip(_parametric_spans(fit), log_spreads(fit), strict=True):
        if fit.solution.aliased[span.columns].any():
            rows[span.label] = np.inf, len(span.columns)
            continue
        together = covariance_block(fit, fit.solution.inverse, span.columns)
        rows[span.label] = alone + np.linalg.slogdet(together)[1], len(span.columns)
    return _vif_table(rows)


def _vif_table(rows: dict[str, tuple[float, int]]) -> pd.DataFrame:
    log_vif, df = np.array(list(rows.values())).T
    with np.errstate(over="ignore"):
        return pd.DataFrame(
            {"vif": np.exp(log_vif), "df": df, "se_factor": np.exp(log_vif / (2 * df))}, list(rows)
        )


def plain_vif(fit: Fit) -> pd.DataFrame:
    """The same from the columns' `correlation` alone, for a predictor with no working weights."""
    spans, matrix = _parametric_spans(fit), correlation(fit).to_numpy()
    columns = np.concatenate([span.columns for span in spans])
    kept, rows = ~fit.solution.aliased[columns], {}

    def log_determinant(chosen: Mask) -> float:
        return np.linalg.slogdet(matrix[np.ix_(chosen, chosen)])[1]

    for span in spans:
        own = np.isin(columns, span.columns)
        log_vif = np.inf
        if kept[own].all():
            log_vif = log_determinant(own) + log_determinant(kept & ~own) - log_determinant(kept)
        rows[span.label] = log_vif, len(span.columns)
    return _vif_table(rows)


@stored("log_spreads")
def log_spreads(fit: Fit) -> Array:
    """For each parametric term, the log-determinant of its columns' cross-products about their means."""
    design, gram, found = fit.design, fit.solution.information, []
    sums = gram.dot(np.eye(1, design.size)[0])
    if design.relative:
        # Cox's information is already about the means of the risk sets.
        sums[0] = 1.0
    for index, (term, columns) in enumerate(zip(design.terms, design.places, strict=True)):
        if not isinstance(term, Parametric):
            continue
        if fit.solution.aliased[columns].any():
            found.append(np.nan)
        elif (
            index not in design.dense
            and len(term.factors) == 1
            and term.has_indicators
            and not design.relative
        ):
            # For one factor's indicators the matrix is diag(sums) − sums·sums'/weight, however wide.
            found.append(np.log(sums[columns]).sum() + np.log1p(-sums[columns].sum() / sums[0]))
        else:
            found.append(np.linalg.slogdet(_centred(design, gram, sums, sums[0], columns))[1])
    return np.array(found)


def has_vif(fit: Fit) -> bool:
    size = sum(term.size for term in fit.design.terms if isinstance(term, Parametric))
    return fit.design.intercept and 0 < size <= MOST_COLUMNS


def _parametric_spans(fit: Fit) -> list[Span]:
    spans = [span for span in fit.design.spans.values() if span.term is not None and span.part is None]
    if not spans:
        raise BattenError("The model has no parametric terms. For smooths, use `concurvity()`.")
    if (count := sum(len(span.columns) for span in spans)) > MOST_COLUMNS:
        raise BattenError(
            f"This is for at most {MOST_COLUMNS:,} parametric columns, and the model has {count:,}. "
            "Leave out its largest factor."
        )
    return spans


def _moments(design: Design, rows: Rows) -> tuple[Gram, Array, float]:
    matrix = design.matrix(rows.variables)
    weights = rows.mass()
    return matrix.gram(weights), matrix.transpose_matvec(weights), float(weights.sum())


def _centred(design: Design, gram: Gram, sums: Array, weight: float, columns: Index) -> Array:
    """The terms' own columns' cross-products about their means, from the sums of the engine's columns."""
    recipe = design.whitened_coef(unit_columns(design.size, columns))
    # The intercept's part is a constant, whose square would only have to cancel.
    recipe[: design.intercept] = 0.0
    return recipe.T @ gram.dot(recipe) - np.outer(sums @ recipe, sums @ recipe) / weight
