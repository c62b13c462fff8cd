"""`mrf`: a Gaussian Markov random field over regions (Rue and Held 2005, §3.3; Wood 2017, §5.8.1)."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from batten.arrays import Array, Index
from batten.data import Levels
from batten.errors import BattenError, listing
from batten.smooths.basis import Basis
from batten.smooths.covariates import MAX_K, Covariates, Margin
from batten.smooths.graphs import Graph, as_levels, read_graph
from batten.smooths.local import Indicator

MOST_DENSE = 300
"""Up to this many regions, the penalty is made diagonal like any other."""
ROUNDING = 1e-10
"""An eigenvalue, or the sum of a row, is zero below this share of the penalty's size."""


def all_levels(term: str, margin: Margin, seen: Levels) -> Levels:
    """The data's regions, and then those that only the graph has. They too have a prediction."""
    labels, known = _regions(term, margin, seen.levels)[1], set(seen.levels)
    others = tuple(each for each in labels if each not in known)
    if not others:
        return seen
    return Levels(seen.levels + others, np.append(seen.counts, np.zeros(len(others))), seen.ordered)


def _regions(term: str, margin: Margin, levels: tuple[str, ...]) -> tuple[Graph, list[str]]:
    """The graph, with the level of each of its rows."""
    try:
        graph = read_graph(margin.xt, margin.variables[0])
    except BattenError as error:
        raise BattenError(f"{term} {error}") from None
    if not graph.labels and graph.penalty.shape[0] != len(levels):
        raise BattenError(
            f"{term} has a penalty of {graph.penalty.shape[0]:,} rows with no labels, and the data has "
            f"{len(levels):,} regions. Give it as a frame whose columns are the regions."
        )
    labels = as_levels(graph.labels or levels, levels)
    if absent := set(levels).difference(labels):
        raise BattenError(
            f"{term} has no entry in `{graph.source}` for {listing(sorted(absent), 5)} of "
            f"`{margin.variables[0]}`. Its regions are {listing(labels, 5)}. List every region, and give an "
            "island no neighbours."
        )
    return graph, labels


def construct(covariates: Covariates) -> Basis:
    """A coefficient for each region, or with `k` the smoothest k patterns over the regions."""
    margin = covariates.margin
    if len(margin.variables) > 1 or margin.m:
        raise covariates.error('takes one variable of regions and no `m` with bs = "mrf".')
    local, penalty, counts = _field(covariates)
    size = local.size
    k = margin.k or min(margin.default_k or size, size)
    if not 2 <= k <= size:
        raise covariates.error(f"needs a k from 2 to {size:,}, the number of regions that the data informs.")
    if k < size:
        values, vectors = _smoothest(covariates, penalty, np.maximum(counts, 1.0), k)
        basis = Basis(local, vectors, values[None] / values[-1], (float(values[-1]),))
        return basis if size <= MOST_DENSE else basis.projected()
    if size > MOST_DENSE and covariates.alone and (sparse := _sparse(local, penalty)) is not None:
        return sparse
    if size > MAX_K:
        raise covariates.error(f"has {size:,} regions, and the limit at full rank is {MAX_K:,}. Give k.")
    values, vectors = np.linalg.eigh(penalty.toarray())
    values = _checked(covariates, values, values[-1])
    return Basis(local, vectors, values[None] / values[-1], (float(values[-1]),), vectors)


def _sparse(local: Indicator, penalty: Any) -> Basis | None:
    """The regions' own columns, if the penalty is sparse and leaves only constants free."""
    from scipy.sparse import diags_array

    from batten.engine.sparse.field import Field

    if penalty.nnz > local.size**2 / 10 or not (scale := float(penalty.diagonal().max())) > 0:
        return None
    diagonal = penalty.diagonal() / scale
    neighbours = ((penalty - diags_array(penalty.diagonal())) / scale).tocsr()
    try:
        Field.of(0, np.arange(local.size), local.size, diagonal, neighbours, None)
    except np.linalg.LinAlgError:
        return None
    return Basis(local, None, diagonal[None], (scale,), neighbours=neighbours)


