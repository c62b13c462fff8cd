import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import expit, logit

import batten as bt


def test_observed_means_are_moved_to_one_offset_however_widely_offsets_vary():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"g": rng.choice([*"ab"], 2000), "shift": rng.normal(0, 25, 2000)})
    d["y"] = rng.random(2000) < expit(d["shift"] + 2 * (d.g == "b") - 1)
    m = bt.glm("y ~ g + offset(shift)", d, "binomial")
    levels = [
        brentq(lambda level, rows=rows: expit(level + rows["shift"]).sum() - rows.y.sum(), -20, 20)
        for _, rows in d.groupby("g")
    ]
    assert_allclose(np.diff(logit(m.observed_means("g").observed)), np.diff(levels), rtol=1e-6)
