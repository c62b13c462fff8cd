"""Arrays of numbers in NumPy's file format.

A model has dozens of small arrays, on whose headers NumPy's own reader and writer spend most of their
time. Here each distinct header is handled once, and the numbers are copied as little as they can be.
"""

import io
import math
from functools import lru_cache
from typing import IO

import numpy as np
from numpy.lib import format as npy

NUMBER_KINDS = "biuf"
_PREFIX = 10
"""The bytes of the magic string, the version and, last, two for the length of the rest of the header."""


def write_array(file: IO[bytes], array: np.ndarray) -> None:
    # A product's last bit depends on its factors' order in memory, which this keeps.
    array = array if array.flags.forc else array.copy(order="K")
    by_column = array.flags.fnc
    file.write(_header(array.dtype.str, by_column, array.shape))
    file.write(array.ravel("F" if by_column else "C").view(np.uint8).data)


def read_array(content: bytes) -> np.ndarray:
    """Bytes that are not an array of numbers raise `ValueError`."""
    start = _PREFIX + int.from_bytes(content[_PREFIX - 2 : _PREFIX], "little")
    shape, by_column, dtype = _parsed(content[:start])
    if dtype.kind not in NUMBER_KINDS:
        raise ValueError("it has an array that is not of numbers")
    if len(content) - start != math.prod(shape) * dtype.itemsize:
        raise ValueError("it has an array of the wrong length")
    stored = np.frombuffer(content, dtype, offset=start).reshape(shape, order="F" if by_column else "C")
    return stored.astype(dtype.newbyteorder("="))


@lru_cache(maxsize=256)
def _header(dtype: str, by_column: bool, shape: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": by_column, "shape": shape})
    return file.getvalue()


@lru_cache(maxsize=256)
def _parsed(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    file = io.BytesIO(header)
    if npy.read_magic(file) != (1, 0):
        raise ValueError("it has an array of an unknown version")
    return npy.read_array_header_1_0(file)
