"""Labels, terms and columns beside R's, from oracle.R."""

import math
import pickle

import numpy as np
from numpy.testing import assert_allclose

from batten.data.columns import Factor, labelled
from batten.formula import coding, column_suffixes, evaluate, parse_expression, parse_formula, update_formula

NAMES = ["y", "a", "b", "c", "d", "x", "z"]


def test_a_label_is_rs_deparse(r_labels):
    text, label = r_labels
    assert [term.label for term in parse_formula(f"~ {text}").terms] == [label]
    assert parse_formula(f"~ {label}").terms[0].label == label


def test_terms_their_order_and_their_coding(r_formulas):
    formula = parse_formula(r_formulas["text"][0], NAMES)
    assert [term.label for term in formula.terms] == r_formulas["terms"]
    assert formula.intercept == r_formulas["intercept"][0]

    levels = {"a": 3, "b": 3, "c": 3, "d": 3, "x > 1": 2}
    codes = coding(formula.terms, formula.intercept, lambda variable: variable.label in levels)
    widths = [
        math.prod(levels[v.label] - c for v, c in zip(term.variables, code, strict=True) if v.label in levels)
        for term, code in zip(formula.terms, codes, strict=True)
    ]
    assert widths == r_formulas["widths"]


def test_a_formula_prints_as_text_that_parses_back(r_formulas):
    formula = parse_formula(r_formulas["text"][0], NAMES)
    again = parse_formula(str(formula), NAMES)
    assert [term.key for term in again.terms] == [term.key for term in formula.terms]
    assert (again.response, again.intercept) == (formula.response, formula.intercept)
    assert again.offsets == formula.offsets


def test_update(r_updates):
    old, text = r_updates["texts"]
    new = update_formula(parse_formula(old, NAMES), text)
    assert [new.response.label] == r_updates["response"]
    assert [term.label for term in new.terms] == r_updates["terms"]
    assert new.intercept == r_updates["intercept"][0]
    assert new.offsets == parse_formula(old, NAMES).offsets


def test_values_on_the_training_rows_and_beyond(r_expressions, oracle_data, learn):
    columns = {name: np.array(oracle_data[name], dtype=float) for name in "xzn"}
    columns["g"] = labelled(np.arange(19), oracle_data["g"], sort=True)
    (text,) = r_expressions["text"]
    frozen = learn(text, {name: column[:16] for name, column in columns.items()})
    assert frozen.label == parse_expression(text).label
    assert hash(frozen) is not None

    found = evaluate(pickle.loads(pickle.dumps(frozen)), columns)
    if "labels" in r_expressions:
        assert isinstance(found, Factor)
        assert [None if code < 0 else found.levels[code] for code in found.codes][
            : len(r_expressions["labels"])
        ] == r_expressions["labels"]
    if "levels" in r_expressions:
        assert [each for each in found.levels if each in r_expressions["levels"]] == r_expressions["levels"]
        assert found.ordered == r_expressions["ordered"][0]
    if "numbers" in r_expressions:
        suffixes = tuple(r_expressions["suffixes"])
        assert column_suffixes(frozen) == (suffixes or None)
        expected = np.array(r_expressions["numbers"], dtype=float).reshape(len(suffixes) or 1, -1).T.squeeze()
        assert found.flags.c_contiguous
        assert_allclose(found[: len(expected)], expected, rtol=1e-9, atol=1e-11)
