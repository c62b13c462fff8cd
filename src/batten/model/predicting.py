"""A model's methods for predictions and residuals."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data import ROW, Columns
from batten.data.source import not_in_memory
from batten.data.table import MemoryTable, RowFunction
from batten.errors import BattenError
from batten.families import Link
from batten.fitting import residuals
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay, as_own, map_new, open_new, span_labels
from batten.fitting.request import Data
from batten.formula import column_names
from batten.inference import intervals
from batten.inference.arguments import check_scale, require_choice
from batten.inference.coefficients import scale_df
from batten.inference.groups import NewGroups
from batten.inference.uncertainty import covariance

MOST_CELLS = 2_000_000_000
"""A model matrix of this many takes 16 GB."""


class Predicting(Fit):
    @property
    def fitted(self) -> Array:
        """The fitted mean of each row of the data, with NaN for rows that were left out."""
        return residuals.fitted_means(self)

    def residuals(self, type: str = "deviance", *, seed: int | None = 0) -> Array:
        """One for each row of the data: `deviance`, `pearson`, `working`, `response` or `quantile`."""
        return residuals.residuals(self, type, seed)

    def predict(
        self,
        new: Any = None,
        type: str = "response",
        *,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        to: Any = None,
        keep: str | Iterable[str] | None = None,
    ) -> Any:
        """A prediction for each row of `new`, or of the model's data; NaN if a value is missing.

        Args:
            type: `"response"` for the mean, or `"link"` for the linear predictor.
            exclude: Terms to set to zero. Their columns need not be in `new`.
            offset: The new rows' offset, if the model's was given as an array.
            to: A Parquet, CSV, TSV or Excel file to write, as data from Parquet or a LazyFrame needs. A Dask
                frame gives a lazy Dask Series.
            keep: Columns of `new` to write beside the predictions, such as an identifier.
        """
        check_scale(type)
        replay = Replay(self.design, self.frame.offsets, span_labels(self.design, exclude))
        names = replay.names
        compute = partial(
            _predict, replay, self.solution.coef, self.family.link if type == "response" else None
        )
        result = map_new(self, open_new(self, new, names, offset), names, compute, ["fit"], to, keep)
        return result["fit"] if to is None else result

    def predict_interval(
        self,
        new: Any = None,
        type: str = "response",
        kind: str = "confidence",
        level: float = 0.95,
        unconditional: bool = False,
        *,
        weights: Any = None,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        to: Any = None,
        keep: str | Iterable[str] | None = None,
    ) -> Any:
        """A frame of `fit se lower upper`, with the index of `new`. Other arguments are those of `predict`.

        Args:
            kind: `"confidence"` for the mean, or `"prediction"` for a new response. `se` is that of `fit`.
                A new response varies between groups too, if its group is unseen or its term is excluded.
            unconditional: Allow for the uncertainty in the smoothing parameters.
            weights: For a prediction interval, the new rows' weights or binomial trials: a number, an
                array, a column's name or an expression. By default, the model's own are read from `new`.
        """
        check_scale(type)
        require_choice("kind of interval", kind, ("confidence", "prediction"))
        replay = Replay(self.design, self.frame.offsets, span_labels(self.design, exclude))
        names, family = replay.names, self.family
        band = partial(intervals.Confidence, replay, self.solution.coef, covariance(self, unconditional))
        data = open_new(self, new, names, offset)
        compute: Callable[[Columns], dict[str, Array]]
        if kind == "confidence":
            if weights is not None:
                raise BattenError(
                    '`weights=` does not change an interval for the mean. Use kind="prediction".'
                )
            compute = band(intervals.critical_value(self, level), family if type == "response" else None)
        else:
            if type == "link" and family.link.name != "identity":
                raise BattenError('A new response has no interval on the link scale. Use type="response".')
            # A family without a distribution says so here, and not later in a worker.
            family.cdf(np.zeros(0), np.zeros(0), np.zeros(0), 1.0)
            expr, data = intervals.new_weights(self, data, weights)
            groups = NewGroups.of(self, replay.without)
            further = [() if expr is None else column_names(expr), *(each.names for each in groups)]
            names = list(dict.fromkeys(chain(names, *further)))
            link_scale = band(intervals.quantile(level, scale_df(self)), None)
            compute = intervals.Prediction(
                link_scale, family, self.noise_scale, expr, groups, level, scale_df(self)
            )
        return _frame(self, data, names, compute, intervals.OUTPUTS, to, keep)

    def predict_terms(
        self, new: Any = None, *, to: Any = None, keep: str | Iterable[str] | None = None
    ) -> Any:
        """A frame with each term's part of the linear predictor: centred as in R, but for a GAM.

        Its rows, `attrs["constant"]` and any offset add up to the linear predictor.
        """
        from batten.inference.term_values import TermValues

        terms = TermValues.of(self)
        names = terms.replay.names
        result = _frame(self, open_new(self, new, names), names, terms, list(terms.centres), to, keep)
        if isinstance(result, pd.DataFrame):
            result.attrs["constant"] = terms.constant
        return result

    def model_matrix(self, new: Any = None) -> pd.DataFrame:
        """The matrix whose product with `coef` is the linear predictor, less any offset."""
        replay = Replay(self.design, whitened=False)
        data = open_new(self, new, replay.names)
        if data.table.rows is None:
            raise not_in_memory("A model matrix")
        if data.table.rows * self.design.size > MOST_CELLS:
            raise BattenError(
                f"A model matrix of {data.table.rows:,} rows and {self.design.size:,} columns is too large: "
                f"it may have {MOST_CELLS:,} cells. Pass fewer rows as `new`, or use `predict_terms`."
            )
        matrix = np.empty((data.table.rows, self.design.size))

        def fill(columns: Columns) -> None:
            rows = as_own(replay, columns) if data.own else replay(columns)
            matrix[np.asarray(columns[ROW])] = rows.blanked(rows.matrix.dense().take(self.design.order, 1))

        data.table.source(replay.names).collect(fill)
        return pd.DataFrame(matrix, columns=self.design.names, copy=False)


@np.errstate(all="ignore")
def _predict(replay: Replay, coef: Array, link: Link | None, columns: Columns) -> dict[str, Array]:
    eta = replay(columns).eta(coef)
    return {"fit": eta if link is None else link.inverse(eta)}


def _frame(
    fit: Fit, data: Data, names: list[str], fn: RowFunction, outputs: Sequence[str], to: Any, keep: Any
) -> Any:
    """What `map_new` gives, but for data in memory a frame that lines up with it."""
    result = map_new(fit, data, names, fn, outputs, to, keep)
    if not isinstance(result, dict):
        return result
    assert isinstance(data.table, MemoryTable)
    return pd.DataFrame(result, data.table.row_labels, copy=False)
