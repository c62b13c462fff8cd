"""Writing results to a file that is either whole or not there."""

import os
import pathlib
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from batten.arrays import Array
from batten.errors import BattenError, import_extra

_MARK = {b"written_by": b"batten"}


def replacing_path(path: str | os.PathLike[str]) -> pathlib.Path:
    """`path`, if a file can be put there."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise BattenError(f"{path!r:.60} is not a path. Give the name of a file.")
    target = pathlib.Path(os.path.expanduser(path))
    if os.path.isdir(target):
        raise BattenError(f"`{path}` is a folder. Give the name of a file.")
    if os.path.exists(target) and not os.path.isfile(target):
        raise BattenError(f"`{path}` is a device or a pipe. Give the name of a file.")
    if not os.path.isdir(target.parent):
        raise BattenError(f"`{path}` cannot be written: there is no such folder. Check its folder.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[pathlib.Path]:
    """A temporary path to write to, which becomes `path` if all goes well."""
    target = replacing_path(path)
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.touch()
    except OSError as error:
        raise BattenError(f"`{path}` cannot be written: {error.strerror}. Check its folder.") from error
    try:
        yield temporary
        if target.is_file():
            # Or a power cut could leave neither the old file nor the new.
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def parquet_writer(
    path: str | os.PathLike[str], names: Sequence[str]
) -> Iterator[Callable[[Mapping[str, Array]], None]]:
    """A function that appends rows to a Parquet file of numbers. NaN is written as null."""
    pa, parquet = import_extra("pyarrow", "files"), import_extra("pyarrow.parquet", "files")
    schema = pa.schema([(name, pa.float64()) for name in names], metadata=_MARK)
    with (
        replacing(path) as temporary,
        parquet.ParquetWriter(temporary, schema, use_dictionary=False, compression="none") as writer,
    ):
        yield lambda rows: writer.write(
            pa.table([pa.array(rows[name], from_pandas=True) for name in names], schema=schema)
        )


def is_result(path: pathlib.Path) -> bool:
    """Whether `parquet_writer` wrote this file."""
    try:
        return import_extra("pyarrow.parquet", "files").read_schema(path).metadata == _MARK
    except (OSError, ValueError):
        return False
