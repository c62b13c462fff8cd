"""Tensor products: te and ti (Wood 2006), and t2 (Wood, Scheipl and Faraway 2013)."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np

from batten.arrays import Array, Index
from batten.data import Columns
from batten.engine.blocks import cross, kronecker
from batten.smooths.bases.knots import quantiles
from batten.smooths.basis import Basis, centred, constrained, kron, reparameterised
from batten.smooths.covariates import MAX_K, Covariates
from batten.smooths.draft import BasisDraft, ColumnSums
from batten.smooths.local import Product
from batten.smooths.spec import SmoothSpec

MAX_LOCAL = 1500
"""The most local columns of a product, whose cross-product grows with their square."""
MAX_COMPACT = 160
"""Up to this size, the local rows of three or more variables are so full that dense ones are faster."""


class TensorSums(NamedTuple):
    """The product's B'1, if it is to be centred, and the sums of each margin."""

    totals: Array | None
    margins: tuple[ColumnSums, ...]


@dataclass(frozen=True)
class Tensor:
    """A draft. `spans` has a range for each margin that is to be parameterised by its values, else None."""

    spec: SmoothSpec
    margins: tuple[BasisDraft, ...]
    spans: tuple[tuple[float, float] | None, ...]
    centred: bool
    baseline: Array | None = None
    """For a distributed lag that is measured from a baseline, some values of its variable."""

    def sums(self, variables: Columns, counts: Array) -> TensorSums:
        blocks = [each.basis.local.rows(variables) for each in self.margins]
        margins = tuple(
            ColumnSums.of(block, counts, self.spec.form.by_blocks or margin.needs_gram)
            for block, margin in zip(blocks, self.margins, strict=True)
        )
        if not self.centred or len(blocks) == 1:
            return TensorSums(margins[0].totals if self.centred else None, margins)
        # The sum of a row-wise product is a cross-product, so the widest rows are never formed.
        return TensorSums(cross(reduce(kronecker, blocks[:-1]), blocks[-1], counts).ravel(), margins)

    def finish(self, sums: TensorSums) -> Basis:
        spec, margins = self.spec, [self._margin(index, own) for index, own in enumerate(sums.margins)]
        by_blocks = spec.form.by_blocks
        penalties = _block_penalties(margins, spec.full) if by_blocks else _margin_penalties(margins)
        basis = _product(margins, *penalties)
        if by_blocks:
            basis = replace(basis, textbook=basis.to_textbook[_block_order(margins, spec.full)])
        if sums.totals is None:
            return basis
        if not basis.unpenalised.any() and (by_blocks or spec.has_random_effect):
            # These are random effects, beside which the intercept is identified as it is.
            return basis if len(basis.scales) > 1 or spec.has_random_effect else replace(basis, suffixes=())
        return replace(_with_centred_blocks(basis, sums.totals) if by_blocks else basis, totals=sums.totals)

    def _margin(self, index: int, sums: ColumnSums) -> Basis:
        options, span, margin = self.spec.margins[index], self.spans[index], self.margins[index].finish(sums)
        if self.spec.form.by_blocks:
            return _with_uncorrelated_null_space(margin, sums)
        if self.spec.centred_margins[index] and options.kind.centred:
            margin = constrained(margin, sums.totals) if len(margin.scales) == 1 else centred(margin)
        if span is not None:
            margin = _by_values(margin, options.variables[0], span)
        if index == 0 and self.baseline is not None:
            margin = _less_baseline(margin, options.variables[0], self.baseline, self.spec.point, sums)
        return margin.without_penalties() if options.fixed else margin


def draft_tensor(spec: SmoothSpec, covariates: list[Covariates]) -> Tensor:
    """The product of the bases that are constructed from each margin's covariates."""
    margins = [cast(BasisDraft, each.draft()) for each in covariates]
    size = math.prod(each.basis.size for each in margins)
    if size > MAX_K:
        raise covariates[0].error(
            f"has {size:,} columns, and a smooth has at most {MAX_K:,}. Use a smaller k."
        )
    margins = [each if _stays_local(each.basis) else each.projected() for each in margins]
    compact = len(spec.variables) > 2 and size <= MAX_COMPACT and spec.is_numeric
    if compact or math.prod(each.basis.local.size for each in margins) > MAX_LOCAL:
        margins = [each.projected() for each in margins]
    spans = tuple(_span(each) if spec.by_values else None for each in covariates)
    if spec.form.lagged and (covariates[0].centred or spec.point):
        return Tensor(spec, tuple(margins), spans, False, quantiles(covariates[0].values, 4 * size))
    return Tensor(spec, tuple(margins), spans, covariates[0].centred and not spec.form.interaction)


