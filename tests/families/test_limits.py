"""Fits of several parameters whose likelihood runs away, and their independence of the response's unit."""

import numpy as np
import pandas as pd
import pytest

import batten as bt
from benchmarks.agreement.random_models import draw_distribution
from tests.families.test_distributions import Geometric, Logistic

ROWS = 300


@pytest.fixture
def d():
    rng = np.random.default_rng(7)
    x, g = rng.random(ROWS), rng.choice(list("abc"), ROWS)
    noise = np.exp(x - 1) * rng.normal(size=ROWS)
    # These counts vary less than Poisson's, and so have too few zeros.
    count = rng.binomial(4, 0.3 + 0.3 * x)
    return pd.DataFrame({"x": x, "g": g, "y": np.sin(5 * x) + noise, "count": count})


@pytest.mark.parametrize(("fit", "term"), [(bt.glm, "x"), (bt.gam, "s(x)")])
@pytest.mark.parametrize(
    ("family", "further"),
    [
        ("zero_inflated_poisson", "zero ~ 1"),
        ("zero_inflated_poisson", "zero ~ g"),
        ("zero_inflated_negative_binomial", "zero ~ 1"),
        ("negative_binomial", "theta ~ g"),
    ],
)
def test_counts_with_nothing_to_add_converge_to_poisson(d, fit, term, family, further):
    m, plain = (
        fit([f"count ~ {term}", further], d, family=family),
        fit(f"count ~ {term}", d, family="poisson"),
    )
    assert m.converged
    np.testing.assert_allclose(m.predict(d), plain.predict(d), rtol=1e-3)


@pytest.mark.parametrize("family", ["hurdle_poisson", "hurdle_negative_binomial"])
def test_a_hurdle_with_no_zeros_has_certain_presence(d, family):
    m = bt.gam("count ~ s(x)", d[d["count"] > 0], family=family)
    assert m.converged
    assert (m.predict_parameters(d)["presence"] > 1 - 1e-6).all()


def test_light_tails_take_the_t_distribution_to_the_normal(d):
    d["y"] = d["x"] + np.random.default_rng(1).uniform(size=ROWS)
    m, normal = (bt.glm(["y ~ x", "sigma ~ x"], d, family=each) for each in ("scaled_t", "gaussian"))
    assert m.converged
    assert m.loglik == pytest.approx(normal.loglik, abs=1e-4)


@pytest.mark.parametrize(("fit", "term"), [(bt.glm, "x"), (bt.gam, "s(x)")])
@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_a_separated_class_converges_to_certainty(d, fit, term, family):
    d["class"] = np.where(d["g"] == "c", 2, np.digitize(d["y"], [-0.3, 0.6]))
    m = fit(f"`class` ~ g + {term}", d, family=family)
    assert m.converged
    assert (np.asarray(m.predict(d))[d["g"] == "c", 2] > 1 - 1e-5).all()


@pytest.mark.parametrize(
    ("fit", "term", "family", "spread"),
    [
        (bt.gam, "s(x)", "gaussian", "sigma"),
        (bt.glm, "1", "gaussian", "sigma"),
        (bt.glm, "1", "gammals", "scale"),
        (bt.glm, "1", "gumbel", "sigma"),
        (bt.gam, "s(x)", "beta", "precision"),
    ],
)
def test_a_spread_that_collapses_on_ties_is_named(d, fit, term, family, spread):
    d["y"] = np.where(d["g"] == "c", 0.4, 1 / (1 + np.exp(-d["y"])))
    with pytest.raises(bt.BattenError, match=f"`{spread}`.*tied"):
        fit([f"y ~ g + {term}", f"{spread} ~ g"], d, family=family)


def test_maxima_that_crowd_an_upper_limit_are_named(d):
    with pytest.raises(bt.BattenError, match="`xi` falls"):
        bt.glm("y ~ 1", d.assign(y=-(d["x"] ** 3))[:60], family="gev")


@pytest.mark.parametrize("family", ["gaussian", "gammals", "box_cox", "shash", "gev", Logistic()], ids=str)
def test_the_unit_of_the_response_changes_nothing(d, family):
    d["y"] += 6
    one, *others = (
        bt.gam(["y ~ s(x)", "~ s(x)"], d.assign(y=unit * d["y"]), family=family).predict_quantiles(
            d[:5], [0.1, 0.9]
        )
        / unit
        for unit in (1, 1e-9, 1e9)
    )
    for other in others:
        np.testing.assert_allclose(other, one, rtol=1e-5)


def test_a_family_of_a_log_density_alone_has_the_right_maximum(d):
    m = bt.glm("count ~ g", d, family=Geometric())
    np.testing.assert_allclose(m.predict(d), d.groupby("g")["count"].transform("mean"), rtol=1e-6)


@pytest.mark.parametrize(("seed", "score"), [(19, 346.956), (38, 160.0)])
def test_a_spread_that_could_collapse_on_a_remote_row_does_not(seed, score):
    model = draw_distribution(seed)
    m = bt.gam(model.formula, model.frame, family=model.family)
    assert m.converged
    assert m.score < score + 1.5
