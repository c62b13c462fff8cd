"""A model's methods for diagnostics and resampling."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from batten.arrays import Array
from batten.fitting.fit import Fit

if TYPE_CHECKING:
    from batten.inference.checking.validation import Validation
    from batten.model.diagnostics import Bootstrap, Check


class Checking(Fit):
    def check(self, *, seed: int | None = 0) -> "Check":
        """Convergence, rank and basis sizes, with a remedy for each problem. Print it, or `.plot()` it."""
        from batten.model.diagnostics import Check

        return Check.of(self, seed)

    def concurvity(self, full: bool = True) -> pd.DataFrame:
        """`worst observed estimate`: the share of each smooth, from 0 to 1, that other terms could mimic.

        With `full=False`, there is a row for each term against each other term.
        """
        from batten.inference.checking.concurvity import concurvity

        return concurvity(self, full)

    def simulate(
        self, n: int = 1, seed: int | None = 0, *, new: Any = None, weights: Any = None, offset: Any = None
    ) -> pd.DataFrame:
        """`n` columns of new responses, with a row for each row of `new` or of the model's data.

        In each column, a group that the model has not seen gets new random effects, which its rows share.

        Args:
            weights: The precisions or binomial trials: by default the training rows' own, and 1 for `new`.
            offset: The new rows' offset, if the model's was given as an array.
        """
        from batten.inference.checking.simulation import simulate

        return simulate(self, n, new, weights, offset, seed)

    def posterior(
        self,
        new: Any = None,
        n: int = 1000,
        *,
        type: str = "response",
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        unconditional: bool = False,
        seed: int | None = 0,
    ) -> Array:
        """Draws of `predict(new)`: a column for each of `n` draws of the coefficients."""
        from batten.inference.checking.simulation import posterior

        return posterior(self, new, n, type, exclude, offset, unconditional, seed)

    def bootstrap(
        self, n: int = 200, seed: int | None = 0, *, groups: Any = None, smoothness: str = "choose"
    ) -> "Bootstrap":
        """Refit to `n` resamples, for percentile bands: see `confint`, `partial_effect`, `effect`, `plot`.

        Args:
            groups: A column's name, or a label for each row. Whole groups are then resampled.
            smoothness: `"choose"` it again in each refit, or `"hold"` it at this fit's.
        """
        from batten.model.diagnostics import Bootstrap

        return Bootstrap.of(self, n, groups, smoothness, seed)

    def cross_validate(
        self, k: int = 10, seed: int | None = 0, *, groups: Any = None, smoothness: str = "choose"
    ) -> "Validation":
        """The error in each of `k` folds of a refit to the others. The options are those of `bootstrap`."""
        from batten.inference.checking.validation import cross_validate

        return cross_validate(self, k, groups, smoothness, seed)

    def holdout_error(self, new: Any, *, weights: Any = None, offset: Any = None) -> pd.Series:
        """`rows deviance rmse mae` for new rows. Pass `weights` or `offset` if the model's were arrays."""
        from batten.inference.checking.validation import holdout_error

        return holdout_error(self, new, weights, offset)