def _field(covariates: Covariates) -> tuple[Indicator, Any, Array]:
    """The regions that have a column, with their penalty and their rows.

    The penalty leaves the level of each connected part to its data. A part with no data has no columns, and
    so has the average effect, which is zero.
    """
    from scipy.sparse.csgraph import connected_components

    local, levels = covariates.indicator(), cast(Levels, covariates.survey.columns[covariates.variable])
    graph, labels = _regions(covariates.term, covariates.margin, levels.levels)
    places = {label: place for place, label in enumerate(labels)}
    order = np.array([places[each] for each in levels.levels])
    penalty = graph.penalty[order][:, order]
    penalty.eliminate_zeros()
    parts: Index = connected_components(penalty, directed=False)[1]
    informed = np.bincount(parts, levels.counts) + np.bincount(parts, _excess(penalty)) > 0
    if not informed.all():
        kept = np.flatnonzero(informed[parts])
        return replace(local, kept=kept), penalty[kept][:, kept], levels.counts[kept]
    return local, penalty, levels.counts


def _excess(penalty: Any) -> Array:
    """The size of each row's sum, which is zero where only differences are penalised."""
    sums = np.abs(penalty.sum(axis=1))
    return np.where(sums > ROUNDING * np.abs(penalty.diagonal()), sums, 0.0)


def _checked(covariates: Covariates, values: Array, size: float) -> Array:
    """The rising eigenvalues, with exact zeros."""
    if values[0] < -1e-6 * abs(size):
        raise covariates.error(
            "has a `penalty` with a negative eigenvalue. Give the inverse of a covariance, "
            "or the numbers of neighbours on the diagonal with -1 for each pair."
        )
    values = np.where(values > max(ROUNDING * size, -2 * values[0]), values, 0.0)
    if not values[-1]:
        raise covariates.error(
            f"has {len(values):,} or more sets of regions with no neighbours between them, which leaves "
            "nothing to smooth. Raise k, or join the islands to their nearest regions."
        )
    return values


def _smoothest(covariates: Covariates, penalty: Any, counts: Array, k: int) -> tuple[Array, Array]:
    """The k least λ of S·v = λ·diag(counts)·v, with each v of mean square 1 (Wood 2017, §5.4.2)."""
    from scipy import linalg, sparse
    from scipy.sparse.linalg import eigsh

    size, scales = len(counts), np.sqrt(counts.sum() / counts)
    matrix = sparse.diags_array(scales) @ penalty @ sparse.diags_array(scales)
    typical = float(np.median(np.abs(matrix.diagonal())) or abs(matrix).max())
    if size <= max(2 * MOST_DENSE, 4 * k) or matrix.nnz > size * size / 10:
        values, vectors = linalg.eigh(matrix.toarray(), subset_by_index=(0, k - 1))
    else:
        # Lanczos's method could miss copies of the eigenvalue 0, so each connected part is solved alone.
        parts = sparse.csgraph.connected_components(matrix, directed=False)[1]
        members = np.split(np.argsort(parts, kind="stable"), np.bincount(parts).cumsum()[:-1])
        pairs = [
            eigsh(
                matrix[own][:, own].tocsc(), k, sigma=-1e-7 * typical, v0=np.cos(np.arange(len(own)) ** 2.0)
            )
            if len(own) > 4 * k
            else linalg.eigh(matrix[own][:, own].toarray())
            for own in members
        ]
        values = np.concatenate([each[0] for each in pairs])
        least = np.argsort(values, kind="stable")[:k]
        stacked = sparse.block_diag([each[1] for each in pairs], "csc")[:, least].toarray()
        values, vectors = values[least], stacked[np.argsort(np.concatenate(members))]
    return _checked(covariates, values, typical), scales[:, None] * vectors
