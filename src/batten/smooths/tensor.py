"""Tensor products: te and ti (Wood 2006), and t2 (Wood, Scheipl and Faraway 2013)."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.engine.blocks import cross, kronecker
from batten.smooths.bases import BASES
from batten.smooths.basis import Basis, centred, constrained, kron, reparameterised
from batten.smooths.draft_basis import DraftBasis
from batten.smooths.local import Product
from batten.smooths.moments import Moments, counts, moments_of, with_null_space_for_blocks
from batten.smooths.request import MAX_K, Margin
from batten.smooths.spec import SmoothSpec
from batten.smooths.term_data import TermData

MAX_LOCAL = 1500
"""The most local columns of a product, whose cross-product grows with their square."""
MAX_COMPACT = 160
"""Up to this size, the local rows of three or more variables are so full that dense ones are faster."""


class TensorSums(NamedTuple):
    """The product's B'1, if it may be centred, and the moments of each margin."""

    totals: Array | None
    margins: tuple[Moments, ...]


@dataclass(frozen=True)
class Tensor:
    """`spans` has a range for each margin that is to be parameterised by its values, else None."""

    spec: SmoothSpec
    margins: tuple[DraftBasis, ...]
    spans: tuple[tuple[float, float] | None, ...]

    def sums(self, variables: Columns, frequencies: Array | None) -> TensorSums:
        function, blocks = self.spec.function, [each.basis.local.rows(variables) for each in self.margins]
        margins = tuple(
            moments_of(block, frequencies, function == "t2" or margin.needs_gram)
            for block, margin in zip(blocks, self.margins, strict=True)
        )
        if function == "ti" or len(blocks) == 1:
            return TensorSums(None if function == "ti" else margins[0].totals, margins)
        # The sum of a row-wise product is a cross-product, so the widest rows are never formed.
        weights = counts(len(blocks[0]), frequencies)
        return TensorSums(cross(reduce(kronecker, blocks[:-1]), blocks[-1], weights).ravel(), margins)

    def finish(self, sums: TensorSums, centre: bool) -> Basis:
        margins = [self._margin(index, own) for index, own in enumerate(sums.margins)]
        if self.spec.function == "t2":
            basis = _product(margins, *_block_penalties(margins, self.spec.full))
        else:
            basis = _product(margins, *_margin_penalties(margins))
        if not centre or sums.totals is None:
            return basis
        if not basis.unpenalised.any() and (self.spec.function == "t2" or "re" in self.spec.bases):
            # These are random effects, beside which the intercept is identified as it is.
            needs_names = len(basis.scales) > 1 or "re" in self.spec.bases
            return basis if needs_names else replace(basis, suffixes=())
        if self.spec.function == "t2":
            basis = _with_centred_blocks(basis, sums.totals)
        return centred(basis, sums.totals)

    def _margin(self, index: int, moments: Moments) -> Basis:
        spec, span, margin = self.spec, self.spans[index], self.margins[index].finish(moments)
        if spec.function == "t2":
            return with_null_space_for_blocks(margin, moments)
        if spec.centred_margins[index] and spec.bases[index] != "re":
            margin = constrained(margin, moments.totals)
        if span is not None:
            margin = _by_values(margin, spec.margins[index].variables[0], span)
        return margin.without_penalties() if spec.margins[index].fixed else margin


def draft_tensor(term: TermData) -> Tensor:
    spec = term.spec
    margins = [_random(term, each) if each.basis == "re" else term.learn(each) for each in spec.margins]
    size = math.prod(each.basis.size for each in margins)
    if size > MAX_K:
        raise term.error(f"has {size:,} columns, and a smooth has at most {MAX_K:,}. Use a smaller k.")
    margins = [each if _stays_local(each.basis) else each.projected() for each in margins]
    compact = len(spec.variables) > 2 and size <= MAX_COMPACT and "re" not in spec.bases
    if compact or math.prod(each.basis.local.size for each in margins) > MAX_LOCAL:
        margins = [each.projected() for each in margins]
    return Tensor(spec, tuple(margins), tuple(_span(term, each) for each in spec.margins))


def _stays_local(margin: Basis) -> bool:
    """Whether its local rows make the product's narrower, at little cost in the product's size."""
    return margin.size > 4 and margin.local.size <= margin.size + 3


def _span(term: TermData, margin: Margin) -> tuple[float, float] | None:
    """The range over which a margin is to be parameterised by its values, if it is."""
    if not term.spec.by_values or len(margin.variables) > 1 or margin.basis == "re":
        return None
    return None if BASES[margin.basis].by_values else term.span(margin.variables[0])


def _random(term: TermData, margin: Margin) -> DraftBasis:
    if term.factors(margin.variables) != margin.variables:
        raise term.error('needs a factor for a margin with bs = "re". Use factor().')
    local = term.indicator(margin.variables)
    if local.size > MAX_K:
        raise term.error(f'has {local.size:,} groups, too many for a margin. Use bs = "fs".')
    return DraftBasis(Basis(local, None, np.ones((1, local.size)), (1.0,)))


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
    return Basis(local, transform, stacked, tuple(scales), suffixes=tuple(suffixes))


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


def _block_penalties(margins: list[Basis], full: bool) -> tuple[list[Array], list[float], list[str]]:
    """A penalty for each product of the margins' range (r) and null (n) spaces that has a range in it.

    If `full`, each column of a null space counts as a space of its own.
    """
    spaces = []
    for margin in margins:
        free = margin.unpenalised
        own = [("r", margin.diagonals[0], margin.scales[0])]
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
