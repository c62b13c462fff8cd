"""`lag` and `dlag`: the values that an expression had at earlier times.

A lag depends on other rows, so it is looked up before a chunk is evaluated (see `learning/history.py`), and
the chunk holds it under `Lag.key`. The call keeps its `time` and `group` as text. They say where a row lies
in its series and are no predictors, so they are not among the columns of the expression.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from batten.data.columns import ROW, Column, Columns, Factor, number_label
from batten.errors import BattenError
from batten.formula.expr import Call, Constant, Expr, Learned, Name, column_names, walk
from batten.formula.values import as_tuple, numbers

LAG, DLAG = "lag", "dlag"
LAG_STEPS = "(lags)"
"""The matrix in which every row is the lags themselves. It is no part of the language."""
MAX_LAGS = 1000
LOOKUP_OPTIONS = ("lags", "time", "group")


@dataclass(frozen=True)
class Lag:
    """A column of the data, at each of `steps` before a row's `time` in the same `groups`."""

    column: str
    steps: tuple[float, ...]
    time: str
    """The text of an expression."""
    groups: tuple[str, ...]

    @property
    def key(self) -> str:
        return f"(lag){(self.column, self.steps, self.time, self.groups)}"


def is_lag(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function in (LAG, DLAG)


def lags_in(exprs: Iterable[Expr | None]) -> tuple[Lag, ...]:
    """The lookups that these expressions need."""
    found: dict[Lag, None] = {}
    for expr in exprs:
        for call in walk(expr) if isinstance(expr, Call | Learned) else ():
            if isinstance(call, Call) and is_lag(call):
                found.update(dict.fromkeys(_lookups(call)))
    return tuple(found)


def steady(name: str) -> str:
    """A chunk that has this key asks what happens if the column has always had the value that it has now."""
    return f"(steady){name}"


def steps_of(call: Call) -> tuple[float, ...]:
    return tuple(float(each) for each in _option(call, "lags"))


def _option(call: Call, name: str) -> tuple:
    option = dict(call.keywords).get(name)
    return as_tuple(option.value) if isinstance(option, Constant) else ()


def _lookups(call: Call) -> list[Lag]:
    steps, time, groups = steps_of(call), "".join(_option(call, "time")), _option(call, "group")
    return [Lag(name, steps, time, groups) for name in column_names(call.args[0])]


def checked(call: Call) -> Call:
    """A call whose arguments are checked, in its one form: x, then `lags`, `time` and `group` by name."""
    if not 1 <= len(call.args) <= 2 or not column_names(call.args[0]):
        raise BattenError(f"{call.function}() takes a column and its lags. Name each other argument.")
    keywords = (*(("lags", each) for each in call.args[1:]), *call.keywords)
    given = dict(keywords)
    if len(given) < len(keywords):
        raise BattenError(f"{call.function}() has an argument twice. Give it once.")
    if lags_in([call.args[0], *given.values()] if call.function == LAG else [call.args[0]]):
        raise BattenError("A lag cannot hold another. Write one, as in lag(x, 2, time = day).")
    if "time" not in given:
        raise BattenError(
            f"{call.function}() looks values up by time, so that a gap in the rows cannot shift them. "
            "Name the column of times, as in `time = day`."
        )
    given["lags"] = _steps(given.get("lags", Constant(1.0)), 3 if call.function == DLAG else 1)
    given["time"] = _time(given["time"])
    if "group" in given:
        given["group"] = _groups(given["group"])
    return replace(call, args=call.args[:1], keywords=tuple(given.items()))


def _steps(lags: Expr, fewest: int) -> Expr:
    steps = as_tuple(lags.value) if isinstance(lags, Constant) else ()
    finite = all(type(each) is float and math.isfinite(each) for each in steps)
    if not (finite and fewest <= len(set(steps)) == len(steps) <= MAX_LAGS):
        raise BattenError(f"`lags` must be {fewest} to {MAX_LAGS:,} distinct numbers, as in `lags = 0:21`.")
    return lags


def _time(time: Expr) -> Constant:
    if not column_names(time):
        raise BattenError("`time` must be a column of dates or numbers, without quotes.")
    return Constant(time.label, time.label)


def _groups(group: Expr) -> Constant:
    joined = isinstance(group, Call) and group.function in ("interaction", "factor", "as.factor")
    parts = group.args if isinstance(group, Call) and joined else (group,)
    if not all(isinstance(each, Name) for each in parts):
        raise BattenError("`group` must be a column, without quotes, or `interaction(a, b)` of several.")
    return Constant(column_names(group), group.label)


def dlag_variables(call: Call) -> tuple[Call, Call]:
    """The two matrices of which `dlag` is a smooth: the lagged values, and the lags."""
    options = tuple((name, each) for name, each in call.keywords if name in LOOKUP_OPTIONS)
    lags = dict(options)["lags"]
    return Call(LAG, call.args, options), Call(LAG_STEPS, (), (("lags", lags),), label=f"lags({lags.label})")


def short_name(expr: Expr) -> str:
    """What `knots=` calls a smoothed variable. Those of `dlag(x, ...)` are `x` and `lag`."""
    if isinstance(expr, Call) and expr.function in (LAG, LAG_STEPS):
        return short_name(expr.args[0]) if expr.args else LAG
    return expr.name if isinstance(expr, Name) else expr.label


def lag_suffixes(call: Call) -> tuple[str, ...]:
    return tuple(map(number_label, steps_of(call)))


def lagged(call: Call, columns: Columns, compute: Callable[[Expr, Columns], Column]) -> Column:
    """The call's value in a chunk: a column for each lag. `compute` evaluates the expression inside it."""
    steps = steps_of(call)
    if call.function == LAG_STEPS:
        return np.broadcast_to(steps, (len(columns[ROW]), len(steps)))
    cells: Columns = {ROW: np.repeat(np.asarray(columns[ROW]), len(steps))} if ROW in columns else {}
    for lag in _lookups(call):
        if steady(lag.column) in columns:
            cells[lag.column] = columns[lag.column][np.arange(len(columns[ROW])).repeat(len(steps))]
        elif (found := columns.get(lag.key)) is None:
            raise BattenError(f"`{call.label}` cannot be looked up here. Compute it as a column of the data.")
        else:
            cells[lag.column] = found if isinstance(found, Factor) else found.ravel()
    values = compute(call.args[0], cells)
    if not isinstance(values, Factor) and values.ndim > 1:
        raise BattenError(f"`{call.label}` lags several columns. Put lag() inside the call that makes them.")
    return values if len(steps) == 1 else numbers(values).reshape(-1, len(steps))


def is_sound(call: Call) -> bool:
    """Whether a call from a model file, if it is a lag, has the form that `checked` gives."""
    if call.function not in (LAG, DLAG, LAG_STEPS):
        return True
    steps, texts = _option(call, "lags"), (*_option(call, "time"), *_option(call, "group"))
    return (
        len(call.args) == (call.function != LAG_STEPS)
        and 0 < len(steps) <= MAX_LAGS
        and all(isinstance(each, float) and math.isfinite(each) for each in steps)
        and all(isinstance(each, str) for each in texts)
    )
