"""A shortcut may change the time, never the answer: hostile data is fitted with them all on, and all off."""

import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import batten as bt
from batten.engine import accuracy
from batten.fitting import estimate

ROWS = 2500
ON = {
    "FEW_ROWS": 200,
    "SAMPLE_ROWS": (400, 400),
    "FEWEST_SAMPLE_ROWS": 0,
    "SAMPLE_ROWS_PER_COLUMN": 5,
    "OUTERMOST": 5,
    "CHEAP_PASS_ROWS": 0,
    "MOST_DENSE_WORK": 0,
    "CACHE_BYTES": 0,
    "FEWEST_RANDOM_COLUMNS": 5,
    "FEWEST_FIXED_LEVELS": 5,
}
OFF = {
    "FEW_ROWS": 10**9,
    "CHEAP_PASS_ROWS": 10**9,
    "MOST_DENSE_WORK": 1e30,
    "FEWEST_RANDOM_COLUMNS": 10**9,
    "FEWEST_FIXED_LEVELS": 10**9,
}
FAMILIES = [
    ("gaussian", None),
    ("poisson", None),
    ("quasipoisson", None),
    ("binomial", None),
    ("binomial", "probit"),
    ("gamma", "log"),
    ("negative_binomial", None),
]
FORMULAS = ["x + z + g", "x * h + z", "x + s(z, k = 6) + g", "s(x, k = 6) + z + s(g, bs = 're')"]


def hostile(seed):
    """Some of: a sentinel, a long tail, a rare level, a remote origin, sorted rows, an offset."""
    rng = np.random.default_rng(seed)
    family, link = FAMILIES[rng.integers(len(FAMILIES))]
    terms = FORMULAS[rng.integers(len(FORMULAS))]
    sentinel, tail, rare, remote, ordered, offset = rng.random(6) < 0.5
    x = rng.pareto(1.5, ROWS) if tail else rng.uniform(0, 3, ROWS)
    d = pd.DataFrame({"x": x, "z": rng.normal(size=ROWS), "g": rng.choice(list("abcdefgh"), ROWS)})
    d["h"] = rng.choice(["p", "q"], ROWS)
    eta = 0.7 * np.log1p(x) - 0.4 + 0.5 * np.sin(2 * d.z) + 0.4 * d.g.isin(list("ace"))
    mean = np.exp(eta)
    d["y"] = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "gamma": lambda: rng.gamma(3, mean / 3),
        "negative_binomial": lambda: rng.poisson(rng.gamma(3, mean / 3)),
    }.get(family, lambda: rng.poisson(mean))()
    if sentinel and "s(x" not in terms:
        d.loc[rng.integers(ROWS), "x"] = rng.choice([9999, -9999, 999_999])
    if rare:
        # Its rows have the least and the greatest response, so that its estimate is finite.
        d.loc[[d.y.idxmin(), d.y.idxmax()], "g"] = "rare"
    if remote:
        d["z"] += 1.7e9 if "s(z" not in terms else 1e5
    if ordered:
        d = d.sort_values(rng.choice(["x", "y", "g"]), ignore_index=True)
    d["o"] = rng.normal(200, 0.1, ROWS) if offset else 0.0
    return bt.gam if "s(" in terms else bt.glm, f"y ~ {terms} + offset(o)", d, family, link


def fitted_with(thresholds, model):
    fitter, *arguments = model
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        for name, value in thresholds.items():
            homes = [
                each for key, each in sys.modules.items() if key.startswith("batten.") and name in vars(each)
            ]
            assert homes, name
            for home in homes:
                patch.setattr(home, name, value)
        if thresholds is ON:
            # The last step is as long as it is for a million rows.
            of = accuracy.Accuracy.of
            patch.setattr(accuracy.Accuracy, "of", lambda rows, one_pass=False: of(400 * rows, one_pass))
        return fitter(*arguments)


def check(seed):
    model = hostile(seed)
    fast, plain = fitted_with(ON, model), fitted_with(OFF, model)
    assert fast.converged
    assert plain.converged
    assert not fast.coef.isna().any()
    assert not plain.coef.isna().any()
    assert fast.deviance <= fast.null_deviance
    band = plain.predict_interval(type="link")
    assert np.max(np.abs(fast.predict(type="link") - band["fit"]) / band["se"]) < 0.02
    assert_allclose([fast.edf, fast.score], [plain.edf, plain.score], atol=0.02)
    if fast.family.has_likelihood:
        assert_allclose(fast.loglik, plain.loglik, atol=0.05)


@pytest.mark.parametrize("seed", [*range(20), 41, 46, 51, 55, 80])
def test_shortcuts_change_no_answer(seed):
    check(seed)


def test_the_shortcuts_are_reached(monkeypatch):
    reached = set()
    for name in ("from_sample", "from_tails"):
        own = getattr(estimate, name)
        monkeypatch.setattr(estimate, name, lambda *a, own=own, name=name: reached.add(name) or own(*a))
    # These seeds have a long tail under a smooth.
    for thresholds, expected in [(OFF, set()), (ON, {"from_sample", "from_tails"})]:
        for seed in (41, 46):
            fitted_with(thresholds, hostile(seed))
        assert reached == expected
