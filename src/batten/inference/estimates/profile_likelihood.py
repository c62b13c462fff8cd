"""The values of one coefficient at which the least deviance has risen by a given amount.

Newton's method finds most of them in a pass or two. A slower search in a bracket finds the rest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from batten.arrays import Array, Index
from batten.engine.blocks import dense_block
from batten.engine.factor import factorise
from batten.engine.likelihoods.base import Expansion, Wanted
from batten.engine.likelihoods.mean import Batch, expand_batch
from batten.engine.matrix import Piece
from batten.engine.pirls import pirls
from batten.engine.problem import Iterate, Problem
from batten.engine.start import first_iterate
from batten.errors import BattenError
from batten.families import Family
from batten.fitting.estimate import problem_of
from batten.fitting.fit import Fit
from batten.fitting.fit_warnings import separated
from batten.fitting.joint import JointFit
from batten.threads import single_blas

MOST_PROFILED = 500
"""Each limit takes a fit, so the work grows with the fourth power of the number of columns."""
MOST_STEPS, MOST_FITS = 8, 60
LAST_STEP = 0.02
"""In standard errors. The limit's error is of the order of the last step's cube, and much smaller."""
MOST_HELD = 2_000_000
"""The cells of X'WX that one pass sums, for all the limits that it serves."""
FAR = 200.0
"""A limit is infinite if the coefficient can move the linear predictor this far and not reach it."""


