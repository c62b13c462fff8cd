"""Write and read the zip."""

import json
import os
import pathlib
import zipfile
from functools import cache, partial
from typing import IO, Any

import numpy as np

from batten.data.output import replacing
from batten.data.table import Path
from batten.errors import BattenError
from batten.storage import versions
from batten.storage.npy import read_array, write_array
from batten.storage.records import MODELS
from batten.storage.tree import Encoder, decode

FORMAT = "batten-model"
INDEX = "model.json"

# What zipfile, json, NumPy and the records' constructors raise for bytes that are not what they expect.
_DAMAGE = (
    zipfile.BadZipFile, ArithmeticError, AttributeError, EOFError, LookupError, MemoryError, OSError,
    RuntimeError, TypeError, ValueError,
)  # fmt: skip


def save(model: object, path: Path) -> None:
    """Write a model file. An existing file is replaced whole, or not at all."""
    encode = Encoder()
    index = {"format": FORMAT, "version": versions.VERSION, "model": encode(model)}
    # A bare ZipInfo has a fixed date, so that the same model always gives the same bytes.
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo(INDEX), json.dumps(index, allow_nan=False))
        for number, array in enumerate(encode.arrays):
            with archive.open(zipfile.ZipInfo(_member(number)), "w", force_zip64=True) as file:
                write_array(file, array)


def load(path: Path) -> Any:
    """The model or smoother that `save` wrote to `path`. Nothing in the file is run."""
    try:
        file = pathlib.Path(path).expanduser().open("rb")
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not a path"
        raise BattenError(
            f"`{path!s:.200}` cannot be read: {cause}. Give the path of a model file."
        ) from error
    with file:
        try:
            return _read(file)
        except _Refusal as refusal:
            raise BattenError(f"`{path}` {refusal}") from None
        except _DAMAGE as error:
            raise BattenError(
                f"`{path}` is cut off or damaged ({error!s:.200}). Copy it again, or save the model again."
            ) from error


class _Refusal(Exception):
    """A sound file that is not one to open."""


def _member(number: int) -> str:
    return f"arrays/{number}.npy"


def _read(file: IO[bytes]) -> Any:
    foreign = _Refusal("is not a batten model file. Give a file that a model's `save` wrote.")
    if not b"PK\x03\x04".startswith(file.read(4)):
        raise foreign
    with zipfile.ZipFile(file) as archive:
        if INDEX not in archive.namelist():
            raise foreign
        index = json.loads(_bytes(archive, INDEX))
        if not isinstance(index, dict) or index.get("format") != FORMAT:
            raise foreign
        if index["version"] > versions.VERSION:
            raise _Refusal(
                f"is a model file of format {index['version']}, and this batten reads up to format "
                f"{versions.VERSION}. Upgrade batten to open it."
            )
        if sum(each.file_size for each in archive.infolist()) > os.fstat(file.fileno()).st_size:
            raise ValueError("its members are larger than the file")
        tree = versions.migrated(index["model"], index["version"])
        if tree["record"] not in MODELS:
            raise ValueError("it holds no model")
        return decode(tree, cache(partial(_array, archive)))


def _bytes(archive: zipfile.ZipFile, name: str) -> bytes:
    """A member, checked against its CRC. None is compressed, so the file's size bounds the memory used."""
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError("it has been compressed")
    return archive.read(name)


def _array(archive: zipfile.ZipFile, number: int) -> np.ndarray:
    return read_array(_bytes(archive, _member(number)))
