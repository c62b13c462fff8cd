"""Lists of formulas: the first has the response, and each other is for a parameter of the family."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from batten.errors import BattenError
from batten.formula.algebra import TermExpansion
from batten.formula.checking import Checker, require_text
from batten.formula.environment import Environment
from batten.formula.expr import Constant, Name, column_names, walk
from batten.formula.parser import formula_trees
from batten.formula.terms import Formula, Term
from batten.formula.tokens import error_at, tokenize

Formulas = str | Sequence[str]


def formula_texts(given: Formulas) -> list[str]:
    """The formulas in a Python list, or in the text of R's `list(y ~ x, ~ x)`, or the one formula."""
    if isinstance(given, list | tuple):
        if not given:
            raise BattenError('The list of formulas is empty. Give one such as "y ~ x".')
        return [require_text(each) for each in given]
    text = require_text(given)
    if not text.lstrip().startswith("list("):
        return [text]
    tokens = tokenize(text)
    depth, cuts = 0, [tokens[1].position]
    for token in tokens[1:]:
        depth += (token.text in ("(", "[")) - (token.text in (")", "]"))
        if (depth, token.text) in ((1, ","), (0, ")")):
            cuts.append(token.position)
        if not depth:
            break
    if depth or token is not tokens[-2]:
        return [text]
    return [text[start + 1 : stop].strip() for start, stop in pairwise(cuts)]


def parameter_named(text: str) -> tuple[Name | None, str]:
    """The parameter on the left of a further formula, if there is one, and the text with that blanked."""
    left = formula_trees(text)[0]
    if left is None:
        return None, text
    if isinstance(left, Constant) and isinstance(left.value, str):
        left = Name(left.value)
    if not isinstance(left, Name):
        problem = "After the first formula, the left of the `~` is one parameter's name, as in `sigma ~ x`."
        raise error_at(text, 0, f"{problem} Put a name that is a number in backticks.")
    tilde = next(token.position for token in tokenize(text) if token.text == "~")
    return left, " " * tilde + text[tilde:]


def parse_further(text: str, first: Formula, names: Sequence[str], env: Environment | None) -> Formula:
    """A further formula, with its parameter in the place of a response. Its `.` omits the response."""
    parameter, right = parameter_named(text)
    tree, checker = formula_trees(right)[1], Checker(right, names, env)
    response = () if first.response is None else column_names(first.response)
    others = (Term((Name(name),)) for name in names if name not in response)
    dot = Formula(None, tuple(others)) if names and Name(".") in walk(tree) else None
    formula = TermExpansion(checker, None, dot).formula(tree)
    if first.response is not None and any(first.response.label in term.key for term in formula.terms):
        raise checker.error(tree, f"The response `{first.response.label}` cannot be a term. Take it out.")
    return replace(formula, response=parameter)


def list_text(formulas: Sequence[Formula]) -> str:
    """The text that `formula_texts` reads."""
    return str(formulas[0]) if len(formulas) == 1 else f"list({', '.join(map(str, formulas))})"