@np.errstate(all="ignore")
def profile_limits(fit: Fit, columns: Index, critical: float) -> Array:
    """For each column, the two limits at which the deviance has risen by critical²·scale. NaN if lost."""
    if len(columns) > MOST_PROFILED:
        raise BattenError(
            f"Profiling is for at most {MOST_PROFILED} coefficients, and this asks for {len(columns):,}. "
            'Name those that you need, or use method="wald".'
        )
    problem, limits = problem_of(fit), np.full((len(columns), 2), np.nan)
    running = fit.request.firth or bool(separated(fit))
    with single_blas():
        if fit.converged and not (running or fit.solution.on_edge or fit.family.has_baseline):
            together = max(MOST_HELD // (2 * fit.design.size * len(problem.order) or 1), 1)
            for first in range(0, len(columns), together):
                some = slice(first, first + together)
                limits[some] = _by_newton(fit, problem, columns[some], critical)
        # The search in a bracket changes the columns of one linear predictor.
        for row, side in () if isinstance(fit, JointFit) else np.argwhere(np.isnan(limits)).tolist():
            profile = _Profile.of(fit, problem, columns[row], running)
            limits[row, side] = profile.limit(2 * side - 1, critical)
    return limits


def _contrast(fit: Fit, column: int) -> Array:
    """The c for which c'coef is the reported coefficient."""
    return fit.design.whitened_row(np.eye(1, fit.design.size, column)[0])


def _by_newton(fit: Fit, problem: Problem, columns: Index, critical: float) -> Array:
    """Venzon and Moolgavkar's (1988) method, with each pass over the rows serving all the limits."""
    solution, rise = fit.solution, critical**2 * fit.scale
    contrasts = np.array([side * _contrast(fit, column) for column in columns for side in (-1, 1)])
    traces = solution.inverse.dot(contrasts.T).T
    guesses = solution.coef + traces * np.sqrt(rise / np.einsum("ij,ij->i", contrasts, traces))[:, None]
    waiting, limits = dict(enumerate(guesses)), np.full(len(guesses), np.nan)
    for _ in range(MOST_STEPS):
        if not waiting:
            break
        points, waiting = waiting, {}
        if isinstance(fit, JointFit):
            found = [problem.likelihood.expand(coef, Wanted()) for coef in points.values()]
        else:
            found = problem.likelihood.batches.sum(partial(_expansions, fit.family, [*points.values()]))
        for (j, coef), sums in zip(points.items(), found, strict=True):
            change = _toward_limit(sums, fit, contrasts[j], solution.deviance + rise)
            length = change @ sums.observed.dot(change) / fit.scale
            if length < LAST_STEP**2:
                limits[j] = contrasts[j] @ (coef + change)
            elif length < critical**2:
                waiting[j] = coef + change
    return limits.reshape(-1, 2) * [-1, 1]


def _expansions(family: Family, points: list[Array], batch: Batch) -> list[Expansion]:
    return [expand_batch(family, coef, Wanted(), batch) for coef in points]


def _toward_limit(sums: Expansion, fit: Fit, contrast: Array, deviance: float) -> Array:
    """The step to the greatest c'coef at which the quadratic expansion has this deviance; NaN if none."""
    try:
        factor = factorise(sums.observed, fit.solution.penalty, fit.solution.aliased)
    except np.linalg.LinAlgError:
        return np.full(len(contrast), np.nan)
    newton, trace = factor.solve(sums.score), factor.solve(contrast)
    room = deviance - (sums.deviance - sums.score @ newton)
    return newton + trace * np.sqrt(room / (contrast @ trace))


@dataclass(frozen=True)
class _Profile:
    """The least deviance as a function of one reported coefficient (Venables and Ripley 2002, section 8.4).

    The engine's columns are changed so that this coefficient is one of the engine's, which is then held.
    """

    problem: Problem
    column: int
    coef: Array
    trace: Array
    """How the best coefficients move with this one, at the estimate."""
    se: float
    scale: float
    reach: float
    """About how far a unit of the coefficient moves the linear predictor."""
    separated: bool
    """Whether the data may be separated, so that the likelihood is far from quadratic."""

    @classmethod
    def of(cls, fit: Fit, problem: Problem, column: int, separated: bool) -> "_Profile":
        coef, contrast = fit.solution.coef.copy(), _contrast(fit, column)
        unit = np.eye(1, len(contrast), column)[0]
        problem = _mapped(problem, partial(_changed, unit, (contrast - unit) / contrast[column]))
        trace = fit.solution.inverse.dot(contrast)
        variance, coef[column] = float(contrast @ trace), contrast @ coef
        trace[column] = variance
        se, reach = math.sqrt(variance * fit.scale), 1 / float(np.linalg.norm(contrast))
        return cls(problem, column, coef, trace / variance, se, fit.scale, reach, separated)

    def limit(self, side: int, critical: float) -> float:
        """Where the root of the rise in deviance is `critical`: the secant method, kept in a bracket."""
        least, coef = self._least(self.coef)[0], self.coef
        inside, outside, before = 0.0, math.inf, (0.0, 0.0)
        distance = min(critical * self.se, 2 / self.reach) if self.separated else critical * self.se
        far = 4 * abs(coef[self.column]) + (FAR / self.reach if self.separated else 1e6 * self.se)
        for _ in range(MOST_FITS):
            value = self.coef[self.column] + side * distance
            deviance, found = self._least(coef + (value - coef[self.column]) * self.trace, coef)
            root = math.sqrt(max(deviance - least, 0.0) / self.scale)
            if abs(root - critical) < 1e-6:
                return value
            if root < critical:
                inside, coef = distance, found
            else:
                outside = distance
            if inside > far:
                return side * math.inf
            if outside - inside < 1e-9 * inside:
                break
            secant = distance + np.divide((critical - root) * (distance - before[0]), root - before[1])
            before = distance, root
            if inside < secant < min(outside, 3 * distance):
                distance = float(secant)
            else:
                distance = (inside + outside) / 2 if outside < math.inf else 3 * distance
        return math.nan

    def _least(self, guess: Array, previous: Array | None = None) -> tuple[float, Array]:
        """The least deviance with this coefficient as in `guess`, and the coefficients that give it."""
        held = np.arange(len(guess)) == self.column
        base = guess * held
        problem = _mapped(self.problem, partial(_shifted, base)).holding(held)
        likelihood, penalty = problem.likelihood, problem.penalties.at(np.zeros(0))
        starts = [guess]
        if self.separated and previous is not None:
            # Separated data is fitted ever better along a ray, and the covariance says nothing of it.
            starts += [previous, previous * abs(guess[self.column] / previous[self.column])]
        iterates = [Iterate.at(start * problem.unpenalised, likelihood, Wanted()) for start in starts]
        iterates = [each for each in iterates if np.isfinite(each.expansion.deviance)]
        if self.separated or not iterates:
            try:
                iterates.append(first_iterate(problem, likelihood.regression(), penalty, Wanted()))
            except BattenError:
                return math.inf, guess
        deviance, coef = min((_descend(problem, each) for each in iterates), key=lambda each: each[0])
        return deviance, coef + base


def _descend(problem: Problem, iterate: Iterate) -> tuple[float, Array]:
    """A held column stays in Firth's penalty, as it should (Heinze and Schemper 2002)."""
    try:
        found = pirls(problem, iterate, problem.penalties.at(np.zeros(0)), Wanted(), 1e-8).iterate
    except np.linalg.LinAlgError:
        return math.inf, iterate.coef
    return found.expansion.deviance, found.coef


def _mapped(problem: Problem, change: Callable[[Batch], Batch]) -> Problem:
    likelihood = problem.likelihood
    return replace(problem, likelihood=replace(likelihood, batches=likelihood.batches.map(change)))


def _changed(unit: Array, shares: Array, batch: Batch) -> Batch:
    """The batch with X − X·unit·shares' for X. The shares are zero in the columns of a group block."""
    column = batch.matrix.matvec(unit)
    pieces = tuple(
        Piece(dense_block(each.product().times(None) - np.outer(column, own)), None, each.columns)
        if (own := shares[each.columns]).any()
        else each
        for each in batch.matrix.pieces
    )
    return replace(batch, matrix=replace(batch.matrix, pieces=pieces))


def _shifted(coef: Array, batch: Batch) -> Batch:
    return replace(batch, offset=batch.eta(coef))
