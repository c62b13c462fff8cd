"""`tidy`, and tables of several models in each format."""

import math

import numpy as np
import openpyxl
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import batten as bt
from batten.inference.summaries.model_table import p_text, rounded

AWKWARD = r'=1+1 <b>&"50%" $x_1$ | [a](b) \end{table} ~#^* --'


@pytest.fixture(scope="module")
def models(simulate):
    d = simulate(300)
    return {
        "Plain": bt.glm("event ~ flag + z", d, "binomial"),
        "Curved": bt.gam("event ~ flag + s(x) + (z | visit)", d, "binomial"),
    }


def test_tidy_has_every_kind_of_term(models, tmp_path):
    m = models["Curved"]
    table, summary = m.tidy(), m.summary()
    assert list(table["kind"]) == ["coefficient"] * 2 + ["smooth"] + ["random"] * 3
    assert_allclose(table[summary.coefficients.columns][:2], summary.coefficients)
    assert_allclose(table[["lower", "upper"]][:2], m.confint())
    assert_allclose(table.loc[["s(x)"], ["edf", "p_value"]], summary.smooths[["edf", "p_value"]])
    assert table.loc["sd(z | visit)", "estimate"] ** 2 == pytest.approx(m.random_covariance().loc["z", "z"])
    m.save(tmp_path / "m.batten")
    assert_frame_equal(bt.load(tmp_path / "m.batten").tidy(), table)


def test_tidy_as_ratios_by_profile_and_robust(models):
    m, limits = models["Plain"], ["estimate", "lower", "upper"]
    assert_allclose(m.tidy(True, method="profile", level=0.9)[limits][1:], m.odds_ratios(level=0.9))
    assert_allclose(m.tidy(True)["p_value"], m.tidy()["p_value"])
    own = m.robust_coefficients(cluster="g")
    assert_allclose(m.tidy(robust={"cluster": "g"})[own.columns], own)


def test_an_interval_reaches_zero_at_the_level_of_its_p_value(data):
    m = bt.gam("cost ~ flag + s(x, k = 4)", data[:20], "gamma")
    limits = m.tidy(level=1 - m.tidy().loc["flagTRUE", "p_value"]).loc["flagTRUE", ["lower", "upper"]]
    assert limits.abs().min() < 1e-9
    with pytest.warns(bt.BattenWarning, match="inverse link"):
        m.tidy(exponentiate=True)


@pytest.mark.parametrize(
    ("values", "se", "ratio", "expected"),
    [
        ([1.23456, 0.5, 1.969], 0.37, False, "1.23 0.50 1.97"),
        ([0.001, -0.5, 0.502], 0.25, False, "0.001 -0.500 0.502"),
        ([9.9999, 8.0, 12.0], 1.0, False, "10.0 8.0 12.0"),
        ([12345.6, 10000.2, 14691.0], 1200, False, "12346 10000 14691"),
        ([1.00042, 1.00021, 1.00063], 1.1e-4, True, "1.0004 1.0002 1.0006"),
        ([12.3, 0.004, 37822.5], 50, True, "12.300 0.004 37822.500"),
        ([2.5e-9, 1e-9, 4e-9], 8e-10, False, "2.50e-09 1.00e-09 4.00e-09"),
        ([3.0, 0.0, math.inf], math.inf, True, "3.00 0.00 inf"),
        ([251.405, 6.82], 6.82, False, "251.4 6.8"),
        ([0.0], math.nan, False, "0"),
    ],
)
def test_rounding(values, se, ratio, expected):
    assert rounded(values, se, 3, ratio) == expected.split()


def test_p_values_are_never_zero_or_one():
    assert [p_text(p) for p in (0, 0.0009, 0.0234, 1, math.nan)] == [
        "<0.001",
        "<0.001",
        "0.023",
        ">0.999",
        "",
    ]


def test_markdown_of_textbook_models():
    cars = bt.datasets.load("cars")
    table = bt.table(bt.lm("dist ~ speed", cars), bt.lm("dist ~ 1", cars), show="std_error", stars=True)
    assert table.to_markdown().splitlines() == [
        r"|             | Model 1: Estimate (SE) | Model 2: Estimate (SE) |",
        r"| :---------- | ---------------------: | ---------------------: |",
        r"| (Intercept) |          -17.6 (6.8)\* |       43.0 (3.6)\*\*\* |",
        r"| speed       |      3.93 (0.42)\*\*\* |                        |",
        r"| Rows        |                     50 |                     50 |",
        r"| R²          |                  0.651 |                  0.000 |",
        r"| AIC         |                  419.2 |                  469.8 |",
        "",
        r"\* p < 0.05, \*\* p < 0.01, \*\*\* p < 0.001",
    ]


