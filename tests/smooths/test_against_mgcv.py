"""REML and ML fits of every kind of smooth, beside those of mgcv_fits.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt
from batten.inference.degrees_of_freedom import edf2

ORACLE = json.loads(Path(__file__).with_name("mgcv_fits.json").read_text())
DATA, NEW = (
    pd.DataFrame(ORACLE[name]).assign(o=lambda d: pd.Categorical(d.g, list("abcd"), ordered=True))
    for name in ("data", "new")
)
NAMED = {("t2(x, z)", "t2(x,z)"): "t2(x,z)4"}
"""mgcv gives the penalty that `select` adds to t2 the bare label. Model files and `sp=` number it."""


def cases(exact, without=()):
    chosen = [case for case in ORACLE["cases"] if case["exact"] == exact]
    chosen = [case for case in chosen if not any(each in case["terms"] for each in without)]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["terms"])


def fit(case):
    model = bt.gam(
        f"y ~ g + {case['terms']}", DATA, knots=case["knots"], select=case["select"], method=case["method"]
    )
    assert model.converged
    assert model.coef.count() == case["size"]
    assert list(model.sp.index) == [NAMED.get((case["terms"], each), each) for each in case["penalties"]]
    return model


@cases(exact=True)
def test_the_fit_is_mgcvs(case):
    model = fit(case)
    assert model.edf == pytest.approx(case["edf"], abs=5e-3)
    assert_allclose(model.predict(NEW), case["fit"], atol=1e-3)


# These are written in batten's own coefficients.
@cases(exact=True, without=('t2(x, z, bs = "t', '"fs"'))
def test_the_textbook_coefficients_give_mgcvs_corrected_degrees_of_freedom(case):
    assert edf2(fit(case)._fit) == pytest.approx(case["corrected_edf"], abs=0.02)


# A constant separates the scores where mgcv scales a penalty or a null space by rules of its own.
@cases(exact=True, without=('s(z, h, bs = "fs", k = 5)', 'bs = "bs", k = 12', 'bs = "cr", id = 1'))
def test_the_score_is_mgcvs(case):
    assert fit(case).score == pytest.approx(case["score"], abs=2e-3)


@cases(exact=False)
def test_the_fit_is_near_mgcvs_where_the_penalty_involves_a_choice(case):
    model = fit(case)
    assert model.edf == pytest.approx(case["edf"], rel=0.08)
    # The first three rows lie beyond the data.
    assert np.abs(model.predict(NEW) - case["fit"])[3:].max() < 0.15 * DATA.y.std()


@pytest.mark.parametrize(
    ("term", "labels"),
    [("t2(x)", ["t2(x)r"]), ('t2(x, bs = "cs")', ["t2(x)"]), ('t2(x, bs = "cs", by = z)', ["t2(x):zr"])],
)
def test_a_lone_penalty_of_t2_has_the_label_that_model_files_hold(term, labels):
    assert list(bt.gam(f"y ~ {term}", DATA).sp.index) == labels
