"""Replay a design on new rows."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array, Mask
from batten.data import ROW, TIMES, Column, Columns, Source, Table, missing, open_table
from batten.data.table import MemoryTable, RowFunction
from batten.data.zones import require_same_zoning
from batten.design.design import Design
from batten.design.random_terms import bar_labels
from batten.design.values import as_numbers, column_of
from batten.design.variables import filled, read
from batten.engine.matrix import Matrix
from batten.errors import BattenError, unknown
from batten.fitting.fit import Fit
from batten.fitting.scoring import DEFAULT_RULES, Oddities, Rules, Screen
from batten.formula import Expr, column_names
from batten.learning.history import Lookup, looking_up
from batten.learning.request import Data, array_column

OFFSET = "(offset)"
OWN = "(own)"
"""Marks a chunk of the model's own data, where a row that the fit left out may have no answer."""


@dataclass(frozen=True, slots=True)
class NewRows:
    """New rows as the engine's matrix. Those that are `absent` have a missing value, and no answer."""

    matrix: Matrix
    offset: Array | None
    absent: Mask | None

    def eta(self, coef: Array) -> Array:
        eta = self.matrix.matvec(coef)
        if self.offset is not None:
            eta += self.offset
        return self.blanked(eta)

    def blanked(self, values: Array) -> Array:
        """`values`, changed in place to NaN in the absent rows."""
        if self.absent is not None:
            values[self.absent] = np.nan
        return values


@dataclass(frozen=True)
class Replay:
    """Turns a chunk of columns into `NewRows`. It holds no data, so it can be sent to workers."""

    design: Design
    offsets: tuple[Expr, ...] = ()
    without: frozenset[str] = frozenset()
    """The labels of the spans to zero. Their columns are not needed."""
    whitened: bool = True

    @property
    def names(self) -> list[str]:
        """The columns that it reads."""
        exprs = [*(each.expr for each in self.design.needed(self.without)), *self.offsets]
        return list({name: None for expr in exprs for name in column_names(expr)})

    def open_share(self, columns: Columns) -> Array | float:
        """The share of a new response's variance that earlier responses say nothing about."""
        return 1.0

    def __call__(self, columns: Columns) -> NewRows:
        variables, offset, absent = self.read(columns)
        return NewRows(*self.design.linear_form(variables, offset, self.without, self.whitened), absent)

    def eta(self, columns: Columns, coef: Array) -> Array:
        """The rows' linear predictor, for a caller that has no other use for their matrix."""
        if self.without or not (self.whitened and self.design.sums_curves(columns)):
            return self(columns).eta(coef)
        variables, offset, absent = self.read(columns)
        eta = self.design.eta(coef, variables, offset)
        return eta if absent is None else np.where(absent, np.nan, eta)

    def read(self, columns: Columns) -> tuple[Columns, Array | None, Mask | None]:
        """The rows' variables and offset, and which rows have a missing value."""
        strict = OWN not in columns
        variables, absent = read(self.design.needed(self.without), columns, strict)
        variables[ROW], offset = columns[ROW], None
        for expr in self.offsets:
            part, gaps = filled(
                as_numbers(column_of(expr, columns), expr.label, "an offset"), expr.label, columns, strict
            )
            offset = part if offset is None else offset + part
            if gaps is not None:
                absent = gaps if absent is None else absent | gaps
        return variables, offset, absent


def span_labels(design: Design, terms: str | Iterable[str] | None) -> frozenset[str]:
    """The labels of the named terms. Spaces do not matter, and `s(x)` with a `by` names all its levels."""
    if terms is None:
        return frozenset()
    labels: set[str] = set()
    written = [terms] if isinstance(terms, str) else terms
    for name in [label for each in written for label in bar_labels(design, each)]:
        packed = {label.replace(" ", ""): label for label in design.spans}
        wanted = str(name).replace(" ", "")
        found: Collection[str] = (
            [packed[wanted]]
            if wanted in packed
            else [
                span.label
                for key, label in packed.items()
                if (span := design.spans[label]).part is not None
                and span.part.by is not None
                and wanted in (key.partition("):")[0] + ")", f"{key.partition('):')[0]}):{span.part.by}")
            ]
        )
        # With no prefix, a term that the first predictor lacks is meant in each that has it, as for classes.
        found = found or [
            span.label
            for span in design.spans.values()
            if span.prefix and span.label.removeprefix(span.prefix).replace(" ", "") == wanted
        ]
        if not found:
            raise unknown("term", name, design.spans)
        labels.update(found)
    return frozenset(labels)


def replay_for(fit: Fit, new: Any, exclude: str | Iterable[str] | None = None) -> Replay:
    """That of the whole linear predictor. After the end of a series with AR(1) residuals, it forecasts."""
    replay = Replay(fit.design, fit.frame.offsets, span_labels(fit.design, exclude))
    if fit.serial is None or replay.without:
        return replay
    from batten.fitting.forecasts import forecasting

    return forecasting(fit, replay, new)


def open_like(fit: Fit, new: Any) -> Table:
    """New rows, with any text in a file read as the model's own columns were."""
    table = open_table(new, snapshot=False, needed=fit.kinds)
    if not table.reads_text:
        return table
    with_na = [each.expr for each in fit.frame.variables if "NA" in (each.levels or ())]
    return table.expecting(
        fit.kinds | {name: "text with NA" for each in with_na for name in column_names(each)}
    )


