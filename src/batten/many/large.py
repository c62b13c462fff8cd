"""A model for each group of data that is too large for memory. The models keep no rows, like saved ones."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from batten.data import ROW, Columns, Kind, open_table
from batten.data.frames import Header, HeldFrame
from batten.data.large.batches import concatenate
from batten.data.table import MemoryTable
from batten.errors import BattenError
from batten.learning.request import Data
from batten.many.attempts import Outcome
from batten.many.groups import split
from batten.many.plan import Key, Plan
from batten.progress import progress
from batten.storage import stored_results
from batten.threads import without_threads

MOST_CELLS = 25_000_000
"""Whole groups are read together up to this many values, which take 200 MB."""


def fit_streamed(plan: Plan, data: Data) -> dict[Key, Outcome]:
    """One pass counts the groups, and each further one gathers as many of them as memory may hold."""
    names = plan.columns(data)
    kinds = {name: data.table.kind(name) for name in names}
    by = {name: kinds[name] for name in plan.by}
    sizes = data.table.source(plan.by).sum(partial(_sizes, by))
    loads, outcomes = list(_loads(sizes, MOST_CELLS // len(names))), dict[Key, Outcome]()
    for keys in loads:
        rows = concatenate(data.table.source(names).sum(partial(_rows_of, by, keys)).chunks)
        columns = {name: (rows[name], kinds[name]) for name in names}
        found = plan.fit(Data(MemoryTable(HeldFrame(Header(names), len(rows[ROW]), columns, None))))
        outcomes |= _without_rows(found) if len(loads) > 1 else found
    return outcomes


def fit_on_dask(plan: Plan, data: Data, frame: Any) -> dict[Key, Outcome]:
    """A shuffle brings each group's rows into one partition, and its worker fits them."""
    import dask

    label = dict(zip(data.table.names, frame.columns, strict=True))
    frame = frame[[label[name] for name in plan.columns(data)]]
    partitions = frame.shuffle([label[name] for name in plan.by], ignore_index=True).to_delayed()
    shared = dask.delayed(plan, traverse=False)
    with progress(f"Fitting the groups of {len(partitions)} partitions", delay=0) as advance:
        advance(0)
        found = dask.compute(*(dask.delayed(_fit_partition)(shared, each) for each in partitions))
    outcomes = {key: outcome for each in found for key, outcome in each.items()}
    return dict(sorted(outcomes.items(), key=lambda item: item[0][: len(plan.by)]))


def _fit_partition(plan: Plan, partition: pd.DataFrame) -> dict[Key, Outcome]:
    return without_threads(lambda: _without_rows(plan.fit(Data(open_table(partition)), alone=True)))


def _without_rows(outcomes: dict[Key, Outcome]) -> dict[Key, Outcome]:
    def released(outcome: Outcome) -> Outcome:
        if outcome.failure is not None:
            return outcome
        fit = outcome.fit()
        try:
            return replace(outcome, found=replace(fit, data=None, results=stored_results(fit)), data=None)
        except BattenError as error:
            return Outcome(None, str(error))

    return {key: released(each) for key, each in outcomes.items()}


def _sizes(by: dict[str, Kind], chunk: Columns) -> dict[Key, int]:
    return {key: len(rows) for key, rows in split({name: chunk[name] for name in by}, by).items()}


def _loads(sizes: dict[Key, int], most_rows: int) -> Iterator[frozenset[Key]]:
    keys, rows = list[Key](), 0
    for key in sorted(sizes):
        if keys and rows + sizes[key] > most_rows:
            yield frozenset(keys)
            keys, rows = [], 0
        keys.append(key)
        rows += sizes[key]
    if keys:
        yield frozenset(keys)


class _Gathered:
    """Chunks, which a sum puts one after another."""

    def __init__(self, chunks: list[Columns]) -> None:
        self.chunks = chunks

    def __add__(self, other: "_Gathered") -> "_Gathered":
        return _Gathered(self.chunks + other.chunks)


def _rows_of(by: dict[str, Kind], keys: frozenset[Key], chunk: Columns) -> _Gathered:
    chosen = np.zeros(len(chunk[ROW]), bool)
    for key, rows in split({name: chunk[name] for name in by}, by).items():
        chosen[rows] = key in keys
    return _Gathered([{name: column[chosen] for name, column in chunk.items()}])
