"""Effective doses, ratios, influence and robust errors, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.inference.estimates import profile_likelihood


@pytest.fixture
def budworm():
    return bt.datasets.load("budworm").assign(dose=lambda d: 2.0**d.ldose)


@pytest.fixture
def d():
    return bt.datasets.load("simulated")


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_a_dose_through_a_transform(budworm, link):
    m, p = (
        bt.glm("cbind(numdead, numalive) ~ log(dose)", budworm, "binomial", link),
        np.array([0.02, 0.5, 0.95]),
    )
    log_dose = (m.family.link.link(p) - m.coef.iloc[0]) / m.coef.iloc[1]
    gradient = np.c_[np.ones(3), log_dose] / m.coef.iloc[1]
    se = np.sqrt(np.diag(gradient @ m.vcov.to_numpy() @ gradient.T))
    assert_allclose(m.effective_dose("log(dose)", p)[["dose", "se"]], np.c_[log_dose, se], rtol=1e-6)
    assert_allclose(m.effective_dose("dose", p)[["dose", "se"]].T, np.exp(log_dose) * [p**0, se], rtol=1e-6)


def test_doses_through_a_smooth_by_group(budworm):
    m = bt.gam("cbind(numdead, numalive) ~ sex + s(ldose, k = 5)", budworm, "binomial")
    table = m.effective_dose("ldose", [0.3, 0.6], by="sex").reset_index()
    assert_allclose(m.predict(table.assign(ldose=table.dose)), table.p)
    assert_allclose(m.effective_dose("ldose", 0.6, {"sex": "M"})["se"], table["se"].iloc[-1])


def test_a_dose_that_is_not_one_number(d):
    m = bt.lm("I(4 * x1 * (1 - x1) + y / 100) ~ poly(x1, 2) + g", d)
    with pytest.warns(bt.BattenWarning, match="2 values") as caught:
        assert m.effective_dose("x1", 0.5)["dose"].item() < 0.5
    assert caught[0].filename == __file__
    with pytest.warns(bt.BattenWarning, match="never"):
        assert m.effective_dose("x1", 9).isna().all(axis=None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.effective_dose("ldose", 50), "between 0 and 1"),
        (lambda m: m.effective_dose("sex"), "must be a number"),
        (lambda m: m.effective_dose("dosage"), "`ldose`"),
        (lambda m: m.effective_dose("ldose", at={"sex": "X"}), "`X`"),
        (lambda m: m.confint(level=95), "level"),
        (lambda m: m.confint("sexm"), "`sexM`"),
        (lambda m: m.rate_ratios(), "log link"),
        (lambda m: m.robust_vcov("HC9"), "HC3"),
        (lambda m: m.robust_vcov("HC3", cluster="sex"), "independent rows"),
        (lambda m: m.robust_vcov(cluster=np.ones(12)), "one cluster"),
        (lambda m: m.robust_vcov(cluster=[np.nan, 1, 2] * 4), "missing"),
        (lambda m: m.update("~ . - 1").vif(), "intercept"),
    ],
)
def test_bad_requests(budworm, call, message):
    with pytest.raises(bt.BattenError, match=message):
        call(bt.glm("cbind(numdead, numalive) ~ sex + ldose", budworm, "binomial"))


def test_ratios_of_a_gam_are_for_its_parametric_terms(d):
    m = bt.gam("count ~ x4 + s(x1)", d, "poisson")
    coef, se = m.coef["x4"], np.sqrt(m.vcov.loc["x4", "x4"])
    assert_allclose(m.rate_ratios(), np.exp([coef + 1.959964 * se * np.array([0, -1, 1])]))


def test_an_aliased_column_has_no_interval_and_infinite_inflation(d):
    m = bt.glm("count ~ x1 + I(2 * x1) + x2", d, "poisson")
    assert_allclose(m.confint().dropna(), m.update("~ x1 + x2").confint(), atol=1e-6)
    assert m.vif().loc["I(2 * x1)", "vif"] == np.inf


def test_units_change_no_interval(d):
    m = bt.glm("event ~ x1 + x2", d, "binomial")
    moved = m.update(data=d.assign(x1=1.7e9 + 1e3 * d.x1))
    assert_allclose(moved.confint("x1") * 1e3, m.confint("x1"), rtol=1e-5)
    assert_allclose(moved.vif(), m.vif(), rtol=1e-6)


def test_a_limit_beside_the_edge_of_a_link():
    d = {"x": [0, 1], "s": [18, 19], "f": [2, 1]}
    limits = bt.glm("cbind(s, f) ~ factor(x) - 1", d, "binomial", "identity").confint()
    assert_allclose(
        limits, 1 / (1 + np.exp(-bt.glm("cbind(s, f) ~ factor(x) - 1", d, "binomial").confint())), atol=1e-5
    )


def test_influence_lines_up_and_sums_to_the_edf(d):
    d.loc[[2, 5], "x1"] = np.nan
    m = bt.gam("count ~ g + s(x1)", d, "poisson")
    table = m.influence()
    assert list(table.index[table["leverage"].isna()]) == [2, 5]
    assert_allclose(table["leverage"].sum(), m.edf, rtol=1e-5)


@pytest.mark.parametrize("formula", ["g * x1", "x1 + factor(id)", "x1 + s(id, bs = 're') + s(x2)"])
def test_sandwiches_of_sparse_and_penalised_terms(formula):
    rng, n = np.random.default_rng(0), 5000
    d = {
        "x1": rng.random(n),
        "x2": rng.random(n),
        "id": np.arange(n) % 520,
        "g": rng.choice(list("abcdefghijklmnopqrstuvwxyz"), n),
    }
    d["y"] = np.sin(5 * d["x2"]) + rng.normal(size=520)[d["id"]] + rng.normal(0, 0.2 + d["x1"])
    m = bt.lm("y ~ 1", d).update(f"~ {formula}")
    x, bread = m.model_matrix().to_numpy(), m.vcov.to_numpy() / m.scale
    scores = x * m.residuals()[:, None]
    bias = m.scale * (bread - bread @ x.T @ x @ bread)
    totals = scores.reshape(50, 100, -1).sum(axis=1)
    for found, meat in [
        (m.robust_vcov("HC0"), scores.T @ scores),
        (m.robust_vcov("HC0", cluster=np.arange(n) // 100), totals.T @ totals * 50 / 49),
    ]:
        assert_allclose(found, bread @ meat @ bread + bias, atol=1e-8)


def test_coefficients_that_a_shape_holds_have_intervals(d):
    limits = bt.gam("I(-x1) ~ s(x2, shape = 'convex') + s(x1, shape = 'increasing')", d).confint()
    assert (limits["lower"] <= limits["upper"]).all()


def test_a_model_without_coefficients_has_no_clustered_errors(d):
    assert bt.lm("y ~ 0 + offset(x1)", d).robust_coefficients(cluster=np.arange(len(d)) % 9).empty


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [("event", "binomial", "cauchit"), ("count", "poisson", "log"), ("positive", "gamma", "inverse")],
)
@pytest.mark.parametrize("rows", [40, 400])
def test_both_searches_find_the_same_profile_limits(d, response, family, link, rows, monkeypatch):
    m = bt.glm(f"{response} ~ x1 + I(x1^2) + x2", d[:rows], family, link)
    by_newton = m.confint()
    monkeypatch.setattr(profile_likelihood, "MOST_STEPS", 0)
    assert_allclose((by_newton - m.confint()).T / np.sqrt(np.diag(m.vcov)), 0, atol=1e-5)


def test_an_aliased_column_inflates_no_other_term_of_a_parameter(d):
    found = bt.glm(["count ~ x1 + I(2 * x1) + x2", "sigma ~ 1"], d).vif()["vif"]
    plain = 1 / (1 - d.x1.corr(d.x2) ** 2)
    assert_allclose(found, [plain, np.inf, plain])
