"""What a summary says, and what intervals promise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt

load = bt.datasets.load


def test_summary_counts_missing_rows_but_not_those_left_out_on_purpose():
    data = load("airquality")
    m = bt.lm("Ozone ~ Wind", data, subset="Month > 6", weights="Day - 1")
    assert f"{data.query('Month > 6')['Ozone'].isna().sum()} rows were left out" in str(m.summary())


def test_summary_names_success_aliases_parameters_and_separation():
    data = load("wcgs").assign(twice=lambda d: 2 * d["age"])
    text = str(bt.glm("chd ~ age + twice", data, "binomial").summary())
    assert 'chd is "yes"' in text
    assert "singularities (aliased with other columns): `twice`" in text
    assert "theta = 1.2" in str(
        bt.glm("Days ~ Eth + Sex + Age + Lrn", load("quine"), "negative_binomial").summary()
    )
    with pytest.warns(bt.BattenWarning, match="separated"):
        m = bt.glm("y ~ x", {"x": np.arange(10.0), "y": np.arange(10) > 4}, "binomial")
    assert "separated" in str(m.summary())


def test_labels_stay_text_and_a_long_table_is_cut_only_in_print():
    levels = np.repeat([f"<b>{i:03}\x1b" for i in range(100)], 3)
    summary = bt.lm("y ~ g", {"g": levels, "y": np.random.default_rng(0).normal(size=300)}).summary()
    assert len(summary.coefficients) == 100
    assert "65 more" in str(summary)
    assert "\x1b" not in str(summary)
    assert "<b>" not in summary._repr_html_()
    assert "g&lt;b&gt;001" in summary._repr_html_()


@pytest.mark.parametrize(
    ("formula", "y", "said"),
    [
        ("y ~ poly(x, 3)", [1.0, 3, 2, 5], "No residual degrees"),
        ("y ~ x", [2.0, 4, 6, 8], "perfect"),
        ("y ~ x", [0.0, 0, 0, 0], "perfect"),
        ("y ~ 0", [1.0, 3, 2, 5], "No coefficients"),
    ],
)
def test_degenerate_fits_have_a_summary(formula, y, said):
    assert said in str(bt.lm(formula, {"x": np.arange(1.0, 5), "y": y}).summary())


def test_results_line_up_with_a_pandas_index():
    data = load("airquality").iloc[::-2]
    m = bt.lm("Wind ~ Ozone + factor(Month)", data)
    for table in (m.predict_interval(), m.predict_interval(data, kind="prediction"), m.predict_terms(data)):
        assert table.index.equals(data.index)
        assert table.isna().all(axis=1).equals(data["Ozone"].isna())
    terms = m.predict_terms()
    assert_allclose(terms.sum(axis=1, skipna=False) + terms.attrs["constant"], m.fitted)


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
@pytest.mark.parametrize(
    ("family", "link"),
    [("gamma", "inverse"), ("gamma", "identity"), ("inverse_gaussian", None), ("poisson", "sqrt")],
)
def test_intervals_are_ordered_and_in_range_for_awkward_links(family, link, kind):
    m = bt.glm("y ~ x", {"x": np.arange(6.0), "y": [9.0, 2, 14, 3, 6, 4]}, family, link)
    t = m.predict_interval({"x": np.linspace(-1, 7, 9)}, kind=kind, level=0.999)
    assert ((t["lower"] >= 0) & (t["lower"] <= t["fit"]) & (t["fit"] <= t["upper"])).all()


@pytest.mark.parametrize(
    ("family", "link", "draw"),
    [
        ("gamma", "log", lambda rng, mu: rng.gamma(6, mu / 6)),
        ("gaussian", "log", lambda rng, mu: rng.normal(mu, 20)),
        ("poisson", "log", lambda rng, mu: rng.poisson(mu)),
    ],
)
def test_prediction_intervals_cover_where_the_mean_is_uncertain(family, link, draw):
    rng, x, covered = np.random.default_rng(4), np.append(np.linspace(0, 1, 30), 2.0), []
    for _ in range(400):
        y = draw(rng, np.exp(5 + x))
        m = bt.glm("y ~ x", {"x": x[:-1], "y": y[:-1]}, family, link)
        t = m.predict_interval({"x": x[-1:]}, kind="prediction", level=0.9)
        covered.append(t["lower"].item() <= y[-1] <= t["upper"].item())
    assert_allclose(np.mean(covered), 0.9, atol=0.045)


@pytest.mark.parametrize("family", ["negative_binomial", "tweedie", "scaled_t", "beta"])
def test_prediction_intervals_hold_most_training_rows(family):
    data = load("airquality").assign(y=lambda d: d["Ozone"] / (200 if family == "beta" else 1)).dropna()
    t = bt.gam("y ~ s(Temp)", data, family).predict_interval(kind="prediction", level=0.8)
    assert 0.72 < data["y"].between(t["lower"], t["upper"]).mean() < 0.92


def test_trials_come_from_the_new_rows_or_from_weights():
    data = load("insurance")
    m = bt.glm("cbind(Claims, Holders - Claims) ~ Age", data, "binomial")
    own = m.predict_interval(data, kind="prediction")
    for weights in ("Holders", data["Holders"].to_numpy()):
        pd.testing.assert_frame_equal(m.predict_interval(data, kind="prediction", weights=weights), own)
    with pytest.warns(bt.BattenWarning, match="trials"):
        assert (m.predict_interval(data[["Age"]], kind="prediction")["upper"] == 1).all()


def test_intervals_are_written_to_a_file(tmp_path):
    data = load("chickweight")
    m = bt.gam('weight ~ s(Time, k = 5) + s(Chick, bs = "re")', data)
    path = m.predict_interval(data[["Time"]], exclude="s(Chick)", to=tmp_path / "bands.parquet")
    assert_allclose(pd.read_parquet(path)["fit"], m.predict(data, exclude="s(Chick)"))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"level": 95}, "between 0 and 1"),
        ({"kind": "predict"}, "prediction"),
        ({"kind": "prediction"}, "no distribution"),
        ({"kind": "prediction", "type": "link"}, "link scale"),
        ({"weights": 2}, "weights"),
    ],
)
def test_bad_requests_are_refused(options, said):
    with pytest.raises(bt.BattenError, match=said):
        bt.glm("Days ~ Age", load("quine"), "quasipoisson").predict_interval(**options)


def test_a_variance_that_has_vanished_has_no_finite_interval():
    formula = 'Days ~ Sex + s(Age, bs = "re") + s(Age, Eth, bs = "re")'
    gone = bt.gam(formula, load("quine"), "negative_binomial").variance_components().loc["s(Age)"]
    assert_allclose(gone, [0, 0, np.inf], atol=1e-3)
