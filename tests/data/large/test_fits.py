"""Whole fits on Parquet, Polars and Dask give the answers of the fit in memory."""

import os
import pickle
from functools import cache

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit

import batten as bt
from batten.data.large.cluster import DaskTable

MODELS = {
    "lm": (bt.lm, "y ~ poly(x, 3) * g + scale(log(z)) + cut(exposure, 3)", {"weights": "exposure"}),
    "logistic": (bt.glm, "sick ~ ns(x, 4) + I(z - median(z)) + factor(site)", {"family": "binomial"}),
    "firth": (bt.glm, "sick ~ x + g", {"family": "binomial", "firth": True, "subset": "z > 1"}),
    "poisson": (bt.glm, "count ~ bs(x, df = 5) + g + offset(log(exposure))", {"family": "poisson"}),
    "tensor": (bt.gam, "y ~ te(x, z) + g + s(site, bs = 're')", {"frequencies": "times"}),
    "by": (bt.gam, "sick ~ s(x) + s(z, by = g, k = 5)", {"family": "binomial"}),
    "gamma": (bt.gam, "cost ~ s(x) + ti(x, z, k = 4)", {"family": "gamma", "link": "log", "method": "GCV"}),
    "theta": (bt.gam, "count ~ s(x, bs = 'cr') + g", {"family": "negative_binomial"}),
    "beta": (bt.gam, "share ~ s(x, bs = 'ps')", {"family": "beta", "method": "ML"}),
    "tweedie": (bt.gam, "claim ~ s(x)", {"family": "tweedie"}),
    "surface": (bt.gam, "y ~ s(x, z, k = 12)", {}),
    "shape": (bt.gam, "y ~ s(x) + s(z, shape = 'increasing')", {}),
}


def fit(name, data):
    fitter, formula, options = MODELS[name]
    return fitter(formula, data, **options)


def assert_same_fit(found, expected, rows):
    """Within a hundredth of a standard error, at rows from all over the data."""
    new = rows.iloc[::90].dropna()
    got, wanted = (each.predict_interval(new, type="link") for each in (found, expected))
    assert found.converged
    assert found.nobs == expected.nobs
    assert list(found.coef.index) == list(expected.coef.index)
    assert (abs(got.fit - wanted.fit) / wanted.se).max() < 0.01
    assert_allclose(got.se, wanted.se, rtol=2e-3)
    assert_allclose([found.edf, found.aic], [expected.edf, expected.aic], atol=0.02)


@pytest.fixture(scope="module")
def in_memory(rows):
    return cache(lambda name: fit(name, rows))


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_agrees_with_the_one_in_memory(name, large, rows, in_memory):
    assert_same_fit(fit(name, large), in_memory(name), rows)


def test_the_order_of_rows_does_not_matter(rows, tmp_path):
    rows.sample(frac=1, random_state=0).to_parquet(tmp_path / "shuffled.parquet", row_group_size=7000)
    assert_same_fit(fit("by", tmp_path / "shuffled.parquet"), fit("by", rows), rows)


def test_a_fit_survives_the_death_of_a_worker(client, folder, rows, tmp_path):
    def die_on_the_fifth_read(partition, partition_info=None):
        if partition_info and partition_info["number"] == 3:
            with (tmp_path / "reads").open("a") as reads:
                reads.write("x")
            if (tmp_path / "reads").stat().st_size == 5:
                os._exit(1)
        return partition

    before = set(client.run(os.getpid).values())
    frame = dd.read_parquet(folder)
    model = fit("by", frame.map_partitions(die_on_the_fifth_read, meta=frame))
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_same_fit(model, fit("by", rows), rows)


@pytest.mark.parametrize("name", ["lm", "poisson", "by"])
def test_tables_agree_with_those_in_memory(name, large, in_memory):
    found, expected = fit(name, large), in_memory(name)
    for table in (lambda m: m.summary().coefficients, bt.anova, lambda m: m.effect("x", by="g")):
        assert_frame_equal(table(found), table(expected), rtol=2e-3, atol=1e-4)
    assert found.null_deviance == pytest.approx(expected.null_deviance)


def test_single_terms_intervals_and_robust_errors_agree(folder, rows):
    found, expected = (bt.glm("sick ~ x + g", data, family="binomial") for data in (folder, rows))
    for table in (lambda m: m.drop1(), lambda m: m.confint(), lambda m: m.robust_vcov(cluster="site")):
        assert_frame_equal(table(found), table(expected), rtol=1e-3)


def test_nested_models_are_compared(large, rows):
    found, expected = (
        bt.anova(bt.lm("y ~ x + g", data), bt.gam("y ~ s(x) + g", data)) for data in (large, rows)
    )
    assert_frame_equal(found, expected, rtol=1e-4)


