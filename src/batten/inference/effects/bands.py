"""Standard errors, and pointwise or simultaneous bands, for values that are linear in the coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtr

from batten.arrays import Array, Index
from batten.engine.matrix import Matrix
from batten.engine.symmetric import Symmetric
from batten.fitting.fit import Fit
from batten.inference.arguments import seeds
from batten.inference.coefficients import scale_df
from batten.inference.intervals import interval_df, quantile, response_band
from batten.inference.mixed.satterthwaite import Satterthwaite, quantiles, satterthwaite
from batten.inference.uncertainty import covariance

DRAWS = 10_000
MOST_JOINT_COLUMNS = 1000
"""A simultaneous band over more coefficients than this takes Šidák's bound instead of draws."""
ROUNDING = 1e-14
"""Two predictions that differ by less than this share are one, worked out in two ways."""
_BATCH = 256


@dataclass(frozen=True)
class Band:
    """The kind of band that the user asked for."""

    level: float = 0.95
    simultaneous: bool = False
    unconditional: bool = False
    seed: int | None = 0


@dataclass(frozen=True)
class Linear:
    """Values whose gradients by the coefficients are `rows`, each plus the row `common`.

    The rows are sparse, as a curve touches few of the columns of a large random effect; or else an array.
    """

    values: Array
    rows: sparse.csr_array | Array
    common: Array | None = None

    def take(self, index: Index) -> "Linear":
        return Linear(self.values[index], self.rows[index], self.common)

    def less(self, other: "Linear") -> "Linear":
        """The differences. One that is only rounding is zero, or its tiny band would seem to exclude zero."""
        values, rows = self.values - other.values, self.rows - other.rows
        same = abs(rows).sum(axis=1) <= ROUNDING * abs(self.rows).sum(axis=1)
        values[same & (np.abs(values) <= ROUNDING * np.abs(self.values))] = 0.0
        return Linear(values, sparse.diags_array(1.0 * ~same).tocsr() @ rows if same.any() else rows)


class Errors(NamedTuple):
    """A covariance of the engine's coefficients, and the degrees of freedom of Student's t with it."""

    covariance: Symmetric
    df: float


def sparse_rows(matrix: Matrix) -> sparse.csr_array:
    parts = [
        piece.block.sparse()
        if piece.transform is None
        else sparse.csr_array(piece.block.times(piece.transform))
        for piece in matrix.pieces
    ]
    if matrix.group is not None:
        parts.append(matrix.group.sparse())
    rows = sparse.hstack(parts, format="csr") if parts else sparse.csr_array((matrix.rows, 0))
    rows.eliminate_zeros()
    return rows


def band_columns(
    fit: Fit, linear: Linear, curve_size: int, band: Band, response: bool = False
) -> dict[str, Array]:
    """`fit se lower upper`, mapped to the `response` if asked. A simultaneous band holds curve by curve."""
    errors = Errors(covariance(fit, band.unconditional), interval_df(fit))
    se, multiple, _ = _widths(linear, curve_size, band, errors, satterthwaite(fit))
    if response:
        return response_band(fit.family, linear.values, se, multiple)
    return _around(linear.values, se, multiple)


@np.errstate(all="ignore")
def wald_columns(
    fit: Fit, linear: Linear, family_size: int, band: Band, robust: Errors | None
) -> dict[str, Array]:
    """`fit se lower upper`, then `df statistic p_value` against zero, on the df of the summary's tests."""
    mixed = None if robust else satterthwaite(fit)
    errors = robust or Errors(covariance(fit, band.unconditional), np.inf if mixed else scale_df(fit))
    se, multiple, df = _widths(linear, family_size, band, errors, mixed)
    statistic = linear.values / se
    tests = {"df": df, "statistic": statistic, "p_value": 2 * stdtr(df, -np.abs(statistic))}
    return _around(linear.values, se, multiple) | tests


def _around(values: Array, se: Array, multiple: Array) -> dict[str, Array]:
    return {"fit": values, "se": se, "lower": values - multiple * se, "upper": values + multiple * se}


