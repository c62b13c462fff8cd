"""From a parsed tree to an expression whose names and calls are known to be good."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from batten.data.columns import by_identity
from batten.errors import BattenError, unknown
from batten.formula import contrasts, lags
from batten.formula.arguments import constant_value
from batten.formula.environment import Environment
from batten.formula.evaluation import blaming
from batten.formula.expr import Call, Constant, Expr, Name
from batten.formula.freezing import settle
from batten.formula.functions import (
    FUNCTIONS,
    HELD,
    SMOOTHS,
    bind,
    check_keyword,
    is_smooth,
    unknown_function,
)
from batten.formula.objects import NamedList
from batten.formula.parser import expression_tree
from batten.formula.tokens import error_at

BUILT_IN = {"pi": math.pi, "T": True, "F": False}
MAX_VALUES = 1_000_000


def parse_expression(text: str, names: Sequence[str] = (), env: Environment | None = None) -> Expr:
    """One expression, as it would be read inside `I()`. `names` are the data's columns, if known."""
    return Checker(require_text(text), names, env).variable(expression_tree(text))


def require_text(text: object) -> str:
    if not isinstance(text, str):
        raise BattenError(f'A formula is a string, such as "y ~ x", and this is a {type(text).__name__}.')
    return text


@by_identity
def _ordered_set(names: tuple[str, ...]) -> dict[str, None]:
    """Made once for all the formulas that are fitted to a wide frame."""
    return dict.fromkeys(names)


class Checker:
    """Checks the expressions of one text, and reduces the calls in them that need no data to constants."""

    def __init__(self, text: str, names: Sequence[str], env: Environment | None = None) -> None:
        self.text, self.env = text, env or Environment()
        self.names = _ordered_set(tuple(names))
        self.values = 0

    def error(self, node: Expr, problem: object) -> BattenError:
        return error_at(self.text, getattr(node, "position", 0), problem)

    @contextmanager
    def pointing(self, position: int) -> Iterator[None]:
        try:
            yield
        except BattenError as error:
            raise error_at(self.text, position, error) from None

    def variable(self, tree: Expr, smooth: bool = False) -> Expr:
        """A whole variable, which may be a call to a smooth if `smooth`. A bare name is always a column."""
        if isinstance(tree, Name):
            return self.column(tree)
        if smooth and is_smooth(tree):
            keywords = tuple(
                (name, {"xt": self.extra, "pc": self.point}.get(name, self.inner)(each))
                for name, each in tree.keywords
            )
            return self.with_lags(replace(tree, args=tuple(map(self.inner, tree.args)), keywords=keywords))
        return self.inner(tree)

    def with_lags(self, call: Call) -> Call:
        if not lags.is_lag(call):
            return call
        with self.pointing(call.position):
            return lags.checked(call)

    def point(self, tree: Expr) -> Expr:
        """A smooth's `pc`, whose values may be named after its variables."""
        if not (isinstance(tree, Call) and tree.function in ("c", "list") and tree.keywords):
            return self.inner(tree)
        with self.pointing(tree.position):
            values = tuple(constant_value(self.inner(each)) for _, each in tree.arguments)
        named: Any = NamedList(tuple(name for name, _ in tree.arguments), values)
        return Constant(named, tree.label, tree.position)

    def extra(self, tree: Expr) -> Constant:
        """A smooth's `xt`: the one place for lists with names, and for the objects of `env=`."""
        value: Any
        if isinstance(tree, Name) and tree.name in self.env:
            with self.pointing(tree.position):
                value = self.env.object(tree.name)
        elif isinstance(tree, Call) and tree.function == "list":
            value = tuple(self.extra(each).value for _, each in tree.arguments)
            if tree.keywords:
                value = NamedList(tuple(name for name, _ in tree.arguments), value)
        elif isinstance(tree, Name) and tree.name not in BUILT_IN:
            problem = f'`xt` needs `{tree.name}` from Python. Pass it as env={{"{tree.name}": ...}}.'
            raise self.error(tree, f"{problem} Text goes in quotes.")
        elif isinstance(found := self.inner(tree), Constant):
            return found
        else:
            raise self.error(tree, f"`xt` takes constants, and `{tree.label}` reads a column.")
        return Constant(value, tree.label, tree.position)

    def column(self, name: Name) -> Name:
        if name.name == ".":
            raise self.error(name, "`.` stands for terms, and cannot be used here. Name the column.")
        if name.name in self.env and name.name not in self.names:
            problem = f"`{name.name}` is a constant from `env=`. Here it must be a column of the data."
            raise self.error(name, problem)
        if self.names and name.name not in self.names:
            raise self.error(name, unknown("column", name.name, self.names))
        return name

    def inner(self, tree: Expr) -> Expr:
        if isinstance(tree, Name):
            if tree.name in self.env and tree.name not in self.names:
                with self.pointing(tree.position):
                    return Constant(self.env[tree.name], tree.label, tree.position)
            if tree.name in BUILT_IN and tree.name not in self.names:
                return Constant(BUILT_IN[tree.name], tree.name, tree.position)
            return self.column(tree)
        if not isinstance(tree, Call):
            return tree
        if {":", "%in%"}.intersection(tree.operators):
            if len(tree.operators) > 1:
                raise self.error(tree, "Put parentheses around each `:` or `%in%` and its operands.")
            tree = replace(tree, operators=())  # These take a constant, so they are in the function table.
        if not tree.operators:
            self.signature(tree)
        if tree.function == "C":
            with self.pointing(tree.position), blaming(tree):
                tree = contrasts.quoted(tree)
        call = self.with_lags(tree.mapped(self.inner))
        with self.pointing(call.position):
            if not call.operators:
                with blaming(call):
                    bind(call)
            expr = settle(call, {})
        if isinstance(expr, Constant) and isinstance(expr.value, tuple):
            self.values += len(expr.value)
            if self.values > MAX_VALUES:
                raise self.error(call, f"A formula's vectors hold at most {MAX_VALUES:,} values in all.")
        return expr

    def signature(self, call: Call) -> None:
        if call.function in SMOOTHS:
            problem = (
                f"A smooth such as {call.function}() must be a term of its own, on the right of the `~`. "
                "Transform its variable instead, as in s(log(x))."
            )
            raise self.error(call, problem)
        if call.function == "offset":
            raise self.error(call, "offset() must be a term of its own, as in `y ~ x + offset(log(n))`.")
        if call.function not in FUNCTIONS or call.function == HELD:
            raise self.error(call, unknown_function(call.function))
        for keyword, value in call.keywords:
            written = self.text.rfind(keyword, call.position, _start(value))
            with self.pointing(max(written, call.position)):
                check_keyword(call.function, keyword)


def _start(tree: Expr) -> int:
    """Where the expression begins: a binary operation's own position is that of its operator."""
    while isinstance(tree, Call) and tree.operators and len(tree.args) > 1:
        tree = tree.args[0]
    return getattr(tree, "position", 0)
