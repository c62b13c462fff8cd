"""What all the smoothers do with awkward input, and with bad input."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from batten import BattenError, BattenWarning, ksmooth, loess, lowess, smooth_spline

SMOOTHERS = {
    "loess": lambda x, y, **options: loess("y ~ x", {"x": x, "y": y}, **options),
    "robust loess": lambda x, y, **options: loess("y ~ x", {"x": x, "y": y}, family="symmetric", **options),
    "lowess": lowess,
    "ksmooth": ksmooth,
    "smooth_spline": smooth_spline,
}
RNG = np.random.default_rng(5)
X = RNG.random(120)
Y = np.sin(6 * X) + RNG.normal(0, 0.3, 120)


@pytest.fixture(params=SMOOTHERS)
def fit(request):
    return SMOOTHERS[request.param]


def test_missing_rows_keep_their_place(fit):
    x, y = np.r_[np.nan, 0.5, X], np.r_[1.0, np.nan, Y]
    m = fit(x, y)
    assert_allclose(m.fitted, np.r_[np.nan, np.nan, fit(X, Y).fitted])
    assert_allclose(m.residuals(), y - m.fitted)
    assert_allclose(m.predict_interval()["fit"], m.fitted)
    assert_array_equal(np.isnan(m.predict([np.nan, 0.5, np.inf, 1e200])), [True, False, True, True])
    assert "120, and 2 left out with missing values" in repr(m)


def test_order_units_and_origin_change_nothing(fit):
    order = np.argsort(Y)
    moved = fit(1.7e9 + 1e6 * X[order], 1e3 + 1e-3 * Y[order])
    assert_allclose((moved.fitted - 1e3) * 1e3, fit(X, Y).fitted[order], atol=1e-5)


def test_dates_are_numbers(fit):
    days = pd.Series(pd.to_datetime((1000 * X).round(), unit="D"))
    m = fit(days, Y)
    assert_allclose(m.predict(days), fit((1000 * X).round(), Y).fitted)
    assert m.curve()["x"].dtype.kind == "M"


def test_a_fit_is_immutable_and_pickles(fit):
    x, y = X.copy(), Y.copy()
    m = fit(x, y)
    x[:], y[:] = 0, 0
    assert_allclose(pickle.loads(pickle.dumps(m)).predict_interval(), fit(X, Y).predict_interval())
    with pytest.raises(FrozenInstanceError):
        m.sample = None
    with pytest.raises(ValueError, match="read-only"):
        m.fitted[0] = 0


def test_a_prediction_interval_adds_the_noise(fit):
    m = fit(X, Y)
    assert_allclose(
        m.predict_interval(X, kind="prediction")["se"] ** 2, m.predict_interval(X)["se"] ** 2 + m.scale
    )
    assert m.predict_interval([]).shape == (0, 4)


@pytest.mark.parametrize(
    "x",
    [
        np.r_[np.zeros(80), 1:21],
        np.r_[np.zeros(80), 10 + 1e-3 * np.arange(20)],
        np.r_[np.zeros(9000), 1:1000],
        np.arange(100) % 2,
        np.arange(9000) % 3,
        np.r_[X, 1e9],
        np.exp(30 * X),
        np.r_[X, X + 1e-15],
    ],
    ids=["ties", "far cluster", "many ties", "two", "three", "outlier", "skewed", "near ties"],
)
def test_awkward_x_gives_a_sensible_fit(fit, x):
    y = 5 + np.random.default_rng(1).normal(0, 0.1, len(x))
    m = fit(x, y)
    assert_allclose(m.fitted, 5, atol=0.5)
    assert np.isfinite(m.curve()).all(axis=None)


@pytest.mark.parametrize("x", [np.r_[np.zeros(60), 10 + 1e-3 * np.arange(60)], np.r_[X[:-1], 1e9]])
def test_loess_does_not_blow_up_in_a_gap(x):
    """A local parabola can leave the range of y there, but only as far as its standard error admits."""
    curve = loess("y ~ x", {"x": x, "y": Y}, 0.4).curve(n=2000)
    beyond = np.abs(curve["fit"] - curve["fit"].clip(Y.min(), Y.max()))
    assert (beyond <= 1.5 * curve["se"]).all()
    assert beyond.max() < 3 * np.ptp(Y)


def test_loess_leaves_out_a_predictor_that_repeats_another():
    twice = loess("y ~ a + b", {"a": X, "b": 3 * X, "y": Y})
    assert_allclose(twice.predict_interval(), loess("y ~ x", {"x": X, "y": Y}).predict_interval())


def test_a_far_outlier_in_x_leaves_the_spline_of_the_rest_alone():
    x, y = np.r_[X, 1e9], np.r_[Y, 0]
    assert_allclose(smooth_spline(x, y).fitted[:-1], smooth_spline(X, Y).fitted, atol=0.02)
    assert smooth_spline(x, y, df=2).edf == pytest.approx(2, abs=0.01)


def test_a_spline_of_an_exact_line_is_that_line():
    assert smooth_spline(X, 3 * X).edf == pytest.approx(2)


@pytest.mark.parametrize("n", [2, 3, 50, 6000])
def test_a_constant_response_is_its_own_fit(fit, n):
    assert_allclose(fit(np.arange(n), np.full(n, 2.5)).fitted, 2.5)


@pytest.mark.parametrize("name", ["loess", "lowess", "ksmooth"])
def test_a_constant_x_gives_the_mean(name):
    assert_allclose(SMOOTHERS[name](np.ones(4), [1, 2, 4, 5]).predict([1, 2]), 3)


@pytest.mark.parametrize("name", ["loess", "robust loess", "smooth_spline"])
def test_weight_zero_is_no_row_and_the_unit_of_weight_is_free(name):
    weights = np.arange(120) % 3
    m, kept = SMOOTHERS[name](X, Y, weights=7 * weights), weights > 0
    without = SMOOTHERS[name](X[kept], Y[kept], weights=weights[kept])
    assert_allclose(m.predict_interval(X), without.predict_interval(X), atol=1e-7)
    assert_allclose(m.fitted, without.predict(X), atol=1e-7)


def test_lowess_keeps_rare_events_unless_told_to_resist_them():
    rng = np.random.default_rng(0)
    x, y = rng.random(2000), rng.random(2000) < 0.1
    assert_allclose(lowess(x, y).fitted, 0.1, atol=0.05)
    assert lowess(x, y, iterations=3).fitted.max() < 0.01


def test_rounding_errors_are_not_outliers():
    x = [0.2, 0.4, 0.6, 1.5, 1.6, 1.7, 2.6, 2.7, 2.9, 3.2, 3.3, 4.9]
    for y in Y.reshape(10, 12):
        assert_allclose(lowess(x, y, 0.3).fitted, y)


def test_loess_freezes_what_its_formula_learns():
    d = pd.DataFrame({"x": X, "y": Y, "w": 1 + X}, index=np.arange(120)[::-1])
    m = loess("y ~ I(x - mean(x))", d, weights="1 / w")
    table = m.predict_interval(d.iloc[:5])
    assert_allclose(table["fit"], loess("y ~ x", d, weights=1 / (1 + X)).fitted[:5])
    assert table.index.equals(d.index[:5])


def test_an_interpolating_fit_has_no_standard_errors():
    with pytest.warns(BattenWarning, match="passes through every row"):
        assert loess("y ~ x", {"x": X, "y": Y}, 0.01).predict_interval()["se"].isna().all()


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([], [], "no rows"),
        ([1, 2, 3], [1, 2], "differ in length"),
        ([1, np.nan], [np.nan, 2], "missing"),
        ([1, 2, np.inf], [1, 2, 3], "`x` is infinite in row 2"),
        ([1, 2, 3], [1, 1e200, 3], "`y` is over 1e.100 in row 1"),
        (["a", "b"], [1, 2], "needs numbers"),
        (np.ones((3, 2)), [1, 2, 3], "`x`"),
    ],
)
def test_bad_data_is_refused(fit, x, y, message):
    with pytest.raises(BattenError, match=message):
        fit(x, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: loess("y ~ 1", d), "one to four"),
        (lambda d: loess("y ~ s(x)", d), "plain predictors"),
        (lambda d: loess("y ~ poly(x, 2)", d), "one number for each row"),
        (lambda d: loess("y ~ x", d, span=0), "`span`"),
        (lambda d: loess("y ~ x", d, span="gcv"), "Did you mean `GCV`"),
        (lambda d: loess("y ~ x", d, degree=3), "`degree`"),
        (lambda d: loess("y ~ x", d, family="binomial"), "symmetric"),
        (lambda d: loess("y ~ x", d, weights=-X), "negative"),
        (lambda d: loess("y ~ x", d, weights=[1, 2]), "2 weights for 120 rows"),
        (lambda d: loess("y ~ x + I(y^2)", d).predict([1]), "Pass a table"),
        (lambda d: lowess(X, 1.0), "Give a vector"),
        (lambda d: lowess(X, Y, iterations=-1), "`iterations`"),
        (lambda d: lowess(X, Y).predict_interval(level=95), "probability"),
        (lambda d: ksmooth(X, Y, "gauss"), "normal"),
        (lambda d: ksmooth(X, Y, bandwidth=np.nan), "`bandwidth`"),
        (lambda d: smooth_spline(X, Y, df=4, lam=1), "only one"),
        (lambda d: smooth_spline(X, Y, df=500), "`df` is 500"),
        (lambda d: smooth_spline([1, 1], [1, 2]), "one distinct value"),
    ],
)
def test_bad_options_are_refused(call, message):
    with pytest.raises(BattenError, match=message):
        call({"x": X, "y": Y})
