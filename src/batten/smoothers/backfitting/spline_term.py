"""`s(x, df)`: the cubic smoothing spline as a term of a backfit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from batten.arrays import Array
from batten.data import Columns
from batten.engine.splines import BSplines
from batten.errors import BattenError
from batten.smoothers.backfitting.spec import Spec
from batten.smoothers.backfitting.term import Action, Directions, greville
from batten.smoothers.spline.basis import SplineBasis, SplineRows, spline_basis
from batten.smoothers.spline.problem import SplineProblem
from batten.smoothers.spline.smoothness import fit_by_edf
from batten.smooths.local import Curve

DEFAULT_DF = 4.0
DIRECTIONS_PER_DF = 8
"""The kth direction is shrunk by about (df / k)⁴, so the first that is left out would keep under 10⁻³."""
_LOG_REACH = 25.0
"""How far log lam can move from its value when the directions were chosen."""


@dataclass(frozen=True)
class SplineTerm:
    """`df` is tr(S) − 1 under the current weights, or None if `spar` sets the smoothness."""

    spec: Spec
    basis: SplineBasis
    df: float | None

    @cached_property
    def local(self) -> Curve:
        basis = self.basis
        return Curve(self.spec.variables[0], BSplines(basis.low + basis.width * basis.splines.knots))

    @cached_property
    def polynomials(self) -> Array:
        return greville(self.basis.splines)[:, None]

    @property
    def follows_tally(self) -> bool:
        return self.df is None

    def tally(self, variables: Columns, weights: Array) -> Array:
        """B'w, and for `spar` the diagonal of B'WB."""
        block = self.local.rows(variables)
        if self.df is not None:
            return block.transpose_matvec(weights)[None]
        squares = replace(block, values=block.values**2).transpose_matvec(weights)
        return np.array([block.transpose_matvec(weights), squares])

    def directions(self, tally: Array) -> Directions:
        """The smoothest of Demmler and Reinsch's (1975) basis, with B'WB lumped onto its diagonal.

        Lumping only raises a curve's norm, so none that the data could support is left out.
        """
        masses = tally[0] + 1e-12 * tally[0].mean()
        if self.df == 1 or self.basis.distinct == 2:
            return Directions(np.zeros((len(masses), 0)), np.zeros(0), masses)
        problem = self._problem(masses)
        df = problem.solve(self._lam(tally)).edf - 1 if self.df is None else self.df
        # The eigenvectors are the same for any lam. Near the one that is wanted, they are most accurate.
        fit = fit_by_edf(problem, min(max(df, 2.0), len(masses) / 2) + 1)
        shares, vectors = np.linalg.eigh((fit.root.T * masses) @ fit.root)
        # The last two are the straight lines.
        kept = slice(-3, -3 - DIRECTIONS_PER_DF * math.ceil(max(df, DEFAULT_DF) + 1), -1)
        curves, roughness = fit.root @ vectors[:, kept], np.maximum(1 - shares[kept], 1e-14)
        if self.df is None:
            roughness *= self._lam(tally) / fit.lam
        return Directions(curves, roughness, masses)

    def action(self, directions: Directions, gram: Array, tally: Array) -> Action:
        """(gram + lam·Ω)⁻¹, with lam found again for these weights."""
        roughness = directions.roughness
        if self.df is None:
            penalty = self._lam(tally) * self._bending(directions.curves)
            return Action(np.linalg.inv(gram + np.diag(penalty)).astype(float), penalty)
        # The weights may since have changed by any factor.
        roughness = roughness * (gram.trace() / (1 - roughness).sum())
        shares, vectors = eigh(gram, gram + np.diag(roughness))
        shares = shares.clip(0.0, 1.0)
        factor = _factor_for(shares, self.df - 1)
        return Action((vectors / (shares + factor * (1 - shares))) @ vectors.T, factor * roughness)

    def _problem(self, diagonal: Array) -> SplineProblem:
        """The problem whose B'WB is this diagonal."""
        size = len(diagonal)
        rows = SplineRows(
            np.arange(size, dtype=np.int32), np.eye(1, 4).repeat(size, 0), np.zeros(size), diagonal
        )
        return SplineProblem(self.basis, np.zeros(size), rows, 0.0, size, float(diagonal.sum()))

    def _lam(self, tally: Array) -> float:
        assert self.spec.spar is not None
        return self._problem(tally[1]).lam(self.spec.spar)

    def _bending(self, curves: Array) -> Array:
        """∫ f″² for each curve."""
        starts, values, _, weights = self.basis.penalty
        return weights @ np.einsum("ij,ijk->ik", values, curves[starts[:, None] + np.arange(4)]) ** 2


def spline_term(spec: Spec, values: Array) -> SplineTerm:
    """The term for a variable with these distinct values. The default df shrinks to what they allow."""
    basis = spline_basis(values)
    most = min(basis.distinct, basis.splines.size) - 1
    if spec.df is not None and spec.df > most:
        raise BattenError(
            f"{spec.text} asks for more than the {basis.distinct:,} distinct values of `{spec.variables[0]}` "
            f"allow. Use df <= {most}."
        )
    return SplineTerm(spec, basis, spec.df or (min(DEFAULT_DF, most) if spec.spar is None else None))


def _factor_for(shares: Array, df: float) -> float:
    """The multiple of a penalty, which now leaves these shares of each direction, that leaves `df` in all."""
    from scipy.optimize import brentq

    def excess(log_factor: float) -> float:
        return float((shares / (shares + math.exp(log_factor) * (1 - shares))).sum()) - df

    # Just short of the target, so that a spline through every distinct value still has a penalty.
    df *= 1 - 1e-7
    if excess(-_LOG_REACH) <= 0:
        return math.exp(-_LOG_REACH)
    if excess(_LOG_REACH) >= 0:
        return math.exp(_LOG_REACH)
    return math.exp(brentq(excess, -_LOG_REACH, _LOG_REACH))
