"""Calendar functions, and a trend beside a cycle of one column."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten as bt

PARTS = "y ~ year(t) + month(t) + yday(t) + wday(t) + hour(t)"


def timed(zone=None):
    t = pd.date_range("1959-12-25", periods=3000, freq="197h", tz=zone)
    parts = np.column_stack([t.year, t.month, t.day_of_year, (t.day_of_week + 1) % 7 + 1, t.hour])
    return pd.DataFrame({"t": t, "y": np.random.default_rng(0).normal(size=len(t))}), parts


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_parts_are_those_of_the_local_clock(zone, convert, tmp_path):
    d, parts = timed(zone)
    m = bt.lm(PARTS, convert(d))
    assert_array_equal(m.model_matrix().iloc[:, 1:], parts)
    m.save(tmp_path / "m.batten")
    same_instants = d if zone is None else d.assign(t=d.t.dt.tz_convert("UTC"))
    assert_allclose(bt.load(tmp_path / "m.batten").predict(same_instants), m.fitted)


def test_zones_text_gaps_and_numbers(tmp_path):
    d, parts = timed("Asia/Kolkata")
    d.to_parquet(tmp_path / "d.parquet")
    with pytest.raises(bt.BattenError, match="which zone"):
        bt.lm("y ~ hour(t)", tmp_path / "d.parquet")
    m = bt.lm('y ~ hour(t, tz = "Asia/Kolkata")', tmp_path / "d.parquet")
    assert_array_equal(m.model_matrix(d).iloc[:, 1], parts[:, 4])
    with pytest.raises(bt.BattenError, match="time zone"):
        bt.lm('y ~ hour(t, tz = "Nowhere")', d)
    with pytest.raises(bt.BattenError, match="needs dates"):
        bt.lm("y ~ month(y)", d)
    m = bt.lm(
        "y ~ yday(t)", d.assign(t=d.t.dt.strftime("%Y-%m-%d").mask(d.index == 0)), subset="year(t) < 2000"
    )
    assert m.nobs == (parts[1:, 0] < 2000).sum()
    assert_array_equal(m.model_matrix().iloc[1:, 1], parts[1:, 2])


@pytest.mark.parametrize(
    ("term", "label", "column"),
    [
        ('s(yday(date), bs = "cc")', "s(yday(date))", "yday(date)"),
        ("s(date, period = 365.25)", "s(date,period=365.25)", "date"),
    ],
)
def test_a_trend_and_a_cycle(term, label, column, tmp_path):
    d, days = pd.DataFrame({"date": pd.date_range("2000-01-01", periods=7305)}), np.arange(7305)
    truth = (days / 4000) ** 2 + np.sin(2 * np.pi * days / 365.25)
    fitted = bt.gam(
        f"y ~ s(date) + {term}", d.assign(y=truth + np.random.default_rng(0).normal(0, 0.3, 7305))
    )
    assert np.std(fitted.fitted - truth) < 0.03
    assert len(fitted.plot(residuals=True).axes) == 2
    fitted.save(tmp_path / "m.batten")
    for m in (fitted, bt.load(tmp_path / "m.batten")):
        cycle = m.partial_effect(label)
        assert cycle.columns[0] == column
        assert_allclose(cycle.fit, np.sin(np.linspace(0, 2 * np.pi, 100)), atol=0.06)
        assert_allclose(m.derivative(label).fit.max(), 2 * np.pi / 365, rtol=0.15)
        both = m.effect("date")
        drawn = np.interp(days, (both.date - d.date[0]) / pd.Timedelta(days=1), both.fit)
        assert np.abs(drawn - truth).max() < 0.1
