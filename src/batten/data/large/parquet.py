"""A Parquet file, folder or glob, streamed."""

import copy
import glob
import os
import pathlib
import re
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from batten.data.arrow import from_field, is_text, pa
from batten.data.columns import Kind
from batten.data.convert import Converted, Stored, from_categories
from batten.data.files.cells import interpret
from batten.data.files.numerals import Decimals
from batten.data.frames import Header
from batten.data.large.batches import conform
from batten.data.large.stream import BATCH_ROWS, Names, Read, StreamedTable
from batten.data.table import Path, Table, is_parquet
from batten.errors import BattenError, import_extra, listing
from batten.threads import parallel_map, thread_count

pq: Any = import_extra("pyarrow.parquet", "files")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any error from reading it."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise BattenError(f"`{path}` cannot be read as Parquet. Replace or remove it. ({error})") from error


@dataclass(frozen=True)
class _File:
    path: pathlib.Path
    rows: int
    schema: Any
    stamp: tuple[int, int]
    partition: dict[str, str | None]

    @property
    def names(self) -> tuple[str, ...]:
        # pandas adds its index as a column to some files of a set and not to others.
        stored = [
            name for name in self.schema.names if not name.startswith(("__index_level_", "__null_dask"))
        ]
        return (*stored, *(key for key in self.partition if key not in stored))


def _stamp(path: pathlib.Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _describe(root: pathlib.Path, path: pathlib.Path) -> _File:
    folders = (part.partition("=") for part in path.relative_to(root).parts[:-1] if "=" in part)
    partition = {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, _, value in folders
    }
    with reading(path), pq.ParquetFile(path) as file:
        return _File(path, file.metadata.num_rows, file.schema_arrow, _stamp(path), partition)


def _null_count(path: pathlib.Path, name: str) -> int:
    """The missing values of a column, as far as the file's statistics tell."""
    with reading(path):
        metadata = pq.read_metadata(path)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(position) for group in groups for position in range(group.num_columns))
    return sum(
        each.statistics.null_count or 0 for each in chunks if each.path_in_schema == name and each.statistics
    )


def _is_data(path: pathlib.Path, root: pathlib.Path) -> bool:
    """Writers leave markers and checksums beside the data, and people leave backups."""
    parts = path.relative_to(root).parts
    hidden = any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in parts)
    if hidden or re.search(r"(?i)(~|\.(bak|old|orig|tmp|crc))$", path.name):
        return False
    return re.search(
        r"(?i)^[^.]*$|\.(parquet|parq|pq)\.(gz|gzip|snappy|zstd?|lz4|br)$", path.name
    ) is not None or is_parquet(path)


