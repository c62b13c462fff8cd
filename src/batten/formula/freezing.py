"""Fixing what an expression learns from the training rows, so that it becomes a function of each row."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from batten.data.levels import Levels
from batten.errors import BattenError
from batten.formula.arguments import LearningRows, NotSurveyed
from batten.formula.evaluation import blaming, column_suffixes, compute
from batten.formula.expr import Call, Constant, Expr, Learned, Value, walk
from batten.formula.functions import FUNCTIONS, SMOOTHS, Learner, as_options, bind
from batten.formula.values import to_value
from batten.surveys.summaries import Tally


def _learns(expr: Expr) -> bool:
    return isinstance(expr, Call) and isinstance(FUNCTIONS.get(expr.function), Learner)


def _frozen(expr: Expr) -> bool:
    return not any(map(_learns, walk(expr)))


def pending(exprs: Iterable[Expr]) -> tuple[Expr, ...]:
    """The inputs of learned calls that can be evaluated now. Survey them, with counts, for `freeze`."""
    found: dict[str, Expr] = {}
    for expr in exprs:
        for call in walk(expr) if isinstance(expr, Call) else ():
            if isinstance(call, Call) and _learns(call):
                found.update((each.label, each) for each in _ready_inputs(call))
    return tuple(found.values())


def _ready_inputs(call: Call) -> Sequence[Expr]:
    ready = [each for each in bind(call)[0] if not isinstance(each, Constant) and _frozen(each)]
    with blaming(call):
        for each in filter(column_suffixes, ready):
            raise BattenError(f"`{each.label}` has several columns. Apply this to one column at a time.")
    return ready


def freeze(expr: Expr, summaries: Mapping[str, Tally | Levels]) -> Expr:
    """The expression with every call fixed that `summaries`, keyed by label, are enough for."""
    if not isinstance(expr, Call):
        return expr
    return settle(expr.mapped(lambda each: freeze(each, summaries)), summaries)


def settle(call: Call, summaries: Mapping[str, Tally | Levels]) -> Expr:
    """Freeze one call, whose arguments are already as frozen as they can be."""
    if call.function in SMOOTHS:
        return call
    function = FUNCTIONS.get(call.function)
    if not isinstance(function, Learner):
        if not all(isinstance(each, Constant) for _, each in call.arguments):
            return call
        return _folded(call, call.position)
    if not all(_frozen(each) for _, each in call.arguments):
        return call
    with blaming(call), np.errstate(all="ignore"):
        inputs, named = bind(call)
        try:
            learned = function.learn(LearningRows(inputs, summaries), as_options(named))
        except NotSurveyed:
            return call
    if learned is None or isinstance(learned, float | bool | str | tuple):
        return Constant(learned, call.label, call.position)
    expr = Learned(call.function, inputs, learned, call.label)
    if all(isinstance(each, Constant) for each in inputs):
        return _folded(expr, call.position)
    with blaming(call):
        for each in inputs:
            if isinstance(each, Constant):
                raise BattenError(f"`{each.label}` must be a column. Give options by their names.")
    return expr


def _folded(expr: Expr, position: int) -> Constant:
    with np.errstate(all="ignore"):
        column = compute(expr, {})
    with blaming(expr):
        return Constant(to_value(column), expr.label, position)


def constant(expr: Expr) -> Value:
    """The value of an expression that reads no column. NULL is None, NA is NaN and a vector is a tuple."""
    folded = freeze(expr, {})
    if not isinstance(folded, Constant):
        raise BattenError(f"`{expr.label}` must be a constant, and it reads a column. Text goes in quotes.")
    return folded.value
