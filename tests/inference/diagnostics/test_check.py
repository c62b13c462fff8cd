import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt

ORACLE = json.loads((Path(__file__).parent / "oracle.json").read_text())


@pytest.mark.parametrize("case", ORACLE, ids=lambda case: case["formula"])
def test_basis_test_and_concurvity_are_mgcvs(case):
    m = bt.gam(
        case["formula"], bt.datasets.load(case["data"]), family=case["family"], weights=case["weights"]
    )
    basis, overlap = m.check().basis, m.concurvity().loc[case["terms"]]
    assert list(basis.index) == case["terms"]
    assert list(basis.k) == case["k"]
    assert_allclose(basis.k_index, case["k_index"], atol=1e-3)
    assert_allclose(overlap[["worst", "observed"]].T, [case["worst"], case["observed"]], atol=1e-3)


def test_concurvity_beside_eliminated_groups_is_a_projection(clustered):
    m = bt.gam("y ~ s(x) + s(u) + s(id, bs = 're')", clustered)
    matrix, table = m.model_matrix(), m.concurvity()
    own = matrix.columns.str.startswith("s(x)")
    curve, rest = matrix.loc[:, own] @ m.coef[own], matrix.loc[:, ~own].to_numpy()
    shared = rest @ np.linalg.lstsq(rest, curve)[0]
    assert_allclose(table.loc["s(x)", "observed"], shared @ shared / (curve @ curve), atol=1e-4)
    assert_allclose(table.loc["s(u)"], 1, atol=1e-4)
    assert m.concurvity(full=False).loc[("s(u)", "s(x)"), "worst"] < 0.2


def test_a_sound_fit_has_no_problems(d):
    check = bt.gam("y ~ s(x) + s(z)", d).check()
    assert check.problems == []
    assert check.rank == 19
    assert "No problems" in str(check)


def test_the_verdict_ignores_the_order_of_tied_rows(d, rng):
    d = d.assign(x=np.round(8 * d.x), y=rng.normal(size=len(d)))
    plain, ordered = (bt.gam("y ~ s(x, k = 5)", each).check() for each in (d, d.sort_values("y")))
    assert ordered.basis.p_value.item() < 0.01
    assert "order of rows" in str(ordered)
    assert plain.problems == ordered.problems == []


def test_parametric_concurvity_ignores_units_and_order(d):
    formulas = ("y ~ z + I(z^2 + x) + s(x)", "y ~ I(z^2 + x) + I(1000 * z + 5) + s(x)")
    assert_allclose(*(bt.gam(formula, d).concurvity() for formula in formulas), atol=1e-6)


def test_each_problem_has_its_remedy(d, rng):
    d = d.assign(wave=np.sin(14 * d.x) + rng.normal(0, 0.1, 400), twice=2 * d.x, n=rng.geometric(0.1, 400))
    assert 'k = "auto"' in bt.gam("wave ~ s(x, k = 6)", d).check().problems[0]
    assert "`twice` cannot be told apart" in bt.lm("y ~ x + twice", d).check().problems[0]
    assert "negative_binomial" in bt.glm("n ~ x", d, family="poisson").check().problems[0]
    assert "exactly" in bt.lm("twice ~ x", d).check().problems[0]
    with pytest.warns(bt.BattenWarning):
        separated = bt.glm("I(x > 0.5) ~ x", d, family="binomial")
    assert "firth=True" in separated.check().problems[0]


def test_a_tensor_products_test_ignores_units(d):
    plain, scaled = (bt.gam("y ~ te(x, z)", each).check().basis for each in (d, d.assign(z=1e6 * d.z)))
    assert_allclose(plain, scaled, atol=1e-3)


def test_without_rows_only_the_residuals_go_unchecked(d, tmp_path):
    bt.gam("y ~ s(x)", d).save(tmp_path / "model.batten")
    check = bt.load(tmp_path / "model.batten").check()
    assert check.rank == 10
    assert check.basis.k_index.isna().all()
    assert "no rows" in str(check)
    with pytest.raises(bt.BattenError, match="training rows"):
        check.plot(managed=False)


def test_a_fit_that_has_not_converged_says_so(d):
    m = bt.gam("y ~ s(x)", d)
    assert (
        "not converged"
        in bt.Model(replace(m._fit, solution=replace(m._fit.solution, converged=False))).check().problems[0]
    )


def test_parquet_is_checked_on_a_sample(tmp_path, rng):
    x = rng.random(30_000)
    frame = pd.DataFrame({"x": x, "y": np.sin(40 * x) + rng.normal(0, 0.5, len(x))})
    frame.to_parquet(tmp_path / "rows.parquet")
    m = bt.gam("y ~ s(x)", tmp_path / "rows.parquet")
    assert "a sample of" in str(m.check())
    assert m.check().basis.p_value.iloc[0] < 0.01
    assert_allclose(m.concurvity(), bt.gam("y ~ s(x)", frame).concurvity(), atol=1e-6)


@pytest.mark.parametrize(
    ("response", "family", "type"),
    [
        ("y", "gaussian", "Deviance"),
        ("event", "binomial", "Quantile"),
        ("count", "poisson", "Quantile"),
        ("over", "quasipoisson", "Deviance"),
        ("positive", "gamma", "Deviance"),
        ("amount", "tweedie", "Deviance"),
        ("share", "beta", "Deviance"),
    ],
)
def test_the_envelope_holds_the_models_own_responses(response, family, type):
    data = bt.datasets.load("simulated")
    options = {"family": family, "link": "log" if family == "gamma" else None}
    m = bt.gam(f"{response} ~ s(x1)", data, **options)
    if family != "quasipoisson":
        qq = bt.gam("new ~ s(x1)", data.assign(new=m.simulate().sim_1), **options).check().qq
        assert qq.observed.between(qq.lower, qq.upper).mean() > 0.9
    figure = m.check().plot(managed=False)
    assert figure.axes[0].get_ylabel() == f"{type} residual"
    assert m.check().histogram["count"].sum() == len(data)


def test_heavy_tails_leave_the_envelope(d, rng):
    qq = bt.lm("y ~ x", d.assign(y=rng.standard_t(2, 400))).check().qq
    assert qq.observed.between(qq.lower, qq.upper).mean() < 0.5


def test_calibration_has_wilsons_limits_and_counts_frequencies():
    data = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "f": [20, 5, 10, 15]})
    table = bt.glm("y ~ x", data, family="binomial", frequencies="f").check().calibration
    expected = [[0.2, 0.2, 0.0886, 0.3913, 25], [0.6, 0.6, 0.4074, 0.7660, 25]]
    assert_allclose(table, expected, atol=1e-4)
