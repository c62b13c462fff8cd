"""Pose the engine's problem for a design, and solve it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from batten.arrays import Mask
from batten.data import Source, in_memory
from batten.design.aliasing import CrossProducts, settled, watched
from batten.design.design import Design
from batten.design.frame import Rows
from batten.design.joint import JointDesign
from batten.design.layout import worth_merging
from batten.engine.accuracy import Accuracy
from batten.engine.criteria import CRITERIA
from batten.engine.guess import from_sample, from_tails
from batten.engine.likelihoods.base import Likelihood
from batten.engine.likelihoods.cox import CoxLikelihood
from batten.engine.likelihoods.firth import Firth
from batten.engine.likelihoods.joint import JointLikelihood
from batten.engine.likelihoods.mean import Batch, MeanLikelihood
from batten.engine.likelihoods.quantile import solve_calibrated
from batten.engine.penalty import Penalties
from batten.engine.problem import Problem, Solution
from batten.engine.solve import THREADED_BLAS_COLUMNS, blas_threads, finish, solve
from batten.engine.start import Start, WeakColumnError, begin
from batten.errors import BattenError
from batten.families import Family, Gaussian
from batten.fitting.basis_size import fit_growing, grows
from batten.fitting.covariances import along_principal_axes, with_covariances
from batten.fitting.cox import CoxFit, centred, cox_likelihood, few_events
from batten.fitting.fit import Fit
from batten.fitting.fit_warnings import refuse_constants, warn_about
from batten.fitting.goodness import null_objective
from batten.fitting.joint import JointFit, joint_batches
from batten.fitting.penalties import penalties_of, priority, shapes_of
from batten.fitting.profile import sampled_ranges
from batten.learning.designs import Designs
from batten.learning.predictors import joint_family
from batten.learning.request import Data, Request
from batten.learning.sample import gathered
from batten.learning.tails import counted, long_tails
from batten.learning.training import FEW_ROWS, Training, train
from batten.threads import single_blas

CHEAP_PASS_ROWS = 5000
"""Up to this many rows in memory, a pass costs less than the algebra of a round, and none is spared."""
INDEFINITE_CARE = 5
"""Where the Hessian can be indefinite, rough rounds often fail, and need this many times more rows."""
FEWEST_SAMPLE_ROWS = 1000
SAMPLE_ROWS_PER_COLUMN = 80
"""With fewer for each unpenalised column, a sample's fit is so wild that y itself makes the better start."""
CACHE_BYTES = 40 * 2**20
"""Batches that take no more than this are kept between passes. Others are made again for each pass."""


def estimate(request: Request, data: Data, trace: bool = False, designs: Designs | None = None) -> Fit:
    """Learn the design from the data, unless it is among `designs`, and fit it."""
    fit_to = partial(fit_design, trace=trace)
    if grows(request):
        fit = fit_growing(request, data, fit_to)
    else:
        with ExitStack() as limit:
            limit.enter_context(single_blas())
            training = train(request, data, designs=designs)
            # Lifting the limit and setting it again would be a tenth of a small fit's time.
            if training.design.size >= THREADED_BLAS_COLUMNS:
                limit.close()
            fit = fit_to(request, data, training)
    refuse_constants(fit)
    warn_about(fit)
    return fit


def fit_design(
    request: Request,
    data: Data,
    training: Training,
    start: Start | None = None,
    trace: bool = False,
) -> Fit:
    """Fit a design that is already learnt, without warnings."""
    if not training.design.size and request.kind == "gam":
        raise BattenError(
            "The model has no terms and no intercept. Add one, or use `glm` for an offset alone."
        )
    printer = _printer() if trace else None
    problem = replace(pose(request, training, trace=printer), watched=watched(training.design))
    try:
        return _fit(request, data, training, problem, start)
    except WeakColumnError:
        pass
    again, aliased = settle(request, training)
    problem = pose(request, again, trace=printer).without(aliased)
    return _fit(request, data, again, problem, start if again.design is training.design else None)


