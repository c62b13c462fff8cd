"""The SQL that is the same in every dialect: numbers, sums, and searches written as `CASE`.

Each function takes and gives operands, which can stand beside any operator without more parentheses.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from batten.arrays import Array
from batten.engine.splines import BSplines
from batten.errors import BattenError

Inner: TypeAlias = Callable[[Array], str]
"""Writes a coefficient. In a product of bases, that is itself a function of the remaining variables."""

ZERO, ONE, NULL = "0e0", "1e0", "NULL"
BRANCHES = 16
"""Of one `CASE` in a search. SQLite's parser can hold about 16 nested ones, so two branches are too few."""
ADDENDS = 40
"""In one pair of parentheses. A sum is as deep as it is long, and engines allow a depth of 1000."""
MOST_CHARACTERS = 20_000_000


class Unwritable(BattenError):
    """Says what SQL cannot express. The caller names the term in which it was met."""


def bounded(parts: Iterable[str]) -> list[str]:
    """The parts, refused as soon as they are too long together."""
    kept, length = [], 0
    for each in parts:
        length += len(each)
        if length > MOST_CHARACTERS:
            raise Unwritable(f"it would take more than {MOST_CHARACTERS:,} characters. Lower `k`")
        kept.append(each)
    return kept


def literal(value: float | Array) -> str:
    """With every digit, and with an exponent, so that no engine takes it for an integer or a decimal."""
    text = repr(float(value) + 0.0)
    if not math.isfinite(value):
        raise Unwritable(f"SQL has no number {text}")
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def total(addends: Iterable[str], separator: str = " + ") -> str:
    parts = bounded(each for each in addends if each != ZERO) or [ZERO]
    while len(parts) > 1:
        runs = (parts[first : first + ADDENDS] for first in range(0, len(parts), ADDENDS))
        parts = [f"({separator.join(run)})" for run in runs]
    return parts[0]


def product(*factors: str) -> str:
    return ZERO if ZERO in factors else f"({' * '.join(factors)})"


def shifted(x: str, origin: float) -> str:
    return f"({x} {'-' if origin > 0 else '+'} {literal(abs(origin))})" if origin else x


def polynomial(x: str, coefficients: Iterable[str]) -> str:
    """By Horner's rule. The constant comes first."""
    text = ZERO
    for each in reversed(bounded(coefficients)):
        text = each if text == ZERO else f"({text} * {x} + {each})"
    return text


def case(branches: Iterable[tuple[str, str]], otherwise: str = NULL, key: str = "") -> str:
    """The result of the first branch whose test is true, or equals the `key`. A chain stays flat."""
    whens = bounded(f"WHEN {test} THEN {result}" for test, result in branches)
    if not whens:
        return otherwise
    if not key and otherwise.startswith("CASE WHEN "):
        return " ".join(["CASE", *whens, otherwise.removeprefix("CASE ")])
    return " ".join(
        filter(None, ["CASE", key, *whens, "" if otherwise == NULL else f"ELSE {otherwise}", "END"])
    )


def search(x: str, edges: Sequence[str], results: Iterable[str], below: str = "<") -> str:
    """The result for the interval that holds x, in logarithmic time. The edges lie between the intervals."""
    results, edges = bounded(results), list(edges)
    while len(results) > 1:
        tests, runs = [f"{x} {below} {edge}" for edge in edges], range(0, len(results), BRANCHES)
        groups = [(tests[first : first + BRANCHES], results[first : first + BRANCHES]) for first in runs]
        results = [case(zip(own, found[:-1], strict=False), found[-1]) for own, found in groups]
        edges = edges[BRANCHES - 1 :: BRANCHES]
    return results[0]


def piecewise(x: str, edges: Iterable[float], origins: Iterable[float], table: Array, inner: Inner) -> str:
    """Polynomials in x less each piece's origin. `table` has their coefficients by piece and power."""
    pieces = (
        polynomial(shifted(x, origin), map(inner, powers))
        for origin, powers in zip(origins, table, strict=True)
    )
    return search(x, [literal(each) for each in edges], pieces)


def spline(x: str, splines: BSplines, coef: Array, inner: Inner) -> str:
    """Σ coefⱼ·Bⱼ(x), as the Taylor polynomial of each piece. A periodic spline's x must be in its range."""
    knots = np.unique(splines.knots[splines.degree : splines.size + 1])
    flat = np.ascontiguousarray(coef.reshape(len(coef), -1))
    powers = [splines.rows(knots, r).times(flat) / math.factorial(r) for r in range(splines.degree + 1)]
    table = np.stack(powers, axis=1).reshape(len(knots), len(powers), *coef.shape[1:])
    if splines.beyond != "linear":
        return piecewise(x, knots[1:-1], knots[:-1], table[:-1], inner)
    table = np.concatenate([table[:1], table])
    table[[0, -1], 2:] = 0.0
    return piecewise(x, knots, [knots[0], *knots], table, inner)
