"""`batten fit`."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from batten.data import Table, open_table
from batten.errors import BattenError, warn
from batten.formula import Expr, column_names
from batten.formula.algebra import needs_gam
from batten.formula.lists import formula_texts
from batten.formula.parser import expression_tree, formula_trees
from batten.formula.survival import is_surv
from batten.inference.summaries.summary import Summary
from batten.learning.correlation import AR1
from batten.learning.request import ROW_ARGUMENTS
from batten.model.fitters import gam, glm, lm
from batten.model.model import Model


def fit_file(formula: str, file: str, **options: Any) -> Model:
    fitter, table, options = _call(formula, file, (), **options)
    return fitter(formula, table, **options)


def print_each(formula: str, file: str, by: Sequence[str], **options: Any) -> None:
    """Fit each group, and print the tests of all their terms as CSV."""
    from batten.data.arrow import pa
    from batten.many import fit_each
    from batten.output.delimited import csv_writer

    fitter, table, options = _call(formula, file, by, **options)
    fits = fit_each(fitter, formula, table, by, **options)
    for key, failure in list(fits.failures.items())[1:]:
        warn(f"For `{key}`: {failure}")
    tests = fits.stack(lambda model: _tests(model.summary())).rename_axis([*by, "term"])
    names = [*by, *(name + "_" * (name in by) for name in ("term", *tests))]
    columns = [
        *map(tests.index.get_level_values, range(tests.index.nlevels)),
        *(tests[each] for each in tests),
    ]
    csv_writer(sys.stdout.buffer)(pa.table(list(map(pa.array, columns)), names=names))


def _tests(summary: Summary) -> pd.DataFrame:
    tests = pd.concat([summary.coefficients, summary.smooths])
    return tests[[*tests.columns.drop(["statistic", "p_value"]), "statistic", "p_value"]]


def _call(
    formula: str, file: str, by: Sequence[str], family: str, link: str | None, firth: bool, **options: Any
) -> tuple[Callable[..., Model], Table, dict[str, Any]]:
    """A GAM if the formula has a smooth or an option asks for one; otherwise a linear model or a GLM."""
    rows = {name: options.pop(name) for name in ROW_ARGUMENTS}
    time, group, rho = (options.pop(name, None) for name in ("ar1", "series", "rho"))
    if time is None and (group is not None or rho is not None):
        raise BattenError("--series and --rho describe AR(1) residuals. Name their time with --ar1.")
    options["correlation"] = None if time is None else AR1(time, group, rho)
    smoothness = {name: value for name, value in options.items() if value is not None and value is not False}
    trees = [tree for each in formula_texts(formula) for tree in formula_trees(each) if tree is not None]
    table = open_table(
        file,
        needed=_mentioned(trees, [text for text in (*rows.values(), time, group, *by) if text is not None]),
    )
    if smoothness or any(map(needs_gam, trees)):
        if firth:
            raise BattenError(
                "--firth is for a GLM. Leave it out, or take out the smooths and their options."
            )
        return gam, table, {"family": family, "link": link} | smoothness | rows
    first, *further = formula_texts(formula)
    plain = not (firth or further or is_surv(formula_trees(first)[0]))
    if family == "gaussian" and link in (None, "identity") and plain:
        return lm, table, rows
    return glm, table, {"family": family, "link": link, "firth": firth} | rows


def _mentioned(trees: list[Expr], expressions: list[str]) -> list[str]:
    """The names that may be columns, by which the file's header is found."""
    trees = list(trees)
    for text in expressions:
        # A column's bare name need not parse.
        with suppress(BattenError):
            trees.append(expression_tree(text))
    return [*(name for tree in trees for name in column_names(tree)), *expressions]