def open_new(fit: Fit, new: Any, names: Sequence[str], offset: Any = None) -> Data:
    """The rows to predict, which are the model's own data if `new` is None."""
    data = fit.training_data() if new is None else Data(open_like(fit, new))
    if offset is not None:
        if OFFSET not in names:
            raise BattenError(
                "`offset=` is for a model whose offset was an array. This one reads any offset from the data."
            )
        data = Data(data.table, {OFFSET: array_column(OFFSET, offset, data.table)})
    elif OFFSET in names and OFFSET not in data.extra:
        raise BattenError(
            "The model's offset was given as an array, so new rows need their own: pass `offset=`. "
            "An offset given as a column's name or an expression is read from the new data."
        )
    if new is None:
        return replace(data, own=True)
    _match_dates(fit, data.table, Lookup.reading(fit.frame.lags, names) if fit.frame.lags else names)
    return data


def _match_dates(fit: Fit, table: Table, names: Sequence[str]) -> None:
    for name in names:
        if name not in fit.kinds:
            continue
        fitted, given = fit.kinds[name], table.kind(name)
        if fitted == given or not (fitted in TIMES or given in TIMES):
            continue
        if table.in_memory and _is_empty(table.columns([name])[name]):
            continue
        if (fitted in TIMES) != (given in TIMES):
            then, now = ("dates", "does not") if fitted in TIMES else ("no dates", "does")
            raise BattenError(
                f"`{name}` held {then} when the model was fitted, and now it {now}. "
                "Convert it, as with `pd.to_datetime`."
            )
        require_same_zoning(name, fitted, given)


def _is_empty(column: Column) -> bool:
    """Whether it has no value, so that its type says nothing."""
    gaps = missing(column)
    return not len(column) if gaps is None else bool(gaps.all())


def new_source(fit: Fit, data: Data, names: Sequence[str]) -> Source[Columns]:
    """Chunks of these columns of the rows to predict, with their lags."""
    lookup = Lookup.of(data.table, fit.frame.lags, [name for name in names if name not in data.extra])
    return data.table.source(lookup.names, data.extra).map(lookup)


def count_rows(fit: Fit, table: Table, names: Sequence[str]) -> Oddities:
    """How many of the new rows have a missing value, an unseen level or a number out of range."""
    screen = Screen.of(fit, names, Rules("missing"))
    return new_source(fit, open_new(fit, table, names), names).sum(partial(screen.oddities, names))


def as_own(fn: Callable[[Columns], Any], columns: Columns) -> Any:
    """`fn` on a chunk of the model's own data, in which a row that was left out may have no answer."""
    return fn(columns | {OWN: columns[ROW]})


def frame_new(
    fit: Fit,
    data: Data,
    names: list[str],
    fn: RowFunction,
    outputs: Sequence[str],
    to: Any,
    keep: Any,
    rules: Rules = DEFAULT_RULES,
) -> Any:
    """What `map_new` gives, but for data in memory a frame that lines up with it."""
    result = map_new(fit, data, names, fn, outputs, to, keep, rules)
    if not isinstance(result, dict):
        return result
    assert isinstance(data.table, MemoryTable)
    return pd.DataFrame(result, data.table.row_labels, copy=False)


def map_new(
    fit: Fit,
    data: Data,
    names: Sequence[str],
    fn: Callable[[Columns], dict[str, Array]],
    outputs: Sequence[str],
    to: Any = None,
    keep: str | Iterable[str] | None = None,
    rules: Rules = DEFAULT_RULES,
) -> Any:
    """A dict of the arrays that `fn` gives for each chunk; for large data, a lazy frame or the path `to`."""
    if keep is not None and to is None:
        raise BattenError("`keep=` names the columns to write beside the predictions. Give a file as `to=`.")
    if data.own and rules == DEFAULT_RULES:
        return _mapped(fit, data, names, fn, outputs, to, keep)
    screen = Screen.of(fit, names, rules)
    lazy = to is None and not data.table.in_memory
    result = _mapped(fit, data, names, partial(screen.alone if lazy else screen.apply, fn), outputs, to, keep)
    screen.warn(fit)
    return result


def _mapped(
    fit: Fit, data: Data, names: Sequence[str], fn: RowFunction, outputs: Sequence[str], to: Any, keep: Any
) -> Any:
    extra = {name: data.extra[name] for name in names if name in data.extra}
    names = [name for name in names if name not in extra]
    names, fn = looking_up(data.table, fit.frame.lags, names, fn)
    if data.own:
        fn = partial(as_own, fn)
    if to is not None or not data.table.in_memory:
        if extra:
            raise BattenError(
                "Offsets or weights in an array cannot be written or streamed. Make them a column."
            )
        if to is None:
            return data.table.map_rows(names, fn, outputs)
        from batten.output.predictions import write_predictions

        given = (
            ()
            if keep is None
            else keep
            if isinstance(keep, Iterable) and not isinstance(keep, str)
            else [keep]
        )
        kept, training = list(dict.fromkeys(map(str, given))), fit.data.table if fit.data else None
        write_predictions(data.table, names, fn, outputs, to, kept, fit.kinds, training)
        return to
    chunks = data.table.source(names, extra).collect(fn)
    return (
        chunks[0]
        if len(chunks) == 1
        else {key: np.concatenate([each[key] for each in chunks]) for key in outputs}
    )
