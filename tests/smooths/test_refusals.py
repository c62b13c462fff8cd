"""An option that makes no sense gets an error that names the term."""

import numpy as np
import pytest

from batten import BattenError


@pytest.mark.parametrize(
    ("term", "knots", "message"),
    [
        ("s(x, kk = 5)", None, "Did you mean `k`"),
        ('s(x, bs = "crr")', None, "Did you mean `cr`"),
        ("s(x, df = 4)", None, "backfit"),
        ("lo(x)", None, "backfit"),
        ("s(x, 5)", None, "Name each option"),
        ("s(x, x)", None, "repeats"),
        ("s(x, k = 2)", None, "k >= 3"),
        ("s(x, k = 4.5)", None, "whole numbers"),
        ('s(x, k = "ten")', None, "auto"),
        ("s(x, k = z)", None, "constant"),
        ("s(x, k = 1e+09)", None, "at most 2,000"),
        ("s(x, k = 151)", None, "Use k <= 150"),
        ("s(x, k = c(4, 5))", None, "one value"),
        ("te(x, z, k = c(4, 5, 6))", None, "one for each margin"),
        ("te(x, z, w, k = 20)", None, "at most 2,000"),
        ("te(x, z, d = c(2, 1))", None, "add up to 2"),
        ('te(x, z, bs = "ad")', None, "several penalties"),
        ('s(x, z, bs = "cr")', None, "takes one"),
        ("s(x, z, m = 1)", None, "2m > 2"),
        ("s(x, m = 99)", None, "`m` from 0 to 8"),
        ('s(x, bs = "bs", m = c(2, 3))', None, "degree"),
        ('s(x, bs = "ad", k = 10, m = 9)', None, "from 1 to 7"),
        ("s(x, sp = c(1, 2))", None, "one `sp` for each"),
        ('s(x, by = "g")', None, "without quotes"),
        ('s(x, bs = "cr", period = 1)', None, "not cyclic"),
        ('s(x, bs = "cc", period = 0)', None, "positive"),
        ('s(g, bs = "re", shape = "convex")', None, "cannot have a shape"),
        ('s(x, z, shape = "convex")', None, "cannot have a shape"),
        ('s(x, bs = "cc", shape = "convex")', None, "cannot have a shape"),
        ('s(x, shape = "increase")', None, "Did you mean `increasing`"),
        ('s(x, shape = c("convex", "concave"))', None, "opposite"),
        ('s(x, z, bs = "re")', None, "no factor"),
        ('s(x, z, bs = "fs")', None, "and a factor"),
        ("s(g)", None, "`g` is text"),
        ("te(x, g)", None, "`g` is text"),
        ("s(one)", None, "constant"),
        ("s(x, one)", None, "constant"),
        ("s(two)", None, "linear term"),
        ("s(x, I(2 * x))", None, "collinear"),
        ("s(x, by = I(0 * z))", None, "zero in every row"),
        ('s(x, bs = "ps")', {"x": [0.2, 1]}, "Widen"),
        ('s(x, bs = "cr", k = 5)', {"x": [0, 0.5, 1]}, "needs 5 knots"),
        ('s(x, bs = "cr")', {"x": [0, 0.5, 0.5, 1]}, "repeated knot"),
        ('s(x, bs = "cr")', {"x": [0, np.inf]}, "finite"),
        ('s(x, bs = "cc", period = 2)', {"x": [0, 1]}, "only one"),
    ],
)
def test_the_error_names_the_term_and_the_cause(build, frame, term, knots, message):
    with pytest.raises(BattenError) as raised:
        build(term, frame.assign(one=1.0, two=frame.x.round()), knots)
    assert term in str(raised.value)
    assert message in str(raised.value)


def test_terms_with_one_id_must_be_alike(build, frame):
    with pytest.raises(BattenError, match="share an `id`"):
        build("s(x, id = 1) + te(z, w, id = 1)", frame)


@pytest.mark.parametrize(("name", "size"), [("tp", 4), ("cr", 4), ("cc", 4), ("ps", 4), ("cp", 4), ("ad", 4)])
def test_the_default_k_shrinks_to_the_distinct_values(build, frame, name, size):
    assert build(f's(x, bs = "{name}")', frame.assign(x=np.floor(5 * frame.x))).smooth.size == size


@pytest.mark.parametrize(
    ("term", "unit"), [("s(x)", 1e60), ("s(x)", 1e-60), ("s(x, z)", 1e90), ('s(x, bs = "cr")', 1e-200)]
)
def test_a_unit_that_would_overflow_is_refused(build, frame, term, unit):
    with pytest.raises(BattenError, match="Change the unit of `x`"):
        build(term, frame.assign(x=frame.x * unit, z=frame.z * unit))
