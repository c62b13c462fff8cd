"""Simulated data, and what it means for two fits to agree."""

import numpy as np
import pandas as pd
import pytest


def _simulate(rows):
    rng = np.random.default_rng(7)
    x, z, group = rng.random(rows), rng.normal(size=rows), rng.integers(0, 4, rows)
    eta = np.sin(5 * x) + 0.3 * z + 0.2 * group - 0.5
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": np.array(list("abcd"))[group],
            "flag": rng.random(rows) < 0.4,
            "visit": rng.integers(1, 6, rows),
            "w": rng.uniform(0.5, 2, rows),
            "y": eta + rng.normal(0, 0.4, rows),
            "count": rng.poisson(np.exp(eta)),
            "spread": rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, rows)),
            "event": (rng.random(rows) < 1 / (1 + np.exp(-2 * eta))).astype(int),
            "cost": rng.gamma(5, np.exp(eta) / 5),
        }
    )


def _assert_same_fit(a, b, new, other_new=None, tolerance=1e-4):
    """Predictions and their standard errors agree to `tolerance` standard errors, and so do the totals."""
    left = a.predict_interval(new, type="link")
    right = b.predict_interval(new if other_new is None else other_new, type="link")
    assert a.converged
    assert b.converged
    assert a.nobs == b.nobs
    assert np.abs((left["fit"].values - right["fit"].values) / left["se"].values).max() < tolerance
    np.testing.assert_allclose(left["se"], right["se"], rtol=tolerance)
    for name in ("edf", "deviance", "null_deviance", "scale", "aic"):
        assert getattr(a, name) == pytest.approx(getattr(b, name), rel=tolerance, nan_ok=True), name


@pytest.fixture(scope="session")
def simulate():
    return _simulate


@pytest.fixture
def data():
    return _simulate(300)


@pytest.fixture(scope="session")
def assert_same_fit():
    return _assert_same_fit
