"""Frames, files and Dask behind one row source."""

from batten.data.columns import (
    ROW,
    TIMES,
    UNSEEN,
    Column,
    Columns,
    Factor,
    Kind,
    as_factor,
    as_logical,
    missing,
    number_label,
)
from batten.data.levels import Levels
from batten.data.opening import open_table
from batten.data.source import Source, add, in_memory
from batten.data.table import CHUNK_ROWS, Table

__all__ = [
    "CHUNK_ROWS",
    "ROW",
    "TIMES",
    "UNSEEN",
    "Column",
    "Columns",
    "Factor",
    "Kind",
    "Levels",
    "Source",
    "Table",
    "add",
    "as_factor",
    "as_logical",
    "in_memory",
    "missing",
    "number_label",
    "open_table",
]
