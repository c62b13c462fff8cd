"""Censored regression against R's `survreg`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import batten as bt

PLAIN = "Surv(time, event) ~ x + g"


@pytest.mark.parametrize("case", range(9))
def test_it_agrees_with_survreg(oracle, d, case):
    r = oracle["censored"][case]
    m = bt.glm(r["formula"], d, r["family"], weights="w")
    assert_allclose(m.coef, r["coef"], atol=1e-6)
    assert_allclose(m.vcov, r["vcov"], rtol=1e-3, atol=1e-7)
    assert m.loglik == pytest.approx(r["loglik"])


def test_a_formula_for_sigma_gives_survregs_strata(oracle, d):
    m = bt.glm(["Surv(time, event) ~ x", "sigma ~ site"], d, "weibull")
    assert m.loglik == pytest.approx(oracle["by_site"]["loglik"])
    new = pd.DataFrame({"x": 0.0, "site": ["north", "south"]})
    assert_allclose(m.predict_parameters(new)["sigma"], oracle["by_site"]["sigma"], rtol=1e-6)
    with pytest.raises(bt.BattenError, match="constant `sigma`"):
        m.hazard_ratios()


@pytest.mark.parametrize("family", ["weibull", "lognormal"])
def test_rows_split_in_time_give_the_same_fit(d, family):
    halves = pd.concat([d.assign(start=0, time=d.time / 2, event=0), d.assign(start=d.time / 2)])
    split = bt.glm("Surv(start, time, event) ~ x + g", halves, family)
    assert_allclose(split.coef, bt.glm(PLAIN, d, family).coef, atol=1e-6)


def test_weibull_curves_and_hazard_ratios(d, tmp_path):
    m = bt.glm(PLAIN, d, "weibull")
    mu, sigma = m.predict_parameters(d[:2]).to_numpy().T
    curves = m.predict_survival(d[:2], [4])
    assert_allclose(curves["fit"], stats.weibull_min.sf(4, 1 / sigma, scale=np.exp(mu)))
    cox = bt.glm(PLAIN, d, "cox")
    assert_allclose(curves["se"], cox.predict_survival(d[:2], [4])["se"], rtol=0.25)
    assert_allclose(m.hazard_ratios(), cox.hazard_ratios(), rtol=0.1)
    assert m.summary().concordance == pytest.approx(cox.summary().concordance, abs=0.01)
    assert m.residuals("martingale").sum() == pytest.approx(0, abs=1e-4)
    m.save(tmp_path / "m.batten")
    assert_frame_equal(bt.load(tmp_path / "m.batten").predict_survival(d[:2]), m.predict_survival(d[:2]))


def test_intervals_cover_beside_a_detection_limit():
    rng, covered = np.random.default_rng(5), []
    for _ in range(100):
        x = rng.random(200)
        y = rng.normal(2 * x, np.exp(x - 0.5))
        data = {"x": x, "y": np.maximum(y, 0.5), "seen": y > 0.5}
        limits = bt.glm(['Surv(y, seen, type = "left") ~ x', "sigma ~ x"], data).confint()
        covered.append((limits.lower < [0, 2, -0.5, 1]) & (limits.upper > [0, 2, -0.5, 1]))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(("family", "unit"), [("weibull", 1), ("gaussian", 1e-4), ("gaussian", 1e4)])
def test_an_infinite_coefficient_is_named(d, family, unit):
    d = d.assign(spared=1.0 * (d.event == 0) * (d.id < 20), time=d.time * unit)
    bt.glm(PLAIN, d, family)
    with pytest.warns(bt.BattenWarning, match="of `spared` are infinite"):
        bt.glm(f"{PLAIN} + spared", d, family)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("Surv(time - 1, event) ~ x", "weibull", "has the time 0"),
        ("Surv(time, 0 * event) ~ x", "lognormal", "no events"),
        ('Surv(high + 1, high, type = "interval2") ~ x', "gaussian", "before its start"),
        ("Surv(time, event) ~ x + strata(site)", "weibull", "give `sigma` a formula"),
        (PLAIN, "poisson", "does not take a censored response"),
    ],
)
def test_bad_input_is_named(d, formula, family, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.glm(formula, d, family)
