import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import batten as bt
from batten.engine.symmetric import Grouped
from batten.inference.uncertainty import covariance


def test_new_responses_have_the_models_mean_and_spread(d):
    d.loc[0, "x"] = np.nan
    m = bt.gam("y ~ s(x)", d, weights="1 + 3 * z")
    draws = m.simulate(300, seed=1).to_numpy()
    standard = (draws - m.fitted[:, None]) * np.sqrt((1 + 3 * d.z.to_numpy()[:, None]) / m.scale)
    assert np.isnan(draws[0]).all()
    assert_allclose([standard[1:].mean(), standard[1:].std()], [0, 1], atol=0.01)
    assert_array_equal(draws, m.simulate(300, seed=1))


def test_new_rows_take_their_trials(d):
    draws = bt.glm("I(y > 1) ~ x", d, family="binomial").simulate(50, new=d.head(), weights=4).to_numpy()
    assert set((4 * draws).ravel()) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("unconditional", [False, True])
def test_the_root_of_a_grouped_covariance(clustered, unconditional):
    m = bt.gam("y ~ u + I(2 * u) + s(x) + s(id, bs = 're') + s(id, x, bs = 're')", clustered)
    matrix, size = covariance(m._fit, unconditional), m._fit.design.size
    root = matrix.draw(np.eye)
    assert isinstance(matrix, Grouped)
    assert_allclose(root @ root.T, matrix.block(np.arange(size)), atol=1e-9)


def test_posterior_draws_match_the_intervals(d):
    m = bt.gam("I(y > 1) ~ s(x) + z", d, family="binomial")
    draws, table = m.posterior(d.head(), 20_000), m.predict_interval(d.head())
    assert_allclose(np.quantile(draws, [0.025, 0.975], axis=1).T, table[["lower", "upper"]], atol=0.01)


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 10**9}, {"seed": -1}, {"weights": [1, 2]}])
def test_bad_options_are_refused(d, options):
    with pytest.raises(bt.BattenError):
        bt.lm("y ~ x", d).simulate(**options)
