"""The right side of a formula expanded into terms (Wilkinson and Rogers 1973), in R's order."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias, TypeGuard

from batten.errors import warn
from batten.formula.checking import Checker, require_text
from batten.formula.deparse import name_label
from batten.formula.elementwise import LOGICAL
from batten.formula.environment import Environment
from batten.formula.expr import Call, Constant, Expr, Name, column_names, walk
from batten.formula.functions import is_smooth
from batten.formula.parser import formula_trees
from batten.formula.terms import Formula, Term, bar, with_terms
from batten.formula.tokens import tokenize

MAX_TERMS = 10_000
MAX_WORK = 20_000_000  # In variables visited. It bounds expansions that mostly repeat themselves.

# An ordered set of terms, each the set of its variables' numbers.
Terms: TypeAlias = dict[frozenset[int], None]


def parse_formula(text: str, names: Sequence[str] = (), env: Environment | None = None) -> Formula:
    """The model that `text` describes. `names` are the data's columns: for `.`, and to check spelling."""
    text, names = require_text(text), tuple(names)
    formula, repeated = _remembered(text, names) if env is None else _parse(text, names, env)
    if repeated:
        warn(f"The response `{repeated}` is also on the right of the `~`, and was left out there.")
    return formula


def _parse(text: str, names: tuple[str, ...], env: Environment | None = None) -> tuple[Formula, str]:
    """The formula, and the response's label if it had to be taken out of the terms."""
    left, right = formula_trees(text)
    checker = Checker(text, names, env)
    response = None if left is None else checker.variable(left)
    used = () if left is None else column_names(left)
    if left is not None and not (response and column_names(response)):
        raise checker.error(left, "The response must use a column. Write its name without quotes.")
    dot = None
    if names and any(isinstance(node, Name) and node.name == "." for node in walk(right)):
        dot = Formula(None, tuple(Term((Name(name),)) for name in names if name not in used))
    formula = TermExpansion(checker, response, dot).formula(right)
    kept = tuple(term for term in formula.terms if response is None or term.label != response.label)
    return replace(formula, terms=kept), response.label if response and kept != formula.terms else ""


_remembered = lru_cache(maxsize=256)(_parse)


def update_formula(
    old: Formula, text: str, names: Sequence[str] = (), env: Environment | None = None
) -> Formula:
    """The formula `text`, in which `.` is what `old` has on that side. No left side keeps the response."""
    left, right = formula_trees(require_text(text))
    response = old.response
    if left is not None and left != Name("."):
        text = with_response(text, old.response)
        left, right = formula_trees(text)
    checker = Checker(text, names, env)
    if left is not None and left != Name("."):
        response = checker.variable(left)
    formula = TermExpansion(checker, response, old).formula(right)
    return with_terms(formula, (t for t in formula.terms if response is None or t.label != response.label))


def with_response(text: str, response: Expr | None) -> str:
    """The text with `response` written in place of each `.` on the left."""
    if response is None:
        return text
    tokens = tokenize(text)
    words = [token.text for token in tokens]
    for index in reversed(range(words.index("~"))):
        if words[index] == ".":
            alone = words[index - 1] in ("(", ",") and words[index + 1] in (")", ",")
            bare = alone or not (isinstance(response, Call) and response.operators)
            at = tokens[index].position
            text = text[:at] + (response.label if bare else f"({response.label})") + text[at + 1 :]
    return text


