"""The groups behind random terms, and the effects of groups that the model has not seen."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import ROW, Columns, Factor
from batten.design.design import Design, Span
from batten.design.random_terms import group_effects
from batten.design.variables import Variable, read
from batten.fitting.fit import Fit, stored
from batten.fitting.predict import OWN
from batten.formula import column_names
from batten.smooths import Smooth
from batten.smooths.local import Indicator, Product, Scaled


def grouping_factors(design: Design, span: Span) -> tuple[Variable, ...]:
    """The factors whose levels have random coefficients in this span. Most spans have none."""
    part = span.part
    if part is None:
        return ()
    variables = {each.label: each for each in design.variables}
    if (effects := group_effects(span.term)) is not None:
        return tuple(variables[label] for label in effects.groups.factors)
    own = [variables[label] for label in part.variables]
    return tuple(each for each in own if each.levels and (part.is_random or each.open))


def occurring(span: Span) -> Index | None:
    """For a random effect of several factors, the combinations of their levels that have a coefficient."""
    if span.part is None or not span.part.is_random_effect or not isinstance(span.term, Smooth):
        return None
    if (effects := group_effects(span.term)) is not None:
        return effects.groups.kept
    local = span.term.local
    if span.part.level is not None and isinstance(local, Product):
        local = local.factors[1]
    while isinstance(local, Scaled | Product):
        local = local.inner if isinstance(local, Scaled) else local.factors[0]
    return local.kept if isinstance(local, Indicator) else None


@stored("group_deviations")
def group_deviations(fit: Fit) -> Array:
    """The prior standard deviation of each coefficient of a random term, and 0 for the others."""
    penalty = np.zeros(fit.design.size)
    for span in fit.design.spans.values():
        if grouping_factors(fit.design, span):
            penalty[span.columns] = fit.solution.penalty.diagonal[span.columns]
    return np.sqrt(fit.scale / np.where(penalty > 0, penalty, np.inf))


class Loadings(NamedTuple):
    """Each row's effect is its row of `values` times its group's independent standard normal variables."""

    values: Array
    starts: Index
    """Rows of one group that differ in this, as they do under a factor `by`, have separate variables."""


@dataclass(frozen=True)
class NewGroups:
    """One random term's effects at rows for which it has no estimate. They are drawn from N(0, φ·S⁻¹).

    That is so for a row of an unseen group, and for every row if the user has excluded the term.
    """

    term: Smooth
    factors: tuple[Variable, ...]
    others: tuple[Variable, ...]
    """The variables of its slopes or curves, and its `by`."""
    example: tuple[int, ...]
    """The factors' codes for one group of the model. All groups have the same prior, so it serves for any."""
    deviations: Array
    """The prior standard deviation of each of the term's coefficients."""
    excluded: Array
    """1 for the coefficients that the prediction sets to zero, and 0 for the others."""
    count: int
    """The number of groups from which the variances were estimated."""

    @classmethod
    def of(cls, fit: Fit, without: frozenset[str] = frozenset()) -> tuple[Self, ...]:
        """One for each random term of the model."""
        design, found = fit.design, []
        for term, columns in zip(design.terms, design.places, strict=True):
            if not isinstance(term, Smooth):
                continue
            span = design.spans[term.parts[0].label]
            if not (factors := grouping_factors(design, span)):
                continue
            deviations, excluded = group_deviations(fit)[columns], np.zeros(term.size)
            for part in term.parts:
                excluded[part.columns] = part.label in without
            counts, kept = [len(each.levels or ()) for each in factors], occurring(span)
            example = tuple(map(int, np.unravel_index(0 if kept is None else kept[0], counts, order="F")))
            grouping = {each.label for each in factors}
            others = tuple(each for each in design.variables if each.label in {*span.variables} - grouping)
            count = math.prod(counts) if kept is None else len(kept)
            found.append(cls(term, factors, others, example, deviations, excluded, count))
        return tuple(found)

    @property
    def names(self) -> list[str]:
        """The columns that it reads even if the term is excluded."""
        return [name for each in self.others for name in column_names(each.expr)]

    def __call__(self, columns: Columns) -> Loadings:
        strict, rows = OWN not in columns, len(columns[ROW])
        variables, absent = read(self.others, columns, strict)
        unseen: Mask = np.ones(rows, bool)
        if not self.excluded.all():
            known = self.term.rows(variables | read(self.factors, columns, strict)[0])
            unseen = np.count_nonzero(known.values, axis=1) == 0
        for factor, code in zip(self.factors, self.example, strict=True):
            variables[factor.label] = Factor(np.full(rows, code, np.int32), factor.levels or ())
        block, transform = self.term.rows(variables), self.term.transform
        if transform is None:
            values, starts = block.values, block.starts
            places = starts[:, None] + block.offsets
        else:
            values, starts = block.times(transform), np.zeros(rows, np.int32)
            places = np.arange(self.term.size)
        values = values * self.deviations[places] * np.maximum(unseen[:, None], self.excluded[places])
        if absent is not None:
            values[absent] = np.nan
        return Loadings(values, starts)
