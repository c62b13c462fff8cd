"""Predictions as a file: its format, the columns kept beside them, and what it may replace."""

import pathlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

import numpy as np

from batten.arrays import Array
from batten.data import open_table
from batten.data.arrow import is_text, pa
from batten.data.table import PARQUET_SUFFIXES, Path, RowFunction, Table
from batten.errors import BattenError, import_extra, listing
from batten.output.delimited import csv_writer, pc, without_blanks
from batten.output.replacing import has_content, is_model, replacing, suffix_of, taken, target_of

Append = Callable[[Any], None]

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_MARK = {b"written_by": b"batten"}
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,2})?$"


def write_predictions(
    table: Table,
    names: Sequence[str],
    fn: RowFunction,
    outputs: Sequence[str],
    path: Path,
    keep: Sequence[str],
    model_columns: Collection[str],
    training: Table | None,
) -> None:
    """Write the columns `keep` of the table, and beside them the `outputs` that `fn` makes of its rows."""
    for name in keep:
        table.header.position(name)
    if not keep and not table.ordered:
        raise BattenError(
            "This query joins, groups or removes duplicates, so its rows come in no fixed order and the "
            'predictions would line up with nothing. Name columns to write beside them, as in `keep=["id"]`.'
        )
    check_result_path(path, model_columns, _distinct(keep, outputs), [table, training])
    empty = True
    with result_writer(path, unnamed=".parquet") as append:

        def write(kept: Mapping[str, Any], results: Mapping[str, Array]) -> None:
            nonlocal empty
            empty = False
            columns = {name: _arrow(cells, name) for name, cells in kept.items()}
            append(beside(typed(pa.table(columns)) if table.from_text else pa.table(columns), results))

        table.each_result(names, fn, outputs, keep, write)
        if empty:
            write({name: [] for name in keep}, dict.fromkeys(outputs, np.zeros(0)))


def beside(kept: Any, results: Mapping[str, Array]) -> Any:
    """An Arrow table with the results after its own columns."""
    added = [pa.array(values, pa.float64(), from_pandas=True) for values in results.values()]
    return pa.table([*kept.columns, *added], names=_distinct(kept.column_names, results))


def _distinct(kept: Iterable[str], outputs: Iterable[str]) -> list[str]:
    """The names of both. An output whose name is taken gains a `_`."""
    names = list(kept)
    for name in outputs:
        while name in names:
            name = f"{name}_"
        names.append(name)
    return names


def typed(cells: Any) -> Any:
    """A text file's cells, with numbers for each column that loses nothing by it: `007` stays text."""

    def numbers(text: Any) -> Any:
        values = without_blanks(text)
        if not pc.all(pc.match_substring_regex(values, _PLAIN_NUMBER)).as_py():
            return text
        whole = not pc.any(pc.match_substring_regex(values, "[.eE]")).as_py()
        return values.cast(pa.int64() if whole else pa.float64())

    columns = [numbers(each) if is_text(each.type) else each for each in cells.columns]
    return pa.table(columns, names=cells.column_names)


def _arrow(cells: Any, name: str) -> Any:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    try:
        return cells.to_arrow() if hasattr(cells, "to_arrow") else pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise BattenError(f"The column `{name}` cannot be written ({error}). Convert it to text.") from error


def check_result_path(
    path: Path,
    model_columns: Collection[str],
    written: Sequence[str] = (),
    inputs: Sequence[Table | None] = (),
) -> None:
    """Refuse a format that is not offered, and a name that is taken by data.

    A model that was loaded, or fitted to a frame, does not know its file. So any table that has one of the
    model's columns is taken for data, unless it is an earlier result.
    """
    target = target_of(path)
    if suffix_of(path) not in ("", ".xlsx", *_SEPARATORS, *PARQUET_SUFFIXES):
        raise BattenError(
            f"`{path}` cannot be a {suffix_of(path)} file. End it with .csv, .tsv, .xlsx or .parquet."
        )
    header, marked = _header(target, model_columns) if has_content(target) else ([], True)
    earlier = marked or "fit" in header or (bool(header) and header == list(written))
    if any(
        each.reads_from(target) or not (earlier or each.lists_files) for each in inputs if each is not None
    ):
        raise BattenError(f"`{path}` may be part of the data being read. Write the result somewhere else.")
    if not earlier and (shared := [name for name in header if name in model_columns]):
        raise taken(path, f"holds data ({listing(shared, 3)})")
    if is_model(target):
        raise taken(path, "is a model file")


def _header(target: pathlib.Path, needed: Collection[str]) -> tuple[list[str], bool]:
    """The names of a file's columns, if it is a table, and whether it is marked as a result."""
    with suppress(OSError, ValueError):
        schema = import_extra("pyarrow.parquet", "files").read_schema(target)
        return schema.names, schema.metadata == _MARK
    with suppress(OSError, BattenError):
        with target.open("rb") as file:
            # This spares reading a long earlier result.
            if b'"fit"' in file.readline(2**20).strip().replace(b"\t", b",").split(b","):
                return ["fit"], False
        return list(open_table(target, needed=needed).names), False
    return [], False


@contextmanager
def result_writer(path: Path, unnamed: str) -> Iterator[Append]:
    """A function that appends an Arrow table. A path with no suffix has the format `unnamed`."""
    suffix = suffix_of(path) or unnamed
    with replacing(path) as temporary, temporary.open("wb") as file:
        if suffix in _SEPARATORS:
            yield csv_writer(file, _SEPARATORS[suffix])
        elif suffix == ".xlsx":
            from batten.output.workbook import workbook_writer

            with workbook_writer(file) as append:
                yield append
        else:
            with _parquet_writer(file) as append:
                yield append


@contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[Append]:
    parquet, writer = import_extra("pyarrow.parquet", "files"), None

    def append(table: Any) -> None:
        nonlocal writer
        if writer is None:
            # Floats hardly compress, and trying takes longer than predicting them.
            codecs = {
                each.name: "none" if pa.types.is_floating(each.type) else "snappy" for each in table.schema
            }
            coded = [name for name, codec in codecs.items() if codec != "none"]
            schema = table.schema.with_metadata(_MARK)
            writer = stack.enter_context(
                parquet.ParquetWriter(file, schema, use_dictionary=coded, compression=codecs)
            )
        writer.write(table)

    with ExitStack() as stack:
        yield append
