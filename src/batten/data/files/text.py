"""Questions about an Arrow array of text. A null cell is passed over."""

from typing import Any

from batten.data.arrow import pa
from batten.errors import import_extra

pc: Any = import_extra("pyarrow.compute", "files")

MISSING = ("", "NA", "#N/A")

NO_VALUE = r"(?i)^(#?n/?a|nan|nat|null|none|\.|-|#[a-z/0]+[!?])$"
"""These may be labels in a column of text, but not in any other."""


def matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, pattern)


def all_match(cells: Any, pattern: str) -> bool:
    return pc.all(matches(cells, pattern), min_count=0).as_py()


def example(cells: Any, pattern: str, matching: bool = True) -> str | None:
    """The first cell that matches, or the first that does not."""
    position = pc.index(matches(cells, pattern), matching).as_py()
    return None if position < 0 else cells[position].as_py()


def blanked(cells: Any, mask: Any) -> Any:
    return pc.if_else(mask, None, cells) if pc.any(mask).as_py() else cells


def without_missing(cells: Any) -> Any:
    return blanked(cells, pc.is_in(cells, pa.array(MISSING)))
