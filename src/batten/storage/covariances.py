"""Covariance matrices in a model file."""

import numpy as np

from batten.arrays import Array
from batten.design.design import Design, group_width
from batten.engine.symmetric import Dense, Grouped, Symmetric
from batten.storage.entries import Document, Entry


def write_covariance(matrix: Symmetric, beside: Symmetric | None = None) -> Document:
    """A factor that begins with that of the matrix `beside` it shares those columns in the file."""
    if isinstance(matrix, Dense):
        return {"kind": "whole", "matrix": matrix.matrix}
    if not isinstance(matrix, Grouped):
        from batten.storage.sparse import write_sparse

        return write_sparse(matrix, beside)
    pieces = [matrix.factor]
    if isinstance(beside, Grouped):
        width = beside.factor.shape[1]
        if np.array_equal(matrix.factor[:, :width], beside.factor):
            pieces = [beside.factor, matrix.factor[:, width:]]
    return {"kind": "blocks", "blocks": matrix.groups, "factor": pieces, "core": matrix.core}


def read_covariance(entry: Entry, design: Design, beside: Symmetric | None = None) -> Symmetric:
    """Its blocks are those of the design's interleaved terms, as the kernels take for granted."""
    kind = entry["kind"].choice(("whole", "blocks", "sparse"))
    entry.require((kind == "blocks") == bool(design.grouped), "does not suit the terms' positions")
    if kind == "whole":
        return Dense(entry["matrix"].numbers(design.size, design.size))
    if kind == "sparse":
        from batten.storage.sparse import read_sparse

        return read_sparse(entry, design, beside)
    count, width = group_shape(design)
    pieces = entry["factor"].each(_read_factor, design.size)
    rank = sum(each.shape[1] for each in pieces)
    core = entry["core"].numbers(rank, rank)
    entry.require(0 < len(pieces) <= 2, "has a factor that is not in one or two pieces")
    factor = pieces[0] if len(pieces) == 1 else np.ascontiguousarray(np.hstack(pieces))
    return Grouped(entry["blocks"].numbers(count, width, width), factor, core)


def _read_factor(entry: Entry, rows: int) -> Array:
    if isinstance(entry.value, dict):
        entry["kind"].choice(())  # Any other form than an array is a later release's.
    return entry.numbers(rows, None)


def group_shape(design: Design) -> tuple[int, int]:
    """The number of groups whose coefficients are interleaved, and how many each has."""
    terms = [design.terms[index] for index in design.grouped]
    width = sum(map(group_width, terms))
    return sum(term.size for term in terms) // max(width, 1), width
