"""What a column of text cells means: numbers, logicals, dates or labels.

A spelling that could mean two things, and that the rest of the file does not settle, is an error.
"""

from typing import Any

from batten.data.arrow import dictionary_parts, from_arrow, pa
from batten.data.columns import labelled
from batten.data.convert import Converted
from batten.data.files.dates import dates
from batten.data.files.numerals import Decimals, numbers, plain_numbers
from batten.data.files.text import MISSING, NO_VALUE, all_match, blanked, example, matches, pc
from batten.errors import BattenError

UNCALCULATED = "#UNCALCULATED"
"""Stands for a workbook's formula that has no stored value."""


def interpret(cells: Any, name: str, decimals: Decimals, use: str, keep_na: bool = False) -> Converted:
    """An Arrow array of text, read for a `use` as in `Table.expecting`. With `keep_na`, NA may be a label."""
    if "text" not in use and (plain := plain_numbers(cells)) is not None:
        return from_arrow(plain, name)
    # The slower rules see each distinct cell once.
    codes, labels = dictionary_parts(cells.dictionary_encode())
    labels = _normalised(pc.utf8_trim_whitespace(pc.replace_substring(labels, "\xa0", " ")), "NFC")
    if UNCALCULATED in (listed := labels.to_pylist()):
        raise BattenError(
            f"The column `{name}` has formulas with no stored value. Open the workbook in a spreadsheet "
            "program, and save it again."
        )
    values = _normalised(blanked(labels, matches(labels, f"^$|{NO_VALUE}")), "NFKC")
    listed = [None if each in MISSING and not (keep_na and each == "NA") else each for each in listed]
    padded = use != "number" and all_match(values, r"^\d+$") and example(values, r"^0\d")
    if "text" not in use and not padded and (values.null_count < len(values) or not any(listed)):
        found = numbers(values, name, decimals, units=use != "category")
        found = _logicals(values) if found is None else found
        found = dates(values, name) if found is None else found
        if found is not None:
            stored, kind = from_arrow(found, name)
            return stored[codes], kind
    return labelled(codes, values.to_pylist() if padded else listed, sort=True), "text"


def _normalised(cells: Any, form: str) -> Any:
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    return pa.array(cells.to_pandas().str.normalize(form), pa.string(), from_pandas=True)


def _logicals(cells: Any) -> Any:
    # A lone F is more often a sex than a falsehood.
    letters = len(cells) < 9 and set(cells.drop_null().to_pylist()) == {"T", "F"}
    return matches(cells, "^[Tt]") if letters or all_match(cells, "(?i)^(true|false)$") else None
