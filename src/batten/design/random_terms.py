"""lme4's terms, such as `(x | g)`: the columns of a small formula, repeated for each group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from batten.arrays import Array
from batten.data import Columns, Levels, Source
from batten.design.design import Design, Span
from batten.design.frame import Rows
from batten.design.parametric import Parametric, parametric_terms
from batten.design.variables import Variable
from batten.design.whitening import Triangle
from batten.engine.blocks import Block, dense_block, kronecker
from batten.errors import BattenError, OneLevelError
from batten.formula import Term, parse_formula
from batten.smooths import Groups, Part, Smooth, TermPenalty
from batten.smooths.bases.re import Occurring
from batten.smooths.local import Indicator
from batten.surveys import Survey

MOST_EFFECTS = 20
"""For each group. Their covariance then has 210 parameters."""
DEPENDENT = 1e-12
"""A column adds nothing if those before it leave less than this share of its length."""


@dataclass(frozen=True)
class GroupEffects:
    """For each of the `groups`, the columns of `effects` times `matrix`."""

    groups: Indicator
    effects: tuple[Parametric, ...]
    """The intercept is a term of no variables."""
    matrix: Array

    @property
    def size(self) -> int:
        return self.groups.size * len(self.matrix)

    @property
    def group_name(self) -> str:
        return ":".join(self.groups.factors)

    @property
    def names(self) -> list[str]:
        return [name for each in self.effects for name in (each.names if each.factors else ["(Intercept)"])]

    def own_columns(self, variables: Columns) -> Array:
        """The columns of `effects`, as the user wrote them."""
        columns, first = np.zeros((len(self.matrix), len(variables[self.groups.factors[0]]))).T, 0
        for each in self.effects:
            if each.factors:
                each.write(variables, columns[:, first : first + each.size])
            else:
                columns[:, first] = 1.0
            first += each.size
        return columns

    def rows(self, variables: Columns, derivative: int = 0) -> Block:
        groups = self.groups.rows(variables)
        if self.names == ["(Intercept)"]:
            return groups
        return kronecker(groups, dense_block(self.own_columns(variables) @ self.matrix))


def group_effects(term: object) -> GroupEffects | None:
    """Those of a design's term, if it is one of lme4's."""
    return term.local if isinstance(term, Smooth) and isinstance(term.local, GroupEffects) else None


def turned(term: Smooth, axes: Array) -> Smooth:
    """The term with each group's columns multiplied by `axes`."""
    assert isinstance(term.local, GroupEffects)
    return replace(term, local=replace(term.local, matrix=term.local.matrix @ axes))


def random_terms(terms: Sequence[Term], found: Survey, source: Source[Rows]) -> list[Smooth]:
    """Build the terms. Slopes, and groups of several factors, take one pass over the rows."""
    drafts = [_draft(term, found) for term in terms]
    plain = all(each.names == ["(Intercept)"] and len(each.groups.factors) == 1 for each in drafts)
    sums = [(None, None)] * len(drafts) if plain else source.sum(partial(_sums, drafts))
    return [_finish(term.label, draft, *own) for term, draft, own in zip(terms, drafts, sums, strict=True)]


def _draft(term: Term, found: Survey) -> GroupEffects:
    assert term.smooth is not None
    variables = {}
    for expr in (*term.smooth.args, *term.plain_variables):
        own = found.columns.get(expr.label)
        variables[expr.label] = (
            Variable(expr, own.levels, own.ordered) if isinstance(own, Levels) else Variable(expr)
        )
    formula, factors = term.effects, tuple(each.label for each in term.smooth.args)
    effects = [Parametric("(Intercept)", ())] * formula.intercept
    effects += parametric_terms(list(formula.terms), formula.intercept, variables)
    if (width := sum(each.size for each in effects)) > MOST_EFFECTS:
        raise BattenError(
            f"{term.label} has {width:,} effects for each group, and the limit is {MOST_EFFECTS}. For an "
            "effect of each level of a factor f, all with one variance, write (1 | g) + (1 | g:f)."
        )
    groups = Indicator(factors, tuple(len(variables[each].levels or ()) for each in factors))
    if groups.size >= 2**63:
        raise BattenError(f"{term.label} has too many combinations of levels. Join its factors into one.")
    return GroupEffects(groups, tuple(effects), np.eye(width))


def _sums(drafts: list[GroupEffects], rows: Rows) -> list[tuple[Occurring | None, Triangle | None]]:
    def sums(draft: GroupEffects) -> tuple[Occurring | None, Triangle | None]:
        occurring = triangle = None
        if len(draft.groups.factors) > 1:
            occurring = Occurring(np.unique(draft.groups.combinations(rows.variables)))
        if draft.names != ["(Intercept)"]:
            triangle = Triangle.of(draft.own_columns(rows.variables), rows.counts())
        return occurring, triangle

    return [sums(each) for each in drafts]


def _finish(label: str, draft: GroupEffects, occurring: Occurring | None, sums: Triangle | None) -> Smooth:
    """One effect has a ridge penalty, as with `bs = "re"`. Several are whitened, and have a covariance.

    Whitening is triangular, so the columns are the same whatever the units and origins of the slopes.
    """
    groups = draft.groups if occurring is None else replace(draft.groups, kept=occurring.numbers)
    if groups.size < 2:
        problem = f"{label} needs two or more groups, and the data has one. Remove the term."
        raise OneLevelError(problem, groups.factors[0])
    local, width = replace(draft, groups=groups), len(draft.matrix)
    root = np.ones((1, 1)) if sums is None else np.pad(sums.factor, ((0, width - len(sums.factor)), (0, 0)))
    for name, column, left in zip(local.names, root.T, root.diagonal(), strict=True):
        if not abs(left) > DEPENDENT * np.abs(column).max():
            raise BattenError(
                f"In {label}, `{name}` is constant or follows from the effects before it. Take it out."
            )
    if width == 1:
        square = 1.0 if sums is None else float(root[0, 0]) ** 2 / sums.weight
        penalties = [TermPenalty(label, np.full(local.size, square), scale=1 / square)]
    else:
        whitening = lapack.dtrtri(root * np.sign(root.diagonal())[:, None])[0]
        local, zeros = replace(local, matrix=whitening * groups.size**0.5), np.zeros(local.size)
        penalties = [TermPenalty(f"{label}{j + 1}", zeros) for j in range(width * (width + 1) // 2)]
    labels = tuple(dict.fromkeys([*groups.factors, *(v for each in local.effects for v in each.variables)]))
    part = Part(label, slice(0, local.size), labels, None, None, "re", local.size, tuple(penalties))
    return Smooth(local, None, (part,), (), Groups(groups.factors, groups.size, width))


def bars(design: Design) -> list[tuple[Span, GroupEffects]]:
    """The design's terms in lme4's notation."""
    return [(span, own) for span in design.spans.values() if span.part and (own := group_effects(span.term))]


def bar_labels(design: Design, name: str) -> list[str]:
    """The labels that a name stands for, however its bar is written: `(1 | a/b)` is two terms."""
    if not isinstance(name, str) or "|" not in name or name in design.spans:
        return [name]
    terms = parse_formula(f"~ ({name})").terms
    return [term.label for term in terms] if all(term.is_bar for term in terms) else [name]
