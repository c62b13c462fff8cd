"""A formula's expressions in SQL. It follows `formula/evaluation.py`, with a database's columns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import mul
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from batten.data import TIMES, Factor
from batten.data.columns import LOGICAL_LEVELS, number_label
from batten.design.values import LARGEST_VALUE
from batten.fitting.fit import Fit
from batten.formula import Call, Constant, Expr, Learned, Name, column_names, elementwise
from batten.formula.arguments import Options
from batten.formula.bases import Imputed, Polynomial, Recurrence, Scale, Spline
from batten.formula.calendar import PARTS
from batten.formula.contrasts import Contrasts
from batten.formula.evaluation import compute
from batten.formula.expr import walk
from batten.formula.factors import Categories, Interaction, Intervals, Numeric
from batten.formula.functions import as_options, bind, parameters
from batten.formula.lags import lags_in
from batten.formula.values import as_tuple, is_na, is_numeric, numbers, to_column
from batten.formula.values import labels as column_labels
from batten.sql import labels, text
from batten.sql.labels import Labels, any_gap, as_labels
from batten.sql.numbers import Number, clip, gaps_of, logical, made_of, where
from batten.sql.query import Query
from batten.sql.text import Unwritable, literal

Value: TypeAlias = Number | Labels | list[Number]
"""A list has the columns of a matrix."""

SECONDS = 86_400.0
TOO_LARGE = f"> {literal(LARGEST_VALUE)}"
"""Such a value in a column is missing. So is a NaN, which databases hold to be larger than any number."""
MOST_NESTED = 4
"""A value is shared after so many levels of nested calls, since SQLite's parser cannot follow many more."""
TRUTHS = {"TRUE": ("true", "t", "1", "1.0"), "FALSE": ("false", "f", "0", "0.0")}


@dataclass(frozen=True)
class Reader:
    """Gives the values of expressions. The columns in `ranges` are clipped to them first."""

    query: Query
    fit: Fit
    ranges: Mapping[str, tuple[float, float]]

    def __call__(self, expr: Expr) -> Value:
        if lags_in([expr]):
            raise Unwritable("a lag is read from other rows. Make it a column, and fit the model to that")
        with np.errstate(all="ignore"):
            return self._value(expr)

    def number(self, expr: Expr) -> Number:
        if not isinstance(value := self(expr), Number):
            raise Unwritable(f"`{expr.label}` is not one number in each row")
        return value

    def _value(self, expr: Expr) -> Value:
        if isinstance(expr, Name):
            return self._column(expr)
        if isinstance(expr, Constant) or not column_names(expr):
            return self._constant(expr)
        value = self._learned(expr) if isinstance(expr, Learned) else self._call(expr)
        return value.shared() if isinstance(value, Number) and _height(expr) % MOST_NESTED == 0 else value

    def _constant(self, expr: Expr) -> Number | Labels:
        column = compute(expr, {})
        if isinstance(column, Factor) and not column.logical:
            return labels.from_constant(self.query, column.levels[column.codes[0]])
        made = Number.of(self.query, numbers(column))
        return replace(made, test=f"{made.text} = 1") if isinstance(column, Factor) else made

    def _column(self, expr: Name) -> Number | Labels:
        query, name, kind = self.query, expr.name, self.fit.kinds.get(expr.name, "number")
        if expr.width > 1 or kind == "matrix":
            raise Unwritable(f"`{name}` is a matrix, and a database's column has one value in a row")
        column = query.column(name)
        if kind == "category" and (profile := self.fit.profile_of(name)).numbers is not None:
            if profile.levels == LOGICAL_LEVELS:
                kind = "logical"
            elif np.abs(profile.numbers).max(initial=0) < 2**53:
                return replace(as_labels(self._plain(column)), order=partial(self._order, name))
        if kind == "logical":
            word = labels.from_text(query, query.call("LOWER", query.call("TEXT", column)))
            return word.only(TRUTHS["TRUE"] + TRUTHS["FALSE"]).among(TRUTHS["TRUE"])
        if kind in ("text", "category"):
            return replace(
                labels.from_text(query, query.call("TEXT", column)), order=partial(self._order, name)
            )
        x = _days(query, column, kind) if kind in TIMES else self._plain(column)
        return clip(x, *self.ranges[name]) if name in self.ranges else x

    def _plain(self, column: str) -> Number:
        x = self.query.call("DOUBLE", column)
        # SQLite reads an empty cell, or a word such as NA, as zero.
        unreadable = f" OR {x} <> {column}" if self.query.dialect == "sqlite" else ""
        return Number(self.query, x, (f"{column} IS NULL{unreadable} OR ABS({x}) {TOO_LARGE}",))

    def _order(self, name: str) -> tuple[str, ...]:
        profile = self.fit.profile_of(name)
        return (profile.levels or ()) if profile.ordered else ()

    def _learned(self, expr: Learned) -> Value:
        if type(expr.rule) not in RULES:
            raise Unwritable(f"SQL has no function `{expr.function}`")
        value = RULES[type(expr.rule)](expr.rule, *map(self._value, expr.args))
        return value[0] if isinstance(value, list) and len(value) == 1 else value

    def _call(self, call: Call) -> Value:
        if call.operators:
            result, *rest = map(self._value, call.args)
            if not rest:
                return _by_column(UNARY[call.function], result)
            for k, (operator, operand) in enumerate(zip(call.operators, rest, strict=True), 1):
                result = _by_column(BINARY[operator], result, operand)
                if isinstance(result, Number) and k % (4 * text.ADDENDS) == 0:
                    result = result.shared()
            return result
        if call.function not in FUNCTIONS:
            raise Unwritable(f"SQL has no function `{call.function}`")
        arguments, named = bind(call)
        options = {"options": as_options(named)} if parameters(call.function)[1] else {}
        function, inputs = partial(FUNCTIONS[call.function], **options), map(self._value, arguments)
        return function(*inputs) if call.function == "cbind" else _by_column(function, *inputs)


