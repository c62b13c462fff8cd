"""Names, constants and calls written as R's `deparse` writes them: the labels of coefficients."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from batten.data.columns import number_label
from batten.formula.objects import is_object

# NaN is R's NA, None is its NULL, and a tuple is a vector or a list.
Value: TypeAlias = "float | str | bool | tuple[Value, ...] | None"

RESERVED = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
    | {"TRUE", "FALSE", "NULL", "NA", "NaN", "Inf", "True", "False", "None"}
)
SYNTACTIC = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*")
ESCAPES = {"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
UNSPACED = frozenset({"/", "^", ":", "%%", "%/%"})


def quoted(text: str, quote: str) -> str:
    return quote + text.translate(str.maketrans({**ESCAPES, quote: "\\" + quote})) + quote


def name_label(name: str) -> str:
    return name if SYNTACTIC.fullmatch(name) and name not in RESERVED else quoted(name, "`")


def value_label(value: Value) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, str):
        return quoted(value, '"')
    if isinstance(value, tuple):
        return call_label("c", [("", value_label(each)) for each in value])
    return "list(...)" if is_object(value) else _literal(float(value))


def _literal(number: float) -> str:
    """Unlike a level's label, a whole number is in scientific notation too where that is shorter: 1e+05."""
    if math.isnan(number):
        return "NA"
    if not number.is_integer():
        return number_label(number)
    return min(f"{number + 0.0:.0f}", re.sub(r"\.?0*e", "e", f"{number:.14e}"), key=len)


def call_label(function: str, arguments: Iterable[tuple[str, str]]) -> str:
    """`arguments` are (keyword, label) pairs, with an empty keyword for those given by position."""
    written = (f"{name_label(keyword)} = {label}" if keyword else label for keyword, label in arguments)
    return f"{function}({', '.join(written)})"


def operation_label(operators: Sequence[str], operands: Sequence[str]) -> str:
    if len(operands) == 1:
        return f"({operands[0]})" if operators[0] == "(" else operators[0] + operands[0]
    return operands[0] + "".join(
        operator + operand if operator in UNSPACED else f" {operator} {operand}"
        for operator, operand in zip(operators, operands[1:], strict=True)
    )
