"""Tensor products: te and ti (Wood 2006), and t2 (Wood, Scheipl and Faraway 2013)."""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data import Columns
from batten.smooths.bases import BASES
from batten.smooths.basis import (
    Basis,
    centred,
    column_moments,
    column_totals,
    constrained,
    kron,
    reparameterised,
    standardised,
)
from batten.smooths.local import Product
from batten.smooths.request import MAX_K, Margin
from batten.smooths.spec import SmoothSpec
from batten.smooths.training import Training

MAX_LOCAL = 1500


@dataclass(frozen=True)
class Tensor:
    """`spans` has a range for each margin that is to be parameterised by its values, else None."""

    spec: SmoothSpec
    margins: tuple[Basis, ...]
    spans: tuple[tuple[float, float] | None, ...]

    def sums(self, variables: Columns, frequencies: Array | None) -> Any:
        locals_ = tuple(each.local for each in self.margins)
        if self.spec.function == "ti":
            return tuple(column_totals(each, variables, frequencies) for each in locals_)
        totals = column_totals(Product(locals_), variables, frequencies)
        if self.spec.function == "te":
            return totals
        return totals, tuple(column_moments(each, variables, frequencies) for each in locals_)

    def finish(self, sums: Any, centre: bool) -> Basis:
        spec, margins = self.spec, list(self.margins)
        if spec.function == "t2":
            sums, moments = sums
            margins = [standardised(each, *own) for each, own in zip(margins, moments, strict=True)]
            basis = _product(margins, *_block_penalties(margins, spec.full))
        else:
            for index, (options, span) in enumerate(zip(spec.margins, self.spans, strict=True)):
                margin = (
                    constrained(margins[index], sums[index])
                    if spec.centred_margins[index]
                    else margins[index]
                )
                margin = margin if span is None else _by_values(margin, options.variables[0], span)
                margins[index] = margin.without_penalties() if options.fixed else margin
            basis = _product(margins, *_margin_penalties(margins))
        # With a random margin every column is penalised, so the intercept is identified as it is.
        if centre and spec.function != "ti" and ("re" not in spec.bases or basis.unpenalised.any()):
            return centred(basis, sums)
        return basis


def draft_tensor(training: Training) -> Tensor:
    spec = training.spec
    margins = [
        _random(training, each) if each.basis == "re" else training.learn(each) for each in spec.margins
    ]
    size = math.prod(each.size for each in margins)
    if size > MAX_K:
        raise training.error(f"has {size:,} columns, and a smooth has at most {MAX_K:,}. Use a smaller k.")
    # A margin stays local only where that makes the product's rows narrower at little cost in its size.
    margins = [each if 4 < each.size >= each.local.size - 3 else each.projected() for each in margins]
    if math.prod(each.local.size for each in margins) > MAX_LOCAL:
        margins = [each.projected() for each in margins]
    spans = tuple(
        training.span(each.variables[0])
        if spec.by_values
        and len(each.variables) == 1
        and each.basis != "re"
        and not BASES[each.basis].by_values
        else None
        for each in spec.margins
    )
    return Tensor(spec, tuple(margins), spans)


def _random(training: Training, margin: Margin) -> Basis:
    if training.factors(margin.variables) != margin.variables:
        raise training.error('needs a factor for a margin with bs = "re". Use factor().')
    local = training.indicator(margin.variables)
    if local.size > MAX_K:
        raise training.error(f'has {local.size:,} groups, too many for a margin. Use bs = "fs".')
    return Basis(local, None, np.ones((1, local.size)), (1.0,))


def _by_values(margin: Basis, variable: str, span: tuple[float, float]) -> Basis:
    """The margin parameterised by its values at evenly spaced points, if those determine it."""
    values = margin.local.rows({variable: np.linspace(*span, margin.size)}).times(margin.transform)
    left, singular, right = np.linalg.svd(values)
    if singular[-1] < np.finfo(float).eps ** 0.66 * singular[0]:
        return margin
    return reparameterised(margin, (right.T / singular) @ left.T)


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
