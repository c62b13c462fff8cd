"""The responses of `fit_each`: where they are in the data, and the left side that each gives the formula."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from batten.data import Table, open_table
from batten.data.alignment import aligned
from batten.data.table import MemoryTable
from batten.errors import BattenError, listing
from batten.formula import Name, column_names
from batten.formula.algebra import with_response
from batten.formula.parser import formula_trees
from batten.formula.tokens import tokenize


def open_responses(responses: Any, table: Table) -> tuple[dict[Hashable, str], Table]:
    """The name of each response's column by its key, and the table with those columns in it."""
    if isinstance(responses, np.ndarray) and responses.ndim == 2:
        names: dict[Hashable, str] = {j: f"response_{j}" for j in range(responses.shape[1])}
        given = open_table(dict(zip(names.values(), responses.T, strict=True)))
    elif isinstance(responses, Mapping) or hasattr(responses, "columns"):
        given = open_table(aligned("responses", responses, table.index))
        keys = list(responses) if isinstance(responses, Mapping | pd.DataFrame) else given.names
        names = _by_key(keys)
    elif isinstance(responses, Iterable):
        names, given = _by_key([responses] if isinstance(responses, str) else list(responses)), table
    else:
        raise BattenError("`responses=` is a list of the data's columns, or a matrix with a column for each.")
    if not names:
        raise BattenError("`responses=` is empty. Give one response or more.")
    for name in names.values():
        given.header.position(name)
    if given is table:
        return names, table
    if not (isinstance(table, MemoryTable) and isinstance(given, MemoryTable)):
        raise BattenError("For data that is read in pieces, give `responses=` as a list of its columns.")
    if given.rows != table.rows:
        raise BattenError(
            f"`responses=` has {given.rows:,} rows, and the data has {table.rows:,}. "
            "Give it a row for each of the data's, and a column for each response."
        )
    return names, table.joined(given)


def _by_key(keys: Any) -> dict[Hashable, str]:
    if not all(isinstance(key, Hashable) for key in keys):
        raise BattenError("`responses=` is a list of the data's columns. Give numbers as a NumPy matrix.")
    if repeated := [name for name, count in Counter(map(str, keys)).items() if count > 1]:
        raise BattenError(f"`responses=` has {listing(repeated, 3)} more than once. Keep one of each.")
    return {key: str(key) for key in keys}


def left_side(text: str, name: str) -> str:
    """The left of the formula for this response, which takes the place of a `.`, a bare name or nothing."""
    left = formula_trees(text)[0]
    if left is None or isinstance(left, Name):
        return Name(name).label
    if "." not in column_names(left):
        raise BattenError(
            f"With `responses=`, a `.` must show where each one goes in `{left.label}`, as in `log(.) ~ x`."
        )
    return with_response(f"{left.label} ~ 1", Name(name)).rpartition(" ~")[0]


def right_side(text: str) -> str:
    """The formula from its `~` on."""
    return text[next(token.position for token in tokenize(text) if token.text == "~") :]