def _less_baseline(
    margin: Basis, variable: str, values: Array, point: tuple[float, ...], sums: ColumnSums
) -> Basis:
    """Each column less its mean, or its value at `point`, to make the surface f(x, lag) − f(baseline, lag).

    Every row has the same lags, so the data cannot tell what a function of the lag alone adds at each of
    them. Without it, the rows change only by a constant, and the penalties stay as they are.
    """

    def columns(x: Any) -> Array:
        return margin.local.rows({variable: np.array(x)}).times(margin.transform)

    one = margin.matrix @ np.linalg.lstsq(columns(values), np.ones(len(values)))[0]
    baseline = columns(point)[0] if point else sums.means(margin.matrix)
    return replace(margin, transform=margin.matrix - np.outer(one, baseline))


def _stays_local(margin: Basis) -> bool:
    """Whether its local rows make the product's narrower, at little cost in the product's size."""
    return margin.size > 4 and margin.local.size <= margin.size + 3


def _span(covariates: Covariates) -> tuple[float, float] | None:
    """The range of a curve that is not yet parameterised by its values."""
    margin = covariates.margin
    if len(margin.variables) > 1 or margin.kind.by_values or not margin.kind.numeric:
        return None
    return covariates.values[0], covariates.values[-1]


def _with_uncorrelated_null_space(margin: Basis, sums: ColumnSums) -> Basis:
    """A margin of t2. As in mgcv, its null functions are scaled to mean square 1, then made uncorrelated."""
    free, transform = margin.unpenalised, margin.split_null_space().matrix.copy()
    null = transform[:, free]
    null /= sums.sizes(null)
    means = sums.means(null)
    transform[:, free] = null @ np.linalg.eigh(sums.products(null, null) - np.outer(means, means))[1]
    return replace(margin, transform=transform, textbook=None)


def _by_values(margin: Basis, variable: str, span: tuple[float, float]) -> Basis:
    """The margin parameterised by its values at evenly spaced points, if those determine it."""
    values = margin.local.rows({variable: np.linspace(*span, margin.size)}).times(margin.transform)
    left, singular, right = np.linalg.svd(values)
    if singular[-1] < np.finfo(float).eps ** 0.66 * singular[0]:
        return margin
    return reparameterised(margin, (right.T / singular) @ left.T)


def _with_centred_blocks(basis: Basis, totals: Array) -> Basis:
    """Centre t2's penalised columns by the constant, its first null function, so that no blocks are mixed."""
    free, transform = basis.unpenalised, basis.matrix.copy()
    constant, sums = free.argmax(), totals @ transform
    transform[:, ~free] -= transform[:, [constant]] * (sums[~free] / sums[constant])
    return replace(basis, transform=transform)


def _product(margins: list[Basis], diagonals: list[Array], scales: list[float], suffixes: list[str]) -> Basis:
    dense = all(each.transform is None for each in margins)
    transform = None if dense else kron(*(each.matrix for each in margins))
    stacked = np.reshape(diagonals, (len(scales), math.prod(each.size for each in margins)))
    local = Product(tuple(each.local for each in margins))
    textbook = kron(*(each.to_textbook for each in margins))
    return Basis(local, transform, stacked, tuple(scales), textbook, suffixes=tuple(suffixes))


def _outer(vectors: Any) -> Array:
    return reduce(np.multiply.outer, vectors).ravel()


def _margin_penalties(margins: list[Basis]) -> tuple[list[Array], list[float], list[str]]:
    """I ⊗ … ⊗ Sⱼ ⊗ … ⊗ I for each penalised margin j."""
    ones = [np.ones(each.size) for each in margins]
    diagonals = [
        _outer([*ones[:index], diagonal, *ones[index + 1 :]])
        for index, margin in enumerate(margins)
        for diagonal in margin.diagonals
    ]
    return diagonals, [scale for each in margins for scale in each.scales], []


def _block_order(margins: list[Basis], full: bool) -> Index:
    """The textbook's order of t2's columns: one penalty's after another's, and those with none last."""
    numbers = np.meshgrid(*(each.unpenalised * each.unpenalised.cumsum() for each in margins), indexing="ij")
    null_columns = np.reshape(numbers, (len(margins), -1))
    return np.lexsort([*null_columns[::-1] * full, *(null_columns > 0)])


def _block_penalties(margins: list[Basis], full: bool) -> tuple[list[Array], list[float], list[str]]:
    """A penalty for each product of the margins' range (r) and null (n) spaces that has a range in it.

    If `full`, each column of a null space counts as a space of its own.
    """
    spaces = []
    for margin in margins:
        free = margin.unpenalised
        own = [("r", margin.diagonals.sum(axis=0), margin.scales[0])]
        if full:
            own += [(str(count), row, 1.0) for count, row in enumerate(np.eye(margin.size)[free], 1)]
        elif free.any():
            own.append(("n", free.astype(np.float64), 1.0))
        spaces.append(own)
    diagonals, scales, suffixes = [], [], []
    for choice in product(*spaces[::-1]):
        names, vectors, own_scales = zip(*choice[::-1], strict=True)
        if "r" in names:
            diagonals.append(_outer(vectors))
            scales.append(math.prod(own_scales, start=1.0))
            suffixes.append("".join(names))
    return diagonals, scales, suffixes
