"""A model's methods for refitting, testing and selecting."""

from collections.abc import Iterable
from typing import Any, Self

import pandas as pd

from batten.fitting.fit import Fit


class Comparing(Fit):
    def update(self, formula: str | None = None, *, trace: bool = False, **changes: Any) -> Self:
        """Refit with another formula, in which `.` is what was there, or with any other argument changed."""
        from batten.fitting.revise import revised
        from batten.inference.comparing.complete_rows import releasing_rows

        request, data = revised(self, formula, changes)
        if "data" in changes and "subset" not in changes:
            request = releasing_rows(request, data.table.names)
        return self.estimate(request, data, trace)

    def drop1(
        self, scope: str | Iterable[str] | None = None, *, criterion: str | float = "aic"
    ) -> pd.DataFrame:
        """The model without each term that no other term needs, on the same rows.

        Args:
            scope: The terms to try, as a formula or a list, if not all.
            criterion: What the `aic` column holds: `"aic"`, `"bic"`, or a charge for each degree of freedom.
        """
        from batten.inference.comparing.single_terms import drop1

        return drop1(self, scope, criterion)

    def add1(self, scope: str | Iterable[str], *, criterion: str | float = "aic") -> pd.DataFrame:
        """The model with each term of `scope`, such as `"~ .^2"`, whose margins it already has."""
        from batten.inference.comparing.single_terms import add1

        return add1(self, scope, criterion)
