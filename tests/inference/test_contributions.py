"""A row's contributions add up to its prediction, and their mean size is each term's importance."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import batten as bt


def test_a_linear_model_by_hand(data):
    m = bt.lm("y ~ x + z", data)
    centred = data[["x", "z"]] - data[["x", "z"]].mean()
    parts = centred * m.coef[["x", "z"]]
    expected = parts.abs().mean().sort_values(ascending=False)
    pd.testing.assert_series_equal(m.importance()["importance"], expected, check_names=False)
    np.testing.assert_allclose(m.importance()["share"], expected / expected.sum())

    table = m.contributions(row=7)
    assert list(table.index) == ["(baseline)", *parts.iloc[7].abs().sort_values(ascending=False).index]
    np.testing.assert_allclose(
        table["contribution"][["(baseline)", "x", "z"]], [data.y.mean(), *parts.iloc[7]]
    )
    errors = centred.iloc[7].abs() * np.sqrt(np.diag(m.vcov))[1:]
    np.testing.assert_allclose(table["se"][["(baseline)", "x", "z"]], [np.sqrt(m.scale / 300), *errors])
    assert table["value"]["x"] == f"x = {data.x[7]:.6g}"


@pytest.mark.parametrize(
    ("formula", "family", "parameter"),
    [
        ("count ~ s(x, by = g, k = 5) + poly(z, 2) + offset(log(w))", "poisson", None),
        ("event ~ 0 + g + te(x, z, k = 3) + (z | visit)", "binomial", None),
        ("y ~ x + lag(z, 1, time = t)", "gaussian", None),
        ("list(y ~ s(x), sigma ~ z + g + offset(w / 9))", "gaussian", "sigma"),
        ("Surv(cost, event) ~ s(x) + z + strata(flag)", "cox", None),
        ("visit ~ s(x) + z", "ordinal", None),
    ],
)
def test_contributions_add_up_and_average_to_the_importance(data, formula, family, parameter):
    data = data.assign(t=np.arange(300))
    m, few = bt.gam(formula, data, family), data[:6]
    tables = [m.contributions(few, row, parameter=parameter) for row in range(" lag(" in formula, 6)]
    link = m.predict(few, "link", parameter=parameter)[-len(tables) :]
    np.testing.assert_allclose([each["contribution"].sum() for each in tables], link, rtol=1e-9)
    if family != "ordinal":
        assert tables[-1]["prediction"].iloc[-1] == pytest.approx(m.predict(few, parameter=parameter)[-1])
    found = m.importance(few, parameter=parameter)["importance"]
    np.testing.assert_allclose(
        found, np.mean([each["contribution"][found.index].abs() for each in tables], axis=0)
    )
    pd.testing.assert_frame_equal(m.importance(parameter=parameter), m.importance(data, parameter=parameter))


def test_terms_of_the_same_columns_can_be_added_up(data):
    m = bt.gam("y ~ x + I(x^2) + s(z, by = g, k = 4) + g", data)
    terms, columns = (m.contributions(row=0, by=by)["contribution"] for by in ("term", "columns"))
    assert set(terms.index) == {"(baseline)", "x", "I(x^2)", "g", "s(z):g"}
    assert columns["x"] == pytest.approx(terms["x"] + terms["I(x^2)"])
    curve = m.predict_terms()[["x", "I(x^2)"]].sum(axis=1)
    found = m.importance(by="columns")["importance"]
    assert set(found.index) == {"x", "g", "g × z"}
    assert found["x"] == pytest.approx((curve - curve.mean()).abs().mean())


def test_frequencies_count_as_repeated_rows(data):
    repeated = bt.lm("y ~ x + g", data.loc[data.index.repeat(data.visit)])
    pd.testing.assert_frame_equal(
        bt.lm("y ~ x + g", data, frequencies="visit").importance(), repeated.importance()
    )


def test_classes_are_treated_alike_whichever_is_first(data):
    data = data.assign(choice=pd.cut(data.y, 3, labels=list("abc"), ordered=False))
    m = bt.glm("choice ~ x + z", data, "multinomial")
    other = bt.glm("relevel(choice, ref = 'c') ~ x + z", data, "multinomial")
    slopes = [0, m.coef["b: z"], m.coef["c: z"]]
    expected = (
        np.mean([abs(a - b) for a, b in combinations(slopes, 2)]) * (data.z - data.z.mean()).abs().mean()
    )
    assert m.importance()["importance"]["z"] == pytest.approx(expected)
    pd.testing.assert_frame_equal(m.importance(), other.importance(), rtol=1e-5)

    chances = m.predict(data[:1]).iloc[0].sort_values(ascending=False)
    for chosen, (own, rival) in ((None, chances.index[:2]), (chances.index[2], chances.index[[2, 0]])):
        table = m.contributions(row=0, parameter=chosen)
        assert table.attrs["classes"] == (own, rival)
        assert table["prediction"].iloc[-1] == pytest.approx(chances[own] / (chances[own] + chances[rival]))
        pd.testing.assert_frame_equal(table, other.contributions(row=0, parameter=chosen), rtol=1e-4)


def test_a_forecast_has_its_last_residual(data):
    m = bt.gam("y ~ z", data.sort_values("x").assign(t=np.arange(300)), correlation=bt.AR1("t"))
    table = m.contributions(new := {"z": [0.5], "t": [300]})
    assert table["total"].iloc[-1] == pytest.approx(m.predict(new)[0])
    assert table["total"].iloc[-2] == pytest.approx(m.predict({"z": [0.5]})[0])
    assert abs(table["contribution"]["(last residual)"]) > 0.01


def test_a_saved_model_and_a_file_of_rows(data, tmp_path):
    m = bt.gam("event ~ s(x) + g", data, "binomial")
    m.save(tmp_path / "model.batten")
    data.to_parquet(tmp_path / "rows.parquet")
    loaded = bt.load(tmp_path / "model.batten")
    pd.testing.assert_frame_equal(loaded.importance(tmp_path / "rows.parquet"), m.importance())
    pd.testing.assert_frame_equal(loaded.contributions(data[3:4]), m.contributions(row=3))
    with pytest.raises(bt.BattenError, match="Pass some as `new`"):
        loaded.importance()


def test_odd_rows(data):
    m = bt.gam("y ~ s(x) + g", data)
    odd = pd.DataFrame({"x": [np.nan, 0.5, 7.0], "g": ["a", "new", "a"]})
    pd.testing.assert_frame_equal(m.importance(pd.concat([odd[:2], data[["x", "g"]]])), m.importance())
    held = m.contributions(odd, 2, beyond="constant")["total"].iloc[-1]
    assert held == pytest.approx(m.predict(odd[2:], beyond="constant")[0])
    for row, message in ((0, "`x` is missing"), (1, "level `new`"), (3, "not among 3"), (None, "`row=`")):
        with pytest.raises(bt.BattenError, match=message):
            m.contributions(odd, row)
    with pytest.raises(bt.BattenError, match="Every row"):
        m.importance(odd[:2])


def test_the_figures_draw_the_tables(data):
    m = bt.gam("count ~ s(x) + z + g + flag + offset(log(w))", data, "poisson")
    (bars,) = m.plot_importance(most=3).axes
    np.testing.assert_allclose([each.get_width() for each in bars.patches], m.importance()["importance"][:3])
    (steps,), table = m.plot_contributions(row=0, most=2).axes, m.contributions(row=0)
    ends = [each.get_x() + each.get_width() for each in steps.patches]
    np.testing.assert_allclose(ends, table["total"].iloc[[1, 2, 4, 5]])
    assert [each.get_text() for each in steps.get_yticklabels()][3] == "2 more"
    pyplot.close("all")
