"""The likelihood of several linear predictors, against dense algebra and finite differences."""

import numpy as np
import pytest

from batten.data import in_memory
from batten.engine.accuracy import Accuracy
from batten.engine.blocks import dense_block, indicator_block
from batten.engine.factor import factorise
from batten.engine.likelihoods.base import Middle, Wanted
from batten.engine.likelihoods.joint import JointBatch, JointLikelihood
from batten.engine.matrix import Matrix
from batten.engine.penalty import Penalties, Penalty
from batten.engine.predictors import Predictors, places
from batten.engine.problem import Problem
from batten.engine.solve import solve
from batten.families import resolve_family

ROWS = 90


def matrix_of(rng, groups=0):
    parts = [
        (dense_block(np.c_[np.ones(ROWS), rng.normal(size=ROWS)]), None),
        (indicator_block(rng.integers(4, size=ROWS), 4), rng.normal(size=(4, 2))),
    ]
    return Matrix.of(
        ROWS, parts, indicator_block(rng.integers(groups, size=ROWS), groups) if groups else None
    )


def likelihood_of(name, groups):
    rng = np.random.default_rng(1)
    family, y = resolve_family(name), rng.normal(size=ROWS)
    if family.categorical:
        family, y = family.with_classes("abcd", [1] * 4, "y"), rng.integers(4, size=ROWS).astype(float)
    ones, shared = Matrix.of(ROWS, [(dense_block(np.ones((ROWS, 1))), None)]), matrix_of(rng, groups[0])
    matrices = {
        "gaulss": [shared, matrix_of(rng, groups[1])],
        "multinomial": [shared] * 3,
        "ordinal": [shared, ones, ones],
    }[name]
    weights, frequencies, offset = rng.uniform(0.5, 2, (3, ROWS))
    batch = JointBatch(Predictors.of(matrices), y, weights, frequencies, [offset])
    coef = 0.1 * rng.normal(size=batch.predictors.size)
    if name == "ordinal":
        coef[4:6] = 1, 2
    return JointLikelihood(in_memory([batch]), family, frequencies.sum()), coef


def slopes(function, coef):
    return np.array([(function(coef + h) - function(coef - h)) / 2e-5 for h in 1e-5 * np.eye(len(coef))])


@pytest.mark.parametrize("groups", [(0, 0), (5, 0), (0, 5), (3, 5)])
@pytest.mark.parametrize("name", ["gaulss", "multinomial", "ordinal"])
def test_the_score_hessian_and_weight_gradient_are_derivatives(name, groups):
    likelihood, coef = likelihood_of(name, groups)
    every = np.eye(len(coef))
    found = likelihood.expand(coef, Wanted())
    inverse = factorise(found.observed, Penalty.ridge(np.full(len(coef), 500.0))).inverse()

    def trace(coef):
        return np.trace(inverse.dot(likelihood.expand(coef, Wanted()).observed.dot(every)))

    assert found.deviance == pytest.approx(likelihood.deviance(coef), rel=1e-13)
    np.testing.assert_allclose(found.score, -0.5 * slopes(likelihood.deviance, coef), atol=1e-6)
    hessian = -slopes(lambda coef: likelihood.expand(coef, Wanted()).score, coef)
    np.testing.assert_allclose(found.observed.dot(every), hessian, rtol=1e-6, atol=1e-6)
    together = likelihood.expand(coef, Wanted(middle=Middle(inverse))).weight_gradient
    np.testing.assert_allclose(together.coef, slopes(trace, coef), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(likelihood.weight_gradient(coef, Middle(inverse)).coef, together.coef)


def test_places_are_the_columns_of_each_predictor():
    rng = np.random.default_rng(2)
    matrices = [matrix_of(rng, 3), matrix_of(rng, 5), matrix_of(rng)]
    coef, found = rng.normal(size=20), places([7, 9, 4], [3, 5, 0])
    expected = [matrix.dense() @ coef[columns] for matrix, columns in zip(matrices, found, strict=True)]
    np.testing.assert_allclose(Predictors.of(matrices).matvec(coef), expected)


@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
def test_a_constant_spread_gives_least_squares_in_any_unit(unit):
    rng = np.random.default_rng(3)
    x = np.c_[np.ones(ROWS), rng.normal(size=(ROWS, 2))]
    y = unit * (x @ [1000.0, 50, -20] + rng.normal(size=ROWS))
    matrices = [Matrix.of(ROWS, [(dense_block(each), None)]) for each in (np.c_[x, x[:, 1]], x[:, :1])]
    batches = in_memory([JointBatch(Predictors.of(matrices), y)])
    likelihood = JointLikelihood(batches, resolve_family("gaulss"), ROWS)
    found = solve(Problem(likelihood, Penalties.none(5), None, np.arange(5), Accuracy.of(ROWS)))
    coef, squares = np.linalg.lstsq(x, y)[:2]
    assert found.converged
    assert found.aliased.tolist() == [False, False, False, True, False]
    np.testing.assert_allclose(found.coef[:3], coef, rtol=1e-9)
    assert np.exp(2 * found.coef[4]) == pytest.approx(squares[0] / ROWS, rel=1e-8)
