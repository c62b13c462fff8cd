"""What must hold of every basis."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog, nnls
from scipy.spatial.distance import cdist

import batten as bt
from batten.formula import parse_formula
from batten.smooths import parse_smooth
from batten.smooths.bases import BASES, tp
from batten.smooths.bases.distances import radial

CURVES = [f's(x, bs = "{name}")' for name, kind in BASES.items() if kind.numeric and kind.splines] + [
    "s(x, m = 3)",
    's(x, bs = "bs", m = c(4, 2))',
    "s(x, by = g)",
    "s(x, by = w)",
    's(x, h, bs = "fs", k = 5)',
    's(x, g, bs = "sz", k = 5)',
    's(h, x, bs = "re")',
    'te(x, g, bs = c("cr", "re"))',
]
SURFACES = [
    's(x, z, bs = "gp")',
    's(x, z, bs = "ds", m = c(1, 0.5))',
    "te(x, z)",
    'te(x, z, bs = "tp")',
    "ti(x, z)",
    "t2(x, z)",
    "s(x, z, w, k = 20)",
]


def penalties(smooth):
    rows = [(part.columns, each) for part in smooth.parts for each in part.penalties]
    diagonals = np.zeros((len(rows), smooth.size))
    for diagonal, (columns, each) in zip(diagonals, rows, strict=True):
        diagonal[columns] = each.diagonal
    return diagonals


def hat(built, frame):
    """The smoother matrix at λ = 1, which does not depend on the signs or order of the columns."""
    columns = built.matrix(frame)
    return columns @ np.linalg.solve(columns.T @ columns + np.diag(penalties(built.smooth).sum(0)), columns.T)


@pytest.mark.parametrize(
    ("term", "functions"),
    [
        *((f's(x, bs = "{name}")', ["x"]) for name in ("tp", "cr", "ps", "bs", "ad")),
        *((f's(x, bs = "{name}")', []) for name in ("ts", "cs", "cc", "cp")),
        ("s(x, m = 3)", ["x", "x * x"]),
        ("s(x, m = c(2, 0))", []),
        ('s(x, bs = "ps", m = c(2, 3))', ["x", "x * x"]),
        ("s(x, z)", ["x", "z"]),
        ("te(x, z)", ["x", "z", "x * z"]),
        ("t2(x, z)", ["x", "z", "x * z"]),
    ],
)
def test_the_unpenalised_columns_are_the_centred_null_space(build, frame, term, functions):
    built = build(term, frame)
    columns = built.matrix(frame)
    assert_allclose(columns.mean(axis=0), 0, atol=1e-10)
    null = columns[:, ~penalties(built.smooth).any(axis=0)]
    assert null.shape[1] == len(functions)
    for function in functions:
        values = frame.eval(function) - frame.eval(function).mean()
        assert_allclose(null @ np.linalg.lstsq(null, values)[0], values, atol=1e-8)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("term", CURVES)
def test_derivatives_match_finite_differences(build, frame, term, order):
    built, grid = build(term, frame), frame.assign(x=np.linspace(-0.31, 1.33, len(frame)))
    ahead, behind = (built.matrix(grid.assign(x=grid.x + step), order - 1) for step in (1e-6, -1e-6))
    exact = built.matrix(grid, order)
    assert_allclose((ahead - behind) / 2e-6, exact, atol=1e-5 * max(np.abs(exact).max(), 1))


@pytest.mark.parametrize("term", CURVES + SURFACES)
def test_units_origin_row_order_and_chunks_change_nothing(build, frame, term):
    expected = hat(build(term, frame), frame)
    origin = 0 if 'x, bs = "re"' in term else 1.7e9  # A random slope turns about zero.
    moved = frame.assign(x=origin + 86400 * frame.x, z=86400 * frame.z, w=86400 * frame.w)
    assert_allclose(hat(build(term, moved[::-1], chunks=7), moved), expected, atol=1e-6)


@pytest.mark.parametrize("term", CURVES + SURFACES + ["s(x, z)", 's(g, h, bs = "re")'])
def test_a_smooth_pickles_and_takes_no_rows(build, frame, term):
    built = build(term, frame)
    assert_allclose(pickle.loads(pickle.dumps(built)).matrix(frame), built.matrix(frame))
    none = {label: column[:0] for label, column in built.evaluate(frame).items()}
    assert built.smooth.rows(none).times(built.smooth.transform).shape == (0, built.smooth.size)


@pytest.mark.parametrize("name", ["tp", "cr", "cc", "bs"])
def test_the_penalty_in_natural_units_is_the_integrated_squared_curvature(build, frame, name):
    frame["x"] *= 40
    built = build(f's(x, bs = "{name}")', frame)
    edges = np.linspace(frame.x.min() - 0.04, frame.x.max() + 0.04, 20_001)
    if name == "cc":
        edges = np.linspace(frame.x.min(), frame.x.max(), 20_001)
    bends = built.matrix(pd.DataFrame({"x": (edges[1:] + edges[:-1]) / 2}), 2)
    (penalty,) = built.smooth.parts[0].penalties
    integral = bends.T @ bends * (edges[1] - edges[0])
    assert_allclose(integral / penalty.scale, np.diag(penalty.diagonal), atol=2e-3)


@pytest.mark.parametrize("name", ["cc", "cp"])
def test_a_period_wraps_data_that_spans_many(build, name):
    days = pd.DataFrame({"y": 0.0, "x": np.arange(100) * 0.7})
    built = build(f's(x, bs = "{name}", k = 8, period = 7)', days)
    columns = built.matrix(days)
    assert_allclose(columns[:10], columns[90:], atol=1e-9)
    assert np.linalg.matrix_rank(columns) == built.smooth.size


@pytest.mark.parametrize(("dimension", "order"), [(1, 1), (1, 3), (2, 2), (2, 3), (3, 2), (3, 3), (4, 5)])
def test_the_radial_functions_have_full_precision(dimension, order):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(dimension, 200)) * np.exp(rng.normal(0, 8, 200))
    r = cdist(points.T, points.T)
    expected = r ** (2 * order - dimension) * (1 if dimension % 2 else np.log(r * r + (r == 0)))
    assert_allclose(radial(points, points, order), expected, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("term", ["s(x, z)", "te(x, z, w, d = c(2, 1))"])
def test_repeated_points_give_the_rows_that_they_would_alone(build, frame, term):
    rows = np.random.default_rng(0).integers(len(frame), size=3000)
    built = build(term, frame.iloc[rows])
    columns = built.matrix(frame.iloc[rows])
    assert_allclose(columns, built.matrix(frame)[rows], atol=1e-9)
    assert_allclose(columns.mean(axis=0), 0, atol=1e-9)


def test_a_surface_of_weighted_knots_is_centred(build, frame):
    many = pd.concat([frame] * 15).assign(x=np.random.default_rng(0).random(2250))
    assert_allclose(build("s(x, z)", many, chunks=2).matrix(many).mean(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("dimension", [1, 2])
def test_lanczos_finds_the_leading_eigenvalues_with_their_multiplicity(dimension):
    axis = np.arange(300.0 if dimension == 1 else 22.0)
    points = np.reshape(np.meshgrid(*[axis] * dimension), (dimension, -1))
    matrix = radial(points, points, 2)
    values, vectors = tp._eigenpairs(points, np.ones(points.shape[1]), 2, 31)
    assert_allclose(np.sort(np.abs(values)), np.sort(np.abs(np.linalg.eigvalsh(matrix)))[-31:], rtol=1e-8)
    assert_allclose(matrix @ vectors / values, vectors, atol=1e-6)


@pytest.mark.parametrize(
    ("term", "limit", "rows", "allowed"),
    [("s(x, k = 20)", "LINE_KNOTS", 1500, 0.05), ("s(x, z)", "EXACT_POINTS", 2100, 0.3)],
)
def test_weighted_knots_move_a_fit_by_a_fraction_of_its_error(build, monkeypatch, term, limit, rows, allowed):
    rng = np.random.default_rng(1)
    d = pd.DataFrame({"x": rng.lognormal(size=rows), "z": 3 * rng.normal(size=rows)})
    d["y"] = np.sin(2 * np.log(d.x)) + np.cos(d.z / 2) + rng.normal(0, 0.3, rows)
    thinned = bt.gam(f"y ~ {term}", d)
    monkeypatch.setattr(tp, limit, rows)
    exact = bt.gam(f"y ~ {term}", d)
    built = build(term, d)
    columns = built.matrix(d)
    precision = columns.T @ columns + np.diag(exact.sp.to_numpy() @ penalties(built.smooth))
    se = np.sqrt(exact.scale * (1 / rows + (columns @ np.linalg.inv(precision) * columns).sum(axis=1)))
    assert 0 < (np.abs(thinned.fitted - exact.fitted) / se).max() < allowed


@pytest.mark.parametrize("outlier", [1e2, 1e3, 1e4, 99999, -1e6])
def test_a_far_outlier_leaves_the_curve_alone(frame, outlier):
    truth = np.sin(6 * frame.x)
    frame["y"] = truth + 0.1 * frame.y
    frame.loc[0, "x"] = outlier
    assert np.std(bt.gam("y ~ s(x)", frame).fitted - truth) < 0.05


@pytest.mark.parametrize("outlier", [1e3, 1e5])
@pytest.mark.parametrize("order", [3, 4])
def test_a_cubic_spline_stands_in_for_a_higher_order_that_an_outlier_destroys(frame, order, outlier):
    frame.loc[0, "x"] = outlier
    with pytest.warns(bt.BattenWarning, match="stands in"):
        model = bt.gam(f"y ~ s(x, m = {order}, k = 10)", frame)
    assert_allclose(model.fitted, bt.gam('y ~ s(x, bs = "cr")', frame).fitted)


def test_a_random_effect_has_only_the_combinations_that_occur(build):
    count = 50_000
    d = pd.DataFrame({"y": 0.0, "a": np.arange(count) // 2, "b": np.arange(count)}).astype(
        {"a": str, "b": str}
    )
    built = build('s(a, b, bs = "re")', d, chunks=3)
    assert (built.smooth.groups.count, built.smooth.groups.width, built.smooth.transform) == (count, 1, None)
    new = pd.DataFrame({"a": ["0", "0", "new"], "b": ["1", "2", "1"]})
    assert built.matrix(new).sum(axis=1).tolist() == [1, 0, 0]


def test_deviations_sum_to_zero_over_each_factor(build, frame):
    built = build('s(g, h, x, bs = "sz", k = 4)', frame)
    cells = pd.MultiIndex.from_product([list("abc"), list("ABCDE")], names=["g", "h"]).to_frame(index=False)
    columns = built.matrix(cells.assign(x=0.3)).reshape(3, 5, 2 * 4 * 4)
    assert_allclose(columns.sum(axis=0), 0, atol=1e-12)
    assert_allclose(columns.sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize(
    "basis", ["", ', bs = "cr"', ', bs = "bs"', ', bs = "ps", m = c(3, 2)', ', bs = "tp"']
)
@pytest.mark.parametrize(
    ("shape", "signs"),
    [
        ('"increasing"', {1: 1}),
        ('"concave"', {2: -1}),
        ('c("decreasing", "convex")', {1: -1, 2: 1}),
        ('c("increasing", "convex")', {1: 1, 2: 1}),
    ],
)
def test_constraints_give_the_shape_everywhere(build, frame, basis, shape, signs):
    built = build(f"s(x, shape = {shape}{basis})", frame.assign(x=frame.x.round(2)))
    constraints = built.smooth.constraints
    assert_allclose(np.linalg.norm(constraints, axis=1), 1)
    grid = pd.DataFrame({"x": np.linspace(-0.5, 1.5, 2001)})
    for target in np.random.default_rng(0).normal(size=(10, built.smooth.size)):
        nearest = target + constraints.T @ nnls(constraints.T, -target)[0]
        for order, sign in signs.items():
            assert (sign * built.matrix(grid, order) @ nearest).min() > -1e-7
    # No row follows from the others. (A thin plate spline has many more rows than columns.)
    for index in range(len(constraints) if "tp" not in basis else 0):
        others = np.delete(constraints, index, axis=0)
        assert linprog(constraints[index], -others, np.zeros(len(others)), bounds=(-1, 1)).fun < -1e-6


@pytest.mark.parametrize("by", ["", ", by = w"])
def test_each_deviation_has_its_own_penalty_and_they_add_up_to_the_shared_one(build, frame, by):
    own, shared = (build(f's(g, h, x, bs = "sz", k = 4{by}{sp})', frame).smooth for sp in ("", ", sp = 1"))
    matrices = [(each.root.T @ each.root).toarray() for each in own.parts[0].penalties]
    assert len(matrices) == 3 * 5
    assert_allclose([each.diagonal() for each in matrices], penalties(own), atol=1e-12)
    assert_allclose(sum(matrices), np.diag(penalties(shared)[0]), atol=1e-12)


def test_each_level_has_its_own_constraints(build, frame):
    one = build('s(x, shape = "increasing")', frame).smooth.constraints
    assert_allclose(
        build('s(x, by = g, shape = "increasing")', frame).smooth.constraints, np.kron(np.eye(3), one)
    )


@pytest.mark.parametrize(("variables", "steps"), [("s(x", 5), ("te(x, z", 3), ("te(a, b, c, d", 0)])
def test_an_automatic_k_grows_to_a_limit(variables, steps):
    spec = parse_smooth(parse_formula(f'y ~ {variables}, k = "auto")', list("yxzabcd")).terms[0].smooth)
    for _ in range(steps):
        spec = spec.grown()
    assert spec.auto
    assert spec.grown() is None
