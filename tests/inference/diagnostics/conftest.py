import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture
def d(rng):
    frame = pd.DataFrame({"x": rng.random(400), "z": rng.random(400), "g": rng.choice(list("abc"), 400)})
    return frame.assign(y=np.sin(4 * frame.x) + frame.z + rng.normal(0, 0.3, 400))


@pytest.fixture
def clustered(rng):
    """Eighty groups, enough for the engine to eliminate them. `u` is constant within each."""
    group = np.repeat(np.arange(80), 6)
    frame = pd.DataFrame({"id": group, "x": rng.random(480), "u": rng.normal(size=80)[group]})
    return frame.assign(
        y=np.sin(4 * frame.x) + frame.u + rng.normal(size=80)[group] + rng.normal(0, 0.5, 480)
    )
