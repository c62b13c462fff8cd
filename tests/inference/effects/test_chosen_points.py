"""`at=` on the tables of single terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import batten as bt


@pytest.fixture(scope="module")
def m(simulate):
    formula = "y ~ g + s(x, by = g, k = 5) + log(w) + te(z, visit, k = 3) + s(I(w / cost), by = count, k = 4)"
    return bt.gam(formula, simulate(300))


@pytest.mark.parametrize("method", ["partial_effect", "derivative"])
@pytest.mark.parametrize("term", ["s(x)", "log(w)", "s(I(w/cost)):count"])
def test_points_in_any_order_are_those_of_the_whole_curve(m, method, term):
    whole = getattr(m, method)("x" if term == "s(x)" else term, n=5)
    values = whole.iloc[[4, 0, 2], 0]
    table = getattr(m, method)("x" if term == "s(x)" else term, at=values)
    assert_frame_equal(table[:3], whole.iloc[[4, 0, 2]].reset_index(drop=True))


def test_one_point_one_level_and_one_multiple(m):
    assert_allclose(m.derivative("log(w)", at=0.01)["fit"], m.coef["log(w)"] / 0.01)
    table = m.partial_effect("x", at={"x": 0.5, "g": "c"})
    assert_frame_equal(table, m.partial_effect("x", at=0.5)[2:3].reset_index(drop=True))
    assert_frame_equal(m.partial_effect("g", at="b"), m.partial_effect("g")[1:2].reset_index(drop=True))
    one, three = m.partial_effect("count", at={"I(w/cost)": 1, "count": [1, 3]})["fit"]
    assert three == pytest.approx(3 * one)


def test_a_surface(m):
    table = m.partial_effect("te(z,visit)", at={"z": [0, 1], "visit": 2})
    assert_allclose(np.diff(table["fit"]), np.diff(m.effect("z", at={"z": [0, 1], "visit": 2})["fit"]))


def test_bootstrap_and_smoother(data):
    refits = bt.lm("y ~ x", data).bootstrap(50)
    whole = refits.partial_effect("x", 3)
    assert_frame_equal(refits.partial_effect("x", at=whole["x"]), whole)
    smoother = bt.loess("y ~ x", data)
    assert_frame_equal(smoother.curve(at=whole["x"]), smoother.curve(n=3))


@pytest.mark.parametrize(
    ("at", "message"), [({"z": 1}, "`x`, `g`"), ({"g": "q"}, "`q`"), ("high", "finite"), ([], "a value")]
)
def test_bad_points(m, at, message):
    with pytest.raises(bt.BattenError, match=message):
        m.partial_effect("x", at=at)
