"""A start for a search in which each factor is costly, from conjugate gradients and a rough inverse.

Each step multiplies λⱼ by φ·edfⱼ/(coef'·λⱼSⱼ·coef), as Fellner and Schall's does (Wood and Fasiolo 2017).
Widely crossed factors make X'WX + S nearly diagonal, so least squares ends very near the optimum.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from batten.arrays import Array, Mask
from batten.engine.factor import DenseFactor
from batten.engine.gram import Gram
from batten.engine.penalty import Penalty
from batten.engine.pirls import advance
from batten.engine.problem import Iterate, Problem
from batten.engine.sparse.factor import SparseFactor
from batten.engine.start import Start
from batten.engine.symmetric import Grouped

MOST_STEPS, MOST_PRODUCTS = 12, 40
LONGEST_STEP = 2.0
"""In log λ."""
SETTLED = 0.01
"""The length, in squared standard errors, of a step that is the last."""


def rough_start(problem: Problem, iterate: Iterate, start: Start) -> tuple[Iterate, Start]:
    """Better coefficients and smoothing parameters than these, if factors are costly enough to be spared."""
    assert start.log_sp is not None
    likelihood, coef, log_sp = iterate.likelihood, iterate.coef, start.log_sp
    wanted, penalty = problem.wanted(start.scale), problem.penalties.at(log_sp)
    held = np.zeros(len(coef), bool) if problem.held is None else problem.held
    if (
        problem.shapes
        or problem.penalties.fields
        or not SparseFactor.lazy(iterate.expansion.observed, penalty, problem.held).costly
    ):
        return iterate, start
    # Other parameters, such as correlations, stay where they are.
    movable = penalty.parts.any(axis=1) & (penalty.parts >= 0).all(axis=1)
    left = max(likelihood.rows - np.count_nonzero(problem.unpenalised), 1.0)
    for _ in range(MOST_STEPS):
        gram, score = iterate.expansion.observed, iterate.expansion.score
        try:
            inverse, precondition = _rough_inverse(gram, penalty, held)
        except np.linalg.LinAlgError:
            break
        pull = (score - penalty.dot(iterate.coef)) * ~held
        change = _solve(gram, penalty, precondition, pull, coef - iterate.coef)
        coef, objective = iterate.coef + change, iterate.objective(penalty)
        if likelihood.quadratic:
            objective -= change.dot(2 * pull - gram.dot(change) - penalty.dot(change))
        elif moved := advance(problem, iterate, likelihood, change, penalty, objective, wanted):
            iterate, coef, objective = moved, moved.coef, moved.objective(penalty)
        else:
            break
        scale = 1.0 if likelihood.known_scale else objective / left
        edf = penalty.log_determinant().gradient - penalty.traces(inverse)
        step = np.nan_to_num(np.log(scale * edf / penalty.slopes(coef).dot(coef))) * movable
        # The step falls short by the share of the term's columns that the data leaves to the penalty.
        step /= np.clip(edf / np.maximum(np.count_nonzero(penalty.parts, axis=1), 1), 0.5, 1.0)
        log_sp = log_sp + step.clip(-LONGEST_STEP, LONGEST_STEP) * (edf > 1)
        penalty = problem.penalties.at(log_sp)
        if not (edf * (edf > 1)).dot(step**2) / 2 > SETTLED:
            break
    return iterate, start._replace(log_sp=log_sp)


def _rough_inverse(gram: Gram, penalty: Penalty, held: Mask) -> tuple[Grouped, Grouped]:
    """(X'WX + S)⁻¹ to the second order in what lies off its blocks on the diagonal, and to no order."""
    first, head = gram.first, DenseFactor(gram.dense.copy(), penalty, held[: gram.first]).inverse().matrix
    diagonal = (gram.diagonal() + penalty.diagonal)[first:]
    if not (diagonal > 0).all():
        raise np.linalg.LinAlgError
    own = gram.groups
    squares = sparse.csr_array((own.data**2, own.indices, own.indptr), own.shape)
    pivots = np.maximum(diagonal - squares @ (1 / diagonal) + own.diagonal() ** 2 / diagonal, diagonal / 2)
    units, kept = np.eye(len(held), first), ~held[first:]
    rough, plain = (Grouped((kept / each)[:, None, None], units, head) for each in (pivots, diagonal))
    return rough, plain


def _solve(gram: Gram, penalty: Penalty, precondition: Grouped, pull: Array, guess: Array) -> Array:
    shape = len(pull), len(pull)
    hessian = LinearOperator(shape, lambda vector: gram.dot(vector) + penalty.dot(vector), dtype=float)
    rough = LinearOperator(shape, precondition.dot, dtype=float)
    return guess + cg(hessian, pull - hessian @ guess, rtol=1e-3, maxiter=MOST_PRODUCTS, M=rough)[0]
