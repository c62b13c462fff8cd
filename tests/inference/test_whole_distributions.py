"""Quantiles, z-scores and intervals of whole distributions, and the checks that ask for them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, ndtri

import batten as bt
from batten.plots.centiles import centile_name

GROWTH = ["bmi ~ s(age)", "sigma ~ s(age, k = 5)", "nu ~ age"]


def children(rng, n):
    age = rng.uniform(0, 18, n)
    mu, sigma, nu = 16 + 0.3 * age + np.sin(age / 3), 0.06 + 0.003 * age, -0.1 - 0.05 * age
    bmi = mu * (1 + nu * sigma * rng.normal(size=n)) ** (1 / nu)
    return pd.DataFrame({"age": age, "bmi": bmi, "mu": mu, "sigma": sigma})


def test_centiles_are_calibrated_at_every_age():
    rng = np.random.default_rng(0)
    model, new = bt.gam(GROWTH, children(rng, 8000), "box_cox"), children(rng, 60_000)
    centiles = model.predict_quantiles(new, [0.03, 0.5, 0.97])
    below = centiles.gt(new.bmi, axis=0).groupby(new.age // 6).mean()
    assert_allclose(below[[0.03, 0.97]], [[0.03, 0.97]] * 3, atol=0.007)
    assert_allclose(below[0.5], 0.5, atol=0.025)
    assert_allclose(model.z_scores(new.assign(bmi=centiles[0.97])), ndtri(0.97))
    assert model.check().problems == []


def test_intervals_cover():
    rng, covered = np.random.default_rng(1), []
    for _ in range(200):
        model, new = bt.gam(GROWTH, children(rng, 300), "box_cox"), children(rng, 100)
        bands = [model.predict_interval(new, parameter="mu"), model.predict_interval(new, kind="prediction")]
        truths = zip(bands, (new.mu, new.bmi), strict=True)
        covered.append([truth.between(band.lower, band.upper).mean() for band, truth in truths])
    assert np.mean(covered, axis=0)[0] == pytest.approx(0.95, abs=0.035)
    assert np.mean(covered, axis=0)[1] == pytest.approx(0.95, abs=0.01)


def test_bands_for_the_spread_cover_as_mgcvs_do():
    """On 300 rows both fall short of 95%. The figure is that of `gaulss(b = 0)` on these very samples."""
    rng, covered = np.random.default_rng(1), []
    for _ in range(100):
        age, z = rng.uniform(0, 18, 300), rng.normal(size=300)
        sigma = 18 * (0.06 + 0.003 * age)
        data = pd.DataFrame({"age": age, "y": 16 + 0.3 * age + np.sin(age / 3) + sigma * z})
        children(rng, 100)
        band = bt.gam(["y ~ s(age)", GROWTH[1]], data).predict_interval(data, parameter="sigma")
        covered.append(np.mean((band.lower <= sigma) & (sigma <= band.upper)))
    assert np.mean(covered) == pytest.approx(0.8939, abs=0.002)


def test_one_predictor_has_quantiles_and_scores_too():
    cars = bt.datasets.load("cars")
    model = bt.glm("dist ~ speed", cars, "gamma", "log", weights="speed")
    shape = cars.speed / model.scale
    law = stats.gamma(shape, scale=model.fitted / shape)
    assert_allclose(model.predict_quantiles(cars, 0.9)[0.9], law.ppf(0.9))
    assert_allclose(model.z_scores(cars), ndtri(law.cdf(cars.dist)))
    assert_allclose(model.predict_parameters(cars[:1]), [[model.fitted[0], model.scale]])
    counts = bt.glm("dist ~ speed", cars, "poisson")
    middle = stats.poisson.cdf(cars.dist, counts.fitted) - stats.poisson.pmf(cars.dist, counts.fitted) / 2
    assert_allclose(counts.z_scores(), ndtri(middle), atol=1e-5)
    with pytest.raises(bt.BattenError, match="between 0 and 1"):
        model.predict_quantiles(cars, [3, 97])


def test_the_chart_draws_and_names_the_table():
    model = bt.glm("dist ~ speed", bt.datasets.load("cars"), "gamma", "log")
    (ax,) = model.plot_quantiles(p=[0.97, 0.03, 0.5], n=9).axes
    assert [each.get_text() for each in ax.texts] == ["3rd", "50th", "97th"]
    assert_allclose(
        [each.get_ydata() for each in ax.lines], model.centiles("speed", n=9)[[0.03, 0.5, 0.97]].T
    )
    assert list(map(centile_name, [0.004, 0.02, 0.11, 0.91, 0.996])) == [
        "0.4th",
        "2nd",
        "11th",
        "91st",
        "99.6th",
    ]


def responses(seed, n=600):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.random(n), rng.random(n), rng.logistic(size=n)
    count = rng.negative_binomial(3, 3 / (3 + np.exp(1 + x)))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": rng.choice(list("abc"), n),
            "steady": x + rng.normal(size=n),
            "fanning": x + np.exp(z) * rng.normal(size=n),
            "skewed": rng.gamma(1.5, np.exp(x)),
            "events": rng.poisson(np.exp(2 * x - 1)),
            "count": count,
            "catch": rng.poisson(np.exp(1 + x)) * (rng.random(n) < expit(1 + x)),
            "grade": np.digitize(2 * x + noise, [0, 1, 2]),
            "extreme": np.digitize(2 * x + noise * np.exp(2 * z - 1), [0, 1, 2]),
        }
    )


@pytest.mark.parametrize(
    ("response", "family", "advice", "change"),
    [
        ("fanning", "gaussian", '"sigma ~ s(z)"', {"formula": "sigma ~ s(z)"}),
        ("catch", "poisson", 'family="zero_inflated_poisson"', {"family": "zero_inflated_poisson"}),
        ("extreme", "ordinal", "odds are not proportional: `z`", {"family": "multinomial"}),
    ],
)
def test_check_names_the_model_that_mends_a_fault(response, family, advice, change):
    model = bt.gam(f"{response} ~ s(x, k = 5) + z + g", responses(0), family)
    assert any(advice in each for each in model.check().problems)
    assert model.update(**change).check().problems == []


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("steady", "gaussian", None),
        ("skewed", "gamma", "log"),
        ("events", "poisson", None),
        ("count", "negative_binomial", None),
        ("grade", "ordinal", None),
    ],
)
def test_check_seldom_finds_fault_with_a_true_model(response, family, link):
    """Each test is to speak once in a thousand, so a second alarm in 30 would be far beyond chance."""
    models = [bt.glm(f"{response} ~ x + z + g", responses(seed), family, link) for seed in range(30)]
    assert sum(bool(each.check().problems) for each in models) <= 1


def test_the_worm_and_the_rootogram_show_those_faults():
    data = responses(0)
    check = bt.glm("fanning ~ x", data).update("~ . + z").check()
    slopes = [np.polyfit(each.expected, each.deviation, 1)[0] for _, each in check.worm("z").groupby("group")]
    assert slopes[0] < -0.2 < 0.2 < slopes[-1]
    assert len(check.plot_worm("z").axes) == 4
    with pytest.raises(bt.BattenError, match="for counts"):
        check.plot_rootogram()
    model = bt.glm("catch ~ x", data, "poisson")
    table = model.check().rootogram
    assert_allclose(table["observed"], [(data.catch == each).sum() for each in table["last"]])
    assert_allclose(table["expected"], stats.poisson.pmf(table[["last"]], model.fitted).sum(axis=1))
    assert len(model.check().plot_rootogram().axes[0].patches) == len(table)