def test_rows_are_chosen_named_and_put_on_each_models_scale(models):
    table = bt.table(models, exponentiate=[True, False], terms=["z", "flagTRUE"], labels={"z": "Dose"})
    frame = table.to_frame()
    assert list(frame.index[:4]) == ["Dose", "flagTRUE", "Rows", "Groups: visit"]
    assert frame.loc["Dose", ("Plain", "estimate")] == pytest.approx(np.exp(models["Plain"].coef["z"]))
    assert frame.loc["AIC", ("Curved", "estimate")] == models["Curved"].aic
    assert "Odds ratio (95% CI)" in repr(table)
    assert "Estimate (95% CI)" in repr(table)


@pytest.fixture(scope="module")
def awkward(models):
    return bt.table({AWKWARD: models["Plain"]}, labels={"z": AWKWARD, "Rows": "two\nlines"}, caption=AWKWARD)


def test_labels_stay_text_in_html(awkward):
    page = BeautifulSoup(awkward.to_html(), "html.parser")
    assert not page.find("b")
    assert [each.text for each in page.find_all(["caption", "th"])].count(AWKWARD) == 3


def test_labels_stay_text_in_latex(awkward):
    text = awkward.to_latex("tab:odds")
    escaped = (
        r"=1+1 $<$b$>$\&''50\%'' \$x\_1\$ \textbar{} {[}a](b) \textbackslash{}end\{table\} "
        r"\textasciitilde{}\#\textasciicircum{}{*} -{}-"
    )
    assert text.count(escaped) == 3
    assert text.count(r"\end{table}") == text.count(r"\label{tab:odds}") == 1
    assert r"two\textbackslash{}nlines & 300 &  \\" in text
    with pytest.raises(bt.BattenError, match="`label`"):
        awkward.to_latex("a}b")


def test_labels_stay_text_in_markdown(awkward):
    text = awkward.to_markdown()
    assert text.count(r'=1+1 &lt;b>&amp;"50%" \$x\_1\$ \| \[a\](b) \\end\{table\} \~\#\^\* --') == 3
    assert {line.replace(r"\|", "").count("|") for line in text.splitlines()[2:]} == {4}


def test_excel_has_numbers_and_no_formula(awkward, models, tmp_path):
    for _ in range(2):
        awkward.to_excel(path := tmp_path / "table.xlsx")
    sheet = openpyxl.load_workbook(path).active
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    assert (sheet["A4"].value, sheet["B1"].value) == (AWKWARD, f"{AWKWARD}: estimate")
    assert sheet["B4"].value == pytest.approx(models["Plain"].coef["z"], rel=1e-14)
    pd.DataFrame({"x": [1]}).to_excel(tmp_path / "data.xlsx")
    with pytest.raises(bt.BattenError, match="not replaced"):
        awkward.to_excel(tmp_path / "data.xlsx")


def test_ratios_are_named_for_what_they_are(data):
    fits = [bt.glm("Surv(cost, event) ~ z", data, family) for family in ("cox", "weibull")]
    table = bt.table(
        *fits, bt.glm("count ~ z", data, "zero_inflated_poisson").update("zero ~ x"), exponentiate=True
    )
    assert [each.split(": ")[1] for each in table.to_markdown().splitlines()[0].split("|")[2:-1:2]] == [
        f"{name} (95% CI) " for name in ("Hazard ratio", "Time ratio", "exp(Estimate)")
    ]
    assert table.to_frame().index[0] == "(Intercept)"


def test_a_doubtful_model_is_not_tabulated_in_silence():
    with pytest.warns(bt.BattenWarning):
        m = bt.glm("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, "binomial")
    with pytest.warns(bt.BattenWarning, match="`Model 1` are not to be trusted"):
        assert "inf" in repr(bt.table(m, exponentiate=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": ["Z"]}, "`z`"),
        ({"labels": {"Z": "Dose"}}, "`z`"),
        ({"labels": ["Dose"]}, "must map"),
        ({"exponentiate": [True]}, "1 entries for 2"),
        ({"exponentiate": "no"}, "True or False"),
        ({"show": "se"}, "`std_error`"),
        ({"digits": 0}, "digits"),
        ({"star": True}, "`stars`"),
        ({"robust": True, "method": "profile"}, "cannot be robust"),
    ],
)
def test_bad_requests(models, options, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.table(models, **options)
