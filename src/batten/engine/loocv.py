"""Smoothness by ordinary cross-validation: the deviance of each row under the fit to all the others.

Leaving row i out moves its linear predictor by −uᵢhᵢ/(1 − wᵢhᵢ), where u is its score, w its weight and
h = x'(X'WX + S)⁻¹x. That is exact for least squares, and one Newton step otherwise. Unlike the other
criteria it has no p × p form, so each value takes passes over the rows.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.engine.hessian import Gram
from batten.engine.pirls import Descent, Iterate, advance, least_squares, pirls, rounding, safe_step
from batten.engine.problem import Batch, Optimum, Problem
from batten.engine.smoothness import bounds
from batten.engine.sums import Wanted, sweep_drift
from batten.engine.symmetric import Dense, Symmetric
from batten.families import Family

REACH = 2.5
"""How far each log smoothing parameter may move within one region."""
MOST_REGIONS = 30


class _LeftOut(NamedTuple):
    deviance: float
    by_coef: Array
    """Its derivative by the coefficients, with each h held."""
    by_leverage: Gram
    """X'·diag(∂deviance/∂h)·X."""


class _Criterion:
    """(n/2)·log(mean left-out deviance) and its gradient. Each fit starts from the last good one."""

    def __init__(self, problem: Problem, iterate: Iterate) -> None:
        self.problem, self.iterate = problem.quiet(), iterate
        self.trace = problem.trace

    def fit(self, log_sp: Array) -> Descent:
        problem, penalty = self.problem, self.problem.penalty(log_sp)
        iterate, step = safe_step(problem, self.iterate, penalty)
        if not iterate.family.linear:
            bound = iterate.objective(penalty)
            iterate = (
                advance(problem, iterate.family, iterate.coef, step.change, penalty, bound, Wanted())
                or iterate
            )
            return pirls(problem, iterate, penalty, 1e-13, Wanted())
        return Descent(iterate, step, True, 1)

    def slopes(self, log_sp: Array, descent: Descent) -> Array:
        """∂coef/∂log_sp."""
        coef = descent.iterate.coef + descent.step.change
        return descent.step.free_inverse.dot((np.exp(log_sp)[:, None] * self.problem.penalties * -coef).T)

    def __call__(self, log_sp: Array) -> tuple[float, Array]:
        problem, descent = self.problem, self.fit(log_sp)
        family, inverse = descent.iterate.family, descent.step.inverse
        assert isinstance(inverse, Dense)
        coef = descent.iterate.coef + descent.step.change
        left = problem.batches.sum(partial(_left_out, family, coef, inverse))
        middle = Dense(inverse.matrix @ left.by_leverage.dense @ inverse.matrix)
        force = (
            left.by_coef if family.linear else left.by_coef - sweep_drift(problem, family, coef, middle).coef
        )
        gradient = force @ self.slopes(log_sp, descent) - np.exp(log_sp) * (
            problem.penalties @ middle.diagonal()
        )
        mean = max(left.deviance / problem.rows, 1e-290)
        if not np.isfinite(mean + gradient.sum()):
            return 1e10 * problem.rows, np.zeros(len(log_sp))
        if self.trace is not None:
            self.trace(f"LOOCV {mean:.10g}")
        self.iterate = descent.iterate
        return problem.rows / 2 * np.log(mean), gradient / (2 * mean)


def cross_validate(problem: Problem, iterate: Iterate, log_sp: Array) -> tuple[Descent, Array, Optimum]:
    """The fit, log_sp and record of the optimum that a quasi-Newton search reaches from `log_sp`."""
    from scipy.optimize import Bounds, minimize

    if iterate.family.linear:
        # Every fit is one step from this iterate, and a short step loses fewer digits.
        iterate = least_squares(replace(problem, fixed_penalty=problem.penalty(log_sp)), iterate).iterate
    criterion, hessian, rounds = _Criterion(problem, iterate), np.zeros((0, 0)), 0
    low, high = bounds(problem, iterate, log_sp)
    for _ in range(MOST_REGIONS if len(log_sp) else 0):
        # A free line search can jump the nearest optimum and land on a plateau, so it is fenced in.
        least, most = np.maximum(low, log_sp - REACH), np.minimum(high, log_sp + REACH)
        options = {"gtol": 1e-6, "ftol": 1e-15, "maxiter": 200, "maxcor": 30}
        found = minimize(
            criterion, log_sp, jac=True, method="L-BFGS-B", bounds=Bounds(least, most), options=options
        )
        log_sp, hessian, rounds = found.x, np.linalg.pinv(found.hess_inv.todense()), rounds + found.nit
        if not (((log_sp <= least) & (least > low)) | ((log_sp >= most) & (most < high))).any():
            break
    value, gradient = criterion(log_sp)
    descent, at_bound = criterion.fit(log_sp), (log_sp <= low) | (log_sp >= high)
    settled = (
        np.abs(gradient[~at_bound]).max(initial=0) < 1e-3 + 1e-7 * problem.rows and value < 1e9 * problem.rows
    )
    # With no residuals every smoothness is as good as another, and the gradient is rounding.
    settled |= np.exp(2 * value / problem.rows) < 1e-8 * rounding(descent.iterate) + 1e-280
    valid = descent.step.decrement < 1e-6 * (1 + descent.iterate.sums.deviance) or iterate.family.linear
    optimum = Optimum(
        np.exp(2 * value / problem.rows), gradient, hessian, at_bound, criterion.slopes(log_sp, descent)
    )
    return replace(descent, converged=bool(settled and valid), iterations=rounds), log_sp, optimum


@np.errstate(all="ignore")
def _left_out(family: Family, coef: Array, inverse: Symmetric, batch: Batch) -> _LeftOut:
    """With a frequency, one of the row's copies is left out at a time."""
    eta, prior, leverage = batch.eta(coef), batch.prior(), batch.matrix.quadratic(inverse)
    rows = family.working(batch.y, eta, True)
    assert rows.observed_slope is not None
    score, gain = prior * rows.score, 1 / np.maximum(1 - prior * rows.observed * leverage, 1e-6)
    out = family.working(batch.y, eta - score * leverage * gain)
    slope = batch.weigh(-2 * out.score)
    by_eta = gain - score * (leverage * gain) ** 2 * prior * rows.observed_slope
    return _LeftOut(
        float(batch.weigh(out.deviance).sum()),
        batch.matrix.transpose_matvec(slope * by_eta),
        batch.matrix.gram(-slope * score * gain**2),
    )
