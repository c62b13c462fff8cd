"""A file holds no value of the data that prediction does not need, but for a range and a median."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import batten as bt


def numbers_in(path):
    found = []
    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("model.json"), parse_float=lambda text: found.append([float(text)]))
        found += [np.load(archive.open(name)).ravel() for name in archive.namelist() if name.endswith(".npy")]
    return np.concatenate(found)


@pytest.mark.parametrize("rows", [5, 21, 150, 201, 2001])
@pytest.mark.parametrize("formula", ["y ~ x * z + offset(w)", "y ~ I(x / z) + cut(z, 2) + poly(x, 1)"])
def test_measurements_are_left_out(formula, rows, tmp_path):
    table = pd.DataFrame(np.random.default_rng(rows).lognormal(size=(rows, 4)), columns=[*"xzwy"])
    bt.lm(formula, table, weights="w").save(tmp_path / "model")
    held = numbers_in(tmp_path / "model")
    assert table["x"].min() in held
    assert not np.isin(table["y"], held).any()
    for column in (table["x"], table["z"], table["w"], table["x"] / table["z"]):
        assert {*column[np.isin(column, held)]} <= {column.min(), column.median(), column.max()}


def test_repeated_measurements_are_left_out_of_an_additive_model(tmp_path):
    rng = np.random.default_rng(0)
    x = np.append(0, rng.lognormal(size=40)).repeat(10)
    bt.gam("y ~ s(x, bs = 'ps')", {"x": x, "y": rng.normal(size=len(x))}).save(tmp_path / "model")
    assert {*x[np.isin(x, numbers_in(tmp_path / "model"))]} == {0, np.median(x), x.max()}


def test_saving_an_old_file_again_drops_its_quantiles(script, request, tmp_path):
    old, x = request.path.parent / "format-1" / "poisson.batten", script.training_rows()["x1"]
    bt.load(old).save(tmp_path / "model")
    assert np.isin(x, numbers_in(old)).sum() > 5
    assert np.isin(x, numbers_in(tmp_path / "model")).sum() == 3


@pytest.mark.parametrize("rows", [6, 40, 400])
def test_default_effects_are_those_of_the_fitted_model(rows, tmp_path):
    rng, number = np.random.default_rng(1), np.arange(rows)
    table = {"x": rng.lognormal(size=rows), "coded": number % 3, "dose": number % 2 * 2.5}
    model = bt.lm("y ~ x + coded + factor(dose)", table | {"y": rng.normal(size=rows)})
    model.save(tmp_path / "model")
    loaded = bt.load(tmp_path / "model")
    for along, by in [("x", None), ("x", "coded"), ("coded", "x"), ("dose", "x"), ("x", "dose")]:
        pd.testing.assert_frame_equal(loaded.effect(along, by), model.effect(along, by), check_exact=True)