def test_plots_draw_the_curves_of_the_fit_in_memory(large, rows):
    plt.switch_backend("Agg")
    curves = []
    for data in (large, rows):
        model = bt.gam("y ~ s(x) + s(z) + g", data)
        curves.append(np.concatenate([line.get_ydata() for ax in model.plot().axes for line in ax.lines]))
        model.plot_effect("x", by="g")
        plt.close("all")
    assert_allclose(*curves, atol=1e-3)


def test_observed_rates_and_intervals_for_new_groups_agree(large, rows, tmp_path):
    formula = 'count ~ g + x + s(site, bs = "re") + offset(log(exposure))'
    found, expected = (bt.gam(formula, data, "poisson") for data in (large, rows))
    assert_frame_equal(found.observed_means("x", by="g"), expected.observed_means("x", by="g"))
    assert found.check().problems[0] == expected.check().problems[0]
    options = {"kind": "prediction", "exclude": "s(site)"}
    if isinstance(large, dd.DataFrame):
        bands = expected.predict_interval(large, **options).compute()
    else:
        bands = pd.read_parquet(expected.predict_interval(large, to=tmp_path / "bands.parquet", **options))
    assert_allclose(bands, expected.predict_interval(rows, **options))


def test_a_prediction_is_lazy_or_goes_to_a_file(large, rows, tmp_path):
    model = fit("by", rows)
    if isinstance(large, dd.DataFrame):
        assert isinstance(model.predict(large), dd.Series)
        means, bands = model.predict(large).compute(), model.predict_interval(large).compute()
    else:
        with pytest.raises(bt.BattenError, match="goes to a file"):
            model.predict(large)
        means = pd.read_parquet(model.predict(large, to=tmp_path / "means.parquet")).fit
        bands = pd.read_parquet(model.predict_interval(large, to=tmp_path / "bands.parquet"))
    assert_allclose(means, model.predict(rows))
    assert_allclose(bands, model.predict_interval(rows))


def test_a_saved_model_needs_no_data(large, rows, tmp_path):
    model = fit("by", large)
    model.save(tmp_path / "model.batten")
    loaded = bt.load(tmp_path / "model.batten")
    assert str(loaded.summary()) == str(model.summary())
    assert_allclose(loaded.predict(rows), model.predict(rows))


def test_what_needs_every_row_says_so(large):
    model = bt.gam("y ~ s(x)", large)
    for work in (
        lambda: model.fitted,
        model.residuals,
        model.influence,
        model.model_matrix,
        model.bootstrap,
        model.cross_validate,
        lambda: model.simulate(1),
        lambda: bt.loess("y ~ x", large),
    ):
        with pytest.raises(bt.BattenError, match="in memory"):
            work()
    with pytest.raises(bt.BattenError, match="a column's name"):
        bt.lm("y ~ x", large, weights=np.ones(model.nobs))


@pytest.mark.usefixtures("client")
def test_neither_the_rows_nor_the_model_are_sent_to_workers(folder, monkeypatch):
    sizes, make = [], DaskTable._job

    def measured(*arguments):
        job = make(*arguments)
        sizes.append(len(pickle.dumps(job)))
        return job

    monkeypatch.setattr(DaskTable, "_job", measured)
    monkeypatch.setattr(DaskTable, "__getstate__", lambda _: pytest.fail("The table was pickled."))
    model = fit("by", dd.read_parquet(folder))
    model.summary(), model.effect("x"), model.partial_effect("s(x)"), model.predict()
    assert 0 < max(sizes) < 8 * model.nobs


@pytest.mark.parametrize(
    ("fitter", "formula", "family", "most"),
    [
        (bt.glm, "y ~ x + g", "gaussian", 3),
        (bt.gam, "y ~ s(x)", "gaussian", 4),
        (bt.gam, "sick ~ s(x)", "binomial", 8),
    ],
)
def test_passes_are_few(folder, fitter, formula, family, most):
    assert fitter(formula, folder, family=family)._fit.data.table.passes <= most


@pytest.mark.parametrize("seed", range(2))
def test_a_tail_that_the_starting_sample_misses_costs_few_passes(seed, tmp_path):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 0.8, 300_000)
    sick = rng.random(len(x)) < expit(1.5 * np.tanh(x / 2) - 0.7)
    pd.DataFrame({"x": x, "sick": sick}).to_parquet(tmp_path / "tail.parquet")
    assert bt.gam("sick ~ s(x)", tmp_path / "tail.parquet", family="binomial")._fit.data.table.passes <= 8
