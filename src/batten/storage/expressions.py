"""Formulas and their expressions in a model file, with what calls such as `poly` learned from the rows."""

import math
from typing import Any

import numpy as np

from batten.formula import Call, Constant, Expr, Formula, Learned, Name, Term, bases, contrasts, factors
from batten.formula.elementwise import ARITHMETIC, LOGICAL, UNARY
from batten.formula.functions import FUNCTIONS, SMOOTHS
from batten.formula.lags import LAG_STEPS, is_sound
from batten.formula.objects import GivenMatrix, NamedList
from batten.storage.entries import Document, Entry, Kind, attributes, read_kind, write_kind


def write_formula(formula: Formula) -> Document:
    return {
        "response": write_expression(formula.response),
        "intercept": formula.intercept,
        "terms": [{"label": term.label, "variables": _each(term.variables)} for term in formula.terms],
        "offsets": _each(formula.offsets),
    }


def read_formula(entry: Entry, further: bool = False) -> Formula:
    """A `further` formula, for another parameter than the first, may have nothing on its left."""
    return Formula(
        entry["response"].optional(read_expression) if further else read_expression(entry["response"]),
        entry["terms"].each(_read_term),
        entry["intercept"].flag(),
        entry["offsets"].each(read_expression),
    )


def _read_term(entry: Entry) -> Term:
    variables = entry["variables"].each(read_expression)
    entry.require(variables, "has no variable")
    return Term(variables, entry["label"].text())


def write_expression(expr: Expr | None) -> Document | None:
    return None if expr is None else write_kind(EXPRESSIONS, expr)


def read_expression(entry: Entry) -> Expr:
    return read_kind(entry, EXPRESSIONS)


def _each(exprs: tuple[Expr, ...]) -> list[Document | None]:
    return [write_expression(each) for each in exprs]


def _write_value(value: Any) -> Any:
    if isinstance(value, NamedList):
        return {"kind": "list", "names": value.names, "values": _write_value(value.values)}
    if isinstance(value, GivenMatrix):
        labels, numbers = attributes(value, "rows", "columns"), value.values
        if isinstance(numbers, np.ndarray):
            return {"kind": "matrix", "values": numbers, **labels}
        entries = numbers.tocoo()
        triples = np.column_stack([entries.row, entries.col, entries.data])
        return {"kind": "sparse", "values": triples, "shape": list(map(int, numbers.shape)), **labels}
    return [_write_value(each) for each in value] if isinstance(value, tuple) else value


def _read_object(entry: Entry) -> NamedList | GivenMatrix:
    kind = entry["kind"].choice(("list", "matrix", "sparse"))
    if kind == "list":
        names, items = entry["names"].texts(), entry["values"].each(_read_value)
        entry.require(len(names) == len(items), "needs a name for each value")
        return NamedList(names, items)
    values: Any = entry["values"].numbers(None, None if kind == "matrix" else 3)
    if kind == "sparse":
        from scipy.sparse import coo_array

        places = tuple(values[:, :2].T.astype(np.int64))
        values = coo_array((values[:, 2], places), entry["shape"].each(Entry.whole))
    return GivenMatrix(values, entry["rows"].texts(), entry["columns"].texts())


def _read_value(entry: Entry) -> Any:
    if isinstance(entry.value, dict):
        return _read_object(entry)
    if isinstance(entry.value, list | tuple):
        return entry.each(_read_value)
    return entry.value if entry.value is None or isinstance(entry.value, str | bool) else entry.number()


def _write_call(call: Call) -> Document:
    return {
        **attributes(call, "label", "function"),
        "arguments": _each(call.args),
        "keywords": [[keyword, write_expression(each)] for keyword, each in call.keywords],
        "operators": call.operators,
    }


def _read_call(entry: Entry) -> Call:
    arguments, function = entry["arguments"].each(read_expression), entry["function"]
    keywords = entry["keywords"].each(
        lambda pair: Entry([pair.value], pair.path).named(read_expression).popitem()
    )
    operators = entry["operators"].each(Entry.choice, UNARY if len(arguments) == 1 else ARITHMETIC | LOGICAL)
    if operators:
        fits = len(operators) == max(len(arguments) - 1, 1) and function.text() == operators[0]
        entry.require(arguments and fits, "has the wrong number of operators")
    else:
        function.choice(FUNCTIONS.keys() | SMOOTHS | {LAG_STEPS})
    call = Call(function.text(), arguments, keywords, operators, entry["label"].text())
    entry.require(is_sound(call), "is not a lag")
    return call


def _write_learned(call: Learned) -> Document:
    rule = write_kind(RULES, call.rule)
    return {**attributes(call, "label", "function"), "arguments": _each(call.args), "rule": rule}


def _read_learned(entry: Entry) -> Learned:
    arguments = entry["arguments"].each(read_expression)
    entry.require(arguments, "has no argument")
    rule = read_kind(entry["rule"], RULES, len(arguments))
    return Learned(entry["function"].text(), arguments, rule, entry["label"].text())


