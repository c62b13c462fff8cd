"""Values that differ only by rounding count as one, and real ones never do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten as bt
from batten.smooths import distinct
from batten.smooths.distinct import distinct_values
from batten.surveys import Survey, Tally, surveying


def rolling_means(dtype):
    rng = np.random.default_rng(0)
    fahrenheit = pd.Series(np.round(5 + 12 * np.sin(np.arange(2000) / 58) + rng.normal(0, 4, 2000)))
    noisy = (fahrenheit / 1.8).astype(dtype).rolling(3, min_periods=1).mean()[2:]
    clean = fahrenheit.rolling(3).sum()[2:] / 5.4
    assert noisy.nunique() > 2 * clean.nunique()
    return noisy.to_numpy(), clean.to_numpy()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "term",
    [
        *(f's(x, bs = "{name}")' for name in ("tp", "ts", "cr", "cc", "cp")),
        "te(x, z)",
        "s(x, z)",
        's(x, g, bs = "fs", k = 5, xt = "cr")',
    ],
)
def test_a_rolling_means_rounding_changes_no_fit(term, dtype):
    noisy, clean = rolling_means(dtype)
    rng = np.random.default_rng(1)
    d = {"z": 5.0 * rng.integers(0, 5, len(clean)), "g": rng.choice(list("abc"), len(clean))}
    d["y"] = np.maximum(clean - 5, 0) ** 2 / 10 + rng.normal(0, 0.1, len(clean))
    first, second = (bt.gam(f"y ~ {term}", d | {"x": x}) for x in (noisy, clean))
    assert_allclose(first.fitted, second.fitted, atol=1e-4)


@pytest.mark.parametrize("most", [2**15, 2100])
def test_rounding_does_not_choose_the_knots_of_a_large_grid(build, monkeypatch, most):
    monkeypatch.setattr(surveying, "MOST_POINTS", most)
    x, z = (np.tile(each.ravel(), 2) for each in np.meshgrid(np.arange(1, 51) / 4, np.arange(1, 51) / 4))
    clean = pd.DataFrame({"y": 0.0, "x": x, "z": z})
    noisy = clean * (1 + 4e-16 * np.random.default_rng(0).integers(-2, 3, clean.shape))
    assert_allclose(*(build("s(x, z)", each).smooth.local.knots for each in (noisy, clean)), atol=1e-9)


@pytest.mark.parametrize(
    "values",
    [
        np.r_[np.arange(50.0), 1e18],
        1.7e9 + np.arange(1000) / 1000,
        1.7e9 + (np.arange(12)[:, None] * 2.6e6 + np.arange(0, 90_000, 60)).ravel(),
        np.sort(np.random.default_rng(0).lognormal(0, 3, 20_000)),
        np.sort(np.random.default_rng(0).random(2000)),
    ],
    ids=["sentinel", "milliseconds", "bursts", "long tail", "uniform"],
)
def test_real_values_stay_distinct(values):
    assert_array_equal(distinct_values(values), values)


def test_the_default_k_counts_values_that_really_differ(build, frame):
    x = np.floor(5 * frame.x) * (1 + 1e-15 * frame.w)
    assert build("s(x)", frame.assign(x=x)).smooth.size == 4


@pytest.mark.parametrize("single", [False, True])
def test_a_long_tally_is_merged_in_place_to_the_same_values(monkeypatch, single):
    grid = np.arange(1, 301) / 7
    near = np.nextafter(grid.astype(np.float32 if single else float), 100)[2::3]
    values = np.unique(np.r_[grid, near])
    expected = distinct_values(values)
    assert len(expected) == len(grid) < len(values)
    monkeypatch.setattr(distinct, "SLAB", 7)
    found = Survey({"x": Tally(values)}, {}, len(values), len(values))
    distinct.merge_long_tallies(found)
    assert_array_equal(found.columns["x"].values, expected)
    assert np.shares_memory(found.columns["x"].values, values)
