"""Quantile regression: where the fit lies, how sure it is, and what it does not depend on."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import batten as bt
from batten.families import Quantile


def widening(rng, rows):
    x = rng.random(rows)
    return pd.DataFrame({"x": x, "z": rng.random(rows), "y": truth(x, rng.normal(size=rows))})


def truth(x, score):
    return np.sin(6 * x) + 0.5 * np.exp(2 * x - 1) * score


def test_intervals_cover_although_the_spread_changes():
    rng, new, covered = np.random.default_rng(1), pd.DataFrame({"x": np.linspace(0.02, 0.98, 25)}), []
    target = truth(new["x"], stats.norm.ppf(0.9))
    for _ in range(25):
        table = bt.gam('y ~ s(x, bs = "cr")', widening(rng, 1000), family=Quantile(0.9)).predict_interval(new)
        covered.append((table["lower"] < target) & (target < table["upper"]))
    assert 0.92 < np.mean(covered) < 0.98
    assert np.mean(covered, axis=0)[-8:].mean() > 0.85


@pytest.mark.parametrize("p", [0.05, 0.5, 0.8])
def test_the_share_below_is_p_in_any_unit_and_for_any_size_of_weight(p):
    d = widening(np.random.default_rng(2), 2000)
    m = bt.gam("y ~ s(x)", d, family=Quantile(p))
    assert (d["y"] < m.fitted).mean() == pytest.approx(p, abs=0.015)
    other = bt.gam("y ~ s(x)", d.assign(y=1e-9 * d["y"], w=50.0), family=Quantile(p), weights="w")
    np.testing.assert_allclose(1e9 * other.fitted, m.fitted, atol=1e-4)
    np.testing.assert_allclose(
        1e9 * other.predict_interval(d[:9])["se"], m.predict_interval(d[:9])["se"], 1e-3
    )


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x"])
@pytest.mark.parametrize("count", [1, 25])
def test_how_far_out_the_outliers_lie_does_not_matter(formula, count):
    d = widening(np.random.default_rng(3), 500)
    near, far = (
        bt.glm(formula, d.assign(y=np.where(d.index < count, size, d["y"])), family=Quantile(0.5))
        for size in (50, 1e9)
    )
    np.testing.assert_allclose(far.fitted, near.fitted, atol=0.02)


def test_a_quantile_within_a_mass_of_ties_is_found():
    rng = np.random.default_rng(4)
    d = pd.DataFrame({"x": rng.random(600), "y": rng.exponential(10, 600) * (rng.random(600) < 0.2)})
    for formula in ("y ~ 1", "y ~ s(x)"):
        assert np.abs(bt.gam(formula, d, family=Quantile(0.5)).fitted).max() < 0.2


def test_nested_fits_are_compared_at_one_calibration():
    d = widening(np.random.default_rng(5), 800)
    small, large = (bt.glm(each, d, family=Quantile(0.7)) for each in ("y ~ z", "y ~ z + poly(x, 3)"))
    table = large.drop1()
    assert table["p_value"].iloc[1] > 0.05 > 1e-20 > table["p_value"].iloc[2]
    assert bt.anova(small, large)["statistic"].iloc[1] == pytest.approx(table["statistic"].iloc[2])


@pytest.mark.parametrize("p", [0, 1, 90, "a", np.nan])
def test_p_must_be_a_probability(p):
    with pytest.raises(bt.BattenError, match="between 0 and 1"):
        Quantile(p)


def test_an_exact_fit_is_refused():
    with pytest.raises(bt.BattenError, match="exactly"):
        bt.glm("y ~ x", {"x": np.arange(9.0), "y": 2 * np.arange(9.0)}, family=Quantile(0.5))


def test_small_groups_do_not_make_the_fit_ever_surer():
    """A quantile of normal errors cannot be known better than their mean."""
    rng, g = np.random.default_rng(0), np.arange(100).repeat(3)
    d = pd.DataFrame({"x": rng.random(300), "g": g})
    d["y"] = d.x + rng.normal(0, 2, 100)[g] + rng.normal(size=300)
    mean, upper = (bt.gam("y ~ x + (1 | g)", d, family) for family in ("gaussian", Quantile(0.8)))
    assert upper.vcov.loc["x", "x"] > mean.vcov.loc["x", "x"]
