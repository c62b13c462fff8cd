import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt


@pytest.fixture(scope="module")
def rows():
    y, a, b = np.random.default_rng(0).random((3, 80))
    return pd.DataFrame({"y": y + a, "a": a, "b c": b, "flag": 1.0 * (b > a), "g": list("pq") * 40, "one": 1})


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("y ~ s(.)", "y ~ s(a) + s(`b c`) + flag"),
        (
            'y ~ g + s( . , k = c(4), bs = "cr") - flag',
            'y ~ g + s(a, k = c(4), bs = "cr") + s(`b c`, k = c(4), bs = "cr")',
        ),
        ("y ~ s(.) + s(a, k = 5) - flag", "y ~ s(`b c`) + s(a, k = 5)"),
        ("y ~ s(.) + log(a) + offset(flag)", "y ~ s(`b c`) + log(a) + offset(flag)"),
    ],
)
def test_a_dot_in_a_smooth_is_each_numeric_column(rows, short, long):
    assert bt.gam(short, rows).formula == bt.gam(long, rows).formula


def test_an_update_can_smooth_every_column(rows):
    assert str(bt.lm("y ~ g", rows).update("~ . + s(.)").formula) == "y ~ g + s(a) + s(`b c`) + flag"


def test_a_dot_with_no_column_to_smooth(rows):
    with pytest.raises(bt.BattenError, match="no numeric column"):
        bt.gam("y ~ s(.)", rows[["y", "g"]])


def test_impute_keeps_the_training_median(rows):
    gappy = rows.assign(a=rows.a.mask(rows.index < 20))
    m, filled = bt.lm("y ~ impute(a)", gappy), bt.lm("y ~ a", gappy.fillna(gappy.a.median()))
    assert_allclose(m.predict({"a": [np.nan, 1.0]}), filled.predict({"a": [gappy.a.median(), 1.0]}))


def test_commonest_keeps_the_levels_with_the_most_rows():
    rows = pd.DataFrame({"g": list("aabcccdd"), "y": [1, 1, 5, 2, 2, 2, 8, 8]})
    m = bt.lm("y ~ addNA(commonest(g, 2))", rows)
    assert_allclose(m.predict({"g": ["a", "c", "b", "d", "new"]}), [1, 2, 7, 7, 7])
