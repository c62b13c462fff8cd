"""A Series that is given beside pandas data is matched to the rows by its index."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.sklearn import GAMRegressor


@pytest.fixture(params=["numbers", "text", "two levels"])
def data(request, simulate):
    data = simulate(120)
    if request.param == "text":
        return data.set_axis([f"row {i}" for i in data.index])
    return data if request.param == "numbers" else data.set_index([data.index // 7, data.index % 7])


@pytest.fixture
def shuffled(data):
    return data.sort_values("x")


@pytest.mark.parametrize(
    ("argument", "column"), [("weights", "w"), ("frequencies", "visit"), ("offset", "z"), ("subset", "flag")]
)
def test_row_arguments_follow_their_rows(data, shuffled, argument, column):
    want = bt.lm("y ~ x", data, **{argument: column}).coef
    given = {argument: data[column]}
    assert_allclose(bt.lm("y ~ x", shuffled, **given).coef, want)
    assert_allclose(bt.lm("y ~ x", {"x": shuffled.x, "y": data.y}, **given).coef, want)
    assert_allclose(bt.lm("y ~ x", shuffled).update(**given).coef, want)
    updated = bt.lm("y ~ 1", data, **given).update("y ~ x").update(data=shuffled)
    assert_allclose(updated.coef, want)
    assert_allclose(updated.update(data=data).coef, want)


def test_a_longer_series_serves_a_filtered_frame(data):
    part = data[data.x > 0.5]
    want = bt.lm("y ~ x", part, weights="w").coef
    assert_allclose(bt.lm("y ~ x", part, weights=data.w).coef, want)
    assert_allclose(bt.lm("y ~ x", data, weights=data.w).update(data=part).coef, want)


def test_an_index_as_subset_is_labels(data, shuffled):
    chosen = bt.lm("y ~ x", shuffled, subset=data.index[data.z > 0])
    assert_allclose(chosen.coef, bt.lm("y ~ x", data[data.z > 0]).coef)
    assert_allclose(chosen.update(data=data).coef, chosen.coef)


def test_smoothers(data, shuffled):
    at = [0.3, 0.6]
    for smoother in (bt.smooth_spline, bt.lowess, bt.ksmooth):
        assert_allclose(smoother(shuffled.x, data.y).predict(at), smoother(data.x, data.y).predict(at), 1e-5)
    assert_allclose(
        bt.smooth_spline(data.x, data.y, weights=shuffled.w, df=4).fitted,
        bt.smooth_spline(data.x, data.y, weights=data.w, df=4).fitted,
    )
    for fitter, formula in ((bt.loess, "y ~ x"), (bt.backfit, "y ~ s(x)")):
        assert_allclose(
            fitter(formula, data, weights=shuffled.w).fitted, fitter(formula, data, weights="w").fitted
        )


def test_methods_of_a_model(data, shuffled):
    m = bt.lm("y ~ x", data, weights=data.w, offset=data.z)
    assert_allclose(m.robust_vcov(cluster=shuffled.visit), m.robust_vcov(cluster="visit"))
    assert_allclose(
        m.cross_validate(3, groups=shuffled.visit).folds, m.cross_validate(3, groups="visit").folds
    )
    assert_allclose(m.predict(data, offset=shuffled.z), m.fitted)
    assert_allclose(m.predict(offset=shuffled.z), m.fitted)
    labelled = {"weights": shuffled.w, "offset": shuffled.z}
    plain = {"weights": data.w.to_numpy(), "offset": data.z.to_numpy()}
    assert_allclose(m.holdout_error(data, **labelled), m.holdout_error(data, **plain))
    assert_allclose(*(m.predict_interval(data, kind="prediction", **each) for each in (labelled, plain)))


def test_without_labels_on_both_sides_position_decides(data, shuffled):
    want = bt.lm("y ~ x", data, weights=shuffled.w.to_numpy()).coef
    assert_allclose(bt.lm("y ~ x", pl.DataFrame(data.to_dict("list")), weights=shuffled.w).coef, want)
    estimator = GAMRegressor("x", weighting="precision")
    estimator.fit(data[["x"]], data.y.set_axis(shuffled.index), shuffled.w)
    assert_allclose(estimator.model_.coef, want)


def test_identical_indexes_may_repeat(simulate):
    twice = pd.concat([simulate(30), simulate(40)])
    assert_allclose(bt.lm("y ~ x", twice, weights=twice.w).coef, bt.lm("y ~ x", twice, weights="w").coef)
    assert bt.lm("y ~ x", twice, subset=twice.index[twice.index < 10]).nobs == 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda d: (d, {"weights": d.w.set_axis(d.index + 1)}), "lacks the data's label `0`"),
        (lambda d: (d[d.flag].reset_index(), {"weights": d.w}), "labels that the data lacks"),
        (lambda d: (pd.concat([d, d]), {"offset": pd.Series(np.ones(60))}), "labels that the data lacks"),
        (lambda d: (d, {"offset": d.z.set_axis(d.index // 2)}), "repeats the label `0`"),
        (lambda d: (d, {"subset": pd.Index([1, 2, 99])}), "label `99` is not in"),
        (lambda d: (pd.concat([d, d]), {"subset": d.index[3:]}), "label `3` does not occur as often"),
    ],
)
def test_labels_that_do_not_match_are_refused(simulate, arguments, message):
    data, options = arguments(simulate(30))
    with pytest.raises(bt.BattenError, match=message):
        bt.lm("y ~ x", data, **options)
