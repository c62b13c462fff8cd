"""Wald tests of combinations, and choosing coefficients by name."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import batten as bt


@pytest.fixture(scope="module")
def m(simulate):
    return bt.lm("y ~ g + z + I(2 * z)", simulate(300))


@pytest.mark.parametrize(("robust", "theirs"), [(None, {}), ("HC1", {"cov_type": "HC1", "use_t": True})])
def test_as_statsmodels(data, robust, theirs):
    matrix, values = np.array([[0, 1, -1, 0, 0], [1, 0, 0, 2, 0.5]]), [-0.1, 1.0]
    table = bt.lm("y ~ g + z", data).linear_test(matrix, values, robust=robust)
    other = smf.ols("y ~ g + z", data).fit(**theirs)
    each, joint = other.t_test((matrix, values)), other.f_test((matrix, values))
    assert list(table.index) == ["gb - gc", "(Intercept) + 2 gd + 0.5 z", "joint"]
    assert_allclose(table["estimate"][:2], each.effect)
    assert_allclose(table[["lower", "upper"]][:2], each.conf_int())
    assert_allclose(table["p_value"], [*each.pvalue, joint.pvalue])
    assert_allclose(table.loc["joint", ["df", "resid_df", "statistic"]], [2, 295, joint.fvalue])


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("count ~ g + s(x)", "poisson"),
        ("y ~ g + z + (1 | visit)", "gaussian"),
        ("Surv(cost, event) ~ g + s(x)", "cox"),
        ("count ~ g + s(x)", "hurdle_poisson"),
    ],
)
def test_a_terms_coefficients_have_its_test(data, formula, family):
    m, columns = bt.gam(formula, data, family), ["df", "statistic", "p_value"]
    assert_allclose(m.linear_test(["gb", "gc", "gd"]).loc["joint", columns], bt.anova(m).loc["g", columns])


def test_every_way_to_write_it_agrees(m):
    expected = m.linear_test([0, 1, -1, 0, 0, 0])
    multiples = {"gc": -1, "gb": 1}
    for form in (multiples, [multiples], pd.Series(multiples), pd.DataFrame([multiples])):
        assert_frame_equal(m.linear_test(form), expected)


def test_a_combination_that_follows_from_the_others_adds_nothing(m):
    rows = ["gb", "gc", {"gb": 1, "gc": -1}]
    assert_allclose(m.linear_test(rows).loc["joint"], m.linear_test(rows[:2]).loc["joint"])
    with pytest.raises(bt.BattenError, match="contradict"):
        m.linear_test(rows, [0, 0, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gB"], "`gb`"),
        ([[1, 2]], "6 coefficients"),
        ([[]], "6 coefficients"),
        ([None], "6 coefficients"),
        ([[[1], [1, 2]]], "must be a matrix"),
        ([{"gb": 0}], "not all zero"),
        ([{"gb": np.nan}], "finite"),
        (["I(2 * z)"], "aliased"),
        (["gb", [1, 2]], "`value`"),
    ],
)
def test_bad_requests(m, arguments, message):
    with pytest.raises(bt.BattenError, match=message):
        m.linear_test(*arguments)


def test_confint_gives_basis_coefficients_only_if_asked(data):
    m = bt.gam("y ~ flag + s(x, k = 4) + (1 | visit)", data)
    assert list(m.confint().index) == ["(Intercept)", "flagTRUE"]
    assert_frame_equal(m.confint("s(x)"), m.confint(m.coef.index).loc[["s(x).1", "s(x).2", "s(x).3"]])


@pytest.mark.parametrize(
    ("response", "family", "method"),
    [
        ("event", "binomial", "odds_ratios"),
        ("count", "poisson", "rate_ratios"),
        ("Surv(cost, event)", "cox", "hazard_ratios"),
        ("Surv(cost, event)", "weibull", "hazard_ratios"),
    ],
)
def test_ratios_take_coefficients_and_terms(data, response, family, method):
    ratios = getattr(bt.glm(f"{response} ~ g + z", data, family), method)
    assert_frame_equal(ratios(["z", "g"]), ratios().loc[["z", "gb", "gc", "gd"]])
    with pytest.raises(bt.BattenError, match="`gb`"):
        ratios("(Intercept)")