def _height(expr: Expr) -> int:
    """How deeply calls are nested in it. Mere parentheses and `I()` do not count."""
    if isinstance(expr, Name) or len(walk(expr)) == 1:
        return 0
    inside = expr.args if isinstance(expr, Learned) else [each for _, each in getattr(expr, "arguments", ())]
    return max(map(_height, inside)) + (getattr(expr, "function", "") not in ("(", "I"))


def _by_column(function: Callable[..., Any], *values: Value) -> Any:
    widths = [len(each) for each in values if isinstance(each, list)]
    if not widths:
        return function(*values)
    return [function(*(e[j] if isinstance(e, list) else e for e in values)) for j in range(widths[0])]


# Dates


def _days(query: Query, moment: str, kind: str) -> Number:
    seconds = query.idiom("instant" if kind == "instant" else "date", moment)
    return Number(query, seconds, (f"{seconds} IS NULL OR ABS({seconds}) {TOO_LARGE}",)) / SECONDS


def _text_of(value: Labels) -> str:
    if value.text is None:
        raise Unwritable("it reads the text of labels that are not a column's own")
    return value.text


def _as_date(value: Number | Labels) -> Any:
    if isinstance(value, Number):
        return np.floor(value)
    days = _days(value.query, f"REPLACE({_text_of(value)}, '/', '-')", "date")
    return replace(days, gaps=gaps_of(value, days))


def _calendar(part: str, value: Number | Labels, options: Options) -> Number:
    query, zone = value.query, str(options.get("tz") or "UTC") if isinstance(value, Number) else "UTC"
    if zone != "UTC" and query.dialect == "sqlite":
        raise Unwritable(f"SQLite has no time zones, such as `{zone}`. Fit to times without a zone")
    if zone != "UTC" and "/" not in zone:
        raise Unwritable(f'databases differ on the zone `{zone}`. Name a place, as in tz = "Europe/London"')
    days = value if isinstance(value, Number) else _as_date(value)
    # Half a millisecond puts a time that is on the hour past it.
    seconds = np.floor(days * SECONDS + 5e-4)
    return made_of(query.idiom(part, seconds.text, query.string(zone)), seconds)


# Functions of a row


def _compare(compare: np.ufunc, a: Number | Labels, b: Number | Labels) -> Any:
    if isinstance(a, Number) and isinstance(b, Number):
        return compare(a, b)
    a, b = (_as_constant_label(each) for each in (a, b))
    if compare not in (np.equal, np.not_equal):
        order = a.order() or b.order()
        return compare(a.numbered(order), b.numbered(order))
    if b.constant is not None:
        same = a.among([b.constant])
    elif a.constant is not None:
        same = b.among([a.constant])
    else:
        same = logical(a.query, f"{_text_of(a)} = {_text_of(b)}", gaps_of(a, b))
    return same if compare is np.equal else np.logical_not(same)


def _as_constant_label(value: Number | Labels) -> Labels:
    if isinstance(value, Labels) or value.constant is None or math.isnan(value.constant):
        return as_labels(value)
    label = LOGICAL_LEVELS[int(value.constant)] if value.test else number_label(value.constant)
    return labels.from_constant(value.query, label)


def _member(value: Number | Labels, options: Options) -> Number:
    table = to_column(options.get("table"))
    if isinstance(value, Number) and is_numeric(table):
        value, wanted = value.shared(), [literal(each) for each in numbers(table) if math.isfinite(each)]
        test = f"{value.text} IN ({', '.join(wanted)})" if wanted else "1 = 0"
    else:
        value, listed = as_labels(value), column_labels(table)
        test = value.among(listed.levels[code] for code in listed.codes if code >= 0).condition
    if_missing = literal(any(map(is_na, as_tuple(options.get("table")))))
    found = text.case([*((gap, if_missing) for gap in value.gaps), (test, text.ONE)], text.ZERO)
    return logical(value.query, f"{found} = 1")


def _is_missing(value: Number | Labels) -> Number:
    return logical(value.query, f"{any_gap(value)} = 1")


def _ifelse(test: Number, yes: Number | Labels, no: Number | Labels) -> Number | Labels:
    if isinstance(yes, Number) and isinstance(no, Number):
        chosen = where(test, yes, no)
        return chosen == 1 if yes.test and no.test else replace(chosen, test=None)
    return labels.either(test, as_labels(yes), as_labels(no))


