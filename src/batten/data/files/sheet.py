"""The table of a CSV file or a workbook, as cells of text."""

import copy
import pathlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from batten.data.columns import missing
from batten.data.convert import Converted
from batten.data.files.cells import interpret
from batten.data.files.layout import refuse_units_row
from batten.data.files.numerals import Decimals
from batten.data.files.text import pc
from batten.data.files.totals import without_totals
from batten.data.frames import ArrowFrame
from batten.data.table import MemoryTable
from batten.errors import warn


class Sheet(MemoryTable):
    """Columns are interpreted when they are used, so that no other can be at fault."""

    from_text = reads_text = True

    def __init__(self, path: pathlib.Path, names: Sequence[str], cells: Any, decimals: Decimals) -> None:
        cells = _without_empty_rows(cells)
        if cells.num_rows > 1:
            refuse_units_row(*zip(*(column[:2].to_pylist() for column in cells.columns), strict=True))
        cells = without_totals(cells, decimals).rename_columns(names)
        self.cells = cells.select([position for position, name in enumerate(names) if name])
        self._path, self._decimals, self._uses = path, decimals, dict[str, str]()
        super().__init__(ArrowFrame(self.cells, snapshot=False))

    def expecting(self, uses: Mapping[str, str]) -> "Sheet":
        sheet = copy.copy(self)
        sheet._uses, sheet._converted = dict(uses), {}
        return sheet if sheet._uses != self._uses else self

    def reads_from(self, target: pathlib.Path) -> bool:
        return self._path.exists() and target.exists() and target.samefile(self._path)

    def read(self, name: str) -> Converted:
        if name not in self._converted:
            use = self._uses.get(name, "")
            stored, kind = interpret(self.original(name), name, self._decimals, use, use.endswith("NA"))
            if kind == "text" and "text" not in use and self._na_may_be_label(name, stored):
                warn(
                    f"`NA` in the column `{name}` is read as missing. If it is a label, rename it, or pass "
                    "a frame from `pd.read_csv(path, keep_default_na=False, na_values='')`."
                )
            self._converted[name] = stored, kind
        return self._converted[name]

    def _na_may_be_label(self, name: str, labels: Any) -> bool:
        """It may among codes like itself, and wherever no other column shows that it marks a gap."""
        if (
            missing(labels) is None
            or not _has_na(self.original(name))
            or all(map(str.isdigit, labels.levels))
        ):
            return False
        codes = any(re.fullmatch("[A-Z]{2,5}", level) for level in labels.levels)
        return codes or sum(map(_has_na, self.cells.columns)) == 1


def _has_na(cells: Any) -> bool:
    return pc.index(cells, "NA").as_py() >= 0


def _without_empty_rows(cells: Any) -> Any:
    # White space sorts before every other character, and to find the least cell is faster than to trim all.
    if (pc.min(cells.column(0)).as_py() or "") >= "!":
        return cells
    empty = np.ones(cells.num_rows, dtype=bool)
    for column in cells.columns:
        empty &= np.asarray(pc.binary_length(pc.ascii_trim_whitespace(column))) == 0
        if not empty.any():
            return cells
    return cells.filter(~empty)
