"""Intervals for coefficients: by profile likelihood for a GLM, and otherwise by standard errors."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import single_blas
from batten.engine.firth import firth
from batten.engine.hessian import PINNED, invert
from batten.engine.matrix import Piece
from batten.engine.pirls import Iterate, pirls
from batten.engine.problem import Batch, Problem
from batten.engine.start import cold_start
from batten.engine.sums import Wanted, sweep
from batten.errors import BattenError, listing, unknown, warn
from batten.fitting.doubts import separated
from batten.fitting.fit import Fit
from batten.inference.arguments import require_choice
from batten.inference.coefficients import estimates, variances
from batten.inference.comparing.submodels import problem_of
from batten.inference.intervals import critical_value

MOST_PROFILED = 500
"""Each limit takes several fits, so the work grows with the fourth power of the number of columns."""
MOST_FITS = 60
FAR = 200.0
"""A limit is infinite if the coefficient can move the linear predictor this far and not reach it."""


def confint(fit: Fit, names: str | Iterable[str] | None, level: float, method: str | None) -> pd.DataFrame:
    design, glm = fit.design, fit.request.kind == "glm"
    method = method or ("profile" if glm else "wald")
    require_choice("method", method, ("profile", "wald"))
    if method == "profile" and fit.request.kind not in ("lm", "glm"):
        raise BattenError('Profile intervals are for `glm`. For a model with smooths, use method="wald".')
    places = dict(zip(design.names, design.order, strict=True))
    labels = design.names if names is None else [names] if isinstance(names, str) else list(names)
    for label in labels:
        if label not in places:
            raise unknown("coefficient", label, places)
    columns = np.array([places[label] for label in labels], np.intp)
    critical = critical_value(fit, level)
    coef, se = estimates(fit)[columns], np.sqrt(variances(fit, fit.covariance)[columns])
    limits = coef[:, None] + critical * se[:, None] * [-1, 1]
    if method == "profile" and not fit.family.linear:
        wanted = se > 0
        limits[wanted] = _profiled(fit, columns[wanted], critical)
        if lost := [
            label for label, bad in zip(labels, wanted & np.isnan(limits).any(1), strict=True) if bad
        ]:
            warn(f'The profile likelihood of {listing(lost)} could not be followed. Try method="wald".')
    return pd.DataFrame(limits, labels, ["lower", "upper"])


def ratios(fit: Fit, link: str, level: float, method: str | None) -> pd.DataFrame:
    """exp(coef) with its interval, for the parametric coefficients but the intercept."""
    name = "odds_ratio" if link == "logit" else "rate_ratio"
    if fit.family.link.name != link:
        raise BattenError(
            f"exp(coef) is the {name.replace('_', ' ')} under the {link} link, and this "
            f'model has the {fit.family.link.name} link. Refit with `update(link="{link}")`.'
        )
    spans = [span for span in fit.design.spans.values() if span.term is not None and span.part is None]
    table = confint(fit, [each for span in spans for each in span.names], level, method)
    table.insert(0, name, estimates(fit)[[column for span in spans for column in span.columns]])
    with np.errstate(over="ignore"):
        return table.apply(np.exp)


@np.errstate(all="ignore")
def _profiled(fit: Fit, columns: Index, critical: float) -> Array:
    if len(columns) > MOST_PROFILED:
        raise BattenError(
            f"Profiling is for at most {MOST_PROFILED} coefficients, and this asks for {len(columns):,}. "
            'Name those that you need, or use method="wald".'
        )
    problem, running = (
        replace(problem_of(fit), firth=fit.request.firth),
        fit.request.firth or bool(separated(fit)),
    )
    profiles = [_Profile.of(fit, problem, column, running) for column in columns]
    with single_blas():
        limits = [[each.limit(side, critical) for side in (-1, 1)] for each in profiles]
    return np.reshape(limits, (-1, 2))


@dataclass(frozen=True)
class _Profile:
    """The least deviance as a function of one reported coefficient (Venables and Ripley 2002, section 8.4).

    The engine's columns are changed so that this coefficient is one of the engine's, which is then pinned.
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
        coef, whitening = fit.solution.coef.copy(), fit.design.whitening
        contrast = np.eye(1, len(coef), column)[0]
        if column < len(whitening.centre):
            contrast[: len(whitening.centre)] = row = whitening.matrix[column]
            change = np.eye(len(row))
            change[column] = -row / row[column]
            change[column, column] = 1 / row[column]
            problem = replace(problem, batches=problem.batches.map(partial(_changed, change)))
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
        base, held = np.zeros(len(guess)), self.problem.fixed_penalty.copy()
        base[self.column], held[self.column] = guess[self.column], PINNED
        problem = replace(self.problem, batches=self.problem.batches.map(partial(_shifted, base)))
        family, wanted = problem.family, Wanted(expected=problem.firth)
        starts = [guess]
        if self.separated and previous is not None:
            # Separated data is fitted ever better along a ray, and the covariance says nothing of it.
            starts += [previous, previous * abs(guess[self.column] / previous[self.column])]
        free = [np.where(held > 0, 0.0, start) for start in starts]
        iterates = [Iterate(coef, family, sweep(problem, family, coef, wanted)) for coef in free]
        iterates = [each for each in iterates if np.isfinite(each.sums.deviance)]
        if self.separated or not iterates:
            try:
                iterates.append(cold_start(replace(problem, fixed_penalty=held), wanted)[1])
            except BattenError:
                return math.inf, guess
        deviance, coef = min((_descend(problem, each, held) for each in iterates), key=lambda each: each[0])
        return deviance, coef + base


def _descend(problem: Problem, iterate: Iterate, held: Array) -> tuple[float, Array]:
    """Firth's penalty stays that of all the columns (Heinze and Schemper 2002)."""
    try:
        if not problem.firth:
            descent = pirls(problem, iterate, held, 1e-8, Wanted())
            return descent.iterate.sums.deviance, descent.iterate.coef
        coef, _, sums = firth(problem, iterate, held).iterate
        return sums.deviance - invert(sums.information, problem.fixed_penalty)[1], coef
    except np.linalg.LinAlgError:
        return math.inf, iterate.coef


def _changed(change: Array, batch: Batch) -> Batch:
    """The batch with its first columns multiplied by `change`."""
    first, *others = batch.matrix.pieces
    transform = np.eye(first.block.size) if first.transform is None else first.transform.copy()
    transform[:, : len(change)] = transform[:, : len(change)] @ change
    pieces = (Piece(first.block, transform, first.columns), *others)
    return replace(batch, matrix=replace(batch.matrix, pieces=pieces))


def _shifted(coef: Array, batch: Batch) -> Batch:
    return replace(batch, offset=batch.eta(coef))
