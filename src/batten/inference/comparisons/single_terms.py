"""The models that have one term more, or one fewer."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from batten.errors import BattenError, listing, unknown
from batten.fitting.fit import Fit
from batten.formula import Term
from batten.inference.comparisons.anova import deviance_test, parametric_tests
from batten.inference.comparisons.ranking import InformationCriterion
from batten.inference.comparisons.scope import (
    addable,
    droppable,
    is_margin,
    scope_terms,
    toggled,
    written_formula,
)
from batten.inference.comparisons.screening import Bound
from batten.inference.comparisons.submodels import Submodels
from batten.inference.degrees_of_freedom import residual_df
from batten.inference.mixed.comparisons import are_mixed, term_test


def drop1(fit: Fit, scope: str | Iterable[str] | None, criterion: str | float) -> pd.DataFrame:
    formula = written_formula(fit)
    terms = droppable(formula)
    if scope is not None:
        wanted = require_in_model(fit, scope_terms(fit, scope))
        terms = [term for term in terms if term.key in wanted]
        if wanted and not terms:
            holders = [t.label for t in formula.terms if any(is_margin(each, t) for each in wanted.values())]
            raise BattenError(f"The terms of the scope are margins of {listing(holders)}. Drop those first.")
    return _table(Submodels(fit), terms, criterion, adding=False)


def add1(fit: Fit, scope: str | Iterable[str], criterion: str | float) -> pd.DataFrame:
    terms = addable(written_formula(fit), scope_terms(fit, scope))
    if not terms:
        raise BattenError('The scope has no term that the model lacks. Name some, as in "~ . + a:b".')
    return _table(Submodels(fit, terms), terms, criterion, adding=True)


def require_in_model(fit: Fit, terms: Sequence[Term]) -> dict[frozenset[str], Term]:
    """The terms by key, if the model has them all."""
    own = {term.key: term.label for term in written_formula(fit).terms}
    for term in terms:
        if term.key not in own:
            raise unknown("term in the model called", term.label, own.values())
    return {term.key: term for term in terms}


def _table(models: Submodels, terms: Sequence[Term], criterion: str | float, adding: bool) -> pd.DataFrame:
    base, formulas = models.first, [toggled(models.formula, term) for term in terms]
    score = InformationCriterion.named(criterion, base, base.scale)
    level = score.of(base)
    rows = [(np.nan, base.deviance, level, np.nan, np.nan)]
    # Least squares needs no refits, as its bounds are exact.
    exact = models.bounds(formulas, base) if base.family.linear else [None] * len(terms)
    for formula, known in zip(formulas, exact, strict=True):
        if known is None:
            other = models.fit(formula, base)
            deviance, change = other.deviance, score.change(base, other)
            df, statistic, p_value = _test(base, other) if adding else _test(other, base)
        else:
            deviance, change = known.deviance, score.change_at(base, *known)
            own = Bound(base.deviance, round(base.edf))
            df, statistic, p_value = _f_test(base.total, *((own, known) if adding else (known, own)))
        rows.append((df, deviance, level + change, statistic, p_value))
    labels = ["<none>", *(term.label for term in terms)]
    return pd.DataFrame(rows, labels, ["df", "deviance", "aic", "statistic", "p_value"])


def _test(small: Fit, large: Fit) -> tuple[float, float, float]:
    """As in R, F divides by the mean deviance of a GLM, and by the scale of a GAM."""
    if are_mixed([small, large]):
        return term_test(small, large, parametric_tests(large))
    left = residual_df(large)
    df = round(residual_df(small) - left, 8)
    if len(large.family.free) or large.serial:
        fall, scale = 2 * (large.likelihood - small.likelihood), None
    else:
        fall, scale = small.deviance - large.deviance, None if large.family.known_scale else large.scale
        if scale is not None and not large.penalised and left > 0:
            scale = large.deviance / left
    statistic, p_value = deviance_test(fall, max(df, 0.0), scale, left)
    return df, float(statistic), float(p_value)


def _f_test(rows: float, small: Bound, large: Bound) -> tuple[float, float, float]:
    df, left = large.rank - small.rank, rows - large.rank
    scale = large.deviance / left if left > 0 else np.nan
    statistic, p_value = deviance_test(small.deviance - large.deviance, max(df, 0), scale, left)
    return df, float(statistic), float(p_value)
