"""Lags are looked up by time, and matrices are read, whatever holds the data."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batten as bt

DLAG = "dlag(heat, lags = 0:4, time = day, group = city, k = c(5, 4))"


@pytest.fixture(scope="module")
def cities():
    """Two series, with days missing and the rows shuffled; and each row's past, by a join."""
    rng = np.random.default_rng(4)
    days = pd.date_range("2020-01-01", periods=260)
    frame = pd.DataFrame(
        {"day": np.tile(days, 2), "city": np.repeat(["a", "b"], 260), "heat": rng.normal(size=520)}
    )
    frame = frame.drop([50, 51, 300]).sample(frac=1, random_state=1).reset_index(drop=True)
    heat = frame.set_index(["city", "day"])["heat"]
    past = np.column_stack(
        [
            heat.reindex(zip(frame["city"], frame["day"] - pd.Timedelta(days=lag), strict=True))
            for lag in range(5)
        ]
    )
    frame["deaths"] = rng.poisson(np.exp(3 + np.nan_to_num(past) ** 2 @ [0.1, 0.08, 0.04, 0.01, 0]))
    return frame.assign(wind=rng.random(len(frame))), past


@pytest.fixture(scope="module")
def model(cities):
    return bt.gam(f"deaths ~ {DLAG} + wind", cities[0], "poisson")


def test_a_missing_day_gives_a_missing_lag(cities):
    frame, past = cities
    m = bt.lm("deaths ~ lag(heat, 0:4, time = day, group = city)", frame)
    complete = ~np.isnan(past).any(axis=1)
    np.testing.assert_array_equal(m.model_matrix().to_numpy()[complete, 1:], past[complete])
    np.testing.assert_array_equal(np.isnan(m.fitted), ~complete)
    assert m.missing == 4 * 4


def test_rows_that_are_left_out_are_still_the_past_of_others(cities):
    frame, past = cities
    frame = frame.assign(before=past[:, 1], deaths=frame["deaths"].where(frame["wind"] > 0.2))
    found, expected = (
        bt.lm(f"deaths ~ {term}", frame, subset="heat > 0").coef.to_numpy()
        for term in ("lag(exp(heat), time = day, group = city)", "exp(before)")
    )
    np.testing.assert_allclose(found, expected)


def test_labels_leads_and_fractional_times():
    frame = pd.DataFrame({"t": np.arange(40) * 0.1, "sky": list("abbab") * 8, "y": np.sin(np.arange(40.0))})
    found = bt.lm("y ~ lag(sky, 0.3, time = t) + lag(y, -0.1, time = t)", frame)
    expected = bt.lm("y ~ a + b", frame.assign(a=frame["sky"].shift(3), b=frame["y"].shift(-1)))
    np.testing.assert_allclose(found.fitted, expected.fitted)
    np.testing.assert_allclose(
        found.partial_residuals("y")["partial_residual"], expected.partial_residuals("b")["partial_residual"]
    )


def test_rows_may_share_a_time_if_they_agree(cities):
    twice = pd.concat([cities[0]] * 2)
    formula = "deaths ~ lag(heat, 2, time = day, group = city)"
    np.testing.assert_allclose(bt.lm(formula, twice).coef, bt.lm(formula, cities[0]).coef)


def test_dlag_is_the_tensor_product_of_the_matrices(cities, model):
    frame, past = cities
    data = {**frame.to_dict("series"), "H": past, "L": np.tile(np.arange(5), (len(past), 1))}
    matrices = bt.gam("deaths ~ te(H, L, k = c(5, 4)) + wind", data, "poisson")
    np.testing.assert_allclose(model.fitted, matrices.fitted, rtol=1e-5)
    at = [-1.0, 2.0]
    np.testing.assert_allclose(
        model.effect("heat", at={"heat": at}), matrices.effect("H", at={"H": at}), rtol=1e-4
    )


@pytest.mark.parametrize("source", ["polars", "parquet", "lazy", "dask", "csv"])
def test_every_source_gives_the_same_lags(cities, model, source, tmp_path):
    frame = cities[0]
    frame.to_parquet(tmp_path / "d.parquet", row_group_size=100)
    frame.to_csv(tmp_path / "d.csv", index=False)
    data = {
        "polars": lambda: pl.from_pandas(frame),
        "parquet": lambda: tmp_path / "d.parquet",
        "lazy": lambda: pl.scan_parquet(tmp_path / "d.parquet"),
        "dask": lambda: pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3),
        "csv": lambda: tmp_path / "d.csv",
    }[source]()
    m = bt.gam(f"deaths ~ {DLAG} + wind", data, "poisson")
    assert m.edf == pytest.approx(model.edf, rel=1e-4)
    if source == "dask":
        found = m.predict(data).compute()
    else:
        found = pd.read_parquet(m.predict(data, to=tmp_path / "out.parquet"))["fit"]
    np.testing.assert_allclose(found, model.fitted, rtol=1e-5)


@pytest.mark.parametrize("source", ["lists", "pandas", "arrow", "polars", "array", "parquet", "lazy"])
def test_every_source_gives_the_same_matrix(cities, source, tmp_path):
    frame, past = cities
    rows = [None if np.isnan(each).any() else each.tolist() for each in past]
    table = pa.table({"deaths": frame["deaths"], "H": rows})
    pq.write_table(table, tmp_path / "d.parquet", row_group_size=100)
    data = {
        "lists": table.to_pydict(),
        "pandas": table.to_pandas(),
        "arrow": table,
        "polars": pl.from_arrow(table),
        "array": pl.from_arrow(table).cast({"H": pl.Array(pl.Float64, 5)}),
        "parquet": tmp_path / "d.parquet",
        "lazy": pl.scan_parquet(tmp_path / "d.parquet"),
    }[source]
    plain = {"deaths": frame["deaths"], "H": past}
    found, expected = (bt.gam("deaths ~ s(H, k = 6)", each, "poisson") for each in (data, plain))
    np.testing.assert_allclose(found.predict(plain), expected.fitted, rtol=1e-5)
    np.testing.assert_allclose(found.effect("H"), expected.effect("H"), rtol=1e-4)