class TermExpansion:
    """The state of one expansion. Variables are numbered as they first appear, which orders interactions."""

    def __init__(self, checker: Checker, response: Expr | None, dot: Formula | None) -> None:
        self.checker, self.response, self.dot = checker, response, dot
        self.numbers: dict[str, int] = {}
        self.variables: list[Expr] = []
        self.intercept = True
        self.work = 0
        if response is not None:
            self.number(response)

    def formula(self, tree: Expr) -> Formula:
        terms, offsets = [], {}
        for numbers in sorted(self.expand(tree, adding=True), key=len):
            variables = tuple(self.variables[number] for number in sorted(numbers))
            found = {v.label: v.args[0] for v in variables if isinstance(v, Call) and v.function == "offset"}
            offsets.update(found)
            if not found:  # As in R, an offset enters no interaction, so that `.^2` can be written.
                terms.append(Term(variables))
        for term in terms:
            if len(term.variables) > 1 and any(Term((each,)).is_bar for each in term.variables):
                problem = (
                    f"A random term cannot be part of an interaction, as it is in `{term.label}`. Write "
                    "(x | g) for a slope in each group, or (1 | a:b) for groups of two factors."
                )
                raise self.checker.error(tree, problem)
            if len(term.variables) > 1 and any(map(is_smooth, term.variables)):
                problem = (
                    f"A smooth cannot be part of an interaction, as it is in `{term.label}`. Write "
                    "s(x, by = g) for a curve in each group, or te(x, z) for a surface."
                )
                raise self.checker.error(tree, problem)
        return Formula(self.response, tuple(terms), self.intercept, tuple(offsets.values()))

    def number(self, variable: Expr) -> int:
        if variable.label not in self.numbers:
            self.numbers[variable.label] = len(self.variables)
            self.variables.append(variable)
        return self.numbers[variable.label]

    def expand(self, tree: Expr, adding: bool) -> Terms:
        """The terms of `tree`. `adding` is false under a minus sign, where 0 and 1 swap their meanings."""
        if isinstance(tree, Constant):
            if tree.value not in (0, 1):
                raise self.not_a_term(tree)
            self.intercept = adding == bool(tree.value)
            return {}
        if isinstance(tree, Name) and tree.name == ".":
            return self.expand_dot(tree, adding)
        if not isinstance(tree, Call) or tree.function not in ("(", "+", "-", "*", "/", ":", "^", "%in%"):
            return {frozenset([self.number(self.variable(tree))]): None}
        if tree.function == "(" and _is_bar(tree.args[0]):
            return {frozenset([self.number(each)]): None for each in self.bars(tree.args[0])}
        if len(tree.args) == 1:
            terms = self.expand(tree.args[0], adding != (tree.function == "-"))
            return {} if tree.function == "-" else terms
        if tree.function == "^":
            return self.power(tree, adding)
        if tree.function not in ("+", "-"):
            for each in tree.args:
                if isinstance(each, Constant):
                    raise self.not_a_term(each)
        terms = self.expand(tree.args[0], adding)
        for operator, operand in zip(tree.operators, tree.args[1:], strict=True):
            terms = self.combine(tree, operator, terms, self.expand(operand, adding != (operator == "-")))
        return terms

    def combine(self, tree: Call, operator: str, left: Terms, right: Terms) -> Terms:
        if operator == "-":
            for term in right:
                left.pop(term, None)
        elif operator == "+":
            left.update(right)
        elif operator == ":":
            left = self.product(tree, left, right)
        elif operator == "*":
            left = left | right | self.product(tree, left, right)
        elif operator == "/":
            self.charge(tree, sum(map(len, left)), len(left))
            left = left | self.product(tree, [frozenset[int]().union(*left)], right)
        elif operator == "%in%":
            left = self.product(tree, left, [frozenset[int]().union(*right)])
        else:
            raise self.checker.error(tree, f"`{operator}` is arithmetic, which goes inside I().")
        self.charge(tree, 0, len(left))
        return left

    def product(self, tree: Call, left: Iterable[frozenset[int]], right: Iterable[frozenset[int]]) -> Terms:
        terms: Terms = {}
        for a in left:
            row = [a | b for b in right]
            terms.update(dict.fromkeys(row))
            self.charge(tree, sum(map(len, row)) + 10 * len(row), len(terms))
        return terms

    def power(self, tree: Call, adding: bool) -> Terms:
        base, exponent = tree.args
        order = exponent.value if isinstance(exponent, Constant) else None
        if isinstance(base, Constant) or not (isinstance(order, float) and order.is_integer() and order >= 1):
            problem = "In a formula, (a + b)^2 crosses terms up to a whole order. For a power, write I(x^2)."
            raise self.checker.error(tree, problem)
        terms = factors = self.expand(base, adding)
        for _ in range(min(int(order), len(factors)) - 1):
            terms = self.product(tree, factors, terms)
        return terms

    def expand_dot(self, tree: Name, adding: bool) -> Terms:
        if self.dot is None:
            raise self.checker.error(tree, "`.` stands for the data's other columns, and there are none.")
        self.charge(tree, 50 * len(self.dot.terms), len(self.dot.terms))
        if not self.dot.intercept:
            self.intercept = not adding
        offsets = [(Call("offset", (each,)),) for each in self.dot.offsets]
        products = [term.variables for term in self.dot.terms] + offsets
        return dict.fromkeys(frozenset(map(self.number, variables)) for variables in products)

    def bars(self, tree: Call) -> list[Call]:
        """One of lme4's terms, with `||` and nesting written out (Bates et al. 2015, table 2)."""
        if len(tree.args) > 2:
            raise self.checker.error(tree, "A random term has one bar. For nested groups, write (1 | a/b).")
        effects = TermExpansion(self.checker, None, None).formula(tree.args[0])
        if effects.offsets or any(term.smooth for term in effects.terms):
            problem = 'Only plain terms go before a bar. For a curve in each group, write s(x, g, bs = "fs").'
            raise self.checker.error(tree, problem)
        if not (effects.intercept or effects.terms):
            raise self.checker.error(tree, "Nothing is left before the bar. For an intercept, write (1 | g).")
        parts = [effects]
        if tree.function == "||":
            parts = [Formula(None, ())] * effects.intercept
            parts += [Formula(None, (term,), False) for term in effects.terms]
        groupings = self.groupings(tree.args[1])
        self.charge(tree, 50 * len(groupings) * len(parts), len(groupings) * len(parts))
        return [bar(part, groups) for groups in groupings for part in parts]

    def groupings(self, tree: Expr) -> list[list[Expr]]:
        """The factors of each grouping after a bar, the finest first, in the order of lme4's names."""
        if not isinstance(tree, Call) or not tree.operators or _is_condition(tree):
            variable = self.checker.variable(tree)
            if isinstance(variable, Constant):
                raise self.checker.error(tree, "After a bar comes the column of groups, without quotes.")
            return [[variable]]
        found = self.groupings(tree.args[0])
        for operator, operand in zip(tree.operators, tree.args[1:], strict=False):
            inner = self.groupings(operand)
            if operator == "/":
                found = [each + found[0] for each in inner] + found
            elif operator == ":" and len(found) == len(inner) == 1:
                found = [found[0] + inner[0]]
            else:
                problem = "After a bar, write g, a:b or a/b. For crossed groups, write (1 | a) + (1 | b)."
                raise self.checker.error(tree, problem)
            self.charge(tree, sum(map(len, found)), len(found))
        return [list({each.label: each for each in groups}.values()) for groups in found]

    def variable(self, tree: Expr) -> Expr:
        if isinstance(tree, Call) and tree.function == "offset":
            if len(tree.args) != 1 or tree.keywords:
                raise self.checker.error(tree, "offset() takes one argument.")
            return Call("offset", (self.checker.variable(tree.args[0]),))
        if _is_bar(tree):
            problem = "A random term goes in parentheses: y ~ x + (1 | g). For a logical or, write I(a | b)."
            raise self.checker.error(tree, problem)
        variable = self.checker.variable(tree, smooth=True)
        if isinstance(variable, Constant):
            raise self.checker.error(tree, f"`{variable.label}` uses no column, so it cannot be a term.")
        return variable

    def not_a_term(self, tree: Constant) -> Exception:
        if isinstance(tree.value, str):
            remedy = f"Write the column's name without quotes, as {name_label(tree.value[:80])}."
        else:
            remedy = "Arithmetic goes inside I(), as in I(x/2). Only 0 and 1 can be added or taken away."
        return self.checker.error(tree, f"{tree.label[:80]} is not a term. {remedy}")

    def charge(self, tree: Expr, work: int, terms: int) -> None:
        self.work += work
        if terms > MAX_TERMS or self.work > MAX_WORK:
            problem = f"This expands to more than {MAX_TERMS:,} terms, or their equal in work. Cross fewer."
            raise self.checker.error(tree, problem)


def needs_gam(tree: Expr) -> bool:
    """Whether the right side of a formula, as it was parsed, has a smooth or one of lme4's terms."""
    if isinstance(tree, Call) and tree.function in ("(", "+", "-"):
        return any(map(needs_gam, tree.args))
    return _is_bar(tree) or any(map(is_smooth, walk(tree)))


def _is_bar(tree: Expr) -> TypeGuard[Call]:
    return isinstance(tree, Call) and tree.function in ("|", "||") and not all(map(_is_condition, tree.args))


def _is_condition(tree: Expr) -> bool:
    """Whether it is a comparison or other logic, which beside a bar cannot be meant as a random effect."""
    while isinstance(tree, Call) and tree.function == "(":
        tree = tree.args[0]
    return isinstance(tree, Call) and tree.function in (*LOGICAL, "!", "%in%", "is.na")
