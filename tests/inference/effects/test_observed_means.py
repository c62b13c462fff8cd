"""Observed means agree with a saturated model, whatever the offset."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import batten as bt
from batten.inference.effects import observed


@pytest.fixture(scope="module")
def policies():
    rng, n = np.random.default_rng(0), 4000
    d = pd.DataFrame({"g": rng.choice(list("abc"), n), "x": rng.random(n), "years": rng.uniform(0.003, 1, n)})
    return d.assign(claims=rng.poisson(0.5 * d.years + 0.05), times=rng.integers(1, 4, n))


@pytest.mark.parametrize("most_rows", [observed.MOST_ROWS, 500])
@pytest.mark.parametrize(
    ("response", "family"), [("claims", "poisson"), ("claims", "gaussian"), ("I(claims > 0)", "binomial")]
)
def test_a_saturated_model_fits_the_observed_means(policies, response, family, most_rows, monkeypatch):
    monkeypatch.setattr(observed, "MOST_ROWS", most_rows)
    m = bt.glm(f"{response} ~ g + offset(log(years))", policies, family, frequencies="times")
    assert_allclose(m.observed_means("g")["observed"], m.effect("g")["fit"], rtol=1e-6)


def test_rates_are_drawn_in_bins_as_totals_over_totals(policies):
    m = bt.glm("claims ~ x + offset(log(years))", policies, "poisson")
    totals = policies.groupby(pd.qcut(policies.x, 10), observed=True)[["claims", "years"]].sum()
    assert_allclose(m.observed_means("x")["weight"], totals.years)
    ax = Figure().subplots()
    m.plot_effect("x", at={"years": 1}, observed=True, ax=ax)
    (rings,) = (each for each in ax.collections if isinstance(each, PathCollection))
    assert_allclose(rings.get_offsets()[:, 1], totals.claims / totals.years)


def test_rows_with_no_place_on_the_axis_are_left_out(policies):
    d = policies.assign(x=policies.x.mask(policies.times == 1))
    m = bt.glm("claims ~ ifelse(is.na(x), 0, x) + years", d, "poisson")
    assert m.observed_means("x")["weight"].sum() == d.x.count()
    assert m.observed_means("years", by="x")["weight"].sum() == d.x.count()
    assert m.plot_surface("x", "years", ax=Figure().subplots())
