import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def d():
    rng, n = np.random.default_rng(4), 300
    d = pd.DataFrame(
        {name: rng.random(n) for name in "xzuv"} | {name: rng.choice(list("abc"), n) for name in "gh"}
    )
    eta = np.sin(6 * d.x) + d.z + 0.7 * (d.g == "b")
    return d.assign(
        y=eta + rng.normal(0, 0.4, n),
        count=rng.poisson(np.exp(eta)),
        event=rng.random(n) < 1 / (1 + np.exp(1 - 2 * eta)),
        amount=rng.gamma(8, np.exp(eta / 3) / 8),
        n=rng.integers(1, 4, n),
    )
