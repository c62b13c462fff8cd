"""The test that a wholly penalised term, such as a random effect, is zero (Wood 2013b).

With V = (X'WX + S)⁻¹ and the term's coefficients b, the statistic is b'·V_bb⁻¹·b/φ. Under the null
hypothesis b has the covariance φ·N_bb, where N = V·(X'WX + Sᵣ)·V and Sᵣ is the penalty of the other
random terms. The statistic is then a sum of chi-squared variables, weighted by the eigenvalues of
V_bb⁻¹·N_bb.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from batten.arrays import Array, Index, unit_columns
from batten.design.design import Span, group_width
from batten.engine.factor import factorise
from batten.engine.symmetric import moments_with_low_rank
from batten.fitting.fit import Fit
from batten.inference.coefficients import scale_df
from batten.inference.summaries.chi_squared import ratio_tail
from batten.inference.summaries.likelihood_ratio import LEAST_OVERLAP, Variances
from batten.smooths import Smooth

MOST_EIGENVALUES = 400
"""For a term with more columns, three moments of the null distribution stand in for its eigenvalues."""
RANK_TOLERANCE = 1e-12


class Test(NamedTuple):
    statistic: float
    """On the scale of chi-squared."""
    df: float
    p_value: float


NOTHING = Test(0.0, 0.0, 1.0)
"""For a term that its constraints or its penalty hold at zero."""


def variance_test(fit: Fit, span: Span, columns: Index) -> Test:
    """Where other random terms overlap a random one, the p-value is that of the likelihood ratio."""
    others = [each.columns for each in fit.design.spans.values() if _is_random(each) and each is not span]
    rivals = np.concatenate([np.arange(0), *others])
    test = _wood_test(fit, span, columns, rivals)
    if test.df and others and _is_random(span):
        variances = Variances.of(fit, columns, rivals)
        if variances is not None and variances.overlap() > LEAST_OVERLAP:
            return test._replace(p_value=variances.p_value())
    return test


def _is_random(span: Span) -> bool:
    return span.part is not None and span.part.is_random


def _wood_test(fit: Fit, span: Span, columns: Index, rivals: Index) -> Test:
    solution, inverse = fit.solution, fit.solution.inverse
    random = np.zeros(len(solution.coef))
    random[rivals] = solution.penalty.diagonal[rivals]
    many = len(columns) > MOST_EIGENVALUES
    field = isinstance(span.term, Smooth) and span.term.is_field
    if field or (many and not solution.information.is_dense_in(columns)):
        return _wide_test(fit, span, columns, rivals)

    # Scaling to a unit diagonal of X'WX + S keeps a huge penalty from looking like a constraint.
    sizes = np.sqrt(solution.information.diagonal() + solution.penalty.diagonal)[columns]
    own, null = (
        each * sizes * sizes[:, None] for each in (inverse.block(columns), _null(fit, columns, random))
    )
    whitener = _whitener(own)
    z, null = whitener @ (solution.coef[columns] * sizes), whitener @ null @ whitener.T
    if not null.trace() > 0:
        return NOTHING
    statistic = float(z @ z / np.float64(fit.scale))
    if many:
        rank = lapack.dpstrf(null, tol=1e-10 * null.diagonal().max())[2]
        moments = np.array([null.trace(), np.vdot(null, null), np.vdot(null @ null, null)])
        return _matched(fit, statistic, rank, moments)
    weights = np.linalg.eigvalsh(null)
    weights = weights[weights > RANK_TOLERANCE * weights[-1]]
    return Test(statistic, len(weights), ratio_tail(statistic, weights, np.ones(len(weights)), scale_df(fit)))


def _null(fit: Fit, columns: Index, random: Array) -> Array:
    """N_bb."""
    tall = fit.solution.inverse.dot(unit_columns(len(random), columns))
    return tall.T @ (fit.solution.information.dot(tall) + random[:, None] * tall)


def _whitener(matrix: Array) -> Array:
    """L with L·matrix·L' = I, and a row for each dimension that active constraints leave to the matrix."""
    root, pivots, rank, _ = lapack.dpstrf(matrix, tol=1e-9)
    whitener = np.zeros((rank * bool(matrix.diagonal().max() > 1e-9), len(matrix)))
    if len(whitener):
        whitener[:, pivots[:rank] - 1] = solve_triangular(root[:rank, :rank], np.eye(rank), trans="T")
    return whitener


def _wide_test(fit: Fit, span: Span, columns: Index, rivals: Index) -> Test:
    """The test for a term of many groups, from solves and a few factors.

    With the columns s of the smooths and T = V_bs, V_bb⁻¹·N_bb = I − S_b·V_bb − V_bb⁻¹·T·S_s·T'. The last
    term has a low rank. V_bb⁻¹ is the Schur complement, in X'WX + S, of the other columns.
    """
    from scipy.sparse import diags_array

    solution, size = fit.solution, len(fit.solution.coef)
    gram, penalty, inverse = solution.information, solution.penalty, solution.inverse
    own = np.isin(np.arange(size), columns)
    matrix = penalty.as_matrix(gram.first)
    shrinking = diags_array(1.0 * own, format="csr") @ matrix
    moments = inverse.influence_moments(columns, shrinking)
    smooth = np.setdiff1d(np.flatnonzero(~penalty.unpenalised[: gram.first]), rivals)
    across = inverse.dot(unit_columns(size, smooth)) * own[:, None]
    values = np.column_stack([solution.coef * own, across @ matrix[smooth][:, smooth]])
    pulls = gram.dot(values)
    divided = pulls - gram.dot(factorise(gram, penalty, solution.aliased | own).solve(pulls))
    divided = divided * own[:, None] + shrinking @ values
    moments = moments_with_low_rank(
        moments, lambda x: x - shrinking @ inverse.dot(x), -divided[:, 1:], across
    )
    assert span.term is not None
    rank = gram.rank(columns, group_width(span.term), np.flatnonzero(penalty.unpenalised & ~solution.aliased))
    return _matched(fit, float(values[:, 0] @ divided[:, 0] / np.float64(fit.scale)), rank, moments)


def _matched(fit: Fit, statistic: float, rank: int, moments: Array) -> Test:
    """From the sums of the weights' first three powers, by a shifted and scaled chi-squared (Imhof 1961)."""
    first, second, third = moments
    if not min(moments) > 0 or rank < 1:
        return NOTHING
    weight, df = third / second, second**3 / third**2
    shift = max(first - weight * df, 0.0)
    return Test(
        statistic, rank, ratio_tail(statistic, np.array([weight]), np.array([df]), scale_df(fit), shift)
    )
