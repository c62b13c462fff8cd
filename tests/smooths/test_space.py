"""Markov fields, Gaussian processes, splines on the sphere, Duchon splines and soap films."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose
from scipy import sparse

import batten as bt
from batten.smooths.bases import mrf

MGCV = json.loads((Path(__file__).parent / "mgcv_space.json").read_text())
POLYS = {label: np.array(points, float) for label, points in MGCV["polys"].items()}
FIELD = 'y ~ s(r, bs = "mrf", xt = list(nb = nb){})'
SOAP = 'v ~ s(x, y, bs = "so", xt = list(bnd = shore, nmax = 50, n.knots = 20){})'
# A lake with an island, and a wall far thinner than the mesh.
LAKE = shapely.box(0, 0, 2, 1) - shapely.box(0.999, -1, 1.001, 0.7) - shapely.Point(0.4, 0.5).buffer(0.15)


@pytest.mark.parametrize("case", MGCV["fits"], ids=lambda case: case["formula"])
def test_the_fit_is_that_of_mgcv(case, tmp_path):
    data = pd.DataFrame(MGCV[case["data"]])
    model = bt.gam(case["formula"], data, env={"polys": POLYS})
    # With s = 0 a Duchon spline is the thin plate spline, from which mgcv's own departs a little.
    rough = 100 if case["formula"].endswith(('"ds", m = NA)', "c(3, 0))")) else 1
    assert len(model.coef) == case["size"]
    assert_allclose(model.edf, case["edf"], atol=3e-3 * rough)
    assert_allclose(model.fitted[:20], case["fitted"], atol=1e-3 * rough**0.5)
    model.save(tmp_path / "m.batten")
    assert_allclose(bt.load(tmp_path / "m.batten").predict(data), model.fitted, atol=1e-8)


def test_a_duchon_spline_with_no_frequency_weight_is_the_thin_plate_spline():
    duchon, plate = (bt.gam(f'y ~ s(lat, lon, bs = "{bs}", k = 25)', MGCV["globe"]) for bs in ("ds", "tp"))
    assert_allclose(duchon.fitted, plate.fitted, atol=1e-5)


@pytest.mark.parametrize("basis", ["sos", "gp", "ds"])
def test_weighted_knots_give_nearly_the_exact_fit(basis):
    term = f'y ~ s(lat, lon, bs = "{basis}", k = 15{{}})'
    exact, thinned = (bt.gam(term.format(xt), MGCV["globe"]) for xt in ("", ", xt = list(max.knots = 120)"))
    assert 0 < np.std(exact.fitted - thinned.fitted) < 0.06


def test_the_sphere_has_no_seam():
    model = bt.gam('y ~ s(lat, lon, bs = "sos", k = 20)', MGCV["globe"])
    east, west, pole, again = model.predict({"lat": [10, 10, 90, 90], "lon": [180, -180, 0, 77]})
    assert_allclose([east, pole], [west, again], atol=1e-10)
    with pytest.raises(bt.BattenError, match="look swapped"):
        model.predict({"lat": [120.0], "lon": [10.0]})


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ('s(lon, lat, bs = "sos")', "look swapped: put `lat` first"),
        ('s(I(lon / 4), lat, bs = "sos")', "these names look swapped"),
        ('s(lat, bs = "sos")', "two variables"),
        ('s(lat, lon, bs = "sos", m = 5)', "from -2 to 4"),
        ('s(lat, bs = "gp", m = 6)', "covariance is 1"),
        ('s(lat, bs = "gp", shape = "increasing")', "cannot have a `shape`"),
        ('s(lat, lon, bs = "ds", m = c(1, 0.3))', "multiple of 0.5"),
        ('s(lat, I(2 * lat), bs = "gp")', "collinear"),
    ],
)
def test_bad_options_are_refused(term, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(f"y ~ {term}", MGCV["globe"])


def lattice(rows, columns):
    cells = [(i, j) for i in range(rows) for j in range(columns)]
    steps = ((0, 1), (1, 0), (0, -1), (-1, 0))
    return {
        i * columns + j: [
            (i + a) * columns + j + b for a, b in steps if 0 <= i + a < rows and 0 <= j + b < columns
        ]
        for i, j in cells
    }


def laplacian(nb):
    matrix = pd.DataFrame(0.0, index=list(nb), columns=list(nb))
    for region, others in nb.items():
        matrix.loc[region, others], matrix.loc[region, region] = -1.0, len(others)
    return matrix


def on_lattice(count, rows=400):
    rng = np.random.default_rng(0)
    r, x = rng.permutation(np.arange(rows) % count), rng.random(rows)
    y = np.sin(6 * r / count) + x + rng.normal(0, 0.5, rows)
    return pd.DataFrame(
        {"r": r, "x": x, "g": rng.choice(list("ab"), rows), "y": y, "n": rng.poisson(np.exp(y))}
    )


def test_every_way_to_give_a_graph_gives_one_fit():
    nb, data = lattice(1, 12), on_lattice(12)
    boxes = {each: shapely.box(each, 0, each + 1, 1) for each in nb}
    features = [
        {"id": 99, "properties": {"r": key}, "geometry": box.__geo_interface__} for key, box in boxes.items()
    ]
    matrix, expected = laplacian(nb), bt.gam(FIELD.format(""), data, env={"nb": nb}).fitted
    for name, given in [
        ("nb", pd.Series(nb)[::-1]),
        ("nb", {f"{key:03}": {f"{each:03}" for each in own} for key, own in nb.items()}),
        ("polys", boxes),
        (
            "polys",
            {"type": "FeatureCollection", "features": [{"type": "Feature"} | each for each in features]},
        ),
        ("penalty", matrix.iloc[::-1, np.roll(range(12), 3)]),
        ("penalty", 7 * matrix.to_numpy()),
        ("penalty", sparse.csr_array(matrix.to_numpy())),
    ]:
        model = bt.gam(f'y ~ s(r, bs = "mrf", xt = list({name} = given))', data, env={"given": given})
        assert_allclose(model.fitted, expected, atol=1e-6)


@pytest.mark.parametrize("k", ["", ", k = 10"])
@pytest.mark.parametrize("side", [5, 19])
def test_islands_and_regions_with_no_data_have_predictions(side, k, tmp_path):
    count = side * side
    nb = lattice(side, side) | {count: [], -1: [], -2: [-3], -3: [-2], -4: [-5], -5: [-4]}
    data = on_lattice(count + 1, 1200).replace({"r": {7: -4}})
    bt.gam(FIELD.format(k), data, env={"nb": nb}).save(tmp_path / "m.batten")
    model = bt.load(tmp_path / "m.batten")
    predicted = pd.Series(model.predict({"r": list(nb)}), list(nb))
    assert np.isfinite(model.predict_interval({"r": list(nb)})).all(axis=None)
    assert_allclose(predicted[[-1, -2, -3]], model.coef.iloc[0])
    assert_allclose(predicted[count], data.y[data.r == count].mean(), atol=1e-6)
    assert_allclose(model.effect("r").set_index("r")["fit"][list(nb)], predicted)
    if not k:
        assert_allclose([predicted[7], predicted[-5]], [predicted[nb[7]].mean(), predicted[-4]], atol=1e-6)
    assert_allclose(model.update(data=data).predict({"r": list(nb)}), predicted, atol=1e-6)


def test_the_sparse_eigenvectors_are_the_dense_ones(monkeypatch):
    env, data = {"nb": lattice(7, 11) | {77: [78], 78: [77]}}, on_lattice(79)
    expected = bt.gam(FIELD.format(", k = 9"), data, env=env).fitted
    monkeypatch.setattr(mrf, "MOST_DENSE", 10)
    assert_allclose(bt.gam(FIELD.format(", k = 9"), data, env=env).fitted, expected, atol=1e-6)


def test_a_proper_penalty_gives_the_generalised_ridge():
    tree = pd.DataFrame(
        np.linalg.inv(0.5 ** np.abs(np.subtract.outer(range(6), range(6)))), columns=list("fedcba")
    )
    data = on_lattice(5, 60).assign(r=lambda d: np.array(list("fedcb"))[d.r])
    model = bt.gam('y ~ s(r, bs = "mrf", sp = 3, xt = list(penalty = tree))', data, env={"tree": tree})
    columns = (data.r.to_numpy()[:, None] == np.array(list(tree))).astype(float)
    sums = columns.sum(axis=0)
    system = np.block(
        [[columns.T @ columns + 3 * tree.to_numpy() / np.linalg.eigvalsh(tree)[-1], sums[:, None]], [sums, 0]]
    )
    effects = np.linalg.solve(system, np.append(columns.T @ data.y, 0))[:-1]
    assert_allclose(model.predict({"r": list(tree)}), data.y.mean() + effects, atol=1e-8)


def test_codes_that_are_mostly_numbers_are_regions():
    names = [f"{each:02}" for each in range(29)] + ["2A"]
    nb = {names[key]: [names[each] for each in own] for key, own in lattice(5, 6).items()}
    data = on_lattice(30)
    expected = bt.gam(FIELD.format(""), data, env={"nb": lattice(5, 6)}).fitted
    assert_allclose(
        bt.gam(FIELD.format(""), data.assign(r=np.take(names, data.r)), env={"nb": nb}).fitted, expected
    )


@pytest.mark.parametrize(
    ("xt", "given", "message"),
    [
        ("nb", {0: [1], 1: [0]}, "no entry in `nb` for `2`"),
        ("nb", {0: [1], 1: [0, 2], 2: []}, "`2` a neighbour of `1`, but not `1` a neighbour of `2`"),
        ("nb", {0: [1], 1: [0, 9], 2: []}, "the neighbour `9`, which has no entry"),
        ("nb", [[1], [0], []], "must map each region"),
        ("nb", {0: [], 1: [], 2: []}, "nothing to smooth"),
        ("nb", None, "needs the neighbours"),
        ("penalty", np.eye(4), "4 rows with no labels"),
        ("penalty", np.triu(np.ones((3, 3))), "symmetric, and is not between `0` and `1`"),
        ("penalty", 1 - np.eye(3), "negative eigenvalue"),
        ("polys", {0: shapely.Point(0, 0)}, "at `0` has points"),
        ("polys", shapely.box(0, 0, 1, 1), "by its label"),
    ],
)
def test_a_bad_graph_is_named(xt, given, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(f'y ~ s(r, bs = "mrf", xt = list({xt} = given))', on_lattice(3), env={"given": given})


@pytest.fixture(scope="module")
def lake():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 900)) * [[2], [1]]
    data = pd.DataFrame({"x": x, "y": y})[shapely.contains_xy(LAKE, x, y)].reset_index(drop=True)
    truth = np.arctan2(data.x - 1, data.y - 0.7) * np.hypot(data.x - 1, data.y - 0.7)
    size = len(data)
    return data.assign(
        truth=truth, v=truth + rng.normal(0, 0.1, size), t=rng.random(size), g=np.arange(size) % 2 > 0
    )


def test_a_film_keeps_a_step_across_a_thin_wall(lake, tmp_path):
    model = bt.gam(SOAP.format(", k = c(30, 5)"), lake, env={"shore": LAKE})
    assert np.std(model.fitted - lake.truth) < 0.04
    new = {"x": [0.998, 1.002, 0, 2, 1.0, 0.4, 2.1, -1e9], "y": [0.2, 0.2, 0, 1, 0.2, 0.5, 0.5, 0]}
    predicted = model.predict(new)
    assert_allclose(predicted[:2], [-np.pi / 2, np.pi / 2], atol=0.15)
    assert np.isnan(predicted).tolist() == [False] * 4 + [True] * 4
    assert model.predict_interval(new).isna().all(axis=1).tolist() == [False] * 4 + [True] * 4
    model.save(tmp_path / "m.batten")
    for copy in (bt.load(tmp_path / "m.batten"), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.predict(new), predicted)


def test_a_boundary_may_be_tables_and_its_unit_changes_nothing(lake):
    expected = bt.gam(SOAP.format(""), lake, env={"shore": LAKE}).fitted
    loops = [
        pd.DataFrame(1000 * np.array(each.coords) + 4e6, columns=["x", "y"])
        for each in shapely.get_rings(LAKE)
    ]
    moved = lake.assign(x=1000 * lake.x + 4e6, y=1000 * lake.y + 4e6)
    found = bt.gam(SOAP.format(""), moved, env={"shore": [each[["y", "x"]] for each in loops]}).fitted
    assert_allclose(found, expected, atol=0.02)


def test_other_curves_are_shown_at_a_place_within_the_boundary(lake):
    ring = shapely.box(0, 0, 2, 1) - shapely.box(0.7, 0.3, 1.3, 0.7)
    model = bt.gam(
        SOAP.format("") + " + s(t)", lake[shapely.contains_xy(ring, lake.x, lake.y)], env={"shore": ring}
    )
    assert np.isfinite(model.effect("t")["fit"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": {"shore": shapely.box(0, 0, 1.5, 1)}}, "data outside its boundary, as at x = 1.5"),
        ({"env": {"shore": shapely.box(0, 0, 1, 2)}}, "look swapped"),
        ({"env": {"shore": [(0, 0), (2, 1), (2, 0), (0, 1)]}}, "crosses itself"),
        ({"env": {"shore": {"x": [0, 1, 2]}}}, "two columns"),
        ({"env": {"shore": LAKE}, "knots": {"x": [0.4, 1.5], "y": [0.5, 0.5]}}, "knots outside"),
    ],
)
def test_a_bad_boundary_is_named(lake, options, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(SOAP.format(""), lake, **options)


@pytest.mark.parametrize(
    "term",
    [
        's(r, bs = "mrf", by = g, xt = list(nb = nb))',
        's(r, bs = "mrf", by = t, k = 6, xt = list(nb = nb))',
        's(r, bs = "mrf", xt = list(nb = nb)) + s(r, bs = "re")',
        'ti(r, t, bs = c("mrf", "cr"), k = c(12, 3), xt = list(nb = nb))',
        's(x, y, bs = "so", by = g, k = 6, xt = list(bnd = shore, nmax = 30, n.knots = 5))',
        'te(x, y, t, d = c(2, 1), bs = c("so", "cr"), k = c(5, 3), xt = list(bnd = shore, nmax = 30))',
        'ti(x, y, t, d = c(2, 1), bs = c("sf", "cr"), k = c(5, 3), xt = list(bnd = shore, nmax = 30))',
        't2(x, y, t, d = c(2, 1), bs = c("sw", "cr"), k = 3, xt = list(bnd = shore, nmax = 30, n.knots = 5))',
        " + ".join(f's(x, y, bs = "{bs}", xt = list(bnd = shore, nmax = 30))' for bs in ("sf", "sw")),
        's(y, x, bs = "sos", k = 8, by = g)',
        's(t, g, bs = "fs", k = 5, xt = list(bs = "gp"))',
    ],
)
def test_each_basis_works_in_other_terms_and_from_pieces(lake, term, tmp_path):
    counts = np.random.default_rng(1).poisson(np.exp(lake.v))
    data, env = lake.assign(r=(6 * lake.x).astype(int), n=counts), {"nb": lattice(1, 12), "shore": LAKE}
    data.to_parquet(tmp_path / "d.parquet", row_group_size=300)
    model, pieces = (
        bt.gam(f"n ~ {term}", each, family="poisson", env=env) for each in (data, tmp_path / "d.parquet")
    )
    assert model.converged
    assert_allclose(pieces.predict(data), model.fitted, rtol=1e-3)
    assert model.summary().smooths["p_value"].between(0, 1).all()
    assert str(model.check())
    model.save(tmp_path / "m.batten")
    assert_allclose(bt.load(tmp_path / "m.batten").predict(data), model.fitted)
