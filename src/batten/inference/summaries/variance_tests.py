"""The test that a wholly penalised term, such as a random effect, is zero (Wood 2013b).

With V = (X'WX + S)⁻¹ and the term's coefficients b, the statistic is b'·V_bb⁻¹·b/φ. Under the null
hypothesis b has the covariance φ·N_bb, where N = V·(X'WX + Sᵣ)·V and Sᵣ is the penalty of the other
random terms. The statistic is then a sum of chi-squared variables, weighted by the eigenvalues of
V_bb⁻¹·N_bb.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from batten.arrays import Array, Index
from batten.design.design import Span
from batten.engine.gram import by_group
from batten.engine.symmetric import Dense, Grouped
from batten.fitting.fit import Fit
from batten.inference.coefficients import scale_df
from batten.inference.summaries.chi_squared import ratio_tail
from batten.inference.summaries.likelihood_ratio import LEAST_OVERLAP, Variances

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
    test = _wood_test(fit, columns, rivals)
    if test.df and others and _is_random(span):
        variances = Variances.of(fit, columns, rivals)
        if variances is not None and variances.overlap() > LEAST_OVERLAP:
            return test._replace(p_value=variances.p_value())
    return test


def _is_random(span: Span) -> bool:
    return span.part is not None and span.part.is_random


def _wood_test(fit: Fit, columns: Index, rivals: Index) -> Test:
    solution, inverse = fit.solution, fit.solution.inverse
    random = np.zeros(len(solution.coef))
    random[rivals] = solution.penalty.diagonal[rivals]
    many = len(columns) > MOST_EIGENVALUES
    if many and isinstance(inverse, Grouped) and columns[0] >= inverse.first:
        return _grouped_test(fit, inverse, columns, random)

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
    inverse = fit.solution.inverse
    if isinstance(inverse, Dense):
        tall = inverse.matrix[:, columns]
    else:
        tall = inverse.factor @ (inverse.core @ inverse.factor[columns].T)
        if columns[0] >= inverse.first:
            width = inverse.groups.shape[1]
            group, member = np.divmod(columns - inverse.first, width)
            rows = (columns - member)[:, None] + np.arange(width)
            tall[rows, np.arange(len(columns))[:, None]] += inverse.groups[group, member]
    return tall.T @ (fit.solution.information.dot(tall) + random[:, None] * tall)


def _whitener(matrix: Array) -> Array:
    """L with L·matrix·L' = I, and a row for each dimension that active constraints leave to the matrix."""
    root, pivots, rank, _ = lapack.dpstrf(matrix, tol=1e-9)
    whitener = np.zeros((rank * bool(matrix.diagonal().max() > 1e-9), len(matrix)))
    if len(whitener):
        whitener[:, pivots[:rank] - 1] = solve_triangular(root[:rank, :rank], np.eye(rank), trans="T")
    return whitener


def _grouped_test(fit: Fit, inverse: Grouped, columns: Index, random: Array) -> Test:
    """The test for a term in the group block, at a cost that is linear in the groups.

    N = V − V·(S − Sᵣ)·V and, by Woodbury's identity, V_bb⁻¹ are block-diagonal plus low rank. So is their
    product D + LR', and the traces of its powers need only the small matrices R'DⁱL.
    """
    solution = fit.solution
    members = columns[: len(columns) // len(inverse.groups)] - inverse.first
    bias = replace(solution.penalty, diagonal=solution.penalty.diagonal - random).sandwich(inverse)
    assert isinstance(bias, Grouped)
    blocks, bias_blocks = (each.groups[:, members[:, None], members] for each in (inverse, bias))
    precision: Array = np.asarray(np.linalg.inv(blocks), np.float64)
    factor, right = inverse.factor[columns], bias.factor[columns]
    solved = by_group(precision, factor)
    middle = np.linalg.solve(np.eye(len(inverse.core)) + inverse.core @ (factor.T @ solved), inverse.core)

    def divided(values: Array) -> Array:
        return by_group(precision, values) - solved @ (middle @ (solved.T @ values))

    coef = solution.coef[columns]
    statistic = float(coef @ divided(coef) / np.float64(fit.scale))
    diagonal = precision @ (blocks - bias_blocks)
    left = np.hstack([solved @ middle, -divided(right @ bias.core)])
    right = np.hstack([by_group(bias_blocks, solved), right])
    small = []
    for _ in range(3):
        small.append(right.T @ left)
        left = by_group(diagonal, left)
    plain, once, twice = small
    squared = diagonal @ diagonal
    moments = (
        np.einsum("gii", diagonal).sum() + plain.trace(),
        np.einsum("gii", squared).sum() + np.trace(2 * once + plain @ plain),
        np.einsum("gij,gji", squared, diagonal).sum()
        + np.trace(3 * twice + (3 * once + plain @ plain) @ plain),
    )
    return _matched(fit, statistic, _grouped_rank(fit, columns, members), np.array(moments))


def _grouped_rank(fit: Fit, columns: Index, members: Index) -> int:
    """The rank of the term's columns, less the dimensions that they share with unpenalised columns."""
    gram = fit.solution.information
    assert gram.groups is not None
    assert gram.coupling is not None
    blocks, free = (
        gram.groups[:, members[:, None], members],
        np.flatnonzero(fit.solution.penalty.unpenalised & ~fit.solution.aliased),
    )
    free = free[free < len(gram.dense)]
    values, vectors = np.linalg.eigh(blocks)
    kept = values > RANK_TOLERANCE * values[:, -1:]
    whitener = (vectors * np.where(kept, values, np.inf)[:, None, :] ** -0.5).mT
    shared = by_group(whitener, gram.coupling[np.ix_(columns - len(gram.dense), free)])
    sizes = np.sqrt(gram.dense.diagonal()[free])
    left = (gram.dense[np.ix_(free, free)] - shared.T @ shared) / sizes / sizes[:, None]
    return int(np.count_nonzero(kept) - np.count_nonzero(np.linalg.eigvalsh(left) < 1e-9))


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
