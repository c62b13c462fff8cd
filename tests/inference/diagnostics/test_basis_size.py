import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt


def sizes(m):
    return m.check().basis.k.tolist()


def test_only_the_cramped_smooth_grows(d, rng):
    truth = np.sin(40 * d.x) + d.z**2
    m = bt.gam("y ~ s(x, k = 'auto') + s(z, k = 'auto')", d.assign(y=truth + rng.normal(0, 0.2, 400)))
    assert sizes(m)[0] > 30
    assert sizes(m)[1] == 9
    assert np.std(m.fitted - truth) < 0.1


def test_pattern_at_one_level_is_found(d, rng):
    truth = np.where(d.g == "b", np.sin(45 * d.x), 0)
    m = bt.gam("y ~ s(x, by = g, k = 'auto')", d.assign(y=truth + rng.normal(0, 0.2, 400)))
    assert np.std(m.fitted - truth) < 0.1


def test_a_surface_grows(rng):
    data = pd.DataFrame(rng.random((1500, 2)), columns=["x", "z"])
    truth = np.sin(12 * data.x) * np.cos(10 * data.z)
    m = bt.gam("y ~ te(x, z, k = 'auto')", data.assign(y=truth + rng.normal(0, 0.3, 1500)))
    assert np.std(m.fitted - truth) < 0.1


def test_overdispersion_is_not_pattern(d, rng):
    m = bt.gam("n ~ s(x, k = 'auto')", d.assign(n=rng.geometric(0.1, 400)), family="quasipoisson")
    assert sizes(m) == [9]


def test_few_distinct_values_stop_it(rng):
    x = np.tile(np.arange(14), 20)
    m = bt.gam("y ~ s(x, k = 'auto')", {"x": x, "y": rng.normal(size=14)[x] + rng.normal(0, 0.1, len(x))})
    assert sizes(m) == [13]


def test_the_limit_is_reported(rng):
    x = rng.random(4000)
    data = {"x": x, "y": np.cumsum(rng.normal(size=4000))[x.argsort().argsort()]}
    with pytest.warns(bt.BattenWarning, match="limit"):
        assert sizes(bt.gam("y ~ s(x, bs = 'cr', k = 'auto')", data)) == [319]


def test_parquet_grows_as_memory_does(tmp_path, rng):
    x = rng.random(6000)
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(np.sin(70 * x)))})
    data.to_parquet(tmp_path / "rows.parquet")
    fits = [
        bt.gam("y ~ s(x, k = 'auto')", each, family="poisson") for each in (data, tmp_path / "rows.parquet")
    ]
    assert fits[0].edf > 30
    assert_allclose(fits[1].predict(data), fits[0].predict(data), rtol=1e-2)
