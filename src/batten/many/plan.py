"""What `fit_each` is to fit, and the fitting of it to rows in memory."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

from batten.arrays import Index
from batten.data import Table
from batten.data.table import MemoryTable
from batten.design.selection import Selection
from batten.fitting.fit import Fit
from batten.formula import Expr, column_names
from batten.learning.designs import Designs
from batten.learning.request import Data, Request
from batten.learning.training import table_columns, used_columns, used_lags
from batten.many.attempts import Job, Outcome, attempt
from batten.many.groups import split
from batten.many.processes import map_jobs
from batten.progress import progress

Key: TypeAlias = tuple[Hashable, ...]
"""A group's value in each column of `by`, and then a response's key if there are several."""


@dataclass(frozen=True)
class Plan:
    request: Request
    estimator: Callable[[Request, Data], Fit]
    by: tuple[str, ...]
    responses: dict[Hashable, Expr] | None

    @cached_property
    def requests(self) -> dict[Key, Request]:
        """By what each adds to a group's key."""
        if self.responses is None:
            return {(): self.request}
        return {
            (key,): replace(self.request, formula=replace(self.request.formula, response=response))
            for key, response in self.responses.items()
        }

    def columns(self, data: Data) -> list[str]:
        """All that any of the fits reads from the table."""
        responses = [name for each in (self.responses or {}).values() for name in column_names(each)]
        return list(dict.fromkeys([*self.by, *_columns(self.request, data), *responses]))

    def groups(self, table: Table) -> dict[Key, Index]:
        return split(table.columns(self.by), {name: table.kind(name) for name in self.by})

    def fit(self, data: Data, alone: bool = False) -> dict[Key, Outcome]:
        """Every fit, with its rows. A worker of a cluster does them `alone`: with no helpers, and no bar."""
        groups: dict[Key, Any] = self.groups(data.table) if self.by else {(): None}
        parts = {key: data if rows is None else data.take(rows) for key, rows in groups.items()}
        pairs = [(group, response) for group in groups for response in self.requests]
        columns = lru_cache(1)(lambda response: _columns(self.requests[response], data))

        designs = lru_cache(1)(lambda group: None if self.responses is None else Designs())

        def job(index: int) -> Job:
            group, response = pairs[index]
            table = data.table
            if isinstance(table, MemoryTable):
                table = table.held(columns(response), groups[group])
            return Job(
                self.estimator, self.requests[response], Data(table, parts[group].extra), designs(group)
            )

        if alone:
            outcomes = [attempt(job(index)) for index in range(len(pairs))]
        else:
            with progress("Fitting", len(pairs), "models") as advance:
                outcomes = map_jobs(attempt, job, len(pairs), advance, data.table.in_memory)
        return {
            group + response: replace(each, data=parts[group])
            for (group, response), each in zip(pairs, outcomes, strict=True)
        }


def _columns(request: Request, data: Data) -> list[str]:
    return table_columns(data, Selection(used_columns(request), request.subset, lags=used_lags(request)))
