"""`smooth_spline`: the cubic smoothing spline, with the knots and the scales of R's `smooth.spline`."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.table import Path, spans
from batten.errors import BattenError, checks_keywords, listing, unknown
from batten.smoothers.base import Smoother
from batten.smoothers.sample import Sample, positive, sample_from_vectors, whole
from batten.smoothers.spline.basis import SplineBasis, spline_basis
from batten.smoothers.spline.problem import SplineFit, SplineProblem, spline_problem
from batten.smoothers.spline.smoothness import criterion_for, fit_by_criterion, fit_by_edf
from batten.threads import parallel_map, single_blas

_METHODS = ("GCV", "LOOCV", "REML")


@dataclass(frozen=True, eq=False, repr=False)
class SmoothingSpline(Smoother):
    """A fitted smoothing spline. `score` is the value of `method`, which is the `criterion` if it chose."""

    spar: float
    method: str
    score: float
    criterion: str | None
    _basis: SplineBasis
    _spline: SplineFit
    _values: Array
    # The spline is fitted to y less its mean, with weights that have a mean of 1.
    _centre: float
    _mean_weight: float
    _derivative: int = 0

    @property
    def lam(self) -> float:
        return self._spline.lam

    @property
    def edf(self) -> float:
        return self._spline.edf

    @property
    def knots(self) -> Array:
        return self._basis.low + self._basis.width * self._basis.splines.knots[3:-3]

    @property
    def label(self) -> str:
        return f"Smoothing spline, {self.edf:.1f} df"

    def predict(self, new: Any = None, *, derivative: int = 0, beyond: str = "linear") -> Array:
        """The fit at `new`, or its first or second derivative."""
        if not whole("derivative", derivative, 0, 2):
            return super().predict(new, beyond=beyond)
        return self.predict_interval(new, derivative=derivative, beyond=beyond)["fit"].to_numpy(copy=True)

    def predict_interval(
        self,
        new: Any = None,
        *,
        kind: str = "confidence",
        level: float = 0.95,
        derivative: int = 0,
        beyond: str = "linear",
    ) -> pd.DataFrame:
        """`fit se lower upper` for the fit or a derivative. The intervals are Bayesian (Wahba 1983)."""
        if not (order := whole("derivative", derivative, 0, 2)):
            return super().predict_interval(new, kind=kind, level=level, beyond=beyond)
        if kind == "prediction":
            raise BattenError('A derivative is never observed, so it has only `kind="confidence"`.')
        slopes = replace(self, _derivative=order)
        table = Smoother.predict_interval(slopes, new, kind=kind, level=level, beyond=beyond)
        if beyond == "constant":
            table.loc[abs(self._points(new) - self._screened(new, beyond))[:, 0] > 0] = 0.0
        return table

    def save(self, path: Path) -> None:
        """Write a model file, which `batten.load` opens. It holds no rows."""
        from batten.smoothers.spline.saved import without_rows

        Smoother.save(without_rows(self), path)

    @property
    def _smoothed(self) -> Array:
        return self._values

    @property
    def _settings(self) -> dict[str, str]:
        chosen = f", chosen by {self.criterion}" if self.criterion else ""
        return {
            "Knots": str(len(self.knots)),
            "Smoothing": f"spar {self.spar:.4g}, lam {self.lam:.4g}{chosen}",
            self.method: f"{self.score:.6g}",
        }

    def _fit(self, points: Array) -> Array:
        return _evaluate(self._basis, self._spline.coef, self._centre, points[:, 0], self._derivative)

    def _fit_and_variance(self, points: Array) -> tuple[Array, Array]:
        variance = self._spline.variance(self._basis.rows(points[:, 0], self._derivative))
        return self._fit(points), variance / self._mean_weight / self._basis.width ** (2 * self._derivative)


@checks_keywords
def smooth_spline(
    x: Any,
    y: Any,
    df: float | None = None,
    spar: float | None = None,
    lam: float | None = None,
    method: str = "GCV",
    *,
    weights: Any = None,
) -> SmoothingSpline:
    """The curve f that minimises Σ wᵢ (yᵢ − f(xᵢ))² + lam ∫ f″², with x scaled to [0, 1].

    Give one of `df` (the trace of the smoother matrix), `spar` and `lam`, or let `method` choose:
    `"GCV"`, `"LOOCV"` or `"REML"`. `weights` are precisions.
    """
    return fit_smooth_spline(sample_from_vectors(x, y, weights), df, spar, lam, method)


def fit_smooth_spline(
    sample: Sample,
    df: float | None = None,
    spar: float | None = None,
    lam: float | None = None,
    method: str = "GCV",
) -> SmoothingSpline:
    given = [name for name, value in (("df", df), ("spar", spar), ("lam", lam)) if value is not None]
    if len(given) > 1:
        raise BattenError(f"{listing(given)} each set the smoothness. Give only one of them.")
    if method not in _METHODS:
        raise unknown("method", method, _METHODS)
    x, centre, mean_weight = sample.x[:, 0], float(sample.y.mean()), float(sample.weights.mean())
    if x.min() == x.max():
        raise BattenError(f"`{sample.names[0]}` has one distinct value, and a spline needs at least two.")
    y, weights = sample.y - centre, sample.weights / mean_weight if sample.weighted else sample.weights
    with single_blas():
        problem = spline_problem(spline_basis(x), x, y, weights)
        criterion = criterion_for(method, problem, x, y, weights)
        fit = _fit_as_given(problem, df, spar, lam) if given else fit_by_criterion(problem, criterion)
        values = _evaluate(problem.basis, fit.coef, centre, x)
        chosen_by = None if given else method
        return SmoothingSpline(
            sample,
            problem.spar(fit.lam),
            method,
            criterion(fit),
            chosen_by,
            problem.basis,
            fit,
            values,
            centre,
            mean_weight,
        )


def _fit_as_given(
    problem: SplineProblem, df: float | None, spar: float | None, lam: float | None
) -> SplineFit:
    if df is not None:
        most = min(problem.basis.distinct, problem.basis.splines.size)
        if not 2 <= positive("df", df) <= most:
            raise BattenError(
                f"`df` is {df}. Give from 2, a straight line, to {most}, all that the knots allow."
            )
        return fit_by_edf(problem, float(df))
    if spar is not None:
        if not isinstance(spar, Real) or not abs(spar) <= 5:
            raise BattenError(f"`spar` is {spar!r:.40}. Give a number from -5 to 5; 0 to 1 is usual.")
        return problem.solve(problem.lam(float(spar)))
    # Beyond these bounds the fit no longer changes, and the arithmetic would overflow.
    return problem.solve(float(np.clip(positive("lam", lam), 1e-100, 1e100)))


def _evaluate(basis: SplineBasis, coef: Array, centre: float, x: Array, derivative: int = 0) -> Array:
    # B-splines sum to one, so a constant is added through the coefficients.
    coef = coef / basis.width**derivative if derivative else coef + centre
    return np.concatenate(
        parallel_map(lambda rows: basis.rows(x[rows], derivative).matvec(coef), spans(len(x)))
    )
