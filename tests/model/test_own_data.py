"""What a model holds of its data: a copy of the columns that it uses, and in a pickle no others."""

import copy
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten as bt
from batten.sklearn import GAMRegressor


@pytest.fixture
def rows():
    x, z, w, noise = np.random.default_rng(0).random((4, 80))
    secret = [f"private-{i}" for i in range(80)]
    return pd.DataFrame({"x": x, "z": z, "w": w, "y": np.sin(4 * x) + noise, "secret": secret})


def unpickled(model, rows):
    pickled = pickle.dumps(model)
    assert b"private-7" not in pickled
    assert rows.z.to_numpy()[7].tobytes() not in pickled
    return pickle.loads(pickled)


@pytest.mark.parametrize("fit", [bt.gam, bt.backfit])
@pytest.mark.parametrize("kind", [pd.DataFrame, dict, pl.from_pandas, pa.table, "csv"])
def test_a_pickle_holds_only_the_columns_in_use(rows, tmp_path, fit, kind):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    model = fit("y ~ s(x)", tmp_path / "rows.csv" if kind == "csv" else kind(rows), subset="w > 0.1")
    model.update("~ . + z")
    again = unpickled(model, rows)
    assert_array_equal(again.residuals(), model.residuals())
    assert again.update("~ x").deviance == model.update("~ x").deviance


@pytest.mark.parametrize(
    "kind", [lambda rows: pl.from_pandas(rows).lazy(), lambda rows: dd.from_pandas(rows, 2)]
)
def test_a_pickle_drops_a_query_that_holds_rows(rows, kind):
    model = bt.gam("y ~ s(x)", kind(rows))
    again = unpickled(model, rows)
    assert str(again.summary()) == str(model.summary())
    assert_allclose(again.predict_interval(rows), model.predict_interval(rows))


def test_a_pickle_keeps_a_query_of_files(rows, tmp_path):
    rows.to_parquet(path := tmp_path / "rows.parquet")
    for source in (path, pl.scan_parquet(path)):
        assert len(unpickled(bt.lm("y ~ x", source), rows).update("~ . + z").coef) == 3


def test_estimators_and_smoothers_pickle_no_more(rows):
    estimator = GAMRegressor("s(x)").fit(rows.drop(columns="y").set_index("secret", drop=False), rows.y)
    assert_allclose(unpickled(estimator, rows).model_.fitted, estimator.model_.fitted)
    assert unpickled(bt.loess("y ~ x", rows), rows).nobs == 80


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_can_still_add_a_column(rows, duplicate):
    assert len(duplicate(bt.lm("y ~ x", rows)).update("~ . + z").coef) == 3


@pytest.mark.parametrize(
    "view",
    [
        dict,
        pl.DataFrame,
        pa.table,
        lambda arrays: pd.DataFrame(arrays, copy=False),
        lambda arrays: {name: pd.Series(each, copy=False) for name, each in arrays.items()},
        lambda arrays: {name: pl.Series(each) for name, each in arrays.items()},
    ],
)
@pytest.mark.parametrize("fit", [bt.lm, bt.loess])
def test_changing_the_arrays_behind_a_frame_changes_no_model(rows, view, fit):
    arrays = {name: rows[name].to_numpy().copy() for name in "xyw"}
    data = view(arrays)
    model = fit("y ~ x", data, weights=data["w"])
    for each in arrays.values():
        each.sort()
    expected = fit("y ~ x", rows, weights="w")
    assert_allclose(model.residuals(), expected.residuals())
