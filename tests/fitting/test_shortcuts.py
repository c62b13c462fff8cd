"""What is worked out without the whole of the rows equals what is worked out with them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import batten as bt
from batten.families.binomial import Binomial
from batten.learning.training import FEW_ROWS


def frame(rows, gaps=False):
    rng = np.random.default_rng(3)
    x = rng.random(rows)
    d = pd.DataFrame({"x": x, "z": rng.random(rows), "w": rng.integers(1, 5, rows), "y": rng.normal(x)})
    d = d.assign(n=rng.poisson(1 + x), b=rng.binomial(1, x), s=rng.binomial(6, x))
    return d.assign(x=d.x.mask(d.index % 7 == 0)) if gaps else d


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("response", "family"),
    [("y", "gaussian"), ("n", "poisson"), ("b", "binomial"), ("cbind(s, 6 - s)", "binomial")],
)
def test_likelihood_is_the_sum_of_log_densities(response, family, weights, gaps):
    d = frame(300, gaps)
    model = bt.glm(f"{response} ~ x + z", d, family, weights=weights)
    d = d.assign(mu=np.asarray(model.fitted), w=d.w if weights else 1).dropna()
    if family == "gaussian":
        each = stats.norm.logpdf(d.y, d.mu, np.sqrt(np.mean(d.w * (d.y - d.mu) ** 2) / d.w))
    elif family == "poisson":
        each = d.w * stats.poisson.logpmf(d.n, d.mu)
    else:
        each = d.w * (
            stats.binom.logpmf(d.b, 1, d.mu) if response == "b" else stats.binom.logpmf(d.s, 6, d.mu)
        )
    assert model.loglik == pytest.approx(each.sum(), rel=1e-9)


def test_one_columns_profile_is_its_entry_in_the_whole():
    model = bt.lm("y ~ x + z", frame(2 * FEW_ROWS, gaps=True))
    alone = model._fit.profile_of("z")
    assert "profile" not in vars(model._fit)
    np.testing.assert_array_equal(alone.quantiles, model._fit.profile["z"].quantiles)


def test_single_trials_are_drawn_as_numpy_draws_them():
    mu = np.linspace(0.001, 1, 5000)
    drawn = Binomial.sample(None, np.random.default_rng(1), mu, np.ones(len(mu)), 1.0)
    np.testing.assert_array_equal(drawn, np.random.default_rng(1).binomial(1, mu))
