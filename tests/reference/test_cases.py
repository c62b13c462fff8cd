"""Agreement with R: each case of cases.json holds the Python to run and the values that R gives.

`Rscript cases.R`, run in this folder, writes cases.json. Select cases by id: `pytest -k "core/gam"`.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt

CASES = json.loads(Path(__file__).with_name("cases.json").read_text(encoding="utf-8"))


def verify(check, scope):
    expr = check["expr"]
    got = eval(expr, scope)
    if "labels" in check:
        assert [str(label) for label in got] == check["labels"], expr
    elif "want" in check:
        got, want = np.asarray(got, dtype=float).ravel(), np.array(check["want"], dtype=float)
        assert_allclose(got, want, rtol=check["rtol"], atol=check["atol"], err_msg=expr, strict=True)
    else:
        assert got, expr


# Several of these classic analyses are near separation, and rightly warn.
@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_agrees_with_r(case):
    scope = {"bt": bt, "np": np, "pd": pd, "data": bt.datasets.load}
    exec("\n".join(case["code"]), scope)
    for check in case["checks"]:
        verify(check, scope)
