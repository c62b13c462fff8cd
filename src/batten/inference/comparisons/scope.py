"""Which terms may enter or leave a model."""

from collections.abc import Iterable, Sequence

from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.fitting.revise import own_formula
from batten.formula import Call, Environment, Expr, Formula, Term, column_names, update_formula, with_terms
from batten.formula.survival import only_strata
from batten.smooths.spec import FUNCTIONS


def written_formula(fit: Fit) -> Formula:
    """The fit's formula with nothing frozen, but with any main effect that a smooth's `by` brought in."""
    formula = own_formula(fit)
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
    names, env = fit.training_data().table.names, Environment(used=fit.request.env)
    return update_formula(written_formula(fit), text, names, env).terms


def is_margin(small: Term, large: Term) -> bool:
    """Whether `large` needs `small`: `a:b` needs `a`, `ti(x, z)` needs `s(x)`, `s(x, by = g)` needs `g`."""
    if large.smooth is None:
        return small.key < large.key
    if small.smooth is None:
        return small.key == by_variable(large.smooth).keys()
    inner, outer = ({each.label for each in call.args} for call in (small.smooth, large.smooth))
    return (
        (large.smooth.function in FUNCTIONS and FUNCTIONS[large.smooth.function].interaction)
        and inner < outer
        and by_variable(small.smooth).keys() == by_variable(large.smooth).keys()
    )


def by_variable(smooth: Call) -> dict[str, Expr]:
    """The smooth's `by` variable under its label, if it has one."""
    return {each.label: each for keyword, each in smooth.keywords if keyword == "by" and column_names(each)}


def droppable(formula: Formula, lower: Sequence[Term] = ()) -> list[Term]:
    """The terms outside `lower` that no other needs. Strata stay, as they change the likelihood itself."""
    kept = {term.key for term in lower}
    return [
        term
        for term in formula.terms
        if term.key not in kept
        and not only_strata(term)
        and not any(is_margin(term, other) for other in formula.terms)
    ]


def addable(formula: Formula, upper: Sequence[Term]) -> list[Term]:
    """The terms of `upper` that are absent, and whose margins in `upper` are not."""
    present = {_identity(term) for term in formula.terms}
    absent = [term for term in upper if _identity(term) not in present and not only_strata(term)]
    return [term for term in absent if not any(is_margin(other, term) for other in absent)]


def _identity(term: Term) -> frozenset[str]:
    """A model can hold only one of `s(x)` and `s(x, k = 5)`."""
    if term.smooth is None:
        return term.key
    return frozenset([Call(term.smooth.function, term.smooth.args).label, *by_variable(term.smooth)])


def toggled(formula: Formula, term: Term) -> Formula:
    """The formula without the term if it has it, and otherwise with it."""
    others = [each for each in formula.terms if each.key != term.key]
    return with_terms(formula, others if len(others) < len(formula.terms) else [*others, term])
