"""A level without events leaves the other terms' bands as they would be without it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@pytest.mark.parametrize(("level", "rows"), [("rare", 6), ("0 is the reference", 6), ("common", 700)])
@pytest.mark.parametrize(
    ("terms", "family"),
    [
        ("g + s(x) + z", "poisson"),
        ("0 + g + s(x) + z", "poisson"),
        ("g * z + s(x)", "binomial"),
        ("g + poly(x, 3)", "negative_binomial"),
    ],
)
def test_a_level_without_events_widens_no_other_band(terms, family, level, rows):
    rng, n = np.random.default_rng(0), 2000
    d = pd.DataFrame({"g": rng.choice(list("abc"), n), "x": rng.random(n), "z": rng.random(n)})
    counts = rng.poisson(np.exp(np.sin(5 * d.x) + 2 * d.z - 1))
    d["y"] = counts.clip(max=1) if family == "binomial" else counts
    more = pd.concat([d, d[:rows].assign(g=level, y=0)], ignore_index=True)
    found, want = (bt.gam(f"y ~ {terms}", each, family).partial_effect("x")["se"] for each in (more, d))
    assert_allclose(found, want, rtol=0.05)
