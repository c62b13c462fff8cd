"""An Arrow table as CSV that is safe to open in a spreadsheet, or as Parquet."""

import pathlib
from typing import IO, Any

from batten.data.arrow import is_text, pa
from batten.data.files.cells import pc, without_missing
from batten.data.output import replacing
from batten.data.table import PARQUET_SUFFIXES
from batten.data.threads import parallel_map
from batten.errors import BattenError, import_extra

_FORMULA = r"^([\t\r\n]|[\s\p{Z}]*[-+=@＝＋－＠])"
_SIGNED_NUMBER = r"^ *[-+][.,]?\d[\d.,]*([eE][-+]?\d+)? *$"
# A spreadsheet that splits at another separator than the file's starts a cell inside the text.
_INNER_FORMULA = r'([;,\t\r\n]["\s]*)([=@]|[-+][^\d\s.,]|[-+][^;,\t\r\n]*[(|!])'


def check_suffix(path: pathlib.Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", "", *PARQUET_SUFFIXES):
        raise BattenError(
            f"A {path.suffix} file cannot be written. End the name with .csv, .tsv or .parquet."
        )


def write_table(table: Any, path: pathlib.Path) -> None:
    """In the format that the suffix names, and whole or not at all."""
    suffix = path.suffix.lower()
    with replacing(path) as temporary, temporary.open("wb") as file:
        if suffix in PARQUET_SUFFIXES:
            import_extra("pyarrow.parquet", "files").write_table(table, file)
        else:
            write_csv(table, file, "\t" if suffix == ".tsv" else ",")


def write_csv(table: Any, file: IO[bytes], separator: str = ",") -> None:
    """NaN is written as an empty cell, or as NA where that would leave an empty line."""
    names = _inert(pa.array(table.column_names, pa.string())).to_pylist()
    columns = parallel_map(lambda pair: _cells(*pair), zip(table.columns, table.column_names, strict=True))
    csv = import_extra("pyarrow.csv", "files")
    quoting = "needed"
    if len(columns) == 1 and pa.types.is_floating(columns[0].type):
        columns, quoting = [columns[0].cast(pa.string()).fill_null("NA")], "none"
    csv.write_csv(
        pa.table(columns, names=names), file, csv.WriteOptions(delimiter=separator, quoting_style=quoting)
    )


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
            f"The column `{name}` holds {dtype}, which CSV cannot. Write Parquet, or use --no-keep."
        ) from error
    if _are_numbers(text):
        return text
    coded = text.combine_chunks().dictionary_encode()
    return _inert(coded.dictionary).take(coded.indices)


def _are_numbers(text: Any) -> bool:
    """Most columns are, and a cast tells many times faster than the patterns."""
    try:
        return pc.all(pc.is_finite(without_missing(text).cast(pa.float64())), min_count=0).as_py()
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
