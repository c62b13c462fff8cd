"""Models with a formula for each parameter: their formulas, their terms, and what must not change them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

import batten as bt
from batten.fitting.fit_warnings import warn_about

FORMULAS = ["y ~ s(x, k = 6) + f", "sigma ~ s(z, k = 5)"]


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 600
    x, z, g = rng.random(n), rng.random(n), rng.integers(70, size=n)
    effects = rng.normal(0, 0.5, (2, 70))
    table = {"x": x, "z": z, "g": g, "h": rng.integers(65, size=n), "f": rng.choice(["a", "b"], n)}
    table |= {"w": rng.uniform(0.5, 2, n), "times": rng.integers(1, 4, n)}
    table["y"] = np.sin(4 * x) + effects[0, g] + x * effects[1, g] + np.exp(z - 1) * rng.normal(size=n)
    table["catch"] = rng.poisson(table["w"] * np.exp(1 + x)) * (rng.random(n) < expit(2 - 3 * z))
    table["grade"] = np.digitize(3 * x + z + rng.logistic(size=n), [1, 2, 3])
    return pd.DataFrame(table | {"size": rng.choice(["low", "middle", "high"], n)})


@pytest.fixture(scope="module")
def model(data):
    return bt.gam(FORMULAS, data)


def test_a_glm_is_at_the_maximum_of_the_likelihood_with_its_weights_and_offsets(data):
    found = bt.glm(
        ["y ~ x + offset(z)", "sigma ~ z + offset(log(w))"], data, weights="w", frequencies="times"
    )

    def minus(b):
        sigma = np.exp(b[2] + b[3] * data.z) * data.w / np.sqrt(data.w)
        return -data.times @ stats.norm.logpdf(data.y, b[0] + b[1] * data.x + data.z, sigma)

    best = optimize.minimize(minus, np.zeros(4))
    assert list(found.coef.index) == ["(Intercept)", "x", "sigma: (Intercept)", "sigma: z"]
    assert_allclose(found.coef, best.x, atol=1e-5)
    assert found.aic == pytest.approx(2 * best.fun + 8)


@pytest.mark.parametrize(
    "formulas", [[FORMULAS[0], "~ s(z, k = 5)"], f"list({FORMULAS[0]}, ~s(z, k = 5))", tuple(FORMULAS)]
)
def test_every_way_to_write_the_list_gives_one_model(data, model, formulas, tmp_path):
    bt.gam(formulas, data, "gaulss").save(tmp_path / "model")
    loaded = bt.load(tmp_path / "model")
    assert list(loaded.summary().smooths.index) == ["s(x)", "sigma: s(z)"]
    assert_allclose(loaded.coef, model.coef)
    assert_allclose(loaded.update(data=data).coef, model.coef)


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y ~ x", "nu ~ x"], {}, "no parameter of the gaussian family called `nu`.*`mu`, `sigma`"),
        (["y ~ x", "~ x", "~ x"], {}, "at most 2, for `mu`, `sigma`"),
        (["y ~ x", "~ x", "sigma ~ z"], {}, "`sigma` has two formulas"),
        (["y ~ x", "log(sigma) ~ x"], {}, "one parameter's name"),
        (["catch ~ x", "zero ~ x"], {"family": "poisson"}, "takes one formula, for `mu`"),
        (["catch ~ x", "theta ~ x"], {"family": bt.families.NegativeBinomial(2)}, "fixes `theta`"),
        (["y ~ x", "sigma ~ y"], {}, "The response `y` cannot be a term"),
        (FORMULAS, {"method": "GCV"}, 'Use method="REML"'),
        ([], {}, "empty"),
        ("ordered(grade, levels = 0:4) ~ x", {"family": "ordinal"}, "in the class `4`"),
        ("y ~ x", {"family": "multinomial"}, "at most 30 classes"),
        ("size ~ z", {"family": "ordinal"}, "what order"),
    ],
)
def test_mistakes_are_named(data, formulas, options, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.gam(formulas, data, **options)


@pytest.mark.parametrize(
    "formulas",
    [
        ['y ~ s(x) + s(g, bs = "re")', 'sigma ~ s(h, bs = "re")'],
        ['y ~ s(h, bs = "re")', 'sigma ~ z + s(g, bs = "re")'],
        ["y ~ x + (x | g)", "sigma ~ z + (1 | h)"],
        ["y ~ te(x, z, k = 3)", "sigma ~ s(z, by = f, k = 4)"],
        ['y ~ s(x, k = "auto")', 'sigma ~ s(z, k = "auto")'],
        ['y ~ s(x, f, bs = "sz", k = 4)', 'sigma ~ s(z, shape = "increasing")'],
        ["y ~ x + I(2 * x)", "sigma ~ 0 + f + z + I(z + 1)"],
    ],
)
def test_any_term_predicts_what_was_fitted(data, formulas, tmp_path):
    found = bt.gam(formulas, data)
    found.save(tmp_path / "model")
    assert found.converged
    for each in (found, bt.load(tmp_path / "model")):
        values = each.predict_parameters(data)
        assert stats.norm.logpdf(data.y, values["mu"], values["sigma"]).sum() == pytest.approx(found.loglik)
        band = each.predict_interval(data[:5], "link", parameter="sigma")
        rows = each.model_matrix(data[:5], parameter="sigma")
        covariance = each.vcov.loc[rows.columns, rows.columns].fillna(0)
        assert_allclose(band["fit"], np.log(values["sigma"][:5]), atol=1e-9)
        assert_allclose(band["se"] ** 2, (rows @ covariance * rows).sum(axis=1), rtol=1e-6)


def test_the_unit_of_the_response_changes_nothing(data, model):
    other = bt.gam(FORMULAS, data.assign(y=1e-6 * data.y + 1e-3))
    assert_allclose(other.z_scores(), model.z_scores(), atol=1e-4)
    assert other.summary().r_squared == pytest.approx(model.summary().r_squared, abs=1e-5)
    assert_allclose(other.summary().smooths, model.summary().smooths, rtol=1e-2, atol=1e-6)


def test_a_value_that_one_formula_lacks_leaves_its_row_out_of_all(data):
    gaps = data.assign(z=data.z.where(data.index > 9))
    found = bt.glm(["y ~ x", "sigma ~ z"], gaps)
    assert found.missing == 10
    assert_allclose(found.coef, bt.glm(["y ~ x", "sigma ~ z"], data[10:]).coef)
    assert np.isnan(found.predict_quantiles(gaps, 0.9)[0.9]).sum() == 10
    assert found.drop1(parameter="sigma").loc["z", "deviance"] == pytest.approx(
        -2 * bt.glm("y ~ x", data[10:]).loglik
    )


@pytest.mark.parametrize(
    ("formulas", "family"),
    [(["catch ~ s(x, k = 5)", "zero ~ z"], "zero_inflated_poisson"), ("grade ~ x + f", "ordinal")],
)
def test_parquet_and_dask_give_the_same_model(data, formulas, family, tmp_path):
    dask = pytest.importorskip("dask.dataframe")
    data.sort_values("grade").to_parquet(path := tmp_path / "rows.parquet", row_group_size=100)
    expected = bt.gam(formulas, data, family)
    for source in (path, pieces := dask.from_pandas(data, 3)):
        found = bt.gam(formulas, source, family)
        assert_allclose(found.predict(data), expected.predict(data), rtol=1e-4)
        assert found.summary().r_squared == pytest.approx(expected.summary().r_squared, rel=1e-4)
    assert_allclose(expected.predict(pieces).compute(), expected.predict(data))
    assert_allclose(expected.z_scores(pieces).compute(), expected.z_scores())
    expected.predict_parameters(path, to=tmp_path / "out.parquet", keep="x")
    written = pd.read_parquet(tmp_path / "out.parquet").sort_values("x").drop(columns="x")
    assert_allclose(written, expected.predict_parameters(data.sort_values("x")))


def test_the_mean_has_the_standard_error_of_the_delta_method(data):
    found = bt.glm(["catch ~ x + offset(log(w))", "zero ~ z"], data, "zero_inflated_poisson")
    new, b = data[:6], found.coef.to_numpy()
    zero = expit(b[2] + b[3] * new.z)
    mean = new.w * np.exp(b[0] + b[1] * new.x) * (1 - zero)
    slopes = np.array([mean, mean * new.x, -mean * zero, -mean * zero * new.z])
    band = found.predict_interval(new)
    assert_allclose(band["fit"], mean)
    assert_allclose(band["se"] ** 2, np.einsum("ki,kl,li->i", slopes, found.vcov, slopes))
    assert_allclose(found.posterior(new, 4000).std(axis=1), band["se"], rtol=0.05)
    averaged = found.effect("z", at={"z": [0.3]}, average=True)["fit"][0]
    assert averaged == pytest.approx(found.predict(data.assign(z=0.3)).mean())


def test_cut_points_are_those_of_polr(data):
    found = bt.glm("grade ~ x + z", data, "ordinal")
    assert list(found.coef.index) == ["x", "z", "0|1", "1|2", "2|3"]
    eta = data[["x", "z"]] @ found.coef[:2]
    below = expit(found.coef[2:].to_numpy() - eta.to_numpy()[:, None])
    assert_allclose(found.predict().cumsum(axis=1).iloc[:, :3], below)
    assert_allclose(found.predict(type="link"), eta)
    assert_allclose(found.predict_parameters().iloc[0], [eta[0], *found.coef[2:]])
    assert_allclose(found.effect("x", n=4).groupby("x")["fit"].sum(), 1.0)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_two_classes_are_a_logistic_regression(data, family):
    found, logistic = (bt.glm("I(grade > 1) ~ x + f", data, each) for each in (family, "binomial"))
    assert found.aic == pytest.approx(logistic.aic)
    assert_allclose(found.predict_interval(parameter="TRUE"), logistic.predict_interval(), rtol=1e-5)
    assert_allclose(found.influence()["leverage"], logistic.influence()["leverage"], rtol=1e-5)
    errors = (each.robust_coefficients("HC0")["std_error"].sort_values() for each in (found, logistic))
    assert_allclose(*errors, rtol=1e-5)
    scores = (each.cross_validate(3).log_score for each in (found, logistic))
    assert_allclose(*scores, rtol=1e-5)
    limits = (each.odds_ratios(method="profile") for each in (found, logistic))
    assert_allclose(*limits, rtol=1e-4)


def test_update_anova_and_step_reach_each_parameter(data):
    steady = bt.glm("y ~ x", data)
    changing = steady.update("sigma ~ z")
    test = bt.anova(steady, changing).iloc[1]
    assert (test["df"], test["statistic"]) == pytest.approx((1, 2 * (changing.loglik - steady.loglik)))
    assert steady.update("sigma ~ 1").aic == pytest.approx(steady.aic)
    both = changing.update(["~ . + f", "~ . + w"])
    assert [str(each) for each in both.formulas.values()] == ["y ~ x + f", "sigma ~ z + w"]
    assert str(bt.step(both, parameter="sigma", criterion="bic").model.formulas["sigma"]) == "sigma ~ z"
    assert list(bt.anova(both).index) == ["NULL", "x", "f", "sigma: z", "sigma: w"]


def test_a_response_beyond_the_fitted_limit_has_an_infinite_deviance(data):
    found = bt.glm("x ~ z", data, "gev")
    assert found.predict_parameters()["xi"][0] < 0
    assert found.holdout_error(data.assign(x=9.0))["deviance"] == np.inf


def test_random_effects_of_one_grouping_say_whose_they_are(data):
    found = bt.gam(["y ~ x + (1 | g)", "sigma ~ (1 | g)"], data)
    assert list(found.random_covariance("g")) == ["(Intercept)", "sigma: (Intercept)"]


def test_a_term_is_found_in_its_own_parameter(model):
    curve = model.partial_effect("s(z)")
    for term, parameter in (("sigma: s(z)", None), ("z", "sigma")):
        pd.testing.assert_frame_equal(model.partial_effect(term, parameter=parameter), curve)
    assert_allclose(np.diff(model.effect("z", type="link", parameter="sigma")["fit"]), np.diff(curve["fit"]))
    with pytest.raises(bt.BattenError, match="not on the scale of this parameter"):
        model.plot_effect("z", parameter="sigma", observed=True)


def test_a_further_formula_may_read_the_columns_of_the_response(data):
    days = data.assign(day=np.arange(len(data)), rate=data.y / data.w, last=data.y.shift())
    for written, plain in [
        (["I(y / w) ~ x", "sigma ~ log(w)"], ["rate ~ x", "sigma ~ log(w)"]),
        (["y ~ x", "sigma ~ abs(lag(y, time = day))"], ["y ~ x", "sigma ~ abs(last)"]),
    ]:
        assert_allclose(bt.glm(written, days).coef, bt.glm(plain, days).coef)
    dotted = bt.glm(["I(y / w) ~ x", "sigma ~ ."], data[["y", "w", "x"]])
    assert str(dotted.formulas["sigma"]) == "sigma ~ x"


def test_a_spread_that_collapses_only_in_the_starting_sample_is_fitted():
    d = pd.DataFrame({"f": ["rare"] * 300 + ["usual"] * 45_000})
    d["y"] = np.r_[2.0, np.ones(299), np.random.default_rng(0).normal(size=45_000)]
    sigma = bt.glm(["y ~ f", "sigma ~ f"], d).predict_parameters().sigma
    assert_allclose(sigma, d.groupby("f").y.transform("std", ddof=0), rtol=1e-4)


@pytest.mark.parametrize(
    ("terms", "advice"),
    [("s(z)", "A curve for `sigma`"), ("f", "too few rows for a `sigma`"), ("1", "Simplify the model")],
)
def test_the_advice_on_convergence_suits_the_formula_of_the_spread(data, terms, advice):
    fit = bt.gam(["y ~ s(x)", f"sigma ~ {terms}"], data)._fit
    with pytest.warns(bt.BattenWarning, match=advice):
        warn_about(replace(fit, solution=replace(fit.solution, converged=False)))


def test_a_term_is_excluded_for_every_class_by_its_own_name(simulate):
    m = bt.glm("g ~ x + z", data := simulate(200), "multinomial")
    assert_allclose(m.predict(data, exclude="z"), m.predict(data.assign(z=0.0)))
