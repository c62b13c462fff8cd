"""The shortcuts for many rows and for many levels give the answer of the plain, dense fit."""

import numpy as np
import pandas as pd
import pytest

import batten as bt
from batten.data import ROW, open_table
from batten.design import layout
from batten.engine.splines import BSplines
from batten.fitting import estimate
from batten.learning import training
from batten.learning.sample import sample_size

ROWS = 45_000


@pytest.fixture(scope="module")
def large(simulate):
    """`rare`, `scarce` and the first and last levels of `site` occur only in rows outside the sample."""
    data = simulate(ROWS)
    sampled = open_table(data).sample([], sample_size(ROWS))[0][ROW]
    unseen = np.setdiff1d(np.arange(ROWS), sampled)[::1000]
    data = data.assign(rare=0.0, scarce=data.z, site=data.g, twice=2 * data.x + 1, h=data.g.isin(["a", "b"]))
    data.loc[unseen, "rare"] = 1.0
    data.loc[unseen, "scarce"] += 1.0
    data.loc[unseen[:15], "site"], data.loc[unseen[15:], "site"] = "A", "zz"
    data["only_rare"] = np.isin(np.arange(ROWS), unseen)
    data["is_b"] = (data.g == "b") * 1.0
    data["gappy"] = data.z.where(data.only_rare)
    return data


def plainly(monkeypatch):
    """Hold every row at once, start from nothing, and keep every parametric column dense."""
    monkeypatch.setattr(training, "FEW_ROWS", 10**9)
    monkeypatch.setattr(estimate, "FEW_ROWS", 10**9)
    monkeypatch.setattr(layout, "MOST_DENSE_WORK", np.inf)
    monkeypatch.setattr(layout, "FEWEST_RANDOM_COLUMNS", np.inf)


CASES = [
    ("x + z + g", {}),
    ("g * x + g * flag", {"weights": "visit"}),
    ("x + twice + z", {}),
    ("g + h + x", {}),
    ("g + is_b + x + z", {}),
    ("is_b + g + x", {}),
    ("x + rare + z", {}),
    ("z + scarce + x", {}),
    ("x + site", {}),
    ("0 + site + x", {}),
    ("z + site:x", {}),
    ("x + g + offset(log(w))", {"frequencies": "visit"}),
    ("x + z", {"subset": "x < 0.002"}),
    ("x + z", {"subset": "only_rare"}),
    ("x + gappy", {}),
    ("s(x) + site + rare", {}),
    ("x + s(x) + s(z, bs = 'cr')", {"offset": "log(w)"}),
    ("s(x, by = g) + z", {"subset": "w < 0.55"}),
    ("s(x) + z + s(site, bs = 're')", {}),
]
FAMILIES = [
    ("y", "gaussian", None),
    ("count", "poisson", None),
    ("event", "binomial", "cloglog"),
    ("cost", "gamma", "log"),
]


@pytest.mark.filterwarnings("ignore:.*far outside the range")
@pytest.mark.parametrize(("terms", "options"), CASES, ids=str)
@pytest.mark.parametrize(("response", "family", "link"), FAMILIES)
def test_many_rows(large, assert_same_fit, monkeypatch, terms, options, response, family, link):
    fitter = bt.gam if "s(" in terms else bt.glm
    fast = fitter(f"{response} ~ {terms}", large, family, link, **options)
    plainly(monkeypatch)
    plain = fitter(f"{response} ~ {terms}", large, family, link, **options)
    assert_same_fit(plain, fast, large[large.only_rare], tolerance=1e-3)
    pd.testing.assert_series_equal(plain.coef.isna(), fast.coef.isna())


@pytest.mark.parametrize(
    ("formula", "family", "link"),
    [
        ("cost ~ x + z + site", "gamma", None),
        ("cost ~ x + site", "gamma", "identity"),
        ("cost ~ x + site", "inverse_gaussian", "log"),
        ("cost ~ x + rare + z", "gaussian", "log"),
        ("count ~ x + site", "poisson", "sqrt"),
        ("event ~ flag + site", "binomial", "log"),
        ("spread ~ x + site", "negative_binomial", None),
    ],
)
def test_many_rows_with_other_links(large, assert_same_fit, monkeypatch, formula, family, link):
    fast = bt.glm(formula, large, family, link)
    plainly(monkeypatch)
    assert_same_fit(bt.glm(formula, large, family, link), fast, large[large.only_rare], tolerance=1e-3)


@pytest.mark.parametrize("subset", ["only_rare", "x < 0.0003", "x < 0.01"])
@pytest.mark.parametrize("formula", ["cost ~ I(z + 1e6) + flag", "cost ~ s(z, k = 4) + offset(log(w))"])
def test_a_file_of_which_few_rows_are_used(large, assert_same_fit, tmp_path, formula, subset):
    large.to_parquet(tmp_path / "rows.parquet", row_group_size=5000)
    fits = [
        bt.gam(formula, each, "gamma", "log", subset=subset) for each in (large, tmp_path / "rows.parquet")
    ]
    assert_same_fit(*fits, large[:50], tolerance=1e-3)