def _fit(request: Request, data: Data, training: Training, problem: Problem, start: Start | None) -> Fit:
    def fit_of(solution: Solution) -> Fit:
        if (optimum := solution.optimum) is not None and request.method == "REML":
            score = optimum.score - training.design.log_jacobian(solution.aliased)
            solution = replace(solution, optimum=replace(optimum, score=score))
        design, penalties, solution = along_principal_axes(training.design, problem, solution)
        kind: type[Fit] = JointFit if isinstance(design, JointDesign) else Fit
        if isinstance(problem.likelihood, CoxLikelihood):
            kind, solution = CoxFit, centred(solution, problem.likelihood)
        return kind(
            request, training.formula, training.frame, design, penalties, solution,
            training.rows, training.total, training.kinds, data, estimate,
            sampled_ranges=sampled_ranges(training),
        )  # fmt: skip

    with blas_threads(problem):
        if request.correlation is not None:
            from batten.fitting.autoregression import solve_serial

            guess = start or _guess(request, training, problem)
            solution, serial = solve_serial(problem, training, request.correlation.rho, guess)
            return replace(fit_of(solution), serial=serial)
        if request.family.calibrated:
            return fit_of(solve_calibrated(problem))
        guess = None if start else _guess(request, training, problem)
        beginning = begin(problem, start or guess)
        fit = fit_of(finish(beginning))
    return fit if guess is None or _beats_null_model(fit) else fit_of(solve(beginning.problem))


def settle(request: Request, training: Training) -> tuple[Training, Mask]:
    """The training with its design as it is to be fitted, and the aliased columns."""
    if isinstance(joint := training.design, JointDesign):
        plain, aliased = Request("gam", request.formula, Gaussian()), np.zeros(joint.size, bool)
        own = {id(p.design): p.design for p in joint.predictors}
        found = {key: settle(plain, replace(training, design=design)) for key, design in own.items()}
        each = [found[id(p.design)] for p in joint.predictors]
        joint = joint.with_designs([again.design for again, _ in each])
        for columns, (_, mask) in zip(joint.columns, each, strict=True):
            aliased[columns] = mask
        return replace(training, design=joint), aliased

    def examine(design: Design) -> CrossProducts:
        problem = pose(request, replace(training, design=design))
        return CrossProducts(problem.likelihood.cross_products(), problem.unpenalised, problem.order)

    design, aliased = settled(training.design, training.source, examine)
    return replace(training, design=design), aliased


def pose(
    request: Request,
    training: Training,
    penalties: Penalties | None = None,
    trace: Callable[[str], None] | None = None,
) -> Problem:
    """The engine's problem: with the request's penalties, unless others are given."""
    design, source = training.design, training.source
    penalties = penalties_of(design, request.sp) if penalties is None else penalties
    order = priority(design)
    likelihood = likelihood_of(request, training, len(order))
    criterion = None
    if request.kind == "gam" or len(likelihood.free):
        criterion = CRITERIA[request.method](float(request.gamma))
    cheap = CHEAP_PASS_ROWS * (INDEFINITE_CARE if likelihood.reports_observed else 1)
    many = training.rows > cheap or not source.in_memory
    accuracy = Accuracy.of(training.total, one_pass=many and not (criterion and criterion.needs_rows))
    problem = Problem(likelihood, penalties, criterion, order, accuracy, shapes_of(design), trace=trace)
    if design.relative:
        problem = problem.holding(np.arange(design.size) == 0)
    return with_covariances(problem, design, request)


def problem_of(fit: Fit) -> Problem:
    """The problem of a fit's columns with no penalty, and the family's parameters held at their estimates."""
    design, order = fit.design, priority(fit.design)
    if isinstance(fit, CoxFit):
        unpenalised = Penalties.none(design.size), None, order, Accuracy.of(fit.total)
        return Problem(fit.partial_likelihood(), *unpenalised).without(fit.solution.aliased)
    batches = _batches(design, fit.source(), fit.rows, len(order))
    batches = batches.cache() if fit.rows <= FEW_ROWS else batches
    likelihood = _likelihood(design, fit.request.firth, batches, fit.family.fixed(), fit.total)
    problem = Problem(likelihood, Penalties.none(design.size), None, order, Accuracy.of(fit.total))
    return problem.without(fit.solution.aliased)


