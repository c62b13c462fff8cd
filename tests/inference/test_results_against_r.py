"""Summaries, criteria and intervals beside R's, which results_oracle.R wrote."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import batten as bt

CASES = json.loads(Path(__file__).with_name("results_oracle.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['formula']} {case['options']}")
def test_results_agree(case):
    data, options = bt.datasets.load(case["data"]), case["options"] or {}
    m = getattr(bt, case["fitter"])(case["formula"], data, **options)
    want = {name: np.array(value, float) for name, value in case["want"].items()}
    summary, new = m.summary(), data.iloc[case["rows"]]

    assert m.missing == want["missing"]
    assert_allclose(summary.coefficients, want["coefficients"], rtol=1e-3, atol=1e-8)
    assert_allclose(m.predict_terms(new), want["terms"], rtol=1e-4, atol=1e-4)
    # For an inverse Gaussian GAM, mgcv reports a shortcut that is the likelihood only at another scale.
    if (case["fitter"], options.get("family")) != ("gam", "inverse_gaussian"):
        assert_allclose(m.loglik, want["loglik"], atol=2e-3)
    # The correction for the choice of smoothness depends on how `tp` and `re` are written.
    alike = all(span.part.basis not in ("tp", "re") for span in m._fit.design.spans.values() if span.part)
    assert_allclose(
        m.aic_df, want["aic_df"], atol=1e-3 if "unconditional" not in want else 0.02 if alike else 0.15
    )
    if "unconditional" in want:
        se = m.predict_interval(new, "link", unconditional=True)["se"]
        assert_allclose(
            se,
            want["unconditional"],
            rtol=0.06 if options.get("family") == "scaled_t" else 0.015 if alike else 0.05,
        )
    if "bic" in want:
        assert_allclose(m.bic, want["bic"], rtol=1e-6)
    for name in {"r_squared", "r_squared_adj", "deviance_explained"} & want.keys():
        assert_allclose(getattr(summary, name), want[name], atol=1e-4)
    for kind in {"confidence", "prediction"} & want.keys():
        found = m.predict_interval(new, kind=kind, level=0.9)
        assert_allclose(found[["fit", "lower", "upper"]], want[kind], rtol=1e-6)
    if "smooths" in want:
        assert_allclose(summary.smooths[["edf", "ref_df"]], want["smooths"][:, :2], atol=2e-3)
        assert_allclose(summary.smooths["p_value"], want["smooths"][:, 3], rtol=5e-3, atol=3e-5)
    if "components" in want:
        assert_allclose(m.variance_components(), want["components"], rtol=0.03)