def _widths(
    linear: Linear, curve_size: int, band: Band, errors: Errors, mixed: Satterthwaite | None
) -> tuple[Array, Array, Array]:
    """Each value's standard error, the multiple of it that the band reaches, and its df."""
    df = np.full(len(linear.values), errors.df)
    multiple, spread = np.full(len(df), quantile(band.level, errors.df)), _Spread(linear, errors.covariance)
    variance = [spread.variance(rows) for rows in _runs(linear, _BATCH)]
    se = np.where(np.isnan(linear.values), np.nan, np.sqrt(np.maximum(np.concatenate(variance), 0.0)))
    if mixed is not None:
        df = _mixed_df(mixed, linear)
        multiple = quantiles(band.level, df)
    if band.simultaneous:
        for rows in _runs(linear, curve_size):
            joint = _simultaneous(errors.df, spread, rows, se[rows], band)
            # A point with few degrees of freedom keeps the same tail area as the others.
            own = joint if mixed is None else quantiles(2 * ndtr(joint) - 1, df[rows])
            multiple[rows] = np.maximum(multiple[rows], own)
    return se, multiple, df


def _mixed_df(mixed: Satterthwaite, linear: Linear) -> Array:
    """Satterthwaite's for a value of the population, and infinite for one with a group's own effect in it."""
    rows, common = (
        sparse.csr_array(linear.rows),
        0.0 if linear.common is None else linear.common[mixed.columns],
    )
    own = rows[:, mixed.columns]
    df = np.concatenate([mixed.df(own[each].toarray() + common) for each in _runs(linear, _BATCH)])
    return np.where(np.diff(own.indptr) == np.diff(rows.indptr), df, np.inf)


def _runs(linear: Linear, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, len(linear.values), size))


class _Spread:
    """Gives the covariance of some of the values as A·C·A', in which C is small."""

    def __init__(self, linear: Linear, middle: Symmetric) -> None:
        self.rows, self.middle, self.common = linear.rows, middle, linear.common
        self.cross = None if linear.common is None else middle.dot(linear.common)

    def width(self, rows: slice) -> int:
        """The size of C."""
        own = self.rows[rows]
        return len(own) if isinstance(own, np.ndarray) else len(np.unique(own.indices))

    def variance(self, rows: slice) -> Array:
        own = self.rows[rows]
        if isinstance(own, np.ndarray) or (np.diff(own.indptr) ** 2).sum() > self.width(rows) ** 2:
            outer, core = self.of(rows)
            return np.einsum("ij,ij->i", outer @ core, outer)
        # Each row has a group of its own, so few of the covariances between groups are needed.
        owners = own.tocoo().row
        left, right = np.nonzero(owners[:, None] == owners)
        terms = own.data[left] * own.data[right] * self.middle.entries(own.indices[left], own.indices[right])
        variance = np.bincount(owners[left], terms, own.shape[0]).astype(np.float64)
        if self.cross is None or self.common is None:
            return variance
        return variance + 2 * (own @ self.cross) + self.cross @ self.common

    def of(self, rows: slice) -> tuple[Array, Array]:
        own = self.rows[rows]
        if isinstance(own, np.ndarray):
            return np.eye(len(own)), own @ self.middle.dot(own.T)
        used = np.unique(own.indices)
        outer, core = own[:, used].toarray(), self.middle.block(used)
        if self.cross is None or self.common is None:
            return outer, core
        # The common row's value is one more coefficient, which every point has in full.
        edge = self.cross[used, None]
        core = np.block([[core, edge], [edge.T, self.cross @ self.common]])
        return np.column_stack([outer, np.ones(len(outer))]), core


def _simultaneous(df: float, spread: _Spread, rows: slice, se: Array, band: Band) -> float:
    """The `level` quantile of maxᵢ |xᵢ'(β − β̂)| / seᵢ under the posterior of β.

    Ruppert, Wand and Carroll (2003), §6.5. With finite `df` the draws are multivariate t.
    """
    varies = se > 0
    if varies.sum() <= 1:
        return 0.0
    if spread.width(rows) > MOST_JOINT_COLUMNS:
        return quantile(band.level ** (1 / varies.sum()), df)
    outer, core = spread.of(rows)
    # Scaling first keeps the eigenvectors accurate whatever the coefficients' units.
    size = np.sqrt(np.where(core.diagonal() > 0, core.diagonal(), 1.0))
    heights, directions = np.linalg.eigh(core / np.outer(size, size))
    root = (outer[varies] / se[varies, None] * size) @ (directions * np.sqrt(np.maximum(heights, 0.0)))
    rng = np.random.default_rng(seeds(band.seed))
    draws = rng.standard_normal((root.shape[1], DRAWS))
    worst = np.zeros(DRAWS)
    for first in range(0, len(root), _BATCH):
        np.maximum(worst, np.abs(root[first : first + _BATCH] @ draws).max(axis=0), out=worst)
    if df < np.inf:
        worst /= np.sqrt(rng.chisquare(df, DRAWS) / df)
    return float(np.quantile(worst, band.level))
