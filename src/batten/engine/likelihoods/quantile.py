"""The loss of a quantile fit as a likelihood, and its calibration (Fasiolo et al. 2021).

The bandwidth minimises the estimate's asymptotic mean squared error. The learning rate makes the posterior
variance equal to the sampling variance for a row whose density is typical, and the covariance is the sandwich
form that allows the density to vary. Both need only the density of the residuals at the quantile.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.engine.factor import damped_factor
from batten.engine.gram import Gram
from batten.engine.likelihoods.mean import Batch, MeanLikelihood
from batten.engine.penalty import Penalty
from batten.engine.problem import Problem, Solution
from batten.engine.solve import solve
from batten.engine.start import Start
from batten.errors import BattenError
from batten.families import Gaussian, Quantile

MOST_CALIBRATIONS = 12
SETTLED_CHANGE = 0.15
"""The calibration stands if the fit's own residuals would change the log of neither setting by more."""
BINS, REACH = 8192, 36.0
"""Residuals are counted in bins of asinh((r − centre) / unit), so that difference is known to within 1%."""
TIED = 1e-12
"""That unit, as a share of the mean fit's root mean square error. Residuals that are closer are tied."""
MOST_CENTRES = 7
"""How often the bins are centred afresh, each time a hundred times closer to the quantile."""
SCORE_STEP = 0.6
"""The residuals' quantile function is differenced over this distance in normal scores."""
MOST_INTERPOLATED = 0.5
"""A quantile fit passes through about one row for each degree of freedom. If those are over this share of the
rows within that distance, its residuals overstate the density, and more so with each calibration."""
KERNEL_ROWS = 12
"""About how many rows for each degree of freedom estimate the local density, where there are enough."""


@dataclass(frozen=True)
class QuantileLikelihood(MeanLikelihood):
    family: Quantile
    kernel: float | None = None
    """The bandwidth for estimating each row's density at the quantile. None takes them all to be equal."""

    def information(self, coef: Array, expected: Gram | None) -> Gram:
        """H·Σ⁻¹·H, where H is the loss's Hessian and Σ the variance of its score.

        A group has too few rows to show a density of its own, so with a group block they are taken as equal.
        """
        plain = super().information(coef, expected)
        if self.kernel is None or plain.groups is not None:
            return plain
        weighted, total, mass = self.batches.sum(partial(_kernel_sums, self.family, self.kernel, coef))
        # The kernel gives the density relative to its mean, which the calibration has already put in `plain`.
        hessian = weighted.dense * (mass / total / self.family.variance(np.zeros(1))[0])
        ridge = Penalty.ridge(1e-12 * plain.diagonal() + 1e-300)
        sandwich = hessian.dot(damped_factor(plain, ridge).solve(hessian))
        return Gram((sandwich + sandwich.T) / 2)


class _Residuals(NamedTuple):
    """What the calibration needs of the residuals' distribution at its p quantile."""

    quantile: float
    density: float
    log_slope: float
    """The size of density′/density."""
    weight: float
    """Σw²/Σw for the prior weights."""


def solve_calibrated(problem: Problem) -> Solution:
    """Fit the mean; then calibrate on the residuals and fit the quantile, until the calibration stands."""
    given = problem.likelihood
    assert isinstance(given.family, Quantile)
    family, mean = given.family, MeanLikelihood(given.batches, Gaussian(link=given.family.link), given.rows)
    found = solve(replace(problem.quiet(), likelihood=mean))
    totals, mass = given.batches.sum(_totals)
    spread = math.sqrt(max(found.deviance, 0.0) / mass)
    if not spread > 1e-12 * math.sqrt(abs(found.coef.dot(found.information.dot(found.coef))) / mass):
        raise BattenError("The model fits the response exactly, so every quantile is the same. Use `lm`.")
    problem, likelihood = problem.without(found.aliased), None
    z = special.ndtri(family.p)
    near = given.rows * (special.ndtr(z + SCORE_STEP) - special.ndtr(z - SCORE_STEP))
    for _ in range(MOST_CALIBRATIONS):
        edf = max(float(found.edf.sum()), 1.0)
        if likelihood is not None and edf > MOST_INTERPOLATED * near:
            break
        residuals = _residuals(mean, found.coef, family.p, spread)
        if likelihood is None:
            # Least squares leaves residuals with 1 − edf/rows of the errors' variance.
            left = max(1 - edf / given.rows, 1 / given.rows)
            residuals = residuals._replace(density=residuals.density * math.sqrt(left))
        calibrated = _calibrated(family, residuals, given.rows, edf)
        if likelihood is not None and _change(likelihood.family, calibrated.family) < SETTLED_CHANGE:
            break
        start = Start(found.coef, log_sp=None if likelihood is None else found.log_sp)
        if likelihood is None and mean.quadratic:
            start = Start(found.coef + residuals.quantile * found.inverse.dot(totals))
        likelihood = QuantileLikelihood(given.batches, calibrated.family, given.rows, calibrated.kernel)
        found = solve(replace(problem, likelihood=likelihood), start)
    return found


