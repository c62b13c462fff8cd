"""The engine's one entry: a problem in, its solution out."""

from contextlib import nullcontext

import numpy as np

from batten.data import single_blas
from batten.engine.firth import firth
from batten.engine.loocv import cross_validate
from batten.engine.pirls import least_squares, pirls
from batten.engine.problem import Problem, Solution
from batten.engine.smoothness import search
from batten.engine.solution import from_descent, from_search
from batten.engine.start import Outset, Start, begin
from batten.engine.sums import Wanted
from batten.errors import BattenError

THREADED_BLAS_COLUMNS = 500
"""With fewer columns than this, BLAS's own threads cost more than they save."""


@np.errstate(all="ignore")
def solve(problem: Problem, start: Start | None = None, tolerance: float | None = None) -> Solution:
    """Fit the model. `tolerance` replaces the problem's own, for a fit that is only a guess."""
    _refuse_hopeless_gcv(problem)
    with single_blas() if len(problem.order) < THREADED_BLAS_COLUMNS else nullcontext():
        return _solve_from(begin(problem, start), tolerance or problem.tolerance)


def _solve_from(outset: Outset, tolerance: float) -> Solution:
    problem, iterate, log_sp, _ = outset
    if problem.firth:
        return from_descent(problem, firth(problem, iterate))
    if problem.method == "LOOCV":
        return from_descent(problem, *cross_validate(problem, iterate, log_sp))
    if problem.has_criterion:
        return from_search(problem, search(outset, tolerance))
    if problem.family.linear:
        return from_descent(problem, least_squares(problem, iterate))
    return from_descent(problem, pirls(problem, iterate, problem.fixed_penalty, tolerance, Wanted()))


def _refuse_hopeless_gcv(problem: Problem) -> None:
    if problem.method == "GCV" and problem.gamma > 1 and not problem.family.known_scale:
        least = np.count_nonzero(problem.unpenalised)
        if problem.gamma * least >= problem.rows:
            raise BattenError(f"GCV needs more than gamma × {least} rows. Lower gamma, or use REML.")
