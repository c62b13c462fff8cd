"""For a family with several linear predictors: the classes of its response, and a design for each."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from batten.data import Column, Factor, Levels
from batten.design.design import Design
from batten.design.frame import Frame
from batten.design.joint import JointDesign, Predictor
from batten.design.variables import refuse_stray_words
from batten.engine.factor import MOST_COLUMNS
from batten.errors import BattenError, listing
from batten.families import Classes, Distribution, Family
from batten.formula import Expr, Formula, Learned, Name
from batten.learning.request import Request, by_parameter
from batten.smooths import SmoothSpec
from batten.surveys import Survey

Learn = Callable[[Formula, list[SmoothSpec], bool], tuple[Formula, Design]]
"""From a formula, its smooths and whether it may have a group block: its design, and the formula of that."""


def check_classes(expr: Expr, survey: Survey, column: Column, kinds: dict[str, str], family: Classes) -> None:
    """Refuse a response whose levels cannot be the classes. `column` has any levels that were declared."""
    found, kind = survey.columns[expr.label], kinds.get(expr.name) if isinstance(expr, Name) else None
    assert isinstance(found, Levels)
    refuse_stray_words(expr, found)
    counts = dict(zip(found.levels, found.counts, strict=True))
    declared = kind == "category" or (isinstance(expr, Learned) and getattr(expr.rule, "closed", False))
    if declared and isinstance(column, Factor):
        counts = dict.fromkeys(column.levels, 0.0) | counts
    family.with_classes(list(counts), list(counts.values()), expr.label)
    if family.ordered and kind == "text" and len(counts) > 2 and not all(len(each) == 1 for each in counts):
        raise BattenError(
            f"`{expr.label}` is text, which does not say in what order {listing(counts, 5)} come. Write "
            f'`ordered({expr.label}, levels = c("lowest", ..., "highest"))` as the response.'
        )


def joint_family(family: Family, frame: Frame) -> Distribution:
    """The request's family, with the classes of the frame's response if it is a family for classes."""
    if not isinstance(family, Classes):
        return family.joint()
    labels = frame.response.levels or ()
    return family.with_classes(labels, np.ones(len(labels)), frame.response.label)


def joint_design(
    request: Request, merged: Formula, specs: list[SmoothSpec], frame: Frame, learn: Learn
) -> JointDesign:
    """`merged` is the request's `whole` formula with its calls frozen, and `specs` are its smooths."""
    family, remaining = joint_family(request.family, frame), iter(specs)
    formulas = _separated(request, merged)
    if family.cut_names:
        formulas[0] = replace(formulas[0], intercept=True)
    own_specs = [list(islice(remaining, sum(t.smooth is not None for t in each.terms))) for each in formulas]
    formulas, own_specs = [*formulas, Formula(None, ())], [*own_specs, []]
    chosen = formula_positions(request, family)

    learnt = {j: learn(formulas[j], own_specs[j], True) for j in dict.fromkeys(chosen)}
    grouped = [sum(learnt[j][1].terms[i].size for i in learnt[j][1].grouped) for j in chosen]
    owner, predictors = int(np.argmax(grouped)), []
    for k, (name, j) in enumerate(zip(family.predictors, chosen, strict=True)):
        formula, design = learnt[j]
        if design.sparse or (grouped[k] and k != owner):
            # The engine eliminates one grouping factor of one predictor, and no more.
            formula, design = learn(formulas[j], own_specs[j], False)
        predictors.append(
            Predictor(name, replace(formula, response=Name(name)) if j else formula, design, not j)
        )
    if (width := sum(each.design.size for each in predictors) - grouped[owner]) > MOST_COLUMNS:
        raise BattenError(
            f"The model is too wide for memory: its {len(predictors)} linear predictors have {width:,} "
            f"columns besides those of the largest grouping factor, and the limit is {MOST_COLUMNS:,}. "
            "Merge levels or classes, or lower k."
        )
    return JointDesign.of(frame.variables, predictors, family)


def formula_positions(request: Request, family: Distribution) -> list[int]:
    """The place of each predictor's formula among the request's, or −1 for a constant."""
    positions = {
        name: j for j, name in enumerate([family.predictors[0], *by_parameter(request.further, family)])
    }
    return [positions.get(name, 0 if family.formula_serves_all else -1) for name in family.predictors]


def _separated(request: Request, merged: Formula) -> list[Formula]:
    """The request's formulas, each with its frozen terms and offsets. This undoes `Request.whole`."""
    terms: Iterator = iter(merged.terms)
    found = [replace(merged, terms=tuple(islice(terms, len(request.formula.terms))))]
    for each in request.further:
        own, offsets = tuple(islice(terms, len(each.terms))), islice(terms, len(each.offsets))
        found.append(replace(each, terms=own, offsets=tuple(term.variables[0] for term in offsets)))
    return found