def likelihood_of(request: Request, training: Training, width: int) -> Likelihood:
    """The likelihood of the training rows, whose model matrix has `width` columns outside its group block."""
    design, rows = training.design, training.rows
    if request.family.has_baseline:
        with single_blas():
            return cox_likelihood(design, training.frame, training.source, request.family)
    batches = _batches(design, training.source, rows, width)
    if batches.in_memory and (
        rows <= FEW_ROWS
        or (not request.family.linear and rows * _row_bytes(design, training.sample) <= CACHE_BYTES)
    ):
        with single_blas():
            batches = batches.cache()
    family = (
        joint_family(request.family, training.frame) if isinstance(design, JointDesign) else request.family
    )
    return _likelihood(design, request.firth, batches, family, training.total)


def _likelihood(
    design: Design, firth: bool, batches: Source[Any], family: Family, total: float
) -> Likelihood:
    if isinstance(design, JointDesign):
        return JointLikelihood(batches, family.joint(), total)
    return (Firth if firth else MeanLikelihood)(batches, family, total)


def _batches(design: Design, source: Source[Rows], rows: int, width: int) -> Source[Any]:
    if isinstance(design, JointDesign):
        return joint_batches(design, source, rows, width)
    return source.map(partial(batch_of, design, worth_merging(rows, width, len(design.terms))))


def batch_of(design: Design, merge: bool, rows: Rows) -> Batch:
    matrix = design.compact(design.matrix(rows.variables), merge)
    return Batch(matrix, np.asarray(rows.y), rows.weights, rows.frequencies, rows.offset)


def on_rows(training: Training, rows: Rows, source: Source[Rows] | None = None) -> Training:
    """The same design with other rows, which `source` may hold in several chunks."""
    total = len(rows.y) if rows.frequencies is None else rows.frequencies.sum()
    source = in_memory([rows]) if source is None else source
    return replace(training, source=source, sample=rows, rows=len(rows.y), total=float(total))


def _guess(request: Request, training: Training, problem: Problem) -> Start | None:
    """A start from the sample and from every row of any long tail, where that is likely to save passes."""
    sample, size = training.sample, len(training.sample.y)
    # A sparse factor costs as much for a sample as for all the rows.
    if training.rows <= 3 * size or problem.likelihood.quadratic or training.design.sparse:
        return None
    if size <= max(FEWEST_SAMPLE_ROWS, SAMPLE_ROWS_PER_COLUMN * int(np.count_nonzero(problem.unpenalised))):
        return None

    def posed(rows: Rows) -> Problem:
        return pose(replace(request, firth=False), on_rows(training, rows), problem.penalties)

    if request.family.has_baseline:
        # Risk sets join the rows, so that those of a tail cannot be fitted apart from the others.
        return None if few_events(sample) else from_sample(posed(sample), training.total)
    share = size / training.rows
    if (tails := long_tails(sample, share, training.ranges)) is None:
        return from_sample(posed(sample), training.total)
    tail_rows = gathered(training.source, tails.positions, training.frame)
    start = from_sample(posed(tails.joined(sample, tail_rows, share, training.frame)), training.total)
    if isinstance(training.design, JointDesign):
        return start
    return from_tails(problem, posed(tail_rows).likelihood, posed(counted(tail_rows, -1)).likelihood, start)


def _beats_null_model(fit: Fit) -> bool:
    """Where the deviance is not convex, a zero gradient does not show that a guess led the right way."""
    if fit.family.canonical or isinstance(fit, JointFit):
        return True
    null = null_objective(fit.responses(), fit.family, fit.design.intercept, bool(fit.frame.offsets))
    return not fit.solution.deviance > null + 1e-9 * abs(null)


def _row_bytes(design: Design, sample: Rows) -> int:
    """The size of one row of a batch."""
    if isinstance(design, JointDesign):
        return sum({id(each.design): _row_bytes(each.design, sample) for each in design.predictors}.values())
    matrix = design.matrix({label: column[:1] for label, column in sample.variables.items()})
    blocks = [piece.block for piece in matrix.pieces] + ([] if matrix.group is None else [matrix.group])
    return 8 + sum(4 + 8 * len(block.offsets) for block in blocks)


def _printer() -> Callable[[str], None]:
    numbers = count(1)
    return lambda line: print(f"Iteration {next(numbers)}: {line}")
