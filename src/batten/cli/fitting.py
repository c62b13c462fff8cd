"""`batten fit`."""

from contextlib import suppress
from typing import Any

from batten.data import open_table
from batten.errors import BattenError
from batten.formula import Expr, column_names
from batten.formula.algebra import needs_gam
from batten.formula.lists import formula_texts
from batten.formula.parser import expression_tree, formula_trees
from batten.formula.survival import is_surv
from batten.learning.correlation import AR1
from batten.learning.request import ROW_ARGUMENTS
from batten.model.fitters import gam, glm, lm
from batten.model.model import Model


def fit_file(formula: str, file: str, family: str, link: str | None, firth: bool, **options: Any) -> Model:
    """A GAM if the formula has a smooth or an option asks for one; otherwise a linear model or a GLM."""
    rows = {name: options.pop(name) for name in ROW_ARGUMENTS}
    time, group, rho = (options.pop(name, None) for name in ("ar1", "series", "rho"))
    if time is None and (group is not None or rho is not None):
        raise BattenError("--series and --rho describe AR(1) residuals. Name their time with --ar1.")
    options["correlation"] = None if time is None else AR1(time, group, rho)
    smoothness = {name: value for name, value in options.items() if value is not None and value is not False}
    trees = [tree for each in formula_texts(formula) for tree in formula_trees(each) if tree is not None]
    table = open_table(
        file, needed=_mentioned(trees, [text for text in (*rows.values(), time, group) if text is not None])
    )
    if smoothness or any(map(needs_gam, trees)):
        if firth:
            raise BattenError(
                "--firth is for a GLM. Leave it out, or take out the smooths and their options."
            )
        return gam(formula, table, family, link, **smoothness, **rows)
    first, *further = formula_texts(formula)
    plain = not (firth or further or is_surv(formula_trees(first)[0]))
    if family == "gaussian" and link in (None, "identity") and plain:
        return lm(formula, table, **rows)
    return glm(formula, table, family, link, firth=firth, **rows)


def _mentioned(trees: list[Expr], expressions: list[str]) -> list[str]:
    """The names that may be columns, by which the file's header is found."""
    trees = list(trees)
    for text in expressions:
        # A column's bare name need not parse.
        with suppress(BattenError):
            trees.append(expression_tree(text))
    return [*(name for tree in trees for name in column_names(tree)), *expressions]
