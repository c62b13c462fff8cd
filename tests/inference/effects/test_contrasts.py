"""Contrasts against emmeans, and against the model's own predictions and coefficients."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import batten as bt

EXPECTED = json.loads(Path(__file__).with_name("contrasts.json").read_text())
RESULTS = ["fit", "se", "lower", "upper", "p_value"]


def assert_as_emmeans(table, name):
    for column, values in EXPECTED[name].items():
        assert_allclose(table[column], np.array(values, float), rtol=2e-3 if column == "p_value" else 2e-5)


@pytest.fixture(scope="module")
def quine():
    return bt.datasets.load("quine")


@pytest.fixture(scope="module")
def line(quine):
    return bt.lm("Days ~ Age * Sex + Eth", quine)


@pytest.mark.parametrize("adjust", ["holm", "tukey", "bonferroni", "sidak", "fdr", "none"])
def test_each_adjustment(line, adjust):
    table = line.contrast("Age", adjust=adjust)
    assert list(table) == ["contrast", *RESULTS]
    assert list(table["contrast"][:4]) == ["F1 - F0", "F2 - F0", "F2 - F1", "F3 - F0"]
    assert_as_emmeans(table, adjust)


def test_each_level_of_by_is_a_family_of_its_own(line):
    table = line.contrast("Age", by="Sex")
    assert list(table["Sex"]) == ["F"] * 6 + ["M"] * 6
    assert_as_emmeans(table, "by")


def test_against_one_level(line):
    assert_as_emmeans(line.contrast("Age", reference="F1"), "reference")


def test_rate_ratios(quine):
    table = bt.glm("Days ~ Age * Sex + Eth", quine, "poisson").contrast("Age", type="ratio")
    assert table["contrast"][0] == "F1 / F0"
    assert_as_emmeans(table, "ratio")


def test_risk_difference_and_relative_risk_from_a_logistic_model():
    m = bt.glm("chd ~ dibpat * age + sbp", bt.datasets.load("wcgs"), "binomial")
    assert_as_emmeans(m.contrast("dibpat"), "risk_difference")
    assert_as_emmeans(m.contrast("dibpat", type="response_ratio"), "risk_ratio")


def test_a_cox_model_gives_hazard_ratios():
    m = bt.glm("Surv(time, died) ~ sex * age", bt.datasets.load("lung").dropna(), "cox")
    assert_as_emmeans(m.contrast("sex"), "cox")


def test_strata_have_no_hazard_ratio(data):
    m = bt.glm("Surv(cost, event) ~ z + strata(flag)", data, "cox")
    for call in (
        lambda: m.contrast("flag"),
        lambda: m.effect("flag", reference=False),
        lambda: m.difference("z", "flag"),
    ):
        with pytest.raises(bt.BattenError, match="own baseline hazard"):
            call()
    assert_allclose(m.contrast("z", by="flag", at={"z": [0, 1]})["fit"], np.exp(m.coef["z"]))


def test_a_contrast_that_needs_an_empty_cell_is_missing(quine, tmp_path):
    m = bt.lm("Days ~ Age * Lrn", quine)
    with pytest.warns(bt.BattenWarning, match="cannot tell `SL - AL`"):
        assert_as_emmeans(m.contrast("Lrn", by="Age"), "empty_cell")
    m.save(tmp_path / "m.batten")
    with pytest.warns(bt.BattenWarning, match="no telling"):
        bt.load(tmp_path / "m.batten").contrast("Lrn", by="Age")


def test_a_repeated_column_spoils_no_other_contrast(data):
    one = bt.glm("event ~ g + z", data, "binomial")
    two = bt.glm("event ~ g + z + I(2 * z)", data, "binomial")
    assert_frame_equal(two.contrast("g"), one.contrast("g"))


def test_a_contrast_of_a_random_slope_is_the_populations():
    m = bt.gam("weight ~ Time + Diet + (Time | Chick)", bt.datasets.load("chickweight"))
    own = m.tidy()[["estimate", "std_error", "lower", "upper", "p_value"]]
    assert_allclose(m.contrast("Time", at={"Time": [3, 4]})[RESULTS], own.loc[["Time"]], rtol=1e-6)
    assert_allclose(m.contrast("Diet", adjust="none")[RESULTS][:1], own.loc[["Dietd2"]], rtol=1e-6)
    named = m.contrast("Time", at={"Time": [3, 4], "Chick": "c1"})
    rows = {"Time": [3, 4], "Chick": ["c1", "c1"], "Diet": ["d1", "d1"]}
    assert_allclose(named["fit"], np.diff(m.predict(rows)))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("count ~ g + s(x, by = g, k = 5) + offset(log(w))", "poisson"),
        ("count ~ g + z", "zero_inflated_poisson"),
        (["cost ~ g + z", "sigma ~ g"], "lognormal"),
        ("ordered(visit) ~ g * z", "ordinal"),
        ("factor(visit) ~ g + z", "multinomial"),
    ],
)
def test_it_is_the_mean_change_in_the_predictions(data, formula, family):
    m = bt.gam(formula, data, family)
    change = np.asarray(m.predict(data.assign(g="c")) - m.predict(data.assign(g="a"))).mean(axis=0)
    table = m.contrast("g")
    assert_allclose(table["fit"][table["contrast"] == "c - a"], change)


@pytest.mark.parametrize("type", ["response", "link", "ratio", "response_ratio"])
@pytest.mark.parametrize("average", [False, True])
def test_a_curve_against_a_reference_is_made_of_contrasts(data, type, average):
    m = bt.gam("event ~ s(x) + g * z", data, "binomial")
    options = {"at": {"x": [0.2, 0.5, 0.9]}, "reference": 0.2, "type": type, "average": average}
    curve = m.effect("x", **options)[RESULTS[:4]]
    assert list(curve.iloc[0]) == ([1, 0, 1, 1] if "ratio" in type else [0, 0, 0, 0])
    assert_allclose(curve[1:], m.contrast("x", **options)[RESULTS[:4]])


def test_exp_of_a_difference_in_means_is_called_no_ratio(line, quine):
    with pytest.warns(bt.BattenWarning, match="response_ratio"):
        line.contrast("Eth", type="ratio")
    logged = bt.lm("log(Days + 1) ~ Eth", quine)
    assert_allclose(logged.contrast("Eth", type="ratio")["fit"], np.exp(logged.coef["EthN"]))


def test_simultaneous_intervals_of_a_balanced_design_are_tukeys():
    m = bt.lm("breaks ~ wool * tension", bt.datasets.load("warpbreaks"))
    table = m.contrast("tension", simultaneous=True)
    assert_allclose((table["upper"] - table["fit"]) / table["se"], 3.420258 / np.sqrt(2), rtol=0.02)


def test_robust_errors(data):
    m = bt.lm("y ~ flag + z", data)
    own = m.robust_coefficients(cluster="visit").loc[["flagTRUE"]]
    table = m.contrast("flag", robust={"cluster": "visit"})
    assert_allclose(table[RESULTS], own[["estimate", "std_error", "lower", "upper", "p_value"]])


def test_frequencies_and_missing_rows_count_as_they_do_in_the_fit(data):
    data.loc[:20, "z"] = np.nan
    counted = bt.glm("event ~ g * z", data, "binomial", frequencies="visit")
    repeated = bt.glm("event ~ g * z", data.dropna().loc[lambda d: d.index.repeat(d["visit"])], "binomial")
    for type in ("response", "link"):
        assert_frame_equal(counted.contrast("g", type=type), repeated.contrast("g", type=type))


def test_parquet_and_dask_give_the_same_in_one_pass(data, tmp_path):
    expected, reads = bt.glm("event ~ g * z", data, "binomial").contrast("g"), []
    data.to_parquet(tmp_path / "d.parquet")
    assert_frame_equal(bt.glm("event ~ g * z", tmp_path / "d.parquet", "binomial").contrast("g"), expected)
    frame = dd.from_map(
        lambda rows: reads.append(rows) or data[rows], [slice(100), slice(100, 300)], meta=data[:0]
    )
    m = bt.glm("event ~ g * z", frame, "binomial")
    reads.clear()
    assert_frame_equal(m.contrast("g"), expected)
    assert len(reads) == 2


def test_a_loaded_model_gives_the_contrasts_that_need_no_rows(data, tmp_path):
    m = bt.gam("count ~ g * flag + s(x)", data, "poisson")
    m.save(tmp_path / "m.batten")
    loaded = bt.load(tmp_path / "m.batten")
    for options in ({"by": "flag", "type": "ratio"}, {"average": False}):
        assert_frame_equal(loaded.contrast("g", **options), m.contrast("g", **options))
    for options in ({"type": "ratio"}, {"by": "flag"}):
        with pytest.raises(bt.BattenError, match="average=False"):
            loaded.contrast("g", **options)


def test_labels_cannot_be_misread():
    d = pd.DataFrame({"y": [1, 2, 4, 3, 7, 9], "age": ["18-29", "30+"] * 3, "contrast": list("aabbcc")})
    table = bt.lm("y ~ age + contrast", d).contrast("age", by="contrast")
    assert list(table.columns[:2]) == ["contrast_", "contrast"]
    assert set(table["contrast"]) == {"30+ - (18-29)"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variable": "age"}, "`Age`"),
        ({"variable": ["Age", "Sex"]}, "one variable"),
        ({"adjust": "hlom"}, "`holm`"),
        ({"type": "odds"}, "`response_ratio`"),
        ({"reference": "F9"}, "F9"),
        ({"reference": "F0", "adjust": "tukey"}, "all pairs"),
        ({"at": {"Age": ["F0", "F0"]}}, "two values"),
        ({"robust": {"clusters": "Sex"}}, "`cluster`"),
        ({"level": 95}, "level"),
    ],
)
def test_bad_requests(line, options, message):
    with pytest.raises(bt.BattenError, match=message):
        line.contrast(**{"variable": "Age"} | options)


def test_too_many_pairs_are_refused(data):
    with pytest.raises(bt.BattenError, match="499,500 contrasts"):
        bt.lm("y ~ x", data).contrast("x", at={"x": np.arange(1000)})
