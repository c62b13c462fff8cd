"""Ways of saying the same thing give the same fit."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import batten as bt
from batten.data import table

MODELS = {
    "lm": (bt.lm, "y", ["poly(x, 3)", "g * z", "flag"]),
    "lm with knots": (bt.lm, "y", ["ns(x, df = 4)", "scale(z)", "cut(w, 3)"]),
    "poisson": (partial(bt.glm, family="poisson"), "count", ["x", "g", "offset(log(w))"]),
    "probit": (partial(bt.glm, family="binomial", link="probit"), "event", ["x", "z", "g"]),
    "gam": (bt.gam, "y", ["s(x)", "s(z, bs = 'cr')", "g"]),
    "gcv": (partial(bt.gam, method="GCV"), "y", ["s(x, bs = 'ps')", "z"]),
    "binomial gam": (partial(bt.gam, family="binomial"), "event", ["s(x)", "z", "s(g, bs = 're')"]),
    "gamma gam": (partial(bt.gam, family="gamma", link="log"), "cost", ["s(x, by = flag)", "z"]),
    "tensor": (partial(bt.gam, method="ML"), "y", ["te(x, z, k = 4)", "g"]),
    "negative binomial": (partial(bt.gam, family="negative_binomial"), "spread", ["s(x)", "z"]),
}


@pytest.fixture(params=MODELS)
def fit(request):
    fitter, response, terms = MODELS[request.param]
    return lambda data, order=1, **options: fitter(
        f"{response} ~ {' + '.join(terms[::order])}", data, **options
    )


def test_row_order(fit, data, assert_same_fit):
    shuffled = data.sample(frac=1, random_state=1)
    a, b = fit(data), fit(shuffled)
    assert_same_fit(a, b, data)
    np.testing.assert_allclose(a.residuals()[shuffled.index], b.residuals(), atol=1e-5)


def test_term_order(fit, data, assert_same_fit):
    assert_same_fit(fit(data), fit(data, order=-1), data)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_units_of_covariates(fit, data, assert_same_fit, factor, shift):
    other = data.assign(x=data.x * factor + shift, z=data.z / factor - shift)
    assert_same_fit(fit(data), fit(other), data, other)


@pytest.mark.parametrize("method", ["REML", "ML", "GCV", "LOOCV"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e7)])
def test_units_of_the_response(data, method, factor, shift):
    a = bt.gam("y ~ s(x) + z", data, method=method)
    b = bt.gam("y ~ s(x) + z", data.assign(y=data.y * factor + shift), method=method)
    np.testing.assert_allclose((b.fitted - shift) / factor, a.fitted, atol=1e-5)
    assert b.scale / factor**2 == pytest.approx(a.scale, rel=1e-5)


def test_chunk_size(fit, data, assert_same_fit, monkeypatch):
    whole = fit(data)
    monkeypatch.setattr(table, "CHUNK_ROWS", 37)
    monkeypatch.setattr("batten.learning.training.FEW_ROWS", 0)
    assert_same_fit(whole, fit(data.sort_values("g")), data)


def test_thread_count_changes_no_bit(fit, data, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 50)
    monkeypatch.setattr("batten.learning.training.FEW_ROWS", 0)
    found = []
    for threads in "13":
        monkeypatch.setenv("BATTEN_THREADS", threads)
        found.append(fit(data).coef)
    pd.testing.assert_series_equal(*found, check_exact=True)


def test_a_frequency_is_a_repeated_row(fit, data, assert_same_fit):
    repeated = data.loc[data.index.repeat(data.visit - 1)]
    assert_same_fit(
        fit(repeated, weights="1 + flag"), fit(data, weights="1 + flag", frequencies="visit - 1"), repeated
    )


@pytest.mark.parametrize("argument", ["weights", "frequencies", "subset"])
def test_a_row_that_does_not_count_is_no_row(fit, data, assert_same_fit, argument):
    kept = ((data.g != "a") & (data.x < 0.9)).values
    spoilt = data.assign(z=np.where(kept, data.z, 1e6))
    assert_same_fit(fit(data[kept]), fit(spoilt, **{argument: kept}), data[kept])


def test_an_incomplete_row_is_no_row(fit, data, assert_same_fit):
    kept = data.g != "a"
    model = fit(data.assign(x=data.x.where(kept)))
    assert_same_fit(fit(data[kept]), model, data[kept])
    np.testing.assert_array_equal(np.isnan(model.residuals()), ~kept)


@pytest.mark.parametrize("container", [pl.DataFrame, pa.table, dict])
def test_containers(fit, data, container):
    other = container(data.to_dict("list"))
    a, b = fit(data), fit(other)
    pd.testing.assert_series_equal(a.coef, b.coef, check_exact=True)
    np.testing.assert_array_equal(a.predict(data), b.predict(other))


@pytest.mark.parametrize("name", ["gam", "gcv", "binomial gam", "gamma gam", "tensor"])
def test_its_own_smoothing_parameters_reproduce_a_fit(data, name):
    fitter, response, terms = MODELS[name]
    formula = f"{response} ~ {' + '.join(terms)}"
    model = fitter(formula, data)
    for sp in (model.sp, list(model.sp), dict(model.sp)):
        again = fitter(formula, data, sp=sp)
        np.testing.assert_allclose(again.fitted, model.fitted, atol=1e-6)
        assert again.edf == pytest.approx(model.edf, abs=1e-5)


@pytest.mark.parametrize("rows", [300, 50_000])
@pytest.mark.parametrize("terms", ["t + I(t^2)", "t + I(t^2) + g", "g * t", "t * z"])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_epoch_seconds_lose_no_digits(simulate, assert_same_fit, rows, terms, response, family):
    near = simulate(rows).assign(t=lambda d: np.round(d.x * 30 * 86400))
    far = near.assign(t=near.t + 1.7e9)
    a, b = (bt.glm(f"{response} ~ {terms}", each, family) for each in (near, far))
    assert_same_fit(a, b, near[:50], far[:50])
    assert b.coef.notna().all()


@pytest.mark.parametrize("container", [pd.DataFrame, dict])
def test_editing_the_data_afterwards_changes_nothing(data, container):
    mine, weights = (
        container({name: data[name].to_numpy(copy=True) for name in data}),
        data.w.to_numpy(copy=True),
    )
    model, expected = (bt.gam("y ~ s(x) + g", each, weights=weights) for each in (mine, data))
    residuals, summary = expected.residuals(), str(expected.summary())
    weights[:] = 1
    for name, value in (("x", 0.5), ("y", 0.0), ("g", "a"), ("z", 1.0)):
        if container is dict:
            mine[name][:100] = value
        else:
            mine.loc[:100, name] = value
    np.testing.assert_array_equal(model.residuals(), residuals)
    assert str(model.summary()) == summary
    assert model.update(". ~ . + z").deviance == expected.update(". ~ . + z").deviance


def test_the_unit_of_tweedie_weights_does_not_change_the_noise():
    rng = np.random.default_rng(0)
    x, w = rng.random(2000), rng.uniform(0.5, 2, 2000)
    y = rng.gamma(rng.poisson(2 * w * np.exp(x / 2)), np.exp(x / 2) / (2 * w))
    for unit in (1, 100):
        rows = {"x": x, "y": y, "w": unit * w}
        m = bt.glm("y ~ x", rows, "tweedie", weights="w")
        assert m.residuals("quantile").std() == pytest.approx(1, abs=0.06)
        assert m.simulate(5, seed=0).to_numpy().std() == pytest.approx(y.std(), rel=0.1)
        limits = m.predict_interval(rows, kind="prediction")
        assert np.mean(y > limits.upper) == pytest.approx(0.025, abs=0.01)
