"""A covariance that a model file holds by its sparse inverse. It is factored when it is first used."""

import numpy as np
from scipy import sparse

from batten.design.design import Design
from batten.engine.gram import Gram
from batten.engine.sparse.factor import SparseFactor
from batten.engine.sparse.selected import InverseProduct, SelectedInverse
from batten.engine.symmetric import Symmetric
from batten.smooths import Smooth
from batten.storage.entries import Document, Entry


def write_sparse(matrix: Symmetric, beside: Symmetric | None) -> Document:
    """A matrix `beside` it has the same precision, which is not written again."""
    assert isinstance(matrix, SelectedInverse)
    assert all(each.twice for _, each in matrix.products)
    factor = matrix.factor
    dense, coupling, own = factor.hessian
    precision = {
        "dense": dense,
        "coupling": coupling,
        "sparse": _write_triangle(own),
        "dropped": factor.dropped,
        "centring": factor.centring,
    }
    tall, core = matrix.low_rank or (None, None)
    return {
        "kind": "sparse",
        "precision": precision if beside is None else None,
        "weight": matrix.weight,
        "changes": [{"weight": weight, **_write_triangle(each.change)} for weight, each in matrix.products],
        "factor": tall,
        "core": core,
    }


def read_sparse(entry: Entry, design: Design, beside: Symmetric | None) -> SelectedInverse:
    factor = (
        beside.factor if isinstance(beside, SelectedInverse) else _read_precision(entry["precision"], design)
    )

    def read_change(own: Entry) -> tuple[float, InverseProduct]:
        return own["weight"].number(), InverseProduct(factor, _read_triangle(own, design.size), twice=True)

    tall = entry["factor"].optional(Entry.numbers, design.size, None)
    low_rank = None if tall is None else (tall, entry["core"].numbers(tall.shape[1], tall.shape[1]))
    return SelectedInverse(factor, entry["weight"].number(), entry["changes"].each(read_change), low_rank)


def _read_precision(entry: Entry, design: Design) -> SparseFactor:
    first = len(entry["dense"].numbers(None, None))
    terms = [(design.terms[index], design.places[index][0]) for index in design.local]
    entry.require(
        first in [start for _, start in terms]
        and all(
            isinstance(term, Smooth) and term.transform is None for term, start in terms if start >= first
        ),
        "does not suit the terms' positions",
    )
    own = _read_triangle(entry["sparse"], design.size - first)
    entry.require((own.diagonal() != 0).any(), "has no diagonal")
    hessian = Gram(entry["dense"].finite(first, first), entry["coupling"].finite(own.shape[0], first), own)
    dropped = entry["dropped"].optional(Entry.flags, design.size)
    return SparseFactor(hessian, dropped, entry["centring"].optional(Entry.finite, None, design.size))


def _write_triangle(matrix: sparse.csr_array) -> Document:
    lower = sparse.tril(matrix, format="coo")
    lower.sum_duplicates()
    return {"positions": np.ravel_multi_index(lower.coords, lower.shape), "values": lower.data}


def _read_triangle(entry: Entry, size: int) -> sparse.csr_array:
    rows, columns = np.divmod(entry["positions"].indices(size**2), size)
    entry.require(np.all(rows >= columns), "is not a lower triangle")
    lower = sparse.csr_array((entry["values"].finite(len(rows)), (rows, columns)), (size, size))
    return (lower + sparse.tril(lower, -1).T).tocsr()
