"""Stepwise selection by an information criterion (Venables and Ripley 2002, section 6.8)."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.formula import Formula, Term
from batten.inference.arguments import require_choice
from batten.inference.comparisons.ranking import InformationCriterion
from batten.inference.comparisons.scope import addable, droppable, scope_terms, toggled
from batten.inference.comparisons.single_terms import require_in_model
from batten.inference.comparisons.submodels import Submodels
from batten.threads import single_blas

DIRECTIONS = ("both", "backward", "forward")
LEAST_GAIN = 1e-7
IDLE = 1e-3
"""A smooth that changes the edf by less than this, and the criterion by little more, does nothing."""


def step(
    fit: Fit,
    upper: str | Iterable[str] | None,
    lower: str | Iterable[str] | None,
    direction: str | None,
    criterion: str | float,
    trace: bool,
) -> tuple[Fit, pd.DataFrame]:
    direction = direction or ("backward" if upper is None else "both")
    require_choice("direction", direction, DIRECTIONS)
    if direction == "forward" and upper is None:
        raise BattenError('Forward selection needs terms to add. Give them as in upper="~ . + x + z".')
    kept = () if lower is None else tuple(require_in_model(fit, scope_terms(fit, lower)).values())
    offered = scope_terms(fit, "~ ." if upper is None else upper)
    offered = () if direction == "backward" else offered
    with single_blas():
        models = Submodels(fit, offered)
        formula, current = models.formula, models.first
        score = _criterion(models, criterion)
        path = [("", np.nan, np.nan, current.df_residual, current.deviance, score.of(current))]
        if _is_saturated(current) or not math.isfinite(path[0][-1]):
            raise BattenError("The model fits every row exactly, so it has no AIC. Start from a smaller one.")
        seen = {frozenset(term.key for term in formula.terms)}
        while True:
            drops = [] if direction == "forward" else droppable(formula, kept)
            if len(formula.terms) == 1 and not formula.intercept and not models.parametric:
                drops = []
            move = _best_move(models, score, formula, current, drops, addable(formula, offered))
            if move is None:
                break
            term, idle = move
            moved = toggled(formula, term)
            after, key = models.fit(moved, current), frozenset(each.key for each in moved.terms)
            if key in seen or not (idle or score.of(after) < path[-1][-1] - LEAST_GAIN):
                break
            label = f"{'-' if term in drops else '+'} {term.label}"
            df, deviance = abs(after.edf - current.edf), abs(after.deviance - current.deviance)
            path.append((label, df, deviance, after.df_residual, after.deviance, score.of(after)))
            if trace:
                print(f"{label}: criterion {path[-1][-1]:.6g}")
            formula, current = moved, after
            seen.add(key)
    table = pd.DataFrame(path, columns=["step", "df", "deviance", "resid_df", "resid_deviance", "aic"])
    unchanged = len(path) == 1 and current.rows == fit.rows
    return fit.whole if unchanged else fit.refit(models.request(formula)), table


def _criterion(models: Submodels, criterion: str | float) -> InformationCriterion:
    """QAIC takes its scale from the largest model (Burnham and Anderson 2002, section 2.5)."""
    first = models.first
    scale = np.nan if first.family.has_likelihood else models.fit(models.whole).scale
    return InformationCriterion.named(criterion, first, scale if scale > 0 else first.scale)


def _is_saturated(fit: Fit) -> bool:
    """With no residuals the scale is 0, and the criterion falls without limit."""
    return not fit.family.known_scale and fit.saturated


def _best_move(
    models: Submodels,
    score: InformationCriterion,
    formula: Formula,
    current: Fit,
    drops: list[Term],
    adds: list[Term],
) -> tuple[Term, bool] | None:
    """The term whose change lowers the criterion most, and whether it is an idle one, which goes first.

    Candidates are fitted in the order of their bounds, until no bound leaves room to beat the best so far.
    """
    terms = [*reversed(drops), *adds]
    formulas = [toggled(formula, term) for term in terms]
    bounds = np.full(len(terms), -np.inf)
    for index, found in enumerate(models.bounds(formulas, current)):
        # The margin is for rounding. A term that adds no rank must be fitted, to be seen to be idle.
        if found is not None and found.rank != current.edf:
            bounds[index] = score.change_at(current, found.deviance - 1e-8 * current.deviance, found.rank)
    best, least = None, 0.0
    for index in np.argsort(bounds, kind="stable"):
        if bounds[index] >= least:
            break
        other = models.fit(formulas[index], current)
        change = score.change(current, other)
        # The corrected df of a GAM depend a little on its columns, so one fit can have two criteria.
        same = abs(change) < 10 * IDLE or math.isclose(other.deviance, current.deviance, rel_tol=1e-7)
        if abs(other.edf - current.edf) < IDLE and same:
            if index < len(drops):
                return terms[index], True
        elif change < least - LEAST_GAIN and not _is_saturated(other):
            best, least = terms[index], change
    return None if best is None else (best, False)
