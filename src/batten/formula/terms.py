"""A model as a list of terms, and the choice between contrasts and indicators for each factor in them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from batten.formula.expr import Call, Constant, Expr
from batten.formula.functions import BAR, is_smooth


@dataclass(frozen=True)
class Term:
    """The product of its variables, such as `a:b`."""

    variables: tuple[Expr, ...]
    label: str = ""

    def __post_init__(self) -> None:
        if not self.label:
            object.__setattr__(self, "label", ":".join(each.label for each in self.variables))

    @cached_property
    def key(self) -> frozenset[str]:
        """The variables' labels: equal for `a:b` and `b:a`, and a subset for a margin."""
        return frozenset(each.label for each in self.variables)

    @cached_property
    def margins(self) -> tuple[frozenset[str], ...]:
        """For each variable, the key of the term without it."""
        return tuple(self.key - {each.label} for each in self.variables)

    @cached_property
    def smooth(self) -> Call | None:
        first = self.variables[0]
        return first if is_smooth(first) else None

    @property
    def is_bar(self) -> bool:
        """Whether it is one of lme4's terms. Its `smooth` then has the grouping variables as arguments."""
        return self.smooth is not None and self.smooth.function == BAR

    @cached_property
    def effects(self) -> "Formula":
        """What stands before the bar."""
        parts = [each for _, each in self.smooth.keywords] if self.smooth and self.is_bar else []
        terms = tuple(Term(each.args) for each in parts if isinstance(each, Call))
        return Formula(None, terms, len(terms) < len(parts))

    @cached_property
    def plain_variables(self) -> tuple[Expr, ...]:
        """Those that are coded as numbers or contrasts: a parametric term's, and any before a bar."""
        if self.smooth is None:
            return self.variables
        return tuple(each for term in self.effects.terms for each in term.variables)


@dataclass(frozen=True)
class Formula:
    """`terms` are in R's order: by degree, then as written. `offsets` are the arguments of `offset()`."""

    response: Expr | None
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Expr, ...] = ()

    def __str__(self) -> str:
        parts = [":".join(map(_enclosed, term.variables)) for term in self.terms]
        parts += [f"offset({each.label})" for each in self.offsets]
        right = " + ".join(parts) + ("" if self.intercept else " - 1") if parts else str(int(self.intercept))
        return f"~ {right}" if self.response is None else f"{self.response.label} ~ {right}"


def bar(effects: Formula, groups: Sequence[Expr]) -> Call:
    """`(effects | groups)` as one variable, which has one label however it was written."""
    written = [":".join(map(_enclosed, term.variables)) for term in effects.terms]
    left = " + ".join(["0"] * (not effects.intercept) + written) or "1"
    parts: list[Expr] = [Constant(1.0)] * effects.intercept
    parts += [Call(BAR, term.variables) for term in effects.terms]
    label = f"({left} | {':'.join(map(_enclosed, groups))})"
    return Call(BAR, tuple(groups), tuple(("effect", each) for each in parts), label=label)


def _enclosed(variable: Expr) -> str:
    """A comparison such as `x > 0` is a variable, and needs its parentheses back."""
    return f"({variable.label})" if isinstance(variable, Call) and variable.operators else variable.label


def with_terms(formula: Formula, terms: Iterable[Term]) -> Formula:
    """The formula with other terms, ordered and labelled as they would be if it were written out."""
    distinct: dict[frozenset[str], Term] = {}
    for term in terms:
        distinct.setdefault(term.key, term)
    by_degree = sorted(distinct.values(), key=lambda term: len(term.variables))
    rank = {} if formula.response is None else {formula.response.label: 0}
    for term in by_degree:
        for variable in term.variables:
            rank.setdefault(variable.label, len(rank))
    ranked = (Term(tuple(sorted(term.variables, key=lambda each: rank[each.label]))) for term in by_degree)
    return replace(formula, terms=tuple(ranked))


def coding(
    terms: Sequence[Term], intercept: bool, is_factor: Callable[[Expr], bool]
) -> list[tuple[bool, ...]]:
    """For each variable of each term, whether it takes contrasts (True) or every level's indicator.

    A variable takes contrasts if the rest of its term is empty or lies within an earlier term. With no
    intercept, the first factor takes indicators instead (Chambers and Hastie 1992, §2.4.1).
    """
    holders: defaultdict[str, set[int]] = defaultdict(set)  # The earlier terms that have each variable.
    earlier: set[frozenset[str]] = {frozenset()}
    codes = []
    for index, term in enumerate(terms):
        contrasts = [
            margin in earlier or bool(set.intersection(*(holders[label] for label in margin)))
            for margin in term.margins
        ]
        if not intercept and term.smooth is None:
            first = next((i for i, variable in enumerate(term.variables) if is_factor(variable)), None)
            if first is not None:
                contrasts[first], intercept = False, True
        codes.append(tuple(contrasts))
        earlier.add(term.key)
        for label in term.key:
            holders[label].add(index)
    return codes
