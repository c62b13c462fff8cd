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
from batten.data.opening import open_table
from batten.data.source import Source, add, in_memory
from batten.data.summaries import Levels, Points, Survey, Tally, stray_words
from batten.data.surveying import survey
from batten.data.table import CHUNK_ROWS, Table
from batten.data.threads import parallel_map, single_blas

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
    "Points",
    "Source",
    "Survey",
    "Table",
    "Tally",
    "add",
    "as_factor",
    "as_logical",
    "in_memory",
    "missing",
    "number_label",
    "open_table",
    "parallel_map",
    "single_blas",
    "stray_words",
    "survey",
]
