"""`Surv(...)`, the response of a survival model, and `strata(...)`."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column, Factor
from batten.errors import BattenError, listing, unknown
from batten.families.lifetimes import BETWEEN, EVENT, LEFT, RIGHT
from batten.formula.arguments import Options
from batten.formula.expr import Call, Constant, Expr, Learned
from batten.formula.values import numbers

if TYPE_CHECKING:
    from batten.formula.terms import Term

_TYPES = {"right": (1, 2), "left": (2,), "counting": (3,), "interval2": (2,)}
"""How many columns each type takes."""
_CODING = "Code the event as 0/1, as true/false or as 1/2, or say which value it is, as in `status == 2`."


def is_surv(expr: Expr | None) -> TypeGuard[Call]:
    return isinstance(expr, Call) and expr.function == "Surv"


def is_strata(expr: Expr) -> bool:
    return isinstance(expr, Call | Learned) and expr.function == "strata"


def only_strata(term: "Term") -> bool:
    """Whether the term has no coefficients. In an interaction with anything else, `strata(g)` is a factor."""
    return all(map(is_strata, term.variables))


def surv(*columns: Column, options: Options) -> Array:
    """The matrix that `Lifetimes` reads, with NaN in the rows that lack a value."""
    type = options.given.get("type", "counting" if len(columns) == 3 else "right")
    if not isinstance(type, str) or type not in _TYPES:
        raise unknown("type", type, _TYPES)
    if len(columns) not in _TYPES[type]:
        raise BattenError(f'type = "{type}" takes {_TYPES[type][-1]} columns, and there are {len(columns)}.')
    if type == "interval2":
        return _intervals(*np.broadcast_arrays(*map(numbers, columns)))
    *times, event = columns if len(columns) > 1 else (*columns, np.ones(1))
    *start, stop, seen = np.broadcast_arrays(*map(numbers, times), _seen(event))
    if start and (early := stop <= start[0]).any():
        raise BattenError(
            f"a row stops at {stop[early][0]:.15g}, which is not after its start at "
            f"{start[0][early][0]:.15g}. Correct such rows, or leave them out with `subset=`."
        )
    return np.column_stack([stop, seen if type != "left" else LEFT + seen * (EVENT - LEFT), *start])


def _seen(event: Column) -> Array:
    if isinstance(event, Factor) and not event.logical:
        raise BattenError(
            f"the event holds the labels {listing(event.levels, 5)}. Say which one is the event, as in "
            f'`status == "{event.levels[-1] if event.levels else ""}"`.'
        )
    seen = numbers(event)
    if (other := (seen != 0) & (seen != 1) & (seen == seen)).any():
        raise BattenError(f"the event has the value {seen[other][0]:.15g}. {_CODING}")
    return seen


def _intervals(low: Array, high: Array) -> Array:
    """An end that is missing or infinite is open."""
    if (early := high < low).any():
        raise BattenError(
            f"an interval ends at {high[early][0]:.15g}, before its start at {low[early][0]:.15g}. "
            "Correct such rows, or leave them out with `subset=`."
        )
    no_low, no_high = ~(low > -np.inf), ~(high < np.inf)
    status = np.select([no_high, no_low, low == high], [RIGHT, LEFT, EVENT], BETWEEN)
    time = np.where(no_high, low, high)
    return np.column_stack([time, status, np.where(status == BETWEEN, low, time)])


def one_two_coded(label: str, used: Array, everywhere: Array) -> bool:
    """Whether 2 is the event, from the distinct statuses in the rows that are used and in all the data."""
    codes = (1, 2) if 2 in used or (0 not in everywhere and 2 in everywhere) else (0, 1)
    if not np.isin(used, codes).all():
        raise BattenError(
            f"The event `{label}` has the values {listing([f'{each:.15g}' for each in used], 6)}, and must "
            f"have only two. {_CODING}"
        )
    return codes == (1, 2)


def with_event_two(response: Call, event: Expr) -> Call:
    """The response under its own label, with the event read as `event - 1`."""
    shifted = Call("-", (event, Constant(1.0)), operators=("-",))
    return replace(response.mapped(lambda each: shifted if each is event else each), label=response.label)