def test_new_matrices_keep_their_width_and_a_vector_is_not_summed(cities):
    m = bt.gam("deaths ~ s(H, k = 6)", {"deaths": cities[0]["deaths"], "H": cities[1]})
    one, five = (m.predict_terms({"H": each})["s(H)"] for each in ([0.5], np.full((1, 5), 0.5)))
    np.testing.assert_allclose(5 * one, five)
    with pytest.raises(bt.BattenError, match="has 4 numbers in a row, and the model takes 5"):
        m.predict({"H": np.zeros((2, 4))})


def test_the_three_views_agree(model):
    curve = model.lag_effect("heat", at=[2, -1], reference=0)
    total = model.lag_effect(at=2, reference=0, cumulative=True).iloc[-1]
    steady = model.effect("heat", at={"heat": [2, 0]}, type="link")["fit"]
    averaged = model.effect("heat", at={"heat": [2, 0]}, type="link", average=True)["fit"]
    assert list(curve) == ["lag", "heat", "fit", "se", "lower", "upper"]
    for each in (curve["fit"][:5].sum(), steady[0] - steady[1], averaged[0] - averaged[1]):
        assert each == pytest.approx(total["fit"])
    assert np.abs((curve["fit"][:5] - 4 * np.array([0.1, 0.08, 0.04, 0.01, 0])) / curve["se"][:5]).max() < 4
    surface = model.partial_effect("heat", n=3).pivot(index="lag", columns="heat", values="fit")
    low, _, high = surface.columns
    np.testing.assert_allclose(surface[high] - surface[low], model.lag_effect(at=high, reference=low)["fit"])
    np.testing.assert_allclose(
        model.lag_effect(at=2, reference=0, type="ratio")["upper"], np.exp(curve["upper"][:5])
    )


def test_by_pc_and_shape(cities):
    term = DLAG.replace("k =", 'by = city, pc = 0, shape = "convex", k =')
    m = bt.gam(f"deaths ~ {term}", cities[0], "poisson")
    surface = m.partial_effect("dlag(heat)", n=30)
    pd.testing.assert_frame_equal(
        surface.sort_values(["city", "lag", "heat"], ignore_index=True),
        m.lag_effect(reference=0, n=30).sort_values(["city", "lag", "heat"], ignore_index=True),
        check_like=True,
    )
    assert np.diff(surface["fit"].to_numpy().reshape(-1, 30), 2).min() > -1e-8


def test_models_with_and_without_the_lags_keep_the_same_rows(cities, model):
    complete = ~np.isnan(cities[1]).any(axis=1)
    smaller = bt.gam("deaths ~ wind", cities[0], "poisson", subset=complete)
    assert model.drop1().loc[DLAG, "aic"] == pytest.approx(smaller.aic)
    assert bt.anova(smaller, model)["p_value"][2] < 1e-10


def test_every_door(cities, model, tmp_path):
    frame = cities[0]
    model.save(tmp_path / "m.batten")
    for each in (bt.load(tmp_path / "m.batten"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(each.predict(frame), model.fitted)
        pd.testing.assert_frame_equal(each.lag_effect(at=1), model.lag_effect(at=1))
        assert each.holdout_error(frame)["rows"] == model.nobs
        assert len(each.plot_lags().axes) >= 3
    assert np.isfinite(model.posterior(frame, 3)).sum() == 3 * model.nobs
    assert model.summary().smooths.loc["dlag(heat)", "p_value"] < 1e-10
    model.report(tmp_path / "report.html")
    plt.close("all")


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lag(heat, 1)", "looks values up by time"),
        ("lag(heat, 1, time = day)", "different values at day = 2020-01-01.*group = city"),
        ("lag(heat, 0.5, time = day, group = city)", "no row has all its lags of `heat`"),
        ("lag(heat, 1, time = city)", "must be numbers"),
        ('lag(heat, 1, time = "day")', "without quotes"),
        ("lag(heat, 1, time = day, group = wind > 0)", "`group` must be a column"),
        ("lag(lag(heat, time = day), time = day)", "cannot hold another"),
        ("dlag(heat, lags = c(0, 1, 1), time = day)", "distinct numbers"),
        ("dlag(heat * wind, 0:3, time = day)", "needs one column"),
    ],
)
def test_refusals(cities, term, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(f"deaths ~ {term}", cities[0])


@pytest.mark.parametrize("term", ["lag(x, {})", "dlag(x, lags = 0:3, k = c(3, 3), {})"])
def test_months_are_counted_on_the_clock_of_their_zone(term, tmp_path):
    rng = np.random.default_rng(0)
    plain = pd.DataFrame({"t": pd.date_range("2015-01-01", periods=60, freq="MS"), "x": rng.random(60)})
    plain["y"] = plain["x"].shift() + rng.normal(size=60)
    local = plain.assign(t=plain["t"].dt.tz_localize("Europe/London"))
    formula = "y ~ " + term.format("time = 12 * year(t) + month(t)")
    bt.gam(formula, local).save(tmp_path / "model.batten")
    found = bt.load(tmp_path / "model.batten").predict(local)
    np.testing.assert_allclose(found, bt.gam(formula, plain).fitted)
