"""Tiny exposures are not taken for overdispersion, and do not hide it."""

import numpy as np
import pandas as pd
import pytest

import batten as bt


def is_flagged(m):
    return any("varies" in each for each in m.check().problems)


def episodes(seed, width):
    """Survival times, split into a row for each interval at risk. One death comes almost at once."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=2000)
    time = np.append(1e-5, rng.exponential(3 * np.exp(-x[1:])))
    return pd.concat(
        pd.DataFrame({"x": x, "years": np.minimum(time - t, width), "died": 1 * (time < t + width)})[time > t]
        for t in np.arange(0, 6, width)
    ).reset_index(drop=True)


@pytest.mark.filterwarnings("ignore:The poisson family is for counts")
@pytest.mark.parametrize("width", [0.5, 2, 100])
def test_survival_data_is_not_overdispersed(width):
    rows = episodes(0, width)
    counts = bt.glm("died ~ x + offset(log(years))", rows, "poisson")
    assert counts._fit.goodness.pearson > 3 * counts.df_residual
    assert not is_flagged(counts)
    assert not is_flagged(bt.glm("I(died / years) ~ x", rows, "poisson", weights="years"))


def test_nor_is_it_once_the_model_is_saved(tmp_path):
    bt.glm("died ~ x + offset(log(years))", episodes(1, 1), "poisson").save(tmp_path / "m.batten")
    assert not is_flagged(bt.load(tmp_path / "m.batten"))


@pytest.mark.parametrize(("rate", "theta"), [(0.2, 0.1), (2, 1), (200, 50)])
def test_overdispersed_counts_are_still_found(rate, theta):
    rng = np.random.default_rng(2)
    years = rng.uniform(0.001, 1, 4000)
    y = rng.poisson(rng.gamma(theta, rate * years / theta))
    assert is_flagged(bt.glm("y ~ offset(log(years))", {"y": y, "years": years}, "poisson"))
