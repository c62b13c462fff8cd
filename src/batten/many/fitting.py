"""`fit_each`."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from batten.data import Table, open_table
from batten.errors import BattenError, listing, unknown, warn
from batten.fitting.estimate import estimate
from batten.formula import Environment, column_names, parse_expression, parse_formula
from batten.formula.lists import Formulas, formula_texts, parse_further
from batten.formula.parser import formula_trees
from batten.learning.dots import written_out
from batten.learning.request import Data
from batten.many.attempts import Outcome
from batten.many.fits import Fits
from batten.many.plan import Key, Plan
from batten.many.responses import left_side, open_responses, right_side
from batten.model.fitters import gam, glm, lm, open_request
from batten.model.model import Model


def fit_each(
    fitter: Callable[..., Model],
    formula: Formulas,
    data: Any,
    by: str | Sequence[str] | None = None,
    *,
    responses: Any = None,
    **options: Any,
) -> Fits:
    """Fit one model to each group of rows, or to each of many responses, on every core.

    Each model is the one that `fitter` would give for those rows and that response. A factor that has one
    level in a group is dropped there, and a fit that fails stops no other.

    Args:
        fitter: `lm`, `glm`, `gam` or `backfit`.
        formula: As for that fitter. With `responses`, leave its left side empty, or write a `.` where each
            response goes, as in `"log(.) ~ s(x)"`.
        data: As for that fitter. The groups of a Dask frame are fitted on its workers.
        by: The column whose values make the groups, or several. Rows in which one is missing are left out.
        responses: A list of the data's columns, or a frame or NumPy matrix with a column for each response.
        options: The fitter's other arguments, such as `family`.
    """
    estimator, arguments = _estimator(fitter), _arguments(fitter, options)
    by = tuple(map(str, by if isinstance(by, list | tuple) else () if by is None else [by]))
    if not by and responses is None:
        raise BattenError('Say what to fit a model for: groups, as in by="site", or `responses=[...]`.')
    table, texts, names = open_table(data, needed=by), formula_texts(formula), None
    for name in by:
        table.header.position(name)
    if responses is not None:
        names, table = open_responses(responses, table)
        lefts = {key: left_side(texts[0], name) for key, name in names.items()}
        # Parsing drops a term that is the response, so the one that stands for all must not be on the right.
        right = column_names(formula_trees(texts[0])[1])
        first = next((lefts[key] for key in names if names[key] not in right), next(iter(lefts.values())))
        texts[0] = f"{first} {right_side(texts[0])}"
    apart, env = {*by, *(names or {}).values()}, arguments.get("env")
    request, rows = open_request(fitter.__name__, _expanded(texts, table, apart, env), table, **arguments)  # type: ignore[arg-type]
    plan = Plan(request, estimator, by, None)
    if names is not None:
        terms = [each for term in request.whole.terms for each in term.variables]
        if both := [name for each in terms for name in column_names(each) if name in apart.difference(by)]:
            raise BattenError(f"`{both[0]}` is among the responses, and also on the right of the `~`.")
        known = Environment(env)
        plan = replace(
            plan, responses={key: parse_expression(each, table.names, known) for key, each in lefts.items()}
        )
    outcomes = _outcomes(plan, rows, data)
    if not outcomes:
        raise BattenError(f"There are no groups: no row has a value of {listing(by)}.")
    fits = Fits(by, names is not None, outcomes, rows.table)
    _report(fits)
    return fits


def _estimator(fitter: Any) -> Any:
    if fitter in (lm, glm, gam):
        return estimate
    from batten.smoothers.backfitting.model import backfit, estimate_by_backfitting

    if fitter is not backfit:
        raise BattenError("The first argument of `fit_each` is `bt.lm`, `bt.glm`, `bt.gam` or `bt.backfit`.")
    return estimate_by_backfitting


def _arguments(fitter: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options, and the fitter's defaults for the rest."""
    taken = inspect.signature(fitter).parameters
    defaults = {
        name: each.default for name, each in taken.items() if name not in ("formula", "data", "trace")
    }
    if strays := [name for name in options if name not in defaults]:
        raise unknown(
            f"argument of `fit_each` for `{fitter.__name__}` called",
            strays[0],
            ["by", "responses", *defaults],
        )
    return {"family": "gaussian", "link": None} | defaults | options


def _expanded(texts: list[str], table: Table, apart: set[str], env: Any) -> list[str]:
    """The formulas with any `.` written out, as it must not stand for the groups or for other responses."""
    texts = written_out(texts, table, tuple(apart))
    trees = [formula_trees(each) for each in texts]
    if not any("." in column_names(right) for _, right in trees):
        return texts
    written = {name for pair in trees for tree in pair if tree for name in column_names(tree)}
    names, known = [name for name in table.names if name in written or name not in apart], Environment(env)
    first = parse_formula(texts[0], names, known)
    return [str(first), *(str(parse_further(each, first, names, known)) for each in texts[1:])]


def _outcomes(plan: Plan, rows: Data, data: Any) -> dict[Key, Outcome]:
    if rows.table.in_memory or not plan.by:
        return plan.fit(rows)
    from batten.many import large

    return (
        large.fit_on_dask(plan, rows, data)
        if hasattr(data, "npartitions")
        else large.fit_streamed(plan, rows)
    )


def _report(fits: Fits) -> None:
    """One warning for all the failures and one for all the doubts. If nothing was fitted, an error."""

    def first(found: dict[Hashable, Any]) -> str:
        key, text = next(iter(found.items()))
        return f"For `{key}`: {text if isinstance(text, str) else text[0]}"

    total = len(fits) + len(fits.failures)
    if not fits:
        raise BattenError(f"None of the {total:,} models could be fitted. {first(fits.failures)}")
    if fits.failures:
        warn(
            f"{len(fits.failures):,} of {total:,} models could not be fitted: see `.failures`. "
            + first(fits.failures)
        )
    if fits.warnings:
        warn(
            f"{len(fits.warnings):,} of {total:,} fits gave warnings: see `.warnings`. {first(fits.warnings)}"
        )
