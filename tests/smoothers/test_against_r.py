"""The smoothers give R's values, which oracle.R wrote."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from batten import datasets, ksmooth, loess, lowess, smooth_spline

ORACLE = json.loads(Path(__file__).with_name("oracle.json").read_text())


def cases(name):
    return pytest.mark.parametrize("case", ORACLE[name], ids=lambda case: case["data"])


def weights_of(case, d):
    return 1 + np.arange(1, len(d) + 1) % 4 if case["weighted"] else None


@cases("loess")
def test_loess(case):
    d = datasets.load(case["data"])
    m = loess(case["formula"], d, weights=weights_of(case, d), **case["options"])
    table = m.predict_interval(d.iloc[case["rows"]])
    assert_allclose(table["fit"], np.array(case["fit"], dtype=float), rtol=1e-7)
    assert_allclose([m.edf, m.scale**0.5], [case["edf"], case["sigma"]], rtol=1e-7)
    if case["se"]:
        se = np.array(case["se"], dtype=float)
        assert_allclose(table["se"], se, rtol=1e-6)
        assert_allclose(table["upper"] - table["fit"], stats.t.ppf(0.975, case["df"]) * se, rtol=1e-6)


@cases("lowess")
def test_lowess(case):
    d = datasets.load(case["data"])
    m = lowess(d[case["x"]], d[case["y"]], **case["options"])
    assert_allclose(m.predict(case["at"]), case["fit"], rtol=1e-7)


@cases("ksmooth")
def test_ksmooth(case):
    d = datasets.load(case["data"])
    m = ksmooth(d[case["x"]], d[case["y"]], **case["options"])
    assert_allclose(m.predict(case["at"]), case["fit"], rtol=1e-9)


@cases("smooth_spline")
def test_smooth_spline(case):
    """R's search stops at about four digits, and its penalty matrix is good to about three."""
    d = datasets.load(case["data"])
    y = d[case["y"]]
    m = smooth_spline(d[case["x"]], y, weights=weights_of(case, d), **case["options"])
    assert len(m.knots) == case["knots"]
    assert_allclose([m.edf, m.score], [case["edf"], case["score"]], rtol=2e-3)
    assert_allclose(m.predict(case["at"]), case["fit"], atol=2e-3 * y.std())
    assert_allclose(
        m.predict(case["at"], derivative=1), case["slope"], atol=5e-3 * np.abs(case["slope"]).max()
    )