@pytest.fixture(scope="module")
def grouped(simulate):
    data = simulate(2600)
    unit = np.arange(len(data)) % 520
    effect = np.random.default_rng(3).normal(0, 0.5, 520)
    return data.assign(
        unit=pd.Categorical(unit),
        clinic=pd.Categorical(unit % 65),
        size=effect[unit],
        y=data.y + effect[unit] + effect[unit % 65] * (1 + data.z),
        cost=data.cost * np.exp(effect[unit % 65]),
    )


@pytest.mark.parametrize(
    ("fitter", "formula", "options"),
    [
        (bt.lm, "y ~ unit + x + g", {"weights": "visit"}),
        (bt.lm, "y ~ 0 + unit + x", {}),
        (bt.lm, "y ~ unit + size + x", {}),
        (bt.lm, "y ~ size + unit + x", {}),
        (bt.lm, "y ~ clinic + unit + x", {}),
        (bt.glm, "cost ~ x + unit", {"family": "gamma", "link": "log"}),
        (bt.gam, "y ~ s(x) + unit", {}),
        (bt.gam, "y ~ s(x) + s(clinic, bs = 're')", {"method": "GCV"}),
        (bt.gam, "y ~ s(x) + s(clinic, bs = 're')", {"method": "ML"}),
        (bt.gam, "y ~ s(x) + z + s(clinic, bs = 're') + s(clinic, z, bs = 're')", {}),
        (bt.gam, "cost ~ s(x) + s(clinic, bs = 're') + s(g, bs = 're')", {"family": "gamma", "link": "log"}),
    ],
)
def test_many_levels(grouped, assert_same_fit, monkeypatch, fitter, formula, options):
    fast = fitter(formula, grouped, **options)
    plainly(monkeypatch)
    plain = fitter(formula, grouped, **options)
    assert_same_fit(plain, fast, grouped[:600], tolerance=1e-3)
    pd.testing.assert_series_equal(plain.coef, fast.coef, atol=1e-4)


@pytest.mark.parametrize(
    "terms", ["0 + unit + t", "0 + clinic + t", "0 + g + t", "factor(visit * 50 + half) * t"]
)
def test_an_hour_of_epoch_seconds_beside_indicators(grouped, assert_same_fit, monkeypatch, terms):
    monkeypatch.setattr(layout, "MOST_DENSE_WORK", 0)
    near = grouped.assign(t=np.round(grouped.x * 3600), half=grouped.index % 50)
    far = near.assign(t=near.t + 1.7e9)
    assert_same_fit(bt.lm(f"y ~ {terms}", near), bt.lm(f"y ~ {terms}", far), near[:50], far[:50], 1e-3)


def test_a_factor_too_large_for_the_sample_takes_few_steps():
    rng = np.random.default_rng(0)
    level = rng.integers(1000, size=100_000)
    y = rng.random(len(level)) < 1 / (1 + np.exp(-rng.normal(0, 0.2, 1000)[level]))
    m = bt.glm("y ~ factor(level)", {"level": level, "y": y}, "binomial")
    assert m._fit.solution.iterations <= 4
    assert m.fitted == pytest.approx((np.bincount(level, y) / np.bincount(level))[level])


@pytest.mark.parametrize("rules", [{}, {"beyond": "constant"}, {"unseen": "average"}, {"exclude": "s(x)"}])
@pytest.mark.parametrize("groups", ["(1 | g)", "s(x, by = f) + te(x, z, k = 3) + g"])
def test_many_rows_are_predicted_as_few_are(monkeypatch, groups, rules):
    rng = np.random.default_rng(0)
    x, z, hour = rng.random((3, 900))
    d = pd.DataFrame(
        {"x": x, "z": z, "hour": hour, "f": rng.choice([*"ab"], 900), "g": rng.integers(70, size=900)}
    )
    d = d.assign(g=d.g.astype(str) + "g", y=rng.poisson(np.exp(np.sin(5 * x) + np.cos(2 * np.pi * hour))))
    terms = f"f + z + offset(z / 2) + s(x, k = 5) + s(hour, bs = 'cc', k = 5) + {groups}"
    model = bt.gam(f"y ~ {terms}", d, "poisson")
    new = d.assign(x=1.2 * d.x.mask(d.index == 3), hour=1.2 * d.hour)
    if "unseen" in rules:
        new.loc[:5, "f"] = "c"
    expected, summed, add_curve = model.predict(new, **rules), [], BSplines.add_curve
    monkeypatch.setattr("batten.design.design.FEWEST_CURVE_ROWS", 1)
    monkeypatch.setattr(BSplines, "add_curve", lambda *given: summed.append(add_curve(*given)))
    np.testing.assert_allclose(model.predict(new, **rules), expected, rtol=1e-11)
    assert bool(summed) == ("exclude" not in rules)


@pytest.mark.parametrize("basis", ["tp", "cr", "ps", "cc", "bs"])
def test_a_first_curve_gives_the_intercept_too(large, basis):
    fit = bt.gam(f"y ~ s(x, bs = '{basis}') + s(z)", large[:200])._fit
    matrix = fit.design.matrix(fit.source().collect(lambda rows: rows.variables)[0])
    compact = fit.design.compact(matrix, False)
    assert len(compact.pieces) == len(matrix.pieces) - 1
    np.testing.assert_allclose(compact.dense(), matrix.dense(), rtol=0, atol=1e-13)
