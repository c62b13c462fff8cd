"""What R has no answer for: the extra spellings, the errors and the limits."""

import math

import pytest

from batten.errors import BattenError, BattenWarning
from batten.formula import (
    Name,
    column_names,
    constant,
    parse_expression,
    parse_formula,
    pending,
    update_formula,
    with_terms,
)

NAMES = ["y", "age", "x", "g", "größe (cm)", "lambda"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2**2", -4),
        ("2^3^2", 512),
        ("-1:2", (-1, 0, 1, 2)),
        ("3:1", (3, 2, 1)),
        ("1:2/4", (0.25, 0.5)),
        ("[1, 2] * 2", (2, 4)),
        ("c(1, c(2, 3), TRUE)", (1, 2, 3, 1)),
        ("c('cc', \"cr\")", ("cc", "cr")),
        ("c(5)", 5),
        ("True", True),
        ("!T", False),
        ("NULL", None),
        ("2 * pi", 2 * math.pi),
        ("list(c(2, 1), 3)", ((2, 1), 3)),
        ("rep(1:2, 2, each = 2)", (1, 1, 2, 2, 1, 1, 2, 2)),
        ("seq(0, 1, length.out = 3)", (0, 0.5, 1)),
        ("max(1:3, 2)", 3),
        ("floor(log(1000, 10))", 3),
        ("as.Date(c('1970-01-11', '1969/12/31'))", (10, -1)),
    ],
)
def test_constants(text, value):
    found = constant(parse_expression(text))
    assert found == value
    assert isinstance(found, bool) == isinstance(value, bool)


def test_a_column_is_not_a_constant():
    with pytest.raises(BattenError, match="x \\+ 1"):
        constant(parse_expression("x + 1"))


def test_a_column_hides_a_built_in_name():
    assert column_names(parse_expression("pi * T", ["pi", "x"])) == ("pi",)
    assert parse_expression("T") == Name("T")


def test_the_parts_of_a_formula():
    formula = parse_formula("log(y) ~ s(`größe (cm)`, by = g, k = 2 + 3) + lambda + offset(log(x))", NAMES)
    smooth, plain = (term.smooth for term in formula.terms)
    assert plain is None
    assert column_names(smooth) == ("größe (cm)", "g")
    assert constant(dict(smooth.keywords)["k"]) == 5
    assert [each.label for each in formula.offsets] == ["log(x)"]
    assert parse_formula(str(formula), NAMES) == formula


def test_an_offset_can_be_removed():
    assert update_formula(parse_formula("y ~ x + offset(w)"), ". ~ . - offset(w)") == parse_formula("y ~ x")


def test_other_terms_are_put_in_order():
    formula = parse_formula("y ~ a * b - 1")
    assert str(with_terms(formula, formula.terms[::-1] * 2)) == "y ~ b + a + b:a - 1"


def test_the_response_is_not_its_own_predictor():
    for _ in range(2):  # The second parse is cached.
        with pytest.warns(BattenWarning, match="`y`"):
            assert parse_formula("y ~ x + y") == parse_formula("y ~ x")


@pytest.mark.parametrize(
    ("text", "words", "pointed"),
    [
        ("y ~ x + agee", "Did you mean `age`", "agee"),
        ("y ~ s(x, by = G)", "Did you mean `g`", "G)"),
        ("y ~ x + sqr(x)", "Did you mean `sqrt`", "sqr"),
        ("y ~ lgo(x)", "Did you mean `log`", "lgo"),
        ("y ~ sn(x, 3)", "Did you mean `ns`", "sn"),
        ("y ~ center(g)", "Did you mean `scale`", "center(g)"),
        ("y ~ I(print('ran'))", "no function `print`", "print"),
        ("y ~ ns(x, 3, boundary.knots = 0:1)", "Did you mean `Boundary.knots`", "boundary"),
        ("y ~ poly(x, degre = 2)", "Did you mean `degree`", "degre"),
        ("y ~ poly(x, 2.5)", "`degree` must be a whole number", "poly"),
        ("y ~ bs(x, df = 2)", "`df` must be a whole number from 3", "bs"),
        ("y ~ ns(x, knots = age)", "`age` must be a constant", "ns"),
        ("y ~ cut(x)", "`breaks` is missing", "cut"),
        ("y ~ sqrt(x, 2)", "too many arguments", "sqrt"),
        ("y ~ ns(x, df = 2, df = 3)", "given twice", "df = 3"),
        ("y ~ x age", "operator or a comma is missing", "age"),
        ("y ~ log(x", "`)` is missing", ""),
        ("y ~ x +", "missing at the end", ""),
        ("y ~ x)", "Unexpected `)`", ")"),
        ("y = x", "Write `~`", "="),
        ("y + x", "response ~ terms", ""),
        ("y ~ d$x", "column alone", "$"),
        ("y ~ I(g == 'a)", "closing quote", "'a"),
        ("y ~ I(0 < x < 1)", "do not chain", "< 1"),
        ("y ~ 'x'", "without quotes", "'x'"),
        ("y ~ x/2", "inside I()", "2"),
        ("y ~ 1/x", "inside I()", "1"),
        ("y ~ x^0.5", "I(x^2)", "^"),
        ("y ~ x + I(2)", "uses no column", "I(2)"),
        ("y ~ x + 1 | g", "goes in parentheses", "|"),
        ("y ~ s(x):g", "by = g", ":"),
        ("y ~ log(s(x))", "term of its own", "s(x)"),
        ("s(y) ~ x", "term of its own", "s(y)"),
        ("y ~ I(offset(x))", "term of its own", "offset"),
        ("y ~ log(.)", "stands for terms", ".)"),
    ],
)
def test_an_error_points_at_the_text(text, words, pointed):
    with pytest.raises(BattenError) as caught:
        parse_formula(text, NAMES)
    problem, line, caret = str(caught.value).splitlines()
    assert words in problem
    assert line.strip() == text
    rest = line[caret.index("^") :]
    assert rest.startswith(pointed)
    assert bool(rest) == bool(pointed)


def test_a_formula_must_be_text():
    with pytest.raises(BattenError, match="string"):
        parse_formula(["y", "x"])


def test_long_sums_do_not_recurse():
    names = [f"x{i}" for i in range(5000)]
    formula = parse_formula("y ~ " + " + ".join(f"{name} - z" for name in names))
    assert [term.label for term in formula.terms] == names
    total = parse_expression(" - ".join(f"2*{name} + 1" for name in names))
    assert column_names(total) == tuple(names)
    assert pending([total]) == ()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(" * 5000 + "x" + ")" * 5000, "50 deep"),
        ("-" * 5000 + "x", "50 deep"),
        ("x" + "^2" * 5000, "50 deep"),
        ("I(" * 20 + "x" + "^2*2+2>2&2|2)" * 20, "50 deep"),
        ("x + " * 60_000 + "x", "200,000"),
        ("*".join(f"x{i}" for i in range(40)), "10,000 terms"),
        ("(" + "+".join(f"x{i}" for i in range(3000)) + ")^99", "10,000 terms"),
        ("/".join(f"x{i}" for i in range(9000)), "10,000 terms"),
        ("cut(x, 1:1e12)", "10,000 values"),
        ("poly(a, b, c, d, degree = 30)", "limit is 1,000"),
    ],
    ids=lambda text: text[:12],
)
def test_limits(text, words):
    with pytest.raises(BattenError, match=words):
        parse_formula("y ~ " + text)
