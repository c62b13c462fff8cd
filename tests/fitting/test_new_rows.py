"""New rows are matched to the training data by meaning, whatever their types."""

import numpy as np
import pandas as pd
import pytest

import batten as bt


@pytest.fixture(scope="module")
def rows(simulate):
    return simulate(300).assign(day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.index, "D"))


@pytest.fixture(scope="module")
def model(rows):
    return bt.gam("y ~ s(x) + g + flag + factor(visit) + day", rows)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("x", "float32"),
        ("x", "Float64"),
        ("x", object),
        ("g", "category"),
        ("g", pd.CategoricalDtype(list("zdcba"), ordered=True)),
        ("g", object),
        ("flag", int),
        ("flag", "boolean"),
        ("visit", float),
        ("visit", "uint8"),
        ("visit", str),
        ("visit", "category"),
        ("day", "datetime64[s]"),
    ],
)
def test_other_types(model, rows, name, dtype):
    np.testing.assert_allclose(model.predict(rows[:3].astype({name: dtype})), model.fitted[:3], atol=1e-6)


@pytest.mark.parametrize("name", ["x", "g", "flag", "visit", "day"])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_column_of_missing_values(model, rows, name, gap):
    np.testing.assert_array_equal(model.predict(rows[:3].assign(**{name: gap})), [np.nan] * 3)


def test_one_row_and_none(model, rows):
    np.testing.assert_allclose(model.predict(rows.iloc[0].to_dict()), model.fitted[:1])
    for empty in (rows[:0], {name: [] for name in rows}):
        assert model.predict(empty).shape == (0,)
        assert model.predict_interval(empty).shape == (0, 4)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("g", "e", "`g` has the level `e`.*`a`, `b`"),
        ("visit", 9, "level `9`"),
        ("x", "high", "`x` holds labels"),
        ("x", np.inf, "`x` is infinite"),
        ("day", "2020-01-01", "`day` held dates"),
        ("x", pd.Timestamp("2020-01-01"), "`x` held no dates"),
    ],
)
def test_refusals(model, rows, name, value, message):
    with pytest.raises(bt.BattenError, match=message):
        model.predict(rows[:3].assign(**{name: value}))


def test_a_missing_column(model, rows):
    with pytest.raises(bt.BattenError, match="no column `flag`"):
        model.predict(rows.drop(columns="flag"))


def test_an_offset_array_is_asked_for_again(rows):
    model = bt.glm("count ~ x", rows, "poisson", offset=rows.z.to_numpy())
    np.testing.assert_allclose(model.predict(rows, offset=rows.z), model.fitted)
    with pytest.raises(bt.BattenError, match="pass `offset=`"):
        model.predict(rows)


@pytest.mark.parametrize(
    ("formula", "kept"),
    [
        ("y ~ g + x", "g != 'a'"),
        ("y ~ s(x, by = g)", "g != 'a'"),
        ("y ~ log(count) + offset(1 / count)", "count > 0"),
    ],
)
def test_own_rows_that_were_left_out_and_have_no_answer(rows, formula, kept):
    model = bt.gam(formula, rows, subset=kept)
    np.testing.assert_allclose(model.predict(), model.fitted)
    np.testing.assert_allclose(model.predict_interval()["fit"], model.fitted)
    np.testing.assert_array_equal(model.predict_terms().isna().all(axis=1), np.isnan(model.fitted))


def test_own_rows_are_written_although_the_weights_were_an_array(rows, tmp_path):
    model = bt.lm("y ~ x", rows, weights=rows.w.to_numpy())
    np.testing.assert_allclose(
        pd.read_parquet(model.predict(to=tmp_path / "fit.parquet"))["fit"], model.fitted
    )


def test_a_file_of_new_rows_keeps_labels_that_look_like_numbers(tmp_path):
    m = bt.lm("y ~ site", {"site": ["01", "01", "02", "02"], "y": [1.0, 3.0, 6.0, 8.0]})
    (tmp_path / "new.csv").write_text("site\n02\n01\n")
    assert m.predict(tmp_path / "new.csv") == pytest.approx([7, 2])
