"""`env=` gives a formula its constants."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt


@pytest.mark.parametrize(
    ("fitter", "formula", "value", "written"),
    [
        (bt.gam, "y ~ s(x, k = {})", np.int64(5), "5"),
        (bt.gam, "y ~ s(x, bs = {})", "cr", "'cr'"),
        (bt.gam, "y ~ te(x, z, k = {})", (3, 4), "c(3, 4)"),
        (bt.backfit, "y ~ s(x, df = {})", 2.5, "2.5"),
        (bt.lm, "y ~ ns(x, knots = {})", pd.Series([0.3, 0.6]), "c(0.3, 0.6)"),
        (bt.lm, "y ~ ns(x, 2, knots = {})", None, "NULL"),
        (bt.lm, "y ~ I(g %in% {})", {"a", "c"}, "c('a', 'c')"),
        (bt.lm, "y ~ I(visit > {})", pd.Timestamp("1970-01-03"), "2"),
        (bt.glm, "I(y * {}) ~ poly(x, 2, raw = TRUE)", True, "TRUE"),
    ],
)
def test_a_value_is_the_same_as_one_written_out(data, fitter, formula, value, written):
    m = fitter(formula.format("v"), data, env={"v": value, "k": np, "s": print})
    assert_allclose(pickle.loads(pickle.dumps(m)).predict(data), fitter(formula.format(written), data).fitted)


def test_a_column_wins(data):
    assert_allclose(bt.lm("y ~ I(x * z)", data, env={"z": 2}).coef, bt.lm("y ~ I(x * z)", data).coef)


def test_updates_keep_the_values_or_change_them(data, tmp_path):
    m = bt.lm("y ~ poly(x, p)", data, subset="visit > p", weights=data.w, env={"p": 2})
    assert m.coef.index[-1] == "poly(x, p)2"
    assert len(m.update(". ~ . + poly(z, p)").coef) == 5
    assert m.add1("~ . + poly(z, p)").df.iloc[-1] == 2
    assert_allclose(
        m.update(env={"p": 3}).coef, bt.lm("y ~ poly(x, 3)", data[data.visit > 3], weights="w").coef
    )
    m.save(tmp_path / "model")
    loaded = bt.load(tmp_path / "model")
    assert_allclose(loaded.predict(data), m.predict(data))
    assert_allclose(loaded.update(data=data, weights="w", env={"p": 3}).coef, m.update(env={"p": 3}).coef)


@pytest.mark.parametrize(
    ("formula", "env", "message"),
    [
        ("y ~ f(x)", {"f": np.log}, "no function `f`"),
        ("y ~ I(x * f)", {"f": np.log}, "`f` in `env=` is of type ufunc"),
        ("y ~ x + v", {"v": np.ones(300)}, "must be a column"),
        ("I(v) ~ x", {"v": 1}, "must use a column"),
        ("y ~ ns(x, knots = v)", {"v": np.ones(20_000)}, "at most 10,000"),
        ("y ~ x", [1], "maps names to values"),
    ],
)
def test_what_a_formula_cannot_use_is_refused(data, formula, env, message):
    with pytest.raises(bt.BattenError, match=message):
        bt.lm(formula, data, env=env)
