"""The formulas of a call, with `s(.)` written out for its table."""

from functools import partial

import numpy as np

from batten.data import TIMES, Table
from batten.formula import column_names
from batten.formula.dots import with_smooths_written_out
from batten.formula.lists import Formulas, formula_texts
from batten.formula.parser import formula_trees

SAMPLE = 40_000
"""A column's distinct values are counted in this many rows."""


def written_out(formulas: Formulas, table: Table, response: tuple[str, ...] = ()) -> list[str]:
    """Each formula's text. `response` has the columns of a response that they do not name themselves."""
    texts = formula_texts(formulas)
    return [with_smooths_written_out(each, partial(_distinct, table, texts[0], response)) for each in texts]


def _distinct(table: Table, first: str, response: tuple[str, ...]) -> dict[str, int]:
    left = formula_trees(first)[0]
    used = {*response, *(() if left is None else column_names(left))}
    names = [name for name in table.names if name not in used and table.kind(name) in ("number", *TIMES)]
    columns = table.sample(names, SAMPLE)[0] if names else {}
    return {name: int(np.isfinite(np.unique(np.asarray(columns[name]))).sum()) for name in names}
