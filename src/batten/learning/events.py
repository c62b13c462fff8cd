"""What a `Surv(...)` response needs from the data: how its event is coded, and that there is one."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Index
from batten.data import Columns, Factor, Source
from batten.design.frame import Rows
from batten.design.selection import Selection, released
from batten.design.values import column_of
from batten.errors import BattenError
from batten.families import Family
from batten.families.lifetimes import BETWEEN, EVENT, Lifetimes
from batten.formula import Constant, Expr, Formula
from batten.formula.functions import bind
from batten.formula.survival import is_strata, is_surv, one_two_coded, with_event_two

MOST_STATUSES = 7
"""How many distinct values of a status each chunk reports, which is enough to name a stray one."""


def family_for(formula: Formula, family: Family, kind: str, method: str, firth: bool) -> Family:
    """The family in the form that the response needs, if they suit each other."""
    assert formula.response is not None
    strata = [each for term in formula.terms for each in term.variables if is_strata(each)]
    if strata and not family.has_baseline:
        raise BattenError(
            f'`{strata[0].label}` gives each group a baseline hazard, which needs family="cox". '
            "To give each group its own spread, give `sigma` a formula."
        )
    if not is_surv(formula.response):
        if family.has_baseline:
            raise BattenError(
                f"Cox's model needs a response such as `Surv(time, event)`, and this is "
                f"`{formula.response.label}`."
            )
        return family
    if kind not in ("glm", "gam"):
        raise BattenError(f"`{kind}` does not fit a censored response. Use `glm` or `gam`.")
    if method not in ("REML", "ML") or firth:
        raise BattenError(
            "firth=True is not available for a censored response. Merge rare levels, or give them a random "
            "effect."
            if firth
            else f'{method} is not available for a censored response. Use method="REML".'
        )
    return family.for_censored()


def with_coded_event(formula: Formula, selection: Selection, source: Source[Columns]) -> Formula:
    """The formula, with an event that is coded 1/2 turned into 0/1."""
    if not is_surv(response := formula.response):
        return formula
    inputs, options = bind(response)
    type = options.get("type")
    if len(inputs) < 2 or (isinstance(type, Constant) and type.value == "interval2"):
        return formula
    own = replace(selection, subset=released(selection.subset)[0])
    found = source.sum(partial(_statuses, own, inputs[-1]))
    used, everywhere = (np.array(sorted(found[key])) for key in ("used", "everywhere"))
    two = one_two_coded(inputs[-1].label, used, everywhere)
    return replace(formula, response=with_event_two(response, inputs[-1])) if two else formula


def _statuses(selection: Selection, event: Expr, columns: Columns) -> dict[str, dict[float, int]]:
    everywhere, used = _distinct(event, columns), selection(columns).columns
    return {"everywhere": everywhere, "used": everywhere if used is columns else _distinct(event, used)}


def _distinct(event: Expr, columns: Columns) -> dict[float, int]:
    values = column_of(event, columns)
    if isinstance(values, Factor):
        return {}
    counts = {code: int(np.count_nonzero(values == code)) for code in (0.0, 1.0, 2.0)}
    if sum(counts.values()) < len(values):
        counts |= dict.fromkeys(np.unique(values[values == values])[-MOST_STATUSES:].tolist(), 1)
    return {code: count for code, count in counts.items() if count}


def refuse_no_events(label: str, sample: Rows, source: Source[Rows]) -> None:
    """With every row censored on one side, the likelihood has no maximum."""
    counts = _count_statuses(sample)
    if not counts[[int(EVENT), int(BETWEEN)]].any():
        counts = source.sum(_count_statuses)
    if not counts[[int(EVENT), int(BETWEEN)]].any() and np.count_nonzero(counts) < 2:
        raise BattenError(
            f"`{label}` has no events: all {int(counts.sum()):,} rows used are censored, which leaves "
            "nothing to estimate. Check how the event is coded."
        )


def _count_statuses(rows: Rows) -> Index:
    return np.bincount(Lifetimes.of(np.asarray(rows.y)).status.astype(np.intp), minlength=4)
