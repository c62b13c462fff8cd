"""`s(.)`, which stands for a smooth of each numeric column."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from batten.formula.expr import Call, Expr, Name, column_names
from batten.formula.parser import formula_trees
from batten.formula.tokens import error_at, tokenize

_DOTTED = re.compile(r"s\s*\(\s*\.\s*[,)]")
FEWEST_SMOOTHED = 3
"""A number with fewer distinct values can have only a slope."""


def with_smooths_written_out(text: str, distinct: Callable[[], Mapping[str, int]]) -> str:
    """The formula with the terms for which each `s(., ...)` stands in its place.

    `distinct` counts the values of each numeric column. Those of the response and of `by` are left out, and
    so is a column that has a term of its own, whether that is added or taken away.
    """
    if not _DOTTED.search(text):
        return text
    left, right = formula_trees(text)
    terms = list(_summands(right))
    dots = [
        each
        for each in terms
        if isinstance(each, Call) and each.function == "s" and each.args == (Name("."),)
    ]
    if not dots:
        return text
    taken = set(() if left is None else column_names(left))
    for term in terms:
        own = term.args if isinstance(term, Call) and term.function in ("s", "offset") else (term,)
        if len(own) == 1 and len(names := column_names(own[0])) == 1:
            taken.update(names)
    counts, tokens = distinct(), tokenize(text)
    for call in reversed(dots):
        free = {name: n for name, n in counts.items() if n > 1 and name not in {*taken, *column_names(call)}}
        if not free:
            raise error_at(text, call.position, "`s(.)` finds no numeric column that has no term. Remove it.")
        written = [
            (replace(call, args=(Name(name),), label="") if n >= FEWEST_SMOOTHED else Name(name)).label
            for name, n in free.items()
        ]
        depth = 0
        for token in (each for each in tokens if each.position > call.position):
            if not (depth := depth + (token.text == "(") - (token.text == ")")):
                text = f"{text[: call.position]}({' + '.join(written)}){text[token.position + 1 :]}"
                break
    return text


def _summands(tree: Expr) -> Iterator[Expr]:
    if isinstance(tree, Call) and tree.function in ("(", "+", "-"):
        for each in tree.args:
            yield from _summands(each)
    else:
        yield tree
