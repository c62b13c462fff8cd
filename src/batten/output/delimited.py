"""Arrow tables as CSV that is safe to open in a spreadsheet."""

from collections.abc import Callable
from typing import IO, Any

from batten.data.arrow import is_text, pa
from batten.errors import BattenError, import_extra
from batten.threads import parallel_map

pc: Any = import_extra("pyarrow.compute", "files")

_FORMULA = r"^([\t\r\n]|[\s\p{Z}]*[-+=@＝＋－＠])"
_SIGNED_NUMBER = r"^ *[-+][.,]?\d[\d.,]*([eE][-+]?\d+)? *$"
# A spreadsheet that splits at another separator than the file's starts a cell inside the text.
_INNER_FORMULA = r'([;,\t\r\n]["\s]*)([=@]|[-+][^\d\s.,]|[-+][^;,\t\r\n]*[(|!])'


def csv_writer(file: IO[bytes], separator: str = ",") -> Callable[[Any], None]:
    """A function that appends a table, under a header if it is the first."""
    header = True

    def append(table: Any) -> None:
        nonlocal header
        _write(table, file, separator, header)
        header = False

    return append


def without_blanks(text: Any) -> Any:
    """With null for the cells that stand for a missing number."""
    return pc.if_else(pc.is_in(text, pa.array(["", "NA"], text.type)), None, text)


def _write(table: Any, file: IO[bytes], separator: str, header: bool) -> None:
    """NaN is written as an empty cell, or as NA where that would leave an empty line."""
    names = _inert(pa.array(table.column_names, pa.string())).to_pylist()
    columns = parallel_map(lambda pair: _cells(*pair), zip(table.columns, table.column_names, strict=True))
    csv = import_extra("pyarrow.csv", "files")
    quoting = "needed"
    if len(columns) == 1 and pa.types.is_floating(columns[0].type):
        columns, quoting = [columns[0].cast(pa.string()).fill_null("NA")], "none"
    options = csv.WriteOptions(include_header=header, delimiter=separator, quoting_style=quoting)
    csv.write_csv(pa.table(columns, names=names), file, options)


def _cells(column: Any, name: str) -> Any:
    types, dtype = pa.types, column.type
    if types.is_floating(dtype):
        return pc.if_else(pc.is_nan(column), None, column)
    if not is_text(dtype) and types.is_primitive(dtype) and not types.is_interval(dtype):
        return column
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowException as error:
        raise BattenError(
            f"The column `{name}` holds {dtype}, which CSV cannot. Write Parquet, or leave that column out."
        ) from error
    if _are_numbers(text):
        return text
    coded = text.combine_chunks().dictionary_encode()
    return _inert(coded.dictionary).take(coded.indices)


def _are_numbers(text: Any) -> bool:
    """Most columns are, and a cast tells many times faster than the patterns."""
    try:
        return pc.all(pc.is_finite(without_blanks(text).cast(pa.float64())), min_count=0).as_py()
    except pa.ArrowInvalid:
        return False


def _inert(text: Any) -> Any:
    """With an apostrophe before whatever a spreadsheet would take for a formula."""
    risky = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _SIGNED_NUMBER)
    )
    if pc.any(risky).as_py():
        text = pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    return pc.replace_substring_regex(text, _INNER_FORMULA, r"\1'\2")
