"""The container of a model file: a zip of one JSON document, with its long lists kept apart."""

import io
import json
import math
import os
import zipfile
from functools import cache
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

INDEX = "model.json"
MOST_INLINE = 64
"""Up to this many values stay in the JSON, where they are quicker to read than from a member of their own."""
_NUMBER_KINDS = "biuf"


class ForeignError(Exception):
    """The file is not an archive of this kind."""


def write_archive(file: IO[bytes], document: dict[str, Any]) -> None:
    """Besides JSON's own values, the document may hold arrays, any float, and tuples of numbers or text."""
    # A bare ZipInfo has a fixed date, so that the same model always gives the same bytes.
    with zipfile.ZipFile(file, "w") as archive:
        index = _Packer(archive).packed(document)
        archive.writestr(zipfile.ZipInfo(INDEX), json.dumps(index, allow_nan=False))


class _Packer:
    """Writes each long list once, however often the document has it."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.written: dict[object, dict[str, int]] = {}

    def packed(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, dict):
            return {key: self.packed(each) for key, each in value.items()}
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(float(value))}
        if isinstance(value, np.generic):
            return self.packed(value.item())
        if isinstance(value, np.ndarray):
            # A product's last bit depends on its factors' order in memory, which this keeps.
            key, value = id(value), value if value.flags.forc else value.copy(order="K")
            plain = value.ndim == 1 or (value.ndim == 2 and value.size and value.flags.c_contiguous)
            if value.size > MOST_INLINE or not plain:
                return self._apart(key, value)
            if np.isfinite(value).all():
                return value.tolist()
            value = value.tolist()
        if isinstance(value, tuple) and len(value) > MOST_INLINE:
            return self._apart(value, value)
        return [self.packed(each) for each in value]

    def _apart(self, key: object, values: Any) -> dict[str, int]:
        if (reference := self.written.get(key)) is not None:
            return reference
        number = len(self.written)
        if isinstance(values, tuple) and isinstance(values[0], str):
            self.archive.writestr(zipfile.ZipInfo(f"labels/{number}.json"), json.dumps(values))
            return self.written.setdefault(key, {"labels": number})
        with self.archive.open(zipfile.ZipInfo(f"arrays/{number}.npy"), "w", force_zip64=True) as member:
            np.save(member, values, allow_pickle=False)
        return self.written.setdefault(key, {"array": number})


def read_archive(file: IO[bytes]) -> Any:
    """The document, with its lists put back. No member is compressed, so the file's size bounds memory."""
    if not b"PK\x03\x04".startswith(file.read(4)):
        raise ForeignError
    with zipfile.ZipFile(file) as archive:
        if INDEX not in archive.namelist():
            raise ForeignError
        if any(each.compress_type != zipfile.ZIP_STORED for each in archive.infolist()):
            raise ValueError("it has been compressed")
        if sum(each.file_size for each in archive.infolist()) > os.fstat(file.fileno()).st_size:
            raise ValueError("its members are larger than the file")

        @cache
        def member(name: str) -> Any:
            return (_read_array if name.endswith(".npy") else json.loads)(archive.read(name))

        def resolved(entries: dict[str, Any]) -> Any:
            if len(entries) == 1:
                match entries:
                    case {"array": int(number)}:
                        return member(f"arrays/{number}.npy")
                    case {"labels": int(number)}:
                        return member(f"labels/{number}.json")
                    case {"float": "nan" | "inf" | "-inf" as text}:
                        return float(text)
            return entries

        return json.loads(archive.read(INDEX), object_hook=resolved)


def _read_array(content: bytes) -> np.ndarray:
    """NumPy allocates whatever the header says, so the header is first held against the content's length."""
    file = io.BytesIO(content)
    if npy.read_magic(file) != (1, 0):
        raise ValueError("it has an array of an unknown version")
    try:
        shape, _, dtype = npy.read_array_header_1_0(file)
    except (SyntaxError, TokenError) as error:
        raise ValueError("it has an array with a broken header") from error
    if dtype.kind not in _NUMBER_KINDS:
        raise ValueError("it has an array that is not of numbers")
    if len(content) - file.tell() != math.prod(shape) * dtype.itemsize:
        raise ValueError("it has an array of the wrong length")
    return npy.read_array(io.BytesIO(content), allow_pickle=False)
