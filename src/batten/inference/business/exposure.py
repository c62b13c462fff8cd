"""The rows of a portfolio, with how much exposure each has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data import ROW, Columns, Source
from batten.design.frame import Frame
from batten.design.values import as_numbers, column_of, take
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.formula import Expr, column_names
from batten.formula.environment import Environment
from batten.inference.diagnostics.validation import held_out
from batten.inference.effects.axes import predictors
from batten.learning.request import refuse_matrix, row_argument
from batten.learning.training import raw_source


class Exposed(NamedTuple):
    """The rows that count. The total of what a row had is `size` times its response."""

    columns: Columns
    y: Array
    size: Array
    exposure: Array
    counts: Array
    """How many times each row counts."""


@dataclass(frozen=True)
class _Exposing:
    """Turns a chunk of columns into `Exposed` rows. It can be sent to workers."""

    frame: Frame
    exposure: Expr | None
    in_offset: bool
    """Whether the offset is the logarithm of an exposure."""
    totals: bool
    """Whether a response is a total over its row's exposure. If not, it is for one unit of exposure."""

    @np.errstate(all="ignore")
    def __call__(self, columns: Columns) -> Exposed:
        rows = self.frame(columns)
        if len(rows.y) < len(columns[ROW]):
            columns = take(columns, np.isin(np.asarray(columns[ROW]), np.asarray(rows.variables[ROW])))
        if self.frame.response.levels and (np.asarray(rows.y) < 0).any():
            label = self.frame.response.label
            raise BattenError(f"`{label}` has a label that the model was not fitted to. Use the same labels.")
        size = exposure = rows.prior()
        if self.exposure is not None:
            given = as_numbers(column_of(self.exposure, columns), self.exposure.label, "an exposure")
            if (given < 0).any() or np.isinf(given).any():
                raise BattenError(f"The exposure `{self.exposure.label}` must be finite and not negative.")
            size, exposure = (size, size * given) if self.totals else (given, given)
        elif self.in_offset and rows.offset is not None:
            exposure = size * np.exp(rows.offset)
        found = (np.asarray(rows.y), size, exposure, rows.counts())
        if (kept := exposure > 0).all():
            return Exposed(columns, *found)
        return Exposed(take(columns, kept), *(each[kept] for each in found))


def has_exposure(fit: Fit) -> bool:
    """Whether the mean is in proportion to exp(offset)."""
    return bool(fit.whole.frame.offsets) and fit.whole.predictor().family.link.name == "log"


def exposed_rows(
    fit: Fit, new: Any, exposure: Any, more: Sequence[str] = (), weights: Any = None, offset: Any = None
) -> tuple[Source[Exposed], dict[str, str]]:
    """The training rows or `new` ones, with the columns `more` too; and the kinds of those columns.

    A row's exposure is its prior weight, times exp(offset) under a log link, unless `exposure` gives it.
    """
    if new is None:
        if weights is not None or offset is not None:
            raise BattenError("`weights=` and `offset=` are for new data. The model has its own rows'.")
        data, frame = fit.training_data(), fit.frame
    else:
        data, frame = held_out(fit, new, weights, offset)
        # A row with an unseen level is for the prediction to deal with.
        frame = replace(frame, variables=(), grouping=(), order=())
    extra = dict(data.extra)
    expr = row_argument("exposure", exposure, data.table, extra, Environment())
    own = () if expr is None else column_names(expr)
    in_offset = has_exposure(fit)
    for name in more:
        refuse_matrix(data.table, name)
    reading = replace(frame.selection, names=tuple(dict.fromkeys([*frame.selection.names, *own, *more])))
    source = raw_source(replace(data, extra=extra), reading)
    exposing = _Exposing(frame, expr, in_offset, in_offset or not set(own).isdisjoint(predictors(fit)))
    return source.map(exposing), {name: str(data.table.kind(name)) for name in more}
