"""The table of a CSV file or a workbook, as cells of text."""

import pathlib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from batten.data.convert import Converted
from batten.data.files.cells import Decimals, as_labels, interpret, pc
from batten.data.files.layout import HEAD_ROWS, refuse_other_rows
from batten.data.frames import Header
from batten.errors import BattenError


class Sheet:
    """A frame whose columns are interpreted when they are used, so that no other can be at fault."""

    labels: Collection[str] = ()
    """The columns that are text even if they look like numbers, so that `007` stays apart from `7`."""

    def __init__(self, names: Sequence[str], cells: Any, decimals: Decimals) -> None:
        cells = _without_empty_rows(cells)
        if (last := cells.num_rows - 1) > 0:
            refuse_other_rows([*_text_rows(cells[: min(HEAD_ROWS, last)]), *_text_rows(cells[last:])])
        self.header, self.rows, self._decimals = Header(filter(None, names)), cells.num_rows, decimals
        self.cells = [column for name, column in zip(names, cells.columns, strict=True) if name]

    def read(self, name: str) -> Converted:
        cells = self.cells[self.header.position(name)]
        return as_labels(cells) if name in self.labels else interpret(cells, name, self._decimals)


def empty_file(path: pathlib.Path) -> BattenError:
    return BattenError(f"`{path}` is empty. It needs a row of column names, and rows of data below.")


def _text_rows(cells: Any) -> list[tuple[str, ...]]:
    return list(zip(*(column.to_pylist() for column in cells.columns), strict=True))


def _without_empty_rows(cells: Any) -> Any:
    empty = np.ones(cells.num_rows, dtype=bool)
    for column in cells.columns:
        empty &= np.asarray(pc.binary_length(pc.ascii_trim_whitespace(column))) == 0
        if not empty.any():
            return cells
    return cells.filter(~empty)
