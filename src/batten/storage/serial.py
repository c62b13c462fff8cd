"""AR(1) residuals in a model file: their time, their decay, and the last row of each series."""

from typing import Any

import numpy as np

from batten.data import ROW, Factor
from batten.design.design import Design
from batten.engine.likelihoods.autoregressive import Decay
from batten.fitting.serial import Ends, Serial
from batten.formula import Expr, column_suffixes
from batten.learning.correlation import Correlation
from batten.learning.timeline import Timeline
from batten.storage.entries import Document, Entry, attributes
from batten.storage.expressions import read_expression, write_expression

_NUMBERS = ("times", "residuals", "weights", "scales")


def write_correlation(correlation: Correlation) -> Document:
    return {"order": [write_expression(each) for each in correlation.order], "rho": correlation.rho}


def read_correlation(entry: Entry) -> Correlation:
    rho = entry["rho"].optional(Entry.number)
    entry.require(rho is None or -1 < rho < 1, "has a rho that is no correlation")
    return Correlation(read_order(entry), rho)


def read_order(entry: Entry) -> tuple[Expr, ...]:
    order = tuple(entry["order"].each(read_expression))
    entry.require(1 <= len(order) <= 2, "needs a time, and at most one group")
    return order


def write_serial(serial: Serial, order: tuple[Expr, ...], design: Design) -> Document:
    columns = [serial.ends.variables[each.label] for each in design.variables]
    return {
        "order": [write_expression(each) for each in order],
        **attributes(serial.timeline, "dates", "monthly", "step"),
        **attributes(serial.decay, "theta", "signed", "typical"),
        **attributes(serial.ends, "labels", *_NUMBERS),
        "variables": [
            each.codes.astype(np.float64) if isinstance(each, Factor) else each for each in columns
        ],
    }


def read_serial(entry: Entry, design: Design) -> Serial:
    labels, step = entry["labels"].optional(Entry.texts), entry["step"].optional(Entry.number)
    count, listed = 1 if labels is None else len(labels), entry["variables"].each(lambda each: each)
    entry.require(count and (labels is None) == (len(read_order(entry)) == 1), "has no series")
    entry.require(len(listed) == len(design.variables), "has other variables than the model")
    variables: dict[str, Any] = {ROW: np.arange(count)}
    for variable, own in zip(design.variables, listed, strict=True):
        if variable.levels:
            codes = own.finite(count)
            own.require(np.isin(codes, np.arange(len(variable.levels))).all(), "has an unknown level")
            variables[variable.label] = Factor(codes.astype(np.int32), variable.levels, variable.ordered)
        else:
            columns = column_suffixes(variable.expr)
            variables[variable.label] = own.finite(count, *[len(columns or ())] * bool(columns))
    decay = Decay(entry["theta"].number(), entry["signed"].flag(), entry["typical"].number())
    entry.require(abs(decay.theta) < 500 and 0 < decay.typical < np.inf, "has no correlation")
    entry.require(step is None or 0 < step < np.inf, "has no step")
    ends = Ends(labels, variables=variables, **{name: entry[name].numbers(count) for name in _NUMBERS})
    return Serial(Timeline(entry["dates"].flag(), entry["monthly"].flag(), step), decay, np.nan, ends)
