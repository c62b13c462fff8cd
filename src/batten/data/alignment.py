"""Matching pandas objects to the data's rows by their labels."""

from typing import Any

import numpy as np
import pandas as pd

from batten.arrays import Mask
from batten.errors import BattenError

_BY_POSITION = "or pass `.to_numpy()` to match by position."


def aligned(name: str, values: Any, labels: pd.Index | None) -> Any:
    """A Series in the order of the rows' `labels`. Anything else, or with no labels, goes by position.

    A longer Series serves a frame that has been filtered. But if the frame's labels are 0, 1, 2 and so on,
    they may have been reset, and then they no longer say which rows were kept.
    """
    if labels is None or not isinstance(values, pd.Series | pd.DataFrame) or values.index.equals(labels):
        return values
    index = values.index
    if not index.is_unique:
        raise BattenError(
            f"`{name}` cannot be matched to the rows by its index, which differs from the data's and repeats "
            f"the label {_first(index, index.duplicated())}. Make it a column of the data, {_BY_POSITION}"
        )
    places = index.get_indexer(labels)
    if (places < 0).any():
        raise BattenError(
            f"`{name}` is matched to the rows by its index, which lacks the data's label "
            f"{_first(labels, places < 0)}. Give it the data's index, {_BY_POSITION}"
        )
    spare = np.bincount(places, minlength=len(index)) == 0
    if spare.any() and (len(index) == len(labels) or labels.equals(pd.RangeIndex(len(labels)))):
        raise BattenError(
            f"`{name}` is matched to the rows by its index, which has labels that the data lacks, such as "
            f"{_first(index, spare)}. Choose its rows with `.loc[data.index]`, {_BY_POSITION}"
        )
    return values.take(places)


def labelled_rows(name: str, chosen: pd.Index, labels: pd.Index) -> Mask:
    """Which of the rows' `labels` are among those `chosen`."""
    distinct = labels.unique()
    places, rows = distinct.get_indexer(chosen), distinct.get_indexer(labels)
    if (places < 0).any():
        raise BattenError(
            f"`{name}` is an index, and its label {_first(chosen, places < 0)} is not in the data's. "
            "Give labels of the data's rows, or true or false for each row."
        )
    wanted, present = (np.bincount(each, minlength=len(distinct)) for each in (places, rows))
    if (unclear := (wanted > 0) & (wanted != present)).any():
        raise BattenError(
            f"`{name}` is an index, in which the label {_first(distinct, unclear)} does not occur as often "
            "as in the data's. Give true or false for each row."
        )
    return wanted[rows] > 0


def _first(index: pd.Index, where: Mask) -> str:
    return f"`{index[int(where.argmax())]}`"
