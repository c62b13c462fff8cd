"""Tests, selection, intervals and robust errors agree with R, MASS, mgcv, sandwich and car."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import batten as bt

ORACLE = json.loads(Path(__file__).with_name("oracle.json").read_text())


def fit(case):
    spec = case["spec"]
    return getattr(bt, spec["fitter"])(
        spec["formula"], bt.datasets.load(spec["data"]), **dict(spec["options"])
    )


def assert_table(table, wanted, rtol=2e-5, atol=1e-7):
    for name, values in wanted["columns"].items():
        values = np.array(values, float)
        # R leaves out what it has no value for, such as the AIC of a quasi family.
        if not np.isnan(values).all():
            assert_allclose(table[name], values, rtol, atol, err_msg=name)


@pytest.fixture(scope="module", params=ORACLE["linear"])
def case(request):
    return ORACLE["linear"][request.param]


@pytest.fixture(scope="module")
def m(case):
    return fit(case)


def test_sequential_table(case, m):
    assert list(bt.anova(m).index) == case["anova"]["index"]
    assert_table(bt.anova(m), case["anova"])


def test_single_terms(case, m):
    for table, wanted in (m.drop1(), case["drop1"]), (m.add1(case["upper"]), case["add1"]):
        assert list(table.index) == wanted["index"]
        assert_table(table, wanted)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_stepwise_path(case, m, criterion):
    found, wanted = bt.step(m, case["upper"], criterion=criterion), case[criterion]
    if wanted is None:
        assert (np.diff(found.path["aic"]) < 0).all()
        return
    assert list(found.path["step"]) == wanted["step"]
    assert_allclose(found.path["resid_df"], wanted["resid_df"])
    assert_allclose(found.path["aic"], wanted["aic"], rtol=1e-7)
    assert_allclose(found.model.deviance, found.path["resid_deviance"].iloc[-1], rtol=1e-6)


def test_confint(case, m):
    wanted = np.array(case["confint"])
    assert (np.abs(m.confint(level=0.9) - wanted) < 1e-4 * np.diff(wanted)).all(axis=None)


def test_influence(case, m):
    # R studentizes negative binomial residuals by an estimated scale, although the family's is 1.
    columns = slice(2 if m.family.name == "negative_binomial" else 3)
    assert_allclose(
        m.influence().iloc[case["rows"], columns], np.array(case["influence"])[:, columns], rtol=1e-4
    )


def test_robust_errors(case, m):
    for type, wanted in case["robust"].items():
        assert_allclose(np.sqrt(np.diag(m.robust_vcov(type))), wanted, rtol=1e-4)
    for type, wanted in (case["clustered"] or {}).items():
        assert_allclose(m.robust_coefficients(type, cluster=case["cluster"])["std_error"], wanted, rtol=1e-4)


def test_collinearity(case, m):
    assert_allclose(m.vif()["vif"], case["vif"], rtol=1e-4)
    if m._fit.request.weights is None and "cbind" not in str(m.formula):
        assert_allclose(m.correlation(), m.model_matrix().iloc[:, 1:].corr(), atol=1e-9)


@pytest.mark.parametrize("name", ORACLE["nested"])
def test_nested_models(name):
    case = ORACLE["nested"][name]
    first = fit(case)
    table = bt.anova(first, *(first.update(formula) for formula in case["others"]))
    assert_table(table, case["anova"], *((0.03, 2e-3) if "gam" in name.split("_") else ()))


@pytest.mark.parametrize("name", ORACLE["terms"])
def test_terms_of_a_gam(name):
    case = ORACLE["terms"][name]
    m = fit(case)
    table = bt.anova(m)
    assert_table(table.loc[case["anova"]["index"]], case["anova"], rtol=5e-3)
    assert table["p_value"].iloc[-1] == m.summary().smooths["p_value"].iloc[-1]
