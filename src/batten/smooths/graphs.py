"""The regions of a Markov random field and its penalty, from neighbours, polygons or a given matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.data.columns import by_identity
from batten.errors import BattenError, listing
from batten.formula import GivenMatrix, NamedList, label_of
from batten.smooths import geometry

SOURCES = ("penalty", "nb", "polys")
"""The first of these that `xt` has defines the field."""


@dataclass(frozen=True)
class Graph:
    """A sparse symmetric `penalty`, with a label for each row unless it was a bare matrix."""

    source: str
    labels: tuple[str, ...]
    penalty: Any


@by_identity
def read_graph(xt: NamedList, variable: str) -> Graph:
    """An error's message follows the term's text."""
    source = next((name for name in SOURCES if xt.get(name) is not None), None)
    if source is None:
        raise BattenError(
            'needs the neighbours of each region. Write xt = list(nb = nb) and pass env={"nb": ...}, '
            "or give `polys` or `penalty` in the same way."
        )
    try:
        if source == "polys":
            regions = geometry.outlines(xt.get(source), variable.strip("`"))
            labels, penalty = (
                tuple(regions),
                _laplacian(len(regions), *geometry.touching([*regions.values()])),
            )
        else:
            labels, penalty = (_given if source == "penalty" else _from_neighbours)(xt.get(source))
    except BattenError as error:
        raise BattenError(f"has a bad `xt`: `{source}` {error}") from None
    return Graph(source, labels, penalty)


def _laplacian(size: int, first: Any, second: Any) -> Any:
    """The S with β'Sβ = Σ (βᵢ − βⱼ)² over pairs of neighbours, which are listed both ways round."""
    from scipy import sparse

    adjacent = sparse.csr_array((np.ones(len(first)), (first, second)), (size, size))
    return sparse.csr_array(sparse.diags_array(adjacent.sum(axis=1)) - adjacent)


def _from_neighbours(nb: Any) -> tuple[tuple[str, ...], Any]:
    if not isinstance(nb, NamedList):
        raise BattenError("must map each region to its neighbours' labels, as a dict of lists does.")
    labels = _distinct(nb.names)
    places = {label: place for place, label in enumerate(labels)}
    known: dict[Any, int] = dict(places)
    first, second = [], []
    for place, own in enumerate(nb.values):
        # A dict of weights by neighbour would otherwise lose its weights unseen.
        if isinstance(own, NamedList | GivenMatrix):
            raise BattenError(f"needs a list of labels for `{labels[place]}`. For weights, give a `penalty`.")
        for each in own if isinstance(own, tuple) else (own,):
            if each is None or each != each:
                continue
            if each not in known:
                if label_of(each) not in places:
                    raise BattenError(
                        f"gives `{labels[place]}` the neighbour `{label_of(each)}`, which has no entry. "
                        "Name neighbours by their labels, and list every region."
                    )
                known[each] = places[label_of(each)]
            first.append(place)
            second.append(known[each])
    size = len(labels)
    rows, columns = np.divmod(pairs := np.unique(np.array(first, int) * size + np.array(second, int)), size)
    if len(alone := np.flatnonzero(~np.isin(columns * size + rows, pairs))):
        one, other = labels[rows[alone[0]]], labels[columns[alone[0]]]
        raise BattenError(
            f"makes `{other}` a neighbour of `{one}`, but not `{one}` a neighbour of `{other}`. Neighbours "
            "must be mutual" + (f", and {len(alone):,} pairs are not." if len(alone) > 1 else ".")
        )
    return labels, _laplacian(size, rows, columns)


def _distinct(labels: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(labels)) < len(labels):
        raise BattenError(f"lists `{Counter(labels).most_common(1)[0][0]}` twice. Give each region once.")
    return labels


def _given(matrix: Any) -> tuple[tuple[str, ...], Any]:
    from scipy import sparse

    if isinstance(matrix, tuple) and all(
        geometry.is_vector(row) and len(row) == len(matrix) for row in matrix
    ):
        matrix = GivenMatrix(np.array(matrix, ndmin=2))
    if not isinstance(matrix, GivenMatrix) or len(set(matrix.values.shape)) > 1:
        raise BattenError("must be a square matrix of numbers, such as a frame labelled by the regions.")
    penalty, labels = sparse.csr_array(matrix.values), _distinct(matrix.columns)
    numbered = tuple(map(str, range(penalty.shape[0])))
    if set(matrix.rows) == set(labels):
        places = {label: place for place, label in enumerate(matrix.rows)}
        penalty = penalty[[places[each] for each in labels]] if labels else penalty
    elif labels == numbered:
        labels = _distinct(matrix.rows or labels)
    elif matrix.rows not in ((), numbered):
        odd = sorted(set(matrix.rows) ^ set(labels))
        raise BattenError(
            f"needs the same labels on its rows and its columns, and differs in {listing(odd, 5)}."
        )
    if not np.isfinite(penalty.data).all():
        raise BattenError("has a value that is missing or infinite.")
    skew = abs(penalty - penalty.T).tocoo()
    if skew.nnz and skew.data.max() > 1e-6 * abs(penalty).max():
        one, other = ((labels or numbered)[each[skew.data.argmax()]] for each in (skew.row, skew.col))
        raise BattenError(f"must be symmetric, and is not between `{one}` and `{other}`.")
    return labels, sparse.csr_array((penalty + penalty.T) / 2)


def as_levels(labels: Sequence[str], levels: Sequence[str]) -> list[str]:
    """The labels as the data spells them: a reader that took the code 0800 for a number has made it 800."""
    listed, own = set(labels), set(levels)
    spelt = {each.lstrip("0"): each for each in levels if each.isdigit() and each not in listed}
    return [
        each if each in own or not each.isdigit() else spelt.pop(each.lstrip("0"), each) for each in labels
    ]
