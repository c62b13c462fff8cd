"""A model's methods that write files, and what a pickle of it holds."""

import copy
from dataclasses import replace
from typing import Any, Self, cast

from batten.data.table import Path
from batten.fitting.fit import Fit
from batten.fitting.training import table_columns


class Saving(Fit):
    def save(self, path: Path) -> None:
        """Write a model file, which `batten.load` opens. It holds no code and no training rows."""
        from batten.storage import save

        save(self, path)

    def report(self, path: Path) -> None:
        """Write one self-contained HTML page with the summary, the figures and the checks."""
        from batten.plots.report import write_report

        write_report(cast(Any, self), path)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the columns that the model uses, or else no rows, like a model file."""
        if self.data is None:
            return vars(self)
        table = self.data.table.only(table_columns(self.data, self.frame.selection))
        if table is not None:
            return vars(self) | {"data": replace(self.data, table=table)}
        from batten.storage import stored_results

        return vars(self) | {"data": None, "results": stored_results(self)}

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy shares all the data, so that `update` can still add a column."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo | {id(self): twin, id(self.data): self.data}))
        return twin