class _Calibration(NamedTuple):
    family: Quantile
    kernel: float


def _calibrated(family: Quantile, residuals: _Residuals, rows: float, edf: float) -> _Calibration:
    """bandwidth³ = 9·edf / (π⁴·rows·f·(f′/f)²), and sigma·f = p·(1 − p) − bandwidth·f."""
    density, pinball = residuals.density, family.p * (1 - family.p)
    bandwidth = (9 * edf / (math.pi**4 * rows * density * residuals.log_slope**2)) ** (1 / 3)
    bandwidth = min(bandwidth, 0.4 * pinball / density)
    settings: dict[str, Any] = {
        "bandwidth": bandwidth,
        "sigma": pinball / density - bandwidth,
        "weight": residuals.weight,
    }
    kernel = max(bandwidth, min(KERNEL_ROWS * edf / (6 * rows), pinball) / density)
    return _Calibration(replace(family, **{name: settings[name] for name in family.estimated}), kernel)


def _change(old: Quantile, new: Quantile) -> float:
    return max(abs(math.log(new.sigma / old.sigma)), abs(math.log(new.bandwidth / old.bandwidth)))


def _residuals(likelihood: MeanLikelihood, coef: Array, p: float, spread: float) -> _Residuals:
    """From a parabola through three residual quantiles Q, as a function of the normal score z.

    Then f = φ(z)/Q′, and f′/f = −(z + Q″/Q′)/Q′. That is kept from zero, which it is at the mode.
    """
    # A quantile beyond the few outermost rows has the shape of the last that can be seen.
    limit = max(-special.ndtri(min(3 / likelihood.rows, 0.5)), SCORE_STEP)
    z, step, unit, centre = float(special.ndtri(p)), SCORE_STEP, TIED * spread, 0.0

    def quantiles(counts: Array, step: float) -> Array:
        near = min(max(z, step - limit), limit - step)
        shares = special.ndtr([near - step, near, near + step, z]) * counts.sum()
        edges = np.linspace(-REACH, REACH, BINS + 1)
        return unit * np.sinh(np.interp(shares, np.append(0.0, counts.cumsum()), edges))

    for count in range(1, MOST_CENTRES + 1):
        counts, squares = likelihood.batches.sum(partial(_histogram, likelihood, coef, centre, unit))
        low, middle, high, quantile = quantiles(counts, step)
        if high - low > 0.3 * abs(middle) or count == MOST_CENTRES:
            break
        centre += middle
    # Tied residuals have no density, so the step grows until it reaches beyond them.
    while high - low < 10 * unit and step < limit:
        step = min(1.5 * step, limit)
        low, middle, high, _ = quantiles(counts, step)
    slope = (high - low) / (2 * step) if high - low >= 10 * unit else 1e-3 * spread
    bend = (high - 2 * middle + low) / (step * step * slope)
    density = math.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * slope)
    return _Residuals(centre + quantile, density, math.hypot(z + bend, 0.5) / slope, squares / counts.sum())


def _histogram(
    likelihood: MeanLikelihood, coef: Array, centre: float, unit: float, batch: Batch
) -> tuple[Array, float]:
    place = np.arcsinh((batch.y - likelihood.family.link.inverse(batch.eta(coef)) - centre) / unit)
    bins = ((place + REACH) * (BINS / (2 * REACH))).clip(0, BINS - 1).astype(np.intp)
    return np.bincount(bins, batch.mass(), BINS).astype(float), float(batch.mass().dot(batch.prior()))


def _totals(batch: Batch) -> tuple[Array, float]:
    """X'W1 and 1'W1."""
    return batch.matrix.transpose_matvec(batch.mass()), float(batch.mass().sum())


@np.errstate(all="ignore")
def _kernel_sums(family: Quantile, width: float, coef: Array, batch: Batch) -> tuple[Gram, float, float]:
    """X'WX with a kernel about the quantile in W; then the sum of that kernel, and of the weights."""
    eta = batch.eta(coef)
    mu = family.link.inverse(eta)
    kernel = batch.weigh(np.cosh(np.minimum(np.abs(batch.y - mu) / (2 * width), 20.0)) ** -2.0)
    slope = family.link.derivatives(eta, mu, 1)[0]
    return batch.matrix.gram(kernel * slope * slope), float(kernel.sum()), float(batch.mass().sum())
