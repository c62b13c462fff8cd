"""How many rows a fit left out, and why."""

from functools import partial

import numpy as np

from batten.data import ROW, Columns, Levels, Source, missing
from batten.design.frame import Frame
from batten.design.selection import Selection
from batten.design.values import any_of, column_of, incomplete
from batten.errors import BattenError, OneLevelError, listing
from batten.surveys import survey


def count_missing(frame: Frame, columns: Columns) -> int:
    """One chunk's count. It omits rows outside the subset, and complete ones of no weight or no trials."""
    chosen, *counts = frame.selection.weighed(frame.selection.in_subset(columns))
    rows = frame.evaluate(columns)
    if rows.trials is not None:
        counts.append(np.asarray(column_of(frame.response.expr, chosen)).sum(axis=1))
    idle = any_of(each == 0 for each in counts if each is not None)
    absent = incomplete(chosen[name] for name in frame.selection.names)
    if idle is not None and absent is not None:
        idle &= ~absent
    return len(chosen[ROW]) - len(rows.y) - (0 if idle is None else int(idle.sum()))


def no_rows(selection: Selection, source: Source[Columns]) -> BattenError:
    """The error for a selection that keeps no row of `source`."""
    rows, gaps = source.sum(partial(_count_gaps, (*selection.names, *(e.key for e in selection.lags))))
    if not rows:
        cause = "the data is empty"
    elif lost := [each for each in selection.lags if gaps.get(each.key) == rows > gaps.get(each.column, 0)]:
        cause = (
            f"no row has all its lags of `{lost[0].column}`. Lags count in the units of `{lost[0].time}`, "
            "and dates in days. For months, number them, as in `time = 12 * year + month`"
        )
    elif empty := [name for name, count in gaps.items() if count == rows]:
        cause = f"every value of {listing(empty)} is missing. Fill in the values, or leave out the column"
    else:
        gaps = {name: count for name, count in gaps.items() if name in selection.names}
        causes = [f"has a missing value (as in {listing(gaps)})" if gaps else "has a missing value"]
        if selection.subset is not None:
            causes.append(f"is outside the subset `{selection.subset.label.strip('`')}`")
        if selection.weights is not None or selection.frequencies is not None:
            causes.append("has a weight or frequency of zero")
        if len(causes) == 1 and not gaps:
            causes = ["has no trials, or is given a missing value by a call in the formula"]
        cause = f"each of the {rows:,} rows {' or '.join(causes)}. Check the data and these arguments"
    return BattenError(f"There are no rows to fit: {cause}.")


def one_level_left(error: OneLevelError, selection: Selection, source: Source[Columns]) -> OneLevelError:
    """The error; or if its factor does vary, but only in rows that lack other values, one that says so."""
    name = error.label.strip("`")
    if name not in selection.names:
        return error
    selection = selection.frozen(source)
    chosen = source.map(lambda columns: selection(columns).columns)
    found = survey(chosen.map(lambda columns: (columns, None)), [name]).columns[name]
    rows, gaps = chosen.sum(partial(_count_gaps, tuple(each for each in selection.names if each != name)))
    if not gaps or len(found.levels if isinstance(found, Levels) else found.values) < 2:
        return error
    worst = sorted(gaps, key=lambda each: -gaps[each])
    return OneLevelError(
        f"Leaving out the rows with a missing value in {listing(worst, 5)} leaves too few to fit: "
        f"`{worst[0]}` alone lacks {gaps[worst[0]]:,} of {rows:,}, and the rest have one level of "
        f"{listing([name])}. Leave those columns out, or keep their rows with impute(x) or addNA(g).",
        error.label,
    )


def _count_gaps(names: tuple[str, ...], columns: Columns) -> tuple[int, dict[str, int]]:
    masks = {name: missing(columns[name]) for name in names}
    return len(columns[ROW]), {name: int(mask.sum()) for name, mask in masks.items() if mask is not None}
