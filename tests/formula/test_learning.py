"""Frozen expressions on rows that they were not trained on."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from batten.data.columns import labelled
from batten.errors import BattenError
from batten.formula import column_names, evaluate, parse_expression, parse_formula, pending


def text_column(*labels):
    return labelled(np.arange(len(labels)), labels, sort=True)


def labels_of(factor):
    return [None if code < 0 else factor.levels[code] for code in factor.codes]


@pytest.fixture
def columns():
    x = np.random.default_rng(0).random(12)
    return {"x": x, "n": np.arange(12.0) % 3, "one": np.ones(12), "g": text_column(*"abc" * 4)}


def test_the_innermost_inputs_are_pending_first():
    exprs = [parse_expression(text) for text in ["poly(x - mean(z), 2)", "scale(z)", "log(w)", "w"]]
    assert [each.label for each in pending(exprs)] == ["z"]


def test_what_is_fully_stated_needs_no_survey():
    texts = ["poly(x, 2, raw = TRUE)", "cut(x, 0:3)", "ns(x, knots = 1, Boundary.knots = c(0, 2))"]
    assert pending(map(parse_expression, texts)) == ()


def test_a_frozen_statistic_no_longer_reads_its_column(columns, learn):
    assert column_names(learn("x - mean(n)", columns)) == ("x",)
    assert evaluate(learn("mean(n)", columns), {}) == 1


def test_a_smooth_is_frozen_inside_and_keeps_its_label(columns, learn):
    smooth = learn(parse_formula("~ s(scale(x), k = 5)").terms[0].smooth, columns)
    assert smooth.label == "s(scale(x), k = 5)"
    assert_allclose(evaluate(smooth.args[0], columns).std(ddof=1), 1)


@pytest.mark.parametrize("text", ["poly(x, 3)", "ns(x, 4)", "bs(x, 5)", "scale(x)", "x - median(x)"])
def test_frequencies_are_repeated_rows(text, columns, learn):
    counts = np.arange(12) % 4
    counted = learn(text, columns, counts.astype(float))
    repeated = learn(text, {"x": np.repeat(columns["x"], counts)})
    assert_allclose(evaluate(counted, columns), evaluate(repeated, columns), atol=1e-12)


@pytest.mark.parametrize("text", ["poly(x, 3)", "ns(x, 4)", "cut(x, 4)", "x - mean(x)"])
def test_a_frozen_expression_holds_no_rows(text, learn):
    assert len(pickle.dumps(learn(text, {"x": np.random.default_rng(0).random(5000)}))) < 1500


def test_polynomials_in_epoch_seconds_are_orthonormal(learn):
    columns = {"t": 1.7e9 + 86400 * np.random.default_rng(0).random(200)}
    basis = evaluate(learn("poly(t, 12)", columns), columns)
    assert_allclose(basis.T @ basis, np.eye(12), atol=1e-10)


def test_an_unseen_value_is_an_extra_level_unless_levels_were_given(columns, learn):
    new = {"n": np.array([2.0, 7.0, np.nan]), "g": text_column("quince", "b", None)}
    found = evaluate(learn("factor(n)", columns), new)
    assert (found.levels, labels_of(found)) == (("0", "1", "2", "7"), ["2", "7", None])
    assert labels_of(evaluate(learn("relevel(g, 'b')", columns), new)) == ["quince", "b", None]
    assert labels_of(evaluate(learn("interaction(g, n)", columns), new)) == ["quince.2", "b.7", None]
    assert labels_of(evaluate(learn("factor(n, levels = 0:2)", columns), new)) == ["2", None, None]
    with pytest.raises(BattenError, match="quince"):
        evaluate(learn("as.numeric(g)", columns), new)


def test_cut_is_missing_beyond_the_training_range(columns, learn):
    found = evaluate(learn("cut(n, 4)", columns), {"n": np.array([-1.0, 0.0, 2.0, 3.0])})
    assert_array_equal(found.codes, [-1, 0, 3, -1])


def test_text_that_is_numbers_is_read(learn):
    columns = {"t": text_column("10", "2.5", "n/a")}
    assert_array_equal(evaluate(learn("as.numeric(t)", columns), columns), [10, 2.5, np.nan])


def test_dates_compare_in_days():
    after = parse_expression('when >= as.Date("2024-01-01")')
    assert labels_of(evaluate(after, {"when": np.array([19722.9, 19723, np.nan])})) == ["FALSE", "TRUE", None]


@pytest.mark.parametrize("text", ["x^0", "1^x", "poly(x, 2)", "bs(x, 4)", "round(x, 1)", "pmax(x, 0)"])
def test_missing_stays_missing(text, columns, learn):
    assert np.isnan(evaluate(learn(text, columns), {"x": np.array([np.nan])})).all()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("log(g)", "In `log(g)`: numbers are needed"),
        ("mean(g)", "numbers are needed"),
        ("g > 'a'", "no order"),
        ("ordered(g) > 'z'", "no level `z`"),
        ("g == c('a', 'b')", "%in%"),
        ("poly(n, 3)", "4 distinct values of `n`, and the data has 3"),
        ("poly(log(n), 1)", "`log(n)` has infinite values"),
        ("scale(one)", "`one` is constant"),
        ("ns(one, 2)", "`one` is constant"),
        ("ns(x, knots = 5)", "between the boundary knots"),
        ("ns(n > 0, 2)", "every knot"),
        ("scale(poly(x, 2))", "several columns"),
        ("poly(x, 2) > 0", "single column"),
        ("relevel(g, 'B')", "Did you mean `b`"),
        ("relevel(n, 1)", "factor()"),
        ("cut(n, quantile(n, 0:9/9))", "distinct cut points"),
        ("factor(g, labels = 1:2)", "3 levels"),
    ],
)
def test_misuse_is_named(text, words, columns, learn):
    with pytest.raises(BattenError) as caught:
        evaluate(learn(text, columns), columns)
    assert words in str(caught.value)
