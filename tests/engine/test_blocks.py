import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from batten.engine.blocks import cross, dense_block, indicator_block, kronecker
from batten.engine.matrix import Matrix
from batten.engine.splines import BSplines
from batten.engine.symmetric import Dense

ROWS = 50


def splines(degree, beyond="linear"):
    inner = [0, 0.1, 0.15, 0.15, 0.6, 1]
    return BSplines(np.r_[np.zeros(degree), inner, np.ones(degree)], degree, beyond)


def blocks():
    rng = np.random.default_rng(0)
    cubic, quadratic = splines(3).rows(rng.random(ROWS)), splines(2).rows(rng.random(ROWS))
    factor = indicator_block(rng.integers(-1, 5, ROWS), 5)
    one, six = (dense_block(rng.normal(size=(ROWS, k))) for k in (1, 6))
    products = [
        kronecker(*pair) for pair in [(cubic, cubic), (factor, six), (cubic, factor), (six, quadratic)]
    ]
    return [cubic, splines(3).rows(rng.random(ROWS)), quadratic, factor, one, six, *products]


@pytest.mark.parametrize("degree", range(6))
@pytest.mark.parametrize("derivative", range(3))
def test_splines_match_scipy(degree, derivative):
    ours = splines(degree, "polynomial")
    x = np.r_[np.linspace(-0.5, 1.5, 41), 0.15, 0.0, 1.0]
    # Older SciPy crashes when asked for a derivative beyond the degree.
    want = BSpline(ours.knots, np.eye(ours.size), degree)(x, derivative) if derivative <= degree else 0.0
    assert_allclose(ours.matrix(x, derivative), want, atol=1e-8)


@pytest.mark.parametrize("beyond", ["linear", "polynomial", "periodic"])
@pytest.mark.parametrize("inner", [[0.1, 0.15, 0.15, 0.6], [1e-5, 2e-5, 0.5]])
@pytest.mark.parametrize("degree", [2, 3])
def test_a_curve_is_its_rows_times_its_coefficients(degree, inner, beyond):
    ours = BSplines(np.r_[np.zeros(degree + 1), inner, np.ones(degree + 1)], degree, beyond)
    x, coef = np.r_[np.linspace(-0.5, 1.5, 41), ours.knots, 1.5e-5], np.cos(np.arange(ours.size))
    out = np.ones(len(x))
    ours.add_curve(x, coef, out)
    assert_allclose(out, 1 + ours.matrix(x) @ coef, rtol=1e-9)


def test_splines_go_on_as_straight_lines():
    ours, ends = splines(3), np.array([0.0, 1.0])
    want = ours.matrix(ends) + np.array([[-2], [3]]) * ours.matrix(ends, 1)
    assert_allclose(ours.matrix(np.array([-2.0, 4.0])), want, atol=1e-12)


def test_products_match_dense_algebra():
    rng = np.random.default_rng(1)
    weights = rng.normal(size=ROWS)
    for a, b in itertools.product(blocks(), repeat=2):
        left, right = a.times(None), b.times(None)
        matrix = rng.normal(size=(a.size, b.size))
        assert_allclose(cross(a, b, weights), (left.T * weights) @ right, atol=1e-11)
        assert_allclose(a.quadratic(b, matrix), np.diag(left @ matrix @ right.T), atol=1e-11)
        assert_allclose(a.times(matrix), left @ matrix, atol=1e-11)
        assert_allclose(a.matvec(matrix[:, 0]), left @ matrix[:, 0], atol=1e-11)
        assert_allclose(a.transpose_matvec(weights), weights @ left, atol=1e-11)


def test_a_matrix_of_many_pieces_meets_every_pair_once():
    rng = np.random.default_rng(2)
    matrix = Matrix.of(ROWS, [(each, rng.normal(size=(each.size, 2))) for each in blocks()])
    x, weights, root = matrix.dense(), rng.normal(size=ROWS), rng.normal(size=(matrix.size, 3))
    assert_allclose(matrix.gram(weights).dense, (x.T * weights) @ x, atol=1e-10)
    assert_allclose(matrix.quadratic(Dense(root @ root.T)), ((x @ root) ** 2).sum(axis=1))
