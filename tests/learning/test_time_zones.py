"""Times with a zone and times without one are never mixed."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import batten as bt

CONTAINERS = [
    lambda frame: frame,
    lambda frame: frame.astype({"t": object}),
    pl.from_pandas,
    pa.Table.from_pandas,
]
FITTERS = [
    lambda frame: bt.lm("y ~ t", frame),
    lambda frame: bt.gam("y ~ s(t)", pl.from_pandas(frame).lazy()),
    lambda frame: bt.loess("y ~ t", frame),
    lambda frame: bt.smooth_spline(frame.t, frame.y, df=4),
]


@pytest.fixture
def zoned():
    hours = np.arange(100.0)
    return pd.DataFrame(
        {"t": pd.date_range("2020", periods=100, freq="h", tz="Asia/Tokyo"), "y": hours + np.sin(hours)}
    )


@pytest.fixture
def naive(zoned):
    return zoned.assign(t=zoned.t.dt.tz_localize(None))


@pytest.mark.parametrize("fitter", FITTERS)
def test_new_rows_must_have_a_zone_if_and_only_if_the_model_had(zoned, naive, fitter, tmp_path):
    elsewhere = zoned.assign(t=zoned.t.dt.tz_convert("America/Lima"))
    for own, same, other in ((zoned, elsewhere, naive), (naive, naive, zoned)):
        m = fitter(own)
        m.save(tmp_path / "model")
        for model in (m, bt.load(tmp_path / "model")):
            for container in CONTAINERS:
                assert_allclose(model.predict(container(same)), m.predict(own))
                with pytest.raises(bt.BattenError, match="time zone"):
                    model.predict(container(other))


def test_tables_of_curves_can_be_predicted(zoned, naive):
    for frame in (zoned, naive):
        m, smoother = bt.gam("y ~ s(t)", frame), bt.smooth_spline(frame.t, frame.y, df=4)
        for model, table in ((m, m.effect("t")), (smoother, smoother.curve())):
            assert_allclose(model.predict(table), table["fit"], atol=1e-6)


def test_chosen_times_and_knots(zoned, naive):
    for own, other in ((zoned, naive), (naive, zoned)):
        m = bt.lm("y ~ t", own)
        for at in (own.t[:2], [str(each) for each in own.t[:2]]):
            assert_allclose(m.effect("t", at={"t": at})["fit"], m.fitted[:2])
        with pytest.raises(bt.BattenError, match="time zone"):
            m.effect("t", at={"t": str(other.t[0])})
        with pytest.raises(bt.BattenError, match="time zone"):
            bt.gam("y ~ s(t, bs = 'cr', k = 4)", own, knots={"t": other.t[::33]})


def test_one_column_or_expression_cannot_have_both(zoned, naive, tmp_path):
    both = zoned.assign(start=naive.t[0])
    zoned.to_parquet(tmp_path / "a.parquet")
    naive.to_parquet(tmp_path / "b.parquet")
    for work in (
        lambda: bt.lm("y ~ I(t - start)", both),
        lambda: bt.lm("y ~ t", both, subset="t > start"),
        lambda: bt.loess("y ~ I(t - start)", both),
        lambda: bt.lm("y ~ t", {"t": [*zoned.t[:50], *naive.t[50:]], "y": zoned.y}),
        lambda: bt.lm("y ~ t", tmp_path),
    ):
        with pytest.raises(bt.BattenError, match="time zone"):
            work()


def test_figures_of_times_with_a_zone(zoned, naive):
    for draw in (lambda m: m.plot(), lambda m: m.plot_effect("t")):
        first, second = (draw(bt.gam("y ~ s(t)", each)).axes[0].get_xlim() for each in (zoned, naive))
        assert_allclose(np.subtract(second, first), 9 / 24)


def test_a_file_that_does_not_know_its_zone_accepts_both(zoned, tmp_path):
    """Release 0.2.0 saved `lm("y ~ t", zoned)` as this file."""
    bt.load(Path(__file__).with_name("zoned-format-1.batten")).save(tmp_path / "again")
    for new in (zoned, zoned.assign(t=zoned.t.dt.tz_convert(None))):
        assert_allclose(bt.load(tmp_path / "again").predict(new), bt.lm("y ~ t", zoned).fitted, atol=1e-8)