EXPRESSIONS = {
    "column": Kind(
        Name,
        lambda column: {"name": column.name} | ({"width": column.width} if column.width > 1 else {}),
        lambda entry: Name(entry["name"].text(), width=entry["width"].optional(Entry.whole, 2, 10**6) or 1),
    ),
    "constant": Kind(
        Constant,
        lambda constant: {"label": constant.label, "value": _write_value(constant.value)},
        lambda entry: Constant(_read_value(entry["value"]), entry["label"].text()),
    ),
    "call": Kind(Call, _write_call, _read_call),
    "learned": Kind(Learned, _write_learned, _read_learned),
}


def _floats(values: np.ndarray) -> tuple[float, ...]:
    return tuple(values.tolist())


def _write_polynomial(rule: bases.Polynomial) -> Document:
    recurrences = [attributes(each, "center", "a", "b") for each in rule.recurrences]
    return {"degree": rule.degree, "recurrences": recurrences}


def _read_polynomial(entry: Entry, inputs: int) -> bases.Polynomial:
    def recurrence(own: Entry) -> bases.Recurrence:
        a, b = own["a"].finite(degree), own["b"].finite(degree + 1)
        own.require(b.all(), "divides by zero")
        return bases.Recurrence(own["center"].number(), _floats(a), _floats(b))

    degree = entry["degree"].whole(1, bases.MAX_DEGREE)
    entry.require(math.comb(degree + inputs, degree) - 1 <= bases.MAX_COLUMNS, "has too many columns")
    recurrences = entry["recurrences"].each(recurrence)
    entry.require(len(recurrences) in (0, inputs), "needs a recurrence for each argument")
    return bases.Polynomial(degree, inputs, recurrences)


def _read_spline(entry: Entry, inputs: int) -> bases.Spline:
    knots, natural = entry["knots"].ascending(2), entry["natural"].flag()
    degree = entry["degree"].whole(3, 3) if natural else entry["degree"].whole(1, bases.MAX_DEGREE)
    entry.require(knots[0] < knots[-1] and len(knots) <= bases.MAX_COLUMNS + 2, "has the wrong knots")
    return bases.Spline(_floats(knots), degree, entry["intercept"].flag(), natural)


def _write_factor(rule: factors.Categories) -> Document:
    return attributes(rule, "levels", "names", "ordered", "closed", "values")


def _read_factor(entry: Entry, inputs: int) -> factors.Categories:
    levels, names, values = entry["levels"].texts(), entry["names"].texts(), entry["values"].numbers()
    entry.require({len(names), len(values)} <= {0, len(levels)}, "needs a name and a value for each level")
    return factors.Categories(levels, names, entry["ordered"].flag(), entry["closed"].flag(), _floats(values))


def _read_interaction(entry: Entry, inputs: int) -> factors.Interaction:
    parts = entry["parts"].each(_read_factor, 1)
    entry.require(len(parts) == inputs, "needs a part for each argument")
    return factors.Interaction(parts, entry["separator"].text())


def _read_cut(entry: Entry, inputs: int) -> factors.Intervals:
    breaks, names = entry["breaks"].numbers(), entry["names"].texts()
    entry.require(len(breaks) > 1 and (breaks[1:] > breaks[:-1]).all(), "needs rising breaks")
    entry.require(len(names) in (0, len(breaks) - 1), "needs a name for each interval")
    right, include_end, ordered = (entry[name].flag() for name in ("right", "include_end", "ordered"))
    return factors.Intervals(_floats(breaks), right, include_end, names, ordered)


RULES = {
    "scale": Kind(
        bases.Scale,
        lambda rule: attributes(rule, "center", "scale"),
        lambda entry, _: bases.Scale(entry["center"].number(), entry["scale"].number()),
    ),
    "impute": Kind(
        bases.Imputed,
        lambda rule: attributes(rule, "value"),
        lambda entry, _: bases.Imputed(entry["value"].number()),
    ),
    "polynomial": Kind(bases.Polynomial, _write_polynomial, _read_polynomial),
    "spline": Kind(
        bases.Spline, lambda rule: attributes(rule, "knots", "degree", "intercept", "natural"), _read_spline
    ),
    "factor": Kind(factors.Categories, _write_factor, _read_factor),
    "contrasts": Kind(
        contrasts.Contrasts,
        lambda rule: {**_write_factor(rule.categories), **attributes(rule, "coding", "base", "count")},
        lambda entry, inputs: contrasts.Contrasts(
            _read_factor(entry, inputs),
            entry["coding"].choice(contrasts.CODINGS),
            entry["base"].text(),
            entry["count"].optional(Entry.whole),
        ),
    ),
    "interaction": Kind(
        factors.Interaction,
        lambda rule: {"parts": [_write_factor(each) for each in rule.parts], "separator": rule.separator},
        _read_interaction,
    ),
    "cut": Kind(
        factors.Intervals,
        lambda rule: attributes(rule, "breaks", "right", "include_end", "names", "ordered"),
        _read_cut,
    ),
    "number": Kind(
        factors.Numeric,
        lambda rule: attributes(rule, "levels", "truncate"),
        lambda entry, _: factors.Numeric(entry["levels"].texts(), entry["truncate"].flag()),
    ),
}
"""Each reader is also told how many arguments the call has."""
