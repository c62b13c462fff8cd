"""A factor in SQL. It is never made into codes: all that a model asks of it is to choose by its label."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from batten.data.columns import LOGICAL_LEVELS, number_label
from batten.formula.factors import NA_LEVEL, Categories, Interaction, Intervals
from batten.sql.numbers import Number, after, gaps_of, logical
from batten.sql.query import Query
from batten.sql.text import BRANCHES, NULL, ONE, ZERO, case, literal, search

Table: TypeAlias = Mapping[str, str]
"""The SQL to choose for each of some labels."""


@dataclass(frozen=True)
class Labels:
    """`choose(table, other)` may be evaluated only if none of the `gaps`, which make it missing, is true."""

    query: Query
    choose: Callable[[Table, str], str]
    gaps: tuple[str, ...] = ()
    order: Callable[[], tuple[str, ...]] = tuple
    """Gives its levels, if they are ordered. That may take a pass over the data."""
    text: str | None = None
    """The label itself, if it is a column's."""
    constant: str | None = None

    def among(self, labels: Iterable[str]) -> Number:
        chosen = self.choose(dict.fromkeys(labels, ONE), ZERO)
        return logical(self.query, f"{chosen} = 1", self.gaps)

    def only(self, labels: Iterable[str]) -> "Labels":
        """The same, but missing where it has any other label."""
        return replace(self, gaps=(*self.gaps, f"{self.choose(dict.fromkeys(labels, ONE), ZERO)} = 0"))

    def numbered(self, levels: Sequence[str]) -> Number:
        """Each label's position among `levels`, from 1. It is missing if it has none."""
        positions = {level: literal(k + 1) for k, level in enumerate(levels)}
        return Number(self.query, self.query.call("DOUBLE", self.choose(positions, NULL)), self.gaps, True)


def from_text(query: Query, text: str) -> Labels:
    return Labels(query, partial(_by_text, query, text), (f"{text} IS NULL",), text=text)


def from_constant(query: Query, label: str) -> Labels:
    return Labels(query, lambda table, other: table.get(label, other), constant=label)


def as_labels(value: Number | Labels) -> Labels:
    if isinstance(value, Labels):
        return value
    x = value.shared()
    if x.test is None:
        return Labels(x.query, partial(_by_number, x.operand), x.gaps)
    no, yes = LOGICAL_LEVELS
    return Labels(
        x.query,
        lambda table, other: case([(x.condition, table.get(yes, other))], table.get(no, other)),
        x.gaps,
    )


def _by_text(query: Query, key: str, table: Table, other: str) -> str:
    found = {query.string(label): table[label] for label in sorted(table) if table[label] != other}
    if len(results := set(found.values())) == 1:
        return case([(f"{key} IN ({', '.join(found)})", results.pop())], other)
    if len(found) <= BRANCHES or not query.has_idioms:
        return case(found.items(), other, key)
    return _search_runs(query.idiom("bytewise", key), list(found)[1:], list(found.items()), other, key)


def _by_number(x: str, table: Table, other: str) -> str:
    values = {_number(label): result for label, result in table.items() if result != other}
    found = sorted((value, result) for value, result in values.items() if math.isfinite(value))
    edges = [literal(found[k][0] / 2 + found[k + 1][0] / 2) for k in range(len(found) - 1)]
    if all(value.is_integer() for value, _ in found):
        return _search_runs(x, edges, [(literal(value), result) for value, result in found], other, x)
    tests = [(f"ABS({x} - {literal(value)}) <= {literal(_slack(value))}", result) for value, result in found]
    return _search_runs(x, edges, tests, other)


def _number(label: str) -> float:
    """The number that has this label, or NaN if none has."""
    try:
        return float(label) if label.isdecimal() or number_label(float(label)) == label else math.nan
    except ValueError:
        return math.nan


def _slack(value: float) -> float:
    """A label has 15 digits. This is half a unit in the last of them, and the rounding of `value` itself."""
    return (
        min(10.0 ** (math.floor(math.log10(abs(value))) - 14) / 2 + math.ulp(value), 0.25) if value else 0.0
    )


def _search_runs(x: str, edges: list[str], branches: list[tuple[str, str]], other: str, key: str = "") -> str:
    """Find the short run of the sorted `branches` that could hold x, and try those in turn."""
    if len(branches) <= BRANCHES:
        return case(branches, other, key)
    runs = (case(branches[k : k + BRANCHES], key=key) for k in range(0, len(branches), BRANCHES))
    found = search(x, edges[BRANCHES - 1 :: BRANCHES], runs)
    return found if other == NULL else f"COALESCE({found}, {other})"


def categories(rule: Categories, given: Labels) -> Labels:
    names = dict(zip(rule.levels, rule.names or rule.levels, strict=True))
    known = [level for level in rule.levels if level != NA_LEVEL]

    def choose(table: Table, other: str) -> str:
        further = {} if rule.closed else {label: table[label] for label in table if label not in names}
        chosen = given.choose(further | {level: table.get(names[level], other) for level in known}, other)
        if NA_LEVEL not in names:
            return chosen
        return case(((gap, table.get(names[NA_LEVEL], other)) for gap in given.gaps), chosen)

    made = Labels(
        given.query,
        choose,
        () if NA_LEVEL in names else given.gaps,
        lambda: tuple(dict.fromkeys(names.values())) if rule.ordered else (),
        None if rule.names else given.text,
    )
    return made.only(names.values()) if rule.closed else made


def interaction(rule: Interaction, given: Sequence[Labels]) -> Labels:
    def choose(begun: tuple[str, ...], table: Table, other: str) -> str:
        if len(begun) == len(given):
            return table.get(rule.separator.join(begun), other)
        levels = rule.parts[len(begun)].levels
        return given[len(begun)].choose(
            {each: choose((*begun, each), table, other) for each in levels}, other
        )

    return Labels(given[0].query, partial(choose, ()), gaps_of(*given))


def intervals(rule: Intervals, x: Number) -> Number | Labels:
    x, (low, *inner, high) = x.shared(), rule.breaks
    if math.isfinite(low):
        x = x.outside(x < low if rule.include_end or not rule.right else x <= low)
    if math.isfinite(high):
        x = x.outside(x > high if rule.include_end or rule.right else x >= high)
    find = partial(search, x.operand, list(map(literal, inner)), below="<=" if rule.right else "<")
    if not rule.names:
        return Number(x.query, x.query.call("DOUBLE", find(map(literal, range(1, len(rule.breaks))))), x.gaps)
    return Labels(
        x.query,
        lambda table, other: find(table.get(name, other) for name in rule.names),
        x.gaps,
        lambda: tuple(dict.fromkeys(rule.names)) if rule.ordered else (),
    )


def either(test: Number, yes: Labels, no: Labels) -> Labels:
    """`ifelse` of labels."""
    test = test.strict()
    yes, no = after(test, yes), after(test, no)

    def choose(table: Table, other: str) -> str:
        return case([(test.condition, yes.choose(table, other))], no.choose(table, other))

    gaps = [case([(test.condition, any_gap(yes))], any_gap(no)) + " = 1"] if yes.gaps or no.gaps else []
    return Labels(test.query, choose, (*test.gaps, *gaps))


def any_gap(value: Number | Labels) -> str:
    """1 if it is missing, and otherwise 0."""
    return case(((gap, ONE) for gap in (value.strict() if isinstance(value, Number) else value).gaps), ZERO)