def _extreme(pick: np.ufunc, *values: Number, options: Options) -> Any:
    def skipping(a: Number, b: Number) -> Number:
        a, b = a.shared(), b.shared()
        first, second = (
            Number(a.query, f"COALESCE({x.whole}, {y.whole})", nullable=True) for x, y in ((a, b), (b, a))
        )
        return pick(first, second)

    return np.positive(reduce(skipping if options.flag("na.rm") else pick, values))


def _log(x: Number, base: Number | None = None) -> Any:
    if base is None or base.constant not in (2, 10):
        return np.log(x) if base is None else np.log(x) / np.log(base)
    return np.log2(x) if base.constant == 2 else np.log10(x)


def _signif(x: Any, digits: Any = None) -> Any:
    x = x.shared()
    fixed: Any = digits if digits is None or digits.constant is None else digits.constant
    return np.where(x == 0, 0.0, elementwise.signif(x, fixed))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **elementwise.MATHEMATICAL,
    **{name: partial(_calendar, name) for name in PARTS},
    "I": lambda value: value,
    "log": _log,
    "round": lambda x, digits=None: elementwise.round_to(x.shared(), digits),
    "signif": _signif,
    "atan2": np.arctan2,
    "pmax": partial(_extreme, np.maximum),
    "pmin": partial(_extreme, np.minimum),
    "ifelse": _ifelse,
    "xor": lambda a, b: np.logical_not(a) != np.logical_not(b),
    "is.na": _is_missing,
    "%in%": _member,
    "as.logical": lambda x: x != 0,
    "as.character": lambda value: replace(as_labels(value), order=tuple),
    "as.Date": _as_date,
    "cbind": lambda *values: [e for each in values for e in (each if isinstance(each, list) else [each])],
}
UNARY: dict[str, Callable[..., Any]] = {
    "(": lambda x: x,
    "+": np.positive,
    "-": np.negative,
    "!": np.logical_not,
}
BINARY: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": lambda base, power: np.positive(base**power),
    "%%": np.remainder,
    "%/%": np.floor_divide,
    "<": partial(_compare, np.less),
    "<=": partial(_compare, np.less_equal),
    ">": partial(_compare, np.greater),
    ">=": partial(_compare, np.greater_equal),
    "==": partial(_compare, np.equal),
    "!=": partial(_compare, np.not_equal),
    **dict.fromkeys(("&", "&&"), lambda a, b: _truth(a) & _truth(b)),
    **dict.fromkeys(("|", "||"), lambda a, b: _truth(a) | _truth(b)),
}


def _truth(x: Number) -> Number:
    """A constant is made a condition like any other, so that it is not folded as a float."""
    return replace(x, constant=None)


# Functions that have learned from the training rows


def _numeric(rule: Numeric, value: Number | Labels) -> Any:
    if rule.levels:
        return as_labels(value).numbered(rule.levels)
    if isinstance(value, Labels):
        value = Number(value.query, value.query.idiom("read", _text_of(value)), value.gaps, nullable=True)
    return np.trunc(value) if rule.truncate else np.positive(value)


def _imputed(rule: Imputed, x: Number) -> Number:
    x, value = x.strict(), literal(rule.value)
    return Number(x.query, text.case(((gap, value) for gap in x.gaps), x.operand))


def _polynomials(rule: Polynomial, *inputs: Number) -> list[Number]:
    shared = [x.shared() for x in inputs]

    def margin(k: int, power: int) -> Number:
        return _orthogonal(rule.recurrences[k], shared[k], power) if rule.recurrences else shared[k] ** power

    return [reduce(mul, [margin(k, p) for k, p in enumerate(powers) if p]) for powers in rule.powers]


def _orthogonal(recurrence: Recurrence, x: Number, degree: int) -> Number:
    """As a product over its roots, which are the eigenvalues of Jacobi's matrix (Golub and Welsch 1969).

    Written out, the recurrence would grow exponentially, and plain powers would lose digits.
    """
    a, b = recurrence.a[:degree], recurrence.b
    roots = eigvalsh_tridiagonal(np.array(a), np.array(b[1:degree]))
    factors = [(x - recurrence.center - root) / scale for root, scale in zip(roots, b[1:], strict=False)]
    return reduce(mul, factors) / b[0]


def _spline_columns(rule: Spline, x: Number) -> list[Number]:
    x = x.shared()
    return [made_of(text.spline(x.operand, rule.splines, each, literal), x) for each in rule.transform.T]


RULES: dict[type, Callable[..., Any]] = {
    Categories: lambda rule, value: labels.categories(rule, as_labels(value)),
    Contrasts: lambda rule, value: labels.categories(rule.categories, as_labels(value)),
    Interaction: lambda rule, *values: labels.interaction(rule, list(map(as_labels, values))),
    Intervals: labels.intervals,
    Numeric: _numeric,
    Scale: lambda rule, x: (x - rule.center) / rule.scale,
    Imputed: _imputed,
    Polynomial: _polynomials,
    Spline: _spline_columns,
}
