"""Tests that a smooth is zero, and the reference degrees of freedom that go with them."""

import math

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.design.design import Span
from batten.design.random_terms import bars, group_effects
from batten.fitting.fit import Fit, NonlinearParts, stored
from batten.inference.coefficients import scale_df
from batten.inference.comparisons.anova import deviance_test
from batten.inference.degrees_of_freedom import reference_df
from batten.inference.summaries.chi_squared import ratio_tail
from batten.inference.summaries.variance_tests import NOTHING, Test, variance_test
from batten.smooths import Smooth

COLUMNS = pd.Index(["edf", "ref_df", "statistic", "p_value"])


def smooth_table(fit: Fit) -> pd.DataFrame:
    labels = [span.label for span in fit.design.spans.values() if span.part is not None]
    table = pd.DataFrame(
        smooth_tests(fit) if fit.nonlinear is None else _nonlinear_tests(fit, fit.nonlinear),
        labels,
        COLUMNS,
        copy=True,
    )
    # lme4's terms have a table of their own, and are tested by comparing models.
    return table.drop(mixed) if (mixed := [span.label for span, _ in bars(fit.design)]) else table


@stored("smooth_tests")
@np.errstate(all="ignore")
def smooth_tests(fit: Fit) -> Array:
    """A row of `COLUMNS` for each smooth. The statistic is chi-squared for a known scale, and otherwise F."""
    solution, rows = fit.solution, []
    spans = [span for span in fit.design.spans.values() if span.part is not None]
    reference = reference_df(fit) if spans else solution.edf
    for span in spans:
        columns = span.columns[~solution.aliased[span.columns]]
        if not len(columns) or group_effects(span.term):
            test = Test(np.nan, 0.0, np.nan)
        elif not solution.penalty.unpenalised[columns].any() or _is_field(span):
            test = variance_test(fit, span, columns)
        else:
            test = wald_test(fit, columns, min(float(reference[columns].sum()), len(columns)))
        statistic = test.statistic if fit.family.known_scale or not test.df else test.statistic / test.df
        rows.append((max(solution.edf[columns].sum(), 0.0), test.df, statistic, test.p_value))
    return np.array(rows).reshape(-1, 4)


def _is_field(span: Span) -> bool:
    """A field is tested as a random effect is, even if it has islands that nothing penalises."""
    return isinstance(span.term, Smooth) and span.term.is_field


def _nonlinear_tests(fit: Fit, parts: NonlinearParts) -> Array:
    """After backfitting, `edf` is a whole term's df, and the test on `ref_df` is of its nonlinear part."""
    edf = [
        fit.solution.edf[span.columns].sum() for span in fit.design.spans.values() if span.part is not None
    ]
    scale = None if fit.family.known_scale else fit.scale
    return np.column_stack([edf, parts.df, *deviance_test(parts.rises, parts.df, scale, fit.df_residual)])


def wald_test(fit: Fit, columns: Index, rank: float) -> Test:
    """f'·V⁻·f for the term's values f at the weighted rows and a pseudoinverse of their covariance V.

    The pseudoinverse has the fractional `rank` k + ν: the kth and next components z₁ and z₂ give
    z₁² + ν·z₂² ± √(2ν(1 − ν))·z₁z₂ (Wood 2013a, section 2.2). The sign is arbitrary, so the statistics and
    the p-values of both are averaged. Under a shape, V spans only what the active constraints leave free,
    and the test is conditional on them.
    """
    solution = fit.solution
    root = _root(solution.information.block(columns))
    values, vectors = np.linalg.eigh(root @ solution.inverse.block(columns) @ root.T)
    values, vectors = values[::-1], vectors[:, ::-1]
    # Without a penalty or a constraint these values are 1 or more, whatever the units.
    count = int(np.count_nonzero(values > max(1e-10, 1e-14 * values[0])))
    if not count:
        return NOTHING
    z = (root @ solution.coef[columns]) @ vectors[:, :count] / np.sqrt(values[:count] * fit.scale)
    rank = float(min(max(rank, 1.0), count))
    whole = math.floor(rank + 1e-9)
    part, statistic = rank - whole, float(z[:whole] @ z[:whole])
    if part < 1e-9:
        return Test(statistic, rank, ratio_tail(statistic, np.ones(1), np.array([whole]), scale_df(fit)))
    statistic += part * z[whole] ** 2
    cross = math.sqrt(2 * part * (1 - part)) * z[whole - 1] * z[whole]
    larger = (1 + part + math.sqrt(1 - part * part)) / 2
    weights, df = np.array([1.0, larger, 1 + part - larger]), np.array([whole - 1.0, 1.0, 1.0])
    tails = [
        ratio_tail(statistic + sign * cross, weights[df > 0], df[df > 0], scale_df(fit)) for sign in (1, -1)
    ]
    return Test(statistic, rank, sum(tails) / 2)


def _root(matrix: Array) -> Array:
    """R with R'R = matrix, which may be singular and badly scaled."""
    sizes = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
    return np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T * sizes
