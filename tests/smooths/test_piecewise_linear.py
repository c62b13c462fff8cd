import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x, z = rng.lognormal(0, 2, 400) * (rng.random(400) < 0.7), rng.random(400)
    truth = np.where(x > 0, np.tanh(x), -1.0)
    y = truth + rng.normal(0, 0.2, 400)
    return pd.DataFrame({"x": x, "z": z, "truth": truth, "y": y, "w": rng.integers(1, 4, 400)})


def test_a_spike_and_a_tail_are_followed_and_a_useless_term_shrinks(rows):
    m = bt.gam('y ~ s(x, bs = "pl") + s(z, bs = "pl")', rows)
    assert m.converged
    assert np.std(m.fitted - rows.truth) < 0.05
    assert np.std(m.fitted - m.predict(exclude="s(z)")) < 0.03


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_with_no_penalty_it_is_a_broken_line_that_is_level_at_the_ends(rows):
    knots, grid = [0.0, 0.5, 3.0, 50.0], np.linspace(-20, 90, 200)
    m = bt.gam('y ~ s(x, bs = "pl", fx = TRUE)', rows, knots={"x": knots})

    def hats(x):
        return np.column_stack([np.interp(x, knots, each) for each in np.eye(4)])

    assert_allclose(m.predict({"x": grid}), hats(grid) @ np.linalg.lstsq(hats(rows.x), rows.y)[0], atol=1e-8)


def test_units_and_repeated_rows_change_nothing(rows):
    formula = 'y ~ s(x, bs = "pl", sp = c(9, 1, 1, 1)) + ti(x, z, bs = "pl", sp = c(1, 1))'
    other = rows.assign(x=1e3 * rows.x + 5)
    repeated = bt.gam(formula, other.loc[rows.index.repeat(rows.w)])
    assert_allclose(repeated.predict(other), bt.gam(formula, rows, frequencies="w").fitted, atol=1e-8)


def test_given_smoothing_parameters_give_the_same_binary_fit(rows):
    chosen = bt.gam('I(y > 0.5) ~ s(x, bs = "pl", k = 5)', rows, "binomial")
    given = chosen.update(sp=chosen.sp)
    assert_allclose(given.fitted, chosen.fitted, atol=1e-5)
    assert given.score == pytest.approx(chosen.score, abs=1e-4)
