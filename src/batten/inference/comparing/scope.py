"""Which terms may enter or leave a model, and how to keep its rows the same meanwhile."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from batten.arrays import Array
from batten.data import Columns, missing
from batten.design.selection import Selection, column_of, learn
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.fitting.request import Request
from batten.fitting.revise import with_formula
from batten.fitting.training import raw_source, used_columns
from batten.formula import Call, Expr, Formula, Name, Term, column_names, update_formula, with_terms


def written_formula(fit: Fit) -> Formula:
    """The fit's formula with nothing frozen, but with any main effect that a smooth's `by` brought in."""
    formula = fit.request.formula
    if len(fit.formula.terms) == len(formula.terms):
        return formula
    return with_terms(formula, [*formula.terms, *fit.formula.terms])


def scope_terms(fit: Fit, scope: str | Iterable[str]) -> tuple[Term, ...]:
    """The terms of a formula in which `.` is the model, or of a list of terms."""
    if isinstance(scope, list | tuple) and all(isinstance(each, str) for each in scope):
        scope = " + ".join(scope) or "1"
    if not isinstance(scope, str):
        raise BattenError('A scope is a formula such as "~ . + a:b", or a list of terms.')
    text = scope if "~" in scope else f"~ {scope}"
    return update_formula(written_formula(fit), text, fit.training_data().table.names).terms


def is_margin(small: Term, large: Term) -> bool:
    """Whether `large` needs `small`: `a:b` needs `a`, `ti(x, z)` needs `s(x)`, `s(x, by = g)` needs `g`."""
    if large.smooth is None:
        return small.key < large.key
    if small.smooth is None:
        return small.key == _by(large.smooth).keys()
    inner, outer = ({each.label for each in call.args} for call in (small.smooth, large.smooth))
    return (
        large.smooth.function == "ti"
        and inner < outer
        and _by(small.smooth).keys() == _by(large.smooth).keys()
    )


def _by(smooth: Call) -> dict[str, Expr]:
    """The smooth's `by` variable under its label, if it has one."""
    return {each.label: each for keyword, each in smooth.keywords if keyword == "by" and column_names(each)}


def droppable(formula: Formula, lower: Sequence[Term] = ()) -> list[Term]:
    """The terms outside `lower` that no other needs."""
    kept = {term.key for term in lower}
    return [
        term
        for term in formula.terms
        if term.key not in kept and not any(is_margin(term, other) for other in formula.terms)
    ]


def addable(formula: Formula, upper: Sequence[Term]) -> list[Term]:
    """The terms of `upper` that are absent, and whose margins in `upper` are not."""
    present = {_identity(term) for term in formula.terms}
    absent = [term for term in upper if _identity(term) not in present]
    return [term for term in absent if not any(is_margin(other, term) for other in absent)]


def _identity(term: Term) -> frozenset[str]:
    """A model can hold only one of `s(x)` and `s(x, k = 5)`."""
    if term.smooth is None:
        return term.key
    return frozenset([Call(term.smooth.function, term.smooth.args).label, *_by(term.smooth)])


def toggled(formula: Formula, term: Term) -> Formula:
    """The formula without the term if it has it, and otherwise with it."""
    others = [each for each in formula.terms if each.key != term.key]
    return with_terms(formula, others if len(others) < len(formula.terms) else [*others, term])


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
    return replace(request, subset=reduce(lambda a, b: Call("&", (a, b), operators=("&",)), conditions))


def _variables(formula: Formula) -> list[Expr]:
    exprs: list[Expr] = []
    for term in formula.terms:
        exprs += term.variables if term.smooth is None else [*term.smooth.args, *_by(term.smooth).values()]
    return list({each.label: each for each in exprs}.values())


def _count_gaps(selection: Selection, names: list[Name], calls: list[Expr], columns: Columns) -> Array:
    chosen, complete = selection.in_subset(columns), selection(columns).columns
    masks = [missing(chosen[each.name]) for each in names]
    masks += [missing(column_of(each, complete)) for each in calls]
    return np.array([0 if mask is None else mask.sum() for mask in masks], np.float64)
