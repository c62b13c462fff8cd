"""The sparse factor gives what dense algebra gives, and so do the models that use it."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import batten as bt
from batten.design import layout
from batten.engine.sparse import factor, ordering
from batten.engine.sparse.cholesky import Cholesky
from batten.inference import uncertainty
from batten.inference.summaries import variance_tests
from batten.smooths.bases import mrf


def precision(*codes):
    z = sparse.hstack(
        [sparse.csr_array((np.ones(len(each)), (np.arange(len(each)), each))) for each in codes]
    )
    return (z.T @ z + sparse.eye_array(z.shape[1])).tocsr()


def grid(side):
    path = sparse.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sparse.kronsum(path, path, "csr")


RNG = np.random.default_rng(0)
LEAVES = np.arange(600) % 300
MATRICES = {
    "diagonal": precision(LEAVES),
    "nested": precision(LEAVES, LEAVES // 3, LEAVES // 30),
    "crossed": precision(LEAVES, RNG.integers(60, size=600)),
    "thinly crossed": precision(LEAVES, RNG.integers(280, size=600), RNG.integers(200, size=600)),
    "grid": grid(20),
    "lopsided": grid(12) + 1e-30 * sparse.random_array((144, 144), density=0.02, rng=0, format="csr"),
    "one": grid(1),
}


@pytest.mark.parametrize("name", MATRICES)
def test_cholesky(name):
    matrix = MATRICES[name]
    found, want, size = Cholesky(matrix), np.linalg.inv(matrix.toarray()), matrix.shape[0]
    assert_allclose(found.logdet, -np.linalg.slogdet(want)[1])
    assert_allclose(found.entries(*np.indices(want.shape).reshape(2, -1)), want.ravel(), atol=1e-12)
    assert_allclose(found.solve(np.eye(size)), want, atol=1e-12)
    root = found.correlated(np.eye(size))
    assert_allclose(root @ root.T, want, atol=1e-12)
    with pytest.raises(np.linalg.LinAlgError):
        Cholesky(-matrix)


def test_the_fill_follows_the_structure():
    leaves = np.arange(30_000)
    nested = ordering.pattern_of(precision(leaves, leaves // 5, leaves // 3000))
    assert (nested.tail, len(nested.rows)) == (0, 2 * 30_000 + 6000)
    assert ordering.pattern_of(precision(leaves % 1500, RNG.integers(400, size=30_000))).tail == 400
    mesh = ordering.pattern_of(grid(100))
    assert len(mesh.rows) + mesh.tail**2 / 2 < 50 * 100**2  # A band would have 100 in each column.


def test_too_much_fill_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(ordering, "MOST_TAIL", 100)
    with pytest.raises(bt.BattenError, match=r"200 of their 700 coefficients.*GB"):
        ordering.pattern_of(precision(np.arange(9000) % 500, RNG.integers(200, size=9000)))


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 1500
    a, b, (x, z) = rng.integers(130, size=n), rng.integers(70, size=n), rng.normal(size=(2, n))
    effects = rng.normal(size=(4, 130)) * 0.4
    eta = np.sin(x) + effects[0, a] + effects[1, b] + effects[2, a] * z + effects[3, a // 2]
    groups = {"a": a, "b": b, "c": a // 2, "idle": rng.integers(65, size=n), "f": a % 3}
    responses = {"y": eta + rng.normal(size=n), "count": rng.poisson(np.exp(eta / 2))}
    return pd.DataFrame({"x": x, "z": z, **responses} | {k: v.astype(str) for k, v in groups.items()})


def re(*terms):
    return " + ".join(f's({each}, bs = "re")' for each in terms)


@pytest.mark.parametrize(
    ("formula", "options", "tail"),
    [
        (f"y ~ s(x) + f + z + I(2 * z) + {re('a', 'b')}", {}, 400),
        (f"y ~ s(x) + {re('a', 'b', 'a, z', 'idle')}", {}, 0),
        (f"y ~ 0 + {re('a', 'c')}", {"method": "ML"}, 400),
        (f"y ~ s(x) + {re('a', 'b')}", {"method": "GCV"}, 400),
        (f"y ~ x + {re('a', 'b')}", {"sp": {"s(b)": 0}}, 400),
        (f"count ~ s(x) + {re('a', 'b', 'c')}", {"family": "poisson"}, 0),
        (f"count ~ x + {re('a', 'b')}", {"family": "negative_binomial", "method": "ML"}, 0),
    ],
)
def test_models_agree_with_dense_ones(data, formula, options, tail, monkeypatch, tmp_path):
    monkeypatch.setattr(uncertainty, "MOST_TRIANGULAR_WORK", 0)
    monkeypatch.setattr(variance_tests, "MOST_EIGENVALUES", 20)
    monkeypatch.setattr(factor, "COSTLY_TAIL", tail)
    monkeypatch.setattr(layout, "LEAST_SPARSE_WORK", 1)
    model = bt.gam(formula, data, **options)
    monkeypatch.setattr(layout, "FEWEST_RANDOM_COLUMNS", 10**6)
    whole = bt.gam(formula, data, **options)
    assert model._fit.design.sparse > 1
    assert not whole._fit.design.sparse
    model.save(tmp_path / "model")
    new = data.head(200).assign(b=data["b"].to_numpy()[:-201:-1])
    for each in (model, bt.load(tmp_path / "model")):
        assert_allclose(each.coef, whole.coef, atol=1e-4)
        assert_allclose(each.aic, whole.aic, atol=2e-3)
        got, want = each.summary().smooths, whole.summary().smooths
        used = want["edf"] > 0.01
        assert_allclose(got[used].iloc[:, :3], want[used].iloc[:, :3], rtol=1e-3)
        assert_allclose(*(np.log(t["p_value"][used] + 1e-12) for t in (got, want)), rtol=0.01, atol=1e-3)
        for unconditional in (False, True)[: 1 + (options.get("method") != "GCV")]:
            errors = (m.predict_interval(new, unconditional=unconditional)["se"] for m in (each, whole))
            assert_allclose(*errors, rtol=2e-4)


def test_draws_have_the_covariance(data, monkeypatch):
    monkeypatch.setattr(layout, "LEAST_SPARSE_WORK", 1)
    fit = bt.gam(f"y ~ s(x) + z + I(2 * z) + {re('a', 'b')}", data)._fit
    matrix, size, places = uncertainty.covariance(fit, True), fit.design.size, count()
    units = np.eye(3 * size)
    root = matrix.draw(lambda rows: units[[next(places) for _ in range(rows)]])
    assert_allclose(root @ root.T, matrix.block(np.arange(size)), atol=1e-9)
    assert_allclose(matrix.diagonal(), (root**2).sum(1), rtol=1e-6, atol=1e-12)


def regions(kind):
    """A 9 × 9 grid with a region that has no data, and perhaps an island and a second part."""
    links = -sparse.triu(grid(9), 1).toarray()
    if kind == "parts":
        links[:45, 45:] = links[0] = 0.0
    links += links.T
    return np.diag(links.sum(axis=1) + 0.1 * (kind == "proper")) - links


@pytest.mark.parametrize(
    ("kind", "formula", "options"),
    [
        ("grid", "y ~ s(x)", {}),
        ("grid", "y ~ x", {"method": "ML"}),
        ("grid", "y ~ x", {"method": "GCV"}),
        ("grid", "y ~ x", {"method": "LOOCV"}),
        ("grid", "y ~ x", {"select": True}),
        ("grid", "y ~ x + (1 + z | b)", {}),
        ("grid", "list(y, sigma)", {}),
        ("grid", "z ~ x", {}),
        ("grid", f"count ~ s(x) + {re('b')}", {"family": "poisson"}),
        ("parts", "y ~ x", {}),
        ("proper", "y ~ 0 + x", {}),
    ],
)
def test_a_sparse_field_agrees_with_a_dense_one(data, kind, formula, options, monkeypatch, tmp_path):
    labels = [f"r{j}" for j in range(81)]
    codes = np.random.default_rng(3).choice(np.delete(np.arange(81), 40), len(data))
    data = data.assign(r=np.array(labels)[codes], y=data["y"] + np.sin(codes // 9 + codes % 9 / 2))
    options = options | {"env": {"penalty": pd.DataFrame(regions(kind), labels, labels)}}
    term = ' + s(r, bs = "mrf", xt = list(penalty = penalty))'
    formula = ["y ~ x" + term, "sigma ~ x"] if formula.startswith("list") else formula + term
    monkeypatch.setattr(uncertainty, "MOST_TRIANGULAR_WORK", 0)
    whole = bt.gam(formula, data, **options)
    monkeypatch.setattr(mrf, "MOST_DENSE", 10)
    model = bt.gam(formula, data, **options)
    plain = "select" in options or options.get("method") == "LOOCV" or isinstance(formula, list)
    assert bool(model._fit.penalties.fields) != plain
    model.save(tmp_path / "model")
    new = data.head(81).assign(r=labels)
    for each in (model, bt.load(tmp_path / "model")):
        assert_allclose(each.edf, whole.edf, atol=2e-3)
        assert_allclose(each.aic, whole.aic, atol=0.01)
        assert_allclose(*(m.predict_interval(new)[["fit", "se"]] for m in (each, whole)), atol=2e-4)
        assert_allclose(*(m.partial_effect("s(r)")[["fit", "se"]] for m in (each, whole)), atol=1e-3)
        got, want = (m.summary().smooths.loc["s(r)"] for m in (each, whole))
        assert (got["p_value"] < 1e-6) == (want["p_value"] < 1e-6)
    if kind != "parts":
        assert_allclose(model.score, whole.score, atol=1e-3)


def test_widely_crossed_factors_are_held_dense_and_give_the_sparse_answer(monkeypatch):
    rng = np.random.default_rng(5)
    a, b = rng.integers(300, size=3000), rng.integers(200, size=3000)
    d = {"a": a, "b": b, "outer": a * 2 // 3, "y": rng.normal(np.sin(a) + np.cos(b))}
    dense = bt.gam("y ~ (1 | a) + (1 | b)", d)
    assert not dense._fit.design.sparse
    assert bt.gam("y ~ (1 | a) + (1 | outer)", d)._fit.design.sparse
    monkeypatch.setattr(layout, "CROSSED_ALLOWANCE", 1)
    sparse = bt.gam("y ~ (1 | a) + (1 | b)", d)
    assert sparse._fit.design.sparse
    np.testing.assert_allclose(dense.fitted, sparse.fitted, atol=1e-4)
