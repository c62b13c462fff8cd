"""Which rows a missing value costs, and which rows a function learns from."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten as bt


@pytest.fixture
def gappy(data):
    data = data.assign(g=data.g.astype(object))
    data.loc[::7, "z"], data.loc[::5, "g"] = np.nan, None
    return data


@pytest.mark.parametrize(
    ("term", "by_hand"),
    [
        ("is.na(z)", lambda d: d.z.isna()),
        ("ifelse(is.na(z), 0, z)", lambda d: d.z.fillna(0)),
        ("ifelse(is.na(z), mean(z), z)", lambda d: d.z.fillna(d.z.mean())),
        ("ifelse(flag, z, x)", lambda d: d.z.where(d.flag, d.x)),
        ("pmax(x, z, na.rm = TRUE)", lambda d: d[["x", "z"]].max(axis=1)),
        ("I(flag & z > 0)", lambda d: (d.z > 0).astype(float).where(d.z.notna()).where(d.flag, 0)),
        ("I(g %in% c('a', 'b'))", lambda d: d.g.isin(["a", "b"])),
        ("I(x - mean(z))", lambda d: d.x),
        ("factor(g, exclude = NULL)", lambda d: d.g.fillna("none")),
        ("addNA(g)", lambda d: d.g.fillna("none")),
        ("addNA(cut(z, c(-1, 0, 1)))", lambda d: pd.cut(d.z, [-1, 0, 1]).cat.codes.astype(str)),
        ("factor(sign(z), exclude = NULL)", lambda d: np.sign(d.z).fillna(0).astype(str)),
        ("factor(g, exclude = 'a')", lambda d: d.g.fillna("none").where(d.g != "a")),
        (
            "factor(g, c(NA, 'b'), exclude = NULL)",
            lambda d: d.g.fillna("none").where(d.g.isna() | (d.g == "b")),
        ),
        ("factor(g, exclude = c('a', NA))", lambda d: d.g.where(d.g != "a")),
        ("cut(x, c(0.2, 0.5, 0.7), labels = FALSE)", lambda d: pd.cut(d.x, [0.2, 0.5, 0.7], labels=False)),
        ("exp(z)", lambda d: np.exp(d.z)),
    ],
)
def test_a_row_is_left_out_only_if_its_term_is_missing(gappy, term, by_hand):
    m, want = bt.lm(f"y ~ {term}", gappy), bt.lm("y ~ v", gappy.assign(v=by_hand(gappy)))
    assert (m.nobs, m.missing) == (want.nobs, want.missing)
    assert_allclose(m.fitted, want.fitted)
    assert_allclose(m.predict(gappy), want.fitted)
    assert_allclose(m.predict(gappy[:1]), want.fitted[:1])


def test_the_level_of_missing_values_is_not_the_label_na(gappy, tmp_path):
    term = "factor(g, exclude = NULL)"
    assert bt.lm(f"y ~ {term}", gappy).coef.index[-1] == f"{term}NA"
    gappy["g"] = gappy.g.replace("d", "NA")
    m = bt.lm(f"y ~ 0 + {term}", gappy)
    assert_allclose(m.coef[f"{term}<NA>"], gappy.y[gappy.g.isna()].mean())
    assert_allclose(m.coef[f"{term}NA"], gappy.y[gappy.g == "NA"].mean())
    m.save(tmp_path / "model")
    assert_allclose(bt.load(tmp_path / "model").predict(gappy), m.fitted)


def test_weights_offsets_and_smooths_see_missing_values_in_any_source(gappy):
    formula = "y ~ s(ifelse(is.na(z), 0, z)) + addNA(g) + offset(ifelse(is.na(z), 1, 0))"
    weights = "ifelse(is.na(z), 1, w)"
    m = bt.gam(formula, gappy, weights=weights)
    assert m.nobs == len(gappy)
    lazy = pl.from_pandas(gappy).lazy()
    assert_allclose(bt.gam(formula, lazy, weights=weights).predict(gappy), m.fitted, atol=1e-5)


def test_bad_values_matter_only_in_rows_that_are_fitted(gappy):
    gappy.loc[0, ["w", "cost"]] = -9, 0
    assert bt.lm("y ~ z + ns(log(cost), 2)", gappy, weights="w").nobs == gappy.z.count()
    with pytest.raises(bt.BattenError, match="negative value -9"):
        bt.lm("y ~ is.na(z)", gappy, weights="w")
    with pytest.raises(bt.BattenError, match="not a number"):
        bt.lm("y ~ ifelse(is.na(z), 1, log(z))", gappy)


def _knots(x):
    return "ns(x, knots = c({}, {}), Boundary.knots = c({}, {}))".format(*x.quantile([1 / 3, 2 / 3, 0, 1]))


@pytest.mark.parametrize("column", ["y", "z"])
def test_functions_learn_from_rows_that_other_columns_lose(data, column):
    data.loc[data.x > 0.7, column] = np.nan
    for learned, given in (
        ("ns(x, 3)", _knots(data.x)),
        ("scale(x)", f"I((x - {data.x.mean()}) / {data.x.std()})"),
    ):
        assert_allclose(bt.lm(f"y ~ {learned} + z", data).coef, bt.lm(f"y ~ {given} + z", data).coef)


@pytest.mark.parametrize("argument", ["subset", "weights", "frequencies"])
def test_functions_learn_within_the_subset_and_from_positive_weights(data, argument):
    data.loc[data.x < 0.2, "z"] = np.nan
    m = bt.lm("y ~ ns(x, 3) + z", data, **{argument: "x < 0.8"})
    assert_allclose(m.coef, bt.lm(f"y ~ {_knots(data.x[data.x < 0.8])} + z", data[data.x < 0.8]).coef)


def test_a_subset_that_the_user_writes_with_is_na_is_their_own(gappy):
    assert_allclose(
        bt.lm("y ~ ns(x, 3)", gappy, subset="!is.na(z)").coef,
        bt.lm("y ~ ns(x, 3)", gappy[gappy.z.notna()]).coef,
    )


@pytest.mark.parametrize(("fitter", "rest"), [(bt.lm, "w"), (bt.gam, "s(w, k = 4)"), (bt.backfit, "s(w)")])
def test_submodels_keep_what_their_parent_learned(data, fitter, rest):
    data["noise"] = np.where(data.x > 0.7, np.nan, data.index % 2)
    learned, given = (
        fitter(f"y ~ {term} + z + noise + {rest}", data, subset="visit > 1")
        for term in ("ns(x, 3)", _knots(data.x[data.visit > 1]))
    )
    assert_allclose(learned.drop1(), given.drop1(), rtol=1e-5)
    chosen = [bt.step(each, criterion="bic").model for each in (learned, given)]
    assert "noise" not in chosen[0].coef
    assert chosen[0].nobs == learned.nobs
    assert_allclose(chosen[0].fitted, chosen[1].fitted, atol=1e-6)


def test_submodels_keep_the_rows_that_is_na_keeps(gappy):
    m = bt.lm("y ~ is.na(z) + addNA(g) + x", gappy)
    assert_allclose(m.drop1().deviance["addNA(g)"], bt.lm("y ~ is.na(z) + x", gappy).deviance)
    m = bt.gam("y ~ is.na(g) + s(x) + log(z + 9)", gappy)
    want = bt.gam("y ~ is.na(g) + s(x)", gappy[gappy.z.notna()])
    assert_allclose(m.drop1().deviance["log(z + 9)"], want.deviance)


def test_a_terms_table_has_the_level_of_missing_values(gappy):
    assert bt.lm("y ~ addNA(g)", gappy).partial_effect("addNA(g)")["addNA(g)"].tolist() == [*"abcd", "NA"]
    assert bt.lm("y ~ is.na(g)", gappy).partial_effect("is.na(g)")["is.na(g)"].tolist() == [False, True]
