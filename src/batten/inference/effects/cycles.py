"""Terms that repeat along a column: calendar functions, and cyclic smooths of many periods."""

import math

from batten.design.design import Span
from batten.fitting.fit import Fit
from batten.formula import Call, Name, column_names
from batten.formula.calendar import CYCLES
from batten.formula.expr import walk
from batten.smooths import Smooth, parse_smooth

LEAST_PERIODS = 1.5
"""A column that spans fewer periods than this is shown whole."""
POINTS_PER_PERIOD = 24
MOST_POINTS = 10_000


def period_of(fit: Fit, span: Span) -> float | None:
    """That of a cyclic curve of a plain column, if the column goes round it several times."""
    if not isinstance(span.term, Smooth) or span.part is None or len(span.part.variables) != 1:
        return None
    calls = (
        t.smooth for t, own in zip(fit.formula.terms, fit.design.terms, strict=False) if own is span.term
    )
    if (call := next(calls, None)) is None or fit.request.kind != "gam":
        return None
    spec = parse_smooth(call)
    period, column = spec.margins[0].period, spec.variables[0]
    if period is None or not isinstance(column, Name):
        return None
    return period if _range(fit, column.name) > LEAST_PERIODS * period else None


def points_along(fit: Fit, name: str, without: frozenset[str]) -> int:
    """How many points it takes to follow the shortest cycle along a column, or 0 if there is none."""
    spans = [span for span in fit.design.spans.values() if span.label not in without]
    periods = [period_of(fit, span) for span in spans if Name(name).label in span.variables]
    periods += [
        CYCLES.get(node.function)
        for each in fit.design.needed(without)
        for node in walk(each.expr)
        if isinstance(node, Call) and name in column_names(node)
    ]
    if not any(periods) or fit.profile_of(name).edges is None:
        return 0
    return min(math.ceil(POINTS_PER_PERIOD * _range(fit, name) / min(filter(None, periods))) + 1, MOST_POINTS)


def _range(fit: Fit, name: str) -> float:
    edges = fit.profile_of(name).edges
    assert edges is not None
    return float(edges[-1] - edges[0])
