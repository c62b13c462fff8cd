"""Putting a file in place whole or not at all, and which files a model or a report may replace."""

import os
import pathlib
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from batten.data.table import Path
from batten.errors import BattenError

_OTHER_FORMATS = (
    *(".csv", ".tsv", ".txt", ".xls", ".xlsx", ".xlsm", ".ods", ".parquet", ".parq", ".pq", ".feather"),
    *(".htm", ".html", ".md", ".doc", ".docx", ".pdf", ".png", ".jpg", ".svg", ".py", ".r", ".sql", ".gz"),
    *(".json", ".xml", ".yaml", ".pkl", ".pickle", ".joblib", ".rds", ".rda", ".rdata", ".onnx", ".pmml"),
)
"""Endings that promise something other than a model file. Any other will do, as in `model.v2`."""


def target_of(path: Path) -> pathlib.Path:
    """The file that `path` names, through any symbolic link, if it can be written."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise BattenError(f"{path!r:.60} is not a path. Give the name of a file.")
    given = os.path.expanduser(path)
    target = pathlib.Path(os.path.realpath(given))
    if os.path.isdir(target):
        raise BattenError(f"`{path}` is a folder. Give the name of a file.")
    if os.path.exists(given) and not os.path.isfile(given):
        raise BattenError(f"`{path}` is a device or a pipe. Give the name of a file.")
    if not os.path.isdir(target.parent):
        raise BattenError(f"`{path}` cannot be written: there is no such folder. Check its folder.")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise BattenError(f"`{path}` is read-only. Give another name.")
    return target


def has_content(target: pathlib.Path) -> bool:
    return os.path.isfile(target) and os.path.getsize(target) > 0


def suffix_of(path: Path) -> str:
    return pathlib.Path(path).suffix.lower()


@contextmanager
def replacing(path: Path) -> Iterator[pathlib.Path]:
    """A temporary path to write to, which becomes `path` if all goes well."""
    target = target_of(path)
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.touch()
        if replaces := target.is_file():
            shutil.copymode(target, temporary)
        yield temporary
        if replaces:
            # Or a power cut could leave neither the old file nor the new.
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise BattenError(f"`{path}` cannot be written: {cause}. Check its folder and disk.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def check_model_path(path: Path) -> None:
    """Refuse a name that says another format, or that is taken by anything but a model file."""
    target = target_of(path)
    if has_content(target) and not is_model(target):
        raise taken(path, "is not a batten model file")
    if suffix_of(path) in _OTHER_FORMATS:
        raise BattenError(f"`{path}` would not be a {suffix_of(path)} file. End the name with .batten.")


def check_report_path(path: Path) -> None:
    """Refuse a name that says another format, or that is taken by anything but a report."""
    target = target_of(path)
    if has_content(target) and not _is_report(target):
        raise taken(path, "is not a batten report")
    if suffix_of(path) not in (".html", ".htm", ""):
        raise BattenError(f"`{path}` would be a web page, not a {suffix_of(path)} file. End it with .html.")


def taken(path: Path, reason: str) -> BattenError:
    return BattenError(f"`{path}` {reason}, so it is not replaced. Give another name, or delete it first.")


def is_model(target: pathlib.Path) -> bool:
    """By the name with which the index of every format begins."""
    with (
        suppress(OSError, KeyError, RuntimeError, zipfile.BadZipFile),
        zipfile.ZipFile(target) as archive,
        archive.open("model.json") as index,
    ):
        return b'"batten-model"' in index.read(100)
    return False


def _is_report(target: pathlib.Path) -> bool:
    """By its footer."""
    with suppress(OSError), target.open("rb") as file:
        file.seek(max(0, target.stat().st_size - 200))
        return b"<footer>Made by batten " in file.read()
    return False
