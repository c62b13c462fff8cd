"""A weight in a scaled t fit counts a row that many times, in the standard errors too."""

import numpy as np
import pandas as pd
import pytest

import batten as bt


def tallied(rng):
    x = rng.integers(0, 5, 400)
    rows = pd.DataFrame({"x": x, "y": np.round(0.5 * x + 2 * rng.standard_t(4, 400))})
    return rows.value_counts().rename("w").reset_index()


def test_the_error_is_that_of_the_rows_written_out():
    # mgcv gives this for the 400 rows, and 0.194 for their tally with weights.
    m = bt.gam("y ~ x", tallied(np.random.default_rng(0)), "scaled_t", weights="w")
    assert np.sqrt(m.vcov.loc["x", "x"]) == pytest.approx(0.076183, rel=1e-4)


def test_the_error_is_the_spread_of_the_estimates():
    rng = np.random.default_rng(1)
    fits = [bt.gam("y ~ x", tallied(rng), "scaled_t", weights="w") for _ in range(100)]
    errors = np.sqrt([m.vcov.loc["x", "x"] for m in fits])
    assert np.std([m.coef["x"] for m in fits]) == pytest.approx(errors.mean(), rel=0.2)
