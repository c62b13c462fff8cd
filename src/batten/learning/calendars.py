"""Calendar functions read a time as its own clock shows it, so each must know its column's zone."""

from dataclasses import replace
from typing import Any

from batten.data import TIMES, Table
from batten.data.table import MemoryTable
from batten.errors import BattenError
from batten.formula import Call, Constant, Expr, Formula, Name, column_names, parse_expression
from batten.formula.calendar import PARTS
from batten.formula.expr import walk
from batten.formula.lags import is_lag


def zoned_formula(formula: Formula, table: Table) -> Formula:
    """The formula with each of its expressions `zoned`."""
    exprs = [formula.response, *formula.offsets, *(each for term in formula.terms for each in term.variables)]
    if not any(map(_has_calendar, exprs)):
        return formula
    terms = [replace(t, variables=tuple(zoned(each, table) for each in t.variables)) for t in formula.terms]
    offsets = tuple(zoned(each, table) for each in formula.offsets)
    return replace(formula, response=zoned(formula.response, table), terms=tuple(terms), offsets=offsets)


def zoned(expr: Any, table: Table) -> Any:
    """The expression, under the same label, with `tz` given to each calendar function that needs it."""
    if not _has_calendar(expr):
        return expr
    call = expr.mapped(lambda each: zoned(each, table))
    if is_lag(call):
        return _with_zoned_time(call, table)
    if call.function not in PARTS or not call.arguments:
        return call
    time = dict(call.keywords).get("x") or call.arguments[0][1]
    kinds = {name: table.kind(name) for name in column_names(time) if name in table.names}
    if isinstance(time, Name) and kinds.get(time.name) in ("number", "logical"):
        raise BattenError(
            f"`{call.label}` needs dates, and `{time.name}` holds numbers. Convert it, as with "
            f"`pd.to_datetime`, or if it counts days since 1970, write `as.Date({time.label})`."
        )
    instants = [name for name, kind in kinds.items() if kind == "instant"]
    if len(call.arguments) > 1:
        if not instants and any(kind in TIMES for kind in kinds.values()):
            raise BattenError(f"`{call.label}` has a zone, and its times have none. Leave out `tz`.")
        return call
    if not instants:
        return call
    if (zone := _zone(table, instants[0])) is None:
        raise BattenError(
            f"`{instants[0]}` has times with a zone, and `{call.label}` must know which zone is meant. "
            f'Say so, as in `{call.function}({time.label}, tz = "Europe/London")`.'
        )
    return replace(call, keywords=(*call.keywords, ("tz", Constant(zone))))


def _with_zoned_time(lag: Call, table: Table) -> Call:
    """A lag keeps its `time` as text, so the zone is written into that."""
    options = dict(lag.keywords)
    time = options["time"]
    assert isinstance(time, Constant)
    written = parse_expression(str(time.value))
    if (found := zoned(written, table)) == written:
        return lag
    options["time"] = replace(time, value=_relabelled(found).label)
    return replace(lag, keywords=tuple(options.items()))


def _relabelled(expr: Expr) -> Expr:
    return replace(expr.mapped(_relabelled), label="") if isinstance(expr, Call) else expr


def _has_calendar(expr: Expr | None) -> bool:
    """Whether it has a calendar function, or a lag, whose `time` may."""
    return isinstance(expr, Call) and any(
        getattr(node, "function", None) in PARTS or is_lag(node) for node in walk(expr)
    )


def _zone(table: Table, name: str) -> str | None:
    """The zone in the column's type, as pandas, Arrow or Polars give it."""
    if not isinstance(table, MemoryTable):
        return None
    column = table.original(name)
    own = getattr(column, "dtype", None) or getattr(column, "type", None)
    zone = getattr(getattr(own, "pyarrow_dtype", own), "tz", None) or getattr(own, "time_zone", None)
    return None if zone is None else str(zone)
