"""Pose the engine's problem for a design, solve it, and say what is doubtful about the answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import TypeVar

import numpy as np

from batten.arrays import Mask
from batten.data import in_memory, single_blas
from batten.design.design import Design
from batten.design.frame import Rows
from batten.design.layout import MOST_DENSE_WORK, lay_out, whitened
from batten.design.parametric import Parametric
from batten.engine.guess import guess, mend
from batten.engine.problem import Batch, Problem, Solution
from batten.engine.solve import solve
from batten.engine.start import Start
from batten.errors import BattenError
from batten.fitting.doubts import refuse_constants, warn_of_doubts
from batten.fitting.fit import Fit
from batten.fitting.penalties import Penalties, constraints_of, penalties_of, priority
from batten.fitting.request import Data, Request
from batten.fitting.sample import gathered
from batten.fitting.tails import long_tails
from batten.fitting.training import FEW_ROWS, Training, train

F = TypeVar("F", bound=Fit)

CHEAP_PASS_ROWS = 5000
SAMPLE_ROWS_PER_COLUMN = 80
"""With fewer for each unpenalised column, a sample's fit is so wild that y itself makes the better start."""
MOST_REFITTED_COLUMNS = 2000
CACHE_BYTES = 40 * 2**20
"""Batches that take no more than this are kept between passes. Others are made again for each pass."""


def fit_model(cls: type[F], request: Request, data: Data, trace: bool = False) -> F:
    """Learn the design from the data and fit it."""
    with single_blas():
        training = train(request, data)
    fit = fit_design(cls, request, data, training, trace=trace)
    refuse_constants(fit)
    warn_of_doubts(fit)
    return fit


def fit_design(
    cls: type[F],
    request: Request,
    data: Data,
    training: Training,
    start: Start | None = None,
    trace: bool = False,
) -> F:
    """Fit a design that is already learnt, without warnings."""
    design = training.design
    if not design.size and request.kind == "gam":
        raise BattenError(
            "The model has no terms and no intercept. Add one, or use `glm` for an offset alone."
        )
    penalties = penalties_of(design, request.sp)
    solution = _solve(request, training, penalties, start, trace)
    if _displaced(design, solution.aliased):
        # R keeps the earlier of two aliased terms, and the engine keeps an eliminated factor whole.
        terms, sample = list(design.terms), training.sample.variables
        design = lay_out(design.variables, design.intercept, terms, sample, training.rows, eliminate=False)
        training, penalties = replace(training, design=design), penalties_of(design, request.sp)
        solution = _solve(request, training, penalties, None, False)
    mixed = solution.aliased[: len(design.whitening.centre)]
    if mixed.any() and np.triu(design.whitening.mixing, 1)[mixed].any():
        # Later columns were whitened against one that has turned out to be aliased.
        training = replace(training, design=whitened(design, training.sample.variables, mixed))
        solution = _solve(request, training, penalties, None, False)
    return cls(
        request, training.formula, training.frame, training.design, penalties, solution,
        training.rows, training.total, training.kinds, data,
    )  # fmt: skip


def _displaced(design: Design, aliased: Mask) -> bool:
    """Whether a term before an eliminated fixed factor is aliased, and a dense refit is affordable."""
    if not design.grouped or design.size > MOST_REFITTED_COLUMNS:
        return False
    factor = design.grouped[0]
    return isinstance(design.terms[factor], Parametric) and any(
        aliased[columns].any() for columns in design.places[:factor]
    )


def _solve(
    request: Request, training: Training, penalties: Penalties, start: Start | None, trace: bool
) -> Solution:
    problem, sample = pose(request, training, penalties), training.sample
    if trace:
        problem = replace(problem, trace=_printer())
    enough = len(sample.y) > max(1000, SAMPLE_ROWS_PER_COLUMN * int(np.count_nonzero(problem.unpenalised)))
    if start is None and not request.family.linear and enough and training.rows > 3 * len(sample.y):
        solution = solve(problem, _guess(request, training, penalties, problem))
        # Where the deviance is not convex, a sample can lead astray a fit that would converge from y.
        if solution.converged or request.family.canonical:
            return solution
    return solve(problem, start)


def _guess(request: Request, training: Training, penalties: Penalties, problem: Problem) -> Start:
    """A start from the sample, and from every row of any long tail."""

    def posed(rows: Rows) -> Problem:
        total = len(rows.y) if rows.frequencies is None else rows.frequencies.sum()
        part = replace(training, source=in_memory([rows]), rows=len(rows.y), total=float(total))
        return pose(request, part, penalties)

    sample, source = training.sample, training.source
    share = len(sample.y) / training.rows
    tails = long_tails(sample, share, training.ranges)
    if tails is None:
        return guess(posed(sample))
    tail_rows = gathered(source, tails.positions, training.frame)
    start = guess(posed(tails.joined(sample, tail_rows, share, training.frame)))
    return mend(problem, posed(tail_rows).batches, start)


def pose(request: Request, training: Training, penalties: Penalties) -> Problem:
    """The engine's problem."""
    design, source, rows = training.design, training.source, training.rows
    order = priority(design)
    merge = rows * len(order) ** 2 <= MOST_DENSE_WORK or rows < 200
    batches = source.map(partial(batch_of, design, merge))
    if source.in_memory and (
        rows <= FEW_ROWS
        or (not request.family.linear and rows * _row_bytes(design, training.sample) <= CACHE_BYTES)
    ):
        with single_blas():
            batches = batches.cache()
    return Problem(
        batches,
        request.family,
        training.total,
        penalties.free,
        penalties.fixed_penalty,
        order,
        request.method,
        float(request.gamma),
        constraints_of(design, len(order)),
        request.firth,
        careful=source.in_memory and rows <= CHEAP_PASS_ROWS,
        scored=request.kind == "gam",
    )


def batch_of(design: Design, merge: bool, rows: Rows) -> Batch:
    matrix = design.matrix(rows.variables)
    return Batch(
        matrix.merged() if merge else matrix, np.asarray(rows.y), rows.weights, rows.frequencies, rows.offset
    )


def _row_bytes(design: Design, sample: Rows) -> int:
    """The size of one row of a batch."""
    matrix = design.matrix({label: column[:1] for label, column in sample.variables.items()})
    blocks = [piece.block for piece in matrix.pieces] + ([] if matrix.group is None else [matrix.group])
    return 8 + sum(4 + 8 * len(block.offsets) for block in blocks)


def _printer() -> Callable[[str], None]:
    numbers = count(1)
    return lambda line: print(f"Iteration {next(numbers)}: {line}")
