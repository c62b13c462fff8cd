"""Ridge regression in which each band of columns has its own variance, and similar bands inform each other.

Band b has coefficients β ~ N(0, τ_b), so that its smoothing parameter is scale/τ_b. Each log τ is normal,
about a mean that is given or else is estimated for its kind of band. That prior keeps hundreds of variances
from fitting the noise. They climb the marginal likelihood by MacKay's (1992) fixed point, τ = ‖β‖²/edf.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from batten.arrays import Array, Index
from batten.data import in_memory
from batten.tabular.response import Response, Working

LEAST_RIDGE, MOST_RIDGE = 1e-9, 1e4
"""The limits of a smoothing parameter, as shares of the rows' total weight."""
HALVINGS = 30
SHARED_CELLS = 200_000
"""With more than this, X is worth sharing between two threads."""
STALE = 0.2
"""X'WX is summed again once the weights have changed by this share of their total."""


@dataclass(frozen=True)
class Bands:
    """The band `of` each column but the intercept, and each band's kind and the prior sd of its log τ."""

    of: Index
    kinds: Index
    spreads: Array
    centres: Array
    """The prior mean of each log τ, or NaN for that of its kind."""
    tails: dict[int, csr_array]
    """By band, further indicator columns. They are too many for X, and are fitted in turn with it."""
    gamma: float
    """How many times each degree of freedom counts."""


class Ridge(NamedTuple):
    """A fit. `sp` and `edf` have an entry for each band."""

    coef: Array
    eta: Array
    working: Working
    scale: float
    sp: Array
    edf: Array
    tails: tuple[Array, ...] = ()
    """The coefficients of the bands' tails, which `eta` leaves out."""


def fit_ridge(X: Array, bands: Bands, response: Response, start: Ridge, steps: int) -> Ridge:
    """Alternate Newton's steps and updates of the variances, from the `start`'s predictors and `sp`.

    X begins with a column of ones. A few `steps` predict better than many, which only carry the variances of
    weak terms further from their common start.
    """
    _, eta, working, scale, sp, _, known = start
    tails = dict(
        zip(
            bands.tails, known or [np.zeros((each.shape[1], 1)) for each in bands.tails.values()], strict=True
        )
    )

    def in_tails(skipped: int | None = None) -> Array:
        return sum((bands.tails[j] @ tails[j] for j in tails if j != skipped), np.zeros((len(X), 1)))

    count, weight = response.predictors, float(working.diagonal.sum()) / response.predictors
    coef = np.zeros((X.shape[1], count))
    # These do not give `eta`, which came from other columns. The first step makes up the difference.
    coef[0] = response.constant()
    gram, summed = _gram(X, working.weights), working.weights
    for _ in range(steps):
        if np.abs(working.weights - summed).sum() > STALE * np.abs(working.weights).sum():
            gram, summed = _gram(X, working.weights), working.weights
        ridge = np.append(LEAST_RIDGE * weight, sp[bands.of])[:, None]
        hessian = gram.copy(order="F")
        hessian[np.diag_indices(len(gram))] += np.tile(ridge[:, 0], count)
        factor = lapack.dpotrf(hessian, lower=True, overwrite_a=True)[0]

        pull = X.T @ (working.score + np.einsum("ijk,ik->ij", working.weights, eta - X @ coef))
        pull[1:] -= ridge[1:] * coef[1:]
        change = lapack.dpotrs(factor, pull.T.ravel(), lower=True)[0].reshape(count, -1).T
        coef, eta, working = _descend(X, response.shifted(in_tails()), ridge[1:], coef, change)

        root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        variances = np.einsum("ij,ij->j", root, root).reshape(count, -1).T
        edf = np.bincount(bands.of, (1 - ridge * variances)[1:].sum(axis=1)).clip(1e-9)
        squares = np.bincount(bands.of, np.square(coef[1:]).sum(axis=1))
        for j, tail in bands.tails.items():
            information = tail.T @ working.diagonal
            change = (tail.T @ working.score - sp[j] * tails[j]) / (information + sp[j])
            tails[j], _, working = _descend(
                tail, response.shifted(eta + in_tails(j)), sp[j], tails[j], change
            )
            edf[j] += (information / (information + sp[j])).sum()
            squares[j] += np.square(tails[j]).sum()
        scale = max(response.scale(working, edf.sum() + count), 1e-12 * start.scale)
        sp = _updated(sp, squares / scale, edf * bands.gamma, scale, bands).clip(
            LEAST_RIDGE * weight, MOST_RIDGE * weight
        )
    return Ridge(coef, eta, working, scale, sp, edf / count, tuple(tails.values()))


def _gram(X: Array, weights: Array) -> Array:
    """The lower triangle of X'WX, with a block for each pair of predictors."""
    parts = 1 + (X.size > SHARED_CELLS)
    return in_memory(list(zip(np.array_split(X, parts), np.array_split(weights, parts), strict=True))).sum(
        _part_of_gram
    )


def _part_of_gram(rows: tuple[Array, Array]) -> Array:
    X, weights = rows
    count, width = weights.shape[1], X.shape[1]
    gram = np.zeros((count * width, count * width), order="F")
    for j, k in zip(*np.tril_indices(count), strict=True):
        # Between two classes every weight is negative. With its root, BLAS need sum only one triangle.
        scaled = X * np.sqrt(np.abs(weights[:, j, k]))[:, None]
        block = scaled.T @ scaled
        gram[j * width : (j + 1) * width, k * width : (k + 1) * width] = block.T if j == k else -block.T
    return gram


def _descend(
    X: Array | csr_array, response: Response, ridge: Array, coef: Array, change: Array
) -> tuple[Array, Array, Working]:
    """The step, halved until it lowers the penalised deviance."""
    eta, move = X @ coef, X @ change
    working = response.working(eta)
    ceiling = working.deviance + (ridge * coef[1:] ** 2).sum()
    for share in 0.5 ** np.arange(HALVINGS):
        new, there = coef + share * change, response.working(eta + share * move)
        if there.deviance + (ridge * new[1:] ** 2).sum() <= ceiling + 1e-10 * abs(ceiling):
            return new, eta + share * move, there
    return coef, eta, working


def _updated(sp: Array, squares: Array, edf: Array, scale: float, bands: Bands) -> Array:
    """Solve λ‖β‖²/scale − edf + 2(log λ − mean)/spread² = 0 for each band, and then move each kind's mean."""

    def by_kind(values: Array) -> Array:
        return cast(Array, np.bincount(bands.kinds, values)[bands.kinds])

    log_sp, precision = np.log(sp), 2 / bands.spreads**2
    pooled = np.isnan(bands.centres)
    mean = np.where(pooled, by_kind(log_sp) / by_kind(np.ones(len(sp))), np.log(scale) - bands.centres)
    for _ in range(6):
        penalty = squares * np.exp(log_sp)
        log_sp -= ((penalty - edf + precision * (log_sp - mean)) / (penalty + precision)).clip(-1, 1)
    excess = by_kind(squares * np.exp(log_sp)) / by_kind(edf)
    return np.exp(log_sp) / np.where(pooled, excess.clip(*np.exp([-1, 1])), 1.0)
