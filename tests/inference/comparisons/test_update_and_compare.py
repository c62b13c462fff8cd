"""Refitting, and comparing only what can be compared."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import batten as bt


def test_update_is_the_fit_written_out(d):
    m = bt.lm("amount ~ scale(x) + g", d, weights="n")
    pairs = [
        (m.update("log(.) ~ . - g + z"), bt.lm("log(amount) ~ scale(x) + z", d, weights="n")),
        (m.update(data=d[:90], weights=None), bt.lm("amount ~ scale(x) + g", d[:90])),
        (
            m.update(family="gamma").update(link="log"),
            bt.glm("amount ~ scale(x) + g", d, "gamma", "log", weights="n"),
        ),
        (m.update("~ g + s(x)"), bt.gam("amount ~ g + s(x)", d, weights="n")),
        (m.update("~ s(x)").update(method="GCV"), bt.gam("amount ~ s(x)", d, weights="n", method="GCV")),
    ]
    for updated, direct in pairs:
        assert updated._fit.request.kind == direct._fit.request.kind
        assert_allclose(updated.coef, direct.coef)


def test_update_keeps_knots_and_sp_for_the_smooths_that_stay(d):
    m = bt.gam("y ~ s(x, bs = 'cc') + s(z)", d, knots={"x": [0, 1]}, sp=[2.0, 3.0])
    assert m.update("~ . - s(x, bs = 'cc') + s(u)").sp["s(z)"] == 3.0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"famly": "poisson"}, "`family`"),
        ({"formula": "~ . + s(z)"}, "firth=False"),
        ({"formula": "~ . + zz"}, "zz"),
    ],
)
def test_update_refuses(d, changes, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.glm("event ~ x", d, "binomial", firth=True).update(**changes)


def test_different_rows_are_named_with_the_cause(d):
    d.loc[[3, 7], "z"] = d.loc[[5, 9], "u"] = np.nan
    for function in bt.anova, bt.aic_table:
        with pytest.raises(
            bt.BattenError, match=r"positions 5, 9, because of missing values in `u`.*3, 7.*`z`"
        ):
            function(bt.lm("y ~ z", d), bt.lm("y ~ u", d))
    with pytest.raises(bt.BattenError, match=r"subset `x > 0\.5`"):
        bt.anova(bt.lm("y ~ x", d), bt.lm("y ~ x + g", d, subset="x > 0.5"))


def test_different_responses_and_weights_are_refused(d):
    m = bt.lm("amount ~ x", d)
    for other, message in [
        (m.update("log(.) ~ ."), "responses differ"),
        (m.update(data=d.assign(amount=d.amount + 1)), "different values"),
        (m.update(weights="n"), "weights"),
    ]:
        with pytest.raises(bt.BattenError, match=message):
            bt.anova(m, other)


def test_the_same_rows_in_another_table_are_compared(d):
    d.loc[:9, "z"] = np.nan
    large, kept = bt.lm("y ~ x + poly(u, 2) + z", d), d.dropna()
    wanted = bt.anova(large.update("~ . - z", data=kept), large.update(data=kept))
    assert_allclose(bt.anova(large.update("~ . - z", data=kept[::-1]), large), wanted)


def test_aic_table(d):
    models = {"line": bt.glm("count ~ x", d, "poisson"), "curve": bt.gam("count ~ s(x)", d, "poisson")}
    table = bt.aic_table(**models)
    assert_allclose(table[["df", "aic", "bic"]], [[m.aic_df, m.aic, m.bic] for m in models.values()])
    assert table["weight"].idxmax() == "curve"
    quasi = [m.update(family="quasipoisson") for m in models.values()]
    assert_allclose(bt.aic_table(*quasi)["qaic"].iloc[0], quasi[0].deviance / quasi[1].scale + 2 * 3)
    with pytest.raises(bt.BattenError, match="no AIC"):
        bt.aic_table(models["line"], quasi[1])


def test_poisson_against_negative_binomial_is_tested_on_the_boundary(d):
    m = bt.glm("count ~ x", d, "poisson")
    wider = m.update(family="negative_binomial")
    row = bt.anova(m, wider).iloc[1]
    assert_allclose(row[["df", "statistic"]], [1, 2 * (wider.loglik - m.loglik)])
    assert_allclose(row["p_value"], stats.chi2.sf(row["statistic"], 1) / 2)


def test_other_links_are_not_tested(d):
    m = bt.glm("event ~ x", d, "binomial")
    with pytest.warns(bt.BattenWarning, match="not nested"):
        assert bt.anova(m, m.update("~ . + z", link="probit"))["p_value"].isna().all()


@pytest.mark.parametrize(
    "call",
    [
        lambda f, d, **k: bt.lm(f"y ~ {f}", d, **k),
        lambda f, d, **k: bt.glm(f"count ~ {f}", d, "poisson", **k),
    ],
)
def test_files_and_frequencies_give_the_same_tables(d, call, tmp_path):
    repeated = d.loc[d.index.repeat(d.n)].reset_index(drop=True)
    repeated.loc[repeated.x < 0.1, "z"] = d.loc[d.x < 0.1, "z"] = np.nan
    repeated.to_parquet(tmp_path / "rows.parquet", row_group_size=100)
    formula = "x * g + z + u"
    wanted = call(formula, repeated)
    for data, options in (
        (tmp_path / "rows.parquet", {}),
        (dd.from_pandas(repeated, 3), {}),
        (d, {"frequencies": "n"}),
    ):
        m = call(formula, data, **options)
        for table in (
            bt.anova,
            lambda m: m.drop1(),
            lambda m: bt.anova(m.update("~ . - u"), m),
            lambda m: bt.step(m).path.iloc[:, 1:],
            lambda m: m.confint("z"),
            lambda m: m.robust_vcov("HC3"),
            lambda m: m.robust_vcov(cluster="h"),
            lambda m: m.correlation(),
        ):
            assert_allclose(table(m), table(wanted), rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_sequential_table_with_aliased_and_many_levelled_terms(family):
    rng, n = np.random.default_rng(1), 4000
    d = {"x": rng.random(n), "id": rng.integers(0, 600, n), "z": rng.random(n), "y": rng.poisson(9, n)}
    terms = ["x", "I(2 * x)", "I(id < 300)", "factor(id)", "z"]
    fits = [bt.glm("y ~ " + " + ".join(["1", *terms[:count]]), d, family) for count in range(6)]
    table = bt.anova(fits[-1])
    assert_allclose(table["resid_deviance"], [m.deviance for m in fits])
    assert_allclose(table["resid_df"], [m.df_residual for m in fits])


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_a_smooth_held_straight_has_the_likelihood_of_the_line_under_ml(d, family):
    line = bt.gam("amount ~ g + z", d, family, "log", method="ML", weights="n")
    straight = line.update(". ~ g + s(z, sp = 1e12)")
    assert_allclose([line.loglik, line.score], [straight.loglik, straight.score], atol=1e-3)


@pytest.mark.parametrize("method", ["REML", "GCV"])
def test_a_smooth_that_is_a_line_is_not_significant_against_the_line(method):
    x = np.linspace(0, 1, 200)
    data = {"x": x, "y": x + np.resize([1.0, -1.0], 200)}
    line, smooth = bt.lm("y ~ x", data), bt.gam("y ~ s(x)", data, method=method)
    assert smooth.edf < 2.001
    assert np.isnan(bt.anova(line, smooth)["p_value"]).all()
    assert np.isnan(smooth.update("~ x").add1("~ . + s(x)")["p_value"]).all()
