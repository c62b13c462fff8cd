"""The result of `fit_each`."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from batten.data import Table
from batten.data.source import not_in_memory
from batten.data.table import MemoryTable
from batten.errors import BattenError, listing
from batten.fitting.fit import Fit
from batten.fitting.predict import open_like
from batten.inference.coefficients import coefficient_table
from batten.inference.summaries.smooth_tests import smooth_table
from batten.many.attempts import Outcome
from batten.many.groups import labels, split
from batten.many.plan import Key
from batten.model.model import Model, fit_of
from batten.progress import progress


class Fits(Mapping[Hashable, Model]):
    """The models of `fit_each`, as a mapping from each group or response to its `Model`.

    With several columns in `by`, or with both `by` and `responses`, a key is a tuple. Tables are stacked, and
    their index begins with the key.

    Attributes:
        failures: For each key that has no model, the message that says why.
        warnings: For each model that gave any, its warnings.
        dropped: For each model that lost any, the factors that had one level in its rows.
    """

    def __init__(
        self, by: tuple[str, ...], has_responses: bool, outcomes: dict[Key, Outcome], data: Table
    ) -> None:
        self._by, self._has_responses = by, has_responses
        # Of the data, only the groups are needed to put the models' own predictions in their rows.
        self._rows = data.only(by) if data.in_memory else None
        self._keys = {key: key if len(key) > 1 else key[0] for key in outcomes}
        found = dict(zip(self._keys.values(), outcomes.values(), strict=True))
        self._models: dict[Hashable, Model | Outcome] = {
            key: each for key, each in found.items() if each.failure is None
        }
        self.failures = {key: each.failure for key, each in found.items() if each.failure is not None}
        self.warnings = {key: each.warnings for key, each in found.items() if each.warnings}
        self.dropped = {key: each.dropped for key, each in found.items() if each.dropped}

    def __getitem__(self, key: Hashable) -> Model:
        if key in self.failures:
            raise KeyError(f"{key!r} has no model. {self.failures[key]}")
        if isinstance(model := self._models[key], Outcome):
            model = self._models[key] = Model(model.fit())
        return model

    def __contains__(self, key: object) -> bool:
        return key in self._models

    def __getstate__(self) -> dict[str, Any]:
        """As models, which keep only the columns that they use."""
        return vars(self) | {"_models": dict(self)}

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        failed = f", and {len(self.failures):,} that failed" if self.failures else ""
        return f"<{len(self):,} models by {' and '.join(self._names)}{failed}>"

    @property
    def _names(self) -> list[str]:
        return [*self._by, *["response"] * self._has_responses]

    @property
    def coefficients(self) -> pd.DataFrame:
        """Each model's `summary().coefficients`."""
        return self._by_term(coefficient_table)

    @property
    def smooths(self) -> pd.DataFrame:
        """Each model's `summary().smooths`."""
        return self._by_term(smooth_table)

    @property
    def edf(self) -> pd.Series:
        """Each model's effective degrees of freedom."""
        return self.stack(lambda model: model.edf).rename("edf")

    def stack(self, function: Callable[[Model], Any]) -> Any:
        """What `function` gives for each model: numbers as one Series, and tables one below another.

        For example, `fits.stack(lambda m: m.aic)` or `fits.stack(lambda m: m.effect("x"))`.
        """
        results = []
        with progress("Stacking", len(self), "models") as advance:
            for model in self.values():
                results.append(function(model))
                advance(1)
        if isinstance(results[0], pd.Series | pd.DataFrame):
            return pd.concat(results, keys=list(self), names=self._names)
        return pd.Series(results, self._index(list(self), self._names))

    def predict(self, new: Any = None, type: str = "response", **options: Any) -> Any:
        """Each row's prediction from its own group's model. Other arguments are those of `Model.predict`.

        With `responses`, the result is a frame with a column for each. Where a model failed, or a row's group
        is missing, it is NaN. A group that was not in the data is an error, unless `unseen="missing"`.
        """
        if options.get("to") is not None or (self._by and options.get("offset") is not None):
            raise BattenError(
                "`to=` and `offset=` are for one model at a time, as in `fits[key].predict(...)`."
            )
        table = self._table(new)
        groups = self._groups(table, options.get("unseen"))
        columns: dict[Key, Any] = {}
        for key, own in self._keys.items():
            group, response = labels(key[: len(self._by)]), key[len(self._by) :]
            if own in self._models and group in groups:
                rows, part = groups[group]
                values = self[own].predict(None if new is None else part, type, **options)
                for name, column in values.items() if isinstance(values, pd.DataFrame) else [(None, values)]:
                    place = response if name is None else (*response, name)
                    if place not in columns:
                        columns[place] = np.full(table.rows, np.nan)
                    columns[place][rows] = column
        if not self._has_responses and set(columns) <= {()}:
            return columns.get((), np.full(table.rows, np.nan))
        places = self._places(list(columns))
        index = self._index([each if len(each) > 1 else each[0] for each in places], None)
        values = np.array([columns.get(each, np.full(table.rows, np.nan)) for each in places])
        return pd.DataFrame(values.T, table.row_labels, index)

    def _places(self, found: list[Key]) -> list[Key]:
        """The columns of a prediction: every response, or classes as the model with the most orders them."""
        if self._has_responses and all(len(place) == 1 for place in found):
            return list(dict.fromkeys(key[-1:] for key in self._keys))
        classes = max((fit_of(model).frame.response.levels or () for model in self.values()), key=len)
        order: dict[Hashable, int] = {label: position for position, label in enumerate(classes)}
        return (
            found if self._has_responses else sorted(found, key=lambda each: order.get(each[0], len(order)))
        )

    def _table(self, new: Any) -> MemoryTable:
        table = self._rows if new is None else open_like(fit_of(next(iter(self.values()))), new)
        if not isinstance(table, MemoryTable):
            raise not_in_memory("A prediction from many models")
        return table

    def _groups(self, table: MemoryTable, unseen: str | None) -> dict[tuple[str, ...], tuple[Any, Any]]:
        """The positions and the table of each group's rows."""
        if not self._by:
            return {(): (slice(None), table)}
        found = split(table.columns(self._by), {name: table.kind(name) for name in self._by})
        known = {labels(key[: len(self._by)]) for key in self._keys}
        if unseen != "missing" and (
            new := [", ".join(labels(key)) for key in found if labels(key) not in known]
        ):
            raise BattenError(
                f"No model was fitted for {listing(new, 5)} in {listing(self._by)}. Leave out those rows, "
                'or pass unseen="missing".'
            )
        return {labels(key): (rows, table.take(rows)) for key, rows in found.items()}

    def _by_term(self, table: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
        return self.stack(lambda model: table(fit_of(model))).rename_axis([*self._names, "term"])

    @staticmethod
    def _index(keys: list[Any], names: list[str] | None) -> pd.Index:
        return pd.Index(keys).set_names(names) if names else pd.Index(keys)
