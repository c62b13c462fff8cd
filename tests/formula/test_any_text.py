"""Whatever the text, the result is an answer or a BattenError: no other exception and no NumPy warning."""

import warnings
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from batten.data.columns import Factor, as_logical
from batten.errors import BattenError, BattenWarning
from batten.formula import Formula, column_suffixes, evaluate, parse_formula, update_formula
from batten.formula.functions import FUNCTIONS, parameters
from batten.formula.parser import BINARY

COLUMNS = {
    "x": np.array([0.3, -1.0, 2.0, np.nan, 5.0, 0.0, 1.0]),
    "w": np.array([1e300, -np.inf, 0.0, 1.0, 1.0, 2.0, 1e-300]),
    "g": Factor(np.array([0, 1, 2, -1, 0, 1, 2], np.int8), ("a", "b", "c")),
    "b": as_logical(np.arange(7) > 2),
}
LITERALS = ["0", "1", "2", "3", "0.5", "1e308", "Inf", "NA", "NULL", "TRUE", "F", "'a'", "1:3", "c()"]
NAMED = [name for name in FUNCTIONS if name[0].isalpha()]
seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


@st.composite
def calls(draw, inner):
    function = draw(st.sampled_from(NAMED))
    arguments = draw(st.lists(inner, min_size=1, max_size=3))
    if options := parameters(function)[1]:
        keywords = draw(st.dictionaries(st.sampled_from(options), st.sampled_from(LITERALS), max_size=2))
        arguments += [f"{keyword} = {value}" for keyword, value in keywords.items()]
    return f"{function}({', '.join(arguments)})"


def compounds(inner):
    binary = st.tuples(inner, st.sampled_from(list(BINARY)), inner).map(" ".join)
    return calls(inner) | binary | st.builds(str.format, st.sampled_from(["({})", "-{}", "!{}"]), inner)


expressions = st.recursive(
    st.sampled_from(list(COLUMNS)) | st.sampled_from(LITERALS), compounds, max_leaves=5
)
pieces = st.sampled_from([*COLUMNS, *LITERALS, *BINARY, *"~.,()[]=`'\\ ", "s(", "offset(", "poly("])


@seeded
@given(st.text() | (expressions | st.lists(pieces).map("".join)).map("x ~ {}".format))
def test_any_text_is_a_formula_or_an_error(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BattenWarning)
        with suppress(BattenError):
            assert isinstance(update_formula(parse_formula("x ~ g + offset(w)"), text), Formula)
        try:
            formula = parse_formula(text, list(COLUMNS))
        except BattenError:
            return
    again = parse_formula(str(formula), list(COLUMNS))
    assert [term.key for term in again.terms] == [term.key for term in formula.terms]


@seeded
@given(expressions, st.sampled_from([0, 1, 7]))
def test_any_expression_is_a_column_or_an_error(learn, text, rows):
    try:
        frozen = learn(text, COLUMNS)
        found = evaluate(frozen, {name: column[:rows] for name, column in COLUMNS.items()})
    except BattenError:
        return
    suffixes = column_suffixes(frozen)
    if isinstance(found, Factor):
        assert found.codes.shape == (rows,)
        assert ((found.codes >= -1) & (found.codes < len(found.levels))).all()
    elif not isinstance(found, float):
        assert found.dtype == np.float64
        assert found.shape == ((rows, len(suffixes)) if suffixes else (rows,))