def _natural_order(path: pathlib.Path) -> list[Any]:
    """Puts part-2 before part-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def _locate(given: pathlib.Path) -> tuple[pathlib.Path, list[pathlib.Path]]:
    """The folder from which partitions are named, and the files in order."""
    if given.is_file():
        return given.parent, [given]
    root = next(folder for folder in (given, *given.parents) if folder.is_dir())
    found: set[pathlib.Path] = set()
    pattern = os.path.join(glob.escape(str(root)), given.relative_to(root))
    for match in map(pathlib.Path, glob.glob(pattern, recursive=True)):
        found.update(match.rglob("*") if match.is_dir() else [match])
    paths = [path for path in found if path.is_file() and _is_data(path, root)]
    if not paths:
        raise BattenError(f"There are no Parquet files at `{given}`. Check the path.")
    return root, sorted(paths, key=_natural_order)


def _common_names(files: list[_File]) -> tuple[str, ...]:
    """The columns that all the files must have, in any order."""
    usual = Counter(frozenset(file.names) for file in files).most_common(1)[0][0]
    model = next(file for file in files if set(file.names) == usual)
    for file in files:
        lacking, surplus = sorted(usual - set(file.names)), sorted(set(file.names) - usual)
        if lacking or surplus:
            faults = [
                f"{verb} the columns {listing(names)}"
                for verb, names in [("lacks", lacking), ("adds", surplus)]
                if names
            ]
            raise BattenError(
                f"Compared with `{model.path}`, the file `{file.path}` {' and '.join(faults)}. "
                "Give every file the same columns, or leave it out with a glob."
            )
    return model.names


class ParquetTable(StreamedTable):
    """The files that are there when it is opened. Folders named `key=value` add a column."""

    def __init__(self, path: Path) -> None:
        self._given = pathlib.Path(os.path.abspath(os.path.expanduser(path)))
        root, paths = _locate(self._given)
        files = parallel_map(partial(_describe, root), paths)
        self._files = [file for file in files if file.rows] or files[:1]
        self._kinds: dict[str, Kind] = {}
        super().__init__(Header(_common_names(self._files)), sum(file.rows for file in files))
        self._partitions = self._partition_values({})
        self.reads_text = bool(self._partitions)
        # Parquet keeps categories of text, but of numbers only pandas' note that they were categories.
        noted = (self._files[0].schema.pandas_metadata or {}).get("columns", ())
        self._ordered = {
            each["field_name"]: bool((each["metadata"] or {}).get("ordered"))
            for each in noted
            if each["pandas_type"] == "categorical"
        }

    def _partition_values(self, uses: Mapping[str, str]) -> dict[str, Converted]:
        """The value of each partition column in each file. A program wrote them, so `NA` may be a label."""
        values = {}
        for key in {key for file in self._files for key in file.partition}:
            cells = pa.array([file.partition.get(key) or "" for file in self._files])
            values[key] = interpret(cells, key, Decimals("."), uses.get(key) or "category", keep_na=True)
        return values

    def expecting(self, uses: Mapping[str, str]) -> Table:
        table = copy.copy(self)
        table._partitions, table._kinds, table._checksums = self._partition_values(uses), {}, {}
        table._reserve = None
        return table

    def _restored(self, converted: Converted, name: str) -> Converted:
        if name not in self._ordered or converted[1] != "number":
            return converted
        codes, distinct = pd.factorize(np.asarray(converted[0]), sort=True)
        return from_categories(codes, distinct.tolist(), self._ordered[name])

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            self.header.position(name)
            # A file that disagrees with most values is named when it is read, unless it has none.
            kinds = [(file, kind) for file in self._files if (kind := self._kind_in(file, name))]
            agreed = len({kind for _, kind in kinds}) == 1
            rows: Counter[Kind] = Counter()
            for file, kind in kinds:
                rows[kind] += file.rows - (0 if agreed else _null_count(file.path, name))
            self._kinds[name] = rows.most_common(1)[0][0] if rows else "number"
        return self._kinds[name]

    def _kind_in(self, file: _File, name: str) -> Kind | None:
        if name not in file.schema.names:
            return self._restored(self._partitions[name], name)[1]
        field = file.schema.field(name)
        return (
            None
            if pa.types.is_null(field.type)
            else self._restored(from_field(pa.nulls(0, field.type), field), name)[1]
        )

    def _read(self, names: Names, keep: Names) -> Generator[Read, None, None]:
        types = {name: self._common_type(name) for name in keep}
        for position, file in enumerate(self._files):
            inside = [name for name in dict.fromkeys(names + keep) if name in file.schema.names]
            text = [name for name in inside if is_text(file.schema.field(name).type)]
            # With a buffer, a row group is read a page at a time, however large it is.
            options = {"buffer_size": 2**20, "pre_buffer": False, "read_dictionary": text}
            with (
                reading(file.path),
                pq.ParquetFile(file.path, page_checksum_verification=True, **options) as opened,
            ):
                if opened.metadata.num_rows != file.rows or not set(inside) <= set(opened.schema_arrow.names):
                    raise BattenError(f"`{file.path}` changed between passes. Fit again once it is written.")
                for batch in opened.iter_batches(BATCH_ROWS, columns=inside, use_threads=thread_count() > 2):
                    kept = {
                        name: batch.column(name).cast(types[name])
                        if name in inside
                        else pa.repeat(pa.scalar(file.partition[name], pa.string()), batch.num_rows).cast(
                            types[name]
                        )
                        for name in keep
                    }
                    yield Read(batch.num_rows, partial(self._decode, names, position, text, batch), kept)

    def _common_type(self, name: str) -> Any:
        """A type that holds the column's values in every file. A partition's are text, as in its name."""
        fields = [file.schema.field(name).type for file in self._files if name in file.schema.names]
        plain = {each.value_type if pa.types.is_dictionary(each) else each for each in fields} or {
            pa.string()
        }
        with reading(self._given):
            schemas = [pa.schema({name: each}) for each in plain]
            return pa.unify_schemas(schemas, promote_options="permissive").field(name).type

    def _decode(self, names: Names, position: int, text: list[str], batch: Any) -> dict[str, Stored]:
        file, stored = self._files[position], {}
        for name in names:
            if name in batch.schema.names:
                converted = from_field(batch.column(name), file.schema.field(name), text=name in text)
            else:
                values, kind = self._partitions[name]
                converted = values[np.full(batch.num_rows, position)], kind
            stored[name] = conform(self._restored(converted, name), name, self.kind(name), f"`{file.path}`")
        return stored

    def _changed_part(self) -> str:
        changed = [
            file.path for file in self._files if file.path.exists() and _stamp(file.path) != file.stamp
        ]
        return listing(changed, 3) or "The data"

    def only(self, names: Sequence[str]) -> Table:
        return self

    def reads_from(self, target: pathlib.Path) -> bool:
        given = self._given.resolve()
        if any(target == file.path.resolve() for file in self._files):
            return True
        # A new file that the same path would find next time would spoil the data just as well.
        return any(each == given or each.match(str(given)) for each in (target, *target.parents))
