"""Every kind of factor and penalty gives what plain dense algebra gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from batten.engine.factor import factorise
from batten.engine.gram import Gram
from batten.engine.penalty import Penalties, Root

HEAD, GROUPS = 6, 6


def case(width, general):
    """X'X whole and by groups, with three penalties, and each of those as a matrix."""
    rng = np.random.default_rng(0)
    groups = np.kron(np.eye(GROUPS), np.ones((10, width))) * rng.random((60, GROUPS * width))
    x = np.hstack([rng.normal(size=(60, HEAD)), groups])
    whole, diagonals, root = x.T @ x, rng.random((3, x.shape[1])), None
    diagonals[:, : 5 if general else 2] = 0.0
    matrices = np.array([np.diag(each) for each in diagonals])
    if general:
        root = Root(np.arange(2, 5), rng.normal(size=(4, 3)), np.eye(3)[:, [0, 0, 1, 2]])
        matrices[:, 2:5, 2:5] = [(root.matrix.T * each) @ root.matrix for each in root.weights]
    blocks = np.einsum("gigj->gij", whole[HEAD:, HEAD:].reshape(GROUPS, width, GROUPS, width))
    grams = Gram(whole), Gram(whole[:HEAD, :HEAD], whole[HEAD:, :HEAD], blocks)
    return grams, Penalties(("a", "b", "c"), diagonals, np.array([np.nan, 2.0, np.nan]), root), matrices


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("drop", [[], [1], [1, HEAD + 1]])
def test_against_dense_algebra(grouped, general, width, drop):
    grams, penalties, matrices = case(width, general)
    penalty, parts = penalties.at(np.log([0.5, 3.0])), matrices[[0, 2]] * [[[0.5]], [[3.0]]]
    total, size = parts.sum(0) + 2 * matrices[1], len(matrices[0])
    dropped, vector = np.isin(np.arange(size), drop), np.sin(np.arange(size))
    kept, want = np.ix_(~dropped, ~dropped), np.zeros((size, size))
    want[kept] = np.linalg.inv((grams[0].dense + total)[kept])
    factor = factorise(grams[grouped], penalty, dropped if drop else None)
    inverse, every = factor.inverse(), np.arange(size)
    for got, expected in [
        (factor.logdet, -np.linalg.slogdet(want[kept])[1]),
        (factor.solve(vector), want @ vector),
        (inverse.block(every), want),
        (inverse.product_diagonal(grams[grouped]), np.diag(want @ grams[0].dense)),
        (penalty.dot(np.eye(size)), total),
        (penalty.slopes(vector), parts @ vector),
        (penalty.along(np.array([2.0, -1.0])).dot(vector), (2 * parts[0] - parts[1]) @ vector),
        (penalty.congruences(want[:, :3]), want[:3] @ parts @ want[:, :3]),
        (penalty.product_diagonal(inverse), np.diag(want @ total)),
        (penalty.traces(inverse), np.einsum("ab,jba", want, parts)),
        (penalty.sandwich(inverse).block(every), want @ total @ want),
        (
            penalty.pair_traces(inverse, penalty.sandwich(inverse)),
            np.einsum("jab,kba->jk", want @ parts, want @ total @ want @ parts),
        ),
    ]:
        assert_allclose(got, expected, atol=1e-10)


@pytest.mark.parametrize("general", [False, True])
def test_the_penalty_s_determinant(general):
    _, penalties, matrices = case(1, general)
    parts = (matrices[[0, 2]] * [[[0.5]], [[3.0]]])[:, 2:, 2:]
    total = parts.sum(0) + 2 * matrices[1, 2:, 2:]
    found, shares = penalties.at(np.log([0.5, 3.0])).log_determinant(), np.linalg.solve(total, parts)
    assert_allclose(found.value, np.linalg.slogdet(total)[1])
    assert_allclose(found.gradient, np.einsum("jaa", shares))
    assert_allclose(found.pairs, np.einsum("jab,kba->jk", shares, shares))
    assert penalties.unpenalised.tolist() == [True] * 2 + [False] * len(total)


def test_very_unequal_smoothing_parameters_cost_the_determinant_no_digits():
    # For these contrasts, |S| = ab + ac + bc.
    root = Root(np.arange(2), np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0]]), np.eye(3))
    a, b, c = 1e-6, 1e-3, 1e14
    penalty = Penalties(("a", "b", "c"), np.zeros((3, 2)), np.full(3, np.nan), root).at(np.log([a, b, c]))
    assert penalty.log_determinant().value == pytest.approx(np.log(a * b + a * c + b * c), abs=1e-10)
