"""Single terms and stepwise selection: marginality, fixed rows, and the bound that saves refits."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.inference.comparisons.scope import addable, droppable, scope_terms, toggled
from batten.inference.comparisons.submodels import Submodels

FAMILIES = {"y": "gaussian", "count": "poisson", "event": "binomial", "amount": "gamma"}


@pytest.mark.parametrize("response", FAMILIES)
def test_the_bound_is_below_the_deviance_and_close_to_it(d, response):
    m = bt.glm(f"{response} ~ z + u + v + g + h + offset(x / 9)", d, FAMILIES[response], weights="n")
    upper = scope_terms(m._fit, "~ .^2")
    models, gaps = Submodels(m._fit, upper), []
    for term in droppable(models.formula) + addable(models.formula, upper):
        formula = toggled(models.formula, term)
        if found := models.bounds([formula], m._fit)[0]:
            exact = m.update(str(formula))
            assert found[1] == exact.edf
            gaps.append(exact.deviance - found[0])
    assert len(gaps) > 10
    assert min(gaps) > -1e-8
    assert np.median(gaps) < 0.05


@pytest.mark.parametrize("response", FAMILIES)
def test_the_bound_does_not_change_the_path(d, response, monkeypatch):
    m = bt.glm(f"{response} ~ h + g + x + z + u", d, FAMILIES[response])
    quick = bt.step(m, "~ .^3 + poly(v, 2)").path
    monkeypatch.setattr(Submodels, "bounds", lambda _, formulas, near: [None] * len(formulas))
    assert list(quick["step"]) == list(bt.step(m, "~ .^3 + poly(v, 2)").path["step"])


@pytest.mark.parametrize(
    "formula", ["g + h + x - 1", "x * g + z", "g / x + g:h", "scale(x) * h + bs(z, df = 4)"]
)
def test_dropping_a_term_is_refitting_without_it(d, formula):
    m = bt.glm(f"count ~ {formula}", d, "poisson")
    table = m.drop1()
    assert_allclose(table["aic"].iloc[1:], [m.update(f"~ . - {term}").aic for term in table.index[1:]])


@pytest.mark.parametrize("formula", ["g + h + x - 1", "x * g + z", "I(1e9 + x) + poly(z, 2) + offset(u)"])
def test_least_squares_needs_no_refits(d, formula, monkeypatch):
    m = bt.lm(f"I(y + 1e6) ~ {formula}", d, weights="n", frequencies="1 + (u > 0.5)")
    quick = m.drop1(), m.add1("~ .^2 + v + I(2 * z)")
    monkeypatch.setattr(Submodels, "bounds", lambda _, formulas, near: [None] * len(formulas))
    for found, refitted in zip(quick, (m.drop1(), m.add1("~ .^2 + v + I(2 * z)")), strict=True):
        assert_allclose(found, refitted, rtol=1e-5, atol=1e-6)


def test_large_data_is_screened_too(d, tmp_path):
    d.to_parquet(tmp_path / "rows.parquet")
    in_pieces, whole = (bt.glm("count ~ x + z", each, "poisson") for each in (tmp_path / "rows.parquet", d))
    found = []
    for m in (in_pieces, whole):
        models = Submodels(m._fit, scope_terms(m._fit, "~ .^2 + g"))
        found.append(models.bounds([models.whole], m._fit)[0])
    assert_allclose(*found)


def test_marginality_and_scopes(d):
    m = bt.lm("y ~ x * g + z", d)
    assert list(m.drop1().index) == ["<none>", "z", "x:g"]
    assert list(m.add1("~ (x + g + u)^3").index) == ["<none>", "u"]
    assert list(m.add1(["u", "z:g"]).index) == ["<none>", "u", "z:g"]
    assert "u" in str(bt.step(m.update("~ . + u + v"), lower="~ u").model.formula)
    forward = bt.step(bt.lm("y ~ u", d), "~ x + z + g + u", direction="forward")
    assert sorted(forward.path["step"][1:]) == ["+ g", "+ x", "+ z"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.drop1("x"), "margins of `x:g`"),
        (lambda m: m.add1("~ ."), "no term"),
        (lambda m: bt.step(m, lower="~ u"), "`u`"),
        (lambda m: bt.step(m, direction="forward"), "upper"),
        (lambda m: bt.step(m, direction="up"), "direction"),
        (lambda m: bt.step(m, criterion="cp"), "criterion"),
        (lambda m: bt.anova([m, m]), "a list"),
    ],
)
def test_bad_requests(d, call, message):
    with pytest.raises(bt.BattenError, match=message):
        call(bt.lm("y ~ x * g", d))


def test_a_model_with_no_residuals_is_not_chosen(d):
    assert bt.step(bt.lm("y ~ x", d[:5]), "~ x * z * u + v", criterion=0).model.df_residual == 1


def test_an_aliased_term_goes_first(d):
    path = bt.step(bt.lm("y ~ x + z + I(x + z) + u", d)).path
    assert (path["step"][1], path["df"][1]) == ("- I(x + z)", 0)


@pytest.mark.parametrize("gappy", ["u", "cut(v, c(0.2, 0.6, 1))"])
@pytest.mark.parametrize("x", ["x", "s(x)"])
def test_the_chosen_model_keeps_the_rows(d, gappy, x):
    d.loc[:39, "u"] = np.nan
    m = bt.lm("y ~ scale(z)", d).update(f"~ . + {x} + {gappy}")
    chosen = bt.step(m, criterion=8).model
    assert len(chosen.formula.terms) == 2
    assert chosen.nobs == m.nobs < len(d)
    assert bt.anova(chosen, m)["df"].iloc[1] > 0
    assert not np.isnan(pickle.loads(pickle.dumps(chosen)).predict(d[["x", "z"]])).any()


@pytest.mark.parametrize("subset", [None, "x > 0.1"])
def test_new_data_need_not_have_a_dropped_column(d, subset):
    gappy = d.assign(u=d.u.mask(d.index < 40), v=d.v.mask(d.index > 280))
    chosen = bt.step(bt.lm("y ~ x + z + u + v", gappy, subset=subset), criterion=8).model
    assert chosen.update(data=gappy).nobs == chosen.nobs
    assert chosen.update(data=gappy.drop(columns="u")).nobs == bt.lm("y ~ v", gappy, subset=subset).nobs
    assert_allclose(chosen.update(data=d[["y", "x", "z"]]).coef, bt.lm("y ~ x + z", d, subset=subset).coef)


def test_a_candidate_with_missing_values_narrows_the_rows_for_all(d):
    d.loc[:39, "u"] = np.nan
    m, complete = bt.lm("y ~ poly(x, 3)", d), bt.lm("y ~ poly(x, 3)", d.dropna())
    with pytest.warns(bt.BattenWarning, match="`u` are missing.*260"):
        assert_allclose(m.add1("~ . + u + z"), complete.add1("~ . + u + z"))
    with pytest.warns(bt.BattenWarning, match="260"):
        chosen = bt.step(m, "~ . + u + z").model
    assert_allclose(chosen.fitted[40:], bt.step(complete, "~ . + u + z").model.fitted)


@pytest.mark.parametrize("fitter", [bt.lm, bt.glm, bt.gam])
def test_smooths_are_selected(d, fitter):
    m = fitter("y ~ x + z + u", d)
    found = bt.step(m, "~ . + s(x) + g", criterion="bic")
    assert {term.label for term in found.model.formula.terms} == {"z", "g", "s(x)"}
    assert_allclose(np.ptp(found.path["aic"]), m.bic - found.model.bic)


def test_smooths_have_margins(d):
    m = bt.gam("y ~ s(x, k = 5) + s(z, k = 5) + ti(x, z, k = 3) + s(u, by = g, k = 4)", d)
    table = m.drop1()
    assert list(table.index) == ["<none>", "ti(x, z, k = 3)", "s(u, by = g, k = 4)"]
    assert_allclose(table["aic"].iloc[:2], [m.aic, m.update("~ . - ti(x, z, k = 3)").aic])


def test_quasi_selection_uses_the_scale_of_the_largest_model(d):
    m = bt.glm("count ~ 1", d, "quasipoisson")
    found, scale = bt.step(m, "~ x + z + u + g"), m.update("~ x + z + u + g").scale
    assert_allclose(found.path["aic"].iloc[-1], found.model.deviance / scale + 2 * (found.model.edf + 1))


def test_selection_from_separated_data(d):
    d["event"] &= d.g != "c"
    with pytest.warns(bt.BattenWarning, match="separated"):
        m = bt.glm("event ~ g + z + u", d, "binomial")
    assert_allclose(m.drop1().loc["g", "deviance"], m.update("~ . - g").deviance)
    mended = m.update(firth=True)
    assert_allclose(mended.drop1(), m.drop1())
    assert bt.step(mended).model._fit.request.firth
