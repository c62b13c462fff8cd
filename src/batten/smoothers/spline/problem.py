"""The cubic smoothing spline on arrays: minimise Σ wᵢ (yᵢ − f(xᵢ))² + lam ∫ f″(t)² dt.

t is x scaled to [0, 1]. One pass reduces the rows to a banded triangle, after which a value of `lam`
costs the same for any number of rows (O'Sullivan 1986; Green and Silverman 1994, chapter 2).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from batten.arrays import Array, Mask
from batten.data.table import spans
from batten.engine.blocks import Block
from batten.smoothers.spline.basis import SplineBasis, SplineRows
from batten.smoothers.spline.givens import absorb, back_substitute
from batten.threads import parallel_map


@dataclass(frozen=True, eq=False)
class SplineFit:
    """The spline at one `lam`. The posterior covariance of `coef` is σ² root root′ (Wahba 1983)."""

    lam: float
    coef: Array
    root: Array
    edf: float
    rss: float
    penalised_rss: float
    log_det: float

    def variance(self, rows: Block) -> Array:
        """The posterior variance of each row's value over σ², which is also its leverage at unit weight."""
        return np.maximum(rows.quadratic(rows, self._covariance), 0.0)

    @cached_property
    def _covariance(self) -> Array:
        return self.root @ self.root.T


@dataclass(frozen=True, eq=False)
class SplineProblem:
    """`count` rows of data, reduced to `rows` and a sum of squares that no spline can explain.

    The least-squares line, whose coefficients are `line`, is taken out of `rows`. The penalty is blind to
    it in theory, but between very close knots rounding would let a heavy penalty bend it.
    """

    basis: SplineBasis
    line: Array
    rows: SplineRows
    remainder: float
    count: int
    total_weight: float

    @cached_property
    def ratio(self) -> float:
        """tr(B′WB) / tr(penalty) away from the ends: the unit of `lam` in which `spar` is measured."""
        size = self.basis.splines.size
        inner = slice(2, size - 3) if size > 5 else slice(None)
        return float(self.rows.diagonal(size)[inner].sum() / self.basis.penalty.diagonal(size)[inner].sum())

    def lam(self, spar: float) -> float:
        return self.ratio * 256.0 ** (3 * spar - 1)

    def spar(self, lam: float) -> float:
        return float(np.log2(lam) - np.log2(self.ratio) + 8) / 24

    @cached_property
    def stiffest(self) -> Array:
        """For each row of the penalty, the `lam` past which its rounding error would penalise a constant.

        Only knots closer than about 10⁻⁶ of the range bring this within reach.
        """
        penalty = self.basis.penalty
        return 1e23 * self.total_weight / (penalty.weights * (penalty.values**2).sum(axis=1))

    @cached_property
    def _stacked(self) -> tuple[SplineRows, Mask]:
        """The rows of the data and the penalty in order of their starts, and which are the penalty's."""
        stacked = SplineRows._make(map(np.concatenate, zip(self.rows, self.basis.penalty, strict=True)))
        order = stacked.starts.argsort(kind="stable")
        return SplineRows._make(each[order] for each in stacked), order >= len(self.rows.y)

    def solve(self, lam: float) -> SplineFit:
        size = self.basis.splines.size
        (starts, values, y, weights), penalised = self._stacked
        factor = np.zeros((size + 3, 5))
        weights = weights.copy()
        weights[penalised] *= np.minimum(lam, self.stiffest)
        left = absorb(starts, values, y, weights, factor)
        # The coefficients are the first column, and U⁻¹ D^(−1/2) the rest.
        solved = np.zeros((size + 3, size + 1))
        solved[:size, 0] = factor[:size, 4]
        solved[np.arange(size), np.arange(1, size + 1)] = factor[:size, 0] ** -0.5
        back_substitute(factor, solved)
        data = self.rows
        at_data = _band_product(data.values, solved)
        return SplineFit(
            lam,
            self.line + solved[:size, 0],
            solved[:size, 1:],
            edf=float(data.weights @ np.einsum("ij,ij->i", at_data[:, 1:], at_data[:, 1:])),
            rss=self.remainder + float(data.weights @ (data.y - at_data[:, 0]) ** 2),
            penalised_rss=self.remainder + left,
            log_det=float(np.log(factor[:size, 0]).sum()),
        )


def spline_problem(basis: SplineBasis, x: Array, y: Array, weights: Array) -> SplineProblem:
    """Reduce the rows, in any order: to a triangle for each interval between knots, then to one band."""
    size = basis.splines.size
    intervals = size - 3

    def triangles(rows: slice) -> tuple[Array, float]:
        block, factor = basis.rows(x[rows]), np.zeros((4 * intervals, 5))
        return factor, absorb(4 * block.starts, block.values, y[rows], weights[rows], factor)

    factors, remainders = zip(*parallel_map(triangles, spans(len(x))), strict=True)
    # Line k of an interval's triangle starts k columns after the interval's first.
    lines = np.stack(factors, axis=1).reshape(intervals, 4, -1, 5)
    values = np.zeros((*lines.shape[:3], 4))
    for k in range(4):
        values[:, k, :, k], values[:, k, :, k + 1 :] = 1.0, lines[:, k, :, 1 : 4 - k]
    starts = np.arange(intervals, dtype=np.int32).repeat(4 * len(factors))
    band = np.zeros((size, 5))
    left = absorb(starts, values.reshape(-1, 4), lines[..., 4].flatten(), lines[..., 0].flatten(), band)
    unit = np.column_stack([np.ones(size), band[:, 1:4]])
    # The coefficients of 1 and of t, which are the means of three knots in a row.
    null_space = np.ones((size + 3, 2))
    null_space[:size, 1] = sliding_window_view(basis.splines.knots[1:-1], 3).mean(axis=1)
    design, root = _band_product(unit, null_space), np.sqrt(band[:, 0])
    straight = np.linalg.lstsq(design * root[:, None], band[:, 4] * root)[0]
    rows = SplineRows(np.arange(size, dtype=np.int32), unit, band[:, 4] - design @ straight, band[:, 0])
    line = null_space[:size] @ straight
    return SplineProblem(basis, line, rows, sum(remainders) + left, len(x), float(weights.sum()))


def _band_product(band: Array, padded: Array) -> Array:
    """The matrix whose row i has `band[i]` from column i on, times one with three rows of padding."""
    return np.einsum("ik,ijk->ij", band, sliding_window_view(padded, 4, axis=0))
