"""Which columns are aliased is decided on all the rows, and remote numbers cost no estimable column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.design import layout

EPOCH = 1.7e9


@pytest.fixture(autouse=True)
def hold_factors_as_large_data_does(monkeypatch):
    monkeypatch.setattr(layout, "MOST_DENSE_WORK", 0)
    monkeypatch.setattr(layout, "FEWEST_FIXED_LEVELS", 20)
    monkeypatch.setattr(layout, "FEWEST_RANDOM_COLUMNS", 20)


def visits(apart=0.0, groups=30, each=16):
    """An hour of each group, in seconds `t` since its start; the groups start `apart` seconds apart."""
    rng = np.random.default_rng(0)
    g, t = np.repeat(np.arange(groups), each), rng.integers(0, 3600, groups * each).astype(float)
    d = pd.DataFrame({"g": [f"g{j:04}" for j in g], "h": np.resize(["p", "q"], len(g)), "t": t})
    d = d.assign(when=EPOCH + apart * g + t, z=rng.normal(size=len(g)))
    eta = rng.normal(size=groups)[g] * t / 5000
    return d.assign(y=eta + rng.normal(0, 0.01, len(g)), count=rng.poisson(20 * np.exp(eta)))


def by_qr(model, d):
    """The coefficients and standard errors of least squares, by a method that squares nothing."""
    matrix = np.asarray(model.model_matrix())
    q, r = np.linalg.qr(matrix)
    inverse = np.linalg.inv(r)
    return inverse @ (q.T @ d.y), np.linalg.norm(inverse, axis=1) * model.scale**0.5


def test_a_year_that_differs_only_in_rows_outside_the_sample():
    year = np.r_[np.full(99_998, 2024.0), 2025.0, 2025.0]
    y = 5 * (year - 2024) + np.random.default_rng(0).normal(size=len(year))
    assert bt.lm("y ~ year", {"year": year, "y": y}).coef["year"] == pytest.approx(
        y[-2:].mean() - y[:-2].mean()
    )


def test_columns_that_differ_only_in_rows_outside_the_sample():
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 1e4, 100_000).round(), rng.normal(size=100_000)
    extra = np.r_[np.zeros(99_998), 1.0, 1.0]
    near, apart = (bt.lm("y ~ x + z", {"x": x, "z": z, "y": y}) for z in (x + extra, extra))
    assert near.coef["z"] == pytest.approx(apart.coef["z"], rel=1e-6)


def test_a_heavy_row_does_not_alias_a_column():
    d = visits().assign(w=1.0)
    d.loc[0, "w"] = 1e15
    through = d.assign(t=d.t - d.t[0], z=d.z - d.z[0], y=d.y - d.y[0])
    assert_allclose(
        bt.lm("y ~ t + z", d, weights="w").coef[1:], bt.lm("y ~ 0 + t + z", through).coef, rtol=1e-5
    )


@pytest.mark.parametrize("apart", [0, 3e7])
@pytest.mark.parametrize(
    "terms",
    ["g * when", "when * g", "g / when", "0 + g + g:when", "g * h * when", "g * when * z", "0 + when + g"],
)
def test_a_timestamp_fits_as_the_time_since_each_groups_start_does(terms, apart):
    d = visits(apart)
    model, since = bt.lm(f"y ~ {terms}", d), bt.lm(f"y ~ {terms}".replace("when", "t"), d)
    assert model._fit.design.shifts
    assert model.coef.notna().all()
    assert_allclose(model.fitted, since.fitted, atol=1e-8)
    coef, errors = by_qr(model, d)
    assert np.abs((model.coef - coef) / errors).max() < 1e-3
    assert_allclose(model.summary().coefficients["std_error"], errors, rtol=1e-5)
    assert_allclose(np.sqrt(np.diag(model.vcov)), errors, rtol=1e-5)


def test_few_rows_lose_no_slope_either(monkeypatch):
    monkeypatch.undo()
    chicks = bt.datasets.load("chickweight").query("Diet == Diet.iloc[0]")
    remote, near = (
        bt.lm("weight ~ factor(Chick) * t", chicks.assign(t=chicks.Time + each)) for each in (EPOCH, 0)
    )
    assert not remote.coef.isna().any()
    assert_allclose(remote.fitted, near.fitted)


def test_slopes_in_time_for_more_groups_than_could_be_held_dense():
    d = visits(groups=12_000, each=3)
    assert bt.lm("y ~ 0 + g + when", d).coef["when"] == pytest.approx(bt.lm("y ~ g + t", d).coef["t"])


def test_a_timestamp_with_no_margin_to_shift_it_by():
    d = visits()
    model = bt.lm("y ~ g:when", d)
    coef, errors = by_qr(model, d)
    assert np.abs((model.coef - coef) / errors).max() < 1e-3


def test_a_group_seen_at_one_time_has_no_slope():
    d = visits()
    d.loc[d.g == "g0007", "t"] = 100.0
    d["when"] = (EPOCH + d.t) * (1 + 2e-16 * np.resize([0, 1], len(d)))
    model = bt.lm("y ~ g * when", d)
    assert model.coef.index[model.coef.isna()].tolist() == ["gg0007:when"]
    assert_allclose(model.fitted, bt.lm("y ~ g * t", d).fitted, atol=1e-8)


@pytest.mark.parametrize(
    "terms", ["site + g * when", "age + g * when", "age + site + g + z", "z + age + g + site"]
)
def test_the_last_of_dependent_columns_is_dropped_even_from_an_eliminated_factor(terms, monkeypatch):
    d = visits()
    d = d.assign(site=np.where(d.g < "g0012", "a", "b"), age=d.groupby("g").z.transform("mean"))
    model = bt.lm(f"y ~ {terms}", d)
    monkeypatch.setattr(layout, "MOST_DENSE_WORK", np.inf)
    monkeypatch.setattr(layout, "FEWEST_FIXED_LEVELS", 500)
    dense = bt.lm(f"y ~ {terms}", d)
    assert model.coef.isna().any()
    assert_allclose(model.coef, dense.coef, rtol=1e-5)


@pytest.mark.parametrize(
    "ask",
    [
        lambda m: m.partial_effect("g")[["fit", "se"]],
        lambda m: m.partial_effect("when", n=3)[["fit", "se"]],
        lambda m: m.partial_effect("g:when", n=3)[["fit", "se"]],
        lambda m: m.effect("when", by="g", n=3)[["fit", "se"]],
        lambda m: m.predict_terms(),
        lambda m: m.confint(["gg0003", "when", "gg0003:when"]),
        lambda m: m.vif()["se_factor"],
        lambda m: m.robust_vcov().iloc[:3, :3],
        lambda m: m.drop1()["deviance"],
    ],
)
def test_results_are_those_of_the_terms_own_columns(ask, monkeypatch):
    d = visits().assign(when=lambda d: d.t + 3e6)
    shifted = bt.glm("count ~ g * when", d, "poisson")
    assert shifted._fit.design.shifts
    found = ask(shifted)
    monkeypatch.setattr(layout, "MOST_DENSE_WORK", np.inf)
    monkeypatch.setattr(layout, "FEWEST_FIXED_LEVELS", 500)
    assert_allclose(found, ask(bt.glm("count ~ g * when", d, "poisson")), rtol=1e-4, atol=1e-7)


def test_a_shifted_model_is_saved_whole(tmp_path):
    d = visits(3e7)
    model = bt.lm("y ~ g * when", d)
    model.save(tmp_path / "model.batten")
    loaded = bt.load(tmp_path / "model.batten")
    assert_allclose(loaded.predict_interval(d), model.predict_interval(d))
    assert_allclose(loaded.summary().coefficients, model.summary().coefficients)


def test_the_jacobian_is_that_of_the_reported_coefficients():
    design = bt.lm("y ~ g * when + z", visits())._fit.design
    expected = np.linalg.slogdet(design.unwhitened(np.eye(design.size)))[1]
    assert design.log_jacobian(np.zeros(design.size, bool)) == pytest.approx(expected)
