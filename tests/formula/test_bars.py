"""lme4's terms in a formula."""

import pytest

from batten import BattenError
from batten.formula import parse_formula, update_formula


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        ("(1|g)", ["(1 | g)"]),
        ("(1 + x | g) + (x|g)", ["(x | g)"]),
        ("(x - 1 | g)", ["(0 + x | g)"]),
        ("(x + z || g)", ["(1 | g)", "(0 + x | g)", "(0 + z | g)"]),
        ("(x * z | a:b)", ["(x + z + x:z | a:b)"]),
        ("(1 | a/b/c)", ["(1 | c:b:a)", "(1 | b:a)", "(1 | a)"]),
        ("((x > 0) | `my group`)", ["((x > 0) | `my group`)"]),
    ],
)
def test_a_term_has_one_label_that_reads_back(written, labels):
    formula = parse_formula(f"y ~ {written}")
    assert [term.label for term in formula.terms] == labels
    assert formula.intercept
    assert parse_formula(str(formula)) == formula


def test_a_term_is_taken_out_however_it_is_written():
    old = parse_formula("y ~ x + (x | g) + (1 | a/b)")
    assert str(update_formula(old, ". ~ . - (1 + x | g) - (1 | b:a)")) == "y ~ x + (1 | a)"


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("(1 | a + b)", "crossed"),
        ("(1 | a | b)", "one bar"),
        ("(0 | g)", "Nothing is left"),
        ("(s(x) | g)", '"fs"'),
        ("(1 | 'g')", "without quotes"),
        ("x:(1 | g)", "interaction"),
    ],
)
def test_what_is_no_such_term_is_refused(written, words):
    with pytest.raises(BattenError, match=words):
        parse_formula(f"y ~ {written}")
