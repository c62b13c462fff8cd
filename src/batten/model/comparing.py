"""A model's methods for refitting, testing and selecting."""

from typing import Any, Self

from batten.fitting.fit import Fit
from batten.fitting.revise import revised


class Comparing(Fit):
    def update(self, formula: str | None = None, *, trace: bool = False, **changes: Any) -> Self:
        """Refit with another formula, in which `.` is what was there, or with any other argument changed."""
        return self.estimate(*revised(self, formula, changes), trace)
