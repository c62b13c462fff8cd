"""The covariances of a design's correlated random effects, before the fit and after it."""

from dataclasses import replace

import numpy as np

from batten.design.design import Design
from batten.design.random_terms import group_effects, turned
from batten.engine.correlated import CorrelatedPenalties, Covariance
from batten.engine.penalty import Penalties
from batten.engine.problem import Problem, Solution
from batten.errors import BattenError
from batten.learning.request import Request
from batten.smooths import Smooth


def _correlated(design: Design) -> dict[int, Smooth]:
    """By position, the terms that have several effects for each group."""
    return {
        index: term
        for index, term in enumerate(design.terms)
        if isinstance(term, Smooth) and (own := group_effects(term)) and len(own.matrix) > 1
    }


def with_covariances(problem: Problem, design: Design, request: Request) -> Problem:
    """The problem with a covariance for each of those terms, unless its penalties have them already."""
    penalties, likelihood = problem.penalties, problem.likelihood
    if isinstance(penalties, CorrelatedPenalties) or not (terms := _correlated(design)):
        return problem
    if request.method not in ("REML", "ML"):
        label = next(iter(terms.values())).parts[0].label
        raise BattenError(f'{request.method} cannot estimate the correlations of {label}. Use method="REML".')
    unweighted = likelihood.quadratic and request.weights is None
    weights = np.broadcast_to(1.0 if unweighted else likelihood.typical_weight(), design.size)
    covariances = []
    for index, term in terms.items():
        assert term.groups is not None
        columns = design.places[index].reshape(term.groups.count, term.groups.width)
        parameters = np.array([penalties.labels.index(each.label) for each in term.parts[0].penalties])
        weight = float(weights[columns[0, 0]])
        # A response that is all at one end of its range has no typical weight.
        weight = weight if 0 < weight < np.inf else 1.0
        covariances.append(Covariance(columns, parameters, np.eye(term.groups.width), weight))
    fields = penalties.labels, penalties.diagonals, penalties.fixed, penalties.root
    return replace(
        problem,
        penalties=CorrelatedPenalties(*fields, fields=penalties.fields, covariances=tuple(covariances)),
    )


def along_principal_axes(
    design: Design, problem: Problem, solution: Solution
) -> tuple[Design, Penalties, Solution]:
    """The same fit, with each term's columns turned so that its coefficients are uncorrelated.

    So a finished fit has a diagonal penalty on its random effects, however they were written.
    """
    if not isinstance(problem.penalties, CorrelatedPenalties):
        return design, problem.penalties, solution
    axes, penalties, solution = problem.penalties.principal(solution, problem.shapes is not None)
    terms = list(design.terms)
    for (index, term), block in zip(_correlated(design).items(), axes.blocks, strict=True):
        terms[index] = turned(term, block)
    return design.with_terms(terms), penalties, solution
