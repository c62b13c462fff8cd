"""Keep the rows the same while terms with missing values enter and leave a model."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from batten.arrays import Array
from batten.data import Columns, missing
from batten.design.selection import Selection, learn
from batten.design.values import column_of
from batten.fitting.fit import Fit
from batten.fitting.request import Request
from batten.fitting.revise import with_formula
from batten.fitting.training import raw_source, used_columns
from batten.formula import Call, Expr, Formula, Name, column_names
from batten.inference.comparing.scope import by_variable


def with_gaps(fit: Fit, whole: Formula) -> list[Expr]:
    """The columns of `whole` that have missing values, and the calls, such as `cut`, that make more."""
    selection = replace(fit.frame.selection, names=used_columns(with_formula(fit, whole)))
    raw = raw_source(fit.training_data(), selection)
    calls: list[Expr] = [each for each in _variables(whole) if not isinstance(each, Name)]
    calls = learn(calls, raw.map(selection))
    columns = [Name(name) for name in selection.names]
    counts = raw.sum(partial(_count_gaps, selection, columns, calls))
    return [each for each, count in zip([*columns, *calls], counts, strict=True) if count]


def holding_rows(request: Request, gaps: Sequence[Expr]) -> Request:
    """The request with a subset that also leaves out the rows where any of `gaps` is missing."""
    used = {Name(name).label for name in used_columns(request)}
    used.update(each.label for each in _variables(request.formula))
    conditions: list[Expr] = [
        Call("!", (Call("is.na", (each,)),), operators=("!",)) for each in gaps if each.label not in used
    ]
    if not conditions:
        return request
    if request.subset is not None:
        conditions.insert(0, Call("(", (request.subset,), operators=("(",)))
    return replace(request, subset=reduce(_both, conditions))


def releasing_rows(request: Request, names: Collection[str]) -> Request:
    """The request without those conditions of `holding_rows` that read a column outside `names`."""

    def kept(condition: Expr) -> Expr | None:
        match condition:
            case Call("&", (first, second)):
                left, right = kept(first), kept(second)
                return _both(left, right) if left and right else left or right
            case Call("!", (Call("is.na"),)) if not set(column_names(condition)) <= set(names):
                return None
        return condition

    return request if request.subset is None else replace(request, subset=kept(request.subset))


def _both(first: Expr, second: Expr) -> Expr:
    return Call("&", (first, second), operators=("&",))


def _variables(formula: Formula) -> list[Expr]:
    exprs: list[Expr] = []
    for term in formula.terms:
        exprs += (
            term.variables if term.smooth is None else [*term.smooth.args, *by_variable(term.smooth).values()]
        )
    return list({each.label: each for each in exprs}.values())


def _count_gaps(selection: Selection, names: list[Name], calls: list[Expr], columns: Columns) -> Array:
    chosen, complete = selection.in_subset(columns), selection(columns).columns
    masks = [missing(chosen[each.name]) for each in names]
    masks += [missing(column_of(each, complete)) for each in calls]
    return np.array([0 if mask is None else mask.sum() for mask in masks], np.float64)
