"""Fit a model with AR(1) residuals.

A linear model's likelihood is exact. Any other family has none, and its working linear model is fitted again
at each new set of coefficients until they stop moving (Breslow and Clayton 1993; Wood et al. 2017).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array, Mask
from batten.data import ROW, Factor, as_factor
from batten.design.design import Design
from batten.design.frame import SERIES, TIME, Rows
from batten.design.layout import worth_merging
from batten.engine.accuracy import Accuracy
from batten.engine.criteria import ML
from batten.engine.likelihoods.autoregressive import Autoregressive, Decay
from batten.engine.likelihoods.base import Wanted
from batten.engine.likelihoods.mean import Batch, MeanLikelihood
from batten.engine.matrix import Matrix
from batten.engine.outer import TIE
from batten.engine.penalty import Penalties
from batten.engine.problem import Problem, Solution
from batten.engine.solve import solve
from batten.engine.start import Start, balanced, first_iterate
from batten.errors import BattenError
from batten.families import Family
from batten.families.gaussian import Gaussian
from batten.fitting.fit import linear_predictor
from batten.fitting.residuals import chunk_residuals
from batten.fitting.serial import Ends, Serial, chain_of
from batten.learning.series import Series
from batten.learning.timeline import Spacing
from batten.learning.training import FEW_ROWS, Training
from batten.smooths import Part

MOST_WORKING_MODELS = 100
FRESH_SEARCHES = 3
"""The first working models are far apart, so each search for the smoothness begins at the balanced values."""
WORKING_STEP = 1e-7
"""The squared length, in standard errors, of a last move between working models."""
LOOSENING = 8.0
"""How far below its balanced value a log λ leaves a curve almost unpenalised."""
OTHER_DECAY = 0.25
"""A fall in θ that may lead to another optimum. It shortens the reach of the correlation by about a third."""
MOST_SUMMED_CELLS = 2e7
"""The size of all the matrices that the sums by gap may hold."""


def solve_serial(
    problem: Problem, training: Training, rho: float | None, guess: Start | None = None
) -> tuple[Solution, Serial]:
    """The solution of a problem that was posed for independent rows, with AR(1) residuals in their place."""
    assert training.timing is not None
    series, spacing, design = training.timing.series, training.timing.spacing, training.design
    family, decay = problem.likelihood.family, _first_decay(spacing, rho, series)
    runs, width = series.runs(), len(problem.order)
    merge = worth_merging(training.rows, width, len(training.design.terms))
    summed = spacing.distinct is not None and 2 * spacing.distinct * width * design.size <= MOST_SUMMED_CELLS
    accuracy = replace(problem.accuracy, one_pass=problem.accuracy.one_pass and not summed)

    def working_model(family: Family, coef: Array) -> Autoregressive:
        chains = runs.map(partial(chain_of, design, family, coef, spacing.timeline, merge))
        chains = chains.cache() if training.rows <= FEW_ROWS else chains
        likelihood = Autoregressive(chains, family, training.total, coef, decay, rho is None)
        return likelihood.summed() if summed else likelihood

    if family.linear:
        likelihood = working_model(family, _level(design, training.sample))
        solution, likelihood, _ = _solve_linear(replace(problem, accuracy=accuracy), likelihood, design)
    else:
        solution = solve(problem.quiet(), guess)
        problem = replace(problem.without(solution.aliased), accuracy=accuracy)
        coef, start, share, before = solution.coef, None, 1.0, np.inf
        likelihood = working_model(solution.family, coef)
        for count in range(1, MOST_WORKING_MODELS + 1):
            solution, fitted, again = _solve_linear(problem, likelihood, design, start)
            scale = 1.0 if family.known_scale else solution.deviance / training.total + 1e-300
            change = solution.coef - coef
            length = float(change.dot(solution.information.dot(change))) / scale
            if settled := length <= max(WORKING_STEP, problem.accuracy.last_round):
                break
            if count >= FRESH_SEARCHES:
                # Steps that do not shrink are going to and fro.
                start, share = again, share / (1 + (length > before))
            before, change = length, share * change
            while not np.isfinite(problem.likelihood.deviance(coef + change)):
                change /= 2
            coef = coef + change
            likelihood = working_model(_with_parameters(training, solution.family, coef), coef)
        likelihood = fitted
        solution = replace(solution, converged=solution.converged and settled, iterations=count)
    log_determinant = likelihood.totals(solution.coef).log_determinant[0] if family.linear else np.nan
    ends = _ends(series, design, solution)
    return solution, Serial(spacing.timeline, likelihood.decay, float(log_determinant), ends)


def _solve_linear(
    problem: Problem, likelihood: Autoregressive, design: Design, start: Start | None = None
) -> tuple[Solution, Autoregressive, Start | None]:
    """One linear model's solution, its likelihood at the estimate of rho, and a start for a similar model.

    rho is chosen with a free scale even if the family's is known. Otherwise residuals that vary more or less
    than the family says would be taken for a lower or a higher correlation.
    """
    if not likelihood.estimated:
        return solve(replace(problem, likelihood=likelihood)), likelihood, None
    # A λ that the user gives is relative to the residuals' variance.
    by_innovation = bool(np.isnan(problem.penalties.fixed).all())
    loose = replace(problem, likelihood=replace(likelihood, family=Gaussian(), by_innovation=by_innovation))
    found = _best_optimum(loose, design) if start is None else solve(loose, start)
    start = Start(found.coef, found.free, max(found.deviance / likelihood.rows, 1e-250), found.log_sp)
    likelihood, problem = likelihood.with_free(found.free), problem.quiet().without(found.aliased)
    if likelihood.known_scale:
        solution = solve(replace(problem, likelihood=replace(likelihood, estimated=False)))
        return replace(solution, converged=solution.converged and found.converged), likelihood, start
    shift = -likelihood.decay.log_innovation[0] * by_innovation
    log_sp = found.log_sp + shift * _owned(
        problem, design, lambda part: not part.is_random_effect or len(part.penalties) == 1
    )
    scale = (found.optimum and found.optimum.scale) or start.scale
    solution = solve(
        replace(problem, likelihood=likelihood), Start(found.coef, found.free, scale * np.exp(shift), log_sp)
    )
    solution = replace(solution, iterations=found.iterations + solution.iterations)
    return solution, likelihood.with_free(solution.free), start


def _owned(problem: Problem, design: Design, test: Callable[[Part], bool]) -> Mask:
    """Which of the chosen smoothing parameters belong to smooths that pass the test."""
    parts = [span.part for span in design.spans.values() if span.part and test(span.part)]
    labels = {penalty.label for part in parts for penalty in part.penalties}
    return np.array([problem.penalties.labels[j] in labels for j in problem.penalties.chosen], bool)


@np.errstate(all="ignore")
def _best_optimum(problem: Problem, design: Design) -> Solution:
    """A curve and an autocorrelation can explain the same residuals, so the criterion can have two optima.

    If barely penalised curves leave much less autocorrelation than was found, the search starts there too.
    """
    found, likelihood, penalties = solve(problem), problem.likelihood, problem.penalties
    loose = _owned(problem, design, lambda part: not part.is_random_effect)
    if not loose.any():
        return found
    assert isinstance(likelihood, Autoregressive)
    regression, problem = likelihood.regression(), problem.without(found.aliased)
    log_sp = np.where(loose, balanced(penalties, regression.gram) - LOOSENING, found.log_sp)
    first = first_iterate(problem, regression, penalties.at(log_sp), Wanted())
    free = likelihood.guess_free(first.coef)
    if free[0] > found.free[0] - OTHER_DECAY:
        return found
    # rho may not rise until the curves have settled, or the first step could overshoot to the same optimum.
    scale = max(likelihood.with_free(free).deviance(first.coef) / likelihood.rows, 1e-250)
    capped = replace(problem.quiet(), likelihood=replace(likelihood, ceiling=float(free[0])))
    held = solve(capped, Start(first.coef, free, scale, log_sp))
    scale = max(held.deviance / likelihood.rows, 1e-250)
    other = solve(problem.quiet(), Start(held.coef, held.free, scale, held.log_sp))
    assert found.optimum is not None
    assert other.optimum is not None
    better = other.converged and (other.optimum.score < found.optimum.score - TIE or not found.converged)
    return other if better else found


def _first_decay(spacing: Spacing, rho: float | None, series: Series) -> Decay:
    time = series.frame.order[0].label
    if rho is None:
        if spacing.count < 2:
            raise BattenError(
                "rho cannot be estimated, as hardly any row has another before it in its series. "
                "See that `group` names the series and not the rows."
            )
        signed = spacing.timeline.step is not None and spacing.typical == 1
        return Decay(0.0, signed, spacing.typical, spacing.shortest)
    if rho < 0 and not spacing.whole:
        raise BattenError(
            f"A negative rho needs gaps that are whole numbers, and those in `{time}` are not. "
            "Count the time in steps, as 1, 2, 3 and so on."
        )
    return Decay(0.0, rho <= 0, spacing.typical, spacing.shortest).through(rho)


def _level(design: Design, sample: Rows) -> Array:
    """Coefficients for about the mean response. Sums of the residuals from it lose less to cancellation."""
    coef = np.zeros(design.size)
    if design.intercept:
        coef[0] = np.mean(np.asarray(sample.y) - (0.0 if sample.offset is None else sample.offset))
    return design.whitened_coef(coef)


def _with_parameters(training: Training, family: Family, coef: Array) -> Family:
    """The family with the parameters that best fit each response on its own, given these means."""
    if not len(family.free):
        return family
    batches = training.source.map(partial(_about, training.design, coef))
    likelihood = MeanLikelihood(
        batches.cache() if training.rows <= FEW_ROWS else batches, family, training.total
    )
    return solve(
        Problem(likelihood, Penalties.none(1), ML(), np.arange(1), Accuracy.of(training.total))
    ).family


def _about(design: Design, coef: Array, rows: Rows) -> Batch:
    """The rows with their linear predictor as an offset, and an intercept."""
    matrix = Matrix.ones(len(rows.y))
    return Batch(
        matrix, np.asarray(rows.y), rows.weights, rows.frequencies, linear_predictor(design, coef, rows)
    )


@np.errstate(all="ignore")
def _ends(series: Series, design: Design, solution: Solution) -> Ends:
    rows, family, labels = series.last(), solution.family, None
    if (group := rows.variables.get(SERIES)) is not None:
        factor = group if isinstance(group, Factor) else as_factor(group)
        labels = tuple(factor.levels[code] for code in factor.codes.tolist())
    eta = linear_predictor(design, solution.coef, rows)
    variables = {each.label: rows.variables[each.label] for each in design.variables}
    return Ends(
        labels,
        np.asarray(rows.variables[TIME]),
        chunk_residuals(family, 1.0, "pearson", rows, eta),
        rows.prior(),
        np.sqrt(rows.prior() * family.working(np.asarray(rows.y), eta).expected),
        variables | {ROW: np.arange(float(len(eta)))},
    )
