"""A model's methods for predictions and residuals."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data import Columns
from batten.errors import unknown
from batten.families import Link
from batten.fitting import residuals
from batten.fitting.fit import Fit
from batten.fitting.predict import Replay, map_new, open_new, span_labels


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
    ) -> Any:
        """An array with a prediction for each row of `new`, or of the model's data; NaN if a value is missing.

        Args:
            type: `"response"` for the mean, or `"link"` for the linear predictor.
            exclude: Terms to set to zero. Their columns need not be in `new`.
            offset: The new rows' offset, if the model's was given as an array.
            to: A Parquet file to write, as data from a path or a LazyFrame needs. A Dask frame gives a
                lazy Dask Series.
        """
        if type not in ("response", "link"):
            raise unknown("prediction type", type, ("response", "link"))
        replay = Replay(self.design, self.frame.offsets, span_labels(self.design, exclude))
        names = replay.names
        compute = partial(
            _predict, replay, self.solution.coef, self.family.link if type == "response" else None
        )
        result = map_new(open_new(self, new, names, offset), names, compute, ["fit"], to)
        return result["fit"] if to is None else result

    def model_matrix(self, new: Any = None) -> pd.DataFrame:
        """The matrix whose product with `coef` is the linear predictor, less any offset."""
        replay = Replay(self.design, whitened=False)
        data = open_new(self, new, replay.names)
        rows = data.table.source(replay.names).map(replay)
        chunks = rows.collect(lambda each: each.blanked(each.matrix.dense()[:, self.design.order]))
        return pd.DataFrame(np.concatenate(chunks), columns=self.design.names, copy=False)


@np.errstate(all="ignore")
def _predict(replay: Replay, coef: Array, link: Link | None, columns: Columns) -> dict[str, Array]:
    eta = replay(columns).eta(coef)
    return {"fit": eta if link is None else link.inverse(eta)}
