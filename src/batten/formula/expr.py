"""The expression tree. Every node is frozen, hashable, plain data, and has R's text for it as `label`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, TypeAlias

from batten.data.columns import Column
from batten.formula.deparse import Value, call_label, name_label, operation_label, value_label

__all__ = ["Call", "Constant", "Expr", "Learned", "Name", "Rule", "Value", "column_names", "walk"]


@dataclass(frozen=True)
class Name:
    """A column. `position`, here and below, is where the node stands in the text, for error messages."""

    name: str
    position: int = field(default=0, compare=False, repr=False)
    width: int = 1
    """The numbers in each row of a matrix, once the data has been seen."""

    @cached_property
    def label(self) -> str:
        return name_label(self.name)


@dataclass(frozen=True)
class Constant:
    """A literal, or the value of a call that needs no rows, such as `1:3` or a frozen `mean(x)`."""

    value: Value
    label: str = ""
    position: int = field(default=0, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not self.label:
            object.__setattr__(self, "label", value_label(self.value))


@dataclass(frozen=True)
class Call:
    """A function call, or an operation if it has `operators`, the first of which is then `function`.

    A run of operators of one precedence is a single node, so that a long sum is not a deep tree:
    `a + b - c` has three `args` and two `operators`. Parentheses are the unary operator `(`.
    """

    function: str
    args: tuple[Expr, ...]
    keywords: tuple[tuple[str, Expr], ...] = ()
    operators: tuple[str, ...] = ()
    label: str = ""
    position: int = field(default=0, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.label:
            return
        if self.operators:
            label = operation_label(self.operators, [each.label for each in self.args])
        else:
            label = call_label(self.function, [(keyword, each.label) for keyword, each in self.arguments])
        object.__setattr__(self, "label", label)

    @property
    def arguments(self) -> tuple[tuple[str, Expr], ...]:
        """All the arguments as (keyword, value), with an empty keyword for those given by position."""
        return (*(("", each) for each in self.args), *self.keywords)

    @cached_property
    def nodes(self) -> tuple[Expr, ...]:
        """Everything inside it, from left to right. Kept, as each fit of a formula searches its calls."""
        return tuple(node for _, each in self.arguments for node in walk(each))

    def mapped(self, change: Callable[[Expr], Expr]) -> Call:
        """The same call, under the same label, with `change` applied to each argument."""
        keywords = tuple((keyword, change(each)) for keyword, each in self.keywords)
        return replace(self, args=tuple(map(change, self.args)), keywords=keywords)


class Rule(Protocol):
    """What a call learned from the training rows. Each is a frozen dataclass of plain data."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The names of the columns that it gives, if it gives several."""

    def apply(self, columns: list[Column]) -> Column: ...


@dataclass(frozen=True)
class Learned:
    """A call such as `poly(x, 3)` with its parameters fixed: `rule` applied to the columns `args`."""

    function: str
    args: tuple[Expr, ...]
    rule: Rule
    label: str


Expr: TypeAlias = Name | Constant | Call | Learned


def walk(expr: Expr) -> tuple[Expr, ...]:
    """The expression and everything inside it, from left to right."""
    if isinstance(expr, Learned):
        return (expr, *(node for each in expr.args for node in walk(each)))
    return (expr, *expr.nodes) if isinstance(expr, Call) else (expr,)


def column_names(expr: Expr) -> tuple[str, ...]:
    """The columns that the expression reads, in order of appearance."""
    if isinstance(expr, Name):
        return (expr.name,)
    return tuple(dict.fromkeys(node.name for node in walk(expr) if isinstance(node, Name)))
